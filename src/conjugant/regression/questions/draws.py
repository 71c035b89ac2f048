"""One set of joint draws, which any number of rows can share. Sums over rows need no row's own draws."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from conjugant.linalg import sparse
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.posteriors.sandwich import SandwichPosterior
from conjugant.regression.questions.question import Question
from conjugant.regression.terms import EffectFeatures, Features
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import spans

# With so many draws, the ends of an interval are within about 3% of an sd. Large models take fewer.
_MOST_DRAWS, _FEWEST_DRAWS = 10_000, 400
_HELD_CELLS = 2**24
_LEVELS_AT_ONCE = 256


def feature_totals(
    features: Features, width: int, weights: Floats, subgroups: Integers, count: int
) -> Floats:
    """Return the weighted sums (S, p + 1) of the features in each of `count` subgroups, and of the offset."""

    def summed(values: Floats) -> Any:
        return (
            np.einsum("n,n->", weights, values)
            if count == 1
            else np.bincount(subgroups, weights * values, count)
        )

    totals = np.zeros((count, width + 1))
    if (factors := features.factors) is not None:
        starts = subgroups * (width + 1) if count > 1 else 0
        for positions, source in zip(factors.positions.T, factors.sources, strict=True):
            if (positions < width).any():
                values = weights * factors.slopes[source - 1] if source else weights
                places = starts + positions.take(factors.codes)
                totals += np.bincount(places, values, totals.size).reshape(totals.shape)
    columns = (column for part in features.parts for column in part.T)
    for position, column in zip(features.positions, columns, strict=True):
        totals[:, position] = summed(column)
    if features.intercept:
        totals[:, 0] = weight_totals(weights, subgroups, count)
    totals[:, -1] = summed(features.offset) if np.ndim(features.offset) else 0.0
    return totals


def weight_totals(weights: Floats, subgroups: Integers, count: int) -> Floats:
    """Return the sum of the weights in each of `count` subgroups."""
    return np.asarray(weights.sum(keepdims=True) if count == 1 else np.bincount(subgroups, weights, count))


@dataclass(frozen=True)
class JointDraws:
    """D draws of the `coefficients` (p, D), and of the `noise` variance: (D,), or by group (G, D).

    Each grouping has either the `effects` (m, L, D) of its levels, or for the population one of `roots`
    (m, k, D) of their covariance. A fit's groups count as a grouping, whose m columns are all the features.
    """

    coefficients: Floats
    noise: Floats
    effects: Mapping[int, Floats] = field(default_factory=dict)
    roots: Mapping[int, Floats] = field(default_factory=dict)
    by_group: bool = False

    @classmethod
    def of(cls, question: Question, generator: np.random.Generator) -> Self:
        """Return the draws that a question needs. A sampler's own are used once each."""
        posterior, width = question.posterior, question.fit.layout.width
        if isinstance(posterior, PooledPosterior) and question.population:
            draws, root = posterior.population.reshape(width + 1, -1), posterior.root
            return cls(
                draws[:-1], draws[-1] ** 2, roots={0: root.reshape(*root.shape[:2], -1)}, by_group=True
            )
        if isinstance(posterior, SampledPosterior) and question.groupings:
            return cls._with_effects(posterior, question, generator)
        if isinstance(posterior, SandwichPosterior):
            # Each answer has degrees of freedom of its own, so the coefficients' errors are added to it last.
            noise = posterior.independent.draw_coefficients(_affordable(width), generator).noise_sd
            return cls(np.repeat(posterior.centre()[:, None], len(noise), axis=1), noise**2)
        count = _affordable(width * (len(question.groups.keys) if question.groups else 1))
        run = posterior.convergence
        values, noise_sd, _ = posterior.draw_coefficients(
            None if run and run.sampling.chains * run.length <= count else count, generator
        )
        if question.groups:
            return cls(np.zeros((width, len(values))), noise_sd.T**2, {0: values.T.copy()}, by_group=True)
        return cls(values.T.copy(), noise_sd**2)

    @classmethod
    def _with_effects(
        cls, posterior: SampledPosterior, question: Question, generator: np.random.Generator
    ) -> Self:
        draws, population = posterior.draws, question.population
        priors = {number: posterior.structure.effects[number] for number in question.groupings}
        chosen = np.arange(0, draws.count, draws.stride)
        count = _affordable(
            1 if population else sum(prior.levels * len(prior.coding) for prior in priors.values())
        )
        chosen = chosen[:: -(-len(chosen) // count)]
        effects, roots = {}, {}
        for number, prior in priors.items():
            if population:
                roots[number] = np.tensordot(prior.coding, draws.roots[number][..., chosen], 1)
                continue
            effects[number] = np.empty((len(prior.coding), prior.levels, len(chosen)))
            for span in spans(0, prior.levels, _LEVELS_AT_ONCE):
                values = draws.effects[number].of(np.arange(span.start, span.stop), chosen).drawn(generator)
                effects[number][:, span] = np.tensordot(prior.coding, values, 1)
        noise = np.zeros(len(chosen)) if draws.noise_sd is None else draws.noise_sd[chosen] ** 2
        return cls(draws.coefficients[:, chosen], noise, effects, roots)

    @property
    def count(self) -> int:
        """The number of draws."""
        return int(self.coefficients.shape[1])

    def central(self) -> Self:
        """Return one draw in the middle of these."""
        effects = {number: draws.mean(axis=-1, keepdims=True) for number, draws in self.effects.items()}
        roots = {number: draws[..., :1] for number, draws in self.roots.items()}
        noise = np.median(self.noise, axis=-1, keepdims=True)
        centre = self.coefficients.mean(axis=-1, keepdims=True)
        return replace(self, coefficients=centre, noise=noise, effects=effects, roots=roots)

    def _columns(self, features: Features, number: int) -> EffectFeatures:
        if not self.by_group:
            return features.effects[number]
        groups = np.zeros(len(features), np.intp) if features.groups is None else features.groups
        return EffectFeatures(groups, features.matrix(len(self.coefficients)))

    def values(self, features: Features) -> Floats:
        """Return some rows' linear predictors (n, D)."""
        if self.count == 1:
            values = features.dot(self.coefficients[:, 0])[:, None]
        else:
            # These come a few rows at a time, which use few of a large factor's levels.
            matrix = features.matrix(len(self.coefficients))
            used = np.flatnonzero(matrix.any(axis=0))
            values = matrix[:, used] @ self.coefficients[used]
            values += np.reshape(features.offset, (-1, 1))
        for number, effects in self.effects.items():
            codes, columns = self._columns(features, number)
            for column, effect in zip(columns.T, effects, strict=True):
                values += column[:, None] * effect[codes]
        return values

    def totals(self, shared: Floats, features: Features, weights: Floats, subgroups: Integers) -> Floats:
        """Return the weighted sums (S, D) of the rows' `values` by subgroup, given their `feature_totals`."""
        count = len(shared)
        totals = shared[:, :-1] @ self.coefficients + shared[:, -1:]
        for number, effects in self.effects.items():
            codes, columns = self._columns(features, number)
            for column, effect in zip(columns.T, effects, strict=True):
                totals += sparse((weights * column, (subgroups, codes)), (count, len(effect))) @ effect
        return np.asarray(totals)

    def covariances(self, left: Features, right: Features) -> Any:
        """Return the covariance (n, D) of two sets of rows over the population's levels, or 0 with none."""
        total: Any = 0.0
        for number, root in self.roots.items():
            first, second = (
                np.tensordot(self._columns(rows, number).values, root, 1) for rows in (left, right)
            )
            total = total + np.einsum("nkd,nkd->nd", first, second)
        return total

    def noise_variances(self, features: Features, shares: Any) -> Floats:
        """Return the noise's variance, (1, D) or (n, D), for rows with these `shares` of it."""
        return np.asarray(
            np.reshape(shares, (-1, 1)) * (self.noise[features.groups] if self.noise.ndim > 1 else self.noise)
        )


def _affordable(width: int) -> int:
    """Return how many draws to hold of so many unknowns."""
    count = min(max(_HELD_CELLS // width, _FEWEST_DRAWS), _MOST_DRAWS)
    advice = "For a multilevel model pass population=True, and for any other scale='link'."
    limits.enforce(count * width, limits.DRAW_CELLS, "The size of the draws", advice)
    return count
