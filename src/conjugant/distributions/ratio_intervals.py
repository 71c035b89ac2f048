"""Intervals for the ratios of many Beta quantities to one, as the lifts of a test are."""

import math

import numpy as np
from scipy import special

from conjugant.arrays import Floats
from conjugant.distributions.base import Values, tail_of
from conjugant.distributions.beta import Beta, distinct
from conjugant.distributions.beta_pairs import Between, Ratio
from conjugant.distributions.log_scale import LogOdds, beta_cdf
from conjugant.distributions.quadrature import MOST_NODES, lattice_suffices
from conjugant.parallel import spans

_MOST_STEPS = 12
_ENDS_AT_ONCE = 64
# Newton's method squares the error, so a step this small, in standard deviations, is the last one needed.
_LAST_STEP = 1e-5
# A Beta's CDF has a kink at 0 and at 1, which a lattice does not feel when the shape there is this large.
_SMOOTH_SHAPE = 30
# Further out, subtracting from 1 and the lattice's ends would cost digits.
_LEAST_TAIL = 1e-4


def ratio_intervals(tops: Between, bottom: Between, level: float) -> Floats:
    """(3, n) the median and the ends of the central interval of each of n `tops` over `bottom`."""
    tail = tail_of(level)
    wanted = np.array([[0.5], [tail], [1 - tail]])
    (a, b, chances), back = distinct(*np.broadcast_arrays(tops.share.a, tops.share.b, wanted))
    ends = np.full(len(a), np.nan)

    def some(rows: Values) -> Between:
        return tops._replace(share=Beta(a[rows], b[rows]))

    if min(tops.low, bottom.low) >= 0 and tail >= _LEAST_TAIL:
        # A lattice is shortest over the narrower of the two. Where that meets a kink, the other does not.
        wider = some(slice(None)).relative_spread() > bottom.relative_spread() / 2
        for upright, suited in ((True, wider), (False, True), (True, ~wider)):
            left = np.flatnonzero(np.isnan(ends) & suited)
            for rows in (left[span] for span in spans(0, len(left), _ENDS_AT_ONCE)):
                if upright:
                    ends[rows] = _on_lattices(some(rows), bottom, chances[rows])
                else:
                    ends[rows] = 1 / _on_lattices(bottom, some(rows), 1 - chances[rows])
    for row in np.flatnonzero(np.isnan(ends)):
        ends[row] = Ratio(some(row), bottom).ppf(chances[row])
    quantiles: Floats = ends[back]
    return quantiles


def _log_moments(quantity: Between) -> tuple[Values, Values, Values]:
    """Roughly the mean, the standard deviation and the third central moment of its logarithm."""
    share, spread = quantity.share, quantity.relative_spread()
    skew = 2 * (share.b - share.a) / np.sqrt(share.a * share.b * (share.a + share.b))
    return np.log(quantity.at(share.mean())) - spread**2 / 2, spread, spread**3 * (skew - 3 * spread)


def _on_lattices(top: Between, bottom: Between, chances: Floats) -> Floats:
    """(n,) quantiles of n ratios, by Newton's method over lattices for `bottom`; NaN where that is unsafe."""
    top, bottom = (
        each._replace(share=Beta(each.share.a[..., None], each.share.b[..., None])) for each in (top, bottom)
    )
    (own_mean, own_spread, own_third), (mean, spread, third) = _log_moments(top), _log_moments(bottom)
    odds, spreads = LogOdds(bottom.share.a, bottom.share.b), np.hypot(own_spread, spread)
    start, stop = odds.span()
    # A small shape is wide, but one of its sides is steep, so the step has a ceiling.
    nodes = (stop - start) / 0.55 * np.hypot(spreads / (own_spread * odds.scale), 2.5)
    grid = np.linspace(0, 1, int(nodes.max(initial=1, where=nodes < MOST_NODES)) + 2)
    points, a, b, width = start + (stop - start) * grid, top.share.a, top.share.b, top.high - top.low
    weights = (stop - start) * grid[1] * np.exp(odds.log_density(points))
    divisors, log_norm, scores = (
        bottom.at(special.expit(points)),
        special.betaln(a, b),
        special.ndtri(chances[:, None]),
    )
    # Cornish and Fisher's expansion starts close enough for two steps.
    log_ends = own_mean - mean + scores * spreads + (own_third - third) / spreads**2 * (scores**2 - 1) / 6
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            values = np.exp(log_ends) * divisors
            shares = np.clip((values - top.low) / width, 1e-300, 1)
            terms = beta_cdf(a, b, shares) * weights
            # The slope only steers, so the textbook density is exact enough.
            densities = np.exp((a - 1) * np.log(shares) + special.xlog1py(b - 1, -shares) - log_norm)
            found = special.ndtri(np.clip(terms.sum(axis=1, keepdims=True), 1e-15, 1 - 1e-15))
            slopes = np.where(shares < 1, densities * values * weights, 0).sum(axis=1, keepdims=True) / width
            change = (scores - found) / (slopes * np.exp(found**2 / 2) * math.sqrt(2 * math.pi))
            log_ends += np.clip(change, -spreads, spreads)
            if (close := np.abs(scores - found) <= _LAST_STEP).all():
                break
        kinked = (values[:, -1:] >= top.high) & (b < _SMOOTH_SHAPE)
        kinked |= (values[:, :1] <= top.low) & (a < _SMOOTH_SHAPE)
        settled = close & (nodes < MOST_NODES) & ~kinked
        return np.where(settled[:, 0] & lattice_suffices(terms), np.exp(log_ends[:, 0]), np.nan)
