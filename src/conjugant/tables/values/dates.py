"""Dates as people spell them, and as days since 1970-01-01 UTC."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conjugant.arrays import Floats
from conjugant.errors import DataError
from conjugant.tables.values.numerals import Readings

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_A_DAY = 86_400_000_000
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: str(number) for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_TIME_START = re.compile(r"(?:T|,? +)(?=\d\d?:)", re.I)
_TIME = re.compile(
    r"(?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?",
    re.I,
)
_LONGEST = 64
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]|$)")
_PLAIN_ISO_LINES = re.compile(r"(?:\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?\n)*+", re.A)
# Not 1.2.10 or 1-2-10, which are more often versions and codes.
_EITHER_ORDER = re.compile(
    rf"(?!\d[-.]\d\d?[-.]\d\d$|\d\d[-.]\d[-.]\d\d$)(?P<month>\d\d?)([-/.]) ?(?P<day>\d\d?)\2 ?{_YEAR}T?"
)
_ONE_ORDER = [
    re.compile(pattern + "T?", re.I)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"{_DAY_OF_MONTH}\.?[- /]?(?P<month>[a-z]{{3,9}})[.,]?[- /]?{_YEAR}",
        rf"(?P<month>[a-z]{{3,9}})\.?[- /]{_DAY_OF_MONTH},?[- /]{_YEAR}",
    )
]


def _iso_ticks(text: str) -> int | None:
    """Microseconds since 1970."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _MICROSECOND


def _midnight(year: str, month: str, day: str) -> int | None:
    century = 0 if len(year) > 2 else 1900 if int(year) >= 69 else 2000  # As POSIX and strptime do.
    return _iso_ticks(f"{century + int(year):04}-{_MONTHS.get(month.lower(), month):0>2}-{day:0>2}")


# Timestamps rarely repeat, but their two halves do.
@lru_cache(2**14)
def _midnights(text: str) -> tuple[int | None, int | None]:
    """Its start if the month comes first, and if the day does. The text ends in T if a time follows."""
    if match := _EITHER_ORDER.fullmatch(text):
        year, first, second = match.group("year", "month", "day")
        return _midnight(year, first, second), _midnight(year, second, first)
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_ORDER)), None)
    only = _midnight(*match.group("year", "month", "day")) if match else None
    return only, only


@lru_cache(2**14)
def _since_midnight(text: str) -> int | None:
    if not (match := _TIME.fullmatch(text)):
        return None
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return _iso_ticks(f"1970-01-01T{hour:02}:{match['rest']}{match['zone'] or ''}")


def date_readings(text: str) -> Readings:
    """The days since 1970 of stripped `text` if the month comes first, and if the day does."""
    if _ISO.match(text) and (ticks := _iso_ticks(text)) is not None:
        return ticks / _MICROSECONDS_A_DAY, ticks / _MICROSECONDS_A_DAY
    day, *time = _TIME_START.split(text, 1)
    if len(text) > _LONGEST or day[-1:] in "Tt" or (ticks := _since_midnight(*time) if time else 0) is None:
        return None, None
    first, second = _midnights(day + "T" * len(time))
    return (
        None if first is None else (first + ticks) / _MICROSECONDS_A_DAY,
        None if second is None else (second + ticks) / _MICROSECONDS_A_DAY,
    )


def parse_date(text: str) -> float:
    """Days since 1970-01-01 UTC of an ISO date, with or without a time."""
    month_first, day_first = date_readings(text.strip())
    if month_first is None or month_first != day_first:
        raise DataError(f"{text!r} is not a date of the form 2024-01-31.")
    return month_first


def plain_iso_days(texts: Sequence[str]) -> Floats | None:
    """The texts as days in one step, if all are ISO in UTC. Timestamps rarely repeat, so there are many."""
    joined = "\n".join([*texts, ""])
    if _PLAIN_ISO_LINES.fullmatch(joined) and joined.count("\n") == len(texts):
        with suppress(ValueError):
            return as_days(np.array(joined.replace("Z", "").splitlines(), dtype="datetime64[us]"))
    return None


def as_days(dates: NDArray[np.datetime64]) -> Floats:
    """Days since 1970, with NaN for NaT."""
    ticks = dates.astype("datetime64[us]", copy=False).view(np.int64)
    return np.where(np.isnat(dates), np.nan, ticks / _MICROSECONDS_A_DAY)


def as_dates(days: ArrayLike) -> NDArray[np.datetime64]:
    """Days since 1970 as datetime64 in microseconds, with NaT for NaN."""
    ticks = np.rint(np.asarray(days, dtype=np.float64) * float(_MICROSECONDS_A_DAY))
    return np.asarray(ticks).astype("datetime64[us]")


def date_text(days: float) -> str:
    """The canonical label of a date: ISO, with a time only where it is not midnight."""
    return str(as_dates(days)).removesuffix(".000000").removesuffix("T00:00:00")
