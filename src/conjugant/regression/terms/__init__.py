"""From named columns to features: formulas, bases, factor levels and coefficient names."""

from conjugant.regression.terms.encoding import CellKey, evaluate_batch, rows_at_once, to_rows
from conjugant.regression.terms.features import FactorFeatures, Features
from conjugant.regression.terms.first_pass import design_for
from conjugant.regression.terms.layout import Layout
from conjugant.regression.terms.model import Design
from conjugant.rows.cleaning import clean_batches
from conjugant.rows.weighting import CleanRows, Missing, Weighting, refuse_infinite, weigh_rows

__all__ = [
    "CellKey",
    "CleanRows",
    "Design",
    "FactorFeatures",
    "Features",
    "Layout",
    "Missing",
    "Weighting",
    "clean_batches",
    "design_for",
    "evaluate_batch",
    "refuse_infinite",
    "rows_at_once",
    "to_rows",
    "weigh_rows",
]
