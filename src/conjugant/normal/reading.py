"""Choose the columns, and read them: into statistics for a fit, or whole for questions about each row."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant import limits
from conjugant.arrays import Booleans, Floats
from conjugant.design.cleaning import holes_in, refuse_infinite_extents, small_batches
from conjugant.errors import DataError, InputError, counted, listing, warn
from conjugant.fit import Provenance, fold_rows
from conjugant.normal.statistics import Patterns
from conjugant.tables import Kind, ReadOptions, Source, open_source
from conjugant.tables.completed import refuse_copies

if TYPE_CHECKING:
    import pandas as pd

_BATCH_CELLS = 2**22
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z](Id|ID)")


def as_source(data: Any, names: Sequence[str] | None = None, keep_empty_rows: bool = False) -> Source:
    """Any table. The columns of a bare matrix are `names`, or else `x0, x1, ...`."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        matrix = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else data
        if matrix.ndim == 1:
            matrix = matrix[None] if names and len(names) > 1 else matrix[:, None]
        if matrix.ndim != 2 or (names and len(names) != matrix.shape[1]):
            wanted = f" and the columns {listing(names)}" if names else ""
            raise DataError(f"An array needs one row for each case{wanted}; its shape is {data.shape}.")
        data = dict(zip(names or (f"x{index}" for index in range(matrix.shape[1])), matrix.T, strict=True))
    return open_source(data, ReadOptions(keep_empty_rows=keep_empty_rows))


def choose_columns(source: Source, columns: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The columns to model, and notes on those left out. By default: numbers, but for identifiers."""
    refuse_copies(source.holds_copies())
    notes: tuple[str, ...] = ()
    if columns is None:
        numeric = [name for name in source.default_names if source.kind(name) == "number"]
        names = [name for name in numeric if not _IDENTIFIER.fullmatch(name)]
        if not names:
            raise DataError(f"There is no column of measurements among {listing(source.names)}.")
        if others := [name for name in source.default_names if name not in names]:
            notes = (f"Left out, as identifiers or not numbers: {listing(others)}.",)
    else:
        single = isinstance(columns, str) or not isinstance(columns, Iterable)
        names = [str(each).strip() for each in ([columns] if single else columns)]
        if not names or len(set(map(source.position, names))) < len(names):
            raise InputError(f"columns must name one or more distinct columns, not {names}.")
        for name in names:
            if source.kind(name) == "date":
                raise DataError(f"The column {name!r} holds dates, and a multivariate normal takes numbers.")
    limits.enforce(len(names), limits.NORMAL_COLUMNS, "The number of columns", "Choose some with columns=.")
    return tuple(names), notes


def _columns(
    source: Source, names: Sequence[str], rereadable: bool = False
) -> Iterator[tuple[list[Floats], bool]]:
    """Each batch's columns, and whether they have holes."""
    kinds: dict[str, Kind] = dict.fromkeys(names, "number")
    for batch in small_batches(source, kinds, _BATCH_CELLS // len(names), rereadable):
        holes, extents = holes_in(batch, kinds)
        refuse_infinite_extents(batch, extents)
        if batch.rows:
            yield [np.asarray(batch.columns[name]) for name in names], bool(holes)


def gather(source: Source, names: Sequence[str], again: bool) -> tuple[Patterns, Provenance]:
    """Read a source once, a batch at a time."""
    return fold_rows(source, names, partial(_gather, names), Patterns.merge, again)


def _gather(names: Sequence[str], source: Source) -> tuple[Patterns, Provenance]:
    patterns = Patterns.empty(len(names))
    for columns, has_holes in _columns(source, names):
        patterns = patterns.merge(
            Patterns.of(np.array(columns).T) if has_holes else Patterns.of_complete(columns)
        )
    return patterns, Provenance()


@dataclass(frozen=True)
class Table:
    """The modelled columns of a source as `values` (n, p), with NaN for holes. `kept` marks their rows."""

    source: Source
    names: Sequence[str]
    values: Floats
    kept: Booleans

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


def read_table(data: Any, names: Sequence[str]) -> Table:
    """All rows. A file's row of empty cells is a case with nothing observed, unless it lacks even a label."""
    source = as_source(data, names, keep_empty_rows=True)
    blocks = [np.array(columns).T for columns, _ in _columns(source, names, rereadable=True)]
    values = blocks[0] if len(blocks) == 1 else np.vstack([np.empty((0, len(names))), *blocks])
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
    return Table(source, names, values[~empty] if empty.any() else values, ~empty)
