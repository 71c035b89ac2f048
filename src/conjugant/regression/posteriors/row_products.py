"""Many rows' features times the posterior's directions, a block at a time on all cores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from conjugant.linalg import squared_norms, triangular_factor
from conjugant.regression.terms import FactorFeatures, Features
from conjugant.statistics import Rows, is_large_and_narrow
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

_BLOCK_CELLS = 2**17
_TASK_ROWS = 2**16
_TASK_CELLS = 2**21
_CELL_TABLE_CELLS = 2**21


class Projection(NamedTuple):
    """The `location` and `leverage` (m,) of linear combinations, which are NaN where not identified.

    A leverage is a squared scale, in units of the noise's.
    """

    location: Floats
    leverage: Floats


def project(combined: Floats, root_width: int) -> Projection:
    """Return the projection, from combinations (..., 1 + root_width + k) of [coefficients, root, null]."""
    location, leverage = combined[..., 0], squared_norms(combined[..., 1 : 1 + root_width])
    if combined.shape[-1] == 1 + root_width:
        return Projection(location, leverage)
    with np.errstate(over="ignore"):
        identified = squared_norms(combined[..., 1 + root_width :]) <= leverage
    return Projection(np.where(identified, location, np.nan), np.where(identified, leverage, np.nan))


@dataclass(frozen=True)
class RowProducts:
    """A row's product is [1, its dense features less their origin] times `dense`, plus its `factors` times
    `table`. The columns of both are [coefficients, root, null], and `root_width` of them are the root."""

    rows: Rows
    dense: Floats
    factors: FactorFeatures | None
    table: Floats
    root_width: int

    @classmethod
    def of(cls, features: Features, directions: Floats, origin: Floats, root_width: int) -> "RowProducts":
        """Return the products for `directions` (p, w) that apply to the features less `origin` (p,)."""
        elsewhere = origin.copy()
        elsewhere[features.positions] = 0
        constant = features.intercept * directions[0] - elsewhere @ directions
        dense = np.vstack([constant, directions[features.positions]])
        table = np.vstack([directions, np.zeros_like(constant)]) if features.factors else directions
        rows = Rows(features.parts, origin=origin[features.positions])
        return cls(rows, dense, features.factors, table, root_width)

    def each_task(self, work: Callable[[slice], None], most: int) -> None:
        """Call `work` on runs of at most `most` rows, from several threads."""

        def quietly(task: slice) -> None:
            with np.errstate(all="ignore"):
                work(task)

        size = min(most, _TASK_ROWS, max(_TASK_CELLS // self.dense.shape[1], 256))
        in_threads(quietly, spans(0, self.rows.count, size))

    def combined(self, span: slice) -> Floats:
        """Return the products (rows, w) of some rows."""
        block = self.rows.dense(span)
        if self.factors is None:
            # Laid out by column, where the rows' norms are quickest to take.
            return (self.dense.T @ block.T).T
        combined = self.factors.times(self.table, span)
        combined += block @ self.dense
        return combined

    def projector(self) -> Callable[[slice], Projection]:
        """Return a function that gives `project` of a run of rows' products, without making them all."""
        if self.factors:
            return self._narrowed(self.factors)._project
        matrix, *others = self.rows.parts
        if others or self.dense.shape[1] > 1 + self.root_width or not is_large_and_narrow(matrix):
            return self._project
        from conjugant.statistics.compiled import products_and_norms, read_only_view

        triangle = np.vstack([self.dense[:, 0], triangular_factor(self.dense[:, 1:].T)])
        return lambda task: Projection(
            *products_and_norms(read_only_view(matrix[task]), self.rows.origin, triangle)
        )

    def _project(self, task: slice) -> Projection:
        location, leverage = np.empty((2, task.stop - task.start))
        for span in spans(task.start, task.stop, max(_BLOCK_CELLS // self.dense.shape[1], 256)):
            place = slice(span.start - task.start, span.stop - task.start)
            location[place], leverage[place] = project(self.combined(span), self.root_width)
        return Projection(location, leverage)

    def _narrowed(self, factors: FactorFeatures) -> "RowProducts":
        """Return the same projections from products whose width does not grow with the number of levels.

        Only the norms of the root's part and of the null part matter, so each can be rotated, and
        differently in each cell: first onto what the dense features reach, then onto the cell's own rest.
        """
        cells, depth, width = len(factors.positions), 1 + len(factors.slopes), self.dense.shape[1]
        if 4 * cells * depth >= self.rows.count or 2 * (len(self.dense) + depth) > width:
            return self
        parts = [slice(1, 1 + self.root_width), slice(1 + self.root_width, width)]
        reached = [np.linalg.qr(self.dense[:, part].T)[0] for part in parts]
        adding = (factors.sources == np.arange(depth)[:, None]).astype(float)

        def tabulate(span: slice) -> list[Floats]:
            rows = adding @ self.table[factors.positions[span]]
            columns = [rows[..., :1]]
            for part, basis in zip(parts, reached, strict=True):
                inside = rows[..., part] @ basis
                columns += [inside, triangular_factor((rows[..., part] - inside @ basis.T).mT).mT]
            return columns

        tasks = spans(0, cells, _CELL_TABLE_CELLS // (len(factors.sources) * width) + 1)
        columns = [np.concatenate(blocks) for blocks in zip(*in_threads(tabulate, tasks), strict=True)]
        dense = [self.dense[:, :1]]
        for part, basis, rest in zip(parts, reached, columns[2::2], strict=True):
            dense += [self.dense[:, part] @ basis, np.zeros((len(self.dense), rest.shape[-1]))]
        positions = np.arange(cells * depth).reshape(cells, depth)
        return RowProducts(
            self.rows,
            np.hstack(dense),
            replace(factors, positions=positions, sources=np.arange(depth)),
            np.concatenate(columns, axis=-1).reshape(cells * depth, -1),
            dense[1].shape[1] + dense[2].shape[1],
        )
