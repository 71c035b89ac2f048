"""The reference posterior beside a large factor, with no matrix of levels by levels."""

from dataclasses import replace

import numpy as np

from conjugant.linalg import Solution
from conjugant.regression.posteriors.conjugate import ConjugatePosterior
from conjugant.regression.posteriors.problem import AbsorbedProblem
from conjugant.regression.posteriors.protocol import Draws, RowDraws
from conjugant.regression.terms import Features
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers

# Along the null directions, this outweighs any spread that the rows could leave.
_UNBOUNDED = 1e100


def with_levels(problem: AbsorbedProblem, border: Solution) -> Solution:
    """Return the solution for all the coefficients, from that for the border.

    A level's coefficient is its mean response less the border's part of that, plus an error of its own. No
    row has two levels, so those errors' sds share the last column of the root. Levels without rows share a
    last null direction in the same way.
    """
    layout, levels = problem.layout, slice(problem.references, None)
    assert layout.large is not None
    means, weights = problem.means[levels], problem.levels.weights[levels]
    is_empty, rank = weights == 0, border.root.shape[1]
    spare = np.zeros((len(layout.border), 1))
    columns = [border.coefficients[:, None], border.root, spare, border.null]
    shared = np.hstack([*columns, spare] if is_empty.any() else columns)
    directions = np.empty((layout.width, shared.shape[1]))
    directions[layout.border] = shared
    of_levels = directions[layout.large.columns]
    np.matmul(means[:, :-1], -shared, out=of_levels)
    of_levels[:, 0] += means[:, -1]
    of_levels[:, 1 + rank] = np.where(is_empty, 1.0, weights) ** -0.5
    of_levels[is_empty, -1] = _UNBOUNDED
    coefficients, root, null = np.split(directions, [1, 2 + rank], axis=1)
    return Solution(coefficients[:, 0], root, null, border.residual, border.rank + np.sum(~is_empty))


class AbsorbedPosterior(ConjugatePosterior):
    """A posterior whose solution is `with_levels`. Wherever levels meet, their own errors are independent."""

    problem: AbsorbedProblem

    @property
    def _own_sds(self) -> Floats:
        """Each coefficient's own error (p,) in units of the noise sd, which is 0 in the border."""
        return self.solution.root[:, -1]

    def _combined(self, weights: Floats | None = None) -> Floats:
        combined = super()._combined(weights)
        if weights is not None:
            combined[:, self.root_width] = np.sqrt(weights**2 @ self._own_sds**2)
            if not self.problem.levels.weights[self.problem.references :].all():
                is_empty = self.solution.null[:, -1] == _UNBOUNDED
                combined[:, -1] = _UNBOUNDED * np.abs(weights[:, is_empty]).sum(axis=1)
        return combined

    def _draw(self, combined: Floats, n: int, generator: np.random.Generator) -> Draws:
        """Return draws without the levels' own errors."""
        return super()._draw(combined[:, : self.root_width], n, generator)

    def _own_errors(self, chosen: Integers, noise_sd: Floats, generator: np.random.Generator) -> Floats:
        """Return draws (n, m) of the own errors of the `chosen` coefficients."""
        cells = len(noise_sd) * len(chosen)
        limits.enforce(cells, limits.DRAW_CELLS, "The number of draws x levels", "Take fewer.")
        return (
            noise_sd[:, None]
            * self._own_sds[chosen]
            * generator.standard_normal((len(noise_sd), len(chosen)))
        )

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        draws = super().draw_coefficients(n, generator)
        draws.values[...] += self._own_errors(np.arange(len(self._own_sds)), draws.noise_sd, generator)
        return draws

    def draw_combinations(self, weights: Floats, n: int | None, generator: np.random.Generator) -> Draws:
        draws = super().draw_combinations(weights, n, generator)
        # However many levels the combinations involve, their errors span no more directions than they number.
        root = np.linalg.qr((weights * self._own_sds).T, mode="r")
        draws.values[...] += draws.noise_sd[:, None] * generator.standard_normal((n or 0, len(root))) @ root
        return draws

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        bare = replace(features, offset=None)
        draws = self._draw(bare.dot(self._combined()), n, generator)
        # The product with the levels' positions is each row's own; a reference level gives 0, the border's.
        positions = np.where(self._own_sds > 0, np.arange(len(self._own_sds)), 0)
        chosen, places = np.unique(np.nan_to_num(bare.dot(positions)).astype(np.intp), return_inverse=True)
        means = (draws.values + self._own_errors(chosen, draws.noise_sd, generator)[:, places]).T
        return RowDraws(
            means if features.offset is None else means + features.offset[:, None], draws.noise_sd
        )

    def _unit_covariance(self) -> Floats:
        advice = "Ask for the combinations that you need, with estimate."
        limits.enforce(
            len(self._own_sds), limits.FEATURES, "The number of coefficients in one matrix", advice
        )
        root = self._combined()[:, 1 : self.root_width]
        return np.asarray(root @ root.T + np.diag(self._own_sds**2))

    @property
    def residual_norm(self) -> float:
        return float(self.solution.residual)
