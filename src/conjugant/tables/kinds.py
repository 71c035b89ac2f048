"""What a column holds, judged from its cells."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from conjugant.tables.columns import Kind, Labels
from conjugant.tables.dates import date_readings
from conjugant.tables.labels import level_counts
from conjugant.tables.numerals import BOOLEANS, MISSING_WORDS, is_number
from conjugant.tables.table import Cells

_ENOUGH_CELLS = 20
_ENOUGH_LEVELS = 200
# More distinct values than this are measurements, where fewer could be the codes of a factor.
_FEW_CODES = 12
_DIGIT = re.compile(r"\d")
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*(?: ?[%°]\w?| [^\d\s]{1,4})|[-+]?\d+[.,]\d+[^\d\s]{1,4}")


def text_kind(text: str) -> Kind:
    """What one stripped cell is."""
    if text.lower() in BOOLEANS:
        return "boolean"
    if not _DIGIT.search(text) and "inf" not in text.lower():
        return "text"
    if is_number(text):
        return "number"
    return "text" if date_readings(text) == (None, None) else "date"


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
    if kind == "number" and all(number.isdigit() for number in numbers):
        if often and len(numbers) <= _FEW_CODES:
            return "text"  # 1, 2, 3+
        padded = any(number[0] == "0" and len(number) > 1 for number in numbers)
        if typed and not others and (padded or len(numbers) <= 50 or share_distinct <= 0.1):
            return "text"
    return kind


def column_kind(samples: Iterable[Cells], typed: bool) -> Kind | None:
    """The kind of most cells, so that a stray word does not make numbers text. None if all are missing.

    In a `typed` table, digits that are stored as text and repeat often are codes.
    """
    seen: Counter[str] = Counter()
    share_distinct = 0.0
    for kind, values in samples:
        if not isinstance(values, Labels):
            # Floats that are all NaN are how pandas stores an empty column of any kind.
            if len(values) and (kind != "number" or values[0] == values[0] or not np.isnan(values).all()):
                return kind
        elif kind != "text" or values.declared:
            return kind
        elif values.levels:
            share_distinct = len(values.levels) / max(len(values.codes), 1)
            step = -(-len(values.levels) // _ENOUGH_LEVELS)
            texts = [level.strip() for level in values.levels]
            # A stray word must not slip between the levels that are sampled.
            stray = next((at for at, text in enumerate(texts) if not text.isdigit()), 0)
            if all(text[:1].isalpha() and text_kind(text) == "text" for text in texts[::step]):
                counts = np.full(len(texts), _ENOUGH_CELLS)  # Only words: no need to count the rows.
            else:
                counts = level_counts(values)
            for at in {stray, *range(0, len(texts), step)}:
                if counts[at] and texts[at].lower() not in MISSING_WORDS:
                    seen[texts[at]] += int(counts[at])
            if seen.total() >= _ENOUGH_CELLS or (seen and typed):
                break
    return _judge(seen, typed, share_distinct) if seen else None
