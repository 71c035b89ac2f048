"""Which of the first rows of a text file or a worksheet name and describe its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from statistics import median_high
from typing import NamedTuple

from conjugant.errors import DataError
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import Rows
from conjugant.tables.values.kinds import is_word, text_kind
from conjugant.tables.values.numerals import MISSING_WORDS

# How far down a header is looked for.
HEAD_ROWS = 1000
# Qualtrics puts two more rows under the names.
_MOST_SUBHEADERS = 3
# What survey tools put under a column's name, and what stands for a unit.
_DESCRIPTION = re.compile(r".*\?.*|(?:Open-Ended )?Response|\(.*\)|\[.*\]|\{.*\}|[%$€£]", re.S)


class Lines(NamedTuple):
    """Some `rows` of stripped cells, the line on which each `starts`, and then the line after the last."""

    rows: Rows
    starts: Sequence[int]


def filled_cells(row: Sequence[str]) -> int:
    """Return how many of a row's stripped cells are not empty."""
    return len(row) - row.count("")


def is_value(text: str) -> bool:
    """Return whether a stripped cell is a number, a date, a boolean or a word for a missing one."""
    return bool(text) and (text_kind(text) != "text" or text.lower() in MISSING_WORDS)


def _value_columns(rows: Rows) -> set[int]:
    """Return the columns that hold values in these rows, and no words."""
    cells = [(position, text) for row in rows for position, text in enumerate(row) if text]
    return {at for at, text in cells if is_value(text)} - {at for at, text in cells if is_word(text)}


def is_comment(row: Sequence[str], width: int) -> bool:
    """Return whether a row is a comment. One of full width is not: "# of visits" may head a column."""
    return 0 < len(row) != width and row[0][:2].strip() in ("#", "##")


def _first_full_row(rows: Rows, title: str) -> int:
    """Return the first row that could name the columns. Titles above it fill fewer cells than the rest."""
    filled = {at: count for at, row in enumerate(rows) if (count := filled_cells(row))}
    if not filled:
        raise DataError(f"{title} is empty: line 1 should name the columns.")
    width = median_high([len(rows[at]) for at in filled if not rows[at][0].startswith("#")] or [0])
    filled = {at: count for at, count in filled.items() if not is_comment(rows[at], width)} or filled
    order = list(filled)
    usual = median_high(filled.values())
    if width > 1:
        usual = max(usual, min(max(filled.values()), 2))
    # An index column has no name.
    full = [at for at in order if filled[at] + (not rows[at][0] and filled[at] + 1 == len(rows[at])) >= usual]
    for at, following in pairwise(order[:30]):
        # Above a table of two columns, "Exported,2024-01-31" fills a row; only an empty line sets it apart.
        candidate = at == full[0] or (at in full and at - 1 not in filled)
        if candidate and not any(map(is_value, rows[at])) and any(map(is_value, rows[following])):
            return at
        if at >= full[0] and (filled[at] > 2 or at > full[0] + 4):
            break
    above = order[: order.index(full[0])]
    has_names = not all(map(is_value, filter(None, rows[full[0]])))
    if all(filled[at] == 1 for at in above) and (not above or has_names):
        return full[0]
    return next((at for at in above if filled[at] > 1), order[0])


def find_header(head: Lines, options: ReadOptions, title: str) -> int:
    """Return which of a file's first rows names the columns: that on the user's line, or else the likeliest.

    Settings above a table may fill their rows too. So a row of names after a break takes over from the
    first full row, unless what lies above it is a table as well.
    """
    (rows, starts), given = head, options.header_line
    if given:
        if given not in starts[:-1] or not any(rows[header := starts.index(given)]):
            raise DataError(f"header_line is {given}, and {title} has no names there.")
        if options.last_line:
            return header
    elif _is_one_block(rows):
        return 0
    else:
        header = _first_full_row(rows, title)
        while rows[header][0].startswith("#") and _heads_values(rows, header + 1):
            header += 1
    has_break = False
    for at in range(header + 1, len(rows)):
        named = filled_cells(rows[header])
        if (has_break or len(rows[at]) > len(rows[header]) + 1) and _is_another_header(rows, header, at):
            above = [row for row in range(header + 1, at) if filled_cells(rows[row]) > 1]
            are_settings = named <= 2 < filled_cells(rows[at])
            if len(above) > 1 and _value_columns([rows[row] for row in above]) and not are_settings:
                raise DataError(
                    f"{title} holds two tables, from line {starts[header]} and from line {starts[at]}. For "
                    f"the first, give {option('last-line', starts[above[-1] + 1] - 1)}. For the second, give "
                    f"{option('header-line', starts[at])}."
                )
            header, has_break = at, False
        has_break |= filled_cells(rows[at]) < min(named, 3) or len(rows[at]) < len(rows[header])
    return starts.index(given) if given else header


def _is_one_block(rows: Rows) -> bool:
    """Return whether the rows start with a full one and have no break, as in nearly every file."""
    if not rows or set(map(len, rows)) != {len(rows[0])} or not all(rows[0] or [""]) or rows[0][0][0] == "#":
        return False
    return all(map(all, rows)) or min(map(filled_cells, rows)) >= min(len(rows[0]), 3)


def _heads_values(rows: Rows, at: int) -> int:
    """Return in how many columns a row with no values has a name above values."""
    if at >= len(rows) or any(map(is_value, rows[at])):
        return 0
    below = list(islice(filter(any, rows[at + 1 : at + 12]), 5))
    return sum(position < len(rows[at]) and is_word(rows[at][position]) for position in _value_columns(below))


def _is_another_header(rows: Rows, header: int, at: int) -> bool:
    row, below = rows[at], rows[at + 1 : at + 3]
    if (
        filled_cells(row) < 2
        or len(below) < 2
        or filled_cells(row) + 1 < filled_cells(below[0])
        or not all(map(any, below))
    ):
        return False
    if any(map(is_value, row)) or any(text and text in other for other in below for text in row):
        return False
    follows_gap = filled_cells(rows[at - 1]) < 2
    is_wider = filled_cells(row) > filled_cells(rows[header])
    if follows_gap and is_wider and filled_cells(row) > max(map(filled_cells, rows[header:at])):
        return True
    # Without a gap above it, one word above numbers is more likely a stray.
    if _heads_values(rows, at) < (1 if not any(rows[at - 1]) or is_wider else 2):
        return False
    return follows_gap or is_wider or not _value_columns(rows[header + 1 : at])


def count_subheaders(header: Sequence[str], rows: Rows, is_given: bool) -> int:
    """Return how many of the `rows` under a header go on describing the columns, as in a survey's export.

    Such a row has no value, and no answer that the others give. Where the header's line `is_given`, only a
    row that cannot be data counts.
    """
    count = 0
    while count < min(_MOST_SUBHEADERS, len(rows) - 2) and not any(map(is_value, rows[count])):
        row, body = rows[count], rows[_MOST_SUBHEADERS:] if len(rows) > 8 else rows[count + 1 :]
        body = [other for other in body if any(map(is_value, other))] or body
        with_values = _value_columns(body[:20])
        over_values = over_answers = 0
        lacks_identifier = is_answered = is_described = False
        for position, text in enumerate(row[: len(header)]):
            cells = Counter(other[position] for other in body if position < len(other) and other[position])
            if position in with_values:
                over_values += is_word(text) or bool(_DESCRIPTION.fullmatch(text))
                lacks_identifier |= not text and len(cells) == len(body) and all(map(str.isdigit, cells))
            else:
                over_answers += bool(text) and 0 < len(cells) <= cells.total() / 4 and not is_given
            # Under a question with a box for each answer, the second header row names the answers.
            is_answered |= text in cells and bool(header[position])
            is_described |= bool(_DESCRIPTION.fullmatch(text)) or bool(
                text and not header[position] and position
            )
        # One word above numbers is a stray, to be refused; and rare answers are answers.
        signs = over_values + over_answers + lacks_identifier
        is_unit = over_values and all(text in ("", "-") or _DESCRIPTION.fullmatch(text) for text in row)
        if not ((over_values > 1 and not is_answered) or (is_described and signs > 1) or is_unit):
            break
        count += 1
    return count
