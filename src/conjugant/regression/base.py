"""What every regression has, whether it is of one table, of groups, or of imputations."""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from conjugant.distributions import Distribution
from conjugant.errors import warn
from conjugant.fit import Fit, Provenance
from conjugant.regression.outgrowing import refuse_outgrown
from conjugant.regression.prediction import Predictor, Target
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Design, Layout, Missing, Weighting
from conjugant.tables import Data, KnownLabels

if TYPE_CHECKING:
    import pandas as pd


class Regression(Fit):
    """`habit` is how the first rows were weighed, which holds for the next ones too."""

    design: Design
    layout: Layout
    habit: Weighting

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self.design.formula

    @property
    def names(self) -> list[str]:
        """The coefficients' names, in the order of the posterior's arrays."""
        return list(self.layout.names)

    @property
    @abstractmethod
    def noise_sd(self) -> Distribution:
        """The distribution of the noise's standard deviation, for a row of weight 1."""

    @property
    @abstractmethod
    def predictor(self) -> Predictor:
        """What makes this kind of fit's predictions."""

    def predict(
        self, data: Data, *, level: float = 0.95, target: Target = "observation", weights: Any = None
    ) -> "pd.DataFrame":
        """One row out for each row in: `mean, sd, lower, upper, note`.

        `target="mean"` leaves the noise out. `weights` are the new rows' precisions. A weighted fit takes its
        own column if they are unset, and a row with `no weight` has only a mean. `note` is otherwise
        empty, `extrapolated`, or why the row is NaN: `missing input`, `unseen level` or `not identified`.
        By group, a group never seen is an `unseen level`, or with pooling a `new group`, which is drawn from
        the population. A Dask frame gives a lazy one.
        """
        return self.predictor.predict(data, level, target, weights)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        """The distributions behind `predict`, one for each row, with `logpdf`, `cdf` and the rest.

        `rvs` draws the rows jointly: they share each draw of the coefficients.
        """
        return self.predictor.predictive(data, target, weights)

    def update(
        self,
        data: Data,
        *,
        weights: Any = None,
        frequencies: Any = None,
        missing: Missing | None = None,
        again: bool = False,
        extrapolate: bool = False,
    ) -> Self:
        """The fit to the rows so far and these too, with the first fit's knots and ranges.

        Unset options are those of the first fit. A file already in the fit is refused, unless `again`. So
        are rows that would leave many past the range that a spline learned, unless `extrapolate`.
        """
        updated = self._updated(data, self.habit.with_options(weights, frequencies, missing), again)
        if not extrapolate:
            refuse_outgrown(self.design, self._statistics, updated._statistics)
        return updated

    @property
    @abstractmethod
    def _statistics(self) -> Statistics:
        """The statistics of the rows: with an axis for any groups, and of the first of any imputations."""

    @abstractmethod
    def _updated(self, data: Data, weighting: Weighting, again: bool) -> Self:
        """What `update` gives."""

    @cached_property
    def _labels(self) -> KnownLabels:
        columns = (
            (self.design.variables[index].column, levels) for index, levels in self.layout.levels.items()
        )
        return {name: dict.fromkeys(levels) for name, levels in columns if name}

    def emit_warnings(self, new_rows: Provenance) -> Self:
        """Warn of new rows that were dropped, and of answers that need attention."""
        reasons = self._cautions()
        new_rows.warn_of_dropped()
        if reasons:
            warn(" ".join(reasons))
        return self

    @abstractmethod
    def _cautions(self) -> list[str]:
        """What the user should know before relying on the answers."""
