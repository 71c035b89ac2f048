"""Intervals for the ratios of many Beta quantities to one, as the lifts of a test are."""

import math

import numpy as np
from scipy import special

from conjugant.arrays import Floats
from conjugant.distributions.base import Values, tail_of
from conjugant.distributions.beta import Beta
from conjugant.distributions.beta_pairs import Between, Ratio
from conjugant.distributions.log_scale import LogOdds, beta_cdf
from conjugant.distributions.quadrature import lattice_suffices
from conjugant.parallel import spans

_MOST_NODES = 600
_MOST_STEPS = 8
# Newton's method squares the error, so a step this small, in standard deviations, is the last one needed.
_LAST_STEP = 1e-5
# A Beta's CDF has a kink at 0 and at 1, which a lattice does not feel when the shape there is this large.
_SMOOTH_SHAPE = 20
# Further out, subtracting from 1 and the lattice's ends would cost digits.
_LEAST_TAIL = 1e-4


def ratio_intervals(tops: Between, bottom: Between, level: float) -> Floats:
    """(2, n) the ends of the central interval of each of n `tops` over `bottom`."""
    tail = tail_of(level)
    if (ends := _on_a_lattice(tops, bottom, tail)) is not None:
        return ends
    a, b = tops.share.a, tops.share.b
    if len(a) == 1:
        top = tops._replace(share=Beta(a[0], b[0]))
        # The lattice suits the narrower of the two, so the ratio may be quicker upside down.
        flipped = _on_a_lattice(bottom._replace(share=Beta([bottom.share.a], [bottom.share.b])), top, tail)
        return np.array(Ratio(top, bottom).interval(level))[:, None] if flipped is None else 1 / flipped[::-1]
    # One awkward top should not slow all the others.
    halves = (tops._replace(share=Beta(a[span], b[span])) for span in spans(0, len(a), (len(a) + 1) // 2))
    return np.hstack([ratio_intervals(half, bottom, level) for half in halves])


def _log_moments(quantity: Between) -> tuple[Values, Values, Values]:
    """Roughly the mean, the standard deviation and the third central moment of its logarithm."""
    share, spread = quantity.share, quantity.relative_spread()
    skew = 2 * (share.b - share.a) / np.sqrt(share.a * share.b * (share.a + share.b))
    return np.log(quantity.at(share.mean())) - spread**2 / 2, spread, spread**3 * (skew - 3 * spread)


def _on_a_lattice(tops: Between, bottom: Between, tail: float) -> Floats | None:
    """All the ends at once, by Newton's method over one lattice for `bottom`; None where that is unsafe."""
    if min(tops.low, bottom.low) < 0 or tail < _LEAST_TAIL:
        return None
    (own_mean, own_spreads, own_third), (mean, spread, third) = _log_moments(tops), _log_moments(bottom)
    odds, spreads = LogOdds(bottom.share.a, bottom.share.b), np.hypot(own_spreads, spread)
    step = 0.55 * min(odds.scale, 0.4) * (own_spreads / spreads).min()
    start, stop = odds.span()
    if stop - start > _MOST_NODES * step:
        return None
    points = np.arange(start, stop + step, step)
    weights, divisors = step * np.exp(odds.log_density(points)), bottom.at(special.expit(points))

    a, b, width = tops.share.a[:, None], tops.share.b[:, None], tops.high - tops.low
    log_norm, scores = special.betaln(a, b), special.ndtri(np.array([[tail], [1 - tail]]))
    # Cornish and Fisher's expansion starts close enough for two steps.
    log_ends = own_mean - mean + scores * spreads + (own_third - third) / spreads**2 * (scores**2 - 1) / 6
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            values = np.exp(log_ends)[..., None] * divisors
            shares = np.clip((values - tops.low) / width, 1e-300, 1)
            terms = beta_cdf(a, b, shares) * weights
            # The slope only steers, so the textbook density is exact enough.
            densities = np.exp((a - 1) * np.log(shares) + special.xlog1py(b - 1, -shares) - log_norm)
            found = special.ndtri(terms.sum(axis=-1))
            slopes = (densities * values) @ weights * np.exp(found**2 / 2) * (math.sqrt(2 * math.pi) / width)
            change = (scores - found) / slopes
            log_ends += change
            if (np.abs(change) <= _LAST_STEP * spreads).all():
                kinked = (values[..., -1:] >= tops.high) & (b < _SMOOTH_SHAPE)
                kinked |= (values[..., :1] <= tops.low) & (a < _SMOOTH_SHAPE)
                safe = not kinked.any() and lattice_suffices(terms.reshape(-1, len(points)))
                return np.exp(log_ends) if safe else None
    return None
