"""A regression in the coordinates where its prior is round and its likelihood is diagonal."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from conjugant.linalg import is_wide, solve_identified, squared_norms, triangular_factor
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.remainder import Remainder
from conjugant.support.arrays import EPSILON, Floats, Integers


def axes_at(width: int, positions: ArrayLike) -> Floats:
    """Return the columns of the identity (width, len(positions)) at `positions`."""
    return np.asarray(np.arange(width)[:, None] == np.asarray(positions), dtype=float)


@dataclass(frozen=True)
class Span:
    """What some directions among the coefficients can fit.

    `basis` (r, q) is orthonormal, and is the features times `root` (p, q). `null` (p, j) are the
    combinations of the directions that the rows do not identify, scaled as in `Solution`.
    """

    basis: Floats
    root: Floats
    null: Floats

    @classmethod
    def of(cls, features: Floats, directions: Floats, rounding: Floats) -> "Span":
        """Return the span of `features` (r, p) along `directions` (p, m). `rounding` (p,) is their error."""
        if not directions.size:
            return cls(features[:, :0], directions, directions)
        columns, errors = features @ directions, np.sqrt(squared_norms(directions.T * rounding))
        # The usual case, an intercept, needs no factoring.
        if len(errors) == 1 and (size := np.linalg.norm(columns)) > errors[0]:
            return cls(columns / size, directions / size, directions[:, :0])
        solution = solve_identified(
            triangular_factor(np.column_stack([columns, np.zeros(len(columns))])), errors
        )
        root = directions @ solution.root[:, : solution.rank]
        # A second pass makes the basis orthonormal to rounding, however ill-conditioned the features.
        basis, correction = np.linalg.qr(features @ root)
        return cls(
            np.asarray(basis), np.asarray(np.linalg.solve(correction.T, root.T)).T, directions @ solution.null
        )

    def residual(self, columns: Floats) -> Floats:
        """Return what is left of `columns` (r, k) once the span has fitted them."""
        return columns - self.basis @ (self.basis.T @ columns)


@dataclass(frozen=True)
class Spectrum:
    """Coefficients = base + flat.root · f + directions · z, in the problem's centred coordinates.

    f is flat a priori, and z (m,) is N(0, I) times a scale. The data speak of the first k coordinates of z
    alone, through `singular` values and a rotated `response` (k,), and leave `residual_square`. `df` is
    the number of rows less the rank of the flat part. `null` is not identified even with the prior.
    Where the other coordinates are many they are a `remainder`, for which the last direction stands.
    """

    base: Floats
    flat: Span
    directions: Floats
    null: Floats
    singular: Floats
    response: Floats
    residual_square: float
    df: float
    remainder: Remainder | None = None

    @classmethod
    def of(
        cls,
        problem: Problem,
        flat: Span,
        mean: Floats,
        root: Floats,
        where: Integers | None = None,
        null: Floats | None = None,
    ) -> "Spectrum":
        """Rotate a prior of `mean` (p,) and `root` (p, m). With `where`, the root is just sds (m,) there."""
        features, response = problem.rows[:, :-1], problem.rows[:, -1] - problem.rows[:, :-1] @ mean
        whitened = features @ root if where is None else features[:, where] * root
        errors = (
            np.sqrt(squared_norms(root.T * problem.rounding))
            if where is None
            else problem.rounding[where] * root
        )
        # With the largest columns first, the SVD keeps the digits of the small singular values too.
        order = np.argsort(-squared_norms(whitened.T), kind="stable")
        is_thin = where is not None and is_wide(*whitened.shape)
        left, singular, turn = _singular_values(flat.residual(whitened[:, order]), is_thin)
        turn = turn.take(np.argsort(order), axis=1)
        seen = singular > np.sqrt(squared_norms(turn[: len(singular)] * errors))
        if not seen.all():
            turn = turn[np.argsort(~np.pad(seen, (0, len(turn) - len(seen))), kind="stable")]
            left, singular = left[:, seen], singular[seen]

        loadings, rest = flat.basis.T @ whitened, None
        if is_thin:
            turn = np.vstack([turn[: len(singular)], np.zeros(len(root))])
        if where is None:
            directions = root @ turn.T
        else:
            sds, axes = np.zeros(len(mean)), np.zeros((len(mean), len(turn)))
            sds[where], axes[where] = root, turn.T
            directions = sds[:, None] * axes
            rest = _remainder(problem, flat, sds, axes[:, :-1]) if is_thin else None
        touched = np.flatnonzero(flat.root.any(axis=1))
        directions[touched] -= flat.root[touched] @ (loadings @ turn.T)

        unexplained = flat.residual(response)
        rotated = left.T @ unexplained
        residual = np.sqrt(squared_norms(unexplained - left @ rotated))
        base = mean + flat.root @ (flat.basis.T @ response)
        perfect = problem.is_perfect(base + directions[:, : len(singular)] @ (rotated / singular), residual)
        null = flat.null if null is None else np.hstack([flat.null, null])
        df = float(problem.count) - flat.root.shape[1]
        return cls(
            base, flat, directions, null, singular, rotated, 0.0 if perfect else float(residual**2), df, rest
        )

    def retained(self, nodes: Floats) -> Floats:
        """Return 1 / (1 + λd²) at each log λ, (K, k): the share of each coordinate left to the prior."""
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(nodes)[:, None] * self.singular**2)

    def knee(self, node: float) -> float:
        """Return the log λ that halves the coordinates which change fastest at `node`.

        Predictions are nearly linear in the share that those retain, so a Gauss rule in it needs few nodes.
        """
        (retained,) = self.retained(np.array([node]))
        change = retained * (1 - retained)
        # With no coordinates, or none that change, any knee will do.
        return node + float(np.log((change @ retained + EPSILON**2) / (change @ (1 - retained) + EPSILON**2)))

    def misfit(self, retained: Floats) -> Floats:
        """Return the residual sum of squares with the prior's penalty (K,)."""
        return self.residual_square + retained @ self.response**2

    def coordinates(self, nodes: Floats) -> tuple[Floats, Floats]:
        """Return the first k coordinates' means (K, k) at each log λ, and variances over the noise's."""
        variances = np.exp(nodes)[:, None] * self.retained(nodes)
        return variances * (self.singular * self.response), variances


def _remainder(problem: Problem, flat: Span, sds: Floats, seen: Floats) -> Remainder:
    """Return the prior beyond the `seen` directions. The flat coefficients make up for its mean effect."""
    origin, constant = problem.centering.origin[:-1], problem.centering.constant
    loadings = -(flat.basis.T @ problem.rows[:, :-1]) * sds
    absorbed = -(origin * sds + (origin @ flat.root) @ loadings)
    return Remainder(sds, seen, np.column_stack([flat.root, constant]), np.vstack([loadings, absorbed]))


def _singular_values(matrix: Floats, is_thin: bool) -> tuple[Any, Any, Any]:
    """Return the SVD, with thin left vectors and, unless it `is_thin`, a complete set of right ones."""
    height, width = matrix.shape
    if is_thin:
        right, singular, left = np.linalg.svd(matrix.T, full_matrices=False)
        return left.T, singular, right.T
    if width < 2 * height:
        return np.linalg.svd(matrix, full_matrices=height < width)
    # LAPACK completes a very wide matrix's vectors slowly. One block reflector does it in a matrix product.
    reflectors, scales = np.linalg.qr(matrix.T, mode="raw")
    left, singular, turn = np.linalg.svd(np.tril(reflectors[:, :height]))
    vectors = (np.triu(reflectors, 1) + np.eye(height, width))[scales != 0]
    coupling = np.triu(vectors @ vectors.T, 1) + np.diag(1 / scales[scales != 0])
    complete = vectors.T @ np.linalg.solve(-coupling.T, vectors)
    complete[np.diag_indices(width)] += 1
    complete[:height] = turn @ complete[:height]
    return left, singular, complete
