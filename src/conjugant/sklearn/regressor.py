"""`regress_arrays` as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import assert_all_finite, validate_data

from conjugant.errors import DataError
from conjugant.priors import Prior
from conjugant.regression import ArrayFit, regress_arrays
from conjugant.regression.posteriors.solve import CONJUGATE
from conjugant.regression.prediction import Target
from conjugant.regression.statistics.matrices import is_sparse
from conjugant.rows.weighting import are_fractions
from conjugant.sklearn.base import LinearEstimator, row_weights
from conjugant.support.arrays import Floats


class BayesianRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """Exact Bayesian linear regression.

    `prior` is any regression prior in `conjugant.priors`. Unset, it is `Reference()`, whose means are those
    of least squares; `Shrinkage()` suits wide data. `X` may be sparse. Whole numbers in `sample_weight`
    repeat rows. Fractions are relative precisions, and a new row then has their average.

    `fit_` is the Conjugant fit. `coef_` and `intercept_` are its posterior means, NaN where not identified.
    """

    def __init__(self, prior: Prior | None = None, fit_intercept: bool = True) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows alone."""
        return self._learn(X, y, sample_weight, afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows. The result is that of `fit` on all the rows so far."""
        return self._learn(X, y, sample_weight, afresh=not hasattr(self, "fit_"))

    def _learn(self, X: Any, y: Any, sample_weight: Any, afresh: bool) -> Self:
        self._check_intercept()
        # The fit meets any value that is not finite by itself, so a search beforehand would waste a pass.
        ready = _is_plain(X, 2) and _is_plain(y, 1)
        checks = {"skip_check_array": True} if ready else {"ensure_all_finite": False, "y_numeric": True}
        X, y = validate_data(self, X, y, reset=afresh, accept_sparse="csr", **checks)
        weights = row_weights(sample_weight, len(y))
        if afresh and weights is not None and not weights.any():
            raise DataError("Every sample weight is zero, so there are no rows to fit.")
        unit = None if afresh else self._weight_unit
        if unit is None and weights is not None and are_fractions(weights).any():
            # Only their ratios count. A proper prior takes a weight of 1 for a usual row.
            unit = float(np.abs(weights[weights != 0]).mean()) if afresh else 1.0
        options: dict[str, Any] = {"frequencies": weights, "missing": "error"}
        if unit is not None:
            precisions = (np.ones(len(y)) if weights is None else weights) / unit
            options = {"weights": precisions, "missing": "error"}
        try:
            if afresh:
                intercept = self.fit_intercept
                fit = regress_arrays(self._named(X), y, intercept=intercept, prior=self.prior, **options)
            else:
                fit = self.fit_.update(X, y, **options)
        except DataError:
            assert_all_finite(X, input_name="X", estimator_name=type(self).__name__)
            assert_all_finite(y, input_name="y")
            raise
        mean, intercept = fit.posterior.mean, fit.design.intercept
        self.fit_, self.coef_ = fit, mean[int(intercept) :].copy()
        self.intercept_ = float(mean[0]) if intercept else 0.0
        self._shortest = _shortest_solution(fit) if np.isnan(mean).any() else None
        self._weight_unit: float | None = unit
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the predictive means (n,); with `return_std`, also the sds of new observations.

        A row that the fit does not identify, as of a level that it never saw, has the prediction of
        `LinearRegression`, and NaN for its sd.
        """
        matrix = self._new_rows(X)
        slopes, intercept = self._shortest or (self.coef_, self.intercept_)
        mean: Floats = matrix @ slopes + intercept
        if not return_std:
            return mean
        if self._needs_frame(matrix):
            return mean, np.array(self.fit_.predict(matrix, weights=self._new_weight)["sd"])
        return mean, self.fit_.predictor.marginals(matrix, "observation", self._new_weight).std()

    def predict_interval(self, X: ArrayLike, level: float = 0.95, target: Target = "observation") -> Floats:
        """Return the intervals (n, 2) for new observations or, with `target="mean"`, for their means."""
        matrix = self._new_rows(X)
        if self._needs_frame(matrix):
            table = self.fit_.predict(matrix, level=level, target=target, weights=self._new_weight)
            return table[["lower", "upper"]].to_numpy(copy=True)
        return np.column_stack(
            self.fit_.predictor.marginals(matrix, target, self._new_weight).interval(level)
        )

    def _needs_frame(self, matrix: Any) -> bool:
        """Return whether to predict by way of a frame.

        That is slow to make, but never holds every row's mixture components, or dense features.
        """
        return not isinstance(self.fit_.prior, CONJUGATE) or is_sparse(matrix)

    @property
    def _new_weight(self) -> float | None:
        statistics = self.fit_.statistics
        return None if self._weight_unit is None else float(statistics.moments.weight / statistics.count)


def _shortest_solution(fit: ArrayFit) -> tuple[Floats, float]:
    """Return the slopes and the intercept that, of all that fit equally well, have the shortest slopes."""
    posterior, first = fit.posterior, int(fit.design.intercept)
    centre, null = posterior.centre(), posterior.free_directions()
    moments = posterior.problem.moments
    rows = moments.factor[:, :-1] if first else posterior.problem.rows[:, :-1]
    if len(centre) > len(rows) + first + null.shape[1]:
        # With far more columns than rows, the free directions are too many to list.
        slopes = np.asarray(np.linalg.lstsq(rows, rows @ centre[first:])[0], float)
        return slopes, float(centre[0] + moments.mean[:-1] @ (centre[1:] - slopes)) if first else 0.0
    null /= np.abs(null).max(axis=0)
    centre -= null @ np.linalg.lstsq(null[first:], centre[first:])[0]
    return centre[first:], float(centre[0]) if first else 0.0


def _is_plain(array: Any, dimensions: int) -> bool:
    """Return whether scikit-learn's conversion, as slow as a small fit, would leave this as it is."""
    return (
        type(array) is np.ndarray and array.ndim == dimensions and array.dtype.kind == "f" and array.size > 0
    )
