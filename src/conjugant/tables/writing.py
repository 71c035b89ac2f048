"""Writing results as tables."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from conjugant.errors import DataError, InputError, WriteError, listing
from conjugant.support import atomic
from conjugant.tables import helper
from conjugant.tables.cells import UNTYPED, StoredColumn
from conjugant.tables.formats import FORMATS, Format
from conjugant.tables.values.names import encodable
from conjugant.tables.values.numerals import MISSING_WORDS

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Pieces: TypeAlias = "Iterable[pd.DataFrame | Mapping[str, Any]]"


def _polars_series(column: "pd.Series[Any]") -> "pl.Series":
    """Return the same values in polars, with null for NaN. polars' own conversion needs pyarrow."""
    import numpy as np
    import pandas as pd
    import polars as pl

    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pl.Series(column.cat.codes.to_numpy()).replace(-1, None)
        return _polars_series(column.cat.categories.to_series()).gather(codes)
    if column.dtype == "datetime64[s]":
        column = column.dt.as_unit("ms")  # polars has no unit of seconds.
    if column.dtype.kind == "m":
        days = StoredColumn(column).raw.values
        return pl.Series(np.asarray(days), nan_to_null=True)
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
    types = set(map(type, values)) - {type(None)}
    with suppress(OverflowError, TypeError, UnicodeEncodeError, pl.exceptions.PolarsError):
        if types == {str} or isinstance(column.dtype, pd.StringDtype):
            return pl.Series(values, dtype=pl.String)
        if types <= {int, float} or types in ({bool}, {date}, {datetime}, {pd.Timestamp}):
            return pl.Series(values, dtype=pl.Float64 if float in types else None)
    texts = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value for value in values
    )
    return pl.Series([None if text is None else encodable(str(text)) for text in texts], dtype=pl.String)


def _as_numbers(texts: "pl.Series") -> "pl.Series":
    """Return a text file's column as numbers, if it has nothing else and no identifier such as 00123."""
    import polars as pl

    plain = texts.str.contains(r"^-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE][-+][0-9]+)?$")
    if not plain.any() or not texts.filter(~plain).str.to_lowercase().is_in(MISSING_WORDS).all():
        return texts if texts.count() else texts.cast(pl.Null)
    numbers = texts if plain.all() else texts.set(~plain.fill_null(False), None)
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers.cast(pl.Float64)


def _stored(column: Any, suffix: str) -> "pl.Series":
    """Return any column, as the format is to store it."""
    import polars as pl

    column = column if isinstance(column, StoredColumn) else StoredColumn(column)
    data, is_untyped = column.data, column.untyped
    if not isinstance(data, pl.Series) or not _is_kept(data.dtype, suffix):
        series = column.series()
        data, is_untyped = _polars_series(series), str(series.dtype) == UNTYPED
    if is_untyped and suffix not in (".csv", ".tsv"):
        return _as_numbers(data.alias(""))
    return data.alias("").fill_nan(None) if data.dtype.is_float() else data


def _is_kept(dtype: "pl.DataType", suffix: str) -> bool:
    """Return whether the format stores this type as it is. Categories vary by piece, so become text."""
    import polars as pl

    if _formats()[suffix].module == ".columnar":
        return dtype not in (pl.Object, pl.Categorical, pl.Enum)
    return dtype in (pl.String, pl.Int64, pl.Float32, pl.Float64)


def _formats() -> dict[str, Format]:
    return {suffix: entry for entry in reversed(FORMATS) for suffix in entry.suffixes}


def _aligned(pieces: Pieces, suffix: str) -> "Iterator[pl.DataFrame]":
    """Yield the pieces in polars, all with the columns of the first."""
    import polars as pl

    names: list[str] = []
    for piece in pieces:
        if len(set(map(str, piece))) < len(list(piece)):
            raise DataError(f"Cannot write columns that share a name: {listing(list(piece))}.")
        columns = {encodable(str(name)): _stored(column, suffix) for name, column in piece.items()}
        names = names or list(columns)
        if extra := [name for name in columns if name not in names]:
            raise DataError(f"Cannot write one table: only later rows have the columns {listing(extra)}.")
        rows = max(map(len, columns.values()), default=0)
        yield pl.DataFrame({name: columns[name] if name in columns else [None] * rows for name in names})


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `write_table` has no format or no folder for."""
    if os.fspath(path) == "-":
        return
    if Path(path).suffix.lower() not in (suffixes := list(_formats())):
        raise InputError(f"Cannot tell what format to write {path} in. End it in one of {listing(suffixes)}.")
    if not Path(path).expanduser().parent.is_dir():
        raise WriteError(f"Cannot write {path}: there is no folder {Path(path).parent}.")


def write_table(frames: Pieces, path: str | os.PathLike[str]) -> None:
    """Write frames or mappings of columns as one table, with no index, in the format that the suffix names.

    "-" is CSV on standard output. A file is replaced only once all rows have been written.
    """
    check_writable(path)
    if os.fspath(path) == "-":
        sys.stdout.flush()
        _write(frames, ".csv", sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    suffix = Path(path).suffix.lower()
    with atomic.replacing(path) as file:
        _write(frames, suffix, file)


def _write(frames: Pieces, suffix: str, file: BinaryIO) -> None:
    if helper.is_needed:
        file.write(helper.call(_content, list(frames), suffix))
    else:
        _formats()[suffix].load().write(_aligned(frames, suffix), file, suffix)


def _content(frames: Pieces, suffix: str) -> bytes:
    _write(frames, suffix, file := io.BytesIO())
    return file.getvalue()
