"""How one table spells its numbers and dates.

Each matter is inferred once, from the top of the table and never from a batch, so the answer is the same
whenever it is asked for. One that no cell depends on is never inferred, which spares a pass over the table.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse
from typing import Any

from conjugant.errors import DataError
from conjugant.tables.batches import Kind, Labels
from conjugant.tables.conversion import MARK_ADVICE, Matter, matter_of_unit, needs_spelling
from conjugant.tables.inference import SchemaInference, as_text, cells_in, present_texts
from conjugant.tables.options import column_option, option
from conjugant.tables.table import Table, sample_rows
from conjugant.tables.values.clues import likely_first_year, likely_orders, shown_mark
from conjugant.tables.values.dates import ONLY, Day, date_readings, full_year, without_time
from conjugant.tables.values.kinds import are_written_codes
from conjugant.tables.values.labels import RawColumn, relabel
from conjugant.tables.values.numerals import (
    are_choices,
    is_currency,
    is_number,
    needs_mark,
    possible_marks,
    split_unit,
    usual_mark,
)

_BARE = re.compile(r"[-+.,\d\seE]*+", re.A)


class Spelling:
    """The schema of the wanted `columns` in one table, which may spell them otherwise than the next.

    `marks` are those of its numbers. A format is given this very mapping, and so learns of a later one.
    """

    def __init__(self, inference: SchemaInference, table: Table, wanted: Mapping[str, Kind]) -> None:
        self._inference, self._table, self._wanted, self._options = inference, table, wanted, table.options
        self._first_cells = list(zip(*table.first_rows, strict=True))
        self.columns = {
            name: inference.column(name)._replace(decimal=None, date_order=None, unit=None, first_year=None)
            for name in wanted
        }
        self.marks: dict[int, tuple[str | None, str | None]] = {}
        for name in (name for name, kind in wanted.items() if kind == "number"):
            if not table.typed:
                self._infer_from_first_rows(name)
            elif name in inference.coded:
                table.notes.append(
                    f"Column {name!r} has numbers stored as text, which are read as numbers. If they are "
                    f"categories, give {column_option('types', name, 'text')}."
                )

    def _infer_from_first_rows(self, name: str) -> None:
        """Infer what a format must know to parse a column's numbers by itself."""
        texts = self._first_texts(name)
        if any(_units(texts)) and (unit := next(filter(None, next(self._unit_runs(name), ())), "")):
            self.infer(name, matter_of_unit(unit))
        if _need_mark(texts):
            self.infer(name, "decimal")
        self._publish_marks(name)

    def _publish_marks(self, name: str) -> None:
        column = self.columns[name]
        if self._wanted[name] == "number" and not any(map(needs_spelling, column.missing_text)):
            self.marks[self._table.position(name)] = column.decimal, column.unit

    def infer(self, name: str, matter: Matter) -> None:
        """Add a matter to a column's schema here, and to that of all the tables if this one settles it."""
        fields: dict[str, Any]
        match matter:
            case "decimal" | "currency" | "unit" if self._are_kept_as_text(name):
                fields = {"decimal": "", "unit": ""}
            case "decimal":
                mark = self._mark(name)
                fields = {"decimal": mark, "separator": self._table.separator} if mark else {"decimal": ""}
            case "currency" | "unit":
                fields = {"unit": self._currency(name) if matter == "currency" else self._unit(name)}
            case "date_order":
                fields = {"date_order": self._order(name) or ""}
            case "first_year":
                fields = self._century(name)
            case "as_written":
                fields = {"as_written": self._are_codes(name)}
        self.columns[name] = column = self.columns[name]._replace(**fields)
        self._publish_marks(name)
        shared = self._inference.columns[name]
        if shared.unit and column.unit and shared.unit != column.unit:
            raise DataError(
                f"Column {name!r} is in {column.unit} in {self._table.title or 'this table'}, and in "
                f"{shared.unit} in the rows before. Put them all in one unit."
            )
        if matter == "as_written" or any(fields.values()):
            self._inference.columns[name] = shared.merge(shared._replace(**fields), name)

    def _first_texts(self, name: str) -> Sequence[str]:
        cells = self._first_cells[self._table.position(name)] if self._first_cells else ()
        missing = self.columns[name].missing_text
        return [text for text in cells if text not in missing] if missing else cells

    def _runs(self, name: str, without_whole: bool = False) -> Iterator[Mapping[str, int]]:
        """Yield the counts of a column's texts in this table, in runs of rows from the top.

        Whole numbers may be very many, so a caller that they would tell nothing asks for runs without them.
        """
        column = self.columns[name]
        for raw in cells_in(self._table, name):
            if isinstance(labels := (as_text(raw) if column.date_format else raw).values, Labels):
                if without_whole:
                    labels = relabel(labels.codes, ["" if text.isdigit() else text for text in labels.levels])
                yield present_texts(RawColumn(None, labels), column.missing_text)

    def _are_kept_as_text(self, name: str) -> bool:
        """Return whether the column's labels are codes, and not amounts that have a mark and a unit."""
        if self._wanted[name] != "text" or not self.columns[name].as_written:
            return False
        codes = {text for run in self._runs(name, without_whole=True) for text in run}
        has_lists = any("," in code for code in codes) and are_choices(codes)
        return self._table.typed or has_lists or not all(map(is_number, codes))

    def _unit_runs(self, name: str, without_whole: bool = False) -> Iterator[Counter[str]]:
        """Return the units in each run. Rows that `where` leaves out may have another than the rest."""
        first = [self._first_texts(name)] if self._first_cells and not self._options.where else []
        return map(_units, chain(first, self._runs(name, without_whole)))

    def _currency(self, name: str) -> str:
        """Return the first currency in the column. Bare amounts may stand beside it."""
        units = (unit for run in self._unit_runs(name, without_whole=True) for unit, _ in run.most_common())
        return next(filter(is_currency, units), "")

    def _unit(self, name: str) -> str:
        """Return the unit of the first numbers, unless bare ones or earlier tables make it a stray."""
        runs = ((number, units) for number, units in enumerate(self._unit_runs(name)) if units)
        number, units = next(runs, (0, Counter({"": 1})))
        bare = units.pop("", 0)
        unit, count = max(units.items(), key=lambda pair: pair[1], default=("", 0))
        if not unit or is_currency(unit):
            return unit
        # Past the first rows, a bare number may have been read already.
        if bare > (0 if number else count) or not self._may_have_unit(name, unit):
            return ""
        if unit != "%":
            self._table.notes.append(f"Column {name!r} is read as numbers, in {unit}.")
        return unit

    def _may_have_unit(self, name: str, unit: str) -> bool:
        inference = self._inference
        if name in inference.declared or inference.columns[name].unit:
            return True
        if name in inference.measured:
            raise DataError(
                f"Column {name!r} is in {unit} in {self._table.title or 'this table'}, and had no unit in "
                f"the rows before. If those were {'fractions' if unit == '%' else f'in {unit} too'}, give "
                f"{column_option('types', name, 'number')}."
            )
        return unit == "%" or self.columns[name].kind == "number"

    def _mark(self, name: str) -> str | None:
        """Return the decimal mark that this column shows; or else those read with it, or its other tables."""
        separator, shared = self._table.separator, self._inference.columns[name]
        if self._options.decimal:
            return self._options.decimal
        first = self._first_texts(name)
        # Rows that `where` leaves out may be in another currency, which is written with another mark.
        first = () if self._options.where and any(_units(first)) else first
        texts = next(filter(_need_mark, chain([first], self._runs(name, without_whole=True))), ())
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
            map(shown_mark, self._runs(name, without_whole=True)),
            beside if len(beside) == 1 else [],
            # A file of commas says nothing about the decimal mark in a file of semicolons.
            [shared.decimal] if shared.separator == separator else [],
            (shown_mark(run.counts) for run in self._inference.survey(name) if run.separator == separator),
        )
        return next(filter(None, marks), None) or self._usual_mark(name, texts)

    def _usual_mark(self, name: str, texts: Collection[str]) -> str | None:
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
        numbers = [text for run in self._runs(name) for text in run if is_number(text)] or texts
        return usual if usual == "." and all("." in text or not text.strip("0") for text in numbers) else None

    def _are_codes(self, name: str) -> bool:
        texts = {text for run in self._inference.survey(name, as_labels=True) for text in run.counts}
        # To a fit whose labels are values, $9.90 is one more way to write 9.9.
        if name in self._inference.by_value and all(split_unit(text)[1] for text in texts):
            return False
        return are_written_codes(texts, self._table.typed)

    def _readings(self, name: str, texts: Iterable[str]) -> list[Mapping[str, Day]]:
        date_format = self.columns[name].date_format
        days = texts if date_format else dict.fromkeys(map(without_time, texts))
        return [readings for text in days if (readings := date_readings(text, date_format)[0])]

    def _order(self, name: str) -> str | None:
        """Return the order of day, month and year that this table shows, or else the column's others."""
        if self._options.day_first is not None:
            return "dmy" if self._options.day_first else "mdy"
        earlier = self._inference.columns[name].date_order
        orders = likely_orders(dates := self._telling_dates(name, self._runs(name)))
        if orders and not _fitting_all(orders, dates):
            # The dates that contradict it are refused by their lines.
            return earlier if earlier in orders else orders[0]
        if len(orders) > 1 and earlier not in orders:
            dates += self._telling_dates(name, (run.counts for run in self._inference.survey(name)))
            # Tables that contradict each other say nothing of this one.
            orders = _fitting_all(likely_orders(dates), dates)
        return orders[0] if len(orders) == 1 else earlier if earlier in orders else None

    def _telling_dates(self, name: str, runs: Iterable[Mapping[str, int]]) -> list[Mapping[str, Day]]:
        """Return the readings of a sample's dates, and of as many more as it takes to show their order."""
        dates: list[Mapping[str, Day]] = []
        lacking = sample_rows(len(self._table.names))
        for run in runs:
            dates += self._readings(name, run)
            lacking -= sum(run.values())
            if lacking <= 0 and len(likely_orders(dates)) == 1:
                break
        return dates

    def _century(self, name: str) -> dict[str, Any]:
        """Return the `first_year` and span of short `years`, which all tables and a fit's data decide."""
        # A survey leaves out what is stored as numbers or categories.
        own = self._runs(name) if self._table.typed else ()
        runs = chain(own, (run.counts for run in self._inference.survey(name)))
        dates = [readings for run in runs for readings in self._readings(name, run)]
        if self.columns[name].date_order is None and any(ONLY not in readings for readings in dates):
            self.infer(name, "date_order")
        days = (
            readings.get(ONLY) or readings.get(self.columns[name].date_order or "dmy") for readings in dates
        )
        years = {day.year for day in days if day and day.short}
        earlier = {year % 100 for year in self._inference.columns[name].years}
        if not years or not (first_year := self._options.first_year or likely_first_year(years | earlier)):
            return {"first_year": 0}
        full = [full_year(year, first_year) for year in years]
        self._table.notes.append(
            f"Column {name!r} has years of two digits, read as {min(full)} to {max(full)}. For another "
            f"century, give the earliest year that it may hold, as in {option('first-year', 1920)}."
        )
        return {"first_year": first_year, "years": (min(full), max(full))}


def _fitting_all(orders: Iterable[str], dates: Collection[Mapping[str, Day]]) -> list[str]:
    return [order for order in orders if all(order in readings or ONLY in readings for readings in dates)]


def _need_mark(texts: Collection[str]) -> bool:
    joined = "".join(texts)
    return ("." in joined or "," in joined) and any(map(needs_mark, texts))


def _units(texts: Collection[str]) -> Counter[str]:
    """Return how many numbers have each unit. An empty one counts the bare numbers, other than zeros."""
    bare = [text for text in texts if _BARE.fullmatch(text)]
    others = filterfalse(_BARE.fullmatch, texts) if len(bare) < len(texts) else ()
    units = Counter(split_unit(text)[1] for text in others if possible_marks(text))
    return units + Counter({"": sum(bool(text.strip("-+0.,")) for text in bare)})
