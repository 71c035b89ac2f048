"""What each column holds, judged from its first rows wherever the tables are cut."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import compress
from typing import NamedTuple

import numpy as np

from conjugant.support.arrays import Floats
from conjugant.tables.batches import Kind, Labels
from conjugant.tables.options import ByColumn, ReadOptions
from conjugant.tables.schema import ColumnSchema, Schema
from conjugant.tables.table import RawColumn, Table, name_key, sample_rows
from conjugant.tables.values.conversion import without_missing
from conjugant.tables.values.dates import date_readings
from conjugant.tables.values.kinds import FEW_CODES, are_place_codes, column_kind, plain_kind, text_kind
from conjugant.tables.values.labels import level_counts, number_labels
from conjugant.tables.values.numerals import (
    MISSING_LABELS,
    MISSING_WORDS,
)

# So many rows of varied words, or of varied fractions, are enough to judge a column by.
_FIRST_LOOK = 100
# A column of one word may yet give way to numbers, but not after so many rows.
_LAST_LOOK = 1_000_000
# These are dates only on the user's word, since they are numbers too.
_BASIC_ISO = "%Y%m%d"


class Texts(NamedTuple):
    """The `counts` of a run of cells, stripped and none missing, from a table with this `separator`."""

    counts: Mapping[str, int]
    separator: str | None = None


def present_texts(raw: RawColumn, missing_text: Sequence[str] = ()) -> Counter[str]:
    """How many cells have each stripped text that is not missing. Stored values have no text."""
    _, values = without_missing(raw, missing_text)
    counts: Counter[str] = Counter()
    if isinstance(values, Labels):
        rows = level_counts(values)
        for level, count in compress(zip(values.levels, (counted := rows.tolist()), strict=True), counted):
            if (text := level.strip()).lower() not in MISSING_WORDS:
                counts[text] = counts.get(text, 0) + count
    return counts


def as_text(raw: RawColumn) -> RawColumn:
    """Stored numbers as text that may spell anything. Other cells stay as they are."""
    if raw.kind == "number" and not isinstance(raw.values, Labels):
        return RawColumn(None, number_labels(raw.values, "number"))
    return raw


def texts_in(table: Table, name: str, missing_text: Sequence[str]) -> Iterator[Texts]:
    """A table's column from its top, for as long as it is stored as text."""
    for raw in table.samples(table.position(name)):
        if raw.kind is None:
            yield Texts(present_texts(raw, missing_text), table.separator)


class Inference:
    """Decides about the columns of one source.

    A fit's `earlier` schema stands for what its own data showed.
    `samples(name)` gives a column from its top through all the tables, and `survey(name, column, as_labels)`
    its texts: all of them, or at least one of each spelling unless they are wanted `as_labels`.
    """

    def __init__(
        self,
        options: ReadOptions,
        earlier: Schema,
        samples: Callable[[str], Iterable[RawColumn]],
        survey: Callable[[str, ColumnSchema, bool], Iterable[Texts]],
    ) -> None:
        self.options, self._earlier, self._samples, self._survey = options, earlier, samples, survey
        self.columns: dict[str, ColumnSchema] = {}
        # Columns of a few whole numbers that are stored as text, as if to make them categories.
        self.coded: set[str] = set()
        # Columns that have been read as numbers, here or by the fit; and those whose kind the user gave.
        self.measured = (
            {name for name, column in earlier.items() if column.kind} if options.earlier else set()
        )
        self.declared: set[str] = set()

    def column(self, name: str, first: Table) -> ColumnSchema:
        """What holds for a column in all the tables, of which this is the `first`."""
        if name not in self.columns:
            self.columns[name] = self._judge(name, first)
        return self.columns[name]

    def _judge(self, name: str, first: Table) -> ColumnSchema:
        options, own_name = self.options, first.names[first.position(name)]
        earlier = self._earlier.find(name) or ColumnSchema()
        column = earlier._replace(
            missing_text=tuple(_settings(options.missing_text, own_name, first)),
            exact_name=earlier.exact_name or first.has_twin(own_name),
            # A fit's next table may show that its numbers are codes after all.
            as_written=earlier.as_written if options.earlier is None else earlier.as_written or None,
        )
        declared = next(reversed(_settings(options.types, own_name, first)), None)
        date_format = next(reversed(_settings(options.date_format, own_name, first)), None)
        if declared is None and any(
            column for column, _ in options.date_format or () if _is(column, own_name, first)
        ):
            declared = "date"
        if declared is not None:
            self.declared.add(name)
            words = tuple(sorted(MISSING_LABELS)) if declared == "text" else ()
            column = column._replace(kind=declared, as_written=declared == "text", level_words=words)  # type: ignore[arg-type]
            if declared == "date" and not date_format and self._has_format(name, column, _BASIC_ISO, first):
                date_format = _BASIC_ISO
        elif column.kind is None:
            column = self._by_sample(name, column, date_format, first)
        return (
            column._replace(date_format=date_format or column.date_format)
            if column.kind == "date"
            else column
        )

    def _by_sample(
        self, name: str, column: ColumnSchema, date_format: str | None, first: Table
    ) -> ColumnSchema:
        if date_format and self._has_format(name, column, date_format, first):
            return column._replace(kind="date")
        kind, cells = _sample(self._samples(name), column.missing_text, sample_rows(len(first.names)))
        if kind is not None or not cells:
            return column._replace(kind=kind, as_written=None if kind in ("text", None) else False)
        kind = column_kind(cells)
        if kind == "text":
            return column._replace(
                kind=kind, as_written=True, level_words=("NA",) if are_place_codes(cells) else ()
            )
        if kind == "number" and len(cells) <= FEW_CODES and all(map(str.isdigit, cells)):
            self.coded.add(name)
        return column._replace(kind=kind)

    def _has_format(self, name: str, column: ColumnSchema, date_format: str, first: Table) -> bool:
        # 20240131 may be stored as a number.
        runs = map(as_text, self._samples(name))
        return _suits(date_format, _sample(runs, column.missing_text, sample_rows(len(first.names)))[1])

    def survey(self, name: str, as_labels: bool = False) -> Iterable[Texts]:
        """The column's texts in all the tables."""
        return self._survey(name, self.columns[name], as_labels)


def _is(column: str, name: str, table: Table) -> bool:
    """Whether a name that the user typed is that of this column."""
    return column == name or (column not in table.names and name_key(column) == name_key(name))


def _settings(pairs: ByColumn | None, name: str, table: Table) -> list[str]:
    """The settings for one column: those for every column, and then its own."""
    chosen = [(column, setting) for column, setting in pairs or () if not column or _is(column, name, table)]
    return [setting for _, setting in sorted(chosen, key=lambda pair: bool(pair[0]))]


def _suits(date_format: str, cells: Collection[str]) -> bool:
    """Whether most cells are dates in this format."""
    # A number is a date only if it has all the format's digits, and its year is of these times.
    digits = len(datetime(2024, 12, 31).strftime(date_format))
    days = ((text, day) for text in cells for day in date_readings(text, date_format)[0].values())
    dates = [
        text
        for text, day in days
        if not text.isdigit() or (len(text) == digits and (day.short or 1800 < day.year < 2200))
    ]
    return 2 * len(dates) > len(cells)


def _sample(
    runs: Iterable[RawColumn], missing_text: Sequence[str], enough: int
) -> tuple[Kind | None, Counter[str]]:
    """The kind that a column is stored as, if it is not text; and the counts of its first texts."""
    cells: Counter[str] = Counter()
    rows, limit = 0, _FIRST_LOOK
    for raw in runs:
        if raw.kind is not None:
            values = raw.values
            # Floats that are all NaN are how pandas stores an empty column of any kind.
            if raw.kind != "number" or isinstance(values, Labels) or _has_number(values):
                return (None, cells) if cells else (raw.kind, cells)
            continue
        start = 0
        while start < raw.rows:
            part = raw.take(slice(start, start + limit - rows))
            cells.update(present_texts(part, missing_text))
            start, rows = start + part.rows, rows + part.rows
            if rows == limit:
                if _is_enough(cells, rows, enough):
                    return None, cells
                limit = min(10 * limit, enough) if limit < enough else 10 * limit
    return None, cells


def _has_number(values: Floats) -> bool:
    return len(values) > 0 and (values[0] == values[0] or not np.isnan(values).all())


def _is_enough(cells: Collection[str], rows: int, enough: int) -> bool:
    """Whether the distinct texts of so many rows show what a column holds."""
    are_words = plain_kind(cells) == "text" and not all(map(str.isdigit, cells))
    if rows >= enough:
        return len(cells) > 1 or (bool(cells) and (rows >= _LAST_LOOK or not are_words))
    if are_words:
        return len(cells) > (2 if rows == _FIRST_LOOK else 1)
    # Whole numbers may yet turn out to be codes.
    if len(cells) <= FEW_CODES or all(map(str.isdigit, cells)):
        return False
    return plain_kind(cells) is not None or len(set(map(text_kind, cells))) == 1
