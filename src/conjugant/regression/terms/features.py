"""The features of new rows, with factors kept as one code a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.support.arrays import Floats, Integers


@dataclass(frozen=True)
class FactorFeatures:
    """The features that involve a factor. Rows in one of C cells have the same level of every factor.

    Row i is in cell `codes[i]`, and has e entries: the j-th belongs to the coefficient `positions[cell, j]`
    and is the row's value in column `sources[j]` of [1, *slopes]. The position p, one past the last
    coefficient, takes the entries of reference levels.
    """

    codes: Integers
    positions: Integers
    slopes: Sequence[Floats]
    sources: Integers

    def times(self, matrix: Floats, span: slice = slice(None)) -> Floats:
        """Some rows times `matrix` (p + 1, ...), whose last row is zero."""
        if not self.slopes and len(self.sources) == 1:
            return matrix.take(self.positions[:, 0].take(self.codes[span]), axis=0)
        return np.asarray(self.sparse(len(matrix), span) @ matrix)

    def sparse(self, width: int, span: slice = slice(None)) -> Any:
        """Some rows as a sparse matrix (rows, `width`)."""
        from scipy.sparse import csr_array

        positions = self.positions.take(self.codes[span], axis=0)
        entries = np.ones(positions.shape)
        for entry in np.flatnonzero(self.sources):
            entries[:, entry] = self.slopes[self.sources[entry] - 1][span]
        starts = np.arange(0, entries.size + 1, len(self.sources))
        return csr_array((entries.ravel(), positions.ravel(), starts), shape=(len(entries), width))


@dataclass(frozen=True)
class Features:
    """The features of n rows. The first is all ones, and is left out here, if there is an `intercept`.

    `parts` are (n, k) arrays that, side by side, belong to the coefficients at `positions`.
    """

    parts: Sequence[NDArray[Any]]
    positions: Integers
    intercept: bool
    factors: FactorFeatures | None = None

    def __len__(self) -> int:
        return len(self.parts[0])

    def matrix(self, width: int) -> Floats:
        """All the features as one dense array (n, p)."""
        if self.factors is None:
            dense = np.zeros((len(self), width))
        else:
            dense = self.factors.sparse(width + 1).toarray()[:, :width]
        dense[:, self.positions] = np.hstack(self.parts)
        dense[:, : int(self.intercept)] = 1
        return dense

    def take(self, rows: slice | Integers) -> "Features":
        """The features of some of the rows."""
        factors = self.factors and replace(
            self.factors, codes=self.factors.codes[rows], slopes=[each[rows] for each in self.factors.slopes]
        )
        return Features([part[rows] for part in self.parts], self.positions, self.intercept, factors)

    def copy(self) -> "Features":
        """Return the same features in arrays of their own."""
        factors = self.factors and replace(
            self.factors, codes=self.factors.codes.copy(), slopes=list(map(np.copy, self.factors.slopes))
        )
        return Features([part.copy("K") for part in self.parts], self.positions, self.intercept, factors)

    def dot(self, coefficients: Floats) -> Floats:
        """The features times `coefficients` (p, ...), leaving out the intercept: (n, ...)."""
        edges = np.cumsum([part.shape[1] for part in self.parts])[:-1]
        shares = np.split(coefficients[self.positions], edges)
        total = np.zeros((len(self), *coefficients.shape[1:]))
        if self.factors is not None:
            total += self.factors.times(np.concatenate([coefficients, np.zeros_like(coefficients[:1])]))
        return sum((part @ share for part, share in zip(self.parts, shares, strict=True)), total)
