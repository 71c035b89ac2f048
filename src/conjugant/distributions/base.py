"""What every one-dimensional distribution offers."""

import math
from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from conjugant.errors import InputError
from conjugant.support import limits
from conjugant.support.arrays import Floats, unmasked
from conjugant.support.randomness import Seed, generator_from

# A float for one distribution at one point; otherwise an array, by NumPy's broadcasting.
Values: TypeAlias = Any
Size: TypeAlias = int | tuple[int, ...] | None


def tail_of(level: float) -> float:
    """Return the probability in each tail of a central interval."""
    if not isinstance(level, Real) or not 0 < level < 1:
        raise InputError(f"The level must lie between 0 and 1, such as 0.95; it was {level!r}.")
    return (1 - float(level)) / 2


def floats(name: str, values: ArrayLike, copy: bool | None = True) -> Floats:
    """Return `values` as float64. With `copy=None` they are copied only if they must be."""
    try:
        return np.array(unmasked(values), dtype=float, copy=copy)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"The {name} must be a number or a rectangular array of numbers, not {values!r:.60}."
        ) from None


def points(values: ArrayLike, *parameters: Any) -> Floats:
    """Return where to evaluate distributions with these `parameters`, as floats that broadcast with them."""
    array = floats("values", values, None)
    try:
        np.broadcast(array, *parameters)
    except ValueError:
        shape = np.broadcast(*parameters).shape
        raise InputError(
            f"Values of shape {array.shape} do not suit distributions of shape {shape}."
        ) from None
    return array


def draw_shape(size: Size, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the checked shape of `size` draws from each distribution in an array of this `shape`.

    A tuple that ends in `shape` is the whole shape already.
    """
    wanted = () if size is None else tuple(np.atleast_1d(size))
    spans_it = isinstance(size, tuple) and wanted[len(wanted) - len(shape) :] == shape
    _require_size(whole := wanted if spans_it else wanted + shape)
    return whole


def _require_size(size: Any) -> None:
    lengths = () if size is None else size if isinstance(size, tuple | list) else (size,)
    if not all(
        isinstance(length, Integral) and not isinstance(length, bool) and int(length) >= 0
        for length in lengths
    ):
        raise InputError(f"The size must be a whole number, or a tuple of them, not {size!r}.")
    limits.enforce(math.prod(map(int, lengths)), limits.DRAW_CELLS, "The size of the draws", "Take fewer.")


class Probability(float):
    """A probability that knows how it was found.

    `mcse` is its Monte Carlo standard error, 0 where it is exact. `complement` is 1 minus it, with the
    digits that a float next to 1 cannot hold.
    """

    mcse: float
    complement: float

    def __new__(cls, value: float, mcse: float = 0.0, complement: float | None = None) -> Self:
        probability = super().__new__(cls, value)
        probability.mcse = float(mcse)
        probability.complement = 1 - float(value) if complement is None else float(complement)
        return probability

    @classmethod
    def simulated(cls, share: float, draws: float) -> Self:
        """Return the `share` of so many independent draws in which something held."""
        # Where no draw disagreed, the error is still about one draw's worth.
        return cls(share, math.sqrt(max(share * (1 - share), 1 / draws) / draws))

    def digits(self) -> str:
        """Return the digits for a table, never rounded to 0 or 1."""
        if math.isnan(self):
            return "not identified"
        smaller = min(float(self), self.complement)
        if smaller == 0:
            bound = f"{3 * self.mcse:.0e}" if self.mcse else "1e-300"
            words = f"below {bound}" if self < 0.5 else f"above 1 - {bound}"
        elif smaller < (1e-4 if self < 0.5 else 1e-6):
            words = f"{smaller:.2e}" if self < 0.5 else f"1 - {smaller:.2e}"
        else:
            words = f"{self:.{max(4, 2 - math.floor(math.log10(smaller)))}f}"
        return words

    def text(self) -> str:
        """Return the `digits`, with the error of a simulation."""
        if not self.mcse or math.isnan(self):
            return self.digits()
        error = f", +/- {self.mcse:.1g}" if min(float(self), self.complement) else ""
        return f"{self.digits()} (simulated{error})"

    def __repr__(self) -> str:
        if self.mcse and not min(float(self), self.complement):
            return self.text()
        # Next to 1 a float has no room for the tail, and would print as a certainty.
        return f"1 - {self.complement:.6g}" if self >= 1 and self.complement else super().__repr__()


class Distribution(ABC):
    """One distribution, or an array of them. An infinite moment is `inf` and an undefined one NaN.

    As in SciPy, a probability outside [0, 1] has the quantile NaN.
    """

    @abstractmethod
    def mean(self) -> Values:
        """Return the mean."""

    @abstractmethod
    def std(self) -> Values:
        """Return the standard deviation."""

    @abstractmethod
    def cdf(self, value: ArrayLike) -> Values:
        """Return P(X ≤ value)."""

    @abstractmethod
    def sf(self, value: ArrayLike) -> Values:
        """Return P(X > value), with its digits kept far in the tail."""

    @abstractmethod
    def ppf(self, probability: ArrayLike) -> Values:
        """Return the quantile: the inverse of `cdf`."""

    @abstractmethod
    def _draw(self, size: Size, generator: np.random.Generator) -> Values: ...

    def tails(self, value: ArrayLike) -> tuple[Values, Values]:
        """Return `cdf` and `sf` together."""
        return self.cdf(value), self.sf(value)

    def var(self) -> Values:
        """Return the variance."""
        return self.std() ** 2

    def median(self) -> Values:
        """Return the median."""
        return self.ppf(0.5)

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        """Return the central interval that holds `level` of the probability."""
        tail = tail_of(level)
        return self.ppf(tail), self.ppf(1 - tail)

    def rvs(self, size: Size = None, rng: Seed = None, *, random_state: Seed = None) -> Values:
        """Return random draws. `random_state` is SciPy's name for `rng`."""
        _require_size(size)
        return self._draw(size, generator_from(random_state if rng is None else rng))

    def summary(self, level: float = 0.95) -> dict[str, Values]:
        """Return the four columns that every table of results begins with."""
        lower, upper = self.interval(level)
        return {"mean": self.mean(), "sd": self.std(), "lower": lower, "upper": upper}

    def __repr__(self) -> str:
        mean, sd, lower, upper = self.summary().values()
        if np.ndim(mean):
            return f"<{type(self).__name__}: {np.size(mean):,} distributions>"
        return f"<{type(self).__name__}: mean {mean:.6g}, sd {sd:.4g}, 95% from {lower:.6g} to {upper:.6g}>"
