"""Independence Metropolis, for posteriors that a t in the whitened coordinates nearly matches.

No proposal depends on the state, so thousands are evaluated at once. Hamiltonian steps cannot be, and on a
small table they take five to ten times as long.
"""

from typing import NamedTuple

import numpy as np

from conjugant.linalg import squared_norms
from conjugant.mcmc import ChainDraws
from conjugant.regression.likelihoods.density import TILE_CELLS, Point
from conjugant.regression.likelihoods.mode import Mode
from conjugant.regression.likelihoods.whitening import WorkingModel
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

_TRIAL_DRAWS = 500
# Shares of their number that weighted proposals are worth: enough to sample by, and to stop tuning at.
_LEAST_EFFICIENCY, _AMPLE_EFFICIENCY = 0.25, 0.7
# With more coordinates than this, no proposal comes close enough.
_MOST_COORDINATES = 100
_THREADED_CHUNKS = 32


def logistic_draws(generator: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Return draws from the logistic law nearest to a standard normal. Its tails outlast a leaf's."""
    chances = generator.random(shape) + 2**-54
    return np.asarray(0.58 * np.log(chances / (1 - chances + 2**-54)))


def logistic_log_density(values: Floats) -> Floats:
    """Return the log density of `logistic_draws`, up to a constant."""
    return np.asarray(-2 * np.log(np.cosh(values / (2 * 0.58))))


class Proposals(NamedTuple):
    """N `points`, the `coordinates` (N, d + q) of their θ and border, and their `log_weights` (N,)."""

    points: Point
    coordinates: Floats
    log_weights: Floats


class Proposal(NamedTuple):
    """A multivariate t for θ and the border's z, with this `centre` and `root`. A leaf's z is logistic."""

    working: WorkingModel
    centre: Floats
    root: Floats

    def draw(self, count: int, generator: np.random.Generator) -> Proposals:
        """Return so many proposals, with the ratios of the target's density to theirs."""
        working, size, start = self.working, len(self.centre), self.working.point
        df = 5 + size / 2
        white = generator.standard_normal((count, size)) * np.sqrt(df / generator.chisquare(df, (count, 1)))
        coordinates = self.centre + white @ self.root.T
        theta, z = np.split(coordinates, [start.theta.size], axis=1)
        leaf_z = logistic_draws(generator, (count, *start.leaves.shape[1:]))
        log_weights = (df + size) / 2 * np.log1p(squared_norms(white) / df)
        log_weights -= logistic_log_density(leaf_z).sum(axis=(1, 2))
        points = Point(np.empty_like(z), np.empty_like(leaf_z), theta)

        def weigh(span: slice) -> None:
            whitening = working.whitening(theta[span])
            border, leaves = working.coefficients(whitening, z[span], leaf_z[span])
            points.border[span], points.leaves[span] = border, leaves
            log_weights[span] += working.target.total_density(border, leaves, whitening.given)
            log_weights[span] += whitening.log_jacobian

        chunks = spans(
            0, count, TILE_CELLS // (len(working.target.observed.values) + size * size // 4 + 1) + 1
        )
        list(in_threads(weigh, chunks) if len(chunks) > _THREADED_CHUNKS else map(weigh, chunks))
        return Proposals(points, coordinates, np.fmax(log_weights, -np.inf))


def tuned_proposal(mode: Mode, generator: np.random.Generator) -> tuple[Proposal, float] | None:
    """Return a proposal fitted by importance sampling, and its efficiency. That is None if it is poor."""
    start, size = mode.working.point, mode.working.point.theta.size
    if sum(part.size for part in start) > _MOST_COORDINATES:
        return None
    centre = np.concatenate([start.theta[0], 0 * start.border[0]])
    root = np.eye(len(centre))
    root[:size, :size] = mode.theta_root
    proposal = Proposal(mode.working, centre, root)
    for trial in range(3):
        _, coordinates, log_weights = proposal.draw(_TRIAL_DRAWS, generator)
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        effective = 1 / (weights @ weights)
        efficiency = float(effective / _TRIAL_DRAWS)
        if not 0.02 < efficiency < _AMPLE_EFFICIENCY:
            break
        # The fewer draws there are for each thing to estimate, the more of the old proposal is kept.
        centre = weights @ coordinates
        share, steps = effective / (effective + len(centre) ** 2), coordinates - centre
        covariance = share * (steps.T * weights) @ steps + (1 - share) * proposal.root @ proposal.root.T
        proposal = Proposal(mode.working, centre, np.linalg.cholesky(covariance))
        if efficiency > (_LEAST_EFFICIENCY if trial else 1.5 * _LEAST_EFFICIENCY):
            break
    return (proposal, efficiency) if efficiency > _LEAST_EFFICIENCY else None


class IndependenceChains:
    """So many chains, whose sweep is `thinning` steps. Each starts at a proposal, and soon forgets it."""

    # The first steps, which are left out.
    _WARM_UP = 20

    def __init__(
        self, proposal: Proposal, chains: int, thinning: int, generator: np.random.Generator
    ) -> None:
        self._proposal, self._chains, self._thinning, self._generator = proposal, chains, thinning, generator
        self._points = Point(*(part.repeat(chains, axis=0) for part in proposal.working.point))
        self._log_weights, self._skipped = [-np.inf] * chains, self._WARM_UP

    def advance(self, count: int, spacing: int, /) -> ChainDraws:
        """Return every `spacing`-th of the next states, as arrays (count, chains, ...)."""
        spacing *= self._thinning
        chains, steps = self._chains, count * spacing + self._skipped
        points, _, log_weights = self._proposal.draw(steps * chains, self._generator)
        bars = (log_weights + self._generator.standard_exponential(steps * chains)).tolist()
        # Places among the current states, followed by the proposals.
        weights, places = self._log_weights + log_weights.tolist(), list(range(chains))
        for number, bar in enumerate(bars):
            places.append(number + chains if bar > weights[places[number]] else places[number])
        kept = np.reshape(places, (-1, chains))[self._skipped + spacing :: spacing]
        draws = Point(*(np.concatenate(parts)[kept] for parts in zip(self._points, points, strict=True)))
        self._points, self._skipped = Point(*(part[-1] for part in draws)), 0
        self._log_weights = [weights[place] for place in kept[-1]]
        return draws.chain_draws()
