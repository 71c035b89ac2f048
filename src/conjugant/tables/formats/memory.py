"""Tables that are already in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.tables.batches import Labels
from conjugant.tables.formats.cells import as_raw, as_series, is_a
from conjugant.tables.table import Chunk, RawColumn, Spellings, Table
from conjugant.tables.values.labels import number_labels

if TYPE_CHECKING:
    import pandas as pd


class MemoryTable(Table):
    """Columns that `column(position)` fetches when they are first wanted."""

    def __init__(self, header: Iterable[object], rows: int, column: Callable[[int], Any], title: str) -> None:
        super().__init__(header, title)
        self._rows = rows
        self._column = column
        self._cells: dict[int, RawColumn] = {}

    def cells(self, position: int) -> RawColumn:
        """One whole column. It is kept, because finding its kind and reading it need the same work."""
        if position not in self._cells:
            self._cells[position] = as_raw(self._column(position))
        return self._cells[position]

    def samples(self, position: int) -> Iterator[RawColumn]:
        yield self.cells(position)

    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        if self._rows:
            yield Chunk({at: self.cells(at) for at in positions}, self._rows, self._place)

    def _place(self, row: int) -> str:
        place = self.row_place(0)(row)
        return place if self.index is None else f"{place} (index {self.index[row]})"

    def pieces(self) -> Iterator[Sequence[Any]]:
        yield [self._column(position) for position in range(len(self.names) - self.index_levels)]


def pandas_frame(
    names: Sequence[str], columns: Iterable[Any], index: "pd.Index[Any] | None" = None
) -> "pd.DataFrame":
    """A frame of these columns, whose names need not be distinct."""
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(map(as_series, columns))), copy=False).set_axis(list(names), axis=1)
    return frame if index is None else frame.set_axis(index)


def pandas_table(frame: "pd.DataFrame", title: str) -> Table:
    """A pandas frame, on its index, whose named levels are columns too."""
    if not len(frame) and not (objects := frame.dtypes == np.dtype(object)).all():
        # With no rows only the types say what is text, and pandas 2 keeps text as objects.
        frame = frame.astype(dict.fromkeys(frame.columns[objects], "string"))
    labels, distinct = frame.columns.tolist(), frame.columns.is_unique
    levels = [name for name in frame.index.names if isinstance(name, str) and name not in labels]
    # A level that numbers imputations is no column: it is how a stack of them is known.
    levels = [name for name in levels if not name.startswith(".")]

    def column(position: int) -> Any:
        if position >= len(labels):
            return frame.index.get_level_values(levels[position - len(labels)]).to_series()
        return frame[labels[position]] if distinct else frame.iloc[:, position]

    table = MemoryTable(labels + levels, len(frame), column, title)
    table.index_levels = len(levels)
    table.index = frame.index
    return table


class ArrowTable(MemoryTable):
    """A pyarrow table or record batch."""

    def __init__(self, table: Any, title: str) -> None:
        def column(position: int) -> Any:
            stored = table.column(position)
            # Periods and intervals are types of pandas' own.
            values = getattr(stored.type, "value_type", stored.type)
            return (
                stored.to_pandas() if getattr(values, "extension_name", "").startswith("pandas.") else stored
            )

        super().__init__(table.schema.names, table.num_rows, column, title)
        self._categoricals = pandas_categoricals(table.schema.pandas_metadata)

    def cells(self, position: int) -> RawColumn:
        kind, values = super().cells(position)
        if self.names[position] not in self._categoricals:
            return RawColumn(kind, values)
        labels = values if isinstance(values, Labels) else number_labels(values, kind or "number")
        return RawColumn("text", Labels(labels.codes, labels.levels, declared=True))


def pandas_categoricals(metadata: Mapping[str, Any] | None) -> set[str]:
    """The columns that were categorical, by the metadata that pandas leaves in Arrow and Parquet."""
    columns = (metadata or {}).get("columns", ())
    return {column["name"] for column in columns if column["pandas_type"] == "categorical"}


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def is_row(item: object) -> bool:
    """Whether this is a mapping from names to single values."""
    return isinstance(item, Mapping) and bool(item) and all(map(_is_scalar, item.values()))


def rows_as_columns(
    rows: Sequence[Mapping[Any, Any]], names: Iterable[Any] | None = None
) -> dict[Any, list[Any]]:
    """The named columns, or else all that any row has. An absent key is a missing cell."""
    names = dict.fromkeys(chain.from_iterable(rows)) if names is None else names
    return {name: [row.get(name) for row in rows] for name in names}


def _sequence(name: object, column: Any) -> Any:
    if isinstance(column, Mapping | Set) or getattr(column, "ndim", 1) != 1:
        raise DataError(f"Column {name!r} must be a list, a one-dimensional array or a Series.")
    if not hasattr(column, "__len__"):
        raise DataError(f"Column {name!r} can be read only once. Put it in a list.")
    is_array = hasattr(column, "dtype") or is_a(column, "pyarrow", "Array", "ChunkedArray")
    return column if is_array or isinstance(column, list) else list(column)


def dict_table(mapping: Mapping[Any, Any], title: str) -> Table:
    """A mapping from names to columns. A single value is repeated down its column."""
    columns = {name: _sequence(name, value) for name, value in mapping.items() if not _is_scalar(value)}
    rows = len(next(iter(columns.values()))) if columns else min(len(mapping), 1)
    index = None
    for name, column in columns.items():
        if len(column) != rows:
            first = next(iter(columns))
            raise DataError(f"Column {name!r} has {counted(len(column), 'row')}, but {first!r} has {rows:,}.")
        if is_a(column, "pandas", "Series"):
            index = column.index if index is None else index
            if not index.equals(column.index):
                raise DataError(
                    f"Column {name!r} has another index than the Series before it. Align them first."
                )
    ordered = [
        columns[name] if name in columns else [value[()] if isinstance(value, np.ndarray) else value] * rows
        for name, value in mapping.items()
    ]
    table = MemoryTable(mapping, rows, ordered.__getitem__, title)
    table.index = index
    return table
