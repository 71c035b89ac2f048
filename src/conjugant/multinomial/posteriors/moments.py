"""The size, mean, sd, skewness and kurtosis of the values in a test's arms."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from conjugant.distributions.shifted_gamma import ShiftedGamma
from conjugant.support.arrays import Floats


class ValueMoments(NamedTuple):
    """Arrays of one shape, with an element for each set of values. An empty set is 0 throughout."""

    size: Floats
    mean: Floats
    sd: Floats
    skew: Floats
    kurtosis: Floats

    @staticmethod
    def of_counts(table: Floats, values: Floats) -> "ValueMoments":
        """Return the moments (groups,) of `values` (k,) with the counts in `table` (groups, k)."""
        nothing = np.zeros(1)
        return ValueMoments(table.T, values[:, None], nothing, nothing, nothing).together()

    def take(self, chosen: Any) -> "ValueMoments":
        """Return some of the sets."""
        return ValueMoments(*(moment[chosen] for moment in self))

    def together(self) -> "ValueMoments":
        """Return the moments of the sets along the first axis as one."""
        size = self.size.sum(axis=0)
        shares = self.size / np.where(size > 0, size, 1)
        mean = (shares * self.mean).sum(axis=0)
        gaps = np.where(shares > 0, self.mean - mean, 0)
        sd = np.sqrt((shares * (self.sd**2 + gaps**2)).sum(axis=0))
        # Scaled first, since the fourth power of a large value is too large for a float.
        unit = np.where(sd > 0, sd, np.inf)
        gap, spread = gaps / unit, self.sd / unit
        second, third, square = spread**2, spread**3 * self.skew, gap * gap
        skew = third + gap * (3 * second + square)
        kurtosis = second**2 * self.kurtosis + 4 * third * gap + square * (6 * second + square)
        return ValueMoments(size, mean, sd, (shares * skew).sum(axis=0), (shares * kurtosis).sum(axis=0))

    def expected_value(self) -> ShiftedGamma:
        """Return the distribution of the mean under a Dirichlet whose masses have these moments."""
        root = np.sqrt(self.size + 1)
        return ShiftedGamma(self.mean, self.sd / root, 2 * self.skew * root / (self.size + 2))

    def future_mean(self, more: float) -> ShiftedGamma:
        """Return the distribution of the mean of so many `more` values from that Dirichlet's shares."""
        now, total = self.expected_value(), self.size + more
        skew = now.skew * (total + more) / (2 * np.sqrt(more * total))
        return ShiftedGamma(self.mean, now.sd * np.sqrt(total / more), skew)


def imputation_inflation(estimates: Floats, variances: Floats) -> Floats:
    """Return Rubin's total variance over `variances` (...), from the `estimates` (m, ...) of m imputations.

    It is raised as Student's t would widen a 95% interval, since few imputations show their spread poorly.
    """
    copies = len(estimates)
    between = (estimates - estimates[0]).var(axis=0, ddof=1)
    added = (1 + 1 / copies) * between / np.where(variances > 0, variances, 1)
    df = (copies - 1) * (1 + 1 / np.maximum(added, 1e-6)) ** 2
    inflation: Floats = (1 + added) * (special.stdtrit(df, 0.975) / special.ndtri(0.975)) ** 2
    return np.where(added > 0, inflation, 1.0)
