"""Priors for regression coefficients, in the user's own units.

`mean` is a number, an array in coefficient order, or a mapping by name. `cov` is a number (that variance
for each, independently), variances as an array or by name, or a matrix.
"""

from dataclasses import dataclass
from typing import Any, Self

from conjugant.priors.base import Prior, numbers, positive
from conjugant.priors.by_name import check_covariance


@dataclass(frozen=True, eq=False, repr=False)
class _NormalCoefficients(Prior):
    mean: Any
    cov: Any

    def __post_init__(self) -> None:
        self._set(mean=numbers("mean", self.mean, 1), cov=numbers("cov", self.cov, 2))
        check_covariance("cov", self.cov)


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(_NormalCoefficients):
    """Coefficients ~ N(mean, cov), with noise of a known standard deviation."""

    noise_sd: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(noise_sd=positive("noise_sd", self.noise_sd))

    @classmethod
    def isotropic(cls, weight_precision: float, noise_precision: float) -> Self:
        """Zero mean and one precision for all coefficients: ridge regression, with their ratio as penalty."""
        variance = 1 / positive("weight_precision", weight_precision)
        return cls(0.0, variance, positive("noise_precision", noise_precision) ** -0.5)


@dataclass(frozen=True, eq=False, repr=False)
class NormalGamma(_NormalCoefficients):
    """Noise precision ~ Gamma(shape, rate), and coefficients ~ N(mean, cov · noise variance)."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(shape=positive("shape", self.shape), rate=positive("rate", self.rate))
