"""The first and last lines of a text file as rows of cells, and the separator and names that they show."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice, repeat, takewhile

from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.formats.decoding import Block, TextFile, decode
from conjugant.tables.formats.delimited.mending import split_rows, unclosed_quote
from conjugant.tables.formats.delimited.writing import DEFUSED
from conjugant.tables.margins import body_rows
from conjugant.tables.margins.header import HEAD_ROWS, Lines
from conjugant.tables.margins.totals import END_ROWS
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.values.kinds import is_word

SEPARATOR_ADVICE = option("separator", ";")
_HEAD_BYTES = 2**15
_FEWEST_LINES = 10
# The separator is guessed from about so many rows, spread over the head: its first may all be titles.
_SNIFFED_ROWS = 10
_SEPARATORS = "\t;|,"
# What `str.strip` takes off in ASCII, but for line ends.
_SPACES = " \t\v\f\x1c\x1d\x1e\x1f"
_SEPARATOR_LINE = re.compile(r'"?sep=([ -~\t])"?[,;\t]*\r?\n', re.I)
_QUOTED = re.compile(r'"[^"]*"')


def first_lines(text: TextFile, options: ReadOptions, title: str) -> str:
    """Return the text of a file's first lines."""
    data, lines = b"", 0
    for block in text.blocks(_HEAD_BYTES):
        data += block.data
        lines += block.lines
        if block.is_last or lines - data.count(b"\n#") > _FEWEST_LINES + (options.header_line or 0):
            break
    if options.last_line:
        data = b"".join(data.splitlines(keepends=True)[: options.last_line])
    return decode(data, title, 1)


def separated(head: str, options: ReadOptions, file: DataFile) -> tuple[str, str]:
    """Return a file's first lines without any that declares their separator, and that separator."""
    if declared := _SEPARATOR_LINE.match(head):
        return head[declared.end() - 1 :], options.separator or declared[1]
    table = head.split("\n", (options.header_line or 1) - 1)[-1]
    line = table.partition("\n")[0]
    separator = options.separator or file.separators.get(line) or _guess_separator(table, options, file.title)
    return head, separator


def _guess_separator(table: str, options: ReadOptions, title: str) -> str:
    from clevercsv import Detector

    # What is in quotes separates nothing, and may span lines.
    rows = [row for row in _QUOTED.sub("text", table).splitlines() if row and not row.startswith("# ")]
    sample = "\n".join(rows[:: len(rows) // _SNIFFED_ROWS + 1])
    usual = (options.earlier and options.earlier.separator) or ""
    dialect = Detector().detect(sample, delimiters=_SEPARATORS + usual)
    if dialect is None:
        raise DataError(
            f"Cannot tell what separates the columns of {title}. Give it with {SEPARATOR_ADVICE}."
        )
    # A table of one column has no separator, and is read as a CSV file is.
    return dialect.delimiter or ","


def _quoted_rows(split: Iterable[tuple[list[str], int]], first_line: int) -> Lines:
    rows, starts = [], [first_line]
    for row, used in split:
        rows.append(tuple(map(str.strip, row)))
        starts.append(first_line + used)
    return Lines(rows, starts)


def _plain_rows(lines: Sequence[str], separator: str, first_line: int) -> Lines:
    # Tuples, because the garbage collector would walk lists again and again while many files are open.
    rows = [
        tuple(line.split(separator)) if line else () for line in map(str.removesuffix, lines, repeat("\r"))
    ]
    text = "".join(lines)
    if not text.isascii() or any(space in text for space in _SPACES if space != separator):
        rows = [tuple(map(str.strip, row)) for row in rows]
    return Lines(rows, range(first_line, first_line + len(rows) + 1))


def head_rows(head: str, separator: str, options: ReadOptions) -> Lines:
    """Return the rows among which the header is looked for."""
    most = HEAD_ROWS + (head.count("\n#") if "#" in head else 0) + (options.header_line or 0)
    # A run of spaces is one separator.
    if '"' in head or separator == " ":
        return _quoted_rows(islice(split_rows(head, separator), most), 1)
    return _plain_rows(head.split("\n", most)[:-1], separator, 1)


def foot_rows(block: Block, separator: str) -> Lines:
    """Return the last rows of a file's last block. Where their quotes are stray, each line is a row."""
    last = block.data.rsplit(b"\n", END_ROWS + 1)[-END_ROWS - 1 :]
    *lines, _ = (text := b"\n".join(last).decode(errors="replace")).split("\n")
    # With an odd number of quotes below it, a line lies inside a cell.
    quotes = text.count('"') if '"' in text else 0
    while len(lines) < block.lines and quotes % 2:
        quotes -= lines.pop(0).count('"')
    first_line = block.first_line + block.lines - len(lines)
    if quotes:
        with suppress(csv.Error):
            return _quoted_rows(split_rows("\n".join([*lines, ""]), separator, strict=True), first_line)
    return _plain_rows(lines, separator, first_line)


def column_names(text: str, head: Lines, header: int, separator: str, title: str) -> list[str]:
    """Return the names in the row at `header`, whose `text` runs on to the end of the head.

    R's write.table starts each row with a name that the header lacks, and that column gets an empty one.
    """
    line, spanned = head.starts[header], head.starts[header + 1] - head.starts[header]
    lines = text.split("\n", spanned + 2)
    may_be_unclosed = spanned > 1 or lines[0].count('"') % 2 == 1
    try:
        if may_be_unclosed:
            list(split_rows("\n".join(lines[:spanned]), separator, strict=True))
    except csv.Error:
        raise unclosed_quote(line, title) from None
    names = [re.sub(DEFUSED, r"\1", name) if name[:1] == "'" else name for name in head.rows[header]]
    body = body_rows(head.rows, header, len(names))
    firsts = [
        row[0] for row in takewhile(lambda row: len(row) == len(names) + 1, map(head.rows.__getitem__, body))
    ]
    if len(set(firsts)) < max(len(body), 2) or not any(head.rows[at][-1] for at in body):
        return names
    # Between commas, one cell too many is as likely a decimal comma.
    are_numbers = separator != "," and all(map(str.isdecimal, firsts)) and sorted(firsts, key=int) == firsts
    are_quoted = all(line[:1] == '"' for line in lines[:3])
    are_words = len(names) > 1 and all(map(is_word, firsts))
    return ["", *names] if are_quoted or are_numbers or are_words else names
