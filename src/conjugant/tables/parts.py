"""The files and tables that make up a source, in order."""

import operator
import os
import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from io import IOBase
from itertools import chain, count, groupby, islice
from typing import IO, Any

import numpy as np

from conjugant.errors import DataError, listing
from conjugant.tables.cells.arrays import is_a
from conjugant.tables.files import DataFile, find_files
from conjugant.tables.formats import is_table, open_table
from conjugant.tables.formats.memory import is_row, rows_as_columns
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table
from conjugant.tables.values.names import name_key

# The columns that number imputed copies and their rows in a file, as R's mice names them.
COPY_COLUMN, ROW_COLUMN = ".imp", ".id"
# The key in `attrs` that marks a pandas frame as an imputed copy.
COPY_MARK = "conjugant.completed"

_ROWS_A_TABLE = 50_000
# So many small files stay open too, since a column is judged by the rows of several.
_MOST_OPEN, _SMALL_BYTES = 100, 2**16
_KNOWN_LIBRARIES = ("pandas", "polars", "pyarrow")


class WithOptions:
    """Some `data`, and `options` that say how to read them."""

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self.data, self.options = data, options


@dataclass
class _Part:
    """A file or a table in memory, the `options` given for it alone, and its `table` while that is open."""

    item: Any
    options: ReadOptions | None = None
    table: Table | None = None


def is_dask(data: Any) -> bool:
    """Return whether the data are a Dask frame or column."""
    return is_a(data, "dask.dataframe", "DataFrame", "Series")


def _is_one(data: Any) -> bool:
    # Some things can be iterated, but not as tables: a Dask frame gives its columns' names.
    is_whole = isinstance(data, str | bytes | IOBase) or is_dask(data)
    return is_whole or is_table(data) or not isinstance(data, Iterable)


def _flatten(data: Any, options: ReadOptions | None = None) -> Iterator[_Part]:
    """Yield the parts of some data. Paths become files, and runs of single rows become dicts of columns."""
    names: dict[Any, None] = {}
    for are_rows, run in [(False, iter([data]))] if _is_one(data) else groupby(data, is_row):
        # Rows are copied, because a generator may fill the same dict again for its next.
        most = None if isinstance(data, Collection) else _ROWS_A_TABLE
        while are_rows and (rows := list(map(dict, islice(run, most)))):
            names |= dict.fromkeys(chain.from_iterable(rows))
            yield _Part(rows_as_columns(rows, names), options)
        for item in run:
            if isinstance(item, WithOptions):
                yield from _flatten(item.data, item.options)
            elif isinstance(item, str | os.PathLike):
                yield from (_Part(file, options) for file in find_files(item))
            else:
                yield _Part(_rereadable(item), options)


def collected(data: Any, columns: Sequence[str]) -> Any:
    """Return the data with each lazy query run for these columns, or the very data if they hold none."""
    if isinstance(data, list | tuple):
        parts = [collected(part, columns) for part in data]
        return data if all(map(operator.is_, parts, data)) else parts
    if isinstance(data, WithOptions) and (rows := collected(data.data, columns)) is not data.data:
        return WithOptions(rows, data.options)
    if not is_a(data, "polars", "LazyFrame"):
        return data
    keys, names = set(map(name_key, columns)), data.collect_schema().names()
    return data.select([name for name in names if name_key(name) in keys] or names[:1]).collect()


def _rereadable(item: Any) -> Any:
    """Return the item, or its table if it is an Arrow stream, which may give its rows only once."""
    if is_a(item, "pyarrow", "RecordBatchReader"):
        return item.read_all()
    if type(item).__module__.partition(".")[0] in _KNOWN_LIBRARIES or not hasattr(item, "__arrow_c_stream__"):
        return item
    from conjugant.tables.formats.polars_tables import polars_frame

    return polars_frame(item, "")


def _snapshot(item: Any) -> Any:
    """Return a copy of a table that can change, since a generator may fill it again while it is held."""
    if isinstance(item, Mapping):
        return {name: _snapshot(column) for name, column in item.items()}
    can_change = isinstance(item, list | np.ndarray) or is_a(item, "pandas", "DataFrame", "Series")
    return item.copy() if can_change else item


def _is_imputed(item: Any) -> bool:
    return COPY_MARK in getattr(item, "attrs", ()) or (
        hasattr(item, "iloc") and COPY_COLUMN in item.index.names
    )


class Parts:
    """A collection can be gone through any number of times, and an iterator once unless it is spooled.

    The tables are read with the `options`, of which those `given` are the user's and the rest a fit's.
    """

    def __init__(self, data: Any, options: ReadOptions, given: ReadOptions) -> None:
        self._is_one, self._options, self._given = _is_one(data), options, given
        self.one_shot = not self._is_one and not isinstance(data, Collection)
        self.files: list[DataFile] = []
        self.imputed: list[Any] = []
        self._mark: Callable[[DataFile], None] = lambda file: None
        self._pending = _flatten(data)
        self._held: deque[_Part] = deque()
        self._taken = 0
        self._spool: IO[bytes] | None = None
        self._spooled: list[_Part] = []
        while not self.one_shot and self._pull():
            pass
        self.several = self.one_shot or len(self._held) > 1
        self.total_bytes = None if self.one_shot else sum(file.size for file in self.files)

    def _pull(self) -> bool:
        if (part := next(self._pending, None)) is None:
            return False
        if part.options and (unshared := dict(part.options.binding.items() - self._given.binding.items())):
            raise DataError(
                f"A fit reads all its tables with the same {listing(list(unshared))}. Give that to a cj.read "
                "around the whole list, or update the fit with each table in turn."
            )
        if self.one_shot:
            part.item = _snapshot(part.item)
        if isinstance(part.item, DataFile):
            if self.files:
                part.item.separators = self.files[0].separators
            self.files.append(part.item)
            self._mark(part.item)
        elif _is_imputed(part.item):
            self.imputed.append(part.item)
        self._held.append(part)
        return True

    def resume(self, mark: Callable[[DataFile], None]) -> None:
        """Let `mark` note on each file how much of it a fit has counted."""
        self._mark = mark
        for file in self.files:
            mark(file)

    def reopen(self, options: ReadOptions) -> None:
        """Use other options from now on, also for a table that has been looked into."""
        self._options = options
        for part in self._held:
            part.table = None

    def _open(self, item: Any, alone: ReadOptions | None, number: int) -> Table:
        options = replace(self._options, **(alone.given | self._options.binding)) if alone else self._options
        return open_table(item, options, "" if self._is_one else f"table {number + 1}")

    def ahead(self, most_open: int = _MOST_OPEN) -> Iterator[Table]:
        """Yield the tables that have not been used up, without using them up."""
        for at in count():
            if at >= len(self._held) and not self._pull():
                return
            part = self._held[at]
            table = part.table or self._open(part.item, part.options, self._taken + at)
            # The first stays open, since it answers most questions. All together may not fit.
            if at == 0 or (at < most_open and table.file and table.file.size < _SMALL_BYTES):
                part.table = table
            yield table

    def tables(self, spool: bool = False) -> Iterator[Table]:
        """Yield every table from the first."""
        if not self.one_shot:
            yield from self.ahead(most_open=1)
            return
        if self._taken > len(self._spooled):
            raise DataError("This iterator of tables is used up. Give a list of tables, or a new iterator.")
        for number, part in enumerate(self._spooled):
            yield self._open(self._restored(part.item), part.options, number)
        while table := next(self.ahead(), None):
            part = self._held.popleft()
            if spool or self._spooled:
                self._spooled.append(_Part(table.file or self._store(part.item), part.options))
            self._taken += 1
            yield table

    def _store(self, item: Any) -> int:
        try:
            if self._spool is None:
                # Pickles are safe here: the file has no name, and only this object writes to it.
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._spool.close)
            offset = self._spool.seek(0, os.SEEK_END)
            pickle.dump(item, self._spool, protocol=pickle.HIGHEST_PROTOCOL)
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            raise DataError(f"Cannot keep the tables for a second pass: {error}. Give a list.") from error
        return offset

    def _restored(self, entry: int | DataFile) -> Any:
        if isinstance(entry, DataFile) or self._spool is None:
            return entry
        self._spool.seek(entry)
        return pickle.load(self._spool)
