"""Survey weights: what a weighted poll is worth, as a whole and for each answer."""

import numpy as np

from conjugant.multinomial.statistics.counts import Counts
from conjugant.support.arrays import Floats

# A few rows understate their own variance. So a dispersion's excess over 1 is raised by this many rows'
# worth, and its shortfall is reduced by half an answer's. In simulation, that brought a 3% share under
# fivefold weights from 92% coverage to 94%.
_DOUBTFUL_ROWS = 3


def _typical_weights(weights: Floats) -> Floats:
    """Return the weight (groups, 1) that counts as one answer in Kish's size: Σw² / Σw."""
    sums, squares = weights.sum(axis=2, keepdims=True)
    typical: Floats = np.divide(squares, sums, out=np.ones(sums.shape), where=sums > 0)
    return typical


def effective_counts(counts: Counts) -> Floats:
    """Return the weights (groups, k), scaled to sum to Kish's size (Σw)² / Σw²; or the plain counts."""
    return counts.table if counts.weights is None else counts.weights[0] / _typical_weights(counts.weights)


def dispersions(weights: Floats, prior: Floats) -> Floats:
    """Return the variance over the mean (groups, k) of each answer's effective count, with the `prior`'s.

    Kish's size takes it to be 1. It is more for an answer whose rows have larger weights than the rest.
    """
    typical = _typical_weights(weights)
    masses = weights[0] / typical + prior
    dispersion = (weights[1] / typical**2 + prior) / masses
    excess, shortfall = np.maximum(dispersion - 1, 0), np.maximum(1 - dispersion, 0)
    raised = dispersion * (1 + _DOUBTFUL_ROWS * excess / masses)
    return np.asarray(raised + shortfall / (2 * np.maximum(masses, 1)))
