"""Comparing the arms of a test: exactly where outcomes have two values, otherwise by simulation."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from conjugant.distributions import Beta, Distribution, Simulated, tail_of
from conjugant.distributions.beta import scaled
from conjugant.distributions.beta_pairs import Between
from conjugant.distributions.largest import largest_beta
from conjugant.distributions.ratio_intervals import ratio_intervals
from conjugant.expressions.questions import DRAWS
from conjugant.multinomial.combinations import has_one_sign, lumped, weighted_shares
from conjugant.multinomial.draws import condensed, value_draws
from conjugant.support.arrays import Booleans, Floats
from conjugant.support.parallel import in_threads
from conjugant.support.randomness import Seed, generator_from

_FEWEST_DRAWS = 10_000
# Past this many arms, there are fewer draws, in proportion.
_MANY = 200
# With three values an interval has an exact form, which takes too long for more arms than this.
_FEW = 20


class Arms(ABC):
    """Arms whose shares of outcomes worth `values` (m,), rising, are Dirichlet(`masses`) (arms, m).

    Only those marked in `compared` (arms,) can be the best, or have a lift.
    """

    def __init__(self, values: Floats, masses: Floats, compared: Booleans, rng: Seed) -> None:
        self.values, self.masses, self.compared, self._rng = values, masses, compared, rng
        totals = masses.sum(axis=1)
        self.means: Floats = masses @ values / totals
        variances = (masses * (values - self.means[:, None]) ** 2).sum(axis=1) / (totals * (totals + 1))
        self.sds: Floats = np.sqrt(variances)

    @staticmethod
    def of(values: Floats, concentration: Floats, compared: Booleans, rng: Seed) -> "Arms":
        """The arms for outcomes worth `values` (k,), with those of equal value joined."""
        distinct, masses = lumped(values, concentration)
        return (TwoValued if len(distinct) == 2 else ManyValued)(distinct, masses, compared, rng)

    @abstractmethod
    def interval(self, level: float) -> tuple[Floats, Floats]:
        """The ends of the interval for each arm's value."""

    @abstractmethod
    def _decision_among_all(self) -> dict[str, Floats]:
        """What `decision` would be if every arm were compared."""

    def decision(self) -> dict[str, Floats]:
        """`prob_best` and `expected_loss` of each arm, and the errors of those that are simulated."""
        if self.compared.all():
            return self._decision_among_all()
        rivals = type(self)(self.values, self.masses[self.compared], self.compared[self.compared], self._rng)
        columns = {}
        for name, column in rivals.decision().items():
            columns[name] = np.full(len(self.masses), 0.0 if name.endswith("prob_best") else math.nan)
            columns[name][self.compared] = column
        return columns

    @property
    def draw_count(self) -> int:
        """How many draws stand behind anything that is simulated."""
        return max(min(DRAWS, DRAWS * _MANY // len(self.masses)), _FEWEST_DRAWS)

    def draw(self, draws: int, generator: np.random.Generator) -> Floats:
        """(arms, draws) of the arms' values."""
        return np.array([value_draws(self.values, masses, draws, generator) for masses in self.masses])

    @cached_property
    def _draws(self) -> Floats:
        draws = np.empty((len(self.masses), self.draw_count))
        seeds = generator_from(self._rng).integers(2**63, size=len(draws))

        def fill(arm: int) -> None:
            few = condensed(self.values, self.masses[arm])
            draws[arm] = value_draws(*few, self.draw_count, generator_from(seeds[arm]))

        in_threads(fill, range(len(draws)))
        return draws

    def _first_alike(self, leaving_out: int | None = None) -> list[int]:
        """For each arm, the first with the same posterior. Simulated answers are shared between those."""
        firsts: dict[bytes | None, int] = {}
        keys = (None if arm == leaving_out else row.tobytes() for arm, row in enumerate(self.masses))
        return [firsts.setdefault(key, arm) for arm, key in enumerate(keys)]

    @cached_property
    def _alike(self) -> list[int]:
        return self._first_alike()

    def distribution(self, arm: int) -> Distribution:
        """Of one arm's value."""
        return weighted_shares(self.values, self.masses[arm]) or Simulated(self._draws[self._alike[arm]])

    def lift_is_exact(self, control: int) -> bool:
        """Whether the lifts' intervals are found without simulation."""
        return False

    def lifts(self, control: int, level: float) -> Floats:
        """(3, arms) the median and the interval of each arm's gain over the control, as a part of its size.

        The mean of such a ratio need not exist.
        """
        lifts = np.full((3, len(self.means)), math.nan)
        if not self.compared[control]:
            return lifts
        if others := [arm for arm in np.flatnonzero(self.compared).tolist() if arm != control]:
            lifts[:, others] = self._lift_quantiles(others, control, level)
        lifts[:, control] = 0
        # An arm with the control's posterior has a median of exactly 0, which a search would only come near.
        lifts[0, self.compared & (self.masses == self.masses[control]).all(axis=1)] = 0
        return lifts

    def _lift_quantiles(self, others: list[int], control: int, level: float) -> Floats:
        tail, base, alike = tail_of(level), self._draws[control], self._first_alike(control)
        size = np.maximum(np.abs(base), 5e-324)
        ranks = np.ceil(np.array([0.5, tail, 1 - tail]) * len(base)).astype(int) - 1
        with np.errstate(over="ignore"):
            return np.array([np.sort((self._draws[alike[arm]] - base) / size)[ranks] for arm in others]).T


class TwoValued(Arms):
    """Each arm's value is a Beta, stretched between the two values."""

    def _between(self, arms: int | list[int] | slice) -> Between:
        return Between(Beta(self.masses[arms, 1], self.masses[arms, 0]), *self.values.tolist())

    def interval(self, level: float) -> tuple[Floats, Floats]:
        share, low, high = self._between(slice(None))
        return scaled(share, high - low, low).interval(level)

    def _decision_among_all(self) -> dict[str, Floats]:
        chances, losses = largest_beta(self.masses[:, 1], self.masses[:, 0])
        return {"prob_best": chances, "expected_loss": losses * (self.values[1] - self.values[0])}

    def lift_is_exact(self, control: int) -> bool:
        return has_one_sign(self._between(control)) or has_one_sign(self._between(control).negated())

    def _lift_quantiles(self, others: list[int], control: int, level: float) -> Floats:
        tops, bottom = self._between(others), self._between(control)
        if has_one_sign(bottom):
            return ratio_intervals(tops, bottom, level) - 1
        if has_one_sign(bottom.negated()):
            return 1 - ratio_intervals(tops.negated(), bottom.negated(), level)[[0, 2, 1]]
        return super()._lift_quantiles(others, control, level)


class ManyValued(Arms):
    """Means and standard deviations are exact, and the rest comes from one set of draws."""

    def interval(self, level: float) -> tuple[Floats, Floats]:
        distribution_of = (
            self.distribution if len(self.masses) <= _FEW else lambda arm: Simulated(self._draws[arm])
        )
        ends = {arm: distribution_of(arm).interval(level) for arm in set(self._alike)}
        lower, upper = np.array([ends[arm] for arm in self._alike]).T
        return lower, upper

    def _decision_among_all(self) -> dict[str, Floats]:
        draws, alike, size = self._draws, self._alike, self.draw_count
        greatest = draws.max(axis=0)
        leads = draws == greatest
        wins = np.einsum("ij,j->i", leads, 1 / leads.sum(axis=0)) / size
        copies, shared = np.bincount(alike)[alike], np.bincount(alike, wins)[alike]
        # Only the favourite's loss is simulated. Each other's is that and the exact gap between the means.
        favourite = int(self.means.argmax())
        regret = greatest - draws[favourite]
        return {
            "prob_best": shared / copies,
            "expected_loss": regret.mean() + (self.means[favourite] - self.means),
            "mcse_prob_best": np.sqrt(np.maximum(shared * (1 - shared), 1 / size) / size) / copies,
            "mcse_expected_loss": np.full(len(draws), regret.std() / math.sqrt(size)),
        }
