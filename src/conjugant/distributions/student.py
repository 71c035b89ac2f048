"""Student's t, with the normal and the point mass as its limits."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, floats, points, tail_of
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

_MANY = 2048
_TASK_POINTS = 2**15
# From this many degrees of freedom, and out to this square of a deviate, the series keeps 12 digits.
_LEAST_SERIES_DF = 30
_SERIES_REACH = 36.0


class StudentT(Distribution):
    """`location + scale · t(df)`, broadcast together.

    Infinite `df` is the normal, and a zero `scale` a point mass. With `df` zero the location is exact,
    and nothing is known about the spread.
    """

    def __init__(self, location: ArrayLike, scale: ArrayLike, df: ArrayLike) -> None:
        self.location: Values = floats("location", location, None)[()]
        self.scale: Values = floats("scale", scale, None)[()]
        self.df: Values = floats("df", df, None)[()]

    def mean(self) -> Values:
        undefined = (self.df > 0) & (self.df <= 1)
        if not undefined.any():
            return self.location
        return np.where(undefined & (self.scale != 0), np.nan, self.location)[()]

    def std(self) -> Values:
        with np.errstate(divide="ignore", invalid="ignore"):
            if (self.df > 2).all():
                return self.scale / np.sqrt(1 - 2 / self.df)
            ratio = np.select([self.df > 2, self.df > 1], [1 / np.sqrt(1 - 2 / self.df), np.inf], np.nan)
            return np.where(self.scale == 0, 0.0, self.scale * ratio)[()]

    def _standardised(self, value: ArrayLike) -> Values:
        gap = points(value, self.location, self.scale, self.df) - self.location
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.scale.all():
                return gap / self.scale
            return np.where((self.scale == 0) & (gap == 0), np.inf, gap / self.scale)

    def cdf(self, value: ArrayLike) -> Values:
        return self._lower_tail(self._standardised(value))

    def sf(self, value: ArrayLike) -> Values:
        return self._lower_tail(-self._standardised(value))

    def tails(self, value: ArrayLike) -> tuple[Values, Values]:
        score = self._standardised(value)
        nearer = self._lower_tail(-np.abs(score))
        return np.where(score < 0, nearer, 1 - nearer)[()], np.where(score < 0, 1 - nearer, nearer)[()]

    def _lower_tail(self, score: Values) -> Values:
        if self.df.ndim == 0 and np.isinf(self.df):
            return special.ndtr(score)
        if self.df.ndim == 0 and self.df >= _LEAST_SERIES_DF and np.size(score) > _MANY:
            return _lower_tail_by_normal(float(self.df), score)
        if np.size(score) <= _TASK_POINTS:
            return special.stdtr(self.df, score)
        dfs, scores = (values.ravel() for values in np.broadcast_arrays(self.df, score))
        tasks = spans(0, len(scores), _TASK_POINTS)
        tails = np.concatenate(in_threads(lambda task: special.stdtr(dfs[task], scores[task]), tasks))
        return tails.reshape(np.broadcast_shapes(self.df.shape, np.shape(score)))

    def ppf(self, probability: ArrayLike) -> Values:
        chance = points(probability, self.location, self.scale, self.df)
        # From the nearer tail, so that both ends are infinite with the right sign.
        distance = np.abs(special.stdtrit(self.df, np.minimum(chance, 1 - chance)))
        if not self.scale.all():  # A point mass has its location for both ends.
            distance = np.where((self.scale == 0) & np.isinf(distance), 0.0, distance)
        return self.location + self.scale * np.copysign(distance, chance - 0.5)

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        # Quantiles are costly, and the rows of many groups share a few degrees of freedom.
        distinct, places = np.unique(self.df, return_inverse=True) if self.df.ndim else (self.df, ())
        reach = self.scale * -special.stdtrit(distinct, tail_of(level))[places]
        return self.location - reach, self.location + reach

    def logpdf(self, value: ArrayLike) -> Values:
        """Return the log density."""
        square = np.square(self._standardised(value))
        with np.errstate(divide="ignore", invalid="ignore"):
            # At 1e30 degrees of freedom this is the normal density to every digit.
            df = np.minimum(self.df, 1e30)
            constant = np.log(special.poch(df / 2, 0.5) / np.sqrt(np.pi * df))
            density = constant - (df + 1) / 2 * np.log1p(square / df) - np.log(self.scale)
        if self.scale.all():
            return density
        return np.where(
            self.scale == 0, np.where(np.asarray(value) == self.location, np.inf, -np.inf), density
        )[()]

    def pdf(self, value: ArrayLike) -> Values:
        """Return the density."""
        if self.df.ndim == 0 and np.isinf(self.df) and self.scale.all():
            return np.exp(np.square(self._standardised(value)) / -2) / (self.scale * np.sqrt(2 * np.pi))
        return np.exp(self.logpdf(value))

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, np.broadcast(self.location, self.scale, self.df).shape)
        # At 1e300 degrees of freedom a t draw is a normal one, and NumPy accepts neither 0 nor infinity.
        return self.location + self.scale * generator.standard_t(np.clip(self.df, 1e-300, 1e300), shape)[()]


def _lower_tail_by_normal(df: float, scores: Floats) -> Floats:
    """Return Student's CDF through the normal deviate with the same tail, at a fifth of the cost of SciPy's.

    That deviate is u times a very smooth function of u² = df · log(1 + t²/df).
    """
    with np.errstate(over="ignore", invalid="ignore"):
        square = df * np.log1p(scores * scores / df)
        deviates = np.zeros_like(square)
        for coefficient in _deviate_series(df):
            deviates *= square
            deviates += coefficient
        deviates *= np.sqrt(square)
    tails: Floats = special.ndtr(np.copysign(deviates, scores))
    if (far := square > _SERIES_REACH).any():
        tails[far] = special.stdtr(df, scores[far])
    return tails


@lru_cache(maxsize=16)
def _deviate_series(df: float) -> Floats:
    """Return that function's polynomial through Chebyshev's points, highest power first."""
    squares = _SERIES_REACH * np.sin(np.pi * (np.arange(10) + 0.5) / 20) ** 2
    deviates = -special.ndtri(special.stdtr(df, -np.sqrt(df * np.expm1(squares / df))))
    return np.asarray(np.polyfit(squares, deviates / np.sqrt(squares), len(squares) - 1))
