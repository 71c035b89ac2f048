"""The features of one completed table, and the regression of each column on all the others."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from conjugant.imputation.variables import Variable
from conjugant.support.arrays import Floats, Integers


class HoledColumn(NamedTuple):
    """A column's `values` (n,), the rows where it is `observed`, and its `holes`.

    `span` is its features' place, and `predictors` are the places of the constant and of all other features.
    """

    values: Floats
    observed: Integers
    holes: Integers
    span: slice
    predictors: Integers

    @classmethod
    def of(cls, values: Floats, span: slice, among: Integers) -> Self:
        """Describe `values` (n,) with NaN for holes, whose predictors are `among` but outside `span`."""
        missing, is_other = np.isnan(values), (among < span.start) | (among >= span.stop)
        return cls(values, np.flatnonzero(~missing), np.flatnonzero(missing), span, among[is_other])

    @property
    def prior_precision(self) -> float:
        """The precision of each standardised slope's prior.

        It is weak where rows are many. With three rows a predictor or fewer, they share one unit of variance.
        """
        count = len(self.predictors) - 1
        return 1 + count * min(3 * count / len(self.observed), 1.0) ** 2


def feature_matrix(
    variables: Mapping[str, Variable], columns: Mapping[str, Floats]
) -> tuple[Floats, dict[str, slice]]:
    """Return a row of ones above the features (p, n), with zeros in holes, and each variable's rows."""
    ends = np.cumsum([1, *(variable.width for variable in variables.values())]).tolist()
    spans = {name: slice(*pair) for name, pair in zip(variables, pairwise(ends), strict=True)}
    matrix = np.ones((ends[-1], len(next(iter(columns.values())))))
    for name, variable in variables.items():
        matrix[spans[name]] = np.where(np.isnan(columns[name]), 0.0, variable.features(columns[name]))
    return matrix, spans


class CompletedFeatures:
    """`matrix` (p, n) starts with a row of ones, and `products` (p, p) are its cross-products.

    `coarse` is the matrix in float32, which is twice as quick and precise enough for log odds.
    """

    def __init__(self, matrix: Floats) -> None:
        self.matrix, self.coarse, self.products = matrix, matrix.astype(np.float32), matrix @ matrix.T

    def observed_products(self, target: HoledColumn) -> Floats:
        """Return the cross-products (p, p) over the rows where the target is observed."""
        filled = self.matrix.take(target.holes, axis=1)
        return self.products - filled @ filled.T

    def put(self, target: HoledColumn, features: Floats) -> None:
        """Replace the target's features (width, holes) in its holes."""
        for place, cells in enumerate(features, target.span.start):
            self.matrix[place][target.holes] = self.coarse[place][target.holes] = cells
        self.products[target.span] = self.matrix[target.span] @ self.matrix.T
        self.products[:, target.span] = self.products[target.span].T
