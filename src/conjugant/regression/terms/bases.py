"""Basis functions: each turns one variable (n,) into several features (n, k).

A basis is a dataclass whose fields are the options that a formula may give it. To add one, write the
class and name it in `BASES`.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from conjugant.errors import FormulaError
from conjugant.support import limits
from conjugant.support.arrays import Floats
from conjugant.tables import parse_date

Range: TypeAlias = tuple[float, float]


class Basis(ABC):
    """`range` is where the basis is laid out. One that needs a range and has none learns it from the data."""

    range: Range | None = None
    needs_range = True
    periodic = False
    unitless = True

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features."""

    @abstractmethod
    def features(self, values: Floats) -> Floats:
        """Return the features (n, size) of finite values."""

    @abstractmethod
    def slopes(self, values: Floats) -> Floats:
        """Return the derivatives (n, size) of those features."""

    def powers(self) -> list[Floats]:
        """Combinations (size,) of the features that, with a constant, span x, then x and x², and so on."""
        return []

    @property
    def unplaced_knots(self) -> int:
        """The number of inner knots that go at the rows' quantiles, if the range is learned too."""
        return 0

    @property
    def ends(self) -> Range:
        """The range, once it is fixed."""
        assert self.range is not None, "the first pass fixes the range"
        return self.range


@dataclass
class Polynomial(Basis):
    """Legendre polynomials over the range, or with `raw` the plain powers, of degrees 1 to `degree`."""

    degree: int
    raw: bool = False
    range: Range | None = None

    def __post_init__(self) -> None:
        self.degree, self.range = _count("degree", self.degree), _range(self.range)
        if not isinstance(self.raw, bool):
            raise FormulaError("raw must be True or False")
        self.needs_range = self.unitless = not self.raw

    @property
    def size(self) -> int:
        return self.degree

    def powers(self) -> list[Floats]:
        return list(np.eye(self.degree))

    def features(self, values: Floats) -> Floats:
        if self.raw:
            return np.asarray([values**power for power in range(1, self.degree + 1)], dtype=float).T
        lower, upper = self.ends
        unit = ((values - lower) - (upper - values)) / (upper - lower)
        return np.asarray(np.polynomial.legendre.legvander(unit, self.degree), dtype=np.float64)[:, 1:]

    def slopes(self, values: Floats) -> Floats:
        if self.raw:
            return np.asarray([power * values ** (power - 1) for power in range(1, self.degree + 1)]).T
        lower, upper = self.ends
        # The derivative of each polynomial is a combination of those below it.
        below = np.polynomial.legendre.legder(np.eye(self.degree + 1)[:, 1:], scl=2 / (upper - lower))
        return np.asarray(below[0] + self.features(values)[:, :-1] @ below[1:])


@dataclass
class Spline(Basis):
    """Natural cubic splines, linear past the range. `knots` are the inner ones.

    If unset, they are learned with the range, at the rows' quantiles. Over a given range they are even.

    Feature j is 1 at the j-th knot after the first and 0 at the others, so its coefficient is the
    curve's height there, above its height at the lower end.
    """

    df: int | None = None
    knots: tuple[float, ...] | None = None
    range: Range | None = None

    def __post_init__(self) -> None:
        self.range = _range(self.range)
        if self.knots is None:
            self.df = _count("df", self.df)
            return
        given = self.knots if isinstance(self.knots, tuple) else (self.knots,)
        self.knots = tuple(sorted({_position("knots", knot) for knot in given}))
        if self.df not in (None, len(self.knots) + 1):
            raise FormulaError(f"{len(self.knots)} distinct inner knots give df={len(self.knots) + 1}")
        self.df = _count("df", len(self.knots) + 1)
        if self.range and not all(self.range[0] < knot < self.range[1] for knot in self.knots):
            raise FormulaError(f"the knots must lie inside the range {self.range}; list the inner ones only")

    @property
    def size(self) -> int:
        return self.df or 0

    @property
    def unplaced_knots(self) -> int:
        return self.size - 1 if self.knots is None else 0

    def powers(self) -> list[Floats]:
        return [np.asarray(self._curves.x[1:])]

    @property
    def all_knots(self) -> Floats:
        """The knots (size + 1,), with the ends of the range."""
        lower, upper = self.ends
        return (
            np.linspace(lower, upper, self.size + 1)
            if self.knots is None
            else np.r_[lower, self.knots, upper]
        )

    @cached_property
    def _curves(self) -> Any:
        from scipy.interpolate import CubicSpline

        lower, upper = self.ends
        inner = np.linspace(0, 1, self.size + 1)[1:-1]
        if self.knots is not None:
            inner = (np.array(self.knots) - lower) / (upper - lower)
        return CubicSpline(np.r_[0, inner, 1], np.eye(self.size + 1)[:, 1:], bc_type="natural")

    def features(self, values: Floats) -> Floats:
        lower, upper = self.ends
        unit = (values - lower) / (upper - lower)
        inside, knots = np.clip(unit, 0, 1), self._curves.x
        # Horner's rule on all the curves at once takes under half the time of SciPy's evaluation.
        intervals = (inside >= knots[1:-1, None]).sum(axis=0, dtype=np.int32)
        steps = np.repeat(inside - knots.take(intervals), self.size).reshape(-1, self.size)
        features: Floats = self._curves.c[0].take(intervals, axis=0)
        for coefficients in self._curves.c[1:]:
            features *= steps
            features += coefficients.take(intervals, axis=0)
        if len(beyond := np.flatnonzero(unit != inside)):
            features[beyond] += self._curves(inside[beyond], 1) * (unit - inside)[beyond, None]
        return features

    def slopes(self, values: Floats) -> Floats:
        lower, upper = self.ends
        inside = np.clip((values - lower) / (upper - lower), 0, 1)
        return np.asarray(self._curves(inside, 1) / (upper - lower))


class SmoothBasis(Spline):
    """The natural spline behind `smooth(x)`, whose bends have a prior. Its `knots` may include the ends.

    If neither is given, the knots are learned from the rows. Over a given `range` alone they are even.
    """

    KNOTS = 40

    def __init__(self, knots: Any = None, range: Range | None = None) -> None:
        if knots is None:
            super().__init__(self.KNOTS - 1, None, range)
            return
        given = [_position("knots", knot) for knot in knots] if isinstance(knots, tuple) else []
        points = sorted({*given, *(_range(range) or ())})
        if len(points) < 3:
            raise FormulaError(
                "knots must be a list of three or more positions; their number need not be chosen"
            )
        super().__init__(None, tuple(points[1:-1]), range or (points[0], points[-1]))

    @property
    def line(self) -> Floats:
        """The coefficients (size,) of a straight line."""
        return self.powers()[0]

    @property
    def bends(self) -> Floats:
        """The coefficients (size, size - 1) of a step in the slope at each inner knot.

        A step is larger where the knots are closer, since that is where the rows can show it.
        """
        knots = np.append(0, self.line)
        return np.asarray(np.maximum(knots[1:, None] - knots[1:-1], 0) / (knots[2:] - knots[:-2]))


@dataclass
class BSpline(Basis):
    """B-splines of a `degree`, without the first, as in R's `bs`. Past the range the end pieces continue.

    `knots` are the inner ones, which are placed as a `Spline`'s are. There are `df - degree` of them.
    """

    df: int | None = None
    knots: tuple[float, ...] | None = None
    degree: int = 3
    range: Range | None = None

    def __post_init__(self) -> None:
        self.degree, self.range = _count("degree", self.degree), _range(self.range)
        if self.knots is not None:
            self.knots = Spline(None, self.knots, self.range).knots or ()
            if self.df not in (None, df := len(self.knots) + self.degree):
                raise FormulaError(f"{len(self.knots)} distinct inner knots give df={df}")
        self.df = _count("df", len(self.knots or ()) + self.degree if self.df is None else self.df)
        if self.df < self.degree:
            raise FormulaError(f"df must be at least the degree, {self.degree}")

    @property
    def size(self) -> int:
        return self.df or 0

    @property
    def unplaced_knots(self) -> int:
        return self.size - self.degree if self.knots is None else 0

    @cached_property
    def _curves(self) -> Any:
        from scipy import interpolate

        lower, upper = self.ends
        inner = np.linspace(lower, upper, self.unplaced_knots + 2)[1:-1] if self.knots is None else self.knots
        knots = np.pad(np.r_[lower, inner, upper] - lower, self.degree, "edge")
        return interpolate.BSpline(knots, np.eye(self.size + 1)[:, 1:], self.degree)

    def powers(self) -> list[Floats]:
        # A line's coefficients are the averages of successive knots.
        return [np.convolve(self._curves.t[2:-1], np.ones(self.degree), "valid")]

    def features(self, values: Floats) -> Floats:
        return np.asarray(self._curves(values - self.ends[0]))

    def slopes(self, values: Floats) -> Floats:
        # Straight pieces meet in corners, where the slope is the average of those on the two sides.
        shifted = values - self.ends[0]
        return np.asarray((self._curves(shifted, 1) + self._curves(np.nextafter(shifted, -np.inf), 1)) / 2)


@dataclass
class Localised(Basis):
    """`k` copies of one shape, with centres evenly over the range. `width` is their spacing if unset."""

    k: int
    range: Range | None = None
    width: float | None = None

    def __post_init__(self) -> None:
        self.k, self.range = _count("k", self.k), _range(self.range)
        if self.width is not None:
            self.width = _positive("width", self.width)

    @property
    def size(self) -> int:
        return self.k

    @property
    def reach(self) -> float:
        """The width in force."""
        lower, upper = self.ends
        return self.width or (upper - lower) / max(self.k - 1, 1)

    def _distances(self, values: Floats) -> Floats:
        """Return the distances (n, k) from each centre, in widths."""
        lower, upper = self.ends
        shares = np.linspace(0, 1, self.k) if self.k > 1 else np.array([0.5])
        return ((values - lower) / self.reach - (shares * (upper - lower) / self.reach)[:, None]).T

    def remoteness(self, values: Floats) -> Floats:
        """0 inside the range, rising to 1 as the basis dies away beyond it."""
        outside = (values - np.clip(values, *self.ends)) / self.reach
        return -np.expm1(-(outside**2) / 2)


class Radial(Localised):
    """Gaussian bumps."""

    def features(self, values: Floats) -> Floats:
        distances = self._distances(values)
        distances *= distances
        distances *= -0.5
        return np.exp(distances, out=distances)

    def slopes(self, values: Floats) -> Floats:
        return -self._distances(values) * self.features(values) / self.reach


class Sigmoid(Localised):
    """Logistic steps."""

    def features(self, values: Floats) -> Floats:
        return np.asarray(special.expit(2 * self._distances(values)))

    def slopes(self, values: Floats) -> Floats:
        steps = self.features(values)
        return 2 * steps * (1 - steps) / self.reach


@dataclass
class Fourier(Basis):
    """The sine and then the cosine of each of the first `k` harmonics of `period`."""

    period: float
    k: int
    needs_range = False
    periodic = True

    def __post_init__(self) -> None:
        self.period, self.k = _positive("period", self.period), _count("k", self.k)

    @property
    def size(self) -> int:
        return 2 * self.k

    def features(self, values: Floats) -> Floats:
        first = np.exp(2j * np.pi * (np.mod(values, self.period) / self.period))
        features, harmonic = np.empty((self.size, len(values))), first
        for sine, cosine in zip(features[0::2], features[1::2], strict=True):
            sine[:], cosine[:] = harmonic.imag, harmonic.real
            harmonic = harmonic * first
        # A harmonic that the sampling hides, like sin(πx) on whole numbers, is zero and not rounding noise.
        features[np.abs(features) < 1e-11] = 0
        return features.T

    def slopes(self, values: Floats) -> Floats:
        features, rates = self.features(values), 2 * np.pi * np.arange(1, self.k + 1) / self.period
        sines, cosines = features[:, 0::2], features[:, 1::2]
        return np.stack([rates * cosines, -rates * sines], axis=-1).reshape(features.shape)


BASES: dict[str, type[Basis]] = {
    "poly": Polynomial,
    "spline": Spline,
    "smooth": SmoothBasis,
    "s": SmoothBasis,
    "bs": BSpline,
    "rbf": Radial,
    "sigmoid": Sigmoid,
    "fourier": Fourier,
}


def _position(option: str, value: Any) -> float:
    number = parse_date(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float) or not math.isfinite(number):
        raise FormulaError(f"{option} must be given as finite numbers")
    return float(number)


def _positive(option: str, value: Any) -> float:
    if not isinstance(value, float) or not 0 < value < math.inf:
        raise FormulaError(f"{option} must be a positive number")
    return value


def _count(option: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 1 or value % 1 != 0:
        raise FormulaError(f"{option} must be a whole number, 1 or more")
    limits.enforce(value, limits.BASIS_COLUMNS, f"The basis's {option}")
    return int(value)


def _range(value: Any) -> Range | None:
    if value is None:
        return None
    ends = [_position("range", end) for end in value] if isinstance(value, tuple) else []
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
        raise FormulaError("range must be (lower, upper), with lower below upper")
    return ends[0], ends[1]
