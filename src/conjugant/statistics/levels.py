"""Moments beside a factor of many levels, in room that grows with the levels and not with their square."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np

from conjugant.linalg import diagonal, triangular_factor
from conjugant.statistics.kernel import cross_products, guarded_cholesky, reduce_rows, require_finite
from conjugant.statistics.moments import LARGEST_MOMENT, Moments
from conjugant.statistics.rows import LARGEST_VALUE, Cells, Rows
from conjugant.support.arrays import Floats, Integers
from conjugant.support.codes import row_of_each
from conjugant.support.parallel import in_threads, spans

_BLOCK_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class LevelMoments:
    """Each of L levels has a total weight in `weights` (L,), and means of p columns, `origin + offsets`.

    `origin` is (p,) and `offsets` (L, p). `within` (r, p) is a square root of the cross-products of the rows
    less their own level's means.
    """

    weights: Floats
    origin: Floats
    offsets: Floats
    within: Floats

    @classmethod
    def of(cls, rows: Rows, codes: Integers, count: int) -> Self:
        """Reduce rows whose levels are `codes` (n,). Each of the `count` levels has a row of some weight."""
        require_finite(rows.origin, LARGEST_VALUE)
        weights = np.bincount(codes, rows.weights, count).astype(float)
        # One of its own rows shifts a column that is constant within a level to exactly zero.
        member = row_of_each(codes, count)
        columns = [column for part in rows.parts for column in part.T]
        deviations = np.empty((rows.count, len(columns)), order="F")

        def centre(number: int) -> Floats:
            column, deviation = columns[number], deviations[:, number]
            shifts = column.take(member).astype(float)
            np.subtract(column, shifts.take(codes), out=deviation)
            weighted = deviation if rows.weights is None else deviation * rows.weights
            means = np.bincount(codes, weighted, count) / weights
            deviation -= means.take(codes)
            return np.asarray(shifts - rows.origin[number] + means)

        means = [np.column_stack(in_threads(centre, range(len(columns))))]
        means += [_cell_sums(rows, cells, columns, codes, count) / weights[:, None] for cells in rows.cells]
        offsets = np.hstack(means)
        centred = Rows([deviations], rows.weights, rows.cells, np.zeros(len(columns)))
        within = _by_subtraction(centred, weights, offsets) if rows.cells else reduce_rows(centred).factor
        if within is None:
            within = _by_blocks(rows, deviations, codes, offsets)
        return cls(weights, np.pad(rows.origin, (0, offsets.shape[1] - len(columns))), offsets, within)

    @classmethod
    def from_indicators(cls, moments: Moments, indicators: Sequence[int]) -> Self:
        """Take the levels out of moments in which they are 0/1 columns, at the positions `indicators`."""
        others = np.delete(np.arange(moments.width), indicators)
        shares = moments.mean[indicators]
        # The commonest level's column is implied by the rest.
        independent = np.delete(indicators, shares.argmax())
        factor = triangular_factor(moments.factor[:, [*independent, *others]])
        weights, rank = moments.weight * shares, len(independent)
        sums = moments.factor[:, indicators].T @ moments.factor[:, others]
        offsets = moments.offset[others] + sums / np.where(weights > 0, weights, 1.0)[:, None]
        return cls(weights, moments.origin[others], offsets, factor[rank:, rank:])

    def with_indicators(self) -> Moments:
        """Return the moments of these columns, and after them of a 0/1 column for each level."""
        count, total = len(self.weights), self.weights.sum()
        means = np.hstack([self.offsets, np.eye(count)])
        offset = self.weights @ means / (total or 1.0)
        between = np.sqrt(self.weights)[:, None] * (means - offset)
        factor = triangular_factor(np.vstack([between, np.pad(self.within, [(0, 0), (0, count)])]))
        return Moments(np.asarray(total), np.pad(self.origin, (0, count)), offset, factor)

    def total(self) -> Moments:
        """Return the moments of all the rows, whatever their level."""
        if not self.weights.any():
            return Moments(np.zeros(()), self.origin, self.offsets[0], triangular_factor(self.within))
        between = reduce_rows(Rows([self.offsets], self.weights))
        factor = triangular_factor(np.vstack([between.factor, self.within]))
        return Moments(between.weight, self.origin, between.mean, factor)

    def merge(self, other: "LevelMoments", places: Integers) -> "LevelMoments":
        """Return the moments of both sets of rows. The other's levels are at `places`, new ones last."""
        more = max(int(places.max()) + 1 - len(self.weights), 0)
        weights, offsets = np.pad(self.weights, (0, more)), np.pad(self.offsets, [(0, more), (0, 0)])
        gaps = (other.origin - self.origin) + other.offsets - offsets[places]
        both = weights[places] + other.weights
        shares = other.weights / np.where(both > 0, both, 1.0)
        roots = [self.within, other.within]
        if (between := weights[places] * shares).any():
            roots.append(_square_root(gaps, between))
        offsets[places] += shares[:, None] * gaps
        weights[places] = both
        return LevelMoments(weights, self.origin, offsets, triangular_factor(np.vstack(roots)))

    def combine(self, matrix: Any) -> "LevelMoments":
        """Return the moments of `columns @ matrix`, for a dense or sparse `matrix` (p, q)."""
        return LevelMoments(self.weights, self.origin @ matrix, self.offsets @ matrix, self.within @ matrix)

    def scatter(self, positions: Sequence[int], width: int) -> "LevelMoments":
        """Return these columns at `positions` among `width`, and zeros elsewhere."""
        return self.combine(np.eye(width)[positions])

    def discounted(self, share: float) -> "LevelMoments":
        """Return the moments with every row's weight multiplied by `share`."""
        return LevelMoments(self.weights * share, self.origin, self.offsets, self.within * share**0.5)

    @classmethod
    def from_record(cls, record: dict[str, Any], count: int, width: int) -> Self:
        """Read the fields of `count` levels and `width` columns. Raises `ValueError` if they do not fit."""
        shapes = {"weights": (count,), "origin": (width,), "offsets": (count, width), "within": (-1, width)}
        moments = cls(**{name: np.array(record[name], float).reshape(shapes[name]) for name in shapes})
        is_bounded = all((np.abs(array) <= LARGEST_MOMENT).all() for array in vars(moments).values())
        if not (count and is_bounded and (moments.weights >= 0).all()):
            raise ValueError("the statistics of its levels are inconsistent")
        return moments


def _square_root(values: Floats, weights: Floats | None) -> Floats:
    """Return a square root (r, p) of the weighted cross-products of `values` (n, p), uncentred."""
    return reduce_rows(Rows([values], weights, origin=np.zeros(values.shape[1]))).root()[:, 1:]


def _cell_sums(rows: Rows, cells: Cells, columns: Sequence[Any], codes: Integers, count: int) -> Floats:
    """Return each level's weighted sums (L, cells x their width) of one partition's columns."""
    pairs = codes * cells.count + cells.codes
    values = [rows.weights]
    values += [columns[slope] * (1.0 if rows.weights is None else rows.weights) for slope in cells.slopes]
    sums = [np.bincount(pairs, weights, count * cells.count) for weights in values]
    return np.stack(sums, axis=-1, dtype=float).reshape(count, -1)


def _by_subtraction(centred: Rows, weights: Floats, means: Floats) -> Floats | None:
    """Return the root within levels, from the cells' sparse products less what the levels' `means` explain.

    That is None where it would lose digits, as where another factor is nested in this one.
    """
    if any(cells.slopes for cells in centred.cells):
        return None
    products, first = cross_products(centred)[1:, 1:], centred.dense_width - 1
    norms, cell_means = np.sqrt(diagonal(products)), means[:, centred.kept_cells() - 1]
    products[first:, first:] -= (cell_means.T * weights) @ cell_means
    root = guarded_cholesky(products, norms)
    return None if root is None else centred.restore(np.pad(root, [(0, 0), (1, 0)]))[:, 1:]


def _by_blocks(rows: Rows, deviations: Floats, codes: Integers, means: Floats) -> Floats:
    """Return the root within levels, with the cells' columns written out a block of rows at a time."""
    first = deviations.shape[1]

    def root_of(span: slice) -> Floats:
        block = rows.values(span)
        block[:, :first] = deviations[span]
        block[:, first:] -= means[codes[span], first:]
        return _square_root(block, None if rows.weights is None else rows.weights[span])

    roots = map(root_of, spans(0, rows.count, max(_BLOCK_CELLS // means.shape[1], 4 * means.shape[1])))
    return reduce(lambda root, more: triangular_factor(np.vstack([root, more])), roots)
