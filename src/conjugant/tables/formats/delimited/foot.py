"""The last rows of a text file, among which there may be remarks and totals."""

import csv
from contextlib import suppress
from typing import NamedTuple

from conjugant.tables.formats.delimited.records import split_rows
from conjugant.tables.table import END_ROWS, Rows


class Foot(NamedTuple):
    """Some last `rows`, and the number of lines from the start of each to the end, and then 0."""

    rows: Rows
    lines_from: list[int]


def read_foot(block: bytes, separator: str) -> Foot:
    """The foot of a file's last block. Where its quotes are stray, each line is a row."""
    start = _start_of_last_lines(block, END_ROWS)
    lines = block[start:].decode(errors="replace").split("\n")[:-1]
    # With an odd number of quotes below it, a line lies inside a cell.
    quotes = block.count(b'"', start)
    while start and quotes % 2 and lines:
        quotes -= lines.pop(0).count('"')
    split = [(line.split(separator), end) for end, line in enumerate(lines, 1)]
    if quotes:
        with suppress(csv.Error):
            split = list(split_rows("\n".join([*lines, ""]), separator, strict=True))
    lines_from = [len(lines), *(len(lines) - end for _, end in split)]
    return Foot([list(map(str.strip, row)) for row, _ in split], lines_from)


def without_last_lines(block: bytes, count: int) -> bytes:
    """A block of whole lines, less so many at its end."""
    return block[: _start_of_last_lines(block, count)]


def _start_of_last_lines(block: bytes, count: int) -> int:
    end = len(block)
    for _ in range(count):
        end = block.rfind(b"\n", 0, max(end - 1, 0)) + 1
    return end
