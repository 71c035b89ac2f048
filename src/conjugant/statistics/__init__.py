"""Prior-free, mergeable summaries of rows."""

from conjugant.statistics.counts import LARGEST_COUNT, Counts, check_size
from conjugant.statistics.kernel import is_large_and_narrow, reduce_rows
from conjugant.statistics.moments import Moments
from conjugant.statistics.rows import LARGEST_VALUE, Cells, NotFiniteError, Rows

__all__ = [
    "LARGEST_COUNT",
    "LARGEST_VALUE",
    "Cells",
    "Counts",
    "Moments",
    "NotFiniteError",
    "Rows",
    "check_size",
    "is_large_and_narrow",
    "reduce_rows",
]
