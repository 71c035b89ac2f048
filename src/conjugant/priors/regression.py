"""Priors for regression coefficients, in the user's own units.

`mean` is a number, an array in coefficient order, or a mapping by name. `cov` is a number (that variance
for each, independently), variances as an array or by name, or a matrix.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjugant.errors import PriorError, listing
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
    """Coefficients ~ N(mean, cov), with normal noise of a known sd. Other families need no `noise_sd`."""

    noise_sd: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise_sd is not None:
            self._set(noise_sd=positive("noise_sd", self.noise_sd))

    @classmethod
    def isotropic(cls, weight_precision: float, noise_precision: float) -> Self:
        """Return the prior of ridge regression, whose penalty is the ratio of these two precisions."""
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


@dataclass(frozen=True, eq=False, repr=False)
class Semiconjugate(_NormalCoefficients):
    """Coefficients ~ N(mean, cov), in their own units, independent of noise precision ~ Gamma(shape, rate).

    With `flat_elsewhere`, as `on` sets it, coefficients that are not named have a flat prior.
    """

    shape: float
    rate: float
    flat_elsewhere: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(flat_elsewhere=bool(self.flat_elsewhere) or None)
        if self.flat_elsewhere and not (isinstance(self.mean, Mapping) and self.mean):
            raise PriorError("With flat_elsewhere, the prior's mean must name at least one coefficient.")
        if not (self.flat_elsewhere and self.shape == 0 and self.rate == 0):
            self._set(shape=positive("shape", self.shape), rate=positive("rate", self.rate))

    @classmethod
    def on(cls, beliefs: Mapping[str, tuple[float, float]]) -> Self:
        """Return a prior with a (mean, sd) for some coefficients by name.

        The rest, and the noise, keep the reference prior.
        """
        pairs = numbers("beliefs", beliefs, 2)
        if not isinstance(pairs, Mapping) or any(np.shape(pair) != (2,) for pair in pairs.values()):
            raise PriorError("Give each coefficient its mean and sd, as in {'price': (-2, 0.5)}.")
        variances = {name: positive(f"sd for {name}", sd) ** 2 for name, (_, sd) in pairs.items()}
        return cls({name: mean for name, (mean, _) in pairs.items()}, variances, 0.0, 0.0, True)

    def __repr__(self) -> str:
        by_name = self.flat_elsewhere and self.shape == 0 and isinstance(self.cov, Mapping)
        if not (by_name and all(isinstance(self.cov.get(name), float) for name in self.mean)):
            return super().__repr__()
        pairs = [f"{name!r}: ({mean:.6g}, {self.cov[name] ** 0.5:.6g})" for name, mean in self.mean.items()]
        return f"Semiconjugate.on({{{listing(pairs)}}})"
