"""Put drawn cells into the table that they were drawn for, keeping its columns, types and order of rows."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.completion.imputations import Imputations
from conjugant.completion.long_table import Holes, write_long_table
from conjugant.completion.model import ImputationModel
from conjugant.completion.origin import Origin
from conjugant.completion.sidecar import save_beside
from conjugant.completion.whole_table import WholeTable
from conjugant.errors import DataError
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import MISSING_WORDS, UNTYPED, ColumnSchema, Kind, write_table

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

# Numbers that lose nothing when they stop being text, unlike 00123.
_PLAIN_NUMBER = r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]\d+)?"
# So few amounts, such as the prices of a test, may be used as levels, and those are known by their spelling.
_FEW_AMOUNTS = 20


class Filled(NamedTuple):
    """A modelled column: its `values` (n,) as they were read, its `holes`, and m `draws` (m, holes) of them.

    The values of a column of text are the numbers of its levels.
    """

    values: Floats
    holes: Integers
    draws: Floats
    kind: Kind

    @property
    def leaves_no_hole(self) -> bool:
        """Whether every missing cell is among those that were drawn."""
        return int(np.isnan(self.values).sum()) == len(self.holes)

    def lenders(self) -> Iterator[Integers]:
        """Yield the rows (n,) to copy for each draw of observed values. That keeps any type and spelling."""
        levels, examples = np.unique(self.values, return_index=True)
        for cells in self.draws:
            rows = np.arange(len(self.values))
            rows[self.holes] = examples[np.searchsorted(levels, cells)]
            yield rows


@dataclass(frozen=True)
class Completion:
    """`m` draws of the holes in the `columns` of a `table`, and the `model` that they came from."""

    table: WholeTable
    columns: Mapping[str, Filled]
    m: int
    model: ImputationModel

    def imputations(self, as_polars: bool = False) -> Imputations:
        """Return all the completed frames: of pandas, unless `as_polars` and the table was a polars frame."""
        frames = self._polars_frames() if as_polars and self.table.polars_frame is not None else self.frames()
        return Imputations.of(frames, self.model, self._origin(), self._holes())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the tables without holding them all. A lone one is not numbered."""
        if self.m > 1:
            write_long_table(self.frames(as_text=True), self._holes(), path)
            save_beside(path, self.model, self._origin())
        else:
            write_table(self.frames(as_text=True), path)

    def _holes(self) -> Holes:
        position = self.table.source.position
        return {position(name): filled.holes for name, filled in self.columns.items() if len(filled.holes)}

    def _polars_frames(self) -> "Iterator[pl.DataFrame]":
        given, position = self.table.polars_frame, self.table.source.position
        fillers = {
            position(name): _completed_in_polars(given.to_series(position(name)), filled)
            for name, filled in self.columns.items()
            if len(filled.holes)
        }
        for _ in range(self.m):
            frame = given.clone()
            for at, filler in fillers.items():
                frame.replace_column(at, next(filler))
            yield frame

    def _origin(self) -> Origin | None:
        values = {name: filled.values for name, filled in self.columns.items()}
        complete = [name for name, filled in self.columns.items() if filled.leaves_no_hole]
        return Origin.of(self.table.source, values, complete)

    def _passed_with_commas(self) -> dict[int, Filled]:
        """Return a file's unmodelled numbers with a decimal comma, which would be misread beside points."""
        from pandas import StringDtype

        table, source, columns, no_holes = self.table, self.table.source, {}, np.empty(0, np.intp)
        for position, (label, column) in enumerate(table.frame.items() if table.is_file else ()):
            if (name := str(label)) in self.columns or not isinstance(column.dtype, StringDtype):
                continue
            with suppress(DataError):
                if source.kind(name) == "number" and column.str.contains("[.,]", na=False).any():
                    values = table.read({name: "number"})[name]
                    if source.decided[name].decimal == ",":
                        columns[position] = Filled(values, no_holes, np.empty((self.m, 0)), "number")
        return columns

    def frames(self, as_text: bool = False) -> "Iterator[pd.DataFrame]":
        """Return the completed frames, one at a time.

        A text file's numbers become numbers, unless `as_text`.
        """
        import pandas as pd

        table, given = self.table, self.table.frame.reset_index(drop=True)
        modelled = {table.source.position(name): filled for name, filled in self.columns.items()}
        modelled |= self._passed_with_commas()
        fillers, kept, schema = {}, {}, table.source.decided
        for position, (label, column) in enumerate(given.items()):
            filled, spelling = modelled.get(position), schema.find(str(label)) or ColumnSchema()
            # The writer finds the numbers in untyped text, but not where a comma may be the decimal mark.
            is_left_as_text = filled is not None and filled.kind == "number" and str(column.dtype) != UNTYPED
            retype = table.is_file and (not as_text or is_left_as_text or spelling.decimal == ",")
            if filled is not None and _are_few_amounts(filled, spelling):
                filled = filled._replace(kind="text")
            if filled is not None and len(filled.holes):
                if not table.is_file and column.dtype.kind == "O" and _are_observed(filled):
                    filled = filled._replace(kind="text")  # Codes that were given as text stay so.
                fillers[position] = _completed(column, filled, retype)
            else:
                kept[position] = _typed(column, filled) if retype else column
        # Columns without holes are copied once, and shared by the frames.
        shared, order = pd.DataFrame(kept, given.index), np.argsort([*kept, *fillers])
        for _ in range(self.m):
            drawn = pd.DataFrame(
                {position: next(filler) for position, filler in fillers.items()}, given.index
            )
            frame = pd.concat([shared, drawn], axis=1).iloc[:, order] if kept else drawn
            frame.index, frame.columns = table.frame.index, table.labels
            yield frame


def _completed(column: "pd.Series[Any]", filled: Filled, retype: bool) -> Iterator[Any]:
    """Return the column under each draw. `retype` says that text is only how a file stored it."""
    if filled.kind == "number" or (filled.kind == "boolean" and retype and filled.leaves_no_hole):
        dtype = bool if filled.kind == "boolean" else _number_type(column, filled)
        return _with_numbers(column, filled, dtype)
    labels = _typed(column, filled._replace(kind="text")) if retype else column
    return (labels.take(rows).reset_index(drop=True) for rows in filled.lenders())


def _completed_in_polars(column: "pl.Series", filled: Filled) -> "Iterator[pl.Series]":
    """Return the column under each draw. It keeps its type, unless only floats can hold the draws."""
    import polars as pl

    if filled.kind != "number" or _are_observed(filled):
        return map(column.gather, filled.lenders())
    dtype, draws = column.dtype, filled.draws
    if dtype.is_integer() and _are_whole(draws):
        least, most = pl.select(least=dtype.min(), most=dtype.max()).row(0)  # type: ignore[attr-defined]
        draws = np.clip(draws, float(least), float(most))
    elif isinstance(dtype, pl.Duration):
        # Durations are read in days.
        draws = draws * (np.timedelta64(1, "D") / np.timedelta64(1, dtype.time_unit))
    elif not dtype.is_float() and not dtype.is_decimal():
        column = pl.Series(column.name, filled.values, nan_to_null=True)
    # The drawn cells go after the column, and are gathered from there.
    rows = np.arange(len(column))
    rows[filled.holes] = len(column) + np.arange(len(filled.holes))
    return (
        pl.concat([column, pl.Series(column.name, cells).cast(column.dtype)]).gather(rows) for cells in draws
    )


def _are_few_amounts(filled: Filled, spelling: ColumnSchema) -> bool:
    if not spelling.unit or spelling.decimal == ",":
        return False
    return len(np.unique(filled.values)) <= _FEW_AMOUNTS and _are_observed(filled)


def _are_observed(filled: Filled) -> bool:
    """Return whether every draw is a value that the column has."""
    return filled.kind == "number" and bool(np.isin(filled.draws, filled.values).all())


def _number_type(column: "pd.Series[Any]", filled: Filled) -> Any:
    """Return the column's own type where it can hold the draws.

    Numbers that were text become integers or floats.
    """
    import pandas as pd

    dtype, whole = column.dtype, _are_whole(filled.draws)
    if not isinstance(dtype, pd.SparseDtype) and (dtype.kind in "fm" or (dtype.kind in "iu" and whole)):
        return dtype
    return np.int64 if whole and _are_whole(np.delete(filled.values, filled.holes)) else np.float64


def _with_numbers(column: "pd.Series[Any]", filled: Filled, dtype: Any) -> Iterator[Any]:
    import pandas as pd

    if dtype is not column.dtype:
        values = filled.values if dtype is np.float64 else np.nan_to_num(filled.values)
        column = pd.Series(values).astype(dtype)
    stored, draws = column.array, filled.draws
    plain: Any = getattr(dtype, "numpy_dtype", dtype)
    if column.dtype.kind in "iu":
        ends = np.iinfo(plain)
        draws = np.clip(draws, ends.min, ends.max).astype(ends.dtype)
    elif column.dtype.kind != "m":
        draws = draws.astype(plain, copy=False)
    for cells in draws:
        completed = stored.copy()
        # Durations are read in days.
        completed[filled.holes] = (
            pd.to_timedelta(cells, "D").astype(dtype) if column.dtype.kind == "m" else cells
        )
        yield completed


def _are_whole(values: Floats) -> bool:
    return all(
        ((part == np.rint(part)) & (np.abs(part) < 2**53)).all() for part in (values.flat[:10], values)
    )


def _typed(column: "pd.Series[Any]", filled: Filled | None) -> Any:
    """Return a file's column of text as the numbers or booleans that it holds, or else as plain text."""
    import pandas as pd

    if column.dtype.kind == "O" and filled is not None and filled.kind in ("number", "boolean"):
        numbers = filled.values
        if not filled.leaves_no_hole:
            return numbers
        return numbers.astype(
            bool if filled.kind == "boolean" else np.int64 if _are_whole(numbers) else float
        )
    if str(column.dtype) != UNTYPED:
        return column
    plain = column.str.fullmatch(_PLAIN_NUMBER, na=False)
    may_be_numbers = (filled is None or filled.kind != "text") and plain.any()
    if may_be_numbers and (plain | column.isna() | column.str.lower().isin(MISSING_WORDS)).all():
        numbers = column.where(plain).to_numpy(object, na_value=np.nan).astype(float)
        return pd.Series(numbers.astype(np.int64) if _are_whole(numbers) else numbers)
    return pd.Series(column.to_numpy(object, na_value=np.nan))
