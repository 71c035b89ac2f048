"""Numbers and booleans as people spell them."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from conjugant.support.arrays import Floats

MARKS = (".", ",")
_SPREADSHEET_ERRORS = "#N/A #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL! #NV #WERT! #ZAHL!"
# Among text these mean missing as programs spell them: Na is sodium, and None may be an answer.
MISSING_LABELS = frozenset(f"NA N/A n/a NaN nan null NULL <NA> NaT . \\N {_SPREADSHEET_ERRORS}".split())
# Among numbers, dates and booleans these mean missing in any letter case.
MISSING_WORDS = frozenset(["", "none", "-nan", "+nan", *map(str.lower, MISSING_LABELS)])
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

_MATCHERS = {mark: (re.compile(PATTERNS[mark]), str.maketrans(mark, ".", GROUPING[mark])) for mark in MARKS}
_UNGROUPED = re.compile(r"[-+]?(?:[0-9]+|(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)e[-+]?[0-9]+|inf|infinity)", re.I)
_PLAIN_FRACTION = re.compile(r"-?[0-9]+[.,][0-9]*[1-9]")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-|[−–](.+)")
_CURRENCY_CODES = (
    "USD EUR GBP JPY CHF CAD AUD NZD CNY RMB HKD SGD INR KRW SEK NOK DKK PLN CZK HUF BRL MXN ZAR"
    " RUB TRY THB IDR ILS AED"
)
_CURRENCY = rf"[A-Z]{{0,2}}[$€£¥₹₩₽₺₪฿₫₦₱]|(?:Rs|Rp|kr)\.?|RM(?!B)|zł|Kč|{'|'.join(_CURRENCY_CODES.split())}"
is_currency = re.compile(_CURRENCY).fullmatch
_WITH_UNIT = re.compile(
    rf"(?P<opening>[-+−–(]?)\s?(?P<before>{_CURRENCY})?\s?"
    rf"(?P<digits>[-+−–(]?[.,]?[0-9](?:[0-9.,{_SPACES}]*[0-9])?\)?)\s?"
    rf"(?P<after>{_CURRENCY}|%|°?[^\W\d_][^\W_]{{0,11}}(?:[/ ][^\W\d]\w{{0,4}})?|°)?(?P<closing>[-)]?)"
)
_CHOICES = re.compile(r"[1-9][0-9]?(?:,[1-9][0-9]?)+")


def usual_mark(separator: str | None) -> str:
    """Return the decimal mark that most files with this separator have."""
    return "," if separator == ";" else "."


def split_unit(text: str) -> tuple[str, str]:
    """Return stripped text without its number's currency, percent sign or unit; and that unit, if any."""
    match = _WITH_UNIT.fullmatch(text)
    if match is None or bool(match["before"]) == bool(match["after"]) or _UNGROUPED.fullmatch(text):
        return text, ""
    return match["opening"] + match["digits"] + match["closing"], match["before"] or match["after"]


def read_number(text: str, mark: str) -> float | None:
    """Return the value of stripped text with no unit, under this decimal mark. None if it has none."""
    if _UNGROUPED.fullmatch(text):
        return float(text.replace(",", "."))
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2] or negative[3])
    matcher, plain = _MATCHERS[mark]
    return float(text.translate(plain)) if matcher.fullmatch(text) else None


def possible_marks(text: str) -> list[str]:
    """Return the decimal marks under which stripped text is a number, whatever its unit."""
    digits, _ = split_unit(text)
    return [mark for mark in MARKS if read_number(digits, mark) is not None]


def needs_mark(text: str) -> bool:
    """Return whether stripped text is a number that cannot be read without knowing the decimal mark."""
    if "." not in text and "," not in text:
        return False
    if _PLAIN_FRACTION.fullmatch(text):
        return True
    digits, _ = split_unit(text)
    return read_number(digits, ".") != read_number(digits, ",")


def is_number(text: str) -> bool:
    """Return whether stripped text is a number, an amount of money or a percentage."""
    if _PLAIN_FRACTION.fullmatch(text):
        return True
    digits, unit = split_unit(text)
    if unit and unit != "%" and not is_currency(unit):
        return False
    return any(read_number(digits, mark) is not None for mark in MARKS)


def are_choices(texts: Iterable[str]) -> bool:
    """Return whether the texts with a comma are ticked boxes, such as 1,3: rising lists, and not halves."""
    lists = [text for text in texts if "," in text]
    if not all(map(_CHOICES.fullmatch, lists)) or all(text.endswith((",5", ",25", ",75")) for text in lists):
        return False
    return all(low < high for text in lists for low, high in pairwise(map(int, text.split(","))))


def plain_numbers(texts: Sequence[str], mark: str | None) -> Floats | None:
    """Return stripped texts as numbers in one step, if each is missing or just digits, signs and `mark`."""
    allowed, lines = f"0123456789+-eE\n{mark or ''}".encode(), "\n".join(texts)
    if "" in texts or "." in texts or lines.encode(errors="replace").translate(None, allowed):
        lines = "\n".join(["nan" if text.lower() in MISSING_WORDS else text for text in texts])
        if lines.encode(errors="replace").translate(None, allowed + b"na"):
            return None
    try:
        return np.array(lines.replace(",", ".").split("\n"), dtype=np.float64).reshape(len(texts))
    except ValueError:
        return None


def number_text(value: float) -> str:
    """Return the canonical label of a number: whole numbers have no decimal point."""
    return str(int(value)) if value.is_integer() and abs(value) < 1e21 else repr(value)


def unambiguous(plain: str) -> str:
    """Return a number that a program spelled with a point, respelled so that no decimal mark can alter it."""
    return plain + EXACT_SUFFIX if "." in plain and "e" not in plain.lower() else plain
