"""What the order of the rows shows: noise that neighbours share, or only that the table was sorted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from conjugant.support.arrays import Booleans, Floats

# So many steps in a row go one way by chance less than once in a hundred times.
_LEAST_STEPS = 8


def lag_one(residuals: Floats, neighbours: Booleans, lowest: float, highest: float) -> tuple[float, float]:
    """Return the correlation of `residuals` (n,) that are `neighbours` (n - 1,), and its two-sided chance.

    Fitting leaves independent noise a correlation between `lowest` and `highest`, which is taken off.
    """
    ordinary = np.clip(residuals, *np.quantile(residuals, [0.005, 0.995]))
    scores = (ordinary - ordinary.mean()) / (ordinary.std() or 1)
    products = (scores[1:] * scores[:-1])[neighbours]
    correlation = float(products.mean() - np.clip(products.mean(), lowest, highest))
    # Noise whose size drifts along the rows makes the products vary more.
    error = np.sqrt(max(products.var(), 1) / len(products))
    return float(np.clip(correlation, -0.99, 0.99)), float(2 * special.ndtr(-abs(correlation) / error))


def is_sorted(values: Floats) -> bool:
    """Return whether the values only rise, or only fall, along the rows."""
    return _one_way(np.diff(values))


def sorted_by_response(response: Floats, predictors: Mapping[str, Any]) -> bool:
    """Return whether the rows are in the response's order, overall or within the ties of a predictor.

    Sorting makes any residuals follow one another. A series that grows with its time is not sorted, so a
    predictor that keeps step with the response excuses it.
    """
    steps, others = np.diff(response), [np.diff(values) for values in predictors.values()]
    ties = [(other == 0) & (steps != 0) for other in others]
    for chosen in [steps != 0, *(tied for tied in ties if tied.sum() >= max(_LEAST_STEPS, len(steps) / 10))]:
        if _one_way(steps[chosen]):
            in_step = (_one_way(other[chosen]) and other[chosen].all() for other in others)
            if chosen.sum() < _LEAST_STEPS or not any(in_step):
                return True
    return False


def _one_way(steps: Floats) -> bool:
    return bool((steps > 0).any() != (steps < 0).any())
