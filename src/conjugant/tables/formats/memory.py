"""Tables that are already in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.tables.cells import StoredColumn
from conjugant.tables.cells.arrays import is_a
from conjugant.tables.joining import SmallItem
from conjugant.tables.table import NO_MARKS, Chunk, Chunks, Joined, Marks, Table, places

if TYPE_CHECKING:
    import pandas as pd

# With fewer rows than this, counting them one by one is quicker than asking their library for a tally.
WORTH_A_TALLY = 50_000
_SMALL_CELLS = 2**15


class MemoryTable(Table):
    """Columns that `fetch(position)` gives when they are first wanted."""

    def __init__(self, header: Iterable[object], rows: int, fetch: Callable[[int], Any], title: str) -> None:
        super().__init__(header, title)
        self._rows, self._fetch = rows, fetch
        self._columns: dict[int, StoredColumn] = {}

    def _column(self, position: int) -> StoredColumn:
        if position not in self._columns:
            self._columns[position] = StoredColumn(self._fetch(position))
        return self._columns[position]

    def _place(self, row: int) -> str:
        place = places("row", range(1, self._rows + 1), self.title)(row)
        return place if self.index is None else f"{place} (index {self.index[row]})"

    def samples(self, position: int) -> Iterator[StoredColumn]:
        yield self._column(position)

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        columns = {position: self._column(position) for position in positions}
        chunk = Chunk(columns, self._rows, self._place)
        if chunk.rows:
            yield _tallied(chunk) if tally and len(columns) == 1 and chunk.rows > WORTH_A_TALLY else chunk


def _tallied(chunk: Chunk) -> Chunk:
    """Return a chunk of one column, with like rows as one if it holds text in pandas."""
    ((position, column),) = chunk.columns.items()
    if is_a(column.data, "pandas", "Series") and str(column.data.dtype) in ("object", "str", "string"):
        with suppress(TypeError):  # Lists in cells have no hash.
            counts = column.data.value_counts(dropna=False, sort=False)
            distinct = StoredColumn(counts.index.to_series())
            return Chunk({position: distinct}, len(counts), chunk.place, counts.to_numpy(np.intp))
    return chunk


class PandasTable(MemoryTable):
    """A pandas frame, on its index, whose named levels are columns too."""

    def __init__(self, frame: "pd.DataFrame", title: str) -> None:
        self.index = index = frame.index
        if not len(index) and not (objects := frame.dtypes == np.dtype(object)).all():
            # With no rows only the types say what is text, and pandas 2 keeps text as objects.
            frame = frame.astype(dict.fromkeys(frame.columns[objects], "string"))
        labels = frame.columns.tolist()
        # A level that numbers imputations is no column: it is how a stack of them is known.
        levels = [name for name in index.names if isinstance(name, str) and not name.startswith(".")]
        levels = [name for name in levels if name not in labels]
        super().__init__(labels + levels, len(index), partial(_fetch, frame, labels, levels), title)
        self._frame, self.index_levels = frame, len(levels)

    def as_small(self) -> SmallItem | None:
        size = self._rows * len(self.names)
        if self.index_levels or not 0 < size <= _SMALL_CELLS:
            return None
        return SmallItem((type(self._frame), self.names, self._frame.dtypes.tolist(), self.options), size)

    def joined(self, run: Sequence[Self], positions: Sequence[int], marks: Marks) -> Joined | None:
        import pandas as pd

        frame = pd.concat([table._frame for table in run], ignore_index=True)
        # Labels that spell the same names may differ, as 1 and "1" do.
        if not frame.columns.equals(self._frame.columns):
            return None
        columns = {position: StoredColumn(frame.iloc[:, position]) for position in positions}
        return columns, [Chunk({}, table._rows, table._place) for table in run]


def _fetch(frame: "pd.DataFrame", labels: Sequence[Any], levels: Sequence[str], position: int) -> Any:
    if position >= len(labels):
        return frame.index.get_level_values(levels[position - len(labels)]).to_series()
    return frame[labels[position]] if frame.columns.is_unique else frame.iloc[:, position]


def arrow_table(table: Any, title: str) -> Table:
    """Return a pyarrow table or record batch, in which pandas' own types keep their meaning."""
    categoricals = pandas_categoricals(table.schema.pandas_metadata)

    def fetch(position: int) -> Any:
        stored = table.column(position)
        if table.schema.field(position).name in categoricals:
            return stored.to_pandas().astype("category")
        return stored.to_pandas() if getattr(stored.type, "extension_name", "")[:7] == "pandas." else stored

    return MemoryTable(table.schema.names, table.num_rows, fetch, title)


def pandas_categoricals(metadata: Mapping[str, Any] | None) -> set[str]:
    """Return the columns that were categorical, by the metadata that pandas leaves in Arrow and Parquet."""
    columns = (metadata or {}).get("columns", ())
    return {column["name"] for column in columns if column["pandas_type"] == "categorical"}


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def is_row(item: object) -> bool:
    """Return whether this is a mapping from names to single values."""
    return isinstance(item, Mapping) and bool(item) and all(map(_is_scalar, item.values()))


def rows_as_columns(
    rows: Sequence[Mapping[Any, Any]], names: Iterable[Any] | None = None
) -> dict[Any, list[Any]]:
    """Return the named columns, or else all that any row has. An absent key is a missing cell."""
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
    """Return a mapping from names to columns. A single value is repeated down its column."""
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
