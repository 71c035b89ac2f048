"""Find the posterior's mode, and with it the fixed point of the default prior's leverages."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.regression.likelihoods.density import TILE_CELLS, Density, Point
from conjugant.regression.likelihoods.whitening import WorkingModel
from conjugant.support.arrays import Floats
from conjugant.support.parallel import spans

_MOST_STEPS = 200
# Squared lengths of a last step, in posterior sds. The samplers are exact wherever θ's search stops.
_COEFFICIENT_TOLERANCE, _THETA_TOLERANCE = 1e-5, 1e-2
_MOST_THETA_STEPS = 40
_DIFFERENCE = 0.01
# No logarithm in θ has a posterior sd much above 2.
_LEAST_CURVATURE = 0.25


class NoModeError(DataError):
    """Newton's method met a precision that is not positive."""


class Mode(NamedTuple):
    """The `working` model at the mode, and a square root `theta_root` (d, d) of θ's covariance there.

    `log_mass` is Laplace's estimate of the log of the mode's share, up to a constant.
    """

    working: WorkingModel
    theta_root: Floats
    log_mass: float


def find_mode(target: Density, start: Point | None = None) -> Mode:
    """Take Newton steps in the coefficients and in θ by turns, from `start` or from the outcomes."""
    point = _first_point(target) if start is None else start
    size = point.theta.size
    theta_root, theta_step, reach = np.eye(size), np.zeros(size), 1.0
    theta_steps, is_settled = 0, size == 0
    for _ in range(_MOST_STEPS):
        eta = target.rows.predictor(point.border, point.leaves)
        if target.flat and target.likelihood.is_count:
            target = target.with_leverages(
                eta, target.likelihood.parameters(point.theta[:, target.places[-1]])
            )
        working = WorkingModel.at(target, point, eta)
        point, gain, log_mass = _step_coefficients(working)
        if is_settled and gain < (_THETA_TOLERANCE if size else _COEFFICIENT_TOLERANCE):
            break
        if size and gain < 1 + point.leaves.size / 100 and theta_steps < _MOST_THETA_STEPS:
            step, theta_root = theta_step_at(working, point.theta[0], 0 * point.border, 0 * point.leaves)
            # A step that turns back has overshot.
            reach = reach / 2 if step @ theta_step < 0 else min(reach * 1.2, 1.0)
            theta_step, theta_steps = step * min(1, reach / (np.abs(step).max() or 1)), theta_steps + 1
            point = point._replace(theta=point.theta + theta_step)
            is_small = (np.linalg.solve(theta_root, step) ** 2).sum() < _THETA_TOLERANCE
            is_settled = bool(is_small) or theta_steps == _MOST_THETA_STEPS
    return Mode(working, theta_root, log_mass + np.linalg.slogdet(theta_root)[1])


def _first_point(target: Density) -> Point:
    """Return the weighted least-squares fit to a predictor near each outcome."""
    point, likelihood, outcomes = target.origin(), target.likelihood, target.observed
    eta = likelihood.first_predictor(outcomes)
    weights = likelihood.information(outcomes, eta[None], target.given(point.theta).parameters)[0]
    working = WorkingModel(target, point, weights, weights * (eta - target.rows.offset))
    return Point(*working.coefficients(working.whitening(point.theta), *point[:2]), point.theta)


def _step_coefficients(working: WorkingModel) -> tuple[Point, float, float]:
    """Return the point after a Newton step, twice what that gained, and the log density there in (θ, z)."""
    point, target = working.point, working.target
    whitening = working.whitening(point.theta)
    border, leaves = working.coefficients(whitening, 0 * point.border, 0 * point.leaves)
    before = target.total_density(point.border, point.leaves, whitening.given).item()
    if not np.isfinite(border).all():
        raise NoModeError(
            "The posterior has no mode that can be found: some features are almost combinations of others, "
            "or some values are too extreme for this family. Drop a term, or take logarithms of a feature."
        )
    for halvings in range(60):
        after = target.total_density(border, leaves, whitening.given).item()
        if after >= before - 1e-12 * abs(before):
            gain = 2 ** (halvings + 1) * (after - before)
            return Point(border, leaves, point.theta), gain, after + whitening.log_jacobian.item()
        border, leaves = (border + point.border) / 2, (leaves + point.leaves) / 2
    return point, 0.0, before + whitening.log_jacobian.item()


def theta_step_at(working: WorkingModel, theta: Floats, z: Floats, leaf_z: Floats) -> tuple[Floats, Floats]:
    """Return a Newton step (d,) in θ with one point's z held, and a root (d, d) of the inverse curvature."""
    size = len(theta)
    axes, pairs = np.eye(size), list(combinations(range(size), 2))
    stencil = np.array([0 * theta, *axes, *-axes, *(axes[first] + axes[second] for first, second in pairs)])
    values = np.empty(len(stencil))
    for span in spans(0, len(stencil), TILE_CELLS // (len(working.target.observed.values) + 1) + 1):
        held = (part.repeat(span.stop - span.start, axis=0) for part in (z, leaf_z))
        values[span] = working.log_density(working.whitening(theta + _DIFFERENCE * stencil[span]), *held)
    if not np.isfinite(values).all():
        return 0 * theta, axes
    up, down, both = np.split(values[1:] - values[0], [size, 2 * size])
    curvature = np.diag(up + down)
    for (first, second), value in zip(pairs, both, strict=True):
        curvature[first, second] = curvature[second, first] = value - up[first] - up[second]
    values, vectors = np.linalg.eigh(curvature / _DIFFERENCE**2)
    root = vectors / np.sqrt(np.maximum(np.abs(values), _LEAST_CURVATURE))
    return root @ root.T @ (up - down) / (2 * _DIFFERENCE), root
