"""Too many models to enumerate: Markov chains visit them as often as they are probable.

What users read is each term's inclusion, so the chains run until that is known to a fixed error. An
effective sample size, which stops the other samplers, says nothing of a term that is almost never in.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conjugant.mcmc import ChainDraws, Diagnostics, Sampling, Verdict, diagnose, run_chains
from conjugant.regression.selection.candidates import CandidateTerms
from conjugant.regression.selection.models import COLLINEAR, Explored, Models, Sums, fit_models
from conjugant.regression.selection.scores import Scores
from conjugant.support.arrays import Floats, Integers

_GOOD_ERROR = 0.005
# Looser than for single draws, since it compares the means of a few batches.
_GOOD_RHAT = 1.05
_BATCHES = 50
_FIRST_DRAWS, _MOST_DRAWS = 1000, 64_000
_MOST_CELLS = 2**26
# Each stage of the warm-up has a heat and a number of sweeps. The chains cool from a flattened posterior,
# so that they start apart and can show a second mode.
_HEATS, _WARM_UP = (2.0, 1.6, 1.3, 1.1, 1.0), (5, 5, 5, 5, 100)


@dataclass(frozen=True)
class Searched(Explored):
    """The `visited` models as packed bits, and `diagnostics` (T,) of the inclusion after so many `draws`."""

    visited: Models
    diagnostics: Diagnostics
    draws: int
    converged: bool

    def models(self, numbers: Integers) -> Models:
        return np.unpackbits(self.visited[numbers], axis=1, count=len(self.inclusion))

    def sums(self) -> Sums:
        width = int(self.space.starts[-1])
        mean, square, noise = np.zeros(width), np.zeros(width * width), 0.0
        for fitted in fit_models(self.space, self.models(np.arange(len(self.visited)))):
            columns, slopes, weights = fitted.columns, fitted.slopes, self.probabilities[fitted.places]
            means = self.scores.shrinkage(np.full(len(columns), columns.shape[1]), fitted.shares)
            products = (weights * means.square)[:, None, None] * slopes[:, None] * slopes[..., None]
            products += (weights * means.spread)[:, None, None] * (fitted.root @ fitted.root.mT)
            np.add.at(mean, columns.ravel(), ((weights * means.mean)[:, None] * slopes).ravel())
            np.add.at(square, (columns[..., None] * width + columns[:, None]).ravel(), products.ravel())
            noise += float(weights @ means.noise)
        return Sums(mean, square.reshape(width, width), noise)


class _ModelChain:
    """One chain over the models, which starts from the empty one."""

    def __init__(
        self, scores: Scores, log_priors: Floats, partners: Integers, generator: np.random.Generator
    ) -> None:
        space = scores.space
        self._generator, self.heat, self._widths = generator, _HEATS[0], np.diff(space.starts)
        self._inputs = space.correlations, space.starts, space.parts, partners, log_priors, scores.table
        self._room = (
            np.empty(space.most_columns, np.intp),
            np.empty((space.most_columns + 1, space.most_columns)),
        )
        self._model, self._wanted = np.zeros(len(space.terms), np.uint8), np.zeros(len(space.terms), np.intp)

    def sweep_seconds(self) -> float:
        """Estimate a sweep, in which each column costs about the square of the present model's size."""
        return float(2e-9 * self._widths.sum() * (self._model @ self._widths + 10) ** 2)

    def advance(self, count: int, spacing: int) -> ChainDraws:
        """Return the next `models` as packed bits, and the terms' `chances` (count, T)."""
        from conjugant.regression.selection.compiled import search

        shape = count * spacing, len(self._model)
        models, chances = np.empty(shape, np.uint8), np.empty(shape, np.float32)
        uniforms = self._generator.random((*shape, 3))
        state = *self._room, self._model, self._wanted
        search(*self._inputs, COLLINEAR, self.heat, uniforms, *state, models, chances)
        kept = slice(spacing - 1, None, spacing)
        return {"models": np.packbits(models[kept], axis=1), "chances": chances[kept]}


def search_among(scores: Scores, log_priors: Floats, sampling: Sampling) -> Searched:
    """Run chains from scattered starts. With `draws` unset they double in length until they converge."""
    partners, heats = _partners(scores.space), iter(_HEATS[1:])

    def cool(chains: Sequence[_ModelChain], draws: ChainDraws) -> None:
        heat = next(heats, 1.0)
        for chain in chains:
            chain.heat = heat

    run = run_chains(
        lambda number, generator: _ModelChain(scores, log_priors, partners, generator),
        lambda draws: np.moveaxis(draws["chances"], -1, 0),
        sampling,
        sweep_seconds=_ModelChain.sweep_seconds,
        judge=_judge_inclusion,
        warm_up=_WARM_UP,
        adapt=cool,
        first_draws=_FIRST_DRAWS * sampling.chains,
        most_draws=_MOST_DRAWS * sampling.chains,
        most_sweeps=min(_MOST_DRAWS, _MOST_CELLS / (sampling.chains * len(partners))),
        most_seconds=np.inf,
    )
    packed, inclusion = run.draws["models"], run.draws["chances"].mean(axis=(0, 1), dtype=float)
    width = packed.shape[-1]
    distinct, counts = np.unique(packed.reshape(-1, width).view(f"V{width}"), return_counts=True)
    visited, probabilities = distinct.view(np.uint8).reshape(-1, width), counts / counts.sum()
    return Searched(scores, inclusion, probabilities, visited, run.diagnostics, run.length, run.converged)


def _partners(space: CandidateTerms) -> Integers:
    """Return for each term the few others (T, j) that are most like it."""
    terms, starts = len(space.terms), space.starts[:-1]
    likeness = np.abs(space.correlations[:-1, :-1])
    likeness = np.maximum.reduceat(np.maximum.reduceat(likeness, starts, axis=0), starts, axis=1)
    np.fill_diagonal(likeness, -1)
    count = max(min(4, terms - 1), 1)
    return np.ascontiguousarray(np.argpartition(-likeness, count - 1, axis=1)[:, :count])


def _judge_inclusion(chances: Floats) -> Verdict:
    """Return whether the chains agree on the terms' `chances` (T, chains, n), and pin their means down."""
    terms, chains, draws = chances.shape
    # Means of batches are near normal, where single sweeps are nearly all 0 or 1.
    batches = min(_BATCHES, draws)
    batched = chances[..., : draws // batches * batches].reshape(terms, chains, batches, -1)
    means = batched.mean(axis=-1, dtype=float)
    (rhat, _, error), inclusion = diagnose(means), means.mean(axis=(1, 2))
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(error > 0, inclusion * (1 - inclusion) / error**2, np.inf)
    converged = error.max() <= _GOOD_ERROR and (rhat[error > _GOOD_ERROR / 10] <= _GOOD_RHAT).all()
    return Verdict(Diagnostics(rhat, size, error), bool(converged), growth=2)
