"""`regress_arrays` as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import assert_all_finite, check_is_fitted, validate_data

from conjugant.arrays import Floats
from conjugant.errors import DataError, InputError
from conjugant.priors import Prior
from conjugant.regression import ArrayFit, regress_arrays
from conjugant.regression.prediction import Target


class BayesianRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Exact Bayesian linear regression.

    `prior` is any regression prior in `conjugant.priors`. Unset, it is `Reference()`, whose means are those
    of least squares; `Shrinkage()` suits wide or collinear data. `sample_weight` repeats rows.

    `fit_` is the Conjugant fit. `coef_` and `intercept_` are its posterior means, NaN where not identified.
    """

    fit_: ArrayFit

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
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        # The fit meets any value that is not finite by itself, so a search beforehand would waste a pass.
        ready = _is_plain(X, 2) and _is_plain(y, 1)
        checks = {"skip_check_array": True} if ready else {"ensure_all_finite": False, "y_numeric": True}
        X, y = validate_data(self, X, y, reset=afresh, **checks)
        if sample_weight is not None:
            sample_weight = np.full(len(X), sample_weight) if np.isscalar(sample_weight) else sample_weight
            if afresh and not np.asarray(sample_weight).any():
                raise DataError("Every sample weight is zero, so there are no rows to fit.")
        options: dict[str, Any] = {"frequencies": sample_weight, "missing": "error"}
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
        return self

    def _named(self, matrix: Any) -> Any:
        if not hasattr(self, "feature_names_in_"):
            return matrix
        import pandas as pd

        return pd.DataFrame(matrix, columns=self.feature_names_in_, copy=False)

    def _new_rows(self, X: ArrayLike) -> Any:
        check_is_fitted(self, "fit_")
        return validate_data(self, X, reset=False)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The predictive means; with `return_std`, also the sds of new observations, noise included."""
        matrix = self._new_rows(X)
        mean: Floats = matrix @ self.coef_ + self.intercept_
        # With collinear columns, as from one-hot encoding, rows are identified though coefficients are not.
        collinear = np.isnan(mean).any()
        if not (collinear or return_std):
            return mean
        if not (collinear or self.fit_.posterior.components):
            return mean, self.fit_.predictive(matrix).std()
        # A frame is slow to make, but never holds all the components of a mixture for every row.
        table = self.fit_.predict(matrix)
        if collinear:
            # With one degree of freedom there is a centre, but no mean.
            mean = np.array(table["mean"].fillna((table["lower"] + table["upper"]) / 2))
        return (mean, np.array(table["sd"])) if return_std else mean

    def predict_interval(self, X: ArrayLike, level: float = 0.95, target: Target = "observation") -> Floats:
        """(n, 2) the lower and upper ends for new observations; or for their means, if `target="mean"`."""
        matrix = self._new_rows(X)
        if self.fit_.posterior.components:
            return self.fit_.predict(matrix, level=level, target=target)[["lower", "upper"]].to_numpy(
                copy=True
            )
        return np.column_stack(self.fit_.predictive(matrix, target=target).interval(level))


def _is_plain(array: Any, dimensions: int) -> bool:
    """Whether scikit-learn's conversion, which takes as long as a small fit, would leave this as it is."""
    return (
        type(array) is np.ndarray and array.ndim == dimensions and array.dtype.kind == "f" and array.size > 0
    )
