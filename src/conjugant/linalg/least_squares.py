"""Least squares from the triangular factor of [features, response]."""

from typing import NamedTuple

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.linalg.triangular import diagonal, invert_upper, squared_norms


class Solution(NamedTuple):
    """A least-squares solution with its uncertainty.

    `coefficients` (..., p) minimise the residual, whose norm is `residual` (...). `root` (..., p, p) times
    its transpose is their covariance in units of the noise variance. The columns of `null` (..., p, k)
    are directions in which the data say nothing, scaled as if the inputs' rounding were all that pinned
    them down: c·w is identified when ‖c·null‖ does not exceed ‖c·root‖. `rank` is (...).
    """

    coefficients: Floats
    root: Floats
    null: Floats
    residual: Floats
    rank: Integers


def solve_full_rank(factor: Floats) -> Solution:
    """Solve from a factor (..., p or p + 1, p + 1) whose features are known to be independent."""
    width = factor.shape[-1] - 1
    features = factor[..., :width, :width]
    return Solution(
        coefficients=np.asarray(np.linalg.solve(features, factor[..., :width, width:])[..., 0]),
        root=invert_upper(features),
        null=np.zeros((*factor.shape[:-2], width, 0)),
        residual=np.abs(factor[..., width:, width]).sum(axis=-1),
        rank=np.full(factor.shape[:-2], width),
    )


def solve_identified(factor: Floats, rounding: Floats) -> Solution:
    """Solve for what a factor (..., r, p + 1) identifies.

    `rounding` (..., p) is the norm of the error that each feature may carry. A combination of features
    counts as zero when it is no larger than its own rounding, so units and offsets play no part.
    """
    width = factor.shape[-1] - 1
    if factor.shape[-2] >= width and (np.abs(diagonal(factor)[..., :width]) > rounding).all():
        solution = solve_full_rank(factor)
        if (squared_norms(solution.root * rounding[..., None]).sum(axis=-1) < 1).all():
            return solution
    groups = factor.shape[:-2]
    solutions = [_solve_pivoted(factor[group], rounding[group]) for group in np.ndindex(groups)]
    fields = (np.stack(values) for values in zip(*solutions, strict=True))
    coefficients, root, null, residual, rank = (field.reshape(groups + field.shape[1:]) for field in fields)
    return Solution(coefficients, root, null[..., : width - rank.min()], residual, rank)


def _solve_pivoted(factor: Floats, rounding: Floats) -> Solution:
    """One group, by QR with column pivoting. `null` is padded with zeros to (p, p)."""
    from scipy.linalg import qr

    width = len(rounding)
    rotation, triangle, order = qr(factor[:, :width] / rounding, pivoting=True)
    response = rotation.T @ factor[:, width]
    rank = int((np.abs(triangle.diagonal()) > 1).sum())
    kept, dependent = order[:rank], order[rank:]
    basic = solve_full_rank(np.column_stack([triangle[:rank, :rank], response[:rank]]))

    coefficients, root, null = np.zeros(width), np.zeros((width, width)), np.zeros((width, width))
    coefficients[kept] = basic.coefficients
    root[kept, :rank] = basic.root
    null[kept, : width - rank] = -basic.root @ triangle[:rank, rank:]
    null[dependent, np.arange(width - rank)] = 1
    return Solution(
        coefficients / rounding,
        root / rounding[:, None],
        null / rounding[:, None],
        np.sqrt(squared_norms(response[rank:])),
        np.array(rank),
    )
