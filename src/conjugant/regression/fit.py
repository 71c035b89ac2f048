"""A fitted regression of any kind: it updates, merges, saves and predicts here."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.completion import are_imputations
from conjugant.distributions import Distribution
from conjugant.errors import DataError, InputError, UndefinedError, warn
from conjugant.expressions import names_in
from conjugant.fit import SampledFit, draw_count, whole
from conjugant.mcmc import Sampling
from conjugant.priors import Prior, Reference
from conjugant.provenance import Provenance
from conjugant.regression.likelihoods import Solved
from conjugant.regression.model import Model
from conjugant.regression.posteriors.kinds import posterior_of
from conjugant.regression.posteriors.prior_names import check_named_coefficients, check_new_coefficients
from conjugant.regression.prediction import Predictor, Target
from conjugant.regression.prediction.responses import ResponseScale, Scale
from conjugant.regression.scope import CoefficientScope, noise_name
from conjugant.regression.statistics import (
    CaseSource,
    Groups,
    Statistics,
    gather,
    gather_matrix,
    matrix_cases,
)
from conjugant.regression.statistics.gathering import Gathered
from conjugant.regression.statistics.imputations import gather_copies, require_as_many
from conjugant.regression.statistics.large import large_crossing
from conjugant.regression.statistics.matrices import index_of, is_table, matrix_for, require_aligned
from conjugant.regression.statistics.outgrowing import refuse_outgrown
from conjugant.regression.terms import Layout
from conjugant.rows.weighting import Missing, Weighting
from conjugant.statistics.groups import check_group_size
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Data, KnownLabels, respelling

if TYPE_CHECKING:
    import pandas as pd


class Regression(SampledFit):
    """A `model`, the `statistics` of its rows, and their `posterior`. `grouping` names any groups.

    Under another likelihood than the normal the statistics do not settle the posterior, which is `solved`.
    """

    def __init__(
        self,
        model: Model,
        statistics: Statistics,
        provenance: Provenance,
        layout: Layout | None = None,
        solved: Solved | None = None,
    ) -> None:
        self.model, self.design, self.prior, self.sampling = model, model.design, model.prior, model.sampling
        self.provenance, self.grouping, self.solved = provenance, None, solved
        if isinstance(model.prior, Reference) and not np.count_nonzero(statistics.rows):
            raise DataError(
                f"There are no usable rows: {provenance.rows_text(0)}."
                if provenance.dropped or model.by
                else "There are no usable rows, and the reference prior says nothing without them."
            )
        if statistics.large:
            statistics.large.refuse_identifier(model.design, statistics.rows)
        self.layout = layout or statistics.layout(model.design)
        if model.by:
            self.grouping = Groups(model.by, statistics.keys or [], statistics.key_orders)
            if (np.diff(order := self.grouping.order) != 1).any():
                self.grouping, statistics = self.grouping.in_order(), statistics.take(order)
            check_group_size(len(order), self.layout.width)
        check_named_coefficients(model.prior, self.layout)
        self.statistics, self.posterior = statistics, posterior_of(model, self.layout, statistics, solved)

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self.design.formula

    @property
    def names(self) -> list[str]:
        """The coefficients' names, in the order of the posterior's arrays."""
        return list(self.layout.names)

    @property
    def rows(self) -> float:
        return whole((np.mean if self.model.imputed else np.sum)(self.statistics.rows))

    @property
    def imputation_count(self) -> int:
        """The number of completed tables that it pools, or 0."""
        if self.solved:
            return self.solved.imputations
        return len(self.statistics.count) if self.model.imputed else 0

    @property
    def noise_sd(self) -> Distribution:
        """The distribution of the noise's sd at a weight of 1: each group's, or if pooled the typical one."""
        if (likelihood := self.model.likelihood) and likelihood.is_count:
            raise UndefinedError(f"A {likelihood.title} regression has no noise sd to learn.")
        return self.posterior.noise_sd

    @property
    def r_squared(self) -> float:
        """The share of the response's variation about its mean that the posterior-mean curve explains."""
        return np.nan if self.model.likelihood else self.posterior.r_squared

    @property
    def log_evidence(self) -> float:
        if self.imputation_count:
            raise UndefinedError(
                "Imputed cells are not evidence, so this fit has none. Compare fits to complete rows."
            )
        if self.solved:
            raise UndefinedError(
                f"A fit with family={self.model.family!r} has no evidence. Given the data, conjugant.compare "
                "ranks fits by leave-one-out."
            )
        if self.model.is_multilevel:
            raise UndefinedError(
                "The evidence of a multilevel fit is undefined, since its prior is flat in the population's "
                "coefficients. Given the data, conjugant.compare ranks fits by leave-one-out."
            )
        if self.model.pooling:
            raise UndefinedError(
                "The evidence of a pooled fit is undefined, since its prior is flat in the population's "
                "coefficients. Compare predictive(...).logpdf on rows that were held out."
            )
        if (evidence := self.posterior.log_evidence) is None:
            raise UndefinedError(
                f"The evidence is undefined under {self.prior}, which is flat in some directions. For Bayes "
                "factors use conjugant.compare, or fit under a proper prior such as NormalGamma."
            )
        return float(np.sum(evidence))

    def require_single(self, what: str, instead: str = "") -> None:
        """Refuse `what` for a fit that is several regressions. Imputations may have another way `instead`."""
        if self.model.imputed:
            other = f", or {instead}." if instead else "."
            raise UndefinedError(
                f"{what} is for one regression, and this fit pools one for each of "
                f"{len(self.statistics.count)} imputations. Use it on one of its fits, such as fits[0]{other}"
            )
        if self.imputation_count:
            raise UndefinedError(
                f"{what} is for one regression, and this fit pools {self.imputation_count} imputations. "
                "Use it on a fit to one completed table, or to the complete rows."
            )
        if self.model.by:
            raise UndefinedError(
                f"{what} is for one regression, and this fit has one for each group. Without pool=True, use "
                "it on fit[group]. New rows can be added with update."
            )

    def require_sufficient(self, what: str) -> None:
        """Refuse `what` for a fit whose rows no statistics can stand for."""
        if self.solved and not self.model.likelihood:
            raise UndefinedError(
                f"{what} is not possible for a sampled fit to imputations. Fit again on all the rows."
            )
        if option := self.model.sandwich_option:
            raise UndefinedError(
                f"{what} is not possible with {option}, whose intervals come from every row's residual about "
                "the final fit. Fit again on all the rows; a list of files will do."
            )
        if self.solved:
            raise UndefinedError(
                f"{what} is not possible with family={self.model.family!r}, which has no sufficient "
                "statistic: it needs the rows, and a fit keeps none. Fit again on all the rows; a list of "
                "files will do."
            )

    def require_exact(self, what: str) -> None:
        """Refuse `what` for a multilevel fit, or one whose rows no statistics can stand for."""
        self.require_sufficient(what)
        if self.model.is_multilevel:
            raise UndefinedError(
                f"{what} is not for a fit that is sampled. New rows can be added with update."
            )

    def _index(self, names: list[str]) -> "pd.Index[Any]":
        import pandas as pd

        return self.grouping.crossed(names) if self.grouping else pd.Index(names, name="coefficient")

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """For each coefficient, or (group, coefficient): `mean, sd, lower, upper`, and `prob_positive`.

        A sampled fit adds `rhat` and `ess`. One on imputations adds the pooled `df`, and `fmi`, the fraction
        of missing information. One with `cluster` or `robust` adds the `scale` and `df` of each one's t.
        """
        import pandas as pd

        columns = {name: values.ravel() for name, values in self.posterior.summary(level).items()}
        return pd.DataFrame(columns, index=self._index(self.layout.names))

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws of the coefficients, each group's if there are any, and an unknown `noise_sd`."""
        import pandas as pd

        posterior, groups = self.posterior, len(self.grouping.keys) if self.grouping else 1
        draws = posterior.draw_coefficients(
            draw_count(n, groups * (self.layout.width + 1)), generator_from(rng)
        )
        others = {} if posterior.known_noise else {noise_name(self.layout.positions): draws.noise_sd}
        others |= draws.parameters
        columns = [
            np.where(posterior.identified, draws.values, np.nan),
            *(other[..., None] for other in others.values()),
        ]
        index = self._index([*self.layout.names, *others])
        values = np.concatenate(columns, axis=-1).reshape(n, len(index))
        return pd.DataFrame(values, columns=index if self.grouping else index.rename(None), copy=False)

    def _unknowns(self) -> CoefficientScope:
        return CoefficientScope(self.layout, self.posterior, self.grouping.names if self.grouping else None)

    @property
    def predictor(self) -> Predictor:
        """What makes the fit's predictions."""
        source_of = partial(self.source_of, for_fitting=False)
        likelihood = self.model.likelihood
        scale = ResponseScale(likelihood, self.posterior, self.solved) if likelihood and self.solved else None
        return Predictor(
            self.model, self.layout, self.statistics, self.posterior, source_of, self.grouping, scale
        )

    def predict(
        self,
        data: Data,
        *,
        level: float = 0.95,
        target: Target = "observation",
        weights: Any = None,
        se: Any = None,
        trials: Any = None,
        population: bool = False,
        scale: Scale | None = None,
    ) -> "pd.DataFrame":
        """Return one row out for each row in: `mean, sd, lower, upper, note`.

        `target="mean"` leaves the noise out. `weights` are the new rows' precisions. A weighted fit takes its
        own column if they are unset, and a row with `no weight` has only a mean. `note` is otherwise
        empty, `extrapolated`, or why the row is NaN: `missing input`, `unseen level` or `not identified`.
        By group, a group never seen is an `unseen level`, or with pooling a `new group`, which is drawn from
        the population. A Dask frame gives a lazy one.

        A new level of a multilevel term is a `new group` too. `population` leaves all such effects out, and
        their columns are then not needed. In a fit with `se`, a row that has none gets its true value.

        `scale="response"` undoes `log(y)` or `sqrt(y)`. Then `mean` is that of y under both targets, and a
        further column has its `median`.

        Another family predicts on the response's scale, or with `scale="link"` its linear predictor. A
        binomial's mean is a probability, and its observation a count out of `trials`: the fit's column if the
        rows have it, and otherwise 1. Under a link the `population` is the average over levels.
        """
        weights = self.model.given_weights(weights, se, trials)
        return self.predictor.on_scale(scale, population).predict(data, level, target, weights)

    def predictive(
        self,
        data: Data,
        *,
        target: Target = "observation",
        weights: Any = None,
        se: Any = None,
        trials: Any = None,
        population: bool = False,
        scale: Scale | None = None,
    ) -> Distribution:
        """Return the distributions behind `predict`, one for each row, with `logpdf`, `cdf` and the rest.

        `rvs` draws the rows jointly: they share each draw of the coefficients.
        """
        weights = self.model.given_weights(weights, se, trials)
        return self.predictor.on_scale(scale, population).predictive(data, target, weights)

    def cases(
        self, data: Any, y: Any = None, weights: Any = None, frequencies: Any = None, with_table: bool = False
    ) -> CaseSource:
        """Return rows with their responses, weighed as the fit's own were, to score the fit against.

        `with_table` keeps their table's other columns within reach.
        """
        weighting = self.model.weighting.as_before(weights, frequencies)
        if y is None and self.model.is_matrix and isinstance(data, tuple) and len(data) == 2:
            data, y = data
        if y is None:
            source, with_table = self.source_of(data), with_table and not self.model.is_matrix
            used = [*self.model.label_columns, *self.design.kinds, *weighting.columns]
            source = source.in_fixed_order(source.names if with_table else used)
            rows = CaseSource.of_table(self.model, source, weighting)
            return replace(rows, table=source) if with_table else rows
        matrix = self._matrix(data, y, weighting)
        # As many rows as the fit used are its own, and complete; if not, their residuals will show it.
        search = matrix.shape[0] != self.statistics.count or bool(self.provenance.dropped)
        return CaseSource(
            partial(matrix_cases, self.design, matrix, y, weighting, search), lambda: index_of(data, matrix)
        )

    def _matrix(self, data: Any, y: Any, weighting: Weighting) -> Any:
        if not self.model.is_matrix:
            raise InputError("This fit came from a formula, so the response is a column of its data.")
        require_aligned(data, y, weighting)
        return matrix_for(self.design, data)

    def update(
        self,
        data: Data,
        y: Any = None,
        *,
        weights: Any = None,
        se: Any = None,
        frequencies: Any = None,
        missing: Missing | None = None,
        again: bool = False,
        extrapolate: bool = False,
        draws: int | None = None,
        chains: int | None = None,
        rng: Seed = None,
    ) -> Self:
        """Return the fit to the rows so far and these too, with the first fit's knots and ranges.

        An array fit takes `update(X, y)`. Unset options are those of the first fit, a sampler's seed too. A
        file already in the fit is refused, unless `again`. So are rows that would leave many past the range
        that a spline learned, unless `extrapolate`.
        """
        self.require_sufficient("update")
        fit = self.resampled(draws=draws, chains=chains, rng=rng)
        weighting = self.model.weighting.with_options(
            self.model.given_weights(weights, se), frequencies, missing
        )
        more, new_rows = self._gather(data, y, weighting, again)
        statistics = self._merged_statistics(more)
        if not extrapolate:
            refuse_outgrown(self.design, self.statistics, statistics)
        return fit.with_statistics(statistics, self.provenance.merge(new_rows, again)).emit_warnings(new_rows)

    def _gather(self, data: Data, y: Any, weighting: Weighting, again: bool) -> Gathered:
        if y is not None:
            matrix = self._matrix(data, y, weighting)
            return gather_matrix(self.model, matrix, np.atleast_1d(y) if np.isscalar(y) else y, weighting)
        if self.model.is_matrix and not is_table(data):
            raise InputError("This fit came from arrays, so it is updated with update(X, y).")
        source = self.new_rows_of(data, again)
        if self.model.imputed and are_imputations(data, source):
            return gather_copies(self.model, data, source, weighting, again)
        more, new_rows = gather(self.model, source, weighting, again)
        # A plain table joins each of the completed ones.
        return more.repeated(self.statistics.keys or []) if self.model.imputed else more, new_rows

    def _merged_statistics(self, more: Statistics) -> Statistics:
        if self.model.imputed:
            require_as_many(self.statistics, more)
        return self.statistics.merge(more, self.model)

    def _require_same_prior(self, other: Self) -> None:
        for fit in (self, other):
            fit.require_sufficient("merge")
        super()._require_same_prior(other)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        self.model.require_same(other.model)
        more = other.statistics.spelled_like(
            self.statistics, self.model, respelling(self.schema, other.schema)
        )
        merged = self.with_statistics(self._merged_statistics(more), provenance)
        check_new_coefficients(self.prior, other.layout, merged.layout)
        return merged.emit_warnings(Provenance())

    def forget(self, factor: float) -> Self:
        """Return the fit in which the rows so far count `factor` (0 to 1) times as much.

        The prior stays whole.
        """
        self.require_exact("forget")
        if self.model.imputed:
            self.require_single("forget")
        fit = self.with_statistics(self.statistics.forget(factor), self.provenance)
        return fit.emit_warnings(Provenance())

    def with_statistics(self, statistics: Statistics, provenance: Provenance) -> Self:
        """Return the same model on statistics that grew out of this fit's."""
        layout = (
            statistics.layout(self.design) if self.layout.levels or self.design.groupings else self.layout
        )
        check_new_coefficients(self.prior, self.layout, layout)
        return type(self)(self.model, statistics, provenance, layout)

    def dense(self) -> Self:
        """Return the same fit with a column for each level, as other priors and online learning need."""
        if (large := self.statistics.large) is None:
            return self
        large_crossing(replace(self.model, dense=True), {large.crossing: len(large.labels)})
        return self.with_statistics(self.statistics.absorbing(self.design, None), self.provenance)

    def _with_sampling(self, sampling: Sampling) -> Self:
        if not self.model.is_sampled and replace(sampling, seed=None) != self.sampling:
            raise InputError("This fit is exact, so it takes no draws or chains.")
        if not self.model.is_sampled or sampling == self.sampling:
            return self
        self.require_sufficient("Sampling afresh")
        return type(self)(
            replace(self.model, sampling=sampling), self.statistics, self.provenance, self.layout
        )

    @cached_property
    def _labels(self) -> KnownLabels:
        columns: dict[str, Any] = {
            self.design.variables[number].column: levels for number, levels in self.layout.levels.items()
        }
        columns |= zip(self.model.by, zip(*(self.statistics.keys or ()), strict=True), strict=False)
        for grouping, levels in zip(self.design.groupings, self.layout.groupings, strict=True):
            columns |= zip((factor.column for factor in grouping.factors), levels.labels, strict=True)
        if self.design.labels:
            columns[names_in(self.design.response.node)[0]] = list(self.design.labels)
        return {name: dict.fromkeys(labels) for name, labels in columns.items() if name}

    def emit_warnings(self, new_rows: Provenance) -> Self:
        """Warn of new rows that were dropped, and of answers that need attention."""
        cautions = [*self.misfits(), *self.posterior.cautions(), *self.nan_reasons()]
        new_rows.warn_of_dropped()
        if cautions:
            warn(" ".join(cautions))
        return self

    @abstractmethod
    def misfits(self) -> list[str]:
        """Return how the rows plainly reject the variance that the model gives them."""

    @abstractmethod
    def nan_reasons(self) -> list[str]:
        """Return why some answers are NaN."""

    def _holds_rows(self) -> bool:
        return self.statistics.holds_rows()

    def to_record(self) -> Record:
        record = {**self.model.to_record(), "statistics": self.statistics.to_record()}
        return {**record, "solved": self.solved.to_record()} if self.solved else record

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        model = replace(Model.from_record(record, prior), is_matrix=cls.family == "array regression")
        if model.is_multilevel != (cls.family == "multilevel regression"):
            raise ValueError("its terms do not suit its kind")
        if bool(model.by) != (cls.family in ("grouped regression", "hierarchical regression")):
            raise ValueError("its groups do not suit its kind")
        statistics = Statistics.from_record(record["statistics"], model)
        if model.likelihood is None and "solved" not in record:
            return cls(model, statistics, provenance)
        layout = statistics.layout(model.design)
        noise = () if model.known_noise else ("noise_sd",)
        names = model.likelihood.parameter_names if model.likelihood else noise
        solved = Solved.from_record(record["solved"], layout.width, names)
        return cls(model, statistics, provenance, layout, solved)
