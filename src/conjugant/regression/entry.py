"""`regress` and `regress_arrays`: from their data and options to a model, and its fit."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, Unpack, get_args, overload

from numpy.typing import ArrayLike

from conjugant.completion import Imputations, are_imputations
from conjugant.errors import DataError, FormulaError, InputError, PriorError
from conjugant.mcmc import Sampling
from conjugant.priors import Prior, Reference, Spreads
from conjugant.provenance import Provenance
from conjugant.regression.imputing import auxiliary_columns, fit_imputations, fit_in_step
from conjugant.regression.likelihoods import Family, Solved
from conjugant.regression.model import Model, Noise, likelihood_named, weights_or_trials
from conjugant.regression.posteriors.generalized import require_coefficient_prior, solve_rows
from conjugant.regression.posteriors.solve import require_regression_prior
from conjugant.regression.posteriors.whitening import with_sandwich
from conjugant.regression.posteriors.working import with_working_sandwich
from conjugant.regression.public import (
    ArrayFit,
    GroupedFit,
    HierarchicalFit,
    ImputedFit,
    RegressionFit,
    fit_class,
)
from conjugant.regression.statistics import CaseSource, Statistics, gather, gather_matrix, matrix_cases
from conjugant.regression.statistics.clusters import cluster_column, cluster_labels
from conjugant.regression.statistics.imputations import shared_design
from conjugant.regression.statistics.matrices import (
    as_numeric,
    frame_names,
    layout_for,
    require_aligned,
    response_for,
    row_place,
)
from conjugant.regression.statistics.rereading import held_reader, table_reader
from conjugant.regression.statistics.responses import check_trials
from conjugant.regression.terms import Design, design_for
from conjugant.regression.terms.formula import require_formula, trials_in
from conjugant.rows.weighting import Missing, Weighting, as_numbers
from conjugant.support.randomness import Seed
from conjugant.tables import Data, Kind, Source, open_source

MissingCells: TypeAlias = Literal["drop", "error", "impute"]

_ONLY_SAMPLED = (
    "noise, draws and chains apply only with pool=True (--pool on the command line); the last two also with "
    "multilevel terms, smooths and other families."
)


class _Options(TypedDict, total=False):
    prior: Prior | None
    weights: Any
    se: Any
    family: Family
    trials: Any
    frequencies: Any
    cluster: str | None
    robust: bool
    missing: MissingCells
    m: int | None
    auxiliary: str | Sequence[str] | None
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
    se: Any = None,
    family: Family = "normal",
    trials: Any = None,
    frequencies: Any = None,
    cluster: str | None = None,
    robust: bool = False,
    missing: MissingCells = "drop",
    m: int | None = None,
    auxiliary: str | Sequence[str] | None = None,
    again: bool = False,
    by: str | Sequence[str] | None = None,
    pool: bool = False,
    noise: Noise | None = None,
    draws: int | None = None,
    chains: int | None = None,
    rng: Seed = None,
) -> RegressionFit | ImputedFit | GroupedFit | HierarchicalFit:
    """Fit a regression such as `"y ~ x + spline(z, 5) + group"`, reading the data in batches.

    `prior` is `Reference()` if unset. `weights` scale each row's precision and `frequencies` repeat it;
    each is a column's name or one number a row. A row with a missing cell is dropped with a warning, or
    refused if `missing="error"`. `again` allows the same file twice among the data. An `Imputations`,
    or the file that one wrote, gives a fit to each completed table, pooled by Rubin's rules.
    `missing="impute"` makes `m` such tables (20 if unset) in step with the formula, helped by any `auxiliary`
    columns, and keeps them as the fit's `imputations`.

    `cluster` names a column within whose groups the rows may depend on each other, and `robust` allows for
    unequal noise. Either changes only the intervals, and gives a fit that cannot be updated.

    `by` names the column, or columns, whose every value gets a fit of its own. With `pool=True` those
    groups come from one population, and share one noise unless `noise="group"`.

    Terms such as `(1 + x | g)` and `smooth(x)` give a `MultilevelFit`, and so does `se`: each row's known
    noise sd, as in a meta-analysis. Those fits and pooled ones are sampled, by 4 `chains` of `draws` each;
    with `draws` unset they run on until they have converged.

    `family` is "normal", "binomial", "poisson", "negative_binomial" or "student". A binomial response is 0
    and 1, booleans or two labels, or else a count out of `trials`. The last four families are sampled too,
    and read the rows several times, so they cannot be updated or merged.
    """
    require_formula(formula)
    prior = _checked_prior(prior, family)
    trials = trials_in(formula) if trials is None and family == "binomial" else trials
    weights = weights_or_trials(family, weights, trials)
    if not isinstance(trials, str | None):
        as_numbers("trials", trials)  # From here on they are called weights, so refuse them by their name.
    pooling = _pooling(pool, by, prior, noise)
    if se is not None and weights is not None:
        raise InputError("se= already says how precise each row is, so leave out weights=.")
    if missing not in get_args(MissingCells):
        raise InputError(f"missing must be 'drop', 'error' or 'impute', not {missing!r}.")
    left_over: Missing = "drop" if missing == "impute" else missing
    weighting = Weighting(weights if se is None else se, frequencies, left_over, are_errors=se is not None)
    source = open_source(data)
    cluster = None if cluster is None else cluster_column(cluster, source)
    model_of = partial(
        Model, prior=prior, weighting=weighting.habit(), cluster=cluster, robust=robust, family=family
    )
    if missing != "impute" and (m is not None or auxiliary is not None):
        raise InputError("m and auxiliary apply only with missing='impute' (--missing impute).")
    is_completed = are_imputations(data, source)
    if by is not None and (missing == "impute" or is_completed):
        raise DataError("by= does not take imputations. Fit each completed table, or use x * group.")
    if (cluster is not None or robust) and (missing == "impute" or is_completed):
        raise InputError("cluster= and robust= do not take imputations. Fit each completed table.")
    if is_completed:
        if missing == "impute":
            raise InputError(
                "These tables are imputed already. Leave out missing='impute', or give the one with holes."
            )
        design = shared_design(formula, data, source, weighting, family == "binomial")
        model = _sampled_as_asked(model_of(design), draws, chains, rng)
        return fit_imputations(model, data, source, weighting, again)
    groups = _group_columns(by, source)
    labels = [*groups, *filter(None, [cluster])]
    helpers = auxiliary_columns(source, auxiliary) if missing == "impute" else []
    design = design_for(formula, source, weighting, labels, family == "binomial", helpers)
    _refuse_groups_as_terms(design, groups, source)
    model = _sampled_as_asked(model_of(design, by=groups, pooling=pooling), draws, chains, rng)
    if missing == "impute":
        return fit_in_step(model, source, weighting, again, 20 if m is None else m, helpers, rng)
    statistics, provenance = gather(model, source, weighting, again)
    layout, solved = None, None
    if model.likelihood:
        _require_rows(statistics, provenance)
        layout = statistics.layout(design)
        reader = table_reader(model, layout, source, weighting, statistics.count)
        solved = solve_rows(model, layout, statistics, *reader)
    if model.sandwich_option:
        statistics = _with_sandwich(model, statistics, solved, CaseSource.of_table(model, source, weighting))
    return fit_class(model)(model, statistics, provenance, layout, solved).emit_warnings(provenance)


def regress_arrays(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    prior: Prior | None = None,
    weights: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    robust: bool = False,
    missing: Missing = "drop",
    family: Family = "normal",
    trials: ArrayLike | None = None,
    draws: int | None = None,
    chains: int | None = None,
    rng: Seed = None,
) -> ArrayFit:
    """Fit `y` (n,) on the columns of `X` (n, p), named `x0, x1, ...` or as a data frame names them.

    Any numeric type and memory layout will do, sparse too; only a block at a time is copied. `cluster`
    has a label for each row. The other arguments are those of `regress`.
    """
    prior, matrix = _checked_prior(prior, family), as_numeric("X", X)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    layout = layout_for(frame_names(X) or matrix.shape[1], bool(intercept))
    weighting = Weighting(weights_or_trials(family, weights, trials), frequencies, missing)
    require_aligned(X, y, weighting)
    labels = None if cluster is None else cluster_labels(cluster, X, matrix)
    model = Model(
        layout.design,
        prior,
        weighting.habit(),
        is_matrix=True,
        cluster=True if labels else None,
        robust=robust,
        family=family,
    )
    model = _sampled_as_asked(model, draws, chains, rng)
    if trials is not None and len(counts := as_numbers("trials", trials)) == matrix.shape[0]:
        check_trials(model, counts, response_for(matrix, y), partial(row_place, 0))
    statistics, provenance = gather_matrix(model, matrix, y, weighting, labels)
    runs = partial(matrix_cases, model.design, matrix, y, weighting, bool(provenance.incomplete), labels)
    rows, solved = CaseSource(runs), None
    if model.likelihood:
        _require_rows(statistics, provenance)
        solved = solve_rows(model, layout, statistics, *held_reader(model, layout, rows))
    if model.sandwich_option:
        statistics = _with_sandwich(model, statistics, solved, rows)
    return ArrayFit(model, statistics, provenance, layout, solved).emit_warnings(provenance)


def _with_sandwich(
    model: Model, statistics: Statistics, solved: Solved | None, rows: CaseSource
) -> Statistics:
    if solved is None:
        return with_sandwich(model, statistics, rows)
    return with_working_sandwich(model, statistics, solved, rows)


def _require_rows(statistics: Statistics, provenance: Provenance) -> None:
    if not statistics.count:
        raise DataError(f"There are no usable rows: {provenance.rows_text(0)}.")


def _sampled_as_asked(model: Model, draws: int | None, chains: int | None, rng: Seed) -> Model:
    """Return the model with its sampler's options. Those, and a prior, that it cannot take are refused."""
    if model.is_multilevel and not model.likelihood and not isinstance(model.prior, Reference | Spreads):
        raise PriorError(
            "With multilevel terms, smooths or se= the coefficients have a flat prior, so "
            f"{model.prior} has no place. Spreads(...) gives the spreads other scales."
        )
    if isinstance(model.prior, Spreads) and not (model.is_multilevel or model.pooling):
        raise PriorError(
            "Spreads is a prior for multilevel terms, smooths or pooled groups, and this model has none."
        )
    if model.is_sampled:
        return replace(model, sampling=Sampling().with_options(draws, chains, rng).seeded())
    if draws is not None or chains is not None:
        raise InputError(_ONLY_SAMPLED)
    return model


def _pooling(pool: Any, by: Any, prior: Prior, noise: Noise | None) -> Noise | None:
    """Return whose noise pooled groups have, or None if there is no pooling."""
    if not isinstance(pool, Hashable) or pool not in (True, False):
        raise InputError(f"pool must be True or False, not {pool!r}.")
    if not pool:
        if noise is not None:
            raise InputError(_ONLY_SAMPLED)
        return None
    if by is None:
        raise InputError("Pooling needs groups: name their column with by= (--by on the command line).")
    if not isinstance(prior, Reference | Spreads):
        raise PriorError(
            f"With pool=True the groups' prior is learned from the data, so {prior} has no place."
        )
    return noise or "shared"


def _checked_prior(prior: Prior | None, family: Family) -> Prior:
    prior = Reference() if prior is None else prior
    if likelihood_named(family):
        require_coefficient_prior(prior, family)
    elif not isinstance(prior, Spreads):
        require_regression_prior(prior)
    return prior


def _group_columns(by: Any, source: Source) -> dict[str, Kind]:
    if by is None:
        return {}
    names = [by] if isinstance(by, str) or not isinstance(by, Iterable) else list(by)
    if not names or not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError("by must be the name of a column, or a list of distinct names.")
    return {name: source.kind(name) for name in names}


def _refuse_groups_as_terms(design: Design, by: Iterable[str], source: Source) -> None:
    places = {source.position(name) for name in by}
    for variable in (design.response, *design.variables) if places else ():
        is_constant_within = variable.factor or variable is design.response
        if is_constant_within and variable.column and source.position(variable.column) in places:
            raise FormulaError(f"{variable.name} names the groups, so leave it out of the formula.")
