"""A positive quantity whose logarithm has a density that is known on a fine grid."""

import numpy as np
from numpy.typing import ArrayLike

from conjugant.distributions.base import Distribution, Size, Values, points
from conjugant.support.arrays import Floats


class LogTabulated(Distribution):
    """exp(X), where X has a density proportional to exp(`log_density`) at the rising points `grid`.

    The points are evenly spaced but for gaps where the density is negligible, as it is at both ends.
    """

    def __init__(self, grid: Floats, log_density: Floats) -> None:
        from scipy.interpolate import CubicSpline

        heights = np.exp(log_density - log_density.max())
        self._grid, self._weights = grid, heights / heights.sum()
        self._density = CubicSpline(grid, self._weights / np.diff(grid).min())
        self._cumulative = self._density.antiderivative()

    def _moment(self, values: Floats) -> float:
        terms = self._weights * values
        # Terms that have not died away by the end of the grid never will.
        return float(terms.sum()) if terms[-1] < 1e-3 * terms.max() else np.inf

    def mean(self) -> Values:
        return self._moment(np.exp(self._grid))

    def std(self) -> Values:
        mean = self.mean()
        return np.sqrt(self._moment((np.exp(self._grid) - mean) ** 2)) if mean < np.inf else np.nan

    def _position(self, value: ArrayLike) -> Values:
        with np.errstate(divide="ignore"):
            return np.clip(np.log(np.maximum(points(value), 0)), self._grid[0], self._grid[-1])

    def cdf(self, value: ArrayLike) -> Values:
        return np.clip(self._cumulative(self._position(value)), 0, 1)[()]

    def sf(self, value: ArrayLike) -> Values:
        return 1 - self.cdf(value)

    def pdf(self, value: ArrayLike) -> Values:
        """Return the density."""
        position = self._position(value)
        return np.maximum(self._density(position), 0) * np.exp(-position)

    def logpdf(self, value: ArrayLike) -> Values:
        """Return the log density."""
        with np.errstate(divide="ignore"):
            return np.log(self.pdf(value))

    def ppf(self, probability: ArrayLike) -> Values:
        chance = points(probability)
        rough = np.interp(chance, np.maximum.accumulate(self._cumulative(self._grid)), self._grid)
        step = (self._cumulative(rough) - chance) / np.maximum(self._density(rough), 1e-10)
        cases = [chance == 0, chance == 1, (chance > 0) & (chance < 1)]
        return np.select(cases, [0, np.inf, np.exp(rough - step)], np.nan)[()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        return self.ppf(generator.random(size))
