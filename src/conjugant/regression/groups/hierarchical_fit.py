"""Groups whose coefficients are drawn from one population, so that each borrows strength from the rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np

from conjugant.distributions import Distribution
from conjugant.distributions.chains import Diagnostics
from conjugant.distributions.sampling import Sampling
from conjugant.distributions.simulated import SimulatedArray
from conjugant.errors import DataError, InputError, MergeError, UndefinedError, listing, warn
from conjugant.fit import Provenance, SampledFit, draw_count
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Convergence, Description
from conjugant.priors import Prior
from conjugant.regression.confounding import advice_on_confounding
from conjugant.regression.groups.base import FitByGroup
from conjugant.regression.groups.description import describe_pooled
from conjugant.regression.groups.fit import GroupedFit
from conjugant.regression.groups.hierarchy import Hierarchy
from conjugant.regression.groups.member import Member
from conjugant.regression.groups.noise import collapse
from conjugant.regression.groups.pooled_prediction import PooledPredictor
from conjugant.regression.groups.sampler import Draws, Run, sample
from conjugant.regression.groups.statistics import GroupStatistics
from conjugant.regression.groups.unknowns import PooledCoefficients
from conjugant.regression.terms import Design, Weighting
from conjugant.regression.unknowns import noise_name
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Data, Kind

if TYPE_CHECKING:
    import pandas as pd

Noise: TypeAlias = Literal["group", "shared"]


@dataclass(frozen=True)
class Pooling:
    """Whether each group has its own `noise`, and how to sample."""

    noise: Noise
    sampling: Sampling

    def __post_init__(self) -> None:
        if self.noise not in ("group", "shared"):
            raise InputError(f"noise must be 'group' or 'shared', not {self.noise!r}.")


class HierarchicalFit(FitByGroup, SampledFit):
    """In expressions, `x` is the population's coefficient, `sd(x)` its spread, and `x[a]` that of group a.

    Plots: "groups", which sets pooled beside unpooled estimates, and "trace".
    """

    family = "hierarchical regression"

    def __init__(
        self,
        design: Design,
        by: Mapping[str, Kind],
        prior: Prior,
        statistics: GroupStatistics,
        provenance: Provenance,
        habit: Weighting,
        pooling: Pooling,
    ) -> None:
        super().__init__(design, by, prior, statistics, provenance, habit)
        self.sampling, self.noise = pooling.sampling.seeded(), pooling.noise
        if not statistics.each.count.any():
            raise DataError(f"There are no usable rows to pool: {provenance.rows_text(0)}.")
        if not (identified := self.ungrouped.posterior.identified).all():
            names = listing(np.array(self.names)[~identified].tolist())
            raise DataError(
                f"All the groups together do not identify {names}. {advice_on_confounding(self.ungrouped)}"
            )
        self.hierarchy = Hierarchy.of(self.problem, self.noise == "shared")

    @cached_property
    def _sampled(self) -> tuple[Run, str | None]:
        run = sample(self.hierarchy, self.sampling)
        cause = None if self.noise == "shared" else collapse(self.problem, self.hierarchy, run.draws)
        return run, cause and (
            f'With noise="group" this fit collapses: {cause}. Fit the rows with noise="shared" (--noise '
            "shared on the command line), which is the default."
        )

    @property
    def collapsed(self) -> str | None:
        """Why the answers are wrong, where a noise for each group has failed. A new fit is then refused."""
        return self._sampled[1]

    @cached_property
    def run(self) -> Run:
        """The draws and their diagnostics. A loaded fit runs its sampler again when first asked."""
        if self.collapsed:
            warn(self.collapsed)
        return self._sampled[0]

    @property
    def posterior(self) -> Draws:
        """The draws, by chain."""
        return self.run.draws

    @property
    def convergence(self) -> Convergence:
        """The sampler's worst diagnostics, over the population and all the groups."""
        run = self.run
        rhat = max(run.population.rhat.max(), run.groups.rhat.max())
        ess = min(run.population.ess.min(), run.groups.ess.min())
        length = run.draws.noise_df.shape[1]
        return Convergence(self.sampling, length, run.spacing, bool(run.converged), float(rhat), float(ess))

    @cached_property
    def unpooled(self) -> GroupedFit:
        """The separate regressions on the same rows."""
        return GroupedFit(
            self.design, self.labels.by, self.prior, self.statistics, self.provenance, self.habit
        )

    @cached_property
    def population_draws(self) -> dict[str, Floats]:
        """By name, the draws (chains, n) of each row of `population`."""
        varying = self.hierarchy.varying.tolist()
        names = [self.names[position] for position in varying]
        spreads = [
            *(f"sd({name})" for name in names),
            *(f"corr({a}, {b})" for a, b in combinations(names, 2)),
        ]
        values = [*self.posterior.population, *self.posterior.spreads(varying)]
        return dict(zip([*self.names, noise_name(self.names), *spreads], values, strict=True))

    def _cautions(self) -> list[str]:
        if self.collapsed:
            raise DataError(self.collapsed)
        return self.convergence.problems()

    def _with(
        self, statistics: GroupStatistics, provenance: Provenance, sampling: Sampling | None = None
    ) -> Self:
        pooling = Pooling(self.noise, sampling or self.sampling)
        return type(self)(
            self.design, self.labels.by, self.prior, statistics, provenance, self.habit, pooling
        )

    def _with_sampling(self, sampling: Sampling) -> Self:
        return self._with(self.statistics, self.provenance, sampling)

    def update(
        self,
        data: Data,
        *,
        draws: int | None = None,
        chains: int | None = None,
        rng: Seed = None,
        **options: Any,
    ) -> Self:
        """As for separate fits. Unset sampler options, the seed too, are the first fit's."""
        return FitByGroup.update(self.resampled(draws=draws, chains=chains, rng=rng), data, **options)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        if other.noise != self.noise:
            raise MergeError(
                "One fit has noise='shared', and the other noise='group'. Fit both with the same one "
                "(--noise on the command line)."
            )
        return super()._merged(other, provenance)

    @property
    def log_evidence(self) -> float:
        raise UndefinedError(
            "The evidence of a pooled fit is undefined, since its prior is flat in the population's "
            "coefficients. Compare predictive(...).logpdf on rows that were held out."
        )

    @property
    def noise_sd(self) -> Distribution:
        """The distribution of the typical group's noise sd."""
        return self.estimate(noise_name(self.names))

    def population(self, level: float = 0.95) -> "pd.DataFrame":
        """The population's coefficients, its typical noise, and the sds and correlations between groups."""
        import pandas as pd

        draws = self.population_draws
        columns = _summarise(np.stack(list(draws.values())), level, self.run.population)
        return pd.DataFrame(columns, index=pd.Index(list(draws), name="coefficient"))

    def columns(self, level: float, groups: slice = slice(None)) -> dict[str, Floats]:
        """The columns of `summary`, each (groups, p + 1), with the noise sd last."""
        draws = self.posterior.groups[groups]
        diagnostics = Diagnostics(*(each.reshape(len(self), -1)[groups].ravel() for each in self.run.groups))
        columns = _summarise(draws.reshape(-1, *draws.shape[2:]), level, diagnostics)
        return {name: values.reshape(draws.shape[:2]) for name, values in columns.items()}

    def pick(self, n: int, rng: Seed) -> Any:
        """The (chains, places) of `n` of the draws. None comes twice, unless there are too few."""
        shape, count = self.posterior.noise_df.shape, draw_count(n)
        size = shape[0] * shape[1]
        return np.unravel_index(generator_from(rng).choice(size, count, replace=count > size), shape)

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws, in columns (group, coefficient) and (group, `noise_sd`)."""
        import pandas as pd

        index = self.labels.crossed([*self.names, noise_name(self.names)])
        draws = self.posterior.groups[:, :, *self.pick(draw_count(n, len(index)), rng)]
        return pd.DataFrame(draws.reshape(len(index), n).T, columns=index)

    def __getitem__(self, group: Any) -> Member:
        return Member(self, self.labels.find(group))

    @property
    def predictor(self) -> PooledPredictor:
        return PooledPredictor(self)

    def describe(self, level: float = 0.95) -> Description:
        return describe_pooled(self, level)

    def to_record(self) -> Record:
        return {**super().to_record(), "noise": self.noise, "sampling": vars(self.sampling)}

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        design, by, statistics, habit = cls._read_record(record)
        pooling = Pooling(record["noise"], Sampling(**record["sampling"]))
        return cls(design, by, prior, statistics, provenance, habit, pooling)

    def _account(self, description: Description, data: Any) -> ReportContent:
        from conjugant.regression.export.groups import account_of_pooled

        return account_of_pooled(self, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        from conjugant.regression.export.groups import trace_of_pooled

        return trace_of_pooled(self, data)

    def _unknowns(self) -> PooledCoefficients:
        return PooledCoefficients(self, self.population_draws)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.groups.plots import plot_pooled, plot_trace

        return {"groups": plot_pooled, "trace": plot_trace}


def _summarise(draws: Floats, level: float, diagnostics: Diagnostics) -> dict[str, Floats]:
    """The columns of a summary (m,), from draws (m, chains, n)."""
    flat = draws.reshape(len(draws), -1)

    def work(span: slice) -> dict[str, Floats]:
        return {**SimulatedArray(flat[span].T).summary(level), "prob_positive": (flat[span] > 0).mean(axis=1)}

    parts = in_threads(work, spans(0, len(flat), 2**17 // flat.shape[1] + 1))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {**columns, "rhat": diagnostics.rhat, "ess": diagnostics.ess}
