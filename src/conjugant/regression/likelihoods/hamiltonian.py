"""The general sampler. A sweep moves each leaf by itself, the border by Hamiltonian steps, and then θ.

All three hold the other coordinates of (θ, z) still, in which the posterior is nearly a product.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjugant.linalg import squared_norms
from conjugant.mcmc import ChainDraws
from conjugant.regression.likelihoods.density import Point
from conjugant.regression.likelihoods.independence import logistic_draws, logistic_log_density
from conjugant.regression.likelihoods.mode import theta_step_at
from conjugant.regression.likelihoods.whitening import Whitening, WorkingModel
from conjugant.support.arrays import Booleans, Floats

_REFERENCE_DF = 6.0
_MOST_SHRINKS = 30
_MOST_STEPS = 32
_MOST_JUMPS = 8
_MANY_LEAVES = 2000
# One minus the share of Hamiltonian moves that should be accepted.
_REJECTIONS = 0.15
_LEAF_REJECTIONS = 0.11


@dataclass
class Tuning:
    """What the chains share, and the warm-up improves. θ is near a t with this `centre` and `root`.

    `jumps` (J, q + d) are moves of the border and θ that lead to other modes. `stages` of warm-up remain.
    """

    working: WorkingModel
    centre: Floats
    root: Floats
    jumps: Floats
    stages: int
    steps: int = 1
    keeps_leaves: bool = False
    leaf_moves: int = 1
    scale_step: float = 0.0
    freezes: bool = False

    def whitened(self, steps: Floats) -> Floats:
        """Return steps (..., d) in θ in units of the `root`."""
        return np.asarray(np.linalg.solve(self.root, steps.T).T)


class HamiltonianChains:
    """So many chains, moved together."""

    def __init__(self, tuning: Tuning, chains: int, generator: np.random.Generator) -> None:
        self._tuning, self._chains, self._generator = tuning, chains, generator
        start = tuning.working.point
        self._z = generator.standard_normal((chains, start.border.size)) / 2
        self._leaf_z = generator.standard_normal((chains, *start.leaves.shape[1:]))
        theta = tuning.centre + generator.standard_normal((chains, len(tuning.centre))) @ tuning.root.T / 2
        self._whitening = tuning.working.whitening(theta)
        self._jump_root = tuning.working.whitening(start.theta).root[0]
        self.retune()

    def theta_step(self) -> Floats:
        """Return the Newton step (d,) from the first chain's θ to the likeliest one for its z."""
        return theta_step_at(self._tuning.working, self._whitening.theta[0], self._z[:1], self._leaf_z[:1])[0]

    def retune(self, theta_step: Any = 0.0) -> None:
        """Take up the new tuning, and move θ. The state keeps its z, which the warm-up may."""
        self._whitening = self._tuning.working.whitening(self._whitening.theta + theta_step)
        self._by_leaf, self._rest = self._density(self._whitening, self._z, self._leaf_z)
        # Sums over the warm-up: of a point's parts, and the rows' working weights and scores.
        self.sums: list[Any] = [0.0] * 5
        self.rejections: list[float] = []
        self.leaf_rejections: list[float] = [0.0]

    def advance(self, count: int, spacing: int, /) -> ChainDraws:
        """Return every `spacing`-th of the next states, as arrays (count, chains, ...)."""
        tuning, kept = self._tuning, []
        for _ in range(count):
            for _ in range(spacing):
                self._sweep()
            whitening = self._whitening
            point = Point(*tuning.working.coefficients(whitening, self._z, self._leaf_z), whitening.theta)
            if tuning.stages:
                self._add_working_values(point)
            leaves = point.leaves if tuning.keeps_leaves else point.leaves[..., :0]
            kept.append(point._replace(leaves=leaves.astype(np.float32)))
        return Point(*(np.array(parts) for parts in zip(*kept, strict=True))).chain_draws()

    def _sweep(self) -> None:
        for _ in range(self._tuning.leaf_moves if self._leaf_z.size else 0):
            self._move_leaves()
        self._move_border()
        for _ in range(min(2 * len(self._tuning.jumps), _MOST_JUMPS)):
            self._jump()
        if len(self._tuning.centre):
            self._move_theta()
        if self._tuning.scale_step:
            self._rescale()

    def _density(self, whitening: Whitening, z: Floats, leaf_z: Floats) -> tuple[Floats, Floats]:
        working = self._tuning.working
        by_leaf, rest = working.target.log_density(
            *working.coefficients(whitening, z, leaf_z), whitening.given
        )
        return by_leaf, rest + whitening.log_jacobian

    def _gain(self, by_leaf: Floats, rest: Floats) -> Floats:
        """Return how much higher (C,) a log density is than the state's. Any beats one that is NaN."""
        return np.asarray(
            by_leaf.sum(axis=1) + rest - np.fmax(self._by_leaf.sum(axis=1) + self._rest, -np.inf)
        )

    def _accepts(self, log_ratios: Floats) -> Booleans:
        return log_ratios > -self._generator.standard_exponential(log_ratios.shape)

    def _move_leaves(self) -> None:
        proposed = logistic_draws(self._generator, self._leaf_z.shape)
        by_leaf, _ = self._density(self._whitening, self._z, proposed)
        correction = (logistic_log_density(self._leaf_z) - logistic_log_density(proposed)).sum(axis=1)
        accepted = self._accepts(by_leaf - self._by_leaf + correction)
        if self._tuning.stages:
            self.leaf_rejections.append(1 - accepted.mean())
        self._leaf_z = np.where(accepted[:, None], proposed, self._leaf_z)
        self._by_leaf = np.where(accepted, by_leaf, self._by_leaf)

    def _move_border(self) -> None:
        """Follow the dynamics for about a quarter turn, which takes a normal to an independent point."""
        generator, tuning = self._generator, self._tuning
        # An occasional finer path gets out of places where the curvature is greater than usual.
        steps = tuning.steps * (3 if generator.random() < 0.05 else 1)
        angles = generator.uniform(0.4 * np.pi, 0.6 * np.pi, (self._chains, 1)) / steps
        # These three shears are an exact rotation where the density is a standard normal about any centre.
        drift, kick = np.tan(angles / 2), np.sin(angles)
        z, momentum = self._z, generator.standard_normal(self._z.shape)
        energy = squared_norms(momentum) / 2
        for _ in range(steps):
            z = z + drift * momentum
            momentum = momentum + kick * tuning.working.force(self._whitening, z, self._leaf_z)
            z = z + drift * momentum
        log_ratios = self._propose(self._whitening, z, energy - squared_norms(momentum) / 2)
        if tuning.stages:
            self.rejections.append(1 - np.exp(np.fmax(log_ratios, -np.inf).clip(max=0)).mean())

    def _jump(self) -> None:
        jumps, generator = self._tuning.jumps, self._generator
        moves = jumps[generator.integers(len(jumps), size=self._chains)]
        moves *= generator.choice([-1, 1], (self._chains, 1))
        of_border, of_theta = np.split(moves, [self._z.shape[1]], axis=1)
        # The move in z is the same from everywhere, so that its opposite undoes it.
        z = self._z + np.linalg.solve(self._jump_root, of_border.T).T
        self._propose(self._tuning.working.whitening(self._whitening.theta + of_theta), z, 0.0)

    def _propose(self, whitening: Whitening, z: Floats, correction: Any) -> Floats:
        """Move θ and the border's `z` or not, by the Metropolis rule, and return its log ratios (C,)."""
        density = self._density(whitening, z, self._leaf_z)
        log_ratios = self._gain(*density) + correction
        self._whitening, self._z, self._by_leaf, self._rest = _chosen(
            self._accepts(log_ratios),
            (whitening, z, *density),
            (self._whitening, self._z, self._by_leaf, self._rest),
        )
        return np.asarray(log_ratios)

    def _rescale(self) -> None:
        """Multiply the coefficients and the leaves' spreads by one number.

        Where most groups are all events or none, the rows say little against that, yet a fixed z resists it.
        """
        working, old = self._tuning.working, self._whitening
        logs = self._tuning.scale_step * self._generator.standard_normal((self._chains, 1))
        border, leaves = working.coefficients(old, self._z, self._leaf_z)
        theta, first = old.theta.copy(), working.target.places[-2].start
        theta[:, first : first + leaves.shape[1]] += logs
        new = working.whitening(theta)
        z, leaf_z = working.whitened(new, border * np.exp(logs), leaves * np.exp(logs[..., None]))
        density = self._density(new, z, leaf_z)
        volume = (border[0].size + leaves[0].size) * logs[:, 0] + old.log_jacobian - new.log_jacobian
        self._whitening, self._z, self._leaf_z, self._by_leaf, self._rest = _chosen(
            self._accepts(self._gain(*density) + volume),
            (new, z, leaf_z, *density),
            (old, self._z, self._leaf_z, self._by_leaf, self._rest),
        )

    def _move_theta(self) -> None:
        """Make an elliptical slice step about the t of the tuning (Nishihara, Murray and Adams, 2014)."""
        tuning, generator, chains = self._tuning, self._generator, self._chains
        df, size = _REFERENCE_DF, len(tuning.centre)
        here = tuning.whitened(self._whitening.theta - tuning.centre)
        scales = np.sqrt((df + squared_norms(here)) / generator.chisquare(df + size, chains))
        across = generator.standard_normal(here.shape) * scales[:, None]
        bar = (df + size) / 2 * np.log1p(squared_norms(here) / df) - generator.standard_exponential(chains)
        angles = generator.uniform(0, 2 * np.pi, chains)
        low, high, waiting = angles - 2 * np.pi, angles, np.ones(chains, bool)
        for _ in range(_MOST_SHRINKS):
            white = here * np.cos(angles)[:, None] + across * np.sin(angles)[:, None]
            whitening = tuning.working.whitening(tuning.centre + white @ tuning.root.T)
            density = self._density(whitening, self._z, self._leaf_z)
            accepted = waiting & (
                self._gain(*density) + (df + size) / 2 * np.log1p(squared_norms(white) / df) > bar
            )
            self._whitening, self._by_leaf, self._rest = _chosen(
                accepted, (whitening, *density), (self._whitening, self._by_leaf, self._rest)
            )
            if not (waiting := waiting & ~accepted).any():
                return
            low, high = np.where(angles < 0, angles, low), np.where(angles < 0, high, angles)
            angles = generator.uniform(low, high)

    def _add_working_values(self, point: Point) -> None:
        working, parameters = self._tuning.working, self._whitening.given.parameters
        likelihood, rows = working.target.likelihood, working.target.rows
        eta, variances = rows.predictor(point.border, point.leaves), self._whitening.stretch[:, None] ** 2
        values = [
            method(rows.outcomes, eta, parameters) * variances
            for method in (likelihood.weight, likelihood.score)
        ]
        self.sums = [
            total + part.sum(axis=0) for total, part in zip(self.sums, [*point, *values], strict=True)
        ]


def _chosen(accepted: Booleans, new: Any, old: Any) -> Any:
    """Return `new` for the chains that `accepted` it and `old` for the others, through nested tuples."""
    if accepted.all() or not accepted.any():
        return new if accepted[0] else old
    return _mixed(accepted, new, old)


def _mixed(accepted: Booleans, new: Any, old: Any) -> Any:
    if new is old:
        return old
    if isinstance(new, np.ndarray):
        # What all the chains share does not depend on θ.
        return new if len(new) == 1 else np.where(accepted.reshape(-1, *[1] * (new.ndim - 1)), new, old)
    return getattr(new, "_make", tuple)(_mixed(accepted, *parts) for parts in zip(new, old, strict=True))


def adapt(tuning: Tuning, chains: Sequence[HamiltonianChains], draws: ChainDraws) -> None:
    """Improve the tuning from a stage of the warm-up. The last stage only lets the chains settle."""
    tuning.stages -= 1
    if not tuning.stages:
        return
    old, (count, length, size) = tuning.working, draws["theta"].shape
    sums = zip(*(chain.sums for chain in chains), strict=True)
    border, leaves, theta, weights, scores = (sum(parts) / (count * length) for parts in sums)
    # An average over several modes would suit none of them.
    if np.isfinite(weights + scores).all() and not len(tuning.jumps):
        variance = old.relative_variance(old.target.given(theta[None]).parameters)
        point = Point(border[None], leaves[None], theta[None])
        tuning.working = WorkingModel(old.target, point, weights / variance, scores / variance)
        if tuning.freezes:
            tuning.working.freeze()
    # With very many leaves, Laplace's θ is dozens of sds from the posterior's, which is too far to walk.
    step = chains[0].theta_step() if leaves.size > _MANY_LEAVES else np.zeros(size)
    if squared_norms(tuning.whitened(step)) > 9 * size:
        step = step.clip(-0.5, 0.5)
        tuning.centre = draws["theta"][:, -1].mean(axis=0) + step
    elif size:
        step = 0 * step
        thetas = draws["theta"][:, length // 4 :].reshape(-1, size)
        centre, kept = thetas.mean(axis=0), 5 * size
        # A t that narrowed while θ still drifts would hold it back, so all but the last take in the drift.
        moves = thetas - (tuning.centre if tuning.stages > 1 else centre)
        covariance = (moves.T @ moves + kept * tuning.root @ tuning.root.T) / (len(moves) + kept)
        tuning.centre, tuning.root = centre, np.linalg.cholesky(covariance)
    # Leaves that often refuse a proposal are far from normal, and then z is far from independent of θ.
    if (refusals := np.mean([chain.leaf_rejections for chain in chains])) > _LEAF_REJECTIONS:
        tuning.leaf_moves = 2 if refusals < 2 * _LEAF_REJECTIONS else 4
        if old.target.likelihood.link == "logit" and not tuning.freezes:
            tuning.scale_step = 1.5 * float(np.linalg.norm(tuning.root[old.target.places[-2].start]))
    # Rejections fall as the square of the step.
    rejections = np.mean([chain.rejections for chain in chains])
    tuning.steps = min(
        max(math.ceil(tuning.steps * math.sqrt(rejections / _REJECTIONS) - 0.3), 1), _MOST_STEPS
    )
    for chain in chains:
        chain.retune(step)
