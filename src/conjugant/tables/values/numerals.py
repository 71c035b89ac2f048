"""Numbers and booleans as people spell them."""

import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from conjugant.arrays import Floats

# What a text means under each of two conventions, or None where it means nothing under one.
Readings: TypeAlias = tuple[float | None, float | None]

MARKS = (".", ",")
MISSING_WORDS = frozenset(
    ["", "na", "n/a", "nan", "-nan", "+nan", "null", "none", "#n/a", "<na>", "nat", ".", "\\n"]
)
# A number with an exponent has no grouped digits, so this makes it mean the same under either mark.
EXACT_SUFFIX = "e+0"
BOOLEANS = {"false": 0.0, "true": 1.0}

_SPACES = " '’\u00a0\u202f\u2009"
GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}


def _pattern(mark: str) -> str:
    # Groups of two digits before the last three are how India writes lakhs and crores.
    lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}(?:[{GROUPING[mark]}][0-9]{{3}})+{lakhs}"
    return f"[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"


# Written so that both Python and polars can match them.
PATTERNS = {mark: _pattern(mark) for mark in MARKS}

_MATCHERS = [(re.compile(PATTERNS[mark]), str.maketrans(mark, ".", GROUPING[mark])) for mark in MARKS]
_UNGROUPED = re.compile(r"[-+]?(?:[0-9]+|(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)e[-+]?[0-9]+|inf|infinity)", re.I)
CURRENCY = r"\s?[$€£¥₹]\s?"
_CURRENCY = re.compile(CURRENCY)
_POINTED = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|[−–](.+)")


def number_readings(text: str) -> Readings:
    """The value of stripped `text` if the decimal mark is a point, and if it is a comma."""
    if _POINTED.fullmatch(text):
        return float(text), None
    if _UNGROUPED.fullmatch(text):
        value = float(text.replace(",", "."))
        return value, value
    text = _CURRENCY.sub("", text, count=1)
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2] or negative[3])
    point, comma = (
        float(text.translate(plain)) if matcher.fullmatch(text) else None for matcher, plain in _MATCHERS
    )
    return point, comma


def plain_numbers(texts: Sequence[str], mark: str | None) -> Floats | None:
    """Stripped texts as numbers in one step, if all are missing or have only digits, signs and the `mark`."""
    allowed, lines = f"0123456789+-eE\n{mark or ''}".encode(), "\n".join(texts)
    if "" in texts or "." in texts or lines.encode(errors="replace").translate(None, allowed):
        lines = "\n".join(["nan" if text.lower() in MISSING_WORDS else text for text in texts])
        if lines.encode(errors="replace").translate(None, allowed + b"na"):
            return None
    try:
        return np.array(lines.replace(",", ".").split("\n"), dtype=np.float64).reshape(len(texts))
    except ValueError:
        return None


def boolean_readings(text: str) -> Readings:
    """0 or 1 for a spelling of false or true, which needs no convention."""
    value = BOOLEANS.get(text.lower(), number_readings(text)[0])
    return (value, value) if value in (0, 1) else (None, None)


def is_number(text: str) -> bool:
    """Whether stripped `text` is a number under either decimal mark."""
    return number_readings(text) != (None, None)


def number_text(value: float) -> str:
    """The canonical label of a number: whole numbers have no decimal point."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e21 else repr(value)


def unambiguous(plain: str) -> str:
    """A number that a program spelled with a point, respelled so that no decimal mark can alter it."""
    return plain + EXACT_SUFFIX if "." in plain and "e" not in plain.lower() else plain
