"""Draw the holes of a factor, a boolean or a code, from each level's probability given the other cells."""

from itertools import combinations
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from conjugant.imputation.features import CompletedFeatures, HoledColumn
from conjugant.imputation.variables import LEVEL_SCALE, Category
from conjugant.support.arrays import Floats, Integers

_Coarse: TypeAlias = NDArray[np.float32]

# With more coefficients than this, Newton's method costs too much, and discriminant analysis stands in.
_MOST_COEFFICIENTS = 300
# The prior sds of a level's log odds, and of their change with one sd of a predictor.
_INTERCEPT_SD, _SLOPE_SD = 10.0, 2.0
_NEWTON_STEPS = 40
# The log posterior is quadratic over a first step this short, as a long table gives, so no second is needed.
_SHORT_STEP = 0.1


class Logit(NamedTuple):
    """A multinomial logistic regression's `coefficients` (levels, predictors).

    `curvature` is the Cholesky factor of its log posterior's curvature, somewhere near them.
    """

    coefficients: Floats
    curvature: Floats | None


class Classifier:
    """One column's model. Its fit to the first completed table is where every later fit starts."""

    def __init__(self, category: Category, target: HoledColumn, features: CompletedFeatures) -> None:
        self._category, self._target = category, target
        levels, width = len(category.levels), len(target.predictors)
        self._take_levels(target.values)
        self._precision = np.full(width, target.prior_precision / _SLOPE_SD**2)
        self._precision[0] = 1 / _INTERCEPT_SD**2
        self._start: Logit | None = None
        if levels == 2 or levels * width <= _MOST_COEFFICIENTS:
            coefficients = np.zeros((levels, width))
            coefficients[:, 0] = np.log(category.shares) - np.log(category.shares).mean()
            matrix, weights = features.coarse, np.isfinite(target.values).astype(np.float32)
            coefficients = self._fit(Logit(coefficients, None), matrix, weights).coefficients
            odds = np.exp(self._scores(coefficients, matrix))
            self._start = Logit(coefficients, self._curvature(odds / odds.sum(axis=0), matrix, weights))

    def _take_levels(self, values: Floats) -> None:
        # Where each row's level lies in an array (levels, n).
        self._cells = self._category.codes(values) * len(values) + np.arange(len(values))

    def log_odds(
        self, features: CompletedFeatures, generator: np.random.Generator, completed: Floats | None = None
    ) -> _Coarse:
        """Return each level's log odds (levels, holes), from a drawn fit to the column's observed rows.

        Given the `completed` column (n,), the fit is to all its rows.
        """
        target = self._target
        if self._start is None:
            products = features.observed_products(target) if completed is None else features.products
            coefficients = self._discriminants(products, generator)
        else:
            # The Bayesian bootstrap. A normal approximation would overfill rare levels and empty cells.
            weights = generator.standard_exponential(len(target.values), np.float32)
            if completed is None:
                weights[target.holes] = 0.0
            else:
                self._take_levels(completed)
            coefficients = self._fit(self._start, features.coarse, weights).coefficients
        return self._scores(coefficients, features.coarse.take(target.holes, axis=1))

    def draw(self, features: CompletedFeatures, generator: np.random.Generator) -> Floats:
        """Return levels (holes,), from a drawn fit to the rows where the column is observed."""
        return self._category.levels[pick(self.log_odds(features, generator), generator)]

    def _scores(self, coefficients: Floats, matrix: _Coarse) -> _Coarse:
        """Return each level's log odds (levels, n) against the row's likeliest."""
        padded = np.zeros((len(coefficients), len(matrix)), np.float32)
        padded[:, self._target.predictors] = coefficients
        scores = padded @ matrix
        scores -= scores.max(axis=0)
        return scores

    def _fit(self, start: Logit, matrix: _Coarse, weights: _Coarse) -> Logit:
        """Return the mode under `weights` (n,), by Newton steps that reuse a curvature while it serves."""
        (coefficients, curvature), step = start, np.zeros_like(start.coefficients)
        best, distance = -np.inf, np.inf
        for _ in range(_NEWTON_STEPS):
            tried = coefficients + step
            scores = self._scores(tried, matrix)
            own_scores = scores.take(self._cells)
            odds = np.exp(scores, out=scores)
            totals = odds.sum(axis=0)
            likelihood = (weights * (own_scores - np.log(totals))).sum(dtype=float)
            if (height := likelihood - (tried**2 @ self._precision).sum() / 2) < best:
                step, curvature = step / 4, None
                continue
            coefficients, best = tried, height
            residuals = odds * (-weights / totals)
            residuals.ravel()[self._cells] += weights
            gradient = (residuals @ matrix.T)[:, self._target.predictors] - self._precision * coefficients
            if curvature is not None:
                step = _solve(curvature, gradient)
            if curvature is None or np.vdot(step, gradient) > distance / 4:
                curvature = self._curvature(odds / totals, matrix, weights)
                step = _solve(curvature, gradient)
            # The squared distance to the mode, in posterior sds. The bootstrap moves it by one a coefficient.
            before, distance = distance, np.vdot(step, gradient)
            # This step should shrink it as much as the last one did.
            is_near = distance * (min(distance / before, 1.0) or 1.0) < 0.02 * gradient[1:].size
            if is_near or (before == np.inf and np.abs(step).max() < _SHORT_STEP):
                return Logit(coefficients + step, curvature)
        return Logit(coefficients, curvature)

    def _curvature(self, probabilities: _Coarse, matrix: _Coarse, weights: _Coarse) -> Floats:
        levels, places = len(probabilities), np.ix_(*[self._target.predictors] * 2)
        blocks = np.zeros((levels, levels, *[len(self._precision)] * 2))
        for first, second in combinations(range(levels), 2):
            # In float64, or rounding could outweigh the prior along dependent columns.
            rooted = matrix * np.sqrt(weights * probabilities[first] * probabilities[second], dtype=float)
            blocks[first, second] = blocks[second, first] = -(rooted @ rooted.T)[places]
        blocks[range(levels), range(levels)] = np.diag(self._precision) - blocks.sum(axis=1)
        whole = blocks.swapaxes(1, 2).reshape(levels * len(self._precision), -1)
        return np.asarray(np.linalg.cholesky(whole))

    def _discriminants(self, products: Floats, generator: np.random.Generator) -> Floats:
        """Return coefficients (levels, predictors) from normal features with a mean for each level.

        Each mean is drawn, under a prior worth one row at the centre of all rows.
        """
        target, shares = self._target, self._category.shares
        others, count = target.predictors[1:], products[0, 0]
        sums = products[target.span] / LEVEL_SCALE + np.outer(shares[1:], products[0])
        sums = np.vstack([products[0] - sums.sum(axis=0), sums])[:, others]
        sizes = shares[:, None] * count + 1
        within = products[np.ix_(others, others)] - sums.T @ (sums / sizes)
        within = (within + target.prior_precision * np.eye(len(others))) / (count + target.prior_precision)
        root = np.linalg.cholesky(within)
        means = sums / sizes + generator.standard_normal(sums.shape) @ root.T / np.sqrt(sizes)
        slopes = linalg.cho_solve((root, True), means.T).T
        heights = np.log(generator.standard_gamma(shares * count)) - (slopes * means).sum(axis=1) / 2
        return np.column_stack([heights, slopes])


def pick(scores: NDArray[np.floating[Any]], generator: np.random.Generator) -> Integers:
    """Draw one of the k places (n,) for each column of log odds (k, n), whose largest is 0."""
    totals = np.tri(len(scores), dtype=scores.dtype) @ np.exp(scores)
    return np.asarray((totals[:-1] < generator.random(scores.shape[1]) * totals[-1]).sum(axis=0))


def _solve(factor: Floats, gradient: Floats) -> Floats:
    step = linalg.cho_solve((factor, True), gradient.ravel(), check_finite=False)
    return np.reshape(step, gradient.shape)
