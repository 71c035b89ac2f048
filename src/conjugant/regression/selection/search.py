"""Too many models to enumerate: Markov chains visit them as often as they are probable.

What users read is each term's inclusion, so the chains run until that is known to a fixed error. An
effective sample size, which stops the other samplers, says nothing of a term that is almost never in.
That, a warm-up that cools, and a sweep whose cost follows the model's size keep these off `mcmc.run_chains`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from conjugant.mcmc import Diagnostics, Sampling, diagnose
from conjugant.regression.selection.candidates import CandidateTerms
from conjugant.regression.selection.models import COLLINEAR, Explored, Models, Sums, fit_models
from conjugant.regression.selection.scores import Scores
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans

_GOOD_ERROR = 0.005
# Looser than for single draws, since it compares the means of a few batches.
_GOOD_RHAT = 1.05
_BATCHES = 50
_FIRST_DRAWS, _MOST_DRAWS = 1000, 64_000
_MOST_CELLS = 2**26
# In units of roughly a nanosecond: a turn between looks for Ctrl-C.
_TURN_WORK = 3e7


@dataclass(frozen=True)
class Searched(Explored):
    """The `visited` models as packed bits, and `diagnostics` (T,) of the inclusion after so many `draws`."""

    visited: Models
    diagnostics: Diagnostics
    draws: int

    def models(self, numbers: Integers) -> Models:
        return np.unpackbits(self.visited[numbers], axis=1, count=len(self.inclusion))

    @property
    def converged(self) -> bool:
        """Whether the chains agree, and pin every inclusion probability down."""
        rhat, _, error = self.diagnostics
        return bool(error.max() <= _GOOD_ERROR and (rhat[error > _GOOD_ERROR / 10] <= _GOOD_RHAT).all())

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


class _Chain:
    """One chain, with random numbers of its own so that it does not matter which thread runs it."""

    def __init__(
        self, scores: Scores, log_priors: Floats, partners: Integers, seed: np.random.SeedSequence
    ) -> None:
        space, self._generator = scores.space, np.random.default_rng(seed)
        self._inputs = space.correlations, space.starts, space.parts, partners, log_priors, scores.table
        self._room = (
            np.empty(space.most_columns, np.intp),
            np.empty((space.most_columns + 1, space.most_columns)),
        )
        self.model, self._wanted = np.zeros(len(space.terms), np.uint8), np.zeros(len(space.terms), np.intp)

    def advance(self, sweeps: int, heat: float) -> tuple[Models, Floats]:
        """Return the next models as packed bits, and the terms' chances (sweeps, T)."""
        from conjugant.regression.selection.compiled import search

        shape = sweeps, len(self.model)
        models = np.empty(shape, np.uint8)
        chances = np.empty(shape)
        uniforms = self._generator.random((*shape, 3))
        search(
            *self._inputs, COLLINEAR, heat, uniforms, *self._room, self.model, self._wanted, models, chances
        )
        return np.packbits(models, axis=1), chances


def search_among(scores: Scores, log_priors: Floats, sampling: Sampling) -> Searched:
    """Run chains from scattered starts. With `draws` unset they double in length until they converge."""
    space = scores.space
    terms, partners, widths = len(space.terms), _partners(space), np.diff(space.starts)
    length = sampling.draws or _FIRST_DRAWS
    limits.enforce(
        sampling.chains * length * terms,
        limits.DRAW_CELLS,
        "The size of the draws",
        "Use fewer draws or chains.",
    )
    seeds = np.random.SeedSequence(sampling.seed).spawn(sampling.chains)
    chains = [_Chain(scores, log_priors, partners, seed) for seed in seeds]

    def advance(sweeps: int, heat: float = 1.0) -> tuple[Models, Any]:
        packed = np.empty((len(chains), sweeps, (terms + 7) // 8), np.uint8)
        chances, done = np.empty((len(chains), sweeps, terms), np.float32), 0
        while done < sweeps:
            size = max(int(chain.model @ widths) for chain in chains) + 10
            span, *_ = spans(done, sweeps, int(_TURN_WORK / space.starts[-1] / size**2) + 1)
            turn = partial(_Chain.advance, sweeps=span.stop - done, heat=heat)
            packed[:, span], chances[:, span] = zip(*in_threads(turn, chains), strict=True)
            done = span.stop
        return packed, chances

    # Each chain cools from a flattened posterior, so that they start apart and can show a second mode.
    for heat in (2.0, 1.6, 1.3, 1.1):
        advance(5, heat)
    advance(100)
    packed, chances = advance(length)
    while True:
        result = _tally(scores, packed, chances)
        capped = 2 * chances.size > _MOST_CELLS or 2 * result.draws > _MOST_DRAWS
        if sampling.draws or result.converged or capped:
            return result
        more = advance(result.draws)
        packed, chances = np.hstack([packed, more[0]]), np.hstack([chances, more[1]])


def _partners(space: CandidateTerms) -> Integers:
    """Return for each term the few others (T, j) that are most like it."""
    terms, starts = len(space.terms), space.starts[:-1]
    likeness = np.abs(space.correlations[:-1, :-1])
    likeness = np.maximum.reduceat(np.maximum.reduceat(likeness, starts, axis=0), starts, axis=1)
    np.fill_diagonal(likeness, -1)
    count = max(min(4, terms - 1), 1)
    return np.ascontiguousarray(np.argpartition(-likeness, count - 1, axis=1)[:, :count])


def _tally(scores: Scores, packed: Models, chances: Floats) -> Searched:
    chains, draws, width = packed.shape
    distinct, counts = np.unique(packed.reshape(-1, width).view(f"V{width}"), return_counts=True)
    # Means of batches are near normal, where single sweeps are nearly all 0 or 1.
    batches = min(_BATCHES, draws)
    batched = chances[:, : draws // batches * batches].reshape(chains, batches, draws // batches, -1)
    rhat, _, mcse = diagnose(np.ascontiguousarray(batched.mean(axis=2, dtype=float).transpose(2, 0, 1)))
    inclusion = chances.mean(axis=(0, 1), dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(mcse > 0, inclusion * (1 - inclusion) / mcse**2, np.inf)
    visited, diagnostics = distinct.view(np.uint8).reshape(-1, width), Diagnostics(rhat, size, mcse)
    return Searched(scores, inclusion, counts / counts.sum(), visited, diagnostics, draws)
