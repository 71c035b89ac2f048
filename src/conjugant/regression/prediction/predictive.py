"""The joint distribution of new rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjugant.distributions import Distribution
from conjugant.distributions.base import Size, Values, draw_shape
from conjugant.regression.posteriors import RowDraws


@dataclass(frozen=True, repr=False)
class Predictive(Distribution):
    """The distributions of some `rows`, each by itself in everything but `rvs`.

    A draw is of all the rows together: they share its coefficients, and each has its own noise. `noise` is
    the share of the noise variance, for all the rows or for each.
    """

    marginals: Distribution
    rows: int
    noise: Any
    draw_rows: Callable[[int, np.random.Generator], RowDraws]

    def mean(self) -> Values:
        return self.marginals.mean()

    def std(self) -> Values:
        return self.marginals.std()

    def cdf(self, value: ArrayLike) -> Values:
        return self.marginals.cdf(value)

    def sf(self, value: ArrayLike) -> Values:
        return self.marginals.sf(value)

    def ppf(self, probability: ArrayLike) -> Values:
        return self.marginals.ppf(probability)

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        return self.marginals.interval(level)

    def summary(self, level: float = 0.95) -> dict[str, Values]:
        return self.marginals.summary(level)

    def __getattr__(self, name: str) -> Any:
        """Return whatever else the marginals have, such as `logpdf`, or a Student t's `scale`."""
        if name.startswith("_") or name == "marginals":
            raise AttributeError(name)
        return getattr(self.marginals, name)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, (self.rows,))
        if not math.prod(shape):
            return np.empty(shape)
        values, noise_sd = self.draw_rows(math.prod(shape[:-1]), generator)
        if np.any(self.noise):
            values += (
                np.sqrt(np.reshape(self.noise, (-1, 1))) * noise_sd * generator.standard_normal(values.shape)
            )
        return values.T.reshape(shape)
