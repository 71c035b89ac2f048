"""Each unit as one number: its outcome less what its covariates predict, and for a rate, linearised."""

from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.linalg import solve_identified, squared_norms, triangular_factor
from conjugant.multinomial.posteriors.moments import ValueMoments
from conjugant.multinomial.statistics.sums import PowerSums, products_under, stacked
from conjugant.support.arrays import Floats, Integers

# An arm's regression borrows this many units' worth from all the arms, for each covariate. Any slopes are
# right in a randomised test, and a small arm's own are noisy.
_BORROWED_UNITS = 20
# A covariate that adds less than this part of its spread to the others is redundant.
_REDUNDANT = 1e-9
# Arms whose covariates differ by this many standard errors were not alike before the test.
_IMBALANCE = 5


class Adjustment(NamedTuple):
    """The `slopes` (arms, amounts, p) of each arm's outcome and exposure on the covariates.

    `inflation` (arms,) is what estimating them adds to the variance.
    """

    slopes: Floats
    inflation: Floats


def no_adjustment(arms: PowerSums) -> Adjustment:
    """Return slopes of zero."""
    return Adjustment(
        np.zeros((len(arms.groups), arms.amounts, len(arms.covariates))), np.ones(len(arms.groups))
    )


def regressions(arms: PowerSums) -> Adjustment:
    """Regress each arm's amounts on the covariates."""
    slopes, inflation = no_adjustment(arms)
    if not arms.covariates:
        return Adjustment(slopes, inflation)
    everyone, first = arms.moments(arms.total()), arms.amounts
    by_arm = {arm: arms.moments(arms.roots[arm]) for arm in np.flatnonzero(arms.sizes).tolist()}
    within = triangular_factor(np.concatenate([moments.factor for moments in by_arm.values()]))
    rounding = (everyone.rounding()[1:] + _REDUNDANT * everyone.spread)[first:]
    rank = int(solve_identified(_regression_factor(within, first, 0), rounding).rank)
    units, borrowed = float(everyone.weight), _BORROWED_UNITS * max(rank, 1)
    if rank and units - len(by_arm) < 2 * rank:
        raise DataError(
            f"Adjusting for {counted(rank, 'covariate')} takes at least {2 * rank + len(by_arm)} units, and "
            f"there are {units:,.0f}."
        )
    for arm, moments in by_arm.items():
        size, rows = arms.sizes[arm], np.concatenate([moments.factor, within * (borrowed / units) ** 0.5])
        for amount in range(first):
            scale = ((size + borrowed) / units) ** 0.5
            solution = solve_identified(_regression_factor(rows, first, amount), scale * rounding)
            slopes[arm, amount] = solution.coefficients
        # The residuals are too small by the units' mean leverage, and the slopes' errors move the mean.
        leverage = rank * (1 + borrowed / units) / (size + borrowed)
        moved = size * squared_norms((moments.offset - everyone.offset)[first:] @ solution.root)
        inflation[arm] = (1 + moved) / (1 - min(leverage, 0.9))
    return Adjustment(slopes, inflation)


def _regression_factor(rows: Floats, first: int, amount: int) -> Floats:
    return triangular_factor(np.column_stack([rows[:, first:], rows[:, amount]]))


def _mean_vector(sums: PowerSums, root: Floats) -> Floats:
    """Return the mean (1 + columns,) of the units' shifted vectors; zero if there are none."""
    totals: Floats = root[:, 0] @ root[:, : len(sums.shift) + 1]
    return totals / (totals[0] or 1.0)


def _unit_number(sums: PowerSums, means: Floats, slopes: Floats, centre: Floats) -> tuple[float, Floats]:
    """Return a group's value, and the weights that make a unit's vector into its departure from that.

    `means` is the group's mean vector, and `centre` that of all the units it is compared with. The value is
    NaN where a rate has no exposure.
    """
    first = sums.amounts
    intercepts = sums.shift[:first] + slopes @ centre[1 + first :]
    amounts = np.column_stack([intercepts, np.eye(first), -slopes])
    value, *exposure = (amounts @ means).tolist()
    weights = amounts[0]
    if exposure:
        value /= (mean_exposure := exposure[0] if exposure[0] > 1e-9 * abs(sums.shift[1]) else np.nan)
        weights = (amounts[0] - value * amounts[1]) / mean_exposure
    weights[0] = -(weights[1:] @ means[1:])
    return value, weights


def unit_moments(
    sums: PowerSums, slopes: Floats, segments: Integers | None = None
) -> tuple[ValueMoments, Floats]:
    """Return the moments (groups,) of the units' numbers, under each group's `slopes` (groups, amounts, p).

    Groups are made alike in the covariates of all the units, or of those in the same one of `segments`
    (groups,). Those means are uncertain too. The second result (groups, r) is how far each value moves with
    the r independent parts of that uncertainty.
    """
    segments = np.zeros(len(sums.groups), np.intp) if segments is None else segments
    rivals = [
        stacked([sums.roots[at] for at in np.flatnonzero(segments == one)])
        for one in range(segments.max() + 1)
    ]
    centres = [_mean_vector(sums, root) for root in rivals]
    moments, effects = np.zeros((len(sums.groups), 5)), np.zeros((len(sums.groups), len(sums.covariates)))
    for group in np.flatnonzero(sums.sizes).tolist():
        root, size = sums.roots[group], sums.sizes[group]
        value, weights = _unit_number(sums, _mean_vector(sums, root), slopes[group], centres[segments[group]])
        if not np.isnan(value):
            moments[group] = size, value, *_shape(root, weights, size)
            effects[group] = -weights[1 + sums.amounts :]
    everyone = sums.moments(sums.total())
    return ValueMoments(*moments.T), effects @ everyone.factor[:, sums.amounts :].T / everyone.weight


def _shape(root: Floats, weights: Floats, size: float) -> tuple[float, float, float]:
    """Return the sd, skewness and kurtosis of a weighted sum of the columns, whose mean is zero."""
    gaps = root[:, : len(weights)] @ weights
    if not (sd := float(np.linalg.norm(gaps)) / size**0.5):
        return 0.0, 0.0, 0.0
    squares = root @ products_under(weights[None] / sd)[:, 0]
    # No set of values has a larger kurtosis. Rounding may, where they are all the same.
    kurtosis = min(float(squares @ squares) / size, size)
    return sd, float(np.clip(squares @ gaps / sd / size, -(kurtosis**0.5), kurtosis**0.5)), kurtosis


def unbalanced_covariates(arms: PowerSums) -> list[str]:
    """Return the columns in which some arm differs from the rest by more than chance allows."""
    everyone, first = arms.moments(arms.total()), arms.amounts
    is_unbalanced = np.zeros(len(arms.covariates), bool)
    for arm in np.flatnonzero((arms.sizes > 0) & (arms.sizes < arms.sizes.sum())).tolist():
        moments = arms.moments(arms.roots[arm])
        # The larger variance, so that neither one extreme unit nor the lack of any raises an alarm.
        variances = np.maximum(moments.spread**2 / moments.weight, everyone.spread**2 / everyone.weight)
        errors = np.sqrt(variances * (1 / moments.weight - 1 / everyone.weight)) + everyone.rounding()[1:]
        is_unbalanced |= (np.abs(moments.offset - everyone.offset) > _IMBALANCE * errors)[first:]
    return list(dict.fromkeys(arms.covariates[at].column for at in np.flatnonzero(is_unbalanced)))
