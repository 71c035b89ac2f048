"""Dates as people spell them, and as days since 1970-01-01 UTC."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conjugant.errors import DataError
from conjugant.support.arrays import Floats

_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_A_DAY = 86_400_000_000
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_MONTHS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_TIME_START = re.compile(r"(?:T|,? +|(?<=[a-z]\d{4}):)(?=\d\d?:)", re.I)
_TIME = re.compile(
    r"(?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d?)(?::?(?P<zone_minute>\d\d))?)?",
    re.I,
)
_WEEKDAY = re.compile(r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?,? ", re.I)
_LONGEST = 64
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CENTURY_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]|$)")
_PLAIN_ISO_LINES = re.compile(r"(?:\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?\n)*+", re.A)
# Not 1.2.10 or 1-2-10, which are more often versions and codes.
_ANY_ORDER = re.compile(
    r"(?!\d[-.]\d\d?[-.]\d\d$|\d\d[-.]\d[-.]\d\d$)(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)"
)
_ONE_ORDER = [
    re.compile(pattern, re.I | re.A)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"{_DAY_OF_MONTH}\.?[- /]?(?P<month>[a-z]{{3,9}})[.,]?[- /]?{_YEAR}",
        # Not March 17-23, which is a run of days.
        rf"(?P<month>[a-z]{{3,9}})\.?(?! \w+[-/]\d\d$)[- /]{_DAY_OF_MONTH},?[- /]{_YEAR}",
        # A month or a quarter stands for its first day.
        rf"{_CENTURY_YEAR}(?:-(?=\d\d$)|[/M](?=\d\d?$)|[- ]?(?=[a-z]))(?P<month>\d\d?|q\d|[a-z]{{3,9}})",
        rf"(?P<month>\d\d?(?=[-/])|q\d|[a-z]{{3,9}})[.,]?[- /]{_CENTURY_YEAR}",
        r"(?P<month>[a-z]{3})-(?P<year>\d\d)",
    )
]
# The key of a reading that needs no order.
ONLY = ""


class Day(NamedTuple):
    """A day of the calendar. A year under 100 is `short`: it lacks its century. A `period` had no day."""

    year: int
    month: int
    day: int
    short: bool
    period: bool = False


def _day(year: str, month: str, day: str | None = None) -> Day | None:
    number = int(month) if month.isdigit() else _MONTHS.get(month.lower(), 0)
    reading = Day(int(year), number, int(day or 1), len(year) == 2, day is None)
    return reading if _midnight(reading, 2000) is not None and len(year) > 1 else None


def full_year(short_year: int, first_year: int) -> int:
    """Return the year with these last two digits among the hundred from `first_year`."""
    return first_year + (short_year - first_year) % 100


def _ticks(moment: datetime) -> int:
    """Return the microseconds since 1970."""
    return (moment - (_UTC_EPOCH if moment.tzinfo else _EPOCH)) // _MICROSECOND


# Timestamps rarely repeat, but their two halves do.
@lru_cache(2**14)
def _midnight(day: Day, first_year: int) -> int | None:
    try:
        return _ticks(
            datetime(full_year(day.year, first_year) if day.short else day.year, day.month, day.day)
        )
    except ValueError:
        return None


@lru_cache(2**14)
def _day_readings(text: str) -> Mapping[str, Day]:
    readings: dict[str, Day | None] = {}
    if match := _ANY_ORDER.fullmatch(text):
        first, second, third = match.group(1, 3, 4)
        readings = {"mdy": _day(third, first, second), "dmy": _day(third, second, first)}
        if len(third) == 2:
            readings["ymd"] = _day(first, second, third)
    elif match := next(filter(None, (pattern.fullmatch(text) for pattern in _ONE_ORDER)), None):
        readings = {ONLY: _day(**match.groupdict())}
    return {order: day for order, day in readings.items() if day}


@lru_cache(2**14)
def _since_midnight(text: str) -> int | None:
    if not (match := _TIME.fullmatch(text)):
        return None
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    zone = f"{match['sign']}{match['zone_hour']:0>2}{match['zone_minute'] or ''}" if match["sign"] else ""
    try:
        return _ticks(datetime.fromisoformat(f"1970-01-01T{hour:02}:{match['rest']}{zone}"))
    except ValueError:
        return None


def date_readings(text: str, date_format: str | None = None) -> tuple[Mapping[str, Day], int]:
    """Return the day that stripped text means in each possible order, and its microseconds into that day.

    The orders are "mdy", "dmy" and "ymd", or `ONLY`. There are none for text that is no date.
    """
    if date_format:
        with suppress(ValueError):
            return _only_reading(datetime.strptime(text, date_format), short="%y" in date_format)
    # ISO holds under any format, since it is how stored dates are spelled.
    if _ISO.match(text):
        with suppress(ValueError):
            return _only_reading(datetime.fromisoformat(text), short=False)
    day_text, *time = _TIME_START.split(text, 1)
    ticks = _since_midnight(*time) if time else 0
    if date_format or len(text) > _LONGEST or ticks is None:
        return {}, 0
    return _day_readings(_WEEKDAY.sub("", day_text)), ticks


def _only_reading(moment: datetime, short: bool) -> tuple[Mapping[str, Day], int]:
    day = Day(moment.year % 100 if short else moment.year, moment.month, moment.day, short)
    return {ONLY: day}, _ticks(moment) - _ticks(datetime(moment.year, moment.month, moment.day))


def without_time(text: str) -> str:
    """Return the part of a date that names its day."""
    return _TIME_START.split(text, 1)[0]


def days_since_1970(day: Day, ticks: int = 0, first_year: int = 2000) -> float | None:
    """Return that moment in days. None if its century has no such day."""
    midnight = _midnight(day, first_year)
    return None if midnight is None else (midnight + ticks) / _MICROSECONDS_A_DAY


def parse_date(text: str) -> float:
    """Return the days since 1970-01-01 UTC of a date that can mean only one, with or without a time."""
    readings, ticks = date_readings(text.strip())
    days = {days_since_1970(day, ticks) if not day.short else None for day in readings.values()}
    if len(days) != 1 or (value := days.pop()) is None:
        raise DataError(f"{text!r} is not a date of the form 2024-01-31.")
    return value


def plain_iso_days(texts: Sequence[str]) -> Floats | None:
    """Return the texts as days in one step, if all are ISO in UTC. Timestamps are too many to read singly."""
    joined = "\n".join([*texts, ""])
    if _PLAIN_ISO_LINES.fullmatch(joined) and joined.count("\n") == len(texts):
        with suppress(ValueError):
            return as_days(np.array(joined.replace("Z", "").splitlines(), dtype="datetime64[us]"))
    return None


def as_days(dates: NDArray[np.datetime64]) -> Floats:
    """Return dates as days since 1970, with NaN for NaT."""
    ticks = dates.astype("datetime64[us]", copy=False).view(np.int64)
    return np.where(np.isnat(dates), np.nan, ticks / _MICROSECONDS_A_DAY)


def as_dates(days: ArrayLike) -> NDArray[np.datetime64]:
    """Return days since 1970 as datetime64 in microseconds, with NaT for NaN."""
    ticks = np.rint(np.asarray(days, dtype=np.float64) * float(_MICROSECONDS_A_DAY))
    return np.asarray(ticks).astype("datetime64[us]")


def date_text(days: float) -> str:
    """Return the canonical label of a date: ISO, with a time only where it is not midnight."""
    return str(as_dates(days)).removesuffix(".000000").removesuffix("T00:00:00")
