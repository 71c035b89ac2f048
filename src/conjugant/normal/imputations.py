"""Completed tables: the same rows m times, with their holes filled by different draws."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from conjugant.arrays import Floats
from conjugant.errors import DataError, counted, listing
from conjugant.normal.reading import Table
from conjugant.parallel import spans
from conjugant.tables import (
    COPY_COLUMN,
    MISSING_WORDS,
    ROW_COLUMN,
    UNTYPED,
    mark_copies,
    write_table,
)

if TYPE_CHECKING:
    import pandas as pd

# Numbers that lose nothing when they stop being text, unlike 00123.
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]\d+)?"


class Imputations(Sequence["pd.DataFrame"]):
    """m completed pandas frames. `conjugant.regress` pools a fit to each.

    Slices are `Imputations` too. To pool frames that were changed or made elsewhere, wrap them:
    `Imputations(frame.assign(ratio=frame.a / frame.b) for frame in imputations)`.
    """

    def __init__(self, frames: "Iterable[pd.DataFrame]") -> None:
        import pandas as pd

        given = list(frames) if isinstance(frames, Iterable) else [frames]
        if not all(isinstance(frame, pd.DataFrame) for frame in given):
            raise DataError("Imputations takes a list of completed pandas frames.")
        if any(set(frame.columns) != set(given[0].columns) for frame in given):
            raise DataError("The completed frames must all have the same columns.")
        self._frames = [frame.copy(deep=False) for frame in given]
        mark_copies(self._frames)

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> "pd.DataFrame": ...

    @overload
    def __getitem__(self, index: slice) -> "Imputations": ...

    def __getitem__(self, index: int | slice) -> "pd.DataFrame | Imputations":
        return Imputations(self._frames[index]) if isinstance(index, slice) else self._frames[index]

    def to_frame(self) -> "pd.DataFrame":
        """One long frame, whose columns `.imp` and `.id` number the tables and their rows from 1."""
        import pandas as pd

        return pd.concat(numbered(self), ignore_index=True) if self else pd.DataFrame()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()` in the format that the suffix names. `regress` pools that file too."""
        write_table(numbered(self), path)

    def __repr__(self) -> str:
        shape = f" of {counted(len(self[0]), 'row')}: {listing(list(self[0].columns))}" if self else ""
        return f"<Imputations: {counted(len(self), 'completed table')}{shape}>"


def numbered(frames: "Iterable[pd.DataFrame]") -> "Iterator[pd.DataFrame]":
    """The frames with the two columns that tell them apart in one long table."""
    for number, frame in enumerate(frames, 1):
        if COPY_COLUMN in frame.columns or ROW_COLUMN in frame.columns:
            raise DataError(f"The columns {COPY_COLUMN} and {ROW_COLUMN} are kept for numbering imputations.")
        long = frame.copy(deep=False)
        long.attrs = {}
        long.insert(0, ROW_COLUMN, np.arange(1, len(frame) + 1))
        long.insert(0, COPY_COLUMN, number)
        yield long


def completed_frames(table: Table, filled: Floats, as_text: bool = False) -> "Iterator[pd.DataFrame]":
    """The table with each row of `filled` (m, holes) in its holes. Columns without holes are as they were.

    A text file's plain numbers become numbers, unless `as_text`.
    """
    import pandas as pd

    base, (rows, columns) = table.frame().reset_index(drop=True), table.holes
    positions = np.array([table.source.position(name) for name in table.names])
    holed = np.flatnonzero(np.bincount(columns))
    holed = holed[np.argsort(positions[holed])]
    others = np.setdiff1d(np.arange(base.shape[1]), positions[holed])
    kept = base.iloc[:, others].copy()
    for place, position in enumerate(others):
        column = kept.iloc[:, place]
        untyped = table.source.index is None and str(column.dtype) == UNTYPED
        if position in positions and not pd.api.types.is_numeric_dtype(column) and not (untyped and as_text):
            values = table.values[:, (positions == position).argmax()]
            kept.isetitem(place, values.astype(np.int64) if _are_whole(values) else values)
        elif untyped and not as_text:
            kept.isetitem(place, _typed(column).array)

    # The columns with holes are one block of memory, which pandas takes without a copy.
    template, lines = np.empty((len(holed), len(base))), np.zeros(len(positions), np.intp)
    for span in spans(0, len(base), 1024):
        template[:, span] = table.values[span].T[holed]
    lines[holed] = np.arange(len(holed))
    slots, order = lines[columns] * len(base) + rows, np.argsort(np.append(others, positions[holed]))
    for cells in filled:
        block = template.copy()
        block.ravel()[slots] = cells
        frame = pd.concat([kept, pd.DataFrame(block.T, copy=False)], axis=1).iloc[:, order]
        frame.index, frame.columns = table.index, base.columns if table.labels is None else table.labels
        frame.attrs = dict(base.attrs)
        yield frame


def _are_whole(values: Floats) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())


def _typed(texts: "pd.Series[Any]") -> "pd.Series[Any]":
    """A text file's column as numbers if it holds nothing else, and otherwise as ordinary text."""
    import pandas as pd

    plain = texts.str.fullmatch(_PLAIN_NUMBER, na=False)
    if plain.any() and (plain | texts.isna() | texts.str.lower().isin(MISSING_WORDS)).all():
        numbers = pd.Series(texts.where(plain).to_numpy(object, na_value=np.nan).astype(float))
        return numbers.astype(np.int64) if _are_whole(numbers.to_numpy()) else numbers
    return pd.Series(texts.to_numpy(object, na_value=np.nan))
