"""Where the table lies among the rows of a text file or a worksheet: its header, and what is around it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from statistics import median_high

from conjugant.errors import DataError, counted
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import Rows, Table
from conjugant.tables.values.kinds import is_word, text_kind
from conjugant.tables.values.numerals import MISSING_WORDS

# How far down a header is looked for.
HEAD_ROWS = 1000
# Qualtrics puts two more rows under the names.
_MOST_SUBHEADERS = 3
# A remark starts with a sign or a caption, or is a sentence.
_CAPTION = re.compile(r"[*#©†‡(\[].*\w|[^\W\d][^:]{0,30}:(?: .*|$)", re.S)
_PROSE = re.compile(rf"{_CAPTION.pattern}|\S+(?: \S+){{3}}", re.S)
# What survey tools put under a column's name, and what stands for a unit.
_DESCRIPTION = re.compile(r".*\?.*|(?:Open-Ended )?Response|\(.*\)|\[.*\]|\{.*\}|[%$€£]", re.S)


def _filled(row: Sequence[str]) -> int:
    return len(row) - row.count("")


def _is_value(text: str) -> bool:
    """Whether a stripped cell is a number, a date, a boolean or a word for a missing one."""
    return bool(text) and (text_kind(text) != "text" or text.lower() in MISSING_WORDS)


def _values(row: Sequence[str]) -> int:
    return sum(map(_is_value, row))


def _value_columns(rows: Rows) -> set[int]:
    """The columns that hold values in these rows, and no words."""
    cells = [(position, text) for row in rows for position, text in enumerate(row) if text]
    return {at for at, text in cells if _is_value(text)} - {at for at, text in cells if is_word(text)}


def is_comment(row: Sequence[str], width: int) -> bool:
    """Whether a row is a remark. "# of visits" may head a column, so a row of the right width is not."""
    return 0 < len(row) != width and row[0][:2].strip() in ("#", "##")


def _first_full_row(rows: Rows, title: str) -> int:
    """The first row that could name the columns. Titles above it fill fewer cells than the table's rows."""
    filled = {at: count for at, row in enumerate(rows) if (count := _filled(row))}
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
        if candidate and not _values(rows[at]) and _values(rows[following]):
            return at
        if at >= full[0] and (filled[at] > 2 or at > full[0] + 4):
            break
    above = order[: order.index(full[0])]
    if all(filled[at] == 1 for at in above) and (not above or _values(rows[full[0]]) < filled[full[0]]):
        return full[0]
    return next((at for at in above if filled[at] > 1), order[0])


def find_header(rows: Rows, title: str) -> int:
    """Which of a file's first rows, of stripped cells, names the columns.

    Settings above a table may fill their rows too. So a row of names after a break takes over from the
    first full row, unless what lies above it is a table as well.
    """
    # Nearly every file starts with its header, and has no break.
    if rows and _filled(rows[0]) == max(map(len, rows)) and not rows[0][0].startswith("#"):
        fewest = min(map(len, rows)) - max(row.count("") for row in rows)
        if fewest >= min(len(rows[0]), 3) and min(map(len, rows)) == len(rows[0]):
            return 0
    header = _first_full_row(rows, title)
    while rows[header][0].startswith("#") and _heads_values(rows, header + 1):
        header += 1
    has_break = False
    for at in range(header + 1, len(rows)):
        if (has_break or len(rows[at]) > len(rows[header]) + 1) and _is_another_header(rows, header, at):
            above = [row for row in rows[header + 1 : at] if _filled(row) > 1]
            are_settings = _filled(rows[header]) <= 2 < _filled(rows[at])
            if len(above) > 1 and _value_columns(above) and not are_settings:
                raise _TwoTablesError(header, at)
            header, has_break = at, False
        has_break |= _filled(rows[at]) < min(_filled(rows[header]), 3) or len(rows[at]) < len(rows[header])
    return header


class _TwoTablesError(Exception):
    """The rows at which each of two tables starts."""


def _heads_values(rows: Rows, at: int) -> int:
    """In how many columns a row with no values has a name above values."""
    if at >= len(rows) or any(map(_is_value, rows[at])):
        return 0
    below = list(islice(filter(any, rows[at + 1 : at + 12]), 5))
    return sum(position < len(rows[at]) and is_word(rows[at][position]) for position in _value_columns(below))


def _is_another_header(rows: Rows, header: int, at: int) -> bool:
    row, below = rows[at], rows[at + 1 : at + 3]
    if _filled(row) < 2 or len(below) < 2 or _filled(row) + 1 < _filled(below[0]) or not all(map(any, below)):
        return False
    if any(map(_is_value, row)) or any(text and text in other for other in below for text in row):
        return False
    follows_gap = _filled(rows[at - 1]) < 2
    is_wider = _filled(row) > _filled(rows[header])
    if follows_gap and is_wider and _filled(row) > max(map(_filled, rows[header:at])):
        return True
    # Without a gap above it, one word above numbers is more likely a stray.
    if _heads_values(rows, at) < (1 if not any(rows[at - 1]) or is_wider else 2):
        return False
    return follows_gap or is_wider or not _value_columns(rows[header + 1 : at])


def locate_header(rows: Rows, lines: Sequence[int], options: ReadOptions, title: str) -> int:
    """The row on the line that the user gave, or else the one found. The rows start on these `lines`."""
    start = 0
    if (given := options.header_line) is not None:
        if given not in lines or not any(rows[start := lines.index(given)]):
            raise DataError(f"header_line is {given}, and {title} has no names there.")
        if options.last_line:
            return start
    try:
        found = find_header(rows[start:], title)
    except _TwoTablesError as error:
        first, second = (start + at for at in error.args)
        end = max(at for at in range(second) if _filled(rows[at]) > 1) + 1
        raise DataError(
            f"{title} holds two tables, from line {lines[first]} and from line {lines[second]}. For the "
            f"first, give {option('last-line', lines[end] - 1)}. For the second, give "
            f"{option('header-line', lines[second])}."
        ) from None
    return found if given is None else start


def count_subheaders(header: Sequence[str], rows: Rows, is_given: bool) -> int:
    """How many of the `rows` under a header go on describing the columns, as in a survey's export.

    Such a row has no value, and no answer that the others give. Where the header's line `is_given`, only a
    row that cannot be data counts.
    """
    count = 0
    while count < min(_MOST_SUBHEADERS, len(rows) - 2) and not any(map(_is_value, rows[count])):
        row, body = rows[count], rows[_MOST_SUBHEADERS:] if len(rows) > 8 else rows[count + 1 :]
        body = [other for other in body if any(map(_is_value, other))] or body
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


def count_notes(last_rows: Rows, first_rows: Rows, width: int) -> int:
    """How many of a table's `last_rows` are remarks under it, with the empty rows among them."""
    notes = 0
    for count, row in enumerate(reversed(last_rows), 1):
        if not any(row):
            continue
        start = next(filter(None, row))
        follows_gap = width > 1 and count < len(last_rows) and not any(last_rows[-count - 1])
        is_short = _filled(row) < width or len(row) != width
        is_alone = _filled(row) == 1 and is_word(start)
        if _is_value(start):
            break
        if (
            (_PROSE.match(start) and _is_foreign(row, first_rows, width))
            or (len(row) != width and (follows_gap or (is_alone and (" " in start or start == "END"))))
            or (follows_gap and is_alone and all(start not in other for other in first_rows[:-count]))
        ):
            notes = count
        elif not is_short or count > notes + 20:
            break
    return notes


def _is_foreign(row: Sequence[str], first_rows: Rows, width: int) -> bool:
    """Whether a row that starts with prose is no row of the table, whose own cells may be prose."""
    position = row.index(next(filter(None, row)))
    rows = [
        other
        for other in first_rows
        if len(other) >= width and _filled(other) >= min(width, 2) and other != row
    ]
    if len(row) != width:
        return bool(_CAPTION.match(row[position])) or not _values(row[1:])
    if not rows or any(_PROSE.match(other[position]) for other in rows[: max(len(rows) - 3, 1)]):
        return False
    is_caption = re.match(r"(?:sources?|notes?|quelle|footnotes?)\b[^:]*:", row[position], re.I)
    return bool(is_caption) or (_filled(row) == 1 and width > (1 if _CAPTION.match(row[position]) else 2))


def note_margins(table: Table, rows: Rows, header: int, subheaders: int, place: str) -> None:
    """Add what the user should know about the choice of header, which lies at this `place`."""
    if skipped := sum(map(any, rows[:header])):
        lines = counted(skipped, "line")
        table.notes.append(f"The header is taken from {place}, skipping {lines} of text above it.")
    elif _values(rows[header]) == len(rows[header]):
        table.cautions.append(f"The header in {place} looks like data. It is taken as the columns' names.")
    if subheaders:
        table.notes.append(
            f"Skipped {counted(subheaders, 'more header row')} under {place}. If that is data, give "
            f"{option('header-line', table.location['header_line'])}."
        )
    table.advice += f" If the names are not in {place}, give their line with --header-line or header_line=."


def skipped_notes(rows: Rows, last_line: int, title: str) -> list[str]:
    """The note on these remarks under a table, if there are any. They end on the `last_line`."""
    skipped = counted(sum(map(any, rows)), "line")
    advice = f"If that is data, give {option('last-line', last_line)}."
    return [f"Skipped {skipped} of text under the table in {title}. {advice}"] if any(map(any, rows)) else []


def emptied_notes(emptied: int, title: str) -> list[str]:
    """The note on rows of empty cells, if any were skipped."""
    return [f"Skipped {counted(emptied, 'row')} of empty cells in {title}."] if emptied else []
