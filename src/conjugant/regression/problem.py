"""A regression's statistics as a least-squares problem, in coordinates that keep its digits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from conjugant.linalg import stack_factors
from conjugant.regression.forgetting import residual_size
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Layout
from conjugant.statistics import Moments
from conjugant.support.arrays import EPSILON, Booleans, Floats

# Rounding can leave this much to a fit that has a coefficient for each of its discounted rows.
_ROUNDING_DF = 1e-6


@dataclass(frozen=True)
class Frame:
    """Coordinates in which features and response are less `origin` (..., p + 1), which is near their means.

    That keeps the digits when x is a Unix time. It needs a model that can absorb the shift: `constant`
    (p,) is the combination of features that is 1 in every row. With none, both arrays are zero.
    """

    origin: Floats
    constant: Floats

    def shift(self, rows: Floats) -> Floats:
        """Rows (m, p + 1) of [features, response], or equations like them, in these coordinates."""
        return rows - (rows[:, :-1] @ self.constant)[:, None] * self.origin[..., None, :]

    def unshift(self, directions: Floats) -> Floats:
        """Columns (..., p, k) back in the user's coordinates: coefficients, then changes to them."""
        return directions + self._absorbed(directions)

    def shift_coefficients(self, directions: Floats) -> Floats:
        """The inverse of `unshift`."""
        return directions - self._absorbed(directions)

    def _absorbed(self, directions: Floats) -> Floats:
        moved = -(self.origin[..., None, :-1] @ directions)
        moved[..., 0, 0] += self.origin[..., -1]
        return self.constant[:, None] * moved


@dataclass(frozen=True)
class Problem:
    """Leading axes are groups. `moments` are of [features without the intercept, response].

    `rounding` (..., p) bounds each feature's error. `count` and `log_precision` (...) and `powers`
    (..., 2) are as in `Statistics`.
    """

    names: Sequence[str]
    intercept: bool
    moments: Moments
    rounding: Floats
    count: Floats
    log_precision: Floats
    layout: Layout
    powers: Floats | None

    @classmethod
    def of(cls, layout: Layout, statistics: Statistics) -> "Problem":
        """The problem of a layout's coefficients."""
        moments, parents = layout.select(statistics.moments)
        rounding = statistics.moments.rounding()[..., parents]
        counts = np.asarray(statistics.count, float), np.asarray(statistics.log_precision, float)
        return cls(
            layout.names, layout.design.intercept, moments, rounding, *counts, layout, statistics.powers
        )

    @cached_property
    def frame(self) -> Frame:
        """The coordinates of `rows`."""
        origin, constant = self.moments.origin, self.layout.constant
        if self.intercept:
            return Frame(np.concatenate([np.zeros((*origin.shape[:-1], 1)), origin], axis=-1), constant)
        if not constant.any() and origin.ndim == 1:
            # A design matrix may bring its own column of ones.
            ones = (self.moments.spread[:-1] == 0) & (self.moments.mean[:-1] == 1)
            constant = 1.0 * (ones & (np.cumsum(ones) == 1))
        return Frame(origin * np.append(constant == 0, True) * constant.any(), constant)

    @property
    def log_normaliser(self) -> Floats:
        """The part of the rows' log likelihood that involves no unknown."""
        return np.asarray((self.log_precision - self.count * np.log(2 * np.pi)) / 2)

    def residual_size(self, rank: Any) -> tuple[Floats, Floats]:
        """Return what `rank` coefficients leave of the rows' weight (...), and its degrees of freedom.

        The residual sum of squares over the first estimates σ². They differ only after forgetting.
        """
        if self.powers is None:
            spare = np.maximum(self.count - rank, 0)
            return spare, spare
        with np.errstate(all="ignore"):
            weight, df = residual_size(self.count, self.powers[..., 0], self.powers[..., 1], rank)
        left = (weight > 0) & (df > _ROUNDING_DF)
        return np.where(left, weight, 0.0), np.where(left, df, 0.0)

    def with_rows(self, moments: Moments, count: float) -> "Problem":
        """The same coefficients on `count` other rows, whose `moments` are of these features and response."""
        rounding = moments.rounding()[not self.intercept : -1]
        return replace(self, moments=moments, rounding=rounding, count=np.array(count, float))

    def is_perfect(self, coefficients: Floats, residual: Floats) -> Booleans:
        """Whether a fit's `residual` norm is no more than the arithmetic could leave of a perfect one."""
        spread, slopes = self.moments.spread, np.abs(coefficients[..., self.intercept :])
        size = np.sqrt(self.moments.weight) * np.abs(self.moments.mean[..., -1])
        terms = (slopes * spread[..., :-1]).sum(axis=-1)
        return np.asarray(residual <= EPSILON * (2 * size + 256 * spread[..., -1] + 8 * terms))

    @cached_property
    def rows(self) -> Floats:
        """The triangular factor (..., r, p + 1) of [features, response] in the frame."""
        root = self.moments.root()
        if self.intercept:
            return root
        unshifted = self.moments.origin - self.frame.origin
        return stack_factors(root[..., 1:] + root[..., :1] * unshifted[..., None, :])
