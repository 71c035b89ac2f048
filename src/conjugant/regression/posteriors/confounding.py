"""Say which terms the rows cannot tell apart, and which to leave out."""

import numpy as np

from conjugant.errors import listing
from conjugant.regression.posteriors.protocol import Posterior
from conjugant.regression.terms import Layout
from conjugant.regression.terms.layout import INTERCEPT

# In an orthonormal basis of the unidentified directions, less than this is rounding.
_NEGLIGIBLE = 1e-7


def advice_on_confounding(posterior: Posterior) -> str:
    """Return sentences on the directions that a posterior does not identify."""
    layout = posterior.problem.layout
    design, rounding = layout.design, np.full(layout.width, posterior.problem.moments.rounding()[0])
    rounding[layout.border] = posterior.problem.rounding
    # A feature's rounding is in proportion to its size, so this frees the directions of the units.
    null = np.linalg.qr(posterior.free_directions() * rounding[:, None])[0]

    def name(term: int) -> str:
        return design.term_name(term) if term >= 0 else INTERCEPT

    involved = np.unique(layout.owners[~posterior.identified]).tolist()
    redundant: list[int] = []
    partly: list[int] = []
    # Later terms go first. One that is wholly redundant costs the fit nothing, so those go before any other.
    for dropped in (redundant, partly):
        for term in reversed(involved):
            if term < 0 or term in redundant or _is_margin(layout, term, [*redundant, *partly]):
                continue
            block = null[layout.owners == term]
            _, singular, directions = np.linalg.svd(block, full_matrices=False)
            directions = directions[singular > _NEGLIGIBLE]
            if len(directions) >= (len(block) if dropped is redundant else 1):
                dropped.append(term)
                null -= (null @ directions.T) @ directions

    names = listing(list(map(name, involved)))
    sentences = [
        f"In these rows the terms {names} are confounded."
        if len(involved) > 1
        else f"In these rows part or all of the term {names} is empty, or repeats the rest of it."
    ]
    if redundant:
        sentences.append(
            f"Leave out {listing(list(map(name, sorted(redundant))))}, which changes no fitted value."
        )
    curves = [term for term in partly if any(design.variables[index].basis for index in design.terms[term])]
    if curves:
        sentences.append(
            f"There are too few distinct values for {listing(list(map(name, sorted(curves))))}. The other "
            "answers stand; to identify them all, give that fewer degrees of freedom."
        )
    if crossed := sorted({*partly} - {*curves}):
        sentences.append(
            f"The rows tell only part of {listing(list(map(name, crossed)))}, as where some levels "
            "never occur together. The other answers stand; to identify them all, leave that out."
        )
    return " ".join(sentences)


def _is_margin(layout: Layout, term: int, dropped: list[int]) -> bool:
    """Return whether a kept interaction with a factor would take up this term's columns in its absence."""
    design = layout.design
    margin = set(design.terms[term])
    return any(
        margin < set(variables) and all(design.variables[index].factor for index in set(variables) - margin)
        for other, variables in enumerate(design.terms)
        if len(variables) > 1 and other not in dropped
    )
