"""The reference posterior beside a large factor, with no matrix of levels by levels."""

from dataclasses import replace

import numpy as np

from conjugant.linalg import Solution
from conjugant.regression.posteriors.conjugate import ConjugatePosterior
from conjugant.regression.posteriors.problem import AbsorbedProblem
from conjugant.regression.posteriors.protocol import RowDraws
from conjugant.regression.posteriors.remainder import Remainder
from conjugant.regression.terms import Features
from conjugant.support.arrays import Floats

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
    remainder: Remainder

    def _combined(self, weights: Floats | None = None) -> Floats:
        combined = super()._combined(weights)
        if weights is not None and not self.problem.levels.weights[self.problem.references :].all():
            is_empty = self.solution.null[:, -1] == _UNBOUNDED
            combined[:, -1] = _UNBOUNDED * np.abs(weights[:, is_empty]).sum(axis=1)
        return combined

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        """Draw the errors of just the levels that the rows have."""
        bare, sds = replace(features, offset=0.0), self.remainder.sds
        # The product with the levels' positions is each row's own; a reference level gives 0, the border's.
        positions = np.nan_to_num(bare.dot(np.where(sds > 0, np.arange(len(sds)), 0))).astype(np.intp)
        chosen, places = np.unique(positions, return_inverse=True)
        errors = (sds[chosen] * generator.standard_normal((n, len(chosen))))[:, places]
        draws = self._draw(bare.dot(self._combined()[:, : self.root_width]), n, generator, errors)
        return RowDraws((draws.values + features.offset).T, draws.noise_sd)

    @property
    def residual_norm(self) -> float:
        return float(self.solution.residual)
