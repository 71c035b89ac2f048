"""Undo what the fit takes from each cluster's residuals: multiply them by (I - H)^(-1/2).

H is the cluster's part of the hat matrix. It is never written out for more rows than there are features.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from conjugant.linalg import membership, sparse, squared_norms
from conjugant.regression.sandwich.freedom import ClusterParts, sampled
from conjugant.regression.sandwich.sums import LEAST_OUTSIDE
from conjugant.regression.sandwich.vectors import Vectors, square_root
from conjugant.support.arrays import Floats, Integers

# A part of a cluster with less leverage than this is rounding.
_NO_LEVERAGE = 1e-12
# So many nodes give an inverse square root to eight digits, from `LEAST_OUTSIDE` to 1.
_NODES = 16


class Adjusted(NamedTuple):
    """Some clusters' `scores`, the directions that they leave `lost`, and the `parts` of a sample of them."""

    scores: Vectors
    lost: Vectors
    parts: ClusterParts


def adjust_rows(rows: Vectors, residuals: Floats, keys: Integers, rate: float, frequencies: Any) -> Adjusted:
    """Adjust G clusters of k orthogonal `rows` each, end to end. `keys` (G,) and `rate` choose the sample."""
    depth, dense_squares = len(rows) // len(keys), squared_norms(rows.dense)
    leverages = dense_squares + rows.level_squares()
    is_lost, is_dense = leverages > 1 - LEAST_OUTSIDE, dense_squares > _NO_LEVERAGE
    gains = 1 / np.sqrt(np.where(is_lost, np.inf, 1 - leverages))
    scores = rows.scaled(residuals * gains * np.sqrt(frequencies))
    if depth > 1:
        scores = scores.combined(membership(np.arange(len(rows)) // depth, len(keys)))
    counts = (is_dense & ~is_lost).reshape(-1, depth)
    kept, copies = sampled(np.vecdot(dense_squares.reshape(-1, depth), counts), keys, rate, frequencies)
    owners, places = np.nonzero(counts[kept])
    chosen = kept[owners] * depth + places
    sample = rows.take(chosen)
    parts = ClusterParts(
        sample.dense, np.ones(len(chosen), bool), sample.scaled(gains[chosen]), owners, copies
    )
    return Adjusted(scores.compact(), rows.take(np.flatnonzero(is_lost & is_dense)), parts)


def adjust_clusters(rows: Floats, level_count: int, keys: Integers, rate: float) -> Adjusted:
    """Adjust clusters of `rows` (G, k, 1 + r), each [residual, features], that share no level."""
    features = rows[..., 1:]
    rotated = (np.linalg.eigh(features @ features.mT)[1].mT @ rows).reshape(-1, rows.shape[-1])
    return adjust_rows(Vectors.of(rotated[:, 1:], level_count), rotated[:, 0], keys, rate, 1.0)


class SharedLevels(NamedTuple):
    """For G clusters, k levels each: their `codes` (G, k), and the cluster's `shares` of them.

    `rows` (G, k, 1 + r) are the cluster's [residuals, features] along each level's own rows in it. Places
    that a cluster does not need are zeros.
    """

    codes: Integers
    shares: Floats
    rows: Floats
    level_count: int


def adjust_crossed(rows: Floats, levels: SharedLevels, keys: Integers, rate: float) -> Adjusted:
    """Adjust clusters of `rows` (G, k, 1 + r) that share `levels` with other clusters.

    Here I - H is a diagonal matrix, of 1 less the shares, less one of rank r. Its inverse square root is a
    sum of inverses with a shifted diagonal, each of which Woodbury's identity gives.
    """
    products, width = rows.mT @ rows, rows.shape[-1] - 1
    outside_levels = products - levels.rows.mT @ levels.rows

    def weighted(shift: float) -> tuple[Floats, Floats]:
        """Return the levels' rows over the shifted diagonal, and all the rows' cross-products over it."""
        scaled = levels.rows / (1 + shift - levels.shares[..., None])
        return scaled, outside_levels / (1 + shift) + levels.rows.mT @ scaled

    scaled, inner = weighted(0.0)
    leverages, vectors = np.linalg.eigh(inner[:, 1:, 1:])
    is_lost = leverages > 1 - LEAST_OUTSIDE
    lost = [
        _lost_directions(vectors[at][:, is_lost[at]], scaled[at, :, 1:], levels, at)
        for at in np.flatnonzero(is_lost.any(axis=1)).tolist()
    ]
    # The pulls of [residuals, features] on the features (G, r, 1 + r), and on the levels (G, k, 1 + r).
    pulls, level_pulls = np.zeros_like(products[:, 1:]), np.zeros_like(levels.rows)
    kept_part = (vectors * ~is_lost[:, None]) @ vectors.mT
    for shift, weight in zip(*_inverse_root_rule(), strict=True):
        scaled, inner = weighted(shift)
        solved = weight * np.linalg.solve(np.eye(width) - inner[:, 1:, 1:], inner[:, 1:])
        pulls += solved
        level_pulls += weight * scaled + scaled[..., 1:] @ solved
    level_pulls *= np.sqrt(levels.shares)[..., None]

    owners, places = np.nonzero(levels.shares)
    level_scores = (level_pulls[owners, places, 0], (owners, levels.codes[owners, places]))
    scores = Vectors(pulls[..., 0], sparse(level_scores, shape=(len(keys), levels.level_count)))
    kept, copies = sampled(np.trace(products[:, 1:, 1:], axis1=1, axis2=2), keys, rate)
    loadings = [square_root(products[kept, 1:, 1:]), pulls[kept, :, 1:], level_pulls[kept, :, 1:]]
    # Each cluster's parts are r for its own variance, r for its pull on the features, and one for each level.
    is_used = np.hstack([np.ones((len(kept), 2 * width), bool), levels.shares[kept] > 0])
    owners, places = np.nonzero(is_used)
    codes = np.pad(levels.codes[kept], [(0, 0), (2 * width, 0)])[is_used]
    directions = Vectors(
        1.0 * (places[:, None] == width + np.arange(width)),
        membership(codes, levels.level_count, 1.0 * (places >= 2 * width)).T,
    )
    parts = ClusterParts(
        (np.hstack(loadings) @ kept_part[kept])[is_used], places < width, directions, owners, copies
    )
    return Adjusted(
        scores, Vectors.joined([Vectors.of(np.zeros((0, width)), levels.level_count), *lost]), parts
    )


def _lost_directions(dense: Floats, scaled: Floats, levels: SharedLevels, cluster: int) -> Vectors:
    """Return orthonormal directions that a cluster fits exactly, from their `dense` part (r, j)."""
    in_levels = np.sqrt(levels.shares[cluster])[:, None] * (scaled @ dense)
    basis, width = np.linalg.qr(np.vstack([dense, in_levels]))[0].T, len(dense)
    return Vectors(
        basis[:, :width], sparse(basis[:, width:]) @ membership(levels.codes[cluster], levels.level_count).T
    )


def _inverse_root_rule() -> tuple[Floats, Floats]:
    """Return shifts and weights such that the sum of weight / (x + shift) is x^(-1/2).

    This is the midpoint rule after an elliptic change of variable (Hale, Higham and Trefethen, 2008).
    """
    step = special.ellipkm1(LEAST_OUTSIDE) / _NODES
    sn, cn, dn, _ = special.ellipj((np.arange(_NODES) + 0.5) * step, 1 - LEAST_OUTSIDE)
    return LEAST_OUTSIDE * (sn / cn) ** 2, 2 / np.pi * step * np.sqrt(LEAST_OUTSIDE) * dn / cn**2
