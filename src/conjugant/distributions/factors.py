"""Check what users give to the multivariate distributions, and turn matrices into triangular factors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjugant.distributions.base import draw_shape, floats
from conjugant.errors import InputError
from conjugant.linalg import diagonal, triangular_factor
from conjugant.support.arrays import Floats, Integers

# Eigenvalues of the matrix itself lose as many digits as their ratio has.
_LEAST_VARIANCE_RATIO = 1e-5


def factor_of(name: str, matrix: ArrayLike) -> Floats:
    """Return upper triangular U (..., p, p) with UᵀU = `matrix`, which is judged on a unit diagonal."""
    square = np.atleast_2d(floats(name, matrix, None))
    if square.shape[-1] != square.shape[-2] or not square.size or not np.isfinite(square).all():
        raise InputError(f"The {name} must be a square matrix of finite numbers.")
    if (diagonal(square) > 0).all():
        sds = np.sqrt(diagonal(square))[..., None, :]
        scaled = square / sds / sds.mT
        if np.abs(scaled - scaled.mT).max() > 1e-7:
            raise InputError(f"The {name} must be symmetric.")
        try:
            return np.asarray(np.linalg.cholesky((scaled + scaled.mT) / 2, upper=True) * sds)
        except np.linalg.LinAlgError:
            pass
    raise InputError(f"The {name} must be positive definite.")


def square_factor(root: ArrayLike) -> Floats:
    """Return the triangular factor (p, p), with a positive diagonal, of a `root` (r, p) of full rank."""
    rows = floats("factor", root)
    if rows.ndim == 2 and len(rows) >= rows.shape[1] > 0 and np.isfinite(rows).all():
        factor = triangular_factor(rows)
        if diagonal(factor).all():
            return np.asarray(factor * np.sign(diagonal(factor))[:, None])
    raise InputError("The factor must be a matrix of finite numbers whose columns are independent.")


def positions_in(width: int, indices: Any) -> Integers:
    """Return distinct positions among `width` columns. Negative ones count from the end."""
    chosen = np.atleast_1d(indices) if floats("indices", indices).size else np.empty(0)
    if chosen.ndim == 1 and chosen.dtype.kind in "iu" and ((-width <= chosen) & (chosen < width)).all():
        positions: Integers = chosen.astype(np.intp) % width
        if len(set(positions)) == len(positions):
            return positions
    raise InputError(f"Columns are chosen by distinct whole numbers from 0 to {width - 1}, not {indices!r}.")


def shape_of(size: Any, width: int) -> tuple[int, ...]:
    """Return the checked shape of `size` draws, each of `width` numbers."""
    # A tuple that ended in `width` would be taken to span it.
    lengths: Any = list(size) if isinstance(size, tuple) else size
    return draw_shape(lengths, (width,))[:-1]


def principal_axes(factor: Floats) -> tuple[Floats, Floats]:
    """Return the lengths (..., p) and the unit directions (..., p, p) of the axes of factorᵀ factor.

    The longest comes first, and each direction is a row. Each direction's largest entry is positive.
    """
    variances, vectors = np.linalg.eigh(factor.mT @ factor)
    if (variances[..., 0] > _LEAST_VARIANCE_RATIO * variances[..., -1]).all():
        lengths, directions = np.sqrt(variances[..., ::-1]), vectors.mT[..., ::-1, :]
    else:
        # With the widest columns first, the SVD keeps the digits of axes far shorter than the longest.
        order = np.argsort(-np.abs(factor).reshape(-1, factor.shape[-1]).max(axis=0), kind="stable")
        _, lengths, directions = np.linalg.svd(triangular_factor(factor[..., order]))
        directions = directions[..., np.argsort(order)]
    largest = np.take_along_axis(directions, np.abs(directions).argmax(axis=-1)[..., None], axis=-1)
    return np.asarray(lengths), directions * np.sign(largest)
