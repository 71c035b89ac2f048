"""Tables that have two readings with different answers, which are refused until the user says which."""

import shlex

import numpy as np

from conjugant.arrays import Floats
from conjugant.errors import DataError, listing, unwarned
from conjugant.multinomial.columns import Columns, Words
from conjugant.multinomial.counting import Counted
from conjugant.multinomial.tallies import COUNT_NAMES, PLAIN_COUNT_NAMES
from conjugant.multinomial.values import evident_values
from conjugant.statistics import Counts
from conjugant.tables import Source

# With this many rows a group, fractions that hardly recur are measurements, and no tally's categories.
_MANY_MEASUREMENTS = 10
# Outcomes go astray now and then. This share of an arm's, and this many, are blank for a reason.
_MANY_BLANKS_SHARE, _MANY_BLANKS = 0.15, 3


def refuse_tallied(source: Source, columns: Columns, counts: Counts, words: Words) -> None:
    """Refuse to count rows once each where they have the shape of a tally, beside a column of counts."""
    table = counts.table
    never_repeat = table.max(initial=0) == 1
    # A tally for each day gives every arm every outcome equally often, which real outcomes hardly do.
    is_grid = words.is_test and min(table.shape) > 1 and table.min() == table.max()
    names = COUNT_NAMES if never_repeat else PLAIN_COUNT_NAMES
    unused = [name for name in columns.unused(source) if name not in columns.passed_over]
    suspects = [name for name in unused if name.casefold() in names and source.kind(name) == "number"]
    if not suspects and (never_repeat or is_grid):
        of_measurements = _are_measurements(counts)
        suspects = [name for name in unused if _could_be_counts(source, name, of_measurements)]
    if not suspects:
        return
    name, word = suspects[0], shlex.quote(suspects[0])
    readings = [f"If {name!r} says how many each row stands for, pass count={name!r} (--count {word})."]
    if words.is_test and columns.category and _are_whole(counts.categories):
        totals = (
            f"If {columns.category!r} counts the successes out of {name!r}, pass "
            f"successes={columns.category!r} and trials={name!r} "
            f"(--successes {shlex.quote(columns.category)} --trials {word}) in place of the outcome."
        )
        # With one row an arm, a count would give all of that arm the same outcome.
        readings = [totals] if table.sum(axis=1).max() == 1 else [*readings, totals]
    others = f" The counts could also be in {listing(suspects[1:], 4)}." if len(suspects) > 1 else ""
    raise DataError(
        f"These rows look tallied. {' '.join(readings)}{others} To count each row once, pass count='' "
        "(--count=)."
    )


def _are_whole(categories: tuple[str, ...]) -> bool:
    return all(name.isdigit() for name in categories)


def _are_measurements(counts: Counts) -> bool:
    rows, values = counts.table.sum(), evident_values(counts.categories).values()
    return (
        rows >= _MANY_MEASUREMENTS * len(counts.groups)
        and len(values) > 0.75 * rows
        and not all(value.is_integer() for value in values)
    )


def _could_be_counts(source: Source, name: str, of_measurements: bool) -> bool:
    """Whether a column starts with whole numbers that are neither flags nor the rows' numbers."""
    try:
        if source.kind(name) != "number":
            return False
    except DataError:  # An unused column may share its name with another.
        return False
    try:
        with unwarned():
            numbers: Floats = np.asarray(next(iter(source.batches({name: "number"}))).columns[name])
    except DataError:  # An iterator is used up, or a cell is mistyped. Neither rules counts out.
        return True
    numbers = numbers[~np.isnan(numbers)]
    if numbers.max(initial=0) <= 1 or numbers.min() < 0 or (numbers != np.round(numbers)).any():
        return False
    if (np.diff(numbers) == 1).all() and (numbers[0] <= 1 or len(numbers) > 2):
        return False
    # Most measurements in a tally of them were seen once.
    return not of_measurements or bool(np.median(numbers) == 1)


def refuse_survey_weights(counted: Counted, column: str, words: Words) -> None:
    """Refuse fractions as counts of answers that repeat: as counts, weights overstate what a poll knows."""
    table = counted.counts.table[:, [bool(name) for name in counted.counts.categories]]
    if counted.has_fractions and counted.lines > np.count_nonzero(table):
        option = f"weights={column!r} (--weights {shlex.quote(column)})"
        remedy = f"compare the arms as groups of a poll: counts, with by= and {option}"
        raise DataError(
            f"The column {column!r} has fractions, on answers that repeat. If it holds survey weights, "
            f"{remedy if words.is_test else f'pass {option} in place of count'}. If it holds counts, sum "
            "them to a tally, with one row for each answer."
        )


def refuse_blank_outcomes(blanks: Floats, counts: Counts, has_zero: bool, columns: Columns) -> None:
    """Refuse to drop a test's `blanks` (arms,) where they may be how an outcome of zero was recorded."""
    if columns.successes is not None:
        problem = f"The column {columns.successes!r} is blank for {blanks.sum():,.12g} trials."
    else:
        sizes = blanks + counts.table.sum(axis=1)
        if has_zero or not (blanks >= np.maximum(_MANY_BLANKS_SHARE * sizes, _MANY_BLANKS)).any():
            return
        subject = f"The column {columns.category!r}" if columns.category else "The outcome"
        problem = f"{subject} is blank in {blanks.sum():,.12g} of {sizes.sum():,.12g} rows, and never zero."
    raise DataError(
        f"{problem} If a blank means that nothing happened, pass missing='zero' (--missing zero). If it "
        "means unknown, pass missing='drop' (--missing drop)."
    )


def refuse_lone_category(category: str) -> None:
    """Refuse a poll with one possible answer, whose share would be 1 however few had given it."""
    rival = next((name for name in evident_values([category]) if name != category), "other")
    raise DataError(
        f"Only {category!r} has been seen, so nothing says what else could be. Name the other possible "
        f"answers, as in categories={[category, rival]!r} (--categories {shlex.quote(rival)}), or give them "
        "a count of 0 in a tally."
    )
