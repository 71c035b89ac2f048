"""A fitted regression."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.distributions import Distribution
from conjugant.errors import DataError, InputError, UndefinedError
from conjugant.fit import Provenance, draw_count, whole
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description
from conjugant.priors import Prior, Reference
from conjugant.regression.base import Regression
from conjugant.regression.cases import CaseSource, table_cases
from conjugant.regression.description import describe, nan_reasons
from conjugant.regression.export import accounts, traces
from conjugant.regression.online import Online
from conjugant.regression.prediction import PlainPredictor
from conjugant.regression.prior_names import check_named_coefficients, check_new_coefficients
from conjugant.regression.problem import Problem
from conjugant.regression.solve import solve
from conjugant.regression.statistics import Statistics, gather
from conjugant.regression.terms import Design, Layout, Weighting
from conjugant.regression.unknowns import Coefficients, noise_name
from conjugant.statistics.exposure import exposes_rows
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Data, respelling

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.checking.check import Check
    from conjugant.regression.checking.loo import RowScores


class RegressionFit(Regression):
    """A design, a prior and the rows' statistics. Plots: "coefficients", "curve", "prior", "learning"."""

    family = "regression"

    def __init__(
        self,
        design: Design,
        prior: Prior,
        statistics: Statistics,
        provenance: Provenance,
        habit: Weighting,
        layout: Layout | None = None,
    ) -> None:
        self.design, self.prior, self.statistics, self.provenance = design, prior, statistics, provenance
        self.habit = habit
        if not statistics.count and provenance.dropped and isinstance(prior, Reference):
            raise DataError(f"There are no usable rows: {provenance.rows_text(0)}.")
        self.layout = layout or Layout(design, statistics.cells, statistics.orders)
        check_named_coefficients(prior, self.layout)
        self.problem = Problem.of(self.layout, statistics)
        self.posterior = solve(prior, self.problem)

    def _cautions(self) -> list[str]:
        return nan_reasons(self)

    @property
    def rows(self) -> float:
        return whole(self.statistics.rows)

    @property
    def noise_sd(self) -> Distribution:
        return self.posterior.noise_sd

    @property
    def log_evidence(self) -> float:
        if self.posterior.log_evidence is None:
            raise UndefinedError(
                f"The evidence is undefined under {self.prior}, which is flat in some directions. For Bayes "
                "factors use conjugant.compare, or fit under a proper prior such as NormalGamma."
            )
        return float(self.posterior.log_evidence)

    @cached_property
    def r_squared(self) -> float:
        """The share of the response's variation about its mean that the posterior-mean curve explains."""
        rows = self.problem.rows
        residual = rows[:, -1] - rows[:, :-1] @ self.posterior.solution.coefficients
        total = float(self.problem.moments.spread[-1]) ** 2
        return 1 - float(residual @ residual) / total if total else np.nan

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """For each coefficient: `mean, sd, lower, upper`, and `prob_positive`, P(it exceeds 0)."""
        import pandas as pd

        return pd.DataFrame(
            self.posterior.summary(level), index=pd.Index(self.layout.names, name="coefficient")
        )

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws of the coefficients and, where it is unknown, `noise_sd`."""
        import pandas as pd

        count = draw_count(n, len(self.layout.names) + 1)
        coefficients, noise = self.posterior.draw(None, count, generator_from(rng))
        draws = pd.DataFrame(coefficients, columns=self.names)
        return draws if self.posterior.known_noise else draws.assign(**{noise_name(self.names): noise})

    @property
    def predictor(self) -> PlainPredictor:
        return PlainPredictor(self)

    def loo(self, data: Data, y: Any = None, *, weights: Any = None, frequencies: Any = None) -> "RowScores":
        """Exact leave-one-out: each of the fit's rows, predicted from the others. `.elpd` is the total score.

        `data` are the rows that the fit was made from; for an array fit, pass `X, y`.
        """
        from conjugant.regression.checking.loo import leave_one_out

        return leave_one_out(self, self.cases(data, y, self.habit.as_before(weights, frequencies)))

    def check(self, data: Data, y: Any = None, *, weights: Any = None, frequencies: Any = None) -> "Check":
        """Whether the intervals can be trusted: coverage, the noise, missed curves, and odd rows.

        The fit's own rows are each predicted from the others. Any other rows count as held out.
        """
        from conjugant.regression.checking.check import Check

        return Check(self, self.cases(data, y, self.habit.as_before(weights, frequencies)))

    def cases(self, data: Data, y: Any, weighting: Weighting) -> CaseSource:
        """Rows with their responses, to score the fit against."""
        if y is not None:
            raise InputError("This fit came from a formula, so the response is a column of its data.")
        source = self.source_of(data).in_fixed_order([*self.design.kinds, *weighting.columns])
        return CaseSource(lambda: table_cases(self, source, weighting), lambda: source.index)

    @property
    def _statistics(self) -> Statistics:
        return self.statistics

    def _updated(self, data: Data, weighting: Weighting, again: bool) -> Self:
        statistics, provenance = gather(self.design, self.new_rows_of(data, again), weighting, again)
        return self._with(statistics, self.provenance.merge(provenance, again)).emit_warnings(provenance)

    def forget(self, factor: float) -> Self:
        """The fit in which the rows so far count `factor` (0 to 1) times as much. The prior stays whole."""
        return self.with_statistics(self.statistics.forget(factor), self.provenance).emit_warnings(
            Provenance()
        )

    def online(self, half_life: float | None = None, *, extrapolate: bool = False) -> Online:
        """A mutable copy that learns a row at a time. A row counts half as much `half_life` rows later.

        `extrapolate` is as in `update`.
        """
        return Online(self, half_life, extrapolate=extrapolate)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        self.design.require_same(other.design)
        respell = respelling(self.schema, other.schema)
        merged = self._with(other.statistics.spelled_like(self.statistics, self.design, respell), provenance)
        check_new_coefficients(self.prior, other.layout, merged.layout)
        return merged.emit_warnings(Provenance())

    def _with(self, more: Statistics, provenance: Provenance) -> Self:
        return self.with_statistics(self.statistics.merge(more, self.design), provenance)

    def with_statistics(self, statistics: Statistics, provenance: Provenance) -> Self:
        """The same model on statistics that grew out of this fit's."""
        layout = (
            Layout(self.design, statistics.cells, statistics.orders) if self.layout.levels else self.layout
        )
        check_new_coefficients(self.prior, self.layout, layout)
        return type(self)(self.design, self.prior, statistics, provenance, self.habit, layout)

    def describe(self, level: float = 0.95) -> Description:
        return describe(self, level)

    def _holds_rows(self) -> bool:
        return exposes_rows(self.statistics.moments, self.statistics.count)

    def to_record(self) -> Record:
        return {
            "design": self.design.to_record(),
            "weighting": vars(self.habit),
            "statistics": self.statistics.to_record(),
        }

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        design = Design.from_record(record["design"])
        statistics = Statistics.from_record(record["statistics"], design)
        return cls(design, prior, statistics, provenance, Weighting(**record["weighting"]).habit())

    def _unknowns(self) -> Coefficients:
        return Coefficients(self.layout, self.posterior)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return accounts.account(self, description, data)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return traces.trace([self], data, draws, generator)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.plots.kinds import PLOTS

        return PLOTS
