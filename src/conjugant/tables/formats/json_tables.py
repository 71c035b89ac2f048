"""JSON Lines, and JSON arrays of rows."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import polars as pl

from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.formats import PADDING
from conjugant.tables.formats.cells import as_raw
from conjugant.tables.formats.decoding import TextFile, count_byte, decode
from conjugant.tables.formats.memory import dict_table, rows_as_columns
from conjugant.tables.formats.polars_tables import POLARS_ERRORS, shown_by_type
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Chunk, Frames, RawColumn, Spellings, Table

_VALUES = {
    pl.Int64: r"-?[0-9]{1,18}",
    pl.Float64: r"[-+.0-9eE]+",
    pl.Boolean: "true|false",
    pl.String: r'"(?:[^"\\]|\\.)*"',
    pl.Null: "null",
}
# For more keys than this, a pattern is slower than polars' inference.
_MOST_KEYS = 100


def _load(text: str, title: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise DataError(
            f"There is invalid JSON in line {line} of {title}: {getattr(error, 'msg', error)}."
        ) from None


def _filled_lines(block: bytes, first_line: int) -> list[tuple[int, bytes]]:
    return [(number, line) for number, line in enumerate(block.split(b"\n"), first_line) if line.strip()]


def _fits(block: bytes, schema: pl.Schema) -> bool:
    """Whether the block has only these keys, with values of these types. Inferring is five times as slow."""
    keys: dict[str | None, list[str]] = {}
    for key, dtype in schema.items():
        keys.setdefault(_VALUES.get(dtype.base_type()), []).append(
            re.sub(r"[^\w ]", lambda odd: f"\\x{{{ord(odd[0]):x}}}", key)
        )
    if None in keys or not 0 < len(schema) <= _MOST_KEYS:
        return False
    pair = "|".join(rf'"(?:{"|".join(names)})" *: *(?:{value}|null)' for value, names in keys.items())
    pattern = rf"^(?:[ \r\n]*\{{(?: *(?:{pair}) *,?)*\}})*[ \r\n]*$"
    return bool(pl.Series([block]).cast(pl.String).str.contains(pattern).item())


def _schema(block: bytes, expected: pl.Schema | None) -> pl.Schema | None:
    """The block's types; or None where polars cannot parse it, as with the NaN that Python writes."""
    with suppress(*POLARS_ERRORS):
        expected = expected or pl.scan_ndjson(block).collect_schema()
        if _fits(block, expected):
            return expected
        return pl.scan_ndjson(block, infer_schema_length=None).collect_schema()
    return None


def _not_rows(title: str) -> DataError:
    return DataError(
        f"{title} must hold an array of objects, or one object on each line, with an object for each row. In "
        "pandas, write it with orient='records'."
    )


def _array_table(file: DataFile, options: ReadOptions) -> Table:
    """A JSON array of objects, which has to be read whole."""
    notes: list[str] = []
    content = b"".join(TextFile(file, options, notes).utf8())
    rows = _load(decode(content, file.title, 1), file.title, 1)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise _not_rows(file.title)
    table = dict_table(rows_as_columns(rows), file.title)
    table.notes = notes
    return table


class JsonLinesTable(Table):
    """One object a line. Any line may bring a new key, so the file is gone through once for its names."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self.title = file.title
        notes: list[str] = []
        self._text = TextFile(file, options, notes)
        self._schemas: list[pl.Schema | None] = []
        keys: dict[str, None] = {}
        schema = None
        for block, line in self._blocks():
            self._schemas.append(schema := _schema(block, schema))
            keys |= dict.fromkeys(schema or rows_as_columns(self._objects(block, line)))
        if not keys:
            raise DataError(f"{file.title} is empty: line 1 should hold an object.")
        block, _ = next(self._blocks())
        if block.strip().count(b"\n") == 0 and any(
            isinstance(cell, dict | list) for cell in self._objects(block, 1)[0].values()
        ):
            raise _not_rows(file.title)
        self._keys = list(keys)
        super().__init__(keys, file.title)
        self.notes = notes

    def _blocks(self) -> Iterator[tuple[bytes, int]]:
        line = 1
        for block, _ in self._text.blocks():
            yield block, line
            line += count_byte(block, ord("\n"))

    def _objects(self, block: bytes, first_line: int) -> list[dict[str, Any]]:
        rows = []
        for number, line in _filled_lines(block, first_line):
            rows.append(_load(decode(line, self.title, number), self.title, number))
            if not isinstance(rows[-1], dict):
                raise DataError(f"There is no JSON object in line {number} of {self.title}.")
        return rows

    def _columns(self, positions: Sequence[int]) -> Iterator[tuple[list[Any], Callable[[int], str]]]:
        """These columns for each block, and the place of its rows."""
        keys = [self._keys[at] for at in positions]
        for (block, line), schema in zip(self._blocks(), self._schemas, strict=False):
            columns: list[Any] = []
            if schema:
                with suppress(*POLARS_ERRORS):
                    columns = list(
                        pl.read_ndjson(block, schema={key: schema.get(key, pl.Float64) for key in keys})
                    )
            columns = columns or list(rows_as_columns(self._objects(block, line), keys).values())
            if len(columns[0]):
                yield columns, partial(self._place, block, line)

    def _place(self, block: bytes, first_line: int, row: int) -> str:
        return f"line {_filled_lines(block, first_line)[row][0]} of {self.title}"

    def samples(self, position: int) -> Iterator[RawColumn]:
        dtype = (self._schemas[0] or pl.Schema()).get(self._keys[position], pl.Null())
        return iter(shown_by_type(dtype)) if shown_by_type(dtype) else super().samples(position)

    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        for columns, place in self._columns(positions or [0]):
            yield Chunk(dict(zip(positions, map(as_raw, columns), strict=False)), len(columns[0]), place)

    def pieces(self) -> Iterator[Sequence[Any]]:
        return (columns for columns, _ in self._columns(range(len(self.names))))


def read(file: DataFile, options: ReadOptions) -> Table:
    """Either layout, by how the file starts."""
    is_array = file.start(256).translate(None, PADDING).startswith(b"[")
    return _array_table(file, options) if is_array else JsonLinesTable(file, options)


def write(frames: Frames, file: BinaryIO, suffix: str) -> None:
    """An array for .json, and otherwise one object a line."""
    array = suffix == ".json"
    file.write(b"[" * array)
    for number, frame in enumerate(frame for frame in frames if len(frame)):
        frame.write_ndjson(text := io.BytesIO())
        if array:
            file.writelines([b",\n" if number else b"\n", text.getvalue()[:-1].replace(b"\n", b",\n")])
        else:
            file.write(text.getbuffer())
    file.write(b"\n]\n" * array)
