"""Cutting delimited text into blocks of whole, well-formed rows.

polars pads short rows and, where it skips columns, overlooks long ones and stray quotes. So each block is
checked. One that is not regular goes through Python's csv module, which mends it or finds the faulty line.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.support import limits
from conjugant.tables.formats.decoding import count_byte, decode
from conjugant.tables.formats.margins import is_comment
from conjugant.tables.options import option
from conjugant.tables.values.numerals import is_number

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_ENCLOSED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class Layout:
    """The shape of a file's rows: `width` cells, of which those past `named` may be left off."""

    title: str
    separator: str
    width: int
    named: int
    keep_empty_rows: bool = False

    def places(self, lines: Sequence[int]) -> Callable[[int], str]:
        """Words the position of each row, given its line."""
        return lambda row: f"line {lines[row]} of {self.title}"


@dataclass(frozen=True)
class Records:
    """Whole rows, and the line of the file on which each starts.

    Quotes are mere characters unless `quoted`.
    Once `checked`, all have the width of the layout, and `emptied` counts the rows of empty cells taken
    out. Until then, `lines` has every line.
    """

    data: bytes
    lines: Sequence[int]
    checked: bool = True
    emptied: int = 0
    last: bool = False
    quoted: bool = True


def _csv_rows(
    lines: Iterable[str], separator: str, is_padded: bool, strict: bool
) -> "Iterator[tuple[list[str], int]]":
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=separator == " " or is_padded, strict=strict
    )
    return ((row, reader.line_num) for row in reader)


def _lines_of(text: str, separator: str) -> list[str]:
    if '" ' in text:
        text = re.sub(f'" +(?=[{re.escape(separator)}\r\n])', '"', text)
    return io.StringIO(text, newline="\n").readlines()


def split_rows(text: str, separator: str, strict: bool = False) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and how many lines have been used up by its end."""
    return _csv_rows(_lines_of(text, separator), separator, ' "' in text, strict)


def _checked_rows(text: str, first: int, layout: Layout, last: bool) -> Iterator[tuple[list[str], int]]:
    """As `split_rows`, for text from line `first`. Unless it is the `last`, it may stop inside a cell.

    Many programs write tabs with no quoting, so there a quote that spoils a row is a mere character.
    """
    lines, used = _lines_of(text, layout.separator), 0
    has_tabs, is_padded = layout.separator == "\t", ' "' in text
    while used < len(lines):
        start, rest = used, map(lines.__getitem__, range(used, len(lines)))
        try:
            for row, end in _csv_rows(rest, layout.separator, is_padded, strict=True):
                spanned = lines[used : start + end]
                if len(spanned) > 1 and _are_whole_rows(spanned, layout):
                    break
                if has_tabs and len(row) != layout.width == spanned[0].count("\t") + 1:
                    break
                yield row, (used := start + end)
            else:
                return
        except csv.Error as error:
            if "end of data" in str(error) and not last:
                return
        cells = lines[used].rstrip("\r\n").split(layout.separator)
        if not has_tabs or len(cells) != layout.width:
            raise unclosed_quote(first + used, layout.title)
        enclosed = map(_ENCLOSED.fullmatch, cells)
        used += 1
        yield (
            [
                match[1].replace('""', '"') if match else cell
                for match, cell in zip(enclosed, cells, strict=True)
            ],
            used,
        )


def _are_whole_rows(lines: Sequence[str], layout: Layout) -> bool:
    """Whether lines that quotes join are each a row: of the right width, and with a number in one column."""
    rows = [line.split(layout.separator) for line in lines]
    if layout.width == 1 or any(len(row) != layout.width for row in rows):
        return False
    numbers = [[is_number(cell.strip()) for cell in cells] for cells in zip(*rows, strict=True)]
    # Between tabs a quote is rarely meant, so there it is enough that no column has a number in only some.
    return any(map(all, numbers)) or (layout.separator == "\t" and not any(map(any, numbers)))


def _quotes_pair_up(data: bytes, separator: str) -> bool:
    """Whether quotes open and close at the edges of cells only, and so the block ends outside them."""
    raw = np.frombuffer(data, dtype=np.uint8)
    quotes = np.flatnonzero(raw == _QUOTE)
    # The block ends with a newline, so a quote at its very start finds one before it too.
    neighbours = raw.take(quotes[::2] - 1).tobytes() + raw.take(quotes[1::2] + 1).tobytes()
    return len(quotes) % 2 == 0 and not neighbours.translate(None, f'\n\r"{separator}'.encode())


def _quotes_are_inches(data: bytes, separator: str) -> bool:
    """Whether no quote could open a cell."""
    raw = np.frombuffer(data, dtype=np.uint8)
    return not np.isin(raw.take(np.flatnonzero(raw == _QUOTE) - 1), list(f"\n {separator}".encode())).any()


def _without_padding(data: bytes, separator: str) -> bytes:
    """Without the one space that some programs put between a separator and an opening quote."""
    raw = np.frombuffer(data, dtype=np.uint8)
    before = np.flatnonzero(raw == _QUOTE)[::2] - 1
    padding = before[(raw.take(before) == ord(" ")) & (raw.take(before - 1, mode="wrap") == ord(separator))]
    return np.delete(raw, padding).tobytes()


def _trimmed(found: Records, layout: Layout) -> Records | None:
    """The rows without empty ones, and without a separator too many at their ends.

    None if some row still lacks the right width. Quotes must pair up.
    """
    raw = np.frombuffer(found.data, dtype=np.uint8)
    width, lines = layout.width, found.lines
    special = raw == ord(layout.separator)
    special |= raw == _NEWLINE
    if quoted := found.quoted and _QUOTE in found.data:
        special |= raw == _QUOTE
    places = np.flatnonzero(special)
    marks = raw.take(places)
    if quoted:
        is_quote = marks == _QUOTE
        outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
        if not (row_ends := outside[marks == _NEWLINE]).all():
            is_full = np.diff(np.flatnonzero(marks[~is_quote] == _NEWLINE), prepend=-1) == width
            if width > 1 and (~row_ends[:-1] & is_full[:-1] & is_full[1:]).any():
                return None  # Stray quotes may have joined whole rows.
            lines = [lines[0], *(lines[0] + 1 + np.flatnonzero(row_ends)[:-1]).tolist()]
        quotes = np.diff(np.cumsum(is_quote, dtype=np.int32)[outside & (marks == _NEWLINE)], prepend=0)
        places, marks = places[outside], marks[outside]
    last_marks = np.flatnonzero(marks == _NEWLINE)
    cells, ends = np.diff(last_marks, prepend=-1), places.take(last_marks)
    lengths, returns = np.diff(ends, prepend=-1), raw.take(ends - 1) == _RETURN
    # In a table of one column, an empty line is how a missing cell is written.
    empty = (lengths - returns == cells) & (width > 1)
    if quoted and (~empty & (lengths - returns - quotes == cells) & (width > 1)).any():
        return None  # Only the csv module can tell whether "","" is empty.
    emptied = empty & (cells >= width) & (not layout.keep_empty_rows)
    kept = ~(emptied | (empty & (cells < width)))
    if kept.all() and (cells == width).all():
        return replace(found, lines=lines, checked=True)
    long = kept & (cells != width)
    extra = (ends - returns - 1)[long]
    if (cells[long] != width + 1).any() or (raw.take(extra) != ord(layout.separator)).any():
        return None
    wanted = np.repeat(kept, lengths)
    wanted[extra] = False
    numbers = np.arange(lines[0], lines[-1] + 1) if isinstance(lines, range) else np.array(lines)
    data, lines = raw[wanted].tobytes(), numbers[kept].tolist()
    return replace(found, data=data, lines=lines, checked=True, emptied=int(emptied.sum()))


def unclosed_quote(line: int, title: str) -> DataError:
    """The error for a row whose quotes do not pair up."""
    return DataError(f"There is an unclosed quote, or text after a closing quote, in line {line} of {title}.")


def _ragged(row: Sequence[str], line: int, layout: Layout) -> DataError:
    return DataError(
        f"There is a ragged row in line {line} of {layout.title}: it has {counted(len(row), 'field')}, "
        f"and the header has {layout.named}. If the separator is not {layout.separator!r}, give it as in "
        f"{option('separator', ',' if layout.separator == ';' else ';')}. If the table ends above that line, "
        f"give {option('last-line', line - 1)}."
    )


def _mend(data: bytes, first: int, layout: Layout, last: bool = True) -> tuple[Records, int]:
    """The whole rows in `data`, rewritten as regular ones, and the number of lines that they took."""
    mended = io.StringIO()
    writer = csv.writer(mended, delimiter=layout.separator)
    lines: list[int] = []
    used = emptied = 0
    for row, end in _checked_rows(decode(data, layout.title, first), first, layout, last):
        line, used = first + used, end
        # In a table of one column, an empty line is how a missing cell is written.
        if layout.width > 1 and len(row) < layout.width and not "".join(row).strip():
            continue
        if layout.width > 1 and not any(row) and not layout.keep_empty_rows:
            emptied += 1
            continue
        if len(row) != layout.width:
            if is_comment(row, layout.width):
                continue
            if 0 < len(row) < layout.named or any(map(str.strip, row[layout.width :])):
                raise _ragged(row, line, layout)
            row = (row + [""] * layout.width)[: layout.width]
        writer.writerow(row)
        lines.append(line)
    return Records(mended.getvalue().encode(), lines, emptied=emptied), used


def check(found: Records, layout: Layout) -> Records:
    """The same rows, each of the right width. Their `data` is the same object if nothing needed mending."""
    if found.checked:
        return found
    return _trimmed(found, layout) or replace(_mend(found.data, found.lines[0], layout)[0], last=found.last)


def after_lines(data: bytes, count: int) -> bytes:
    """The data past its first `count` lines."""
    parts = data.split(b"\n", count)
    return parts[-1] if len(parts) > count else b""


def without_empty_end(data: bytes, layout: Layout) -> bytes:
    """The lines up to the last that is not empty."""
    end = len(data.rstrip(b" \r\n\x1a" + (b"" if layout.keep_empty_rows else layout.separator.encode())))
    return data[: data.find(b"\n", end) + 1] if end else b""


def records(blocks: Iterable[tuple[bytes, bool]], line: int, layout: Layout) -> Iterator[Records]:
    """The rows in blocks that start on this `line`, without the empty rows that end a spreadsheet.

    Quotes decide where rows end, so blocks with odd ones are mended here. The rest are left to `check`.
    """
    rest = b""
    for block, last in blocks:
        data = rest + block
        if last:
            data = without_empty_end(data, layout)
        if not data:
            continue
        used, rest = count_byte(data, _NEWLINE), b""
        lines, separator = range(line, line + used), layout.separator
        if _QUOTE not in data:
            found = Records(data, lines, checked=layout.width == 1 and ord(separator) not in data)
        elif _quotes_pair_up(data, separator):
            found = Records(data, lines, checked=False)
        elif _quotes_are_inches(data, separator):
            found = Records(data, lines, checked=False, quoted=False)
        elif _quotes_pair_up(unpadded := _without_padding(data, separator), separator):
            found = Records(unpadded, lines, checked=False)
        else:
            found, used = _mend(data, line, layout, last)
            rest = after_lines(data, used)
        line += used
        if len(rest) > limits.LINE_BYTES:
            raise unclosed_quote(line, layout.title)
        yield replace(found, last=last)
