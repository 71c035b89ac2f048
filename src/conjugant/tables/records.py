"""Cutting delimited text into blocks of whole, well-formed rows.

polars pads short rows and, where it skips columns, overlooks long ones and stray quotes. So each block is
checked first. One that is not regular goes through Python's csv module, which mends it or finds the line.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from conjugant import limits
from conjugant.errors import DataError, counted
from conjugant.tables.options import option

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'


@dataclass(frozen=True)
class Records:
    """Rows of equal width, and the line of the file on which each starts."""

    data: bytes
    lines: Sequence[int]
    last: bool = False


@dataclass(frozen=True)
class Layout:
    """The shape of a file's rows: `width` cells, of which those past `named` may be left off."""

    title: str
    separator: str
    width: int
    named: int


def split_rows(text: str, separator: str, strict: bool = False) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and how many lines have been used up by its end."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))
    if strict:
        text = re.sub(f'" +(?=[{re.escape(separator)}\r\n])', '"', text)
    reader = csv.reader(
        io.StringIO(text, newline="\n"), delimiter=separator, skipinitialspace=True, strict=strict
    )
    return ((row, reader.line_num) for row in reader)


def _regular(data: bytes, first: int, layout: Layout) -> Sequence[int] | None:
    """The line of each row, if every row has the right width and all quotes are in place."""
    raw = np.frombuffer(data, dtype=np.uint8)
    separator, width = ord(layout.separator), layout.width
    if width == 1 and b'"' not in data:
        return None if separator in data else range(first, first + np.count_nonzero(raw == _NEWLINE))
    special = raw == separator
    special |= raw == _NEWLINE
    if quoted := b'"' in data:
        special |= raw == _QUOTE
    places = np.flatnonzero(special)
    marks = every_mark = raw[places]
    if quoted:
        is_quote = marks == _QUOTE
        quotes = places[is_quote]
        # The block ends with a newline, so a quote at its very start finds one before it too.
        neighbours = np.concatenate([raw[quotes[::2] - 1], raw[quotes[1::2] + 1]])
        allowed = np.zeros(256, dtype=bool)
        allowed[[separator, _NEWLINE, _RETURN, _QUOTE]] = True
        if len(quotes) % 2 or not allowed[neighbours].all():
            return None
        outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
        marks = marks[outside]
    rows = np.count_nonzero(marks == _NEWLINE)
    if len(marks) != rows * width or (marks[width - 1 :: width] != _NEWLINE).any():
        return None
    if quoted and np.count_nonzero(newlines := every_mark == _NEWLINE) > rows:
        return [first, *(first + 1 + np.flatnonzero(outside[newlines])[:-1]).tolist()]
    return range(first, first + rows)


def _unclosed(line: int, layout: Layout) -> DataError:
    return DataError(f"Line {line} of {layout.title} has an unclosed quote, or text after a closing quote.")


def _mend(data: bytes, first: int, layout: Layout) -> tuple[Records, int]:
    """The whole rows in `data`, rewritten as regular ones, and the number of lines that they took."""
    text = re.sub("\r+\n", "\n", data.decode())
    mended = io.StringIO()
    writer = csv.writer(mended, delimiter=layout.separator)
    lines: list[int] = []
    used = 0
    try:
        for row, end in split_rows(text, layout.separator, strict=True):
            line, used = first + used, end
            if len(row) != layout.width:
                if layout.width > 1 and (not any(map(str.strip, row)) or row[0].startswith("# ")):
                    continue
                if 0 < len(row) < layout.named or any(map(str.strip, row[layout.width :])):
                    raise DataError(
                        f"Line {line} of {layout.title} has {counted(len(row), 'field')}, but the header has "
                        f"{layout.named}. Mend the ragged row; or if the separator is not "
                        f"{layout.separator!r}, give it as in {option('separator', ';')}."
                    )
                row = (row + [""] * layout.width)[: layout.width]
            writer.writerow(row)
            lines.append(line)
    except csv.Error as error:
        if "new-line" in str(error):
            raise DataError(f"Line {first + used} of {layout.title} has a stray carriage return.") from None
        # Running out of data inside quotes is no fault yet: the cell may end in the next block.
        if "end of data" not in str(error):
            raise _unclosed(first + used, layout) from None
    return Records(mended.getvalue().encode(), lines), used


def whole_lines(blocks: Iterable[bytes], title: str) -> Iterator[tuple[bytes, bool]]:
    """The same bytes in blocks that end with a newline, each with whether it is the last."""
    rest = b""
    stream = iter(blocks)
    block = next(stream, None)
    while block is not None:
        following = next(stream, None)
        length = len(rest) + (block.find(b"\n") + 1 or len(block))
        limits.enforce(length, limits.LINE_BYTES, f"The length in bytes of a line in {title}")
        if following is None:
            yield rest + block + (b"" if block.endswith(b"\n") else b"\n"), True
        elif cut := block.rfind(b"\n") + 1:
            yield rest + memoryview(block)[:cut], False
            rest = block[cut:]
        else:
            rest += block
        block = following


def _after_lines(data: bytes, count: int) -> bytes:
    parts = data.split(b"\n", count)
    return parts[-1] if len(parts) > count else b""


def records(blocks: Iterable[bytes], skip: int, layout: Layout) -> Iterator[Records]:
    """The rows after the first `skip` lines, without empty lines or the empty rows that end a spreadsheet."""
    line, rest = skip + 1, b""
    for block, last in whole_lines(blocks, layout.title):
        if skip:
            data = _after_lines(block, skip)
            skip = 0 if data else max(skip - block.count(b"\n"), 0)
        else:
            data = rest + block
        if last:
            end = len(data.rstrip(b" \r\n" + layout.separator.encode()))
            data = data[: data.find(b"\n", end) + 1] if end else b""
        if not data:
            continue
        if (lines := _regular(data, line, layout)) is not None:
            found, rest = Records(data, lines, last), b""
            used = len(lines) if isinstance(lines, range) else data.count(b"\n")
        else:
            found, used = _mend(data, line, layout)
            rest = _after_lines(data, used)
        line += used
        if rest and (last or len(rest) > limits.LINE_BYTES):
            raise _unclosed(line, layout)
        if found.lines:
            yield Records(found.data, found.lines, last)
