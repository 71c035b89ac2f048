"""Sparse cross-products for coefficients that vary from level to level of one grouping, or of two."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from conjugant.linalg import level_cholesky, membership, squared_norms
from conjugant.statistics.levels import LevelMoments
from conjugant.statistics.moments import LARGEST_MOMENT
from conjugant.statistics.rows import Rows
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import spans

_BLOCK_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class SlopeMoments:
    """The moments of p columns in L `levels`, and what more it takes to give some of them a slope in each.

    Those V columns are at the rising positions `varying`. `slopes` (L, V, p) are their cross-products with
    all the columns, about each level's own means.
    """

    levels: LevelMoments
    varying: Sequence[int]
    slopes: Floats

    @classmethod
    def of(cls, rows: Rows, codes: Integers, count: int, varying: Sequence[int]) -> Self:
        """Reduce rows whose levels are `codes` (n,). Each of the `count` levels has a row of some weight."""
        levels = LevelMoments.of(rows, codes, count)
        width = len(levels.origin)
        slopes = np.zeros((count, len(varying), width))
        for span in spans(0, rows.count if varying else 0, max(_BLOCK_CELLS // width, count)):
            deviations = np.subtract(rows.values(span), levels.origin, order="C")
            deviations -= levels.offsets.take(codes[span], axis=0)
            weights = 1.0 if rows.weights is None else rows.weights[span]
            for place, column in enumerate(varying):
                summing = membership(codes[span], count, weights * deviations[:, column])
                slopes[:, place] += summing @ deviations
        return cls(levels, varying, slopes)

    def columns(self, rows: Rows) -> Floats:
        """Return the varying columns (V, n) of the rows that were reduced, less their origin."""
        blocks = spans(0, rows.count if self.varying else 0, _BLOCK_CELLS // len(self.levels.origin) + 1)
        columns = np.empty((len(self.varying), rows.count))
        for span in blocks:
            columns[:, span] = (rows.values(span)[:, self.varying] - self.levels.origin[self.varying]).T
        return columns

    def scatter(self, positions: Sequence[int], width: int) -> "SlopeMoments":
        """Return these columns at `positions` among `width`, and zeros elsewhere. Only `merge` may follow."""
        slopes = np.zeros((*self.slopes.shape[:2], width))
        slopes[..., positions] = self.slopes
        return SlopeMoments(
            self.levels.scatter(positions, width), [positions[at] for at in self.varying], slopes
        )

    def merge(self, other: "SlopeMoments", places: Integers) -> "SlopeMoments":
        """Return the moments of both sets of rows. The other's levels are at `places`, new ones last."""
        levels, varying = self.levels.merge(other.levels, places), sorted({*self.varying, *other.varying})
        slopes = np.zeros((len(levels.weights), len(varying), len(levels.origin)))
        for part, positions in ((self, np.arange(len(self.slopes))), (other, places)) if varying else ():
            gaps = (part.levels.origin - levels.origin) + part.levels.offsets - levels.offsets[positions]
            slopes[positions] += (part.levels.weights[:, None] * gaps[:, varying])[..., None] * gaps[:, None]
            slopes[np.ix_(positions, np.searchsorted(varying, part.varying))] += part.slopes
        return SlopeMoments(levels, varying, slopes)

    def recoding(self, merged: "SlopeMoments") -> Floats:
        """Return the matrix (1 + V, 1 + V') from [1, varying columns less origin] to those of `merged`."""
        matrix = np.zeros((1 + len(self.varying), 1 + len(merged.varying)))
        matrix[0] = 1, *(self.levels.origin - merged.levels.origin)[merged.varying]
        matrix[1 + np.arange(len(self.varying)), 1 + np.searchsorted(merged.varying, self.varying)] = 1
        return matrix

    def rows(self) -> tuple[Floats, Floats]:
        """Return rows (1 + V, 1 + p, L) of [1, columns less their origin], and more (r, 1 + p) for them all.

        Together they have the data's cross-products. The second are zero in the varying columns.
        """
        levels, varying = self.levels, self.varying
        rows = np.zeros((1 + len(varying), 1 + len(levels.origin), len(levels.weights)))
        rows[0, 0] = np.sqrt(levels.weights)
        np.multiply(levels.offsets.T, rows[0, 0], out=rows[0, 1:])
        within = levels.within
        if varying:
            # A column that is constant in a level is left with the rounding of that level's mean.
            least = (1e-14 * rows[0, 1:][varying]) ** 2
            rows[1:, 1:] = level_cholesky(self.slopes.transpose(1, 2, 0), varying, least)
            within = _without(within, rows[1:, 1:])
            within[:, varying] = 0
        return rows, np.pad(within, [(0, 0), (1, 0)])

    def to_record(self) -> dict[str, Any]:
        """Return the arrays, for a model file."""
        return {**vars(self.levels), "varying": list(self.varying), "slopes": self.slopes}

    @classmethod
    def from_record(cls, record: dict[str, Any], count: int, width: int, varying: Sequence[int]) -> Self:
        """Read the fields of `count` levels and `width` columns. Raises `ValueError` if they do not fit."""
        slopes = np.array(record["slopes"], float).reshape(count, len(varying), width)
        if list(record["varying"]) != list(varying) or not (np.abs(slopes) <= LARGEST_MOMENT**2).all():
            raise ValueError("the statistics of its levels are inconsistent")
        return cls(LevelMoments.from_record(record, count, width), varying, slopes)


class PairSums(NamedTuple):
    """The P pairs of a `first` and a `second` grouping's levels that share rows.

    `sums` (k, k', P) are their rows' cross-products of k columns of the first with k' of the second.
    """

    first: Integers
    second: Integers
    sums: Floats

    @classmethod
    def of(
        cls, first: Integers, second: Integers, left: Floats, right: Floats, weights: Floats | None
    ) -> Self:
        """Reduce n rows with these levels, for the columns [1, `left`] and [1, `right`], each (V, n)."""
        is_tally = weights is None and not len(left) and not len(right)
        pairs, codes = _distinct_pairs(first, second, is_tally)
        if codes is None:
            return cls(pairs[0], pairs[1], pairs[2].astype(float)[None, None])
        lefts = [weights, *(column if weights is None else weights * column for column in left)]
        sums = [
            [
                np.bincount(codes, row, len(pairs[0]))
                for row in (one, *(right if one is None else one * right))
            ]
            for one in lefts
        ]
        return cls(pairs[0], pairs[1], np.array(sums, float))

    def recoded(self, first: Floats, second: Floats) -> "PairSums":
        """Return the sums for the groupings' columns times these matrices, (k, q) and (k', q')."""
        return self._replace(sums=np.tensordot(first, second.T @ self.sums, (0, 0)))

    def renumbered(self, first: Integers, second: Integers) -> "PairSums":
        """Return the sums with each grouping's levels at these new places."""
        return self._replace(first=first[self.first], second=second[self.second])

    def swapped(self) -> "PairSums":
        """Return the same pairs with the groupings the other way round."""
        return PairSums(self.second, self.first, self.sums.swapaxes(0, 1))

    def merge(self, other: "PairSums") -> "PairSums":
        """Return the sums over both sets of rows, whose levels and columns are the same."""
        both = np.append(self.first, other.first), np.append(self.second, other.second)
        pairs, codes = _distinct_pairs(*both, False)
        assert codes is not None
        sums = np.apply_along_axis(
            lambda row: np.bincount(codes, row), -1, np.dstack([self.sums, other.sums])
        )
        return PairSums(pairs[0], pairs[1], sums)

    @classmethod
    def from_record(cls, record: dict[str, Any], first: SlopeMoments, second: SlopeMoments) -> Self:
        """Read the fields for these two groupings. Raises `ValueError` if they do not fit."""
        codes = [np.array(record[name], np.intp).ravel() for name in ("first", "second")]
        sums = np.array(record["sums"], float).reshape(1 + len(first.varying), 1 + len(second.varying), -1)
        for levels, moments in zip(codes, (first, second), strict=True):
            is_whole = np.array_equal(np.unique(levels), np.arange(len(moments.slopes)))
            if not (is_whole and len(levels) == sums.shape[-1] and np.isfinite(sums).all()):
                raise ValueError("the statistics of its pairs of levels are inconsistent")
        return cls(codes[0], codes[1], sums)


def _without(root: Floats, rows: Floats) -> Floats:
    """Return a root of the cross-products of `root` (r, p), less those of `rows` (k, p, L) that it holds.

    They are subtracted where the first are the identity, so that columns that are all but collinear keep
    their digits.
    """
    norms = np.sqrt(squared_norms(root.T))
    norms[norms == 0] = 1
    _, sizes, axes = np.linalg.svd(root / norms, full_matrices=False)
    sizes, axes = sizes[sizes > 1e-13], axes[sizes > 1e-13]
    whitened = axes / norms / sizes[:, None] @ rows
    shares, turns = np.linalg.eigh(np.eye(len(sizes)) - sum(row @ row.T for row in whitened))
    return np.asarray((turns * np.sqrt(np.where(shares > 1e-13, shares, 0))).T * sizes @ axes * norms)


def _distinct_pairs(
    first: Integers, second: Integers, is_tally: bool
) -> tuple[list[Integers], Integers | None]:
    """Return the pairs that occur, and each row's place among them; or for a tally, each pair's count too."""
    # Where one grouping is nested in the other, its own codes number the pairs.
    for fine, coarse, order in ((first, second, 1), (second, first, -1)):
        parents = np.zeros(fine.max() + 1, np.intp)
        parents[fine] = coarse
        if (parents.take(fine[:99]) == coarse[:99]).all() and (parents.take(fine) == coarse).all():
            return [np.arange(len(parents)), parents][::order], fine
    count = int(second.max()) + 1
    keys = first * count + second
    if is_tally:
        distinct, tallies = np.unique(keys, return_counts=True)
        return [*np.divmod(distinct, count), tallies], None
    distinct, codes = np.unique(keys, return_inverse=True)
    return list(np.divmod(distinct, count)), codes
