"""Which way some cells spell what can be read in several ways: 1,234, 01/02/03 and the year 45."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import date
from itertools import islice, pairwise

from conjugant.tables.values.dates import ONLY, Day, days_since_1970
from conjugant.tables.values.numerals import possible_marks

# With three, one mistyped cell is outvoted, and is then refused by its line.
_ENOUGH_VOTES = 3
# Plans and forecasts reach this many years ahead.
_NEAR_FUTURE = 2
# Loans and leases reach this many, so a year up to then may be in either century.
_FAR_FUTURE = 20
# Years closer together than this are taken for one run.
_RUN_GAP = 10


def shown_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark of most of the first stripped texts that can be read with only one."""
    marks = (possible_marks(text) for text in texts if "." in text or "," in text)
    votes = [
        possible[0] for possible in islice(filter(lambda possible: len(possible) == 1, marks), _ENOUGH_VOTES)
    ]
    return max(votes, key=votes.count) if votes else None


def likely_orders(dates: Collection[Mapping[str, Day]]) -> list[str]:
    """Return the orders that suit the most of these readings of dates."""
    votes = Counter(order for readings in dates for order in readings if order != ONLY)
    orders = [order for order, count in votes.items() if count == max(votes.values())]
    if "ymd" not in orders or len(orders) == 1:
        return orders
    days = {order: [readings[order] for readings in dates if order in readings] for order in orders}
    latest = date.today().year % 100 + _NEAR_FUTURE
    year_last = [order for order in orders if order != "ymd"]
    if max(day.year for day in days["ymd"]) > latest:
        return year_last
    # The same day in several months of successive years is as likely as successive days of several months.
    years = {day.year for day in days["ymd"]}
    if len(years) == max(years) - min(years) + 1 and len({day.month for day in days["ymd"]}) > 1:
        return orders
    # Taken for years, days of the month scatter the dates over decades.
    is_compact = 1.5 * min(_span(days[order]) for order in year_last) < _span(days["ymd"])
    return year_last if is_compact and max(day.year for day in days[year_last[0]]) <= latest else orders


def _span(days: Iterable[Day]) -> float:
    numbers = [days_since_1970(day) or 0.0 for day in days]
    return max(numbers) - min(numbers)


def likely_first_year(short_years: Collection[int]) -> int | None:
    """Return the first of the hundred years that two-digit years lie in.

    None if two centuries are both likely. No date lies far in the future, and no run of years is split by a
    century.
    """
    latest = date.today().year + _NEAR_FUTURE
    years = sorted({latest - (latest - year) % 100 for year in short_years})
    # Beside births in the last century, next year is not a plan.
    if years[-1] > latest - _NEAR_FUTURE and len(years) > 1 and years[-1] - years[-2] > 2 * _FAR_FUTURE:
        return years[-1] - 100
    is_split = len(years) > 1 and years[0] + 100 - years[-1] < _RUN_GAP
    if is_split:
        gap, start = max((later - earlier, later) for earlier, later in pairwise(years))
        if gap < _RUN_GAP:
            return None
        years = sorted(year - 100 if year >= start else year for year in years)
    if years[-1] + 100 <= latest - _NEAR_FUTURE + _FAR_FUTURE:
        return None
    return years[0] if is_split else latest - 99
