"""Parsing blocks of delimited rows with polars, by the quickest way that is safe for each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from conjugant.tables.formats.decoding import decode
from conjugant.tables.formats.delimited.records import Layout, Records, check, count_byte
from conjugant.tables.formats.polars_tables import POLARS_ERRORS, frame_chunks, reading, tallied, tally_chunk
from conjugant.tables.table import Chunk, Marks
from conjugant.tables.values.numerals import CURRENCY, GROUPING, MISSING_WORDS, PATTERNS

Columns = dict[int, pl.Series]

# Stands in for points while polars parses decimal commas. Text files have no use for this control character.
_MASK = "\x1f"


def _filled(column: pl.Series, rows: int) -> bool:
    return column.count() == rows and not (column.dtype == pl.String and (column == "").any())


class BlockParser:
    """Turns `Records` into columns: Float64 for those in `marks` that hold only numbers, else String."""

    def __init__(self, layout: Layout, missing_word: str | None) -> None:
        self._layout = layout
        # polars takes one word for missing per column. A file rarely has two, so the last one seen is used.
        self._missing_word = missing_word

    def parse(self, found: Records, positions: Sequence[int], marks: Marks) -> tuple[Records, Columns]:
        """The rows as checked, and the columns at `positions`."""
        layout = self._layout
        columns = None
        if not found.checked and layout.width - 1 in positions:
            # With the right number of separators in all, and a last cell on each line, no row can be long.
            if count_byte(found.data, ord(layout.separator)) == len(found.lines) * (layout.width - 1):
                columns = self._typed(found, positions, marks)
            if columns is not None and _filled(columns[layout.width - 1], len(found.lines)):
                return found, columns
        checked = check(found, layout)
        if not positions or not checked.lines:
            return checked, {}
        if columns is None or checked.data is not found.data:
            columns = self._typed(checked, positions, marks)
        if columns is None:
            decode(found.data, layout.title, found.lines[0])
            with reading(layout.title):
                texts = self._read(checked, positions, {})
            columns = texts | {at: self._numbers(texts[at], mark) for at, mark in marks.items()}
        return checked, columns

    def chunks(self, found: Records, positions: Sequence[int], marks: Marks) -> tuple[Records, list[Chunk]]:
        """The same, with the columns as cells."""
        found, columns = self.parse(found, positions, marks)
        return found, list(frame_chunks(columns, len(found.lines), self._layout.places(found.lines)))

    def tally(self, found: Records, positions: Sequence[int], marks: Marks) -> tuple[Records, list[Chunk]]:
        """As `chunks`, with like rows as one."""
        found, columns = self.parse(found, positions, marks)
        if not columns:
            return found, []
        tally = tallied(pl.DataFrame(list(columns.values())).lazy()).collect()
        return found, [tally_chunk(positions, tally, self._layout.places(found.lines))]

    def texts(self, blocks: Iterable[Records]) -> Iterator[pl.DataFrame]:
        """Every cell as it is spelled."""
        for found in blocks:
            if columns := self.parse(found, range(self._layout.width), {})[1]:
                yield pl.DataFrame(list(columns.values()))

    def _read(self, found: Records, positions: Sequence[int], marks: Marks) -> Columns:
        layout, word = self._layout, self._missing_word
        frame = pl.read_csv(
            found.data,
            has_header=False,
            quote_char='"' if found.quoted else None,
            separator=layout.separator,
            schema={str(at): pl.Float64 if at in marks else pl.String for at in range(layout.width)},
            columns=None if len(positions) == layout.width else list(positions),
            decimal_comma="," in marks.values(),
            null_values={str(at): word for at in marks} if word and marks else None,
            raise_if_empty=False,
        )
        return dict(zip(positions, frame, strict=True))

    def _typed(self, found: Records, positions: Sequence[int], marks: Marks) -> Columns | None:
        """The columns, if polars can parse all the numbers as they stand."""
        data, distinct = found.data, set(marks.values())
        with suppress(*POLARS_ERRORS):
            if distinct <= {"."} or (len(distinct) == 1 and b"." not in data):
                return self._read(found, positions, marks)
            # polars reads 1.234 as a fraction even among decimal commas, so it must not see the point.
            if len(distinct) == 1 and _MASK.encode() not in data:
                columns = self._read(
                    replace(found, data=data.replace(b".", _MASK.encode())), positions, marks
                )
                return {
                    at: column if at in marks else column.str.replace_all(_MASK, ".", literal=True)
                    for at, column in columns.items()
                }
        return None

    def _numbers(self, texts: pl.Series, mark: str | None) -> pl.Series:
        """Numbers among which are spaces, grouped digits or words for missing. Anything else stays text."""
        if mark == "." and (plain := texts.cast(pl.Float64, strict=False)).null_count() == texts.null_count():
            return plain
        text = pl.first().str.strip_chars().str.replace(CURRENCY, "")
        if mark is None:
            cleaned = pl.when(~text.str.contains(".", literal=True)).then(text)
        else:
            ungrouped = text.str.replace_many(dict.fromkeys(GROUPING[mark], "") | {mark: "."})
            cleaned = pl.when(text.str.contains(f"^{PATTERNS[mark]}(?:[eE][-+]?[0-9]+)?$")).then(ungrouped)
        numbers = texts.to_frame().select(cleaned.cast(pl.Float64, strict=False)).to_series()
        for other in texts.filter(numbers.is_null()).drop_nulls().unique():
            if other.strip().lower() not in MISSING_WORDS:
                return texts
            self._missing_word = other
        return numbers
