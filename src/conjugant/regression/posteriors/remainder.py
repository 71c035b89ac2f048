"""The part of a posterior's root that has a column for each coefficient, and so is never written out."""

from dataclasses import dataclass

import numpy as np

from conjugant.linalg import squared_norms
from conjugant.support import limits
from conjugant.support.arrays import Floats

# A difference of squares that leaves less than this share of them has lost too many digits.
_FRAGILE_SHARE = 1e-4


@dataclass(frozen=True)
class Remainder:
    """The matrix (diag(`sds`) + `left` @ `right`) (I - `seen` `seen`ᵀ), (p, p) in the user's coordinates.

    It is a large factor's own errors, or the prior in the directions that few rows do not reach. `seen`
    (p, k) is orthonormal, and `left` (p, q) and `right` (q, p) are thin.
    """

    sds: Floats
    seen: Floats
    left: Floats
    right: Floats

    @classmethod
    def of(cls, sds: Floats, seen: Floats | None = None) -> "Remainder":
        """Return the remainder of independent coefficients."""
        none = np.zeros((len(sds), 0))
        return cls(sds, none if seen is None else seen, none, none.T)

    def _unseen(self, rows: Floats) -> Floats:
        return rows - (rows @ self.seen) @ self.seen.T if self.seen.size else rows

    def rows(self, weights: Floats) -> Floats:
        """Return `weights` (m, p) times the matrix."""
        return self._unseen(np.asarray(weights * self.sds + (weights @ self.left) @ self.right))

    def lengths(self, weights: Floats | None) -> Floats:
        """Return the norms (m,) of those rows, or by default of the matrix's own."""
        if weights is not None:
            return np.asarray(np.sqrt(squared_norms(self.rows(weights))))
        shares = 1 - squared_norms(self.seen)
        lengths = self.sds * np.sqrt(np.maximum(shares, 0))
        others = np.flatnonzero(self.left.any(axis=1) | (shares < _FRAGILE_SHARE))
        lengths[others] = self.lengths(1.0 * (others[:, None] == np.arange(len(lengths))))
        return lengths

    def draw(self, weights: Floats | None, n: int, generator: np.random.Generator) -> Floats:
        """Return `n` draws of those rows times standard normals."""
        if weights is not None:
            # However many coefficients the rows involve, they span no more directions than they number.
            root = np.linalg.qr(self.rows(weights).T, mode="r")
            return np.asarray(generator.standard_normal((n, len(root))) @ root)
        limits.enforce(n * len(self.sds), limits.DRAW_CELLS, "The size of the draws", "Take fewer.")
        normals = self._unseen(generator.standard_normal((n, len(self.sds))))
        return normals * self.sds + (normals @ self.right.T) @ self.left.T

    def products(self) -> Floats:
        """Return the matrix times its transpose."""
        advice = "Ask for the combinations that you need, with estimate."
        limits.enforce(len(self.sds), limits.FEATURES, "The number of coefficients in one matrix", advice)
        if not self.seen.size:
            return np.diag(self.sds**2)
        matrix = self._unseen(np.diag(self.sds) + self.left @ self.right)
        return matrix @ matrix.T
