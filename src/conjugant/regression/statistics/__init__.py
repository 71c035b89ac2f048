"""From rows to what a regression keeps of them."""

from conjugant.regression.statistics.cases import Cases, CaseSource, matrix_cases, table_cases
from conjugant.regression.statistics.counts import RowCounts
from conjugant.regression.statistics.gathering import gather, gather_matrix, reduce_cases
from conjugant.regression.statistics.keys import Groups
from conjugant.regression.statistics.sums import Statistics

__all__ = [
    "CaseSource",
    "Cases",
    "Groups",
    "RowCounts",
    "Statistics",
    "gather",
    "gather_matrix",
    "matrix_cases",
    "reduce_cases",
    "table_cases",
]
