"""Linear regression with basis functions."""

from conjugant.regression.array_fit import ArrayFit, regress_arrays
from conjugant.regression.fit import RegressionFit, regress

__all__ = ["ArrayFit", "RegressionFit", "regress", "regress_arrays"]
