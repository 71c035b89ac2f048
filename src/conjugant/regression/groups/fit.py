"""A separate regression for each group, all solved at once."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.distributions import Distribution, NoiseScale, tail_of
from conjugant.errors import DataError, InputError, UndefinedError
from conjugant.fit import Provenance, draw_count
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description
from conjugant.priors import Prior
from conjugant.regression.fit import RegressionFit
from conjugant.regression.groups.base import FitByGroup
from conjugant.regression.groups.description import describe_separate, nan_reasons
from conjugant.regression.groups.prediction import ConjugatePredictor, MixturePredictor
from conjugant.regression.groups.statistics import GroupStatistics
from conjugant.regression.groups.unknowns import SeparateCoefficients
from conjugant.regression.posterior import Posterior
from conjugant.regression.prediction import COLUMNS, Target
from conjugant.regression.solve import CONJUGATE, solve
from conjugant.regression.unknowns import noise_name
from conjugant.support.arrays import Floats
from conjugant.support.parallel import spans
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Data

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = (*COLUMNS, "prob_positive")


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
        statistics = self.statistics.take(position)
        files = Provenance(files=self.provenance.files, schema=self.schema, stamps=self.provenance.stamps)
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

    def _cautions(self) -> list[str]:
        return nan_reasons(self)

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
        tail_of(level)
        if self.conjugate:
            return self.posterior.summary(level)
        values = np.full((len(_COLUMNS), len(self), len(self.layout.names)), np.nan)
        for position, member in self.solved():
            values[:, position] = list(member.posterior.summary(level).values())
        return dict(zip(_COLUMNS, values, strict=True))

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws, in columns (group, coefficient). An unknown noise is (group, `noise_sd`)."""
        import pandas as pd

        generator, width = generator_from(rng), len(self.names)
        count = draw_count(n, len(self) * (width + 1))
        draws, names = np.full((len(self), width + 1, count), np.nan), [*self.names, noise_name(self.names)]
        if self.conjugate:
            posterior = self.posterior
            draws[:, -1] = self.noise_sd.rvs((count, len(self)), generator).T
            root = posterior.frame.unshift(np.pad(posterior.solution.root, [(0, 0), (0, 0), (1, 0)]))[..., 1:]
            for span in spans(0, len(self), 2**16 // (width * count + 1) + 1):
                changes = root[span] @ generator.standard_normal(draws[span, :-1].shape)
                draws[span, :-1] = posterior.mean[span, :, None] + draws[span, -1:] * changes
            names = self.names if posterior.known_noise else names
        else:
            for position, member in self.solved():
                draws[position] = np.column_stack(member.posterior.draw(None, count, generator)).T
        flat = draws[:, : len(names)].reshape(len(self) * len(names), count)
        return pd.DataFrame(flat.T, columns=self.labels.crossed(names), copy=False)

    @property
    def predictor(self) -> ConjugatePredictor | MixturePredictor:
        return ConjugatePredictor(self) if self.conjugate else MixturePredictor(self)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        if not self.conjugate:
            raise self._one_at_a_time("predictive")
        return super().predictive(data, target=target, weights=weights)

    def describe(self, level: float = 0.95) -> Description:
        return describe_separate(self, level)

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        design, by, statistics, habit = cls._read_record(record)
        return cls(design, by, prior, statistics, provenance, habit)

    def _account(self, description: Description, data: Any) -> ReportContent:
        from conjugant.regression.export.groups import account_of_separate

        return account_of_separate(self, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        from conjugant.regression.export.groups import trace_of_separate

        return trace_of_separate(self, data, draws, generator)

    def _unknowns(self) -> SeparateCoefficients:
        return SeparateCoefficients(self)
