"""The models that a formula's terms can make, reduced to one correlation matrix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import special

from conjugant.errors import DataError, FormulaError, InputError, unknown_name
from conjugant.expressions import Name, unparse
from conjugant.linalg import solve_identified, squared_norms, triangular_factor
from conjugant.regression.posteriors.mixture.spectrum import Span, axes_at
from conjugant.regression.public import RegressionFit
from conjugant.regression.terms import Design
from conjugant.regression.terms.formula import expand
from conjugant.support.arrays import Booleans, Floats, Integers


@dataclass(frozen=True)
class CandidateTerms:
    """T optional `terms`, with k columns in all, after the flat ones are projected out.

    A term that adds no column to its parts and the flat ones, as a constant does, is in no model.

    Term t has the columns `starts[t]` to `starts[t + 1]`, and needs the terms in row t of `parts`, which
    ends in -1s. `correlations` (k + 1, k + 1) has the response last. A column's coefficient there, times
    its entry in `directions` (p, k), adds to `base` (p,) to give the coefficients in the fit's frame.
    `total` is the flat model's residual sum of squares, and `least_share` the share of it that no model
    can explain. `null` (p, j) is what no model identifies.
    """

    terms: list[int]
    always: list[int]
    starts: Integers
    parts: Integers
    correlations: Floats
    directions: Floats
    base: Floats
    flat: Span
    null: Floats
    total: float
    least_share: float
    df: float

    @classmethod
    def of(cls, fit: RegressionFit, always: list[int]) -> "CandidateTerms":
        """Return the candidates among a fit's terms. Those in `always`, and their parts, always stay."""
        design, problem, owner = fit.design, fit.posterior.problem, fit.layout.owners
        if not design.intercept:
            raise FormulaError("select needs an intercept, which every model keeps. Take out 0 + or - 1.")
        sets = [frozenset(term) for term in design.terms]
        within = [
            [other for other in range(term) if sets[other] < variables] if len(variables) > 1 else []
            for term, variables in enumerate(sets)
        ]
        kept = sorted({member for term in always for member in [term, *within[term]]})
        terms = [term for term in range(len(sets)) if term not in kept]
        _require_shared_parts(design, terms)

        features, width = problem.rows[:, :-1], len(owner)

        def span_of(chosen: list[int]) -> Span:
            axes = axes_at(width, np.flatnonzero(np.isin(owner, [-1, *kept, *chosen])))
            return Span.of(features, axes, problem.rounding)

        flat = span_of([])
        rest, columns, nulls = flat.residual(problem.rows), [], [flat.null]
        for term in list(terms):
            positions = np.flatnonzero(owner == term)
            # An empty cell, or a constant, leaves a term with fewer columns than it has names.
            left = (
                span_of(within[term]).residual(features[:, positions]) if within[term] else rest[:, positions]
            )
            usable = _independent(left, problem.rounding[positions])
            if not usable.any() or not set(within[term]) <= {*terms, *kept}:
                terms.remove(term)
                continue
            columns.append(positions[usable])
            if not usable.all():
                nulls.append(span_of([*within[term], term]).null)

        if not terms:
            raise InputError(
                "There is nothing to select: every term is always kept, or adds nothing to those that are."
            )
        used, df = np.concatenate(columns), float(problem.count) - flat.root.shape[1]
        norms = np.sqrt(squared_norms(rest[:, [*used, -1]].T))
        base = flat.root @ (flat.basis.T @ problem.rows[:, -1])
        if df < 3 or problem.is_perfect(base, norms[-1]):
            raise DataError(
                "The terms that are always kept leave nothing to explain: too few rows, or no noise."
            )
        scaled = rest[:, [*used, -1]] / norms
        directions = (axes_at(width, used) - flat.root @ (flat.basis.T @ features[:, used])) * (
            norms[-1] / norms[:-1]
        )
        needs = [[terms.index(part) for part in within[term] if part not in kept] for term in terms]
        parts = np.array(
            [needed + [-1] * (max(map(len, needs)) + 1 - len(needed)) for needed in needs], np.intp
        )
        least = float(fit.posterior.residual_norm / norms[-1]) ** 2
        starts = np.cumsum([0, *map(len, columns)])
        return cls(
            terms,
            kept,
            starts,
            parts,
            scaled.T @ scaled,
            directions,
            base,
            flat,
            np.hstack(nulls),
            float(norms[-1] ** 2),
            least,
            df,
        )

    @property
    def most_columns(self) -> int:
        """The most columns that a model may have, which leaves it rows to estimate the noise."""
        return int(min(self.starts[-1], max(self.df - 2, 1)))

    def sizes(self) -> Integers:
        """Return the numbers of columns that some of the terms add up to."""
        reached = 1
        for width in np.diff(self.starts).tolist():
            reached |= reached << width
        return np.array([size for size in range(self.most_columns + 1) if reached >> size & 1])

    def log_priors(self, model_prior: str) -> Floats:
        """Return the log prior of one model with 0 to T of the terms, up to a constant."""
        sizes = np.arange(len(self.terms) + 1.0)
        return np.asarray(special.betaln(sizes + 1, sizes[::-1] + 1) * (model_prior != "uniform"))


def _require_shared_parts(design: Design, optional: list[int]) -> None:
    """Refuse x:g + x:h without x. The first holds x for both, so the second alone lacks a level."""
    sets = {frozenset(term) for term in design.terms}
    factors = {index for index, variable in enumerate(design.variables) if variable.factor}
    crossed = [term for term in optional if len(design.terms[term]) > 1 and factors & {*design.terms[term]}]
    for first, second in combinations(crossed, 2):
        one, other = frozenset(design.terms[first]), frozenset(design.terms[second])
        if one ^ other <= factors and one & other and one & other not in sets:
            part = ":".join(design.variables[index].name for index in sorted(one & other))
            raise FormulaError(
                f"{design.term_name(first)} and {design.term_name(second)} both contain {part}, so they "
                f"cannot be weighed apart. Add {part} to the formula as a term of its own."
            )


def _independent(columns: Floats, rounding: Floats) -> Booleans:
    """Return a mask of as many columns as are independent."""
    if columns.shape[1] <= 1:
        return np.sqrt(squared_norms(columns.T)) > rounding
    factor = triangular_factor(np.column_stack([columns, np.zeros(len(columns))]))
    return np.asarray(solve_identified(factor, rounding).root.any(axis=1))


def named_terms(design: Design, always: str | Sequence[str]) -> list[int]:
    """Return the terms that `always` names, each as a term's name or as part of a formula."""
    names = {design.term_name(term): term for term in range(len(design.terms))}
    by_parts = {
        frozenset(design.variables[index].name for index in term): number
        for number, term in enumerate(design.terms)
    }
    chosen = []
    for text in always if isinstance(always, Iterable) and not isinstance(always, str) else [always]:
        if text is None:
            continue
        if not isinstance(text, str):
            raise InputError(f"always takes the names of terms, not {text!r}.")
        if text in names:
            chosen.append(names[text])
            continue
        for term in expand(f"`the response` ~ {text}", ()).terms:
            written = [node.name if isinstance(node, Name) else unparse(node) for node in term]
            if frozenset(written) not in by_parts:
                raise FormulaError(f"In always: {unknown_name('term', ':'.join(written), names)}")
            chosen.append(by_parts[frozenset(written)])
    return chosen
