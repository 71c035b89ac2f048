"""From a fit's rows to their sandwich, in memory that grows with neither the rows nor a cluster's square."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from conjugant.regression.sandwich.adjustment import (
    Adjusted,
    SharedLevels,
    adjust_clusters,
    adjust_crossed,
    adjust_rows,
)
from conjugant.regression.sandwich.freedom import ClusterParts
from conjugant.regression.sandwich.sums import LEAST_OUTSIDE, Sandwich
from conjugant.regression.sandwich.vectors import Vectors, membership, square_root
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans

Result = TypeVar("Result")

# The degrees of freedom come from all the clusters up to this number, and past it from a sample as large.
_MOST_EXACT = 10_000
# That sample has every cluster with this leverage. Lighter ones leave over 100 degrees of freedom.
_HEAVY = 0.01
_BLOCK_CELLS = 2**20


class WhitenedRows(NamedTuple):
    """n rows times the roots of their weights: `values` (n, 1 + r) are [residual, features], beside `levels`.

    `clusters` (n,) number their clusters, or else the rows themselves, which may have `frequencies` (n,).
    """

    values: Floats
    levels: Any
    clusters: Integers
    frequencies: Any = 1.0


class WhitenedSource(Protocol):
    """A fit's rows, which can be gone through again. Their residuals have been divided by `unit`."""

    @property
    def root(self) -> Floats: ...
    @property
    def level_sds(self) -> Floats: ...
    @property
    def unit(self) -> float: ...

    def map(self, work: Callable[[WhitenedRows], Result], cells: int) -> Iterator[Result]:
        """Yield the result of `work` on each run of rows, of about so many `cells`."""


def sandwich_of_rows(source: WhitenedSource, count: float) -> Sandwich:
    """Return the sandwich in which each of `count` rows is a cluster."""
    rate, concentrations = _sampling_rate(count, source), np.zeros(len(source.level_sds))

    def work(rows: WhitenedRows) -> tuple[Adjusted, Any]:
        features = Vectors(rows.values[:, 1:], rows.levels)
        adjusted = adjust_rows(features, rows.values[:, 0], rows.clusters, rate, rows.frequencies)
        repeats = np.broadcast_to(rows.frequencies, len(features))
        return adjusted, rows.levels.power(4).T @ repeats if rows.levels.nnz else 0.0

    runs, scores = [], list[Vectors]()
    for adjusted, squared_shares in source.map(work, _BLOCK_CELLS):
        concentrations += squared_shares
        scores = [Vectors.joined([*scores, adjusted.scores]).compact()]
        runs.append((adjusted.lost, adjusted.parts))
    lost, parts = zip(*runs, strict=True)
    return _sandwich(source, count, scores[0], lost, parts, concentrations, 0.0)


def sandwich_of_clusters(source: WhitenedSource) -> Sandwich:
    """Return the sandwich of the rows' clusters."""
    level_count = len(source.level_sds)
    owners, is_nested = np.full(level_count, -1), True

    def shortened_runs() -> Iterator[tuple[Floats, Integers]]:
        nonlocal is_nested
        for rows, shortened in source.map(
            lambda rows: (rows, _shortened(rows.values, rows.clusters)), 4 * _BLOCK_CELLS
        ):
            levels, clusters = rows.levels.indices, np.repeat(rows.clusters, np.diff(rows.levels.indptr))
            owners[levels] = np.where(owners[levels] < 0, clusters, owners[levels])
            is_nested = is_nested and bool((owners[levels] == clusters).all())
            yield shortened

    values, clusters = _folded(shortened_runs(), _shortened)
    sizes = np.bincount(clusters)
    count, present = int(np.count_nonzero(sizes)), np.flatnonzero(sizes)
    rate, rows_of = _sampling_rate(count, source), partial(_stacked, values, sizes, np.cumsum(sizes))
    if is_nested:
        runs = in_threads(
            lambda keys: adjust_clusters(rows_of(keys), level_count, keys, rate),
            _like_sizes(present, sizes, values.shape[1]),
        )
        scores, lost, parts = zip(*runs, strict=True)
        return _sandwich(
            source, count, Vectors.joined(scores).compact(), lost, parts, np.ones(level_count), 1.0
        )

    sums, pairs = _folded(source.map(_level_sums, 4 * _BLOCK_CELLS), _summed)
    pair_clusters, codes = np.divmod(pairs, level_count)
    concentrations, totals = (
        np.bincount(codes, sums[:, 0] ** 2, level_count),
        np.bincount(pair_clusters, sums[:, 0]),
    )
    # A level that is wholly in one cluster has been taken out of its rows already.
    is_shared = concentrations[codes] <= 1 - LEAST_OUTSIDE
    table = np.column_stack([codes, sums[:, 0], sums[:, 1:] / np.sqrt(sums[:, :1])])[is_shared]
    level_sizes = np.bincount(pair_clusters[is_shared], minlength=len(sizes))
    levels_of = partial(_stacked, table, level_sizes, np.cumsum(level_sizes))

    def adjust(keys: Integers) -> Adjusted:
        block = levels_of(keys)
        levels = SharedLevels(block[..., 0].astype(np.intp), block[..., 1], block[..., 2:], level_count)
        return adjust_crossed(rows_of(keys), levels, keys, rate)

    runs = in_threads(adjust, _like_sizes(present, level_sizes + values.shape[1], 4 * values.shape[1]))
    scores, lost, parts = zip(*runs, strict=True)
    concentration = float(totals @ totals / totals.sum() ** 2)
    return _sandwich(source, count, Vectors.joined(scores), lost, parts, concentrations, concentration)


def _sampling_rate(count: float, source: WhitenedSource) -> float:
    """Return a cluster's chance of being in the sample, for each unit of leverage. All of them have r."""
    return 1e300 if count <= _MOST_EXACT else max(_MOST_EXACT / max(source.root.shape[1], 1), 1 / _HEAVY)


def _sandwich(
    source: WhitenedSource,
    count: float,
    scores: Vectors,
    lost: Sequence[Vectors],
    parts: Sequence[ClusterParts],
    concentrations: Any,
    concentration: float,
) -> Sandwich:
    scores, freedom = scores.scaled(np.full(len(scores), source.unit)), ClusterParts.joined(parts).condensed()
    return Sandwich(
        source.root,
        source.level_sds,
        count,
        scores,
        Vectors.joined(lost),
        freedom,
        concentrations,
        concentration,
    )


def _folded(
    runs: Iterator[tuple[Floats, Integers]], reduce: Callable[[Floats, Integers], tuple[Floats, Integers]]
) -> tuple[Floats, Integers]:
    """Return runs of keyed rows as one. They are reduced again whenever they have doubled."""
    held, size, most = [], 0, 8 * _BLOCK_CELLS
    for run in runs:
        held.append(run)
        if (size := size + run[0].size) > most:
            held = [reduce(*map(np.concatenate, zip(*held, strict=True)))]
            size = held[0][0].size
            most = max(most, 2 * size)
    return held[0] if len(held) == 1 else reduce(*map(np.concatenate, zip(*held, strict=True)))


def _shortened(values: Floats, clusters: Integers) -> tuple[Floats, Integers]:
    """Return rows in the order of their clusters, no more for each than columns, with its cross-products."""
    sizes, width = np.bincount(clusters), values.shape[1]
    # NumPy sorts narrow integers in linear time.
    order = np.argsort(clusters.astype(np.min_scalar_type(len(sizes))), kind="stable")
    values, ends, is_long = np.ascontiguousarray(values).take(order, axis=0), np.cumsum(sizes), sizes > width
    products = np.empty((np.count_nonzero(is_long), width, width))
    for product, end, size in zip(products, ends[is_long].tolist(), sizes[is_long].tolist(), strict=True):
        block = values[end - size : end]
        np.dot(block.T, block, out=product)
    clusters = np.repeat(np.arange(len(sizes)), np.minimum(sizes, width))
    rows, is_root = np.empty((len(clusters), width)), is_long[clusters]
    rows[is_root], rows[~is_root] = (
        square_root(products).reshape(-1, width),
        values[np.repeat(~is_long, sizes)],
    )
    return rows, clusters


def _level_sums(rows: WhitenedRows) -> tuple[Floats, Integers]:
    """Return for each cluster and level: the cluster's share of it, and its rows' sums along that."""
    chosen, roots = np.flatnonzero(np.diff(rows.levels.indptr)), rows.levels.data[:, None]
    pairs = rows.clusters[chosen] * rows.levels.shape[1] + rows.levels.indices
    return _summed(roots * np.hstack([roots, rows.values[chosen]]), pairs)


def _summed(values: Floats, keys: Integers) -> tuple[Floats, Integers]:
    distinct, codes = np.unique(keys, return_inverse=True)
    return membership(codes, len(distinct)) @ values, distinct


def _like_sizes(clusters: Integers, sizes: Integers, width: int) -> list[Integers]:
    """Return the clusters in runs of bounded memory, in which their `sizes` differ by at most a fifth."""
    classes, runs = np.ceil(4 * np.log2(sizes[clusters])), []
    for size_class in np.unique(classes):
        members = clusters[classes == size_class]
        most = _BLOCK_CELLS // (int(sizes[members].max()) * width) + 1
        runs += [members[span] for span in spans(0, len(members), most)]
    return runs


def _stacked(values: Floats, sizes: Integers, ends: Integers, chosen: Integers) -> Floats:
    """Return the rows (G, k, w) of the `chosen` clusters among the sorted `values`, padded with zeros."""
    owners, places = np.nonzero(np.arange(sizes[chosen].max()) < sizes[chosen, None])
    block = np.zeros((len(chosen), sizes[chosen].max(), values.shape[1]))
    block[owners, places] = values[(ends[chosen] - sizes[chosen])[owners] + places]
    return block
