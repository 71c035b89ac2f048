"""Comparing a test's arms: exactly for two values, from moments where that is close, or by simulation."""

import math
from abc import ABC, abstractmethod
from functools import cache, cached_property

import numpy as np
from scipy import special

from conjugant.distributions import Beta, Distribution, Simulated, tail_of
from conjugant.distributions.beta import scaled
from conjugant.distributions.beta_pairs import Between
from conjugant.distributions.largest import largest_beta, largest_gamma
from conjugant.distributions.ratio_intervals import ratio_intervals
from conjugant.distributions.shifted_gamma import ShiftedGamma
from conjugant.expressions.questions import DRAWS
from conjugant.multinomial.posteriors.combinations import is_positive, lumped, weighted_shares
from conjugant.multinomial.posteriors.draws import condensed, value_draws
from conjugant.multinomial.posteriors.moments import ValueMoments
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import in_threads
from conjugant.support.randomness import Seed, generator_from

_FEWEST_DRAWS = 10_000
# Past this many arms, there are fewer draws, in proportion.
_MANY_ARMS = 200
# With three values an interval has an exact form, which takes too long for more arms than this.
_FEW_ARMS = 20
# Counts are compared from their moments where that is as accurate as this many draws. No more are claimed
# than the second number, which the quadrature itself is worth.
_ENOUGH_DRAWS, _MOST_DRAWS = 10 * DRAWS, 100 * DRAWS
# Consecutive Fibonacci numbers, which make an even lattice over two variables.
_LATTICE_STEP, _LATTICE_POINTS = 28_657, 46_368
# A control whose value is this many sds from zero is a safe divisor.
_CLEAR_OF_ZERO = 4


class Arms(ABC):
    """The expected values of independent arms, with their `means` and `sds` (arms,).

    Only those marked in `compared` (arms,) can be the best, or have a lift. `sign` is -1 where lower values
    are better. Arms with equal rows of `fingerprints` have the same posterior.
    """

    means: Floats
    sds: Floats

    def __init__(self, fingerprints: Floats, compared: Booleans, sign: int) -> None:
        self._fingerprints, self.compared, self.sign = fingerprints, compared, sign

    @abstractmethod
    def interval(self, level: float) -> tuple[Floats, Floats]:
        """Return the ends of the interval for each arm's value."""

    @abstractmethod
    def distribution(self, arm: int) -> Distribution:
        """Return the distribution of one arm's value."""

    @abstractmethod
    def _decision_among(self, rivals: Integers) -> dict[str, Floats]:
        """Return what `decision` would be if there were only these arms."""

    @abstractmethod
    def _lift_quantiles(self, others: list[int], control: int, level: float) -> Floats:
        """Return the `lifts` (3, others) of some arms."""

    @cached_property
    def decision(self) -> dict[str, Floats]:
        """`prob_best` and `expected_loss` of each arm, and their errors where they are not exact."""
        columns = {}
        for name, column in self._decision_among(np.flatnonzero(self.compared)).items():
            columns[name] = np.full(len(self.means), 0.0 if name.endswith("prob_best") else math.nan)
            columns[name][self.compared] = column
        return columns

    def lifts(self, control: int, level: float) -> Floats:
        """Return the median and the interval (3, arms) of each arm's gain, as a part of the control's size.

        The mean of such a ratio need not exist.
        """
        lifts = np.full((3, len(self.means)), math.nan)
        if not self.compared[control]:
            return lifts
        if others := [arm for arm in np.flatnonzero(self.compared).tolist() if arm != control]:
            lifts[:, others] = self._lift_quantiles(others, control, level)
        lifts[:, control] = 0
        # An arm with the control's posterior has a median of exactly 0, which a search would only come near.
        lifts[0, self.compared & (self._fingerprints == self._fingerprints[control]).all(axis=1)] = 0
        return lifts

    def has_one_sign(self, arm: int) -> bool:
        """Say whether an arm's value is clear of zero, and so a safe divisor."""
        return bool(abs(self.means[arm]) > _CLEAR_OF_ZERO * self.sds[arm])

    def _losses(self, rivals: Integers, least: float) -> Floats:
        """Return the `least` loss, which is the favourite's, plus each rival's exact gap behind it."""
        means = self.sign * self.means[rivals]
        losses: Floats = least + (means.max() - means)
        return losses


def _lifts_of_draws(draws: Floats, base: Floats, level: float) -> Floats:
    """Return the median and the interval (3,) of the gain of some `draws` over those of a `base`."""
    tail = tail_of(level)
    ranks = np.ceil(np.array([0.5, tail, 1 - tail]) * len(base)).astype(int) - 1
    with np.errstate(over="ignore"):
        lifts: Floats = np.sort((draws - base) / np.maximum(np.abs(base), 5e-324))[ranks]
    return lifts


def _error_of(chances: Floats, draws: float) -> Floats:
    """Return the standard error of probabilities that are as accurate as so many draws."""
    errors: Floats = np.sqrt(np.maximum(chances * (1 - chances), 1 / draws) / draws)
    return errors


class SimulatedArms(Arms):
    """Arms whose shares of outcomes worth `values` (m,), rising, are Dirichlet(`masses`) (arms, m).

    Means and standard deviations are exact, and the rest comes from one set of `draw_count` draws.
    """

    def __init__(self, values: Floats, masses: Floats, compared: Booleans, sign: int, rng: Seed) -> None:
        super().__init__(masses, compared, sign)
        self.values, self.masses, self._rng = values, masses, rng
        self.draw_count = max(min(DRAWS, DRAWS * _MANY_ARMS // len(masses)), _FEWEST_DRAWS)
        totals = masses.sum(axis=1)
        self.means = masses @ values / totals
        self.sds = np.sqrt(
            (masses * (values - self.means[:, None]) ** 2).sum(axis=1) / (totals * (totals + 1))
        )

    @cached_property
    def _draws(self) -> Floats:
        draws = np.empty((len(self.masses), self.draw_count))
        seeds = generator_from(self._rng).integers(2**63, size=len(draws))

        def fill(arm: int) -> None:
            few = condensed(self.values, self.masses[arm])
            draws[arm] = value_draws(*few, self.draw_count, generator_from(seeds[arm]))

        in_threads(fill, range(len(draws)))
        return draws

    def _first_alike(self, arms: list[int]) -> list[int]:
        """Return, for each of some arms, the first of them with its posterior. Those share their answers."""
        firsts: dict[bytes, int] = {}
        return [firsts.setdefault(self.masses[arm].tobytes(), arm) for arm in arms]

    @cached_property
    def _alike(self) -> list[int]:
        return self._first_alike(list(range(len(self.masses))))

    def has_one_sign(self, arm: int) -> bool:
        return self.values[0] >= 0 or self.values[-1] <= 0 or super().has_one_sign(arm)

    def distribution(self, arm: int) -> Distribution:
        return weighted_shares(self.values, self.masses[arm]) or Simulated(self._draws[self._alike[arm]])

    def interval(self, level: float) -> tuple[Floats, Floats]:
        are_few = len(self.masses) <= _FEW_ARMS
        ends = {
            arm: (self.distribution(arm) if are_few else Simulated(self._draws[arm])).interval(level)
            for arm in set(self._alike)
        }
        lower, upper = np.array([ends[arm] for arm in self._alike]).T
        return lower, upper

    def _decision_among(self, rivals: Integers) -> dict[str, Floats]:
        draws, alike = self._draws[rivals], self._first_alike(rivals.tolist())
        draws *= self.sign
        greatest = draws.max(axis=0)
        leads = draws == greatest
        wins = np.einsum("ij,j->i", leads, 1 / leads.sum(axis=0)) / self.draw_count
        copies, shared = np.bincount(alike)[alike], np.bincount(alike, wins)[alike].astype(float)
        regret = greatest - draws[(self.sign * self.means[rivals]).argmax()]
        return {
            "prob_best": shared / copies,
            "expected_loss": self._losses(rivals, regret.mean()),
            "mcse_prob_best": _error_of(shared, self.draw_count) / copies,
            "mcse_expected_loss": np.full(len(rivals), regret.std() / math.sqrt(self.draw_count)),
        }

    def _lift_quantiles(self, others: list[int], control: int, level: float) -> Floats:
        draws = self._draws
        return np.array(
            [_lifts_of_draws(draws[arm], draws[control], level) for arm in self._first_alike(others)]
        ).T


class BetaArms(SimulatedArms):
    """With two values, each arm is a Beta stretched between them. Only a lift from near 0 is drawn."""

    def _between(self, arms: int | list[int] | slice) -> Between:
        return Between(Beta(self.masses[arms, 1], self.masses[arms, 0]), *self.values.tolist())

    def interval(self, level: float) -> tuple[Floats, Floats]:
        share, low, high = self._between(slice(None))
        return scaled(share, high - low, low).interval(level)

    def _decision_among(self, rivals: Integers) -> dict[str, Floats]:
        worse, better = self.masses[rivals].T[:: self.sign]
        chances, losses = largest_beta(better, worse)
        return {"prob_best": chances, "expected_loss": losses * (self.values[1] - self.values[0])}

    def _lift_quantiles(self, others: list[int], control: int, level: float) -> Floats:
        tops, bottom = self._between(others), self._between(control)
        if is_positive(bottom):
            return ratio_intervals(tops, bottom, level) - 1
        if is_positive(bottom.negated()):
            return 1 - ratio_intervals(tops.negated(), bottom.negated(), level)[[0, 2, 1]]
        return super()._lift_quantiles(others, control, level)


class GammaArms(Arms):
    """Each arm is a shifted Gamma, with the three moments that its Dirichlet's `masses` (arms,) give it.

    After an adjustment, `loadings` (arms, r) move the arms together with r standard normals. What they share
    with the `control`, in proportion to their values, is in each arm's interval but in no comparison. The
    answers are as accurate as `worth` draws would be.
    """

    def __init__(
        self,
        masses: ValueMoments,
        compared: Booleans,
        sign: int,
        control: int = 0,
        loadings: Floats | None = None,
        worth: float = _MOST_DRAWS,
    ) -> None:
        super().__init__(np.column_stack(masses), compared, sign)
        self._alone = self._marginals = self._rivals = masses.expected_value()
        self._loadings = np.zeros((len(compared), 0)) if loadings is None else loadings
        self.means, self.sds, self._worth = masses.mean, self._alone.sd, worth
        if self._loadings.any():
            ratios = self.means[:, None] / self.means[control] if self.has_one_sign(control) else 1.0
            self._marginals = self._widened(self._loadings)
            self._rivals = self._widened(self._loadings - ratios * self._loadings[control])
            self.sds = self._marginals.sd

    def _widened(self, loadings: Floats) -> ShiftedGamma:
        sds = np.hypot(self._alone.sd, np.linalg.norm(loadings, axis=1))
        return ShiftedGamma(self.means, sds, self._alone.skew * (self._alone.sd / sds) ** 3)

    def interval(self, level: float) -> tuple[Floats, Floats]:
        return self._marginals.interval(level)

    def distribution(self, arm: int) -> Distribution:
        return self._marginals[arm]

    def draw(self, arms: list[int], draws: int, generator: np.random.Generator) -> Floats:
        """Return joint draws (draws, arms) of some arms' values."""
        shared = generator.standard_normal((draws, self._loadings.shape[1])) @ self._loadings[arms].T
        values: Floats = self._alone[arms].rvs(draws, generator) + shared
        return values

    def _decision_among(self, rivals: Integers) -> dict[str, Floats]:
        values = self._rivals[rivals]
        chances, loss = largest_gamma(
            ShiftedGamma(self.sign * values.centre, values.sd, self.sign * values.skew)
        )
        # The approximation says nothing of so far a tail.
        chances[chances < 1 / self._worth] = 0
        return {
            "prob_best": chances / chances.sum(),
            "expected_loss": self._losses(rivals, loss if chances.max() < chances.sum() else 0.0),
            "mcse_prob_best": _error_of(chances, self._worth),
            "mcse_expected_loss": np.full(len(rivals), values.sd.max() / math.sqrt(self._worth)),
        }

    def _lift_quantiles(self, others: list[int], control: int, level: float) -> Floats:
        first, second = _lattice_scores()
        base = self._rivals[control].at_score(first)
        return np.array(
            [_lifts_of_draws(self._rivals[arm].at_score(second), base, level) for arm in others]
        ).T


@cache
def _lattice_scores() -> tuple[Floats, Floats]:
    """Return pairs of standard normal scores that lie more evenly than any draws."""
    steps = np.arange(_LATTICE_POINTS)
    scores = special.ndtri((steps + 0.5) / _LATTICE_POINTS)
    return scores, scores[steps * _LATTICE_STEP % _LATTICE_POINTS]


def _worth_in_draws(masses: ValueMoments) -> float:
    """Return how many draws would be as accurate as shifted Gammas, for Dirichlets with these `masses`.

    A Gamma misses the fourth cumulant by 6 (kurtosis - 2 - skew²) / size, which moves a probability by up to
    0.023 times that. The second term allows for the higher cumulants.
    """
    missed = np.abs(masses.kurtosis - 2 - masses.skew**2) + (1 + masses.skew**2) / 4
    return min(float((0.5 * masses.size / (0.14 * missed)).min() ** 2), _MOST_DRAWS)


def arms_of(values: Floats, concentration: Floats, compared: Booleans, sign: int, rng: Seed) -> Arms:
    """Return the arms for outcomes worth `values` (k,), with those of equal value joined."""
    distinct, masses = lumped(values, concentration)
    if len(distinct) == 2:
        return BetaArms(distinct, masses, compared, sign, rng)
    moments = ValueMoments.of_counts(masses, distinct)
    if (worth := _worth_in_draws(moments.take(compared))) >= _ENOUGH_DRAWS and moments.sd.all():
        return GammaArms(moments, compared, sign, worth=worth)
    return SimulatedArms(distinct, masses, compared, sign, rng)
