"""The degrees of freedom of each combination's sandwich variance (Bell and McCaffrey, 2002).

Under independent normal noise, the clusters' scores for a combination have some covariance Ω. The sum of
their squares is then close to a chi-squared with (tr Ω)² / ‖Ω‖² degrees of freedom. Off its diagonal, Ω is
minus the inner products of the clusters' `pulls`: what the fit takes from each cluster's score.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from conjugant.linalg import membership, squared_norms
from conjugant.regression.sandwich.vectors import Vectors
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import spans

# Up to this many coordinates, fourth moments stand for the clusters. They number about r⁴ / 4.
_MOST_MOMENT_WIDTH = 32
# So few combinations are taken one at a time, and so few for each coordinate do not repay fourth moments.
_FEW_COMBINATIONS = 3
_BLOCK_CELLS = 2**20
# Past this share of nonzero entries, a dense product is the quicker.
_DENSE_SHARE = 0.05
_GOLDEN_RATIO = 0.6180339887498949


class Copies(NamedTuple):
    """Each of G clusters stands for `counts` (G,) like it. `self_pairs` (G,) of their counts² pairs are void.

    A row with the frequency f, kept with the chance p, counts f / p times, and stands for f (f - 1) / p pairs
    of distinct rows.
    """

    counts: Floats
    self_pairs: Floats


def sampled(
    leverages: Floats, keys: Integers, rate: float, frequencies: Any = 1.0
) -> tuple[Integers, Copies]:
    """Return which clusters to keep, each with the chance `rate` times its leverage, and what they count for.

    The clusters' whole numbers, `keys` (G,), decide it, so nothing is random.
    """
    chances = np.minimum(leverages * (frequencies * rate), 1.0)
    turns = keys * _GOLDEN_RATIO
    kept = np.flatnonzero(turns - np.floor(turns) < chances)
    repeats = np.broadcast_to(frequencies, len(keys))[kept]
    counts = repeats / chances[kept]
    return kept, Copies(counts, counts * (counts - repeats + 1))


@dataclass(frozen=True, eq=False)
class ClusterParts:
    """K parts of G clusters, which are their `owners` (K,).

    A combination has a product with each of `loadings` (K, r). The squares of those, where a part `is_own`,
    sum to a cluster's entry on Ω's diagonal. The products times the parts' `directions` sum to its pull.
    """

    loadings: Floats
    is_own: Any
    directions: Vectors
    owners: Integers
    copies: Copies

    @staticmethod
    def joined(runs: Sequence["ClusterParts"]) -> "ClusterParts":
        """Return the clusters of all the runs."""
        if len(runs) == 1:
            return runs[0]
        starts = np.cumsum([0, *(len(run.copies.counts) for run in runs)])
        return ClusterParts(
            np.concatenate([run.loadings for run in runs]),
            np.concatenate([run.is_own for run in runs]),
            Vectors.joined([run.directions for run in runs]),
            np.concatenate([run.owners + start for run, start in zip(runs, starts, strict=False)]),
            Copies(*map(np.concatenate, zip(*(run.copies for run in runs), strict=True))),
        )

    def moments(self, combinations: Floats) -> tuple[Floats, Floats]:
        """Return tr Ω and ‖Ω‖² (m,) for `combinations` (m, r)."""
        if len(combinations) > _FEW_COMBINATIONS * self.loadings.shape[1] and self.condensed is not self:
            return self.condensed.moments(combinations)
        if self.are_rows and len(combinations) > _FEW_COMBINATIONS:
            blocks = spans(0, len(combinations), _BLOCK_CELLS // (len(self.owners) + 1) + 1)
            traces, norms = np.hstack([self._moments_of_rows(combinations[span]) for span in blocks])
            return traces, norms
        (counts, self_pairs), moments = self.copies, np.empty((2, len(combinations)))
        roots = np.sqrt(counts)[self.owners]
        for number, combination in enumerate(combinations):
            products = self.loadings @ combination
            variances = np.bincount(self.owners, self.is_own * products**2, len(counts))
            pulls = self.directions.combined(membership(self.owners, len(counts), roots * products))
            between = _squared_inner_products(pulls) - self_pairs @ (pulls.squared_lengths() / counts) ** 2
            moments[:, number] = counts @ variances, counts @ variances**2 + between
        return moments[0], moments[1]

    @property
    def are_rows(self) -> bool:
        """Whether each cluster has one part, and that involves no level."""
        return len(self.owners) == len(self.copies.counts) and not self.directions.levels.nnz

    def _moments_of_rows(self, combinations: Floats) -> Floats:
        """Return tr Ω and ‖Ω‖² (2, m) where the clusters `are_rows`, for all the combinations together."""
        (counts, self_pairs), columns = self.copies, np.ascontiguousarray(self.directions.dense.T)
        variances = np.square(self.loadings @ combinations.T)
        norms = (counts - self_pairs * squared_norms(columns.T) ** 2) @ variances**2
        variances *= counts[:, None]
        for first, column in enumerate(columns):
            # One row of the upper triangle of each combination's sum of its pulls' outer products.
            squares = np.square((column * columns[first:]) @ variances)
            norms += 2 * squares.sum(axis=0) - squares[0]
        return np.array([variances.sum(axis=0), norms])

    @cached_property
    def condensed(self) -> "Freedom":
        """Fourth moments, if they can stand for the clusters. They answer quickly, and hold no rows."""
        if self.directions.levels.nnz or not self.is_own.all() or self.loadings.shape[1] > _MOST_MOMENT_WIDTH:
            return self
        return FourthMoments.of(self)

    def holds_rows(self, rows: float) -> bool:
        """Return whether some of the rows' features can be recovered."""
        return True

    def to_record(self) -> dict[str, Any]:
        """Return them as plain arrays."""
        arrays = {"loadings": self.loadings, "is_own": self.is_own, "owners": self.owners}
        return {**arrays, "directions": self.directions.to_record(), "copies": np.array(self.copies)}


def _squared_inner_products(vectors: Vectors) -> float:
    """Return the sum of the squared inner products of all pairs of the vectors."""
    dense, levels = vectors.dense, vectors.levels
    total = _squared_products(dense)
    if not levels.nnz:
        return total
    total += 2 * float(np.sum((levels.T @ dense) ** 2))
    if levels.nnz > _DENSE_SHARE * math.prod(levels.shape):
        return total + _squared_products(levels.toarray())
    # Either product has the same norm, and each costs the squared lengths of its sparse rows.
    by_vector, by_level = (
        np.sum(sizes**2.0) for sizes in (np.diff(levels.indptr), np.bincount(levels.indices))
    )
    products = levels.T @ levels if by_vector < by_level else levels @ levels.T
    return total + float(products.data @ products.data)


def _squared_products(matrix: Floats) -> float:
    products = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    return float(np.vdot(products, products))


@dataclass(frozen=True, eq=False)
class FourthMoments:
    """tr Ω is linear in the q products of a combination's coordinates, by `trace` (q,).

    ‖Ω‖² is quadratic in them, by `norm` (q, q).
    """

    trace: Floats
    norm: Floats

    @staticmethod
    def of(parts: ClusterParts) -> "FourthMoments":
        """Sum over clusters whose parts are orthogonal, in order, and each along its own direction."""
        (counts, self_pairs), width = parts.copies, parts.loadings.shape[1]
        first, second = np.triu_indices(width)
        squares = squared_norms(parts.loadings)
        gains = np.sqrt(squared_norms(parts.directions.dense) / squares)
        trace, (norm, pulls) = np.zeros(len(first)), np.zeros((2, len(first), len(first)))
        size = _BLOCK_CELLS * len(counts) // (len(first) * len(squares) + 1) + 1
        for span in spans(0, len(counts), size):
            rows = slice(*np.searchsorted(parts.owners, [span.start, span.stop]))
            products, owners = _pair_products(parts.loadings[rows]), parts.owners[rows] - span.start
            # For each cluster: the matrices behind its variance, its pull, and its pull's squared length.
            variance, pull, length = (
                membership(owners, span.stop - span.start, factors * np.sqrt(weights[span])[owners])
                @ products
                for factors, weights in [
                    (1.0, counts),
                    (gains[rows], counts),
                    (gains[rows] ** 2 * squares[rows], self_pairs),
                ]
            )
            trace += np.sqrt(counts[span]) @ variance
            norm += variance.T @ variance - length.T @ length
            pulls += pull.T @ pull
        # Regrouped, the pulls' moments take a combination's products to the sum of the pulls' outer products.
        pair = np.empty((width, width), np.intp)
        pair[first, second] = pair[second, first] = np.arange(len(first))
        outer = pulls[pair[first][:, first], pair[second][:, second]]
        outer = (outer + pulls[pair[first][:, second], pair[second][:, first]]) / 2
        repeats = np.where(first == second, 1.0, 2.0)
        norm += (outer.T * repeats) @ outer
        return FourthMoments(trace * repeats, norm * np.outer(repeats, repeats))

    @property
    def condensed(self) -> "FourthMoments":
        """These moments themselves."""
        return self

    def moments(self, combinations: Floats) -> tuple[Floats, Floats]:
        """Return tr Ω and ‖Ω‖² (m,) for `combinations` (m, r)."""
        traces, norms = np.empty((2, len(combinations)))
        for span in spans(0, len(combinations), _BLOCK_CELLS // (len(self.trace) + 1)):
            products = _pair_products(combinations[span])
            traces[span], norms[span] = products @ self.trace, np.vecdot(products @ self.norm, products)
        return traces, norms

    def holds_rows(self, rows: float) -> bool:
        """Return whether there are as many distinct moments as the rows have features."""
        width = math.isqrt(2 * len(self.trace))
        return rows * width <= math.comb(width + 3, 4)

    def to_record(self) -> dict[str, Any]:
        """Return them as plain arrays."""
        return dict(vars(self))


def _pair_products(rows: Floats) -> Floats:
    """Return the products (k, q) of each pair of the columns, in the order of the upper triangle."""
    first, second = np.triu_indices(rows.shape[1])
    return rows.take(first, axis=1) * rows.take(second, axis=1)


Freedom: TypeAlias = ClusterParts | FourthMoments


def freedom_from_record(record: Mapping[str, Any], width: int, level_count: int) -> Freedom:
    """Read what either kind's `to_record` wrote. Raises `ValueError` unless it has these coordinates."""
    if "trace" in record:
        pairs = width * (width + 1) // 2
        return FourthMoments(np.reshape(record["trace"], pairs), np.reshape(record["norm"], (pairs, pairs)))
    directions = Vectors.from_record(record["directions"], width, level_count)
    count, copies = len(directions), Copies(*np.array(record["copies"], float))
    owners = np.arange(len(copies.counts))[np.reshape(record["owners"], count)]
    loadings = np.reshape(record["loadings"], (count, width))
    return ClusterParts(loadings, np.reshape(record["is_own"], count), directions, owners, copies)
