"""Distributions known only through draws."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, points, tail_of
from conjugant.errors import warn
from conjugant.support.arrays import Floats


class Simulated(Distribution):
    """The distribution of `draws` (n,), which are worth `effective_size` independent ones (n if unset)."""

    def __init__(self, draws: Floats, effective_size: float | None = None) -> None:
        self.draws = draws
        self.effective_size = float(len(draws) if effective_size is None else effective_size)

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error of `mean()`."""
        return float(self.std() / np.sqrt(self.effective_size))

    def checked(self, expression: str) -> Self:
        """Return this distribution, after a warning if its `expression` was NaN in some draws."""
        if undefined := np.isnan(self.draws).mean():
            warn(f"{expression} is undefined in {100 * undefined:.3g}% of the draws, so the answer is NaN.")
        return self

    @cached_property
    def _ordered(self) -> Floats:
        return np.sort(self.draws, axis=0)

    def mean(self) -> Values:
        return self.draws.mean(axis=0)

    def std(self) -> Values:
        return self.draws.std(axis=0, ddof=1)

    def cdf(self, value: ArrayLike) -> Values:
        values, ordered = points(value), self._ordered
        share = np.searchsorted(ordered, values, side="right") / len(ordered)
        return np.where(np.isnan(values) | np.isnan(ordered[-1]), np.nan, share)[()]

    def sf(self, value: ArrayLike) -> Values:
        return 1 - self.cdf(value)

    def ppf(self, probability: ArrayLike) -> Values:
        chances, ordered = points(probability, self.draws[0]), self._ordered
        valid, columns = (chances >= 0) & (chances <= 1), np.indices(ordered.shape[1:])
        places, shares = np.divmod(np.where(valid, chances, 0) * (len(ordered) - 1), 1)
        places = places.astype(np.intp)
        low, high = ordered[places, *columns], ordered[np.minimum(places + 1, len(ordered) - 1), *columns]
        with np.errstate(invalid="ignore"):
            between = np.where((shares == 0) | np.isinf(low), low, low + shares * (high - low))
        return np.where(valid & ~np.isnan(ordered[-1]), between, np.nan)[()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = self.draws.shape[1:]
        wanted = draw_shape(size, shape)
        return self.draws[generator.integers(len(self.draws), size=wanted[: len(wanted) - len(shape)])]

    def __repr__(self) -> str:
        if self.draws.ndim > 1:
            return super().__repr__()
        lower, upper = self.interval()
        return f"<Simulated: median {self.median():.6g}, 95% from {lower:.6g} to {upper:.6g}>"


class SimulatedArray(Simulated):
    """An array (k,) of distributions, known through joint `draws` (n, k)."""

    def std(self) -> Values:
        return (self.draws - self.draws[0]).std(axis=0, ddof=1)

    def cdf(self, value: ArrayLike) -> Values:
        values = points(value, self.draws[0])
        shares = (np.moveaxis(self.draws, 0, -1) <= values[..., None]).mean(axis=-1)
        return np.where(np.isnan(values) | np.isnan(self.draws).any(axis=0), np.nan, shares)[()]

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        # One sort along rows is several times quicker than the selections of `np.quantile`.
        ordered = np.array(self.draws.T, order="C")
        ordered.sort()
        place, share = divmod(tail_of(level) * (len(self.draws) - 1), 1)
        ends = (way[..., int(place) : int(place) + 2].T for way in (ordered, ordered[..., ::-1]))
        lower, upper = (pair[0] + share * (pair[-1] - pair[0]) for pair in ends)
        return lower, upper
