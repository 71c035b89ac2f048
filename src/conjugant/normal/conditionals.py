"""The normal distribution of each row's missing cells given its observed ones, for many draws at once."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from conjugant.arrays import Booleans, Floats, Integers
from conjugant.linalg import invert_upper
from conjugant.normal.draws import Draws
from conjugant.normal.statistics import group_rows
from conjugant.parallel import in_threads, spans

Result = TypeVar("Result")

_BLOCK_CELLS = 2**19


class Block(NamedTuple):
    """r `rows` that each lack m `columns` (r, m).

    Under each of D draws those cells are `mean` (D, r, m) plus `root` (D, r, m, m) times standard normals.
    `whitened` (D, r, p) has the squared Mahalanobis distance of the observed cells as its sum of squares.
    """

    rows: Integers
    columns: Integers
    mean: Floats
    root: Floats
    whitened: Floats


def conditionals(values: Floats, draws: Draws, work: Callable[[Block], Result]) -> list[Result]:
    """`work` on blocks that cover the rows of `values` (n, p) with holes. The factors are triangular."""
    missing, inverse = np.isnan(values), invert_upper(draws.factor)
    order, starts = group_rows(missing)
    patterns = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    lacking = missing[order[starts]].sum(axis=1)[patterns]

    def block(chosen: Integers) -> Result:
        rows = order[chosen]
        _, first, which = np.unique(patterns[chosen], return_index=True, return_inverse=True)
        columns = np.nonzero(missing[rows[first]])[1].reshape(len(first), -1)
        # The missing cells that bring the whitened row nearest to zero: least squares, once for each pattern.
        basis, triangle = _orthogonalised(inverse[:, columns])
        basis, root = basis[:, which], invert_upper(triangle)[:, which]
        whitened = np.where(missing[rows], 0.0, values[rows] - draws.mean[:, None]) @ inverse
        along = np.einsum("drmp,drp->drm", basis, whitened)
        whitened -= np.einsum("drmp,drm->drp", basis, along)
        mean = draws.mean[:, columns[which]] - np.einsum("drmk,drk->drm", root, along)
        return work(Block(rows, columns[which], mean, root, whitened))

    tasks = []
    for count in np.unique(lacking[lacking > 0]):
        alike = np.flatnonzero(lacking == count)
        tasks += [alike[span] for span in spans(0, len(alike), _BLOCK_CELLS // (draws.mean.size * count) + 1)]
    return in_threads(block, tasks)


def _orthogonalised(vectors: Floats) -> tuple[Floats, Floats]:
    """Orthonormal rows Q (..., m, p) and upper triangular R (..., m, m), with `vectors` = RᵀQ."""
    basis, triangle = np.linalg.qr(vectors.mT)
    return np.ascontiguousarray(basis.mT), np.asarray(triangle)


def slots_of(missing: Booleans) -> Integers:
    """Each hole's number (n, p), counting along the rows."""
    return np.cumsum(missing).reshape(missing.shape) - 1
