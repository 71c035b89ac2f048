"""The same regression from a design matrix, which is read in place."""

from collections.abc import Callable, Iterable
from functools import reduce
from itertools import starmap
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conjugant.errors import InputError
from conjugant.fit import Provenance
from conjugant.linalg import squared_norms
from conjugant.priors import Prior, Reference, Shrinkage
from conjugant.regression.cases import Cases, CaseSource, precisions_of
from conjugant.regression.extrapolation import FAR_SDS, far_from_the_mean
from conjugant.regression.fit import RegressionFit
from conjugant.regression.matrices import (
    as_numeric,
    dense_blocks,
    find_holes,
    frame_names,
    index_of,
    is_sparse,
    is_table,
    layout_for,
    matrix_for,
    require_aligned,
    row_place,
    weighed,
    with_response,
)
from conjugant.regression.new_rows import NewRows
from conjugant.regression.notes import Note
from conjugant.regression.online import Online
from conjugant.regression.posterior import Block
from conjugant.regression.prediction import PlainPredictor
from conjugant.regression.row_products import Projection
from conjugant.regression.solve import require_regression_prior
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Design, Features, Missing, Weighting
from conjugant.statistics import Moments, NotFiniteError, Rows, reduce_rows
from conjugant.support.arrays import Booleans, Integers


def regress_arrays(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    prior: Prior | None = None,
    weights: ArrayLike | None = None,
    frequencies: ArrayLike | None = None,
    missing: Missing = "drop",
) -> "ArrayFit":
    """Fit `y` (n,) on the columns of `X` (n, p), named `x0, x1, ...` or as a data frame names them.

    Any numeric type and memory layout will do, sparse too; only a block at a time is copied. The other
    arguments are those of `regress`.
    """
    prior = Reference() if prior is None else prior
    require_regression_prior(prior)
    matrix = as_numeric("X", X)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    layout = layout_for(frame_names(X) or matrix.shape[1], bool(intercept))
    weighting = Weighting(weights, frequencies, missing)
    require_aligned(X, y, weighting)
    statistics, provenance = _gather(layout.design, matrix, y, weighting)
    fit = ArrayFit(layout.design, prior, statistics, provenance, weighting.habit(), layout)
    return fit.emit_warnings(provenance)


class ArrayFit(RegressionFit):
    """A regression whose `update` and `predict` take a matrix, as well as any table with its column names."""

    family = "array regression"

    def update(
        self,
        data: Any,
        y: ArrayLike | None = None,
        *,
        weights: Any = None,
        frequencies: Any = None,
        missing: Missing | None = None,
        again: bool = False,
        extrapolate: bool = False,
    ) -> Self:
        """The fit to the rows so far and `update(X, y)` too. `extrapolate` changes nothing here."""
        if y is None and not is_table(data):
            raise InputError("This fit came from arrays, so it is updated with update(X, y).")
        if y is None:
            return super().update(
                data, weights=weights, frequencies=frequencies, missing=missing, again=again
            )
        weighting = self.habit.with_options(weights, frequencies, missing)
        matrix = matrix_for(self.design, data)
        response = np.atleast_1d(y) if np.isscalar(y) else y
        require_aligned(data, y, weighting)
        statistics, provenance = _gather(self.design, matrix, response, weighting)
        return self._with(statistics, self.provenance.merge(provenance)).emit_warnings(provenance)

    def online(self, half_life: float | None = None, *, extrapolate: bool = False) -> Online:
        return Online(self, half_life, arrays=True)

    @property
    def predictor(self) -> PlainPredictor:
        return _MatrixPredictor(self)

    def cases(self, data: Any, y: Any, weighting: Weighting) -> CaseSource:
        if y is None:
            data, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
        if y is None:
            return super().cases(data, None, weighting)
        require_aligned(data, y, weighting)
        whole = matrix_for(self.design, data.toarray() if is_sparse(data) else data)
        parts = with_response(whole, y)
        clean = weighed(len(whole), {}, weighting)
        # As many rows as the fit used are its own, and complete; if not, their residuals will show it.
        if clean.count != self.statistics.count or self.provenance.dropped:
            clean = weighed(len(whole), find_holes(self.design, parts, row_place, clean.keep), weighting)
        kept = slice(None) if clean.keep is None else clean.keep
        matrix, response = parts[0][kept], np.asarray(parts[1][kept, 0], float)
        weights, frequencies = (
            None if each is None else each[kept] for each in (clean.weights, clean.frequencies)
        )
        positions = range(len(whole)) if clean.keep is None else np.flatnonzero(clean.keep)
        columns = zip(self.design.variables, matrix.T, strict=True)
        inputs = {
            variable.name: column if column.dtype.kind == "f" else 1.0 * column
            for variable, column in columns
        }
        cases = Cases(
            _features(self.design, matrix),
            response,
            precisions_of(weights, frequencies),
            frequencies,
            positions,
            inputs,
        )
        return CaseSource(lambda: iter([cases]), lambda: index_of(data, whole))


class _MatrixPredictor(PlainPredictor):
    """A dense matrix is one batch, read in place."""

    fit: ArrayFit

    def _note_far_rows(self, rows: NewRows, span: slice, block: Block) -> None:
        fit, width = self.fit, len(self.fit.layout.names)
        weight, distances = fit.statistics.moments.weight, np.full(span.stop - span.start, np.inf)
        # Squared distances from the mean, in sds, are at hand: Shrinkage works on standardised columns.
        if fit.design.intercept and isinstance(block, Projection):
            distances = block.leverage * weight
        elif fit.design.intercept and isinstance(fit.prior, Shrinkage):
            distances = squared_norms(np.asarray(block)[:, 1:]) * (weight / fit.statistics.count)
        # Far out in any column, a row is well beyond the usual distance. The rest need no search.
        least = width + FAR_SDS * max(FAR_SDS, (2 * width) ** 0.5)
        if len(places := span.start + np.flatnonzero(distances > least)):
            far = places[far_from_the_mean(fit, np.hstack(rows.features.take(places).parts))]
            rows.notes[far if isinstance(rows.complete, slice) else rows.complete[far]] = Note.EXTRAPOLATED

    def _read(self, data: Any, weights: Any) -> tuple[Iterable[NewRows], Callable[[], Any]]:
        if is_table(data) or isinstance(weights, str):
            return super()._read(data, weights)
        design = self.fit.design
        matrix = matrix_for(design, data)

        def encoded(span: slice, block: NDArray[Any]) -> NewRows:
            def find_missing(rows: Integers) -> Booleans:
                holes = find_holes(design, [block[rows]], lambda row: row_place(span.start + int(rows[row])))
                return reduce(np.logical_or, holes.values(), np.zeros(len(rows), bool))

            return NewRows(_features(design, block), np.zeros(len(block), np.int8), find_missing=find_missing)

        return starmap(encoded, dense_blocks(matrix)), lambda: index_of(data, matrix)


def _features(design: Design, matrix: NDArray[Any]) -> Features:
    return Features([matrix], np.arange(matrix.shape[1]) + design.intercept, design.intercept)


def _gather(
    design: Design, matrix: NDArray[Any], y: Any, weighting: Weighting
) -> tuple[Statistics, Provenance]:
    """Reduce the rows. Only if the kernel meets a value that is not finite are they searched for it."""
    parts, rows = with_response(matrix, y), matrix.shape[0]

    def reduced(holes: dict[str, Booleans]) -> tuple[Statistics, Provenance]:
        clean = weighed(rows, holes, weighting)
        blocks = (
            reduce_rows(Rows([block, parts[1][span]], weights))
            for span, block in dense_blocks(matrix)
            if (weights := None if clean.weights is None else clean.weights[span]) is None or weights.any()
        )
        moments = reduce(Moments.merge, blocks) if clean.count else Moments.empty(design.dense_width)
        statistics = Statistics(moments, clean.count, clean.log_precision)
        return statistics, Provenance(clean.dropped, clean.incomplete)

    try:
        return reduced({})
    except NotFiniteError:
        pass
    return reduced(find_holes(design, parts, row_place, weighed(rows, {}, weighting).keep))
