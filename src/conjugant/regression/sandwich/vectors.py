"""Vectors with a few dense coordinates, and a sparse one for each level of a large factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjugant.linalg import diagonal, membership, sparse, squared_norms
from conjugant.support.arrays import Floats, Integers

# As a share of the trace, this outweighs the rounding in a sum of products.
_RIDGE = 1e-13


def square_root(products: Floats) -> Floats:
    """Return rows (..., w, w) that have these cross-products, which may be singular."""
    ridge = _RIDGE * diagonal(products).sum(axis=-1)[..., None, None] + np.finfo(float).tiny
    return np.asarray(np.linalg.cholesky(products + ridge * np.eye(products.shape[-1])).mT)


@dataclass(frozen=True, eq=False)
class Vectors:
    """k vectors: `dense` (k, r) beside the sparse `levels` (k, L). With no large factor, L is 0."""

    dense: Floats
    levels: Any

    @staticmethod
    def of(dense: Floats, level_count: int = 0) -> "Vectors":
        """Return vectors that are zero in every level."""
        return Vectors(dense, sparse((len(dense), level_count)))

    @staticmethod
    def joined(parts: Sequence["Vectors"]) -> "Vectors":
        """Return the vectors of all the parts, in order."""
        from scipy.sparse import vstack

        if len(parts) == 1:
            return parts[0]
        dense = np.concatenate([part.dense for part in parts])
        return Vectors(dense, vstack([part.levels for part in parts], format="csr"))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def level_count(self) -> int:
        """The number L of sparse coordinates."""
        return int(self.levels.shape[1])

    def take(self, chosen: Integers) -> "Vectors":
        """Return some of the vectors, whose places are in order."""
        if len(chosen) == len(self):
            return self
        if not self.levels.nnz:
            return Vectors.of(self.dense[chosen], self.level_count)
        return Vectors(self.dense[chosen], self.levels[chosen])

    def scaled(self, factors: Floats) -> "Vectors":
        """Return each vector times its one of `factors` (k,)."""
        levels = self.levels
        if levels.nnz:
            levels = levels.copy()
            levels.data *= np.repeat(factors, np.diff(levels.indptr))
        return Vectors(self.dense * factors[:, None], levels)

    def combined(self, matrix: Any) -> "Vectors":
        """Return the sums that a sparse `matrix` (m, k) makes of them."""
        if not self.levels.nnz:
            return Vectors.of(matrix @ self.dense, self.level_count)
        return Vectors(matrix @ self.dense, sparse(matrix @ self.levels))

    def level_squares(self, weights: Floats | None = None, power: int = 2) -> Any:
        """Return each vector's sum (k,) of a `power` of its sparse coordinates, with any `weights` (L,)."""
        if not self.levels.nnz:
            return np.zeros(len(self))
        return self.levels.power(power) @ (np.ones(self.level_count) if weights is None else weights)

    def squared_lengths(self) -> Floats:
        """Return each vector's sum of squares (k,)."""
        return np.asarray(squared_norms(self.dense) + self.level_squares())

    def products(self, other: "Vectors") -> Floats:
        """Return the inner products (k, m) with m other vectors."""
        products = self.dense @ other.dense.T
        if self.levels.nnz and other.levels.nnz:
            products += (self.levels @ other.levels.T).toarray()
        return np.asarray(products)

    def compact(self) -> "Vectors":
        """Return few vectors with the same sum of outer products. None of these may be in two levels."""
        products, level_count = self.dense.T @ self.dense, self.level_count
        if not self.levels.nnz:
            return Vectors.of(_symmetric_root(products), level_count)
        squares = np.bincount(self.levels.indices, self.levels.data**2, level_count)
        present = np.flatnonzero(squares)
        lengths = np.sqrt(squares[present])
        dense = (self.levels.T @ self.dense)[present] / lengths[:, None]
        rest = Vectors.of(_symmetric_root(products - dense.T @ dense), level_count)
        return Vectors.joined([Vectors(dense, membership(present, level_count, lengths).T), rest])

    def to_record(self) -> dict[str, Any]:
        """Return them as plain arrays."""
        levels = self.levels
        return {"dense": self.dense, "values": levels.data, "levels": levels.indices, "starts": levels.indptr}

    @staticmethod
    def from_record(record: Mapping[str, Any], width: int, level_count: int) -> "Vectors":
        """Read what `to_record` wrote. Raises `ValueError` unless they have these coordinates."""
        count = len(record["starts"]) - 1
        levels = sparse((record["values"], record["levels"], record["starts"]), shape=(count, level_count))
        levels.check_format()
        return Vectors(np.array(record["dense"], float).reshape(count, width), levels)


def _symmetric_root(products: Floats) -> Floats:
    """Return rows (r, r) with these cross-products. Unlike `square_root`, it keeps a zero variance zero."""
    values, vectors = np.linalg.eigh(products)
    return np.asarray((vectors * np.sqrt(values.clip(0))).T)
