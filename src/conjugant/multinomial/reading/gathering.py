"""The statistics of whatever a user gives: a tally, a list of answers, a table or its imputations."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from conjugant.completion import Imputations
from conjugant.errors import DataError, InputError, listing
from conjugant.fit import fold_rows
from conjugant.multinomial.reading.ambiguity import (
    refuse_blank_outcomes,
    refuse_survey_weights,
    refuse_tallied,
    refuse_totals_as_outcomes,
)
from conjugant.multinomial.reading.counting import SUCCESS_AND_FAILURE, CountedRows, count_rows
from conjugant.multinomial.reading.events import LongIdentifierError, SummedRows, kinds_for, sum_rows
from conjugant.multinomial.reading.imputed import refuse_left_out
from conjugant.multinomial.reading.tallies import (
    BLANK,
    COUNT_NAMES,
    as_answers,
    as_tally,
    is_nested,
    read_tally,
)
from conjugant.multinomial.statistics.columns import TOTALS_OPTIONS, CountColumns, OptionNames
from conjugant.multinomial.statistics.counts import IDENTIFIERS, NO_COUNTS, Counts
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.multinomial.statistics.names import UNGROUPED, GroupKeys, respelled
from conjugant.multinomial.statistics.values import outcomes_worth_nothing, success_and_failure
from conjugant.provenance import Provenance
from conjugant.rows.weighting import Weighting, as_numbers, refuse_shuffled
from conjugant.support import limits
from conjugant.tables import COPY_COLUMN, Kind, Source, label_of, name_key, open_source

Rows = TypeVar("Rows", CountedRows, SummedRows)


@dataclass(frozen=True)
class Expectation:
    """What is known before data are read: the family's `options`, and the rest from the user or a fit.

    `categories` are read as they are spelled here, even `N/A`. `values` are a test's, as far as they are
    known. A fit has `groups` too, the `columns` that serve unless others are given, and its way to `open`
    data.
    """

    options: OptionNames
    categories: Sequence[str] = ()
    values: Mapping[str, float] = field(default_factory=dict)
    groups: GroupKeys | None = None
    columns: CountColumns = field(default_factory=CountColumns)
    open: Callable[[Any], Source] = open_source


def gather(
    data: Any, given: CountColumns, expected: Expectation, again: bool, weights: Any = None
) -> tuple[CountHistory, Provenance]:
    """Return the statistics of a tally or a table. `weights` is a column's name, or a number for each row."""
    options, remembered = expected.options, expected.columns
    if options.group is None and given.group:
        raise InputError("This fit has no groups, so its updates take no by=.")
    if options.is_test and len(given.group) > 1:
        raise InputError("The arms of a test are in one column.")
    if not options.is_test and given.missing == "zero":
        raise InputError("missing must be 'drop' or 'error'. Only a test's outcomes can be 'zero'.")
    if isinstance(weights, str):
        given, weights = replace(given, weights=weights), None
    tally = as_tally(data, given.category or remembered.category)
    if tally is not None and not (given.named and set(given.named) <= set(tally)):
        if given.named:
            raise InputError(f"The data are counts already, so there is no column {given.named[0]!r}.")
        if weights is not None:
            raise InputError("The data are counts already. Survey weights need a row for each answer.")
        if remembered.are_units or remembered.segments:
            raise InputError(f"This test needs a table, with the columns {listing(remembered.named)}.")
        counts, provenance = _from_tally(tally, given, expected)
        (counts,), provenance = _without_blanks([counts], provenance, given, expected)
        return CountHistory((counts,), replace(remembered, missing=given.missing)), provenance
    if (answers := as_answers(data, bool(given.named))) is not None:
        data, given = answers, replace(given, category=given.category or next(iter(answers)))
    source = expected.open(data.to_frame() if isinstance(data, Imputations) else data)
    columns = (remembered if weights is None else replace(remembered, weights=None)).with_options(given)
    columns = _settled(columns, source, options)
    _expect_labels(source, columns, expected)
    refuse_left_out(data, source, columns)
    if columns.are_units:
        return _from_units(source, columns, expected, again)
    return _from_rows(source, columns, expected, again, weights)


def _from_tally(
    tally: Mapping[Any, Any], given: CountColumns, expected: Expectation
) -> tuple[Counts, Provenance]:
    is_grouped, known = expected.options.group is not None, expected.groups
    if is_nested(tally) and not is_grouped:
        raise DataError("This fit has no groups, so it takes counts such as {'A': 300, 'B': 500}.")
    # A group of several columns may be given by its name or by its labels, and must be one that is known.
    crossed = known if known is not None and len(known.labels) > 1 else None
    counts, dropped = read_tally(tally, is_grouped, crossed.name_of if crossed else label_of)
    if given.missing == "error" and (dropped or BLANK in counts.categories):
        raise DataError("The counts include some with a blank name.")
    inner = (name for row in tally.values() for name in row) if is_grouped else tally
    if known is not None and _has_floats(inner):
        counts = replace(counts, categories=respelled(counts.categories, expected.categories, True))
    if crossed:
        keys = (crossed.keys[crossed.position(name)] for name in counts.groups.names)
        counts = replace(counts, groups=crossed.with_keys(keys))
    elif known is not None and is_grouped and _has_floats(tally):
        names = respelled(counts.groups.names, known.names, True)
        counts = replace(counts, groups=counts.groups.with_keys((name,) for name in names))
    return counts, Provenance(dropped, ("answer",) if dropped else ())


def _has_floats(names: Iterable[Any]) -> bool:
    return any(isinstance(name, float | np.floating) and name == name for name in names)


def _settled(columns: CountColumns, source: Source, options: OptionNames) -> CountColumns:
    """Return the columns with that of the category, where only one is left to be it."""

    def question(option: str, what: str) -> str:
        return (
            f"Say which column holds each row's {what}, with {option}= (--{option} on the command line). "
            f"The columns are {listing(source.names, 12)}."
        )

    if not columns.group and options.group is not None:
        raise InputError(question(options.group, "arm" if options.is_test else "group"))
    if columns.category is not None or columns.trials is not None:
        return columns
    taken, option = set(map(name_key, columns.named)), options.category
    left = [name for name in source.default_names or source.names if name_key(name) not in taken]
    if len(left) != 1:
        if options.is_test:
            raise InputError(f"{question(option, 'outcome')} For totals, pass {TOTALS_OPTIONS}.")
        raise InputError(question(option, "answer"))
    (name,) = left
    for unnamed in (other for other in source.names if other != name and name_key(other) not in taken):
        is_tallied = columns.count is None and name.casefold() in COUNT_NAMES
        if is_tallied or (source.kind(name), source.kind(unnamed)) == ("number", "text"):
            raise InputError(
                f"The column {name!r} could hold answers, or counts of the names in {unnamed!r}. Pass "
                f"{option}={name!r} if it holds answers, or {option}={unnamed!r} and "
                f"count={name!r} if it holds counts (--{option} and --count on the command line)."
            )
    return replace(columns, category=name)


def _expect_labels(source: Source, columns: CountColumns, expected: Expectation) -> None:
    """Tell the reader the known names, which may have come from a tally or from columns of other names."""
    categories = expected.categories
    if expected.groups is None:
        # Numbers and truth values are spelled as the first data spell them.
        texts = (name for name in categories if any(map(str.isalpha, name)))
        categories = [name for name in texts if name.lower() not in ("true", "false")]
    else:
        for name, labels in zip(columns.groups, expected.groups.labels, strict=False):
            source.expect(name, labels)
    if columns.unit is not None:
        source.read_as_identifiers(columns.unit)
    if columns.category:
        source.expect(columns.category, categories)
        if expected.options.is_test:
            source.read_by_value(columns.category)


def _fold_copies(
    source: Source,
    columns: CountColumns,
    work: Callable[[Source], tuple[dict[float, Rows], Provenance]],
    again: bool,
) -> tuple[list[Rows], Provenance]:
    """Make the one pass. Return each imputation's statistics, or just one for data that were not imputed."""
    if COPY_COLUMN not in source.names:
        copies, provenance = fold_rows(source, columns.named, work, _merged_copies, again)
        return list(copies.values()), provenance
    copies, provenance = work(source)
    if len(copies) < 2:
        raise DataError(
            f"Pooling takes two or more imputations, and the column {COPY_COLUMN!r} numbers fewer."
        )
    provenance = replace(provenance, dropped=provenance.dropped / len(copies))
    return [copies[number] for number in sorted(copies)], provenance.of_files(source, again)


def _merged_copies(first: dict[float, Rows], second: dict[float, Rows]) -> dict[float, Rows]:
    return first | second | {number: first[number].merge(second[number]) for number in first.keys() & second}


def _from_units(
    source: Source, columns: CountColumns, expected: Expectation, again: bool
) -> tuple[CountHistory, Provenance]:
    kinds = kinds_for(source, columns, bool(expected.values))

    def fold(kinds: Mapping[str, Kind]) -> tuple[list[SummedRows], Provenance]:
        work = partial(sum_rows, columns=columns, kinds=kinds, values=expected.values)
        return _fold_copies(source, columns, work, again)

    try:
        copies, provenance = fold(kinds)
    except LongIdentifierError:
        # Numbers are tried first, since they are read many times faster. An iterator has no second try.
        if isinstance(source.data, Iterator):
            raise
        copies, provenance = fold(kinds | {columns.unit or "": "text"})
    if not copies:
        return CountHistory((), columns), provenance
    _, answered, blank, zeros = copies[0]
    if columns.missing is None and blank.total():
        blanks, answers = np.array([(blank[arm], answered[arm]) for arm in answered | blank], float).T
        refuse_blank_outcomes(blanks, answers, zeros, columns)
    columns = replace(columns, passed_over=_unused(columns, source))
    return CountHistory(tuple(copy.kept for copy in copies), columns), provenance


def _unused(columns: CountColumns, source: Source) -> tuple[str, ...]:
    taken = {source.names[source.position(name)] for name in columns.named}
    return tuple(name for name in source.default_names if name not in taken)


def _from_rows(
    source: Source, columns: CountColumns, expected: Expectation, again: bool, weights: Any
) -> tuple[CountHistory, Provenance]:
    if weights is not None:
        Weighting(weights).columns_in(source)
        refuse_shuffled("weights", weights, source.index)
        weights = as_numbers("weights", weights)
    counted, provenance = _fold_copies(
        source, columns, partial(count_rows, columns=columns, weights=weights), again
    )
    options = expected.options
    counted = counted or [CountedRows(NO_COUNTS)]
    copies = [copy.counts for copy in counted]
    if options.group is None:
        copies = [counts.laid_out(UNGROUPED, counts.categories) for counts in copies]
    if options.is_test:
        noun = "arms x segments" if columns.segments else "arms"
        limits.enforce(len(copies[0].groups), limits.ARMS, f"The number of {noun}", IDENTIFIERS)
    if columns.count:
        refuse_survey_weights(counted[0], columns.count, options)
        if options.is_test:
            refuse_totals_as_outcomes(copies[0], columns)
    elif columns.trials is None:
        unused = _unused(columns, source)
        if columns.count is None:
            suspects = [name for name in unused if name not in columns.passed_over]
            refuse_tallied(source, suspects, columns, copies[0], options)
        columns = replace(columns, passed_over=unused)
    else:
        names = dict(zip(SUCCESS_AND_FAILURE, success_and_failure(expected.values), strict=True))
        copies = [
            replace(one, categories=tuple(names.get(name, name) for name in one.categories)) for one in copies
        ]
    copies, provenance = _without_blanks(copies, provenance, columns, expected)
    return CountHistory(tuple(counts.in_order() for counts in copies), columns), provenance


def _without_blanks(
    copies: Sequence[Counts], provenance: Provenance, columns: CountColumns, expected: Expectation
) -> tuple[list[Counts], Provenance]:
    """Drop the blank answers or, in a test that says so, count them as an outcome worth nothing."""
    settled, dropped = zip(*(_blanks_settled(counts, columns, expected) for counts in copies), strict=True)
    if not any(dropped):
        return list(settled), provenance
    incomplete = (columns.category or columns.successes or "answer",)
    return list(settled), Provenance(sum(dropped) / len(copies), incomplete).merge(provenance)


def _blanks_settled(counts: Counts, columns: CountColumns, expected: Expectation) -> tuple[Counts, float]:
    if BLANK not in counts.categories:
        return counts, 0.0
    groups, blanks = counts.groups, counts.laid_out(counts.groups, [BLANK])
    answered = counts.laid_out(groups, [name for name in counts.categories if name != BLANK])
    if expected.options.is_test:
        zeros = outcomes_worth_nothing(answered.categories, expected.values)
        if columns.missing == "zero":
            zero = success_and_failure(expected.values)[1] if columns.trials else zeros[0]
            return answered.merge(replace(blanks, categories=(zero,))), 0.0
        if columns.missing is None:
            zero_count = answered.laid_out(groups, zeros).table.sum()
            refuse_blank_outcomes(
                blanks.by_columns([0]).sizes, answered.by_columns([0]).sizes, zero_count, columns
            )
    elif expected.options.group is not None:
        # An arm whose outcomes are all blank is shown as empty. Such a group of a poll is left out.
        is_kept = answered.table.any(axis=1) | (blanks.table[:, 0] == 0)
        kept = groups.with_keys(groups.keys[at] for at in np.flatnonzero(is_kept))
        answered = answered.laid_out(kept, answered.categories)
    return answered, float(blanks.table.sum())
