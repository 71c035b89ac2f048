"""Beta variables as log odds, and Gamma variables as logarithms.

On these scales each density is smooth, has one peak, and is never infinite, whatever its parameters. It is
computed from the distance to that peak: the textbook formula loses six digits at a count of 1e9.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from conjugant.distributions.base import Values
from conjugant.support.arrays import Floats

# Below this log, a lower tail is an exact power law, which continues it to where floats cannot go.
_POWER_LAW = -600.0
_LOG_NOTHING = -760.0
_RUNGS = np.concatenate([[2.0, 4, 8, 16, 24, 32, 40], 4.0 ** np.arange(3, 60)])
_LADDER = np.concatenate([-_RUNGS[::-1], [0.0], _RUNGS])
# Subtracting a tail from 1 keeps enough digits of the other while that is at least this large.
_SAFE_TAIL = 1e-3
# Rounding 1 - x costs a Beta tail this many units in the last place, at most.
_SAFE_EXPONENT = 2e4
# With b below this shape SciPy forms x^a alone, which underflows long before the tail does.
_SMALL_SHAPE = 40
_DEEP_TAIL = 1e-200
# From this shape on, SciPy's series for the lower Gamma tail can stop short, and be wrong in every digit.
_LARGE_SHAPE = 1e4


def stirling_remainder(value: Values) -> Values:
    """Return log Γ(x) - ((x - ½) log x - x + ½ log 2π)."""
    inverse = 1 / np.maximum(value, 30.0)
    square = inverse * inverse
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    direct = special.gammaln(value) - (value - 0.5) * np.log(value) + value - math.log(2 * math.pi) / 2
    return np.where(value < 30, direct, series)


def beta_cdf(a: Values, b: Values, share: Values) -> Values:
    """Return P(X ≤ share) for X ~ Beta(a, b)."""
    # For whole shapes SciPy raises a rounded 1 - x to the power b. The next float is not whole.
    return special.betainc(a, np.where(b > _SAFE_EXPONENT, np.nextafter(b, np.inf), b), share)


def beta_tails(a: Values, b: Values, share: Values, rest: Values) -> tuple[Values, Values]:
    """Return P(X ≤ share) and P(X > share) for X ~ Beta(a, b), each with its digits. `rest` is 1 - share."""
    below, above = _plain_tails(a, b, share, rest)
    return _mended(below, a, b, share, rest), _mended(above, b, a, rest, share)


def _mended(below: Values, a: Values, b: Values, share: Values, rest: Values) -> Values:
    """Take the deepest values from the hypergeometric series, whose terms there fall tenfold each."""
    if (deep := (below < _DEEP_TAIL) & (b < _SMALL_SHAPE) & (share > 0) & (rest > 0)).any():
        a, b, share, rest = (np.broadcast_to(array, deep.shape)[deep] for array in (a, b, share, rest))
        steps = np.arange(1, 15)[:, None]
        series = 1 + np.cumprod((b - steps) / (a + steps) * (share / rest), axis=0).sum(axis=0)
        below[deep] = np.exp(LogOdds(a, b).log_density(np.log(share / rest)) - np.log(a * rest)) * series
    return below


def _plain_tails(a: Values, b: Values, share: Values, rest: Values) -> tuple[Values, Values]:
    mirrored = share > rest
    a, b, small = np.where(mirrored, b, a), np.where(mirrored, a, b), np.minimum(share, rest)
    near = np.where((a == b) & (share == rest), 0.5, beta_cdf(a, b, small))
    far = np.asarray(1 - near)
    if (thin := far < _SAFE_TAIL).any():
        a, b, small = a[thin], b[thin], np.broadcast_to(small, thin.shape)[thin]
        # betaincc takes five times as long as betainc.
        quick = b.max() < _SAFE_EXPONENT and (small * _SAFE_EXPONENT).min() > 1
        far[thin] = special.betainc(b, a, 1 - small) if quick else special.betaincc(a, b, small)
    return np.where(mirrored, far, near), np.where(mirrored, near, far)


def ladder(centre: float, scale: float, log_density: Callable[[Floats], Floats]) -> Floats:
    """Return marks for a quadrature: close together at a peak, and out to where no float holds the density.

    Each is rounded in proportion to its distance, so that the marks of like variables coincide.
    """
    offsets = min(scale, 1.0) * _LADDER
    grain = 2.0 ** np.floor(np.log2(np.maximum(np.abs(offsets) / 8, min(scale, 1.0))))
    marks: Floats = np.round((centre + offsets) / grain) * grain
    alive = np.flatnonzero(log_density(marks) > _LOG_NOTHING)
    return marks[max(alive[0] - 1, 0) : alive[-1] + 2]


class LogOdds:
    """log(X / (1 - X)) for X ~ Beta(a, b). `a` and `b` broadcast against the points."""

    def __init__(self, a: Values, b: Values) -> None:
        self.a, self.b = a, b
        self.mode, self.scale = np.log(a / b), np.sqrt(1 / a + 1 / b)
        of_a, of_b, of_both = stirling_remainder(np.array([a, b, a + b]))
        self._log_peak = of_both - of_a - of_b - np.log(self.scale * math.sqrt(2 * math.pi))

    def log_density(self, points: Floats) -> Values:
        gap = points - self.mode
        return self._log_peak - _decline(self.a, self.b, -gap) - _decline(self.b, self.a, gap)

    def tails(self, points: Values) -> tuple[Values, Values]:
        """Return the probabilities below and above."""
        within = np.clip(points, _POWER_LAW, -_POWER_LAW)
        below, above = beta_tails(self.a, self.b, special.expit(within), special.expit(-within))
        if np.any(beyond := points - within):
            below, above = _continued(below, above, self.a * np.minimum(beyond, 0))
            above, below = _continued(above, below, -self.b * np.maximum(beyond, 0))
        return below, above

    def marks(self) -> Floats:
        """Return the `ladder` of one variable."""
        return ladder(self.mode, self.scale, self.log_density)

    def span(self) -> tuple[Values, Values]:
        """Return ends with less than about 1e-14 of the probability beyond each."""
        return self.mode - 7.5 * self.scale - 30 / self.a, self.mode + 7.5 * self.scale + 30 / self.b


def _decline(own: Values, other: Values, gap: Floats) -> Values:
    """Return own · log((own + other · exp(gap)) / (own + other))."""
    logarithm = np.log1p(other / (own + other) * np.expm1(np.clip(gap, -2, 50)))
    if gap.min() < -2 or gap.max() > 50:
        far = np.logaddexp(-np.log1p(other / own), gap - np.log1p(own / other))
        logarithm = np.where((gap < -2) | (gap > 50), far, logarithm)
    return own * logarithm


def _continued(thin: Values, thick: Values, log_factor: Values) -> tuple[Values, Values]:
    return thin * np.exp(log_factor), thick - thin * np.expm1(log_factor)


def gamma_log_density(shape: Values, gap: Floats) -> Values:
    """Return the log density of log(G / shape) at `gap`, for G ~ Gamma(shape)."""
    return np.log(shape / (2 * math.pi)) / 2 - stirling_remainder(shape) - shape * _excess(gap)


def _excess(gap: Floats) -> Values:
    return np.expm1(np.minimum(gap, 300)) - gap


def gamma_cdf(shape: Values, gap: Floats) -> Values:
    """Return P(log(G / shape) ≤ gap), with its digits kept in the lower tail."""
    shape, within = np.broadcast_to(shape, gap.shape), np.clip(gap, _POWER_LAW, 300)
    deep = (shape > _LARGE_SHAPE) & (gap * np.sqrt(shape) < -4)
    below = special.gammainc(shape, np.where(deep, 0, shape * np.exp(within)))
    below[deep] = _large_gamma_tail(shape[deep], gap[deep])
    return below * np.exp(shape * np.minimum(gap - within, 0))


def _large_gamma_tail(shape: Floats, gap: Floats) -> Values:
    """Return two terms of Temme's uniform expansion, which leave a relative error of about 1e-3 / shape²."""
    excess, step = _excess(gap), np.expm1(gap)
    signed = -np.sqrt(2 * excess)
    first = 1 / step - 1 / signed
    second = 1 / signed**3 - 1 / step**3 - 1 / step**2 - 1 / (12 * step)
    correction = (first + second / shape) / np.sqrt(2 * math.pi * shape)
    return np.exp(-shape * excess) * (special.erfcx(np.sqrt(shape * excess)) / 2 - correction)


def log_gamma_draws(shape: Values, size: Any, generator: np.random.Generator) -> Values:
    """Return logarithms of Gamma draws. With a shape below 1, a draw is often too small for a float."""
    if np.all(shape >= 1):
        return np.log(generator.standard_gamma(shape, size))
    boosted = generator.standard_gamma(shape + 1, size)
    return np.log(boosted) - generator.standard_exponential(np.shape(boosted)) / shape
