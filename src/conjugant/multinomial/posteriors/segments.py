"""Each segment's lift, pooled towards the other segments' by as much as they turn out to be alike."""

import numpy as np
from scipy import special

from conjugant.distributions import Mixture, StudentT, tail_of
from conjugant.multinomial.posteriors.moments import ValueMoments
from conjugant.multinomial.posteriors.pooled import with_pooled_prior
from conjugant.support.arrays import Floats

# The spread of the segments' effects is half-Cauchy with this scale: in the log of the ratio to the control
# or, where values may be negative, in sds of the outcome.
_USUAL_SPREAD = 0.3
_SPREADS = 200
# A segment's variance borrows this many observations from the whole test, since a few may agree by chance.
_BORROWED_OBSERVATIONS = 10
_MOST_STEPS, _LAST_STEP = 50, 1e-6


def pooled_lifts(pair: ValueMoments, inflation: Floats, level: float, sign: int) -> list[Floats]:
    """Compare an arm with the control in each segment, from their moments (2, segments), the control first.

    Return the columns `lift`, `lift_lower`, `lift_upper`, `prob_better` and `raw_lift`, each (segments,).
    `inflation` (2,) multiplies the arms' variances, and `sign` is -1 where lower values are better.
    """
    sizes, both = pair.size, pair.together()
    whole, arms = both.together(), ValueMoments(*(moment.T for moment in pair)).together()
    is_relative = bool((both.mean >= 0).all() and whole.mean > 0 and (arms.mean >= 0).all())
    steady = with_pooled_prior(pair)
    usual = (whole.sd * (steady.mean / whole.mean if is_relative else 1)) ** 2
    variances = (both.size * steady.sd**2 + _BORROWED_OBSERVATIONS * usual) / (
        both.size + _BORROWED_OBSERVATIONS
    )
    variances *= inflation[:, None]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        bases, gaps = np.abs(pair.mean[0]), pair.mean[1] - pair.mean[0]
        is_compared = (sizes > 0).all(axis=0)
        raw = np.where(is_compared, gaps / bases, np.nan)
        if not is_compared.any() or not whole.sd or (is_relative and not both.mean[is_compared].any()):
            return [*np.full((4, len(raw)), np.nan), raw]
        if is_relative:
            effects = _log_ratios(sizes, sizes * pair.mean, variances / steady.mean)
        else:
            precisions = np.where(is_compared, 1 / (variances / sizes).sum(axis=0), 0)
            effects = _pooled(gaps, precisions, _USUAL_SPREAD * float(whole.sd))
        ends = [effects.ppf(chance) for chance in (0.5, tail_of(level), 1 - tail_of(level))]
        lifts = np.expm1(ends) if is_relative else np.array(ends) / np.where(bases > 0, bases, np.nan)
    better = effects.sf(0.0) if sign > 0 else effects.cdf(0.0)
    return [*lifts, better, raw]


def _log_ratios(sizes: Floats, totals: Floats, dispersions: Floats) -> Mixture:
    """Pool the log ratios of two arms' means, given their `totals` (2, segments).

    The second arm's part of a segment's total is taken as binomial, overdispersed by the variance over the
    mean. So a segment with few purchases or none has its proper weight. Each step is that of a logistic fit.
    """
    both = totals.sum(axis=0)
    is_informative = (sizes > 0).all(axis=0) & (both > 0)
    offsets, logs = np.log(sizes[1] / sizes[0]), np.zeros(len(both))
    for _ in range(_MOST_STEPS):
        share = special.expit(offsets + logs)
        slope = both * share * (1 - share)
        precisions = np.where(
            is_informative, slope / (share * dispersions[0] + (1 - share) * dispersions[1]), 0
        )
        working = logs + np.where(is_informative, (totals[1] - both * share) / slope, 0)
        effects = _pooled(working, precisions, _USUAL_SPREAD)
        step = np.clip(effects.mean() - logs, -0.4, 0.4)
        if np.abs(step).max() < _LAST_STEP:
            break
        logs += step
    return effects


def _pooled(estimates: Floats, precisions: Floats, scale: float) -> Mixture:
    """Return the posterior (segments,) of normal effects about a flat mean, over all their spreads."""
    known = estimates[precisions > 0]
    least, most = min(scale, precisions.max() ** -0.5), max(scale, np.ptp(known))
    spreads = np.geomspace(least / 1000, 100 * most, _SPREADS)
    pulls = 1 / (1 + precisions[:, None] * spreads**2)
    weights = precisions[:, None] * pulls
    total = weights.sum(axis=0)
    centres = estimates @ weights / total
    gaps = estimates[:, None] - centres
    logs = 0.5 * (np.log(pulls).sum(axis=0) - np.log(total) - (weights * gaps**2).sum(axis=0))
    chances = special.softmax(logs + np.log(spreads / (scale**2 + spreads**2)))
    scales = np.sqrt(pulls * spreads**2 + pulls**2 / total)
    return Mixture(StudentT, chances, estimates[:, None] - pulls * gaps, scales, np.inf)
