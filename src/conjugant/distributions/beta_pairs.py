"""Functions of two independent Beta variables, by one quadrature: differences, blends and ratios.

Each comes down to the chance that a function is positive which is linear in X and linear in Y. That
function is given by its `corners` (2, 2): `corners[i, j]` is its value at X = i, Y = j.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant.distributions.base import Size, Values
from conjugant.distributions.beta import Beta
from conjugant.distributions.inversion import ByTails
from conjugant.distributions.log_scale import LogOdds
from conjugant.distributions.quadrature import integrate
from conjugant.support.arrays import Floats

# Marks on either side of an end of the range of Y, which the change of variable spreads out.
_AROUND_AN_END = np.array([-256.0, -64, -32, -16, -8, -4, 0, 4, 8, 16, 32, 64, 256])


def _positive_odds(at_zero: float, at_one: float) -> tuple[float, float]:
    """Return the range of the odds of Y over which a line through these values is positive."""
    if min(at_zero, at_one) >= 0 < max(at_zero, at_one):
        return 0.0, math.inf
    if max(at_zero, at_one) <= 0:
        return 0.0, 0.0
    return (-at_zero / at_one, math.inf) if at_one > 0 else (0.0, -at_zero / at_one)


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf


def chance_positive(x: Beta, y: Beta, corners: Floats) -> float:
    """Return P(the function > 0), for one that does not fall as X rises."""
    (low_start, low_end), (high_start, high_end) = corners.tolist()
    # Of two like variables, each is the larger exactly half the time. Y may also be given as 1 - Y.
    if (x.a, x.b, low_start, high_end, low_end) == (y.a, y.b, 0, 0, -high_start):
        return 0.5
    if (x.a, x.b, low_end, high_start, low_start) == (y.b, y.a, 0, 0, -high_end):
        return 0.5
    first, second = LogOdds(x.a, x.b), LogOdds(y.a, y.b)
    # Where it is positive even at X = 0, X does not matter.
    start, stop = _positive_odds(low_start, low_end) if low_start or low_end else (0.0, math.inf)
    certain = float(second.tails(_log(start))[1] if start else second.tails(_log(stop))[0])

    needs_x, x_can = _positive_odds(-low_start, -low_end), _positive_odds(high_start, high_end)
    start, stop = max(needs_x[0], x_can[0]), min(needs_x[1], x_can[1])
    if not start < stop:
        return certain
    # The odds of Y run from `start` to `stop` as (start + t) / (1 + t / stop), over all of log t. The
    # odds that X must pass are then a ratio of two lines in t, whose zeros are set exactly.
    log_start, log_stop = _log(start), _log(stop)
    lines = [
        (
            -math.inf if start and start == odds[0] else _log(at_zero + at_one * start),
            -math.inf if stop == odds[1] < math.inf else _log(at_one + at_zero / stop),
        )
        for at_zero, at_one, odds in ((-low_start, -low_end, needs_x), (high_start, high_end, x_can))
    ]

    def integrand(points: Floats) -> Floats:
        # Every line is divided by the larger of 1 and t, since log t can be vast and would swallow digits.
        one, rise = -np.maximum(points, 0), np.minimum(points, 0)
        shortfall, surplus = (np.logaddexp(constant + one, slope + rise) for constant, slope in lines)
        log_odds = np.logaddexp(log_start + one, rise) - np.logaddexp(one, rise - log_stop)
        log_slope = special.log_expit(points - log_start) + special.log_expit(log_stop - points)
        values: Floats = (
            np.exp(second.log_density(log_odds) + log_slope) * first.tails(shortfall - surplus)[1]
        )
        return values[None]

    marks = second.marks()
    marks = marks[(log_start < marks) & (marks < log_stop)]
    marks += np.log(-np.expm1(log_start - marks)) - np.log(-np.expm1(marks - log_stop))
    ends = [end + _AROUND_AN_END for end in (log_start, log_stop) if math.isfinite(end)]
    return certain + (1 - start / stop) * float(integrate(integrand, np.concatenate([marks, *ends]))[0])


def _chance_of_sign(x: Beta, y: Beta, corners: Floats, positive: bool) -> float:
    return chance_positive(x, y, corners) if positive else chance_positive(Beta(x.b, x.a), y, -corners[::-1])


class Bilinear(ByTails):
    """The function of independent `x` and `y` that has these `corners`, and does not fall as `x` rises.

    X - Y has the corners [[0, -1], [1, 0]]. A difference of two shares of one whole has [[-1, 0], [1, 0]],
    where X is the first's part of the two, and Y is the share of all the rest.
    """

    def __init__(self, x: Beta, y: Beta, corners: ArrayLike) -> None:
        self.x, self.y, self.corners = x, y, np.asarray(corners, dtype=float)

    def support(self) -> tuple[float, float]:
        return float(self.corners.min()), float(self.corners.max())

    def _mean_weights(self) -> tuple[Floats, Floats]:
        x, y = (np.array([beta.b, beta.a]) / (beta.a + beta.b) for beta in (self.x, self.y))
        return x, y

    def mean(self) -> Values:
        x, y = self._mean_weights()
        return x @ self.corners @ y

    def std(self) -> Values:
        x, y = self._mean_weights()
        along_x, along_y = (np.array([-1.0, 1.0]) * part.std() for part in (self.x, self.y))
        return np.float64(
            math.hypot(
                along_x @ self.corners @ y, x @ self.corners @ along_y, along_x @ self.corners @ along_y
            )
        )

    def _tail(self, value: float, upper: bool) -> float:
        corners = self.corners - value
        if not corners[:, 1].any():
            # Y only scales the function, so its sign is a matter of X alone.
            threshold = _log(-corners[0, 0]) - _log(corners[1, 0])
            return float(LogOdds(self.x.a, self.x.b).tails(threshold)[int(upper)])
        return _chance_of_sign(self.x, self.y, corners, upper)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        x, y = self.x.rvs(size, generator), self.y.rvs(size, generator)
        low, high = (start * (1 - y) + end * y for start, end in self.corners)
        return low * (1 - x) + high * x


class Between(NamedTuple):
    """A quantity that runs from `low` to `high` as a Beta `share` runs from 0 to 1."""

    share: Beta
    low: float
    high: float

    def at(self, share: Values) -> Values:
        """Return the quantity at some value of the share."""
        return self.low + (self.high - self.low) * share

    def negated(self) -> "Between":
        """Return minus the quantity."""
        return Between(Beta(self.share.b, self.share.a), -self.high, -self.low)

    def chance_negative(self) -> float:
        """Return P(the quantity < 0)."""
        return float(self.share.cdf(self.low / (self.low - self.high))) if self.low < 0 else 0.0

    def relative_spread(self) -> Values:
        """Return the standard deviation over the mean."""
        return (self.high - self.low) * self.share.std() / self.at(self.share.mean())


class Ratio(ByTails):
    """The ratio of two independent quantities. The chance that `bottom` is negative must be negligible."""

    def __init__(self, top: Between, bottom: Between) -> None:
        self.top, self.bottom = top, bottom

    def support(self) -> tuple[float, float]:
        top, bottom = self.top, self.bottom
        least = max(bottom.low, 5e-324)
        ends = [
            float(end) / float(divisor) for end in (top.low, top.high) for divisor in (least, bottom.high)
        ]
        return min(ends), max(ends)

    def _reciprocal_moments(self) -> tuple[float, float]:
        """Return the mean and the variance of 1 / bottom."""
        share, low, high = self.bottom
        if low < 0:
            return math.nan, math.nan
        if low == 0:
            mean = (share.a + share.b - 1) / (share.a - 1) / high if share.a > 1 else math.inf
            spread = share.b / (share.a - 2) / (share.a + share.b - 1) if share.a > 2 else math.inf
            return mean, mean**2 * spread
        odds, centre = LogOdds(share.a, share.b), 1 / self.bottom.at(share.mean())

        def integrand(points: Floats) -> Floats:
            reciprocal = 1 / self.bottom.at(special.expit(points))
            gap = reciprocal * centre * (high - low) * (special.expit(points) - share.mean())
            values: Floats = np.array([reciprocal, gap**2]) * np.exp(odds.log_density(points))
            return values

        mean, square = integrate(integrand, odds.marks(), 2)
        return mean, square - (mean - centre) ** 2

    def mean(self) -> Values:
        reciprocal, _ = self._reciprocal_moments()
        if math.isinf(reciprocal) and self.top.low < 0 < self.top.high:
            return np.float64(np.nan)
        return self.top.at(self.top.share.mean()) * reciprocal

    def std(self) -> Values:
        mean, variance = self._reciprocal_moments()
        if not math.isfinite(variance):
            return np.float64(np.inf if math.isfinite(mean) else np.nan)
        share, low, high = self.top
        within = ((high - low) * share.std()) ** 2
        return np.sqrt(within * (variance + mean**2) + self.top.at(share.mean()) ** 2 * variance)

    def _guess(self, score: float) -> float:
        share, low, high = self.top
        centre = self.top.at(share.mean())
        spread = math.hypot((high - low) * share.std(), centre * self.bottom.relative_spread())
        return float((centre + score * spread) / self.bottom.at(self.bottom.share.mean()))

    def _tail(self, value: float, upper: bool) -> float:
        top, bottom = self.top, self.bottom
        corners = np.subtract.outer([top.low, top.high], [value * bottom.low, value * bottom.high])
        return _chance_of_sign(top.share, bottom.share, corners, upper)

    def _draw(self, size: Size, generator: np.random.Generator) -> Values:
        if self.top.low == self.bottom.low == 0:
            # Both may be too small for a float while their ratio is not.
            top, bottom = (
                special.log_expit(part.share.log_odds_draws(size, generator)) + math.log(part.high)
                for part in (self.top, self.bottom)
            )
            with np.errstate(over="ignore"):
                return np.exp(top - bottom)
        top, bottom = (part.at(part.share.rvs(size, generator)) for part in (self.top, self.bottom))
        with np.errstate(divide="ignore", over="ignore"):
            return top / bottom
