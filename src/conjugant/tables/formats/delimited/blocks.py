"""Parsing blocks of delimited rows with polars, by the quickest way that is safe for each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from conjugant.tables.formats.decoding import count_byte, decode
from conjugant.tables.formats.delimited.records import Layout, Records, check
from conjugant.tables.formats.delimited.writing import DEFUSED
from conjugant.tables.formats.polars_tables import POLARS_ERRORS, frame_chunks, reading, tallied, tally_chunk
from conjugant.tables.table import Chunk, Spellings
from conjugant.tables.values.numerals import GROUPING, MISSING_WORDS, PATTERNS, is_currency

Columns = dict[int, pl.Series]

# Stands in for points while polars parses decimal commas. Text files have no use for this control character.
_MASK = "\x1f"
# polars unpacks bytes that start as zlib, gzip or zstd do, such as a cell x^2.
_PACKED_STARTS = (b"x", b"\x1f", b"(")


def _filled(column: pl.Series, rows: int) -> bool:
    return column.count() == rows and not (column.dtype == pl.String and (column == "").any())


class BlockParser:
    """Turns `Records` into columns: numbers for those in `spellings` that hold nothing else, or else text."""

    def __init__(self, layout: Layout, missing_word: str | None) -> None:
        self._layout = layout
        # polars takes one word for missing per column. A file rarely has two, so the last one seen is used.
        self._missing_word = missing_word

    def parse(
        self, found: Records, positions: Sequence[int], spellings: Spellings
    ) -> tuple[Records, Columns]:
        """The rows as checked, and the columns at `positions`."""
        layout = self._layout
        columns = None
        if not found.checked and layout.width - 1 in positions:
            # With the right number of separators in all, and a last cell on each line, no row can be long.
            if count_byte(found.data, ord(layout.separator)) == len(found.lines) * (layout.width - 1):
                columns = self._typed(found, positions, spellings)
            if columns is not None and _filled(columns[layout.width - 1], len(found.lines)):
                return found, columns
        checked = check(found, layout)
        if not positions or not checked.lines:
            return checked, {}
        if columns is None or checked.data is not found.data:
            columns = self._typed(checked, positions, spellings)
        if columns is None:
            decode(found.data, layout.title, found.lines[0])
            with reading(layout.title):
                texts = self._read(checked, positions, {})
            columns = texts | {at: self._numbers(texts[at], *spelling) for at, spelling in spellings.items()}
        return checked, columns

    def chunks(
        self, found: Records, positions: Sequence[int], spellings: Spellings
    ) -> tuple[Records, list[Chunk]]:
        """The same, with the columns as cells."""
        found, columns = self.parse(found, positions, spellings)
        return found, list(frame_chunks(columns, len(found.lines), self._layout.places(found.lines)))

    def tally(
        self, found: Records, positions: Sequence[int], spellings: Spellings
    ) -> tuple[Records, list[Chunk]]:
        """As `chunks`, with like rows as one."""
        found, columns = self.parse(found, positions, spellings)
        if not columns:
            return found, []
        tally = tallied(pl.DataFrame(list(columns.values())).lazy()).collect()
        return found, [tally_chunk(positions, tally, self._layout.places(found.lines))]

    def texts(self, blocks: Iterable[Records]) -> Iterator[pl.DataFrame]:
        """Every cell as it is spelled."""
        for found in blocks:
            if columns := self.parse(found, range(self._layout.width), {})[1]:
                yield pl.DataFrame(list(columns.values()))

    def _read(self, found: Records, positions: Sequence[int], spellings: Spellings) -> Columns:
        layout, word, marks = self._layout, self._missing_word, _marks(spellings)
        # Until a mark is known, only whole numbers can be read.
        numbers = {at: pl.Float64 if mark else pl.Int64 for at, mark in marks.items()}
        shield = b"\n" if found.data.startswith(_PACKED_STARTS) else b""
        frame = pl.read_csv(
            shield + found.data,
            has_header=False,
            skip_lines=len(shield),
            quote_char='"' if found.quoted else None,
            separator=layout.separator,
            schema={str(at): numbers.get(at, pl.String) for at in range(layout.width)},
            columns=None if len(positions) == layout.width else list(positions),
            decimal_comma="," in marks.values(),
            null_values={str(at): word for at in marks} if word and marks else None,
            raise_if_empty=False,
        )
        if len(marks) < len(positions) and b"'" in found.data:
            frame = frame.with_columns(pl.col(pl.String).str.replace(DEFUSED, "$1"))
        return dict(zip(positions, frame, strict=True))

    def _typed(self, found: Records, positions: Sequence[int], spellings: Spellings) -> Columns | None:
        """The columns, if polars can parse all the numbers as they stand."""
        data, marks = found.data, set(_marks(spellings).values()) - {None}
        if len(marks) > 1 or any(unit for _, unit in spellings.values()):
            return None
        with suppress(*POLARS_ERRORS):
            if "," not in marks or b"." not in data:
                return self._read(found, positions, spellings)
            # polars reads 1.234 as a fraction even among decimal commas, so it must not see the point.
            if _MASK.encode() not in data:
                masked = replace(found, data=data.replace(b".", _MASK.encode()))
                return {
                    at: column if at in spellings else column.str.replace_all(_MASK, ".", literal=True)
                    for at, column in self._read(masked, positions, spellings).items()
                }
        return None

    def _numbers(self, texts: pl.Series, mark: str | None, unit: str | None) -> pl.Series:
        """Numbers with spaces, units, grouped digits or words for missing. Anything else stays text."""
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


def _marks(spellings: Spellings) -> dict[int, str | None]:
    return {at: mark for at, (mark, _) in spellings.items()}
