"""What each column holds, judged from its first rows wherever the tables are cut."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from conjugant.tables.batches import Kind, Labels
from conjugant.tables.conversion import without_missing
from conjugant.tables.levels import Levels
from conjugant.tables.options import ByColumn, ReadOptions
from conjugant.tables.schema import ColumnSchema, Schema
from conjugant.tables.table import Table, sample_rows
from conjugant.tables.values.dates import date_readings
from conjugant.tables.values.kinds import FEW_CODES, are_place_codes, column_kind, plain_kind, text_kind
from conjugant.tables.values.labels import RawColumn
from conjugant.tables.values.names import name_key, tidy
from conjugant.tables.values.numerals import MISSING_LABELS, MISSING_WORDS

# The labels that a fit has, by column.
KnownLabels: TypeAlias = Mapping[str, Collection[str]]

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


def present_texts(raw: RawColumn, missing_text: Sequence[str]) -> dict[str, int]:
    """Return how many cells have each stripped text that is not missing."""
    labels = without_missing(raw, missing_text).labels()
    rows = np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1)[1:]
    counts: dict[str, int] = {}
    for code in np.flatnonzero(rows).tolist():
        if (text := labels.levels[code].strip()).lower() not in MISSING_WORDS:
            counts[text] = counts.get(text, 0) + rows.item(code)
    return counts


def as_text(raw: RawColumn) -> RawColumn:
    """Return stored numbers as text that may spell anything. Other cells stay as they are."""
    return RawColumn(None, raw.labels()) if raw.kind == "number" else raw


def cells_in(table: Table, name: str) -> Iterator[RawColumn]:
    """Yield a table's column from its top. A long one is converted whole only if more rows are wanted."""
    rows = sample_rows(len(table.names))
    for column in table.samples(table.position(name)):
        if len(column) > 2 * rows:
            yield column.take(slice(rows)).raw
            yield column.raw.take(slice(rows, None))
        else:
            yield column.raw


def texts_in(table: Table, name: str, missing_text: Sequence[str]) -> Iterator[Texts]:
    """Return a table's column from its top, where it is stored as text."""
    runs = (raw for raw in cells_in(table, name) if raw.kind is None)
    return (Texts(present_texts(raw, missing_text), table.separator) for raw in runs)


class SchemaInference:
    """Decides about the columns of one source, whose `first` table names them.

    A fit's `earlier` schema stands for what its own data showed. `tables(name)` gives all the tables that a
    column can be judged by. `survey(name, as_labels)` gives its texts in them: every one, or at least one of
    each spelling unless they are wanted `as_labels`.
    """

    def __init__(
        self,
        options: ReadOptions,
        earlier: Schema,
        first: Table,
        tables: Callable[[str], Iterable[Table]],
        survey: Callable[[str, bool], Iterable[Texts]],
    ) -> None:
        self._options, self._earlier, self._first = options, earlier, first
        self._tables, self._survey = tables, survey
        self.columns: dict[str, ColumnSchema] = {}
        self.levels: dict[str, Levels] = {}
        # Columns of a few whole numbers that are stored as text, as if to make them categories.
        self.coded: set[str] = set()
        # Columns whose kind the user gave.
        self.declared: set[str] = set()
        # Columns that have been read, here or by the fit; and those whose values are the fit's labels.
        fitted = earlier.items() if options.earlier else ()
        self.measured = {name for name, column in fitted if column.kind}
        self.by_value = {name for name, column in fitted if column.as_written is False}

    def column(self, name: str) -> ColumnSchema:
        """Return what holds for a column in all the tables."""
        if name not in self.columns:
            self.columns[name] = self._judge(name)
        return self.columns[name]

    def survey(self, name: str, as_labels: bool = False) -> Iterator[Texts]:
        """Yield the column's texts in all the tables, which are not gone through until one is wanted."""
        yield from self._survey(name, as_labels)

    def levels_of(self, name: str, known: KnownLabels) -> Levels:
        """Return a column's labels, of which a fit may have some."""
        if name not in self.levels:
            earlier, lookalikes = self._earlier.find(name), self._options.lookalikes
            levels = Levels(known.get(name, ()), name, lookalikes, earlier.as_written if earlier else True)
            if lookalikes == "merge" and self.column(name).kind == "text":
                # The commonest spelling stands for the rest, whatever the order of the rows.
                counts = sum((Counter(run.counts) for run in self.survey(name, True)), Counter[str]())
                texts = sorted(counts, key=lambda text: (-counts[text], text))
                levels.match(list(dict.fromkeys(tidy(text) for text in texts if text not in MISSING_LABELS)))
            self.levels[name] = levels
        return self.levels[name]

    def _judge(self, name: str) -> ColumnSchema:
        options, first = self._options, self._first
        header = first.names[first.position(name)]
        earlier = self._earlier.find(name) or ColumnSchema()
        column = earlier._replace(
            missing_text=tuple(_settings(options.missing_text, header, first)),
            exact_name=earlier.exact_name or first.has_twin(header),
            # A fit's next table may show that its numbers are codes after all.
            as_written=earlier.as_written if options.earlier is None else earlier.as_written or None,
        )
        *_, declared = None, *_settings(options.types, header, first)
        *_, date_format = None, *_settings(options.date_format, header, first)
        if declared is None and any(_is(named, header, first) for named, _ in options.date_format or ()):
            declared = "date"
        if declared is not None:
            self.declared.add(name)
            words = tuple(sorted(MISSING_LABELS)) if declared == "text" else ()
            column = column._replace(kind=declared, as_written=declared == "text", level_words=words)  # type: ignore[arg-type]
            if declared == "date" and not date_format and self._has_format(name, column, _BASIC_ISO):
                date_format = _BASIC_ISO
        elif column.kind is None:
            is_date = date_format and self._has_format(name, column, date_format)
            column = column._replace(kind="date") if is_date else self._by_sample(name, column)
        return column._replace(date_format=date_format) if column.kind == "date" and date_format else column

    def _cells(self, name: str) -> Iterator[RawColumn]:
        return chain.from_iterable(cells_in(table, name) for table in self._tables(name))

    def _by_sample(self, name: str, column: ColumnSchema) -> ColumnSchema:
        kind, cells = self._first.stored_kinds.get(self._first.position(name)), Counter[str]()
        if kind is None:
            kind, cells = _sample(self._cells(name), column.missing_text, sample_rows(len(self._first.names)))
        if not cells:
            return column._replace(kind=kind, as_written=None if kind in ("text", None) else False)
        kind = column_kind(cells)
        if kind == "text":
            words = ("NA",) if are_place_codes(cells) else ()
            return column._replace(kind=kind, as_written=True, level_words=words)
        if kind == "number" and len(cells) <= FEW_CODES and all(map(str.isdigit, cells)):
            self.coded.add(name)
        return column._replace(kind=kind)

    def _has_format(self, name: str, column: ColumnSchema, date_format: str) -> bool:
        # 20240131 may be stored as a number.
        runs = map(as_text, self._cells(name))
        return _suits(date_format, _sample(runs, column.missing_text, sample_rows(len(self._first.names)))[1])


def _is(column: str, name: str, table: Table) -> bool:
    """Return whether a name that the user typed is that of this column."""
    return column == name or (column not in table.names and name_key(column) == name_key(name))


def _settings(pairs: ByColumn | None, name: str, table: Table) -> list[str]:
    """Return the settings for one column: those for every column, and then its own."""
    chosen = [(column, setting) for column, setting in pairs or () if not column or _is(column, name, table)]
    return [setting for _, setting in sorted(chosen, key=lambda pair: bool(pair[0]))]


def _suits(date_format: str, cells: Collection[str]) -> bool:
    """Return whether most cells are dates in this format."""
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
    """Return the kind that a column is stored as, if it is not text; and the counts of its first texts."""
    cells: Counter[str] = Counter()
    rows, limit = 0, _FIRST_LOOK
    for raw in runs:
        if raw.kind is not None:
            # Floats that are all NaN are how pandas stores an empty column of any kind.
            if raw.kind != "number" or isinstance(raw.values, Labels) or not np.isnan(raw.values).all():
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


def _is_enough(cells: Collection[str], rows: int, enough: int) -> bool:
    """Return whether the distinct texts of so many rows show what a column holds."""
    are_words = plain_kind(cells) == "text" and not all(map(str.isdigit, cells))
    if rows >= enough:
        return len(cells) > 1 or (bool(cells) and (rows >= _LAST_LOOK or not are_words))
    if are_words:
        return len(cells) > (2 if rows == _FIRST_LOOK else 1)
    # Whole numbers may yet turn out to be codes.
    if len(cells) <= FEW_CODES or all(map(str.isdigit, cells)):
        return False
    return plain_kind(cells) is not None or len(set(map(text_kind, cells))) == 1
