"""The rows that a question averages over: the user's, or made-up ones where their values do not matter."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from conjugant.completion import Imputations
from conjugant.errors import DataError, InputError, counted
from conjugant.expressions import names_in
from conjugant.regression.prediction.new_weights import has_column
from conjugant.regression.questions.derivatives import slope_features
from conjugant.regression.questions.question import (
    Question,
    columns_in,
    known_levels,
    labelled,
    taken,
)
from conjugant.regression.statistics import Groups
from conjugant.regression.statistics.imputations import completed_rows
from conjugant.regression.statistics.keys import Key, group_labels
from conjugant.regression.statistics.matrices import dense_blocks, is_table, matrix_for
from conjugant.regression.terms import Features, evaluate_batch, rows_at_once
from conjugant.regression.terms.values import declared_orders
from conjugant.regression.terms.variables import unchecked_numbers
from conjugant.rows.cleaning import clean_batches
from conjugant.rows.weighting import Weighting
from conjugant.support.arrays import Floats, Integers, rows_of
from conjugant.tables import COPY_COLUMN, Batch, Column, Kind, Labels, Source, take_rows


class RunOfRows(NamedTuple):
    """A `batch` of n rows, with their `subgroups` (n,), their `weights` in the average, and their `noise`.

    That last is the share of the noise variance: one number, or one for each row.
    """

    batch: Batch
    subgroups: Integers
    weights: Floats
    noise: Any = 1.0

    def take(self, rows: Integers) -> "RunOfRows":
        """Return some of the rows."""
        return RunOfRows(
            take_rows(self.batch, rows), self.subgroups[rows], self.weights[rows], rows_of(self.noise, rows)
        )


@dataclass
class Subgroups:
    """The `keys` of the subgroups met so far, numbered, with their columns' `kinds` and declared `orders`.

    `rows` and `dropped` count the rows that were read. The first is None where none were.
    """

    kinds: dict[str, Kind]
    keys: dict[Key, int] = field(default_factory=dict)
    orders: dict[int, Sequence[str]] = field(default_factory=dict)
    rows: float | None = None
    dropped: float = 0.0

    @classmethod
    def of(cls, question: Question, source: Source | None = None) -> "Subgroups":
        """Return the subgroups before any row is read."""
        kinds = {
            name: own_kind(question, name) if source is None or name in question.kinds else source.kind(name)
            for name in question.by
        }
        orders = {at: levels for at, name in enumerate(kinds) if (levels := known_levels(question.fit, name))}
        return cls(kinds, {} if kinds else {(): 0}, dict(orders))

    def codes(self, batch: Batch) -> Integers:
        """Return each row's subgroup (n,)."""
        if not self.kinds:
            return np.zeros(batch.rows, np.intp)
        labels = group_labels(batch, self.kinds)
        self.orders = {**declared_orders(dict(enumerate(labels))), **self.orders}
        return Groups(self.kinds, [], {}).locate(labels, self.keys)

    @property
    def text(self) -> str:
        """What was averaged over, for reading."""
        if self.rows is None:
            return "the rows of the fit"
        dropped = f", without {self.dropped:,.12g} that have a missing cell" if self.dropped else ""
        return counted(self.rows, "row") + dropped


def own_kind(question: Question, name: str) -> Kind:
    """Return what a column holds, even where the model reads it as labels, so that year 2007 is a number."""
    fit = question.fit
    if name in fit.model.by:
        return fit.model.by[name]
    column = fit.schema.find(name)
    return (column and column.kind) or question.kinds[name]


def opened(question: Question, data: Any) -> Source:
    """Return the data as a source. A matrix gets the fit's names, and completed tables go end to end."""
    fit = question.fit
    if isinstance(data, Imputations):
        data = list(data)
    elif fit.model.is_matrix and not is_table(data) and set(question.by) <= set(question.kinds):
        is_pair = isinstance(data, tuple) and len(data) == 2 and np.ndim(data[0]) == 2
        blocks = dense_blocks(matrix_for(fit.design, data[0] if is_pair else data))
        data = (dict(zip(question.kinds, np.asfortranarray(block).T, strict=True)) for _, block in blocks)
    source = fit.source_of(data)
    return completed_rows(source) if fit.imputation_count and has_column(source, COPY_COLUMN) else source


def read_runs(question: Question, source: Source, weights: Any, subgroups: Subgroups) -> Iterator[RunOfRows]:
    """Yield the rows that have every predictor. A column that is set, or does not matter, may be absent."""
    fit = question.fit
    wanted = {*question.needed, *question.by}
    kinds: dict[str, Kind] = {
        **dict.fromkeys(question.by, "text"),
        **{
            name: kind
            for name, kind in question.kinds.items()
            if name in wanted or (name in _used(question) and has_column(source, name))
        },
    }
    weighting = _usual_weighting(question, source) if weights is None else Weighting(weights)
    precisions = _noise_column(question, source)
    if precisions:
        kinds[precisions] = "number"
    subgroups.rows, fillers, is_read = 0.0, _fillers(question), False
    for batch, clean, _ in clean_batches(source, kinds, weighting, rows_at_once(fit.design)):
        subgroups.rows, subgroups.dropped = subgroups.rows + clean.count, subgroups.dropped + clean.dropped
        shares = np.ones(batch.rows) if clean.weights is None else clean.weights
        if precisions:
            shares = shares * (np.asarray(batch.columns[precisions]) > 0)
        if (offset := fit.design.offset) and set(names_in(offset.node)) <= set(kinds):
            # The fit leaves out the rows that have no exposure.
            shares = shares * (unchecked_numbers(offset.node, batch) != -np.inf)
        if not shares.all():
            repeats = np.ones(batch.rows) if clean.frequencies is None else clean.frequencies
            subgroups.rows -= float(repeats[shares == 0].sum())
            batch, shares = take_rows(batch, np.flatnonzero(shares)), shares[shares > 0]
        if batch.rows:
            is_read = True
            noise = (
                1 / np.asarray(batch.columns[precisions]) if precisions else float(not fit.model.known_noise)
            )
            absent = {
                name: _repeated(value, 0, batch.rows) for name, value in fillers.items() if name not in kinds
            }
            yield RunOfRows(
                replace(batch, columns={**batch.columns, **absent}), subgroups.codes(batch), shares, noise
            )
    if not is_read:
        raise DataError("There are no rows to average over: none has a value of every predictor.")


def _usual_weighting(question: Question, source: Source) -> Weighting:
    """Return the fit's columns of trials and of frequencies, where the rows have them."""
    model = question.fit.model
    trials = model.weighting.weights if model.family == "binomial" else None
    habits = {"trials": trials, "frequencies": model.weighting.frequencies}
    if arrays := [name for name, habit in habits.items() if habit is True]:
        raise InputError(
            f"The fit's rows came with an array of {arrays[0]}, so say what each counts for with weights=."
        )
    trials, frequencies = (habit if has_column(source, habit) else None for habit in habits.values())
    return Weighting(trials, frequencies)


def _used(question: Question) -> list[str]:
    return columns_in(question.fit.design.row_variables) if question.population else list(question.kinds)


def has_weighted_noise(question: Question) -> bool:
    """Return whether the mean response depends on each row's weight, as it does under a logarithm."""
    model = question.fit.model
    return question.scale.noise and model.weighting.weights is not None and not model.known_noise


def _noise_column(question: Question, source: Source) -> str | None:
    if not has_weighted_noise(question):
        return None
    if not has_column(source, name := question.fit.model.weighting.weights):
        raise InputError(
            f"The mean of {question.scale.name} depends on each row's noise, so the fit's weights must be a "
            "column, which these rows have too. Or pass scale='link' (--scale link on the command line)."
        )
    return str(name)


def _fillers(question: Question) -> dict[str, Column]:
    """Return one value that each column had in the fit's rows."""
    fit, fillers = question.fit, {}
    for name, kind in question.kinds.items():
        extent = fit.statistics.extents.get(name)
        number = np.array([extent.least if extent else 1.0])
        fillers[name] = (
            labelled(fit, name, (known_levels(fit, name) or [""])[:1]) if kind == "text" else number
        )
    # A nested level is known only beside its own parent.
    for grouping, levels in zip(fit.design.groupings, fit.layout.groupings, strict=True):
        for factor, labels in zip(grouping.factors, levels.labels, strict=True):
            if factor.column:
                fillers[factor.column] = labelled(fit, factor.column, labels[:1])
    return fillers


def known_subgroups(question: Question) -> list[Key] | None:
    """Return every subgroup that the fit's own labels make, or None if it does not know them."""
    fit, parts = question.fit, []
    joint = [(list(fit.model.by), list(fit.grouping.keys))] if fit.grouping else []
    for grouping, levels in zip(fit.design.groupings, fit.layout.groupings, strict=True):
        joint.append(([factor.column for factor in grouping.factors], list(zip(*levels.labels, strict=True))))
    left = list(question.by)
    for names, keys in sorted(joint, key=lambda part: -len(part[0])):
        if set(names) <= set(left):
            parts.append([dict(zip(names, key, strict=True)) for key in keys])
            left = [name for name in left if name not in names]
    for name in left:
        is_boolean = question.kinds.get(name) == "boolean"
        if (labels := known_levels(fit, name) or (["False", "True"] if is_boolean else None)) is None:
            return None
        parts.append([{name: label} for label in labels])
    cells = (
        {name: label for part in cell for name, label in part.items()} for cell in itertools.product(*parts)
    )
    return [tuple(cell[name] for name in question.by) for cell in cells]


def made_up_run(question: Question, keys: Sequence[Key], subgroups: Subgroups) -> RunOfRows:
    """Return one row for each subgroup, with any value in the columns that do not matter."""
    columns = {name: _repeated(value, 0, len(keys)) for name, value in _fillers(question).items()}
    for name, labels in zip(question.by, zip(*keys, strict=True), strict=True):
        columns[name] = labelled(question.fit, name, labels)
    batch = Batch(columns, len(keys), lambda _: "a row that stands in for the data, which were left out")
    return RunOfRows(
        batch, subgroups.codes(batch), np.ones(len(keys)), float(not question.fit.model.known_noise)
    )


def _repeated(column: Column, place: int, rows: int) -> Column:
    """Return one of a column's values so many times, with no copy."""
    if isinstance(column, Labels):
        return Labels(np.zeros(rows, np.intp), (column.levels[column.codes[place]],))
    return np.broadcast_to(column[place], rows)


def all_settings(question: Question, run: RunOfRows) -> Batch:
    """Return each of a run's n rows in each setting: n x K rows, with the settings varying fastest."""
    rows, settings = np.divmod(np.arange(run.batch.rows * question.count), question.count)
    batch = take_rows(run.batch, rows)
    chosen = {name: taken(values, settings) for name, values in question.settings.items()}
    return replace(batch, columns={**batch.columns, **chosen})


def features_of(question: Question, batch: Batch, setting: int) -> tuple[Features, Features | None]:
    """Return the features of some rows in one setting, and for slopes those of their derivatives."""
    chosen = {name: _repeated(values, setting, batch.rows) for name, values in question.settings.items()}
    batch, layout = replace(batch, columns={**batch.columns, **chosen}), question.fit.layout
    values = evaluate_batch(layout.design, batch)
    features, is_unseen = layout.features(values)
    if question.groups:
        features = replace(
            features, groups=question.groups.locate(group_labels(batch, question.groups.by), {})
        )
        is_unseen = is_unseen | (np.asarray(features.groups) >= len(question.groups.keys))
    if is_unseen.any():
        row = int(is_unseen.argmax())
        labels = [
            f"{name} {column.levels[column.codes[row]]!r}"
            for name, column in batch.columns.items()
            if isinstance(column, Labels) and name not in chosen
        ]
        shown = f", which has {', '.join(labels)}" if labels else ""
        raise DataError(
            f"The fit has not seen a level or group at {batch.place(row)}{shown}. "
            "Leave out such rows, with cj.read(..., where=) or --where."
        )
    features = replace(features, effects={number: features.effects[number] for number in question.groupings})
    for number, (codes, _) in features.effects.items() if not question.population else ():
        if (is_new := codes >= len(layout.groupings[number])).any():
            raise DataError(
                f"The fit has not seen the {layout.design.groupings[number].name} at "
                f"{batch.place(int(is_new.argmax()))}. For new ones, pass population=True (--population)."
            )
    if question.quantity != "slopes":
        return features, None
    slopes = slope_features(layout, batch, values, question.column)
    return features, replace(slopes, groups=features.groups)
