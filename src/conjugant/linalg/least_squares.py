"""Least squares from the triangular factor of [features, response]."""

from typing import NamedTuple

import numpy as np

from conjugant.linalg.triangular import diagonal, invert_upper, squared_norms
from conjugant.support.arrays import Booleans, Floats, Integers

_SKETCH_WIDTH = 32


class Solution(NamedTuple):
    """A least-squares solution with its uncertainty.

    `coefficients` (..., p) minimise the residual, whose norm is `residual` (...). `root` (..., p, r) times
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
    features, response = factor[..., :width, :width], factor[..., :width, width:]
    root = invert_upper(features)
    coefficients = root @ response
    # One step of refinement gives the digits of back substitution.
    coefficients = (coefficients + root @ (response - features @ coefficients))[..., 0]
    return Solution(
        coefficients=coefficients,
        root=root,
        null=np.zeros((*factor.shape[:-2], width, 0)),
        residual=np.abs(factor[..., width:, width]).sum(axis=-1),
        rank=np.full(factor.shape[:-2], width),
    )


def is_wide(rows: int, width: int) -> bool:
    """Return whether a problem has so many more columns than rows that no square matrix should be made."""
    return width > max(2 * rows, rows + 2 * _SKETCH_WIDTH)


def solve_identified(factor: Floats, rounding: Floats) -> Solution:
    """Solve for what a factor (..., r, p + 1) identifies.

    `rounding` (..., p) is the norm of the error that each feature may carry. A combination of features
    counts as zero when it is no larger than its own rounding, so units and offsets play no part.
    """
    *groups, height, width = *factor.shape[:-1], factor.shape[-1] - 1
    if not groups and is_wide(height, width):
        return _solve_wide(factor, rounding)
    if height < width:
        factor = np.pad(factor, [*((0, 0) for _ in groups), (0, width - height), (0, 0)])
    sound = np.asarray((np.abs(diagonal(factor)[..., :width]) > rounding).all(axis=-1))
    if not (count := np.count_nonzero(sound)):
        return _solve_pivoted(factor, rounding)
    solution = solve_full_rank(
        factor if count == sound.size else _standing_in(factor, sound[..., None, None])
    )
    scaled = solution.root * rounding[..., None]
    doubtful = ~(sound & (np.einsum("...ij,...ij->...", scaled, scaled) < 1))
    if not np.count_nonzero(doubtful):
        return solution
    if doubtful.all():
        return _solve_pivoted(factor, rounding)
    redone = _solve_pivoted(factor[doubtful], rounding[doubtful])
    solution = solution._replace(null=np.zeros((*groups, *redone.null.shape[-2:])))
    for field, part in zip(solution, redone, strict=True):
        field[doubtful] = part
    return solution


def _solve_wide(factor: Floats, rounding: Floats) -> Solution:
    """Solve a factor (r, p + 1) with far more features than rows, at a cost of r² p.

    The null directions are too many to list. Only a combination's length along them is ever asked for, and
    a few fixed random mixtures of them give that to a third, where the two verdicts lie many digits apart.
    """
    width = len(rounding)
    triangle, order = _pivot_one(np.column_stack([factor[:, :width] / rounding, factor[:, width]]))
    rank = int((np.abs(diagonal(triangle)) > 1).sum())
    basic = solve_full_rank(triangle[:rank, [*range(rank), width]])
    mixtures = np.random.default_rng(0).standard_normal((width - rank, _SKETCH_WIDTH)) / _SKETCH_WIDTH**0.5
    directions = np.zeros((width, 1 + rank + _SKETCH_WIDTH))
    made_up = -basic.root @ (triangle[:rank, rank:width] @ mixtures)
    directions[order[:rank]] = np.column_stack([basic.coefficients, basic.root, made_up])
    directions[order[rank:], 1 + rank :] = mixtures
    coefficients, root, null = np.split(directions / rounding[:, None], [1, 1 + rank], axis=1)
    return Solution(
        coefficients[:, 0], root, null, np.sqrt(squared_norms(triangle[rank:, width])), basic.rank
    )


def _standing_in(factor: Floats, kept: Booleans) -> Floats:
    """Return the identity in place of what is not `kept`, so that every group can be solved."""
    return np.where(kept, factor, np.eye(*factor.shape[-2:]))


def _solve_pivoted(factor: Floats, rounding: Floats) -> Solution:
    """Solve by QR with column pivoting, in units of each feature's rounding. `factor` has at least p rows."""
    width = rounding.shape[-1]
    scaled = np.concatenate([factor[..., :width] / rounding[..., None, :], factor[..., width:]], axis=-1)
    triangle, order = _pivot_one(scaled) if factor.ndim == 2 else _pivot_together(scaled)
    rank = np.asarray((np.abs(diagonal(triangle)[..., :width]) > 1).sum(axis=-1))
    kept = np.arange(triangle.shape[-2]) < rank[..., None]
    rows, columns = kept[..., :width, None], kept[..., None, :width]
    top = np.where(rows, triangle[..., :width, :], 0.0)
    basic = solve_full_rank(
        np.concatenate([_standing_in(top[..., :width], columns), top[..., width:]], axis=-1)
    )
    root, least = basic.root * columns, int(rank.min(initial=width))
    null = (np.eye(width)[:, least:] - root @ top[..., least:width]) * ~columns[..., least:]

    def unpivoted(values: Floats) -> Floats:
        return np.take_along_axis(values, np.argsort(order)[..., None], axis=-2) / rounding[..., None]

    residual = np.sqrt(squared_norms(np.where(kept, 0.0, triangle[..., width])))
    return Solution(
        unpivoted(basic.coefficients[..., None])[..., 0], unpivoted(root), unpivoted(null), residual, rank
    )


def _pivot_one(rows: Floats) -> tuple[Floats, Integers]:
    """Return the rows (r, p + 1) after QR with pivoting among the features, and the features' order (p,)."""
    from scipy.linalg import qr

    rotation, triangle, order = qr(rows[:, :-1], pivoting=True)
    return np.column_stack([triangle, rotation.T @ rows[:, -1]]), order.astype(np.intp)


def _pivot_together(factors: Floats) -> tuple[Floats, Integers]:
    """Do as `_pivot_one` for many groups. LAPACK cannot, so each Householder step is taken on them all."""
    rows, width = factors.reshape(-1, *factors.shape[-2:]), factors.shape[-1] - 1
    every, order = np.arange(len(rows)), np.tile(np.arange(width), (len(rows), 1))
    for step in range(width):
        norms = squared_norms(rows[:, step:, step:width].mT)
        best = step + norms.argmax(axis=-1)
        rows[every, :, best], rows[:, :, step] = rows[:, :, step].copy(), rows[every, :, best]
        order[every, best], order[:, step] = order[:, step].copy(), order[every, best]
        normal = rows[:, step:, step].copy()
        normal[:, 0] += np.copysign(np.sqrt(norms.max(axis=-1)), normal[:, 0])
        length = np.sqrt(squared_norms(normal))
        normal /= np.where(length > 0, length, 1.0)[:, None]
        rest = rows[:, step:, step:]
        rest -= 2 * normal[:, :, None] * np.einsum("gr,grc->gc", normal, rest)[:, None]
        rest[:, 1:, 0] = 0
    return rows.reshape(factors.shape), order.reshape(*factors.shape[:-2], width)
