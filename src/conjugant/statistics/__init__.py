"""Prior-free, mergeable summaries of rows."""

from conjugant.statistics.kernel import is_large_and_narrow, reduce_rows
from conjugant.statistics.moments import Moments
from conjugant.statistics.rows import LARGEST_VALUE, Cells, NotFiniteError, Rows

__all__ = [
    "LARGEST_VALUE",
    "Cells",
    "Moments",
    "NotFiniteError",
    "Rows",
    "is_large_and_narrow",
    "reduce_rows",
]
