"""The cells of NumPy and pandas columns, and single Python values."""

import sys
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.tables.batches import Labels
from conjugant.tables.values.dates import as_days, date_text
from conjugant.tables.values.labels import RawColumn, relabel, text_labels
from conjugant.tables.values.names import tidy
from conjugant.tables.values.numerals import number_text, unambiguous

if TYPE_CHECKING:
    import pandas as pd

EXACT_INTEGERS = 2**53
# Past this many rows, a library's hash table repays its overhead.
MANY_ROWS = 2000


def is_a(value: object, module: str, *classes: str) -> bool:
    """Return whether the value is of one of a library's classes, without importing the library."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple([getattr(library, name, ()) for name in classes]))


def _days(durations: NDArray[np.timedelta64]) -> NDArray[np.float64]:
    if np.datetime_data(durations.dtype)[0] in ("Y", "M"):
        durations = durations.astype("timedelta64[s]")  # Of their mean length.
    return durations / np.timedelta64(1, "D")


def spell(value: object) -> str:
    """Return a Python value as text that reads back as that value; empty if it is missing."""
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value is np.ma.masked:
        return ""
    if isinstance(value, float | np.floating | Decimal):
        return "" if value != value else unambiguous(str(value))
    if isinstance(value, np.datetime64):
        return "" if np.isnat(value) else date_text(float(as_days(np.array(value))))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, timedelta | np.timedelta64):
        return spell(_days(np.array([value], dtype="timedelta64[us]"))[0])
    if is_a(value, "pandas", "Period"):
        return spell(value.start_time)  # type: ignore[attr-defined]
    return value.isoformat().removesuffix("T00:00:00") if isinstance(value, date) else str(value)


def label_of(value: object) -> str:
    """Return the label of any Python value, such as a dict's key. A missing value's is empty."""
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
    try:
        hint: dict[str, Any] = {"size_hint": MANY_ROWS} if isinstance(values, np.ndarray) else {}
        codes, distinct = pd.factorize(values, **hint)
    except (TypeError, NotImplementedError):  # Lists in cells have no hash, but they have a spelling.
        return text_labels(_spellings(values))
    # A hash takes True, 1 and 1.0 for one value, and they are spelled in three ways.
    if values.dtype == object and _number_types(distinct) and len(_number_types(values[codes >= 0])) > 1:
        return text_labels(_spellings(values))
    return relabel(codes, _spellings(distinct))


def _number_types(values: NDArray[Any]) -> list[type]:
    return [cls for cls in set(map(type, values)) if issubclass(cls, Real | Decimal | np.bool_)]


def _object_raw(values: NDArray[Any]) -> RawColumn:
    # A column that starts with text is text or mixed, which saves looking at the type of every cell.
    if len(values) and isinstance(values[0], str):
        return RawColumn(None, _factorize(values))
    types: set[type] = set(map(type, values)) - {type(None)}
    if types.isdisjoint([bool, np.timedelta64]) and all(issubclass(cls, Real | Decimal) for cls in types):
        with suppress(OverflowError):
            numbers = values.astype(np.float64)
            if types <= {float} or not (np.abs(numbers) >= EXACT_INTEGERS).any():
                return RawColumn("number", numbers)
    # Durations and long integers are numbers, though no float holds them as they are.
    has_numbers = any(issubclass(cls, timedelta) or cls is int for cls in types)
    is_mixed = not types.isdisjoint([str, bool, date, datetime])
    return RawColumn("number" if has_numbers and not is_mixed else None, _factorize(values))


def array_raw(values: NDArray[Any]) -> RawColumn:
    """Return the cells of an array (rows,), as a view of its memory where they are numbers."""
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "Mm":
            return array_raw(values.filled(values.dtype.type("NaT")))
        return _object_raw(np.where(np.ma.getmaskarray(values), None, values.data.astype(object)))  # type: ignore[call-overload]
    match values.dtype.kind:
        case "f" | "i" | "u":
            return RawColumn("number", values)
        case "b":
            return RawColumn("boolean", values)
        case "M":
            return RawColumn("date", as_days(values))
        case "m":
            return RawColumn("number", _days(values))
        case "c":
            return RawColumn("number", text_labels([f"the complex {value}" for value in values]))
    return _object_raw(values.astype(object, copy=False))


def pandas_raw(series: "pd.Series[Any]") -> RawColumn:
    """Return the cells of a pandas column of any type."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return array_raw(np.asarray(series.values))
    import pandas as pd

    values: Any = series.array
    if isinstance(dtype, pd.CategoricalDtype):
        return RawColumn("text", relabel(values.codes, _spellings(dtype.categories), True))
    if isinstance(dtype, pd.SparseDtype):
        return array_raw(np.asarray(values))
    if isinstance(dtype, pd.PeriodDtype):
        return array_raw(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        coded = values.__arrow_array__().combine_chunks()
        codes, levels = coded.indices.cast("int64").fill_null(-1).to_numpy(), coded.dictionary.to_pylist()
        ordered = dtype.pyarrow_dtype.ordered
        return RawColumn("text" if ordered else None, relabel(codes, [*map(spell, levels)], ordered))
    if dtype.kind in "Mm":
        if isinstance(dtype, pd.ArrowDtype):
            return array_raw(values.__arrow_array__().to_numpy())
        return array_raw(series.dt.tz_convert(None).to_numpy())
    if dtype.kind in "fiub":
        # A float keeps its width, which decides its shortest spelling.
        width = getattr(dtype, "numpy_dtype", np.float64) if dtype.kind == "f" else np.float64
        numbers = values.to_numpy(width, na_value=np.nan)
        if dtype.kind in "iu" and (np.abs(numbers) >= EXACT_INTEGERS).any():
            return RawColumn("number", _factorize(values))
        return RawColumn("boolean" if dtype.kind == "b" else "number", numbers)
    return RawColumn(None, _factorize(values))
