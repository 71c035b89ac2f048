"""Rows as the kernel sees them: dense columns, and factors as integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import DataError
from conjugant.linalg import sparse_rows
from conjugant.support.arrays import Floats, Integers

# Sums of squares of anything larger could overflow.
LARGEST_VALUE = 1e140
_SAMPLE_ROWS = 31


class NotFiniteError(DataError):
    """A row with weight holds NaN, infinity or a value too large. Callers find it and say where."""


@dataclass(frozen=True)
class Cells:
    """A partition of the rows: `codes` (n,) run from 0 to `count` - 1.

    Each cell stands for one indicator column, followed by that indicator times each of the dense
    columns numbered in `slopes`.
    """

    codes: Integers
    count: int
    slopes: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        """The columns of one cell."""
        return 1 + len(self.slopes)

    @property
    def sources(self) -> list[int]:
        """The columns of a dense block that the cells' columns add up to."""
        return [0, *(slope + 1 for slope in self.slopes)]


class Rows:
    """n rows of dense columns followed by the columns of each partition, read a block at a time.

    `parts` are (n, k) arrays of any numeric type and layout, side by side; none is copied whole. A row
    whose weight is zero is absent, whatever it holds. Blocks are the working matrix
    √weight · [1, dense - origin, cells]. That leaves out the largest cell of each partition, which the
    other columns imply, so that the matrix has full rank; `restore` brings it back.
    """

    def __init__(
        self,
        parts: Sequence[NDArray[Any]],
        weights: Floats | None = None,
        cells: Sequence[Cells] = (),
        origin: Floats | None = None,
    ) -> None:
        self.parts, self.weights, self.cells = parts, weights, cells
        self.count = len(parts[0])
        self.dense_width = 1 + sum(part.shape[1] for part in parts)
        self.width = self.dense_width + sum((partition.count - 1) * partition.width for partition in cells)
        self.origin = self._typical_row() if origin is None else origin
        self._omitted = [int(np.bincount(partition.codes, weights).argmax()) for partition in cells]

    def _sample(self) -> Floats:
        """Return a few of the rows that count, with each column sorted."""
        chosen: slice | Integers = slice(None, None, self.count // _SAMPLE_ROWS + 1)
        if self.weights is not None and not self.weights[chosen].all():
            present = np.flatnonzero(self.weights)
            chosen = present[:: len(present) // _SAMPLE_ROWS + 1]
        sample = np.concatenate([part[chosen] for part in self.parts], axis=1, dtype=np.float64)
        sample.sort(axis=0)
        return sample

    def _typical_row(self) -> Floats:
        """Return the sample's medians. Being a column's own values, they shift a constant to exactly zero."""
        sample = self._sample()
        return np.array(sample[len(sample) // 2])

    def in_place(self) -> "Rows | None":
        """Return the same rows with the first part unshifted, if BLAS can read that as it stands.

        That takes columns within some 20 sds of zero, so that leaving them there costs under three digits.
        """
        matrix, width = self.parts[0], self.parts[0].shape[1]
        is_plain = matrix.dtype == np.float64 and matrix.flags.forc and matrix.flags.aligned
        if self.weights is not None or self.cells or not is_plain or 2 * width < self.dense_width:
            return None
        sample = self._sample()[:, :width]
        spread = sample[-1 - len(sample) // 10] - sample[len(sample) // 10]
        if not (np.abs(self.origin[:width]) <= 8 * spread).all():
            return None
        return Rows(self.parts, origin=np.concatenate([np.zeros(width), self.origin[width:]]))

    def values(self, chosen: Integers | slice) -> Floats:
        """Return some rows (m, p) as they stand: the dense columns, and then those of every cell."""
        dense = np.concatenate([part[chosen] for part in self.parts], axis=1, dtype=float)
        columns, count = [dense], len(dense)
        for cells in self.cells:
            block = np.zeros((count, cells.count, cells.width))
            block[np.arange(count), cells.codes[chosen]] = np.insert(dense[:, cells.slopes], 0, 1, axis=1)
            columns.append(block.reshape(count, -1))
        return np.hstack(columns) if self.cells else dense

    def kept_cells(self) -> Integers:
        """Return where the working matrix's cell columns lie among [1, values], which has every cell."""
        kept, start = [], self.dense_width
        for cells, omitted in zip(self.cells, self._omitted, strict=True):
            columns = start + np.arange(cells.count * cells.width).reshape(cells.count, -1)
            kept.append(np.delete(columns, omitted, axis=0).ravel())
            start += columns.size
        return np.concatenate(kept)

    def dense(self, span: slice, spare: Floats | None = None) -> Floats:
        """Return the dense columns of the working matrix for some rows: (rows, dense_width).

        A `spare` block of that shape is written over: in a Dask worker, each new one is fresh pages.
        """
        # The copy is fastest in the layout that most of the input has.
        by_rows = self.parts[0].shape[1] > 24 and self.parts[0].flags.c_contiguous
        # A sparse product with several entries a row reads whole rows fastest.
        by_rows = by_rows or any(cells.width > 2 for cells in self.cells)
        shape = (span.stop - span.start, self.dense_width)
        fits = spare is not None and spare.shape == shape
        block = spare if spare is not None and fits else np.empty(shape, order="C" if by_rows else "F")
        block[:, 0] = 1
        start = 0
        for part in self.parts:
            stop = start + part.shape[1]
            source, target = part[span].T, block.T[start + 1 : stop + 1]
            if not by_rows and source.strides[1] > source.itemsize:
                # A bare copy transposes several times faster than arithmetic does.
                target[...], source = source, target
            np.subtract(source, self.origin[start:stop, None], out=target)
            start = stop
        if self.weights is not None:
            weights = self.weights[span]
            block *= np.sqrt(weights)[:, None]
            if not weights.all():
                block[weights == 0] = 0
        return block

    def sparse(self, span: slice, dense: Floats) -> list[tuple[slice, Any]]:
        """Return each partition's columns in the working matrix, and some rows of them as a sparse matrix."""
        matrices = []
        for cells, omitted, columns in zip(self.cells, self._omitted, self.cell_columns(), strict=True):
            if cells.count == 1:
                continue
            # Rows of the omitted cell put zeros in the first, so that all rows have as many entries.
            firsts = np.insert(
                np.arange(0, columns.stop - columns.start, cells.width, dtype=np.int32), omitted, 0
            )
            codes = cells.codes[span]
            positions = (firsts[:, None] + np.arange(cells.width, dtype=np.int32)).take(codes, axis=0)
            entries = np.multiply(dense[:, cells.sources], (codes != omitted)[:, None], order="C")
            matrices.append((columns, sparse_rows(entries, positions, columns.stop - columns.start)))
        return matrices

    def cell_columns(self) -> list[slice]:
        """Return each partition's columns in the working matrix."""
        edges = accumulate(
            ((cells.count - 1) * cells.width for cells in self.cells), initial=self.dense_width
        )
        return [slice(*ends) for ends in pairwise(edges)]

    def restore(self, root: Floats) -> Floats:
        """Turn a square root (r, width) of the working matrix into one with every cell, unshifted."""
        columns = [root[:, : self.dense_width]]
        for cells, omitted, span in zip(self.cells, self._omitted, self.cell_columns(), strict=True):
            others = root[:, span].reshape(len(root), cells.count - 1, cells.width)
            whole = np.insert(others, omitted, root[:, cells.sources] - others.sum(axis=1), axis=1)
            whole[..., 1:] += whole[..., :1] * self.origin[list(cells.slopes)]
            columns.append(whole.reshape(len(root), -1))
        return np.hstack(columns)
