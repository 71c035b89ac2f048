"""`regress`, which picks the kind of regression that its data and options call for."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict, Unpack, overload

from conjugant.errors import DataError
from conjugant.normal import Imputations
from conjugant.priors import Prior, Reference
from conjugant.regression.fit import RegressionFit
from conjugant.regression.groups import GroupedFit, HierarchicalFit
from conjugant.regression.groups.entry import pooling_of, regress_groups
from conjugant.regression.groups.hierarchical_fit import Noise
from conjugant.regression.imputed import ImputedFit, are_imputations, regress_imputed
from conjugant.regression.solve import require_regression_prior
from conjugant.regression.statistics import gather
from conjugant.regression.terms import Missing, Weighting, design_for
from conjugant.support.randomness import Seed
from conjugant.tables import Data, open_source


class _Options(TypedDict, total=False):
    prior: Prior | None
    weights: Any
    frequencies: Any
    missing: Missing
    again: bool
    noise: Noise | None
    draws: int | None
    chains: int | None
    rng: Seed


@overload
def regress(formula: str, data: Imputations, **options: Unpack[_Options]) -> ImputedFit: ...
@overload
def regress(formula: str, data: Data, **options: Unpack[_Options]) -> RegressionFit: ...
@overload
def regress(
    formula: str, data: Data, *, by: str | Sequence[str], **options: Unpack[_Options]
) -> GroupedFit: ...
@overload
def regress(
    formula: str, data: Data, *, by: str | Sequence[str], pool: Literal[True], **options: Unpack[_Options]
) -> HierarchicalFit: ...
@overload
def regress(
    formula: str, data: Data, *, by: str | Sequence[str] | None, pool: bool, **options: Unpack[_Options]
) -> RegressionFit | ImputedFit | GroupedFit | HierarchicalFit: ...
def regress(
    formula: str,
    data: Data,
    *,
    prior: Prior | None = None,
    weights: Any = None,
    frequencies: Any = None,
    missing: Missing = "drop",
    again: bool = False,
    by: str | Sequence[str] | None = None,
    pool: bool = False,
    noise: Noise | None = None,
    draws: int | None = None,
    chains: int | None = None,
    rng: Seed = None,
) -> RegressionFit | ImputedFit | GroupedFit | HierarchicalFit:
    """Fit a linear regression such as `"y ~ x + spline(z, 5) + group"`, reading the data in batches.

    `prior` is `Reference()` if unset. `weights` scale each row's precision and `frequencies` repeat it;
    each is a column's name or one number a row. A row with a missing cell is dropped with a warning, or
    refused if `missing="error"`. `again` allows the same file twice among the data. An `Imputations`,
    or the file that one wrote, gives a fit to each completed table, pooled by Rubin's rules.

    `by` names the column, or columns, whose every value gets a fit of its own. With `pool=True` those
    groups come from one population, and share one noise unless `noise="group"`. That is sampled, by 4
    `chains` of `draws` each; with `draws` unset they run on until they have converged.
    """
    pooling = pooling_of(by, pool, noise, draws, chains, rng)
    prior = Reference() if prior is None else prior
    require_regression_prior(prior)
    weighting, source = Weighting(weights, frequencies, missing), open_source(data)
    if by is not None:
        if are_imputations(data, source):
            raise DataError("by= does not take imputations. Fit each completed table, or use x * group.")
        return regress_groups(formula, source, prior, weighting, again, by, pooling)
    if are_imputations(data, source):
        return regress_imputed(formula, data, source, prior, weighting, again)
    design = design_for(formula, source, weighting)
    statistics, provenance = gather(design, source, weighting, again)
    return RegressionFit(design, prior, statistics, provenance, weighting.habit()).emit_warnings(provenance)
