"""Draw from a target, by the quicker of the two samplers that suits it."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugant.mcmc import ChainDraws, Run, Sampling, run_chains
from conjugant.regression.likelihoods.density import Point
from conjugant.regression.likelihoods.hamiltonian import HamiltonianChains, Tuning, adapt
from conjugant.regression.likelihoods.independence import IndependenceChains, tuned_proposal
from conjugant.regression.likelihoods.mode import Mode
from conjugant.regression.likelihoods.whitening import WorkingModel
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads

_WARM_UP = (4, 4, 6, 8, 14, 30, 6)
_MOST_DRAWS = 8000
# Leaves that would take more cells than this are kept for only some of the draws.
_LEAF_CELLS = 2**24
_FEWEST_LEAF_DRAWS = 200
# A sweep this short is mostly Python's overhead, which chains that move together pay once.
_ABREAST_SECONDS = 3e-3
# A border that takes this long to factor is left out of θ's moves. Its spreads then mix well if the rows
# say much about each of its levels, as they do where there are two large groupings.
_FROZEN_SECONDS = 0.015


class GeneralizedSample(NamedTuple):
    """S `points`, chain by chain, from a `run` of some `method`. Every `stride`-th has its leaves."""

    points: Point
    stride: int
    run: Run
    method: str


def sample(mode: Mode, jumps: Floats, watched: Floats, sampling: Sampling) -> GeneralizedSample:
    """Run chains until θ and the combinations `watched` (m, q) of the border have converged."""

    def quantities(draws: ChainDraws) -> Floats:
        return np.moveaxis(np.concatenate([draws["border"] @ watched.T, draws["theta"]], axis=-1), -1, 0)

    working, sampling = mode.working, sampling.seeded()
    pass_seconds, theta_seconds = _costs(working)
    if not len(jumps) and (tuned := tuned_proposal(mode, np.random.default_rng(sampling.seed))):
        proposal, efficiency = tuned
        seconds = sampling.chains * (pass_seconds + theta_seconds)
        # Cheap draws are plentiful, since the ends of an interval need many.
        count = max(min(4000, 0.2 * sampling.chains / seconds), 1300 * (2 / efficiency - 1))
        # A chain lingers in long tails and funnels. Those come with few rows, where more steps cost nothing.
        thinning = min(max(int(3.2e-6 * sampling.chains / seconds), 1), 4)
        seconds *= thinning
        run = run_chains(
            lambda _, generator: IndependenceChains(proposal, sampling.chains, thinning, generator),
            quantities,
            sampling,
            sweep_seconds=seconds,
            warm_up=(),
            first_draws=200 * round(count / 200),
            most_draws=_MOST_DRAWS,
            most_seconds=5 * count * seconds / sampling.chains,
            abreast=True,
        )
        if run.converged or sampling.draws:
            return GeneralizedSample(_points(run.draws), 1, run, "independence Metropolis")

    if freezes := theta_seconds > _FROZEN_SECONDS + 5 * pass_seconds:
        working.freeze()
    seconds = 12 * pass_seconds if freezes else 7 * pass_seconds + 2 * theta_seconds
    together = sampling.chains if seconds < _ABREAST_SECONDS else 1
    leaf_draws = max(_LEAF_CELLS // max(working.point.leaves.size, 1), _FEWEST_LEAF_DRAWS)
    tuning = Tuning(working, working.point.theta[0], mode.theta_root, jumps, len(_WARM_UP), freezes=freezes)
    tuning.keeps_leaves = leaf_draws >= (sampling.draws or _MOST_DRAWS // sampling.chains) * sampling.chains
    chains: list[HamiltonianChains] = []

    def start(_: int, generator: np.random.Generator) -> HamiltonianChains:
        chains.append(HamiltonianChains(tuning, together, generator))
        return chains[-1]

    run = run_chains(
        start,
        quantities,
        sampling,
        sweep_seconds=together * seconds + 5e-4,
        warm_up=_WARM_UP,
        adapt=partial(adapt, tuning),
        first_draws=2000 if seconds < 0.01 else 1200,
        most_draws=_MOST_DRAWS,
        most_seconds=max(30.0, 2000 * seconds),
        abreast=together > 1,
    )
    points, stride = _points(run.draws), 1
    if not tuning.keeps_leaves:
        # Further draws, with their leaves, take the place of every few.
        tuning.keeps_leaves, stride = True, math.ceil(len(points.theta) / leaf_draws)
        wanted = math.ceil(len(points.theta) / stride)
        turns = [
            in_threads(lambda chain: chain.advance(1, 1), chains) for _ in range(0, wanted, sampling.chains)
        ]
        more = {name: np.array([[draws[name][0] for draws in turn] for turn in turns]) for name in run.draws}
        if together > 1:
            more = {name: values[:, 0] for name, values in more.items()}
        border, leaves, theta = (part[:wanted] for part in _points(more))
        points.border[::stride], points.theta[::stride] = border, theta
        points = points._replace(leaves=leaves)
    return GeneralizedSample(points, stride, run, "Hamiltonian Monte Carlo")


def _points(draws: ChainDraws) -> Point:
    return Point(*(np.concatenate(draws[name]) for name in Point._fields))


def _costs(working: WorkingModel) -> tuple[float, float]:
    """Return the seconds, roughly, that one point's pass over the rows takes, and its whitening."""
    target, width, leaves = working.target, working.point.border.size, working.point.leaves.size
    per_row = (
        5 + 4 * len(target.likelihood.parameter_names) + len(target.rows.dense) / 4 + 3 * len(target.places)
    )
    whitening = leaves * (20 + width + width**2 / 20) + (
        width**3 / 20 + 30 * width**2 if target.places[-1].start else 0
    )
    return 1e-9 * (
        500 + per_row * len(target.observed.values) + (leaves + width) * width / 2
    ), 1e-9 * whitening
