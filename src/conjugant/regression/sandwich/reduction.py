"""From a fit's rows to their sandwich, in memory that grows with neither the rows nor a cluster's square."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from conjugant.linalg import membership
from conjugant.regression.sandwich.adjustment import (
    Adjusted,
    SharedLevels,
    adjust_clusters,
    adjust_crossed,
    adjust_rows,
)
from conjugant.regression.sandwich.dominance import SharedNoise
from conjugant.regression.sandwich.freedom import ClusterParts
from conjugant.regression.sandwich.sums import LEAST_OUTSIDE, Sandwich
from conjugant.regression.sandwich.vectors import Vectors, square_root
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans

Result = TypeVar("Result")

# The degrees of freedom come from all the clusters up to this number, and past it from a quarter as many.
_MOST_EXACT = 10_000
# That sample has every cluster with this leverage. Lighter ones leave over 100 degrees of freedom.
_HEAVY = 0.01
_BLOCK_CELLS = 2**20


class WhitenedRows(NamedTuple):
    """n rows times the `roots` of their weights: `values` (n, 1 + r), [residual, features], and `levels`.

    `clusters` (n,) number their clusters, or else the rows themselves, which may have `frequencies` (n,).
    """

    values: Floats
    levels: Any
    clusters: Integers
    roots: Any
    frequencies: Any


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


class _Levels(NamedTuple):
    """How a large factor's levels lie among the clusters, as a `Sandwich` keeps that."""

    concentrations: Any
    concentration: float


def sandwich_of_rows(source: WhitenedSource, count: float) -> Sandwich:
    """Return the sandwich in which each of `count` rows is a cluster."""
    rate, concentrations = _sampling_rate(count, source), np.zeros(len(source.level_sds))

    def work(rows: WhitenedRows) -> tuple[Adjusted, Any]:
        features = Vectors(rows.values[:, 1:], rows.levels)
        adjusted = adjust_rows(features, rows.values[:, 0], rows.clusters, rate, rows.frequencies)
        repeats = np.broadcast_to(rows.frequencies, len(features))
        return adjusted, rows.levels.power(4).T @ repeats if rows.levels.nnz else 0.0

    runs = list[Adjusted]()
    for adjusted, squared_shares in source.map(work, _BLOCK_CELLS):
        concentrations += squared_shares
        if runs:
            # The last run holds the scores of all, so a level is never kept more than once.
            adjusted = adjusted._replace(scores=Vectors.joined([runs[-1].scores, adjusted.scores]).compact())
            runs[-1] = runs[-1]._replace(scores=adjusted.scores.take(np.zeros(0, np.intp)))
        runs.append(adjusted)
    return _sandwich(
        source, count, runs, _Levels(concentrations, 0.0), SharedNoise.none(source.root.shape[1])
    )


def sandwich_of_clusters(source: WhitenedSource) -> Sandwich:
    """Return the sandwich of the rows' clusters."""
    level_count, width = len(source.level_sds), 1 + source.root.shape[1]
    owners, is_nested, totals = np.full(level_count, -1), True, np.zeros((0, 2 + width))

    def work(rows: WhitenedRows) -> tuple[WhitenedRows, Floats, tuple[Floats, Integers]]:
        values, roots = np.ascontiguousarray(rows.values), np.broadcast_to(rows.roots, len(rows.values))
        sizes = np.bincount(rows.clusters)
        sums = membership(rows.clusters, len(sizes), roots) @ values
        sums = np.column_stack([sizes, np.bincount(rows.clusters, roots**2), sums])
        return rows, sums, _shortened(values, rows.clusters)

    def shortened_runs() -> Iterator[tuple[Floats, Integers]]:
        nonlocal is_nested, totals
        for rows, sums, shortened in source.map(work, 4 * _BLOCK_CELLS):
            totals = np.pad(totals, [(0, max(len(sums) - len(totals), 0)), (0, 0)])
            totals[: len(sums)] += sums
            levels, clusters = rows.levels.indices, np.repeat(rows.clusters, np.diff(rows.levels.indptr))
            owners[levels] = np.where(owners[levels] < 0, clusters, owners[levels])
            is_nested = is_nested and bool((owners[levels] == clusters).all())
            yield shortened

    values, clusters = _folded(shortened_runs(), _shortened)
    sizes = np.bincount(clusters)
    present, rows_of = np.flatnonzero(sizes), partial(_stacked, values, sizes, np.cumsum(sizes))
    rate, shared = _sampling_rate(len(present), source), SharedNoise.of(totals[present])
    if not is_nested:
        return _sandwich(source, len(present), *_crossed_runs(source, rows_of, sizes, rate), shared)
    tasks = _like_sizes(present, sizes, width)
    runs = in_threads(lambda keys: adjust_clusters(rows_of(keys), level_count, keys, rate), tasks)
    return _sandwich(source, len(present), runs, _Levels(np.ones(level_count), 1.0), shared)


def _crossed_runs(
    source: WhitenedSource, rows_of: Callable[[Integers], Floats], sizes: Integers, rate: float
) -> tuple[list[Adjusted], _Levels]:
    """Adjust clusters that share a large factor's levels, which takes another pass over the rows."""
    level_count, width = len(source.level_sds), 1 + source.root.shape[1]
    sums, pairs = _folded(source.map(_level_sums, 4 * _BLOCK_CELLS), _summed)
    (clusters, codes), shares = np.divmod(pairs, level_count), sums[:, 0]
    concentrations, totals = np.bincount(codes, shares**2, level_count), np.bincount(clusters, shares)
    # A level that is wholly in one cluster has been taken out of its rows already.
    is_shared = concentrations[codes] <= 1 - LEAST_OUTSIDE
    table = np.column_stack([codes, shares, sums[:, 1:] / np.sqrt(sums[:, :1])])[is_shared]
    level_sizes = np.bincount(clusters[is_shared], minlength=len(sizes))
    levels_of = partial(_stacked, table, level_sizes, np.cumsum(level_sizes))

    def adjust(keys: Integers) -> Adjusted:
        block = levels_of(keys)
        levels = SharedLevels(block[..., 0].astype(np.intp), block[..., 1], block[..., 2:], level_count)
        return adjust_crossed(rows_of(keys), levels, keys, rate)

    runs = in_threads(adjust, _like_sizes(np.flatnonzero(sizes), level_sizes + width, 4 * width))
    return runs, _Levels(concentrations, float(totals @ totals / totals.sum() ** 2))


def _sampling_rate(count: float, source: WhitenedSource) -> float:
    """Return a cluster's chance of being in the sample, for each unit of leverage. All of them have r."""
    return 1e300 if count <= _MOST_EXACT else max(_MOST_EXACT / 4 / max(source.root.shape[1], 1), 1 / _HEAVY)


def _sandwich(
    source: WhitenedSource, count: float, runs: Sequence[Adjusted], levels: _Levels, shared: SharedNoise
) -> Sandwich:
    scores, lost = Vectors.joined([run.scores for run in runs]), Vectors.joined([run.lost for run in runs])
    if not scores.levels.nnz and len(scores) != scores.dense.shape[1]:
        scores = scores.compact()
    scores = scores.scaled(np.full(len(scores), source.unit))
    parts = ClusterParts.joined([run.parts for run in runs])
    # A sample of single rows is small, and answers a summary far sooner than it can be condensed.
    freedom = parts if parts.are_rows else parts.condensed
    return Sandwich(source.root, source.level_sds, count, scores, lost, freedom, *levels, shared)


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
    values, ends, is_long = values.take(order, axis=0), np.cumsum(sizes), sizes > width
    products = np.empty((np.count_nonzero(is_long), width, width))
    for product, end, size in zip(products, ends[is_long].tolist(), sizes[is_long].tolist(), strict=True):
        block = values[end - size : end]
        np.dot(block.T, block, out=product)
    clusters = np.repeat(np.arange(len(sizes)), np.minimum(sizes, width))
    rows, is_root = np.empty((len(clusters), width)), is_long[clusters]
    rows[is_root] = square_root(products).reshape(-1, width)
    rows[~is_root] = values[np.repeat(~is_long, sizes)]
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
