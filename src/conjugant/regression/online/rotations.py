"""A conjugate posterior laid out in one array, since each argument of a compiled call costs time."""

import numpy as np

from conjugant.linalg import diagonal, stack_factors
from conjugant.priors import Gaussian, NormalGamma, Prior
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.solve import prior_rows
from conjugant.support.arrays import Floats


def _aligned_zeros(rows: int, columns: int) -> Floats:
    """Starting on a cache line, since a vector that straddles two costs twice as much to store."""
    room = np.zeros(rows * columns + 8)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + rows * columns].reshape(rows, columns)


def state_of(prior: Prior, posterior: LinearPosterior, decay: float) -> Floats:
    """Return the array that the compiled loops work on.

    Its extra rows are the prior's, or the null directions.
    """
    from conjugant.regression.online import compiled_rotations as at

    problem, solution = posterior.problem, posterior.solution
    width = problem.layout.width
    if isinstance(prior, Gaussian | NormalGamma):
        unit = (prior.noise_sd or 1.0) if isinstance(prior, Gaussian) else 1.0
        extra = problem.centering.shift(prior_rows(prior, problem.layout.names, unit))
        rows = stack_factors(extra, problem.rows)
    else:
        extra, rows = solution.null.T, problem.rows
    kept = np.append(np.flatnonzero(solution.root.any(axis=1)), width)
    factor = stack_factors(rows[:, kept], np.zeros((1, len(kept)))) if len(kept) <= width else rows
    pivots = diagonal(factor)[: len(kept) - 1]

    state = _aligned_zeros(at.FACTOR + width + 1 + len(extra), -(-(width + 3) // at.LANES) * at.LANES)
    state[at.ORIGIN, : width + 1] = problem.centering.origin
    state[at.CONSTANT, :width] = problem.centering.constant
    state[at.KEPT, kept] = 1
    state[at.DIAGONAL, kept] = np.append(pivots, solution.residual) ** 2
    state[np.ix_(at.FACTOR + kept[:-1], kept)] = factor[: len(pivots)] / pivots[:, None]
    state[at.FACTOR + width, width] = 1
    state[at.FACTOR + width + 1 :, : extra.shape[1]] = extra

    scalars = state[at.SCALARS]
    scalars[[at.WIDTH, at.DF, at.DECAY, at.PRIOR_SHARE]] = width, problem.count, decay, 1
    scalars[at.NULLITY], scalars[at.RESCALE] = solution.null.shape[1], 1
    if isinstance(prior, NormalGamma):
        scalars[[at.PRIOR_DF, at.SQUARES]] = 2 * prior.shape, 2 * prior.rate
    elif isinstance(prior, Gaussian):
        scalars[[at.PRIOR_DF, at.VARIANCE]] = np.inf, (prior.noise_sd or 1.0) ** 2
    else:
        scalars[at.PRIOR_DF] = -solution.rank
    counts = problem.counts
    if (decay < 1 or counts.is_discounted) and not posterior.known_noise:
        scalars[at.DISCOUNTED : at.RESCALE] = 1, counts.count, counts.squares, counts.cubes, counts.seen
        scalars[at.RESCALE] = np.nan if counts.is_discounted else 1
    return state
