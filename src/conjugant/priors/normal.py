"""Priors for a multivariate normal's mean and covariance, in the user's own units.

`mean` is a number, an array in column order, or a mapping by name. A matrix is a number (that variance for
each column, independently), variances as an array or by name, a full matrix, or a labelled frame.

The covariance's prior is inverse Wishart with `df` degrees of freedom, and one of: its `scale`, as in
`scipy.stats.invwishart`; `cov_mean`, a guess that is to be its mean; `cov_mode`, one to be its mode.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conjugant.distributions.factors import factor_of
from conjugant.errors import PriorError
from conjugant.priors.base import Prior, Reference, numbers, positive
from conjugant.priors.by_name import check_covariance, covariance_for, vector_for
from conjugant.priors.learned import Shrinkage
from conjugant.support.arrays import Floats

_SCALES = ("scale", "cov_mean", "cov_mode")


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The covariance is IW(`df`, factorᵀ factor), or is that matrix itself where `df` is infinite.

    The mean is normal about `mean` (p,): with covariance mean_factorᵀ mean_factor if that is given, and
    otherwise with the rows' covariance over `weight`, which is 0 for a flat prior and infinite for a known
    mean. `learns_ridge` adds Huang and Wand's diagonal to the scale.
    """

    mean: Floats
    weight: float
    df: float
    factor: Floats
    mean_factor: Floats | None = None
    learns_ridge: bool = False

    @property
    def known_mean(self) -> bool:
        """Whether the mean is fixed."""
        return math.isinf(self.weight)

    @property
    def known_covariance(self) -> bool:
        """Whether the covariance is fixed."""
        return math.isinf(self.df)

    @property
    def conjugate(self) -> bool:
        """Whether complete rows give a closed form."""
        return not self.learns_ridge and (self.mean_factor is None or self.known_covariance)

    def in_units(self, centre: Floats, unit: Floats) -> "Beliefs":
        """Return the same beliefs about (values - centre) / unit. A flat prior stays centred on zero."""
        flat = self.mean_factor is None and not self.weight
        return replace(
            self,
            mean=self.mean if flat else (self.mean - centre) / unit,
            factor=self.factor / unit,
            mean_factor=None if self.mean_factor is None else self.mean_factor / unit,
        )


def require_normal_prior(prior: object) -> None:
    """Refuse a prior of another family, before the data are read."""
    kinds = Reference, Shrinkage, _NormalPrior
    if not isinstance(prior, kinds):
        shown = f"Write {prior.__name__}(...)" if isinstance(prior, type) else f"{prior!r} will not do"
        choices = ", ".join(name for name, kind in Prior.kinds.items() if issubclass(kind, kinds))
        raise PriorError(
            f"{shown}: a multivariate normal's prior is one of {choices}, from conjugant.priors."
        )


def beliefs_of(prior: Prior, names: Sequence[str]) -> Beliefs:
    """Return a prior lined up with the columns."""
    require_normal_prior(prior)
    if isinstance(prior, _NormalPrior):
        return prior.beliefs(names)
    # Integrating out a flat mean takes one degree of freedom, from 0 or from Huang and Wand's p + 1.
    width, learns = len(names), isinstance(prior, Shrinkage)
    return Beliefs(np.zeros(width), 0.0, width if learns else -1.0, np.zeros((width, width)), None, learns)


@dataclass(frozen=True, eq=False, repr=False)
class _NormalPrior(Prior):
    """A new prior is a subclass with its fields and its `beliefs`."""

    mean: Any

    def __post_init__(self) -> None:
        given = {
            name: value for name, value in vars(self).items() if value is not None or name not in _SCALES
        }
        if "df" in given and sum(name in given for name in _SCALES) != 1:
            raise PriorError(f"{type(self).__name__} needs exactly one of scale, cov_mean and cov_mode.")
        for name, value in given.items():
            if name in ("df", "weight"):
                self._set(**{name: positive(name, value)})
            elif name == "mean":
                self._set(mean=numbers(name, value, 1))
            else:
                self._set(**{name: numbers(name, value, 2)})
                check_covariance(name, getattr(self, name))

    def beliefs(self, names: Sequence[str]) -> Beliefs:
        """Return the prior for these columns, in the one form that the closed forms and the sampler take."""
        raise NotImplementedError

    def _mean(self, names: Sequence[str]) -> Floats:
        return vector_for("mean", self.mean, names)

    def _factor(self, field: str, names: Sequence[str]) -> Floats:
        """Return the triangular factor (p, p) of one of the prior's matrices."""
        matrix = covariance_for(field, getattr(self, field), names)
        return factor_of(field, np.diag(matrix) if matrix.ndim == 1 else matrix)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _WishartPrior(_NormalPrior):
    """A prior under which the covariance is unknown. A subclass has the fields `df` and `scale`."""

    cov_mean: Any = None
    cov_mode: Any = None

    def _scale_factor(self, names: Sequence[str]) -> Floats:
        """Return the factor (p, p) of the inverse Wishart's scale matrix, however it was given."""
        values, width = vars(self), len(names)
        df, field = values["df"], next(name for name in _SCALES if values[name] is not None)
        least = width + 1 if field == "cov_mean" else width - 1
        if not df > least:
            purpose = "to have a mean" if field == "cov_mean" else "to be proper"
            raise PriorError(
                f"With {width} columns the prior's df must exceed {least} for it {purpose}; it is {df:g}. "
                f"{width + 2} is the usual loose choice."
            )
        multiple = {"scale": 1.0, "cov_mean": df - width - 1, "cov_mode": df + width + 1}[field]
        return math.sqrt(multiple) * self._factor(field, names)


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseWishart(_WishartPrior):
    """Covariance ~ IW(df, scale), and the mean ~ N(mean, covariance / weight): `weight` rows' worth."""

    weight: float
    df: float
    scale: Any = None

    def beliefs(self, names: Sequence[str]) -> Beliefs:
        return Beliefs(self._mean(names), self.weight, self.df, self._scale_factor(names))


@dataclass(frozen=True, eq=False, repr=False)
class SemiconjugateNormal(_WishartPrior):
    """The mean ~ N(mean, mean_cov), independently of the covariance ~ IW(df, scale)."""

    mean_cov: Any
    df: float
    scale: Any = None

    def beliefs(self, names: Sequence[str]) -> Beliefs:
        mean, mean_factor = self._mean(names), self._factor("mean_cov", names)
        return Beliefs(mean, 0.0, self.df, self._scale_factor(names), mean_factor)


@dataclass(frozen=True, eq=False, repr=False)
class KnownCovariance(_NormalPrior):
    """The mean ~ N(mean, mean_cov), for rows whose covariance is known to be `cov`."""

    mean_cov: Any
    cov: Any

    def beliefs(self, names: Sequence[str]) -> Beliefs:
        mean, mean_factor = self._mean(names), self._factor("mean_cov", names)
        return Beliefs(mean, 0.0, math.inf, self._factor("cov", names), mean_factor)


@dataclass(frozen=True, eq=False, repr=False)
class KnownMean(_WishartPrior):
    """Covariance ~ IW(df, scale), for rows whose mean is known to be `mean`."""

    df: float
    scale: Any = None

    def beliefs(self, names: Sequence[str]) -> Beliefs:
        return Beliefs(self._mean(names), math.inf, self.df, self._scale_factor(names))
