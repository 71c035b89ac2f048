"""A column of any library, and its cells. Only a polars column touches polars."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from conjugant.support.arrays import Integers
from conjugant.tables import helper
from conjugant.tables.cells.arrays import array_raw, is_a, pandas_raw
from conjugant.tables.values.labels import RawColumn

if TYPE_CHECKING:
    import pandas as pd

# The pandas dtype of cells from a text file. A format with types stores its plain numbers as such.
UNTYPED: Literal["string"] = "string"


class StoredColumn:
    """The one-dimensional `data` of some library, which are `untyped` if they are a text file's cells."""

    def __init__(self, data: Any, untyped: bool = False) -> None:
        self.data, self.untyped = data, untyped

    def __len__(self) -> int:
        return len(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        # It travels in pandas, since a forked child cannot use the columns of polars.
        return StoredColumn, (self.series(),)

    @cached_property
    def raw(self) -> RawColumn:
        """Its cells, as a view of its memory where that can be."""
        data = self.data
        if isinstance(data, np.ndarray):
            return array_raw(data)
        if isinstance(data, list):
            return array_raw(np.fromiter(data, dtype=object, count=len(data)))
        if is_a(data, "pandas", "Series"):
            return pandas_raw(data)
        if is_a(data, "polars", "Series"):
            from conjugant.tables.cells.polars_columns import polars_raw

            return polars_raw(data)
        if is_a(data, "pyarrow", "Array", "ChunkedArray") and str(data.type) in ("double", "float"):
            return RawColumn("number", np.asarray(data))
        return pandas_raw(self.series())

    def take(self, rows: Integers | slice) -> "StoredColumn":
        """Return some rows, with their values untouched."""
        data = self.data
        if isinstance(rows, slice) and len(range(len(data))[rows]) == len(data):
            return self
        if isinstance(data, list):
            return StoredColumn(
                data[rows] if isinstance(rows, slice) else [data[row] for row in rows.tolist()]
            )
        if isinstance(data, np.ndarray) or (is_a(data, "polars", "Series") and not helper.is_needed):
            return StoredColumn(data[rows], self.untyped)
        series: Any = data if is_a(data, "pandas", "Series") else self.series()
        if str(series.dtype) == "string_view[pyarrow]":  # Arrow cannot take rows of this type.
            series = StoredColumn(series.array.__arrow_array__().cast("large_string")).series()
        return StoredColumn(series.iloc[rows])

    def series(self) -> "pd.Series[Any]":
        """Return the column in pandas with its values untouched, on a default index."""
        import pandas as pd

        data = self.data
        if self.untyped:
            return pd.Series(data.to_numpy(), dtype=UNTYPED)
        if is_a(data, "polars", "Series"):
            from conjugant.tables.cells.polars_columns import pandas_series

            return pandas_series(data)
        if is_a(data, "pyarrow", "Array", "ChunkedArray"):
            data = pd.arrays.ArrowExtensionArray(data)
        try:
            series: pd.Series[Any] = pd.Series(data)
        except UnicodeEncodeError:  # pandas' own type for text cannot hold a lone surrogate.
            series = pd.Series(data, dtype=object)
        return series.reset_index(drop=True)
