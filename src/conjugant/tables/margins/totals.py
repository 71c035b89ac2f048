"""Telling the rows of totals at either end of a table from rows of data, even ones called Total."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress, takewhile
from typing import Literal, TypeAlias

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables.batches import Labels
from conjugant.tables.options import option
from conjugant.tables.table import Chunk, Rows, Table
from conjugant.tables.values.clues import shown_mark
from conjugant.tables.values.kinds import is_word
from conjugant.tables.values.numerals import MISSING_WORDS, plain_numbers, read_number, split_unit, usual_mark

Label: TypeAlias = Literal["total", "average", "overall", "broad", "statistic", "blank", "other"]
End: TypeAlias = Literal["first", "last"]

# How many rows at either end of a table are looked at, to tell what does not belong to it.
END_ROWS = 100
_WORDS: dict[Label, str] = {
    "total": r"(?:grand |sub-?|overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?"
    r"|tota(?:le|al|l g[eé]n[eé]ral)",
    "average": r"average|mean|avg\.?",
    # The rest may well be data, so they count only beside a sum.
    "overall": r"all|overall|insgesamt|total .*|.* total",
    "broad": r"all \w+|both|combined",
    "statistic": r"median|max(?:imum)?|min(?:imum)?|count|n|sd|std\.?(?: ?dev\.?)?",
}
_ENDING = r"\s*(?:\(.*\))?\s*:?"
_LABEL = re.compile(
    f"(?:{'|'.join(f'(?P<{label}>{words})' for label, words in _WORDS.items())}){_ENDING}", re.I
)
_SUBTOTAL = re.compile(f"(?:{_WORDS['total']}|total .*|.* total){_ENDING}", re.I)
# The rows may have been rounded after they were added up.
_ROUNDING = 1e-3
_MOST_SUMMARY_ROWS = 8
# Short sums come about by chance, above all among few rows. So a row with no telling label needs so many
# digits that add up, and more if some of its numbers do not.
_MANY_ROWS = 8
_TELLING_DIGITS: dict[Label, int] = {"blank": 2, "broad": 0, "other": 4}
_DIGITS_IN_PART = 6
# In a wide table some columns add up by chance, but never this share of them.
_LEAST_SHARE = 0.1
# In a long column, so many cells beside one nearly always show that it is no total.
_GLANCE, _LONG_ROWS = 12, END_ROWS - _MOST_SUMMARY_ROWS


@np.errstate(all="ignore")
def stands_out(numbers: Floats, rows: Integers | int) -> Booleans:
    """Return whether the first of `numbers` (n, ...) could be the total of a column of so many `rows`."""
    is_candidate: Booleans = (rows < _LONG_ROWS) | ~_is_slight(numbers)
    if not is_candidate.any():
        return is_candidate
    value, others = numbers[0], numbers[1:]
    least, greatest = np.fmin.reduce(others, initial=np.nan), np.fmax.reduce(others, initial=np.nan)
    size, largest, total = np.abs(value), np.maximum(greatest, -least), np.nansum(others, axis=0)
    is_sum = np.abs(value - total) <= _ROUNDING * np.abs(total)
    is_beyond = size > np.where(least * greatest >= 0, np.abs(total), 2 * largest)
    is_candidate &= (value != 0) & np.where(is_sum, size != largest, is_beyond)
    return is_candidate


def _is_slight(numbers: Floats) -> Booleans:
    """Return whether the first of `numbers` (n, ...) is of a size with the few that follow it."""
    sizes = np.abs(numbers[:_GLANCE])
    is_slight: Booleans = sizes[0] / 2 <= np.fmax.reduce(sizes[1:], initial=np.nan)
    return is_slight


class Totals:
    """Judges the rows at a table's ends. `everything()` gives all its cells, and is only for a suspect."""

    def __init__(self, table: Table, everything: Callable[[], Iterable[Chunk]]) -> None:
        self._everything, self._notes, self._title = everything, table.notes, table.title or "the table"
        self._choice = table.options.total_row
        self._usual_mark = (table.separator and table.options.decimal) or usual_mark(table.separator)
        self._marks: list[str] = []

    def skip(self, rows: Rows, end: End, index: Sequence[str] = ()) -> int:
        """Return how many of the `rows` at this end are totals and the like, with a note if any are.

        The rows are given from that end inwards, and may have labels in an `index`. Where it is unclear
        whether one is data, the table is refused.
        """
        count = 0 if self._choice == "keep" or len(rows) < 2 else self._count(rows, end, index)
        if count:
            others = f" and {counted(count - 1, 'other summary row')}" if count > 1 else ""
            verb = ("begin" if end == "first" else "end") + ("" if others else "s")
            self._notes.append(
                f"Skipped the row of totals{others} that {verb} {self._title}. If it is data, give "
                f"{option('total-row', 'keep')}."
            )
        return count

    def _count(self, rows: Rows, end: End, index: Sequence[str]) -> int:
        text = "".join(map("".join, rows)).lower()
        has_totals = "tota" in text or "sum" in text or "gesamt" in text
        labels = _labels(rows, index, has_totals)
        count, unclear = 0, None
        for at, label in reversed(list(enumerate(labels))):
            summaries = at + 1 + _leading(labels[at + 1 :], "total", "average", "statistic")
            is_total = self._is_total(rows, at, summaries, label, end)
            # Past a row of data, only a sum will do.
            if is_total is None and "other" not in labels[:at]:
                is_total, unclear = self._choice == "skip", at
            if is_total:
                count = summaries
                break
        if has_totals:
            self._refuse_subtotals(rows, count)
        # One row called Max is a person. Two such are a summary.
        if not count and end == "last" and (summaries := _leading(labels, "average", "statistic")) > 1:
            return summaries
        if not count and unclear is not None:
            raise DataError(
                f"The {end} row of {self._title} starts with {next(filter(None, rows[unclear]))!r}, and may "
                f"be a row of totals or a row of data. Give {option('total-row', 'skip')}; or 'keep' if it "
                "is data."
            )
        return count

    def _mark(self, texts: Sequence[str]) -> str:
        is_plain = self._usual_mark == "." and "," not in "".join(texts)
        return "." if is_plain else shown_mark(texts) or self._usual_mark

    def _numbers_at(self, positions: Sequence[int], rows: Rows) -> Floats:
        """Return the cells (rows, positions) as numbers, with NaN for any that is none."""
        cells = [row[at] for row in rows for at in positions]
        if self._usual_mark == "." and (numbers := plain_numbers(cells, ".")) is not None:
            return numbers.reshape(len(rows), -1)
        columns = (cells[start :: len(positions)] for start in range(len(positions)))
        return np.column_stack([_numbers(texts, self._mark(texts)) for texts in columns])

    def _standing_out(self, rows: Rows) -> int:
        """Return how many of the first row's numbers stand out as totals would, unless too few of them do."""
        positions = [at for at, text in enumerate(rows[0]) if text and not text[0].isalpha()]
        is_long = len(rows) >= _LONG_ROWS
        if not positions or (is_long and _is_slight(self._numbers_at(positions, rows[:_GLANCE])).all()):
            return 0
        count = int(stands_out(self._numbers_at(positions, rows[:END_ROWS]), len(rows)).sum())
        return count if count >= _LEAST_SHARE * sum(text[:1].isdigit() for text in rows[0]) else 0

    def _sums(self, rows: Rows) -> tuple[Floats, Floats]:
        """Return the count of rows and each column's sum: between the rows called Total, and in those."""
        self._marks = self._marks or [self._mark(cells) for cells in zip(*rows, strict=True)]
        return self._sums_of_all

    @cached_property
    def _sums_of_all(self) -> tuple[Floats, Floats]:
        runs, totals = [np.zeros(1 + len(self._marks))], []
        for chunk in self._everything():
            columns, is_total = [np.ones(chunk.rows)], np.zeros(chunk.rows, bool)
            for column, mark in zip(chunk.columns.values(), self._marks, strict=True):
                if isinstance(cells := column.raw.values, Labels):
                    texts = [level.strip() for level in cells.levels]
                    named = [not text[-1:].isdigit() and bool(_SUBTOTAL.fullmatch(text)) for text in texts]
                    is_total |= np.array([*named, False])[cells.codes]
                    cells = np.append(_numbers(texts, mark), np.nan)[cells.codes]
                columns.append(cells)
            values = np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)
            first, *later = np.split(values, np.flatnonzero(is_total))
            runs[-1] = runs[-1] + first.sum(axis=0)
            runs += [run[1:].sum(axis=0) for run in later]
            totals += [run[0] for run in later]
        return np.array(runs), np.array(totals).reshape(-1, len(runs[0]))

    def _refuse_subtotals(self, rows: Rows, skipped: int) -> None:
        """Refuse a table in which rows called Total, past those `skipped`, add up the rows beside them."""
        # The row at the table's other end is judged from there.
        inner = rows[skipped : -_MOST_SUMMARY_ROWS if len(rows) > 2 * _MOST_SUMMARY_ROWS else -2]
        if label := next((text for row in inner for text in row if _SUBTOTAL.fullmatch(text)), None):
            runs, totals = self._sums(rows)
            fewest = _LEAST_SHARE * np.count_nonzero(totals[:, 1:], axis=1)
            if any(
                np.mean(_adds_up(totals, sums).sum(axis=1) > fewest) > 0.5 for sums in (runs[:-1], runs[1:])
            ):
                raise DataError(
                    f"In {self._title} there are several rows like {label!r}, or one among the data, that "
                    "hold totals of the other rows. Delete them. Or read them as data, or leave them out "
                    f"with --where or where=, after giving {option('total-row', 'keep')}."
                )

    def _is_total(self, rows: Rows, at: int, summaries: int, label: Label, end: End) -> bool | None:
        """Return whether a row holds the totals of those past the first `summaries`; None if unclear."""
        if label == "statistic":
            return False
        if label in _TELLING_DIGITS and self._standing_out(rows[at:]) < (2 if label == "other" else 1):
            return False
        if self._choice == "skip" and label in ("total", "average") and not at:
            return True
        runs, totals = self._sums(rows)
        values = np.column_stack([np.ones(len(rows)), *map(_numbers, zip(*rows, strict=True), self._marks)])
        is_named = np.array([any(map(_SUBTOTAL.fullmatch, row)) for row in rows[:summaries]])
        unnamed = np.nan_to_num(values[:summaries][~is_named], posinf=0, neginf=0)
        others = runs.sum(axis=0) - unnamed.sum(axis=0)
        count, numbers = others[0], values[at, 1:]
        adds_up, filled = _adds_up(values[at], others), np.isfinite(numbers) & (numbers != 0)
        adds_up &= adds_up.sum() >= _LEAST_SHARE * filled.sum()
        if label in _TELLING_DIGITS:
            shares = np.nan_to_num(values[summaries:, 1:][:, adds_up] / numbers[adds_up])
            return _unlabelled_verdict(list(compress(rows[at], adds_up)), filled.sum(), shares, label, count)
        # A mean is rounded more coarsely than a sum.
        is_mean = np.allclose(
            others[1:][filled] / max(count, 1), numbers[filled], rtol=10 * _ROUNDING, atol=0
        )
        if (label != "average" and adds_up.any()) or (is_mean and filled.any() and count >= _MANY_ROWS):
            return True
        is_level = label == "overall" or len(totals) > is_named.sum() or (label, end) == ("average", "first")
        texts = [text for text in rows[at] if text.lower() not in MISSING_WORDS]
        # A row of totals leaves the other columns of text empty.
        if is_level or len(rows[at]) == 1 or sum(map(is_word, texts)) > 1:
            return False
        return True if len(texts) == 1 else None


def _numbers(texts: Sequence[str], mark: str) -> Floats:
    """Return the stripped texts (n,) as numbers, with NaN for any that is none."""
    if (numbers := plain_numbers(texts, mark)) is not None:
        return numbers
    return np.array([read_number(split_unit(text)[0], mark) for text in texts], float)


def _adds_up(totals: Floats, sums: Floats) -> Booleans:
    """Return which `totals` equal the `sums`. Both are (..., 1 + columns), and start with a count of rows."""
    is_close = np.isclose(sums[..., 1:], totals[..., 1:], rtol=_ROUNDING, atol=0)
    adds_up: Booleans = is_close & (totals[..., 1:] != 0) & (sums[..., :1] > 1)
    return adds_up


def _unlabelled_verdict(
    sums: list[str], filled: int, shares: Floats, label: Label, rows: float
) -> bool | None:
    """Return whether a row with no telling label is one of totals. None if it is unclear.

    Of its `filled` numbers, the `sums` add up so many other `rows`. `shares` (n, sums) are some of those
    rows, over it.
    """
    # A sum of one digit tells nothing, and among few rows neither do final zeros.
    numerals = [re.sub(r"\D", "", text.removesuffix(".0")).lstrip("0") for text in sums]
    digits = sum(len(text.rstrip("0") if rows < _MANY_ROWS else text) for text in numerals if len(text) > 1)
    if not sums or digits < _TELLING_DIGITS[label]:
        return False
    # Counts beside their percentages are one column: 50, 30 and 20 is a poll.
    is_one_column = np.allclose(shares, shares[:, :1], rtol=0.02, atol=1e-4)
    if label == "broad" and (not is_one_column or rows >= _MANY_ROWS):
        return True
    if label != "blank" and is_one_column:
        return False
    if len(sums) == filled:
        return True if rows > 2 else None
    return None if label == "blank" or digits >= _DIGITS_IN_PART else False


def _leading(labels: Sequence[Label], *wanted: Label) -> int:
    return len(list(takewhile(wanted.__contains__, labels)))


def _labels(rows: Rows, index: Sequence[str], has_totals: bool) -> list[Label]:
    """Return the labels of the outermost rows, up to the first ordinary one or to a Total near it."""
    labels: list[Label] = []
    for at in range(min(_MOST_SUMMARY_ROWS, len(rows) - 1)):
        labels.append(_label_of(rows, at, index))
        if labels[-1] == "other" and not has_totals:
            break
    last_total = max((at for at, label in enumerate(labels) if label == "total"), default=0)
    return labels[: max([*labels, "other"].index("other"), last_total) + 1]


def _label_of(rows: Rows, at: int, index: Sequence[str]) -> Label:
    for position, text in [*((None, name) for name in index[at : at + 1]), *enumerate(rows[at])]:
        if text[:1].isalpha() and (match := _LABEL.fullmatch(text)):
            label = next(label for label in _WORDS if match[label])
            # An answer that other rows give is a level. Total is left to its sums, to find subtotals.
            if label == "total" or position is None or all(row[position] != text for row in rows[at + 1 :]):
                return label
    if all(rows[at]):
        return "other"
    # A column that names every other row names none that is made of them.
    inner = rows[min(at + 3, len(rows) - 1) :]
    naming = next((position for position, text in enumerate(inner[0]) if is_word(text)), 0)
    is_blank = any(not rows[at][position] and all(row[position] for row in inner) for position in (0, naming))
    return "blank" if is_blank else "other"
