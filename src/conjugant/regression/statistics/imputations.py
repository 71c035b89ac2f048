"""Gather a regression's statistics for each of m completed tables, from frames or from one long table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, cast

import numpy as np

from conjugant.completion import Imputations, Origin, known_origin, origin_of, split_by_copy
from conjugant.errors import DataError, MergeError, warn
from conjugant.provenance import Provenance
from conjugant.regression.model import Model
from conjugant.regression.statistics.congeniality import refuse_left_out_terms
from conjugant.regression.statistics.gathering import Gathered, gather
from conjugant.regression.statistics.sums import Statistics
from conjugant.regression.terms import Design, design_for, rows_at_once
from conjugant.rows.cleaning import small_batches
from conjugant.rows.weighting import Weighting
from conjugant.tables import COPY_COLUMN, Batch, Kind, ReadOptions, Source, open_source, take_rows
from conjugant.tables.batches import whole_batch


class OneBatch(Source):
    """Rows that have been read already."""

    index = None

    def __init__(self, batch: Batch) -> None:
        super().__init__([], ReadOptions())
        self._batch = batch

    def batches(self, *arguments: Any, **options: Any) -> Iterator[Batch]:
        yield self._batch

    def holds_copies(self) -> bool:
        return False


class _OtherRows:
    """A source's columns and their kinds, with the rows that `batches` gives in place of its own."""

    def __init__(self, source: Source, batches: Callable[..., Iterator[Batch]]) -> None:
        self._source, self.batches = source, batches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def fold(self, columns: Any, work: Callable[[Any], Any], merge: Any) -> Any:
        return work(self)


def with_rows(source: Source, batch: Batch) -> Source:
    """Return the source with these rows in place of its own, for a design to be learned from."""
    return cast(Source, _OtherRows(source, OneBatch(batch).batches))


def completed_rows(source: Source, only_first: bool = False) -> Source:
    """Return a long table's completed tables, or just the first. Number 0 is the table with the holes."""

    def batches(wanted: Mapping[str, Kind], **options: Any) -> Iterator[Batch]:
        first = None
        for batch in source.batches({**wanted, COPY_COLUMN: "number"}, **options):
            numbers = np.asarray(batch.columns[COPY_COLUMN])
            if first is None and (numbers > 0).any():
                first = numbers[numbers > 0][0]
            yield take_rows(batch, np.flatnonzero(numbers == first if only_first else numbers != 0))

    return cast(Source, _OtherRows(source, batches))


def _with_origin(provenance: Provenance, origin: Origin | None, parts: Sequence[Gathered]) -> Provenance:
    """Return the provenance with that of the table with the holes, so that its files count only once."""
    if origin is None:
        return provenance
    is_whole = all(statistics.count + read.dropped == origin.rows for statistics, read in parts)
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


def shared_design(formula: str, data: Any, source: Source, weighting: Weighting, is_binomial: bool) -> Design:
    """Return one design for all the tables, learned from the first, so that a coefficient means one thing."""
    if isinstance(data, Imputations):
        first = _open_copy(data[0])
    else:
        if origin := known_origin(data, source):
            source.recall(origin.of_copies(source.names), {})
        first = completed_rows(source, only_first=True)
    return design_for(formula, first, weighting, (), is_binomial)


def gather_copies(model: Model, data: Any, source: Source, weighting: Weighting, again: bool) -> Gathered:
    """Return statistics with a group for each completed table, and where the tables came from."""
    refuse_left_out_terms(model.design, data, source)
    if isinstance(data, Imputations):
        parts = [gather(model, _open_copy(frame), weighting, again) for frame in data]
    else:
        parts = _gather_long(model, source, weighting)
    provenance = provenance_of_copies(data, source, parts, again)
    return as_copies(model, [statistics for statistics, _ in parts]), provenance


def copies_of(model: Model, data: Any, source: Source, weighting: Weighting) -> list[Source]:
    """Return a source for each completed table, for a model that must read it several times."""
    refuse_left_out_terms(model.design, data, source)
    if isinstance(data, Imputations):
        return list(map(_open_copy, data))
    pieces: dict[float, list[Batch]] = {}
    for number, batch in _pieces_of_copies(model, source, weighting):
        pieces.setdefault(number, []).append(batch)
    return [OneBatch(copy) for number in sorted(pieces) if (copy := whole_batch(pieces[number]))]


def provenance_of_copies(data: Any, source: Source, parts: Sequence[Gathered], again: bool) -> Provenance:
    """Return where the completed tables came from, once they are known to be fit for pooling."""
    files = Provenance() if isinstance(data, Imputations) else Provenance().of_files(source, again)
    if len(parts) < 2:
        raise DataError(
            f"Pooling needs two or more imputations, and the data hold {len(parts)}. One alone hides the "
            "uncertainty about the holes; to fit it anyway, pass its frame, with no column .imp."
        )
    if len({statistics.count + rows.dropped for statistics, rows in parts}) > 1:
        warn("The completed tables differ in their number of rows. Is one of them cut short?")
    most_dropped = max((rows for _, rows in parts), key=lambda rows: rows.dropped)
    return _with_origin(files.merge(most_dropped), known_origin(data, source), parts)


def _pieces_of_copies(model: Model, source: Source, weighting: Weighting) -> Iterator[tuple[float, Batch]]:
    """Return runs of a long table's rows, each with the number of the completed table that it is part of."""
    if not all(isinstance(given, str | None) for given in (weighting.weights, weighting.frequencies)):
        raise DataError(
            "For a long table of imputations, give weights and frequencies as the names of columns."
        )
    kinds: dict[str, Kind] = {**model.design.kinds, **weighting.columns, COPY_COLUMN: "number"}
    return split_by_copy(small_batches(source, kinds, rows_at_once(model.design)))


def _gather_long(model: Model, source: Source, weighting: Weighting) -> list[Gathered]:
    copies: dict[float, Gathered] = {}
    for number, batch in _pieces_of_copies(model, source, weighting):
        statistics, provenance = gather(model, OneBatch(batch), weighting, again=False)
        if before := copies.get(number):
            statistics, provenance = before[0].merge(statistics, model), before[1].merge(provenance)
        copies[number] = statistics, provenance
    return [copies[number] for number in sorted(copies)]


def as_copies(model: Model, parts: Sequence[Statistics]) -> Statistics:
    """Return the statistics of each completed table as groups, numbered from 1."""
    keys = [(str(number + 1),) for number in range(len(parts))]
    if not any(part.rows for part in parts):
        return parts[0].repeated(keys)
    groups = (part.repeated([key]) for part, key in zip(parts, keys, strict=True))
    return reduce(lambda first, second: first.merge(second, model), groups)


def require_as_many(statistics: Statistics, more: Statistics) -> None:
    """Refuse rows that were imputed another number of times."""
    if len(statistics.count) != len(more.count):
        raise MergeError(
            f"This fit pools {len(statistics.count)} imputations, and the other rows have {len(more.count)}."
        )
