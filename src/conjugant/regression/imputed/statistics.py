"""Gather a regression's statistics for each of m completed tables, from frames or from one long table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from conjugant.errors import DataError
from conjugant.fit import Provenance
from conjugant.normal import Imputations
from conjugant.normal.imputations import origin_of
from conjugant.normal.origin import Origin
from conjugant.normal.sidecar import beside
from conjugant.regression.imputed.congeniality import refuse_left_out_terms
from conjugant.regression.statistics import Statistics, gather
from conjugant.regression.terms import Design, Weighting, design_for, rows_at_once
from conjugant.rows.cleaning import small_batches
from conjugant.tables import COPY_COLUMN, Batch, Kind, ReadOptions, Source, is_a, open_source, take_rows

Gathered = tuple[Statistics, Provenance]


class _OneBatch(Source):
    """Rows that have been read already."""

    def __init__(self, batch: Batch) -> None:
        super().__init__([], ReadOptions())
        self._batch = batch

    def batches(self, *arguments: Any, **options: Any) -> Iterator[Batch]:
        yield self._batch

    def holds_copies(self) -> bool:
        return False


class _FirstCopy:
    """A long table's source, but for its batches, which have only the rows of the first completed table."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def fold(self, columns: Any, work: Callable[[Any], Any], merge: Any) -> Any:
        return work(self)

    def batches(self, wanted: Mapping[str, Kind], **options: Any) -> Iterator[Batch]:
        first = None
        for batch in self._source.batches({**wanted, COPY_COLUMN: "number"}, **options):
            numbers = np.asarray(batch.columns[COPY_COLUMN])
            if first is None and (numbers > 0).any():
                first = numbers[numbers > 0][0]
            yield take_rows(batch, np.flatnonzero(numbers == first))


def are_imputations(data: Any, source: Source) -> bool:
    """Whether the data are m completed tables that can be told apart."""
    return isinstance(data, Imputations) or COPY_COLUMN in source.names


def known_origin(data: Any, source: Source) -> Origin | None:
    """How the table was read that these copies complete, if that is known."""
    if isinstance(data, Imputations):
        return origin_of(data[0]) if data else None
    if is_a(data, "pandas", "DataFrame"):
        return origin_of(data)
    return next((origin for path in source.paths if (origin := beside(path)[1])), None)


def with_origin(provenance: Provenance, origin: Origin | None, parts: Sequence[Gathered]) -> Provenance:
    """So that the next data are read as the table with the holes was, and its files count once."""
    if origin is None:
        return provenance
    is_whole = all(statistics.count + own.dropped == origin.rows for statistics, own in parts)
    stamps = {stamp.digest: stamp for stamp in origin.stamps if is_whole}
    return replace(
        provenance,
        schema=origin.of_fit(provenance.schema),
        files={**provenance.files, **{digest: stamp.name for digest, stamp in stamps.items()}},
        stamps={**provenance.stamps, **stamps},
    )


def _open_copy(frame: Any) -> Source:
    source = open_source(frame)
    if (origin := origin_of(frame)) and origin.guides_reading:
        source.recall(origin.of_copies(source.names), {})
    return source


def shared_design(formula: str, data: Any, source: Source, weighting: Weighting) -> Design:
    """One design for all the tables, learned from the first, so that a coefficient means one thing."""
    first = _open_copy(data[0]) if isinstance(data, Imputations) else cast(Source, _FirstCopy(source))
    return design_for(formula, first, weighting)


def gather_each(
    design: Design, data: Any, source: Source, weighting: Weighting, again: bool
) -> tuple[list[Gathered], Provenance]:
    """Each table's statistics and dropped rows, and where the tables came from."""
    refuse_left_out_terms(design, data, source)
    if isinstance(data, Imputations):
        return [gather(design, _open_copy(frame), weighting, again) for frame in data], Provenance()
    if not all(isinstance(each, str | None) for each in (weighting.weights, weighting.frequencies)):
        raise DataError(
            "For a long table of imputations, give weights and frequencies as the names of columns."
        )
    found: dict[float, Gathered] = {}
    kinds: dict[str, Kind] = {**design.kinds, **weighting.columns, COPY_COLUMN: "number"}
    for batch in small_batches(source, kinds, rows_at_once(design)):
        numbers = np.asarray(batch.columns[COPY_COLUMN])
        if np.isnan(numbers).any():
            raise DataError(
                f"The column {COPY_COLUMN!r} is missing at {batch.place(int(np.isnan(numbers).argmax()))}."
            )
        # R's mice numbers the table with the holes 0.
        for number in np.unique(numbers[numbers != 0]):
            part = gather(
                design, _OneBatch(take_rows(batch, np.flatnonzero(numbers == number))), weighting, again
            )
            before = found.get(number)
            found[number] = (
                part if before is None else (before[0].merge(part[0], design), before[1].merge(part[1]))
            )
    return [found[number] for number in sorted(found)], Provenance().of_files(source, again)
