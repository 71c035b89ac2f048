"""A design matrix as users pass it: its numbers, names and holes. It is viewed, never copied whole."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import DataError, InputError, listing, unknown_name
from conjugant.expressions import Name
from conjugant.linalg import squared_norms
from conjugant.regression.terms import Design, Layout
from conjugant.regression.terms.variables import Variable
from conjugant.rows.weighting import Weighting, refuse_infinite, refuse_shuffled
from conjugant.statistics import LARGEST_VALUE
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Integers, unmasked
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Kind, Source, is_a, is_dask

_TASK_CELLS = 2**20
_SPARSE_CELLS = 2**24


def matrix_for(design: Design, data: Any) -> NDArray[Any]:
    """Return new rows (n, p) in the design's column order. A flat array is one row, or the one column."""
    names = [variable.name for variable in design.variables]
    given = frame_names(data)
    absent = [name for name in names if name not in given] if given else []
    if absent and names != _default_names(len(names)):
        raise DataError(unknown_name("column", absent[0], given))
    if given and not absent and tuple(names) != given:
        data = data.select(names) if _is_arrow(data) else data[names]
    matrix = as_numeric("X", data)
    if matrix.ndim == 1:
        matrix = matrix[:, None] if len(names) == 1 else matrix[None]
    if matrix.shape[1] != len(names):
        raise DataError(f"X has {matrix.shape[1]} columns, and the fit has {len(names)}: {listing(names)}.")
    return matrix


def is_sparse(data: Any) -> bool:
    """Return whether the data are one of SciPy's sparse matrices or arrays."""
    return is_a(data, "scipy.sparse", "sparray", "spmatrix")


def dense_blocks(matrix: Any) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield runs of rows with their places: a dense matrix whole, and a sparse one in bounded blocks."""
    rows, width = matrix.shape
    if not is_sparse(matrix):
        yield slice(0, rows), matrix
        return
    for span in spans(0, rows, _SPARSE_CELLS // max(width, 1) + 1) or [slice(0, 0)]:
        yield span, matrix[span].toarray()


def is_table(data: Any) -> bool:
    """Return whether data are for the table readers, and not a matrix or a frame of one."""
    return isinstance(data, str | dict | Source) or hasattr(data, "__fspath__") or is_dask(data)


def _is_arrow(data: Any) -> bool:
    return is_a(data, "pyarrow", "Table", "RecordBatch")


def index_of(data: Any, matrix: NDArray[Any]) -> Any:
    """Return a pandas frame's index, or None."""
    return data.index if hasattr(data, "iloc") and len(data) == len(matrix) else None


def require_aligned(data: Any, y: Any, weighting: Weighting) -> None:
    """Refuse pandas inputs whose rows are in different orders."""
    if hasattr(data, "iloc"):
        for name, values in (
            ("y", y),
            ("weights", weighting.weights),
            ("frequencies", weighting.frequencies),
        ):
            refuse_shuffled(name, values, data.index)


def row_place(start: int, row: int) -> str:
    """Return the position of a row in a block that begins at `start`, for a message."""
    return f"row {start + row + 1} (index {start + row})"


def _default_names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def frame_names(data: Any) -> tuple[str, ...]:
    """Return a frame's column names, if they are all text."""
    columns = tuple(data.column_names if _is_arrow(data) else getattr(data, "columns", ()))
    if not all(isinstance(name, str) for name in columns):
        return ()
    if len(set(columns)) < len(columns):
        raise DataError(
            f"X has two columns called {next(name for name in columns if columns.count(name) > 1)!r}."
        )
    return columns


@lru_cache(maxsize=32)
def layout_for(columns: tuple[str, ...] | int, intercept: bool) -> Layout:
    """Return the design in which each column is a term. Making it would cost more than a small fit does."""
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
    return Layout(design, {}, {})


def as_numeric(name: str, data: Any) -> NDArray[Any]:
    """Return a view of `data` where it is a numeric array already. Masked cells and None are NaN.

    A sparse X stays sparse, for `dense_blocks`.
    """
    if name == "X" and is_sparse(data) and data.ndim == 2 and data.dtype.kind in "fiub":
        return cast(NDArray[Any], data.tocsr())
    try:
        array = np.asarray(unmasked(data))
        if array.dtype.kind == "O" and array.ndim:
            array = data.to_numpy(float, na_value=np.nan) if hasattr(data, "iloc") else array.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be a rectangular array of numbers ({error}).") from None
    if array.dtype.kind not in "fiub" or not 1 <= array.ndim <= 2:
        problem = (
            f"has the shape {array.shape}"
            if array.dtype.kind in "fiub"
            else f"holds {array.dtype.name} values"
        )
        raise DataError(
            f"{name} must be a dense array of real numbers with one row for each case, and it {problem}."
        )
    return array


def response_for(matrix: NDArray[Any], y: Any) -> NDArray[Any]:
    """Return the response (n,) of a matrix's rows."""
    response, rows = as_numeric("y", y), matrix.shape[0]
    if response.shape not in ((rows,), (rows, 1)):
        raise DataError(
            f"y must have one value for each of X's {rows:,} rows; its shape is {response.shape}."
        )
    return response.reshape(-1)


def find_holes(
    design: Design, parts: list[NDArray[Any]], place: Callable[[int], str], among: Booleans | None = None
) -> dict[str, Booleans]:
    """Return the missing cells (n,) of each column of [X, y] that has any. Infinity is refused."""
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
    """Return the rows whose sums of squares show a NaN, an infinity or a value that may be too large."""

    def sound(span: slice) -> Booleans:
        with np.errstate(over="ignore", invalid="ignore"):
            return squared_norms(matrix[span]) <= np.float64(LARGEST_VALUE**2)

    tasks = spans(0, len(matrix), _TASK_CELLS // max(matrix.shape[1], 1) + 1)
    return np.flatnonzero(~np.concatenate([np.ones(0, bool), *in_threads(sound, tasks)]))


def as_table(design: Design, data: Any) -> Any:
    """Return `data`, with a pair `(X, y)` made into the design's named columns."""
    if not (isinstance(data, tuple) and len(data) == 2 and getattr(data[1], "ndim", 0) == 1):
        return data
    (matrix, response), (_, *names) = data, design.kinds
    matrix = matrix.toarray() if is_sparse(matrix) else matrix
    matrix = matrix[names] if set(names) <= set(getattr(matrix, "columns", ())) else matrix
    if np.size(matrix) != len(response) * len(names):
        raise InputError(f"X must have a row for each value of y, and {len(names):,} columns.")
    columns = np.reshape(np.asarray(matrix), (len(response), len(names))).T
    return dict(zip(design.kinds, [np.asarray(response), *columns], strict=True))
