"""Regression on a table with holes: imputing in step with the formula, and pooling sampled fits."""

from conjugant.regression.imputing.entry import auxiliary_columns, fit_imputations, fit_in_step

__all__ = ["auxiliary_columns", "fit_imputations", "fit_in_step"]
