"""What a column of text holds, judged from its cells."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

from conjugant.tables.batches import Kind
from conjugant.tables.values.dates import date_readings
from conjugant.tables.values.numerals import (
    BOOLEANS,
    MISSING_WORDS,
    are_choices,
    is_number,
    plain_numbers,
    possible_marks,
    split_unit,
)

# More distinct values than this are measurements, where fewer could be the codes of a factor.
FEW_CODES = 12
# Words in a smaller share of the cells than this are strays, and not levels.
_STRAY_SHARE = 0.05
# Measurements come in few units. With more, the cells are addresses or the like.
_FEW_UNITS = 3
_DIGIT = re.compile(r"\d")
_WHOLE = re.compile(r"-?\d+")
_PADDED = re.compile(r"^0\d+$", re.M)
# Not 00123 or 12E3, which are identifiers, nor $5 or 10%, which name the arms of a test as they stand.
_BARE_NUMBER = re.compile(r"[-+−]?(?!0\d)[\d.,'’\s]+(?:[eE][-+]\d+)?")
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_FRACTION = re.compile(r"[^.]*\.(\d+)")
# Words with no digit, and names such as level7.
_WORDS = re.compile(r"(?:(?!(?i:true|false|inf|infinity)\n)(?:[^\W\d][^\d\n]*+|[a-z_]+(?<!kr)\d+)\n)++")
# A fraction with something after it, such as a flag or an error; or a duration as pandas writes it.
_ANNOTATED = re.compile(r"(?:[A-Z]{1,3} )?-?\d+[.,]\d+(?: ?[^\d.,/:].{0,12})?|-?\d+ days? [\d:.+]+")
_MONTH_AND_NUMBER = re.compile(r"([A-Za-z]{3})-(\d\d)")
# A column with more distinct texts than this is judged by some of them.
_MOST_TEXTS = 300
# What people put where a value is lacking. It may mean zero, so it is never taken for missing.
_PLACEHOLDER = re.compile(r"[\W_]+|n\.? ?[./]?[ad]\.?|k\.a\.|#.*", re.I)
_BOUND = re.compile(r"[<>≤≥~]=? ?[-\d.,]+%?|-?[\d.,]+ ?[*†]+")
_OPEN_CODE = re.compile(r"\d+ ?\+|[<>≤≥]=? ?\d+")
# The countries of ISO 3166, and then continents and sales regions.
_PLACES = re.compile(
    "A[DEFGILMOQRSTUWXZ]|B[ABD-JLMNOQ-TVWYZ]|C[ACDFGHIK-ORU-Z]|D[EJKMOZ]|E[CEGHRST]|F[IJKMOR]"
    "|G[ABD-ILMNP-UWY]|H[KMNRTU]|I[DEL-OQ-T]|J[EMOP]|K[EGHIMNPRWYZ]|L[ABCIKR-VY]|M[AC-HK-Z]|N[CEFGILOPRUZ]"
    "|OM|P[AE-HK-NRSTWY]|QA|R[EOSUW]|S[A-EG-ORSTVXYZ]|T[CDFGHJ-ORTVWZ]|U[AGMSYZ]|V[ACEGINU]|W[FS]|Y[ET]"
    "|Z[AMW]|AN|AP|EL|EU|OC|UK|XK|APAC|ASIA|EMEA|LATAM|MENA|ANZ|ROW"
)
# The codes of countries that are more often those of American states and provinces, or an answer.
_STATES = re.compile("A[LRZ]|C[AO]|DE|GA|I[DLN]|KY|LA|M[ADENOST]|N[CELOU]|P[AER]|S[CDK]|TN|VA")


def text_kind(text: str) -> Kind:
    """Return what one stripped cell is."""
    if text.lower() in BOOLEANS:
        return "boolean"
    if not _DIGIT.search(text) and "inf" not in text.lower():
        return "text"
    if is_number(text):
        return "number"
    return "date" if date_readings(text)[0] else "text"


def is_word(text: str) -> bool:
    """Return whether a stripped cell is text that stands for no value, nor for a missing one."""
    return (
        text.lower() not in MISSING_WORDS and text_kind(text) == "text" and not _PLACEHOLDER.fullmatch(text)
    )


def plain_kind(texts: Collection[str]) -> Kind | None:
    """Return the kind of distinct stripped texts that are all plain words, or all numbers with no frills."""
    if _WORDS.fullmatch("\n".join(texts) + "\n"):
        return "text"
    if plain_numbers(list(texts), ".") is None:
        return None
    lines = "\n".join(texts)
    return "text" if "." not in lines and _PADDED.search(lines) else "number"


def column_kind(cells: Mapping[str, int]) -> Kind:
    """Return the kind of a column with these counts of stripped texts, none of them missing.

    It is the kind of most cells, so that a stray word is refused and does not make numbers a factor.
    """
    if kind := plain_kind(cells):
        return kind
    if len(cells) > _MOST_TEXTS:
        stride = len(cells) // _MOST_TEXTS + 1
        sampled = {text: cells[text] * stride for text in sorted(cells)[::stride]}
        cells = sampled | dict(Counter(cells).most_common(FEW_CODES))
    texts: dict[Kind, list[str]] = {"text": [], "number": [], "date": [], "boolean": []}
    for text in cells:
        texts[text_kind(text)].append(text)
    if texts["boolean"] and {*texts["number"]} <= {"0", "1"}:
        texts["boolean"], texts["number"] = texts["boolean"] + texts["number"], []
    if _are_measurements(texts["text"], cells):
        return "number"
    counts = {kind: sum(map(cells.__getitem__, texts[kind])) for kind in texts if kind != "text"}
    kind = max(counts, key=counts.__getitem__)
    values = set(texts[kind])
    if not values or (kind == "date" and (_are_seasons(values) or _lack_years(values))):
        return "text"
    others = [text for text in cells if text not in values]
    is_coded = kind == "boolean" or _are_codes(values, counts[kind])
    # Beside 0, 1 and 2, >2 is one more code. Beside measurements it is a limit of detection.
    words = [text for text in others if not _PLACEHOLDER.fullmatch(text) or len(values) < 2]
    words = [text for text in words if is_coded or not _BOUND.fullmatch(text)]
    if kind == "number" and (_are_identifiers(values) or (words and are_choices(cells))):
        return "text"
    if is_coded and words and all(map(_OPEN_CODE.fullmatch, words)):
        return "text"
    word_cells = sum(map(cells.__getitem__, words))
    # One word may fill most cells: "not measured".
    if len(values) > FEW_CODES * len(words) and len(words) <= FEW_CODES:
        return kind
    if word_cells >= counts[kind] or (len(words) > FEW_CODES and all(map(_WHOLE.fullmatch, values))):
        return "text"
    return "text" if is_coded and word_cells > max(1, _STRAY_SHARE * sum(cells.values())) else kind


def _are_codes(numbers: Collection[str], cells: int) -> bool:
    """Return whether the distinct numbers of so many cells are few, whole, and small or recurring."""
    if len(numbers) > FEW_CODES or not all(map(_WHOLE.fullmatch, numbers)):
        return False
    return cells >= 2 * len(numbers) or all(abs(int(number[:9])) <= FEW_CODES for number in numbers)


def _lack_years(dates: Collection[str]) -> bool:
    """Return whether they are like Mar-05 and Mar-06, in which the number is a day and not a year."""
    matches = [match for match in map(_MONTH_AND_NUMBER.fullmatch, dates) if match]
    months, numbers = ({match[group] for match in matches} for group in (1, 2))
    return len(numbers) > len(months) and max(numbers) <= "31" and (len(months) < 12 or len(numbers) > 27)


def _are_identifiers(numbers: Collection[str]) -> bool:
    """Return whether the numbers are whole and some start with a zero, or are all bands such as 50-."""
    if all(number.endswith("-") for number in numbers):
        return True
    return all(map(str.isdigit, numbers)) and any(map(_PADDED.match, numbers))


def _are_seasons(dates: Collection[str]) -> bool:
    """Return whether they are all like 2010-11 and 2011-12, which only look like months."""
    seasons = list(map(_SEASON.fullmatch, dates))
    return all(season and int(season[2]) == (int(season[1]) + 1) % 100 for season in seasons)


def _are_measurements(words: Collection[str], cells: Mapping[str, int]) -> bool:
    """Return whether most cells are like 12.5 kg, with too many values to be the doses of a trial."""
    enough = min(FEW_CODES, max(3, sum(cells.values()) / 2))
    if sum(map(bool, map(_ANNOTATED.fullmatch, words))) > max(enough, len(words) / 2):
        return True
    units = {word: unit for word in words if (unit := split_unit(word)[1]) and possible_marks(word)}
    if (
        len(units) <= enough
        or 2 * len(units) < len(words)
        or len(distinct := set(units.values())) > _FEW_UNITS
    ):
        return False
    if not all(re.fullmatch(r"\d+[^\W\d]+", word) for word in units):
        return True
    # 12A and 12B are seats, 1st and 2nd are ranks, and 1950s is a decade; but 12k and 3M are amounts.
    if len(units) <= FEW_CODES or all(word.endswith("0s") for word in units):
        return False
    is_one_unit = len(distinct) == 1 and len(min(distinct)) > 1
    return is_one_unit or {unit.lower() for unit in distinct} <= {"k", "m", "g", "kg", "s", "h"}


def are_place_codes(texts: Collection[str]) -> bool:
    """Return whether they are codes among which NA is one more, for Namibia or North America."""
    return all(map(_PLACES.fullmatch, texts)) and not all(map(_STATES.fullmatch, texts))


def are_written_codes(texts: Collection[str], stored_as_text: bool) -> bool:
    """Return whether the spelling of these numbers is part of their meaning, so that 1.10 is not 1.1.

    A program writes numbers with no final zeros, or all to the same length. So 1.10 beside 1.9 is a version.
    """
    if not all(_BARE_NUMBER.fullmatch(text) and is_number(text) for text in texts):
        return True
    if any("," in text for text in texts) and are_choices(texts):
        return True
    pointed = [text.replace(",", ".") for text in texts]
    fractions = [match[1] for match in map(_FRACTION.fullmatch, pointed) if match and match[1].strip("0")]
    if any(fraction[-1] == "0" for fraction in fractions):
        return stored_as_text or len(set(map(len, fractions))) > 1
    values = Counter(text.rstrip("0").rstrip(".") if "." in text else text for text in pointed)
    return stored_as_text and len(values) < len(pointed)
