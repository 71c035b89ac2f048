"""Whether statistics give away some of the rows behind them."""

import numpy as np
from numpy.typing import ArrayLike

from conjugant.statistics.moments import Moments
from conjugant.support.arrays import Floats

# The sums and products of one or two rows can be solved for those rows.
_FEW_ROWS = 2.5
# Under weights a level's rows cannot be counted, so a row is allowed this many times the mean weight.
_HEAVY_ROW = 5


def singles_out_rows(weights: Floats, count: float) -> bool:
    """Return whether some level, of these total `weights` (L,) over `count` rows, has only a row or two."""
    few = _FEW_ROWS if np.isclose(weights.sum(), count) else _HEAVY_ROW
    return bool(weights.min() * count <= few * weights.sum())


def exposes_rows(moments: Moments, count: ArrayLike) -> bool:
    """Return whether any group has hardly more rows than columns, or a 0/1 column singles out a row or two.

    `count` (...) is each group's number of rows. The levels of factors are among the 0/1 columns.
    """
    rows, mean = np.asarray(count, float), moments.mean
    weight = np.where(moments.weight > 0, moments.weight, 1.0)
    variance = moments.spread**2 / weight[..., None]
    varies = variance > 1e-12 * mean**2
    is_indicator = varies & (np.abs(variance - mean * (1 - mean)) < 1e-7 * variance)
    measured = np.count_nonzero(varies & ~is_indicator, axis=-1)
    is_tiny = (rows > 0) & (rows <= np.maximum(measured + 1, _FEW_ROWS))
    few = _FEW_ROWS if np.allclose(moments.weight, rows) else _HEAVY_ROW
    is_rare = is_indicator & (np.minimum(mean, 1 - mean) * rows[..., None] <= few)
    return bool(is_tiny.any() or is_rare.any())
