"""Finite mixtures of one kind of distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, points, tail_of
from conjugant.distributions.mixture_quantiles import (
    DRAWS_TOLERANCE,
    average,
    quantiles,
    summary_of_normals,
    weights_of,
)
from conjugant.distributions.student import StudentT
from conjugant.support.arrays import Floats, rows_of
from conjugant.support.parallel import in_threads, spans

_TASK_CELLS = 2**16
# An end node with more than this share of a moment shows that the integral behind it does not converge.
_DIVERGENT_SHARE = 1e-3


class Mixture(Distribution):
    """`kind(*parameters)` with `weights`, all broadcast to (..., K), where K counts the components.

    With `lattice`, the components are the nodes of an integral that has been cut off at both ends. Quantiles
    are found to about `alike`² of the spread.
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
        return average(values, self.weights)

    def _moment(self, values: Floats) -> Values:
        """Average values that are not negative. A moment that the lattice only cuts short is infinite."""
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
        """Return the log density."""
        return special.logsumexp(self.components.logpdf(self._points(value)[..., None]), -1, self.weights)

    def pdf(self, value: ArrayLike) -> Values:
        """Return the density."""
        return np.exp(self.logpdf(value))

    def ppf(self, probability: ArrayLike) -> Values:
        chances = self._points(probability)
        shape = np.broadcast_shapes(chances.shape, self._shape[:-1])
        by_row = np.broadcast_to(chances, shape) if chances.ndim else chances
        return self._quantiles(by_row.reshape(1, -1), shape)[0]

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        tail = tail_of(level)
        lower, upper = self._quantiles(np.array([[tail], [1 - tail]]), self._shape[:-1])
        return lower, upper

    def _quantiles(self, chances: Floats, shape: tuple[int, ...]) -> Floats:
        """Return the quantiles (c, *shape) of n mixtures at `chances`, which are (c, 1) or (c, n)."""
        count = self._shape[-1]

        def by_row(values: Any) -> Any:
            return np.broadcast_to(values, (*shape, count)).reshape(-1, count)

        first, *others = self._parameters
        parameters = [by_row(first), *(by_row(other) if np.ndim(other) else other for other in others)]
        weights = self.weights if self.weights.shape == (count,) else by_row(self.weights)

        def solve(span: slice) -> Floats:
            wanted = chances[:, span] if chances.shape[1] > 1 else chances
            some = [rows_of(parameter, span) for parameter in parameters]
            return quantiles(self._kind, weights_of(weights, span), some, wanted, self._alike**2)

        parts = in_threads(solve, spans(0, len(parameters[0]), _TASK_CELLS // count + 1))
        return np.concatenate([np.zeros((len(chances), 0)), *parts], axis=1).reshape(len(chances), *shape)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, self._shape[:-1])
        below = generator.random((*shape, 1)) > np.cumsum(self.weights, axis=-1)[..., :-1]
        chosen = below.sum(axis=-1, keepdims=True)
        full = (*shape, self._shape[-1])
        parameters = (np.broadcast_to(parameter, full) for parameter in self._parameters)
        picked = (np.take_along_axis(parameter, chosen, -1)[..., 0] for parameter in parameters)
        return self._kind(*picked).rvs(None, generator)


class MixtureOfDraws(Mixture):
    """Equal mixtures of normals, one for each posterior draw: `means` and `variances` are (..., K).

    Quantiles are found to well within the draws' own error.
    """

    def __init__(self, means: Floats, variances: Floats) -> None:
        weights, self._variances = np.full(means.shape[-1], 1 / means.shape[-1]), variances
        super().__init__(StudentT, weights, means, np.sqrt(variances), np.inf, alike=DRAWS_TOLERANCE**0.5)

    def summary(self, level: float = 0.95) -> dict[str, Values]:
        columns = summary_of_normals(self.components.location, self._variances, tail_of(level))
        return dict(zip(("mean", "sd", "lower", "upper"), columns, strict=True))

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        summary = self.summary(level)
        return summary["lower"], summary["upper"]
