"""The features of some rows, with factors kept as one code a row. Every question to a posterior is one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from conjugant.linalg import sparse_rows
from conjugant.support.arrays import Floats, Integers, joined, rows_of
from conjugant.support.parallel import spans

# In place of a group's position: the population that the groups are drawn from.
POPULATION = -1
# Up to so many, writing out a factor's zeros costs less than another pass over a result.
_FEW_COEFFICIENTS = 64
_CACHE_CELLS = 2**16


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
        """Return some rows times `matrix` (p + 1, ...), whose last row is zero."""
        if not self.slopes and len(self.sources) == 1:
            return matrix.take(self.positions[:, 0].take(self.codes[span]), axis=0)
        return np.asarray(self.sparse(len(matrix), span) @ matrix)

    def sparse(self, width: int, span: slice = slice(None)) -> Any:
        """Return some rows as a sparse matrix (rows, `width`)."""
        positions = self.positions.take(self.codes[span], axis=0)
        entries = np.ones(positions.shape)
        for entry in np.flatnonzero(self.sources):
            entries[:, entry] = self.slopes[self.sources[entry] - 1][span]
        return sparse_rows(entries, positions, width)


class EffectFeatures(NamedTuple):
    """n rows' levels of one grouping, and their `values` (n, m) in the columns before its bars.

    `codes` (n,) past the fit's own are new levels. A row of the `POPULATION` has no effects.
    """

    codes: Integers
    values: Floats


@dataclass(frozen=True)
class Features:
    """n linear combinations of the coefficients. The first has a weight of 1 if there is an `intercept`.

    `parts` are (n, k) arrays that, side by side, belong to the coefficients at `positions`. In a fit by
    group, `groups` (n,) say whose coefficients each row takes; numbers past the fit's own are new groups.
    `offset`, (n,) or 0, is added to each row's value, and NaN there makes all its answers NaN. A multilevel
    posterior adds the `effects` of the groupings with these numbers.
    """

    parts: Sequence[NDArray[Any]]
    positions: Integers
    intercept: bool
    factors: FactorFeatures | None = None
    groups: Integers | None = None
    offset: Any = 0.0
    effects: Mapping[int, EffectFeatures] = field(default_factory=dict)

    @classmethod
    def of_matrix(cls, weights: Floats, groups: Integers | None = None, offset: Any = 0.0) -> Self:
        """Return the combinations whose `weights` (n, p) are written out."""
        return cls([weights], np.arange(weights.shape[1]), False, None, groups, offset)

    @classmethod
    def of_coefficients(cls, chosen: Integers) -> Self:
        """Return a row for each of the coefficients at the positions `chosen`."""
        factors = FactorFeatures(np.arange(len(chosen)), chosen[:, None], (), np.zeros(1, np.intp))
        return cls([np.empty((len(chosen), 0))], np.zeros(0, np.intp), False, factors)

    def __len__(self) -> int:
        return len(self.parts[0])

    def matrix(self, width: int) -> Floats:
        """Return all the features as one dense array (n, p)."""
        if self.factors is None:
            dense = np.zeros((len(self), width))
        else:
            dense = self.factors.sparse(width + 1).toarray()[:, :width]
        dense[:, self.positions] = np.hstack(self.parts)
        if self.intercept:
            dense[:, 0] = 1
        return dense

    def dot(self, coefficients: Floats) -> Floats:
        """Return the rows' values (n, ...), for `coefficients` (p, ...) that they all share."""
        if coefficients.ndim == 2 and len(coefficients) <= _FEW_COEFFICIENTS < coefficients.shape[1]:
            # Over many draws the result is the large array, so it is written once.
            total = self.matrix(len(coefficients)) @ coefficients
        else:
            total = self.products(coefficients.reshape(len(coefficients), -1)).T
            total = total.reshape(len(self), *coefficients.shape[1:])
        if np.ndim(self.offset):
            total.T[...] += self.offset
        return total

    def products(self, directions: Floats) -> Floats:
        """Return the rows' products (k, n) with some `directions` (p, k), without the offset.

        The rows are the last axis, along which NumPy is quickest.
        """
        dense, products = directions[self.positions].T, np.empty((directions.shape[1], len(self)))
        table = np.vstack([directions, 0 * directions[:1]]) if self.factors else directions
        for span in spans(0, len(self), max(_CACHE_CELLS // max(*dense.shape, 1), 256)):
            block = np.matmul(dense, joined([part[span].T for part in self.parts]), out=products[:, span])
            if self.intercept:
                block += directions[0][:, None]
            if self.factors is not None:
                block += self.factors.times(table, span).T
        return products

    def take(self, rows: slice | Integers) -> "Features":
        """Return the features of some of the rows."""
        factors = self.factors and replace(
            self.factors,
            codes=self.factors.codes[rows],
            slopes=[slope[rows] for slope in self.factors.slopes],
        )
        groups = None if self.groups is None else self.groups[rows]
        parts, offset = [part[rows] for part in self.parts], rows_of(self.offset, rows)
        effects = {
            number: EffectFeatures(codes[rows], values[rows])
            for number, (codes, values) in self.effects.items()
        }
        return Features(parts, self.positions, self.intercept, factors, groups, offset, effects)

    def blank_row(self) -> "Features":
        """Return one row of the same form, whose answers are NaN."""
        factors = self.factors and replace(
            self.factors,
            codes=np.zeros(1, np.intp),
            positions=np.zeros((1, len(self.factors.sources)), np.intp),
            slopes=[np.zeros(1) for _ in self.factors.slopes],
        )
        parts = [np.zeros((1, part.shape[1])) for part in self.parts]
        groups = None if self.groups is None else np.full(1, POPULATION)
        effects = {
            number: EffectFeatures(np.full(1, POPULATION), np.zeros((1, values.shape[1])))
            for number, (_, values) in self.effects.items()
        }
        return Features(parts, self.positions, self.intercept, factors, groups, np.full(1, np.nan), effects)


def end_to_end(runs: Sequence[Features]) -> Features:
    """Return the rows of several features of one model, in arrays of their own."""
    first, factors = runs[0], None
    if first.factors:
        tables = [run.factors for run in runs if run.factors]
        starts = np.cumsum([0, *(len(table.positions) for table in tables)])
        factors = FactorFeatures(
            np.concatenate([table.codes + start for table, start in zip(tables, starts, strict=False)]),
            np.concatenate([table.positions for table in tables]),
            [np.concatenate(slopes) for slopes in zip(*(table.slopes for table in tables), strict=True)],
            first.factors.sources,
        )
    parts = [np.concatenate(parts) for parts in zip(*(run.parts for run in runs), strict=True)]
    groups = [run.groups for run in runs if run.groups is not None]
    offset = np.concatenate([np.broadcast_to(run.offset, len(run)) for run in runs])
    effects = {
        number: EffectFeatures(*map(np.concatenate, zip(*(run.effects[number] for run in runs), strict=True)))
        for number in first.effects
    }
    all_groups = np.concatenate(groups) if groups else None
    return Features(parts, first.positions, first.intercept, factors, all_groups, offset, effects)
