"""What discounted rows still say about the noise."""

from typing import Any

import numpy as np


def residual_size(total: Any, squares: Any, cubes: Any, rank: Any) -> tuple[Any, Any]:
    """Return the mean of the discounted residual sum of squares over σ², and its degrees of freedom.

    The arguments are the sums of the rows' discounts, of their squares and of their cubes, and the number
    of coefficients. A coefficient uses up one row, which weighs less than 1 once it is discounted. The
    three sums place the discounts between equal ones, where both results are exact, and an endless
    geometric series. Either result is positive only if there are rows to spare. Compiled code calls this too.
    """
    kish = total * (total / squares)
    # The first discount less the last, over their sum.
    taper = np.sqrt(np.minimum(np.maximum(3 * (total / squares) * (cubes / squares) - 3, 1e-24), 1 - 1e-12))
    reach = np.minimum(2 * rank * taper / kish, 700.0) + 1e-300
    weight = total * (reach / np.expm1(reach) - (1 - taper) * rank / kish)
    return weight, kish - rank * taper / np.arctanh(taper)


def noise_evidence(
    rss: Any, penalty: Any, in_use: Any, residuals: tuple[Any, Any], remembered: Any
) -> tuple[Any, Any]:
    """Return the sum of squares that discounted rows give the noise under a normal prior, and its degrees.

    Two things speak of the noise: the `rss`, of the size `residuals`, and the coefficients' distance from
    the prior, the `penalty`, which is worth a row for each coefficient `in_use`. The second comes once, with
    the first rows, so it fades with the share of the rows that is `remembered`.
    """
    weight, df = residuals
    df = df * (weight > 0) * (df > 0)
    return rss * df / np.maximum(weight, 1e-300) + remembered * penalty, df + remembered * in_use
