"""Read the modelled columns: a batch at a time for a fit, or whole for questions about each row."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.errors import DataError, InputError, counted, listing, unknown_name, warn
from conjugant.rows.cleaning import small_batches
from conjugant.rows.weighting import refuse_infinite
from conjugant.statistics.rows import LARGEST_VALUE
from conjugant.support.arrays import Booleans, Floats, Integers, unmasked
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import (
    NO_SCHEMA,
    Batch,
    Kind,
    Labels,
    ReadOptions,
    Schema,
    Source,
    is_a,
    name_key,
    open_source,
)

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS, _BLOCK_CELLS = 2**22, 2**16
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z](Id|ID)")


def as_source(
    data: Any, names: Sequence[str] = (), schema: Schema = NO_SCHEMA, keep_empty_rows: bool = False
) -> Source:
    """Any table. The columns of a bare matrix are `names`, or else `x0, x1, ...`."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        matrix = unmasked(data)
        if matrix.ndim == 1:
            matrix = matrix[None] if names and len(names) > 1 else matrix[:, None]
        if matrix.ndim != 2 or (names and len(names) != matrix.shape[1]):
            wanted = f" and the columns {listing(names)}" if names else ""
            raise DataError(f"An array needs one row for each case{wanted}; its shape is {data.shape}.")
        data = dict(zip(names or (f"x{index}" for index in range(matrix.shape[1])), matrix.T, strict=True))
    return open_source(
        data, ReadOptions(keep_empty_rows=keep_empty_rows), schema=schema, for_fitting=not keep_empty_rows
    )


def column_names(columns: Any) -> list[str]:
    """What `columns=` names: one column, or several."""
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    return [str(each).strip() for each in ([columns] if single else columns)]


def position_of(name: object, names: Sequence[str], noun: str) -> int:
    """Where a name is among `names`: as it is, or else ignoring letter case and how words are joined."""
    if str(name) in names:
        return names.index(str(name))
    alike = [at for at, known in enumerate(names) if name_key(known) == name_key(str(name))]
    if len(alike) != 1:
        raise InputError(unknown_name(noun, str(name), names))
    return alike[0]


def is_named_as_identifier(name: str) -> bool:
    """Whether a name is such as `id`, `patient_id` or `caseID`."""
    return bool(_IDENTIFIER.fullmatch(name))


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

    @cached_property
    def holes(self) -> tuple[Integers, Integers]:
        """The row and the column of each hole, along the rows."""
        return np.divmod(np.flatnonzero(np.isnan(self.values)), len(self.names))

    @property
    def index(self) -> "pd.Index[Any]":
        """The input's own index, or else row numbers from 0."""
        import pandas as pd

        return pd.RangeIndex(len(self.values)) if self.source.index is None else self.source.index


@dataclass(frozen=True)
class WholeTable:
    """Every column as it was given, in a `frame`, and a `source` that reads the same rows in the same order.

    `labels` are a pandas frame's own column labels, which need not be text. `kept` marks the source's rows
    that the frame has, where it lacks any.
    """

    source: Source
    frame: "pd.DataFrame"
    labels: Any
    is_file: bool
    kept: Booleans | None = None

    @classmethod
    def of(cls, data: Any, names: Sequence[str] = (), schema: Schema = NO_SCHEMA) -> Self:
        """Of any table. `names` and `schema` are those of a fit that is to read it."""
        source = as_source(data, names, schema, keep_empty_rows=True)
        if is_a(data, "pandas", "DataFrame"):
            frame = data.set_axis(source.names[: data.shape[1]], axis=1)
            frame.attrs = {}
            return cls(source, frame, data.columns, False)
        frame, is_file = _whole(source), bool(source.paths)
        if source.index is None:
            frame = frame.reset_index(drop=True)
        if is_a(data, "polars", "DataFrame", "LazyFrame"):
            types = zip(frame.columns, data.collect_schema().dtypes(), strict=True)
            frame = frame.astype(
                {name: "category" for name, dtype in types if str(dtype).startswith("Categorical")}
            )
        # A query or a Dask frame may give its rows in another order each time, and an iterator only once.
        if not is_file or isinstance(data, Iterator):
            source = open_source(frame, source.options)
        return cls(source, frame, frame.columns, is_file)

    def column(self, position: int) -> "pd.Series[Any]":
        """The source's column at a position. The last ones may be levels of the frame's index."""
        if position < self.frame.shape[1]:
            return self.frame.iloc[:, position]
        return self.frame.index.get_level_values(self.source.names[position]).to_series()

    def read(self, kinds: Mapping[str, Kind]) -> dict[str, Floats]:
        """These columns (n,), with NaN for holes. A column of text has a number for each level."""
        parts: dict[str, list[Floats]] = {name: [np.empty(0)] for name in kinds}
        numbers: dict[str, dict[str, int]] = {name: {} for name in kinds}
        for batch in self.source.batches(kinds) if kinds else ():
            for name, known in numbers.items():
                if isinstance(column := batch.columns[name], Labels):
                    renumbered = [known.setdefault(level, len(known)) for level in column.levels]
                    column = np.array([*renumbered, np.nan])[column.codes]
                refuse_infinite(name, column, batch.place)
                parts[name].append(column)
        return {name: np.concatenate(columns) for name, columns in parts.items()}

    def keeping(self, kept: Booleans) -> Self:
        """With the frame cut to the rows that are `kept` (n,)."""
        return self if kept.all() else replace(self, frame=self.frame[kept].reset_index(drop=True), kept=kept)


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


def read_table(data: Any, names: Sequence[str], schema: Schema) -> Table:
    """All rows, in one pass."""
    source = as_source(data, names, schema, keep_empty_rows=True)
    values = _matrix(list(number_batches(source, names, rereadable=True)), names)
    kept = rows_to_keep(source, values.T)
    return Table(source, names, values if kept.all() else values[kept], kept)


def rows_to_keep(source: Source, columns: Sequence[Floats] | Floats) -> Booleans:
    """A file's row with nothing in the modelled `columns` (p, n) is a case, unless it lacks even a label."""
    kept = np.ones(len(columns[0]), bool)
    if len(source.names) > len(columns) and source.paths and (blank := np.isnan(columns).all(axis=0)).any():
        cells = _whole(source).iloc[np.flatnonzero(blank)]
        kept[blank] = ~(cells.isna() | (cells.astype(str) == "")).all(axis=1)
    if not kept.all():
        warn(f"Skipped {counted(int((~kept).sum()), 'row')} with nothing in any column.")
    return kept
