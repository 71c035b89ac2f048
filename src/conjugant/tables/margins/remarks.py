"""Telling the remarks under a table from its last rows."""

import re
from collections.abc import Sequence

from conjugant.tables.margins.header import filled_cells, is_value
from conjugant.tables.table import Rows
from conjugant.tables.values.kinds import is_word

# A remark starts with a sign or a caption, or is a sentence.
_CAPTION = re.compile(r"[*#©†‡(\[].*\w|[^\W\d][^:]{0,30}:(?: .*|$)", re.S)
_PROSE = re.compile(rf"{_CAPTION.pattern}|\S+(?: \S+){{3}}", re.S)


def count_remarks(last_rows: Rows, first_rows: Rows, width: int) -> int:
    """Return how many of a table's `last_rows` are remarks under it, with the empty rows among them."""
    remarks = 0
    for count, row in enumerate(reversed(last_rows), 1):
        if not any(row):
            continue
        if is_value(start := next(filter(None, row))):
            break
        follows_gap = width > 1 and count < len(last_rows) and not any(last_rows[-count - 1])
        is_short = filled_cells(row) < width or len(row) != width
        is_alone = filled_cells(row) == 1 and is_word(start)
        if (
            (_PROSE.match(start) and _is_foreign(row, first_rows, width))
            or (len(row) != width and (follows_gap or (is_alone and (" " in start or start == "END"))))
            or (follows_gap and is_alone and all(start not in other for other in first_rows[:-count]))
        ):
            remarks = count
        elif not is_short or count > remarks + 20:
            break
    return remarks


def _is_foreign(row: Sequence[str], first_rows: Rows, width: int) -> bool:
    """Return whether a row that starts with prose is no row of the table, whose own cells may be prose."""
    position = row.index(next(filter(None, row)))
    if len(row) != width:
        return bool(_CAPTION.match(row[position])) or not any(map(is_value, row[1:]))
    full = (other for other in first_rows if len(other) >= width and filled_cells(other) >= min(width, 2))
    rows = [other for other in full if other != row]
    if not rows or any(_PROSE.match(other[position]) for other in rows[: max(len(rows) - 3, 1)]):
        return False
    is_caption = re.match(r"(?:sources?|notes?|quelle|footnotes?)\b[^:]*:", row[position], re.I)
    return bool(is_caption) or (
        filled_cells(row) == 1 and width > (1 if _CAPTION.match(row[position]) else 2)
    )
