"""Regression with basis functions."""

from conjugant.regression.entry import regress, regress_arrays
from conjugant.regression.public import ArrayFit, GroupedFit, HierarchicalFit, ImputedFit, RegressionFit

__all__ = [
    "ArrayFit",
    "GroupedFit",
    "HierarchicalFit",
    "ImputedFit",
    "RegressionFit",
    "regress",
    "regress_arrays",
]
