"""Linear regression with basis functions."""

from conjugant.regression.array_fit import ArrayFit, regress_arrays
from conjugant.regression.entry import regress
from conjugant.regression.fit import RegressionFit

__all__ = ["ArrayFit", "RegressionFit", "regress", "regress_arrays"]
