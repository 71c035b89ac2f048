"""The same regression from a design matrix, which is read in place."""

from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conjugant import limits
from conjugant.arrays import Booleans, Integers
from conjugant.design import Design, Features, Layout, Missing, Weighting, refuse_infinite, weigh_rows
from conjugant.design.cleaning import CleanRows, refuse_shuffled
from conjugant.design.variables import Variable
from conjugant.errors import DataError, InputError, listing, unknown_name
from conjugant.expressions import Name
from conjugant.fit import Provenance
from conjugant.linalg import squared_norms
from conjugant.parallel import in_threads, spans
from conjugant.priors import Prior, Reference
from conjugant.regression.cases import Cases, CaseSource, precisions_of
from conjugant.regression.fit import RegressionFit
from conjugant.regression.online import Online
from conjugant.regression.prediction import NewRows
from conjugant.regression.solve import require_regression_prior
from conjugant.regression.statistics import Statistics
from conjugant.statistics import LARGEST_VALUE, Moments, NotFiniteError, Rows, reduce_rows
from conjugant.tables import Kind, Source, is_dask

_TASK_CELLS = 2**20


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

    Any numeric type and memory layout will do; only a block at a time is copied. The other arguments are
    those of `regress`.
    """
    prior = Reference() if prior is None else prior
    require_regression_prior(prior)
    matrix = _numeric("X", X)
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    layout = _layout(_frame_names(X) or matrix.shape[1], bool(intercept))
    weighting = Weighting(weights, frequencies, missing)
    _require_aligned(X, y, weighting)
    statistics, provenance = _gather(layout.design, matrix, y, weighting)
    return ArrayFit(layout.design, prior, statistics, provenance, weighting.habit(), layout).announce(
        provenance
    )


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
    ) -> Self:
        """The fit to the rows so far and `update(X, y)` too."""
        if y is None and not _is_table(data):
            raise InputError("This fit came from arrays, so it is updated with update(X, y).")
        if y is None:
            return super().update(
                data, weights=weights, frequencies=frequencies, missing=missing, again=again
            )
        weighting = self.habit.with_options(weights, frequencies, missing)
        matrix = self._matrix(data)
        response = np.atleast_1d(y) if np.isscalar(y) else y
        _require_aligned(data, y, weighting)
        statistics, provenance = _gather(self.design, matrix, response, weighting)
        return self._with(statistics, self.provenance.merge(provenance)).announce(provenance)

    def online(self, half_life: float | None = None) -> Online:
        return Online(self, half_life, arrays=True)

    def _new_rows(self, data: Any) -> tuple[Iterator[NewRows], Callable[[], Any]]:
        if _is_table(data):
            return super()._new_rows(data)
        matrix = self._matrix(data)

        def find_missing(rows: Integers) -> Booleans:
            holes = _holes(self.design, [matrix[rows]], lambda row: _place(int(rows[row])))
            return reduce(np.logical_or, holes.values(), np.zeros(len(rows), bool))

        rows = NewRows(self._features(matrix), np.zeros(len(matrix), np.int8), find_missing=find_missing)
        return iter([rows]), lambda: _index_of(data, matrix)

    def cases(self, data: Any, y: Any, weighting: Weighting) -> CaseSource:
        if y is None:
            data, y = data if isinstance(data, tuple) and len(data) == 2 else (data, None)
        if y is None:
            return super().cases(data, None, weighting)
        _require_aligned(data, y, weighting)
        parts = _with_response(whole := self._matrix(data), y)
        clean = _weighed(len(whole), {}, weighting)
        # As many rows as the fit used are its own, and complete; if not, their residuals will show it.
        if clean.count != self.statistics.count or self.provenance.dropped:
            clean = _weighed(len(whole), _holes(self.design, parts, _place, clean.keep), weighting)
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
            self._features(matrix),
            response,
            precisions_of(weights, frequencies),
            frequencies,
            positions,
            inputs,
        )
        return CaseSource(lambda: iter([cases]), lambda: _index_of(data, whole))

    def _features(self, matrix: NDArray[Any]) -> Features:
        return Features([matrix], np.arange(matrix.shape[1]) + self.design.intercept, self.design.intercept)

    def _matrix(self, data: Any) -> NDArray[Any]:
        """New rows (n, p) in the fit's column order. A flat array is one row, or the one column."""
        names = [variable.name for variable in self.design.variables]
        given = _frame_names(data)
        absent = [name for name in names if name not in given] if given else []
        if absent and names != _default_names(len(names)):
            raise DataError(unknown_name("column", absent[0], given))
        if given and not absent and tuple(names) != given:
            data = data.select(names) if _is_arrow(data) else data[names]
        matrix = _numeric("X", data)
        if matrix.ndim == 1:
            matrix = matrix[:, None] if len(names) == 1 else matrix[None]
        if matrix.shape[1] != len(names):
            raise DataError(
                f"X has {matrix.shape[1]} columns, and the fit has {len(names)}: {listing(names)}."
            )
        return matrix


def _is_table(data: Any) -> bool:
    return isinstance(data, str | dict | Source) or hasattr(data, "__fspath__") or is_dask(data)


def _is_arrow(data: Any) -> bool:
    return hasattr(type(data), "column_names")


def _index_of(data: Any, matrix: NDArray[Any]) -> Any:
    return data.index if hasattr(data, "iloc") and len(data) == len(matrix) else None


def _require_aligned(data: Any, y: Any, weighting: Weighting) -> None:
    if hasattr(data, "iloc"):
        for name, values in (
            ("y", y),
            ("weights", weighting.weights),
            ("frequencies", weighting.frequencies),
        ):
            refuse_shuffled(name, values, data.index)


def _place(row: int) -> str:
    return f"row {row + 1} (index {row})"


def _default_names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def _frame_names(data: Any) -> tuple[str, ...]:
    columns = tuple(data.column_names if _is_arrow(data) else getattr(data, "columns", ()))
    if not all(isinstance(name, str) for name in columns):
        return ()
    if len(set(columns)) < len(columns):
        raise DataError(
            f"X has two columns called {next(each for each in columns if columns.count(each) > 1)!r}."
        )
    return columns


@lru_cache(maxsize=32)
def _layout(columns: tuple[str, ...] | int, intercept: bool) -> Layout:
    """The design in which each column is a term. Making it would cost more than a small fit does."""
    limits.enforce(
        columns if isinstance(columns, int) else len(columns), limits.FEATURES, "The number of features"
    )
    names = _default_names(columns) if isinstance(columns, int) else list(columns)
    if not names and not intercept:
        raise DataError("X has no columns and there is no intercept, so there is nothing to estimate.")
    response = "y"
    while response in names:
        response += "_"
    kinds: dict[str, Kind] = dict.fromkeys([response, *names], "number")
    first, *variables = (Variable.of(Name(name), kinds) for name in kinds)
    terms = names if len(names) <= 6 else [*names[:2], "...", names[-1]]
    formula = f"{response} ~ {' + '.join(terms if intercept else ['0', *terms]) or '1'}"
    design = Design(
        formula, kinds, first, tuple(variables), tuple((index,) for index in range(len(names))), intercept
    )
    return Layout(design, (), {})


def _numeric(name: str, data: Any) -> NDArray[Any]:
    """A view of `data` where it is a numeric array already. Masked cells and None are NaN."""
    try:
        if isinstance(data, np.ma.MaskedArray):
            data = np.ma.filled(data.astype(float), np.nan)
        array = np.asarray(data)
        if array.dtype.kind == "O" and array.ndim:
            array = data.to_numpy(float, na_value=np.nan) if hasattr(data, "iloc") else array.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a rectangular array of numbers ({error}).") from None
    if array.dtype.kind not in "fiub" or not 1 <= array.ndim <= 2:
        found = (
            f"has the shape {array.shape}"
            if array.dtype.kind in "fiub"
            else f"holds {array.dtype.name} values"
        )
        raise DataError(
            f"{name} must be a dense array of real numbers with one row for each case, and it {found}."
        )
    return array


def _gather(
    design: Design, matrix: NDArray[Any], y: Any, weighting: Weighting
) -> tuple[Statistics, Provenance]:
    """Reduce the rows. Only if the kernel meets a value that is not finite are they searched for it."""
    parts = _with_response(matrix, y)

    def reduced(holes: dict[str, Booleans]) -> tuple[Statistics, Provenance]:
        clean = _weighed(len(matrix), holes, weighting)
        moments = (
            reduce_rows(Rows(parts, clean.weights)) if clean.count else Moments.empty(design.dense_width)
        )
        return Statistics(moments, clean.count, clean.log_precision), Provenance(
            clean.dropped, clean.incomplete
        )

    try:
        return reduced({})
    except NotFiniteError:
        pass
    return reduced(_holes(design, parts, _place, _weighed(len(matrix), {}, weighting).keep))


def _weighed(rows: int, holes: dict[str, Booleans], weighting: Weighting) -> CleanRows:
    return weigh_rows(rows, holes, weighting.weights, weighting.frequencies, weighting.missing, _place)


def _with_response(matrix: NDArray[Any], y: Any) -> list[NDArray[Any]]:
    response = _numeric("y", y)
    if response.shape not in ((len(matrix),), (len(matrix), 1)):
        raise DataError(
            f"y must have one value for each of X's {len(matrix):,} rows; its shape is {response.shape}."
        )
    return [matrix, response.reshape(-1, 1)]


def _holes(
    design: Design, parts: list[NDArray[Any]], place: Any, among: Booleans | None = None
) -> dict[str, Booleans]:
    """The missing cells of each column that has any. Infinity is refused."""
    names = iter([*(variable.name for variable in design.variables), design.response.name])
    holes = {}
    for part in parts:
        rows = _suspect_rows(part)
        counted = None if among is None else among[rows]
        for column, name in zip(part[rows].T, names, strict=False):
            refuse_infinite(name, column, lambda row: place(int(rows[row])), counted)  # noqa: B023
            if (missing := rows[np.isnan(column)]).size:
                holes[name] = np.zeros(len(part), bool)
                holes[name][missing] = True
    return holes


def _suspect_rows(matrix: NDArray[Any]) -> Integers:
    """The rows that may hold a NaN, an infinity or a value too large: their sums of squares show it."""

    def sound(span: slice) -> Booleans:
        with np.errstate(over="ignore", invalid="ignore"):
            return squared_norms(matrix[span]) <= np.float64(LARGEST_VALUE**2)

    tasks = spans(0, len(matrix), _TASK_CELLS // max(matrix.shape[1], 1) + 1)
    return np.flatnonzero(~np.concatenate([np.ones(0, bool), *in_threads(sound, tasks)]))
