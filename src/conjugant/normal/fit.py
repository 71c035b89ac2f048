"""A fitted multivariate normal."""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.completion import Bounds, Imputations
from conjugant.distributions import Distribution, Probability
from conjugant.errors import MergeError, UndefinedError, listing, warn
from conjugant.fit import Provenance, SampledFit
from conjugant.mcmc import Sampling
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors import prediction
from conjugant.normal.posteriors.base import Target
from conjugant.normal.statistics import Patterns, gather
from conjugant.normal.views import distances, summaries
from conjugant.normal.views.description import describe, nan_reasons
from conjugant.normal.views.expressions import NormalScope
from conjugant.normal.views.imputing import completion_from
from conjugant.normal.views.report import report_content
from conjugant.normal.views.trace import trace
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description
from conjugant.priors import Prior, Reference, Shrinkage
from conjugant.rows.columns import as_source
from conjugant.support import limits
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Data, is_dask, partitioned

if TYPE_CHECKING:
    import pandas as pd


class NormalFit(NormalModel, SampledFit):
    """A prior and the statistics of each pattern of holes.

    Plots: "pairs", "means", "correlations", "trace", "holes" and "imputed".
    """

    family = "multivariate normal"

    def emit_warnings(self) -> Self:
        """Find the posterior, and warn of answers that the data cannot give."""
        if reasons := nan_reasons(self):
            warn(" ".join(reasons))
        return self

    @property
    def log_evidence(self) -> float:
        if isinstance(self.prior, Reference | Shrinkage):
            problem = f"is undefined under {self.prior}, which is flat in the means"
        elif self.is_sampled or self.posterior.log_evidence is None:
            problem = "has no exact value for a fit by Gibbs sampling"
        else:
            return self.posterior.log_evidence
        raise UndefinedError(
            f"The evidence {problem}. Use NormalInverseWishart, KnownCovariance or KnownMean, on "
            "complete rows."
        )

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Return `mean, sd, lower, upper` of each column's mean, then its `column_sd` and `missing` cells.

        A sampled fit adds the mean's `rhat`, `ess` and `mcse`.
        """
        return summaries.summary(self, level)

    def covariance(self) -> "pd.DataFrame":
        """Return the posterior mean of the covariance matrix, with NaN where it is not identified."""
        return summaries.square(self, self.posterior.covariance(), "covariances")

    def correlation(self) -> "pd.DataFrame":
        """Return the posterior mean of the correlation matrix, with NaN where undefined or not identified."""
        return summaries.square(self, summaries.correlation_matrix(self.posterior), "correlations")

    def correlations(self, level: float = 0.95) -> "pd.DataFrame":
        """Return `mean, sd, lower, upper` of each pair of columns' correlation, and the `rows` with both."""
        return summaries.correlations(self, level)

    def diagnostics(self) -> "pd.DataFrame":
        """Return a sampled fit's `rhat`, `ess` and `mcse` for every mean, sd and correlation."""
        return summaries.diagnostics(self)

    def axes(self, level: float = 0.95, *, standardize: bool = False, rng: Seed = None) -> "pd.DataFrame":
        """Return the principal axes of the covariance, longest first; with `standardize`, of the correlation.

        For each: `mean, sd, lower, upper` of the sd along it, its `share` of the variance with `share_lower`
        and `share_upper`, the `angle` in degrees that bounds its direction, and that direction by column.
        """
        return summaries.axes(self, level, standardize, generator_from(rng))

    def estimate(self, expression: str, *, target: Target = "mean", rng: Seed = None) -> Distribution:
        """Return the distribution of an expression such as `"b - a"`, `"sd(a)"` or `"corr(a, b)"`.

        A column's name stands for its mean, or for its value in a new row if `target="observation"`.
        """
        return self._unknowns(target).estimate(expression, rng)

    def prob(self, statement: str, *, target: Target = "mean", rng: Seed = None) -> Probability:
        """Return the probability of a statement about the means; or a new row, if `target="observation"`."""
        return self._unknowns(target).prob(statement, rng)

    def sample(self, n: int = 1000, rng: Seed = None, *, target: Target = "mean") -> "pd.DataFrame":
        """Return `n` joint draws of the means, sds and correlations; or rows, if `target="observation"`."""
        return summaries.sample(self, n, target, generator_from(rng))

    def predict(self, data: Data, *, level: float = 0.95) -> "pd.DataFrame":
        """Return `mean, sd, lower, upper` of each missing cell given the rest of its row, by (row, column).

        A Dask frame gives a lazy one, where `column` is a column, since Dask has no index of two levels.
        """
        if is_dask(data) and (parts := partitioned(data)):
            return parts.map_rows(self._predict_partition, self.columns, level=level)
        return prediction.predict(self.posterior, self.read(data), level)

    def _predict_partition(self, data: Data, level: float) -> "pd.DataFrame":
        return self.predict(data, level=level).reset_index(-1)

    def mahalanobis(self, data: Data, *, fitted: bool | None = None) -> "pd.DataFrame":
        """Return each row's `distance` from the means, judged by its `observed` cells.

        `tail_probability` is the chance that a new row lies further out. A row that was fitted is scored
        without itself. The fit knows its whole table, and any row that lies very far out. For part of the
        table, say `fitted=True`.
        """
        if is_dask(data) and (parts := partitioned(data)):
            if fitted is None:
                rows = gather(as_source(data, self.columns, self.schema), self.columns, True)[0]
                fitted = self.statistics.has_means(rows.together.diagonal(), rows.means) or None
            return parts.map_rows(self.mahalanobis, self.columns, fitted=fitted)
        return distances.mahalanobis(self, self.read(data), fitted)

    def impute(self, data: Data, m: int = 20, *, bounds: Bounds = None, rng: Seed = None) -> Imputations:
        """Return m completed copies of `data`, which may be the fitted rows or new ones. Only holes change.

        `bounds` maps columns to (lower, upper), with None for an open end, and limits the filled cells.
        """
        return completion_from(self, data, m, bounds, rng).imputations()

    def completed(
        self, data: Data, m: int, *, bounds: Bounds = None, rng: Seed = None, as_text: bool = False
    ) -> "Iterator[pd.DataFrame]":
        """Return the frames of `impute`, one at a time.

        With `as_text`, a text file's cells keep their spelling.
        """
        return completion_from(self, data, m, bounds, rng).frames(as_text)

    def update(
        self,
        data: Data,
        *,
        again: bool = False,
        draws: int | None = None,
        chains: int | None = None,
        rng: Seed = None,
    ) -> Self:
        """Return the fit to the rows so far and these too.

        Unset sampler options and the seed are this fit's.
        """
        sampling = self.sampling.with_options(draws, chains, rng)
        source = self.new_rows_of(as_source(data, self.columns, self.schema), again)
        statistics, provenance = gather(source, self.columns, again)
        return self._with(statistics, self.provenance.merge(provenance, again), self.given_prior, sampling)

    def _with_sampling(self, sampling: Sampling) -> Self:
        return type(self)(self.columns, self.given_prior, self.statistics, self.provenance, sampling)

    def _require_same_prior(self, other: Self) -> None:
        if self.given_prior or other.given_prior:
            super()._require_same_prior(other)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        if set(self.columns) != set(other.columns):
            raise MergeError(
                f"The fits have different columns: {listing(self.columns)}; and {listing(other.columns)}."
            )
        by_position = any(isinstance(value, np.ndarray) for value in vars(self.prior).values())
        if by_position and self.columns != other.columns:
            raise MergeError(
                "The fits have their columns in different orders, so their priors differ. Give the "
                "prior by name."
            )
        statistics = other.statistics.select(np.array([other.columns.index(name) for name in self.columns]))
        return self._with(statistics, provenance, self.given_prior or other.given_prior, self.sampling)

    def _with(self, more: Patterns, provenance: Provenance, prior: Prior | None, sampling: Sampling) -> Self:
        statistics = self.statistics.merge(more)
        return type(self)(self.columns, prior, statistics, provenance, sampling).emit_warnings()

    def describe(self, level: float = 0.95) -> Description:
        return describe(self, level)

    def _holds_rows(self) -> bool:
        # A rare pattern of holes keeps its rows, and the origin of rows with holes is the first of them.
        patterns = self.statistics
        return not patterns.observed.all() or bool((patterns.counts <= patterns.heights).any())

    def to_record(self) -> Record:
        return {
            "columns": self.columns,
            "default_prior": self.given_prior is None,
            "sampling": vars(self.sampling),
            "statistics": self.statistics.to_record(),
        }

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        names = [str(name) for name in dict.fromkeys(record["columns"])]
        limits.enforce(len(names), limits.NORMAL_COLUMNS, "The number of columns")
        statistics = Patterns.from_record(record["statistics"], len(names))
        sampling = Sampling(**record["sampling"])
        return cls(names, None if record["default_prior"] else prior, statistics, provenance, sampling)

    def _unknowns(self, target: Target = "mean") -> NormalScope:
        return NormalScope(self.columns, self.posterior, target)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return report_content(self, description, data)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return trace(self, data, draws, generator)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.normal.views.plots import PLOTS

        return PLOTS
