"""Whether the groups' rows suit a pooled fit's model of the noise."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from conjugant.errors import listing
from conjugant.regression.posteriors.conjugate import ConjugatePosterior
from conjugant.regression.posteriors.multilevel.draws import MultilevelDraws
from conjugant.regression.posteriors.pooled.hierarchy import Hierarchy
from conjugant.regression.posteriors.problem import Problem
from conjugant.support.arrays import Floats

# Where the noise is normal, the chances that it is wrongly said to differ, and to collapse.
_ALARM, _REFUSAL = 0.005, 0.001
# With a noise sd this many times the one assumed, a 90% interval covers 73%.
_PLAIN_RATIO = 1.5
# With fewer degrees of freedom, rounding alone can leave a group with no noise at all.
_LEAST_QUIET_DF = 8
# A centre that is off by this many sds takes a 95% interval's coverage to 68%.
_HARMFUL_SHIFT = 1.5


def collapse(problem: Problem, hierarchy: Hierarchy, draws: MultilevelDraws) -> str | None:
    """Return why `draws` under a noise for each group cannot be trusted, or None if they can.

    That model weighs a group by its precision. Where a group's mean and its noise rise and fall together,
    as they do by chance in a skewed or tied response, it follows the groups that happen to be quiet.
    """
    if hierarchy.is_at_floor(np.asarray(draws.noise_sd)):
        tied = "the groups whose values are tied, and so have no noise, take all the weight"
        return None if hierarchy.is_perfect else tied
    moments, ones = problem.moments, int(problem.intercept)
    features = np.column_stack([np.ones((len(moments.weight), ones)), moments.mean[:, :-1]])
    groups = hierarchy.groups(draws)
    fitted = np.einsum("gp,gpd->gd", features, groups[:, :-1])
    errors, noise = moments.mean[:, -1] - fitted.mean(axis=1), groups[:, -1].mean(axis=1)
    shift = moments.weight @ errors / (moments.weight @ fitted).std()
    # With symmetric noise, the side on which a group's mean falls says nothing about its noise.
    lean = np.sign(shift) * _rank_correlation(errors * np.sqrt(moments.weight) / noise, noise)
    half_df = len(noise) / 2 - 1
    chance = special.betainc(half_df, half_df, (1 - lean) / 2)
    if abs(shift) > _HARMFUL_SHIFT and chance < _REFUSAL:
        side = "below" if shift > 0 else "above"
        return (
            f"the quiet groups take the weight, and pull the fit {abs(shift):.1f} sds {side} the rows' mean, "
            "as they do where the response is skewed or tied"
        )
    return None


def _rank_correlation(first: Floats, second: Floats) -> float:
    ranks, others = (values.argsort().argsort() - (len(values) - 1) / 2 for values in (first, second))
    return float(ranks @ others / (ranks @ ranks or 1))


def unequal_noise(posterior: ConjugatePosterior, names: Sequence[str]) -> str | None:
    """Return how one noise for all would fail the groups with these `names`, if their own plainly differ."""
    tested = np.flatnonzero(posterior.df > 0)
    df, variances = posterior.df[tested], posterior.scale[tested] ** 2
    if len(tested) < 2:
        return None
    other_df = df.sum() - df
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios: Floats = variances / (np.maximum(df @ variances - df * variances, 0) / other_df)
    chance = _ALARM / (2 * len(tested))
    noisy = (special.fdtrc(df, other_df, ratios) < chance) & (ratios > _PLAIN_RATIO**2)
    quiet = (special.fdtr(df, other_df, ratios) < chance) & (ratios < _PLAIN_RATIO**-2)
    quiet &= df >= _LEAST_QUIET_DF
    faults = [
        f"too {width} for {listing([names[at] for at in tested[chosen]], 4)}"
        for width, chosen in (("narrow", noisy), ("wide", quiet))
        if chosen.any()
    ]
    if not faults:
        return None
    return f"The groups' noise plainly differs. With one for all, intervals are {', and '.join(faults)}."
