"""Line a prior's values up with a model's coefficients or columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conjugant.distributions.factors import factor_of
from conjugant.errors import InputError, PriorError, listing
from conjugant.linalg import diagonal, invert_upper
from conjugant.support.arrays import Floats


def vector_for(field: str, value: Any, names: Sequence[str]) -> Floats:
    """Return one number for each name (p,), from a scalar, an array in order, or a mapping."""
    if isinstance(value, Mapping):
        if absent := [name for name in names if name not in value]:
            spare = [name for name in value if name not in names]
            hint = f" It does name {listing(spare)}, which the model lacks." if spare else ""
            raise PriorError(f"The prior's {field} says nothing about {listing(absent)}.{hint}")
        return np.array([value[name] for name in names], dtype=float)
    if np.ndim(value) and len(value) != len(names):
        raise PriorError(
            f"The prior's {field} has {len(value)} entries, and the model needs {len(names)}: "
            f"{listing(names)}."
        )
    return np.full(len(names), value, dtype=float)


def covariance_for(field: str, value: Any, names: Sequence[str]) -> Floats:
    """Return variances (p,) or a matrix (p, p), from a scalar, an array, or a mapping by name."""
    if isinstance(value, Mapping) and _is_nested(value):
        vector_for(field, dict.fromkeys(value, 0.0), names)
        return np.array([vector_for(f"{field} for {name}", value[name], names) for name in names])
    if not isinstance(value, Mapping) and np.ndim(value) == 2:
        vector_for(field, value[0], names)
        return np.asarray(value)
    return vector_for(field, value, names)


def check_covariance(field: str, value: Any) -> None:
    """Refuse anything that `covariance_for` could not turn into a positive definite matrix."""
    if isinstance(value, Mapping):
        if any(isinstance(entry, np.ndarray) for entry in value.values()):
            raise PriorError(
                f"The prior's {field} must map each name to a variance, or to covariances by name."
            )
        value = covariance_for(field, value, list(value))
    whitening(field, np.atleast_1d(value))


def whitening(field: str, covariance: Floats) -> Floats:
    """Return upper triangular W (p, p) with WᵀW the inverse of `covariance`; or 1/sd (p,) for variances."""
    variances = covariance if covariance.ndim == 1 else diagonal(covariance)
    if not (variances > 0).all():
        raise PriorError(f"The prior's {field} must hold positive variances.")
    if covariance.ndim == 1:
        return 1 / np.sqrt(variances)
    try:
        # Cholesky from the last row up gives the upper triangular U with UUᵀ = covariance.
        return invert_upper(factor_of(f"prior's {field}", covariance[::-1, ::-1]).T[::-1, ::-1])
    except InputError as error:
        raise PriorError(str(error)) from None


def _is_nested(value: Mapping[str, Any]) -> bool:
    nested = [isinstance(entry, Mapping) for entry in value.values()]
    if any(nested) and not all(nested):
        raise PriorError("A covariance by name must give all variances, or all rows of covariances.")
    return any(nested)
