"""Finite mixtures of one kind of distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, points
from conjugant.support.arrays import Floats, rows_of
from conjugant.support.parallel import in_threads, spans

_TASK_CELLS = 2**16
_MOST_STEPS = 200
# An end node with more than this share of a moment shows that the integral behind it does not converge.
_DIVERGENT_SHARE = 1e-3


class Mixture(Distribution):
    """`kind(*parameters)` with `weights`, all broadcast to (..., K), where K counts the components.

    With `lattice`, the components are the nodes of an integral that has been cut off at both ends. Where
    the components' quantiles differ by less than `alike` of their spread, their average is the mixture's.
    """

    def __init__(
        self,
        kind: Callable[..., Any],
        weights: Floats,
        *parameters: Any,
        lattice: bool = False,
        alike: float = 1e-4,
    ) -> None:
        self._kind, self._parameters, self._lattice, self._alike = kind, parameters, lattice, alike
        self.weights, self.components = weights, kind(*parameters)
        self._shape = np.broadcast_shapes(weights.shape, *map(np.shape, parameters))

    def _points(self, values: ArrayLike) -> Floats:
        return points(values, np.broadcast_to(0, self._shape[:-1]))

    def _average(self, values: Floats) -> Values:
        return np.einsum("...k,...k->...", *np.broadcast_arrays(self.weights, values))[()]

    def _moment(self, values: Floats) -> Values:
        """The average of values that are not negative, or infinity where the lattice only cuts it short."""
        total = self._average(values)
        if not self._lattice or self._shape[-1] == 1:
            return total
        ends = (self.weights[..., [0, -1]] * values[..., [0, -1]]).max(axis=-1)
        return np.where(ends > _DIVERGENT_SHARE * total, np.inf, total)[()]

    def mean(self) -> Values:
        return self._average(self.components.mean())

    def std(self) -> Values:
        with np.errstate(invalid="ignore"):
            gaps = self.components.mean() - np.asarray(self.mean())[..., None]
            return np.sqrt(self._moment(self.components.var() + gaps**2))

    def cdf(self, value: ArrayLike) -> Values:
        return np.minimum(self._average(self.components.cdf(self._points(value)[..., None])), 1)

    def sf(self, value: ArrayLike) -> Values:
        return np.minimum(self._average(self.components.sf(self._points(value)[..., None])), 1)

    def tails(self, value: ArrayLike) -> tuple[Values, Values]:
        below, above = self.components.tails(self._points(value)[..., None])
        return np.minimum(self._average(below), 1), np.minimum(self._average(above), 1)

    def logpdf(self, value: ArrayLike) -> Values:
        """The log density."""
        return special.logsumexp(self.components.logpdf(self._points(value)[..., None]), -1, self.weights)

    def pdf(self, value: ArrayLike) -> Values:
        """The density."""
        return np.exp(self.logpdf(value))

    def ppf(self, probability: ArrayLike) -> Values:
        chances = self._points(probability)
        shape, count = np.broadcast_shapes(chances.shape, self._shape[:-1]), self._shape[-1]

        def by_row(values: Any) -> Any:
            return np.broadcast_to(values, (*shape, count)).reshape(-1, count) if np.ndim(values) else values

        arrays = [by_row(each) for each in (self.weights, *self._parameters)]
        wanted = np.broadcast_to(chances, shape).reshape(-1, 1) if chances.ndim else chances
        tasks = spans(0, len(arrays[0]), _TASK_CELLS // count + 1)
        parts = in_threads(
            lambda span: self._quantiles(*(rows_of(each, span) for each in (wanted, *arrays))), tasks
        )
        return np.concatenate([np.zeros(0), *parts]).reshape(shape)[()]

    def _quantiles(self, chances: Any, weights: Floats, *parameters: Any) -> Floats:
        """Newton's method on the nearer tail, kept between the components' own quantiles."""
        with np.errstate(all="ignore"):
            components = self._kind(*parameters)
            each = np.broadcast_to(components.ppf(chances), weights.shape)
            spread = np.einsum("nk,nk->n", weights, components.ppf(0.84) - components.ppf(0.16)) / 2
            value, low, high = np.einsum("nk,nk->n", weights, each), each.min(axis=1), each.max(axis=1)
            scatter = np.sqrt(np.einsum("nk,nk->n", weights, (each - value[:, None]) ** 2))
            active = np.flatnonzero(scatter > self._alike * spread)
            chances = np.broadcast_to(chances, (len(value), 1))[:, 0]
            for _ in range(_MOST_STEPS):
                if not len(active):
                    break
                shares, *chosen = (rows_of(each, active) for each in (weights, *parameters))
                part, point, chance = self._kind(*chosen), value[active], chances[active]
                if (chance > 0.5).all():
                    excess = (1 - chance) - np.einsum("nk,nk->n", shares, part.sf(point[:, None]))
                else:
                    excess = np.einsum("nk,nk->n", shares, part.cdf(point[:, None])) - chance
                low[active], high[active] = np.where(excess > 0, [low[active], point], [point, high[active]])
                step = excess / np.einsum("nk,nk->n", shares, part.pdf(point[:, None]))
                sound = (low[active] <= point - step) & (point - step <= high[active])
                # Halved on a scale that is linear near the point and logarithmic far from it.
                reach = np.arcsinh((low[active] + high[active] - 2 * point) / spread[active])
                value[active] = np.where(sound, point - step, point + np.sinh(reach / 2) * spread[active])
                # Newton's next error is about the square of this one.
                settled = sound & (np.abs(excess) <= 0.1 * self._alike * np.minimum(chance, 1 - chance))
                active = active[~settled & (value[active] != point)]
        return np.asarray(value)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, self._shape[:-1])
        below = generator.random((*shape, 1)) > np.cumsum(self.weights, axis=-1)[..., :-1]
        chosen = below.sum(axis=-1, keepdims=True)
        full = (*shape, self._shape[-1])
        picked = (
            np.take_along_axis(np.broadcast_to(each, full), chosen, -1)[..., 0] for each in self._parameters
        )
        return self._kind(*picked).rvs(None, generator)
