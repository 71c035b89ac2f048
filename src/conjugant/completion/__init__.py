"""Completed tables, whichever model filled them: making their frames, saving them, and what they remember."""

from conjugant.completion.frames import Completion, Filled
from conjugant.completion.imputations import (
    Imputations,
    are_imputations,
    known_models,
    known_origin,
    origin_of,
)
from conjugant.completion.long_table import split_by_copy
from conjugant.completion.model import ImputationModel
from conjugant.completion.options import Bounds, check_imputations_size, imputation_count, limits_of
from conjugant.completion.origin import Origin
from conjugant.completion.whole_table import WholeTable, empty_rows, rows_to_keep

__all__ = [
    "Bounds",
    "Completion",
    "Filled",
    "ImputationModel",
    "Imputations",
    "Origin",
    "WholeTable",
    "are_imputations",
    "check_imputations_size",
    "empty_rows",
    "imputation_count",
    "known_models",
    "known_origin",
    "limits_of",
    "origin_of",
    "rows_to_keep",
    "split_by_copy",
]
