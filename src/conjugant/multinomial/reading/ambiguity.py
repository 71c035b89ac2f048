"""Tables that have two readings with different answers, which are refused until the user says which."""

import re
import shlex

import numpy as np

from conjugant.errors import DataError, listing, unwarned
from conjugant.multinomial.reading.batches import labels_in
from conjugant.multinomial.reading.counting import CountedRows
from conjugant.multinomial.reading.tallies import BLANK, COUNT_NAMES, PLAIN_COUNT_NAMES
from conjugant.multinomial.statistics.columns import TOTALS_OPTIONS, CountColumns, OptionNames
from conjugant.multinomial.statistics.counts import Counts
from conjugant.multinomial.statistics.values import evident_values
from conjugant.support.arrays import Floats
from conjugant.tables import Batch, Kind, Source

# With this many rows a group, numbers that hardly recur are measurements, and no tally's categories.
_MANY_MEASUREMENTS = 10
# A tally has its counts, and perhaps a day, a share and a sum. Rows with more numbers describe subjects.
_MOST_NUMBERS_IN_A_TALLY = 4
# Fewer counts than this are often consecutive by chance, in some order.
_MANY_NUMBERED = 6
# Arms of one test are alike in all else, so a column is their traffic if its means differ by this ratio, or
# by this many standard errors.
_UNEQUAL_TRAFFIC, _BEYOND_CHANCE = 1.5, 6
# Totals come a row a day or so. Longer tables are not read again to look for them.
_MOST_PERIODS = 1000
# Survey weights that are whole have the shape of counts, so only their name can tell.
_WEIGHT_NAME = re.compile(r"(?i)weight|wgt|\bwt|wt\b")
# Outcomes go astray now and then. This share of an arm's, and this many, are blank for a reason.
_MANY_BLANKS_SHARE, _MANY_BLANKS = 0.15, 3
# Where most outcomes are blank, so small a share of zeros among the rest may be refunds or free orders.
_STRAY_ZEROS_SHARE = 0.05
_NEEDS_TOTALS = f"A total or a rate is no outcome: give the counts behind it as {TOTALS_OPTIONS}."


def refuse_tallied(
    source: Source, unused: list[str], columns: CountColumns, counts: Counts, options: OptionNames
) -> None:
    """Refuse to count rows once each where they are shaped as a tally, with counts among the `unused`."""
    if not unused:
        return
    table = counts.table
    never_repeat = table.max(initial=0) == 1
    # A tally for each day gives every arm every outcome equally often, which real outcomes hardly do.
    is_grid = options.is_test and min(table.shape) > 1 and table.min() == table.max()
    names = COUNT_NAMES if never_repeat else PLAIN_COUNT_NAMES
    suspects = [name for name in unused if name.casefold() in names and _may_be_as_named(source, name)]
    if not suspects and (never_repeat or is_grid) and not _are_subjects(source, unused, counts):
        of_measurements = _are_measurements(counts)
        suspects = [name for name in unused if _could_be_counts(source, name, of_measurements)]
    is_daily = options.is_test and not suspects and _could_be_daily_totals(counts)
    if is_daily:
        suspects = [name for name in unused if _could_be_trials(source, name, columns)]
    if not suspects:
        return
    name = suspects[0]
    readings = [
        f"If {name!r} says how many each row stands for, pass count={name!r} (--count {shlex.quote(name)})."
    ]
    if options.is_test and columns.category:
        has_one_row_an_arm, are_whole = counts.sizes.max() == 1, _are_whole(counts.categories)
        # Only the readings that could be right are offered.
        if is_daily or (_share_no_number(counts) and (are_whole or has_one_row_an_arm)):
            readings = []
        if are_whole and (has_one_row_an_arm or len(counts.categories) > 2):
            readings.append(
                f"If {columns.category!r} counts the successes out of {name!r}, pass "
                f"successes={columns.category!r} and trials={name!r} (--successes "
                f"{shlex.quote(columns.category)} --trials {shlex.quote(name)}) in place of the outcome."
            )
        readings = readings or [_NEEDS_TOTALS]
    others = f" The counts could also be in {listing(suspects[1:], 4)}." if len(suspects) > 1 else ""
    raise DataError(
        f"These rows look tallied. {' '.join(readings)}{others} To count each row once, pass count='' "
        "(--count=)."
    )


def _holds_numbers(source: Source, name: str) -> bool:
    try:
        return source.kind(name) == "number"
    except DataError:  # An unused column may share its name with another.
        return False


def _first_batch(source: Source, kinds: dict[str, Kind]) -> Batch | None:
    """Read the first rows again. Return None if an iterator is used up, or a cell is mistyped."""
    try:
        with unwarned():
            return next(iter(source.batches(kinds)))
    except DataError:
        return None


def _may_be_as_named(source: Source, name: str) -> bool:
    """Say whether a column with the name of a count could be one. N is also nitrogen, as a flag or a part."""
    if not _holds_numbers(source, name):
        return False
    if name.casefold() != "n" or (batch := _first_batch(source, {name: "number"})) is None:
        return True
    numbers = np.asarray(batch.columns[name])
    return bool((numbers > 1).any() or not (numbers < 1).any())


def _are_subjects(source: Source, unused: list[str], counts: Counts) -> bool:
    """Say whether groups have several rows, with too many numbers for a tally. Totals may have any number."""
    if len(counts.groups) < 2 or counts.sizes.max() < 2 or len(unused) <= _MOST_NUMBERS_IN_A_TALLY:
        return False
    return sum(_holds_numbers(source, name) for name in unused) > _MOST_NUMBERS_IN_A_TALLY


def _are_whole(categories: tuple[str, ...]) -> bool:
    return all(name.isdigit() for name in categories)


def _share_no_number(counts: Counts) -> bool:
    """Say whether the outcomes are numbers other than 0 and 1, of which no two arms have had the same."""
    if len(counts.groups) < 2 or ((counts.table > 0).sum(axis=0) > 1).any():
        return False
    return not set(evident_values(counts.categories).values()) <= {0, 1}


def _could_be_daily_totals(counts: Counts) -> bool:
    """Say whether the arms have the same few rows each, of several whole numbers."""
    if min(counts.table.shape) < 2 or len(counts.categories) < 3:
        return False
    rows = counts.sizes
    return bool(rows.min() == rows.max() <= _MOST_PERIODS) and _are_whole(counts.categories)


def _could_be_trials(source: Source, name: str, columns: CountColumns) -> bool:
    """Say whether a column of whole numbers is never below the outcome, and is plainly larger in some arm."""
    arm, outcome = columns.groups[0], columns.category or ""
    if not _holds_numbers(source, name):
        return False
    if (batch := _first_batch(source, {arm: "text", outcome: "number", name: "number"})) is None:
        return False
    arms = labels_in(batch, arm)
    successes, trials = np.asarray(batch.columns[outcome]), np.asarray(batch.columns[name])
    if not ((trials >= successes) & (trials == np.round(trials))).all():
        return False
    if _is_numbering(trials) or (len(successes) >= _MANY_NUMBERED and _is_numbering(successes)):
        return False
    by_arm = [trials[arms.codes == code] for code in np.unique(arms.codes[arms.codes >= 0])]
    least, most = min(by_arm, key=np.mean), max(by_arm, key=np.mean)
    error = np.sqrt(least.var() / len(least) + most.var() / len(most))
    return bool(most.mean() > min(_UNEQUAL_TRAFFIC * least.mean(), least.mean() + _BEYOND_CHANCE * error))


def _are_measurements(counts: Counts) -> bool:
    rows, values = counts.table.sum(), evident_values(counts.categories).values()
    return bool(rows >= _MANY_MEASUREMENTS * len(counts.groups) and len(values) > 0.75 * rows)


def _is_numbering(numbers: Floats) -> bool:
    """Say whether whole numbers count off rows, days or years: with no gap, and each as often as the rest."""
    if len(numbers) < _MANY_NUMBERED:
        return bool((np.diff(numbers) == 1).all() and numbers[0] <= 1)
    distinct, repeats = np.unique(numbers, return_counts=True)
    return bool(len(distinct) > 1 and (np.diff(distinct) == 1).all() and repeats.min() == repeats.max())


def _could_be_counts(source: Source, name: str, of_measurements: bool) -> bool:
    """Say whether a column starts with whole numbers that are neither flags nor a numbering."""
    if not _holds_numbers(source, name):
        return False
    if (batch := _first_batch(source, {name: "number"})) is None:
        return True  # Nothing rules counts out.
    numbers = np.asarray(batch.columns[name])
    numbers = numbers[~np.isnan(numbers)]
    if numbers.max(initial=0) <= 1 or numbers.min() < 0 or (numbers != np.round(numbers)).any():
        return False
    if _is_numbering(numbers):
        return False
    # Most measurements in a tally of them were seen once, and none was never seen.
    return not of_measurements or bool(numbers.min() == np.median(numbers) == 1)


def refuse_survey_weights(counted: CountedRows, column: str, options: OptionNames) -> None:
    """Refuse fractions as counts of answers that repeat: as counts, weights overstate what a poll knows."""
    table = counted.counts.table[:, [name != BLANK for name in counted.counts.categories]]
    if (counted.has_fractions or _WEIGHT_NAME.search(column)) and counted.lines > np.count_nonzero(table):
        option = f"weights={column!r} (--weights {shlex.quote(column)})"
        sign = "fractions" if counted.has_fractions else "the name of a weight"
        remedy = f"compare the arms as groups of a poll: counts, with by= and {option}"
        raise DataError(
            f"The column {column!r} has {sign}, on answers that repeat. If it holds survey weights, "
            f"{remedy if options.is_test else f'pass {option} in place of count'}. If it holds counts, sum "
            "them to a tally, with one row for each answer."
        )


def refuse_totals_as_outcomes(counts: Counts, columns: CountColumns) -> None:
    """Refuse a `count` of outcomes that are each one arm's alone, and so likelier its totals or its rates."""
    if _share_no_number(counts) and counts.table.min(initial=np.inf, where=counts.table > 0) > 1:
        raise DataError(
            f"No two arms share a value of {columns.category!r}, though {columns.count!r} says that many had "
            f"each. {_NEEDS_TOTALS} If these are outcomes, pass a tally (ARM:OUTCOME=COUNT)."
        )


def refuse_blank_outcomes(blanks: Floats, answered: Floats, zeros: float, columns: CountColumns) -> None:
    """Refuse to drop a test's `blanks` (arms,) where they may be how an outcome of zero was recorded.

    `zeros` is how many of the `answered` (arms,) rows have outcomes worth nothing. Among events that proves
    nothing, since a visit may be blank where a free order is zero.
    """
    if columns.successes is not None and not columns.are_units:
        problem = f"The column {columns.successes!r} is blank for {blanks.sum():,.12g} trials."
    else:
        sizes = blanks + answered
        are_stray = blanks.sum() > answered.sum() and zeros < _STRAY_ZEROS_SHARE * answered.sum()
        are_many = blanks >= np.maximum(_MANY_BLANKS_SHARE * sizes, _MANY_BLANKS)
        if not are_many.any() or (zeros and not are_stray and columns.unit is None):
            return
        names = [name for name in (columns.category, *columns.amounts) if name and name != columns.count]
        subject = f"The column {' or '.join(map(repr, names))}" if names else "The outcome"
        rarity = ", and hardly ever zero" if zeros and are_stray else "" if zeros else ", and never zero"
        share = f"{blanks.sum():,.12g} of {sizes.sum():,.12g} rows"
        # Over all the arms they may look too few to matter.
        if blanks.sum() < _MANY_BLANKS_SHARE * sizes.sum():
            share += f" ({blanks[are_many][0]:,.12g} of {sizes[are_many][0]:,.12g} in one arm)"
        problem = f"{subject} is blank in {share}{rarity}."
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
