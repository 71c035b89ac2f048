"""Writing results as tables."""

import errno
import io
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from conjugant import atomic, limits
from conjugant.errors import DataError, InputError, WriteError, listing
from conjugant.tables import forked
from conjugant.tables.cells import as_cells, as_series
from conjugant.tables.numerals import MISSING_WORDS, is_number
from conjugant.tables.table import UNTYPED, Untyped

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Frames: TypeAlias = "Iterable[pl.DataFrame]"
Pieces: TypeAlias = "Iterable[pd.DataFrame | Mapping[str, Any]]"

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# Spreadsheets keep 15 digits of a number.
_SHEET_INTEGERS = 10**15
# Plain negative numbers are most of what starts like a formula, and need no second look.
_FORMULA = r"(?s)^(?:\s*[=+@].|\s+-.|-[0-9.,]*[^0-9.,])"


def _polars_series(column: "pd.Series[Any]") -> "pl.Series":
    """The same values in polars, with null for NaN. polars' own conversion needs pyarrow."""
    import numpy as np
    import pandas as pd
    import polars as pl

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _polars_series(column.cat.categories.to_series()).gather(codes)
    if column.dtype == "datetime64[s]":
        column = column.dt.as_unit("ms")  # polars has no unit of seconds.
    if column.dtype.kind == "m":
        return pl.Series(np.asarray(as_cells(column).values), nan_to_null=True)  # In days, as they are read.
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiubM":
        array = column.to_numpy()
        return pl.Series(array.astype(np.float64) if array.itemsize > 8 else array, nan_to_null=True)
    if isinstance(column.dtype, pd.StringDtype) and column.dtype.storage != "python":
        return pl.Series(column.array.__arrow_array__(), dtype=pl.String)
    if isinstance(column.dtype, pd.ArrowDtype):
        # pandas cannot take rows from every Arrow type, string_view among them.
        values = column.array.__arrow_array__().to_pylist()
        values = [None if value != value else value for value in values]
    else:
        values = np.where(column.isna(), np.array(None), column.to_numpy(dtype=object)).tolist()
    if isinstance(column.dtype, pd.StringDtype):
        return pl.Series(values, dtype=pl.String)
    types = set(map(type, values)) - {type(None)}
    if types <= {int, float} or types in ({bool}, {date}, {datetime}, {pd.Timestamp}):
        try:
            return pl.Series(values, dtype=pl.Float64 if float in types else None)
        except (OverflowError, TypeError, pl.exceptions.PolarsError):
            pass
    texts = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value for value in values
    )
    return pl.Series([None if text is None else str(text) for text in texts], dtype=pl.String)


def _as_numbers(texts: "pl.Series") -> "pl.Series":
    """A text file's column as numbers, if it has nothing else and no identifier such as 00123."""
    import polars as pl

    plain = texts.str.contains(r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]+)?$")
    if not plain.any() or not texts.filter(~plain).str.to_lowercase().is_in(MISSING_WORDS).all():
        return texts if texts.count() else texts.cast(pl.Null)
    numbers = texts if plain.all() else texts.set(~plain.fill_null(False), None)
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers.cast(pl.Float64)


def _stored(column: Any, suffix: str) -> "pl.Series":
    """Any column, as the format is to store it."""
    import polars as pl

    if isinstance(column, Untyped):
        return column.texts if suffix in (".csv", ".tsv") else _as_numbers(column.texts.alias(""))
    if isinstance(column, pl.Series):
        if column.dtype in (pl.Float32, pl.Float64):
            return column.alias("").fill_nan(None)
        # Categories differ from one piece to the next, so they are written as text.
        holds = suffix == ".parquet" and column.dtype not in (pl.Object, pl.Categorical, pl.Enum)
        if holds or column.dtype in (pl.String, pl.Int64):
            return column
    series = as_series(column)
    converted = _polars_series(series)
    return _stored(Untyped(converted), suffix) if str(series.dtype) == UNTYPED else converted


def refuse_shared_names(names: Sequence[object]) -> None:
    """No format can be trusted to keep two columns of one name apart."""
    if len(set(map(str, names))) < len(names):
        raise DataError(f"Cannot write columns that share a name: {listing(names)}.")


def _aligned(pieces: Pieces, suffix: str = ".csv") -> "Iterator[pl.DataFrame]":
    """The pieces in polars, all with the columns of the first."""
    import polars as pl

    names: list[str] = []
    for piece in pieces:
        refuse_shared_names(list(piece))
        columns = {str(name): _stored(column, suffix) for name, column in piece.items()}
        names = names or list(columns)
        if extra := [name for name in columns if name not in names]:
            raise DataError(f"Cannot write one table: only later rows have the columns {listing(extra)}.")
        rows = max(map(len, columns.values()), default=0)
        yield pl.DataFrame({name: columns[name] if name in columns else [None] * rows for name in names})


def _defused(text: str) -> str:
    """Text that a spreadsheet will not run: an apostrophe goes before what it would take as a formula."""
    return f"'{text}" if re.match(_FORMULA, text) and not is_number(text.strip()) else text


def _write_delimited(frames: Frames, file: BinaryIO, separator: str = ",") -> None:
    import polars as pl

    for number, frame in enumerate(frames):
        # By number, since polars takes a name such as ^x$ for a pattern.
        names, frame.columns = frame.columns, list(map(str, range(frame.width)))
        texts = pl.col(pl.String)
        for risky in frame.select(texts.filter(texts.str.contains(_FORMULA)).implode()):
            if defused := {text: _defused(text) for text in set(risky.item())}:
                frame = frame.with_columns(frame[risky.name].replace(defused))
        frame.columns = list(map(_defused, names))
        frame.write_csv(text := io.BytesIO(), separator=separator, include_header=not number)
        file.write(text.getbuffer())


def _write_json_lines(frames: Frames, file: BinaryIO) -> None:
    for frame in frames:
        frame.write_ndjson(text := io.BytesIO())
        file.write(text.getbuffer())


def _write_json(frames: Frames, file: BinaryIO) -> None:
    file.write(b"[")
    for number, frame in enumerate(frame for frame in frames if len(frame)):
        frame.write_ndjson(text := io.BytesIO())
        file.writelines([b",\n" if number else b"\n", text.getvalue()[:-1].replace(b"\n", b",\n")])
    file.write(b"\n]\n")


@contextmanager
def _library_errors(kind: type[Exception]) -> Iterator[None]:
    """A full disk, which each library reports in its own way, as the OSError that `atomic` words."""
    try:
        yield
    except kind as error:
        raise OSError(errno.EIO, str(error).partition("\n")[0]) from error


def _write_parquet(frames: Frames, file: BinaryIO) -> None:
    import polars as pl

    # A column's type is known only at the end: it may start empty, or with whole numbers.
    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        parts = []
        for number, frame in enumerate(frames):
            with _library_errors(pl.exceptions.PolarsError):
                frame.write_ipc(part := Path(folder, str(number)), compression="uncompressed")
            parts.append(pl.scan_ipc(part, glob=False))
        with _library_errors(pl.exceptions.PolarsError):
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
        failure = _library_errors(xlsxwriter.exceptions.FileCreateError)
        with failure, xlsxwriter.Workbook(packed := io.BytesIO(), settings) as workbook:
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
    file.write(packed.getbuffer())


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


def write_table(frames: Pieces, path: str | os.PathLike[str]) -> None:
    """Write frames or mappings of columns as one table, with no index, in the format that the suffix names.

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


def _write(frames: Pieces, suffix: str, file: BinaryIO) -> None:
    _WRITERS[suffix](_aligned(frames, suffix), file)


def _content(frames: Pieces, suffix: str) -> bytes:
    _write(frames, suffix, file := io.BytesIO())
    return file.getvalue()
