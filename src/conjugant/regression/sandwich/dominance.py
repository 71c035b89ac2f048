"""A bound on the degrees of freedom, for where one large cluster's shared noise outweighs all the rest.

Satterthwaite's are worked out for independent noise, under which a cluster counts by its size. If its rows
share an effect it counts by the square of that, and the fit then hides most of the effect from the sandwich.
"""

from typing import Any, NamedTuple

import numpy as np

from conjugant.linalg import squared_norms, triangular_factor
from conjugant.support.arrays import Floats

# A cluster is kept if it can have this share of some combination's variance, and is over a row or two.
_LEAST_SHARE, _FEWEST_ROWS = 0.2, 3
# The bound rises this fast with the effective number of clusters, so it binds only where that is near 1.
_SLOPE = 3


class SharedNoise(NamedTuple):
    """How effects that clusters' rows share reach a combination, in units of the rows' own noise sd.

    `root` (r, r) is for all the clusters together, and `dominant` (k, r) for each that can outweigh the rest.
    """

    root: Floats
    dominant: Floats

    @staticmethod
    def none(width: int) -> "SharedNoise":
        """Return that of rows that share nothing."""
        return SharedNoise(np.zeros((0, width)), np.zeros((0, width)))

    @staticmethod
    def of(totals: Floats) -> "SharedNoise":
        """Estimate it from each cluster's `totals` (G, 3 + r): its rows, weight, residuals and features.

        The last two are weighted sums, and the squares of the weighted residuals sum to 1.
        """
        (rows, weights, residuals), features = totals[:, :3].T, totals[:, 3:]
        within = (1 - np.sum(residuals**2 / weights)) / max(rows.sum() - len(rows), 1)
        # The fit leans towards the large clusters, so they count for no more than a middling one.
        shares = np.minimum(weights, np.median(weights)) ** 2
        between = np.average((residuals / weights) ** 2 - within / weights, weights=shares)
        if not between > 1e-9 * within / weights.max() > 0:
            return SharedNoise.none(features.shape[1])
        features = features * np.sqrt(between / within)
        root = triangular_factor(features)
        # The rows' own noise adds the identity to the shared noise's covariance.
        covariance = root.T @ root + np.eye(features.shape[1])
        greatest = np.vecdot(features @ np.linalg.inv(covariance), features)
        return SharedNoise(root, features[(greatest > _LEAST_SHARE) & (rows >= _FEWEST_ROWS)])

    def most_df(self, combinations: Floats) -> Any:
        """Return the bound (m,) for some `combinations` (m, r)."""
        if not len(self.dominant):
            return np.inf
        variances = squared_norms(combinations) + squared_norms(combinations @ self.root.T)
        effective = variances**2 / squared_norms((combinations @ self.dominant.T) ** 2)
        return 1 + _SLOPE * (effective - 1)
