"""Which reader takes which file or object. A new file format is a module here, and a line in `FORMATS`."""

import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.formats.cells import is_a
from conjugant.tables.formats.memory import ArrowTable, dict_table, pandas_table
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table

# White space, and the bytes that UTF-16 and byte-order marks add.
PADDING = b"\0\xef\xbb\xbf\xfe\xff \t\r\n"


class Format(NamedTuple):
    """A module with `read(file, options) -> Table`, and `write(frames, file, suffix)` for its `suffixes`.

    Its files are known by how they `start`, since standard input has no suffix and many a workbook is really
    text. A `strict` format also takes any file with its suffix, so as to say what is wrong with it.
    """

    name: str
    suffixes: tuple[str, ...]
    start: bytes
    strict: bool = False

    @property
    def module(self) -> Any:
        """Loaded at first use, with the library behind it."""
        return import_module(f"{__name__}.{self.name}")

    def takes(self, start: bytes, suffix: str) -> bool:
        """Whether to read such a file."""
        return bool(re.match(self.start, start, re.S)) or (self.strict and suffix in self.suffixes)


# The first that takes a file reads it.
FORMATS = (
    Format("columnar", (".parquet", ".feather", ".arrow"), rb"PAR1[\x15\0]|ARROW1\0", strict=True),
    Format(
        "statistical",
        (),
        rb"<stata_dta>|[n-s][\x01\x02]\x01|\$FL[23]@|\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}",
    ),
    Format("workbook", (".xlsx",), rb"PK\x03\x04|\xd0\xcf\x11\xe0"),
    Format(
        "json_tables",
        (".json", ".jsonl", ".ndjson"),
        rb'_*(\[_*)?\{_*"'.replace(b"_", b"[%b]" % PADDING),
        strict=True,
    ),
    Format("delimited", (".csv", ".tsv"), b""),
)
SUFFIXES = {suffix: each for each in reversed(FORMATS) for suffix in each.suffixes}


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
    table = _any_table(item, options, title)
    if (options.header_line or options.last_line) and "header_line" not in table.location:
        raise DataError(
            "header_line and last_line are for text files and workbooks, and these data are neither."
        )
    return table


def _any_table(item: Any, options: ReadOptions, title: str) -> Table:
    if isinstance(item, DataFile):
        start = item.start(256)
        chosen = next(each for each in FORMATS if each.takes(start, item.suffix))
        table: Table = chosen.module.read(item, options)
        table.file = item
        return table
    if is_a(item, "conjugant.tables.opening", "Recipe"):
        raise DataError(
            "A list cannot hold data from cj.read. Give the list to cj.read, or update with each in turn."
        )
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
    from conjugant.tables.formats.polars_tables import polars_table

    return polars_table(item, title)
