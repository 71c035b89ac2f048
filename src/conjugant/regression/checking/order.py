"""What the order of the rows shows: noise that neighbours share, or only that the table was sorted."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from conjugant.regression.checking.curves import Curves
from conjugant.regression.checking.faults import ALARMS, FEWEST_ROWS, FITTED, Fault, mended
from conjugant.regression.checking.mends import Mends
from conjugant.regression.checking.rows import CheckedRows, Sample
from conjugant.support.arrays import Booleans, Floats

# At this correlation, the interval of a mean is a tenth too narrow.
_LEAST_CORRELATION = 0.1
# So many steps in a row go one way by chance less than once in a hundred times.
_LEAST_STEPS = 8
# Stretches of a series are nearly independent if they are this many spacings long. Clustering needs a few.
_STRETCH_SPACINGS, _FEWEST_STRETCHES = 10, 6


def neighbours_in(sample: Sample, rows: CheckedRows) -> tuple[Booleans | None, str | None]:
    """Return which rows (m - 1,) of a sample are followed by the table's next, or why order means nothing."""
    neighbours = np.diff(sample.places) == 1
    predictors = {name: values for name, values in sample.inputs.items() if name != FITTED}
    if (rows.counts % 1).any() or rows.counts.max() > 1:
        return None, "they are tallies"
    if neighbours.sum() < FEWEST_ROWS - 1:
        return None, "too few of them have predictions"
    if _sorted_by_response(rows.column("observed")[sample.places], predictors):
        return None, "they are sorted by the response"
    return neighbours, None


def serial_correlation(missed: Curves, neighbours: Booleans | None, rows: CheckedRows) -> float:
    """Return the correlation of `neighbours` in what some curves leave, or 0 if it is slight or by chance."""
    if neighbours is None:
        return 0.0
    ordinary = np.clip(missed.scores, *np.quantile(missed.scores, [0.005, 0.995]))
    scores = (ordinary - ordinary.mean()) / (ordinary.std() or 1)
    products = (scores[1:] * scores[:-1])[neighbours]
    # Fitting leaves independent noise a correlation in this range.
    lowest = -rows.parameters / max(rows.count - rows.parameters, 1)
    by_fitting = np.clip(products.mean(), lowest - missed.absorbed, -missed.absorbed)
    correlation = float(np.clip(products.mean() - by_fitting, -0.99, 0.99))
    # Noise whose size drifts along the rows makes the products vary more.
    chance = 2 * special.ndtr(-abs(correlation) / np.sqrt(max(products.var(), 1) / len(products)))
    return correlation if chance < ALARMS["serial"] and abs(correlation) >= _LEAST_CORRELATION else 0.0


def spacing(correlation: float) -> int:
    """Return how many rows of a series with this lag-1 correlation are worth one independent row."""
    return math.ceil((1 + correlation) / (1 - correlation)) if correlation > 0 else 1


def serial_faults(correlation: float, sample: Sample, rows: CheckedRows, mends: Mends) -> list[Fault]:
    """Return the fault of a `correlation` between neighbours, unless it is 0."""
    if not correlation:
        return []
    text = (
        f"The residuals are not independent: each has a correlation of {correlation:.2f} with the next, so "
        f"the coefficients' intervals may be far too {'narrow' if correlation > 0 else 'wide'}. "
    )
    ordered = [name for name, values in sample.inputs.items() if name != FITTED and _one_way(np.diff(values))]
    if ordered and correlation > 0:
        text += (
            f"The rows are in the order of {ordered[0]}, so it may be detail along it that the fit lacks. "
        )
    text += "In a series, fit the response's changes, add its previous value, or cluster long stretches"
    length = min(_STRETCH_SPACINGS * spacing(abs(correlation)), math.ceil(rows.count / _FEWEST_STRETCHES))
    return [mended("serial", text, mends.in_stretches(length))]


def _sorted_by_response(response: Floats, predictors: Mapping[str, Any]) -> bool:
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
