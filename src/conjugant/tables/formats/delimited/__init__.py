"""CSV, TSV and their relatives."""

import re
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain, islice
from typing import Self, TypeAlias

from conjugant.support.parallel import begun
from conjugant.tables.cells import StoredColumn
from conjugant.tables.files import DataFile
from conjugant.tables.formats.decoding import Block, TextFile
from conjugant.tables.formats.delimited import ends
from conjugant.tables.formats.delimited.mending import Records, RowLayout
from conjugant.tables.formats.delimited.parsing import BlockParser
from conjugant.tables.formats.delimited.records import some_lines, whole_rows
from conjugant.tables.formats.delimited.writing import write
from conjugant.tables.joining import SmallItem
from conjugant.tables.margins import Margins
from conjugant.tables.margins.header import find_header
from conjugant.tables.margins.totals import END_ROWS
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import (
    NO_MARKS,
    Chunk,
    Chunks,
    Joined,
    Marks,
    Table,
    places,
    sample_rows,
)

__all__ = ["read", "write"]

_BLOCKS_AHEAD = 3
_SAMPLE_BYTES, _COLUMN_BYTES = 2**18, 2**11
# A block's rows without their bytes, and its chunks.
_Parsed: TypeAlias = tuple[Records, list[Chunk]]


class DelimitedTable(Table):
    """A text file, parsed block by block so that memory does not grow with it."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self._text, title = TextFile(file, options), file.title
        text, separator = ends.separated(ends.first_lines(self._text, options, title), options, file)
        head = ends.head_rows(text, separator, options)
        header = find_header(head, options, title)
        text = text.split("\n", head.starts[header] - 1)[-1]
        names = ends.column_names(text, head, header, separator, title)
        super().__init__(names, title)
        self.options, self.notes, self.separator = options, self._text.notes, separator
        self.location = {"format": "text", "separator": separator}
        if len(names) == 1:
            self.advice = f"It is read as one column; if it has more, give {ends.SEPARATOR_ADVICE}."
        self._margins = Margins(self, head, header, self._with_totals, "line")
        header_line = text.partition("\n")[0]
        self._header_text = f"{header_line}\n".encode()
        if len(names) > 1:
            file.separators[header_line] = separator
        named = max(position + 1 for position, name in enumerate(names) if name)
        self._layout = RowLayout(title, separator, len(names), named, options.keep_empty_rows)
        self._parser = BlockParser(self._layout, self.first_rows, options.decimal)

    def _blocks(self, size: int | None = None, with_totals: bool = False) -> Iterator[Block]:
        """Yield the table's lines, without what lies around it."""
        start = self._margins.start if with_totals else self._margins.first_line
        stop = self.options.last_line + 1 if self.options.last_line else sys.maxsize
        for block in self._text.blocks(size):
            is_last = block.is_last or block.first_line + block.lines >= stop
            block = some_lines(block._replace(is_last=is_last), start, stop)
            if is_last:
                block = self._without_empty_end(block)
                foot = partial(ends.foot_rows, block, self._layout.separator)
                stop = self._margins.stop(foot, with_totals)
                block = self._without_empty_end(some_lines(block, start, stop))
            if block.lines or is_last:
                yield self._without_headers(block)
            if is_last:
                return

    def _without_empty_end(self, block: Block) -> Block:
        """Return the block without the empty rows that end a spreadsheet."""
        blanks = " \r\n\x1a" + ("" if self.options.keep_empty_rows else self._layout.separator)
        end = len(block.data.rstrip(blanks.encode()))
        empty = block.data.count(b"\n", end) - 1 if end else block.lines
        return some_lines(block, 0, block.first_line + block.lines - empty)

    def _without_headers(self, block: Block) -> Block:
        """Return the block with an empty line for each repeat of the header, as where files were joined."""
        # Looking for one byte is many times as fast as looking for the line, and most blocks lack some.
        has_letters = all(map(block.data.__contains__, set(self._header_text)))
        if len(self.names) == 1 or not has_letters or self._header_text not in block.data:
            return block
        data, repeats = re.subn(b"(?m)^(?:\xef\xbb\xbf)?" + re.escape(self._header_text), b"\n", block.data)
        note = f"Skipped the lines of {self.title} that repeat its header."
        if repeats and note not in self.notes:
            self.notes.append(note)
        return block._replace(data=data)

    def _texts(self, blocks: Iterator[Block]) -> Chunks:
        """Yield chunks of every column, with each cell as it is spelled."""
        for records in whole_rows(blocks, self._layout):
            yield from self._parser.parse(records(), range(len(self.names)), NO_MARKS, tally=False)

    def _with_totals(self) -> Chunks:
        return self._texts(self._blocks(with_totals=True))

    @cached_property
    def _sample(self) -> tuple[list[Chunk], bool]:
        """Enough of the first rows to judge each column by, and whether they are all the rows."""
        chunks, rows = [], 0
        # polars pays for each column of each block, so even a wide table's blocks have many rows.
        for chunk in self._texts(self._blocks(max(_SAMPLE_BYTES, _COLUMN_BYTES * len(self.names)))):
            chunks.append(chunk)
            if (rows := rows + chunk.rows) >= sample_rows(len(self.names)):
                return chunks, False
        return chunks, True

    def samples(self, position: int) -> Iterator[StoredColumn]:
        chunks, is_whole = self._sample
        for column in (chunk.columns[position] for chunk in chunks):
            # Most callers stop after the first few cells, so the rest are not converted with them.
            yield from (column.take(slice(END_ROWS)), column.take(slice(END_ROWS, None)))
        if not is_whole:
            yield from self.samples_past(position, sum(chunk.rows for chunk in chunks))

    def as_small(self) -> SmallItem | None:
        if not (whole := self._text.whole()) or (self.file and self.file.counted):
            return None
        return SmallItem((self.names, self.separator, self.options), len(whole.data))

    def joined(self, run: Sequence[Self], positions: Sequence[int], marks: Marks) -> Joined | None:
        blocks, parts = [], []
        for table in run:
            (records,) = (rows() for rows in whole_rows(table._blocks(), table._layout))
            table._margins.note_empty_rows(records.empty)
            blocks.append(records)
            parts.append(Chunk({}, len(records.lines), places("line", records.lines, table.title)))
        columns = self._parser.parse_together(blocks, positions, marks)
        return None if columns is None else (columns, parts)

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        def parse(rows: Callable[[], Records]) -> _Parsed:
            records = rows()
            chunks = self._parser.parse(records, positions, dict(marks), tally)
            # Columns that are read, and not just passed through, are converted on this thread too.
            for chunk in chunks if marks is not NO_MARKS else ():
                for column in chunk.columns.values():
                    column.raw  # noqa: B018
            return records._replace(data=b""), chunks

        empty, blocks = 0, whole_rows(self._blocks(), self._layout)
        for records, chunks in _ahead(partial(parse, rows) for rows in blocks):
            empty += records.empty
            if len(records.lines):
                self.location["last_line"] = int(records.lines[-1])
            yield from chunks
        self.location["encoding"] = "utf-8" if self._text.encoding == "ascii" else self._text.encoding
        self._margins.note_empty_rows(empty)


def _ahead(tasks: Iterator[Callable[[], _Parsed]]) -> Iterator[_Parsed]:
    """Yield the tasks' results in order, from other threads, while this one reads the file and uses them."""
    first = list(islice(tasks, 2))
    pending: deque[Callable[[], _Parsed]] = deque()
    # The threads last as long as this generator, since one for each block takes far more memory.
    with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
        for task in chain(first, tasks):
            pending.append(begun(pool, task) if len(first) > 1 else task)  # One block needs no thread.
            if len(pending) >= _BLOCKS_AHEAD:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()


read = DelimitedTable
