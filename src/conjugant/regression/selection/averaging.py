"""The coefficients and predictions of all the models together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjugant.distributions import Distribution, Mixture, NoiseScale, StudentT
from conjugant.distributions.base import Size, Values, points
from conjugant.expressions import Node, names_in
from conjugant.linalg import Solution, squared_norms
from conjugant.regression.posteriors import Draws
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.problem import Centering, Problem
from conjugant.regression.posteriors.row_products import Projection
from conjugant.regression.scope import CoefficientScope
from conjugant.regression.selection.models import Explored, fit_models
from conjugant.regression.terms import Layout
from conjugant.support.arrays import Floats


class AveragedMoments:
    """The coefficients' exact `mean` and `variance` (p,) over all models, and their centred `centre`."""

    def __init__(self, explored: Explored, centering: Centering) -> None:
        space, (mean, square, noise) = explored.space, explored.sums()
        self.centre = space.base + space.directions @ mean
        user = centering.unshift(np.column_stack([self.centre, space.directions, space.flat.root]))
        directions, flat = user[:, 1 : 1 + len(mean)], user[:, 1 + len(mean) :]
        between = ((directions @ (square - np.outer(mean, mean))) * directions).sum(axis=1)
        self.mean = user[:, 0]
        self.variance = np.maximum(between, 0) + space.total * noise * squared_norms(flat)


@dataclass(frozen=True, repr=False)
class SpikeAndSlab(Distribution):
    """The `slab` with probability `share`, and otherwise exactly `spike`."""

    share: Values
    slab: Distribution
    spike: Values

    def mean(self) -> Values:
        return self.spike + self.share * (self.slab.mean() - self.spike)

    def std(self) -> Values:
        return np.sqrt(
            self.share * (self.slab.var() + (1 - self.share) * (self.slab.mean() - self.spike) ** 2)
        )

    def cdf(self, value: ArrayLike) -> Values:
        return self.share * self.slab.cdf(value) + (1 - self.share) * (points(value) >= self.spike)

    def sf(self, value: ArrayLike) -> Values:
        return self.share * self.slab.sf(value) + (1 - self.share) * (points(value) < self.spike)

    def ppf(self, probability: ArrayLike) -> Values:
        chance, below = points(probability), self.share * self.slab.cdf(self.spike)
        with np.errstate(divide="ignore", invalid="ignore"):
            in_slab = np.where(chance < below, chance / self.share, 1 - (1 - chance) / self.share)
        on_spike = (below <= chance) & (chance <= below + (1 - self.share))
        inside = self.slab.ppf(np.where(on_spike, np.nan, in_slab))
        return np.asarray(np.where(on_spike, self.spike, inside))[()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        values = self.slab.rvs(size, generator)
        return self.spike + (generator.random(np.shape(values)) < self.share) * (values - self.spike)


class AveragedPosterior(LinearPosterior):
    """A mixture over K representative models, each a Student t with its own exact mean and covariance.

    The root has each model's deviation from the overall centre, the flat directions, and each model's own.
    With `centre`, the deviations are moved so that the mixture has that exact mean.
    """

    def __init__(self, explored: Explored, problem: Problem, most: int, centre: Floats | None = None) -> None:
        space, (models, weights) = explored.space, explored.representatives(most)
        blocks, width = [], len(space.base)
        for fitted in fit_models(space, models):
            count, size = fitted.columns.shape
            shrinkage = explored.scores.shrinkage(np.full(count, size), fitted.shares)
            directions = space.directions.T[fitted.columns]
            slopes, noise = fitted.slopes[:, None] @ directions, space.total * shrinkage.noise
            within = fitted.root.mT @ directions * np.sqrt(shrinkage.spread / noise)[:, None, None]
            # Doubt about g moves the coefficients along the line to zero.
            doubt = (
                slopes * np.sqrt(np.maximum(shrinkage.square - shrinkage.mean**2, 0) / noise)[:, None, None]
            )
            root = np.hstack([within, doubt]).reshape(-1, width)
            means = space.base + shrinkage.mean[:, None] * slopes[:, 0]
            blocks.append((weights[fitted.places], noise, means, root, np.full(count, size + 1)))
        self.weights, noise, means, roots, sizes = map(np.concatenate, zip(*blocks, strict=True))
        self.components, self.scales = (len(noise),), np.sqrt(noise * (1 - 2 / space.df))
        self._flat = slice(1 + len(means), 1 + len(means) + space.flat.root.shape[1])
        self._own, self._edges = slice(self._flat.stop, self._flat.stop + len(roots)), np.cumsum([0, *sizes])
        average = self.weights @ means
        root = np.vstack([means - average, space.flat.root.T, roots]).T
        middle = average if centre is None else centre
        solution = Solution(middle, root, space.null, np.zeros(()), np.zeros((), np.intp))
        super().__init__(problem, solution, space.df, self.weights @ self.scales)

    def projection(self, combined: Floats) -> Projection:
        leverage = np.add.reduceat(combined[:, self._own] ** 2, self._edges[:-1], axis=1)
        leverage += squared_norms(combined[:, self._flat])[:, None]
        # A model that has none of these coefficients gives exactly 0, and not a difference of roundings.
        location = np.where(leverage > 0, combined[:, :1] + combined[:, 1 : self._flat.start], 0.0)
        lost = squared_norms(combined[:, self._own.stop :]) > leverage.max(axis=1)
        location[lost] = leverage[lost] = np.nan
        return Projection(location, leverage)

    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        location = projection.location
        noise, extra = np.asarray(noise)[..., None], np.asarray(extra)[..., None]
        scale = np.sqrt(self.scales**2 * (projection.leverage + noise) + extra)
        if not (absent := scale == 0).any():
            return Mixture(StudentT, self.weights, location, scale, self.df, alike=0.02)
        weights, widest = np.where(absent, 0, self.weights), scale.max(axis=-1, keepdims=True)
        share, spike = weights.sum(axis=-1), np.where(absent, location, -np.inf).max(axis=-1)
        # What no representative has gets a stand-in, which its tiny probability hides.
        weights = np.where(widest == 0, 1, weights + 1e-300)
        scale = np.where(absent, widest + (widest == 0), scale)
        slab = Mixture(StudentT, weights / weights.sum(axis=-1, keepdims=True), location, scale, self.df)
        some = absent.any(axis=-1)
        return SpikeAndSlab(np.where(some, share, 1.0)[()], slab, np.where(some, spike, 0.0)[()])

    def _draw(self, combined: Floats, n: int, generator: np.random.Generator, rest: Any = 0.0) -> Draws:
        location, within = self.projection(combined[:, : self._own.stop]).location.T, combined[:, self._own]
        chosen = generator.choice(len(self.weights), n, p=self.weights)
        noise = NoiseScale(self.df / 2, self.df / 2 * self.scales[chosen] ** 2).rvs((n,), generator)
        flat = combined[:, self._flat].T
        changes, sizes = generator.standard_normal((n, len(flat))) @ flat, np.diff(self._edges)[chosen]
        for step in range(sizes.max(initial=0)):
            rows = np.flatnonzero(sizes > step)
            changes[rows] += (
                generator.standard_normal((len(rows), 1)) * within.T[self._edges[chosen[rows]] + step]
            )
        return Draws(location[chosen] + noise[:, None] * changes, noise)

    @cached_property
    def noise_sd(self) -> Distribution:
        return Mixture(NoiseScale, self.weights, self.df / 2, self.df / 2 * self.scales**2)


class AveragedScope(CoefficientScope):
    """Where an expression is about one term, its probability of not being 0 is that term's inclusion."""

    def __init__(self, layout: Layout, posterior: AveragedPosterior, included: Floats) -> None:
        super().__init__(layout, posterior)
        self._included = dict(zip(layout.names, zip(layout.owners, included, strict=True), strict=True))

    def exact(self, node: Node) -> Distribution | None:
        distribution = super().exact(node)
        terms = {self._included[name] for name in names_in(node) if name in self._included}
        if isinstance(distribution, SpikeAndSlab) and len(terms) == 1 and distribution.share > 0:
            return replace(distribution, share=terms.pop()[1])
        return distribution
