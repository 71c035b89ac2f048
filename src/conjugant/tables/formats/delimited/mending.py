"""Splitting delimited text with Python's csv module, which mends an odd row or finds the faulty line."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from conjugant.errors import DataError, counted
from conjugant.support import limits
from conjugant.tables.formats.decoding import decode
from conjugant.tables.margins.header import is_comment
from conjugant.tables.options import option
from conjugant.tables.values.numerals import is_number

# Each row's cells, and how many lines have been used up by its end.
_Split: TypeAlias = Iterator[tuple[list[str], int]]
_ENCLOSED = re.compile(r'"(?:[^"]|"")*"')


class RowLayout(NamedTuple):
    """The shape of a file's rows: `width` cells, of which those past `named` may be left off."""

    title: str
    separator: str
    width: int
    named: int
    keep_empty_rows: bool


class Records(NamedTuple):
    """Rows of the right width, which start on these `lines`. So many rows of `empty` cells were taken out.

    Unless it `is_quoted`, a quote in the `data` is a mere character.
    """

    data: bytes
    lines: Sequence[int]
    empty: int = 0
    is_quoted: bool = True


def _csv_rows(lines: Iterable[str], separator: str, is_padded: bool, strict: bool) -> _Split:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))
    reader = csv.reader(
        lines, delimiter=separator, skipinitialspace=is_padded or separator == " ", strict=strict
    )
    return ((row, reader.line_num) for row in reader)


def _lines_of(text: str, separator: str) -> list[str]:
    if '" ' in text:
        text = re.sub(f'" +(?=[{re.escape(separator)}\r\n])', '"', text)
    return io.StringIO(text, newline="\n").readlines()


def split_rows(text: str, separator: str, strict: bool = False) -> _Split:
    """Return each row's cells, and how many lines have been used up by its end."""
    return _csv_rows(_lines_of(text, separator), separator, ' "' in text, strict)


def _checked_rows(text: str, first: int, layout: RowLayout, last: bool) -> _Split:
    """Yield the rows of text from line `first`, which may stop inside a cell unless it is the `last`.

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
        used += 1
        yield [cell[1:-1].replace('""', '"') if _ENCLOSED.fullmatch(cell) else cell for cell in cells], used


def _are_whole_rows(lines: Sequence[str], layout: RowLayout) -> bool:
    """Return whether lines that quotes join are each a row: full, and with a number in one column."""
    rows = [line.split(layout.separator) for line in lines]
    if layout.width == 1 or any(len(row) != layout.width for row in rows):
        return False
    numbers = [[is_number(cell.strip()) for cell in cells] for cells in zip(*rows, strict=True)]
    # Between tabs a quote is rarely meant, so there it is enough that no column has a number in only some.
    return any(map(all, numbers)) or (layout.separator == "\t" and not any(map(any, numbers)))


def unclosed_quote(line: int, title: str) -> DataError:
    """Return the error for a row whose quotes do not pair up."""
    return DataError(f"There is an unclosed quote, or text after a closing quote, in line {line} of {title}.")


def _ragged(row: Sequence[str], line: int, layout: RowLayout) -> DataError:
    return DataError(
        f"There is a ragged row in line {line} of {layout.title}: it has {counted(len(row), 'field')}, "
        f"and the header has {layout.named}. If the separator is not {layout.separator!r}, give it as in "
        f"{option('separator', ',' if layout.separator == ';' else ';')}. If the table ends above that line, "
        f"give {option('last-line', line - 1)}."
    )


def mend(data: bytes, first: int, layout: RowLayout, last: bool = True) -> tuple[Records, int]:
    """Return the whole rows in `data`, rewritten as regular ones, and the number of lines that they took."""
    mended = io.StringIO()
    writer = csv.writer(mended, delimiter=layout.separator)
    lines: list[int] = []
    used = empty = 0
    for row, end in _checked_rows(decode(data, layout.title, first), first, layout, last):
        line, used = first + used, end
        # In a table of one column, an empty line is how a missing cell is written.
        if layout.width > 1 and len(row) < layout.width and not "".join(row).strip():
            continue
        if layout.width > 1 and not any(row) and not layout.keep_empty_rows:
            empty += 1
            continue
        if len(row) != layout.width:
            if is_comment(row, layout.width):
                continue
            if 0 < len(row) < layout.named or any(map(str.strip, row[layout.width :])):
                raise _ragged(row, line, layout)
            row = (row + [""] * layout.width)[: layout.width]
        writer.writerow(row)
        lines.append(line)
    return Records(mended.getvalue().encode(), lines, empty), used
