"""Finding the header among the first rows of a text file or a worksheet."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

from conjugant.errors import DataError, counted
from conjugant.tables.table import Table, column_names
from conjugant.tables.values.kinds import text_kind
from conjugant.tables.values.numerals import MISSING_WORDS

HEAD_ROWS = 100


def _values(row: Sequence[str]) -> int:
    """How many cells are numbers, dates, booleans or marks for missing."""
    texts = filter(None, (cell.strip() for cell in row))
    return sum(text_kind(text) != "text" or text.lower() in MISSING_WORDS for text in texts)


def is_comment(row: Sequence[str], width: int) -> bool:
    """Whether a row is a remark. "# of visits" may head a column, so a row of the right width is not."""
    return 0 < len(row) != width and row[0][:2].strip() in ("#", "##")


def find_header(rows: Sequence[Sequence[str]], title: str) -> int:
    """Which row names the columns. Titles above it fill fewer cells than the rows of the table do."""
    filled = {
        at: count for at, row in enumerate(rows) if (count := len(row) - [*map(str.strip, row)].count(""))
    }
    if not filled:
        raise DataError(f"{title} is empty: line 1 should name the columns.")
    width = median_high(len(rows[at]) for at in filled)
    filled = {at: count for at, count in filled.items() if not is_comment(rows[at], width)}
    order = list(filled)
    usual = median_high(filled.values())
    if width > 1:
        usual = max(usual, min(max(filled.values()), 2))
    # An index column has no name.
    full = [
        at
        for at in order
        if filled[at] + (not rows[at][0].strip() and filled[at] + 1 == len(rows[at])) >= usual
    ]
    for at, following in pairwise(order[:30]):
        # Above a table of two columns, "Exported,2024-01-31" fills a row; only an empty line sets it apart.
        candidate = at == full[0] or (at in full and at - 1 not in filled)
        if candidate and not _values(rows[at]) and _values(rows[following]):
            return at
        if at >= full[0] and (filled[at] > 2 or at > full[0] + 4):
            break
    above = order[: order.index(full[0])]
    if all(filled[at] == 1 for at in above) and (not above or _values(rows[full[0]]) < filled[full[0]]):
        return full[0]
    return next((at for at in above if filled[at] > 1), order[0])


def check_header(header: Sequence[str], place: str) -> None:
    """Refuse a header that names two columns alike."""
    name, count = Counter(column_names(header)).most_common(1)[0]
    if count > 1:
        raise DataError(f"The header in {place} has the duplicate name {name!r}. Rename one of the columns.")


def note_header(table: Table, rows: Sequence[Sequence[str]], header: int, place: str) -> None:
    """Add what the user should know about the choice of header."""
    if skipped := sum(any(map(str.strip, row)) for row in rows[:header]):
        lines = counted(skipped, "line")
        table.notes.append(f"The header is taken from {place}, skipping {lines} of text above it.")
    elif _values(rows[header]) == len(rows[header]):
        table.cautions.append(f"The header in {place} looks like data. It is taken as the columns' names.")


def emptied_notes(emptied: int, title: str) -> list[str]:
    """The note on rows of empty cells, if any were skipped."""
    return [f"Skipped {counted(emptied, 'row')} of empty cells in {title}."] if emptied else []
