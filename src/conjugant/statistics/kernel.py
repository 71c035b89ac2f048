"""Reduce rows to `Moments`: cross-products where that is safe, QR where it is not.

Threads multiply with `np.dot`, since `@` holds the GIL wherever its result has under 500 cells.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from conjugant.linalg import diagonal, invert_upper, squared_norms, triangular_factor
from conjugant.statistics.moments import Moments
from conjugant.statistics.rows import LARGEST_VALUE, NotFiniteError, Rows
from conjugant.support import limits
from conjugant.support.arrays import EPSILON, Floats, Integers
from conjugant.support.parallel import fold_threads, spans

Result = TypeVar("Result")

_DIRECT_CELLS = 2**14
_BLOCK_CELLS = 2**17
_TASK_CELLS = 2**20
_ENOUGH_TASKS = 16
# Numba takes half a second to load, so only a large array waits for it. BLAS wins on wide ones.
_COMPILED_CELLS = 2**21
_COMPILED_WIDTH = 64
# Past this width BLAS uses every core well, and a cross-product per thread would be large.
_THREADED_WIDTH = 1500
# With no copy to share out, BLAS's own threads do as well as ours much sooner.
_IN_PLACE_THREADED_WIDTH = 128
# Cholesky loses as many digits as the largest variance inflation factor has.
LARGEST_INFLATION = 1e5
_WEAK_PIVOT = 1e-4


def reduce_rows(rows: Rows) -> Moments:
    """Return the moments of the dense columns and then of each partition's cells. Some row has weight."""
    cells = min(rows.count, rows.width) * rows.width
    limits.enforce(cells, limits.STATISTICS_CELLS, "The size of the statistics", "Use fewer features.")
    require_finite(rows.origin, LARGEST_VALUE)
    if rows.count * rows.width <= _DIRECT_CELLS or rows.count <= rows.width:
        root = _householder(rows)
    elif (moments := _reduce_in_place(rows)) is not None:
        return moments
    else:
        products = cross_products(rows)
        guarded = guarded_cholesky(products)
        root = _mend_weak_columns(rows, products) if guarded is None else guarded
    if not rows.cells:
        return Moments.from_root(root, rows.origin)
    root = triangular_factor(rows.restore(root))
    return Moments.from_root(root, np.pad(rows.origin, (0, root.shape[1] - rows.dense_width)))


def require_finite(values: Floats, largest: float) -> None:
    """Refuse values past `largest`, and NaN."""
    if not np.abs(values).max(initial=0) <= largest:
        raise NotFiniteError(f"The features are too large to square: keep them below {LARGEST_VALUE:g}.")


def _householder(rows: Rows) -> Floats:
    """Return the triangular factor of the whole working matrix at once."""
    span = slice(0, rows.count)
    with np.errstate(invalid="ignore", over="ignore"):
        block = rows.dense(span)
    require_finite(block, LARGEST_VALUE)
    if rows.width > rows.dense_width:
        block = np.hstack([block, *(matrix.toarray() for _, matrix in rows.sparse(span, block))])
    return triangular_factor(block)


def _over_rows(
    rows: Rows, work: Callable[[slice], Result], add: Callable[[Result, Result], Result]
) -> Result:
    """Add up `work` over runs of rows that are long enough to be worth a thread and a result of their own."""
    size = max(_TASK_CELLS // rows.dense_width, 4 * rows.width if rows.dense_width > 64 else 64 * rows.width)
    # With plenty to share out, fewer and longer tasks spend less on setting up.
    size = min(max(size, rows.count // _ENOUGH_TASKS), 4 * size)
    # Equal tasks, and an even number of them, so that no core waits at the end.
    count = 1 if rows.width > _THREADED_WIDTH or rows.count < size else 2 * math.ceil(rows.count / size / 2)
    tasks = spans(0, rows.count, math.ceil(rows.count / count))
    return fold_threads(work, tasks, lambda results: reduce(add, results))


def _blocks(rows: Rows, task: slice, width: int) -> list[slice]:
    """Return runs of rows that stay in cache, unless the result is so wide that adding to it costs more."""
    # Each sparse product has a large fixed cost, and holds the GIL while paying it.
    cells = 4 * _BLOCK_CELLS if rows.cells else _BLOCK_CELLS
    return spans(task.start, task.stop, max(cells // width, 2048))


def cross_products(rows: Rows) -> Floats:
    """Return ZᵀZ (width, width) for the working matrix Z."""
    dense = slice(rows.dense_width)

    def by_blas(task: slice) -> Floats:
        products, block = np.zeros((rows.width, rows.width)), None
        with np.errstate(invalid="ignore", over="ignore"):
            for span in _blocks(rows, task, rows.dense_width):
                block = rows.dense(span, block)
                products[dense, dense] += np.dot(block.T, block)
                if rows.width > rows.dense_width:
                    _add_cell_products(rows.sparse(span, block), block, products)
        return products

    work = _compiled_work(rows) or by_blas

    def checked(task: slice) -> Floats:
        products = work(task)
        require_finite(diagonal(products), LARGEST_VALUE**2)
        return products

    products: Floats = _over_rows(rows, checked, operator.iadd)
    for cells, columns in zip(rows.cells, rows.cell_columns(), strict=True):
        # No row is in two cells of one partition, and within a cell its columns are dense ones.
        places = np.arange(columns.start, columns.stop).reshape(-1, cells.width, 1)
        products[places, places.mT] = products[places, cells.sources]
        products[: columns.start, columns] = products[columns, : columns.start].T
    return products


def _reduce_in_place(given: Rows) -> Moments | None:
    """Return the moments with no copy of the first part, unless that cannot be done or loses digits."""
    if is_large_and_narrow(given.parts[0]) or (rows := given.in_place()) is None:
        return None
    matrix, first = rows.parts[0], slice(1, 1 + rows.parts[0].shape[1])
    rest = Rows([matrix[:, :0], *rows.parts[1:]], origin=rows.origin[first.stop - 1 :])
    others = np.r_[0, first.stop : rows.width]

    def work(task: slice) -> Floats:
        products, part, block = np.empty((rows.width, rows.width)), matrix[task], rest.dense(task).T
        products[first, first], products[others, first] = np.dot(part.T, part), np.dot(block, part)
        products[first, others] = products[others, first].T
        # BLAS takes far longer over so thin a product than over its dot products.
        products[others[:, None], others] = np.vecdot(block[:, None], block)
        return products

    with np.errstate(invalid="ignore", over="ignore"):
        is_wide = rows.width > _IN_PLACE_THREADED_WIDTH
        products = work(slice(0, rows.count)) if is_wide else _over_rows(rows, work, operator.iadd)
    require_finite(diagonal(products), LARGEST_VALUE**2)
    root = guarded_cholesky(products)
    return None if root is None else Moments.from_root(root, rows.origin)


def _add_cell_products(sparse: list[tuple[slice, Any]], block: Floats, products: Floats) -> None:
    """Add each partition's products with the dense `block`, and with the partitions before it."""
    for number, (columns, matrix) in enumerate(sparse):
        transposed, target = matrix.T, products[columns]
        if block.flags.c_contiguous:
            target[:, : block.shape[1]] += transposed @ block
        else:
            for index, column in enumerate(block.T):
                target[:, index] += transposed @ column
        for earlier, other in sparse[:number]:
            pairs = (transposed @ other).tocoo()
            target[:, earlier][pairs.coords] += pairs.data


def is_large_and_narrow(matrix: NDArray[Any]) -> bool:
    """Return whether the compiled loops can take a matrix, and are worth loading for it."""
    suitable = matrix.flags.aligned and matrix.dtype in (np.float64, np.float32)
    return suitable and matrix.size >= _COMPILED_CELLS and 1 < matrix.shape[1] <= _COMPILED_WIDTH


def _compiled_work(rows: Rows) -> Callable[[slice], Floats] | None:
    """Return the compiled loop, where the rows are a large narrow matrix and a response."""
    if rows.cells or len(rows.parts) != 2 or rows.parts[1].shape[1] != 1:
        return None
    matrix, response = rows.parts
    if not is_large_and_narrow(matrix):
        return None
    from conjugant.statistics.compiled import narrow_products, read_only_view

    def work(task: slice) -> Floats:
        weights = np.empty(0) if rows.weights is None else rows.weights[task]
        target, weights = (
            read_only_view(np.ascontiguousarray(array, float)) for array in (response[task, 0], weights)
        )
        return narrow_products(read_only_view(matrix[task]), target, weights, rows.origin)

    return work


def _scaled(products: Floats, norms: Floats) -> Floats:
    """Return cross-products in units of their columns' `norms`. Zero columns stand apart, with a 1."""
    divisors = np.where(norms > 0, norms, 1.0)
    scaled = products / divisors / divisors[:, None]
    np.fill_diagonal(scaled, np.where(norms > 0, diagonal(scaled), 1.0))
    return scaled


def guarded_cholesky(products: Floats, norms: Floats | None = None) -> Floats | None:
    """Return the Cholesky factor, unless squaring the columns lost too many digits.

    Where something has been subtracted from the products, `norms` are those that the columns had before.
    """
    norms = np.sqrt(diagonal(products)) if norms is None else norms
    scaled = _scaled(products, norms)
    with suppress(np.linalg.LinAlgError), np.errstate(over="ignore", invalid="ignore"):
        factor: Floats = np.asarray(np.linalg.cholesky(scaled, upper=True))
        if squared_norms(invert_upper(factor)).max() <= LARGEST_INFLATION:
            return factor * norms
    return None


def _mend_weak_columns(rows: Rows, products: Floats) -> Floats:
    """Return the triangular factor, with QR for the columns that the others nearly explain.

    Cholesky is sound for a well-conditioned subset. The weak columns, often just a well-fitted response
    or a duplicate, are regressed on that subset, and what remains of them goes through Householder QR.
    """
    from scipy.linalg.lapack import dpstrf

    norms = np.sqrt(diagonal(products))
    pivoted, order, rank, _ = dpstrf(_scaled(products, norms), tol=_WEAK_PIVOT)
    strong, weak = order[:rank] - 1, order[rank:] - 1
    factor = np.triu(pivoted[:rank, :rank])
    inverse = invert_upper(factor) / np.where(norms > 0, norms, np.inf)[strong, None]
    factor *= norms[strong]
    slopes = inverse @ (inverse.T @ products[np.ix_(strong, weak)])

    remainder = np.zeros((0, len(weak)))
    for _ in range(2 if len(weak) else 0):
        remainder, overlap = _remainder(rows, strong, weak, slopes)
        missed = inverse.T @ overlap[strong]
        slopes += inverse @ missed
        # What the slopes missed is still inside the remainder. Go again unless it is too small to matter.
        harmless = np.maximum(1e-7 * np.abs(diagonal(remainder)), 16 * EPSILON * norms[weak])
        if (np.sqrt(squared_norms(missed.T)) <= harmless).all():
            break

    root = np.zeros((rank + len(remainder), rows.width))
    root[:rank, strong], root[:rank, weak], root[rank:, weak] = factor, factor @ slopes, remainder
    return triangular_factor(root)


def _remainder(rows: Rows, strong: Integers, weak: Integers, slopes: Floats) -> tuple[Floats, Floats]:
    """Return the triangular factor (k, k) of E = Z[weak] - Z[strong] @ slopes, and ZᵀE (width, k)."""
    mixing = np.zeros((rows.width, len(weak)))
    mixing[strong], mixing[weak, np.arange(len(weak))] = -slopes, 1
    dense = slice(rows.dense_width)

    def work(task: slice) -> tuple[Floats, Floats]:
        factor, overlap = np.zeros((len(weak), len(weak))), np.zeros_like(mixing)
        for span in _blocks(rows, task, rows.dense_width + len(weak)):
            with np.errstate(invalid="ignore"):
                block = rows.dense(span)
            remainder = np.dot(mixing[dense].T, block.T).T
            sparse = rows.sparse(span, block) if rows.cells else []
            for columns, matrix in sparse:
                remainder += matrix @ mixing[columns]
            for columns, matrix in sparse:
                overlap[columns] += matrix.T @ remainder
            overlap[dense] += np.dot(block.T, remainder)
            # Remainders are seldom collinear themselves, and then their cross-products are safe.
            root = guarded_cholesky(np.dot(remainder.T, remainder)) if len(weak) > 2 else None
            factor = triangular_factor(np.vstack([factor, remainder if root is None else root]))
        return factor, overlap

    def add(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        return triangular_factor(np.vstack([first[0], second[0]])), first[1] + second[1]

    return _over_rows(rows, work, add)
