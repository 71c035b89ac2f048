"""The counts in whatever a user gives: a tally, a list of answers or a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.errors import DataError, InputError
from conjugant.fit import Provenance, fold_rows
from conjugant.multinomial.ambiguity import (
    refuse_blank_outcomes,
    refuse_survey_weights,
    refuse_tallied,
    refuse_totals_as_outcomes,
)
from conjugant.multinomial.columns import Columns, Words
from conjugant.multinomial.counting import SUCCESS_AND_FAILURE, Counted, count_rows
from conjugant.multinomial.names import in_order, parts_of, respelled
from conjugant.multinomial.tallies import BLANK, as_answers, as_tally, is_nested, read_tally
from conjugant.multinomial.values import outcomes_worth_nothing, success_and_failure
from conjugant.rows.weighting import Weighting, as_numbers, refuse_shuffled
from conjugant.statistics import Counts
from conjugant.statistics.counts import IDENTIFIERS
from conjugant.support import limits
from conjugant.tables import open_source

if TYPE_CHECKING:
    from conjugant.multinomial.base import DirichletFit


class Gathered(NamedTuple):
    """The counts of some data, where they came from, and the columns that they were in."""

    counts: Counts
    provenance: Provenance
    columns: Columns


def gather(
    data: Any,
    given: Columns,
    words: Words,
    again: bool,
    fit: "DirichletFit | None" = None,
    *,
    weights: Any = None,
    values: Mapping[str, float] | None = None,
    declared: Sequence[str] = (),
) -> Gathered:
    """The counts in a tally or a table.

    For an existing `fit`, files are read, columns not `given` are found, and numbers are spelled as before.
    `weights` is a column's name, or a number for each row. `values` are a test's, as far as they are known.
    The categories that the user has `declared` for a new fit are read as they were typed, even `N/A`.
    """
    habit = fit.seen.columns if fit else Columns()
    if words.group is None and given.group is not None:
        raise InputError("This fit has no groups, so its updates take no by=.")
    if words.is_test and len(given.groups) > 1:
        raise InputError("The arms of a test are in one column.")
    if not words.is_test and given.missing == "zero":
        raise InputError("missing must be 'drop' or 'error'. Only a test's outcomes can be 'zero'.")
    if isinstance(weights, str):
        given, weights = replace(given, weights=weights), None
    tally = as_tally(data, given.category or habit.category)
    if tally is not None and not (given.named and set(given.named) <= set(tally)):
        if given.named:
            raise InputError(f"The data are counts already, so there is no column {given.named[0]!r}.")
        if weights is not None:
            raise InputError("The data are counts already. Survey weights need a row for each answer.")
        counts, provenance = _from_tally(tally, given, words, fit)
        counts, provenance = _without_blanks(counts, provenance, given, words, values or {})
        return Gathered(counts, provenance, replace(habit, missing=given.missing) if fit else given)
    if (answers := as_answers(data, bool(given.named))) is not None:
        data, given = answers, replace(given, category=given.category or next(iter(answers)))
    columns = (habit if weights is None else replace(habit, weights=None)).with_options(given)
    counts, provenance, columns = _from_table(data, columns, words, again, fit, weights, declared)
    if columns.trials is not None:
        names = dict(zip(SUCCESS_AND_FAILURE, success_and_failure(values or {}), strict=True))
        counts = replace(counts, categories=tuple(names.get(name, name) for name in counts.categories))
    counts, provenance = _without_blanks(counts, provenance, columns, words, values or {})
    return Gathered(in_order(counts), provenance, columns)


def _from_tally(
    tally: Mapping[Any, Any], given: Columns, words: Words, fit: "DirichletFit | None"
) -> tuple[Counts, Provenance]:
    if is_nested(tally) and words.group is None:
        raise DataError("This fit has no groups, so it takes counts such as {'A': 300, 'B': 500}.")
    counts, dropped = read_tally(tally, words.group is not None)
    if given.missing == "error" and (dropped or BLANK in counts.categories):
        raise DataError("The counts include some with a blank name.")
    inner = (name for row in tally.values() for name in row) if words.group else tally
    if fit and _has_floats(inner):
        counts = replace(counts, categories=respelled(counts.categories, fit.statistics.categories, True))
    if fit and words.group and _has_floats(tally):
        counts = replace(counts, groups=respelled(counts.groups, fit.statistics.groups, True))
    return counts, Provenance(dropped, ("answer",) if dropped else ())


def _from_table(
    data: Any,
    columns: Columns,
    words: Words,
    again: bool,
    fit: "DirichletFit | None",
    weights: Any,
    declared: Sequence[str],
) -> Gathered:
    source = fit.new_rows_of(data, again) if fit else open_source(data)
    columns = columns.settled(source, words)
    # A fit may have had its names from a tally, or from columns of other names.
    if columns.category:
        source.expect(columns.category, fit.tally.categories if fit else list(filter(_is_text, declared)))
    if fit:
        groups = fit.statistics.groups
        by_column = zip(*map(parts_of, groups), strict=False) if len(columns.groups) > 1 else [groups]
        for name, labels in zip(columns.groups, by_column, strict=False):
            source.expect(name, labels)
    if weights is not None:
        Weighting(weights).columns_in(source)
        refuse_shuffled("weights", weights, source.index)
        weights = as_numbers("weights", weights)
    work = partial(count_rows, columns=columns, weights=weights)
    if words.is_test and columns.category:
        source.read_by_value(columns.category)
    counted, provenance = fold_rows(source, columns.named, work, Counted.merge, again)
    counts = counted.counts
    if words.is_test:
        limits.enforce(len(counts.groups), limits.ARMS, "The number of arms", IDENTIFIERS)
    if columns.count:
        refuse_survey_weights(counted, columns.count, words)
        if words.is_test:
            refuse_totals_as_outcomes(counts, columns)
    elif columns.trials is None:
        unused = columns.unused(source)
        if columns.count is None:
            refuse_tallied(
                source, [name for name in unused if name not in columns.passed_over], columns, counts, words
            )
        columns = replace(columns, passed_over=tuple(unused))
    return Gathered(counts, provenance, columns)


def _is_text(name: str) -> bool:
    """Whether a name is neither a number nor a truth value, which are spelled as the data spell them."""
    return any(map(str.isalpha, name)) and name.lower() not in ("true", "false")


def _without_blanks(
    counts: Counts, provenance: Provenance, columns: Columns, words: Words, values: Mapping[str, float]
) -> tuple[Counts, Provenance]:
    """With the blank answers dropped or, in a test that says so, counted as an outcome worth nothing."""
    if BLANK not in counts.categories:
        return counts, provenance
    blanks = counts.table[:, counts.categories.index(BLANK)]
    answered = counts.only(counts.groups, [name for name in counts.categories if name != BLANK])
    if words.is_test:
        zeros = outcomes_worth_nothing(answered.categories, values)
        if columns.missing == "zero":
            zero = success_and_failure(values)[1] if columns.trials else zeros[0]
            return answered.merge(Counts(counts.groups, (zero,), blanks[:, None])), provenance
        if columns.missing is None:
            is_zero = np.isin(answered.categories, zeros)
            refuse_blank_outcomes(blanks, answered, answered.table[:, is_zero].sum(), columns)
    elif words.group is not None:
        # An arm whose outcomes are all blank is shown as empty. Such a group of a poll is left out.
        groups = zip(counts.groups, answered.table, blanks, strict=True)
        answered = answered.only(
            [name for name, row, blank in groups if row.any() or not blank], answered.categories
        )
    incomplete = (columns.category or columns.successes or "answer",)
    return answered, Provenance(float(blanks.sum()), incomplete).merge(provenance)


def _has_floats(names: Iterable[Any]) -> bool:
    return any(isinstance(name, float | np.floating) and name == name for name in names)
