"""Regression with basis functions."""

from conjugant.regression.entry import regress, regress_arrays
from conjugant.regression.public import (
    ArrayFit,
    GroupedFit,
    HierarchicalFit,
    ImputedFit,
    MultilevelFit,
    RegressionFit,
)

__all__ = [
    "ArrayFit",
    "GroupedFit",
    "HierarchicalFit",
    "ImputedFit",
    "MultilevelFit",
    "RegressionFit",
    "regress",
    "regress_arrays",
]
