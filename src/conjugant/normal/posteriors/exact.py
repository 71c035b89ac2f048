"""The posteriors that have a closed form."""

import math
from abc import abstractmethod
from functools import cached_property

import numpy as np
from scipy import special

from conjugant.distributions import (
    Correlation,
    Distribution,
    InverseWishart,
    MultivariateNormal,
    MultivariateT,
    NoiseScale,
    StudentT,
)
from conjugant.linalg import invert_upper, log_determinant, squared_norms, stack_factors
from conjugant.normal.posteriors.base import NormalPosterior
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.priors.normal import Beliefs
from conjugant.statistics import Moments
from conjugant.support.arrays import Floats, Integers, read_only


class ExactNormalPosterior(NormalPosterior):
    """A posterior in closed form. `weights` (..., p) are linear combinations of the columns."""

    @abstractmethod
    def mean_of(self, weights: Floats, constant: float = 0.0) -> Distribution:
        """Return the distribution of `weights` · means + `constant`."""

    @abstractmethod
    def joint_means(self) -> MultivariateT:
        """Return the joint distribution of the means, unless they are known."""

    @abstractmethod
    def sd_of(self, weights: Floats) -> Distribution:
        """Return the distribution of the sd of `weights` · row."""

    @abstractmethod
    def _correlation(self, centre: Floats) -> Distribution: ...

    def __init__(self, mean: Floats, factor: Floats, log_evidence: float | None) -> None:
        self.mean, self.factor, self.log_evidence = read_only(mean), factor, log_evidence
        self.varying, self.unidentified = np.ones(len(mean), bool), np.zeros(factor.shape, bool)

    def correlation_of(self, first: Floats, second: Floats) -> Distribution:
        """Return the distribution of the correlation of two combinations of a row."""
        one, other = (self.factor @ weights for weights in (first, second))
        return self._correlation(np.asarray(one / np.linalg.norm(one) @ other / np.linalg.norm(other)))

    def means(self) -> Distribution:
        return self.mean_of(np.eye(len(self.mean)))

    def sds(self) -> Distribution:
        return self.sd_of(np.eye(len(self.mean)))

    def correlations(self, first: Integers, second: Integers) -> Distribution:
        unit = self.factor / np.sqrt(squared_norms(self.factor.T))
        return self._correlation((unit.T @ unit)[first, second])


class InverseWishartPosterior(ExactNormalPosterior):
    """The covariance is `spread`, an inverse Wishart, and the means are N(`mean`, covariance / `weight`).

    `weight` is infinite where the means are known.
    """

    def __init__(
        self, mean: Floats, weight: float, spread: InverseWishart, log_evidence: float | None
    ) -> None:
        super().__init__(mean, spread.factor, log_evidence)
        self.weight, self.spread = weight, spread
        self._marginal_df = spread.df - spread.dimension + 1

    @property
    def df(self) -> float:
        """The inverse Wishart's degrees of freedom."""
        return self.spread.df

    @property
    def scale(self) -> Floats:
        """The inverse Wishart's scale matrix (p, p)."""
        return self.spread.scale

    @property
    def cov(self) -> Floats:
        return np.zeros_like(self.factor) if math.isinf(self.weight) else self.covariance() / self.weight

    def covariance(self) -> Floats:
        return self.spread.mean()

    @property
    def typical_factor(self) -> Floats:
        return self.factor / math.sqrt(self._marginal_df - 2 if self._marginal_df > 2 else self.df)

    @cached_property
    def predictive(self) -> MultivariateT:
        widening = math.sqrt((1 + 1 / self.weight) / self._marginal_df)
        return MultivariateT.from_factor(self.mean, widening * self.factor, self._marginal_df)

    def mean_of(self, weights: Floats, constant: float = 0.0) -> Distribution:
        scale = np.sqrt(squared_norms(weights @ self.factor.T) / self._marginal_df / self.weight)
        return StudentT(weights @ self.mean + constant, scale, self._marginal_df)

    def joint_means(self) -> MultivariateT:
        df = self._marginal_df
        return MultivariateT.from_factor(self.mean, self.factor / math.sqrt(df * self.weight), df)

    def sd_of(self, weights: Floats) -> Distribution:
        return NoiseScale(self._marginal_df / 2, squared_norms(weights @ self.factor.T) / 2)

    def _correlation(self, centre: Floats) -> Distribution:
        return Correlation(centre, self._marginal_df + 1)

    def draw(self, n: int, generator: np.random.Generator, columns: Integers) -> NormalDraws:
        factors = self.spread.marginal(columns).factors(n, generator)
        noise = (generator.standard_normal((n, 1, len(columns))) @ factors)[:, 0]
        return NormalDraws(self.mean[columns] + noise / math.sqrt(self.weight), factors)

    def __repr__(self) -> str:
        return f"<Posterior of {len(self.mean)} columns: normal-inverse-Wishart, df {self.df:g}>"


class KnownCovariancePosterior(ExactNormalPosterior):
    """The means are the normal `location`, and the covariance is factorᵀ factor."""

    def __init__(self, location: MultivariateNormal, factor: Floats, log_evidence: float) -> None:
        super().__init__(location.mean(), factor, log_evidence)
        self.location = location

    @property
    def cov(self) -> Floats:
        return self.location.cov()

    def covariance(self) -> Floats:
        return self.factor.T @ self.factor

    @property
    def typical_factor(self) -> Floats:
        return self.factor

    @cached_property
    def predictive(self) -> MultivariateT:
        return MultivariateNormal.from_factor(self.mean, stack_factors(self.factor, self.location.factor))

    def mean_of(self, weights: Floats, constant: float = 0.0) -> Distribution:
        return self.location.combination(weights, constant)

    def joint_means(self) -> MultivariateT:
        return self.location

    def sd_of(self, weights: Floats) -> Distribution:
        return StudentT(np.sqrt(squared_norms(weights @ self.factor.T)), 0.0, np.inf)

    def _correlation(self, centre: Floats) -> Distribution:
        return StudentT(centre, np.zeros_like(centre), np.inf)

    def draw(self, n: int, generator: np.random.Generator, columns: Integers) -> NormalDraws:
        factors = np.broadcast_to(self.factor[:, columns], (n, len(self.factor), len(columns)))
        return NormalDraws(self.location.marginal(columns).rvs(n, generator), factors)

    def __repr__(self) -> str:
        return f"<Posterior of {len(self.mean)} columns: normal means, known covariance>"


def solve(beliefs: Beliefs, moments: Moments) -> ExactNormalPosterior:
    """Return the posterior of complete rows under conjugate beliefs."""
    if beliefs.mean_factor is not None:
        return _known_covariance(
            MultivariateNormal.from_factor(beliefs.mean, beliefs.mean_factor), beliefs, moments
        )
    count, width = float(np.rint(moments.weight)), moments.width
    weight, gap = beliefs.weight + count, (moments.origin - beliefs.mean) + moments.offset
    share = count / weight
    kept = 1.0 if beliefs.known_mean else beliefs.weight / weight
    factor = stack_factors(beliefs.factor, moments.factor, math.sqrt(count * kept) * gap[None])
    spread = InverseWishart.from_factor(beliefs.df + count, factor)
    # From the nearer end, so that a known mean or a flat prior gives its answer to the last digit.
    mean = beliefs.mean + share * gap if share < 0.5 else moments.mean - kept * gap
    if not beliefs.weight:
        return InverseWishartPosterior(mean, weight, spread, None)
    gammas = special.multigammaln(spread.df / 2, width) - special.multigammaln(beliefs.df / 2, width)
    volumes = beliefs.df * log_determinant(beliefs.factor) - spread.df * log_determinant(spread.factor)
    log_evidence = gammas + volumes + width / 2 * (math.log(kept) - count * math.log(math.pi))
    return InverseWishartPosterior(mean, weight, spread, float(log_evidence))


def _known_covariance(prior: MultivariateNormal, beliefs: Beliefs, moments: Moments) -> ExactNormalPosterior:
    count, width, factor = float(np.rint(moments.weight)), moments.width, beliefs.factor
    if not count:
        return KnownCovariancePosterior(prior, factor, 0.0)
    likelihood = MultivariateNormal.from_factor(moments.mean, factor / math.sqrt(count))
    within = squared_norms(moments.factor @ invert_upper(factor)).sum() / 2 + width / 2 * math.log(count)
    within += (count - 1) * (log_determinant(factor) + width / 2 * math.log(2 * math.pi))
    return KnownCovariancePosterior(likelihood * prior, factor, prior.log_overlap(likelihood) - float(within))
