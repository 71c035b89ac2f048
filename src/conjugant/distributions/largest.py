"""Which of several quantities is the largest: shares of one whole, or independent Betas or Gammas.

The i-th is the largest with probability ∫ fᵢ ∏ Fⱼ over the other j. Equal quantities are computed once, so
their answers are equal to the last bit.
"""

import math
from collections import Counter

import numpy as np
from scipy import special

from conjugant.distributions.log_scale import LogOdds, gamma_cdf, gamma_log_density, ladder
from conjugant.distributions.quadrature import MOST_NODES, integrate, integrate_evenly, lattice_suffices
from conjugant.distributions.shifted_gamma import ShiftedGamma
from conjugant.support.arrays import Floats

_LEAST_FLOAT = 5e-324
_FEW_SHARES, _FEW_BETAS, _GROUPS_AT_ONCE = 32, 8, 64

# The grid for shifted Gammas has these normal quantiles of each of so many contenders.
_SCORES, _CONTENDERS = np.linspace(-6, 6, 301), 8


def _leading(log_densities: Floats, log_cdfs: Floats, copies: Floats) -> Floats:
    """Return the density (distinct, nodes) of each being at a node with all others below it."""
    densities: Floats = np.exp(log_densities + (copies @ log_cdfs - log_cdfs))
    return densities


def largest_share(concentration: Floats) -> Floats:
    """Return the probability (groups, k) that each share of a Dirichlet is the largest of its group.

    Shares are independent Gamma variables over their sum, and so are in the same order as those.
    """
    # Small groups often have the same counts, if in another order.
    order, known = np.argsort(concentration), dict[bytes, int]()
    ordered = np.take_along_axis(concentration, order, 1)
    firsts, back = np.unique(
        [known.setdefault(row.tobytes(), at) for at, row in enumerate(ordered)], return_inverse=True
    )
    shapes = ordered[firsts]
    integrals, chances = np.full(shapes.shape, np.nan), np.empty_like(concentration)
    if shapes.shape[1] <= _FEW_SHARES:
        # Groups of like size need like numbers of nodes.
        for rows in np.array_split(np.argsort(shapes[:, -1]), len(shapes) // _GROUPS_AT_ONCE + 1):
            integrals[rows] = _shares_on_lattices(shapes[rows])
    for row in np.flatnonzero(np.isnan(integrals[:, 0])):
        integrals[row] = _shares_on_panels(shapes[row])
    np.put_along_axis(chances, order, integrals[back], 1)
    return chances


def _shares_on_lattices(shapes: Floats) -> Floats:
    """Return the chances for (groups, k) rising shapes, all at once.

    A group is NaN where its lattice does not suffice.
    """
    top, total = shapes[:, -1:], shapes.sum(axis=1, keepdims=True)
    # A share far behind leads only where it and those ahead of it meet, which is never below their mean.
    start = (
        np.log(np.maximum(total / shapes.shape[1] / top, 1 - 40 * top**-0.5)) - 5.5 * top**-0.5 - 25 / total
    )
    stop = np.log1p(8 * top**-0.5 + 25 / top)
    step = 0.5 * np.minimum(top**-0.5, 0.4) / math.sqrt(shapes.shape[1])
    nodes = int(min(((stop - start) / step).max(), MOST_NODES)) + 2
    points = start + (stop - start) * np.linspace(0, 1, nodes)
    gaps = points[:, None] - np.log(shapes / top)[..., None]
    log_cdfs = np.log(np.maximum(gamma_cdf(shapes[..., None], gaps), _LEAST_FLOAT))
    log_others_below = log_cdfs.sum(axis=1, keepdims=True) - log_cdfs
    values = np.exp(gamma_log_density(shapes[..., None], gaps) + log_others_below)
    totals, suffices = values.sum(axis=-1), lattice_suffices(values).all(axis=1, keepdims=True)
    return np.where(suffices, totals / totals.sum(axis=1, keepdims=True), np.nan)


def _shares_on_panels(concentration: Floats) -> Floats:
    shapes, positions, repeats = np.unique(concentration, return_inverse=True, return_counts=True)
    top, chances = shapes[-1], np.zeros(len(shapes))
    # One that has no chance against the leader alone changes no digit of any answer.
    rivals = special.betainc(top, shapes, 0.5) > 0
    shapes, copies = shapes[rivals, None], repeats[rivals].astype(float)
    modes = np.log(shapes / top)

    def integrand(points: Floats) -> Floats:
        gaps = points - modes
        log_cdfs = np.log(np.maximum(gamma_cdf(shapes, gaps), _LEAST_FLOAT))
        return _leading(gamma_log_density(shapes, gaps), log_cdfs, copies)

    marks = ladder(0.0, top**-0.5, lambda points: gamma_log_density(top, points))
    integrals = integrate(integrand, marks, len(shapes)) if len(shapes) > 1 else np.ones(1)
    chances[rivals] = integrals / (copies @ integrals)
    return chances[positions]


def largest_beta(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return P(each is the largest) and E[the largest - each], for independent Beta(a, b) variables (n,)."""
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    # Sorted, so that the order of the variables cannot change a digit.
    repeats = Counter(sorted(pairs))
    places = {pair: place for place, pair in enumerate(repeats)}
    positions, copies = [places[pair] for pair in pairs], np.array(list(repeats.values()), dtype=float)
    a, b = np.array(list(repeats)).T
    odds = LogOdds(a[:, None], b[:, None])
    best = int(odds.mode.argmax())
    others = copies.copy()
    others[best] -= 1

    def integrand(points: Floats) -> Floats:
        below, above = odds.tails(points)
        log_cdfs = np.where(
            above < 0.5, np.log1p(-np.minimum(above, 0.5)), np.log(np.maximum(below, _LEAST_FLOAT))
        )
        # The favourite loses the length of the stretch where it is below and some other is above.
        loss = below[best] * -np.expm1(others @ log_cdfs) * special.expit(points) * special.expit(-points)
        return np.concatenate([_leading(odds.log_density(points), log_cdfs, copies), loss[None]])

    starts, stops = odds.span()
    # Below every peak the lower tails multiply, so a small shape's long tail need not be followed to its end.
    start = max(starts.min(), (starts + 30 / odds.a).min() - 30 / min(copies @ a, a[best] + 1))
    stop, hopeless = stops.max(), -np.inf
    if len(a) > _FEW_BETAS:
        # Nothing leads where no float holds the chance that all are below.
        probes = np.linspace(odds.mode.min(), odds.mode.max(), 24)
        log_chances = copies @ np.log(np.maximum(odds.tails(probes)[0], _LEAST_FLOAT))
        hopeless = probes[log_chances < -800].max(initial=hopeless)
        start = min(max(start, hopeless), starts[best, 0])
    # The largest of many is narrower than any one of them.
    step = 0.42 * min(odds.scale.min(), 0.4) / math.sqrt(1 + math.log(len(pairs)))
    integrals = integrate_evenly(integrand, start, stop, step)
    if integrals is None:
        ladders = [LogOdds(*pair).marks() for pair in repeats]
        # Below the start of the favourite's ladder, it is surely above the node.
        marks = np.append(np.maximum(np.concatenate(ladders), max(ladders[best][0], hopeless)), ladders[best])
        integrals = integrate(integrand, marks, len(a) + 1)
    # This little is only what the floor under the CDFs left behind.
    integrals[integrals < 1e-320] = 0
    # Any other loses the favourite's loss and the gap between their means: a sum, which keeps its digits.
    gaps = (a[best] * b - a * b[best]) / ((a + b) * (a[best] + b[best]))
    chances, losses = integrals[:-1] / (copies @ integrals[:-1]), integrals[-1] + np.maximum(gaps, 0)
    return chances[positions], losses[positions]


def largest_gamma(values: ShiftedGamma) -> tuple[Floats, float]:
    """Return P(each is the largest) and E[the largest - the favourite], for independent `values` (n,)."""
    by_mean, by_reach = np.argsort(-values.centre), np.argsort(-values.at_score(_SCORES[-1]))
    contenders = np.union1d(by_mean[:_CONTENDERS], by_reach[:_CONTENDERS])
    points = np.unique(values[contenders].at_score(_SCORES[:, None]))
    log_cdfs = np.asarray(special.log_ndtr(np.maximum(values.score_of(points[:, None]), -37)))
    log_all = log_cdfs.sum(axis=1)
    # Each takes the part of a step in the largest's CDF that it has of the step in that CDF's logarithm.
    steps = np.diff(np.exp(log_all)) / np.maximum(np.diff(log_all), 1e-300)
    chances: Floats = (steps[:, None] * np.diff(log_cdfs, axis=0)).sum(axis=0)
    favourite = log_cdfs[:, by_mean[0]]
    return chances / chances.sum(), float(np.trapezoid(np.exp(favourite) - np.exp(log_all), points))
