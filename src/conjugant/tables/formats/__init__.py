"""Which reader takes which file or object. A new file format is a module, and an entry in `FORMATS`."""

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.tables import helper
from conjugant.tables.cells.arrays import is_a
from conjugant.tables.files import PADDING, DataFile
from conjugant.tables.formats.forked import HelpedTable
from conjugant.tables.formats.memory import PandasTable, arrow_table, dict_table
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table


class Format(NamedTuple):
    """A `module` with `read(file, options) -> Table`, and `write(frames, file, suffix)` for its `suffixes`.

    Its files are known by how they `start`, since standard input has no suffix and many a workbook is really
    text. A `strict` format also takes any file with its suffix, so as to say what is wrong with it.
    """

    module: str
    start: bytes
    suffixes: tuple[str, ...] = ()
    strict: bool = False

    def load(self) -> Any:
        """Return the module, which is imported at its first use, with the library behind it."""
        return import_module(self.module, __name__)


_JSON_START = rb'_*(\[_*)?\{_*"'.replace(b"_", b"[%b]" % PADDING)
# The first that takes a file reads it.
FORMATS = [
    Format(".columnar", rb"PAR1[\x15\0]|ARROW1\0", (".parquet", ".feather", ".arrow"), strict=True),
    Format(
        ".statistical", rb"<stata_dta>|[n-s][\x01\x02]\x01|\$FL[23]@|\0{12}\xc2\xea\x81|HEADER RECORD\*{7}"
    ),
    Format(".workbook", rb"PK\x03\x04|\xd0\xcf\x11\xe0", (".xlsx",)),
    Format(".json_tables", _JSON_START, (".json", ".jsonl", ".ndjson"), strict=True),
    Format(".delimited", rb"(?!%PDF)", (".csv", ".tsv")),
]


def is_table(item: object) -> bool:
    """Return whether this is one table in memory, as against a collection of tables or a stream of them."""
    if isinstance(item, np.ndarray):
        return item.dtype.names is not None
    return (
        isinstance(item, Mapping)
        or is_a(item, "pandas", "DataFrame", "Series")
        or is_a(item, "polars", "DataFrame", "LazyFrame", "Series")
        or (hasattr(item, "__arrow_c_stream__") and not is_a(item, "pyarrow", "RecordBatchReader"))
    )


def open_table(item: Any, options: ReadOptions, title: str) -> Table:
    """Return the table of one file or object. `title` names an object that is one of several."""
    table = _file_table(item, options) if isinstance(item, DataFile) else _memory_table(item, title)
    if (options.header_line or options.last_line) and "header_line" not in table.location:
        raise DataError("header_line and last_line are for text files and workbooks; these data are neither.")
    table.options = options
    return table


def _file_table(file: DataFile, options: ReadOptions) -> Table:
    start = file.start(256)
    for candidate in FORMATS:
        if re.match(candidate.start, start, re.S) or (candidate.strict and file.suffix in candidate.suffixes):
            read = candidate.load().read
            table: Table = HelpedTable(read, file, options) if helper.is_needed else read(file, options)
            table.file, file.part = file, table.part
            return table
    raise file.not_a_table()


def _memory_table(item: Any, title: str) -> Table:
    if is_a(item, "pandas", "DataFrame", "Series"):
        return PandasTable(item.to_frame() if item.ndim == 1 else item, title)
    if not is_table(item):
        raise DataError(
            f"Cannot read data of type {type(item).__name__}. Give a path or a pattern of paths, a pandas, "
            "polars or Arrow table, a dict of columns, a list of dicts, or an iterable of tables or paths."
        )
    if isinstance(item, Mapping):
        return dict_table(item, title)
    if isinstance(item, np.ndarray):
        return dict_table({name: item[name] for name in item.dtype.names or ()}, title)
    if is_a(item, "pyarrow", "Table", "RecordBatch"):
        return arrow_table(item, title)
    from conjugant.tables.formats.polars_tables import polars_table

    return polars_table(item, title)
