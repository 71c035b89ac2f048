"""The files and tables that make up a source, in order."""

import os
import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from io import IOBase
from itertools import chain, count, groupby, islice
from typing import IO, Any

from conjugant.errors import DataError
from conjugant.tables import forked
from conjugant.tables.files import DataFile, find_files
from conjugant.tables.formats import is_table, open_table
from conjugant.tables.formats.cells import is_a
from conjugant.tables.formats.memory import is_row, rows_as_columns
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import COPY_COLUMN, COPY_MARK, Table

_ROWS_A_TABLE = 50_000
# So many small files stay open too, since a column is judged by the rows of several.
_MOST_OPEN, _SMALL_BYTES = 100, 2**16
_KNOWN_LIBRARIES = ("pandas", "polars", "pyarrow")


def _flatten(items: Iterable[Any]) -> Iterator[Any]:
    """Paths become files, and runs of single rows become dicts of columns."""
    names: dict[Any, None] = {}
    for are_rows, run in groupby(items, is_row):
        if are_rows:
            # Copied, because a generator may fill the same dict again for its next row.
            while rows := [
                dict(row) for row in islice(run, None if isinstance(items, Collection) else _ROWS_A_TABLE)
            ]:
                names |= dict.fromkeys(chain.from_iterable(rows))
                yield rows_as_columns(rows, names)
        else:
            for item in run:
                yield from find_files(item) if isinstance(item, str | os.PathLike) else [_rereadable(item)]


def _rereadable(item: Any) -> Any:
    """An Arrow stream, which may give its rows only once, as a table."""
    if is_a(item, "pyarrow", "RecordBatchReader"):
        return item.read_all()
    if (
        hasattr(item, "__arrow_c_stream__")
        and type(item).__module__.partition(".")[0] not in _KNOWN_LIBRARIES
    ):
        from conjugant.tables.formats.polars_tables import polars_frame

        return polars_frame(item, "")
    return item


class Parts:
    """A collection can be gone through any number of times, and an iterator once unless it is spooled."""

    def __init__(self, data: Any, options: ReadOptions) -> None:
        single = isinstance(data, str | bytes | IOBase) or is_table(data) or not isinstance(data, Iterable)
        self.single = single and not isinstance(data, str | os.PathLike)
        self.one_shot = not single and not isinstance(data, Collection)
        self.files: list[DataFile] = []
        self.imputed: list[Any] = []
        self._in_fit: Callable[[DataFile], None] | None = None
        self._options = options
        self._pending = iter([_rereadable(data)]) if self.single else _flatten([data] if single else data)
        self._held: deque[tuple[Any, Table | None]] = deque()
        self._taken = 0
        self._spool: IO[bytes] | None = None
        self._spooled: list[int | DataFile] = []
        while not self.one_shot and self._pull():
            pass
        self.several = self.one_shot or len(self._held) > 1
        self.total_bytes = None if self.one_shot else sum(file.size for file in self.files)

    def _pull(self) -> bool:
        for item in self._pending:
            if isinstance(item, DataFile):
                self.files.append(item)
                if self._in_fit:
                    self._in_fit(item)
            elif COPY_MARK in getattr(item, "attrs", ()) or (
                hasattr(item, "iloc") and COPY_COLUMN in item.index.names
            ):
                self.imputed.append(item)
            self._held.append((item, None))
            return True
        return False

    def resume(self, in_fit: Callable[[DataFile], None]) -> None:
        """Mark each file that has grown from one of these."""
        self._in_fit = in_fit
        for file in self.files:
            in_fit(file)

    def as_counted(self, file: DataFile) -> Table:
        """The table that a file was before it grew."""
        return self._open(file.as_counted(), 0)

    def reopen(self, options: ReadOptions) -> None:
        """Use other options from now on, also for a table that has been looked into."""
        self._options = options
        self._held = deque((item, None) for item, _ in self._held)

    def _open(self, item: Any, number: int) -> Table:
        opening = partial(
            open_table, options=self._options, title="" if self.single else f"table {number + 1}"
        )
        if forked.helper and isinstance(item, DataFile):
            return forked.HelpedTable(forked.helper, opening, item)
        return opening(item)

    def ahead(self) -> Iterator[Table]:
        """The tables that have not been used up, without using them up."""
        for at in count():
            if at >= len(self._held) and not self._pull():
                return
            item, table = self._held[at]
            table = table or self._open(item, self._taken + at)
            # The first stays open, since it answers most questions. All together may not fit.
            if at == 0 or (at < _MOST_OPEN and isinstance(item, DataFile) and item.size < _SMALL_BYTES):
                self._held[at] = item, table
            yield table

    def tables(self, spool: bool = False) -> Iterator[Table]:
        """Every table from the first."""
        if not self.one_shot:
            yield from self.ahead()
            return
        if self._taken > len(self._spooled):
            raise DataError("This iterator of tables is used up. Give a list of tables, or a new iterator.")
        for number in count():
            if number < self._taken:
                yield self._open(self._recall(number), number)
            elif table := next(self.ahead(), None):
                item, _ = self._held.popleft()
                if spool or self._spooled:
                    self._spooled.append(item if isinstance(item, DataFile) else self._store(item))
                self._taken += 1
                yield table
            else:
                return

    def _store(self, item: Any) -> int:
        try:
            if self._spool is None:
                # Pickles are safe here: the file has no name, and only this object writes to it.
                self._spool = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._spool.close)
            offset = self._spool.seek(0, os.SEEK_END)
            pickle.dump(item, self._spool, protocol=pickle.HIGHEST_PROTOCOL)
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            raise DataError(
                f"Cannot keep the tables for a second pass: {error}. Give them as a list."
            ) from error
        return offset

    def _recall(self, number: int) -> Any:
        entry = self._spooled[number]
        if isinstance(entry, DataFile):
            return entry
        assert self._spool is not None
        self._spool.seek(entry)
        return pickle.load(self._spool)
