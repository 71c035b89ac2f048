"""CSV, TSV and their relatives."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl

from conjugant.errors import DataError
from conjugant.tables.decoding import BLOCK_BYTES, TextFile
from conjugant.tables.files import DataFile
from conjugant.tables.header import check_header, find_header, header_notes, total_notes
from conjugant.tables.labels import text_labels
from conjugant.tables.memory import pandas_frame
from conjugant.tables.numerals import GROUPING, MISSING_WORDS, PATTERNS
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.polars_tables import POLARS_ERRORS, frame_chunks, reading
from conjugant.tables.records import Layout, Records, records, split_rows, whole_lines
from conjugant.tables.table import Cells, Chunk, Marks, Table

if TYPE_CHECKING:
    import pandas as pd

_HEAD_BYTES = 2**16
_HEAD_ROWS = 100
# In order of preference: a file of semicolons often has a comma in every line too, but not the reverse.
_SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n', re.I)
_QUOTED = re.compile(r'"[^"]*"')


def _guess_separator(head: str, title: str) -> str:
    # The sniffer wants equal counts on all lines, which titles and ragged rows spoil. So it is shown just
    # which separators each line has outside quotes.
    lines = [line for line in _QUOTED.sub("x", head).split("\n", _HEAD_ROWS)[:_HEAD_ROWS] if line.strip()]
    sample = [found for line in lines if (found := "".join(mark for mark in _SEPARATORS if mark in line))]
    if len(sample) * 3 <= len(lines):
        return ","  # A single column.
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff("\n".join(sample), _SEPARATORS).delimiter
    except csv.Error:
        raise DataError(
            f"Cannot tell what separates the columns of {title}. Give {option('separator', ';')}."
        ) from None


def _numbers(texts: pl.Series, mark: str | None) -> pl.Series:
    """Numbers with spaces, grouped digits or words for missing; or the text, if there is anything else."""
    text = pl.first().str.strip_chars()
    if mark is None:
        plain = pl.when(~text.str.contains(".", literal=True)).then(text)
    else:
        ungrouped = text.str.replace_many(dict.fromkeys(GROUPING[mark], "") | {mark: "."})
        plain = pl.when(text.str.contains(f"^{PATTERNS[mark]}(?:[eE][-+]?[0-9]+)?$")).then(ungrouped)
    numbers = texts.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()
    others = texts.filter(numbers.is_null()).drop_nulls().unique()
    return numbers if all(other.strip().lower() in MISSING_WORDS for other in others) else texts


class DelimitedTable(Table):
    """A text file, parsed block by block so that memory does not grow with it."""

    typed = False

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self._text = TextFile(file, options.encoding)
        head = self._head()
        declared = _SEPARATOR_LINE.match(head)
        if declared:
            head = head[declared.end() - 1 :]
        separator = options.separator or (declared[1] if declared else _guess_separator(head, file.title))
        self.separator = separator
        try:
            found = list(islice(split_rows(re.sub("\r+\n?", "\n", head), separator), _HEAD_ROWS))
        except csv.Error as error:
            raise DataError(f"Cannot read {file.title}: {error}.") from None
        rows = [row for row, _ in found]
        at = find_header(rows, file.title)
        header, self._skip = found[at]
        line = found[at - 1][1] + 1 if at else 1
        if self._skip > line:
            # Mending refuses an unclosed quote, which would have swallowed rows into a name.
            list(records([head.encode()], line - 1, Layout(file.title, separator, len(header), 0)))
        place = f"line {line} of {file.title}"
        self._rows = [row for row in rows[at + 1 :] if len(row) >= min(len(header), 2)]
        if self._rows and all(len(row) == len(header) + 1 for row in self._rows) and _has_row_names(head):
            header = ["", *header]
        check_header(header, place)
        named = max(position + 1 for position, name in enumerate(header) if name.strip())
        self._layout = Layout(file.title, separator, len(header), named)
        super().__init__(header, file.title)
        self.notes += header_notes(rows, at, place)
        self._missing_words: set[str] = {"NA"} if ",NA" in head.replace(separator, ",") else set()

    def _head(self) -> str:
        """The first lines."""
        head = b""
        for block, _ in whole_lines(self._text.blocks(_HEAD_BYTES), self._text.file.title):
            head += block
            if head.count(b"\n") >= 10:
                break
        if b"\0" in head[: head.find(b"\n")]:
            raise DataError(
                f"{self._text.file.title} is not text in UTF-8, nor a format that can be read. "
                f"If it is text, give {option('encoding', 'utf-16-le')}."
            )
        return head.decode()

    def first_rows(self) -> Sequence[Sequence[str]]:
        return self._rows

    def samples(self, position: int) -> Iterator[Cells]:
        yield Cells("text", text_labels([row[position] for row in self._rows if position < len(row)]))
        for found in self._records():
            for chunk in self._chunks(found, [position], {}):
                yield chunk.columns[position]

    def _records(self, report: bool = False) -> Iterator[Records]:
        return records(self._text.blocks(BLOCK_BYTES, report), self._skip, self._layout)

    def _parse(self, data: bytes, positions: Sequence[int], numbers: Marks) -> dict[int, pl.Series]:
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=self._layout.separator,
            schema={str(at): pl.Float64 if at in numbers else pl.String for at in range(self._layout.width)},
            columns=list(positions),
            decimal_comma="," in numbers.values(),
            null_values={str(at): "NA" for at in numbers} if self._missing_words else None,
            raise_if_empty=False,
        )
        return dict(zip(positions, frame, strict=True))

    def _columns(self, data: bytes, positions: Sequence[int], marks: Marks) -> dict[int, pl.Series]:
        # polars takes a point as a decimal point even among decimal commas, and so misreads 1.234.
        if all(mark == "." for mark in marks.values()) or (
            len(set(marks.values())) == 1 and b"." not in data
        ):
            with suppress(*POLARS_ERRORS):
                return self._parse(data, positions, marks)
        with reading(self.title):
            columns = self._parse(data, positions, {})
        return columns | {at: _numbers(columns[at], mark) for at, mark in marks.items()}

    def _place(self, lines: Sequence[int]) -> Callable[[int], str]:
        return lambda row: f"line {lines[row]} of {self.title}"

    def _chunks(self, found: Records, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        columns = self._columns(found.data, positions, marks) if positions else {}
        return frame_chunks(columns, len(found.lines), self._place(found.lines))

    def chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        for found in self._records(report=True):
            if found.last:
                line = found.data[found.data.rfind(b"\n", 0, -1) + 1 :].decode()
                self.notes += total_notes(line.replace('"', "").split(self._layout.separator), self.title)
            yield from self._chunks(found, positions, marks)

    def frames(self) -> "Iterator[pd.DataFrame]":
        for found in self._records():
            yield pandas_frame(self.names, self._columns(found.data, range(len(self.names)), {}).values())


def _has_row_names(head: str) -> bool:
    """Whether lines start as R's write.table starts them: with a quoted name that the header lacks."""
    return all(line.startswith('"') for line in head.split("\n", 3)[:3] if line)
