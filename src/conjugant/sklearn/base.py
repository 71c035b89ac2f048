"""What the regressor and the classifier share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from conjugant.errors import InputError
from conjugant.regression import ArrayFit
from conjugant.regression.statistics.matrices import is_sparse
from conjugant.rows.weighting import as_numbers
from conjugant.support.arrays import Floats


class LinearEstimator(BaseEstimator):  # type: ignore[misc]
    """An estimator whose `fit_` is that of `regress_arrays`, on a dense or a sparse matrix."""

    fit_: ArrayFit
    fit_intercept: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _check_intercept(self) -> None:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")

    def _named(self, matrix: Any) -> Any:
        """Return a dense matrix as a frame, if the estimator has been given its columns' names."""
        if not hasattr(self, "feature_names_in_") or is_sparse(matrix):
            return matrix
        import pandas as pd

        return pd.DataFrame(matrix, columns=self.feature_names_in_, copy=False)

    def _new_rows(self, X: ArrayLike) -> Any:
        check_is_fitted(self, "fit_")
        return validate_data(self, X, reset=False, accept_sparse="csr")


def row_weights(sample_weight: Any, rows: int) -> Floats | None:
    """Return `sample_weight` as an array. One number stands for each of the `rows`."""
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    return None if sample_weight is None else as_numbers("sample_weight", sample_weight)
