"""A posterior that is known through a sampler's draws. A row's prediction is a mixture of normals."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from conjugant.distributions import Distribution, MixtureOfDraws, Simulated
from conjugant.distributions.simulated import SimulatedArray
from conjugant.errors import UndefinedError
from conjugant.linalg import squared_norms
from conjugant.mcmc import Convergence, Diagnostics, diagnose, effective_size
from conjugant.regression.posteriors import protocol
from conjugant.regression.posteriors.multilevel.draws import LevelDraws, MultilevelDraws
from conjugant.regression.posteriors.multilevel.structure import Structure
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Posterior, RowDraws, in_blocks
from conjugant.regression.terms import EffectFeatures, Features
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats, Integers, rows_of
from conjugant.support.parallel import spans
from conjugant.support.randomness import generator_from

Sampled: TypeAlias = tuple[MultilevelDraws, Convergence]

_BLOCK_ROWS = 64
_COMPONENTS = 1000
_MANY_LEVELS = 2500
# This share of the regression function's variance smooths its draws, so that the mixture has a density.
_SMOOTHING = 0.1


class SampledPosterior(Posterior):
    """The coefficients are the population's. A row adds the effects of the levels that its features name.

    A level that the fit has not seen is drawn from the population. `draw` gives the draws, or runs the
    sampler when they are first needed.
    """

    predicts_new_groups = True
    # Each coefficient's fraction of missing information, where the draws come from several completed tables.
    fmi: Floats | None = None

    def __init__(self, problem: Problem, structure: Structure, draw: Sampled | Callable[[], Sampled]) -> None:
        self.problem, self.structure, self._draw = problem, structure, draw

    @cached_property
    def _sampled(self) -> Sampled:
        return self._draw() if callable(self._draw) else self._draw

    @property
    def draws(self) -> MultilevelDraws:
        """All the draws."""
        return self._sampled[0]

    @property
    def convergence(self) -> Convergence:
        return self._sampled[1]

    @property
    def known_noise(self) -> bool:  # type: ignore[override]
        return self.draws.noise_sd is None

    @cached_property
    def parameters(self) -> dict[str, Floats]:
        draws, structure = self.draws, self.structure
        spreads = zip(structure.spread_names, structure.spreads(draws.roots, draws.smooth_sds), strict=True)
        return {
            name: values.reshape(draws.chains, -1)
            for name, values in (dict(spreads) | dict(draws.extras)).items()
        }

    @cached_property
    def noise_sd(self) -> Distribution:
        if (draws := self.draws.noise_sd) is None:
            raise UndefinedError("This model has no noise sd to learn.")
        return Simulated(draws, effective_size(draws.reshape(self.draws.chains, -1)))

    def centre(self) -> Floats:
        return np.asarray(self.draws.coefficients.mean(axis=1))

    @cached_property
    def mean(self) -> Floats:
        return np.where(self.identified, self.centre(), np.nan)

    @cached_property
    def identified(self) -> Booleans:
        return squared_norms(self.structure.free) <= squared_norms(self.structure.settled)

    def identifies(self, features: Features) -> Booleans:
        if not self.structure.free.size:
            return np.ones(len(features), bool)
        rows = replace(features, offset=0.0)
        return squared_norms(rows.dot(self.structure.free)) <= squared_norms(rows.dot(self.structure.settled))

    def free_directions(self) -> Floats:
        return self.structure.free

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        columns = summarise(self.draws.coefficients[chosen], self.draws.chains, level)
        if self.fmi is not None:
            # The tables' draws are mixed, so only each table's own chains could be diagnosed.
            del columns["rhat"], columns["ess"]
            columns["fmi"] = self.fmi[chosen]
        return {name: np.where(self.identified[chosen], values, np.nan) for name, values in columns.items()}

    def deviations(self, grouping: int, levels: Integers, level: float) -> dict[str, Floats]:
        """Return the `COLUMNS` (n x m,) of some levels' effects on each of a grouping's m columns."""
        width = len(self.structure.effects[grouping].names)
        rows = EffectFeatures(np.repeat(levels, width), np.tile(np.eye(width), (len(levels), 1)))
        features = Features(
            [np.empty((len(rows.codes), 0))], np.zeros(0, np.intp), False, effects={grouping: rows}
        )
        return self.intervals(features, 0.0, 0.0, level)

    def level_draws(self, grouping: int, levels: Integers) -> Floats:
        """Return some levels' effects (n, m, S) in every draw. Any not kept come out alike each time."""
        draws = self.draws
        mean, root = draws.effects[grouping].of(levels, np.arange(draws.count))
        if root is not None:
            seeds = ([self.convergence.sampling.seed or 0, grouping, level] for level in levels.tolist())
            normals = [np.random.default_rng(seed).standard_normal(mean.shape[::2]) for seed in seeds]
            mean = mean + np.einsum("kjnd,njd->knd", root, normals)
        return np.asarray(self.structure.effects[grouping].coding @ mean.swapaxes(0, 1))

    @property
    def rows_at_once(self) -> int:
        return _BLOCK_ROWS

    def blocks(self, features: Features) -> list[Any]:
        """Return the places of rows to take together. A level's are neighbours, to find its effects once."""
        if not features.effects:
            return super().blocks(features)
        finest = max(features.effects, key=lambda number: self.structure.effects[number].levels)
        order = np.argsort(features.effects[finest].codes, kind="stable")
        return [order[span] for span in spans(0, len(order), _BLOCK_ROWS)]

    def usable_draws(self, features: Features) -> Integers:
        """Return the places of the draws that have all that these rows need."""
        return np.arange(0, self.draws.count, self.draws.stride if features.effects else 1)

    def _mixed_draws(self, features: Features) -> Integers:
        """Return the draws that some rows' marginals are mixed over: all, unless a grouping is large.

        Effects that were not kept are known exactly in each draw, so by themselves they need few.
        """
        usable, effects = self.usable_draws(features), self.structure.effects
        if not any(effects[number].levels > _MANY_LEVELS for number in features.effects):
            return usable
        is_alone = not (features.intercept or len(features.positions) or features.factors)
        is_exact = all(
            self.draws.effects[number].of(usable[:1], usable[:1]).root is not None
            for number in features.effects
        )
        return usable[:: max(len(usable) // (_COMPONENTS // 4 if is_alone and is_exact else _COMPONENTS), 1)]

    def normals(
        self, features: Features, chosen: Integers, effects: dict[int, LevelDraws] | None = None
    ) -> Floats:
        """Return the means and variances (2, m, D) of some rows' values, given each of the `chosen` draws.

        Some groupings may have other `effects` than those that were drawn.
        """
        normals = np.zeros((2, len(features), len(chosen)))
        normals[0] = features.dot(self.draws.coefficients[:, chosen])
        for number, (codes, values) in features.effects.items():
            prior = self.structure.effects[number]
            source = (effects or {}).get(number, self.draws.effects[number])
            columns, is_new = values @ prior.coding, codes >= prior.levels
            if is_new.any():
                loadings = np.tensordot(columns[is_new], self.draws.roots[number][..., chosen], 1)
                normals[1, is_new] += np.einsum("nkd,nkd->nd", loadings, loadings)
            if len(known := np.flatnonzero((codes >= 0) & ~is_new)):
                levels, places = np.unique(codes[known], return_inverse=True)
                mean, root = source.of(levels, chosen)
                rows = slice(None) if len(known) == len(codes) else known
                normals[0, rows] += np.einsum("nk,knd->nd", columns[rows], mean[:, places])
                if root is not None:
                    loadings = np.einsum("nk,kjnd->jnd", columns[rows], root[:, :, places])
                    normals[1, rows] += np.einsum("jnd,jnd->nd", loadings, loadings)
        return normals

    def noise_sds(
        self, features: Features, chosen: Integers, generator: np.random.Generator | None = None
    ) -> Floats:
        """Return the noise sd, (D,) or for each row (m, D), in the `chosen` draws.

        Where each level has its own, a `generator` draws one for every new level; without it they share one.
        """
        draws = self.draws
        if draws.noise_sd is None:
            return np.ones(len(chosen))
        if draws.level_noise_sds is None or draws.noise_df is None or not features.effects:
            return draws.noise_sd[chosen]
        levels, places = _in_order_of_appearance(features.effects[0].codes)
        sds = draws.level_noise_sds[levels % len(draws.level_noise_sds)][:, chosen]
        df = draws.noise_df[chosen]
        for place in np.flatnonzero((levels < 0) | (levels >= len(draws.level_noise_sds))):
            fresh = generator or generator_from(self.convergence.sampling.seed)
            sds[place] = draws.noise_sd[chosen] * np.sqrt(df / fresh.chisquare(df))
        return sds[places]

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        chosen = self._mixed_draws(features)
        step = math.ceil(len(chosen) / _COMPONENTS)
        shape = (2, len(features), len(chosen[::step]))
        advice = "Ask about fewer rows at a time, or use predict."
        limits.enforce(
            2 * math.prod(shape), limits.DRAW_CELLS, "The size of the predictive distributions", advice
        )
        location, variance = np.empty(shape)
        for block in self.blocks(features):
            rows = features.take(block)
            values, variances = self.normals(rows, chosen)
            # All the draws give the components their mean and variance.
            mean = np.where(self.identifies(rows), values.mean(axis=1), np.nan)[:, None]
            values -= mean
            spread, few = squared_norms(values) / len(chosen), values[:, ::step]
            few = few - few.mean(axis=1, keepdims=True)
            few *= np.sqrt((1 - _SMOOTHING) * spread * few.shape[1] / (squared_norms(few) + 1e-300))[:, None]
            variances = variances[:, ::step] + (_SMOOTHING * spread + rows_of(extra, block))[:, None]
            if np.any(noise):
                variances += (
                    np.reshape(rows_of(noise, block), (-1, 1)) * self.noise_sds(rows, chosen[::step]) ** 2
                )
            location[block], variance[block] = mean + few, variances
        return MixtureOfDraws(location, variance)

    def draw_values(self, features: Features, chosen: Integers, generator: np.random.Generator) -> Floats:
        """Return some rows' values (m, D) in the `chosen` draws. A new level's rows share its effects."""
        values = features.dot(self.draws.coefficients[:, chosen])
        for number, (codes, columns) in features.effects.items():
            prior, source = self.structure.effects[number], self.draws.effects[number]
            levels, places = _in_order_of_appearance(codes)
            effects = np.zeros((len(prior.scales), len(levels), len(chosen)))
            new = np.flatnonzero(levels >= prior.levels)
            known = np.flatnonzero((levels >= 0) & (levels < prior.levels))
            normals = generator.standard_normal((len(effects), len(new), len(chosen)))
            effects[:, new] = np.einsum("kjd,jnd->knd", self.draws.roots[number][..., chosen], normals)
            for span in spans(0, len(known), 16 * _BLOCK_ROWS):
                effects[:, known[span]] = source.of(levels[known[span]], chosen).drawn(generator)
            for column, effect in zip((columns @ prior.coding).T, effects, strict=True):
                values += column[:, None] * effect[places]
        return values

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        usable = self.usable_draws(features)
        chosen = usable[pick(len(usable), n, generator)]
        return RowDraws(
            self.draw_values(features, chosen, generator), self.noise_sds(features, chosen, generator)
        )

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> protocol.Draws:
        chosen, noise_sd = pick(self.draws.count, n, generator), self.draws.noise_sd
        parameters = {name: draws.ravel()[chosen] for name, draws in self.parameters.items()}
        noise = np.ones(len(chosen)) if noise_sd is None else noise_sd[chosen]
        return protocol.Draws(self.draws.coefficients[:, chosen].T, noise, parameters)

    def draw_combinations(
        self, weights: Floats, n: int | None, generator: np.random.Generator
    ) -> protocol.Draws:
        draws = super().draw_combinations(weights, n, generator)
        draws.values[:, ~self.identifies(Features.of_matrix(weights))] = np.nan
        return draws


def _in_order_of_appearance(codes: Integers) -> tuple[Integers, Integers]:
    """Return the distinct codes, and each row's place among them. New levels' own numbers are arbitrary."""
    levels, first, places = np.unique(codes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return levels[order], np.argsort(order)[places]


def pick(size: int, n: int | None, generator: np.random.Generator) -> Integers:
    """Return the places of `n` among so many draws, or of them all. None comes twice while others remain."""
    return np.arange(size) if n is None else generator.choice(size, n, replace=n > size)


def summarise(
    draws: Floats, chains: int, level: float, diagnostics: Diagnostics | None = None
) -> dict[str, Floats]:
    """Return the columns (m,) of a summary, from draws (m, S) of so many chains and their `diagnostics`."""

    def work(span: slice) -> dict[str, Floats]:
        by_chain = draws[span].reshape(-1, chains, draws.shape[1] // chains)
        rhat, ess, _ = diagnose(by_chain) if diagnostics is None else (values[span] for values in diagnostics)
        positive = (draws[span] > 0).mean(axis=1)
        return {
            **SimulatedArray(draws[span].T).summary(level),
            "prob_positive": positive,
            "rhat": rhat,
            "ess": ess,
        }

    return in_blocks(work, spans(0, len(draws), 2**17 // draws.shape[1] + 1), len(draws))
