"""From named columns to features: formulas, bases, factor levels and coefficient names."""

from conjugant.design.cleaning import clean_batches
from conjugant.design.encoding import CellKey, evaluate_batch, rows_at_once, to_rows
from conjugant.design.features import FactorFeatures, Features
from conjugant.design.first_pass import design_for
from conjugant.design.layout import Layout
from conjugant.design.model import Design
from conjugant.design.weighting import CleanRows, Missing, Weighting, refuse_infinite, weigh_rows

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
