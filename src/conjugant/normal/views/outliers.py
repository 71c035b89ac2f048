"""Find rows that lie apart from the rest, even where they are so many that they hide one another."""

import numpy as np
from scipy import special

from conjugant.linalg import squared_norms
from conjugant.support.arrays import Booleans, Floats, Integers

# The chance that normal rows have any one that is called apart.
FALSE_ALARM = 0.005
# The share of the rows that is taken to be sound, and the rows that it takes to judge that, for each column.
_CORE_SHARE, _ROWS_A_COLUMN = 0.6, 6
# A column with more of its cells than this at one value could have no spread in the core.
_TIED_SHARE = 0.3
_MOST_ROWS, _CONCENTRATION_STEPS = 5000, 10


def rows_apart(values: Floats) -> Integers:
    """Return the complete rows of `values` (n, p) that stay out when a tight core takes in all that fit.

    The core is that of the minimum covariance determinant. Of a long table, evenly spaced rows are looked at.
    """
    rows = np.flatnonzero(~np.isnan(values).any(axis=1))
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    spread = [
        len(rows) and np.unique(column, return_counts=True)[1].max() <= _TIED_SHARE * len(rows)
        for column in values[rows].T
    ]
    points = values[np.ix_(rows, np.flatnonzero(spread))]
    if not points.shape[1] or len(rows) < _ROWS_A_COLUMN * (points.shape[1] + 1):
        return rows[:0]
    points = points - np.median(points, axis=0)
    points /= np.median(np.abs(points), axis=0)
    inside = min(
        (_concentrated(points, start) for start in _starts(points)), key=lambda core: _spread(points, core)[1]
    )
    while (joining := ~inside & (_tails(points, inside) > FALSE_ALARM / len(rows))).any():
        inside |= joining
    return rows[~inside]


def _starts(points: Floats) -> list[Floats]:
    """Return two rankings (n,) that few outliers can bend: from the medians, and along the signs' axes."""
    lengths = squared_norms(points)
    signs = points / np.sqrt(np.maximum(lengths, 1e-300))[:, None]
    turned = points @ np.linalg.eigh(signs.T @ signs)[1]
    turned -= np.median(turned, axis=0)
    return [lengths, squared_norms(turned / np.maximum(np.median(np.abs(turned), axis=0), 1e-6))]


def _concentrated(points: Floats, squares: Floats) -> Booleans:
    """Return a core (n,) by Rousseeuw and Van Driessen's steps, each to the rows nearest the last core."""
    for _ in range(_CONCENTRATION_STEPS):
        core = squares <= np.quantile(squares, _CORE_SHARE)
        squares = _spread(points, core)[0]
    return core


def _spread(points: Floats, inside: Booleans) -> tuple[Floats, float]:
    """Return the squared distances (n,) from the rows `inside`, and their covariance's log determinant."""
    gaps = points - points[inside].mean(axis=0)
    sizes, axes = np.linalg.eigh(gaps[inside].T @ gaps[inside] / (inside.sum() - 1))
    # Columns that are sums of others must not make rounding look like a distance.
    sizes = np.maximum(sizes, 1e-8)
    return squared_norms(gaps @ axes / np.sqrt(sizes)), float(np.log(sizes).sum())


def _tails(points: Floats, inside: Booleans) -> Floats:
    """Return each row's tail probability (n,) as a new one, allowing for the tails cut from those inside."""
    count, width, share = int(inside.sum()), points.shape[1], inside.mean()
    narrowing = special.chdtr(width + 2, special.chdtri(width, 1 - share)) / share
    # A core was chosen to be tight, so it tells less about the spread than so many rows would.
    df = max((count - width) * share**2, 1.0)
    statistic = _spread(points, inside)[0] * narrowing * count * (count - width) / (count**2 - 1) / width
    return np.asarray(special.fdtrc(width, df, statistic))
