"""A regression on each of m completed tables, with the answers combined by Rubin's rules."""

from conjugant.regression.imputed.fit import ImputedFit, regress_imputed
from conjugant.regression.imputed.statistics import are_imputations

__all__ = ["ImputedFit", "are_imputations", "regress_imputed"]
