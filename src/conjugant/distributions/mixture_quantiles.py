"""The quantiles of many mixtures at once, whether their components are a lattice's nodes or a chain's draws.

Most need no special function. The nodes of a lattice are so alike that each one's tail is a short power
series about its quantile, and a mixture over draws is so nearly normal that its moments place its quantiles.
A mixture for which the shortcut's error is not shown to be small goes on to Newton's method in a bracket.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from conjugant.distributions.student import StudentT
from conjugant.support.arrays import Floats, rows_of

_MOST_STEPS = 200
_DEGREE = 7
# The most that a mixture's squared skewness and kurtosis may be, times the cube of a quantile's normal score.
_NEARLY_NORMAL = 0.8
# A few thousand draws leave about ten times this error in a quantile, in units of the spread.
DRAWS_TOLERANCE = 5e-3


def average(values: Any, weights: Floats) -> Any:
    """Return the mean of `values` along their last axis, under `weights` (K,) or (..., K)."""
    if weights.ndim == 1 and np.shape(values)[-1:] == weights.shape:
        return values @ weights
    return np.einsum("...k,...k->...", *np.broadcast_arrays(weights, values))[()]


def quantiles(
    kind: Callable[..., Any], weights: Floats, parameters: Sequence[Any], chances: Floats, tolerance: float
) -> Floats:
    """Return the quantiles (c, n) of n mixtures, to about `tolerance` of their spread.

    The components are `kind(*parameters)`, where the first parameter is (n, K) and the others are too, or are
    numbers. `weights` are (K,) or (n, K), and `chances` (c, 1) or (c, n).
    """
    components, count = kind(*parameters), len(parameters[0])
    answers, errors = np.full((2, len(chances), count), np.nan)
    with np.errstate(all="ignore"):
        if isinstance(components, StudentT) and not components.df.ndim and chances.shape[1] == 1:
            answers, errors = _by_series(components, weights, chances[:, 0].tolist())
        for answer, error, chance in zip(answers, errors, chances, strict=True):
            if len(rows := np.flatnonzero(~(error <= tolerance))):
                some = [rows_of(parameter, rows) for parameter in parameters]
                wanted = chance[rows] if len(chance) > 1 else chance[0]
                answer[rows] = _by_bracket(kind, weights_of(weights, rows), some, wanted, tolerance)
    return np.asarray(answers)


def summary_of_normals(means: Floats, variances: Floats, tail: float) -> list[Floats]:
    """Return the mean, the sd and the two ends (...) that cut off `tail`, of equal mixtures of normals.

    `means` and `variances` are (..., K). Cornish and Fisher's expansion serves where it is well within the
    error of so many draws.
    """
    count = means.shape[-1]

    def mean_product(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.einsum("...k,...k->...", first, second) / count)

    mean = means.mean(axis=-1)
    gaps = means - mean[..., None]
    within = variances.mean(axis=-1)
    sd, score = np.sqrt(within + mean_product(gaps, gaps)), special.ndtri(tail)
    with np.errstate(all="ignore"):
        # In units of the sd, so that fourth powers neither overflow nor vanish.
        gaps /= sd[..., None]
        excess = (variances - within[..., None]) / np.square(sd[..., None])
        squares = np.square(gaps)
        skew = mean_product(squares, gaps) + 3 * mean_product(gaps, excess)
        kurtosis = mean_product(squares, squares) - 3 * squares.mean(axis=-1) ** 2
        kurtosis += 6 * mean_product(squares, excess) + 3 * mean_product(excess, excess)
    lean = skew * (score**2 - 1) / 6
    reach = score + kurtosis * (score**3 - 3 * score) / 24 - skew**2 * (2 * score**3 - 5 * score) / 36
    ends = mean + np.where(sd == 0, 0.0, sd * np.array([lean + reach, lean - reach]))
    if (far := (skew**2 + np.abs(kurtosis)) * max(-score, 2) ** 3 > _NEARLY_NORMAL).any():
        parameters = means[far], np.sqrt(np.broadcast_to(variances, means.shape)[far]), np.inf
        weights = np.full(count, 1 / count)
        with np.errstate(all="ignore"):
            ends[:, far] = [
                _by_bracket(StudentT, weights, parameters, chance, DRAWS_TOLERANCE)
                for chance in (tail, 1 - tail)
            ]
    return [mean, sd, *ends]


def weights_of(weights: Floats, rows: Any) -> Floats:
    """Return some mixtures' weights, from those (K,) of all or those (n, K) of each."""
    return weights[rows] if weights.ndim > 1 else weights


def _by_series(components: StudentT, weights: Floats, chances: list[float]) -> tuple[Floats, Floats]:
    """Return the quantiles (c, n), and a bound on the error of each in units of the components' scale."""
    centre = average(components.location, weights)
    inverse = np.broadcast_to(1 / components.scale, components.location.shape)
    offsets = components.location - centre[:, None]
    offsets *= inverse
    mean_inverse, mean_offset = average(inverse, weights), average(offsets, weights)
    answers, errors = np.empty((2, len(chances), len(centre)))
    gaps, work = np.empty_like(offsets), np.empty_like(offsets)
    for row, chance in enumerate(chances):
        score, series = _tail_series(float(components.df), chance)
        # A gap is how far the point lies past a component's own quantile, in that component's scale.
        point = (score + mean_offset) / mean_inverse
        np.multiply(inverse, point[:, None], out=gaps)
        gaps -= offsets
        gaps -= score
        shift = series[2] * average(np.square(gaps, out=work), weights) / mean_inverse
        gaps -= np.multiply(inverse, shift[:, None], out=work)

        excess = average(_polynomial(series[: _DEGREE + 1], gaps, work), weights)
        slopes = [power * series[power] for power in range(1, _DEGREE // 2 + 2)]
        slope = average(np.multiply(_polynomial(slopes, gaps, work), inverse, out=work), weights)
        answers[row] = centre + (point - shift - excess / slope)

        for _ in range(3):
            np.square(gaps, out=gaps)
        # The first term that the series leaves out is in the gaps' eighth power.
        neglected, step = average(gaps, weights), np.abs(excess)
        largest = max(map(abs, series[_DEGREE : _DEGREE + 4]))
        errors[row] = largest * (neglected + 5 * step * np.sqrt(neglected)) + (1 + abs(series[2])) * step**2
    return answers, errors


def _polynomial(coefficients: Sequence[float], points: Floats, out: Floats) -> Floats:
    """Apply Horner's rule in place. The constant comes first."""
    np.multiply(points, coefficients[-1], out=out)
    for coefficient in coefficients[-2:0:-1]:
        out += coefficient
        out *= points
    if coefficients[0]:
        out += coefficients[0]
    return out


@lru_cache(maxsize=64)
def _tail_series(df: float, chance: float) -> tuple[float, tuple[float, ...]]:
    """Return the quantile q of Student's t, and the power series in d of (cdf(q + d) - cdf(q)) / pdf(q)."""
    score = float(StudentT(0.0, 1.0, df).ppf(chance))
    if not math.isfinite(score):
        return math.nan, (math.nan,) * 12
    # The density's own series follows from (1 + t²/df) pdf'(t) = -(1 + 1/df) t pdf(t).
    density, before, heaviness = [1.0], 0.0, 1 / df
    for order in range(10):
        pull = score * (1 + heaviness * (1 + 2 * order)) * density[-1] + (1 + heaviness * order) * before
        before = density[-1]
        density.append(-pull / (order + 1) / (1 + heaviness * score * score))
    return score, (0.0, *(term / (order + 1) for order, term in enumerate(density)))


def _by_bracket(
    kind: Callable[..., Any], weights: Floats, parameters: Sequence[Any], chances: Any, tolerance: float
) -> Floats:
    """Take Newton's steps on the nearer tail's normal score, between the components' own quantiles."""
    components, count = kind(*parameters), len(parameters[0])
    ends = components.ppf(np.asarray(chances)[..., None])
    value, low, high = average(ends, weights), ends.min(axis=1), ends.max(axis=1)
    medians, chances = components.ppf(0.5), np.broadcast_to(chances, count)
    centre, spread = average(medians, weights), average(components.ppf(0.84) - medians, weights)
    scatter = np.sqrt(average((ends - value[:, None]) ** 2, weights))
    active, wanted = np.flatnonzero(scatter > math.sqrt(tolerance) * spread), special.ndtri(chances)
    # The start is right for a normal mixture of normals.
    reach = np.hypot(value - centre, wanted * np.sqrt(average((medians - centre[:, None]) ** 2, weights)))
    value[active] = np.clip(centre + np.sign(wanted) * reach, low, high)[active]
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        some = kind(*(rows_of(parameter, active) for parameter in parameters))
        shares, point = weights_of(weights, active), value[active]
        if (wanted[active] > 0).all():
            reached = -special.ndtri(np.minimum(average(some.sf(point[:, None]), shares), 1))
        else:
            reached = special.ndtri(np.minimum(average(some.cdf(point[:, None]), shares), 1))
        excess = reached - wanted[active]
        low[active], high[active] = np.where(excess > 0, [low[active], point], [point, high[active]])
        slope = average(some.pdf(point[:, None]), shares) * np.exp(reached**2 / 2) * math.sqrt(2 * math.pi)
        stepped = point - excess / slope
        sound = (low[active] <= stepped) & (stepped <= high[active])
        # Halved on a scale that is linear near the point and logarithmic far from it.
        middle = np.arcsinh((low[active] + high[active] - 2 * point) / spread[active]) / 2
        value[active] = np.where(sound, stepped, point + np.sinh(middle) * spread[active])
        # Newton's next error is about the square of this one.
        settled = sound & (10 * excess**2 <= tolerance)
        active = active[~settled & (value[active] != point)]
    return np.asarray(value)
