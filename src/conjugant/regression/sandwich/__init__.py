"""The bias-reduced sandwich (CR2, or HC2 for single rows), with Satterthwaite's degrees of freedom.

Everything here is in coordinates in which the weighted features are orthonormal. So a combination of the
coefficients is a vector whose squared length is its variance under independent noise of variance 1, and a
cluster's part of the hat matrix is the products of its rows.
"""

from conjugant.regression.sandwich.reduction import WhitenedRows, sandwich_of_clusters, sandwich_of_rows
from conjugant.regression.sandwich.sums import Sandwich
from conjugant.regression.sandwich.vectors import Vectors

__all__ = ["Sandwich", "Vectors", "WhitenedRows", "sandwich_of_clusters", "sandwich_of_rows"]
