"""CSV, TSV and their relatives."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from conjugant.support.parallel import begun
from conjugant.tables.files import DataFile
from conjugant.tables.formats import margins
from conjugant.tables.formats.cells import as_raw
from conjugant.tables.formats.decoding import TextFile, count_byte
from conjugant.tables.formats.delimited.foot import Foot, read_foot, without_last_lines
from conjugant.tables.formats.delimited.head import SEPARATOR_ADVICE, read_head, refuse_binary
from conjugant.tables.formats.delimited.records import (
    Layout,
    Records,
    after_lines,
    records,
    without_empty_end,
)
from conjugant.tables.formats.delimited.writing import write
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import (
    Chunk,
    RawColumn,
    Rows,
    Spellings,
    Table,
    Untyped,
    past_rows,
    sample_rows,
)
from conjugant.tables.totals import Totals, skipped_totals
from conjugant.tables.values.labels import text_labels
from conjugant.tables.values.numerals import MISSING_WORDS

if TYPE_CHECKING:
    import polars as pl

    from conjugant.tables.formats.delimited.blocks import BlockParser

__all__ = ["read", "write"]

_BLOCKS_AHEAD = 3
_SAMPLE_BYTES = 2**18
_START_BYTES = 2**12


class DelimitedTable(Table):
    """A text file, parsed block by block so that memory does not grow with it."""

    typed = False

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        title = file.title
        notes: list[str] = []
        refuse_binary(file.start(_START_BYTES), options, title)
        self._text, self._options = TextFile(file, options, notes), options
        self._head = head = read_head(self._text, options, title)
        super().__init__(head.names, title)
        self.notes, self.separator = notes, head.separator
        self.location = {
            "format": "text",
            "separator": head.separator,
            "header_line": head.lines[head.header],
        }
        if len(head.names) == 1:
            self.advice = (
                f"It is read as one column; if it has more, give their separator with {SEPARATOR_ADVICE}."
            )
        place = f"line {head.lines[head.header]} of {title}"
        margins.note_margins(self, head.rows, head.header, head.subheaders, place)
        named = max(position + 1 for position, name in enumerate(head.names) if name)
        self._layout = Layout(title, head.separator, len(head.names), named, options.keep_empty_rows)
        self._first_rows = self._padded([head.rows[at] for at in head.body])
        usual_mark = options.decimal or ("," if head.separator == ";" else ".")
        self._totals = Totals(self._chunks_with_totals, options.total_row, title, usual_mark)
        self._foot: Foot | None = None

    def _padded(self, rows: Rows) -> Rows:
        width = len(self.names)
        return [row if len(row) == width else [*row, *[""] * width][:width] for row in rows]

    @cached_property
    def _parser(self) -> "BlockParser":
        from conjugant.tables.formats.delimited.blocks import BlockParser

        words = (cell for cell in set(chain(*self._first_rows)) if cell and cell.lower() in MISSING_WORDS)
        return BlockParser(self._layout, min(words, default=None))

    def first_rows(self) -> Rows:
        return self._first_rows

    @cached_property
    def _first_line(self) -> int:
        """The line on which the data start, past any totals."""
        rows = self._totals.count(self._first_rows, "first")
        self.notes += skipped_totals(rows, "first", self.title)
        return self._head.lines[self._head.body[rows - 1] + 1] if rows else self._head.first_line

    def _blocks(self, first_line: int, size: int | None) -> Iterator[tuple[bytes, bool]]:
        """The lines from this one to the user's last, in blocks, each with whether it is the last."""
        line, last_line = 1, self._options.last_line
        for block, is_last in self._text.blocks(size):
            # Lines are counted only as far as some limit needs them.
            lines = count_byte(block, ord("\n")) if line < first_line or last_line else 0
            if last_line and line + lines > last_line:
                block, is_last = block[: len(block) - len(after_lines(block, last_line + 1 - line))], True
            yield after_lines(block, first_line - line) if line < first_line else block, is_last
            if is_last:
                return
            line += lines

    def _records(
        self, first_line: int, size: int | None = None, with_totals: bool = False
    ) -> Iterator[Records]:
        """The rows from this line, without what follows the table."""
        blocks = (
            (self._without_foot(block, with_totals) if is_last else block, is_last)
            for block, is_last in self._blocks(first_line, size)
        )
        blocks = ((self._without_headers(block), is_last) for block, is_last in blocks)
        return records(blocks, first_line, self._layout)

    def _without_headers(self, block: bytes) -> bytes:
        """With an empty line for each that repeats the header, as where files were joined end to end."""
        header = f"{self._head.header_text}\n".encode()
        if len(self.names) == 1 or header not in block:
            return block
        block, repeats = re.subn(b"(?m)^(?:\xef\xbb\xbf)?" + re.escape(header), b"\n", block)
        if (
            repeats
            and (note := f"Skipped the lines of {self.title} that repeat its header.") not in self.notes
        ):
            self.notes.append(note)
        return block

    def _without_foot(self, block: bytes, with_totals: bool) -> bytes:
        """The last block without remarks, and without totals unless `with_totals`."""
        block = without_empty_end(block, self._layout)
        if self._foot is None:
            self._foot = read_foot(block, self._layout.separator)
        end = self._table_end if with_totals else self._data_end
        return without_last_lines(block, self._foot.lines_from[end])

    @cached_property
    def _table_end(self) -> int:
        """How many rows of the foot lie above any remarks."""
        assert self._foot is not None
        rows, first_rows = self._foot.rows, [self._head.rows[at] for at in self._head.body]
        if self._options.last_line or not (remarks := margins.count_notes(rows, first_rows, len(self.names))):
            return len(rows)
        last_line = sum(count_byte(block, ord("\n")) for block, _ in self._text.blocks())
        self.notes += margins.skipped_notes(rows[-remarks:], last_line, self.title)
        return len(rows) - remarks

    @cached_property
    def _data_end(self) -> int:
        """How many rows of the foot lie above any totals."""
        assert self._foot is not None
        rows, width = self._foot.rows, len(self.names)
        inwards = reversed(range(self._table_end))
        filled = [at for at in inwards if any(rows[at]) and not margins.is_comment(rows[at], width)]
        totals = self._totals.count(self._padded([rows[at] for at in filled]), "last")
        self.notes += skipped_totals(totals, "last", self.title)
        return filled[totals - 1] if totals else self._table_end

    def _chunks_with_totals(self) -> Iterator[Chunk]:
        for found in self._records(self._head.first_line, with_totals=True):
            yield from self._parser.chunks(found, range(len(self.names)), {})[1]

    @cached_property
    def _sample(self) -> "tuple[pl.DataFrame | None, bool]":
        """Enough of the first rows to judge each column by, as text; and whether they are all the rows."""
        import polars as pl

        frames, rows, is_whole = [], 0, True
        for frame in self._parser.texts(self._records(self._first_line, _SAMPLE_BYTES)):
            if rows >= sample_rows(len(self.names)):
                is_whole = False
                break
            frames.append(frame)
            rows += len(frame)
        return pl.concat(frames) if frames else None, is_whole

    def samples(self, position: int) -> Iterator[RawColumn]:
        seen = 0
        if self._head.is_regular and self._first_line == self._head.first_line:
            seen = len(self._first_rows)
            yield RawColumn(None, text_labels([row[position] for row in self._first_rows]))
        frame, is_whole = self._sample
        if frame is not None and len(frame) > seen:
            yield as_raw(frame.to_series(position)[seen:])
        if frame is not None and not is_whole:
            yield from past_rows(super().samples(position), len(frame))

    def _read_ahead(
        self, read: Callable[[Records], tuple[Records, list[Chunk]]]
    ) -> Iterator[tuple[Records, list[Chunk]]]:
        """Blocks in order, parsed on other threads while this one reads the file and uses the results."""
        pending: deque[Callable[[], tuple[Records, list[Chunk]]]] = deque()
        with ThreadPoolExecutor(_BLOCKS_AHEAD) as pool:
            for found in self._records(self._first_line):
                if found.last and not pending:
                    yield read(found)  # A small file needs no thread.
                    continue
                pending.append(begun(pool, partial(read, found)))
                if len(pending) >= _BLOCKS_AHEAD:
                    yield pending.popleft()()
            while pending:
                yield pending.popleft()()

    def tallied_chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        return self.chunks(positions, spellings, tallied=bool(positions))

    def chunks(
        self, positions: Sequence[int], spellings: Spellings, tallied: bool = False
    ) -> Iterator[Chunk]:
        parse, emptied = self._parser.tally if tallied else self._parser.chunks, 0
        for found, chunks in self._read_ahead(lambda found: parse(found, positions, dict(spellings))):
            emptied += found.emptied
            self.location["last_line"] = found.lines[-1] if found.lines else self.location.get("last_line")
            yield from chunks
        self.location["encoding"] = self._text.encoding or "utf-8"
        self.notes += margins.emptied_notes(emptied, self.title)

    def pieces(self) -> Iterator[Sequence[Any]]:
        # Where numbers may have decimal commas, a column that only looks like numbers is not stored as them.
        has_commas = self.separator != "," and any("," in cell for row in self._first_rows for cell in row)
        has_points = self._options.decimal == "." or not (
            self._options.decimal or has_commas or self.separator == ";"
        )
        for texts in self._parser.texts(self._records(self._first_line)):
            yield [Untyped(column) if has_points else column for column in texts]


read = DelimitedTable
