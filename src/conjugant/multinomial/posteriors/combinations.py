"""The exact distributions of weighted sums of shares, and of their ratios, where they have one."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from conjugant.distributions import Beta, Distribution, StudentT
from conjugant.distributions.beta import Odds, scaled
from conjugant.distributions.beta_pairs import Between, Bilinear, Ratio
from conjugant.support.arrays import Floats

# A divisor with less chance than this of the other sign is treated as having one sign.
_NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Combination:
    """`constant + Σ weights[group] · that group's shares`, with weights (k,)."""

    weights: Mapping[int, Floats]
    constant: float = 0.0

    def simplified(self) -> "Combination":
        """Return the sum with each group of equal weights as a constant, since its shares sum to 1."""
        varying = {group: weights for group, weights in self.weights.items() if weights.min() < weights.max()}
        fixed = sum(float(weights[0]) for group, weights in self.weights.items() if group not in varying)
        return Combination(varying, self.constant + fixed)

    def mean(self, masses: Floats) -> float:
        """Return its mean, for Dirichlets with these `masses` (groups, k)."""
        means = (weights @ masses[group] / masses[group].sum() for group, weights in self.weights.items())
        return float(self.constant + sum(means))


def lumped(weights: Floats, concentration: Floats) -> tuple[Floats, Floats]:
    """Return the distinct weights, rising, and their concentrations (..., m): such sums are Dirichlet too.

    A category with no concentration has no share, and is left out.
    """
    order = np.argsort(weights, kind="stable")
    if not concentration.all():
        order = order[np.atleast_2d(concentration).sum(axis=0)[order] > 0]
    distinct, starts = np.unique(weights[order], return_index=True)
    return distinct, np.add.reduceat(concentration[..., order], starts, axis=-1)


def _between(weights: Floats, concentration: Floats) -> Between | None:
    distinct, masses = lumped(weights, concentration)
    return Between(Beta(masses[1], masses[0]), *distinct.tolist()) if len(distinct) == 2 else None


def weighted_shares(weights: Floats, concentration: Floats) -> Distribution | None:
    """Return the distribution of `weights · shares`, if there are at most three distinct weights."""
    distinct, masses = lumped(weights, concentration)
    match distinct.tolist(), masses.tolist():
        case [only], _:
            return StudentT(only, 0.0, np.inf)
        case [low, high], [of_low, of_high]:
            return scaled(Beta(of_high, of_low), high - low, low)
        case [low, middle, high], [of_low, of_middle, of_high]:
            within, aside = Beta(of_high, of_low), Beta(of_middle, of_low + of_high)
            return Bilinear(within, aside, [[low, middle], [high, middle]])
    return None


def distribution_of(combination: Combination, concentration: Mapping[int, Floats]) -> Distribution | None:
    """Return the distribution of a simplified combination, given the `concentration` (k,) of its groups."""
    match list(combination.weights.items()):
        case []:
            return StudentT(combination.constant, 0.0, np.inf)
        case [(group, weights)]:
            return weighted_shares(weights + combination.constant, concentration[group])
        case [_, _] as both:
            first, second = (_between(weights, concentration[group]) for group, weights in both)
            if first and second:
                corners = np.add.outer([first.low, first.high], [second.low, second.high])
                return Bilinear(first.share, second.share, corners + combination.constant)
    return None


def ratio_of(
    top: Combination, bottom: Combination, concentration: Mapping[int, Floats]
) -> Distribution | None:
    """Return the distribution of one simplified combination over another."""
    if len(bottom.weights) != 1:
        return None
    ((group, below),) = bottom.weights.items()
    below = below + bottom.constant
    above = top.weights.get(group, np.zeros(len(below))) + top.constant
    match [term for term in top.weights.items() if term[0] != group]:
        case []:
            return _ratio_within(above, below, concentration[group])
        case [(other, weights)] if divisor := _between(below, concentration[group]):
            # In (B - A) / A, the part of the top that lies in the divisor's group is a multiple of it.
            multiple = float(above[below.argmax()] - above[below.argmin()]) / (divisor.high - divisor.low)
            left = above - multiple * below
            if np.ptp(left) <= 1e-14 * np.abs(above).max():
                dividend = _between(weights + left[below.argmin()], concentration[other])
                ratio = dividend and _ratio_between(dividend, divisor)
                return scaled(ratio, 1.0, multiple) if ratio else None
    return None


def is_positive(quantity: Between) -> bool:
    """Say whether a quantity is as good as surely positive."""
    return quantity.chance_negative() < _NEGLIGIBLE


def _ratio_between(top: Between, bottom: Between) -> Distribution | None:
    if is_positive(bottom):
        return Ratio(top, bottom)
    return Ratio(top.negated(), bottom.negated()) if is_positive(bottom.negated()) else None


def _ratio_within(above: Floats, below: Floats, concentration: Floats) -> Distribution | None:
    """Return the ratio of two sums of the same shares, where the divisor is a multiple of a plain sum."""
    above, below, concentration = (array[concentration > 0] for array in (above, below, concentration))
    inside = below != 0
    if np.ptp(below[inside]):
        return None
    above, outside = above / below[inside][0], ~inside & (above != 0)
    if not outside.any():
        # The shares within a sum, as parts of it, are Dirichlet too.
        return weighted_shares(above[inside], concentration[inside])
    if np.ptp(above[inside]) or np.ptp(above[outside]):
        return None
    odds = Odds(concentration[outside].sum(), concentration[inside].sum())
    return scaled(odds, float(above[outside][0]), float(above[inside][0]))
