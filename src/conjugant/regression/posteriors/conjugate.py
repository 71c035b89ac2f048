"""The conjugate posterior: Student t, or normal where the noise is known."""

from functools import cached_property
from typing import Any

import numpy as np

from conjugant.distributions import Distribution, NoiseScale, StudentT
from conjugant.linalg import triangular_factor
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.protocol import Draws
from conjugant.regression.posteriors.row_products import Projection
from conjugant.support.arrays import Floats, read_only


class ConjugatePosterior(LinearPosterior):
    """Coefficients ~ t(df), centred on the solution, with the scale matrix `scale² · root rootᵀ`.

    `df` (...) is infinite where the noise sd is known to be `scale` (...).
    """

    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        scale, df = (array[..., None] if array.ndim else array for array in (self.scale, self.df))
        return StudentT(projection.location, np.sqrt(scale**2 * (projection.leverage + noise) + extra), df)

    def _draw(self, combined: Floats, n: int, generator: np.random.Generator, rest: Any = 0.0) -> Draws:
        root = combined[:, 1 : 1 + self.root_width].T
        # A few combinations of many coefficients need only a few normal draws each.
        root = triangular_factor(root) if 0 < root.shape[1] < root.shape[0] else root
        noise = self.noise_sd.rvs(n, generator)
        values = (noise[:, None] * generator.standard_normal((n, len(root)))) @ root
        values += combined[:, 0] + noise[:, None] * rest if np.ndim(rest) else combined[:, 0]
        return Draws(values, noise)

    @cached_property
    def noise_sd(self) -> Distribution:
        if self.known_noise or not (self.scale > 0).any():
            return StudentT(self.scale, 0.0, np.inf)
        return NoiseScale(np.where(self.df > 0, self.shape, np.nan), self.rate)

    @cached_property
    def cov(self) -> Floats:
        """The coefficients' covariance (..., p, p), with the noise integrated out."""
        products, variance = self._root_products(), np.asarray(StudentT(0.0, self.scale, self.df).var())
        known = self.identified[..., None] & self.identified[..., None, :]
        with np.errstate(invalid="ignore"):
            return read_only(np.where(known, variance[..., None, None] * products, np.nan))

    @property
    def shape(self) -> Any:
        """The shape of the noise precision's Gamma distribution. None where the noise is known."""
        return None if self.known_noise else self.df[()] / 2

    @property
    def rate(self) -> Any:
        """The rate of the noise precision's Gamma distribution. None where `shape` is."""
        return None if self.known_noise else self.shape * np.where(self.df > 0, self.scale, 0.0) ** 2

    def __repr__(self) -> str:
        family = "normal" if self.known_noise else f"Student t, df {np.min(self.df):g}"
        return f"<Posterior of {self.problem.layout.width} coefficients: {family}>"
