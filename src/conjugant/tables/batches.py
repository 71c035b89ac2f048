"""What models are given: batches of rows, as numbers and labels."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, TypeAlias

import numpy as np

from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import in_threads
from conjugant.tables.joining import SmallItem, runs_of_like

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]

# A model pays for each batch by its levels, so batches with fewer rows than this are joined.
_FEW_ROWS = 2**15
# A row counts once for each so many columns that it has.
_NARROW_COLUMNS = 32
_THREADED_ROWS = 2**17


@dataclass(frozen=True)
class Labels:
    """A text column as integer codes.

    `codes` (rows,) index `levels`, with -1 for a missing cell. Levels are distinct and may include some
    that no row has. `declared` says that the user chose their order, as in a pandas categorical.
    """

    codes: Integers
    levels: tuple[str, ...]
    declared: bool = False

    def take(self, rows: Integers | slice) -> "Labels":
        """Return some of its rows, with all its levels."""
        return Labels(self.codes[rows], self.levels, self.declared)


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


def missing_cells(column: Column) -> Booleans:
    """Return which cells (rows,) of a column are missing."""
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def numbers_or_codes(column: Column) -> Floats:
    """Return a column's numbers (rows,), or the codes of its labels, with NaN where missing."""
    if isinstance(column, Labels):
        return np.where(column.codes < 0, np.nan, column.codes)
    return np.asarray(column, float)


def take_rows(batch: Batch, chosen: Integers | slice) -> Batch:
    """Return some rows of a batch, which still know their places in the source."""
    positions = range(batch.rows)[chosen] if isinstance(chosen, slice) else chosen

    def take(column: Column) -> Column:
        return column.take(chosen) if isinstance(column, Labels) else column[chosen]

    mapper = in_threads if len(positions) >= _THREADED_ROWS and not isinstance(chosen, slice) else map
    columns = dict(zip(batch.columns, mapper(take, list(batch.columns.values())), strict=True))
    return Batch(columns, len(positions), lambda row: batch.place(int(positions[row])))


def coalesced(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield the same rows, with runs of small batches as one."""
    held = (_copied(batch) if _as_small(batch) else batch for batch in batches)
    for run in runs_of_like(held, _as_small, _FEW_ROWS):
        yield _joined(run) if len(run) > 1 else run[0]


def _as_small(batch: Batch) -> SmallItem | None:
    """Return a small batch's size, and as its form the declared orders of levels, which must not be lost."""
    size = batch.rows * max(len(batch.columns) // _NARROW_COLUMNS, 1)
    if size >= _FEW_ROWS or batch.repeats is not None:
        return None
    labels = (column for column in batch.columns.values() if isinstance(column, Labels))
    return SmallItem([column.levels if column.declared else None for column in labels], size)


def _copied(batch: Batch) -> Batch:
    """Return the batch with numbers of its own, since a generator may fill its arrays again."""
    columns = {
        name: column if isinstance(column, Labels) else column.copy()
        for name, column in batch.columns.items()
    }
    return Batch(columns, batch.rows, batch.place)


def whole_batch(batches: Iterable[Batch]) -> Batch | None:
    """Return all the rows as one batch, or None if there are none."""
    run = [_copied(batch) for batch in batches if batch.rows]
    return _joined(run) if run else None


def places_in_turn(places: Sequence[Callable[[int], str]], rows: Sequence[int]) -> Callable[[int], str]:
    """Return what words a row's place, where parts with these `places` and so many `rows` lie end to end."""
    starts = [0, *accumulate(rows)]

    def place(row: int) -> str:
        at = bisect_right(starts, row) - 1
        return places[at](row - starts[at])

    return place


def _joined(run: Sequence[Batch]) -> Batch:
    rows = [batch.rows for batch in run]
    columns = {name: end_to_end([batch.columns[name] for batch in run]) for name in run[0].columns}
    return Batch(columns, sum(rows), places_in_turn([batch.place for batch in run], rows))


def end_to_end(parts: Sequence[Column]) -> Column:
    """Return the runs of one column as one, with labels numbered in the order of their first runs."""
    if len(parts) == 1:
        return parts[0]
    labels = [part for part in parts if isinstance(part, Labels)]
    if not labels:
        return np.concatenate([np.asarray(part) for part in parts])
    numbering: dict[str, int] = {}
    codes = []
    for part in labels:
        numbers = [numbering.setdefault(level, len(numbering)) for level in part.levels]
        codes.append(np.array([*numbers, -1]).take(part.codes))
    return Labels(np.concatenate(codes), tuple(numbering), labels[0].declared)
