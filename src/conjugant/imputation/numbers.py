"""Draw the holes of a column of numbers: each one's prediction, plus the residual of a similar row."""

import numpy as np

from conjugant.imputation.features import CompletedFeatures, HoledColumn
from conjugant.imputation.variables import Number
from conjugant.support.arrays import Floats, Integers

# A hole takes its residual from at least this many rows on either side of its prediction.
_NEIGHBOURS = 5
# So many donors serve draws that will be drawn again, and are quicker to sort than all of a long table.
_PASSING_POOL = 10_000
_RIDGE_STEPS = 8
# Lets a column be an exact sum of others, and outweighs the rounding in cross-products.
_LEAST_VARIANCE = 1e-12
_REDRAWS = 10
# Predictions are told apart to one part in this many of their range.
_GRADES = 2**30


def draw_numbers(
    number: Number,
    target: HoledColumn,
    features: CompletedFeatures,
    generator: np.random.Generator,
    is_kept: bool,
) -> Floats:
    """Draw possible values (holes,), given the rows' other features. `is_kept` marks the last sweep."""
    possible, count = number.possible, len(target.observed)
    pool = target.observed.take(
        generator.integers(count, size=count if is_kept else min(count, _PASSING_POOL))
    )
    is_logarithmic, predictions = _predict(number, target, features, pool, generator)
    nearest, donors = _donors(predictions, pool, target.holes, generator)
    lent, gaps = target.values[donors], predictions[target.holes] - predictions[donors]
    if is_logarithmic:
        drawn = lent + (lent + number.log_shift) * np.expm1(np.clip(gaps, -number.sds[1], number.sds[1]))
    else:
        drawn = lent + gaps
    # A near row's own value stands in for an impossible one. A pile is a state, which no gap can move.
    matched = target.values[nearest]
    is_piled = np.isin(matched, possible.piles) | np.isin(lent, possible.piles)
    drawn = np.where(possible.allows(drawn) & ~is_piled, drawn, matched)
    # Only the user's bounds can rule out an observed value.
    for _ in range(_REDRAWS):
        if not len(outside := np.flatnonzero(~possible.allows(drawn))):
            break
        donors = generator.choice(target.observed, len(outside))
        drawn[outside] = target.values[donors]
        if not is_logarithmic:
            drawn[outside] += predictions[target.holes[outside]] - predictions[donors]
    return possible.nearest(drawn)


def _predict(
    number: Number,
    target: HoledColumn,
    features: CompletedFeatures,
    pool: Integers,
    generator: np.random.Generator,
) -> tuple[bool, Floats]:
    """Return whether the column is predicted on the log scale, and every row's prediction (n,) on that scale.

    Predictions lack the intercept, since only their differences are used.
    """
    fitted, drawn = slopes_on_scales(number, target, features.observed_products(target), generator)
    if number.width > 1:
        # Both are judged on the column's own scale, where a line in logarithms can overshoot wildly.
        # The bootstrap `pool` judges, so that the copies differ where the choice is in doubt.
        straight, logged = (fitted @ features.matrix).take(pool, axis=1)
        values = target.values[pool]
        if _explained(values, np.exp(logged - logged.max())) > _explained(values, straight):
            return True, drawn[1] @ features.matrix
    return False, drawn[0] @ features.matrix


def slopes_on_scales(
    number: Number, target: HoledColumn, products: Floats, generator: np.random.Generator
) -> Floats:
    """Return the mean and one draw (2, width, p) of the slopes on each of a column's scales."""
    count, others = products[0, 0], target.predictors[1:]
    centred = products - np.outer(products[0], products[0]) / count
    sizes, axes = np.linalg.eigh(centred[np.ix_(others, others)])
    fitted, drawn = np.zeros((2, number.width, len(products)))
    for scale, place in enumerate(range(target.span.start, target.span.stop)):
        pulls, total = centred[place, others] @ axes, centred[place, place]
        line = _line(np.maximum(sizes, 0.0), pulls, total, count, target.prior_precision, generator)
        fitted[scale, others], drawn[scale, others] = number.sds[scale] * line @ axes.T
    return np.array([fitted, drawn])


def _explained(values: Floats, predictions: Floats) -> float:
    """Return the sum of squares of `values` (n,) that a line in `predictions` (n,) accounts for."""
    gaps = predictions - predictions.mean()
    return float((values @ gaps) ** 2 / (gaps @ gaps or 1.0))


def _line(
    sizes: Floats, pulls: Floats, total: float, count: float, precision: float, generator: np.random.Generator
) -> Floats:
    """Return the mean and one draw (2, k) of a ridge regression's slopes, along the eigenvectors of XᵀX.

    `sizes` (k,) are its eigenvalues, `pulls` (k,) are Xᵀy, and `total` is yᵀy. The slopes' prior `precision`
    does not scale with the noise, so the ridge vanishes as the fit becomes exact.
    """
    variance = 1.0
    for _ in range(_RIDGE_STEPS):
        ridge = precision * variance + _LEAST_VARIANCE * count
        slopes = pulls / (sizes + ridge)
        df = max(count - 1 - float((sizes / (sizes + ridge)).sum()), 1.0)
        residual_squares = total - float(slopes @ (pulls + ridge * slopes))
        before, variance = variance, max(residual_squares / df, _LEAST_VARIANCE)
        if variance > before / 2:
            break
    drawn_variance = variance * df / generator.chisquare(df)
    sds = np.sqrt(1 / (sizes / drawn_variance + ridge / variance))
    return np.array([slopes, slopes + sds * generator.standard_normal(len(sizes))])


def _donors(predictions: Floats, pool: Integers, holes: Integers, generator: np.random.Generator) -> Integers:
    """Return two observed rows (2, holes) for each hole: one whose prediction is near, and its donor.

    Those are the same row, unless holes crowd between few rows or lie beyond them all: then they reach for as
    many donors as they are. The `pool` is a bootstrap sample, which carries the doubt about the residuals.
    """
    count = len(pool)
    # A row's key is its rounded prediction, then its place in the pool. That puts ties in random order, as
    # factors need, and sorts far quicker than by index.
    least, place_bits = predictions.min(), count.bit_length()
    grades_a_unit = _GRADES / (predictions.max() - least or 1.0)
    offered, wanted = (
        np.rint((predictions.take(rows) - least) * grades_a_unit).astype(np.int64) << place_bits
        for rows in (pool, holes)
    )
    offered |= np.arange(count)
    offered.sort()
    wanted |= generator.integers(count, size=len(wanted))
    by_want = np.argsort(wanted)
    ranks = np.searchsorted(offered, wanted.take(by_want))
    holes_before = np.bincount(ranks + _NEIGHBOURS + 1, minlength=count + 2 * _NEIGHBOURS + 2).cumsum()
    crowds = holes_before.take(ranks + 2 * _NEIGHBOURS + 1) - holes_before.take(ranks)
    widths = np.clip([np.zeros_like(crowds), crowds], 2 * _NEIGHBOURS, count)
    steps = (widths * generator.random(len(ranks))).astype(np.intp)
    chosen = offered.take(np.clip(ranks - widths // 2, 0, count - widths) + steps)
    donors = np.empty(widths.shape, np.intp)
    donors[:, by_want] = pool.take(chosen & (2**place_bits - 1))
    return donors
