"""What a g-prior makes of a model, from just its number of columns k and its unexplained share 1 - R².

Where g has a prior, the integral over it is tabulated once, and every model reads the table.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugant.priors.learned import GFamily
from conjugant.regression.posteriors.mixture.lattice import DEPTH, WIDEST_STEP
from conjugant.regression.selection.candidates import CandidateTerms
from conjugant.support.arrays import Floats, Integers

# Below this the share is rounding error, since it comes from a difference of correlations.
LEAST_SHARE = 1e-14
_KNOT_SPACING = 0.06
# From the values at -1, 0, 1 and 2 to the coefficients of the cubic through them, the highest first.
_TO_CUBIC = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-2, -3, 6, -1], [0, 6, 0, 0]]) / 6


class ScoreTable(NamedTuple):
    """The log Bayes factor against the flat model.

    With a fixed `g` it is a formula. With `g` zero it is (df - k)·u/2 plus a piecewise cubic in
    log(1 + df·u) / `spacing`, where u = -log(share). `cubics[0]` (4, k + 1, blocks) holds those, and the
    other two give the logarithms of the means of 1/(1 + g) and of its square. A share is at least `least`.
    """

    df: float
    g: float
    least: float
    spacing: float
    cubics: Floats


class ShrinkageMeans(NamedTuple):
    """With s = g/(1 + g), each model's posterior means of s, s², the noise variance, and s times that."""

    mean: Floats
    square: Floats
    noise: Floats
    spread: Floats


@dataclass(frozen=True)
class Scores:
    """The Bayes factors and shrinkage of the models in a `space`, under a `prior` and on `count` rows."""

    prior: GFamily
    count: float
    space: CandidateTerms

    @cached_property
    def table(self) -> ScoreTable:
        """All that a log Bayes factor takes."""
        df, least = self.space.df, max(self.space.least_share, LEAST_SHARE)
        if g := self.prior.fixed(self.count):
            return ScoreTable(df, g, least, 0.0, np.zeros((3, 4, 1, 1)))
        spacing = _KNOT_SPACING / max(1.0, (self.space.most_columns / 20) ** 0.25)
        # One knot more at each end than the shares need.
        knots = np.expm1(spacing * np.arange(-1, np.log1p(-df * np.log(least)) / spacing + 3)) / df
        logs = self._log_integrals(knots)
        logs[1:] -= logs[0]
        logs[0, 0] = 0
        windows = np.lib.stride_tricks.sliding_window_view(logs, 4, axis=-1)
        return ScoreTable(df, 0.0, least, spacing, np.einsum("cw,fkpw->fckp", _TO_CUBIC, windows, order="C"))

    def _log_integrals(self, knots: Floats) -> Floats:
        """Return log ∫ prior · Bayes factor · (1 + g)^-j dg for j = 0, 1, 2, less its linear part.

        Its shape is (3, k + 1, knots).
        """
        prior, df, most = self.prior, self.space.df, self.space.most_columns
        # A model with k columns has a peak about √(2/k) wide.
        step = min(WIDEST_STEP * 1.4, 0.8 * np.sqrt(2 / (most + 1)))
        nodes = np.arange(-DEPTH / 2, np.log(self.count) + knots[-1] + DEPTH / 2, step)
        log_prior = prior.log_density(nodes, self.count, most)
        matters = (log_prior > -2 * most - 100) | (nodes > 0) & (log_prior > -1e4)
        nodes, log_prior = nodes[matters], log_prior[matters]
        inflation = np.logaddexp(0, nodes)
        fit = log_prior + df / 2 * (inflation - np.logaddexp(0, nodes - knots[:, None]) - knots[:, None])
        # Eight sizes at a time share one exponential, since they differ by factors that a float can hold.
        sizes, result = self.space.sizes(), np.zeros((most + 12, len(knots)))
        factors = np.exp(-np.outer(np.arange(12) / 2, inflation))
        for first in np.unique(sizes // 8 * 8).tolist():
            logs = fit - first / 2 * inflation
            top = logs.max(axis=1)
            logs = np.exp(np.maximum(logs - top[:, None], -400))
            result[first : first + 12] = np.log(factors @ logs.T * step) + top
        # A further power of 1/(1 + g) is the same as two more columns.
        linear = np.arange(most + 1)[:, None] / 2 * knots
        return np.stack([result[2 * power : 2 * power + most + 1] + linear for power in range(3)])

    def _interpolated(self, cubics: Floats, columns: Integers, gains: Floats) -> Floats:
        """Return the values (..., n) of piecewise `cubics` (..., 4, k + 1, blocks), at u = `gains`."""
        along = np.log(1 + self.table.df * gains) / self.table.spacing
        blocks = along.astype(np.intp)
        along -= blocks
        blocks += columns * cubics.shape[-1]
        values, *lower = (
            coefficients.take(blocks, axis=-1, mode="clip")
            for coefficients in np.moveaxis(cubics.reshape(*cubics.shape[:-2], -1), -2, 0)
        )
        for coefficients in lower:
            values *= along
            values += coefficients
        return np.asarray(values)

    def log_bayes_factors(self, columns: Integers, shares: Floats) -> Floats:
        """Return each model's log Bayes factor, against the flat one."""
        df, g, least, _, cubics = self.table
        shares, half = np.clip(shares, least, 1), (df - columns) / 2
        if g:
            return np.asarray(half * np.log1p(g) - df / 2 * np.log(1 + g * shares))
        gains = -np.log(shares)
        return np.asarray(half * gains + self._interpolated(cubics[0], columns, gains))

    def shrinkage(self, columns: Integers, shares: Floats) -> ShrinkageMeans:
        """Return how far each model trusts its least-squares slopes."""
        df, g, least, _, cubics = self.table
        shares = np.clip(shares, least, 1)
        first, second = (
            np.outer([1 / (1 + g), 1 / (1 + g) ** 2], np.ones(len(shares)))
            if g
            else np.exp(self._interpolated(cubics[1:], columns, -np.log(shares)))
        )
        misfit = shares + first * (1 - shares)
        spread = misfit - first * shares - second * (1 - shares)
        return ShrinkageMeans(1 - first, 1 - 2 * first + second, misfit / (df - 2), spread / (df - 2))
