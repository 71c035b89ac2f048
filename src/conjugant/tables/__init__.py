"""Reading users' tables as batches of typed columns, and writing results.

A row's path: `source.py` goes through the data's `parts.py`; a reader in `formats/` gives each part's cells
as they are stored; and `values/coercion.py` turns those into the numbers and labels of a `Batch`.
"""

from conjugant.tables.completed import COPY_COLUMN, ROW_COLUMN, mark_copies, refuse_copies
from conjugant.tables.formats.cells import is_a, label_of
from conjugant.tables.formats.memory import is_row
from conjugant.tables.options import NO_HABITS, Habits, ReadOptions, TotalRow
from conjugant.tables.partitions import Partitioned, partitioned
from conjugant.tables.source import Data, Source, is_dask, open_source, read
from conjugant.tables.table import UNTYPED, Batch, Column, Kind, Labels, name_key
from conjugant.tables.values.coercion import is_read_by_value
from conjugant.tables.values.dates import as_dates, parse_date
from conjugant.tables.values.labels import lookalike_notes, number_labels, sorted_levels, truth_respelling
from conjugant.tables.values.numerals import MISSING_WORDS
from conjugant.tables.writing import check_writable, write_table

__all__ = [
    "COPY_COLUMN",
    "MISSING_WORDS",
    "NO_HABITS",
    "ROW_COLUMN",
    "UNTYPED",
    "Batch",
    "Column",
    "Data",
    "Habits",
    "Kind",
    "Labels",
    "Partitioned",
    "ReadOptions",
    "Source",
    "TotalRow",
    "as_dates",
    "check_writable",
    "is_a",
    "is_dask",
    "is_read_by_value",
    "is_row",
    "label_of",
    "lookalike_notes",
    "mark_copies",
    "name_key",
    "number_labels",
    "open_source",
    "parse_date",
    "partitioned",
    "read",
    "refuse_copies",
    "sorted_levels",
    "truth_respelling",
    "write_table",
]
