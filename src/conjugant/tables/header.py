"""Finding the header among the first rows of a text file or a worksheet."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high

from conjugant.errors import DataError, counted
from conjugant.tables.kinds import text_kind
from conjugant.tables.numerals import MISSING_WORDS
from conjugant.tables.table import column_names

HEAD_ROWS = 100
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt:?", re.I)


def _values(row: Sequence[str]) -> int:
    """How many cells are numbers, dates, booleans or marks for missing."""
    texts = filter(None, (cell.strip() for cell in row))
    return sum(text_kind(text) != "text" or text.lower() in MISSING_WORDS for text in texts)


def find_header(rows: Sequence[Sequence[str]], title: str) -> int:
    """Which row names the columns. Titles above it fill fewer cells than the rows of the table do."""
    filled = {at: count for at, row in enumerate(rows) if (count := sum(bool(cell.strip()) for cell in row))}
    if not filled:
        raise DataError(f"{title} is empty: line 1 should name the columns.")
    filled = {at: count for at, count in filled.items() if not rows[at][0].startswith("# ")} or filled
    order = list(filled)
    # A table with empty cells still has a full header; an index column has no name.
    usual = max(
        median_high(filled.values()), min(median_high(len(rows[at]) for at in order), max(filled.values()), 2)
    )
    full = [at for at in order if filled[at] + (not rows[at][0].strip()) >= usual]
    # Headings have no values, and are followed by rows that do.
    for at, following in zip(order[1:30], order[2:], strict=False):
        set_apart = at - 1 not in filled and all(filled[before] <= 2 for before in order if before < at)
        if (
            (at == full[0] or (set_apart and at in full))
            and not _values(rows[at])
            and _values(rows[following])
        ):
            return at
        if at > full[0] and filled[at] > 2:
            break
    above = order[: order.index(full[0])]
    if all(filled[at] == 1 for at in above) and _values(rows[full[0]]) < filled[full[0]]:
        return full[0]
    return next((at for at in above if filled[at] > 1), order[0])


def check_header(header: Sequence[str], place: str) -> None:
    """Refuse a header that names two columns alike."""
    name, count = Counter(column_names(header)).most_common(1)[0]
    if count > 1:
        raise DataError(f"The header in {place} has the duplicate name {name!r}. Rename one of the columns.")


def header_notes(rows: Sequence[Sequence[str]], header: int, place: str) -> list[str]:
    """What the user should know about the choice of header."""
    if skipped := sum(any(map(str.strip, row)) for row in rows[:header]):
        return [f"The header is taken from {place}, skipping {counted(skipped, 'line')} of text above it."]
    if _values(rows[header]) == len(rows[header]):
        return [f"The header in {place} looks like data. It is taken as the names of the columns."]
    return []


def end_notes(last_row: Sequence[str], emptied: int, title: str) -> list[str]:
    """What the user should know once a table has been read: of rows skipped, and of a row of totals."""
    notes = [f"Skipped {counted(emptied, 'row')} of empty cells in {title}."] if emptied else []
    if _TOTAL.fullmatch(first := next(filter(None, map(str.strip, last_row)), "")):
        notes.append(
            f"The last row of {title} starts with {first!r} and is read as data. Delete it if it is a sum."
        )
    return notes
