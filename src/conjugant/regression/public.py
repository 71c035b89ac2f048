"""The regressions that users hold. Each is the one `Regression`, with its own views."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.completion import Imputations
from conjugant.distributions import Distribution, Probability
from conjugant.errors import UndefinedError
from conjugant.fit import draw_count, whole
from conjugant.mcmc import Convergence, Sampling
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description, as_text
from conjugant.priors import Prior, Reference
from conjugant.provenance import Provenance
from conjugant.regression.fit import Regression
from conjugant.regression.model import Model
from conjugant.regression.online import Online
from conjugant.regression.posteriors import Posterior
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.prediction import Predictor, Target
from conjugant.regression.prediction.responses import Scale
from conjugant.regression.questions import Answering
from conjugant.regression.scope import CoefficientScope, noise_name
from conjugant.regression.statistics import Groups, Statistics
from conjugant.regression.statistics.imputations import as_copies
from conjugant.regression.statistics.keys import UnknownGroupError
from conjugant.regression.views import (
    description,
    group_description,
    group_report,
    multilevel_description,
    multilevel_report,
    report,
)
from conjugant.regression.views.generalized import with_likelihood
from conjugant.regression.views.level_scope import LevelScope
from conjugant.regression.views.trace import trace
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Data

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.checking.check import FitCheck
    from conjugant.regression.scoring.scores import RowScores

Plots = Mapping[str, Callable[..., Any]]


class PublicRegression(Answering, Regression):
    """A regression with what is built on it: checks, online learning, and the views of a single one."""

    completed_tables: Imputations | None = None

    def loo(
        self,
        data: Data,
        y: Any = None,
        *,
        weights: Any = None,
        se: Any = None,
        trials: Any = None,
        frequencies: Any = None,
    ) -> "RowScores":
        """Leave-one-out: each of the fit's rows, predicted from the others. `.elpd` is the total score.

        It is exact, but for a sampled fit, whose draws are reweighted.
        `data` are the rows that the fit was made from; for an array fit, pass `X, y`.
        """
        from conjugant.regression.scoring.scores import leave_one_out

        self.require_single("loo")
        return leave_one_out(
            self, self.cases(data, y, self.model.given_weights(weights, se, trials), frequencies)
        )

    def check(
        self,
        data: Data,
        y: Any = None,
        *,
        weights: Any = None,
        se: Any = None,
        trials: Any = None,
        frequencies: Any = None,
    ) -> "FitCheck":
        """Check whether the intervals can be trusted: dependent rows, the noise, missed curves and odd rows.

        The fit's own rows are each predicted from the others. Any other rows count as held out.
        """
        from conjugant.regression.checking.check import FitCheck

        self.require_single("check")
        weights = self.model.given_weights(weights, se, trials)
        return FitCheck(self, self.cases(data, y, weights, frequencies, with_table=True))

    def online(self, half_life: float | None = None, *, extrapolate: bool = False) -> Online:
        """Return a mutable copy that learns a row at a time.

        A row counts half as much `half_life` rows later. `extrapolate` is as in `update`.
        """
        self.require_exact("online")
        self.require_single("online", instead="add rows with update")
        return Online(self, half_life, extrapolate)

    def _asked(self) -> tuple[Regression, Posterior]:
        return self, self.posterior

    @property
    def imputations(self) -> Imputations:
        """The completed tables that `missing="impute"` made. A fit that was loaded or updated has none."""
        if self.completed_tables is None:
            raise UndefinedError("Only a fit that has just been made with missing='impute' has imputations.")
        return self.completed_tables

    def misfits(self) -> list[str]:
        return description.misfits(self)

    def nan_reasons(self) -> list[str]:
        return description.nan_reasons(self)

    def describe(self, level: float = 0.95) -> Description:
        return with_likelihood(self, description.describe(self, level))

    def _account(self, description: Description, data: Any) -> ReportContent:
        return report.report_content(self, description, data)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return trace(self, data, draws, generator)

    def _plots(self) -> Plots:
        from conjugant.regression.views.plots.fitted import plot_coefficients, plot_curve
        from conjugant.regression.views.plots.learning import plot_learning
        from conjugant.regression.views.plots.prior import plot_prior

        plots: Plots = {"coefficients": plot_coefficients, "curve": plot_curve}
        if self.solved:
            from conjugant.regression.views.plots.multilevel import plot_trace

            return {**plots, "trace": plot_trace} if self.posterior.convergence else plots
        return plots if self.model.imputed else {**plots, "prior": plot_prior, "learning": plot_learning}

    def _single(self, position: int) -> "RegressionFit":
        """Return the regression of the one group, or completed table, at this position."""
        model, kept = replace(self.model, by={}, pooling=None, imputed=False), self.provenance
        provenance = Provenance(files=kept.files, schema=kept.schema, stamps=kept.stamps)
        return RegressionFit(
            model, self.statistics.take(position), provenance if self.grouping else kept, self.layout
        )


class RegressionFit(PublicRegression):
    """A design, a prior and the rows' statistics. Plots: "coefficients", "curve", "prior", "learning"."""

    family = "regression"


class ArrayFit(RegressionFit):
    """A regression whose `update` and `predict` take a matrix, as well as any table with its column names."""

    family = "array regression"


class MultilevelFit(RegressionFit):
    """A regression with multilevel terms, smooths or known errors. Its coefficients are the population's.

    In expressions, `sd(x | g)` and `corr(Intercept, x | g)` are spreads, and `g[a]` and `x:g[a]` the
    deviations of level a. Plots: "levels", "smooths", "forest", "coefficients", "curve" and "trace", as the
    model has them.
    """

    family = "multilevel regression"
    posterior: SampledPosterior

    @property
    def convergence(self) -> Convergence:
        """The sampler's worst diagnostics, over the rows of `population`."""
        return self.posterior.convergence

    @property
    def population_draws(self) -> dict[str, Floats]:
        """By name, the draws (chains, n) of each row of `population`."""
        return multilevel_description.population_draws(self.posterior)

    def population(self, level: float = 0.95) -> "pd.DataFrame":
        """Return the rows of `summary`, then the noise sd, and the sds and correlations of the effects."""
        return multilevel_description.population_table(self.posterior, level)

    def deviations(self, grouping: str | None = None, level: float = 0.95) -> "pd.DataFrame":
        """Return each level's departure from the population, indexed by (level, coefficient).

        The columns are `mean, sd, lower, upper`. `grouping` is what stands after the bar, such as "school" or
        "school:class".
        """
        number = multilevel_description.grouping_number(self, grouping)
        return multilevel_description.deviations_table(self, self.posterior, number, level)

    def _unknowns(self) -> CoefficientScope:
        return LevelScope(self, self.posterior)

    def describe(self, level: float = 0.95) -> Description:
        return with_likelihood(self, multilevel_description.describe(self, self.posterior, level))

    def _account(self, description: Description, data: Any) -> ReportContent:
        return multilevel_report.report_content(self, self.posterior, description, data)

    def _plots(self) -> Plots:
        from conjugant.regression.views.plots import fitted, multilevel

        plots: dict[str, Callable[..., Any]] = {}
        if self.design.groupings and self.model.known_noise:
            plots["forest"] = multilevel.plot_forest
        if self.layout.is_smooth.any():
            plots["smooths"] = multilevel.plot_smooths
        if self.design.groupings:
            plots["levels"] = multilevel.plot_levels
        return {
            **plots,
            "coefficients": fitted.plot_coefficients,
            "curve": fitted.plot_curve,
            "trace": multilevel.plot_trace,
        }


class ImputedFit(PublicRegression):
    """A regression on m completed tables, pooled by Rubin's rules. Plots: "coefficients", "curve"."""

    family = "regression on imputations"

    @cached_property
    def fits(self) -> tuple[RegressionFit, ...]:
        """One regression for each completed table."""
        return tuple(map(self._single, range(len(self.statistics.count))))

    def to_record(self) -> Record:
        return {"fits": [fit.to_record() for fit in self.fits]}

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        model = replace(Model.from_record(record["fits"][0], prior), imputed=True)
        if len(parts := [Statistics.from_record(fit["statistics"], model) for fit in record["fits"]]) < 2:
            raise ValueError("it has only one completed table")
        return cls(model, as_copies(model, parts), provenance)


class FitByGroup(PublicRegression):
    """One design, and statistics for each group. All groups share its bases and its reference levels."""

    grouping: Groups

    @property
    def by(self) -> list[str]:
        """The columns that name a row's group."""
        return list(self.model.by)

    @property
    def groups(self) -> "pd.Index[Any]":
        """The groups, in the order of every leading axis."""
        return self.grouping.index

    @property
    def group_rows(self) -> "pd.Series[Any]":
        """The number of rows in each group."""
        import pandas as pd

        rows = self.statistics.rows
        return pd.Series(rows if (rows % 1).any() else rows.astype(np.int64), self.groups, name="rows")

    def __len__(self) -> int:
        return len(self.grouping.keys)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __contains__(self, group: Any) -> bool:
        try:
            return self.grouping.find(group) >= 0
        except UnknownGroupError:
            return False

    def nan_reasons(self) -> list[str]:
        return group_description.nan_reasons(self, self.grouping)

    def describe(self, level: float = 0.95) -> Description:
        return group_description.describe(self, self.grouping, level)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return group_report.report_content(self, self.grouping, description)

    def _plots(self) -> Plots:
        from conjugant.regression.views.plots.groups import plot_groups, plot_pooled
        from conjugant.regression.views.plots.multilevel import plot_trace

        return {"groups": plot_pooled, "trace": plot_trace} if self.model.pooling else {"groups": plot_groups}


class GroupedFit(FitByGroup):
    """`fit[group]` is that group's regression. In expressions, `x[a]` is the coefficient x of group a.

    `posterior.mean` is (groups, p). Plots: "groups".
    """

    family = "grouped regression"

    def member(self, position: int) -> RegressionFit:
        """Return the regression of the group at this position among `groups`."""
        return self._single(position)

    def __getitem__(self, group: Any) -> RegressionFit:
        return self.member(self.grouping.find(group))


class HierarchicalFit(FitByGroup):
    """In expressions, `x` is the population's coefficient, `sd(x)` its spread, and `x[a]` that of group a.

    Plots: "groups", which sets pooled beside unpooled estimates, and "trace".
    """

    family = "hierarchical regression"
    posterior: PooledPosterior

    @property
    def noise(self) -> str | None:
        """Whether the noise is "shared", or each "group" has its own."""
        return self.model.pooling

    @property
    def convergence(self) -> Convergence:
        """The sampler's worst diagnostics, over the population and all the groups."""
        return self.posterior.convergence

    @cached_property
    def unpooled(self) -> GroupedFit:
        """The separate regressions on the same rows."""
        model = replace(self.model, pooling=None, prior=Reference(), sampling=Sampling())
        return GroupedFit(model, self.statistics, self.provenance, self.layout)

    @property
    def population_draws(self) -> dict[str, Floats]:
        """By name, the draws (chains, n) of each row of `population`."""
        return multilevel_description.population_draws(self.posterior.multilevel)

    def population(self, level: float = 0.95) -> "pd.DataFrame":
        """Return the population's coefficients, its typical noise, and the groups' sds and correlations."""
        return multilevel_description.population_table(self.posterior.multilevel, level)

    def __getitem__(self, group: Any) -> "Member":
        return Member(self, self.grouping.find(group))


def fit_class(model: Model) -> type[RegressionFit | GroupedFit | HierarchicalFit]:
    """Return the class of the fit of a formula to one table."""
    if model.by:
        return HierarchicalFit if model.pooling else GroupedFit
    return MultilevelFit if model.is_multilevel else RegressionFit


@dataclass(frozen=True, repr=False)
class Member:
    """One group of a pooled fit. It answers as a plain regression does, but only the `fit` is updated."""

    fit: HierarchicalFit
    position: int

    @property
    def posterior(self) -> Posterior:
        """This group's part of the fit's posterior."""
        return self.fit.posterior.of_group(self.position)

    @property
    def rows(self) -> float:
        """The number of this group's rows."""
        return whole(self.fit.statistics.rows[self.position])

    @property
    def noise_sd(self) -> Distribution:
        """The distribution of this group's noise sd."""
        return self.posterior.noise_sd

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Return this group's rows of the fit's summary."""
        import pandas as pd

        return pd.DataFrame(self.posterior.summary(level), pd.Index(self.fit.names, name="coefficient"))

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws of the coefficients and `noise_sd`."""
        import pandas as pd

        draws, names = self.posterior.draw_coefficients(draw_count(n), generator_from(rng)), self.fit.names
        return pd.DataFrame(np.column_stack(draws[:2]), columns=[*names, noise_name(names)])

    @property
    def _scope(self) -> CoefficientScope:
        return CoefficientScope(self.fit.layout, self.fit.posterior, self.fit.grouping.names, self.position)

    def estimate(self, expression: str, *, rng: Seed = None) -> Distribution:
        """Return the distribution of an expression, in which a bare name is this group's coefficient."""
        return self._scope.estimate(expression, rng)

    def prob(self, statement: str, *, rng: Seed = None) -> Probability:
        """Return the probability of a statement, in which a bare name is this group's coefficient."""
        return self._scope.prob(statement, rng)

    @property
    def _predictor(self) -> Predictor:
        return replace(self.fit.predictor, posterior=self.posterior, groups=None)

    def predict(
        self,
        data: Data,
        *,
        level: float = 0.95,
        target: Target = "observation",
        weights: Any = None,
        scale: Scale | None = None,
    ) -> "pd.DataFrame":
        """Return predictions for rows that all belong to this group, and need not say so."""
        return self._predictor.on_scale(scale).predict(data, level, target, weights)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        """Return the distributions behind `predict`."""
        return self._predictor.predictive(data, target, weights)

    def __repr__(self) -> str:
        name = self.fit.grouping.names[self.position]
        return as_text(group_description.describe_member(self.fit, name, self.rows, self.posterior))
