"""Reading users' tables as batches of typed columns, and writing results.

A row's path: `source.py` goes through the data's `parts.py`, and a reader in `formats/` gives each part's
columns as they are stored, without its `margins/`. `inference.py` and `spelling.py` do all the guessing,
which makes a `Schema`. By that alone, `conversion.py` turns cells into the numbers and labels of a `Batch`.
"""

from conjugant.tables.batches import Batch, Column, Kind, Labels, missing_cells, numbers_or_codes, take_rows
from conjugant.tables.cells import UNTYPED
from conjugant.tables.cells.arrays import is_a, label_of
from conjugant.tables.entry import open_source, partitioned, read
from conjugant.tables.formats.memory import is_row
from conjugant.tables.inference import KnownLabels
from conjugant.tables.levels import Levels, Respelling, respelling
from conjugant.tables.options import Lookalikes, ReadOptions, TotalRow
from conjugant.tables.partitions import Partitioned
from conjugant.tables.parts import COPY_COLUMN, COPY_MARK, ROW_COLUMN, is_dask
from conjugant.tables.passing import frames_of, with_results
from conjugant.tables.schema import NO_SCHEMA, ColumnSchema, Schema
from conjugant.tables.source import Data, Source
from conjugant.tables.values.dates import as_dates, parse_date
from conjugant.tables.values.labels import number_labels, sorted_levels
from conjugant.tables.values.names import name_key
from conjugant.tables.values.numerals import MISSING_WORDS
from conjugant.tables.writing import check_writable, write_table

__all__ = [
    "COPY_COLUMN",
    "COPY_MARK",
    "MISSING_WORDS",
    "NO_SCHEMA",
    "ROW_COLUMN",
    "UNTYPED",
    "Batch",
    "Column",
    "ColumnSchema",
    "Data",
    "Kind",
    "KnownLabels",
    "Labels",
    "Levels",
    "Lookalikes",
    "Partitioned",
    "ReadOptions",
    "Respelling",
    "Schema",
    "Source",
    "TotalRow",
    "as_dates",
    "check_writable",
    "frames_of",
    "is_a",
    "is_dask",
    "is_row",
    "label_of",
    "missing_cells",
    "name_key",
    "number_labels",
    "numbers_or_codes",
    "open_source",
    "parse_date",
    "partitioned",
    "read",
    "respelling",
    "sorted_levels",
    "take_rows",
    "with_results",
    "write_table",
]
