"""A prior and the statistics as the compiled sampler takes them: plain arrays, in standard units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from conjugant.linalg import invert_upper, squared_norms
from conjugant.normal.statistics import Patterns
from conjugant.priors.normal import Beliefs
from conjugant.support.arrays import Floats

# Lets a column be an exact sum of others. It must also outweigh the rounding in n rows' cross-products.
_LEAST_RIDGE = 1e-8
_LEAST_RIDGE_A_ROW = 1e-13


class HolePatterns(NamedTuple):
    """The patterns that have holes.

    `rows` (R, p + 1) are their factors of [values, 1]. `layout` (K, 3) gives each one's number of rows, of
    missing columns, and of rows of Bartlett's factor. `missing` lists the missing columns, pattern after
    pattern. `fixed` (p + 1, p + 1) is the cross-products of all observed cells, complete rows included.
    """

    rows: Floats
    layout: NDArray[np.uintp]
    missing: NDArray[np.uintp]
    fixed: Floats


class GibbsPrior(NamedTuple):
    """The prior, and the `row_count`.

    The mean is `conjugate`, with `weight` rows' worth at `mean`; or known; or else normal about `mean` with
    `mean_precision`. The covariance is known, or inverse Wishart with `scale` plus a diagonal ridge, which
    is learned where `least_ridge` is positive.
    """

    row_count: float
    conjugate: bool
    known_mean: bool
    known_covariance: bool
    mean: Floats
    weight: float
    mean_precision: Floats
    scale: Floats
    least_ridge: float


class GibbsState(NamedTuple):
    """Where a chain is: `mean` (p,), the covariance's lower `factor` and inverse (p, p), the `ridge` (p,)."""

    mean: Floats
    factor: Floats
    precision: Floats
    ridge: Floats

    @classmethod
    def at(cls, mean: Floats, factor: Floats, ridge: float) -> Self:
        """Return a new state, from the covariance's upper triangular factor."""
        inverse = invert_upper(factor)
        return cls(mean.copy(), factor.T.copy(), inverse @ inverse.T, np.full(len(mean), ridge))


@dataclass(frozen=True, eq=False)
class GibbsProblem:
    """Values are `centre + unit · standard value`. `beliefs` are in standard units.

    `counts` (K,) are the rows in each pattern of `holes`.
    """

    holes: HolePatterns
    counts: Floats
    count: int
    beliefs: Beliefs
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, beliefs: Beliefs, patterns: Patterns) -> Self:
        """Return the problem with each column standardised by its observed cells, or else by the prior."""
        seen = patterns.observed.any(axis=0)
        centre = np.where(seen, patterns.means, beliefs.mean)
        unit = np.where(patterns.sds > 0, patterns.sds, np.sqrt(squared_norms(beliefs.factor.T)))
        rows = np.roll(patterns.about(centre - patterns.origin), -1, axis=1) / np.append(unit, 1.0)
        lacking = (~patterns.observed).sum(axis=1)
        # A row with no observed cell says nothing, and would only slow the chains.
        useful = lacking < patterns.width
        partial = useful & (lacking > 0)
        known = rows[np.repeat(useful, patterns.heights)]
        extra = np.minimum(patterns.counts - patterns.heights, lacking)
        holes = HolePatterns(
            np.ascontiguousarray(rows[np.repeat(partial, patterns.heights)]),
            np.column_stack([patterns.heights, lacking, extra])[partial].astype(np.uintp, order="C"),
            np.nonzero(~patterns.observed[partial])[1].astype(np.uintp),
            known.T @ known,
        )
        counts, count = patterns.counts[partial].astype(float), int(patterns.counts[useful].sum())
        return cls(holes, counts, count, beliefs.in_units(centre, unit), centre, unit)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.unit)

    @cached_property
    def rules(self) -> GibbsPrior:
        """The prior for the compiled sweep."""
        beliefs, mean_precision = self.beliefs, np.zeros((self.width, self.width))
        if beliefs.mean_factor is not None:
            inverse = invert_upper(beliefs.mean_factor)
            mean_precision = inverse @ inverse.T
        return GibbsPrior(
            row_count=float(self.count),
            conjugate=beliefs.mean_factor is None and not beliefs.known_mean,
            known_mean=beliefs.known_mean,
            known_covariance=beliefs.known_covariance,
            mean=beliefs.mean,
            weight=0.0 if beliefs.known_mean else beliefs.weight,
            mean_precision=mean_precision,
            scale=beliefs.factor.T @ beliefs.factor,
            least_ridge=max(_LEAST_RIDGE, _LEAST_RIDGE_A_ROW * self.count) if beliefs.learns_ridge else 0.0,
        )

    @cached_property
    def normal_count(self) -> int:
        """The standard normals that a sweep uses: for the mean, the covariance, then the holes."""
        heights, lacking, extra = self.holes.layout.T
        return self.width * (self.width + 1) // 2 + int(((heights + extra) * lacking).sum())

    @cached_property
    def dfs(self) -> Floats:
        """The degrees of freedom of a sweep's chi-squares: for the covariance, the ridge, then the holes."""
        heights, _, extra = self.holes.layout.astype(np.intp).T
        df = self.width if self.beliefs.known_covariance else self.beliefs.df + self.count
        steps = np.arange(extra.sum()) - np.repeat(np.cumsum(extra) - extra, extra)
        removed = np.repeat(self.counts - heights, extra) - steps
        return np.concatenate(
            [df - np.arange(self.width)[::-1], np.full(self.width, self.width + 2.0), removed]
        )

    @cached_property
    def work(self) -> float:
        """The cost of a sweep, in units of very roughly a nanosecond. It depends on no clock."""
        heights, lacking, extra = self.holes.layout.astype(float).T
        cells = ((heights + extra) * lacking * (lacking + self.width + 20)).sum()
        return float(1000 + cells + (lacking**3).sum() / 4 + 30 * self.width**2 + self.width**3 / 4)
