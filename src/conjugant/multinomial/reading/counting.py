"""The one pass over a table, which counts its rows by group and category."""

from typing import Any, NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.multinomial.reading.batches import copies_in, groups_in, incomplete_columns, labels_in
from conjugant.multinomial.reading.tallies import BLANK, count_problem
from conjugant.multinomial.statistics.columns import CountColumns
from conjugant.multinomial.statistics.counts import LARGEST_COUNT, Counts, check_size
from conjugant.multinomial.statistics.names import GroupKeys
from conjugant.provenance import Provenance
from conjugant.statistics import LARGEST_VALUE
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import Batch, Kind, Labels, Source

# What the two outcomes of a table of totals are called, until a test's own names are put on them.
SUCCESS_AND_FAILURE = ("yes", "no")
# A count that was computed, as a rate times a total, may miss a whole number by this part of itself.
_ROUNDING = 1e-12


class CountedRows(NamedTuple):
    """The `counts` of some rows, in which the category `BLANK` has those that lack only their answer.

    `lines` is how many rows had a count above zero in a column, and `has_fractions` says whether any of those
    was not whole.
    """

    counts: Counts
    lines: int = 0
    has_fractions: bool = False

    def merge(self, other: "CountedRows") -> "CountedRows":
        """Return the counts of both sets of rows."""
        has_fractions = self.has_fractions or other.has_fractions
        return CountedRows(self.counts.merge(other.counts), self.lines + other.lines, has_fractions)


def count_rows(
    source: Source, columns: CountColumns, weights: Floats | None
) -> tuple[dict[float, CountedRows], Provenance]:
    """Count the rows of each copy. `weights` (rows,) are survey weights that are not among the columns."""
    kinds: dict[str, Kind] = {name: "number" if name in columns.amounts else "text" for name in columns.named}
    copies: dict[float, CountedRows] = {}
    provenance, rows = Provenance(), 0
    # A refusal names its row, so rows are joined only where none can be refused.
    tallied = not columns.amounts and weights is None and columns.missing != "error"
    for number, batch in copies_in(source, kinds, tallied):
        rows += batch.rows
        if weights is None:
            batch_weights = np.asarray(batch.columns[columns.weights]) if columns.weights else None
        elif rows <= len(weights):
            batch_weights = weights[rows - batch.rows : rows]
        else:
            continue
        counted, dropped = _count_batch(batch, columns, batch_weights)
        copies[number] = copies[number].merge(counted) if number in copies else counted
        provenance = provenance.merge(dropped)
    if weights is not None and rows != len(weights):
        raise DataError(f"There are {len(weights):,} weights for {rows:,} rows.")
    return copies, provenance


def _count_batch(
    batch: Batch, columns: CountColumns, weights: Floats | None
) -> tuple[CountedRows, Provenance]:
    groups, places = groups_in(batch, columns)
    sizes: Any
    if columns.successes is not None and columns.trials is not None:
        successes, trials = checked_totals(batch, columns.successes, columns.trials)
        # Each row becomes two, of its successes and of its failures. Unknown successes are blank outcomes.
        is_blank = np.isnan(successes)
        successes = np.where(is_blank | np.isnan(trials), 0, successes)
        codes = np.concatenate([np.zeros(batch.rows, np.intp), np.where(is_blank, -1, 1)])
        outcomes = Labels(codes, SUCCESS_AND_FAILURE, declared=True)
        both = np.concatenate([successes, trials - successes])
        counts, dropped = _tabulate(groups, np.tile(places, 2), outcomes, both, None)
        counted, sizes = CountedRows(counts), trials
    else:
        categories = labels_in(batch, columns.category or "")
        sizes = _checked_counts(batch, columns.count, categories) if columns.count else batch.repeats
        if weights is not None:
            _check_weights(batch, weights)
            sizes = np.where(weights == 0, 0.0, 1.0 if sizes is None else sizes)
        counts, dropped = _tabulate(groups, places, categories, sizes, weights)
        counted = CountedRows(counts)
        if columns.count:
            is_counted = (sizes > 0) & (categories.codes >= 0) & (places >= 0)
            counted = CountedRows(counts, int(is_counted.sum()), bool(_is_fraction(sizes[is_counted]).any()))
    if not dropped and not (columns.missing == "error" and BLANK in counts.categories):
        return counted, Provenance()
    cells = {name: batch.columns[name] for name in columns.named if name not in columns.segments}
    if weights is not None:
        cells[columns.weights or "weights"] = weights
    if columns.missing == "zero":
        del cells[columns.category or columns.successes or ""]
    return counted, Provenance(dropped, incomplete_columns(batch, cells, columns, sizes != 0))


def _tabulate(
    groups: GroupKeys, places: Integers, categories: Labels, sizes: Any, weights: Floats | None
) -> tuple[Counts, float]:
    """Count rows that stand for `sizes` (rows,) each. Return too how many lack a group, size or weight."""
    check_size(len(groups), len(categories.levels))
    # Blank cells have the code -1, and so land in a first row and column of their own.
    shape = len(groups) + 1, len(categories.levels) + 1
    cells = categories.codes + (places * shape[1] + (shape[1] + 1))
    if sizes is not None and (unknown := np.isnan(sizes if weights is None else sizes + weights)).any():
        cells[unknown], sizes = 0, np.where(np.isnan(sizes), 1.0, sizes)

    def sums(amounts: Floats | None) -> Floats:
        return np.bincount(cells, amounts, shape[0] * shape[1]).reshape(shape).astype(float)

    rows = sums(None)
    table = rows if sizes is None else sums(sizes)
    # A declared category that nobody chose has a share. A declared group that has no rows is left out.
    is_kept = (rows[1:].sum(axis=0) > 0) | categories.declared
    is_kept[0] = table[1:, 0].any()
    kept_groups, kept_categories = np.flatnonzero(rows[1:].any(axis=1)), np.flatnonzero(is_kept)
    kept, levels = np.ix_(kept_groups + 1, kept_categories), (BLANK, *categories.levels)
    counts = Counts(
        groups.with_keys(groups.keys[at] for at in kept_groups.tolist()),
        tuple(levels[at] for at in kept_categories.tolist()),
        table[kept],
        categories.declared,
        None if weights is None else np.array([sums(sizes * weights**power)[kept] for power in (1, 2)]),
    )
    return counts, float(table[0].sum())


def _is_fraction(counts: Floats) -> Booleans:
    return np.abs(counts - np.round(counts)) > _ROUNDING * counts


def _checked_counts(batch: Batch, name: str, categories: Labels | None = None) -> Floats:
    counts = np.asarray(batch.columns[name])
    if (bad := (counts < 0) | (counts > LARGEST_COUNT)).any():
        row, subject = int(bad.argmax()), "A count"
        if categories and (code := categories.codes[row]) >= 0:
            subject = f"The count of {categories.levels[code]!r}"
        raise DataError(
            f"{subject} {count_problem(counts[row])}; the column {name!r} has {counts[row]:g} at "
            f"{batch.place(row)}."
        )
    return counts


def checked_totals(batch: Batch, *names: str) -> tuple[Floats, Floats]:
    """Return the successes and the trials, from the columns with those `names`."""
    successes, trials = (_checked_counts(batch, name) for name in names)
    for name, counts in zip(names, (successes, trials), strict=True):
        if (bad := _is_fraction(counts)).any():
            row = int(bad.argmax())
            raise DataError(
                f"Successes and trials are whole numbers, not rates or amounts; the column {name!r} has "
                f"{counts[row]:g} at {batch.place(row)}. If these are counts, give each arm's sums as a "
                "tally: {'new': {'yes': 12.5, 'no': 87.5}} (new=12.5/100)."
            )
    successes, trials = np.round(successes), np.round(trials)
    if (bad := successes > trials).any():
        row = int(bad.argmax())
        raise DataError(
            f"There cannot be more successes than trials, but at {batch.place(row)} {names[0]!r} is "
            f"{successes[row]:,.0f} and {names[1]!r} is {trials[row]:,.0f}."
        )
    return successes, trials


def _check_weights(batch: Batch, weights: Floats) -> None:
    if (bad := (weights != 0) & ((weights < 1 / LARGEST_VALUE) | (weights > LARGEST_VALUE))).any():
        row = int(bad.argmax())
        problem = f"must be 0, or between {1 / LARGEST_VALUE:g} and {LARGEST_VALUE:g}"
        raise DataError(
            f"A weight {'cannot be negative' if weights[row] < 0 else problem}, and at {batch.place(row)} "
            f"there is {weights[row]:g}."
        )
