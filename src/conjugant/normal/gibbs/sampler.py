"""Run the chains, and run on until their diagnostics are good."""

from functools import partial
from typing import NamedTuple

import numpy as np

from conjugant.distributions.chains import Diagnostics, diagnose
from conjugant.distributions.sampling import MOST_SWEEPS, Sampling, has_converged
from conjugant.errors import DataError
from conjugant.normal.draws import Draws
from conjugant.normal.gibbs.problem import Problem, State
from conjugant.normal.gibbs.start import starting_states
from conjugant.support import limits
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

# Amounts of `Problem.work`: a chain's first run, its longest, and a turn between looks for Ctrl-C.
_FIRST_WORK, _MOST_WORK, _TURN_WORK = 2e8, 1.5e10, 6e7
# And the work between the draws of a short run.
_SHORT_WORK = 1e7
_DEFAULT_CELLS = 20_000_000
# Random numbers are drawn a cache's worth at a time.
_NOISE_CELLS = 2**16


class Run(NamedTuple):
    """`draws` (chains, n, ...) in standard units, one every `spacing` sweeps, and the `diagnostics` of their
    means, sds and correlations, in that order. `sweeps` counts those of all chains, warm-up included."""

    draws: Draws
    diagnostics: Diagnostics
    converged: bool
    spacing: int
    sweeps: int


class Chain:
    """One chain, with random numbers of its own so that it does not matter which thread runs it."""

    def __init__(self, problem: Problem, state: State, seed: np.random.SeedSequence) -> None:
        self.problem, self.state = problem, state
        self._generator = np.random.Generator(np.random.SFC64(seed))

    def advance(self, means: Floats, factors: Floats, spacing: int) -> None:
        """Fill `means` (n, p) and `factors` (n, p, p), whose lower triangles are zero, with draws."""
        from conjugant.normal.gibbs.compiled import sweep

        problem, generator = self.problem, self._generator
        at_once = _NOISE_CELLS // problem.normal_count + 1
        # Where even one draw's sweeps need more noise than that, each sweep overwrites the last.
        repeats, run = (1, spacing) if spacing <= at_once else (spacing, 1)
        for span in spans(0, len(means), at_once // spacing or 1):
            count = (span.stop - span.start) * run
            for _ in range(repeats):
                normals = generator.standard_normal((count, problem.normal_count))
                squares = generator.chisquare(problem.dfs, (count, len(problem.dfs)))
                sweep(problem.holes, problem.rules, self.state, normals, squares, means[span], factors[span])


def sample(problem: Problem, sampling: Sampling) -> Run:
    """Draw from the posterior. A run that has not converged becomes the warm-up of one twice as long."""
    width = problem.width
    length = sampling.draws or _default_length(problem, sampling.chains)
    cells = sampling.chains * length * width * (width + 1)
    limits.enforce(cells, limits.DRAW_CELLS, "The size of the draws", "Use fewer columns, draws or chains.")
    seeds = np.random.SeedSequence(sampling.seed).spawn(sampling.chains)
    states = starting_states(problem, sampling.chains)
    chains = [Chain(problem, state, seed) for state, seed in zip(states, seeds, strict=True)]
    draws = Draws(np.empty((len(chains), length, width)), np.zeros((len(chains), length, width, width)))

    sweeps, spacing = min(max(length // 5, 100), 500), 1
    for span in spans(0, sweeps, length):
        _fill(chains, draws, span.stop - span.start, 1)
    while True:
        _fill(chains, draws, length, spacing)
        sweeps += length * spacing
        diagnostics = diagnose(draws.quantities())
        converged = has_converged(diagnostics, len(chains), length)
        capped = 2 * length * spacing > min(MOST_SWEEPS, _MOST_WORK / problem.work)
        if converged or capped or sampling.draws:
            return Run(draws, diagnostics, converged, spacing, sweeps * len(chains))
        spacing *= 2


def short_run(problem: Problem, count: int, generator: np.random.Generator) -> Draws:
    """`count` draws in the user's units, from one chain that starts at the mode and is not diagnosed."""
    spacing = int(np.clip(_SHORT_WORK / problem.work, 2, 25))
    seed = np.random.SeedSequence(int(generator.integers(2**63)))
    draws = Draws(np.empty((1, count, problem.width)), np.zeros((1, count, problem.width, problem.width)))
    _fill([Chain(problem, starting_states(problem, 1)[0], seed)], draws, count, spacing)
    return Draws(problem.centre + problem.unit * draws.mean[0], problem.unit * draws.factor[0])


def _default_length(problem: Problem, chains: int) -> int:
    """Draws a chain: 10,000 in all where sweeps are cheap, 4,000 where not, and fewer for wide tables."""
    total = min(
        max(4 * _FIRST_WORK / problem.work, 4000), 10_000, max(_DEFAULT_CELLS / problem.width**2, 1000)
    )
    return max(100 * round(total / chains / 100), 100)


def _fill(chains: list[Chain], draws: Draws, length: int, spacing: int) -> None:
    """Advance all chains in short turns, since a thread cannot be interrupted."""

    def advance(span: slice, number: int) -> None:
        chains[number].advance(draws.mean[number, span], draws.factor[number, span], spacing)

    for span in spans(0, length, int(_TURN_WORK / chains[0].problem.work / spacing) + 1):
        in_threads(partial(advance, span), range(len(chains)))
        if not all(np.isfinite(array).all() for chain in chains for array in chain.state):
            raise DataError(
                "The sampler met a covariance too near singular to work with. Either some columns are almost "
                "combinations of others, or the prior is far from the data's scale. Try Shrinkage()."
            )
