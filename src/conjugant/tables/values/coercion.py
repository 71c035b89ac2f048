"""From cells as they are stored to the kinds that a model asks for."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from conjugant.arrays import Floats
from conjugant.errors import DataError
from conjugant.tables.options import option
from conjugant.tables.table import Batch, Cells, Column, Kind, Labels, Table, tidy
from conjugant.tables.values.conventions import READINGS, Conventions, zeros_matter
from conjugant.tables.values.dates import date_text, plain_iso_days
from conjugant.tables.values.kinds import blanked, column_kind, is_own_label, only_words, text_kind
from conjugant.tables.values.labels import number_labels, relabel
from conjugant.tables.values.numerals import BOOLEANS, EXACT_SUFFIX, MISSING_WORDS, number_text, plain_numbers

if TYPE_CHECKING:
    from conjugant.tables.source import Source

_NOUNS: dict[Kind, str] = {"number": "a number", "boolean": "true or false", "date": "a date"}
_CHOICES: dict[Kind, tuple[str, str]] = {
    "number": ("a decimal point", "a decimal comma"),
    "date": ("the month first", "the day first"),
}
_ADVICE: dict[Kind, str] = {
    "number": f"Give the decimal mark, ',' or '.', with {option('decimal', ',')}.",
    "date": "Give the order with --day-first or --month-first, or cj.read(..., day_first=True) or False.",
}
# Numbers whose label is their value. Others keep their spelling, as do 00123 and 12E3, which are identifiers.
_VALUE = re.compile(r"[-+−]?(?!0\d)[\d.,'’\s]+(?:[eE][-+]\d+)?")
_WHOLE = re.compile(r"(-?\d{16,})(?:[.,]0*(?:e\+0)?)?")
_FRACTION = re.compile(r".*[.,](\d*[1-9]0*)")


def is_read_by_value(source: "Source", name: str) -> bool:
    """Whether the label 1.1 may stand for a 1.10 in this column."""
    return zeros_matter(source._first, source.position(name)) is False


class Coercer:
    """Reads one table as batches of the kinds wanted."""

    def __init__(self, table: Table, conventions: Conventions) -> None:
        self._table = table
        self._conventions = conventions
        self._labels: dict[int, dict[str, str]] = {}
        self._kinds: dict[int, Kind | None] = {}

    def batches(self, wanted: Mapping[str, Kind], tallied: bool = False) -> Iterator[Batch]:
        """The table's rows, with columns keyed as in `wanted`."""
        positions = {name: self._table.position(name) for name in wanted}
        numbers = {positions[name] for name, kind in wanted.items() if kind == "number"}
        numbers -= {positions[name] for name, kind in wanted.items() if kind != "number" or self._table.typed}
        marks = {at: self._conventions.known_mark(at) for at in numbers}
        chunks = self._table.tallied_chunks if tallied else self._table.chunks
        for chunk in chunks(sorted(set(positions.values())), marks):
            columns = {
                name: self._column(chunk.columns[at], at, wanted[name], chunk.place)
                for name, at in positions.items()
            }
            # Coercing may have settled a mark, which lets the format parse later chunks itself.
            marks.update({at: self._conventions.known_mark(at) for at in numbers if marks[at] is None})
            yield Batch(columns, chunk.rows, chunk.place, chunk.repeats)

    def _column(self, cells: Cells, position: int, kind: Kind, place: Callable[[int], str]) -> Column:
        if not (words := self._table.missing_words):
            return self._coerce(cells, position, kind, place)
        # Again afterwards, when -999.0 has become -999.
        return blanked(Cells(kind, self._coerce(blanked(cells, words), position, kind, place)), words).values

    def _coerce(self, cells: Cells, position: int, kind: Kind, place: Callable[[int], str]) -> Column:
        stored, values = cells
        if kind == "text":
            if isinstance(values, Labels):
                labels = self._canonical(values, position)
            else:
                labels = number_labels(values, stored)
            if truth := self._conventions.respelled_truth(position, labels.levels):
                return relabel(
                    labels.codes, [truth.get(each, each) for each in labels.levels], labels.declared
                )
            return labels
        if isinstance(values, Labels):
            return self._parse(values, position, kind, place)
        numbers = values.astype(np.float64, copy=False)
        if stored != kind and (stored, kind) != ("boolean", "number"):
            wrong = ~np.isnan(numbers)
            if (stored, kind) == ("number", "boolean"):
                wrong &= (numbers != 0) & (numbers != 1)
            if wrong.any():
                row = int(wrong.argmax())
                (text,) = number_labels(values[row : row + 1], stored).levels
                self._refuse(position, place(row), text, f"is not {_NOUNS[kind]}.")
        return numbers

    def _refuse(self, position: int, place: str, text: str, problem: str) -> NoReturn:
        shown = text.removesuffix(EXACT_SUFFIX) if len(text) <= 60 else text[:60] + "..."
        raise DataError(f"Column {self._table.names[position]!r} has {shown!r} in {place}, which {problem}")

    def _value(self, text: str, position: int, kind: Kind, labels: Labels) -> float | str:
        """What `text`, a stripped level of `labels`, means in this column; or else the problem with it."""
        readings = first, second = READINGS[kind](text)
        if first == second:
            advice = (
                " If the column holds categories, a formula takes it as C(name)." if kind == "number" else ""
            )
            return f"is not {_NOUNS[kind]}.{advice}" if first is None else first
        convention = self._conventions.settle(position, kind, labels.levels)
        if convention is None and kind == "number":
            # With no sign either way, only a file of semicolons is likely to group digits with points.
            if "," not in text and self._table.separator != ";":
                convention = 0
            elif self._table.separator == ",":
                convention = 0
                self._note(
                    position, f"has commas in its numbers, read as grouping thousands. {_ADVICE[kind]}"
                )
        if convention is None:
            either = " or ".join(_CHOICES[kind])
            return f"could have {either}, and nothing in the column settles it. {_ADVICE[kind]}"
        if (value := readings[convention]) is None:
            return f"does not fit a column read with {_CHOICES[kind][convention]}. {_ADVICE[kind]}"
        return value

    def _parse(self, labels: Labels, position: int, kind: Kind, place: Callable[[int], str]) -> Floats:
        texts = [level.strip() for level in labels.levels]
        plain = plain_iso_days(texts) if kind == "date" else None
        if kind == "number":
            plain = plain_numbers(texts, self._conventions.known_mark(position))
        if plain is not None:
            return np.append(plain, np.nan)[labels.codes]
        values = np.full(len(texts) + 1, np.nan)
        problems: dict[int, str] = {}
        for code, text in enumerate(texts):
            if (lower := text.lower()) not in MISSING_WORDS:
                value = self._value(text, position, kind, labels)
                if not isinstance(value, str):
                    values[code] = value
                elif lower in BOOLEANS and self._own_kind(position) == "boolean" and kind == "number":
                    values[code] = BOOLEANS[lower]
                else:
                    problems[code] = value
        if problems and (wrong := np.isin(labels.codes, list(problems))).any():
            row = int(wrong.argmax())
            code = labels.codes[row]
            self._refuse(position, place(row), texts[code], problems[code])
        return values[labels.codes]

    def _canonical(self, labels: Labels, position: int) -> Labels:
        if all(map(is_own_label, labels.levels)):
            return labels
        if self._table.typed and position not in self._labels and only_words(labels.levels):
            self._kinds.setdefault(position, "text")  # This saves reading the first chunk a second time.
        known = self._labels.setdefault(position, {})
        if len(known) > 100_000:
            known.clear()  # Memory must not grow with a column of identifiers.
        for level in labels.levels:
            if level not in known:
                known[level] = self._label(tidy(level), position, labels)
        return relabel(labels.codes, [known[level] for level in labels.levels], labels.declared)

    def _label(self, text: str, position: int, labels: Labels) -> str:
        if not text or text.isdigit() or is_own_label(text):
            return text
        if text.lower() in MISSING_WORDS and not labels.declared:
            if self._own_kind(position) not in ("text", None):
                return ""
            # As words, these are ordinary answers and names.
            if text.lower() != "none" and text not in ("Nan", "Nat"):
                remedy = option("missing-text", text)
                self._note(position, f"has {text!r}, kept as a level. If it means missing, give {remedy}.")
            return text
        kind = text_kind(text)
        if kind == "boolean":
            return text.capitalize()
        if whole := _WHOLE.fullmatch(text):
            return whole[1]
        if kind == "date" or (kind == "number" and _VALUE.fullmatch(text)):
            value = self._value(text, position, kind, labels)
            if not isinstance(value, str):
                return date_text(value) if kind == "date" else self._number_label(text, value, position)
        return text

    def _number_label(self, text: str, value: float, position: int) -> str:
        fraction = text[-1] == "0" and not value.is_integer() and _FRACTION.fullmatch(text)
        if fraction and self._conventions.keeps_zeros(position):
            return f"{Decimal(repr(value)):.{len(fraction[1])}f}"
        return number_text(value)

    def _own_kind(self, position: int) -> Kind | None:
        if position not in self._kinds:
            self._kinds[position] = column_kind(self._table, position)
        return self._kinds[position]

    def _note(self, position: int, sentence: str) -> None:
        note = f"Column {self._table.names[position]!r} {sentence}"
        if note not in self._table.cautions:
            self._table.cautions.append(note)
