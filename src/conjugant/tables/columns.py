"""The one form in which every kind of table reaches the models."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from conjugant.arrays import Floats, Integers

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
