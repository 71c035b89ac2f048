"""Telling the rows of totals at either end of a table from rows of data, even ones called Total."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import compress, islice, takewhile
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.support.arrays import Booleans, Floats
from conjugant.tables.batches import Batch, Labels
from conjugant.tables.options import TotalRow, option
from conjugant.tables.selection import SomeRows
from conjugant.tables.table import END_ROWS, Chunk, RawColumn, Rows, Table
from conjugant.tables.values.clues import shown_mark
from conjugant.tables.values.kinds import is_word
from conjugant.tables.values.labels import number_labels
from conjugant.tables.values.numerals import MISSING_WORDS, plain_numbers, read_number, split_unit

Label: TypeAlias = Literal["total", "average", "overall", "broad", "statistic", "blank", "other"]
End: TypeAlias = Literal["first", "last"]

_WORDS: dict[Label, str] = {
    "total": r"(?:grand |sub-?|overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?"
    r"|tota(?:le|al|l g[eé]n[eé]ral)",
    "average": r"average|mean|avg\.?",
    # The rest may well be data, so they count only beside a sum.
    "overall": r"all|overall|insgesamt|total .*|.* total",
    "broad": r"all \w+|both|combined",
    "statistic": r"median|max(?:imum)?|min(?:imum)?|count|n|sd|std\.?(?: ?dev\.?)?",
}
_LABEL = re.compile(
    rf"(?:{'|'.join(f'(?P<{label}>{words})' for label, words in _WORDS.items())})\s*(?:\(.*\))?\s*:?", re.I
)
_SUBTOTAL = re.compile(rf"(?:{_WORDS['total']}|total .*|.* total)\s*(?:\(.*\))?\s*:?", re.I)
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


def _numbers(texts: Sequence[str], mark: str) -> Floats:
    """The stripped texts (n,) as numbers, with NaN for any that is none."""
    if (numbers := plain_numbers(texts, mark)) is not None:
        return numbers
    return np.array([read_number(split_unit(text)[0], mark) for text in texts], float)


def _stands_out(cells: Sequence[float]) -> bool:
    """Whether the first of these cells could be the total of a column in which the rest lie next to it."""
    value, others = cells[0], [other for other in cells[1:] if other == other]
    if not others or not value:
        return False
    least, greatest, total = min(others), max(others), sum(others)
    if abs(value - total) <= _ROUNDING * abs(total):
        return abs(value) != max(greatest, -least)
    return abs(value) > (abs(total) if least * greatest >= 0 else 2 * max(greatest, -least))


def _is_ordinary(cells: Sequence[float]) -> bool:
    """Whether a few of a long column's cells show that the first is no total, as they nearly always do."""
    return abs(cells[0]) <= 2 * max(map(abs, cells[1:]))


def _may_have_total(batch: Batch, end: End) -> bool:
    """Whether a row at one end of a batch stands out enough to be worth a look at every column."""
    numbers = (column for column in batch.columns.values() if not isinstance(column, Labels))
    for column in islice(numbers, 3):
        inwards = column if end == "first" else column[::-1]
        few = inwards[:12].tolist()
        for at in range(min(2, batch.rows)):
            is_ordinary = batch.rows >= END_ROWS and _is_ordinary(few[at:])
            if not is_ordinary and _stands_out(inwards[at:END_ROWS].tolist()):
                return True
    return False


class Totals:
    """Judges the rows at a table's ends. `chunks()` gives all its cells, and is called only for a suspect."""

    def __init__(
        self,
        chunks: Callable[[], Iterable[Chunk]],
        choice: TotalRow | None,
        title: str,
        usual_mark: str = ".",
    ) -> None:
        self._chunks, self._choice, self._title = chunks, choice, title or "the table"
        self._usual_mark = usual_mark
        self._marks: list[str] = []

    def count(self, rows: Rows, end: End, names: Sequence[str] = ()) -> int:
        """How many of the `rows` at this end are totals and the like, from the outermost one inwards.

        The rows are given from that end too, and may have `names` in an index. Where it is unclear whether
        one is data, the table is refused.
        """
        if self._choice == "keep" or len(rows) < 2:
            return 0
        has_totals = (
            "tota" in (text := "\n".join(map(" ".join, rows)).lower()) or "sum" in text or "gesamt" in text
        )
        labels = _labels(rows, names, has_totals)
        count, unclear = 0, None
        for at, label in reversed(list(enumerate(labels))):
            summaries = at + 1
            while summaries < len(labels) and labels[summaries] in ("total", "average", "statistic"):
                summaries += 1
            is_total = self._is_total(rows, at, summaries, label, end)
            # Past a row of data, only a sum will do.
            if is_total is None and "other" in labels[:at]:
                continue
            if is_total or (is_total is None and self._choice == "skip"):
                count = summaries
                break
            unclear = at if is_total is None else unclear
        if has_totals:
            self._refuse_subtotals(rows, count)
        # One row called Max is a person. Two such are a summary.
        summaries = len(list(takewhile({"average", "statistic"}.__contains__, labels)))
        if not count and summaries > 1 and end == "last":
            return summaries
        if not count and unclear is not None:
            raise DataError(
                f"The {end} row of {self._title} starts with {next(filter(None, rows[unclear]))!r}, and may "
                f"be a row of totals or a row of data. Give {option('total-row', 'skip')}; or 'keep' if it "
                "is data."
            )
        return count

    def _column(self, rows: Rows, position: int) -> Floats:
        texts = [row[position] for row in rows]
        return _numbers(texts, self._mark(texts))

    def _mark(self, texts: Sequence[str]) -> str:
        return (
            "."
            if self._usual_mark == "." and "," not in "".join(texts)
            else shown_mark(texts) or self._usual_mark
        )

    def _standing_out(self, rows: Rows) -> int:
        """How many of the first row's numbers stand out as totals would, unless too few of them do."""
        count = 0
        for position, text in enumerate(rows[0]):
            if text and not text[0].isalpha():
                is_ordinary = len(rows) >= END_ROWS - _MOST_SUMMARY_ROWS and _is_ordinary(
                    self._column(rows[:12], position).tolist()
                )
                count += not is_ordinary and _stands_out(self._column(rows, position).tolist())
        return count if count >= _LEAST_SHARE * sum(text[:1].isdigit() for text in rows[0]) else 0

    def _sums(self, rows: Rows) -> tuple[Floats, Floats]:
        """The count of rows and each column's sum: in the runs between rows called Total, and in those."""
        self._marks = self._marks or [self._mark(cells) for cells in zip(*rows, strict=True)]
        return self._sums_of_all

    @cached_property
    def _sums_of_all(self) -> tuple[Floats, Floats]:
        runs, totals = [np.zeros(1 + len(self._marks))], []
        for chunk in self._chunks():
            columns = [np.ones(chunk.rows)]
            is_total = np.zeros(chunk.rows, bool)
            for (_, cells), mark in zip(chunk.columns.values(), self._marks, strict=True):
                if isinstance(cells, Labels):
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
            if any(_are_subtotals(totals, sums) for sums in (runs[:-1], runs[1:])):
                raise DataError(
                    f"In {self._title} there are several rows like {label!r}, or one among the data, that "
                    "hold totals of the other rows. Delete them. Or read them as data, or leave them out "
                    f"with --where or where=, after giving {option('total-row', 'keep')}."
                )

    def _is_total(self, rows: Rows, at: int, summaries: int, label: Label, end: End) -> bool | None:
        """Whether a row holds the totals of those past the first `summaries`. None if it is unclear."""
        if label == "statistic" or (
            label in _TELLING_DIGITS and self._standing_out(rows[at:]) < 1 + (label == "other")
        ):
            return False
        if self._choice == "skip" and label in ("total", "average") and not at:
            return True
        runs, totals = self._sums(rows)
        values = np.column_stack(list(map(_numbers, zip(*rows, strict=True), self._marks)))
        named = [row for row in range(summaries) if any(map(_SUBTOTAL.fullmatch, rows[row]))]
        unnamed = np.nan_to_num(values[[row for row in range(summaries) if row not in named]])
        others = runs.sum(axis=0) - np.append(len(unnamed), unnamed.sum(axis=0))
        row = np.append(1, values[at])
        adds_up, filled = _adds_up(row, others), np.isfinite(values[at]) & (values[at] != 0)
        adds_up &= adds_up.sum() >= _LEAST_SHARE * filled.sum()
        if label in _TELLING_DIGITS:
            return _unlabelled_verdict(
                rows[at],
                adds_up,
                filled,
                values[summaries:] / np.where(filled, values[at], 1),
                label,
                others[0],
            )
        # A mean is rounded more coarsely than a sum.
        is_mean = np.isclose(others[1:] / max(others[0], 1), values[at], rtol=10 * _ROUNDING, atol=0)[
            filled
        ].all()
        if (label != "average" and adds_up.any()) or (is_mean and filled.any() and others[0] >= _MANY_ROWS):
            return True
        texts = [text for text in rows[at] if text.lower() not in MISSING_WORDS]
        is_level = label == "overall" or len(totals) > len(named) or (label, end) == ("average", "first")
        if is_level or len(rows[at]) == 1:
            return False
        # A row of totals leaves the other columns of text empty.
        return len(texts) == 1 or (False if sum(map(is_word, texts)) > 1 else None)


def _adds_up(totals: Floats, sums: Floats) -> Booleans:
    """Which numbers in rows (..., 1 + columns) are these sums, where the first of each is a count of rows."""
    is_close = np.isclose(sums[..., 1:], totals[..., 1:], rtol=_ROUNDING, atol=0)
    adds_up: Booleans = is_close & (totals[..., 1:] != 0) & (sums[..., :1] > 1)
    return adds_up


def _are_subtotals(totals: Floats, sums: Floats) -> bool:
    """Whether most of these rows (rows, 1 + columns) hold the sums that are given for them."""
    adding, filled = _adds_up(totals, sums).sum(axis=1), np.count_nonzero(totals[:, 1:], axis=1)
    return bool(np.mean(adding > _LEAST_SHARE * filled) > 0.5)


def _unlabelled_verdict(
    row: Sequence[str], adds_up: Booleans, filled: Booleans, shares: Floats, label: Label, others: float
) -> bool | None:
    """Whether a row with no telling label is one of totals. None if it is unclear.

    Of its `filled` numbers, some add up so many `others`. `shares` (rows, columns) are the rows
    beside it, over it.
    """
    # A sum of one digit tells nothing, and among few rows neither do final zeros.
    sums = [re.sub(r"\D", "", text.removesuffix(".0")).lstrip("0") for text in compress(row, adds_up)]
    digits = sum(len(text.rstrip("0") if others < _MANY_ROWS else text) for text in sums if len(text) > 1)
    if not adds_up.any() or digits < _TELLING_DIGITS[label]:
        return False
    # Counts beside their percentages are one column: 50, 30 and 20 is a poll.
    shares = np.nan_to_num(shares[:, adds_up])
    is_one_column = np.allclose(shares, shares[:, :1], rtol=0.02, atol=1e-4)
    if label == "broad" and (not is_one_column or others >= _MANY_ROWS):
        return True
    if label != "blank" and is_one_column:
        return False
    if adds_up[filled].all():
        return True if others > 2 else None
    return None if label == "blank" or digits >= _DIGITS_IN_PART else False


def _labels(rows: Rows, names: Sequence[str], has_totals: bool) -> list[Label]:
    """The labels of the outermost rows: up to the first that has an ordinary one, or to a Total near it."""
    labels: list[Label] = []
    for at in range(min(_MOST_SUMMARY_ROWS, len(rows) - 1)):
        labels.append(_label_of(rows, at, names))
        if labels[-1] == "other" and not has_totals:
            break
    last_total = max((at for at, label in enumerate(labels) if label == "total"), default=0)
    return labels[: max([*labels, "other"].index("other"), last_total) + 1]


def _label_of(rows: Rows, at: int, names: Sequence[str]) -> Label:
    inner = rows[min(at + 3, len(rows) - 1) :]
    for position, text in [*((None, name) for name in names[at : at + 1]), *enumerate(rows[at])]:
        if text[:1].isalpha() and (match := _LABEL.fullmatch(text)):
            label = next(label for label in _WORDS if match[label])
            # An answer that other rows give is a level. Total is left to its sums, to find subtotals.
            if label == "total" or position is None or all(row[position] != text for row in rows[at + 1 :]):
                return label
    if all(rows[at]):
        return "other"
    # A column that names every other row names none that is made of them.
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
