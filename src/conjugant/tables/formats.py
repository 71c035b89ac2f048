"""Which reader takes which file or object. A new format is added here."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from conjugant.errors import DataError
from conjugant.tables import forked
from conjugant.tables.cells import is_a
from conjugant.tables.files import DataFile
from conjugant.tables.memory import ArrowTable, dict_table, pandas_table
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table


def _file_table(file: DataFile, options: ReadOptions) -> Table:
    """By content before suffix, since standard input has no suffix and many an .xls is really text."""
    start = file.start(256)
    # Without the bytes that UTF-16 and byte-order marks add.
    text = start.translate(None, b"\0\xef\xbb\xbf\xfe\xff \t\r\n")
    if start.startswith((b"PAR1\x15", b"PAR1\0")) or file.suffix == ".parquet":
        from conjugant.tables.parquet import ParquetTable

        return ParquetTable(file, options)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from conjugant.tables.workbook import WorkbookTable

        return WorkbookTable(file, options)
    if text.startswith((b'{"', b'[{"')) or file.suffix in (".json", ".jsonl", ".ndjson"):
        from conjugant.tables.json_tables import JsonLinesTable, json_array_table

        return (json_array_table if text.startswith(b"[") else JsonLinesTable)(file, options)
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
    if forked.helper and isinstance(item, DataFile):
        return forked.HelpedTable(forked.helper, partial(open_table, options=options, title=title), item)
    table = _any_table(item, options, title)
    table.missing_words = options.missing_words
    return table


def _any_table(item: Any, options: ReadOptions, title: str) -> Table:
    if isinstance(item, DataFile):
        table = _file_table(item, options)
        table.file = item
        return table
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
