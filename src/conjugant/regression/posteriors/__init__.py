"""What a prior makes of a regression's statistics. Every kind answers through `Posterior`."""

from conjugant.regression.posteriors.protocol import COLUMNS, Condition, Draws, Posterior, RowDraws

__all__ = ["COLUMNS", "Condition", "Draws", "Posterior", "RowDraws"]
