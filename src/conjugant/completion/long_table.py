"""Completed frames one below another, numbered as R's mice numbers them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from conjugant.errors import DataError
from conjugant.support.arrays import Integers
from conjugant.tables import COPY_COLUMN, ROW_COLUMN, Batch, is_a, take_rows, write_table

# The rows that were filled in each column, by its position.
Holes: TypeAlias = Mapping[int, Integers]


def long_frame(frames: Sequence[Any]) -> Any:
    """Return one frame of the same library, with the tables numbered from 1."""
    numbered = [_numbered(frame, number) for number, frame in enumerate(frames, 1)]
    if frames and is_a(frames[0], "polars", "DataFrame"):
        import polars as pl

        return pl.concat(numbered, how="diagonal_relaxed")
    import pandas as pd

    return pd.concat(numbered, ignore_index=True) if frames else pd.DataFrame()


def write_long_table(frames: Iterable[Any], holes: Holes, path: str | os.PathLike[str]) -> None:
    """Write the table with its `holes` as number 0, and then the frames, one at a time."""
    is_text_file = Path(path).suffix.lower() in ("", ".csv", ".tsv")

    def pieces() -> Iterator[Mapping[Any, Any]]:
        for number, frame in enumerate(frames, 1):
            if number == 1:
                yield _columns(_numbered(_with_holes(frame, holes, is_text_file), 0))
            yield _columns(_numbered(frame, number))

    write_table(pieces(), path)


def split_by_copy(batches: Iterable[Batch]) -> Iterator[tuple[float, Batch]]:
    """Yield runs of a long table's rows, each with the number of the completed table that it is part of."""
    for batch in batches:
        numbers = np.asarray(batch.columns[COPY_COLUMN])
        if (is_blank := np.isnan(numbers)).any():
            place = batch.place(int(is_blank.argmax()))
            raise DataError(f"The column {COPY_COLUMN!r} is missing at {place}.")
        # Number 0 is the table with the holes.
        for number in np.unique(numbers[numbers != 0]).tolist():
            yield number, take_rows(batch, np.flatnonzero(numbers == number))


def varying_cells(frames: Sequence[Any]) -> Holes:
    """Return the cells that differ among frames whose holes are not known.

    Frames of unequal lengths have none.
    """
    if len(set(map(len, frames))) != 1:
        return {}
    holes = {}
    for position, name in enumerate(frames[0].columns):
        first, *others = (np.asarray(frame[name].to_numpy()).astype(str) for frame in frames)
        if len(rows := np.flatnonzero(np.any([cells != first for cells in others], axis=0))):
            holes[position] = rows
    return holes


def _numbered(frame: Any, number: int) -> Any:
    if COPY_COLUMN in frame.columns or ROW_COLUMN in frame.columns:
        raise DataError(f"The columns {COPY_COLUMN} and {ROW_COLUMN} are kept for numbering imputations.")
    numbers = {COPY_COLUMN: np.full(len(frame), number), ROW_COLUMN: np.arange(1, len(frame) + 1)}
    if is_a(frame, "polars", "DataFrame"):
        return type(frame)(numbers).hstack(frame)
    long = frame.copy(deep=False)
    long.attrs = {}
    for position, (name, column) in enumerate(numbers.items()):
        long.insert(position, name, column)
    return long


def _columns(frame: Any) -> Any:
    return frame.to_dict() if is_a(frame, "polars", "DataFrame") else frame


def _with_holes(frame: Any, holes: Holes, is_text_file: bool) -> Any:
    """Return a completed frame with its filled cells missing again.

    In a text file those among labels and booleans are spelled NA, since R takes an empty one for a label.
    """
    if is_a(frame, "polars", "DataFrame"):
        import polars as pl

        holed = frame.clone()
        for position, rows in holes.items():
            column = frame.to_series(position).clone()
            if is_text_file and column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean):
                holed.replace_column(position, column.cast(pl.String).scatter(rows, "NA"))
            else:
                holed.replace_column(position, column.scatter(rows, None))
        return holed
    holed = frame.copy(deep=False)
    for position, rows in holes.items():
        column, missing = frame.iloc[:, position], np.isin(np.arange(len(frame)), rows)
        example = column.iloc[rows[0]]
        if is_text_file and isinstance(example, bool | np.bool_):
            column = column.map({True: "true", False: "false"})
        if is_text_file and isinstance(example, str | bool | np.bool_):
            holed.isetitem(position, column.astype(object).mask(missing, "NA"))
        else:
            nullable = column.convert_dtypes() if column.dtype.kind in "iub" else column
            holed.isetitem(position, nullable.mask(missing))
    return holed
