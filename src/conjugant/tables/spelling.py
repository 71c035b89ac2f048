"""How one table spells its numbers and dates.

Each matter is decided once, when a cell first depends on it. No earlier cell did, so when it is
decided makes no difference.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from conjugant.errors import DataError
from conjugant.tables.batches import Kind
from conjugant.tables.conversion import MARK_ADVICE, needs_spelling
from conjugant.tables.inference import SchemaInference, Texts, texts_in
from conjugant.tables.options import column_option, option
from conjugant.tables.schema import ColumnSchema
from conjugant.tables.table import Table
from conjugant.tables.values.clues import likely_first_year, likely_orders, shown_mark
from conjugant.tables.values.dates import ONLY, Day, date_readings, full_year, plain_iso_days, without_time
from conjugant.tables.values.kinds import are_written_codes
from conjugant.tables.values.numerals import (
    MISSING_WORDS,
    are_choices,
    is_currency,
    is_number,
    needs_mark,
    possible_marks,
    read_number,
    split_unit,
    usual_mark,
)

_PLAIN_LABELS = re.compile(r"(?:-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?\n)*+", re.A)
_NO_UNIT = re.compile(r"[-+.,\d\seE]*+", re.A)


class Spelling:
    """The schema of the `wanted` columns in one table. `settle` decides what some cells leave open.

    `marks` are those of its numbers. A format is given this very mapping, and so learns of a late decision.
    """

    def __init__(self, inference: SchemaInference, table: Table, wanted: Mapping[str, Kind]) -> None:
        self._inference, self._table, self._wanted, self._options = inference, table, wanted, table.options
        self._asked: set[tuple[str, str]] = set()
        self._first_cells = list(zip(*table.first_rows, strict=True))
        # Each table may have a spelling of its own.
        self.columns = {
            name: inference.column(name)._replace(decimal=None, date_order=None, unit=None, first_year=None)
            for name in wanted
        }
        self.marks: dict[int, tuple[str | None, str | None]] = {}
        for name in (name for name, kind in wanted.items() if kind == "number"):
            if not table.typed:
                self.settle(name, self._first_kept_texts(name))
            elif name in inference.coded:
                table.notes.append(
                    f"Column {name!r} has numbers stored as text, which are read as numbers. If they are "
                    f"categories, give {column_option('types', name, 'text')}."
                )

    def _first_texts(self, name: str) -> Sequence[str]:
        cells = self._first_cells[self._table.position(name)] if self._first_cells else ()
        missing = self.columns[name].missing_text
        return [text for text in cells if text not in missing] if missing else cells

    def _first_kept_texts(self, name: str) -> Sequence[str]:
        """Return a column's first texts. Rows that `where` leaves out may have another unit than the rest."""
        texts = self._first_texts(name)
        if self._options.where and any(split_unit(text)[1] for text in texts):
            return list(islice(next(self._table_texts(name), Texts({})).counts, len(texts)))
        return texts

    def settle(self, name: str, levels: Sequence[str]) -> ColumnSchema:
        """Return the column's schema, with all that these texts depend on decided if it can be."""
        column, wanted = self.columns[name], self._wanted[name]
        kind = column.kind if wanted == "text" else wanted
        if kind not in ("number", "date"):
            return column
        texts = list(map(str.strip, levels))
        if column.missing_text:
            texts = [text for text in texts if text not in column.missing_text]
        if kind == "date":
            column = self._dates(name, column, texts)
        elif wanted == "text":
            column = self._number_labels(name, column, texts)
        else:
            column = self._numbers(name, column, texts)
        if column is not self.columns[name]:
            self.columns[name] = column
            shared = self._inference.columns[name]
            if shared.unit and column.unit and shared.unit != column.unit:
                raise DataError(
                    f"Column {name!r} is in {column.unit} in {self._table.title or 'this table'}, and in "
                    f"{shared.unit} in the rows before. Put them all in one unit."
                )
            self._inference.columns[name] = shared.merge(column, name)
        if wanted == "number" and not any(map(needs_spelling, column.missing_text)):
            self.marks[self._table.position(name)] = column.decimal, column.unit
        return column

    def _is_new(self, name: str, matter: str) -> bool:
        """Return whether a matter is raised for the first time. One that nothing settled then stays open."""
        is_new = (name, matter) not in self._asked
        self._asked.add((name, matter))
        return is_new

    def _table_texts(self, name: str) -> Iterator[Texts]:
        return texts_in(self._table, name, self.columns[name].missing_text)

    def _numbers(self, name: str, column: ColumnSchema, texts: Sequence[str]) -> ColumnSchema:
        lines = "\n".join(texts)
        if column.unit is None:
            column = self._with_unit(name, column, [] if _NO_UNIT.fullmatch(lines) else texts)
            if lines.strip("\n0.,"):
                self._asked.add((name, "unit"))
        is_asked = column.decimal is None and ("." in lines or "," in lines) and any(map(needs_mark, texts))
        if is_asked and self._is_new(name, "decimal"):
            column = column._replace(decimal=self._mark(name, texts), separator=self._table.separator)
        return column

    def _with_unit(self, name: str, column: ColumnSchema, texts: Sequence[str]) -> ColumnSchema:
        parts = (split_unit(text) for text in texts if possible_marks(text))
        units = Counter(unit for digits, unit in parts if unit or read_number(digits, ".") != 0)
        bare = units.pop("", 0)
        for unit, count in units.most_common(1):
            is_usual = count >= bare and (name, "unit") not in self._asked
            if not is_currency(unit) and not (is_usual and self._may_have_unit(name, column, unit)):
                break
            if unit != "%" and not is_currency(unit):
                self._table.notes.append(f"Column {name!r} is read as numbers, in {unit}.")
            return column._replace(unit=unit)
        return column

    def _may_have_unit(self, name: str, column: ColumnSchema, unit: str) -> bool:
        """Return whether the column may be in a unit that is no currency. Earlier bare rows forbid it."""
        inference = self._inference
        if name in inference.declared or inference.columns[name].unit:
            return True
        if name in inference.measured:
            raise DataError(
                f"Column {name!r} is in {unit} in {self._table.title or 'this table'}, and had no unit in "
                f"the rows before. If those were {'fractions' if unit == '%' else f'in {unit} too'}, give "
                f"{column_option('types', name, 'number')}."
            )
        return unit == "%" or column.kind == "number"

    def _mark(self, name: str, texts: Sequence[str]) -> str | None:
        """Return the decimal mark that this column shows; or else those read with it, or its other tables."""
        separator, shared = self._table.separator, self._inference.columns[name]
        if self._options.decimal:
            return self._options.decimal
        # Only beside a euro sign might a file of commas group digits with points.
        if separator == "," and "," not in (joined := "".join(texts)) and "€" not in joined:
            return "."
        if mark := shown_mark(texts):
            if mark == "," and are_choices(texts) and "." in map(shown_mark, self._first_cells):
                self._table.cautions.append(
                    f"Column {name!r} is read with a decimal comma, though others have a point. If its cells "
                    f"are lists, such as ticked boxes, give {column_option('types', name, 'text')}."
                )
            return mark
        numbers = [other for other, kind in self._wanted.items() if kind == "number"]
        beside = {shown_mark(self._first_texts(other)) for other in numbers} - {None}
        marks = chain(
            (shown_mark(run.counts) for run in self._table_texts(name)),
            beside if len(beside) == 1 else [],
            # A file of commas says nothing about the decimal mark in a file of semicolons.
            [shared.decimal] if shared.separator == separator else [],
            (shown_mark(run.counts) for run in self._inference.survey(name) if run.separator == separator),
        )
        return next(filter(None, marks), None) or self._usual_mark(name, texts)

    def _usual_mark(self, name: str, texts: Sequence[str]) -> str | None:
        """Return the separator's usual mark. Unused columns may back it or doubt it, but never change it."""
        separator = self._table.separator
        usual = usual_mark(separator)
        columns = (cells for cells in self._first_cells if not ("," in "".join(cells) and are_choices(cells)))
        if shown := set(map(shown_mark, columns)) - {None}:
            return usual if shown == {usual} else None
        if separator == "," and any("," in text for text in texts):
            self._table.cautions.append(
                f"Column {name!r} has commas in its numbers, read as grouping thousands. {MARK_ADVICE}"
            )
            return usual
        # Beside 908, 1.008 is as likely a thousand.
        numbers = [text for run in self._table_texts(name) for text in run.counts if is_number(text)] or texts
        return usual if usual == "." and all("." in text or not text.strip("0") for text in numbers) else None

    def _number_labels(self, name: str, column: ColumnSchema, texts: Sequence[str]) -> ColumnSchema:
        texts = [text for text in texts if text.lower() not in MISSING_WORDS]
        if column.as_written is None and not _PLAIN_LABELS.fullmatch("\n".join([*texts, ""])):
            every = {text for run in self._inference.survey(name, as_labels=True) for text in run.counts}
            are_codes = are_written_codes({*every, *texts}, self._table.typed)
            # To a fit whose labels are values, $9.90 is one more way to write 9.9.
            if name in self._inference.by_value and all(split_unit(text)[1] for text in texts):
                are_codes = False
            column = column._replace(as_written=are_codes)
        if column.as_written and (self._table.typed or are_choices(texts) or not all(map(is_number, texts))):
            return column
        return self._numbers(name, column, texts)

    def _dates(self, name: str, column: ColumnSchema, texts: Sequence[str]) -> ColumnSchema:
        if plain_iso_days(texts) is not None:
            return column
        dates = _readings(texts, column)
        if any(ONLY not in readings for readings in dates) and self._is_new(name, "date_order"):
            column = column._replace(date_order=self._order(name, dates))
        if any(day.short for readings in dates for day in readings.values()) and self._is_new(name, "years"):
            column = self._with_century(name, column, dates)
        return column

    def _order(self, name: str, dates: list[Mapping[str, Day]]) -> str | None:
        """Return the order of day, month and year that this table shows, or else the column's others."""
        if self._options.day_first is not None:
            return "dmy" if self._options.day_first else "mdy"
        column, dates = self._inference.columns[name], list(dates)
        for runs in (self._table_texts(name), self._inference.survey(name)):
            while len(orders := likely_orders(dates)) > 1 and (run := next(runs, None)):
                dates += _readings(run.counts, column)
            if len(orders) == 1 or column.date_order in orders:
                return orders[0] if len(orders) == 1 else column.date_order
        return None

    def _with_century(self, name: str, column: ColumnSchema, dates: list[Mapping[str, Day]]) -> ColumnSchema:
        """Add the century of its short years, which all the tables and a fit's data decide together."""

        def years_of(dates: Iterable[Mapping[str, Day]]) -> set[int]:
            days = (readings.get(ONLY) or readings.get(column.date_order or "dmy") for readings in dates)
            return {day.year for day in days if day and day.short}

        shared = self._inference.columns[name]
        years = years_of(dates)
        for run in self._inference.survey(name):
            years |= years_of(_readings(run.counts, column))
        earlier = {year % 100 for year in shared.years}
        first_year = self._options.first_year or (likely_first_year(years | earlier) if years else None)
        if first_year is None or not years:
            return column
        full = [full_year(year, first_year) for year in years]
        self._table.notes.append(
            f"Column {name!r} has years of two digits, read as {min(full)} to {max(full)}. For another "
            f"century, give the earliest year that it may hold, as in {option('first-year', 1920)}."
        )
        return column._replace(first_year=first_year, years=(min(full), max(full)))


def _readings(texts: Iterable[str], column: ColumnSchema) -> list[Mapping[str, Day]]:
    days = texts if column.date_format else set(map(without_time, texts))
    return [readings for text in days if (readings := date_readings(text, column.date_format)[0])]
