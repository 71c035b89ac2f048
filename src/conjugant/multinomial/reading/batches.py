"""What counting rows and summing events share: each batch's imputation, its groups and its blanks."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from conjugant.completion import split_by_copy
from conjugant.errors import DataError
from conjugant.multinomial.statistics.columns import CountColumns
from conjugant.multinomial.statistics.names import UNGROUPED, GroupKeys
from conjugant.support.arrays import Integers
from conjugant.support.numbering import numbered
from conjugant.tables import COPY_COLUMN, Batch, Column, Kind, Labels, Source, missing_cells

# A unit with no segment still counts in the test as a whole.
_NO_SEGMENT = "(blank)"


def copies_in(
    source: Source, kinds: Mapping[str, Kind], tallied: bool = False
) -> Iterator[tuple[float, Batch]]:
    """Give the batches, each with the number of its imputation. Data that were not imputed are number 1."""
    if COPY_COLUMN in source.names:
        return split_by_copy(source.batches({**kinds, COPY_COLUMN: "number"}))
    return ((1, batch) for batch in source.batches(kinds, tallied=tallied))


def labels_in(batch: Batch, name: str) -> Labels:
    """Return a column that was read as text."""
    labels = batch.columns[name]
    assert isinstance(labels, Labels)
    return labels


def groups_in(batch: Batch, columns: CountColumns) -> tuple[GroupKeys, Integers]:
    """Return a batch's groups, some of which may have no rows, and each row's place (rows,) or -1."""
    labels = [labels_in(batch, name) for name in columns.groups]
    orders = tuple(column.levels if column.declared else () for column in labels)
    if not labels:
        return UNGROUPED, np.zeros(1, np.intp)
    if len(labels) == 1:
        return GroupKeys(tuple((level,) for level in labels[0].levels), orders), labels[0].codes
    places = np.zeros(batch.rows, np.intp)
    for column in labels:
        # Numbered afresh for each column, so that the product of many cannot overflow.
        places, firsts = numbered(places * (len(column.levels) + 1) + column.codes)
    cells = (np.array([*column.levels, _NO_SEGMENT], object)[column.codes[firsts]] for column in labels)
    is_blank = np.any([column.codes < 0 for column in labels[: len(columns.group)]], axis=0)
    return GroupKeys(tuple(zip(*cells, strict=True)), orders), np.where(is_blank, -1, places)


def incomplete_columns(
    batch: Batch, cells: Mapping[str, Column], columns: CountColumns, matters: Any = True
) -> tuple[str, ...]:
    """Return the columns among `cells` with a blank in a row that `matters`, unless blanks are refused."""
    holes = {name: missing_cells(column) & matters for name, column in cells.items()}
    incomplete = tuple(name for name in holes if holes[name].any())
    if incomplete and columns.missing == "error":
        place = batch.place(int(holes[incomplete[0]].argmax()))
        raise DataError(f"The column {incomplete[0]!r} is missing at {place}.")
    return incomplete
