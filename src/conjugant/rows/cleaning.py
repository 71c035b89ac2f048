"""Cut a source's batches down to their complete rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from conjugant.errors import NO_EXPOSURE, DataError
from conjugant.rows.weighting import (
    CleanRows,
    Weighting,
    as_numbers,
    precisions_of,
    refuse_fractions,
    refuse_infinite,
    refuse_shuffled,
    weigh_rows,
)
from conjugant.statistics import LARGEST_VALUE
from conjugant.support.arrays import Booleans, Floats
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Batch, Column, Kind, Labels, Source, missing_cells, take_rows

_THREADED_ROWS = 2**17


def holes_in(batch: Batch, names: Mapping[str, Kind]) -> tuple[dict[str, Booleans], dict[str, Floats]]:
    """Return the missing cells (n,) of the columns that have any, and each numeric column's extent.

    An extent is (least, greatest, sum), and all NaN for a column with a missing cell.
    """

    def scan(column: Column) -> Floats:
        if isinstance(column, Labels):
            return np.array([np.nan if column.codes.min(initial=0) < 0 else 0.0])
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isnan(least := column.min(initial=np.inf)):
                return np.full(3, np.nan)
            return np.array([least, column.max(initial=-np.inf), np.einsum("i->", column)])

    columns = [batch.columns[name] for name in names]
    scans = in_threads(scan, columns) if batch.rows >= _THREADED_ROWS else list(map(scan, columns))
    holes, extents = {}, {}
    for name, column, extent in zip(names, columns, scans, strict=True):
        if not isinstance(column, Labels):
            extents[name] = extent
        if np.isnan(extent[0]):
            holes[name] = missing_cells(column)
    return holes, extents


def refuse_infinite_extents(batch: Batch, extents: Mapping[str, Floats]) -> None:
    """Refuse a batch where a column's extent from `holes_in` shows an infinity, or could hide one."""
    for name, (least, greatest, _) in extents.items():
        if not (least >= -LARGEST_VALUE and greatest <= LARGEST_VALUE):
            refuse_infinite(name, np.asarray(batch.columns[name]), batch.place)


def small_batches(
    source: Source, kinds: Mapping[str, Kind], most: int, rereadable: bool = False
) -> Iterator[Batch]:
    """Yield the source's batches, cut to at most `most` rows."""
    for batch in source.batches(kinds, rereadable=rereadable):
        yield from (
            [batch] if batch.rows <= most else (take_rows(batch, span) for span in spans(0, batch.rows, most))
        )


def clean_batches(
    source: Source,
    kinds: Mapping[str, Kind],
    weighting: Weighting,
    most: int,
    rereadable: bool = False,
    unexposed: Callable[[Batch, Any], Booleans | None] | None = None,
) -> Iterator[tuple[Batch, CleanRows, dict[str, Floats]]]:
    """Yield each batch cut down to the rows that count, with their weights and the numeric columns' extents.

    `unexposed(batch, weights)` may mark rows in which nothing could be counted, which are dropped too.
    """
    given = {
        "se" if weighting.are_errors else "weights": weighting.weights,
        "frequencies": weighting.frequencies,
    }
    arrays = {
        key: as_numbers(key, values) for key, values in given.items() if not isinstance(values, str | None)
    }
    start = 0
    for batch in small_batches(source, {**kinds, **weighting.columns}, most, rereadable):
        span = slice(start, start + batch.rows)
        start = span.stop
        if any(len(array) < start for array in arrays.values()):
            continue  # Count the remaining rows for the message below.
        weights, frequencies = (
            arrays[key][span] if key in arrays else None if values is None else batch.columns[values]
            for key, values in given.items()
        )
        holes, extents = holes_in(batch, kinds)
        if unexposed and (is_unexposed := unexposed(batch, weights)) is not None:
            holes[NO_EXPOSURE] = is_unexposed
        if weighting.are_errors:
            weights = precisions_of(weights, batch.place)
            if (lacking := np.isnan(weights)).any():
                name = weighting.weights if isinstance(weighting.weights, str) else "se"
                holes[name], weights[lacking] = lacking, 1.0
        clean = weigh_rows(batch.rows, holes, weights, frequencies, weighting.missing, batch.place)
        refuse_fractions(frequencies, batch.place)
        clean = replace(clean, positions=range(span.start, span.stop))
        if clean.keep is not None:
            kept = np.flatnonzero(clean.keep)
            batch = take_rows(batch, kept)
            extents = holes_in(batch, kinds)[1]
            weighted = weights is not None or frequencies is not None
            clean = replace(
                clean,
                keep=None,
                positions=kept + span.start,
                weights=clean.weights[kept] if weighted and clean.weights is not None else None,
                frequencies=None if clean.frequencies is None else clean.frequencies[kept],
            )
        refuse_infinite_extents(batch, extents)
        if clean.frequencies is not None:
            for name, extent in extents.items():
                extent[2] = (np.asarray(batch.columns[name]) * clean.frequencies).sum()
        yield batch, clean, extents
    for key, array in arrays.items():
        refuse_shuffled(key, given[key], source.index)
        if len(array) != start:
            raise DataError(f"There are {len(array):,} {key} for {start:,} rows.")
