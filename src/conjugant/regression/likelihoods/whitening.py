"""The weighted normal model that stands in for the rows, and the coordinates z that it makes nearly normal.

The coefficients are m(θ) + L(θ)⁻ᵀz. Any m and L would leave the samplers exact; good ones make them quick.
"""

from typing import NamedTuple

import numpy as np

from conjugant.linalg import diagonal, invert_upper, log_determinant
from conjugant.regression.likelihoods.density import Density, GivenTheta, Point
from conjugant.regression.likelihoods.families import Outcomes
from conjugant.support.arrays import Floats

# Keeps the border's precision positive where a huge spread leaves the intercept to rounding.
_RIDGE = 1e-13
_ONE_ROW = Outcomes(np.zeros(1))


class Whitening(NamedTuple):
    """The map from z to the coefficients, at C values of `theta`, with the log of its determinant (C,).

    The border is `centre` (C, q) + `root` (C, q, q) z. For each leaf, `leaf_root` (C, k, k, G) is the lower
    triangular M for which MᵀM inverts its precision, and `leaf_gradient` (C, k, G) is its gradient at the
    working model's point. Both are for that model's weights, and `stretch` (C,) scales z to suit the extras.
    """

    theta: Floats
    given: GivenTheta
    centre: Floats
    root: Floats
    leaf_root: Floats
    leaf_gradient: Floats
    stretch: Floats
    log_jacobian: Floats


class WorkingModel:
    """A normal likelihood with the working `weights` (n,), and these `scores` (n,) at one `point`.

    If it `stretches`, the weights follow the likelihood's parameters as a typical row's would.
    """

    def __init__(
        self, target: Density, point: Point, weights: Floats, scores: Floats, stretches: bool = True
    ) -> None:
        self.target, self.point, self.stretches = target, point, stretches
        self.precision, self._coupling, self._blocks = target.rows.cross_products(weights)
        self._gradient, self._leaf_gradient = target.rows.products(scores[None])
        width, extras = point.border.shape[1], point.theta[:, target.places[-1]]
        if target.quadratic is not None:
            self.precision += target.quadratic.precision[:width, :width]
            values = np.hstack([point.border, target.likelihood.regular(extras)])
            self._gradient += target.quadratic.slope(values)[:, :width]
        self.precision[np.diag_indices(width)] *= 1 + _RIDGE
        self._frozen: tuple[Floats, Floats] | None = None
        self._typical = np.zeros((1, 1))
        if extras.size and len(weights):
            self._typical += target.rows.predictor(point.border, point.leaves).mean()
        self._information = self._typical_information(target.likelihood.parameters(extras))

    @classmethod
    def at(cls, target: Density, point: Point, eta: Floats) -> "WorkingModel":
        """Return the working model of one point, whose predictor is `eta` (1, n)."""
        likelihood, outcomes = target.likelihood, target.rows.outcomes
        parameters = likelihood.parameters(point.theta[:, target.places[-1]])
        weights = likelihood.weight(outcomes, eta, parameters)
        scores = likelihood.score(outcomes, eta, parameters)
        return cls(target, point, weights[0], scores[0])

    def _typical_information(self, parameters: tuple[Floats, ...]) -> Floats:
        if not parameters:
            return np.ones(1)
        return self.target.likelihood.information(_ONE_ROW, self._typical, parameters)[:, 0]

    def relative_variance(self, parameters: tuple[Floats, ...]) -> Floats:
        """Return how many times larger (C,) or (1,) the working variances are under these parameters."""
        return self._information / self._typical_information(parameters) if self.stretches else np.ones(1)

    def whitening(self, theta: Floats) -> Whitening:
        """Return the map at each θ (C, d), by eliminating the leaves and factoring what is left."""
        point, given = self.point, self.target.given(theta)
        variance = np.broadcast_to(self.relative_variance(given.parameters), len(theta))
        leaf_prior = given.precisions[-1] * variance[:, None, None]
        leaf_root = _inverse_roots(self._blocks + leaf_prior[..., None])
        leaf_gradient = self._leaf_gradient - np.einsum("cij,jg->cig", leaf_prior, point.leaves[0])
        centre, root = self._frozen or self._border_map(given, variance, leaf_root, leaf_gradient)
        log_jacobian = log_determinant(root) + np.log(np.einsum("ciig->cig", leaf_root)).sum(axis=(1, 2))
        log_jacobian += (point.border.size + point.leaves.size) / 2 * np.log(variance)
        return Whitening(
            theta, given, centre, root, leaf_root, leaf_gradient, np.sqrt(variance), log_jacobian
        )

    def _border_map(
        self, given: GivenTheta, variance: Floats, leaf_root: Floats, leaf_gradient: Floats
    ) -> tuple[Floats, Floats]:
        """Return the border's centre (C, q) and root (C, q, q), with the leaves eliminated."""
        target, point = self.target, self.point
        precision, gradient = self.precision[None], self._gradient
        if target.penalties:
            precision = precision.repeat(len(variance), axis=0)
            gradient = gradient - target.pull(point.border, given) * variance[:, None]
            for penalty, columns, prior in zip(
                target.penalties, target.columns, given.precisions, strict=False
            ):
                places = np.arange(columns.start, columns.stop).reshape(-1, penalty.width, 1)
                precision[:, places, places.mT] += (prior * variance[:, None, None])[:, None]
        if leaf_root.size:
            eliminated = np.einsum("cijg,jgq->cigq", leaf_root, self._coupling)
            eliminated = eliminated.reshape(len(variance), point.leaves.size, -1)
            precision = precision - eliminated.mT @ eliminated
            gradient = (
                gradient - (_lower(leaf_root, leaf_gradient).reshape(len(variance), 1, -1) @ eliminated)[:, 0]
            )
        root = invert_upper(_cholesky(precision))
        centre = point.border + (root @ (gradient[:, None] @ root).mT)[..., 0]
        return centre, root

    def freeze(self) -> None:
        """Keep the border's map as it is at this model's own θ, where factoring it afresh is too slow."""
        whitening = self.whitening(self.point.theta)
        self._frozen = whitening.centre, whitening.root

    def coefficients(self, whitening: Whitening, z: Floats, leaf_z: Floats) -> tuple[Floats, Floats]:
        """Return the border (C, q) and the leaves (C, k, G) that `z` and `leaf_z` stand for."""
        border = whitening.centre + _apply(whitening.root, z * whitening.stretch[:, None])
        if not leaf_z.size:
            return border, leaf_z
        moved = (border - self.point.border) @ self._coupling.reshape(self.point.leaves.size, -1).T
        white = _lower(whitening.leaf_root, whitening.leaf_gradient - moved.reshape(leaf_z.shape))
        white += leaf_z * whitening.stretch[:, None, None]
        return border, self.point.leaves + _upper(whitening.leaf_root, white)

    def whitened(self, whitening: Whitening, border: Floats, leaves: Floats) -> tuple[Floats, Floats]:
        """Return the z that `coefficients` turns into this border (C, q) and these leaves (C, k, G)."""
        stretch = whitening.stretch[:, None]
        z = np.linalg.solve(whitening.root, (border - whitening.centre)[..., None])[..., 0] / stretch
        steps = leaves - self.coefficients(whitening, z, 0 * leaves)[1]
        precisions = self._blocks + (whitening.given.precisions[-1] * stretch[..., None] ** 2)[..., None]
        return z, _lower(whitening.leaf_root, _lower(precisions, steps)) / stretch[..., None]

    def log_density(self, whitening: Whitening, z: Floats, leaf_z: Floats) -> Floats:
        """Return the target's log density (C,) in the coordinates (θ, z)."""
        density = self.target.total_density(*self.coefficients(whitening, z, leaf_z), whitening.given)
        return np.fmax(density + whitening.log_jacobian, -np.inf)

    def force(self, whitening: Whitening, z: Floats, leaf_z: Floats) -> Floats:
        """Return the gradient (C, q) of `log_density` in the border's z, which carries the leaves along."""
        of_border, of_leaves = self.target.gradient(*self.coefficients(whitening, z, leaf_z), whitening.given)
        if leaf_z.size:
            solved = _upper(whitening.leaf_root, _lower(whitening.leaf_root, of_leaves))
            of_border -= solved.reshape(len(z), -1) @ self._coupling.reshape(self.point.leaves.size, -1)
        return _apply(whitening.root.mT, of_border) * whitening.stretch[:, None]


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    """Return each of the vectors (C, q) times its matrix (C, q, q), or times the one that they share."""
    return vectors @ matrices[0].T if len(matrices) == 1 else (matrices @ vectors[..., None])[..., 0]


def _lower(roots: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("cijg,cjg->cig", roots, vectors))


def _upper(roots: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("cjig,cjg->cig", roots, vectors))


def _cholesky(matrices: Floats) -> Floats:
    """Return upper factors (C, q, q). One that rounding has spoiled is NaN, which rejects its θ."""
    try:
        return np.asarray(np.linalg.cholesky(matrices, upper=True))
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.diag(diagonal(matrices[0]) * np.nan)[None]
        return np.concatenate([_cholesky(half) for half in np.array_split(matrices, 2)])


def _inverse_roots(blocks: Floats) -> Floats:
    """Return the inverses of the lower Cholesky factors of many small blocks (C, k, k, G)."""
    roots = np.zeros_like(blocks)
    for row in range(blocks.shape[1]):
        pivot = blocks[:, row, row]
        if row:
            factor = _lower(roots[:, :row, :row], blocks[:, row, :row])
            pivot = pivot - (factor * factor).sum(axis=1)
            roots[:, row, :row] = -_upper(roots[:, :row, :row], factor) / np.sqrt(pivot)[:, None]
        roots[:, row, row] = 1 / np.sqrt(pivot)
    return roots
