"""Counting a table's rows, in one pass, or taking a tally as it is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.arrays import Floats
from conjugant.design import Missing, Weighting
from conjugant.errors import DataError, InputError, listing
from conjugant.fit import Provenance, fold_rows
from conjugant.multinomial.names import in_order, padded_like
from conjugant.multinomial.tallies import (
    COUNT_NAMES,
    PLAIN_COUNT_NAMES,
    as_tally,
    count_problem,
    is_nested,
    is_number,
    read_tally,
)
from conjugant.statistics import LARGEST_COUNT, Counts, check_size
from conjugant.tables import Batch, Kind, Labels, Source, is_a, is_read_by_value, name_key, open_source

if TYPE_CHECKING:
    from conjugant.multinomial.base import DirichletFit


class Words(NamedTuple):
    """What a family calls its options for the category and the group. `group` is None if it has no groups."""

    category: str
    group: str | None


@dataclass(frozen=True)
class Columns:
    """The columns that hold each row's category, group and count. A fit remembers them for `update`.

    `count` is "" where the user has said that each row counts once.
    """

    category: str | None = None
    group: str | None = None
    count: str | None = None
    missing: Missing = "drop"

    def __post_init__(self) -> None:
        Weighting(missing=self.missing)
        for name in (self.category, self.group, self.count):
            if not isinstance(name, str | None):
                raise InputError(f"A column is given by its name, not by a {type(name).__name__}.")
        for name in self.named:
            if self.named.count(name) > 1:
                raise InputError(f"The column {name!r} is given for two purposes.")

    @property
    def named(self) -> list[str]:
        """Those that are set."""
        return [name for name in (self.category, self.group, self.count or None) if name is not None]

    def with_options(self, given: "Columns") -> "Columns":
        """The columns of an update. Naming the category's column afresh forgets that of the counts."""
        count = given.count if given.category or given.count is not None else self.count
        return Columns(given.category or self.category, given.group or self.group, count, given.missing)


class Gathered(NamedTuple):
    """The counts of some data, where they came from, and the columns that they were in."""

    counts: Counts
    provenance: Provenance
    columns: Columns


def gather(
    data: Any, given: Columns, words: Words, again: bool, fit: "DirichletFit | None" = None
) -> Gathered:
    """The counts in a tally or a table.

    For an existing `fit`, files are read, columns not `given` are found, and numbers are spelled as before.
    """
    habit, known = (fit.seen.columns, fit.statistics) if fit else (Columns(), None)
    if words.group is None and given.group is not None:
        raise InputError("This fit has no groups, so its updates take no by=.")
    tally = as_tally(data, given.category or habit.category)
    if tally is not None and not (given.named and set(given.named) <= set(tally)):
        if given.named:
            raise InputError(f"The data are counts already, so there is no column {given.named[0]!r}.")
        if is_nested(tally) and words.group is None:
            raise DataError("This fit has no groups, so it takes counts such as {'A': 300, 'B': 500}.")
        counts, blank = read_tally(tally, words.group is not None)
        if blank and given.missing == "error":
            raise DataError(f"The counts include {blank:,.12g} with a blank name.")
        provenance = Provenance(blank, ("answer",) if blank else ())
        inner = (name for row in tally.values() for name in row) if words.group else tally
        counts = _padded(counts, known, partial(_has_floats, tally), partial(_has_floats, inner))
        return Gathered(counts, provenance, replace(habit, missing=given.missing))
    if (answers := _as_answers(data)) is not None:
        data, given = answers, replace(given, category=given.category or next(iter(answers)))
    source = fit.new_rows_of(data, again) if fit else open_source(data)
    columns = _settled(habit.with_options(given), source, words)
    work = partial(_count_rows, columns=columns)
    counts, provenance = fold_rows(source, columns.named, work, Counts.merge, again)
    if columns.count is None:
        _refuse_tallied(source, columns, counts)
    by_value = (partial(is_read_by_value, source, name or "") for name in (columns.group, columns.category))
    return Gathered(in_order(_padded(counts, known, *by_value)), provenance, columns)


def _refuse_tallied(source: Source, columns: Columns, counts: Counts) -> None:
    """Rows that seem to have a count, which was not named, must not silently count once each."""
    all_differ = counts.table.size > 1 and counts.table.max() == 1
    taken = {name_key(name) for name in columns.named}
    for name in source.default_names:
        is_suspect = name.casefold() in (COUNT_NAMES if all_differ else PLAIN_COUNT_NAMES)
        if is_suspect and name_key(name) not in taken and source.kind(name) == "number":
            raise DataError(
                f"These rows look tallied. If {name!r} holds counts, pass count={name!r} (--count {name}). "
                "To count each row once, pass count='' (--count=)."
            )


def _has_floats(names: Iterable[Any]) -> bool:
    return any(isinstance(name, float | np.floating) and name == name for name in names)


def _padded(counts: Counts, known: Counts | None, *by_value: Callable[[], bool]) -> Counts:
    """With the zeros of `known` on the groups and on the categories, where each were read `by_value`."""
    if known is None:
        return counts
    groups = padded_like(counts.groups, known.groups, by_value[0])
    return replace(
        counts, groups=groups, categories=padded_like(counts.categories, known.categories, by_value[1])
    )


def _as_answers(data: Any) -> dict[str, Any] | None:
    """A lone column of answers, as a table."""
    if is_a(data, "pandas", "Series") or is_a(data, "polars", "Series"):
        return {str(data.name or "").strip() or "answer": data}
    if isinstance(data, list | tuple | np.ndarray) and len(data) and is_number(data[0]):
        raise DataError(
            "Counts need names, as in {'A': 727, 'B': 583}. If these are answers, pass {'answer': values}."
        )
    return None


def _settled(columns: Columns, source: Source, words: Words) -> Columns:
    """With the category's column found, where only one is left to be it."""
    if columns.group is None and words.group is not None:
        raise _which(words.group, "arm" if words.group == "arm" else "group", source)
    if columns.category is not None:
        return columns
    taken = {name_key(name) for name in columns.named}
    left = [name for name in source.default_names or source.names if name_key(name) not in taken]
    if len(left) != 1:
        raise _which(words.category, "outcome" if words.category == "outcome" else "answer", source)
    (name,) = left
    for unnamed in (each for each in source.names if each != name and name_key(each) not in taken):
        is_tallied = columns.count is None and name.casefold() in COUNT_NAMES
        if is_tallied or (source.kind(name), source.kind(unnamed)) == ("number", "text"):
            raise InputError(
                f"The column {name!r} could hold answers, or counts of the names in {unnamed!r}. Pass "
                f"{words.category}={name!r} if it holds answers, or {words.category}={unnamed!r} and "
                f"count={name!r} if it holds counts (--{words.category} and --count on the command line)."
            )
    return replace(columns, category=name)


def _which(option: str, what: str, source: Source) -> InputError:
    return InputError(
        f"Say which column holds each row's {what}, with {option}= (--{option} on the command line). "
        f"The columns are {listing(source.names, 12)}."
    )


def _count_rows(source: Source, columns: Columns) -> tuple[Counts, Provenance]:
    kinds: dict[str, Kind] = {name: "number" if name == columns.count else "text" for name in columns.named}
    counts, provenance = (
        Counts.empty() if columns.group else Counts(("",), (), np.zeros((1, 0))),
        Provenance(),
    )
    # A refusal names its row, so rows are joined only where none can be refused.
    for batch in source.batches(kinds, tallied=not columns.count and columns.missing == "drop"):
        part, blanks = _count_batch(batch, columns)
        counts, provenance = counts.merge(part), provenance.merge(blanks)
    return counts, provenance


def _labels(batch: Batch, name: str | None) -> Labels:
    labels = Labels(np.zeros(0, np.intp), ("",)) if name is None else batch.columns[name]
    assert isinstance(labels, Labels)
    return labels


def _count_batch(batch: Batch, columns: Columns) -> tuple[Counts, Provenance]:
    groups, categories = _labels(batch, columns.group), _labels(batch, columns.category)
    check_size(len(groups.levels), len(categories.levels))
    weights = _checked_counts(batch, columns.count, categories) if columns.count else batch.repeats
    # Blank cells have the code -1, and so land in a first row and column of their own.
    shape = len(groups.levels) + 1, len(categories.levels) + 1
    cells = categories.codes + (shape[1] + 1)
    if columns.group:
        cells += groups.codes * shape[1]
    amounts = weights
    if weights is not None and (unknown := np.isnan(weights)).any():
        cells[unknown], amounts = 0, np.where(unknown, 1.0, weights)
    rows = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    table = (rows if amounts is None else np.bincount(cells, amounts, rows.size).reshape(shape)).astype(float)
    # A declared category that nobody chose has a share. An arm that nobody saw is not in the test.
    seen = rows[1:, 1:] > 0
    kept = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0) | categories.declared)
    counts = Counts(
        tuple(groups.levels[at] for at in kept[0].tolist()),
        tuple(categories.levels[at] for at in kept[1].tolist()),
        table[1:, 1:][np.ix_(*kept)],
        categories.declared,
        groups.levels * groups.declared,
    )
    dropped = float(table[0].sum() + table[1:, 0].sum())
    return counts, Provenance(dropped, _incomplete(batch, columns, weights) if dropped else ())


def _incomplete(batch: Batch, columns: Columns, weights: Any) -> tuple[str, ...]:
    """The columns with blank cells, unless those are refused. A blank answer that nobody gave is not one."""
    holes = {
        name: (column.codes < 0 if isinstance(column, Labels) else np.isnan(column)) & (weights != 0)
        for name, column in batch.columns.items()
    }
    incomplete = tuple(name for name in columns.named if holes[name].any())
    if columns.missing == "error":
        place = batch.place(int(holes[incomplete[0]].argmax()))
        raise DataError(f"The column {incomplete[0]!r} is missing at {place}.")
    return incomplete


def _checked_counts(batch: Batch, name: str, categories: Labels) -> Floats:
    counts = np.asarray(batch.columns[name])
    if (bad := (counts < 0) | (counts > LARGEST_COUNT)).any():
        row = int(bad.argmax())
        category = categories.levels[code] if (code := categories.codes[row]) >= 0 else ""
        raise DataError(
            f"The count of {category!r} {count_problem(counts[row])}; the column {name!r} has "
            f"{counts[row]:g} at {batch.place(row)}."
        )
    return counts
