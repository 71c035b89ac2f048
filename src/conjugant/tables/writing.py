"""Writing results as tables."""

import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from conjugant import atomic, limits
from conjugant.errors import DataError, InputError, WriteError, listing
from conjugant.tables import forked
from conjugant.tables.numerals import MISSING_WORDS, is_number
from conjugant.tables.table import UNTYPED

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Frames: TypeAlias = "Iterable[pl.DataFrame]"

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# Spreadsheets keep 15 digits of a number.
_SHEET_INTEGERS = 10**15
_FORMULA = r"^\s*[=+@-]."


def _polars_series(name: str, column: "pd.Series[Any]") -> "pl.Series":
    """The same values in polars, with null for NaN. polars' own conversion needs pyarrow."""
    import numpy as np
    import pandas as pd
    import polars as pl

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _polars_series(name, column.cat.categories.to_series()).gather(codes)
    if column.dtype == "datetime64[s]":
        column = column.dt.as_unit("ms")  # polars has no unit of seconds.
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiubM":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    if isinstance(column.dtype, pd.ArrowDtype):
        # pandas cannot take rows from every Arrow type, string_view among them.
        values = column.array.__arrow_array__().to_pylist()
        values = [None if value != value else value for value in values]
    else:
        values = np.where(column.isna(), np.array(None), column.to_numpy(dtype=object)).tolist()
    if isinstance(column.dtype, pd.StringDtype):
        return pl.Series(name, values, dtype=pl.String)
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or types in ({bool}, {date}, {datetime}, {pd.Timestamp}):
        try:
            return pl.Series(name, values, dtype=pl.Float64 if float in types else None)
        except (OverflowError, TypeError, pl.exceptions.PolarsError):
            pass
    return pl.Series(name, [None if value is None else str(value) for value in values], dtype=pl.String)


def _as_numbers(texts: "pl.Series") -> "pl.Series":
    """A text file's column as numbers, if it has nothing else and no identifier such as 00123."""
    import polars as pl

    plain = texts.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d+)?$")
    if not plain.any() or not (plain | texts.str.to_lowercase().is_in(MISSING_WORDS)).all():
        return texts if texts.count() else texts.cast(pl.Null)
    numbers = texts.set(~plain.fill_null(False), None)
    return numbers.cast(pl.Float64 if numbers.str.contains("[.eE]").any() else pl.Int64)


def _aligned(frames: "Iterable[pd.DataFrame]", typed: bool = False) -> "Iterator[pl.DataFrame]":
    """The frames in polars, all with the columns of the first. `typed` is for a format that has types."""
    import polars as pl

    names: list[str] = []
    for frame in frames:
        columns = {str(name): _polars_series(str(name), column) for name, column in frame.items()}
        if len(columns) < frame.shape[1]:
            raise DataError(f"Cannot write columns that share a name: {listing(list(frame.columns))}.")
        if typed:
            untyped = (str(name) for name, dtype in frame.dtypes.items() if str(dtype) == UNTYPED)
            columns |= {name: _as_numbers(columns[name]) for name in untyped}
        names = names or list(columns)
        if extra := [name for name in columns if name not in names]:
            raise DataError(f"Cannot write one table: only later rows have the columns {listing(extra)}.")
        yield pl.DataFrame({name: columns.get(name, [None] * len(frame)) for name in names})


def _defused(text: str) -> str:
    """Text that a spreadsheet will not run: an apostrophe goes before what it would take as a formula."""
    return f"'{text}" if re.match(_FORMULA, text, re.S) and not is_number(text.strip()) else text


def _write_delimited(frames: Frames, file: BinaryIO, separator: str = ",") -> None:
    import polars as pl

    for number, frame in enumerate(frames):
        for column in frame.select(pl.col(pl.String)):
            # Plain negative numbers are most of what matches, and need no second look.
            risky = column.filter(
                column.str.contains(f"(?s){_FORMULA}") & ~column.str.contains(r"^-[\d.,]+$")
            )
            if len(risky):
                frame = frame.with_columns(column.replace({text: _defused(text) for text in risky.unique()}))
        file.write(frame.rename(_defused).write_csv(separator=separator, include_header=not number).encode())


def _write_json_lines(frames: Frames, file: BinaryIO) -> None:
    for frame in frames:
        file.write(frame.write_ndjson().encode())


def _write_json(frames: Frames, file: BinaryIO) -> None:
    file.write(b"[")
    for number, frame in enumerate(frame for frame in frames if len(frame)):
        file.write(((",\n" if number else "\n") + frame.write_ndjson()[:-1].replace("\n", ",\n")).encode())
    file.write(b"\n]\n")


def _write_parquet(frames: Frames, file: BinaryIO) -> None:
    import polars as pl

    # A column's type is known only at the end: it may start empty, or with whole numbers.
    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        parts = []
        for number, frame in enumerate(frames):
            frame.write_parquet(part := Path(folder, str(number)), compression="uncompressed")
            parts.append(pl.scan_parquet(part, glob=False))
        pl.concat(parts or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(file)


def _sheet_value(value: object) -> object:
    if isinstance(value, str):
        limits.enforce(len(value), _CELL_CHARACTERS, "The length of a worksheet's cell", "Write CSV instead.")
    elif isinstance(value, int | float) and not abs(value) < (
        _SHEET_INTEGERS if isinstance(value, int) else 1e308
    ):
        return str(value)
    elif isinstance(value, datetime) and value.tzinfo:
        return value.isoformat()
    return value


def _write_workbook(frames: Frames, file: BinaryIO) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        with xlsxwriter.Workbook(file, settings) as workbook:
            sheet = workbook.add_worksheet()
            # Left to itself, xlsxwriter makes formulas and links of text that looks like them.
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            row = 0
            for frame in frames:
                limits.enforce(frame.width, _SHEET_COLUMNS, "The number of columns", "Write CSV instead.")
                limits.enforce(
                    max(row - 1, 0) + len(frame), _SHEET_ROWS, "The number of rows", "Write CSV instead."
                )
                for values in chain([] if row else [frame.columns], frame.iter_rows()):
                    sheet.write_row(row, 0, map(_sheet_value, values))
                    row += 1


_WRITERS: dict[str, Callable[[Frames, BinaryIO], None]] = {
    ".csv": _write_delimited,
    ".tsv": lambda frames, file: _write_delimited(frames, file, "\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `write_table` has no format or no folder for."""
    if os.fspath(path) == "-":
        return
    if Path(path).suffix.lower() not in _WRITERS:
        raise InputError(
            f"Cannot tell what format to write {path} in. End it in one of {listing(list(_WRITERS))}."
        )
    if not Path(path).expanduser().parent.is_dir():
        raise WriteError(f"Cannot write {path}: there is no folder {Path(path).parent}.")


def write_table(frames: "Iterable[pd.DataFrame]", path: str | os.PathLike[str]) -> None:
    """Write the frames as one table, without their index, in the format that the suffix names.

    "-" is CSV on standard output. A file is replaced only once all rows have been written.
    """
    check_writable(path)
    if os.fspath(path) == "-":
        sys.stdout.flush()
        _write_delimited(_aligned(frames), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    suffix = Path(path).suffix.lower()
    with atomic.replacing(path) as file:
        if forked.helper:
            file.write(forked.helper.call(_content, list(frames), suffix))
        else:
            _write(frames, suffix, file)


def _write(frames: "Iterable[pd.DataFrame]", suffix: str, file: BinaryIO) -> None:
    _WRITERS[suffix](_aligned(frames, typed=suffix not in (".csv", ".tsv")), file)


def _content(frames: "Iterable[pd.DataFrame]", suffix: str) -> bytes:
    _write(frames, suffix, file := io.BytesIO())
    return file.getvalue()
