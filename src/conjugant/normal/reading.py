"""Read the modelled columns: a batch at a time for a fit, or whole for questions about each row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.arrays import Booleans, Floats, Integers
from conjugant.design.cleaning import small_batches
from conjugant.design.weighting import refuse_infinite
from conjugant.errors import DataError, counted, listing, warn
from conjugant.parallel import in_threads, spans
from conjugant.statistics.rows import LARGEST_VALUE
from conjugant.tables import NO_HABITS, Batch, Habits, Kind, ReadOptions, Source, is_a, open_source

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS, _BLOCK_CELLS = 2**22, 2**16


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


def number_batches(source: Source, names: Sequence[str], rereadable: bool = False) -> Iterator[Batch]:
    """These columns as numbers, in batches of a bounded size that are not empty."""
    kinds: dict[str, Kind] = dict.fromkeys(names, "number")
    return (
        each for each in small_batches(source, kinds, _BATCH_CELLS // len(names), rereadable) if each.rows
    )


def columns_of(batch: Batch, names: Sequence[str]) -> list[Floats]:
    """An array (n,) for each name."""
    return [np.asarray(batch.columns[name]) for name in names]


def refuse_infinite_cells(batch: Batch, names: Sequence[str]) -> None:
    """Name the first cell that is infinite, if there is one."""
    for name, column in zip(names, columns_of(batch, names), strict=True):
        refuse_infinite(name, column, batch.place)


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
        columns, rows = columns_of(batches[number], names), values[ends[number] : ends[number + 1]]
        for span in spans(0, len(rows), max(_BLOCK_CELLS // len(names), 1024)):
            block = np.array([column[span] for column in columns])
            rows[span] = block.T
            if (np.abs(block) > LARGEST_VALUE).any():
                refuse_infinite_cells(batches[number], names)

    in_threads(fill, range(len(batches)))
    return values


def read_table(data: Any, names: Sequence[str], habits: Habits) -> Table:
    """All rows. A file's row of empty cells is a case with nothing observed, unless it lacks even a label."""
    source = as_source(data, names, habits, keep_empty_rows=True)
    values = _matrix(list(number_batches(source, names, rereadable=True)), names)
    empty = np.zeros(len(values), bool)
    if (
        len(source.names) > len(names)
        and source.index is None
        and (blank := np.isnan(values).all(axis=1)).any()
        and source.stamps()
    ):
        cells = _whole(source).iloc[np.flatnonzero(blank)]
        empty[blank] = (cells.isna() | (cells.astype(str) == "")).all(axis=1)
    if empty.any():
        warn(f"Skipped {counted(int(empty.sum()), 'row')} with nothing in any column.")
    labels = data.columns if is_a(data, "pandas", "DataFrame") else None
    return Table(source, names, values[~empty] if empty.any() else values, ~empty, labels)
