"""What a column holds, judged from its cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from conjugant.tables.table import Cells, Kind, Labels, Table
from conjugant.tables.values.dates import date_readings
from conjugant.tables.values.labels import level_counts, relabel
from conjugant.tables.values.numerals import (
    BOOLEANS,
    MISSING_WORDS,
    is_number,
    number_readings,
    plain_numbers,
)

_ENOUGH_LEVELS = 200
# More distinct values than this are measurements, where fewer could be the codes of a factor.
_FEW_CODES = 12
_DIGIT = re.compile(r"\d")
_WHOLE = re.compile(r"-?\d+")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(?: ?[%°]\w?| [^\d\s]{1,4})|[-+]?\d+[.,]\d+[^\d\s]{1,4}")
_SPECIAL = "|".join(map(re.escape, sorted({*MISSING_WORDS, *BOOLEANS, "inf", "infinity"})))
# Text that is its own label: it starts with a letter, needs no tidying, and is not a date such as May 5 2024.
_WORD = rf"(?!(?:{_SPECIAL})$|[a-z]{{3,9}}\.?[- /]\d\w*,?[- /]\d)[a-z][ -~]*(?<! )"
_is_word = re.compile(_WORD, re.I | re.A).fullmatch
is_own_label = re.compile(rf"\d+|{_WORD}", re.I | re.A).fullmatch


def text_kind(text: str) -> Kind:
    """What one stripped cell is."""
    if _is_word(text):
        return "text"
    if text.lower() in BOOLEANS:
        return "boolean"
    if (not _DIGIT.search(text) or text.isidentifier()) and "inf" not in text.lower():
        return "text"
    if is_number(text):
        return "number"
    return "text" if date_readings(text) == (None, None) else "date"


def only_words(texts: Iterable[str]) -> bool:
    """Whether some are not missing, and all of those are text that starts with a letter."""
    present = [stripped for text in texts if (stripped := text.strip()).lower() not in MISSING_WORDS]
    return bool(present) and all(text[0].isalpha() and text_kind(text) == "text" for text in present)


def _judge(seen: Counter[str], typed: bool, share_distinct: float) -> Kind:
    texts: dict[Kind, list[str]] = {"text": [], "number": [], "date": [], "boolean": []}
    for text in seen:
        texts[text_kind(text)].append(text)
    cells = {kind: sum(seen[text] for text in found) for kind, found in texts.items()}
    numbers, words = texts["number"], texts["text"]
    # "12.5 kg" is a measurement to be refused, and not one of thousands of levels.
    if sum(bool(_WITH_UNIT.fullmatch(word)) for word in words) > max(_FEW_CODES, len(seen) / 2):
        return "number"
    if len(numbers) > _FEW_CODES * max(len(seen) - len(numbers), 1):
        cells["number"] = seen.total() + 1  # One word may fill most cells: "not measured".
    kind = max(cells, key=cells.__getitem__)
    others = sum(cells.values()) - cells[kind]
    often = others > max(1, seen.total() / 20)
    if kind == "boolean" and often:
        return "text"
    if kind == "number" and all(map(_WHOLE.fullmatch, numbers)):
        if often and len(numbers) <= _FEW_CODES:
            return "text"  # 1, 2, 3+
        if typed and not others and _are_codes(numbers, share_distinct):
            return "text"
    return kind


def _are_codes(numbers: list[str], share_distinct: float) -> bool:
    """Whether whole numbers that are stored as text look more like names than like measurements."""
    if any(number[0] == "0" and len(number) > 1 for number in numbers):
        return True
    # Values that mostly occur once would be of no use as levels.
    return len(numbers) <= 5 or share_distinct <= 0.5 or max(map(len, numbers)) <= 2


def _stride(labels: Labels) -> int:
    return -(-len(labels.levels) // _ENOUGH_LEVELS)


def _are_plain_numbers(texts: Sequence[str]) -> bool:
    numbers = plain_numbers(texts, ".")
    return numbers is not None and int(np.count_nonzero(numbers == numbers)) > _FEW_CODES


def _sample(labels: Labels) -> Counter[str]:
    """Some of the texts that are not missing, with how many cells have each."""
    texts = [level.strip() for level in labels.levels]
    picked = range(0, len(texts), _stride(labels))
    present = [at for at in picked if texts[at].lower() not in MISSING_WORDS]
    # One stray word among whole numbers must not slip between the levels picked.
    strays = (at for at, text in enumerate(texts) if not text.isdigit() and text.lower() not in MISSING_WORDS)
    counts = level_counts(labels)
    return +Counter({texts[at]: int(counts[at]) for at in [*present, *islice(strays, 1)]})


def blanked(cells: Cells, words: frozenset[str]) -> Cells:
    """The cells, with those that spell one of `words`, or equal it as a number, made missing."""
    if not words:
        return cells
    kind, values = cells
    if isinstance(values, Labels):
        names = ["" if level.strip() in words else level for level in values.levels]
        return Cells(kind, relabel(values.codes, names, values.declared))
    codes = [number for word in words if (number := number_readings(word)[0]) is not None]
    if codes and kind == "number" and not isinstance(values, Labels):
        return Cells(kind, np.where(np.isin(values, codes), np.nan, values))
    return cells


def column_kind(table: Table, position: int) -> Kind | None:
    """The kind of most cells, so that a stray word does not make numbers text. None if all are missing.

    In a `typed` table, whole numbers that are stored as text and repeat often are codes.
    """
    seen: Counter[str] = Counter()
    share_distinct, typed = 0.0, table.typed
    samples = (blanked(cells, table.missing_words) for cells in table.samples(position))
    for number, (kind, values) in enumerate(samples):
        if not isinstance(values, Labels):
            # Floats that are all NaN are how pandas stores an empty column of any kind.
            if len(values) and (kind != "number" or values[0] == values[0] or not np.isnan(values).all()):
                return kind
        elif kind != "text" or values.declared:
            return kind
        elif values.levels:
            # A run of one word, such as "pending", may yet give way to numbers.
            last = typed or number > 0
            picked = values.levels[:: _stride(values)]
            if not seen and (last or len(picked) > 2) and all(map(_is_word, picked)):
                return "text"
            if not seen and not typed and _are_plain_numbers(picked):
                return "number"
            share_distinct = len(values.levels) / max(len(values.codes), 1)
            seen += _sample(values)
            if seen and (last or len(seen) > 2):
                break
    return _judge(seen, typed, share_distinct) if seen else None
