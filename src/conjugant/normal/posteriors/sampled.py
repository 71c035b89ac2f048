"""A posterior that is known through the draws of the Gibbs sampler."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from conjugant.distributions import Distribution, MultivariateT
from conjugant.distributions.simulated import SimulatedArray
from conjugant.linalg import squared_norms, triangular_factor
from conjugant.mcmc import Convergence, Diagnostics, Sampling
from conjugant.normal.posteriors.base import NormalPosterior
from conjugant.normal.posteriors.draws import NormalDraws, quantity_names
from conjugant.normal.posteriors.gibbs.problem import GibbsProblem
from conjugant.normal.posteriors.gibbs.sampler import sample
from conjugant.normal.statistics import Patterns
from conjugant.priors import Shrinkage
from conjugant.priors.normal import Beliefs, beliefs_of
from conjugant.statistics import Rows, reduce_rows
from conjugant.support.arrays import Floats, Integers, read_only

# A predictive mixture takes draws, within limits, to put its mean within about this many of its sds.
_ACCURACY = 0.005
_FEWEST_DRAWS, _MIXTURE_CELLS = 48, 100_000


class GibbsPosterior(NormalPosterior):
    """`draws` has `mean` (chains, n, p), `factor` and `covariance` (chains, n, p, p), in the user's units.

    `diagnostics` are of `draws.quantities()`. A draw was kept every `spacing` sweeps, and `sweeps` counts
    those of all chains, warm-up included.
    """

    def __init__(self, beliefs: Beliefs, patterns: Patterns, sampling: Sampling) -> None:
        width = patterns.width
        self.varying = patterns.sds > 0 if beliefs.learns_ridge else np.ones(width, bool)
        self.unidentified = patterns.apart & self.varying & self.varying[:, None] & beliefs.learns_ridge
        kept = np.flatnonzero(self.varying)
        # Only Huang and Wand's prior sets constant columns aside, and it depends on how many are left.
        kept_beliefs = beliefs if len(kept) == width else beliefs_of(Shrinkage(), [""] * len(kept))
        problem = GibbsProblem.of(kept_beliefs, patterns.select(kept))
        run = sample(problem, sampling)
        means, factors = NormalDraws(**run.draws)
        self._sampling, self.chains, self.length = sampling, sampling.chains, run.length
        self.converged, self.spacing, self.sweeps = run.converged, run.spacing, run.sweeps
        # For a usual row, draws differ by about √(p / n) predictive sds, so a large fit needs few of them.
        self._disagreement = len(kept) / max(int(patterns.together[np.ix_(kept, kept)].min()), 1)

        # A mean that never moves is given as it is, to the last digit.
        fixed = beliefs.mean if beliefs.known_mean else patterns.origin
        self.mean = fixed.copy()
        self.draws = NormalDraws(
            np.tile(fixed, (self.chains, self.length, 1)), np.multiply(factors, problem.unit, out=factors)
        )
        if not beliefs.known_mean:
            self.mean[kept] = problem.centre + problem.unit * means.mean(axis=(0, 1))
            self.draws.mean[..., kept] = problem.centre + problem.unit * means
        if len(kept) < width:
            self.draws = self.draws._replace(factor=np.zeros((self.chains, self.length, width, width)))
            self.draws.factor[..., kept[:, None], kept] = factors
        for array in (self.mean, *self.draws):
            read_only(array)

        first, second = np.triu_indices(width, 1)
        present = np.concatenate([self.varying, self.varying, self.varying[first] & self.varying[second]])
        table = np.tile([[1.0], [self.size], [0.0]], len(present))
        table[:, present] = run.diagnostics
        table[2, np.concatenate([kept, width + kept])] *= np.tile(problem.unit, 2)
        self.diagnostics = Diagnostics(*table)

    @property
    def size(self) -> int:
        """The number of draws in all chains."""
        return int(self.chains * self.length)

    def convergence(self, columns: Sequence[str]) -> Convergence:
        """Return the verdict on the chains, for columns of these names."""
        (rhat, ess, _), worst = self.diagnostics, None
        if not self.converged:
            names = quantity_names(columns)
            worst = names[rhat.argmax()], names[ess.argmin()]
        return Convergence(
            self._sampling, self.length, self.spacing, self.converged, rhat.max(), ess.min(), worst
        )

    @cached_property
    def quantities(self) -> Floats:
        """The means, the sds, then each pair's correlation (k, chains, n)."""
        return self.draws.quantities()

    @cached_property
    def _sds(self) -> Floats:
        return np.sqrt(squared_norms(self.draws.flat().factor.mT))

    def means(self) -> Distribution:
        return SimulatedArray(self.draws.flat().mean)

    def sds(self) -> Distribution:
        return SimulatedArray(self._sds)

    def correlations(self, first: Integers, second: Integers) -> Distribution:
        width = len(self.mean)
        places = 2 * width + first * (2 * width - first - 3) // 2 + second - 1
        draws = self.quantities.reshape(-1, self.size).T.take(places, axis=1)
        np.copyto(draws, np.nan, where=~self.has_correlation[first, second])
        return SimulatedArray(draws)

    @property
    def cov(self) -> Floats:
        gaps = self.draws.flat().mean - self.mean
        return gaps.T @ gaps / (self.size - 1)

    def covariance(self) -> Floats:
        matrix = np.zeros((len(self.mean),) * 2)
        matrix[np.ix_(self.varying, self.varying)] = self.typical_factor.T @ self.typical_factor
        return np.where(self.unidentified, np.nan, matrix)

    @cached_property
    def typical_factor(self) -> Floats:
        rows = self.varying_part(self.draws.factor.reshape(-1, len(self.mean)))
        root = reduce_rows(Rows([rows], origin=np.zeros(rows.shape[1]))).root()
        return np.asarray(triangular_factor(root[:, 1:]) / np.sqrt(self.size))

    @property
    def filling_error(self) -> float:
        """Roughly the Monte Carlo error of a usual hole's predictive mean, in units of its predictive sd."""
        return float(np.sqrt(self._disagreement / self.diagnostics.ess.min()))

    def mixtures(self) -> Iterator[tuple[NormalDraws, float]]:
        width = self.varying.sum()
        most = min(int(np.clip(_MIXTURE_CELLS / width**2, 1000, 4000)), self.size)
        if (few := max(int(self._disagreement / _ACCURACY**2), _FEWEST_DRAWS)) < most:
            yield self.spaced(few), np.inf
        yield self.spaced(most), np.inf

    @cached_property
    def column_dfs(self) -> Floats:
        """For each varying column, the df of the inverse chi-square that its variance is most like."""
        logarithms = 2 * np.log(self._sds[:, self.varying])
        return np.asarray(
            np.maximum(1 + 2 / np.maximum((logarithms - logarithms[0]).var(axis=0), 1e-12), 2.5)
        )

    @cached_property
    def predictive(self) -> MultivariateT:
        """The t with the covariance, and about the tails, of the mixture of normals that a new row is."""
        gaps = (self.draws.flat().mean - self.mean)[:, self.varying] / np.sqrt(self.size)
        df = float(1 / (1 / self.column_dfs).mean())
        root = np.vstack([self.typical_factor, gaps]) * np.sqrt(1 - 2 / df)
        return MultivariateT.from_factor(self.mean[self.varying], root, df)

    def spaced(self, n: int) -> NormalDraws:
        """Return up to `n` draws of the varying columns, evenly along the chains: always the same ones."""
        chosen = np.unique(np.linspace(0, self.size - 1, n).astype(np.intp))
        return self.draws.flat().take(chosen).select(np.flatnonzero(self.varying))

    def draw(self, n: int, generator: np.random.Generator, columns: Integers) -> NormalDraws:
        """Return draws that lie evenly along the chains, and so far apart, in random order."""
        positions = (np.arange(n) + generator.random()) * self.size / max(n, 1)
        return self.draws.flat().take(generator.permutation(positions.astype(np.intp))).select(columns)

    def __repr__(self) -> str:
        return f"<Posterior of {len(self.mean)} columns: {self.chains} chains of {self.length:,} draws>"
