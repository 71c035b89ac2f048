"""One regression for each group of rows: separate, or partly pooled."""

from conjugant.regression.groups.fit import GroupedFit
from conjugant.regression.groups.hierarchical_fit import HierarchicalFit

__all__ = ["GroupedFit", "HierarchicalFit"]
