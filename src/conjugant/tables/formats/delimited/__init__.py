"""CSV, TSV and their relatives."""

import csv
import io
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import chain, cycle, islice, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError
from conjugant.parallel import begun
from conjugant.tables.files import DataFile
from conjugant.tables.formats.decoding import TextFile, decode
from conjugant.tables.formats.delimited.condensing import condense, worth_condensing
from conjugant.tables.formats.delimited.records import (
    Layout,
    Records,
    check,
    records,
    split_rows,
    unclosed_quote,
)
from conjugant.tables.formats.delimited.writing import write
from conjugant.tables.formats.header import HEAD_ROWS, check_header, emptied_notes, find_header, note_header
from conjugant.tables.formats.totals import is_total, skipped_total
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import Cells, Chunk, Labels, Marks, Table, Untyped
from conjugant.tables.values.labels import text_labels
from conjugant.tables.values.numerals import MISSING_WORDS, plain_numbers

if TYPE_CHECKING:
    import polars as pl

    from conjugant.tables.formats.delimited.blocks import BlockParser

__all__ = ["read", "write"]

_HEAD_BYTES = 2**15
_BLOCKS_AHEAD = 3
# Python parses this much in the time that polars takes to begin, let alone to load.
SMALL_BYTES = 2**15
# In order of preference: a file of semicolons often has a comma in every line too, but not the reverse.
_SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(r'"?sep=([ -~\t])"?[,;\t]*\r?\n', re.I)
_QUOTED = re.compile(r'(?<![^,;|\s])"(?:[^"]|"")*+"')
_ADVICE = option("separator", ";")


@lru_cache(16)  # Files that come together have the same sample.
def _sniff(sample: str, marks: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(marks)
    return sniffer.sniff(sample, marks).delimiter


def _guess_separator(head: str, title: str, usual: str | None) -> str:
    marks = _SEPARATORS if usual is None or usual in _SEPARATORS else _SEPARATORS + usual
    # The sniffer wants equal counts on all lines, which titles and ragged rows spoil. So it is shown just
    # which separators each line has outside quotes.
    unquoted = _QUOTED.sub("x", head) if '"' in head else head
    lines = [line for line in unquoted.split("\n", HEAD_ROWS)[:HEAD_ROWS] if line.strip()]
    sample = [found for line in lines if (found := "".join([mark for mark in marks if mark in line]))]
    if len(sample) * 3 <= len(lines):
        return ","  # A single column.
    # It tolerates one odd line in twenty, so a short file has its last rows repeated to outweigh a title.
    sample += islice(cycle(sample[len(sample) // 2 :]), HEAD_ROWS - len(sample))
    sample = sample[:1] if len(set(sample)) == 1 else sample  # The same answer, ten times as soon.
    try:
        return _sniff("\n".join(sample), marks)
    except csv.Error:
        raise DataError(
            f"Cannot tell what separates the columns of {title}. Give it with {_ADVICE}."
        ) from None


def _first_lines(text: TextFile, title: str) -> str:
    head = b""
    for block, _ in text.blocks(_HEAD_BYTES):
        head += block
        if head.count(b"\n") >= 10:
            break
    if b"\0" in head[: head.find(b"\n")]:
        raise DataError(
            f"{title} is in no format that can be read. For text, give {option('encoding', 'utf-16-le')}."
        )
    return decode(head, title, 1)


def _has_row_names(head: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether rows start as R's write.table starts them: with a quoted name that the header lacks."""
    longer = len(rows) > 1 and all(len(row) == len(header) + 1 for row in rows)
    return (
        longer and any(row[-1] for row in rows) and all(line[:1] == '"' for line in head.split("\n", 3)[:3])
    )


def _is_small(found: Records) -> bool:
    return found.last and len(found.data) <= SMALL_BYTES


class DelimitedTable(Table):
    """A text file, parsed block by block so that memory does not grow with it."""

    typed = False

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        title = file.title
        self._text = TextFile(file, options)
        head = _first_lines(self._text, title)
        if declared := _SEPARATOR_LINE.match(head):
            head = head[declared.end() - 1 :]
        self.separator = separator = options.separator or (
            declared[1] if declared else _guess_separator(head, title, options.habits.separator)
        )
        found = list(islice(split_rows(re.sub("\r(?!\r?\n)", " ", head), separator), HEAD_ROWS))
        rows = [row for row, _ in found]
        at = find_header(rows, title)
        header, self._skip = found[at]
        line = found[at - 1][1] + 1 if at else 1
        if any("\n" in name for name in header):
            try:
                list(split_rows("\n".join(head.split("\n")[line - 1 : self._skip]), separator, strict=True))
            except csv.Error:
                raise unclosed_quote(line, title) from None
        self._rows = [row for row in rows[at + 1 :] if any(row) and len(row) >= min(len(header), 2)]
        if _has_row_names(head, header, self._rows):
            header = ["", *header]
        check_header(header, place := f"line {line} of {title}")
        super().__init__(header, title)
        note_header(self, rows, at, place)
        self._total_row = options.total_row
        self._has_total: bool | None = None
        if len(header) == 1:
            self.advice = f"It is read as one column; if it has more, give their separator with {_ADVICE}."
        named = max(position + 1 for position, name in enumerate(header) if name.strip())
        self._layout = Layout(title, separator, len(header), named, options.keep_empty_rows)
        commas_possible = separator == ";" or (separator != "," and "," in head)
        self._decimal_points = options.decimal == "." or not (options.decimal or commas_possible)

    @cached_property
    def _parser(self) -> "BlockParser":
        from conjugant.tables.formats.delimited.blocks import BlockParser

        words = (cell for cell in set(chain(*self._rows)) if cell and cell.lower() in MISSING_WORDS)
        return BlockParser(self._layout, min(words, default=None))

    def first_rows(self) -> Sequence[Sequence[str]]:
        return self._rows

    def samples(self, position: int) -> Iterator[Cells]:
        yield Cells("text", text_labels([row[position] for row in self._rows if position < len(row)]))
        seen = len(self._rows)
        for found in self._records():
            for chunk in self._read(found, [position], {})[1]:
                kind, labels = chunk.columns[position]
                assert isinstance(labels, Labels)
                yield Cells(kind, Labels(labels.codes[seen:], labels.levels))
                seen = max(seen - chunk.rows, 0)

    def _all_records(self) -> Iterator[Records]:
        return records(self._text.blocks(), self._skip, self._layout)

    def _records(self) -> Iterator[Records]:
        """The rows, without a row of totals at the end."""
        for found, following in pairwise(chain(self._all_records(), [None])):
            assert found is not None
            start = found.data.rfind(b"\n", 0, -1) + 1
            if following is not None or not self._is_total(found.data[start:]):
                yield found
            elif start:
                yield replace(found, data=found.data[:start], lines=found.lines[:-1])

    def _is_total(self, line: bytes) -> bool:
        # With an odd number of quotes, the line is the end of a longer cell.
        if self._has_total is None and line.strip() and line.count(b'"') % 2 == 0:
            text = line.decode(errors="replace").replace("\r", " ").rstrip(" \n")
            row = next(split_rows(text, self._layout.separator))[0][: len(self.names)]
            self._has_total = is_total(row, self._texts(self._all_records()), self._total_row, self.title)
            self.notes += [skipped_total(self.title)] * self._has_total
        return bool(self._has_total)

    def _texts(self, blocks: Iterator[Records]) -> "Iterator[pl.DataFrame]":
        yield from self._parser.texts(blocks)

    def _read(self, found: Records, positions: Sequence[int], marks: Marks) -> tuple[Records, list[Chunk]]:
        if _is_small(found):
            with suppress(csv.Error):
                return self._read_small(found, positions, marks)
        return self._parser.chunks(found, positions, marks)

    def _read_small(
        self, found: Records, positions: Sequence[int], marks: Marks
    ) -> tuple[Records, list[Chunk]]:
        decode(found.data, self.title, found.lines[0] if found.lines else 1)
        found = check(found, self._layout)
        lines = io.StringIO(found.data.decode(), newline="\n")
        rows = [row or [""] for row in csv.reader(lines, delimiter=self._layout.separator)]
        columns = {}
        for at in positions:
            texts = [row[at] for row in rows]
            numbers = plain_numbers(texts, marks[at]) if at in marks else None
            columns[at] = Cells("text", text_labels(texts)) if numbers is None else Cells("number", numbers)
        return found, [Chunk(columns, len(rows), self._layout.places(found.lines))] if rows else []

    def _tally(self, found: Records, positions: Sequence[int], marks: Marks) -> tuple[Records, list[Chunk]]:
        if _is_small(found) or not positions:
            return self._read(found, positions, marks)
        large = self.file is not None and worth_condensing(found, self.file.size)
        if not large or (condensed := condense(found, positions, self._layout)) is None:
            return self._parser.tally(found, positions, marks)
        found, chunks = self._parser.chunks(condensed[0], positions, marks)
        repeats = np.split(condensed[1], np.cumsum([chunk.rows for chunk in chunks]))
        return found, [replace(chunk, repeats=each) for chunk, each in zip(chunks, repeats, strict=False)]

    def _read_ahead(
        self, positions: Sequence[int], marks: Marks, tallied: bool
    ) -> Iterator[tuple[Records, list[Chunk]]]:
        """Blocks in order, parsed on other threads while this one reads the file and uses the results."""
        pending: deque[Callable[[], tuple[Records, list[Chunk]]]] = deque()
        read = self._tally if tallied else self._read
        with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
            for found in self._records():
                if found.last and not pending:
                    yield read(found, positions, marks)  # A small file needs no thread.
                    continue
                pending.append(begun(pool, partial(read, found, positions, dict(marks))))
                if len(pending) >= _BLOCKS_AHEAD:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()

    def tallied_chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        return self.chunks(positions, marks, tallied=True)

    def chunks(self, positions: Sequence[int], marks: Marks, tallied: bool = False) -> Iterator[Chunk]:
        emptied = 0
        for found, chunks in self._read_ahead(positions, marks, tallied):
            emptied += found.emptied
            yield from chunks
        self.notes += emptied_notes(emptied, self.title)

    def pieces(self) -> Iterator[Sequence[Any]]:
        for texts in self._texts(self._records()):
            yield [Untyped(column) if self._decimal_points else column for column in texts]


read = DelimitedTable
