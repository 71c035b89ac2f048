"""What a fit with `cluster=` or `robust=True` adds to the printed result."""

from typing import TYPE_CHECKING

import numpy as np

from conjugant.errors import counted, listing
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.sandwich import SandwichPosterior
from conjugant.regression.terms.layout import INTERCEPT
from conjugant.support.arrays import Booleans

if TYPE_CHECKING:
    import pandas as pd

# With fewer degrees of freedom than this, a 95% interval is over a third wider than a normal one.
_FEW_DF = 4


def allowance(fit: Regression, clusters: float) -> str:
    """Return what the intervals allow for."""
    if fit.model.cluster is None:
        return "allow for unequal noise (HC2)"
    named = f" of {fit.model.cluster}" if isinstance(fit.model.cluster, str) else ""
    return f"allow for dependence within {counted(clusters, 'cluster')}{named} (CR2)"


def nan_reasons(fit: Regression, posterior: SandwichPosterior) -> list[str]:
    """Return why some coefficients have no interval, where that would surprise."""
    unknown = posterior.identified & ~posterior.has_scale & ~_are_fixed_effects(fit, posterior)
    names = [fit.layout.names[position] for position in np.flatnonzero(unknown).tolist()]
    return [f"No sd or interval, and so NaN: {listing(names)}. {posterior.why_unknown}"] if names else []


def remarks(fit: Regression, posterior: SandwichPosterior, table: "pd.DataFrame") -> list[str]:
    """Return notes on the clusters' own coefficients, and on those in the `table` that rest on few."""
    notes, design = [], fit.design
    unknown = posterior.identified & ~posterior.has_scale & _are_fixed_effects(fit, posterior)
    if terms := np.unique(fit.layout.owners[unknown]).tolist():
        names = [design.term_name(term) if term >= 0 else INTERCEPT for term in terms]
        count = counted(int(unknown.sum()), "coefficient")
        notes.append(f"There is no interval for {count} of {listing(names)}. {posterior.why_unknown}")
    if few := table.index[table["df"] < _FEW_DF].tolist():
        notes.append(
            f"A few {'clusters' if posterior.is_clustered else 'rows'} decide {listing(few)}, so the "
            "interval is wide. With a df of 2 or less the sd is infinite, and the interval stands."
        )
    return notes


def _are_fixed_effects(fit: Regression, posterior: SandwichPosterior) -> Booleans:
    """Return which coefficients (p,) are a large factor's or each cluster's own, or their reference."""
    layout, chosen = fit.layout, np.zeros(fit.layout.width, bool)
    for term in layout.terms:
        sizes = [len(layout.levels[factor]) for factor in term.block.factors]
        if term is layout.large or max(sizes, default=0) >= max(posterior.sandwich.count, 3):
            chosen[term.columns] = True
    for term in layout.terms:
        # A column whose slope is each cluster's own has the reference cluster's as its coefficient.
        others = (other for other in layout.terms if other.block.factors and chosen[other.columns].all())
        if not term.block.factors and any(other.block.numeric == term.block.numeric for other in others):
            chosen[term.columns] = True
    chosen[: int(fit.design.intercept)] = chosen.any()
    return chosen
