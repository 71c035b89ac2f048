"""PooledRun the hierarchical model's chains, and keep their draws in the user's units."""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.mcmc import Diagnostics, Sampling, diagnose, has_converged
from conjugant.mcmc.driver import MOST_SWEEPS

# Diagnostics, Sampling, diagnose, has_converged
from conjugant.regression.posteriors.pooled.hierarchy import Hierarchy, State, Workspace
from conjugant.support import limits
from conjugant.support.arrays import EPSILON, Floats
from conjugant.support.parallel import in_threads, spans

_WARM_UP = 200
# In units of roughly a nanosecond: a chain's longest run, and a turn between looks for Ctrl-C.
_MOST_WORK, _TURN_WORK = 1.5e10, 5e7
_DEFAULT_CELLS = 6_000_000


class PooledDraws(NamedTuple):
    """In the user's units and order, with the last two axes (chains, draws).

    `groups` (G, p + 1, ...) are each group's coefficients and then its noise sd, and `population`
    (p + 1, ...) the same for the typical group. `root` (p, k, ...) times its transpose is the covariance
    between groups. `noise_df` (...) is large where the groups' noise is alike.
    """

    groups: Floats
    population: Floats
    root: Floats
    noise_df: Floats

    def spreads(self, varying: list[int]) -> Floats:
        """The sd between groups of each of the `varying` coefficients, then each pair's correlation."""
        root = self.root[varying]
        sds = np.sqrt((root * root).sum(axis=1))
        pairs = combinations(range(len(varying)), 2)
        correlations = [(root[a] * root[b]).sum(axis=0) / sds[a] / sds[b] for a, b in pairs]
        for draws in correlations:
            # Coefficients that move as one have a correlation of 1, whose rounding is no chain to diagnose.
            if np.abs(draws).min() > 1 - 8 * EPSILON:
                np.sign(draws, out=draws)
        return np.stack([*sds, *correlations])


class PooledRun(NamedTuple):
    """`draws`, one every `spacing` sweeps, with the diagnostics of the `population` and its spreads, and of
    the `groups`. `seed` is for anything more that is drawn from them."""

    draws: PooledDraws
    population: Diagnostics
    groups: Diagnostics
    converged: bool
    spacing: int
    seed: np.random.SeedSequence


class PooledChain:
    """One chain, with random numbers of its own so that it does not matter which thread runs it."""

    def __init__(self, hierarchy: Hierarchy, seed: np.random.SeedSequence) -> None:
        self._hierarchy, self._generator = hierarchy, np.random.Generator(np.random.SFC64(seed))
        model, scatter = hierarchy.model, self._generator.lognormal
        self._state = state = State.zeros(model)
        self._room = Workspace.zeros(model)
        state.multipliers[:] = model.scales * scatter(-1, 1, len(model.scales))
        state.root[:] = np.diag(state.multipliers)
        state.noise[:] = hierarchy.noise_guess * 2 ** self._generator.uniform(-1, 1), 30.0
        state.variances[:] = state.noise[0]

    def advance(self, draws: PooledDraws, chain: int, span: slice, spacing: int) -> None:
        """Fill this `chain`'s `span` of the draws."""
        from conjugant.regression.posteriors.pooled.compiled import sweep

        hierarchy = self._hierarchy
        new, units = State.zeros(hierarchy.model, span.stop - span.start), hierarchy.units
        sweep(hierarchy.model, self._state, self._room, self._generator, spacing, new.values)
        if not np.isfinite(new.values).all():
            raise DataError("The sampler met features that are almost combinations of others. Drop a term.")
        mean, varying = (hierarchy.offset + new.mean @ units).T, units[: len(hierarchy.model.scales)].T
        draws.population[:-1, chain, span], draws.noise_df[chain, span] = mean, new.noise[:, 1]
        draws.population[-1, chain, span] = hierarchy.noise_unit * np.sqrt(new.noise[:, 0])
        draws.root[:, :, chain, span] = np.einsum("pk,nkj->pjn", varying, new.root)
        draws.groups[:, :-1, chain, span] = mean + varying @ new.deviations.transpose(2, 1, 0)
        draws.groups[:, -1, chain, span] = hierarchy.noise_unit * np.sqrt(new.variances.T)


def sample(hierarchy: Hierarchy, sampling: Sampling) -> PooledRun:
    """Draw from the posterior. A run that has not converged becomes the warm-up of one twice as long."""
    _, width, groups = hierarchy.model.roots.shape
    varying, count = hierarchy.varying.tolist(), sampling.chains
    total = min(max(_DEFAULT_CELLS / (groups * width), 1000), 8000)
    length = sampling.draws or max(50 * round(total / count / 50), 100)
    cells = count * length * width * (groups + len(varying))
    limits.enforce(cells, limits.DRAW_CELLS, "The size of the draws", "Use fewer groups, draws or chains.")
    shapes = [(groups, width), (width,), (width - 1, len(hierarchy.model.scales)), ()]
    draws = PooledDraws(*(np.empty((*shape, count, length)) for shape in shapes))
    *seeds, spare = np.random.SeedSequence(sampling.seed).spawn(count + 1)
    chains, work = [PooledChain(hierarchy, seed) for seed in seeds], 2000 + groups * (100 + width**3)

    def fill(size: int, spacing: int) -> None:
        # In short turns, since a thread cannot be interrupted.
        for span in spans(0, size, int(_TURN_WORK / work / spacing) + 1):
            list(in_threads(partial(advance, span, spacing), range(count)))

    def advance(span: slice, spacing: int, number: int) -> None:
        chains[number].advance(draws, number, span, spacing)

    fill(min(length, _WARM_UP), -(-_WARM_UP // length))
    spacing = 1
    while True:
        fill(length, spacing)
        last = bool(sampling.draws) or 2 * length * spacing > min(MOST_SWEEPS, _MOST_WORK / work)
        population = diagnose(np.concatenate([draws.population, draws.spreads(varying)]))
        # The groups are many, and mix no worse than their population, so they wait for it.
        if (good := has_converged(population, count, length)) or last:
            each = diagnose(draws.groups.reshape(-1, count, length))
            if (good := good and has_converged(each, count, length)) or last:
                return PooledRun(draws, population, each, good, spacing, spare)
        spacing *= 2
