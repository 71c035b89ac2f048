"""Quantiles of a distribution that is known through its tail probabilities."""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Values, points

_TINY, _HUGE = 1e-300, 1e300


def _point_by_point(answer: Callable[[float], float], values: ArrayLike) -> Values:
    array = points(values)
    return np.reshape([answer(point) for point in array.ravel().tolist()], array.shape).astype(float)[()]


class ByTails(Distribution):
    """One continuous distribution, whose subclass computes a tail at a time."""

    @abstractmethod
    def support(self) -> tuple[float, float]:
        """Return the least and the greatest value."""

    @abstractmethod
    def _tail(self, value: float, upper: bool) -> float:
        """Return the probability above or below a value that lies inside the support."""

    def _guess(self, score: float) -> float:
        """Return roughly the quantile at a standard normal score."""
        return float(self.mean() + score * self.std())

    def _any_tail(self, value: float, upper: bool) -> float:
        least, greatest = self.support()
        if least < value < greatest:
            return min(self._tail(value, upper), 1.0)
        return math.nan if math.isnan(value) else float((value <= least) == upper)

    def cdf(self, value: ArrayLike) -> Values:
        return _point_by_point(lambda point: self._any_tail(point, False), value)

    def sf(self, value: ArrayLike) -> Values:
        return _point_by_point(lambda point: self._any_tail(point, True), value)

    def ppf(self, probability: ArrayLike) -> Values:
        return _point_by_point(self._quantile, probability)

    def _quantile(self, probability: float) -> float:
        from scipy.optimize import brentq

        low, high = self.support()
        if not 0 < probability < 1:
            return low if probability == 0 else high if probability == 1 else math.nan
        score, upper = float(special.ndtri(probability)), probability > 0.5

        @cache
        def overshoot(value: float) -> float:
            # As normal scores, tails are nearly straight lines.
            reached = float(np.clip(special.ndtri(self._any_tail(value, upper)), -40, 40))
            return (-reached if upper else reached) - score

        guesses = [self._guess(score - 0.3), self._guess(score + 0.3), 0.0]
        while True:
            # With a small concentration the answer may be 1e-200, so its size is found before its digits.
            near, far = sorted(min(max(abs(end), _TINY), _HUGE) for end in (low, high))
            if not guesses and far <= 2 * near:
                break
            middle = guesses.pop(0) if guesses else math.sqrt(near) * math.sqrt(far) * (1 if high > 0 else -1)
            if low < middle < high:
                if not overshoot(middle):
                    return middle
                low, high = (low, middle) if overshoot(middle) > 0 else (middle, high)
        if low == 0 or high == 0 or math.isinf(high - low):
            return 0.0 if far < 1 else math.copysign(math.inf, low)
        return float(brentq(overshoot, low, high, xtol=5e-324, rtol=1e-14, maxiter=500))
