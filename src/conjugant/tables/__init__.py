"""Reading users' tables as batches of typed columns, and writing results."""

from conjugant.tables.cells import label_of
from conjugant.tables.columns import Batch, Column, Kind, Labels
from conjugant.tables.dates import as_dates, parse_date
from conjugant.tables.labels import number_labels, sorted_levels
from conjugant.tables.options import ReadOptions, TotalRow
from conjugant.tables.partitions import Partitioned, partitioned
from conjugant.tables.source import Data, Source, is_dask, open_source, read
from conjugant.tables.table import name_key
from conjugant.tables.writing import check_writable, write_table

__all__ = [
    "Batch",
    "Column",
    "Data",
    "Kind",
    "Labels",
    "Partitioned",
    "ReadOptions",
    "Source",
    "TotalRow",
    "as_dates",
    "check_writable",
    "is_dask",
    "label_of",
    "name_key",
    "number_labels",
    "open_source",
    "parse_date",
    "partitioned",
    "read",
    "sorted_levels",
    "write_table",
]
