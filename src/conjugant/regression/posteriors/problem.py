"""A regression's statistics as a least-squares problem, in coordinates that keep its digits."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np

from conjugant.linalg import stack_factors
from conjugant.regression.statistics import RowCounts, Statistics
from conjugant.regression.terms import Layout
from conjugant.statistics import Moments
from conjugant.statistics.groups import all_groups
from conjugant.statistics.levels import LevelMoments
from conjugant.support.arrays import EPSILON, Booleans, Floats


@dataclass(frozen=True)
class Centering:
    """Coordinates in which features and response are less `origin` (..., p + 1), which is near their means.

    That keeps the digits when x is a Unix time. It needs a model that can absorb the shift: `constant`
    (p,) is the combination of features that is 1 in every row. With none, both arrays are zero.
    """

    origin: Floats
    constant: Floats

    def shift(self, rows: Floats) -> Floats:
        """Return rows (m, p + 1) of [features, response], or equations like them, in these coordinates."""
        return rows - (rows[:, :-1] @ self.constant)[:, None] * self.origin[..., None, :]

    def unshift(self, directions: Floats) -> Floats:
        """Return columns (..., p, k) in the user's coordinates: coefficients, then changes to them."""
        unshifted = self._absorbed(directions)
        unshifted += directions
        return unshifted

    def unshift_changes(self, changes: Floats) -> Floats:
        """Return changes (p, k) to the coefficients in the user's coordinates."""
        return self.unshift(np.pad(changes, [(0, 0), (1, 0)]))[:, 1:]

    def shift_coefficients(self, directions: Floats) -> Floats:
        """Return the columns that `unshift` turns into these."""
        return directions - self._absorbed(directions)

    def _absorbed(self, directions: Floats) -> Floats:
        moved: Floats = -np.einsum("...p,...pk->...k", self.origin[..., :-1], directions)[..., None, :]
        moved[..., 0, 0] += self.origin[..., -1]
        return self.constant[:, None] * moved


@dataclass(frozen=True)
class Problem:
    """The `moments` of [the layout's border without the intercept, response]. Leading axes are groups.

    `rounding` (..., border) bounds each feature's error.
    """

    layout: Layout
    intercept: bool
    moments: Moments
    rounding: Floats
    counts: RowCounts

    @staticmethod
    def of(layout: Layout, statistics: Statistics) -> "Problem":
        """Return the problem of a layout's coefficients."""
        matrix, parents = layout.selection(statistics.cells)
        moments = statistics.moments if matrix is None else statistics.moments.combine(matrix)
        rounding = statistics.moments.rounding()[..., parents]
        parts = layout, layout.design.intercept, moments, rounding, statistics.counts
        if statistics.large is None or layout.large is None:
            return Problem(*parts)
        (factor,), given = layout.large.block.factors, statistics.large.moments
        given = given if matrix is None else given.combine(matrix)
        # A level that the formula lists may have no rows.
        places, count = layout.codes_of(factor, statistics.large.labels), len(layout.levels[factor])
        weights, offsets = np.zeros(count), np.zeros((count, moments.width))
        weights[places], offsets[places] = given.weights, given.offsets
        return AbsorbedProblem(*parts, replace(given, weights=weights, offsets=offsets))

    @property
    def count(self) -> Any:
        """What the rows count for (...)."""
        return np.asarray(self.counts.count, float)

    @cached_property
    def centering(self) -> Centering:
        """The coordinates of `rows`."""
        origin, constant = self.moments.origin, self.layout.constant
        if self.intercept:
            return Centering(np.concatenate([np.zeros((*origin.shape[:-1], 1)), origin], axis=-1), constant)
        if not constant.any() and origin.ndim == 1:
            # A design matrix may bring its own column of ones.
            ones = (self.moments.spread[:-1] == 0) & (self.moments.mean[:-1] == 1)
            constant = 1.0 * (ones & (np.cumsum(ones) == 1))
        return Centering(np.where(np.append(constant == 0, True) & constant.any(), origin, 0.0), constant)

    @cached_property
    def rows(self) -> Floats:
        """The triangular factor (..., r, border + 1) of the centred [features, response]."""
        root = self.moments.root()
        if self.intercept:
            return root
        unshifted = self.moments.origin - self.centering.origin
        return stack_factors(root[..., 1:] + root[..., :1] * unshifted[..., None, :])

    @property
    def log_normaliser(self) -> Floats:
        """The part of the rows' log likelihood that involves no unknown."""
        return np.asarray((self.counts.log_precision - self.count * np.log(2 * np.pi)) / 2)

    def is_perfect(self, coefficients: Floats, residual: Floats) -> Booleans:
        """Return whether a fit's `residual` norm is no more than the arithmetic could leave of none."""
        spread, slopes = self.moments.spread, np.abs(coefficients[..., self.intercept :])
        size = np.sqrt(self.moments.weight) * np.abs(self.moments.mean[..., -1])
        terms = (slopes * spread[..., :-1]).sum(axis=-1)
        return np.asarray(residual <= EPSILON * (2 * size + 256 * spread[..., -1] + 8 * terms))

    def of_group(self, group: int) -> Self:
        """Return the problem of the group at this position."""
        moments, counts = self.moments.map(itemgetter(group)), self.counts.map(itemgetter(group))
        return replace(self, moments=moments, rounding=self.rounding[group], counts=counts)

    def together(self) -> Self:
        """Return the problem of all the groups' rows as one."""
        moments, rounding = all_groups(self.moments), np.linalg.norm(self.rounding, axis=0)
        return replace(self, moments=moments, rounding=rounding, counts=self.counts.map(np.sum))

    def with_rows(self, moments: Moments, count: float) -> Self:
        """Return the problem of `count` other rows, whose `moments` are of these features and response."""
        rounding = moments.rounding()[int(not self.intercept) : -1]
        return replace(self, moments=moments, rounding=rounding, counts=RowCounts.of(count))


@dataclass(frozen=True)
class AbsorbedProblem(Problem):
    """A problem with a large factor, whose `levels` are in the layout's order.

    Under a flat prior a level's coefficient fits its mean exactly, whatever the others are. So the border
    learns only from the rows less their levels' means, and from the mean of a reference level.
    """

    levels: LevelMoments

    @cached_property
    def centering(self) -> Centering:
        origin, constant = np.zeros(self.layout.width + 1), self.layout.constant
        origin[[*self.layout.border[int(self.intercept) :], -1]] = self.levels.origin
        return Centering(np.where(np.append(constant == 0, True), origin, 0.0), constant)

    @cached_property
    def means(self) -> Floats:
        """Each level's mean (L, border + 1) of the centred [features, response]."""
        means = np.ones((len(self.levels.weights), len(self.layout.border) + 1))
        origin = self.centering.origin[[*self.layout.border[int(self.intercept) :], -1]]
        np.add(self.levels.offsets, self.levels.origin - origin, out=means[:, int(self.intercept) :])
        return means

    @property
    def references(self) -> int:
        """The number of first levels that have no coefficient: 1 or 0."""
        return len(self.levels.weights) - (self.layout.width - len(self.layout.border))

    @cached_property
    def rows(self) -> Floats:
        references = slice(self.references)
        means = np.sqrt(self.levels.weights[references, None]) * self.means[references]
        return stack_factors(means, np.pad(self.levels.within, [(0, 1), (int(self.intercept), 0)]))
