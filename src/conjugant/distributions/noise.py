"""The distribution of a noise standard deviation whose precision is Gamma."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, points

# Past this shape the variance is a difference of nearly equal numbers, and its series is exact instead.
_SERIES_SHAPE = 1e4


class NoiseScale(Distribution):
    """σ, where 1/σ² ~ Gamma(`shape`, `rate`), broadcast together. Both must be positive."""

    def __init__(self, shape: ArrayLike, rate: ArrayLike) -> None:
        self.shape: Values = np.asarray(shape, dtype=float)[()]
        self.rate: Values = np.asarray(rate, dtype=float)[()]

    def mean(self) -> Values:
        with np.errstate(divide="ignore"):
            return np.sqrt(self.rate) / special.poch(np.maximum(self.shape - 0.5, 0), 0.5)

    def std(self) -> Values:
        with np.errstate(divide="ignore", invalid="ignore"):
            excess = np.maximum(self.shape - 1, 0)
            direct = 1 - excess / special.poch(self.shape - 0.5, 0.5) ** 2
            series = 1 / (4 * excess) - 1 / (32 * excess**2) - 1 / (128 * excess**3)
            variance = self.rate / excess * np.where(excess > _SERIES_SHAPE, series, direct)
            return np.where(self.shape > 0.5, np.sqrt(variance), np.nan)[()]

    def _precision_over_rate(self, value: ArrayLike) -> Values:
        with np.errstate(divide="ignore"):
            return self.rate / np.maximum(points(value, self.shape, self.rate), 0) ** 2

    def cdf(self, value: ArrayLike) -> Values:
        return special.gammaincc(self.shape, self._precision_over_rate(value))

    def sf(self, value: ArrayLike) -> Values:
        return special.gammainc(self.shape, self._precision_over_rate(value))

    def ppf(self, probability: ArrayLike) -> Values:
        with np.errstate(divide="ignore"):
            return np.sqrt(
                self.rate / special.gammainccinv(self.shape, points(probability, self.shape, self.rate))
            )

    def logpdf(self, value: ArrayLike) -> Values:
        """Return the log density."""
        sd, gamma = points(value, self.shape, self.rate), self._precision_over_rate(value)
        with np.errstate(divide="ignore", invalid="ignore"):
            density = np.log(2 / sd) + self.shape * np.log(gamma) - gamma - special.gammaln(self.shape)
        return np.where(sd <= 0, -np.inf, density)[()]

    def pdf(self, value: ArrayLike) -> Values:
        """Return the density."""
        return np.exp(self.logpdf(value))

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, np.broadcast(self.shape, self.rate).shape)
        with np.errstate(divide="ignore", over="ignore"):
            return np.sqrt(self.rate / generator.standard_gamma(self.shape, shape))
