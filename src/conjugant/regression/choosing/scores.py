"""What a g-prior makes of a model, from just its number of columns k and its unexplained share 1 - R².

Where g has a prior, the integral over it is tabulated once, and every model reads the table.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.parallel import in_threads
from conjugant.priors import GPrior
from conjugant.regression.mixture.lattice import DEPTH, WIDEST_STEP
from conjugant.regression.mixture.solve import GFamily, log_density_of_g

# Below this the share is rounding error, since it comes from a difference of correlations.
LEAST_SHARE = 1e-14
_KNOT_SPACING = 0.06


class Table(NamedTuple):
    """The log Bayes factor against the flat model, as the compiled loops read it.

    With a fixed `g` it is a formula, and `spacing` is log(1 + g). With `g` zero it is
    (df - k)·u/2 plus `values[k]` interpolated at
    log(1 + df·u) / `spacing` + 1, where u = -log(share). A share is at least `least`.
    """

    df: float
    g: float
    least: float
    spacing: float
    values: Floats


@dataclass(frozen=True)
class Scores:
    """For models of up to `most_columns` on `count` rows, of which the flat terms leave `df`."""

    prior: GFamily
    count: float
    df: float
    most_columns: int
    least_share: float

    @cached_property
    def _spacing(self) -> float:
        return _KNOT_SPACING / max(1.0, (self.most_columns / 20) ** 0.25)

    @cached_property
    def _knots(self) -> Floats:
        """u at each knot, with one more at each end than the shares need."""
        last = np.log1p(-self.df * np.log(max(self.least_share, LEAST_SHARE)))
        return np.asarray(np.expm1(self._spacing * np.arange(-1, last / self._spacing + 3)) / self.df)

    def _integrals(self, powers: tuple[int, ...]) -> Floats:
        """log ∫ prior · Bayes factor · (1 + g)^-power dg, less the linear part: (powers, k + 1, knots)."""
        prior, knots = self.prior, self._knots
        assert not isinstance(prior, GPrior)
        # A model with k columns has a peak about √(2/k) wide.
        step = min(WIDEST_STEP * 1.4, 0.8 * np.sqrt(2 / (self.most_columns + 1)))
        nodes = np.arange(-DEPTH / 2, np.log(self.count) + knots[-1] + DEPTH / 2, step)
        log_prior = log_density_of_g(prior, self.count, nodes)
        nodes, log_prior = (
            each[(log_prior > -2 * self.most_columns - 100) | (nodes > 0) & (log_prior > -1e4)]
            for each in (nodes, log_prior)
        )
        inflation = np.logaddexp(0, nodes)
        fit = log_prior + self.df / 2 * (inflation - np.logaddexp(0, nodes - knots[:, None]) - knots[:, None])
        factors = np.exp(-np.outer(inflation, powers))

        def row(columns: int) -> Floats:
            logs = fit - columns / 2 * inflation
            top = logs.max(axis=1)
            logs -= top[:, None]
            return np.asarray(np.log(np.exp(logs, out=logs) @ factors * step).T + top + columns / 2 * knots)

        return np.stack(in_threads(row, range(self.most_columns + 1)), axis=1)

    @cached_property
    def table(self) -> Table:
        """The log Bayes factors."""
        least = max(self.least_share, LEAST_SHARE)
        if isinstance(self.prior, GPrior):
            g = self.prior.g or self.count
            return Table(self.df, g, least, float(np.log1p(g)), np.zeros((1, 1)))
        return Table(self.df, 0.0, least, self._spacing, np.ascontiguousarray(self._integrals((0,))[0]))

    def retained(self, columns: Integers, shares: Floats) -> tuple[Floats, Floats]:
        """For each model, the posterior means of 1/(1 + g) and of its square."""
        if self.table.g:
            first = np.full(len(shares), 1 / (1 + self.table.g))
            return first, first**2
        from conjugant.regression.choosing.compiled import interpolate_all

        first, second = (
            np.exp(interpolate_all(self.table._replace(values=each), columns, shares))
            for each in self._moments
        )
        return first, second

    @cached_property
    def _moments(self) -> Floats:
        integrals = self._integrals((0, 1, 2))
        return np.ascontiguousarray(integrals[1:] - integrals[0])
