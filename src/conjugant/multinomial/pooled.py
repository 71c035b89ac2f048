"""The default prior for the arms of a test, which is centred on their pooled outcomes.

A prior that is even over the outcomes is worth several purchases to each arm, and so favours a small one.
"""

import numpy as np

from conjugant.support.arrays import Floats

# The median of Gamma(½), rounded. So Beta(½, 0.23 (1 - r) / r) has a median near r, where r is small.
_MEDIAN_OF_HALF = 0.23


def pooled_concentration(counts: Floats, values: Floats) -> Floats:
    """(arms, k) each arm's prior, given the `counts` (arms, k) of outcomes that are worth `values` (k,).

    An outcome that no arm has had gets nothing, unless the arms have had fewer than two values.
    """
    if len(values) == 2:
        return _two_sided(counts)
    pooled = counts.sum(axis=0)
    seen = np.unique(values[pooled > 0])
    if len(seen) > 2:
        shares = pooled / pooled.sum()
        return np.outer(_prior_sizes(counts, values, shares), shares)
    # One value against the rest. Each side is divided as its counts are, or evenly while it has none.
    first = values == (seen[0] if len(seen) else values.min())
    sides = np.array([first, ~first], dtype=float)
    parts = np.where((sides @ pooled > 0)[:, None], sides * pooled, sides)
    concentration: Floats = _two_sided(counts @ sides.T) @ (parts / parts.sum(axis=1, keepdims=True))
    return concentration


def _two_sided(counts: Floats) -> Floats:
    """(arms, 2) Jeffreys' prior, with more on the common side where the other is rare.

    An arm's own rate counts where it is higher, so that the pool does not hold back an arm that is far ahead.
    """
    pooled, sizes = counts.sum(axis=0), counts.sum(axis=1)
    rare = int(pooled.argmin())
    own_rates = counts[:, rare] / np.where(sizes > 0, sizes, 1)
    rates = np.maximum(own_rates, (pooled[rare] + 0.5) / (pooled.sum() + 1))
    concentration = np.full(counts.shape, 0.5)
    concentration[:, 1 - rare] = np.maximum(_MEDIAN_OF_HALF * (1 - rates) / rates, 0.5)
    return concentration


def _prior_sizes(counts: Floats, values: Floats, shares: Floats) -> Floats:
    """(arms,) how many observations the pooled `shares` (k,) are worth to each arm.

    Heavy tails need many, since a small arm has seldom met them. An arm far from the pool gets few.
    """
    gaps = np.where(shares > 0, values - shares @ values, 0)
    # Scaled first, since the fourth power of a large value is too large for a float.
    gaps /= np.abs(gaps).max()
    scores, sizes = gaps / np.sqrt(shares @ gaps**2), counts.sum(axis=1)
    kurtosis = (shares * scores**2) @ scores**2
    distances = counts @ scores / np.where(sizes > 0, sizes, 1)
    prior_sizes: Floats = np.maximum(0.5 / np.maximum(distances**2, 1 / (kurtosis + 1)), 1)
    return prior_sizes
