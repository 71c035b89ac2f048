"""The normal's Gibbs chain, and how long it is run."""

import math

import numpy as np

from conjugant.errors import DataError
from conjugant.mcmc import ChainDraws, Run, Sampling, run_chains
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.normal.posteriors.gibbs.problem import GibbsProblem, GibbsState
from conjugant.normal.posteriors.gibbs.start import starting_states
from conjugant.support import limits
from conjugant.support.parallel import spans

# Amounts of `GibbsProblem.work`: a chain's first run, and the gap between the draws of a short run.
_FIRST_WORK, _SHORT_WORK = 2e8, 1e7
_DEFAULT_CELLS = 20_000_000
# Random numbers are drawn a cache's worth at a time.
_NOISE_CELLS = 2**16


class NormalChain:
    """One chain of the mean and the covariance, in standard units."""

    def __init__(self, problem: GibbsProblem, state: GibbsState, generator: np.random.Generator) -> None:
        self._problem, self._state, self._generator = problem, state, generator

    def advance(self, count: int, spacing: int) -> ChainDraws:
        """Return draws of the `mean` (count, p) and the covariance's upper `factor` (count, p, p)."""
        from conjugant.normal.posteriors.gibbs.compiled import sweep

        problem, state, generator = self._problem, self._state, self._generator
        means, factors = np.empty((count, problem.width)), np.zeros((count, problem.width, problem.width))
        at_once = _NOISE_CELLS // problem.normal_count + 1
        # Where even one draw's sweeps need more noise than that, each sweep overwrites the last.
        repeats, run = (1, spacing) if spacing <= at_once else (spacing, 1)
        for span in spans(0, count, at_once // spacing or 1):
            sweeps = (span.stop - span.start) * run
            for _ in range(repeats):
                normals = generator.standard_normal((sweeps, problem.normal_count))
                squares = generator.chisquare(problem.dfs, (sweeps, len(problem.dfs)))
                sweep(problem.holes, problem.rules, state, normals, squares, means[span], factors[span])
        if not all(np.isfinite(array).all() for array in state):
            raise DataError(
                "The sampler met a covariance too near singular to work with. Either some columns are almost "
                "combinations of others, or the prior is far from the data's scale. Try Shrinkage()."
            )
        return {"mean": means, "factor": factors}


def sample(problem: GibbsProblem, sampling: Sampling) -> Run:
    """Draw from the posterior in standard units, watching the means, sds and correlations, in that order."""
    length = sampling.draws or _default_length(problem, sampling.chains)
    total = sampling.chains * length
    cells = total * problem.width * (problem.width + 1)
    advice = (
        f"Each draw holds a covariance matrix, so {total:,} of them allow about "
        f"{math.isqrt(limits.DRAW_CELLS // total):,} columns. Use fewer columns, draws or chains; or, for "
        "complete rows, a prior with a closed form: Reference() or NormalInverseWishart."
    )
    limits.enforce(cells, limits.DRAW_CELLS, "The size of the draws", advice)
    states = starting_states(problem, sampling.chains)
    return run_chains(
        lambda number, generator: NormalChain(problem, states[number], generator),
        lambda draws: NormalDraws(**draws).quantities(),
        sampling,
        sweep_seconds=problem.work / 1e9,
        warm_up=[min(max(length // 5, 100), 500, length)],
        first_draws=total,
        most_draws=total,
        most_seconds=15,
    )


def short_run(problem: GibbsProblem, count: int, generator: np.random.Generator) -> NormalDraws:
    """Return `count` draws in the user's units, from one undiagnosed chain that starts at the mode."""
    spacing = int(np.clip(_SHORT_WORK / problem.work, 2, 25))
    stream = np.random.Generator(np.random.SFC64(int(generator.integers(2**63))))
    draws = NormalChain(problem, starting_states(problem, 1)[0], stream).advance(count, spacing)
    return NormalDraws(problem.centre + problem.unit * draws["mean"], problem.unit * draws["factor"])


def _default_length(problem: GibbsProblem, chains: int) -> int:
    """Return the draws a chain: 10,000 in all if sweeps are cheap, 4,000 if not, and fewer if wide."""
    total = min(
        max(4 * _FIRST_WORK / problem.work, 4000), 10_000, max(_DEFAULT_CELLS / problem.width**2, 1000)
    )
    return max(100 * round(total / chains / 100), 100)
