"""A distribution that is known by its first three moments."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, points

# Further on, the cube no longer has a Gamma's skewness.
_LARGEST_SKEW = 4


class ShiftedGamma(Distribution):
    """A Gamma that is shifted and scaled to a `mean`, `sd` and `skew` of either sign, broadcast together.

    It is in Wilson and Hilferty's form, the cube of a normal, so that its quantiles and tails are closed.
    """

    def __init__(self, mean: Values, sd: Values, skew: Values) -> None:
        self.centre, self.sd, self.skew = mean, sd, skew
        bend = self._bend = np.clip(skew, -_LARGEST_SKEW, _LARGEST_SKEW) / 6
        # The cube's own mean and sd miss 0 and 1 by a little, as its Hermite expansion shows.
        square = bend * bend
        self._scale = sd / np.sqrt(
            (1 - square + square**2) ** 2 + 2 * square * (1 - square) ** 2 + square**2 / 1.5
        )
        self._origin = mean + self._scale * bend * square**2 / 3

    def __getitem__(self, chosen: Values) -> "ShiftedGamma":
        return ShiftedGamma(self.centre[chosen], self.sd[chosen], self.skew[chosen])

    def mean(self) -> Values:
        return self.centre

    def std(self) -> Values:
        return self.sd

    def at_score(self, score: Values) -> Values:
        """Return the quantile that matches a standard normal one."""
        moved = score - self._bend
        bent = self._bend * moved
        return self._origin + self._scale * moved * (1 + bent * (1 + bent / 3))

    def score_of(self, value: Values) -> Values:
        """Invert `at_score`."""
        gap = np.clip((value - self._origin) / self._scale, -1e100, 1e100)
        root = np.cbrt(1 + 3 * self._bend * gap)
        return self._bend + 3 * gap / (root * (root + 1) + 1)

    def cdf(self, value: ArrayLike) -> Values:
        return special.ndtr(self.score_of(points(value, self.centre)))

    def sf(self, value: ArrayLike) -> Values:
        return special.ndtr(-self.score_of(points(value, self.centre)))

    def ppf(self, probability: ArrayLike) -> Values:
        score = special.ndtri(points(probability, self.centre))
        return np.where(np.isinf(score), score, self.at_score(np.clip(score, -40, 40)))[()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        return self.at_score(generator.standard_normal(draw_shape(size, np.shape(self.centre))))
