"""Read the modelled columns: a batch at a time for a fit, or whole for questions about each row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.completion import empty_rows, rows_to_keep
from conjugant.rows.cleaning import small_batches
from conjugant.rows.columns import as_source
from conjugant.rows.weighting import refuse_infinite
from conjugant.statistics.rows import LARGEST_VALUE
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Batch, Kind, Schema, Source

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS, _BLOCK_CELLS = 2**22, 2**16


def number_batches(source: Source, names: Sequence[str], rereadable: bool = False) -> Iterator[Batch]:
    """Return these columns as numbers, in batches of a bounded size that are not empty."""
    kinds: dict[str, Kind] = dict.fromkeys(names, "number")
    return (
        batch for batch in small_batches(source, kinds, _BATCH_CELLS // len(names), rereadable) if batch.rows
    )


def columns_of(batch: Batch, names: Sequence[str]) -> list[Floats]:
    """Return an array (n,) for each name."""
    return [np.asarray(batch.columns[name]) for name in names]


def refuse_infinite_cells(batch: Batch, names: Sequence[str]) -> None:
    """Name the first cell that is infinite, if there is one."""
    for name, column in zip(names, columns_of(batch, names), strict=True):
        refuse_infinite(name, column, batch.place)


@dataclass(frozen=True)
class ModelledRows:
    """The modelled columns of a source as `values` (n, p), with NaN for holes. `kept` marks their rows."""

    source: Source
    names: Sequence[str]
    values: Floats
    kept: Booleans

    @cached_property
    def holes(self) -> tuple[Integers, Integers]:
        """The row and the column of each hole, along the rows."""
        return np.divmod(np.flatnonzero(np.isnan(self.values)), len(self.names))

    @property
    def index(self) -> "pd.Index[Any]":
        """The input's own index, or else row numbers from 0."""
        import pandas as pd

        return pd.RangeIndex(len(self.values)) if self.source.index is None else self.source.index


def _matrix(batches: Sequence[Batch], names: Sequence[str]) -> Floats:
    """Return the rows (n, p) side by side in memory, turned about in blocks that stay in cache."""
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


def read_table(data: Any, names: Sequence[str], schema: Schema) -> ModelledRows:
    """Return all rows, in one pass."""
    source = as_source(data, names, schema, keep_empty_rows=True)
    values = _matrix(list(number_batches(source, names, rereadable=True)), names)
    # A row with nothing in the modelled columns is a case, unless it lacks a label that other rows have.
    has_labels = len(source.names) > len(names)
    kept = rows_to_keep(empty_rows(source, values.T)) if has_labels else np.ones(len(values), bool)
    return ModelledRows(source, names, values if kept.all() else values[kept], kept)
