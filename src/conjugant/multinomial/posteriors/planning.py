"""How likely more observations are to settle a test, and how many would."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from conjugant.distributions import Probability, tail_of
from conjugant.distributions.shifted_gamma import ShiftedGamma
from conjugant.errors import counted
from conjugant.multinomial.posteriors.moments import ValueMoments
from conjugant.support.arrays import Floats

_FUTURES, _MOST_DRAWS = 20_000, 2_000_000
_MOST_OBSERVATIONS = 1e15
# The variance of an arm's values moves with their mean, but not below this part of itself.
_LEAST_VARIANCE = 0.05


class Plan(Probability):
    """The probability that so many `more` observations an arm settle a test. It is a float.

    `winners` divides it among the arms. `needed` observations an arm would give the probability `chance`;
    that is 0 if the test is settled already, and infinite if no number would.
    """

    more: float
    winners: Mapping[str, float]
    needed: float
    chance: float

    @classmethod
    def of(
        cls, winners: Mapping[str, float], futures: int, more: float, needed: float, chance: float
    ) -> Self:
        """Return the plan in which the `winners` have these shares of so many simulated `futures`."""
        plan = cls.simulated(min(sum(winners.values()), 1.0), futures)
        plan.winners, plan.more, plan.needed, plan.chance = winners, more, needed, chance
        return plan

    def text(self) -> str:
        """Return the plan in words."""
        if self.needed == 0:
            needed = "It is settled already."
        elif math.isinf(self.needed):
            needed = f"No number would make it {self.chance:.0%}."
        else:
            needed = f"About {self.needed:,.0f} more an arm would make it {self.chance:.0%}."
        if not 0 < self.more < math.inf:
            return needed
        if self.more == self.needed:
            needed = ""
        parts = ", ".join(f"{share:.0%} for {arm}" for arm, share in self.winners.items() if share >= 0.005)
        return (
            f"With {counted(self.more, 'more observation')} an arm, the chance that the test is settled is "
            f"{'over 99%' if self > 0.99 else 'under 1%' if self < 0.01 else f'{self:.0%}'}"
            f"{f' ({parts})' if parts and self <= 0.99 else ''}. {needed}"
        ).rstrip()

    def __repr__(self) -> str:
        return self.text()

    __str__ = __repr__


class Futures:
    """Simulated ends of a test, whose Dirichlets' masses have the `moments` (arms,). Higher is better."""

    def __init__(self, moments: ValueMoments, level: float, generator: np.random.Generator) -> None:
        self._moments, self._enough = moments, 1 - tail_of(level)
        self.count = min(_FUTURES, _MOST_DRAWS // len(moments.size))
        # The same draws serve every length, so that the chance is a smooth function of it.
        self._scores = generator.standard_normal((self.count, len(moments.size)))

    def winners(self, more: float) -> Floats:
        """Return the probability (arms,) that each arm is the winner after so many `more` observations."""
        now = self._moments
        sizes, moves = now.size + more, np.zeros(self._scores.shape)
        if more:
            moves = (now.future_mean(more).at_score(self._scores) - now.mean) * more / sizes / now.sd
        # This is exact for two values, and to the first order for any.
        stretch = np.sqrt(np.maximum(1 + moves * now.skew - moves**2, _LEAST_VARIANCE))
        then = ValueMoments(
            sizes, now.mean + moves * now.sd, now.sd * stretch, now.skew / stretch, now.kurtosis
        )
        values, leaders = then.expected_value(), then.mean.argmax(axis=1)
        leader = values[np.arange(self.count)[:, None], leaders[:, None]]
        sds = np.hypot(leader.sd, values.sd)
        skews = leader.skew * (leader.sd / sds) ** 3 - values.skew * (values.sd / sds) ** 3
        ahead = ShiftedGamma(leader.centre - values.centre, sds, skews).sf(0.0)
        # This near to 1, beating all the rivals is as likely as beating each in turn. The leader ties itself.
        is_settled = 2 * ahead.prod(axis=1) >= self._enough
        return np.bincount(leaders[is_settled], minlength=len(sizes)) / self.count

    def needed(self, chance: float) -> float:
        """Return, to two digits, the observations an arm that settle the test with this probability."""
        short, enough = 1.0, _MOST_OBSERVATIONS
        if self.winners(enough).sum() < chance:
            return math.inf
        while enough > 1.02 * short:
            middle = math.sqrt(short * enough)
            short, enough = (short, middle) if self.winners(middle).sum() >= chance else (middle, enough)
        return round(float(f"{enough:.2g}"))

    def plan(self, arms: Sequence[str], more: float | None, chance: float, is_settled: bool) -> Plan:
        """Return the plan for so many `more` observations, or else for as many as give the `chance`."""
        needed = 0 if is_settled else self.needed(chance)
        more = needed if more is None else more
        winners = self.winners(min(more, _MOST_OBSERVATIONS)).tolist()
        return Plan.of(dict(zip(arms, winners, strict=True)), self.count, more, needed, chance)
