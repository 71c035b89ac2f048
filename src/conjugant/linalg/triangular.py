"""Upper triangular factors R that stand for the cross-products RᵀR."""

from collections.abc import Sequence

import numpy as np

from conjugant.support.arrays import Floats
from conjugant.support.parallel import spans

_SMALL_WIDTH = 64
# From this many matrices of up to this width, LAPACK spends longer on its calls than on their arithmetic.
_MANY_MATRICES, _TINY_WIDTH = 128, 32
_BLOCK_CELLS = 2**16
_UPPER = np.triu(np.ones((_SMALL_WIDTH, _SMALL_WIDTH), bool))


def triangular_factor(rows: Floats) -> Floats:
    """Return R (..., min(n, p), p) with the cross-products of `rows` (..., n, p), by Householder QR."""
    height, width = min(rows.shape[-2:]), rows.shape[-1]
    if width > _SMALL_WIDTH:
        return np.asarray(np.linalg.qr(rows, mode="r"))
    # NumPy spends as long on making its mask as on factoring a small matrix.
    return np.where(_UPPER[:height, :width], np.linalg.qr(rows, mode="raw")[0].mT[..., :height, :], 0.0)


def stack_factors(*blocks: Floats) -> Floats:
    """Return the triangular factor of several blocks of rows (..., n_k, p), which may differ greatly in size.

    Heavy rows go first: Householder QR then keeps the digits of the light ones.
    """
    rows = np.concatenate(blocks, axis=-2)
    order = np.argsort(-np.abs(rows).max(axis=-1, initial=0.0), axis=-1, kind="stable")
    return triangular_factor(np.take_along_axis(rows, order[..., None], axis=-2))


def diagonal(matrix: Floats) -> Floats:
    """Return the diagonal (..., p) of each matrix."""
    return matrix.diagonal(axis1=-2, axis2=-1)


def squared_norms(rows: Floats) -> Floats:
    """Return the sum of squares along the last axis."""
    norms: Floats = np.einsum("...i,...i->...", rows, rows)
    return norms


def log_determinant(factor: Floats) -> Floats:
    """Return log |det R| of square triangular factors, which is half the log determinant of RᵀR."""
    total: Floats = np.log(np.abs(diagonal(factor))).sum(axis=-1)
    return total


def invert_upper(factor: Floats) -> Floats:
    """Return R⁻¹ (..., p, p), which is a square root of the covariance (RᵀR)⁻¹.

    NumPy has no triangular routine, and SciPy's would wake a second BLAS thread pool. LU of a triangle
    never pivots, so it is back substitution; halving skips the zeros of a large one.
    """
    width = factor.shape[-1]
    if 0 < width <= _TINY_WIDTH and factor.size >= _MANY_MATRICES * width**2:
        return _invert_many(factor.reshape(-1, width, width)).reshape(factor.shape)
    if width <= _SMALL_WIDTH:
        return np.asarray(np.linalg.inv(factor))
    top, bottom = slice(width // 2), slice(width // 2, None)
    inverse = np.zeros(factor.shape)
    inverse[..., top, top] = invert_upper(factor[..., top, top])
    inverse[..., bottom, bottom] = invert_upper(factor[..., bottom, bottom])
    inverse[..., top, bottom] = (
        -inverse[..., top, top] @ factor[..., top, bottom] @ inverse[..., bottom, bottom]
    )
    return inverse


def _invert_many(factors: Floats) -> Floats:
    """Return the inverses (m, p, p) of upper triangles, with each step of back substitution across many."""
    inverses, width = np.empty(factors.shape), factors.shape[-1]
    for span in spans(0, len(factors), _BLOCK_CELLS // width**2):
        block = np.ascontiguousarray(factors[span].transpose(1, 2, 0))
        inverse = np.zeros(block.shape)
        # Like LAPACK, this lets a pivot near zero overflow, and leaves that to the caller.
        with np.errstate(all="ignore"):
            for row in reversed(range(width)):
                later = slice(row + 1, None)
                inverse[row, row] = 1
                inverse[row, later] = -np.einsum("km,kjm->jm", block[row, later], inverse[later, later])
                inverse[row, row:] /= block[row, row]
        inverses[span] = inverse.transpose(2, 0, 1)
    return inverses


def level_cholesky(products: Floats, pivots: Sequence[int], least: Floats) -> Floats:
    """Return rows (k, p, L) that have, in each of L levels, the `products` (k, p, L) of k columns with all p.

    Those k are at `pivots`. One that the earlier ones leave less than `least` (k, L), or than the rounding of
    its own squares, has a row of zeros.
    """
    rows = products.copy()
    for step, pivot in enumerate(pivots):
        rows[step] -= np.einsum("rl,rcl->cl", rows[:step, pivot], rows[:step])
        is_kept = rows[step, pivot] > np.maximum(least[step], 1e-13 * products[step, pivot])
        rows[step] /= np.sqrt(np.where(is_kept, rows[step, pivot], np.inf))
        rows[step, list(pivots[:step])] = 0
    return rows
