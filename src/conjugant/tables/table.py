"""A `Table` gives chunks of cells as they are stored. The models get batches of numbers and labels."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias
from unicodedata import normalize

from numpy.typing import NDArray

from conjugant.arrays import Floats, Integers
from conjugant.errors import DataError, listing, unknown_name
from conjugant.tables.files import DataFile

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

BATCH_CELLS = 1_500_000
UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_WORD_BREAK = re.compile(r"[\s_.]+")
# The pandas dtype of cells from a text file. A format with types stores its plain numbers as such.
UNTYPED: Literal["string"] = "string"

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]


@dataclass(frozen=True)
class Labels:
    """A text column as integer codes.

    `codes` (rows,) index `levels`, with -1 for a missing cell. Levels are distinct and may include some
    that no row has. `declared` says that the user chose their order, as in a pandas categorical.
    """

    codes: Integers
    levels: tuple[str, ...]
    declared: bool = False


# Numbers are (rows,) with NaN for a missing cell. Booleans are 0 and 1, and dates are days since
# 1970-01-01 UTC. They may be views of the user's memory, so nothing writes to them.
Column: TypeAlias = Floats | Labels


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table. `place` words a row's position for a message: "line 7 of a.csv".

    In a tallied batch, each row stands for `repeats` (rows,) like it.
    """

    columns: Mapping[str, Column]
    rows: int
    place: Callable[[int], str]
    repeats: Integers | None = None


# What a format is given to write: runs of rows, all with the same columns.
Frames: TypeAlias = "Iterable[pl.DataFrame]"
# The columns that are wanted as numbers, by position, with their decimal marks as far as they are known.
Marks: TypeAlias = Mapping[int, str | None]


class Cells(NamedTuple):
    """Part of a column as it is stored. Labels hold text as it was spelled, still to be interpreted."""

    kind: Kind
    values: NDArray[Any] | Labels


@dataclass(frozen=True)
class Untyped:
    """A column of a text file as it was spelled. In pandas its dtype is `UNTYPED`."""

    texts: "pl.Series"

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of some columns, keyed by position."""

    columns: Mapping[int, Cells]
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
    return text.strip("\0").strip()


def name_key(name: str) -> str:
    """What is the same in `Body Mass`, `body_mass` and R's `body.mass`."""
    return _WORD_BREAK.sub("_", tidy(name).casefold())


def column_names(header: Iterable[object]) -> tuple[str, ...]:
    """Stripped names. An empty one is named for its position, as pandas does."""
    return tuple(tidy(str(name)) or f"Unnamed: {position}" for position, name in enumerate(header))


def batch_rows(columns: int) -> int:
    """How many rows of so many columns make a batch."""
    return max(BATCH_CELLS // max(columns, 1), 1)


class Table(ABC):
    """One file, or one table in memory."""

    # Whether the format tells text from numbers, so that digits stored as text may be meant as text.
    typed = True
    separator: str | None = None
    # What else to try when a column is not found.
    advice = ""
    file: DataFile | None = None
    index: "pd.Index[Any] | None" = None
    # Cells that the user says are missing, in any kind of column.
    missing_words: frozenset[str] = frozenset()

    def __init__(self, header: Iterable[object], title: str = "") -> None:
        self.names = column_names(header)
        self.title = title
        self.notes: list[str] = []
        # Notes that bear on the result, and so are warnings too.
        self.cautions: list[str] = []
        self._positions = {name: position for position, name in enumerate(self.names)}

    @abstractmethod
    def chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        """These columns. A format may parse those in `marks` itself, where that is quicker."""

    @abstractmethod
    def pieces(self) -> Iterator[Sequence[Any]]:
        """Every column untouched, in whatever library holds it, with the rows that `chunks` gives."""

    def tallied_chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        """As `chunks`, but in any order, and with like rows as one with `repeats` where that is quicker."""
        return self.chunks(positions, marks)

    def samples(self, position: int) -> Iterator[Cells]:
        """All of one column, for callers that stop as soon as they have seen enough."""
        return (chunk.columns[position] for chunk in self.chunks([position], {}))

    def first_rows(self) -> Sequence[Sequence[str]]:
        """Some rows as text, where the format has one way of spelling numbers for all its columns."""
        return ()

    def row_place(self, first: int) -> Callable[[int], str]:
        """Words the position of a row in a chunk that has `first` rows before it."""
        title = f" of {self.title}" if self.title else ""
        return lambda row: f"row {first + row + 1}{title}"

    def position(self, name: str) -> int:
        """Where the column is: by its exact name, or else ignoring letter case and how words are joined."""
        if name in self._positions and len(self._positions) == len(self.names):
            return self._positions[name]
        wanted = tidy(str(name))
        for key in (str, str.casefold, name_key):
            if matches := [at for at, known in enumerate(self.names) if key(known) == key(wanted)]:
                break
        if len(matches) == 1:
            return matches[0]
        if matches:
            problem = (
                f"The name {name!r} fits several columns: {listing([self.names[at] for at in matches])}."
            )
        else:
            problem = f"{unknown_name('column', wanted, self.names)} {self.advice}".rstrip()
        raise DataError(f"In {self.title}: {problem}" if self.title else problem)
