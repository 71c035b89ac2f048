"""Rows with their responses, from a table or a matrix. Fitting, scoring and checking all read these."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import DataError
from conjugant.regression.likelihoods import Outcomes
from conjugant.regression.model import Model
from conjugant.regression.statistics.keys import group_labels
from conjugant.regression.statistics.matrices import dense_blocks, find_holes, response_for, row_place
from conjugant.regression.statistics.responses import checked_outcomes, unexposed_rows
from conjugant.regression.terms import Design, Features, Layout, VariableValues, evaluate_batch, rows_at_once
from conjugant.regression.terms.variables import numbers
from conjugant.rows.cleaning import clean_batches
from conjugant.rows.weighting import CleanRows, Weighting, as_numbers, refuse_fractions, weigh_rows
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Batch, Labels, Source


@dataclass(frozen=True)
class Cases:
    """A run of n rows: the predictors' `values`, the `response` (n,), and what each row counts for.

    `place` words a row's position for a message. A table's rows also have their numeric columns' `extents`,
    as (least, greatest, sum), and the `labels` of each column that names their groups or clusters.
    """

    values: VariableValues
    response: NDArray[Any]
    clean: CleanRows
    place: Callable[[int], str]
    extents: Mapping[str, Floats] = field(default_factory=dict)
    labels: list[Labels] = field(default_factory=list)
    # Under normal noise, an offset is taken from the `response` and kept here. Otherwise it is in `values`.
    subtracted: Floats | None = None

    @classmethod
    def of(cls, model: Model, batch: Batch, clean: CleanRows, extents: Mapping[str, Floats]) -> "Cases":
        """Evaluate a batch of complete rows."""
        values, response = evaluate_batch(model.design, batch), numbers(model.design.response.node, batch)
        subtracted = None if model.likelihood else values.offset
        if subtracted is not None:
            values, response = replace(values, offset=None), response - subtracted
        labels = group_labels(batch, model.label_columns)
        return cls(values, response, clean, batch.place, extents, labels, subtracted)

    def own_features(self, layout: Layout) -> Features:
        """Return the features of rows that the `layout` was made from, and that are now read again."""
        features, is_unseen = layout.features(self.values)
        if (is_unseen := is_unseen | layout.in_new_levels(features)).any():
            place = self.place(int(is_unseen.argmax()))
            raise DataError(f"The data changed while they were being read, at {place}.")
        return features

    def outcomes(self, model: Model) -> Outcomes:
        """Return the responses as a model's likelihood takes them. One that it cannot have is refused."""
        rows = Outcomes(np.ascontiguousarray(self.response, float), self.precisions, self.repeats)
        return checked_outcomes(model, rows, self.place)

    @property
    def repeats(self) -> Any:
        """Each row's frequency (n,), or 1 where there are none."""
        return 1.0 if self.clean.frequencies is None else self.clean.frequencies

    @property
    def precisions(self) -> Any:
        """Each row's weight (n,), apart from its frequency, or 1 where there are none."""
        weights, frequencies = self.clean.weights, self.clean.frequencies
        if weights is None:
            return 1.0
        return weights if frequencies is None else weights / frequencies

    def counted(self) -> "Cases":
        """Return the rows that count. A matrix keeps the others in place until this is asked."""
        if self.clean.keep is None:
            return self
        kept: Integers = np.flatnonzero(self.clean.keep)
        weights, frequencies = (
            None if values is None else values[kept]
            for values in (self.clean.weights, self.clean.frequencies)
        )
        positions = np.asarray(self.clean.positions)[kept]
        clean = replace(self.clean, keep=None, weights=weights, frequencies=frequencies, positions=positions)
        labels = [replace(column, codes=column.codes[kept]) for column in self.labels]
        values, response = self.values.take(kept), self.response[kept]
        subtracted = None if self.subtracted is None else self.subtracted[kept]
        return Cases(
            values, response, clean, lambda row: self.place(int(kept[row])), self.extents, labels, subtracted
        )

    def reweighted(self, frequencies: Floats) -> "Cases":
        """Return the rows that count under other `frequencies` (n,)."""
        precisions = np.broadcast_to(self.precisions, len(frequencies))
        clean = weigh_rows(len(frequencies), {}, precisions, frequencies, "error", self.place)
        return replace(self, clean=replace(clean, positions=self.clean.positions)).counted()


@dataclass(frozen=True)
class CaseSource:
    """Rows that can be gone through any number of times. `index()` is the data's own, or None.

    Where they come from a `table`, its other columns can be read too.
    """

    runs: Callable[[], Iterator[Cases]]
    index: Callable[[], Any] = lambda: None
    table: Source | None = None

    @classmethod
    def of_table(cls, model: Model, source: Source, weighting: Weighting) -> "CaseSource":
        """Return a table's complete rows."""
        return cls(partial(table_cases, model, source, weighting, True), lambda: source.index)

    def __iter__(self) -> Iterator[Cases]:
        return (cases.counted() for cases in self.runs() if cases.clean.count)


def table_cases(
    model: Model, source: Source, weighting: Weighting, rereadable: bool = False
) -> Iterator[Cases]:
    """Yield a table's complete rows, in runs of bounded size."""
    kinds, most = model.kinds_with_groups(model.design.kinds), rows_at_once(model.design)
    unexposed = None
    if model.likelihood:
        unexposed, rereadable = partial(unexposed_rows, model), True
    for batch, clean, extents in clean_batches(source, kinds, weighting, most, rereadable, unexposed):
        yield Cases.of(model, batch, clean, extents)


def matrix_cases(
    design: Design, matrix: Any, y: Any, weighting: Weighting, search: bool, clusters: Labels | None = None
) -> Iterator[Cases]:
    """Yield a matrix's rows, which are viewed and not copied. Only a `search` finds its missing cells."""
    response, rows = response_for(matrix, y), matrix.shape[0]
    given = [_for_each_row("weights", weighting.weights, rows)]
    given.append(_for_each_row("frequencies", weighting.frequencies, rows))
    for span, block in dense_blocks(matrix):
        place = partial(row_place, span.start)
        weights, frequencies = (None if values is None else values[span] for values in given)
        labels = [] if clusters is None else [replace(clusters, codes=clusters.codes[span])]
        blanks = {"cluster": labels[0].codes < 0} if labels and labels[0].codes.min(initial=0) < 0 else {}
        clean = weigh_rows(len(block), blanks, weights, frequencies, weighting.missing, place)
        refuse_fractions(frequencies, place)
        if search and (holes := find_holes(design, [block, response[span, None]], place, clean.keep)):
            clean = weigh_rows(len(block), holes | blanks, weights, frequencies, weighting.missing, place)
        clean = replace(clean, positions=range(span.start, span.stop))
        yield Cases(VariableValues(len(block), {}, {}, [block]), response[span], clean, place, labels=labels)


def _for_each_row(name: str, given: Any, rows: int) -> Floats | None:
    values = None if given is None else as_numbers(name, given)
    if values is not None and len(values) != rows:
        raise DataError(f"There are {len(values):,} {name} for {rows:,} rows.")
    return values
