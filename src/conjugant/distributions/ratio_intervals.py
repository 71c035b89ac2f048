"""Intervals for the ratios of many Beta quantities to one, as the lifts of a test are."""

import math
from typing import TypeAlias

import numpy as np
from scipy import special

from conjugant.distributions.base import Values, tail_of
from conjugant.distributions.beta import Beta, distinct
from conjugant.distributions.beta_pairs import Between, Ratio
from conjugant.distributions.log_scale import LogOdds, beta_cdf
from conjugant.distributions.quadrature import MOST_NODES, lattice_suffices
from conjugant.support.arrays import Booleans, Floats
from conjugant.support.parallel import spans

_Moments: TypeAlias = tuple[Values, Values, Values]

_MOST_STEPS = 12
_ENDS_AT_ONCE = 64
# Halley's method cubes the error, so a step this small, in standard deviations, is the last one needed.
_LAST_STEP = 1e-3
# Small shapes make the first guess poor. Until a step is this small, one node in so many will do.
_ROUGH_STEP, _ROUGH_STRIDE = 0.1, 4
# A Beta's CDF has a kink at 0 and at 1, which a lattice does not feel when the shape there is this large.
_SMOOTH_SHAPE = 30
# Further out, subtracting from 1 and the lattice's ends would cost digits.
_LEAST_TAIL = 1e-4


def ratio_intervals(tops: Between, bottom: Between, level: float) -> Floats:
    """Return the median and the central interval (3, n) of each of n `tops` over `bottom`.

    All of them run between the same two values.
    """
    tail = tail_of(level)
    wanted = np.array([[0.5], [tail], [1 - tail]])
    cases = np.broadcast_arrays(tops.share.a, tops.share.b, wanted)
    (a, b, chances), back = distinct(*cases)
    ends = np.full(len(a), np.nan)

    top = tops._replace(share=Beta(a, b))
    if tops.low >= 0 and tail >= _LEAST_TAIL:
        upright = _is_best_upright(top, bottom, chances)
        for _ in range(2):
            left = np.flatnonzero(np.isnan(ends))
            for rows in (left[span] for span in spans(0, len(left), _ENDS_AT_ONCE)):
                some = top._replace(share=Beta(a[rows], b[rows]))
                ends[rows] = _either_way_up(some, bottom, chances[rows], upright[rows])
            if not np.isnan(ends).any():
                break
            upright = ~upright
    for row in np.flatnonzero(np.isnan(ends)):
        ends[row] = Ratio(tops._replace(share=Beta(a[row], b[row])), bottom).ppf(chances[row])
    quantiles: Floats = ends[back]
    return quantiles


def _either_way_up(top: Between, bottom: Between, chances: Floats, upright: Booleans) -> Floats:
    """Return quantiles (n,). Those not `upright` are 1 over the opposite one of the ratio upside down."""
    if upright.all():
        return _on_lattices(top, bottom, chances)
    shapes = np.array(np.broadcast_arrays(top.share.a, top.share.b, bottom.share.a, bottom.share.b))
    shapes = np.where(upright, shapes, shapes[[2, 3, 0, 1]])
    above, below = (top._replace(share=Beta(*pair)) for pair in (shapes[:2], shapes[2:]))
    ratios = _on_lattices(above, below, np.where(upright, chances, 1 - chances))
    return np.where(upright, ratios, 1 / ratios)


def _is_best_upright(top: Between, bottom: Between, chances: Floats) -> Booleans:
    """Return which quantiles (n,) are better sought on a lattice over `bottom` than on one over `top`.

    A lattice is shortest over the narrower of the two. But a ratio above 1 meets the top's kink, if it has
    one, and a ratio below 1 meets the bottom's.
    """
    top_spread, spread = top.relative_spread(), bottom.relative_spread()
    upright: Booleans = top_spread > spread / 2
    if min(top.share.b.min(), bottom.share.b) >= _SMOOTH_SHAPE:
        return upright
    is_above_one = _first_guess(_log_moments(top), _log_moments(bottom), special.ndtri(chances)) > 0
    is_kinked = np.where(is_above_one, top.share.b < _SMOOTH_SHAPE, bottom.share.b < _SMOOTH_SHAPE)
    return np.where(is_kinked, ~is_above_one, upright)


def _first_guess(top: _Moments, bottom: _Moments, scores: Floats) -> Values:
    """Return a quantile's log by Cornish and Fisher's expansion, which is often one step away."""
    (top_mean, top_spread, top_third), (mean, spread, third) = top, bottom
    variance = top_spread**2 + spread**2
    return top_mean - mean + scores * np.sqrt(variance) + (top_third - third) / variance * (scores**2 - 1) / 6


def _log_moments(quantity: Between) -> _Moments:
    """Return the mean, sd and third central moment of a quantity's log; rough unless `low` is 0."""
    share, spread = quantity.share, quantity.relative_spread()
    if quantity.low == 0:
        shapes = np.array([share.a, share.a + share.b])
        cumulants = np.array([special.digamma(shapes), special.zeta(2, shapes), -2 * special.zeta(3, shapes)])
        mean, variance, third = cumulants[:, 0] - cumulants[:, 1]
        # The variance is a difference, which rounding can swallow where a share is next to 1.
        return mean + math.log(quantity.high), np.sqrt(np.maximum(variance, spread**2 / 2)), third
    skew = 2 * (share.b - share.a) / np.sqrt(share.a * share.b * (share.a + share.b))
    return np.log(quantity.at(share.mean())) - spread**2 / 2, spread, spread**3 * (skew - 3 * spread)


def _on_lattices(top: Between, bottom: Between, chances: Floats) -> Floats:
    """Return n ratios' quantiles, by Halley's method on lattices for `bottom`; NaN where that is unsafe."""
    top, bottom = (
        side._replace(share=Beta(side.share.a[..., None], side.share.b[..., None])) for side in (top, bottom)
    )
    moments = _log_moments(top), _log_moments(bottom)
    (_, top_spread, _), (_, spread, _) = moments
    odds, spreads = LogOdds(bottom.share.a, bottom.share.b), np.hypot(top_spread, spread)
    start, stop = odds.span()
    if top.low == 0 and odds.a.min() < _SMOOTH_SHAPE:
        # Past where any quantile puts the top's bulk, the two lower tails multiply, and so end sooner.
        start = start + np.maximum(25 / odds.a - 30 / (odds.a + top.share.a), 0)
    # A small shape is wide, but one of its sides is steep, so the step has a ceiling.
    nodes = (stop - start) / 0.55 * np.hypot(spreads / (top_spread * odds.scale), 2.5)
    grid = np.linspace(0, 1, int(nodes.max(initial=1, where=nodes < MOST_NODES)) + 2)
    points, a, b, width = start + (stop - start) * grid, top.share.a, top.share.b, top.high - top.low
    all_weights = (stop - start) * grid[1] * np.exp(odds.log_density(points))
    divisors = bottom.at(special.expit(points))
    log_norm, scores = special.betaln(a, b), special.ndtri(chances[:, None])
    log_ends = _first_guess(*moments, scores)
    stride = _ROUGH_STRIDE if min(a.min(), odds.a.min()) < _SMOOTH_SHAPE else 1
    with np.errstate(all="ignore"):
        for step in range(_MOST_STEPS):
            values, weights = np.exp(log_ends) * divisors[..., ::stride], stride * all_weights[..., ::stride]
            shares = np.clip((values - top.low) / width, 1e-300, 1)
            terms = beta_cdf(a, b, shares) * weights
            # The slope only steers, so the textbook density is exact enough.
            densities = np.exp((a - 1) * np.log(shares) + special.xlog1py(b - 1, -shares) - log_norm)
            reached = special.ndtri(np.clip(terms.sum(axis=1, keepdims=True), 1e-15, 1 - 1e-15))
            rises = np.where(shares < 1, densities * values * weights, 0) / width
            bends = 1 + values / width * ((a - 1) / shares - (b - 1) / (1 - shares))
            rise, bend = (
                part.sum(axis=1, keepdims=True) for part in (rises, np.where(rises > 0, rises * bends, 0))
            )
            slope = rise * np.exp(reached**2 / 2) * math.sqrt(2 * math.pi)
            change = (scores - reached) / slope
            change /= np.clip(1 + change / 2 * (bend / rise + reached * slope), 0.5, 2)
            log_ends += np.clip(change, -spreads, spreads)
            misses = np.abs(scores - reached)
            if (close := misses <= _LAST_STEP).all() and stride == 1:
                break
            if misses.max() <= _ROUGH_STEP or step > _MOST_STEPS // 4:
                stride = 1
        kinked = (values[:, -1:] >= top.high) & (b < _SMOOTH_SHAPE)
        kinked |= (values[:, :1] <= top.low) & (a < _SMOOTH_SHAPE)
        settled = close & (nodes < MOST_NODES) & ~kinked
        return np.where(settled[:, 0] & lattice_suffices(terms), np.exp(log_ends[:, 0]), np.nan)
