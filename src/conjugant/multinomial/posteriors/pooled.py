"""The default prior for the arms of a test, which is centred on their pooled outcomes.

A prior that is even over the outcomes is worth several purchases to each arm, and so favours a small one.
"""

import numpy as np

from conjugant.multinomial.posteriors.moments import ValueMoments
from conjugant.support.arrays import Floats

# The median of Gamma(½), rounded. So Beta(½, 0.23 (1 - r) / r) has a median near r, where r is small.
_MEDIAN_OF_HALF = 0.23


def pooled_concentration(counts: Floats, values: Floats) -> Floats:
    """Return each arm's prior (arms, k), given the `counts` (arms, k) of outcomes worth `values` (k,).

    An outcome that no arm has had gets nothing, unless the arms have had fewer than two values.
    """
    if len(values) == 2:
        return _two_sided(counts)
    pooled = counts.sum(axis=0)
    seen = np.unique(values[pooled > 0])
    if len(seen) > 2:
        arms = ValueMoments.of_counts(counts, values)
        return np.outer(_prior_sizes(arms, arms.together()), pooled / pooled.sum())
    # One value against the rest. Each side is divided as its counts are, or evenly while it has none.
    first = values == (seen[0] if len(seen) else values.min())
    sides = np.array([first, ~first], dtype=float)
    parts = np.where((sides @ pooled > 0)[:, None], sides * pooled, sides)
    concentration: Floats = _two_sided(counts @ sides.T) @ (parts / parts.sum(axis=1, keepdims=True))
    return concentration


def _two_sided(counts: Floats) -> Floats:
    """Return Jeffreys' prior (arms, 2), with more on the common side where the other is rare.

    An arm's own rate counts where it is higher, so that the pool does not hold back an arm that is far ahead.
    """
    pooled, sizes = counts.sum(axis=0), counts.sum(axis=1)
    rare = int(pooled.argmin())
    arm_rates = counts[:, rare] / np.where(sizes > 0, sizes, 1)
    rates = np.maximum(arm_rates, (pooled[rare] + 0.5) / (pooled.sum() + 1))
    concentration = np.full(counts.shape, 0.5)
    concentration[:, 1 - rare] = np.maximum(_MEDIAN_OF_HALF * (1 - rates) / rates, 0.5)
    return concentration


def _prior_sizes(arms: ValueMoments, pool: ValueMoments) -> Floats:
    """Return how many observations the `pool` is worth to each of the `arms`.

    Heavy tails need many, since a small arm has seldom met them. An arm far from the pool gets few.
    """
    distances = np.where(arms.size > 0, arms.mean - pool.mean, 0) / np.where(pool.sd > 0, pool.sd, 1)
    prior_sizes: Floats = np.maximum(0.5 / np.maximum(distances**2, 1 / (pool.kurtosis + 1)), 1)
    return prior_sizes


def with_pooled_prior(arms: ValueMoments) -> ValueMoments:
    """Return the moments (arms, ...) of each arm's values together with its prior's."""
    pool = arms.together()
    prior = np.broadcast_arrays(*pool._replace(size=_prior_sizes(arms, pool)))
    return ValueMoments(*map(np.array, zip(arms, prior, strict=True))).together()
