"""What a format gives: a `Table`, with chunks of cells as they are stored."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias
from unicodedata import normalize

from numpy.typing import NDArray

from conjugant.errors import DataError, listing, unknown_name
from conjugant.support.arrays import Integers
from conjugant.tables.batches import Kind, Labels
from conjugant.tables.files import DataFile

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

BATCH_CELLS = 1_500_000
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_WORD_BREAK = re.compile(r"[\s_.]+")
# The pandas dtype of cells from a text file. A format with types stores its plain numbers as such.
UNTYPED: Literal["string"] = "string"

# How many rows at either end of a table are looked at, to tell what does not belong to it.
END_ROWS = 100
# How many of a table's first rows are kept, to know it among others.
OPENING_ROWS = 128
# The columns that number imputed copies and their rows in a file, as R's mice names them.
COPY_COLUMN, ROW_COLUMN = ".imp", ".id"
# The key in `attrs` that marks a pandas frame as an imputed copy.
COPY_MARK = "conjugant.completed"
# Rows of stripped cells.
Rows: TypeAlias = Sequence[Sequence[str]]
# What a format is given to write: runs of rows, all with the same columns.
Frames: TypeAlias = "Iterable[pl.DataFrame]"
# The columns that are wanted as numbers, by position: each one's decimal mark and unit, where it has them.
Spellings: TypeAlias = Mapping[int, tuple[str | None, str | None]]


class RawColumn(NamedTuple):
    """Part of a column as it is stored. With no `kind`, its labels are text that may spell anything."""

    kind: Kind | None
    values: NDArray[Any] | Labels

    @property
    def rows(self) -> int:
        """How many cells it has."""
        return len(self.values.codes if isinstance(self.values, Labels) else self.values)

    def take(self, rows: Integers | slice) -> "RawColumn":
        """Some of its cells."""
        if isinstance(self.values, Labels):
            return RawColumn(self.kind, replace(self.values, codes=self.values.codes[rows]))
        return RawColumn(self.kind, self.values[rows])


@dataclass(frozen=True)
class Untyped:
    """A column of a text file as it was spelled. In pandas its dtype is `UNTYPED`."""

    texts: "pl.Series"

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of some columns, keyed by position."""

    columns: Mapping[int, RawColumn]
    rows: int
    place: Callable[[int], str]
    repeats: Integers | None = None


def encodable(text: str) -> str:
    """With lone surrogates spelled out: Python makes them of stray bytes, and no file can hold them."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    if not text.isascii():
        text = normalize("NFC", encodable(text).strip("\ufeff\u200b").replace("\u00a0", " "))
    return text.strip("\0").strip().replace("\r\n", "\n")


@lru_cache(2**14)
def name_key(name: str) -> str:
    """What is the same in `Body Mass`, `body_mass` and R's `body.mass`."""
    return _WORD_BREAK.sub("_", tidy(name).casefold())


def column_names(header: Iterable[object]) -> tuple[str, ...]:
    """Stripped names. An empty one is named for its position, as pandas does."""
    return tuple(tidy(str(name)) or f"Unnamed: {position}" for position, name in enumerate(header))


def batch_rows(columns: int) -> int:
    """How many rows of so many columns make a batch."""
    return max(BATCH_CELLS // max(columns, 1), 1)


def past_rows(runs: Iterable[RawColumn], rows: int) -> Iterator[RawColumn]:
    """A column's runs of cells, without its first `rows` rows."""
    for run in runs:
        if rows < run.rows:
            yield run.take(slice(max(rows, 0), None))
        rows -= run.rows


def sample_rows(columns: int) -> int:
    """How many rows a column's kind is judged by, in a table of so many columns."""
    return max(min(10_000, 5_000_000 // max(columns, 1)), 1000)


class Table(ABC):
    """One file, or one table in memory."""

    # What a table learns as it is opened and read, and what one that stands in for it must share.
    FACTS = (
        "names",
        "title",
        "typed",
        "separator",
        "advice",
        "index_levels",
        "location",
        "notes",
        "cautions",
    )

    # Whether the format tells text from numbers, so that digits stored as text may be meant as text.
    typed = True
    separator: str | None = None
    # What else to try when a column is not found.
    advice = ""
    file: DataFile | None = None
    index: "pd.Index[Any] | None" = None
    # How many of the last names are those of a frame's index, which are read only when they are asked for.
    index_levels = 0

    def __init__(self, header: Iterable[object], title: str = "") -> None:
        self.names = column_names(header)
        self.title = title
        # Where the table lies and how it is stored, by the name of the option that would say so.
        self.location: dict[str, Any] = {}
        self.notes: list[str] = []
        # Notes that bear on the result, and so are warnings too.
        self.cautions: list[str] = []

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @abstractmethod
    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        """These columns. A format may parse those in `spellings` itself, where that is quicker."""

    @abstractmethod
    def pieces(self) -> Iterator[Sequence[Any]]:
        """Every column untouched, in whatever library holds it, with the rows that `chunks` gives."""

    def tallied_chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        """As `chunks`, but in any order, and with like rows as one with `repeats` where that is quicker."""
        return self.chunks(positions, spellings)

    def samples(self, position: int) -> Iterator[RawColumn]:
        """One column in order, for callers that stop as soon as they have seen enough."""
        return (chunk.columns[position] for chunk in self.chunks([position], {}))

    def first_rows(self) -> Rows:
        """The first rows' stripped cells, in a format that stores numbers as text."""
        return ()

    def row_place(self, first: int) -> Callable[[int], str]:
        """Words the position of a row in a chunk that has `first` rows before it."""
        title = f" of {self.title}" if self.title else ""
        return lambda row: f"row {first + row + 1}{title}"

    def has_twin(self, name: str) -> bool:
        """Whether another column's name differs from this only in letter case, or in how words are joined."""
        return self._key_counts[name_key(name)] > 1

    @cached_property
    def _key_counts(self) -> Counter[str]:
        return Counter(map(name_key, self._positions))

    def position(self, name: str) -> int:
        """Where the column is: by its exact name, or else ignoring letter case and how words are joined."""
        if name in self._positions and (
            len(self._positions) == len(self.names) or self.names.count(name) == 1
        ):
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
            if "header_line" in self.location:
                line = self.location["header_line"]
                problem = f"The header in line {line} has the duplicate name {name!r}. {problem}"
        else:
            problem = f"{unknown_name('column', wanted, self.names)} {self.advice.strip()}".rstrip()
        raise DataError(f"In {self.title}: {problem}" if self.title else problem)
