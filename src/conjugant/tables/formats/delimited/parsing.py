"""Parsing rows of the right width with polars."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import polars as pl

from conjugant.tables.cells import StoredColumn
from conjugant.tables.formats.decoding import decode
from conjugant.tables.formats.delimited.mending import Records, RowLayout
from conjugant.tables.formats.delimited.writing import DEFUSED
from conjugant.tables.formats.polars_tables import POLARS_ERRORS, chunk_of, tallied
from conjugant.tables.table import NO_MARKS, Chunk, Marks, Rows, places, reading
from conjugant.tables.values.numerals import GROUPING, MISSING_WORDS, PATTERNS, is_currency

# Stands in for points while polars parses decimal commas. Text files have no use for this control character.
_MASK = "\x1f"
# polars unpacks bytes that start as zlib, gzip or zstd do, such as a cell x^2.
_PACKED_STARTS = (b"x", b"\x1f", b"(")


class BlockParser:
    """Gives numbers for the columns with `marks` that hold nothing else, and text for the rest."""

    def __init__(self, layout: RowLayout, first_rows: Rows, decimal: str | None) -> None:
        self._layout = layout
        # polars takes one word for missing per column. A file rarely has two, so the last one seen is used.
        self._missing_word = "NA"
        # Where numbers may have decimal commas, text that only looks like numbers is not written as them.
        has_commas = layout.separator != "," and "," in "".join(chain.from_iterable(first_rows))
        self._has_points = decimal == "." or not (decimal or has_commas or layout.separator == ";")

    def parse(self, records: Records, positions: Sequence[int], marks: Marks, tally: bool) -> list[Chunk]:
        """Return the columns at these positions."""
        data, title = records.data, self._layout.title
        place = places("line", records.lines, title)
        if not positions or not data:
            return list(Chunk({}, len(records.lines), place).split())
        if (frame := self._typed(records, positions, marks, tally)) is None:
            decode(data, title, records.lines[0])
            with reading(title):
                frame = self._read(records, positions, NO_MARKS, tally)
            frame = frame.with_columns(self._numbers(frame[str(at)], *marks[at]) for at in marks)
        chunk = chunk_of(positions, frame, place)
        for position, column in chunk.columns.items():
            column.untyped = self._has_points and position not in marks
        return list(chunk.split())

    def parse_together(
        self, blocks: Sequence[Records], positions: Sequence[int], marks: Marks
    ) -> dict[int, StoredColumn] | None:
        """Return the columns of several blocks end to end, if polars can parse the numbers as they stand."""
        data, is_quoted = b"".join(block.data for block in blocks), any(block.is_quoted for block in blocks)
        if not data or (is_quoted and any(b'"' in block.data for block in blocks if not block.is_quoted)):
            return None
        frame = self._typed(Records(data, (), is_quoted=is_quoted), positions, marks, tally=False)
        return None if frame is None else dict(zip(positions, map(StoredColumn, frame), strict=True))

    def _read(self, records: Records, positions: Sequence[int], marks: Marks, tally: bool) -> pl.DataFrame:
        # Until a mark is known, only whole numbers can be read.
        numbers = {at: pl.Float64 if mark else pl.Int64 for at, (mark, _) in marks.items()}
        shield = b"\n" if records.data.startswith(_PACKED_STARTS) else b""
        query = pl.scan_csv(
            shield + records.data,
            has_header=False,
            quote_char='"' if records.is_quoted else None,
            skip_lines=len(shield),
            separator=self._layout.separator,
            schema={str(at): numbers.get(at, pl.String) for at in range(self._layout.width)},
            decimal_comma=any(mark == "," for mark, _ in marks.values()),
            null_values={str(at): self._missing_word for at in marks} or None,
            raise_if_empty=False,
        )
        if len(positions) < self._layout.width:
            query = query.select(pl.nth(positions))
        if len(marks) < len(positions) and b"'" in records.data:
            query = query.with_columns(pl.col(pl.String).str.replace(DEFUSED, "$1"))
        return (tallied(query, len(positions)) if tally else query).collect()

    def _typed(
        self, records: Records, positions: Sequence[int], marks: Marks, tally: bool
    ) -> pl.DataFrame | None:
        """Return the columns, if polars can parse all the numbers as they stand."""
        data, known = records.data, {mark for mark, _ in marks.values() if mark}
        if len(known) > 1 or any(unit for _, unit in marks.values()):
            return None
        with suppress(*POLARS_ERRORS):
            if "," not in known or b"." not in data:
                return self._read(records, positions, marks, tally)
            # polars reads 1.234 as a fraction even among decimal commas, so it must not see the point.
            if _MASK.encode() not in data:
                masked = records._replace(data=data.replace(b".", _MASK.encode()))
                frame = self._read(masked, positions, marks, tally)
                return frame.with_columns(pl.col(pl.String).str.replace_all(_MASK, ".", literal=True))
        return None

    def _numbers(self, texts: pl.Series, mark: str | None, unit: str | None) -> pl.Series:
        """Return the texts as numbers, or as they are if any is neither a number nor a word for missing."""
        needs_unit = unit and not is_currency(unit)
        plain = texts.cast(pl.Float64 if mark == "." else pl.Int64, strict=False)
        if not needs_unit and plain.null_count() == texts.null_count():
            return plain
        text = pl.first().str.strip_chars()
        if unit:
            sign = pl.escape_regex(unit)
            text = text.str.replace(rf"^([-+]?)\s?{sign}\s?|\s?{sign}$", "$1")
        is_number = text.str.contains(f"^{PATTERNS[mark]}(?:[eE][-+]?[0-9]+)?$" if mark else "^[-+]?[0-9]+$")
        if needs_unit:
            is_number &= pl.first().str.strip_chars().str.ends_with(str(unit))
        if mark:
            text = text.str.replace_many(dict.fromkeys(GROUPING[mark], "") | {mark: "."})
        cleaned = pl.when(is_number).then(text + "e-2" if unit == "%" else text)
        numbers = texts.to_frame().select(cleaned.cast(pl.Float64, strict=False)).to_series()
        for other in texts.filter(numbers.is_null()).drop_nulls().unique():
            if other.strip().lower() not in MISSING_WORDS:
                return texts
            self._missing_word = other
        return numbers
