"""The exact distribution of a correlation in a Wishart or inverse Wishart matrix."""

from functools import cache, cached_property

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Distribution, Size, Values, draw_shape, points
from conjugant.support.arrays import EPSILON, Floats

_NODES = 64
_NEWTON_STEPS = 6
# The error after a step is below the square of the error before it.
_CLOSE_ENOUGH = 1e-6
_CURVE_DEGREE = 24
# Past this, SciPy's hypergeometric function is unreliable near 1, and its series is done in a few terms.
_SERIES_FROM = 30


@cache
def _rule() -> tuple[Floats, Floats]:
    """Return Gauss-Legendre nodes and weights for (0, ∞), crowded for a tail that falls by e in about 1."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    reach = np.arcsinh(45.0) / 2
    return np.sinh(reach * (nodes + 1)), weights * reach * np.cosh(reach * (nodes + 1))


def _hypergeometric(third: float, point: Values) -> Values:
    """Return ₂F₁(½, ½; third; point), for points in [0, 1]."""
    if third < _SERIES_FROM:
        return special.hyp2f1(0.5, 0.5, third, point)
    terms = [1.0]
    while terms[-1] > EPSILON and (order := len(terms)) < 60:
        terms.append(terms[-1] * (order - 0.5) ** 2 / (order * (third + order - 1)))
    return np.polyval(terms[::-1], point)


def _log_cosh(value: Values) -> Values:
    return np.log1p(2 * np.sinh(np.clip(value, -300, 300) / 2) ** 2)


class Correlation(Distribution):
    """The correlation of a 2 x 2 Wishart or inverse Wishart matrix with `df` > 1, whose scale has `centre`.

    That is Fisher's distribution of the correlation of df + 1 normal rows. `centre` may be an array.
    Probabilities are integrals over z = arctanh(correlation), in which the density is nearly normal.
    """

    def __init__(self, centre: ArrayLike, df: float) -> None:
        self.centre: Values = np.clip(np.asarray(centre, dtype=float), EPSILON - 1, 1 - EPSILON)
        self.df = df
        self._middle, self._width = np.arctanh(self.centre), 1 / np.sqrt(df - 1)

    def _density(self, gap: Values) -> Values:
        """Return the unnormalised density at `gap`, which is z less its middle. The last axis is of nodes."""
        middle = self._middle[..., None]
        logarithm = (_log_cosh(middle + gap) - _log_cosh(middle)) / 2 - (self.df - 0.5) * _log_cosh(gap)
        product = np.tanh(middle) * np.tanh(middle + gap)
        return np.exp(logarithm) * _hypergeometric(self.df + 0.5, (1 + product) / 2)

    def _tail(self, gap: Values, side: Values) -> tuple[Floats, Floats]:
        """Return nodes (..., k) from `gap` outwards on one `side`, and the unnormalised mass at each."""
        nodes, weights = _rule()
        gap, side = np.asarray(gap)[..., None], np.asarray(side)[..., None]
        step = 1 / (1 / self._width + (self.df - 1) * np.abs(np.tanh(gap)))
        gaps = gap + side * step * nodes
        return gaps, self._density(gaps) * step * weights

    @cached_property
    def _total(self) -> Values:
        return sum(self._tail(0.0, side)[1].sum(axis=-1) for side in (-1.0, 1.0))

    def _smaller_tail(self, gap: Values) -> Values:
        return self._tail(gap, np.where(gap > 0, 1.0, -1.0))[1].sum(axis=-1) / self._total

    def _beyond(self, value: ArrayLike, above: bool) -> Values:
        with np.errstate(divide="ignore"):
            gap = np.arctanh(np.clip(points(value, self.centre), -1, 1)) - self._middle
        tail = np.where(np.isinf(gap), 0.0, self._smaller_tail(np.clip(gap, -100, 100)))
        return np.where((gap > 0) == above, tail, 1 - tail)[()]

    def cdf(self, value: ArrayLike) -> Values:
        return self._beyond(value, above=False)

    def sf(self, value: ArrayLike) -> Values:
        return self._beyond(value, above=True)

    def ppf(self, probability: ArrayLike) -> Values:
        wanted = special.ndtri(points(probability, self.centre))
        score = np.clip(wanted, -30, 30)
        gap = score * self._width + np.zeros_like(self._middle)
        for _ in range(_NEWTON_STEPS):
            # Newton's method on the normal score, which is nearly a straight line in z.
            reached = special.ndtri(self._smaller_tail(gap)) * np.where(gap > 0, -1, 1)
            density = self._density(np.asarray(gap)[..., None])[..., 0] / self._total
            gap = gap + (score - reached) * np.exp(-(reached**2) / 2) / np.sqrt(2 * np.pi) / density
            if not (np.abs(score - reached) > _CLOSE_ENOUGH).any():
                break
        return np.tanh(np.where(np.isinf(wanted), wanted, self._middle + gap))[()]

    def mean(self) -> Values:
        half = self.df / 2
        shrinkage = special.poch(half, 0.5) ** 2 / half
        return self.centre * shrinkage * _hypergeometric(half + 1, self.centre**2)

    def std(self) -> Values:
        middle, mean = self._middle[..., None], np.asarray(self.mean())[..., None]
        tails = (self._tail(0.0, side) for side in (-1.0, 1.0))
        square = sum(((np.tanh(middle + gaps) - mean) ** 2 * mass).sum(axis=-1) for gaps, mass in tails)
        return np.sqrt(square / self._total)

    def summary(self, level: float = 0.95) -> dict[str, Values]:
        if self.centre.size <= 3 * _CURVE_DEGREE or self.df < _SERIES_FROM:
            return super().summary(level)
        # With this many degrees of freedom, each answer is a polynomial in the centre to about ten digits.
        nodes = chebyshev.chebpts1(_CURVE_DEGREE + 1)
        _, sd, *ends = Correlation(nodes, self.df).summary(level).values()
        curves = np.column_stack([sd / (1 - nodes**2), *(np.arctanh(ends) - np.arctanh(nodes))])
        fitted: Values = chebyshev.chebval(self.centre, chebyshev.chebfit(nodes, curves, _CURVE_DEGREE))
        sd, (lower, upper) = fitted[0], np.tanh(self._middle + fitted[1:])
        return {"mean": self.mean(), "sd": sd * (1 - self.centre**2), "lower": lower, "upper": upper}

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        shape = draw_shape(size, self.centre.shape)
        first, second = (np.sqrt(generator.chisquare(df, shape)) for df in (self.df, self.df - 1))
        along = generator.standard_normal(shape) + np.sinh(self._middle) * first
        return along / np.hypot(along, second)
