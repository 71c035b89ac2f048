"""What a text file's first lines show: its separator, its header, and the line on which its rows start."""

import csv
import re
from collections.abc import Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from conjugant.errors import DataError
from conjugant.tables.formats import margins
from conjugant.tables.formats.decoding import TextFile, decode
from conjugant.tables.formats.delimited.records import split_rows, unclosed_quote
from conjugant.tables.formats.delimited.writing import DEFUSED
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import END_ROWS, Rows
from conjugant.tables.values.kinds import is_word

SEPARATOR_ADVICE = option("separator", ";")
_HEAD_BYTES = 2**15
_FEWEST_LINES = 10
# The separator is guessed from so many lines at each end of the head: its first may all be titles.
_SNIFFED_LINES = 20
_SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(r'"?sep=([ -~\t])"?[,;\t]*\r?\n', re.I)
_COMMENT = re.compile(rb"^#", re.M)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19]")
_UTF16 = {"utf-16-le": re.compile(rb"(?:[\t-~]\0){2}"), "utf-16-be": re.compile(rb"(?:\0[\t-~]){2}")}


class Head(NamedTuple):
    """A file's first `rows`, which start on these `lines`, with one more line for the row after them.

    The `names` are from the row at `header`. The rows at `body` are the first data, past any `subheaders`.
    The header's first line is `header_text`.
    """

    separator: str
    rows: Rows
    lines: Sequence[int]
    header: int
    names: Sequence[str]
    subheaders: int
    body: Sequence[int]
    first_line: int
    header_text: str

    @property
    def is_regular(self) -> bool:
        """Whether the rows at `body` are just what a full read gives: one a line, and far from the foot."""
        if len(self.body) < END_ROWS or len(self.rows) < self.body[-1] + END_ROWS // 2:
            return False
        lines = self.lines[self.body[-1] + 1] - self.first_line
        return lines == len(self.body) and all(len(self.rows[at]) == len(self.names) for at in self.body)


def refuse_binary(start: bytes, options: ReadOptions, title: str) -> None:
    """Refuse a file whose first bytes are not those of text."""
    if options.encoding or start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return
    for encoding, pattern in _UTF16.items():
        if pattern.match(start):
            raise DataError(
                f"{title} is text with no mark of its encoding. Give {option('encoding', encoding)}."
            )
    if (
        start.startswith(b"%PDF")
        or b"\0" in start.partition(b"\n")[0]
        or len(_CONTROL.findall(start)) > 2 + len(start) / 100
    ):
        raise DataError(
            f"{title} is not text, nor a table in any format that can be read. Save it as CSV or Parquet."
        )


def read_head(text: TextFile, options: ReadOptions, title: str) -> Head:
    """The head of a text file."""
    lines = _first_lines(text, options, title)
    if declared := _SEPARATOR_LINE.match(lines):
        lines = lines[declared.end() - 1 :]
    separator = options.separator or (declared[1] if declared else _guess_separator(lines, options, title))
    comments = lines.count("\n#")
    split = list(
        islice(split_rows(lines, separator), margins.HEAD_ROWS + comments + (options.header_line or 0))
    )
    rows, starts = [[cell.strip() for cell in row] for row, _ in split], [1, *(end + 1 for _, end in split)]
    header = margins.locate_header(rows, starts[:-1], options, title)
    own_lines = lines.split("\n", starts[header + 1] + 1)[starts[header] - 1 :]
    if (spanned := starts[header + 1] - starts[header]) > 1 or "\n" in "".join(split[header][0]):
        try:
            list(split_rows("\n".join(own_lines[:spanned]), separator, strict=True))
        except csv.Error:
            raise unclosed_quote(starts[header], title) from None
    names = [re.sub(DEFUSED, r"\1", name) if name[:1] == "'" else name for name in rows[header]]
    filled = (
        at for at in range(header + 1, len(rows)) if any(rows[at]) and len(rows[at]) >= min(len(names), 2)
    )
    body = list(islice(filled, END_ROWS))
    first_rows = [rows[at] for at in body]
    if _have_row_names(first_rows, len(names), separator, all(line[:1] == '"' for line in own_lines[:3])):
        names = ["", *names]
    subheaders = margins.count_subheaders(names, first_rows, options.header_line is not None)
    first_line = starts[body[subheaders - 1] + 1 if subheaders else header + 1]
    return Head(
        separator, rows, starts, header, names, subheaders, body[subheaders:], first_line, own_lines[0]
    )


def _first_lines(text: TextFile, options: ReadOptions, title: str) -> str:
    head = b""
    for block, _ in text.blocks(_HEAD_BYTES):
        head += block
        if head.count(b"\n") - len(_COMMENT.findall(head)) >= _FEWEST_LINES + (options.header_line or 0):
            break
    if options.last_line:
        head = b"".join(head.splitlines(keepends=True)[: options.last_line])
    return decode(head, title, 1)


def _guess_separator(head: str, options: ReadOptions, title: str) -> str:
    usual = options.earlier and options.earlier.separator
    candidates = [mark for mark in dict.fromkeys(_SEPARATORS + (usual or "")) if mark in head]
    if candidates in ([], [","], ["\t"]):
        return "".join(candidates) or ","
    from clevercsv import Detector

    lines = head.split("\n")[(options.header_line or 1) - 1 :]
    lines = [line for line in lines if line.strip() and not line.startswith("# ")] or lines
    sample = lines[:_SNIFFED_LINES] + lines[_SNIFFED_LINES:][-_SNIFFED_LINES:]
    dialect = Detector().detect("\n".join(sample), delimiters=candidates)
    if dialect is None:
        raise DataError(
            f"Cannot tell what separates the columns of {title}. Give it with {SEPARATOR_ADVICE}."
        )
    return dialect.delimiter or ","


def _have_row_names(rows: Rows, named: int, separator: str, are_quoted: bool) -> bool:
    """Whether rows start as R's write.table starts them: with a name that the header lacks."""
    names = [row[0] for row in takewhile(lambda row: len(row) == named + 1, rows)]
    if len(names) < max(len(rows), 2) or len(set(names)) < len(names) or not any(row[-1] for row in rows):
        return False
    # Between commas, one cell too many is as likely a decimal comma.
    are_numbers = separator != "," and all(map(str.isdecimal, names)) and sorted(names, key=int) == names
    return are_quoted or are_numbers or (named > 1 and all(map(is_word, names)))
