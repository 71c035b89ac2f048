"""Regression on a table with holes: imputing in step with the formula, and pooling sampled fits."""

from conjugant.regression.imputing.entry import fit_imputations, fit_in_step
from conjugant.regression.imputing.in_step import auxiliary_columns

__all__ = ["auxiliary_columns", "fit_imputations", "fit_in_step"]
