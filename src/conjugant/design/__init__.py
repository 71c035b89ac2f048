"""From named columns to features: formulas, bases, factor levels and coefficient names."""

from conjugant.design.cleaning import (
    CleanRows,
    Missing,
    Weighting,
    clean_batches,
    refuse_infinite,
    weigh_rows,
)
from conjugant.design.encoding import CellKey, evaluate_batch, rows_at_once, to_rows
from conjugant.design.features import FactorFeatures, Features
from conjugant.design.first_pass import design_for
from conjugant.design.layout import Layout
from conjugant.design.model import Design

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
