"""Files in a forked child, such as a worker of `multiprocessing.Pool`.

polars' threads do not survive a fork, and it would wait for them for ever. So a child whose parent had
loaded polars hands that work to a helper: a new interpreter, which ends when the child does.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any

from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.formats.cells import as_series
from conjugant.tables.table import Chunk, RawColumn, Spellings, Table

_START = "import sys; sys.path[:] = sys.argv[1:]; from conjugant.tables.forked import serve; serve()"


class Helper:
    """Runs functions in another process, one at a time. Started by the first call."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        # The keys of tables and iterators that it may let go of.
        self.unused: list[int] = []

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's result, or its error."""
        with self._turn:
            unused = [self.unused.pop() for _ in range(len(self.unused))]
            request = pickle.dumps((unused, function, arguments))
            process: Any = self._process or subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the caller.
            )
            self._process = None
            try:
                process.stdin.write(request)
                process.stdin.flush()
                error, result = pickle.load(process.stdout)
                self._process = process
            except (OSError, EOFError, pickle.UnpicklingError) as failure:
                raise DataError("The process that reads files for this forked one has ended.") from failure
            finally:
                if self._process is None:
                    process.kill()
        if error:
            raise error
        return result


# Set in a child where polars cannot run.
helper: Helper | None = None
_keys = count()
# In the helper, the tables and iterators that are open.
_kept: dict[int, Any] = {}


def _after_fork() -> None:
    global helper
    helper = Helper() if "polars" in sys.modules else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
# This file may be imported only after the fork.
if multiprocessing.parent_process() and multiprocessing.get_start_method() == "fork":
    _after_fork()


def serve() -> None:
    """The helper's whole life."""
    with suppress(EOFError, BrokenPipeError):
        while True:
            unused, function, arguments = pickle.load(sys.stdin.buffer)
            for key in unused:
                _kept.pop(key, None)
            try:
                reply = pickle.dumps((None, function(*arguments)))
            except Exception as error:
                reply = pickle.dumps((error, None))
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()


class HelpedTable(Table):
    """Stands in for the table that `opening(file)` gives, which the helper holds."""

    def __init__(self, helper: Helper, opening: Callable[[DataFile], Table], file: DataFile) -> None:
        self._helper, self._key = helper, next(_keys)
        weakref.finalize(self, helper.unused.append, self._key)
        file.part, shared = helper.call(_open, self._key, opening, file)
        super().__init__(())
        self.file = file
        vars(self).update(shared)

    def _each(self, method: str, *arguments: Any) -> Iterator[Any]:
        key = next(_keys)
        try:
            self._helper.call(_begin, key, self._key, method, arguments)
            for number in count():
                items, shared = self._helper.call(_advance, key, self._key)
                self.notes += [note for note in shared["notes"] if note not in self.notes]
                self.location |= shared["location"]
                if not items:
                    return
                place = partial(self._place, method, arguments, number)
                yield replace(items[0], place=place) if isinstance(items[0], Chunk) else items[0]
        finally:
            self._helper.unused.append(key)

    def _place(self, method: str, arguments: Sequence[Any], number: int, row: int) -> str:
        return str(self._helper.call(_place, self._key, method, arguments, number, row))

    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        return self._each("chunks", list(positions), dict(spellings))

    def tallied_chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        return self._each("tallied_chunks", list(positions), dict(spellings))

    def samples(self, position: int) -> Iterator[RawColumn]:
        return self._each("samples", position)

    def pieces(self) -> Iterator[Sequence[Any]]:
        return self._each("pieces")

    def first_rows(self) -> Sequence[Sequence[str]]:
        return list(self._each("first_rows"))


def _shared(table: Table) -> dict[str, Any]:
    return {name: getattr(table, name) for name in Table.FACTS}


def _open(key: int, opening: Callable[[DataFile], Table], file: DataFile) -> tuple[Any, ...]:
    _kept[key] = table = opening(file)
    return file.part, _shared(table)


def _begin(key: int, table: int, method: str, arguments: Sequence[Any]) -> None:
    items = getattr(_kept[table], method)(*arguments)
    # Columns go back in pandas, since the child cannot use those of polars.
    _kept[key] = ([*map(as_series, piece)] for piece in items) if method == "pieces" else iter(items)


def _advance(key: int, table: int) -> tuple[list[Any], dict[str, Any]]:
    """The next item, if any. A chunk's `place` does not pickle, and stays behind."""
    items = [replace(each, place=str) if isinstance(each, Chunk) else each for each in islice(_kept[key], 1)]
    return items, _shared(_kept[table])


def _place(table: int, method: str, arguments: Sequence[Any], number: int, row: int) -> str:
    """Only an error needs this, so the chunk is read again."""
    return str(next(islice(getattr(_kept[table], method)(*arguments), number, None)).place(row))
