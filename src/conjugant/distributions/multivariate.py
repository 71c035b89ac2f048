"""The multivariate normal and t. They work from a triangular factor, so columns may be on any scale."""

import math
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Size, Values, floats, tail_of
from conjugant.distributions.factors import (
    factor_of,
    positions_in,
    principal_axes,
    shape_of,
    square_factor,
)
from conjugant.distributions.student import StudentT
from conjugant.errors import InputError
from conjugant.linalg import invert_upper, log_determinant, squared_norms, stack_factors
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans
from conjugant.support.randomness import Seed, generator_from

_BLOCK_CELLS = 2**16


class Axes(NamedTuple):
    """The `lengths` (p,) of the contour at distance 1, longest first, and its `directions` (p, p) as rows."""

    lengths: Floats
    directions: Floats


class Information(NamedTuple):
    """A density proportional to exp(-½ yᵀ precision y + yᵀ shift)."""

    precision: Floats
    shift: Floats


class MultivariateT:
    """Student's t in p dimensions, with `location` (p,), a `scale` matrix (p, p) and `df` degrees of freedom.

    `factor` (p, p) is upper triangular, and factorᵀ factor is the scale matrix. Points are (..., p).
    """

    location: Floats
    factor: Floats
    df: float

    def __init__(self, location: ArrayLike, scale: ArrayLike, df: float) -> None:
        self._set(location, factor_of("covariance" if df is math.inf else "scale", scale), df)

    def _set(self, location: ArrayLike, factor: Floats, df: float) -> None:
        self.location, self.factor = np.atleast_1d(floats("location", location)), factor
        if self.factor.shape != 2 * self.location.shape or not np.isfinite(self.location).all():
            raise InputError(f"The centre must be {factor.shape[-1]} finite numbers, to suit the matrix.")
        if not isinstance(df, Real) or not df > 0:
            raise InputError(f"The degrees of freedom must be positive, not {df!r}.")
        self.df = float(df)

    @classmethod
    def from_factor(cls, location: ArrayLike, factor: ArrayLike, df: float = math.inf) -> Self:
        """Return the distribution whose scale matrix is factorᵀ factor, for any `factor` (r, p)."""
        distribution = cls.__new__(cls)
        distribution._set(location, square_factor(factor), df)
        return distribution

    @property
    def dimension(self) -> int:
        """p, the number of columns."""
        return len(self.location)

    @property
    def scale(self) -> Floats:
        """The scale matrix (p, p)."""
        return self.factor.T @ self.factor

    def mean(self) -> Floats:
        """Return the mean (p,), which is NaN for `df` up to 1."""
        return self.location + (0.0 if self.df > 1 else np.nan)

    def cov(self) -> Floats:
        """Return the covariance (p, p): infinite for `df` up to 2, and NaN up to 1."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.scale * StudentT(0.0, 1.0, self.df).var())

    @cached_property
    def _inverse(self) -> Floats:
        return invert_upper(self.factor)

    def _squared_distance(self, points: ArrayLike) -> Values:
        values = np.atleast_1d(floats("points", points, None))
        if self.dimension == 1 and values.ndim == 1 and len(values) > 1:
            values = values[:, None]
        if values.shape[-1] != self.dimension:
            raise InputError(f"Each point needs {self.dimension} numbers, and the shape is {values.shape}.")
        rows, inverse = values.reshape(-1, self.dimension), self._inverse

        def work(span: slice) -> Floats:
            with np.errstate(invalid="ignore"):
                squares = squared_norms((rows[span] - self.location) @ inverse)
            if np.isnan(squares).any():
                squares[np.isinf(np.abs(rows[span]).max(axis=1))] = np.inf
            return squares

        blocks = spans(0, len(rows) or 1, max(_BLOCK_CELLS // self.dimension, 1024))
        return np.concatenate(in_threads(work, blocks)).reshape(values.shape[:-1])[()]

    def mahalanobis(self, points: ArrayLike) -> Values:
        """Return each point's distance (not its square) from the centre, in the scale matrix's metric."""
        return np.sqrt(self._squared_distance(points))

    def logpdf(self, points: ArrayLike) -> Values:
        """Return the log density at each point."""
        square, half = self._squared_distance(points), self.dimension / 2
        volume = log_determinant(self.factor) + half * math.log(2 * math.pi)
        if math.isinf(self.df):
            return -square / 2 - volume
        gammas = special.gammaln(half) - special.betaln(self.df / 2, half) - half * math.log(self.df / 2)
        return gammas - volume - (self.df / 2 + half) * np.log1p(square / self.df)

    def pdf(self, points: ArrayLike) -> Values:
        """Return the density at each point."""
        return np.exp(self.logpdf(points))

    def radius(self, level: float) -> float:
        """Return the Mahalanobis distance of the contour that holds `level` of the probability."""
        tail_of(level)
        if math.isinf(self.df):
            return math.sqrt(special.chdtri(self.dimension, 1 - level))
        return math.sqrt(self.dimension * special.fdtri(self.dimension, self.df, level))

    def axes(self) -> Axes:
        """Return the principal axes: the roots of the scale matrix's eigenvalues, and its eigenvectors."""
        return Axes(*principal_axes(self.factor))

    def marginal(self, indices: Any) -> Self:
        """Return the distribution of the columns at `indices`, in that order."""
        chosen = positions_in(self.dimension, indices)
        return self.from_factor(self.location[chosen], self.factor[:, chosen], self.df)

    def combination(self, weights: ArrayLike, constant: ArrayLike = 0.0) -> StudentT:
        """Return the one-dimensional distribution of `weights` (..., p) · y + `constant`."""
        rows = floats("weights", weights)
        if rows.shape[-1:] != (self.dimension,) or not np.isfinite(rows).all():
            raise InputError(
                f"The weights need {self.dimension} finite numbers, and their shape is {rows.shape}."
            )
        if (shift := floats("constant", constant)).shape not in ((), rows.shape[:-1]) and rows.ndim > 1:
            raise InputError("The constant must be one number, or one for each row of weights.")
        location = rows @ self.location + shift
        return StudentT(location, np.sqrt(squared_norms(rows @ self.factor.T)), self.df)

    def conditional(self, given: Mapping[int, float]) -> Self:
        """Return the distribution of the other columns, in order, where those in `given` have its values."""
        if not isinstance(given, Mapping):
            raise InputError("given must map the positions of columns to their values, as in {0: 60.0}.")
        if not given:
            return self
        known, values = positions_in(self.dimension, list(given)), floats("values", list(given.values()))
        if values.ndim != 1 or not np.isfinite(values).all():
            raise InputError("Each given column takes one finite number.")
        rest, count = np.setdiff1d(np.arange(self.dimension), known), len(known)
        if not len(rest):
            raise InputError("Every column is given, so none is left to have a distribution.")
        factor = square_factor(self.factor[:, np.concatenate([known, rest])])
        whitened = (values - self.location[known]) @ invert_upper(factor[:count, :count])
        widening = math.sqrt((1 + whitened @ whitened / self.df) / (1 + count / self.df))
        location = self.location[rest] + whitened @ factor[:count, count:]
        return self.from_factor(location, widening * factor[count:, count:], self.df + count)

    def rvs(self, size: Size = None, rng: Seed = None, *, random_state: Seed = None) -> Floats:
        """Return random points (*size, p). `random_state` is SciPy's name for `rng`."""
        generator = generator_from(random_state if rng is None else rng)
        points = np.empty((*shape_of(size, self.dimension), self.dimension))
        rows = points.reshape(-1, self.dimension)
        blocks = spans(0, len(rows), max(_BLOCK_CELLS // self.dimension, 1024))
        # Each block has a stream of its own, so that it does not matter which thread fills it.
        seeds = generator.integers(2**63, size=(len(blocks), 2))

        def fill(number: int) -> None:
            block = rows[blocks[number]]
            stream = np.random.Generator(np.random.SFC64(seeds[number])) if number else generator
            np.matmul(stream.standard_normal(block.shape), self.factor, out=block)
            if math.isfinite(self.df):
                block /= np.sqrt(stream.chisquare(self.df, (len(block), 1)) / self.df)
            block += self.location

        in_threads(fill, range(len(blocks)))
        return points

    def __repr__(self) -> str:
        df = f", df {self.df:g}" if math.isfinite(self.df) else ""
        return f"<{type(self).__name__} in {self.dimension} dimensions{df}>"


class MultivariateNormal(MultivariateT):
    """The normal with `mean` (p,) and covariance `cov` (p, p): a t with infinite degrees of freedom."""

    def __init__(self, mean: ArrayLike, cov: ArrayLike) -> None:
        super().__init__(mean, cov, math.inf)

    @classmethod
    def from_information(cls, precision: ArrayLike, shift: ArrayLike) -> Self:
        """Return the normal proportional to exp(-½ yᵀ precision y + yᵀ shift)."""
        inverse, vector = invert_upper(factor_of("precision", precision)), floats("shift", shift).ravel()
        if inverse.shape != 2 * vector.shape:
            raise InputError(f"The shift must be {inverse.shape[-1]} numbers, to suit the precision.")
        return cls.from_factor(inverse @ (vector @ inverse), inverse.T)

    def information(self) -> Information:
        """Return the precision (p, p), or inverse covariance, and the shift (p,): precision times mean."""
        inverse = self._inverse
        return Information(inverse @ inverse.T, inverse @ (self.location @ inverse))

    def _require_like(self, other: object) -> None:
        if not isinstance(other, MultivariateNormal) or other.dimension != self.dimension:
            raise InputError(f"{self} can be multiplied only by a normal of the same dimension.")

    def product(self, other: "MultivariateNormal") -> Self:
        """Return the normal proportional to the product of the two densities, whose information forms add."""
        self._require_like(other)
        # Least squares about this mean, so that a large offset costs no digits.
        blocks = (
            np.column_stack([normal._inverse.T, (normal.location - self.location) @ normal._inverse])
            for normal in (self, other)
        )
        factor = stack_factors(*blocks)[: self.dimension]
        root = invert_upper(factor[:, :-1])
        return self.from_factor(self.location + root @ factor[:, -1], root.T)

    __mul__ = product

    def log_overlap(self, other: "MultivariateNormal") -> float:
        """Return the log of the integral of the product of the two densities."""
        self._require_like(other)
        both = self.from_factor(self.location, stack_factors(self.factor, other.factor))
        return float(both.logpdf(other.location))
