"""From named columns to features: formulas, bases, factor levels and coefficient names."""

from conjugant.regression.terms.design import Design
from conjugant.regression.terms.features import POPULATION, EffectFeatures, FactorFeatures, Features
from conjugant.regression.terms.first_pass import design_for
from conjugant.regression.terms.layout import Layout
from conjugant.regression.terms.term import Term
from conjugant.regression.terms.values import CellKey, VariableValues, evaluate_batch, rows_at_once

__all__ = [
    "POPULATION",
    "CellKey",
    "Design",
    "EffectFeatures",
    "FactorFeatures",
    "Features",
    "Layout",
    "Term",
    "VariableValues",
    "design_for",
    "evaluate_batch",
    "rows_at_once",
]
