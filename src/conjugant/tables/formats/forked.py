"""A file's table in a forked child, where the helper process reads it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from conjugant.tables import helper
from conjugant.tables.cells import StoredColumn
from conjugant.tables.files import DataFile
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import NO_MARKS, Chunks, Marks, Table

_keys = count()
# In the helper: the tables and iterators that the child has open, by their keys.
_held: dict[int, Any] = {}
# In the child: the keys of those that it has let go of.
_released: list[int] = []


class _Handle:
    """Stands for the object that `make(*arguments)` gives in the helper, for as long as this one lives."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self.key = next(_keys)
        helper.call(_hold, self.key, make, arguments, [_released.pop() for _ in range(len(_released))])

    def __del__(self) -> None:
        _released.append(self.key)


class HelpedTable(Table):
    """Stands in for the table that `read(file, options)` gives in the helper."""

    def __init__(self, read: Callable[..., Table], file: DataFile, options: ReadOptions) -> None:
        self._table = _Handle(read, file, options)
        vars(self).update(helper.call(_facts, self._table.key))

    def _items(self, method: str, *arguments: Any) -> Iterator[Any]:
        items = _Handle(_iterate, self._table.key, method, arguments)
        while (item := helper.call(_advance, items.key)) is not None:
            yield item
        facts = helper.call(_facts, self._table.key)
        self.notes += [note for note in facts["notes"] if note not in self.notes]
        self.location |= facts["location"]

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        return self._items("chunks", positions, dict(marks), tally)

    def samples(self, position: int) -> Iterator[StoredColumn]:
        return self._items("samples", position)


def _hold(key: int, make: Callable[..., Any], arguments: Sequence[Any], released: Sequence[int]) -> None:
    for old in released:
        _held.pop(old, None)
    _held[key] = make(*arguments)


def _facts(table: int) -> Any:
    return _held[table].facts()


def _iterate(table: int, method: str, arguments: Sequence[Any]) -> Any:
    return getattr(_held[table], method)(*arguments)


def _advance(items: int) -> Any:
    return next(_held[items], None)
