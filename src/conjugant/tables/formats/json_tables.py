"""JSON Lines, and JSON arrays of rows."""

import io
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import polars as pl

from conjugant.errors import DataError
from conjugant.tables.cells import StoredColumn
from conjugant.tables.files import PADDING, DataFile
from conjugant.tables.formats.decoding import TextFile, decode
from conjugant.tables.formats.memory import dict_table, rows_as_columns
from conjugant.tables.formats.polars_tables import POLARS_ERRORS, stored_kinds
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import NO_MARKS, Chunk, Chunks, Frames, Marks, Table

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
    """Return whether the block has only these keys and types. Inferring them is five times as slow."""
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
    """Return the block's types; or None where polars cannot parse it, as with the NaN that Python writes."""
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
    """Return a JSON array of objects, which has to be read whole."""
    text = TextFile(file, options)
    rows = _load(decode(b"".join(text.utf8()), file.title, 1), file.title, 1)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise _not_rows(file.title)
    table = dict_table(rows_as_columns(rows), file.title)
    table.notes = text.notes
    return table


def _objects(block: bytes, first_line: int, title: str) -> list[dict[str, Any]]:
    rows = []
    for number, line in _filled_lines(block, first_line):
        rows.append(_load(decode(line, title, number), title, number))
        if not isinstance(rows[-1], dict):
            raise DataError(f"There is no JSON object in line {number} of {title}.")
    return rows


def _place(block: bytes, first_line: int, title: str, row: int) -> str:
    return f"line {_filled_lines(block, first_line)[row][0]} of {title}"


class JsonLinesTable(Table):
    """One object a line. Any line may bring a new key, so the file is gone through once for its names."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self._text, title = TextFile(file, options), file.title
        self._schemas: list[pl.Schema | None] = []
        keys: dict[str, None] = {}
        schema = None
        for block, line, _, is_last in self._text.blocks():
            self._schemas.append(schema := _schema(block, schema))
            keys |= dict.fromkeys(schema or rows_as_columns(_objects(block, line, title)))
            # By default pandas writes one object, with another in it for each column.
            is_alone = keys and line == 1 and is_last and b"\n" not in block.strip()
            if is_alone and any(
                isinstance(cell, dict | list) for cell in _objects(block, 1, title)[0].values()
            ):
                raise _not_rows(title)
        if not keys:
            raise DataError(f"{title} is empty: line 1 should hold an object.")
        super().__init__(keys, title)
        self._keys, self.notes = list(keys), self._text.notes
        self.stored_kinds = stored_kinds((self._schemas[0] or {}).values())

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        keys = [self._keys[at] for at in positions or [0]]
        for (block, line, _, _), schema in zip(self._text.blocks(), self._schemas, strict=False):
            columns: list[Any] = []
            if schema:
                with suppress(*POLARS_ERRORS):
                    dtypes = {key: schema.get(key, pl.Float64) for key in keys}
                    columns = pl.read_ndjson(block, schema=dtypes).get_columns()
            columns = columns or list(rows_as_columns(_objects(block, line, self.title), keys).values())
            stored = dict(zip(positions, map(StoredColumn, columns), strict=False))
            yield from Chunk(stored, len(columns[0]), partial(_place, block, line, self.title)).split()


def read(file: DataFile, options: ReadOptions) -> Table:
    """Return the table in either layout, by how the file starts."""
    is_array = file.start(256).translate(None, PADDING).startswith(b"[")
    return _array_table(file, options) if is_array else JsonLinesTable(file, options)


def write(frames: Frames, file: BinaryIO, suffix: str) -> None:
    """Write an array for .json, and otherwise one object a line."""
    is_array, before = suffix == ".json", b"[\n"
    for frame in filter(len, frames):
        frame.write_ndjson(text := io.BytesIO())
        file.write(before + text.getvalue()[:-1].replace(b"\n", b",\n") if is_array else text.getbuffer())
        before = b",\n"
    if is_array:
        file.write(b"\n]\n" if before == b",\n" else b"[\n]\n")
