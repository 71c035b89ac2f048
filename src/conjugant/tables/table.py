"""What a format gives: a `Table`, with chunks of columns as they are stored."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from conjugant.errors import ConjugantError, DataError, listing, unknown_name
from conjugant.support.arrays import Integers
from conjugant.tables.batches import Kind
from conjugant.tables.cells import StoredColumn
from conjugant.tables.files import DataFile
from conjugant.tables.joining import SmallItem
from conjugant.tables.options import NO_OPTIONS
from conjugant.tables.values.names import name_key, tidy

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

BATCH_CELLS = 1_500_000
# Rows of stripped cells.
Rows: TypeAlias = Sequence[Sequence[str]]
# What a format is given to write: runs of rows, all with the same columns.
Frames: TypeAlias = "Iterable[pl.DataFrame]"
# The columns that are wanted as numbers, by position: each one's decimal mark and unit, where it has them.
Marks: TypeAlias = Mapping[int, tuple[str | None, str | None]]
NO_MARKS: Marks = {}


class Chunk(NamedTuple):
    """Consecutive rows of some columns, keyed by position. `place` and `repeats` are as in a `Batch`."""

    columns: Mapping[int, StoredColumn]
    rows: int
    place: Callable[[int], str]
    repeats: Integers | None = None

    def take(self, rows: Integers | slice) -> "Chunk":
        """Return some rows of a chunk that is not tallied, which still know their places."""
        positions = range(self.rows)[rows] if isinstance(rows, slice) else rows
        columns = {position: column.take(rows) for position, column in self.columns.items()}
        return Chunk(columns, len(positions), partial(_place_among, self.place, positions))

    def split(self) -> Iterator["Chunk"]:
        """Return its rows in equal chunks, none past the size of a batch."""
        count = -(-self.rows // batch_rows(len(self.columns)))
        if count == 1 or self.repeats is not None:
            return iter([self])
        return (
            self.take(slice(self.rows * at // count, self.rows * (at + 1) // count)) for at in range(count)
        )


Chunks: TypeAlias = Iterator[Chunk]
# The columns of several tables end to end, and for each table a chunk with no columns.
Joined: TypeAlias = tuple[Mapping[int, StoredColumn], list[Chunk]]


def _place_among(place: Callable[[int], str], positions: Any, row: int) -> str:
    return place(int(positions[row]))


def places(noun: str, numbers: Sequence[int] | Integers, title: str) -> Callable[[int], str]:
    """Return what words each row's place, from the rows' `numbers`: "line 7 of a.csv"."""
    template = f"{noun} {{}}" + (f" of {title}".replace("{", "{{").replace("}", "}}") if title else "")
    return partial(_place_among, template.format, numbers)


def batch_rows(columns: int) -> int:
    """Return how many rows of so many columns make a batch."""
    return max(BATCH_CELLS // max(columns, 1), 1)


def sample_rows(columns: int) -> int:
    """Return how many rows a column's kind is judged by, in a table of so many columns."""
    return max(min(10_000, 5_000_000 // max(columns, 1)), 1000)


@contextmanager
def reading(title: str) -> Iterator[None]:
    """Turn a library's complaint in the block into ours. One in Rust may panic, which is no Exception."""
    try:
        yield
    except (ConjugantError, MemoryError):
        raise
    except BaseException as error:
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise DataError(f"Cannot read {title or 'the table'}: {cause}.") from error


@lru_cache(1)
def _tidy_names(header: tuple[str, ...]) -> tuple[str, ...]:
    """Return the names stripped. A column with no name is named for its position, as in pandas."""
    return tuple(tidy(name) or f"Unnamed: {at}" for at, name in enumerate(header))


class Table(ABC):
    """One file, or one table in memory. A format need only give its `chunks`."""

    # Whether the format tells text from numbers, so that digits stored as text may be meant as text.
    typed = True
    separator: str | None = None
    # The first rows' stripped cells, in a format that is not typed.
    first_rows: Rows = ()
    # The kinds that the columns' types settle, by position, where it is slow to look at their cells.
    stored_kinds: Mapping[int, Kind] = {}
    # What else to try when a column is not found.
    advice = ""
    # Which of the file's tables this is, where it holds several.
    part = ""
    # How many of the last names are those of a frame's index, which are read only when they are asked for.
    index_levels = 0
    index: "pd.Index[Any] | None" = None
    file: DataFile | None = None
    options = NO_OPTIONS

    def __init__(self, header: Iterable[object], title: str = "") -> None:
        self.names = _tidy_names(tuple(map(str, header)))
        self.title = title
        # Where the table lies and how it is stored, by the name of the option that would say so.
        self.location: dict[str, Any] = {}
        self.notes: list[str] = []
        # Notes that bear on the result, and so are warnings too.
        self.cautions: list[str] = []

    @abstractmethod
    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        """Return these columns, whose positions rise.

        Where that is quicker, a format may parse those in `marks` as numbers. If it may `tally`, it may give
        like rows as one, in any order.
        """

    def as_small(self) -> SmallItem | None:
        """Return its form and size, if it is small and its format has `joined`."""
        return None

    def joined(self, run: Sequence[Self], positions: Sequence[int], marks: Marks) -> Joined | None:
        """Return these columns of a `run` of tables of its form, if those in `marks` are plain numbers."""
        return None

    def samples(self, position: int) -> Iterator[StoredColumn]:
        """Return one column from its top, for callers that stop as soon as they have seen enough."""
        return (chunk.columns[position] for chunk in self.chunks([position]))

    def samples_past(self, position: int, rows: int) -> Iterator[StoredColumn]:
        """Yield the rest of a column, for a format that has a quicker way to its first `rows`."""
        for column in Table.samples(self, position):
            if rows < len(column):
                yield column.take(slice(max(rows, 0), None))
            rows -= len(column)

    def facts(self) -> dict[str, Any]:
        """Return all that a table which stands in for this one must share with it."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names without those of an index."""
        return self.names[: len(self.names) - self.index_levels]

    @cached_property
    def _positions(self) -> dict[str, int]:
        counts = Counter(self.names)
        return {name: position for position, name in enumerate(self.names) if counts[name] == 1}

    @cached_property
    def _key_counts(self) -> Counter[str]:
        return Counter(map(name_key, set(self.names)))

    def has_twin(self, name: str) -> bool:
        """Return whether another column's name differs from this only in case, or in how words are joined."""
        return self._key_counts[name_key(name)] > 1

    def position(self, name: str) -> int:
        """Return where a column is: by its exact name, or else ignoring case and how words are joined."""
        if name in self._positions:
            return self._positions[name]
        wanted = tidy(str(name))
        for key in (str, str.casefold, name_key):
            if matches := [at for at, known in enumerate(self.names) if key(known) == key(wanted)]:
                break
        if len(matches) == 1:
            return matches[0]
        if matches:
            columns = listing([f"{self.names[at]} (column {at + 1})" for at in matches])
            problem = f"The name {name!r} fits several columns: {columns}. Rename all but one."
            if line := self.location.get("header_line"):
                problem = f"The header in line {line} has the duplicate name {name!r}. {problem}"
        else:
            problem = f"{unknown_name('column', wanted, self.names)} {self.advice.strip()}".rstrip()
        raise DataError(f"In {self.title}: {problem}" if self.title else problem)
