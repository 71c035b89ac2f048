"""Which reader takes which file or object. A new format is added here."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant.errors import DataError
from conjugant.tables.cells import is_a
from conjugant.tables.files import DataFile
from conjugant.tables.memory import ArrowTable, dict_table, pandas_table
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table


def _file_table(file: DataFile, options: ReadOptions) -> Table:
    # By content first, since standard input has no suffix and many an .xls is really text.
    start = file.start(64)
    if start.startswith(b"PAR1") and (file.suffix == ".parquet" or not start.isascii() or b"\x15" in start):
        import polars as pl

        from conjugant.tables.polars_tables import LazyTable

        return LazyTable(pl.scan_parquet(file.unpacked(), glob=False), file.title)
    from conjugant.tables.delimited import DelimitedTable

    return DelimitedTable(file, options)


def is_table(item: object) -> bool:
    """Whether this is one table in memory, as against a collection of tables or a stream of them."""
    if isinstance(item, np.ndarray):
        return item.dtype.names is not None
    return (
        isinstance(item, Mapping)
        or is_a(item, "pandas", "DataFrame", "Series")
        or is_a(item, "polars", "DataFrame", "LazyFrame", "Series")
        or (hasattr(item, "__arrow_c_stream__") and not is_a(item, "pyarrow", "RecordBatchReader"))
    )


def open_table(item: Any, options: ReadOptions, title: str) -> Table:
    """The reader for one file or object. `title` names an object that is one of several."""
    if isinstance(item, DataFile):
        return _file_table(item, options)
    if not is_table(item):
        raise DataError(
            f"Cannot read data of type {type(item).__name__}. Give a path or a pattern of paths, a pandas, "
            "polars or Arrow table, a dict of columns, a list of dicts, or an iterable of tables or paths."
        )
    if isinstance(item, Mapping):
        return dict_table(item, title)
    if isinstance(item, np.ndarray):
        return dict_table({name: item[name] for name in item.dtype.names or ()}, title)
    if is_a(item, "pandas", "DataFrame", "Series"):
        return pandas_table(item.to_frame() if item.ndim == 1 else item, title)
    if is_a(item, "pyarrow", "Table", "RecordBatch"):
        return ArrowTable(item, title)
    from conjugant.tables.polars_tables import polars_table

    return polars_table(item, title)
