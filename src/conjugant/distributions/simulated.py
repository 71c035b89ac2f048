"""A distribution known only through draws."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from conjugant.arrays import Floats
from conjugant.distributions.base import Distribution, Size, Values


class Simulated(Distribution):
    """The distribution of `draws` (n,), which are worth `effective_size` independent ones (n if unset)."""

    def __init__(self, draws: Floats, effective_size: float | None = None) -> None:
        self.draws = draws
        self.effective_size = float(len(draws) if effective_size is None else effective_size)

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error of `mean()`."""
        return float(self.std() / np.sqrt(self.effective_size))

    @cached_property
    def _ordered(self) -> Floats:
        return np.sort(self.draws)

    def mean(self) -> Values:
        return self.draws.mean()

    def std(self) -> Values:
        return self.draws.std(ddof=1)

    def cdf(self, value: ArrayLike) -> Values:
        points, ordered = np.asarray(value, dtype=float), self._ordered
        share = np.searchsorted(ordered, points, side="right") / len(ordered)
        return np.where(np.isnan(points) | np.isnan(ordered[-1]), np.nan, share)[()]

    def sf(self, value: ArrayLike) -> Values:
        return 1 - self.cdf(value)

    def ppf(self, probability: ArrayLike) -> Values:
        chance, ordered = np.asarray(probability, dtype=float), self._ordered
        found = np.interp(chance * (len(ordered) - 1), np.arange(len(ordered)), ordered, np.nan, np.nan)
        return np.where(np.isnan(ordered[-1]), np.nan, found)[()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        return generator.choice(self.draws, size)
