"""The Beta distribution, its odds, and any distribution shifted and scaled."""

from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, floats, points, tail_of
from conjugant.distributions.log_scale import LogOdds, beta_cdf, beta_tails, log_gamma_draws

_QUANTILE_TOLERANCE = 2e-9
_BISECTIONS = 64
_MANY_CASES = 50


def distinct(*arrays: Values) -> tuple[Values, Values]:
    """Return the distinct cases (arrays, cases) among arrays of one shape, and each element's case.

    Among many categories or groups, most have the counts of another.
    """
    stacked = np.array([array.ravel() for array in arrays])
    order = np.lexsort(stacked[::-1])
    ordered, first, back = stacked[:, order], np.ones(len(order), bool), np.empty_like(order)
    first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    back[order] = np.cumsum(first) - 1
    return ordered[:, first], back.reshape(arrays[0].shape)


class _TwoShapes(Distribution):
    def __init__(self, a: ArrayLike, b: ArrayLike) -> None:
        self.a: Values = floats("shape", a, None)[()]
        self.b: Values = floats("shape", b, None)[()]

    @abstractmethod
    def _tails(self, value: ArrayLike) -> tuple[Values, Values]: ...

    def cdf(self, value: ArrayLike) -> Values:
        return self._tails(value)[0][()]

    def sf(self, value: ArrayLike) -> Values:
        return self._tails(value)[1][()]

    def log_odds_draws(self, size: Size, generator: np.random.Generator) -> Values:
        """Return draws of log(X / (1 - X)), which no small shape rounds to an end."""
        shape = draw_shape(size, np.broadcast(self.a, self.b).shape)
        return log_gamma_draws(self.a, shape, generator) - log_gamma_draws(self.b, shape, generator)


class Beta(_TwoShapes):
    """Beta(a, b), broadcast together: a share with `a` for it and `b` against. `b` = 0 is a share of 1."""

    def mean(self) -> Values:
        return self.a / (self.a + self.b)

    def std(self) -> Values:
        total = self.a + self.b
        return np.sqrt(self.a * self.b / (total + 1)) / total

    def _tails(self, value: ArrayLike) -> tuple[Values, Values]:
        share = np.clip(points(value, self.a, self.b), 0, 1)
        return beta_tails(self.a, self.b, share, 1 - share)

    def ppf(self, probability: ArrayLike) -> Values:
        cases = np.broadcast_arrays(self.a, self.b, points(probability, self.a, self.b))
        if cases[0].size < _MANY_CASES:
            return _quantiles(*cases)[()]
        cases, back = distinct(*cases)
        return _quantiles(*cases)[back]

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        lower, upper = self.ppf(self.both_ends(level))
        return lower, upper

    def both_ends(self, level: float) -> Values:
        """Return the probabilities at an interval's ends, shaped so that one call of a `ppf` answers both."""
        tail = tail_of(level)
        return np.reshape([tail, 1 - tail], (2,) + (1,) * np.broadcast(self.a, self.b).ndim)

    def logpdf(self, value: ArrayLike) -> Values:
        """Return the log density."""
        share = points(value, self.a, self.b)
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = LogOdds(*np.broadcast_arrays(self.a, self.b))
            inside = odds.log_density(np.nan_to_num(special.logit(share))) - np.log(share * (1 - share))
            powers = special.xlogy(self.a - 1, share) + special.xlog1py(self.b - 1, -share)
            ends = powers - special.betaln(self.a, self.b)
        outside, at_an_end = (share < 0) | (share > 1), (share == 0) | (share == 1)
        return np.select([outside, at_an_end], [-np.inf, ends], inside)[()]

    def pdf(self, value: ArrayLike) -> Values:
        """Return the density."""
        return np.exp(self.logpdf(value))

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        with np.errstate(divide="ignore"):
            return special.expit(self.log_odds_draws(size, generator))


def _quantiles(a: Values, b: Values, chance: Values) -> Values:
    share = np.asarray(special.betaincinv(a, b, chance))
    # SciPy's inverse is far off for some large shapes, and stops short of 0 for small ones.
    error = np.abs(beta_cdf(a, b, share) - chance)
    wrong = ~(error <= _QUANTILE_TOLERANCE * np.minimum(chance, 1 - chance)) & (chance > 0) & (chance < 1)
    if wrong.any():
        share[wrong] = _bisected(a[wrong], b[wrong], chance[wrong])
    return share


def _bisected(a: Values, b: Values, chance: Values) -> Values:
    """Return the quantile to the last bit. Positive floats are in the order of their bits as integers."""
    low, high = np.zeros(len(a), np.int64), np.ones(len(a)).view(np.int64)
    for _ in range(_BISECTIONS):
        middle = (low + high) // 2
        share = middle.view(np.float64)
        below, above = beta_tails(a, b, share, 1 - share)
        short = np.where(chance <= 0.5, below < chance, above > 1 - chance)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(high.view(np.float64) < 1e-307, 0.0, high.view(np.float64))


class Odds(_TwoShapes):
    """X / (1 - X) for X ~ Beta(a, b): the ratio of two shares. It is also called Beta prime."""

    def mean(self) -> Values:
        with np.errstate(divide="ignore"):
            return self.a / np.maximum(self.b - 1, 0)

    def std(self) -> Values:
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.sqrt(self.a * (self.a + self.b - 1) / np.maximum(self.b - 2, 0)) / (self.b - 1)
        return np.where(self.b > 1, spread, np.nan)[()]

    def _tails(self, value: ArrayLike) -> tuple[Values, Values]:
        odds = np.maximum(points(value, self.a, self.b), 0)
        with np.errstate(divide="ignore", over="ignore"):
            return beta_tails(self.a, self.b, 1 / (1 + 1 / odds), 1 / (1 + odds))

    def ppf(self, probability: ArrayLike) -> Values:
        chance = points(probability, self.a, self.b)
        share = Beta(self.a, self.b).ppf(chance)
        with np.errstate(divide="ignore", over="ignore"):
            return (share / np.where(share <= 0.5, 1 - share, Beta(self.b, self.a).ppf(1 - chance)))[()]

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        with np.errstate(over="ignore"):
            return np.exp(self.log_odds_draws(size, generator))


class Scaled(Distribution):
    """`shift + factor · X` for a continuous X. `factor` is one number, and not zero."""

    def __init__(self, base: Distribution, factor: float, shift: float) -> None:
        self.base, self.factor, self.shift = base, factor, shift

    def mean(self) -> Values:
        return self.shift + self.factor * self.base.mean()

    def std(self) -> Values:
        return abs(self.factor) * self.base.std()

    def _unscaled(self, value: ArrayLike) -> Values:
        return (points(value) - self.shift) / self.factor

    def cdf(self, value: ArrayLike) -> Values:
        return (self.base.cdf if self.factor > 0 else self.base.sf)(self._unscaled(value))

    def sf(self, value: ArrayLike) -> Values:
        return (self.base.sf if self.factor > 0 else self.base.cdf)(self._unscaled(value))

    def ppf(self, probability: ArrayLike) -> Values:
        chance = points(probability)
        return self.shift + self.factor * self.base.ppf(chance if self.factor > 0 else 1 - chance)

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        first, second = (self.shift + self.factor * end for end in self.base.interval(level))
        return (first, second) if self.factor > 0 else (second, first)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        return self.shift + self.factor * self.base.rvs(size, generator)


def scaled(base: Distribution, factor: float, shift: float) -> Distribution:
    """Return `shift + factor · base`, which is `base` itself where that changes nothing."""
    return base if (factor, shift) == (1, 0) else Scaled(base, factor, shift)
