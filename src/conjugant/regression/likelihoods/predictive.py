"""The distribution of new responses: a mixture of the likelihood over values of η."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions import Distribution, Mixture, StudentT
from conjugant.distributions.base import Size, Values, draw_shape, points
from conjugant.regression.likelihoods.families import NODE_WEIGHTS, NODES, Likelihood, Outcomes, Parameters
from conjugant.support.arrays import Floats, rows_of

# The nodes that stand in for many draws, as far out as a few thousand draws reach.
_SCORES = np.linspace(-3.3, 3.3, len(NODES))
_SCORE_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
# An order of those nodes in which neighbours are far apart.
_SCATTERED = np.argsort(np.arange(len(NODES)) * 0.6180339887 % 1)
_LARGEST_COUNT = 2.0**53


@dataclass(frozen=True, eq=False, repr=False)
class Responses(Distribution):
    """m responses, each with K values `eta` (m, K) that have these `weights` (K,) and `parameters` (K,).

    `trials` are (m,), or one number. A row whose η is NaN has NaN for every answer.
    """

    likelihood: Likelihood
    eta: Floats
    weights: Floats
    parameters: Parameters = ()
    trials: Any = 1.0

    @classmethod
    def of_normals(cls, likelihood: Likelihood, means: Floats, sds: Floats, trials: Any = 1.0) -> "Responses":
        """Return the responses whose η are normal (m,), for a likelihood with no parameters."""
        return cls(likelihood, means[:, None] + sds[:, None] * NODES, NODE_WEIGHTS, (), trials)

    @cached_property
    def mean_moments(self) -> tuple[Floats, Floats]:
        """The mean and the variance (m,) of one trial's expected value."""
        with np.errstate(all="ignore"):
            means = self.likelihood.mean(self.eta)
            centre = means @ self.weights
            return centre, (means - centre[:, None]) ** 2 @ self.weights

    def mean(self) -> Values:
        return self.trials * self.mean_moments[0]

    def std(self) -> Values:
        with np.errstate(all="ignore"):
            noise = self.likelihood.variance(self.eta, self.parameters) @ self.weights
            return np.sqrt(self.trials * noise + self.trials**2 * self.mean_moments[1])

    def _outcomes(self, value: ArrayLike) -> Outcomes:
        values = points(value, self.eta[:, 0])[..., None]
        return Outcomes(values, np.reshape(self.trials, (-1, 1)))

    def _tail(self, tail: Callable[..., Floats], value: ArrayLike, at_infinity: float) -> Values:
        rows = self._outcomes(value)
        rows = Outcomes(np.floor(rows.values), rows.trials) if self.likelihood.is_count else rows
        with np.errstate(all="ignore"):
            chances = np.where(rows.values == np.inf, at_infinity, tail(rows, self.eta, self.parameters))
        return np.minimum(chances @ self.weights, 1) + 0 * self.eta[:, 0]

    def cdf(self, value: ArrayLike) -> Values:
        return self._tail(self.likelihood.cdf, value, 1.0)

    def sf(self, value: ArrayLike) -> Values:
        return self._tail(self.likelihood.sf, value, 0.0)

    def logpdf(self, value: ArrayLike) -> Values:
        """Return the log density, which for a count is its log probability."""
        rows = self._outcomes(value)
        with np.errstate(all="ignore"):
            densities = self.likelihood.log_density(rows, self.eta, self.parameters)
            for is_impossible, _ in self.likelihood.impossible(rows):
                densities = np.where(is_impossible & ~np.isnan(rows.values + self.eta), -np.inf, densities)
            return special.logsumexp(densities, -1, self.weights)

    def pdf(self, value: ArrayLike) -> Values:
        """Return the density, which for a count is its probability."""
        return np.exp(self.logpdf(value))

    logpmf, pmf = logpdf, pdf

    @cached_property
    def _compressed(self) -> "Responses":
        """These responses on few nodes, since a quantile takes many special functions of each.

        Each row keeps its η's quantiles, and the parameters are taken to be independent of those.
        """
        count = self.eta.shape[1]
        if count <= len(_SCORES):
            return self
        eta = np.sort(self.eta, axis=1)[:, (special.ndtr(_SCORES) * count).astype(np.intp)]
        chances = np.empty(len(_SCORES))
        chances[_SCATTERED] = np.cumsum(_SCORE_WEIGHTS[_SCATTERED]) - _SCORE_WEIGHTS[_SCATTERED] / 2
        # Draws of the parameters are in the order of the spread that they give, which a tail's df adds to.
        first, *others = self.parameters or (np.zeros(count),)
        spreads = first * special.stdtrit(others[0], 0.975) if others else first
        chosen = np.argsort(spreads)[(chances * count).astype(np.intp)]
        parameters = tuple(values[chosen] for values in self.parameters)
        return Responses(self.likelihood, eta, _SCORE_WEIGHTS, parameters, self.trials)

    def ppf(self, probability: ArrayLike) -> Values:
        chances = points(probability, self.eta[:, 0])
        if not self.likelihood.is_count:
            few = self._compressed
            return Mixture(StudentT, few.weights, few.eta, *few.parameters, alike=1e-2).ppf(chances)
        chances = np.broadcast_to(chances, np.broadcast_shapes(chances.shape, self.eta.shape[:1]))
        quantiles = [self._count_quantiles(row) for row in chances.reshape(-1, len(self.eta) or 1)]
        return np.reshape(quantiles, chances.shape)

    def _count_quantiles(self, chances: Floats) -> Floats:
        """Return the least counts (m,) whose `cdf` reaches these chances, by bisection."""
        mean, is_bounded = self.mean(), self.likelihood.link == "logit"
        is_known = (chances >= 0) & (chances <= 1) & ~np.isnan(mean)
        if is_bounded and np.all(self.trials == 1):
            return np.where(is_known, 1 - mean < chances, np.nan)
        few, sd = self._compressed, self.std()
        with np.errstate(all="ignore"):
            # Cantelli's inequality brackets a quantile.
            odds = np.sqrt(chances / (1 - chances))
            low = np.fmax(np.floor(mean - sd / odds) - 1, -1)
            high = np.fmin(np.ceil(mean + sd * odds), self.trials if is_bounded else _LARGEST_COUNT)
            while len(rows := np.flatnonzero(is_known & (chances < 1) & (high - low > 1))):
                # A bracket that spans orders of magnitude is halved on the logarithmic scale.
                middle = np.floor(np.sqrt((low[rows] + 2) * (high[rows] + 1)) - 1.5).clip(
                    low[rows] + 1, high[rows] - 1
                )
                outcomes = Outcomes(middle[:, None], np.reshape(rows_of(self.trials, rows), (-1, 1)))
                reaches = (
                    self.likelihood.cdf(outcomes, few.eta[rows], few.parameters) @ few.weights
                    >= chances[rows]
                )
                high[rows[reaches]], low[rows[~reaches]] = middle[reaches], middle[~reaches]
        return np.where(is_known, np.where(high < _LARGEST_COUNT, high, np.inf), np.nan)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, self.eta.shape[:1])
        chosen = generator.choice(len(self.weights), shape[:-1], p=self.weights)
        parameters = tuple(values[chosen, None] for values in self.parameters)
        return draw_responses(self.likelihood, self.trials, self.eta.T[chosen], parameters, generator)


@dataclass(frozen=True, eq=False, repr=False)
class ExpectedResponses(Distribution):
    """The means, for one trial, of some `responses` whose η have the distributions `linear`."""

    responses: Responses
    linear: Distribution

    def mean(self) -> Values:
        return self.responses.mean_moments[0]

    def std(self) -> Values:
        return np.sqrt(self.responses.mean_moments[1])

    def cdf(self, value: ArrayLike) -> Values:
        return self.linear.cdf(self._linked(value))

    def sf(self, value: ArrayLike) -> Values:
        return self.linear.sf(self._linked(value))

    def _linked(self, value: ArrayLike) -> Floats:
        with np.errstate(divide="ignore"):
            return self.responses.likelihood.linked(points(value))

    def _unlinked(self, eta: Floats) -> Values:
        with np.errstate(over="ignore"):
            return self.responses.likelihood.mean(eta)

    def ppf(self, probability: ArrayLike) -> Values:
        return self._unlinked(self.linear.ppf(probability))

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        lower, upper = map(self._unlinked, self.linear.interval(level))
        return lower, upper

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        return self._unlinked(self.linear.rvs(size, generator))


def draw_responses(
    likelihood: Likelihood, trials: Any, eta: Floats, parameters: Parameters, generator: np.random.Generator
) -> Floats:
    """Return a response for each η, which is NaN where that or the number of trials is."""
    is_unknown = np.isnan(eta + trials)
    with np.errstate(over="ignore"):
        draws = likelihood.draw(np.nan_to_num(trials), np.where(is_unknown, 0.0, eta), parameters, generator)
    return np.where(is_unknown, np.nan, draws)
