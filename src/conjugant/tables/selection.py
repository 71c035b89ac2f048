"""Some of a table's rows: those where a condition holds, or all but the totals of a table with types."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables.batches import Batch, Labels
from conjugant.tables.margins.totals import END_ROWS, Totals, stands_out
from conjugant.tables.options import option
from conjugant.tables.table import NO_MARKS, Chunk, Chunks, Marks, Rows, Table

if TYPE_CHECKING:
    import pandas as pd


class SomeRows(Table):
    """The rows of a `whole` table that `keep(chunk, first_row)` marks, given the `deciding` columns."""

    def __init__(self, whole: Table, deciding: Iterable[int], keep: Callable[[Chunk, int], Booleans]) -> None:
        vars(self).update(whole.facts())
        self._whole, self._deciding, self._keep = whole, sorted(deciding), keep

    @property
    def index(self) -> "pd.Index[Any] | None":  # type: ignore[override]
        """The whole's index at the rows that are kept."""
        if (index := self._whole.index) is None:
            return None
        kept = [start + rows for _, start, rows in self._kept(self._deciding, NO_MARKS)]
        return index[np.concatenate([np.zeros(0, np.intp), *kept])]

    def _kept(self, positions: Sequence[int], marks: Marks) -> Iterator[tuple[Chunk, int, Integers]]:
        start = 0
        for chunk in self._whole.chunks(sorted({*positions, *self._deciding}), marks):
            yield chunk, start, np.flatnonzero(self._keep(chunk, start))
            start += chunk.rows

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        for chunk, _, rows in self._kept(positions, marks):
            if len(rows):
                yield chunk._replace(columns={at: chunk.columns[at] for at in positions}).take(rows)


def without_totals(table: Table) -> Table:
    """Return a table with types, without the rows of totals at its ends."""
    first, last, size = _totals_of(table)

    def keep(chunk: Chunk, start: int) -> Booleans:
        rows = np.arange(start, start + chunk.rows)
        return (rows >= first) & (rows < size - last)

    return SomeRows(table, [], keep) if first or last else table


def refusing_totals(batches: Iterable[Batch], table: Table) -> Iterator[Batch]:
    """Yield the batches of a table with types. At their end, it is refused if it has a row of totals."""
    is_suspect, batch = False, None
    for number, batch in enumerate(batches):
        is_suspect |= number == 0 and _has_suspect(batch, inwards=1)
        yield batch
    if batch and (is_suspect or _has_suspect(batch, inwards=-1)):
        first, last, _ = _totals_of(table)
        if first or last:
            raise DataError(
                f"The {'first' if first else 'last'} rows of {table.title or 'the table'} include one that "
                f"holds the totals of the others. Drop it, or give {option('total-row', 'skip')}; or 'keep' "
                "if it is data."
            )


def _has_suspect(batch: Batch, inwards: int) -> bool:
    """Return whether one of two rows at an end of a batch stands out enough to be worth a look at every
    column.
    """
    numbers = (column[::inwards] for column in batch.columns.values() if not isinstance(column, Labels))
    cells = (column[row:] for column in islice(numbers, 3) for row in range(min(2, batch.rows)))
    return any(stands_out(partial(_first, column), len(column)) for column in cells)


def _first(column: Floats, count: int) -> Floats:
    return column[:count]


def _totals_of(table: Table) -> tuple[int, int, int]:
    """Return how many rows of totals begin a table, how many end it, and how many rows it has."""
    everything = partial(table.chunks, range(len(table.column_names)))
    first: Rows = []
    last: Rows = []
    size = 0
    for chunk in everything():
        first = [*first, *_spelled(chunk, slice(END_ROWS - len(first)))]
        last = [*last, *_spelled(chunk, slice(-END_ROWS, None))][-END_ROWS:]
        size += chunk.rows
    index: Any = [] if table.index is None else table.index
    totals = Totals(table, everything)
    leading = totals.skip(first, "first", list(map(str, index[:END_ROWS])))
    return leading, totals.skip(last[::-1], "last", list(map(str, index[::-1][:END_ROWS]))), size


def _spelled(chunk: Chunk, rows: slice) -> Rows:
    return list(zip(*(column.take(rows).raw.texts() for column in chunk.columns.values()), strict=True))
