"""Columns of NumPy, pandas, Arrow and plain Python, as cells. Only a polars column touches polars."""

import sys
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.tables.table import UNTYPED, Cells, Labels, Untyped, tidy
from conjugant.tables.values.dates import as_days
from conjugant.tables.values.labels import relabel, text_labels
from conjugant.tables.values.numerals import number_text, unambiguous

if TYPE_CHECKING:
    import pandas as pd

EXACT_INTEGERS = 2**53
# Past this many rows, a library's hash table repays its overhead.
MANY_ROWS = 2000


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded has made no values."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple([getattr(library, name, ()) for name in classes]))


def _days(durations: NDArray[np.timedelta64]) -> NDArray[np.float64]:
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):
        durations = durations.astype("timedelta64[s]")  # Of their mean length.
    return durations / np.timedelta64(1, "D")


def spell(value: object) -> str:
    """A Python value as text that reads back as that value; empty if it is missing."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value is np.ma.masked:
        return ""
    if isinstance(value, float | np.floating | Decimal):
        return "" if value != value else unambiguous(str(value))
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else str(value.astype("datetime64[us]"))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, timedelta | np.timedelta64):
        return spell(_days(np.array([value], dtype="timedelta64[us]"))[0])
    if is_a(value, "pandas", "Period"):
        return spell(value.start_time)  # type: ignore[attr-defined]
    return value.isoformat() if isinstance(value, date) else str(value)


def label_of(value: object) -> str:
    """The label of a name that a user gave as any Python value, such as a dict's key; empty if missing."""
    if isinstance(value, float | np.floating) and value == value:
        return number_text(float(str(value)))
    return tidy(str(value) if isinstance(value, Decimal) else spell(value))


def _spellings(values: Any) -> list[str]:
    return [value if type(value) is str else spell(value) for value in values.tolist()]


def _factorize(values: Any) -> Labels:
    if len(values) <= MANY_ROWS:
        return text_labels(_spellings(values))
    import pandas as pd

    if isinstance(values, pd.arrays.NumpyExtensionArray):
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and len(set(map(id, values[:MANY_ROWS]))) < MANY_ROWS / 2:
        # The cells share a few objects, whose addresses are quicker to compare than their text.
        codes, addresses = pd.factorize(np.frombuffer(values.tobytes(), np.intp), size_hint=MANY_ROWS)
        if len(addresses) < len(values) / 10:
            rows = np.empty(len(addresses), np.intp)
            rows[codes] = np.arange(len(codes))
            return relabel(codes, _spellings(values[rows]))
    try:
        hint: dict[str, Any] = {"size_hint": MANY_ROWS} if isinstance(values, np.ndarray) else {}
        codes, distinct = pd.factorize(values, **hint)
    except (TypeError, NotImplementedError):  # Lists in cells have no hash, but they have a spelling.
        return text_labels(_spellings(values))
    return relabel(codes, _spellings(distinct))


def _object_cells(values: NDArray[Any]) -> Cells:
    # A column that starts with text is text or mixed, which saves looking at the type of every cell.
    if len(values) and isinstance(values[0], str):
        return Cells("text", _factorize(values))
    types: set[type] = set(map(type, values)) - {type(None)}
    if types.isdisjoint([bool, np.timedelta64]) and all(issubclass(each, Real | Decimal) for each in types):
        with suppress(OverflowError):
            numbers = values.astype(np.float64)
            if types <= {float} or not (np.abs(numbers) >= EXACT_INTEGERS).any():
                return Cells("number", numbers)
    counted = str not in types and any(issubclass(each, timedelta) or each is int for each in types)
    return Cells("number" if counted else "text", _factorize(values))


def _array_cells(values: NDArray[Any]) -> Cells:
    if isinstance(values, np.ma.MaskedArray):
        stored = values.data.astype("datetime64[us]") if values.dtype.kind == "M" else values.data
        return _object_cells(np.where(np.ma.getmaskarray(values), None, stored.astype(object)))  # type: ignore[call-overload]
    match values.dtype.kind:
        case "f" | "i" | "u":
            return Cells("number", values)
        case "b":
            return Cells("boolean", values)
        case "M":
            return Cells("date", as_days(values))
        case "m":
            return Cells("number", _days(values))
        case "c":
            return Cells("number", text_labels([str(value) for value in values]))
    return _object_cells(values.astype(object, copy=False))


def _pandas_cells(series: "pd.Series[Any]") -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _array_cells(np.asarray(series.values))
    import pandas as pd

    values: Any = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return Cells("text", relabel(values.codes, _spellings(dtype.categories), True))
    if isinstance(dtype, pd.SparseDtype):
        return _array_cells(np.asarray(values))
    if isinstance(dtype, pd.PeriodDtype):
        return _array_cells(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        coded = values.__arrow_array__().combine_chunks()
        codes, levels = coded.indices.cast("int64").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
        return Cells("text", relabel(codes, [*map(spell, levels)], dtype.pyarrow_dtype.ordered))
    if dtype.kind in "Mm":
        if isinstance(dtype, pd.ArrowDtype):
            return _array_cells(values.__arrow_array__().to_numpy())
        return _array_cells(series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "fiub":
        # A float keeps its width, which decides its shortest spelling.
        width = getattr(dtype, "numpy_dtype", np.float64) if dtype.kind == "f" else np.float64
        numbers = values.to_numpy(width, na_value=np.nan)
        if dtype.kind in "iu" and (np.abs(numbers) >= EXACT_INTEGERS).any():
            return Cells("number", _factorize(values))
        return Cells("boolean" if dtype.kind == "b" else "number", numbers)
    return Cells("text", _factorize(values))


def as_cells(column: Any) -> Cells:
    """Any one-dimensional column, as a view of its memory where that can be."""
    if isinstance(column, np.ndarray):
        return _array_cells(column)
    if is_a(column, "pandas", "Series"):
        return _pandas_cells(column)
    if is_a(column, "polars", "Series"):
        from conjugant.tables.formats.polars_tables import polars_cells

        return polars_cells(column)
    if isinstance(column, list | tuple | range):
        return _object_cells(np.fromiter(column, dtype=object, count=len(column)))
    if is_a(column, "pyarrow", "Array", "ChunkedArray") and str(column.type) in ("double", "float"):
        return Cells("number", np.asarray(column))
    return _pandas_cells(as_series(column))


def as_series(column: Any) -> "pd.Series[Any]":
    """Any one-dimensional column as a pandas Series with its values untouched, on a default index."""
    import pandas as pd

    if isinstance(column, Untyped):
        return pd.Series(column.texts.to_numpy(), dtype=UNTYPED)
    if is_a(column, "polars", "Series"):
        from conjugant.tables.formats.polars_tables import pandas_series

        return pandas_series(column)
    if is_a(column, "pyarrow", "Array", "ChunkedArray"):
        column = pd.arrays.ArrowExtensionArray(column)
    try:
        series: pd.Series[Any] = pd.Series(column)
    except UnicodeEncodeError:  # pandas' own type for text cannot hold a lone surrogate.
        series = pd.Series(column, dtype=object)
    return series.reset_index(drop=True)
