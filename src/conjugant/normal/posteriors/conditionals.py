"""The normal distribution of each row's missing cells given its observed ones, for many draws at once.

With holes set to a centre, a row's expected cells are those that bring it nearest to the mean, in
Mahalanobis distance. That is least squares: by QR for a pattern that many rows share, and otherwise by each
row's normal equations, unless the columns are so nearly dependent that those would lose their digits.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from conjugant.linalg import invert_upper, squared_norms
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.normal.statistics import group_rows
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans

Result = TypeVar("Result")

_BLOCK_CELLS = 2**18
_LARGEST_INFLATION = 1e8
# Very roughly in nanoseconds: a block's fixed cost, and that of one QR.
_BLOCK_WORK, _QR_WORK = 200_000, 5000


class ConditionalBlock(NamedTuple):
    """r `rows` that each lack m `columns` (r, m). `slots` (r, m) number those holes, along the table's rows.

    Under each of D draws the cells are `mean` (D, r, m) plus `root` (D, r or 1, m, m), which is upper
    triangular, times standard normals.
    """

    rows: Integers
    columns: Integers
    slots: Integers
    mean: Floats
    root: Floats


class Conditionals:
    """The distribution of the NaN cells in `values` (n, p), under D `draws` whose factors are triangular."""

    def __init__(self, values: Floats, draws: NormalDraws) -> None:
        self.values, self._means, self._centre = values, draws.mean, draws.mean[0]
        self._inverse = invert_upper(draws.factor)
        inflation = squared_norms(self._inverse) * squared_norms(draws.factor.mT)
        self._stable = inflation.max() <= _LARGEST_INFLATION

    def map(self, work: Callable[[ConditionalBlock], Result], complete: bool = False) -> list[Result]:
        """Return `work` on blocks that cover the rows with holes, and the `complete` ones too if asked."""
        missing, (draws, width) = np.isnan(self.values), self._means.shape
        order, starts = group_rows(missing)
        masks, sizes = missing[order[starts]], np.diff(starts, append=len(order))
        lacking, counts = masks.sum(axis=1), np.empty(len(order), np.intp)
        counts[order] = np.repeat(lacking, sizes)
        first_slots = np.cumsum(counts) - counts
        one_by_one = sizes * draws * lacking * (20 + 3 * lacking + lacking**2 / 2)
        shared = (one_by_one > _BLOCK_WORK + draws * _QR_WORK) | (lacking == 0)

        tasks: list[tuple[Integers, bool]] = []
        for pattern in np.flatnonzero(shared & (complete | (lacking > 0))):
            # Each block repeats the pattern's QR, so it takes enough rows to outweigh that.
            size = max(_BLOCK_CELLS // (draws * lacking[pattern] + width), 1024)
            tasks += [
                (order[span], True) for span in spans(starts[pattern], starts[pattern] + sizes[pattern], size)
            ]
        rare = order[np.repeat(~shared, sizes)]
        for count in np.unique(lacking[~shared]):
            alike, row_cells = rare[counts[rare] == count], draws * count * (count if self._stable else width)
            tasks += [
                (alike[span], False)
                for span in spans(0, len(alike), 4 * _BLOCK_CELLS // (row_cells + width) + 1)
            ]
        precision = self._precision() if self._stable and len(rare) else None

        def block(task: tuple[Integers, bool]) -> Result:
            rows, alike = task
            gaps = self.values.take(rows, axis=0)
            gaps -= self._centre
            holes = np.isnan(gaps)
            np.copyto(gaps, 0.0, where=holes)
            patterns = holes[:1] if alike else holes
            columns = (np.flatnonzero(patterns) % width).reshape(len(patterns), -1)
            if alike or precision is None:
                mean, root = self._by_rotation(gaps, columns)
            else:
                mean, root = _by_elimination(gaps, columns, *precision)
            mean += self._centre[columns]
            slots = first_slots[rows, None] + np.arange(columns.shape[1])
            return work(ConditionalBlock(rows, np.broadcast_to(columns, slots.shape), slots, mean, root))

        return in_threads(block, tasks) if missing.size * draws > _BLOCK_CELLS else list(map(block, tasks))

    def squared_distances(self, block: ConditionalBlock) -> Floats:
        """Return the squared Mahalanobis distance (D, r) of each row's observed cells, under each draw."""
        gaps, rows = self.values.take(block.rows, axis=0), np.arange(len(block.rows))[:, None]
        gaps -= self._centre
        squares = np.empty(block.mean.shape[:2])
        # Whitened rows lie along the last axis, since NumPy is slow along a short one.
        for span in spans(0, len(squares), _BLOCK_CELLS // gaps.size + 1):
            completed = np.repeat(gaps.T[None], span.stop - span.start, axis=0)
            completed[:, block.columns, rows] = block.mean[span] - self._centre[block.columns]
            completed -= (self._means[span] - self._centre)[..., None]
            whitened = self._inverse[span].mT @ completed
            squares[span] = np.einsum("dpr,dpr->dr", whitened, whitened)
        return squares

    def _precision(self) -> tuple[Floats, Floats]:
        """Return the precisions (p, p, D), and each times its mean's gap from the centre (p, D)."""
        precision = np.ascontiguousarray((self._inverse @ self._inverse.mT).transpose(1, 2, 0))
        return precision, np.einsum("ijd,dj->id", precision, self._means - self._centre)

    def _by_rotation(self, gaps: Floats, columns: Integers) -> tuple[Floats, Floats]:
        """Condition by rotation, for `columns` (1, m) that all the rows lack, or each row's own (r, m)."""
        (patterns, count), (draws, width) = columns.shape, self._means.shape
        basis, triangle = np.linalg.qr(self._inverse[:, columns].mT)
        root = invert_upper(triangle)
        slopes = (root @ basis.mT).reshape(draws, -1, width) @ self._inverse.mT
        at_centre = (slopes @ (self._means - self._centre)[..., None]).reshape(draws, patterns, count)
        slopes = slopes.reshape(draws, patterns, count, width)
        if patterns > 1:
            return at_centre - np.einsum("drmp,rp->drm", slopes, gaps), root
        mean = (slopes.reshape(-1, width) @ gaps.T).reshape(draws, count, len(gaps)).mT
        return np.subtract(at_centre, mean, out=mean), root


def _by_elimination(
    gaps: Floats, columns: Integers, precision: Floats, shift: Floats
) -> tuple[Floats, Floats]:
    """Condition all rows and draws at once by Cholesky's method. They lie last, to keep the loops long."""
    holes, count = columns.T, columns.shape[1]
    pull, order = shift[holes.ravel()], np.argsort(holes, axis=None)
    for cells in np.split(order, np.flatnonzero(np.diff(holes.flat[order])) + 1):
        pull[cells] -= gaps.take(cells % len(gaps), axis=0) @ precision[holes.flat[cells[0]]]
    factor = precision[holes[:, None], holes]
    root = np.zeros_like(factor)
    for step in range(count):
        above, row = factor[:step, step], factor[step, step:]
        row -= np.einsum("k...,kj...->j...", above, factor[:step, step:])
        root[step, step] = scale = 1 / np.sqrt(row[0])
        row *= scale
        root[:step, step] = np.einsum("ik...,k...->i...", root[:step, :step], above) * -scale
    mean = np.einsum(
        "ij...,j...->i...", root, np.einsum("ij...,i...->j...", root, pull.reshape(root.shape[1:]))
    )
    return mean.T, root.transpose(3, 2, 0, 1)
