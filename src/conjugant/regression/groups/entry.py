"""The first fit by group, from the options of `regress`."""

from collections.abc import Hashable, Iterable
from typing import Any

from conjugant.distributions.sampling import Sampling
from conjugant.errors import DataError, FormulaError, InputError, PriorError
from conjugant.expressions import Name
from conjugant.priors import Prior, Reference
from conjugant.regression.groups.fit import GroupedFit
from conjugant.regression.groups.hierarchical_fit import HierarchicalFit, Noise, Pooling
from conjugant.regression.groups.statistics import gather_groups
from conjugant.regression.terms import Weighting, design_for
from conjugant.support.randomness import Seed
from conjugant.tables import Source


def pooling_of(
    by: Any, pool: bool, noise: Noise | None, draws: int | None, chains: int | None, rng: Seed
) -> Pooling | None:
    """The options of a pooled fit, which are refused where they would have no effect."""
    if not isinstance(pool, Hashable) or pool not in (True, False):
        raise InputError(f"pool must be True or False, not {pool!r}.")
    if pool and by is None:
        raise InputError("Pooling needs groups: name their column with by= (--by on the command line).")
    if pool:
        return Pooling(noise or "shared", Sampling().with_options(draws, chains, rng))
    if noise is not None or draws is not None or chains is not None:
        raise InputError("noise, draws and chains apply only with pool=True (--pool on the command line).")
    return None


def regress_groups(
    formula: str,
    source: Source,
    prior: Prior,
    weighting: Weighting,
    again: bool,
    by: Any,
    pooling: Pooling | None,
) -> GroupedFit | HierarchicalFit:
    """One regression for each value of the column `by`, or each combination of several columns' values."""
    names = [by] if isinstance(by, str) or not isinstance(by, Iterable) else list(by)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError("by must be the name of a column, or a list of distinct names.")
    if pooling and not isinstance(prior, Reference):
        raise PriorError(
            f"With pool=True the groups' prior is learned from the data, so {prior} has no place."
        )
    kinds = {name: source.kind(name) for name in names}
    places = {source.position(name) for name in names}
    design = design_for(formula, source, weighting, names)
    for variable in (design.response, *design.variables):
        named = isinstance(variable.argument, Name) and source.position(variable.argument.name) in places
        if named and (variable.factor or variable is design.response):
            raise FormulaError(f"{variable.name} names the groups, so leave it out of the formula.")
    statistics, provenance = gather_groups(design, kinds, source, weighting, again)
    if not statistics.keys and isinstance(prior, Reference):
        raise DataError(f"There are no usable rows: {provenance.rows_text(0)}.")
    parts = (design, kinds, prior, statistics, provenance, weighting.habit())
    return (HierarchicalFit(*parts, pooling) if pooling else GroupedFit(*parts)).emit_warnings(provenance)
