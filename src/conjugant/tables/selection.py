"""Some of a table's rows: those where a condition holds, or all but the totals of a table with types."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError
from conjugant.support.arrays import Booleans, Integers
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
    begins = ends = False
    for number, batch in enumerate(batches):
        first, ends = _suspect_ends(batch, [batch.rows])[:, 0]
        begins |= first and number == 0
        yield batch
    if begins or ends:
        refuse_totals(table)


def refuse_totals(table: Table) -> None:
    """Refuse a table with types if it has a row of totals at either end."""
    first, last, _ = _totals_of(table)
    if first or last:
        raise DataError(
            f"The {'first' if first else 'last'} rows of {table.title or 'the table'} include one that holds "
            f"the totals of the others. Drop it, or give {option('total-row', 'skip')}; or 'keep' if it is "
            "data."
        )


def may_hold_totals(batch: Batch, rows: Sequence[int]) -> Booleans:
    """Return which of the tables in a batch, with so many `rows` each, are worth a look at every column."""
    return np.asarray(_suspect_ends(batch, rows).any(axis=0))


def _suspect_ends(batch: Batch, rows: Sequence[int]) -> Booleans:
    """Return at which of its ends (2, tables) each table in a batch has one of two rows that stands out."""
    columns = [column for column in batch.columns.values() if not isinstance(column, Labels)][:3]
    if not columns:
        return np.zeros((2, len(rows)), bool)
    # The axes are the step inwards, the row that is judged, the column, the end and the table.
    sizes, judged = np.array(rows), np.arange(2).reshape(2, 1, 1, 1)
    steps = np.arange(min(max(rows), END_ROWS)).reshape(-1, 1, 1, 1, 1) + judged
    stops = sizes.cumsum()
    positions = np.concatenate([stops - sizes + steps, stops - 1 - steps], axis=3)
    numbers = np.concatenate([column.take(positions, mode="clip") for column in columns], axis=2)
    np.copyto(numbers, np.nan, where=steps >= sizes)
    return np.asarray(stands_out(numbers, sizes - judged).any(axis=(0, 1)))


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
