"""From cells as they are stored to the kinds that a model asks for, by the schema and with no guess.

In the schema of one table's column, None is a matter that has not been inferred, and an empty value is one
that the table does not settle.
"""

import re
from collections.abc import Callable, Sequence
from decimal import Context, Decimal
from typing import Literal, TypeAlias

import numpy as np

from conjugant.errors import DataError
from conjugant.support.arrays import Floats
from conjugant.tables.batches import Kind, Labels
from conjugant.tables.options import column_option, option
from conjugant.tables.schema import MARK_NAMES, ORDERS, ColumnSchema
from conjugant.tables.values.dates import ONLY, date_readings, date_text, days_since_1970, plain_iso_days
from conjugant.tables.values.labels import RawColumn, relabel
from conjugant.tables.values.names import tidy
from conjugant.tables.values.numerals import (
    BOOLEANS,
    EXACT_SUFFIX,
    MARKS,
    MISSING_LABELS,
    MISSING_WORDS,
    is_currency,
    is_number,
    needs_mark,
    number_text,
    plain_numbers,
    possible_marks,
    read_number,
    split_unit,
)

Matter: TypeAlias = Literal["decimal", "currency", "unit", "date_order", "first_year", "as_written"]

_NOUNS: dict[Kind, str] = {"number": "a number", "boolean": "true or false", "date": "a date"}
MARK_ADVICE = f"Give the decimal mark, ',' or '.', with {option('decimal', ',')}."
_ORDER_ADVICE = "Give the order with --day-first or --month-first, or cj.read(..., day_first=True) or False."
# A column that is wanted as booleans may spell them so.
_ANSWERS = {"no": 0.0, "n": 0.0, "f": 0.0, "yes": 1.0, "y": 1.0, "t": 1.0}
# The user's own decimal context may round.
_EXACT = Context(prec=28)
_UNSETTLED = "and nothing in the column settles it"
_LONG_WHOLE = re.compile(r"(-?\d{16,})(?:[.,]0*(?:e\+0)?)?")
# Lines that need no tidying.
_TIDY_LINES = re.compile(r"(?:[!-~](?:[ -~]*[!-~])?\n)*+")
# Numbers whose labels are the same as written and by value.
_PLAIN_LABEL = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d*[1-9])?", re.A)


class NotInferredError(Exception):
    """A cell depends on a `matter` that the schema lacks, as 2.7 does after many whole numbers."""

    def __init__(self, matter: Matter) -> None:
        self.matter = matter


class _UnreadableError(Exception):
    """Why a cell has no value: the end of a sentence about it. With no reason, it is just not of its kind."""


def matter_of_unit(unit: str) -> Matter:
    """Return what a cell with this unit depends on. Only a currency may follow bare numbers."""
    return "currency" if is_currency(unit) else "unit"


def as_values(
    raw: RawColumn, name: str, column: ColumnSchema, kind: Kind, place: Callable[[int], str]
) -> Floats:
    """Return the cells (rows,) as numbers, booleans or days. One that contradicts the schema is refused."""
    raw = without_missing(raw, column.missing_text)
    if not isinstance(raw.values, Labels) and (raw.kind == kind or (raw.kind, kind) == ("boolean", "number")):
        return raw.values.astype(np.float64, copy=False)
    labels = raw.labels()
    texts = [level.strip() for level in labels.levels]
    values = plain_iso_days(texts) if kind == "date" and not column.date_format else None
    if kind == "number" and column.allows_bare_numbers:
        values = plain_numbers(texts, column.decimal)
    if values is None:
        values, problems = np.full(len(texts), np.nan), {}
        for code, text in enumerate(texts):
            try:
                values[code] = np.nan if text.lower() in MISSING_WORDS else _value(text, column, kind)
            except _UnreadableError as error:
                problems[code] = str(error)
        if problems and (is_wrong := np.isin(labels.codes, list(problems))).any():
            code = labels.codes[row := int(is_wrong.argmax())]
            raise _refusal(name, texts[code], place(row), kind, problems[code])
    # Again, now that -999.0 has become -999.
    raw = without_missing(RawColumn(kind, np.append(values, np.nan)[labels.codes]), column.missing_text)
    return np.asarray(raw.values)


def _refusal(name: str, text: str, place: str, kind: Kind, problem: str) -> DataError:
    text = text.removesuffix(EXACT_SUFFIX) if len(text) <= 60 else text[:60] + "..."
    advice = f"If it means missing, give {column_option('missing-text', name, text)}."
    if kind == "date":
        advice = f"If it is one, say how dates are spelled, as in {option('date-format', '%Y%m%d')}. {advice}"
    advice += f" If the column holds categories, give {column_option('types', name, 'text')}."
    problem = problem or f"is not {_NOUNS[kind]}. {advice}"
    return DataError(f"Column {name!r} has {text!r} in {place}, which {problem}")


def _value(text: str, column: ColumnSchema, kind: Kind) -> float:
    if kind == "date":
        return _date(text, column)
    if text.lower() in BOOLEANS and "boolean" in (kind, column.kind):
        return BOOLEANS[text.lower()]
    if kind == "number":
        return _number(text, column)
    if text.lower() in _ANSWERS:
        return _ANSWERS[text.lower()]
    if (value := read_number(text, ".")) is None or value not in (0, 1):
        raise _UnreadableError
    return value


def _number(text: str, column: ColumnSchema) -> float:
    # One odd cell may stand among very many of these.
    if text.isdigit() and text.isascii() and column.allows_bare_numbers:
        return float(text)
    digits, unit = split_unit(text)
    value = read_number(digits, column.decimal or ".")
    if not possible_marks(text):
        raise _UnreadableError
    if unit and column.unit is None:
        raise NotInferredError(matter_of_unit(unit))
    if unit and not column.unit:
        raise _UnreadableError
    if unit != (column.unit or "") and (unit or (value != 0 and not column.allows_bare_numbers)):
        raise _UnreadableError(
            f"is not in {column.unit}, as other cells are. Put them all in one unit, or read the column as "
            "categories with --types or types=."
        )
    if not column.decimal and needs_mark(text):
        if column.decimal is None:
            raise NotInferredError("decimal")
        raise _UnreadableError(f"could have {' or '.join(MARK_NAMES.values())}, {_UNSETTLED}. {MARK_ADVICE}")
    if value is None:
        raise _UnreadableError(
            f"does not fit a column read with {MARK_NAMES[column.decimal or '.']}. {MARK_ADVICE}"
        )
    # By the exponent, so that 23.9% is the float 0.239.
    return float(Decimal(repr(value)).scaleb(-2, _EXACT)) if unit == "%" else value


def _date(text: str, column: ColumnSchema) -> float:
    readings, ticks = date_readings(text, column.date_format)
    if not readings:
        raise _UnreadableError
    if column.date_order is None and ONLY not in readings:
        raise NotInferredError("date_order")
    if not column.date_order and len(set(readings.values())) > 1:
        advice = _ORDER_ADVICE
        if "ymd" in readings:
            year_first = re.sub(r"^\d+(\D+)\d+(\D+)\d+", r"%y\1%m\2%d", text.split()[0])
            advice += f" For the year first, give {option('date-format', year_first)}."
        raise _UnreadableError(
            f"could have {' or '.join(map(ORDERS.__getitem__, readings))}, {_UNSETTLED}. {advice}"
        )
    day = readings.get(ONLY) or readings.get(column.date_order or next(iter(readings)))
    if day is None:
        raise _UnreadableError(
            f"does not fit a column read with {ORDERS[str(column.date_order)]}. {_ORDER_ADVICE}"
        )
    if day.short and not column.first_year:
        if column.first_year is None:
            raise NotInferredError("first_year")
        raise _UnreadableError(
            f"could lie in either of two centuries, {_UNSETTLED}. Give the earliest year that the column may "
            f"hold, as in {option('first-year', 1920)}."
        )
    if (days := days_since_1970(day, ticks, column.first_year or 2000)) is None:
        raise _UnreadableError
    return days


def without_missing(raw: RawColumn, missing_text: Sequence[str]) -> RawColumn:
    """Return the cells, with those that spell a `missing_text`, or equal it as a number, made missing."""
    if not missing_text:
        return raw
    kind, values = raw
    if isinstance(values, Labels):
        names = ["" if level.strip() in missing_text else level for level in values.levels]
        return RawColumn(kind, relabel(values.codes, names, values.declared))
    if kind == "date":
        codes = [days_since_1970(day) for text in missing_text for day in date_readings(text)[0].values()]
    else:
        codes = list(map(_missing_number, missing_text))
    if kind != "boolean" and (codes := [code for code in codes if code is not None]):
        is_missing = np.isin(values, np.array(codes, np.result_type(values, 0.0)))
        return RawColumn(kind, np.where(is_missing, np.nan, values))
    return raw


def _missing_number(text: str) -> float | None:
    return read_number(text, "." if "." in text else ",")


def needs_spelling(missing_text: str) -> bool:
    """Return whether a cell with this text is no longer known once it is a number, as 9,999 and 99% are."""
    digits, _ = split_unit(missing_text)
    return any(read_number(digits, mark) not in (None, _missing_number(missing_text)) for mark in MARKS)


def as_labels(raw: RawColumn, column: ColumnSchema, is_known: Callable[[str], bool]) -> Labels:
    """Return the cells as labels. Text is as it was written, and a value has one label however it is spelled.

    A word such as NA is missing, unless the column has it for a level or it `is_known` as one.
    """
    raw = without_missing(raw, column.missing_text)
    labels, is_declared = raw.labels(), raw.kind == "text"
    is_text, lines = is_declared or column.kind in ("text", None), "\n".join([*labels.levels, ""])
    is_tidy = is_text and EXACT_SUFFIX not in lines and _TIDY_LINES.fullmatch(lines)
    if labels is not raw.values or (is_tidy and MISSING_LABELS.isdisjoint(labels.levels)):
        return labels
    names = [
        _label(text, column, is_text, is_declared or is_known(text)) for text in map(tidy, labels.levels)
    ]
    names = ["" if name in column.missing_text else name for name in names]
    return relabel(labels.codes, names, labels.declared)


def _label(text: str, column: ColumnSchema, is_text: bool, is_level: bool) -> str:
    means_missing = text in MISSING_LABELS if is_text else text.lower() in MISSING_WORDS
    if means_missing and not is_level and text not in column.level_words:
        return ""
    is_numeral = column.kind == "number" and not is_text
    if is_numeral and column.as_written is None and not _PLAIN_LABEL.fullmatch(text):
        raise NotInferredError("as_written")
    is_stored_number = text.endswith(EXACT_SUFFIX) and is_number(text)
    if not is_stored_number and (is_text or (is_numeral and column.as_written)):
        return text if is_text or text.isdigit() or not is_number(text) else _written_number(text, column)
    if whole := _LONG_WHOLE.fullmatch(text):
        return whole[1]
    if is_stored_number and column.kind != "boolean":
        return number_text(float(text))
    try:
        value = _value(text, column, column.kind or "number")
    except _UnreadableError:
        return text
    if column.kind == "date":
        is_period = any(day.period for day in date_readings(text, column.date_format)[0].values())
        return text if is_period else date_text(value)
    return str(bool(value)) if column.kind == "boolean" else number_text(value)


def _written_number(text: str, column: ColumnSchema) -> str:
    """Return the label of a number that keeps its spelling, but for a decimal comma."""
    # Its unit stays in the label, and is inferred so that a table in another is refused.
    if column.unit is None and (unit := split_unit(text)[1]):
        raise NotInferredError(matter_of_unit(unit))
    if column.decimal is None and "," in text:
        raise NotInferredError("decimal")
    return text.replace(",", ".") if column.decimal == "," else text
