"""The Wishart and inverse Wishart, with the parameters of `scipy.stats`."""

import math
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Size, Values
from conjugant.distributions.factors import factor_of, positions_in, shape_of, square_factor
from conjugant.errors import InputError, UndefinedError
from conjugant.linalg import invert_upper, log_determinant, squared_norms
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed, generator_from


class _MatrixDistribution(ABC):
    """`factor` (p, p) is upper triangular, and factorᵀ factor is `scale`. `df` exceeds p - 1."""

    df: float
    factor: Floats
    dimension: int

    def __init__(self, df: float, scale: ArrayLike) -> None:
        self._set(df, factor_of("scale", scale))

    def _set(self, df: float, factor: Floats) -> None:
        if factor.ndim != 2:
            raise InputError("The scale must be one square matrix.")
        if not isinstance(df, Real) or not len(factor) - 1 < df < math.inf:
            raise InputError(f"The degrees of freedom must exceed {len(factor) - 1}; they were {df!r}.")
        self.df, self.factor, self.dimension = float(df), factor, len(factor)

    @classmethod
    def from_factor(cls, df: float, factor: ArrayLike) -> Self:
        """Return the distribution whose scale is factorᵀ factor, for any `factor` (r, p)."""
        distribution = cls.__new__(cls)
        distribution._set(df, square_factor(factor))
        return distribution

    @property
    def scale(self) -> Floats:
        """The scale matrix (p, p)."""
        return self.factor.T @ self.factor

    @abstractmethod
    def logpdf(self, matrices: ArrayLike) -> Values:
        """Return the log density at positive definite matrices (..., p, p)."""

    @abstractmethod
    def factors(self, size: Size = None, rng: Seed = None) -> Floats:
        """Return random matrices as upper triangular factors (*size, p, p), by Bartlett's decomposition."""

    def pdf(self, matrices: ArrayLike) -> Values:
        """Return the density at positive definite matrices (..., p, p)."""
        return np.exp(self.logpdf(matrices))

    def rvs(self, size: Size = None, rng: Seed = None, *, random_state: Seed = None) -> Floats:
        """Return random matrices (*size, p, p). `random_state` is SciPy's name for `rng`."""
        factors = self.factors(size, random_state if rng is None else rng)
        return factors.mT @ factors

    def _bartlett(self, dfs: Floats, size: Size, rng: Seed) -> Floats:
        """Return upper triangles of standard normals, with a chi of `dfs` (p,) down the diagonal."""
        generator, width = generator_from(rng), self.dimension
        shape = shape_of(size, width**2)
        triangles, above = np.zeros((*shape, width, width)), np.triu_indices(width, 1)
        triangles[..., above[0], above[1]] = generator.standard_normal((*shape, len(above[0])))
        # With a fraction of a degree of freedom a chi-square can underflow to zero.
        squares = np.maximum(generator.chisquare(dfs, (*shape, width)), 1e-100)
        triangles[..., np.arange(width), np.arange(width)] = np.sqrt(squares)
        return triangles

    def _log_density(self, above: Floats, below: Floats, point: Floats) -> Values:
        """Return either log density, from the ratio of the scale's factor and the `point`'s."""
        if point.shape[-1] != self.dimension:
            raise InputError(f"The matrices must be {self.dimension} x {self.dimension}.")
        trace = squared_norms(above @ invert_upper(below)).sum(axis=-1)
        powers = self.df * (log_determinant(above) - log_determinant(below))
        half = self.df / 2
        constant = special.multigammaln(half, self.dimension) + half * self.dimension * math.log(2)
        return powers - (self.dimension + 1) * log_determinant(point) - trace / 2 - constant

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dimension} x {self.dimension} matrices, df {self.df:g}>"


class Wishart(_MatrixDistribution):
    """The cross-products of `df` rows from N(0, `scale`)."""

    def mean(self) -> Floats:
        """Return df · scale."""
        return self.df * self.scale

    def mode(self) -> Floats:
        """Return (df - p - 1) · scale, for `df` of at least p + 1."""
        if self.df < self.dimension + 1:
            raise UndefinedError(f"A Wishart has a mode only where df is at least {self.dimension + 1}.")
        return (self.df - self.dimension - 1) * self.scale

    def marginal(self, indices: Any) -> Self:
        """Return the distribution of the block at `indices`."""
        return self.from_factor(self.df, self.factor[:, positions_in(self.dimension, indices)])

    def logpdf(self, matrices: ArrayLike) -> Values:
        point = factor_of("matrix", matrices)
        return self._log_density(point, self.factor, point)

    def factors(self, size: Size = None, rng: Seed = None) -> Floats:
        return self._bartlett(self.df - np.arange(float(self.dimension)), size, rng) @ self.factor


class InverseWishart(_MatrixDistribution):
    """The inverse of a Wishart(`df`, `scale`⁻¹) matrix. Hoff writes the same law with `scale` inverted."""

    def mean(self) -> Floats:
        """Return scale / (df - p - 1). For `df` up to p + 1 variances are infinite, and covariances NaN."""
        if self.df > self.dimension + 1:
            return self.scale / (self.df - self.dimension - 1)
        return np.where(np.eye(self.dimension) > 0, np.inf, np.nan)

    def mode(self) -> Floats:
        """Return scale / (df + p + 1)."""
        return self.scale / (self.df + self.dimension + 1)

    def marginal(self, indices: Any) -> Self:
        """Return the distribution of the block at `indices`."""
        chosen = positions_in(self.dimension, indices)
        return self.from_factor(self.df - self.dimension + len(chosen), self.factor[:, chosen])

    def logpdf(self, matrices: ArrayLike) -> Values:
        point = factor_of("matrix", matrices)
        return self._log_density(self.factor, point, point)

    def factors(self, size: Size = None, rng: Seed = None) -> Floats:
        dfs = self.df - np.arange(float(self.dimension))[::-1]
        return invert_upper(self._bartlett(dfs, size, rng)) @ self.factor
