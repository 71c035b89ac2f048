"""Tables that polars holds or scans."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from conjugant.errors import DataError
from conjugant.tables import forked
from conjugant.tables.batches import Labels
from conjugant.tables.formats.cells import EXACT_INTEGERS, MANY_ROWS, as_raw
from conjugant.tables.formats.memory import MemoryTable
from conjugant.tables.table import Chunk, RawColumn, Spellings, Table, batch_rows, past_rows, sample_rows
from conjugant.tables.values.labels import relabel, text_labels

if TYPE_CHECKING:
    import pandas as pd

# With fewer rows than this, counting them one by one is quicker than a query.
_WORTH_A_QUERY = 50_000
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


def _codes(series: pl.Series) -> NDArray[Any]:
    codes = series.to_physical()
    return (codes.cast(pl.Int64).fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def _categorical_labels(series: pl.Series) -> Labels:
    """polars numbers the categories of all its columns together, so only some numbers are this one's."""
    present = series.drop_nulls().unique(maintain_order=True)
    numbers = present.to_physical().to_numpy()
    codes = np.full(int(numbers.max(initial=0)) + 2, -1)
    codes[numbers] = np.arange(len(numbers))
    return relabel(codes.take(_codes(series)), present.to_list())


def _text_labels(series: pl.Series) -> Labels:
    if len(series) <= MANY_ROWS or forked.helper:
        return text_labels([text or "" for text in series.to_list()])
    # Most columns show all their levels early, and looking levels up is quicker than collecting them.
    for shown in (series.head(5000), series):
        levels = shown.drop_nulls().unique(maintain_order=True)
        coding = pl.first().cast(pl.Enum(levels), strict=False)
        # Of polars' engines, only this one shares a cast among threads.
        coded = series.to_frame().lazy().select(coding).collect(engine="streaming").to_series()
        if coded.null_count() == series.null_count():
            break
    return relabel(_codes(coded), levels.to_list())


def polars_raw(series: pl.Series) -> RawColumn:
    """A polars column, in which both null and NaN are missing."""
    series = series.alias("")  # polars takes a name such as ^x$ for a pattern.
    match dtype := series.dtype:
        case pl.Float64() | pl.Float32():
            return RawColumn("number", series.to_numpy())
        case pl.String():
            return RawColumn(None, _text_labels(series))
        case pl.Enum():
            return RawColumn("text", relabel(_codes(series), dtype.categories.to_list(), declared=True))
        case pl.Categorical():
            return RawColumn(None, _categorical_labels(series))
        case pl.Boolean():
            return RawColumn("boolean", series.cast(pl.UInt8).to_numpy())
        case pl.Extension():
            return polars_raw(series.ext.storage())
        case pl.Null():
            return RawColumn("number", np.full(len(series), np.nan))
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128) or (dtype.is_integer() and series.has_nulls()):
        numbers = series.cast(pl.Float64).to_numpy()
        exact = not (np.abs(numbers) >= EXACT_INTEGERS).any()
        return RawColumn("number", numbers if exact else _text_labels(series.cast(pl.String)))
    return as_raw(series.to_list() if dtype.is_nested() else series.to_numpy())


def shown_by_type(dtype: pl.DataType) -> list[RawColumn]:
    """A stand-in for a column's samples where its type says all, so that there is no need to read it."""
    if dtype in (pl.Date, pl.Datetime):
        return [RawColumn("date", np.zeros(1))]
    return [RawColumn("boolean" if dtype == pl.Boolean else "number", np.zeros(1))] * (
        dtype.is_numeric() or dtype == pl.Boolean
    )


def pandas_series(series: pl.Series) -> "pd.Series[Any]":
    """The same values in pandas. polars' own conversion needs pyarrow, which we do not require."""
    import pandas as pd

    series, dtype = series.alias(""), series.dtype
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
        cells = {at: polars_raw(each[start:stop] if count > 1 else each) for at, each in columns.items()}
        yield Chunk(cells, stop - start, _shifted(place, start))


def _shifted(place: Callable[[int], str], start: int) -> Callable[[int], str]:
    return lambda row: place(start + row)


def polars_table(data: Any, title: str) -> Table:
    """A polars frame, eager or lazy, or anything else that offers an Arrow stream."""
    if isinstance(data, pl.LazyFrame):
        return LazyTable(data, title)
    return FrameTable(polars_frame(data, title), title)


def polars_frame(data: Any, title: str) -> pl.DataFrame:
    """Anything that offers an Arrow stream, as a frame."""
    with reading(title, TypeError, ValueError):
        return data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)


def tallied(query: pl.LazyFrame) -> pl.LazyFrame:
    """Each distinct row, and then its number under a name that no column has."""
    return query.group_by(pl.nth(range(len(query.collect_schema())))).len("\0")


def tally_chunk(positions: Sequence[int], tally: pl.DataFrame, place: Callable[[int], str]) -> Chunk:
    """The result of `tallied` as a chunk."""
    *columns, repeats = tally
    cells = dict(zip(positions, map(polars_raw, columns), strict=True))
    return Chunk(cells, len(repeats), place, repeats.to_numpy().astype(np.intp))


class FrameTable(MemoryTable):
    """A polars frame."""

    def __init__(self, frame: pl.DataFrame, title: str) -> None:
        super().__init__(frame.columns, frame.height, frame.to_series, title)
        self._frame = frame

    def samples(self, position: int) -> Iterator[RawColumn]:
        column = self._frame.to_series(position)
        first = sample_rows(len(self.names))
        if len(column) > first and position not in self._cells:
            yield polars_raw(column.head(first))
            yield self.cells(position).take(slice(first, None))
        else:
            yield self.cells(position)

    def tallied_chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        if self._frame.height <= _WORTH_A_QUERY or pl.Object in self._frame.dtypes or forked.helper:
            return self.chunks(positions, spellings)
        return LazyTable(self._frame.lazy(), self.title).tallied_chunks(positions, spellings)


class LazyTable(Table):
    """A query, run as a stream for just the columns wanted."""

    def __init__(self, query: pl.LazyFrame, title: str) -> None:
        with reading(title):
            self._schema = list(query.collect_schema().items())
        super().__init__((name for name, _ in self._schema), title)
        self._query = query
        self._first_row = 0

    def _frames(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield from self._query.select(pl.nth(positions)).collect_batches(
            chunk_size=batch_rows(len(positions))
        )

    def samples(self, position: int) -> Iterator[RawColumn]:
        if shown := shown_by_type(self._finished(position, pl.Series(dtype=self._schema[position][1])).dtype):
            yield from shown
            return
        first = sample_rows(len(self.names))
        with reading(self.title):
            head = self._query.select(pl.nth(position)).head(first).collect().to_series()
        yield polars_raw(self._finished(position, head))
        if len(head) == first:
            yield from past_rows(super().samples(position), first)

    def _finished(self, position: int, column: pl.Series) -> pl.Series:
        return column

    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        first = self._first_row
        with reading(self.title):
            for frame in self._frames(positions or [0]) if self.names else ():
                yield from frame_chunks(
                    dict(zip(positions, frame, strict=False)), len(frame), self.row_place(first)
                )
                first += len(frame)

    def _tallies(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        """Pieces with each distinct row once, and its number in a last column."""
        yield tallied(self._query.select(pl.nth(positions))).collect(engine="streaming")

    def tallied_chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        with reading(self.title):
            yield from (
                tally_chunk(positions, tally, self.row_place(0)) for tally in self._tallies(positions)
            )

    def pieces(self) -> Iterator[Sequence[Any]]:
        with reading(self.title):
            yield from map(list, self._frames(range(len(self.names) - self.index_levels)))
