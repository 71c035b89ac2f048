"""What was decided about a table and each of its columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, get_args

from conjugant.errors import DataError, MergeError, printable, unknown_name
from conjugant.tables.batches import Kind
from conjugant.tables.options import NO_OPTIONS, ReadOptions, column_option
from conjugant.tables.values.names import name_key
from conjugant.tables.values.numerals import MARKS, is_currency

ORDERS = {"mdy": "the month first", "dmy": "the day first", "ymd": "the year first"}
MARK_NAMES = {".": "a decimal point", ",": "a decimal comma"}


class ColumnSchema(NamedTuple):
    """How to read a column's cells. None stands for a matter that no cell has raised or settled.

    Numbers have a `decimal` mark, which was seen in a file with this `separator`, and a `unit` such as $.
    Dates have a `date_order` or a `date_format`; years of two digits lie in the hundred from `first_year`,
    and those read so far span `years`. Cells that spell a `missing_text` are missing. As labels, numbers may
    be kept `as_written`, and the `level_words` are levels though they usually mean missing. A column with
    an `exact_name` had a neighbour whose name differs only in letter case.
    """

    kind: Kind | None = None
    decimal: str | None = None
    separator: str | None = None
    unit: str | None = None
    date_order: str | None = None
    date_format: str | None = None
    first_year: int | None = None
    years: tuple[int, ...] = ()
    missing_text: tuple[str, ...] = ()
    as_written: bool | None = None
    level_words: tuple[str, ...] = ()
    exact_name: bool = False

    def merge(self, later: "ColumnSchema", name: str) -> "ColumnSchema":
        """Return both, with the `later` where they differ. Amounts in different units are refused."""
        if later == self:
            return self
        if self.unit and later.unit and self.unit != later.unit:
            raise MergeError(
                f"Column {name!r} is in {self.unit} in some rows, and in {later.unit} in others."
            )
        pairs = zip(self, later, strict=True)
        merged = ColumnSchema._make(old if new in (None, ()) else new for old, new in pairs)
        years = self.years + later.years
        return merged._replace(
            kind=self.kind or later.kind,
            years=(min(years), max(years)) if years else (),
            as_written=self.as_written or merged.as_written,
            missing_text=later.missing_text,
        )

    def remarks(self) -> list[str]:
        """Return what is worth saying of the spelling, in words."""
        remarks = [MARK_NAMES[self.decimal]] if self.decimal else []
        if self.unit:
            remarks.append("percentages as fractions" if self.unit == "%" else f"in {self.unit}")
        if self.date_format or self.date_order:
            remarks.append(self.date_format or ORDERS[str(self.date_order)])
        if self.years:
            remarks.append(f"years {self.years[0]} to {self.years[-1]}")
        remarks += [f"{text} is missing" for text in self.missing_text]
        if "NA" in self.level_words:
            remarks.append("NA is a level")
        return remarks

    @property
    def allows_bare_numbers(self) -> bool:
        """Whether a number may lack the unit. Beside 5% or 5k, a bare 5 could mean either of two things."""
        return not self.unit or bool(is_currency(self.unit))


class ColumnContent(NamedTuple):
    """What a column was found to hold: how many cells are `missing`, an `example`, and why it is refused."""

    missing: int | None
    example: str
    problem: str = ""


@dataclass(frozen=True, repr=False)
class Schema(Mapping[str, ColumnSchema]):
    """How some data are read: the `options` given, and each column's `ColumnSchema` by its name.

    One from `cj.read(...).schema` also has the table's `location`, its `rows`, each column's `contents` and
    the reader's `notes`. A fit keeps none of those.
    """

    options: ReadOptions = NO_OPTIONS
    columns: Mapping[str, ColumnSchema] = field(default_factory=dict)
    location: Mapping[str, Any] = field(default_factory=dict, compare=False)
    rows: int | None = field(default=None, compare=False)
    contents: Mapping[str, ColumnContent] = field(default_factory=dict, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __getitem__(self, name: str) -> ColumnSchema:
        if name not in self.columns:
            raise KeyError(unknown_name("column", str(name), self.columns))
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def kinds(self) -> dict[str, Kind]:
        """What each column holds. One with nothing in it counts as numbers."""
        return {name: column.kind or "number" for name, column in self.columns.items()}

    @cached_property
    def _by_key(self) -> dict[str, ColumnSchema]:
        return {name_key(name): column for name, column in self.columns.items() if not column.exact_name}

    def find(self, name: str) -> ColumnSchema | None:
        """Return the column of this name, however its words are joined."""
        return (self.columns.get(name) or self._by_key.get(name_key(name))) if self.columns else None

    def merge(self, later: "Schema") -> "Schema":
        """Return the schema of both sets of rows, with the `later` where they differ."""
        if self is NO_SCHEMA or later is NO_SCHEMA:
            return later if self is NO_SCHEMA else self
        columns = dict(self.columns)
        for name, column in later.columns.items():
            columns[name] = columns.get(name, column).merge(column, name)
        if later.options == self.options:
            return Schema(self.options, columns)
        options = self.options.remembered | later.options.remembered
        first, second = self.options.where, later.options.where
        if first and second and second != first:
            options["where"] = first if f"({second})" in first.split(" or ") else _either(first, second)
        return Schema(ReadOptions(**options), columns)

    def of_both_fits(self, other: "Schema") -> "Schema":
        """Return the schema of two fits that were read apart. Where one took every row, so does the pair."""
        declared = {name_key(name) for name, _ in (self.options.types or ()) + (other.options.types or ())}
        for name in self.keys() & other.keys():
            units = {self[name].unit, other[name].unit}
            if units == {"%", None} and name_key(name) not in declared:
                raise MergeError(
                    f"Column {name!r} is in percentages in one fit, and has no unit in the other. If that "
                    f"one's are fractions, fit it with {column_option('types', name, 'number')}."
                )
        both = self.merge(other)
        if both.options.where and not (self.options.where and other.options.where):
            return replace(both, options=replace(both.options, where=None))
        return both

    def to_record(self) -> dict[str, Any]:
        """Return what a fit keeps, as plain data."""
        defaults = ColumnSchema._field_defaults
        columns = {
            name: {key: value for key, value in column._asdict().items() if value != defaults[key]}
            for name, column in self.columns.items()
        }
        return {"options": self.options.remembered, "columns": columns}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return the schema that `to_record` stored. Its options are checked as a user's are."""
        options = dict(record["options"])
        for name, value in options.items():
            if isinstance(value, list):
                options[name] = tuple((str(column), str(setting)) for column, setting in value)
        columns = {name: _column_from(fields) for name, fields in record["columns"].items()}
        return cls(ReadOptions(**ReadOptions(**options).remembered), columns)

    def to_dict(self) -> dict[str, Any]:
        """Return all that is printed, as plain data."""
        columns = [
            {"name": name, **column._asdict(), "kind": column.kind or "number"}
            | (self.contents[name]._asdict() if self.contents else {})
            for name, column in self.columns.items()
        ]
        return {**self.location, "rows": self.rows, "columns": columns, "notes": list(self.notes)}

    def __repr__(self) -> str:
        table = [["column", "kind", *(["missing", "example"] if self.contents else []), "read as"]]
        remarks = []
        for name, column in self.columns.items():
            row = [name, column.kind or "empty"]
            if content := self.contents.get(name):
                row += ["" if content.missing is None else f"{content.missing:,}", content.example]
                remarks += [f"Refused if used: {content.problem}"] if content.problem else []
            table.append([*map(printable, row), printable("; ".join(column.remarks()))])
        widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
        facts = [
            f"{name.replace('_', ' ').capitalize()}: {value}"
            for name, value in {**self.options.remembered, **self.location, "rows": self.rows}.items()
            if value is not None and not isinstance(value, tuple)
        ]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        parts = facts, rows, remarks + [f"Note: {note}" for note in self.notes]
        return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


NO_SCHEMA = Schema()


def _either(first: str, second: str) -> str:
    """Return a condition that holds where either does. A chain of them stays flat."""
    return f"{first if first.startswith('(') and first.endswith(')') else f'({first})'} or ({second})"


def _column_from(fields: Mapping[str, Any]) -> ColumnSchema:
    values: Any = {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
    column = ColumnSchema(**values)
    years = (*column.years, column.first_year or 1)
    texts = (*column.missing_text, *column.level_words, column.unit or "", column.date_format or "")
    if (
        column.kind not in (None, *get_args(Kind))
        or column.decimal not in (None, *MARKS)
        or column.date_order not in (None, *ORDERS)
        or not all(isinstance(text, str) for text in texts)
        or not all(isinstance(year, int) and 0 < year < 10_000 for year in years)
    ):
        raise DataError("A column's schema is not one that can be read.")
    return column
