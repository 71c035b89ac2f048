"""What Student's t needs that the log-concave likelihoods do not: it can collapse, and have several modes."""

from collections.abc import Iterator

import numpy as np

from conjugant.errors import DataError
from conjugant.linalg import squared_norms
from conjugant.regression.likelihoods.density import TILE_CELLS, Density, HeldRows, Point
from conjugant.regression.likelihoods.mode import Mode, find_mode
from conjugant.regression.likelihoods.whitening import WorkingModel
from conjugant.support.arrays import EPSILON, Booleans, Floats, Integers
from conjugant.support.parallel import spans

_TRIMMINGS = 8
_OUTLYING_SCALES = 3.0
# Another mode matters if it is this close in log density, and lies this many posterior sds away.
_NEAR_NATS, _FAR_SDS = 8.0, 4.0
_MOST_CANDIDATES = 256
_MOST_RESTARTS = 20


def heaviest_mode(target: Density) -> tuple[Mode, Floats]:
    """Return the heaviest mode that can be found, and the moves (J, q + d) that lead to others."""
    values = target.observed.values
    _refuse_ties(target, target.observed.tally[1].max(), "have one and the same value")
    for levels in _levels_with_intercepts(target.rows):
        commonest = commonest_counts(levels, values, target.observed.repeats)
        _refuse_ties(target, commonest.sum(), "have their group's commonest value", len(commonest))
    # Rows far out in the features can capture least squares, so one trimmed fit starts without them.
    remoteness = squared_norms(target.rows.dense[: target.fixed].T)
    starts = [_trimmed_fit(target, remoteness <= np.quantile(remoteness, share)) for share in (1.0, 0.7)]
    modes = [find_mode(target, start) for start in (None, *starts)]
    mode = max(modes, key=lambda mode: mode.log_mass)
    for _ in range(_MOST_RESTARTS):
        point = mode.working.point
        residuals = values - target.rows.predictor(point.border, point.leaves)[0]
        _refuse_ties(target, _matched_rows(target, residuals), "lie exactly on one fit")
        jumps, gains = _other_modes(mode.working, residuals)
        if gains.max(initial=0) < 0.5:
            break
        mode = find_mode(target, point._replace(border=point.border + jumps[gains.argmax()]))
    here, jumps = mode.working.point, np.pad(jumps, [(0, 0), (0, point.theta.size)])
    root = mode.working.whitening(here.theta).root[0]
    for other in modes:
        border, _, theta = (there - start for there, start in zip(other.working.point, here, strict=True))
        if (
            other.log_mass > mode.log_mass - _NEAR_NATS
            and squared_norms(np.linalg.solve(root, border[0])) > _FAR_SDS**2
        ):
            jumps = np.vstack([jumps, np.hstack([border, theta])])
    mode.working.stretches = not len(jumps)
    return mode, jumps


def _levels_with_intercepts(rows: HeldRows) -> Iterator[Integers]:
    """Yield the rows' levels (n,) in each grouping that gives its levels a height of their own."""
    if any(not np.ptp(slope) for slope in rows.slopes):
        yield np.repeat(np.arange(len(rows.counts)), rows.counts)
    if rows.sparse is not None:
        places, entries = (
            part.reshape(rows.counts.sum(), -1) for part in (rows.sparse.indices, rows.sparse.data)
        )
        yield from places.T[np.ptp(entries, axis=0) == 0]


def commonest_counts(levels: Integers, values: Floats, repeats: Floats | None = None) -> Floats:
    """Return how many of the rows (n,) of each level that has any (L,) share its commonest value."""
    codes = np.unique(values, return_inverse=True)[1]
    pairs, places = np.unique(levels.astype(np.intp) * len(values) + codes, return_inverse=True)
    starts = np.flatnonzero(np.diff(pairs // len(values), prepend=-1))
    return np.maximum.reduceat(np.bincount(places, repeats).astype(float), starts)


def _matched_rows(target: Density, residuals: Floats) -> float:
    values = target.observed.values
    rounding = 1e-9 * values.std() + 64 * EPSILON * np.abs(values).max()
    return float(target.observed.repeats[np.abs(residuals) <= rounding].sum())


def _refuse_ties(target: Density, matched: float, how: str, effects: int = 0) -> None:
    """Refuse where so many rows are `matched` exactly that the likelihood has no bound at a scale of 0.

    Each flat coefficient, and each of the `effects` that it takes, can match one row of any response.
    """
    count = target.observed.repeats.sum()
    if matched - max(target.flat, effects) >= count - matched:
        raise DataError(
            f"Student's t cannot fit this response: {matched / count:.0%} of the rows {how}, so the noise's "
            "scale would collapse to zero. Use family='normal' for ratings or amounts with many zeros, "
            "'negative_binomial' for counts, or 'binomial' for two values."
        )


def _trimmed_fit(target: Density, is_kept: Booleans) -> Point:
    """Return a least-squares fit to the half of the rows that it fits best, starting from those kept."""
    point, rows, repeats = target.origin(), target.rows, target.observed.repeats
    values, scale = target.observed.values, target.observed.values.std()
    share = min((repeats.sum() + target.fixed + 1) / 2 / repeats.sum(), 1.0)
    residuals = values - rows.offset
    for _ in range(_TRIMMINGS):
        # The other rows keep a little weight, since they may be all that a level has.
        weights = repeats * np.where(is_kept, 1.0, 1e-6) / scale**2
        working = WorkingModel(target, point, weights, weights * residuals)
        z, leaf_z = 0 * point.border, 0 * point.leaves
        point = Point(*working.coefficients(working.whitening(point.theta), z, leaf_z), point.theta)
        residuals = values - rows.predictor(point.border, point.leaves)[0]
        _refuse_ties(target, _matched_rows(target, residuals), "lie exactly on one fit")
        reach = np.quantile(np.abs(residuals), share, weights=repeats, method="inverted_cdf")
        is_kept, scale = np.abs(residuals) <= reach, max(reach, 1e-12 * scale)
    point.theta[0, -2:] = np.log([scale, 3.0])
    return point


def _other_modes(working: WorkingModel, residuals: Floats) -> tuple[Floats, Floats]:
    """Return moves (J, q) that reach other likely places, and the log density that they gain (J,).

    For each outlying row, the candidate is the move that fits it at the least cost to the other rows.
    """
    target, point = working.target, working.point
    whitening = working.whitening(point.theta)
    outlying = np.flatnonzero(np.abs(residuals) > _OUTLYING_SCALES * whitening.given.parameters[0].item())
    root = whitening.root[0]
    whitened = target.rows.dense[:, outlying].T @ root[: len(target.rows.dense)]
    moves = whitened * (residuals[outlying] / squared_norms(whitened))[:, None]
    distances = squared_norms(moves)
    far = np.flatnonzero(distances > _FAR_SDS**2)
    # The cheapest for their size come first: those along which the other rows say least.
    far = far[np.argsort(-squared_norms(whitened[far]))[:_MOST_CANDIDATES]]
    moves, gains = np.vstack([0 * point.border, moves[far], moves[far] / 2]), np.empty(2 * len(far) + 1)
    for span in spans(0, len(moves), TILE_CELLS // len(residuals) + 1):
        z = moves[span]
        repeated = working.whitening(point.theta.repeat(len(z), axis=0))
        gains[span] = working.log_density(repeated, z, np.zeros((len(z), *point.leaves.shape[1:])))
    at_ends, halfway = np.split(gains[1:] - gains[0], 2)
    # With no valley on the way it is only a long tail, which needs no jump.
    likely = np.flatnonzero((at_ends > -_NEAR_NATS) & (halfway < at_ends - 0.5))
    return moves[likely + 1] @ root.T, at_ends[likely]
