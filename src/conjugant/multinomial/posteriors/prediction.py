"""How many of the next observations fall in a category: the margin of a Dirichlet-multinomial."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjugant.distributions.base import Distribution, Size, Values, points
from conjugant.distributions.beta import Beta, distinct
from conjugant.distributions.beta_pairs import chance_positive
from conjugant.errors import InputError
from conjugant.multinomial.statistics.counts import LARGEST_COUNT, is_number
from conjugant.support.arrays import Floats

# Up to this many trials, adding up every probability is quicker than a few quadratures.
_MOST_TABULATED = 100_000
# A cumulative probability that is exactly the one wanted must not miss it by rounding.
_TIE = 1 - 1e-11
_X_MINUS_Y = np.array([[0.0, -1.0], [1.0, 0.0]])


def trial_count(n: Any, asker: str = "predict") -> int:
    """Check a number of new observations."""
    if not is_number(n) or n != n or not 0 <= n <= LARGEST_COUNT or n != int(n):
        shown = repr(n) if is_number(n) or isinstance(n, str) else f"a {type(n).__name__}"
        raise InputError(f"{asker} takes a whole number of new observations, such as 1000, not {shown}.")
    return int(n)


class BetaBinomial(Distribution):
    """The successes in `trials`, where the chance of one is a Beta `share`, or an array of them."""

    def __init__(self, trials: int, share: Beta) -> None:
        self.trials, self.share = trials, share

    def mean(self) -> Values:
        return self.trials * self.share.mean()

    def std(self) -> Values:
        return self.share.std() * np.sqrt(self.trials * (self.trials + self.share.a + self.share.b))

    def cdf(self, value: ArrayLike) -> Values:
        return self._by_case(lambda count, point: count.tail(point, upper=False), value)

    def sf(self, value: ArrayLike) -> Values:
        return self._by_case(lambda count, point: count.tail(point, upper=True), value)

    def ppf(self, probability: ArrayLike) -> Values:
        return self._by_case(lambda count, chance: count.quantile(chance), probability)

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        lower, upper = self.ppf(self.share.both_ends(level))
        return lower, upper

    def _by_case(self, answer: Callable[["_Count", float], float], values: ArrayLike) -> Values:
        """Answer for every distinct share and point."""
        a, b = self.share.a, self.share.b
        cases, back = distinct(*np.broadcast_arrays(a, b, points(values, a, b)))
        answers, count = [], None
        for mass, rest, point in cases.T.tolist():
            if count is None or (count.a, count.b) != (mass, rest):
                count = _Count(self.trials, mass, rest)
            answers.append(math.nan if math.isnan(point) else answer(count, point))
        return np.array(answers, dtype=float)[back][()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        return generator.binomial(self.trials, self.share.rvs(size, generator))


class _Count:
    """One Beta-binomial."""

    def __init__(self, trials: int, a: float, b: float) -> None:
        self.trials, self.a, self.b = trials, a, b
        self._table = self._probabilities() if trials <= _MOST_TABULATED and a else None

    def _probabilities(self) -> Floats:
        done = np.arange(self.trials, dtype=float)
        left = self.trials - done
        logs = np.append(0.0, np.cumsum(np.log(left * (done + self.a) / ((done + 1) * (left - 1 + self.b)))))
        weights: Floats = np.exp(logs - logs.max())
        weights /= weights.sum()
        return weights

    def tail(self, value: float, upper: bool) -> float:
        """Return the probability of a count above `value`, or else of one that is at most `value`."""
        most = self.trials if self.a else 0
        if value < 0 or value >= most:
            return float((value < most) == upper)
        count = math.floor(value)
        if self._table is not None:
            return float((self._table[count + 1 :] if upper else self._table[: count + 1]).sum())
        # There are more than `count` successes when the next smallest of the trials' uniform draws is
        # below the share.
        share, draw = Beta(self.a, self.b), Beta(count + 1, self.trials - count)
        return chance_positive(share, draw, _X_MINUS_Y) if upper else chance_positive(draw, share, _X_MINUS_Y)

    def quantile(self, chance: float) -> float:
        """Return the least count whose cumulative probability reaches `chance`."""
        if not 0 < chance < 1 or not self.a:
            return math.nan if not 0 <= chance <= 1 else self.trials if chance and self.a else 0
        if self._table is not None:
            return min(int(np.searchsorted(np.cumsum(self._table), chance * _TIE)), self.trials)
        # The Beta with the same mean and variance is seldom more than a few counts away.
        shrink = (self.trials - 1) / (self.trials + self.a + self.b)
        probe = min(round(self.trials * Beta(self.a * shrink, self.b * shrink).ppf(chance)), self.trials - 1)
        short, enough, stride = -1, self.trials, 1
        while enough - short > 1:
            probe = probe if short < probe < enough else (short + enough) // 2
            if self.tail(probe, upper=False) >= chance * _TIE:
                enough, probe = probe, probe - stride
            else:
                short, probe = probe, probe + stride
            stride *= 2
        return enough
