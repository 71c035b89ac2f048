"""Tables that polars holds or scans."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from conjugant.errors import DataError
from conjugant.tables.cells import EXACT_INTEGERS, MANY_ROWS, as_cells
from conjugant.tables.columns import Labels
from conjugant.tables.labels import relabel, text_labels
from conjugant.tables.memory import MemoryTable, pandas_frame
from conjugant.tables.table import Cells, Chunk, Marks, Table, batch_rows

if TYPE_CHECKING:
    import pandas as pd

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


@contextmanager
def reading(title: str, *errors: type[BaseException]) -> Iterator[None]:
    """Turns a library's complaint about a file into ours."""
    caught: tuple[type[BaseException], ...] = (*POLARS_ERRORS, OSError, *errors)
    try:
        yield
    except caught as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DataError(f"Cannot read {title or 'the table'}: {cause}.") from error


def _enum_labels(series: pl.Series, levels: Sequence[str], declared: bool = False) -> Labels:
    codes = series.to_physical()
    if codes.has_nulls():
        codes = codes.cast(pl.Int64).fill_null(-1)
    return relabel(codes.to_numpy(), levels, declared)


def _text_labels(series: pl.Series) -> Labels:
    if len(series) <= MANY_ROWS:
        return text_labels([text or "" for text in series.to_list()])
    # Most columns show all their levels early, and looking levels up is quicker than collecting them.
    levels = series.head(5000).drop_nulls().unique(maintain_order=True).cast(pl.String)
    coded = series.cast(pl.Enum(levels), strict=False)
    if coded.null_count() > series.null_count():
        levels = series.drop_nulls().unique(maintain_order=True).cast(pl.String)
        coded = series.cast(pl.Enum(levels))
    return _enum_labels(coded, levels.to_list())


def polars_cells(series: pl.Series) -> Cells:
    """A polars column, in which both null and NaN are missing."""
    dtype = series.dtype
    if isinstance(dtype, pl.Enum):
        return Cells("text", _enum_labels(series, dtype.categories.to_list(), declared=True))
    if dtype in (pl.String, pl.Categorical):
        return Cells("text", _text_labels(series))
    if dtype == pl.Boolean:
        return Cells("boolean", series.cast(pl.Float64).to_numpy())
    if dtype.is_integer() and (series.has_nulls() or dtype in (pl.Int128, pl.UInt128)):
        numbers = series.cast(pl.Float64).to_numpy()
        exact = not (np.abs(numbers) >= EXACT_INTEGERS).any()
        return Cells("number", numbers if exact else _text_labels(series.cast(pl.String)))
    if dtype in (pl.Decimal, pl.Null):
        series = series.cast(pl.Float64)
    return as_cells(series.to_list() if dtype.is_nested() else series.to_numpy())


def pandas_series(series: pl.Series) -> "pd.Series[Any]":
    """The same values in pandas. polars' own conversion needs pyarrow, which we do not require."""
    import pandas as pd

    dtype = series.dtype
    values: Any
    if isinstance(dtype, pl.Enum):
        values = pd.Categorical(series.to_numpy(), categories=dtype.categories.to_list())
    elif isinstance(dtype, pl.Datetime) and dtype.time_zone:
        values = pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    elif dtype.is_nested() or dtype in (pl.Date, pl.Int128, pl.UInt128):
        values = pd.Series(series.to_list(), dtype=object)
    elif series.has_nulls() and (dtype.is_integer() or dtype == pl.Boolean):
        values = pd.array(series.fill_null(strategy="zero").to_numpy(writable=True))
        values[series.is_null().to_numpy()] = pd.NA
    else:
        values = series.to_numpy()
    result: pd.Series[Any] = pd.Series(values)
    return result


def frame_chunks(columns: Mapping[int, pl.Series], rows: int, place: Callable[[int], str]) -> Iterator[Chunk]:
    """The columns in equal chunks, none past the size of a batch."""
    count = -(-rows // batch_rows(len(columns)))
    for number in range(count):
        start, stop = rows * number // count, rows * (number + 1) // count
        cells = {at: polars_cells(series.slice(start, stop - start)) for at, series in columns.items()}
        yield Chunk(cells, stop - start, _shifted(place, start))


def _shifted(place: Callable[[int], str], start: int) -> Callable[[int], str]:
    return lambda row: place(start + row)


def polars_table(data: Any, title: str) -> Table:
    """A polars frame, eager or lazy, or anything else that offers an Arrow stream."""
    if isinstance(data, pl.LazyFrame):
        return LazyTable(data, title)
    with reading(title, TypeError, ValueError):
        frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    return MemoryTable(frame.columns, frame.height, frame.to_series, title)


def tallied(query: pl.LazyFrame) -> pl.LazyFrame:
    """Each distinct row, and then its number under a name that no column has."""
    return query.group_by(pl.nth(range(len(query.collect_schema())))).len("\0")


class LazyTable(Table):
    """A query, run as a stream for just the columns wanted."""

    def __init__(self, query: pl.LazyFrame, title: str) -> None:
        with reading(title):
            self._schema = query.collect_schema()
        super().__init__(self._schema, title)
        self._query = query

    def _pieces(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield from self._query.select(pl.nth(positions)).collect_batches(
            chunk_size=batch_rows(len(positions))
        )

    def samples(self, position: int) -> Iterator[Cells]:
        dtype = self._schema.dtypes()[position]
        if dtype.is_numeric() or dtype in (pl.Date, pl.Datetime, pl.Boolean):
            # The type says it all, so there is no need to run the query.
            return iter([polars_cells(pl.Series([0]).cast(dtype))])
        return super().samples(position)

    def chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        first = 0
        with reading(self.title):
            for frame in self._pieces(positions or [0]) if self.names else ():
                yield from frame_chunks(
                    dict(zip(positions, frame, strict=False)), len(frame), self.row_place(first)
                )
                first += len(frame)

    def _tallies(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        """Pieces with each distinct row once, and its number in a last column."""
        yield tallied(self._query.select(pl.nth(positions))).collect(engine="streaming")

    def tallied_chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        with reading(self.title):
            for *columns, repeats in self._tallies(positions):
                cells = dict(zip(positions, map(polars_cells, columns), strict=True))
                yield Chunk(cells, len(repeats), self.row_place(0), repeats.to_numpy().astype(np.intp))

    def frames(self) -> "Iterator[pd.DataFrame]":
        with reading(self.title):
            for frame in self._pieces(range(len(self.names))):
                yield pandas_frame(self.names, frame)
