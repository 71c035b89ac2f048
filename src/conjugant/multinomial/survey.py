"""Survey weights: how many equally weighted answers a weighted poll is worth."""

import numpy as np
from scipy import special

from conjugant.statistics import Counts
from conjugant.support.arrays import Floats

# A variance this many times Kish's would bring a 95% interval's coverage down to 92%.
_TOLERATED_EXCESS = 1.25
# A rarer answer's variance rests on a few rows, and should not widen the intervals of all the others.
_NOTABLE_SHARE = 0.05
# Weights go with the answers when a test of their means gives less than this.
_SIGNIFICANCE = 1e-3


def effective_sizes(counts: Counts) -> Floats:
    """(groups,) Kish's size, (Σw)² / Σw², or the number of rows where there are no weights.

    Kish takes the weights to be unrelated to the answers. Where a less common answer plainly has the larger
    weights, his size is too large, and the one that gives that share its linearised variance is used.
    """
    rows: Floats = counts.table.sum(axis=1)
    if counts.weights is None:
        return rows
    sums, squares = counts.weights
    totals, answers = sums.sum(axis=1, keepdims=True), (sums > 0).sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares, squares = sums / totals, squares / totals**2
        kish = 1 / squares.sum(axis=1)
        variances = (1 - 2 * shares) * squares + shares**2 / kish[:, None]
        by_answer = shares * (1 - shares) / variances
        linearised = by_answer.min(axis=1, initial=np.inf, where=shares >= _NOTABLE_SHARE)
        explained = (np.nansum(shares**2 / counts.table, axis=1) - 1 / rows) / (1 / kish - 1 / rows)
        are_related = special.chdtrc(answers - 1, (rows - 1) * explained) < _SIGNIFICANCE
    sizes = np.where(are_related & (kish > _TOLERATED_EXCESS * linearised), linearised, kish)
    return np.where(rows > 0, sizes, 0.0)


def effective_counts(counts: Counts) -> Floats:
    """(groups, categories) the weights, scaled to sum to each group's effective size; or the plain counts."""
    if counts.weights is None:
        return counts.table
    sums = counts.weights[0]
    totals = sums.sum(axis=1, keepdims=True)
    scaled: Floats = sums / np.where(totals > 0, totals, 1) * effective_sizes(counts)[:, None]
    return scaled
