"""Tables that polars holds or scans."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from conjugant.tables import helper
from conjugant.tables.batches import Kind
from conjugant.tables.cells import StoredColumn
from conjugant.tables.formats.memory import WORTH_A_TALLY, MemoryTable
from conjugant.tables.table import (
    NO_MARKS,
    Chunk,
    Chunks,
    Marks,
    Table,
    batch_rows,
    places,
    reading,
    sample_rows,
)

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def polars_table(data: Any, title: str) -> Table:
    """Return a polars frame, eager or lazy, or anything else that offers an Arrow stream."""
    if isinstance(data, pl.LazyFrame):
        return LazyTable(data, title)
    return FrameTable(polars_frame(data, title), title)


def polars_frame(data: Any, title: str) -> pl.DataFrame:
    """Return anything that offers an Arrow stream as a frame."""
    with reading(title):
        return data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)


def stored_kinds(dtypes: Iterable[pl.DataType]) -> dict[int, Kind]:
    """Return the kinds that these types settle, by position."""
    kinds: dict[type, Kind] = {pl.Date: "date", pl.Datetime: "date", pl.Boolean: "boolean"}
    settled = ("number" if dtype.is_numeric() else kinds.get(dtype.base_type()) for dtype in dtypes)
    return {position: kind for position, kind in enumerate(settled) if kind}


def tallied(query: pl.LazyFrame, width: int) -> pl.LazyFrame:
    """Return each distinct row of so many columns, and then its number under a name that no column has."""
    return query.group_by(pl.nth(range(width))).len("\0")


def chunk_of(positions: Sequence[int], frame: pl.DataFrame, place: Callable[[int], str]) -> Chunk:
    """Return a frame of the columns at these positions, tallied or not, as a chunk."""
    columns = dict(zip(positions, map(StoredColumn, frame), strict=False))
    is_tallied = 0 < len(positions) < frame.width
    return Chunk(columns, len(frame), place, frame["\0"].to_numpy().astype(np.intp) if is_tallied else None)


class FrameTable(MemoryTable):
    """A polars frame."""

    def __init__(self, frame: pl.DataFrame, title: str) -> None:
        super().__init__(frame.columns, frame.height, frame.to_series, title)
        self._frame = frame

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        if (
            tally
            and self._rows > WORTH_A_TALLY
            and pl.Object not in self._frame.dtypes
            and not helper.is_needed
        ):
            return LazyTable(self._frame.lazy(), self.title).chunks(positions, marks, tally)
        return super().chunks(positions)


class LazyTable(Table):
    """A query, run as a stream for just the columns wanted."""

    # How many rows of its file lie before its first.
    _offset = 0

    def __init__(self, query: pl.LazyFrame, title: str) -> None:
        with reading(title):
            self._query, self._schema = query, query.collect_schema()
        super().__init__(self._schema, title)
        self.stored_kinds = stored_kinds(self._schema.values())

    def _frames(self, positions: Sequence[int], tally: bool) -> Iterable[pl.DataFrame]:
        query = self._query.select(pl.nth(positions))
        if tally:
            return [tallied(query, len(positions)).collect(engine="streaming")]
        return query.collect_batches(chunk_size=batch_rows(len(positions)))

    def _finished(self, column: pl.Series) -> pl.Series:
        """Return a column with what its file says of it beyond polars' type."""
        return column

    def samples(self, position: int) -> Iterator[StoredColumn]:
        rows = sample_rows(len(self.names))
        with reading(self.title):
            head = self._query.select(pl.nth(position)).head(rows).collect().to_series()
        yield StoredColumn(self._finished(head))
        if len(head) == rows:
            yield from self.samples_past(position, rows)

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        first = self._offset + 1
        with reading(self.title):
            for frame in self._frames(positions or [0], tally) if self.names else ():
                place = places("row", range(first, first + len(frame)), self.title)
                chunk = chunk_of(positions, frame, place)
                for column in chunk.columns.values():
                    column.data = self._finished(column.data)
                yield from chunk.split()
                first += len(frame)
