"""A table that is held whole, so that it can be given back with its holes filled."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.errors import counted, warn
from conjugant.rows.columns import as_source
from conjugant.rows.weighting import refuse_infinite
from conjugant.support.arrays import Booleans, Floats
from conjugant.tables import (
    NO_SCHEMA,
    Batch,
    Kind,
    Labels,
    Schema,
    Source,
    frames_of,
    is_a,
    numbers_or_codes,
    open_source,
)
from conjugant.tables.batches import whole_batch

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class WholeTable:
    """Every column as it was given, in a `frame`, and a `source` that reads the same rows in the same order.

    `labels` are a pandas frame's own column labels, which need not be text. `kept` marks the source's rows
    that the frame has, where it lacks any. `polars_frame` is the table itself, if it was given in polars.
    """

    source: Source
    frame: "pd.DataFrame"
    labels: Any
    is_file: bool
    kept: Booleans | None = None
    polars_frame: Any = None

    @classmethod
    def of(cls, data: Any, names: Sequence[str] = (), schema: Schema = NO_SCHEMA) -> Self:
        """Read any table whole. `names` and `schema` are those of a fit that is to read it."""
        if is_a(data, "polars", "LazyFrame"):
            from conjugant.tables.table import reading

            with reading(""):
                data = data.collect()
        source = as_source(data, names, schema, keep_empty_rows=True)
        if is_a(data, "pandas", "DataFrame"):
            frame = data.set_axis(source.names[: data.shape[1]], axis=1)
            frame.attrs = {}
            return cls(source, frame, data.columns, False)
        frame, is_file = _whole(source), bool(source.paths)
        if source.index is None:
            frame = frame.reset_index(drop=True)
        if is_polars := is_a(data, "polars", "DataFrame"):
            types = zip(frame.columns, data.dtypes, strict=True)
            frame = frame.astype(
                {name: "category" for name, dtype in types if str(dtype).startswith("Categorical")}
            )
        # A Dask frame may give its rows in another order each time, and an iterator only once.
        if not is_file or isinstance(data, Iterator):
            source = open_source(frame, source.options)
        return cls(source, frame, frame.columns, is_file, polars_frame=data if is_polars else None)

    def column(self, position: int) -> "pd.Series[Any]":
        """Return the source's column at a position. The last ones may be levels of the frame's index."""
        if position < self.frame.shape[1]:
            return self.frame.iloc[:, position]
        return self.frame.index.get_level_values(self.source.names[position]).to_series()

    def read(self, kinds: Mapping[str, Kind]) -> dict[str, Floats]:
        """Return these columns (n,), with NaN for holes. A column of text has a number for each level."""
        if not kinds or (whole := finite_batch(self.source.batches(kinds))) is None:
            return {name: np.empty(0) for name in kinds}
        rows = slice(None) if self.kept is None else self.kept
        return {name: numbers_or_codes(whole.columns[name])[rows] for name in kinds}

    def keeping(self, kept: Booleans) -> Self:
        """Return the table with only the rows that are `kept` (n,)."""
        return self if kept.all() else replace(self, frame=self.frame[kept].reset_index(drop=True), kept=kept)


def finite_batch(batches: Iterable[Batch]) -> Batch | None:
    """Return all the rows as one batch, or None if there are none. An infinite cell is refused."""
    if whole := whole_batch(batches):
        for name, column in whole.columns.items():
            if not isinstance(column, Labels):
                refuse_infinite(name, column, whole.place)
    return whole


def _whole(source: Source) -> "pd.DataFrame":
    import pandas as pd

    frames = list(frames_of(source)) or [pd.DataFrame(columns=list(source.names))]
    return frames[0] if len(frames) == 1 else pd.concat(frames)


def empty_rows(
    source: Source, columns: Sequence[Floats] | Floats, frame: "pd.DataFrame | None" = None
) -> Booleans:
    """Return which rows (n,) are a file's, with nothing in these `columns` (p, n) or in any other.

    The other columns are read again, unless the whole `frame` is at hand.
    """
    is_empty = np.asarray(np.isnan(columns).all(axis=0) & bool(source.paths))
    if is_empty.any():
        cells = (_whole(source) if frame is None else frame).iloc[np.flatnonzero(is_empty)]
        is_empty[is_empty.copy()] = (cells.isna() | (cells.astype(str) == "")).all(axis=1)
    return is_empty


def rows_to_keep(is_empty: Booleans) -> Booleans:
    """Return which rows (n,) are not empty, and warn of any others."""
    if is_empty.any():
        warn(f"Skipped {counted(int(is_empty.sum()), 'row')} with nothing in any column.")
    return ~is_empty
