"""From new rows to predictions, for every kind of posterior."""

from conjugant.regression.prediction.new_weights import Target
from conjugant.regression.prediction.predictor import Predictor

__all__ = ["Predictor", "Target"]
