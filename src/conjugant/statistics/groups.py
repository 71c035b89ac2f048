"""Reduce rows to the `Moments` of each of many groups, with no Python loop over the groups."""

import math
import operator
from functools import reduce

import numpy as np

from conjugant.linalg import triangular_factor
from conjugant.statistics.kernel import LARGEST_INFLATION, require_finite
from conjugant.statistics.moments import Moments
from conjugant.statistics.rows import LARGEST_VALUE, Rows
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.codes import row_of_each
from conjugant.support.parallel import fold_threads, in_threads, spans

_BLOCK_CELLS = 2**16
# Numba takes half a second to load, so only a large job waits for it. LAPACK wins on wide ones.
_COMPILED_CELLS = 2**21
_COMPILED_WIDTH = 32
# Each task sums its own cross-products of every group. Their number must not depend on the machine.
_MOST_TASKS = 4
# Sorting a block by group pays where it leaves runs of this many rows.
_LEAST_RUN = 32


def check_group_size(groups: int, width: int) -> None:
    """Refuse the statistics of so many groups and columns, if they are too large."""
    advice = "Use fewer groups, or fewer features."
    limits.enforce(groups * (width + 1) ** 2, limits.GROUP_CELLS, "Groups times features squared", advice)


def reduce_groups(rows: Rows, codes: Integers, count: int) -> Moments:
    """Return the moments of each of `count` groups. Every group has a row, and every row a weight above 0."""
    width = rows.dense_width - 1 + sum(cells.count * cells.width for cells in rows.cells)
    check_group_size(count, width)
    # One of its own rows shifts a column that is constant within a group to exactly zero.
    origins, roots = rows.values(row_of_each(codes, count)), np.zeros((count, width + 1, width + 1))
    safe = np.zeros(count, bool)
    # A factor's cells add up to the column of ones, which Cholesky cannot take.
    if not rows.cells and rows.count * width >= _COMPILED_CELLS and width <= _COMPILED_WIDTH:
        _by_cholesky(rows, codes, origins, roots, safe)
    if not safe.all():
        _by_householder(rows, codes, origins, roots, ~safe)
    require_finite(roots, LARGEST_VALUE)
    moments = Moments.from_root(roots, origins)
    # The origins move to the means, or a model file would hold one row of every group.
    return Moments(moments.weight, moments.mean, (origins - moments.mean) + moments.offset, moments.factor)


def _by_cholesky(rows: Rows, codes: Integers, origins: Floats, roots: Floats, safe: Booleans) -> None:
    from conjugant.statistics.compiled_groups import add_products, add_sorted_products, factorise

    count, width = origins.shape
    add = add_sorted_products if count * _LEAST_RUN <= _BLOCK_CELLS // width else add_products

    def work(task: slice) -> Floats:
        products = np.zeros((count, (width + 1) * (width + 2) // 2))
        for span in spans(task.start, task.stop, _BLOCK_CELLS // width):
            columns = np.empty((width, span.stop - span.start))
            np.concatenate([part[span].T for part in rows.parts], out=columns)
            # Copies, since Numba would compile again for read-only or strided arrays.
            scales = np.ones(columns.shape[1]) if rows.weights is None else np.sqrt(rows.weights[span])
            add(columns, scales, codes[span].copy(), origins, products)
        return products

    tasks = min(2 * math.ceil(rows.count / count / (16 * width)), _MOST_TASKS)
    parts = spans(0, rows.count, math.ceil(rows.count / tasks))
    products = fold_threads(work, parts, lambda results: reduce(operator.iadd, results))
    factorise(products, roots, safe, LARGEST_INFLATION)


def _by_householder(rows: Rows, codes: Integers, origins: Floats, roots: Floats, wanted: Booleans) -> None:
    """Groups of about the same size are padded with zero rows, and go through QR together."""
    members = np.flatnonzero(wanted[codes])
    members = members[np.argsort(codes[members].astype(np.min_scalar_type(len(wanted))), kind="stable")]
    sizes = np.bincount(codes[members], minlength=len(wanted))
    starts, width = np.cumsum(sizes) - sizes, roots.shape[-1]
    step = max(_BLOCK_CELLS // width, 4 * width)

    def work(groups: Integers) -> None:
        factor, heights = np.zeros((len(groups), 0, width)), sizes[groups, None]
        for span in spans(0, int(heights.max()), step):
            places = np.arange(span.start, span.stop)
            chosen = members[starts[groups, None] + np.minimum(places, heights - 1)]
            block = np.ones((*chosen.shape, width))
            block[..., 1:] = rows.values(chosen.ravel()).reshape(*chosen.shape, -1) - origins[groups, None]
            scales = (places < heights) * (1.0 if rows.weights is None else rows.weights[chosen] ** 0.5)
            block *= scales[..., None]
            factor = triangular_factor(np.concatenate([factor, block], axis=1) if span.start else block)
        roots[groups] = 0
        roots[groups, : factor.shape[1]] = factor

    tasks, classes = [], np.frexp(sizes)[1]
    for size_class in np.unique(classes[wanted]).tolist():
        groups = np.flatnonzero(classes == size_class)
        tasks += [groups[span] for span in spans(0, len(groups), 2 * step // 2**size_class + 1)]
    with np.errstate(over="ignore", invalid="ignore"):
        list(in_threads(work, tasks))


def all_groups(moments: Moments) -> Moments:
    """Return the moments of the rows of every group together."""
    origin, root = moments.origin[moments.weight.argmax()], moments.root()
    root[:, 0, 1:] += root[:, 0, :1] * (moments.origin - origin)
    return Moments.from_root(triangular_factor(root.reshape(-1, root.shape[-1])), origin)
