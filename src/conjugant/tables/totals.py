"""Telling the rows of totals at either end of a table from rows of data, even ones called Total."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant.arrays import Booleans, Floats
from conjugant.errors import DataError, counted
from conjugant.tables.batches import Batch, Labels
from conjugant.tables.options import TotalRow, option
from conjugant.tables.selection import SomeRows
from conjugant.tables.table import END_ROWS, Chunk, RawColumn, Rows, Table
from conjugant.tables.values.clues import shown_mark
from conjugant.tables.values.kinds import is_word
from conjugant.tables.values.labels import number_labels
from conjugant.tables.values.numerals import MISSING_WORDS, plain_numbers, read_number, split_unit

Label: TypeAlias = Literal["total", "average", "overall", "statistic", "blank", "other"]


def _label_pattern(words: str) -> re.Pattern[str]:
    return re.compile(rf"\s*(?:{words})\s*(?:\(.*\))?\s*:?\s*", re.I)


# The first two are rarely anything else. The next two may be data, so they count only beside a sum.
_LABELS: dict[Label, re.Pattern[str]] = {
    "total": _label_pattern(
        r"(?:grand |sub-?|overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?"
        r"|tota(?:le|al)|total g[eé]n[eé]ral"
    ),
    "average": _label_pattern("average|mean"),
    "overall": _label_pattern(r"all(?: \w+)?|overall|combined|both|insgesamt|total .*|.* total"),
    "statistic": _label_pattern(r"avg\.?|median|max(?:imum)?|min(?:imum)?|count|n|sd|std\.?(?: ?dev\.?)?"),
}
# The rows may have been rounded after they were added up.
_ROUNDING = 1e-3
_MOST_SUMMARY_ROWS = 8
# Small sums come about by chance. A row with no telling label needs so many digits that add up.
_TELLING_DIGITS: dict[Label, int] = {"blank": 2, "other": 4}


def _numbers(texts: Sequence[str], mark: str) -> Floats:
    """The stripped texts (n,) as numbers, with NaN for any that is none."""
    if (numbers := plain_numbers(texts, mark)) is not None and (mark == "." or "." not in "".join(texts)):
        return numbers
    return np.array([read_number(split_unit(text)[0], mark) for text in texts], float)


def _stands_out(value: float, others: Sequence[float]) -> bool:
    """Whether a value could be the total of a column in which these `others` lie next to it."""
    others = [other for other in others if other == other]
    if not others or not value:
        return False
    largest, total = max(max(others), -min(others)), sum(others)
    return abs(value) > 2 * largest or (
        abs(value - total) <= _ROUNDING * abs(total) and abs(value) != largest
    )


def _may_have_total(batch: Batch, end: Literal["first", "last"]) -> bool:
    """Whether a row at one end of a batch stands out enough to be worth a look at every column."""
    numbers = (column for column in batch.columns.values() if not isinstance(column, Labels))
    for column, _ in zip(numbers, range(3), strict=False):
        cells = (column[:END_ROWS] if end == "first" else column[: -END_ROWS - 1 : -1]).tolist()
        farthest = max(cells[:2], key=abs)
        # Nearly always the next few rows show that neither of those two is a total.
        if len(cells) == END_ROWS and abs(farthest) <= 2 * max(map(abs, cells[2:12])):
            continue
        if _stands_out(cells[0], cells[1:]) or (len(cells) > 1 and _stands_out(cells[1], cells[2:])):
            return True
    return False


class Totals:
    """Judges the rows at a table's ends. `chunks()` gives all its cells, and is called only for a suspect."""

    def __init__(
        self,
        chunks: Callable[[], Iterable[Chunk]],
        choice: TotalRow | None,
        title: str,
        separator: str | None = None,
    ) -> None:
        self._chunks, self._choice, self._title = chunks, choice, title or "the table"
        self._usual_mark = "," if separator == ";" else "."
        self._marks: list[str] = []

    def count(self, rows: Rows, end: Literal["first", "last"], names: Sequence[str] = ()) -> int:
        """How many of the `rows` at this end are totals and the like, from the outermost one inwards.

        The rows are given from that end too, and may have `names` in an index. Where it is unclear whether
        one is data, the table is refused.
        """
        if self._choice == "keep" or len(rows) < 2:
            return 0
        labels: list[Label] = []
        while len(labels) < min(_MOST_SUMMARY_ROWS, len(rows) - 1) and "other" not in labels:
            labels.append(_label_of(rows, len(labels), names))
        unclear = None
        for at, label in reversed(list(enumerate(labels))):
            if label == "statistic" or (
                label not in ("total", "average") and not self._is_suspect(rows, at, label)
            ):
                continue
            summaries = at + 1
            while summaries < len(labels) and labels[summaries] in ("total", "average", "statistic"):
                summaries += 1
            is_total = self._is_total(rows, at, summaries, label, end)
            if is_total or (is_total is None and self._choice == "skip"):
                return summaries
            unclear = at if is_total is None else unclear
        if unclear is not None:
            start = next(filter(None, rows[unclear]))
            raise DataError(
                f"The {end} row of {self._title} starts with {start!r}, and may be a row of totals or a row "
                f"of data. Give {option('total-row', 'skip')}; or 'keep' if it is data."
            )
        return 0

    def _mark(self, rows: Rows, position: int) -> str:
        return shown_mark(row[position] for row in rows) or self._usual_mark

    def _is_suspect(self, rows: Rows, at: int, label: Label) -> bool:
        """Whether its numbers stand out as totals would: with no telling label, all must."""
        standing = 0
        for position, text in enumerate(rows[at]):
            if not text or is_word(text):
                continue
            value, *others = _numbers(
                [row[position] for row in rows[at:]], self._mark(rows, position)
            ).tolist()
            if _stands_out(value, others):
                standing += 1
            elif (
                label == "other"
                and abs(value) < abs(np.nansum(others))
                and np.nanmin(others) * np.nanmax(others) >= 0
            ):
                return False
        return standing >= (2 if label == "other" else 1)

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        """The count of rows and each column's sum: in the runs between rows called Total, and in those."""
        runs, totals = [np.zeros(1 + len(self._marks))], []
        for chunk in self._chunks():
            columns = [np.ones(chunk.rows)]
            is_total = np.zeros(chunk.rows, bool)
            for (_, cells), mark in zip(chunk.columns.values(), self._marks, strict=True):
                if isinstance(cells, Labels):
                    texts = [level.strip() for level in cells.levels]
                    named = [text[:1].isalpha() and bool(_LABELS["total"].fullmatch(text)) for text in texts]
                    is_total |= np.array([*named, False])[cells.codes]
                    cells = np.append(_numbers(texts, mark), np.nan)[cells.codes]
                columns.append(cells)
            values = np.nan_to_num(np.column_stack(columns), posinf=0, neginf=0)
            first, *later = np.split(values, np.flatnonzero(is_total))
            runs[-1] = runs[-1] + first.sum(axis=0)
            runs += [run[1:].sum(axis=0) for run in later]
            totals += [run[0] for run in later]
        return np.array(runs), np.array(totals).reshape(-1, len(runs[0]))

    def _is_total(self, rows: Rows, at: int, summaries: int, label: Label, end: str) -> bool | None:
        """Whether a row holds the totals of those past the first `summaries`. None if it is unclear."""
        if self._choice == "skip" and label in ("total", "average"):
            return True
        self._marks = self._marks or [self._mark(rows, position) for position in range(len(rows[0]))]
        values = np.column_stack(
            [_numbers(cells, mark) for cells, mark in zip(zip(*rows, strict=True), self._marks, strict=True)]
        )
        runs, totals = self._sums
        named = [row for row in range(summaries) if any(map(_LABELS["total"].fullmatch, rows[row]))]
        unnamed = np.nan_to_num(values[[row for row in range(summaries) if row not in named]])
        others = runs.sum(axis=0) - np.append(len(unnamed), unnamed.sum(axis=0))

        def adding(sums: Floats) -> Booleans:
            is_close: Booleans = np.isclose(sums[1:], values[at], rtol=_ROUNDING, atol=0) & (values[at] != 0)
            return is_close & bool(sums[0] > 1)

        if len(totals) > len(named):
            nearest = runs[len(named) if end == "first" else -1 - len(named)]
            if label == "total" and (adding(others).any() or adding(nearest).any()):
                raise DataError(
                    f"The {end} row of {self._title} is one of several rows like "
                    f"{next(filter(None, rows[at]))!r} that hold totals of the other rows. Delete them, "
                    "leave them out with --where or where= beside this option, or read them as data: give "
                    f"{option('total-row', 'keep')}."
                )
            if label == "total":
                return False
        return _verdict(rows[at], values[at], values[summaries:], adding(others), label, others[0])


def _verdict(
    row: Sequence[str], values: Floats, neighbours: Floats, adds_up: Booleans, label: Label, others: float
) -> bool | None:
    """Whether a `row` is one of totals, given which of its `values` add up the `others`. None if unclear."""
    filled = [text for text in row if text.lower() not in MISSING_WORDS]
    if label in ("total", "average"):
        if adds_up.any() or (len(filled) == 1 < len(row)):
            return True
        # A row of totals leaves the other columns of text empty.
        return False if sum(map(is_word, filled)) > 1 or len(row) == 1 else None
    if label == "overall" or not adds_up.any():
        return bool(adds_up.any())
    digits = sum(
        len(re.sub(r"\D", "", row[position]).lstrip("0")) for position in np.flatnonzero(adds_up).tolist()
    )
    all_add_up = adds_up[np.isfinite(values) & (values != 0)].all()
    shares = np.nan_to_num(neighbours[:, adds_up]) / values[adds_up]
    # Counts beside their percentages are one column: 50, 30 and 20 is a poll.
    are_alike = np.allclose(shares, shares[:, :1], rtol=0.02, atol=1e-4)
    if digits < _TELLING_DIGITS[label] or (label == "other" and (are_alike or not all_add_up)):
        return False
    return True if all_add_up and others > 2 else None


def _label_of(rows: Rows, at: int, names: Sequence[str]) -> Label:
    for text in filter(None, [*names[at : at + 1], next(filter(None, rows[at]), "")]):
        for label, pattern in _LABELS.items():
            if pattern.fullmatch(text):
                return label
    # A column that names every other row names none that is made of them.
    inner = rows[min(at + 3, len(rows) - 1) :]
    naming = next((position for position, text in enumerate(inner[0]) if is_word(text)), 0)
    is_blank = any(not rows[at][position] and all(row[position] for row in inner) for position in (0, naming))
    return "blank" if is_blank else "other"


def skipped_totals(rows: int, end: str, title: str) -> list[str]:
    """The note on rows that were left out at this end, if any were."""
    which = (
        "the row of totals"
        if rows == 1
        else f"the row of totals and {counted(rows - 1, 'other summary row')}"
    )
    verb = "begin" if end == "first" else "end"
    advice = f"If it is data, give {option('total-row', 'keep')}."
    return (
        [f"Skipped {which} that {verb}{'s' if rows == 1 else ''} {title or 'the table'}. {advice}"]
        if rows
        else []
    )


def _stored_totals(table: Table, choice: TotalRow | None) -> tuple[int, int, int]:
    """For a table with types: how many rows of totals begin it, how many end it, and how many rows it has."""
    positions = range(len(table.names) - table.index_levels)
    first: list[Sequence[str]] = []
    last: list[Sequence[str]] = []
    size = 0
    for chunk in table.chunks(positions, {}):
        first += _spelled(chunk, slice(END_ROWS - len(first)))
        last = [*last, *_spelled(chunk, slice(-END_ROWS, None))][-END_ROWS:]
        size += chunk.rows
    names: Any = [] if table.index is None else table.index
    totals = Totals(lambda: table.chunks(positions, {}), choice, table.title)
    leading = totals.count(first, "first", list(map(str, names[:_MOST_SUMMARY_ROWS])))
    trailing = totals.count(last[::-1], "last", list(map(str, names[: -_MOST_SUMMARY_ROWS - 1 : -1])))
    return leading, trailing, size


def without_totals(table: Table) -> Table:
    """A table with types, without the rows of totals at its ends."""
    first, last, size = _stored_totals(table, "skip")
    table.notes += skipped_totals(first, "first", table.title) + skipped_totals(last, "last", table.title)

    def keep(chunk: Chunk, start: int) -> Booleans:
        rows = np.arange(start, start + chunk.rows)
        return (rows >= first) & (rows < size - last)

    return SomeRows(table, [], keep) if first or last else table


def refusing_totals(batches: Iterable[Batch], table: Table) -> Iterator[Batch]:
    """The batches of a table with types. At their end, it is refused if it has a row of totals."""
    is_suspect, batch = False, None
    for number, batch in enumerate(batches):
        is_suspect |= not number and _may_have_total(batch, "first")
        yield batch
    if batch and (is_suspect or _may_have_total(batch, "last")):
        first, last, _ = _stored_totals(table, None)
        if first or last:
            raise DataError(
                f"The {'first' if first else 'last'} rows of {table.title or 'the table'} include one that "
                f"holds the totals of the others. Drop it, or give {option('total-row', 'skip')}; or 'keep' "
                "if it is data."
            )


def _spelled(chunk: Chunk, rows: slice) -> Rows:
    def texts(raw: RawColumn) -> list[str]:
        kind, values = raw.take(rows)
        labels = values if isinstance(values, Labels) else number_labels(values, kind or "number")
        return [labels.levels[code].strip() if code >= 0 else "" for code in labels.codes]

    return list(zip(*map(texts, chunk.columns.values()), strict=True))
