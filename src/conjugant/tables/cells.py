"""Columns of NumPy, pandas, Arrow and plain Python, as cells. Only a polars column touches polars."""

import sys
from contextlib import suppress
from datetime import date
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.tables.columns import Labels
from conjugant.tables.dates import as_days
from conjugant.tables.labels import relabel, text_labels
from conjugant.tables.numerals import number_text, unambiguous
from conjugant.tables.table import Cells, tidy

if TYPE_CHECKING:
    import pandas as pd

EXACT_INTEGERS = 2**53
# Past this many rows, a library's hash table repays its overhead.
MANY_ROWS = 2000


def is_a(value: object, module: str, *classes: str) -> bool:
    """`isinstance` that imports nothing: a library that is not loaded has made no values."""
    library = sys.modules.get(module)
    return isinstance(value, tuple(getattr(library, name) for name in classes if hasattr(library, name)))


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
    return value.isoformat() if isinstance(value, date) else str(value)


def label_of(value: object) -> str:
    """The label of a name that a user gave as any Python value, such as a dict's key; empty if missing."""
    if isinstance(value, float | np.floating) and value == value:
        return number_text(float(str(value)))
    return tidy(str(value) if isinstance(value, Decimal) else spell(value))


def _factorize(values: Any) -> Labels:
    if len(values) > MANY_ROWS:
        import pandas as pd

        try:
            codes, distinct = pd.factorize(values)
            return relabel(codes, [spell(value) for value in distinct.tolist()])
        except (TypeError, NotImplementedError):
            pass  # Lists in cells have no hash, but they have a spelling.
    return text_labels([spell(value) for value in values.tolist()])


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
    return Cells("number" if int in types and str not in types else "text", _factorize(values))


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
            return Cells("number", values / np.timedelta64(1, "D"))
        case "c":
            return Cells("number", text_labels([str(value) for value in values]))
    return _object_cells(values.astype(object, copy=False))


def _pandas_cells(series: "pd.Series[Any]") -> Cells:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _array_cells(series.to_numpy())
    values: Any = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return Cells("text", relabel(values.codes, [spell(level) for level in dtype.categories], True))
    if isinstance(dtype, pd.PeriodDtype):
        return _array_cells(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        categorical = _pandas_cells(values.__arrow_array__().to_pandas()).values
        assert isinstance(categorical, Labels)
        return Cells("text", Labels(categorical.codes, categorical.levels, dtype.pyarrow_dtype.ordered))
    if dtype.kind in "Mm":
        if isinstance(dtype, pd.ArrowDtype):
            return _array_cells(values.__arrow_array__().to_numpy())
        return _array_cells(series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "fiub":
        numbers = values.to_numpy(np.float64, na_value=np.nan)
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
        from conjugant.tables.polars_tables import polars_cells

        return polars_cells(column)
    if isinstance(column, list | tuple | range):
        return _object_cells(np.fromiter(column, dtype=object, count=len(column)))
    return _pandas_cells(as_series(column))


def as_series(column: Any) -> "pd.Series[Any]":
    """Any one-dimensional column as a pandas Series with its values untouched, on a default index."""
    import pandas as pd

    if is_a(column, "polars", "Series"):
        from conjugant.tables.polars_tables import pandas_series

        return pandas_series(column)
    if is_a(column, "pyarrow", "Array", "ChunkedArray"):
        column = pd.arrays.ArrowExtensionArray(column)
    series: pd.Series[Any] = pd.Series(column)
    return series.reset_index(drop=True)
