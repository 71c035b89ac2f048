"""A separate regression for each group, all solved at once."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant import limits
from conjugant.arrays import Floats
from conjugant.distributions import Distribution, NoiseScale, tail_of
from conjugant.errors import DataError, InputError, UndefinedError, warn
from conjugant.fit import Provenance, draw_count
from conjugant.priors import Prior
from conjugant.randomness import Seed, generator_from
from conjugant.regression.fit import RegressionFit
from conjugant.regression.groups.base import FitByGroup
from conjugant.regression.groups.description import describe_separate, gaps
from conjugant.regression.groups.prediction import forecast_groups, predict_one_by_one
from conjugant.regression.groups.statistics import GroupStatistics
from conjugant.regression.groups.unknowns import SeparateCoefficients
from conjugant.regression.online.rotations import CONJUGATE
from conjugant.regression.posterior import Posterior
from conjugant.regression.prediction import Target, noted_frame
from conjugant.regression.solve import solve
from conjugant.regression.unknowns import noise_name
from conjugant.report import Description
from conjugant.sharing import Account, Trace
from conjugant.storage import Record
from conjugant.tables import Data, open_source, partitioned

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("mean", "sd", "lower", "upper", "prob_positive")


class GroupedFit(FitByGroup):
    """`fit[group]` is that group's regression. In expressions, `x[a]` is the coefficient x of group a.

    Plots: "groups".
    """

    family = "grouped regression"

    @property
    def conjugate(self) -> bool:
        """Whether all groups are solved at once. Under a mixture prior each is solved by itself."""
        return isinstance(self.prior, CONJUGATE)

    @cached_property
    def posterior(self) -> Posterior:
        """With a leading axis over `groups`: `mean` is (groups, p), and `cov` is (groups, p, p)."""
        if not self.conjugate:
            raise self._one_at_a_time("posterior")
        return solve(self.prior, self.problem)

    def _one_at_a_time(self, name: str) -> UndefinedError:
        return UndefinedError(
            f"Under {self.prior} each group has a mixture of its own: use fit[group].{name}."
        )

    def member(self, position: int) -> RegressionFit:
        """The regression of the group at this position among `groups`."""
        statistics, files = self.statistics.take(position), Provenance(files=self.provenance.files)
        return RegressionFit(self.design, self.prior, statistics, files, self.habit, self.layout)

    @cached_property
    def members(self) -> list[RegressionFit | str]:
        """Each group's regression, or why its prior refuses it."""
        members: list[RegressionFit | str] = []
        for position in range(len(self)):
            try:
                members.append(self.member(position))
            except InputError as error:
                members.append(str(error))
        if members and all(isinstance(each, str) for each in members):
            raise DataError(f"No group can be fitted. For {self.labels.names[0]}: {members[0]}")
        return members

    def solved(self) -> Iterator[tuple[int, RegressionFit]]:
        """The `members` that there are, with their positions."""
        return ((at, each) for at, each in enumerate(self.members) if not isinstance(each, str))

    def __getitem__(self, group: Any) -> RegressionFit:
        return self.member(self.labels.find(group))

    def announce(self, new_rows: Provenance) -> Self:
        reasons = gaps(self)
        new_rows.warn_of_dropped()
        if reasons:
            warn(" ".join(reasons))
        return self

    def _with(self, statistics: GroupStatistics, provenance: Provenance) -> Self:
        return type(self)(self.design, self.labels.by, self.prior, statistics, provenance, self.habit)

    @property
    def log_evidence(self) -> float:
        """The sum over the groups, which are independent."""
        if not self.conjugate:
            return sum(self.member(position).log_evidence for position in range(len(self)))
        if self.posterior.log_evidence is None:
            return self.member(0).log_evidence  # Raises, and says why.
        return float(self.posterior.log_evidence.sum())

    @property
    def noise_sd(self) -> Distribution:
        """The distributions (groups,) of the noise sd."""
        posterior = self.posterior
        if posterior.known_noise:
            return posterior.noise_sd
        return NoiseScale(np.where(posterior.df > 0, posterior.shape, np.nan), posterior.rate)

    def columns(self, level: float) -> dict[str, Floats]:
        """The columns of `summary`, each (groups, p)."""
        tail_of(level)
        if self.conjugate:
            marginals = self.posterior.distribution(self.posterior.project())
            return {**marginals.summary(level), "prob_positive": marginals.sf(0.0)}
        values = np.full((len(_COLUMNS), len(self), len(self.layout.names)), np.nan)
        for position, member in self.solved():
            values[:, position] = member.summary(level)[list(_COLUMNS)].to_numpy().T
        return dict(zip(_COLUMNS, values, strict=True))

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """By (group, coefficient): `mean, sd, lower, upper`, and `prob_positive`, P(it exceeds 0)."""
        import pandas as pd

        columns = {name: np.ravel(values) for name, values in self.columns(level).items()}
        return pd.DataFrame(columns, index=self.labels.crossed(self.names))

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws, in columns (group, coefficient). An unknown noise is (group, `noise_sd`)."""
        import pandas as pd

        count, generator, width = draw_count(n), generator_from(rng), len(self.layout.names)
        advice = "Ask for fewer, or use fit[group].sample()."
        limits.enforce(count * len(self) * (width + 1), limits.DRAW_CELLS, "The size of the draws", advice)
        draws = np.full((count, len(self), width + 1), np.nan)
        if self.conjugate:
            posterior, root = self.posterior, self.posterior.solution.root
            draws[..., -1] = noise = self.noise_sd.rvs((count, len(self)), generator)
            changes = (generator.standard_normal((len(self), count, width)) @ root.mT).mT
            changes -= posterior.frame.constant[:, None] * (posterior.frame.origin[:, None, :-1] @ changes)
            draws[..., :-1] = posterior.mean + noise[..., None] * changes.transpose(2, 0, 1)
        for position, member in () if self.conjugate else self.solved():
            draws[:, position] = np.column_stack(member.posterior.draw(None, count, generator))
        names = (
            self.names
            if self.conjugate and self.posterior.known_noise
            else [*self.names, noise_name(self.names)]
        )
        flat = draws[..., : len(names)].reshape(count, len(self) * len(names))
        return pd.DataFrame(flat, columns=self.labels.crossed(names), copy=False)

    def predict(
        self, data: Data, *, level: float = 0.95, target: Target = "observation", weights: Any = None
    ) -> "pd.DataFrame":
        """As a plain fit's, each row from its own group. A group never seen is an `unseen level`."""
        if parts := partitioned(data):
            return parts.map_rows(self.predict, self.input_kinds, level=level, target=target, weights=weights)
        source, _ = open_source(data), tail_of(level)
        if not self.conjugate:
            return predict_one_by_one(self, source, level, target, weights)
        notes, distribution = forecast_groups(self, source, target, weights)
        return noted_frame(distribution.summary(level), notes, source.index)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        """The distributions behind `predict`, one for each row."""
        if not self.conjugate:
            raise self._one_at_a_time("predictive")
        return forecast_groups(self, open_source(data), target, weights)[1]

    def describe(self, level: float = 0.95) -> Description:
        return describe_separate(self, level)

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        design, by, statistics, habit = cls._read_record(record)
        return cls(design, by, prior, statistics, provenance, habit)

    def _account(self, description: Description, data: Any) -> Account:
        from conjugant.regression.sharing.groups import account_of_separate

        return account_of_separate(self, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        from conjugant.regression.sharing.groups import trace_of_separate

        return trace_of_separate(self, data, draws, generator)

    def _unknowns(self) -> SeparateCoefficients:
        return SeparateCoefficients(self)
