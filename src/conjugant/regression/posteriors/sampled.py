"""A posterior that is known through a sampler's draws. A row's prediction is a mixture of normals."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from conjugant.distributions import Distribution, MixtureOfDraws, Simulated
from conjugant.distributions.simulated import SimulatedArray
from conjugant.linalg import squared_norms
from conjugant.mcmc import Convergence, Diagnostics, effective_size
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Draws, Posterior
from conjugant.regression.terms import Features
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers, rows_of
from conjugant.support.parallel import in_threads, spans

BLOCK_ROWS = 32
_COMPONENTS = 1000
# This share of the regression function's variance smooths its draws, so that the mixture has a density.
_SMOOTHING = 0.1


class SampledPosterior(Posterior):
    """`draws` (p + 1, chains, n) are of the coefficients and then the noise sd.

    `diagnostics` (p + 1,) are theirs, and `convergence` is that of the whole run.
    """

    def __init__(
        self,
        problem: Problem,
        draws: Floats,
        diagnostics: Diagnostics,
        convergence: Convergence,
        parameters: Mapping[str, Floats] = {},
    ) -> None:
        self.problem, self.draws, self._diagnostics = problem, draws, diagnostics
        self._convergence, self._parameters = convergence, parameters
        self._flat = draws.reshape(len(draws), -1)

    @property
    def parameters(self) -> Mapping[str, Floats]:
        return self._parameters

    @property
    def convergence(self) -> Convergence:
        return self._convergence

    @property
    def rows_at_once(self) -> int:
        return BLOCK_ROWS

    def components(self, features: Features, noise: Any, extra: Any) -> tuple[Floats, Floats]:
        """Return locations and variances (m, K). All the draws give the locations their mean and variance."""
        values = features.dot(self._flat[:-1])
        mean = values.mean(axis=1, keepdims=True)
        values -= mean
        spread, few = squared_norms(values) / values.shape[1], thinned(values)
        few = few - few.mean(axis=1, keepdims=True)
        few *= np.sqrt((1 - _SMOOTHING) * spread * few.shape[1] / (squared_norms(few) + 1e-300))[:, None]
        variance = np.reshape(noise, (-1, 1)) * thinned(self._flat[-1]) ** 2
        return mean + few, variance + (_SMOOTHING * spread + extra)[:, None]

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        location, variance = room_for_components(len(features), self._flat.shape[1])
        for span in spans(0, len(features), BLOCK_ROWS):
            rows = features.take(span), rows_of(noise, span), rows_of(extra, span)
            location[span], variance[span] = self.components(*rows)
        return MixtureOfDraws(location, variance)

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        chosen = pick(self._flat.shape[1], n, generator)
        parameters = {name: draws.ravel()[chosen] for name, draws in self._parameters.items()}
        return Draws(self._flat[:-1, chosen].T, self._flat[-1, chosen], parameters)

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        columns = summarise(self.draws, level, self._diagnostics)
        return {name: values[:-1][chosen] for name, values in columns.items()}

    @cached_property
    def noise_sd(self) -> Distribution:
        return Simulated(self._flat[-1], effective_size(self.draws[-1]))

    def centre(self) -> Floats:
        return np.asarray(self._flat[:-1].mean(axis=1))


def thinned(draws: Floats) -> Floats:
    """Return those of some draws (..., n) that a prediction has a component for."""
    return draws[..., :: math.ceil(draws.shape[-1] / _COMPONENTS)]


def room_for_components(rows: int, draws: int) -> Floats:
    """Return an empty array (2, rows, K) for the components of predictions from so many draws."""
    shape, advice = (
        (2, rows, len(thinned(np.empty(draws)))),
        "Ask about fewer rows at a time, or use predict.",
    )
    limits.enforce(
        2 * math.prod(shape), limits.DRAW_CELLS, "The size of the predictive distributions", advice
    )
    return np.empty(shape)


def pick(size: int, n: int | None, generator: np.random.Generator) -> Integers:
    """Return the places of `n` among so many draws, or of them all. None comes twice while others remain."""
    return np.arange(size) if n is None else generator.choice(size, n, replace=n > size)


def summarise(draws: Floats, level: float, diagnostics: Diagnostics) -> dict[str, Floats]:
    """Return the columns (m,) of a summary, from draws (m, chains, n)."""
    flat = draws.reshape(len(draws), -1)

    def work(span: slice) -> dict[str, Floats]:
        return {**SimulatedArray(flat[span].T).summary(level), "prob_positive": (flat[span] > 0).mean(axis=1)}

    parts = in_threads(work, spans(0, len(flat), 2**17 // flat.shape[1] + 1))
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return {**columns, "rhat": diagnostics.rhat, "ess": diagnostics.ess}
