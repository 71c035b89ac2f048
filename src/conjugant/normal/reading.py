"""Read the modelled columns: into statistics for a fit, or whole for questions about each row."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.arrays import Booleans, Floats, Integers
from conjugant.design.cleaning import small_batches
from conjugant.design.weighting import refuse_infinite
from conjugant.errors import DataError, counted, listing, warn
from conjugant.fit import Provenance, fold_rows
from conjugant.normal.statistics import Patterns
from conjugant.parallel import in_threads, spans
from conjugant.statistics.rows import LARGEST_VALUE, NotFiniteError
from conjugant.tables import NO_HABITS, Batch, Habits, Kind, ReadOptions, Source, is_a, open_source

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS, _BLOCK_CELLS, _GLANCE_ROWS = 2**22, 2**16, 256


def as_source(
    data: Any, names: Sequence[str] = (), habits: Habits = NO_HABITS, keep_empty_rows: bool = False
) -> Source:
    """Any table. The columns of a bare matrix are `names`, or else `x0, x1, ...`."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        matrix = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data
        if matrix.ndim == 1:
            matrix = matrix[None] if names and len(names) > 1 else matrix[:, None]
        if matrix.ndim != 2 or (names and len(names) != matrix.shape[1]):
            wanted = f" and the columns {listing(names)}" if names else ""
            raise DataError(f"An array needs one row for each case{wanted}; its shape is {data.shape}.")
        data = dict(zip(names or (f"x{index}" for index in range(matrix.shape[1])), matrix.T, strict=True))
    return open_source(data, ReadOptions(keep_empty_rows=keep_empty_rows), habits=habits)


def column_names(columns: Any) -> list[str]:
    """What `columns=` names: one column, or several."""
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    return [str(each).strip() for each in ([columns] if single else columns)]


def _batches(source: Source, names: Sequence[str], rereadable: bool = False) -> Iterator[Batch]:
    kinds: dict[str, Kind] = dict.fromkeys(names, "number")
    return (
        each for each in small_batches(source, kinds, _BATCH_CELLS // len(names), rereadable) if each.rows
    )


def _columns(batch: Batch, names: Sequence[str]) -> list[Floats]:
    return [np.asarray(batch.columns[name]) for name in names]


def _refuse_infinite(batch: Batch, names: Sequence[str]) -> None:
    for name, column in zip(names, _columns(batch, names), strict=True):
        refuse_infinite(name, column, batch.place)


def gather(source: Source, names: Sequence[str], again: bool) -> tuple[Patterns, Provenance]:
    """Read a source once, a batch at a time."""
    return fold_rows(source, names, partial(_gather, names), Patterns.merge, again)


def _gather(names: Sequence[str], source: Source) -> tuple[Patterns, Provenance]:
    patterns = Patterns.empty(len(names))
    for batch in _batches(source, names):
        patterns = patterns.merge(_reduce(batch, names))
    return patterns, Provenance()


def _reduce(batch: Batch, names: Sequence[str]) -> Patterns:
    columns = _columns(batch, names)
    # The kernel notices NaN and infinity, so complete rows need no scan of their own.
    if not np.isnan([column[:_GLANCE_ROWS] for column in columns]).any():
        with suppress(NotFiniteError):
            return Patterns.of_complete(columns)
    _refuse_infinite(batch, names)
    return Patterns.of(columns)


@dataclass(frozen=True)
class Table:
    """The modelled columns of a source as `values` (n, p), with NaN for holes. `kept` marks their rows."""

    source: Source
    names: Sequence[str]
    values: Floats
    kept: Booleans
    # A pandas frame's own column labels, which need not be text.
    labels: Any = None

    @cached_property
    def holes(self) -> tuple[Integers, Integers]:
        """The row and the column of each hole, along the rows."""
        return np.divmod(np.flatnonzero(np.isnan(self.values)), len(self.names))

    @property
    def index(self) -> "pd.Index[Any]":
        """The input's own index, or else row numbers from 0."""
        import pandas as pd

        return pd.RangeIndex(len(self.values)) if self.source.index is None else self.source.index

    def frame(self) -> "pd.DataFrame":
        """Every column as it was given."""
        frame = _whole(self.source)
        return (frame if self.kept.all() else frame[self.kept]).set_axis(self.index)


def _whole(source: Source) -> "pd.DataFrame":
    import pandas as pd

    frames = list(source.frames()) or [pd.DataFrame(columns=list(source.names))]
    return frames[0] if len(frames) == 1 else pd.concat(frames)


def _matrix(batches: Sequence[Batch], names: Sequence[str]) -> Floats:
    """The rows (n, p) side by side in memory, turned about in blocks that stay in cache."""
    ends = np.cumsum([0, *(batch.rows for batch in batches)])
    values = np.empty((ends[-1], len(names)))

    def fill(number: int) -> None:
        columns, rows = _columns(batches[number], names), values[ends[number] : ends[number + 1]]
        for span in spans(0, len(rows), max(_BLOCK_CELLS // len(names), 1024)):
            block = np.array([column[span] for column in columns])
            rows[span] = block.T
            if (np.abs(block) > LARGEST_VALUE).any():
                _refuse_infinite(batches[number], names)

    in_threads(fill, range(len(batches)))
    return values


def read_table(data: Any, names: Sequence[str], habits: Habits) -> Table:
    """All rows. A file's row of empty cells is a case with nothing observed, unless it lacks even a label."""
    source = as_source(data, names, habits, keep_empty_rows=True)
    values = _matrix(list(_batches(source, names, rereadable=True)), names)
    empty = np.zeros(len(values), bool)
    if (
        len(source.names) > len(names)
        and source.index is None
        and (blank := np.isnan(values).all(axis=1)).any()
        and source.fingerprints()
    ):
        cells = _whole(source).iloc[np.flatnonzero(blank)]
        empty[blank] = (cells.isna() | (cells.astype(str) == "")).all(axis=1)
    if empty.any():
        warn(f"Skipped {counted(int(empty.sum()), 'row')} with nothing in any column.")
    labels = data.columns if is_a(data, "pandas", "DataFrame") else None
    return Table(source, names, values[~empty] if empty.any() else values, ~empty, labels)
