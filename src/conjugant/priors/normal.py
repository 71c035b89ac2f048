"""Priors for a multivariate normal's mean and covariance, in the user's own units.

`mean` is a number, an array in column order, or a mapping by name. A matrix is a number (that variance for
each column, independently), variances as an array or by name, a full matrix, or a labelled frame.

The covariance's prior is inverse Wishart with `df` degrees of freedom, and one of: its `scale`, as in
`scipy.stats.invwishart`; `cov_mean`, a guess that is to be its mean; `cov_mode`, one to be its mode.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from conjugant.arrays import Floats
from conjugant.errors import PriorError
from conjugant.priors.base import Prior, numbers, positive
from conjugant.priors.by_name import check_covariance, covariance_for

_SCALES = ("scale", "cov_mean", "cov_mode")


def matrix_for(field: str, value: Any, names: Sequence[str]) -> Floats:
    """A prior's matrix (p, p) for these columns."""
    matrix = covariance_for(field, value, names)
    return np.diag(matrix) if matrix.ndim == 1 else matrix


@dataclass(frozen=True, eq=False, repr=False)
class _NormalPrior(Prior):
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

    def scale_for(self, names: Sequence[str]) -> Floats:
        """The inverse Wishart's scale matrix (p, p) for these columns, however it was given."""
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
        return np.asarray(multiple * matrix_for(field, values[field], names))


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseWishart(_NormalPrior):
    """Covariance ~ IW(df, scale), and the mean ~ N(mean, covariance / weight): `weight` rows' worth."""

    weight: float
    df: float
    scale: Any = None
    _: KW_ONLY
    cov_mean: Any = None
    cov_mode: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class SemiconjugateNormal(_NormalPrior):
    """The mean ~ N(mean, mean_cov), independently of the covariance ~ IW(df, scale)."""

    mean_cov: Any
    df: float
    scale: Any = None
    _: KW_ONLY
    cov_mean: Any = None
    cov_mode: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class KnownCovariance(_NormalPrior):
    """The mean ~ N(mean, mean_cov), for rows whose covariance is known to be `cov`."""

    mean_cov: Any
    cov: Any


@dataclass(frozen=True, eq=False, repr=False)
class KnownMean(_NormalPrior):
    """Covariance ~ IW(df, scale), for rows whose mean is known to be `mean`."""

    df: float
    scale: Any = None
    _: KW_ONLY
    cov_mean: Any = None
    cov_mode: Any = None
