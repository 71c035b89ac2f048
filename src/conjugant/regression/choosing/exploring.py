"""The posterior over models: all of them where they are few enough, and otherwise a Markov chain's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.arrays import Floats, Integers
from conjugant.distributions.chains import Diagnostics, diagnose
from conjugant.parallel import in_threads, spans
from conjugant.regression.choosing.scores import Table
from conjugant.regression.choosing.space import Space

MOST_ENUMERATED = 25
GOOD_RHAT = 1.05
GOOD_ERROR = 0.005
_FIRST_DRAWS = 1000
_MOST_CELLS = 2**26
_MOST_DRAWS = 64_000
# Proposals in one compiled call, between which Ctrl-C is heard.
_CALL_CELLS = 2**17
_BATCHES = 50


@dataclass(frozen=True)
class Explored:
    """`inclusion` (T,), and the `probabilities` (M,) of the models that `models(numbers)` spells out.

    A search also has its `visited` models (M, T), and `diagnostics` (T,) for the inclusion probabilities.
    """

    inclusion: Floats
    probabilities: Floats
    visited: NDArray[np.uint8] | None = None
    diagnostics: Diagnostics | None = None
    draws: int = 0

    def models(self, numbers: Integers) -> NDArray[np.uint8]:
        """A row of 0s and 1s by term for each of these models."""
        if self.visited is not None:
            return self.visited[numbers]
        bits = np.unpackbits(numbers.astype(">u4").view(np.uint8).reshape(-1, 4), axis=1)
        return np.ascontiguousarray(bits[:, -len(self.inclusion) :])

    def best(self, count: int) -> Integers:
        """The numbers of the most probable models, the best first."""
        cut = max(len(self.probabilities) - count, 0)
        top = np.argpartition(self.probabilities, min(cut, len(self.probabilities) - 1))[cut:]
        top = top[self.probabilities[top] > 0]
        return top[np.lexsort((top, -self.probabilities[top]))]

    @property
    def converged(self) -> bool:
        """Whether the chains agree, and pin every inclusion probability down."""
        if self.diagnostics is None:
            return True
        # R-hat says little of a term that is almost never, or almost always, in.
        open_question = self.diagnostics.mcse > GOOD_ERROR / 10
        return bool(
            self.diagnostics.mcse.max() <= GOOD_ERROR
            and (self.diagnostics.rhat[open_question] <= GOOD_RHAT).all()
        )


def enumerate_all(space: Space, table: Table, log_priors: Floats) -> Explored:
    """Every model."""
    from conjugant.regression.choosing.compiled import enumerate_models

    bits = np.append(1 << np.arange(len(space.terms))[::-1], 0)
    weights = enumerate_models(
        space.correlations, space.starts, bits[space.parts].sum(axis=1), space.most_columns, log_priors, table
    )
    weights -= weights.max()
    np.exp(weights, out=weights)
    weights /= weights.sum()
    inclusion, folded = [], weights
    while len(folded) > 1:
        without, within = folded.reshape(2, -1)
        inclusion.append(within.sum())
        folded = without + within
    return Explored(np.minimum(inclusion, 1.0), weights)


def search_among(
    space: Space,
    table: Table,
    log_priors: Floats,
    draws: int | None,
    chains: int,
    generator: np.random.Generator,
) -> Explored:
    """Chains from scattered starts. With `draws` unset they double in length until they have converged."""
    from conjugant.regression.choosing.compiled import search

    terms, partners = len(space.terms), _partners(space)
    generators, states = generator.spawn(chains), np.zeros((chains, terms), np.uint8)

    def advance(sweeps: int, heat: float = 1.0) -> tuple[Any, Any]:
        """The next models, packed (chains, sweeps, bytes), and the terms' chances (chains, sweeps, T)."""
        packed, chances = (
            np.empty((chains, sweeps, (terms + 7) // 8), np.uint8),
            np.empty((chains, sweeps, terms), np.float32),
        )
        for span in spans(0, sweeps, _CALL_CELLS // (terms * max(1, space.most_columns // 32)) + 1):

            def run(chain: int, span: slice = span) -> None:
                uniforms = generators[chain].random((span.stop - span.start, terms, 3))
                arrays = space.correlations, space.starts, space.parts, partners
                models, chances[chain, span] = search(
                    *arrays, space.most_columns, log_priors, table, states[chain], uniforms, heat
                )
                packed[chain, span] = np.packbits(models, axis=1)

            in_threads(run, range(chains))
        return packed, chances

    # Each chain cools from a flattened posterior, so that they start apart and can show a second mode.
    for heat in (2.0, 1.6, 1.3, 1.1):
        advance(5, heat)
    advance(100)
    packed, chances = advance(draws or _FIRST_DRAWS)
    while True:
        result = _tally(packed, chances, terms)
        if draws or result.converged or 2 * chances.size > _MOST_CELLS or 2 * result.draws > _MOST_DRAWS:
            return result
        packed, chances = (
            np.concatenate(pair, axis=1)
            for pair in zip((packed, chances), advance(result.draws), strict=True)
        )


def _partners(space: Space) -> Integers:
    """For each term, the few others (T, j) that are most like it."""
    terms, starts = len(space.terms), space.starts[:-1]
    likeness = np.abs(space.correlations[:-1, :-1])
    likeness = np.maximum.reduceat(np.maximum.reduceat(likeness, starts, axis=0), starts, axis=1)
    np.fill_diagonal(likeness, -1)
    count = max(min(4, terms - 1), 1)
    return np.ascontiguousarray(np.argpartition(-likeness, count - 1, axis=1)[:, :count])


def _tally(packed: NDArray[np.uint8], chances: Floats, terms: int) -> Explored:
    chains, draws, width = packed.shape
    distinct, counts = np.unique(packed.reshape(-1, width).view(f"V{width}"), return_counts=True)
    visited = np.unpackbits(distinct.view(np.uint8).reshape(-1, width), axis=1, count=terms)
    # Means of batches are near normal, where single sweeps are nearly all 0 or 1.
    batches = min(_BATCHES, draws)
    means = (
        chances[:, : draws // batches * batches].reshape(chains, batches, -1, terms).mean(axis=2, dtype=float)
    )
    rhat, _, mcse = diagnose(np.ascontiguousarray(means.transpose(2, 0, 1)))
    inclusion = chances.mean(axis=(0, 1), dtype=float)
    with np.errstate(divide="ignore", invalid="ignore"):
        size = np.where(mcse > 0, inclusion * (1 - inclusion) / mcse**2, np.inf)
    return Explored(inclusion, counts / counts.sum(), visited, Diagnostics(rhat, size, mcse), draws)
