"""Gather a regression's statistics for each of m completed tables, from frames or from one long table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from conjugant.design import Design, Weighting, design_for, rows_at_once
from conjugant.design.cleaning import small_batches, take_rows
from conjugant.design.weighting import as_numbers
from conjugant.errors import DataError
from conjugant.fit import Provenance
from conjugant.normal import Imputations
from conjugant.regression.imputed.congeniality import refuse_left_out_terms
from conjugant.regression.statistics import Statistics, gather
from conjugant.tables import COPY_COLUMN, Batch, Kind, ReadOptions, Source, open_source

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


def are_imputations(data: Any, source: Source) -> bool:
    """Whether the data are m completed tables that can be told apart."""
    return isinstance(data, Imputations) or COPY_COLUMN in source.names


def shared_design(formula: str, data: Any, source: Source, weighting: Weighting) -> Design:
    """One design for all the tables, so that a coefficient means the same in each."""
    given = {"weights": weighting.weights, "frequencies": weighting.frequencies}
    arrays: dict[str, Any] = {name: each for name, each in given.items() if not isinstance(each, str | None)}
    if arrays and isinstance(data, Imputations):
        arrays = {name: np.tile(as_numbers(name, each), len(data)) for name, each in arrays.items()}
        weighting = replace(weighting, **arrays)
    return design_for(formula, source, weighting)


def gather_each(
    design: Design, data: Any, source: Source, weighting: Weighting, again: bool
) -> tuple[list[Gathered], Provenance]:
    """Each table's statistics and dropped rows, and where the tables came from."""
    refuse_left_out_terms(design, data, source)
    if isinstance(data, Imputations):
        return [gather(design, open_source(frame), weighting, again) for frame in data], Provenance()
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
