"""The posterior of a regression: Student t, or normal where the noise is known."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from conjugant.arrays import Booleans, Floats
from conjugant.design import Features
from conjugant.distributions import Distribution, NoiseScale, StudentT
from conjugant.linalg import Solution, squared_norms, triangular_factor
from conjugant.parallel import in_threads, spans
from conjugant.regression.problem import Frame
from conjugant.statistics import Rows

_BLOCK_CELLS = 2**17
_TASK_CELLS = 2**20
_PROJECTION_CELLS = 2**21


class Projection(NamedTuple):
    """For each of m linear combinations of the coefficients: its `location`, NaN where it is not
    identified, and its `leverage`, which is its squared scale in units of the noise's."""

    location: Floats
    leverage: Floats


class Posterior:
    """Coefficients ~ t(df), centred on the solution, with scale matrix `scale² · root rootᵀ`.

    The `solution` is in the coordinates of `frame`. `df` (...) is infinite where the noise sd is known to
    be `scale` (...).
    """

    # The trailing axes of a projection: none here, and one over its components for a mixture.
    components: tuple[int, ...] = ()

    def __init__(
        self, solution: Solution, frame: Frame, df: Floats, scale: Floats, log_evidence: Floats | None
    ) -> None:
        self.solution, self.frame = solution, frame
        self.df, self.scale, self.log_evidence = df, scale, log_evidence

    @property
    def known_noise(self) -> bool:
        """Whether the prior fixes the noise sd."""
        return bool(np.isinf(self.df).all())

    @cached_property
    def _directions(self) -> Floats:
        """[coefficients, root, null] (..., p, 1 + p + k): one product with them says all about a row."""
        solution = self.solution
        return np.concatenate([solution.coefficients[..., None], solution.root, solution.null], axis=-1)

    def _combined(self, weights: Floats | None) -> Floats:
        """`weights` (m, p) times the directions, in the user's coordinates. None is the identity."""
        if weights is None:
            return self.frame.unshift(self._directions)
        shifted = self.frame.shift(np.column_stack([weights, np.zeros(len(weights))]))
        combined = shifted[..., :-1] @ self._directions
        combined[..., 0] -= shifted[..., -1]
        return combined

    def projection(self, combined: Floats) -> Projection:
        """What `distribution` needs of each combination."""
        return self._identified(combined)

    def _identified(self, combined: Floats) -> Projection:
        width = self.solution.root.shape[-1]
        location, leverage = combined[..., 0], squared_norms(combined[..., 1 : 1 + width])
        if combined.shape[-1] > 1 + width:
            with np.errstate(over="ignore"):
                identified = squared_norms(combined[..., 1 + width :]) <= leverage
            return Projection(np.where(identified, location, np.nan), np.where(identified, leverage, np.nan))
        return Projection(location, leverage)

    def project(self, weights: Floats | None = None) -> Projection:
        """The combinations `weights` (m, p) of the coefficients; by default, each coefficient."""
        return self.projection(self._combined(weights))

    @property
    def rows_at_once(self) -> int:
        """How many rows' projections fit in bounded memory."""
        return _PROJECTION_CELLS // self.components[0] + 1 if self.components else sys.maxsize

    def project_rows(self, features: Features) -> Projection:
        """The regression function at each of n rows."""
        location, leverage = np.empty((2, len(features.parts[0]), *self.components))

        def store(span: slice, combined: Floats, offset: float) -> None:
            location[span], leverage[span] = self.projection(combined)
            location[span] += offset

        self.visit_rows(features, store)
        return Projection(location, leverage)

    def visit_rows(self, features: Features, visit: Callable[[slice, Floats, float], None]) -> None:
        """Call `visit(span, combined, offset)` on each block of rows, from several threads.

        `combined` is the block's features times [coefficients, root, null]. The regression function is its
        first column plus `offset`, which is kept apart since it may be large.
        """
        if features.intercept:
            directions, origin = self._directions, self.frame.origin.copy()
        else:
            directions, origin = self._combined(None), np.zeros_like(self.frame.origin)
        rows = Rows(features.parts, origin=origin[features.positions])
        origin[features.positions] = 0
        constant = features.intercept * directions[0] - origin[:-1] @ directions
        dense = np.vstack([constant, directions[features.positions]])

        # One matrix need not be copied and shifted where its origin is so near that few digits would cancel.
        unshifted, sizes = dense[0] - rows.origin @ dense[1:], np.sqrt(squared_norms(dense[:, 1:]))
        in_place = (
            len(features.parts) == 1
            and features.parts[0].dtype == np.float64
            and np.abs(rows.origin) @ sizes[1:] < 1e3 * sizes[0]
        )

        def work(task: slice) -> None:
            for span in spans(task.start, task.stop, max(_BLOCK_CELLS // dense.shape[1], 256)):
                with np.errstate(invalid="ignore", over="ignore"):
                    # Products are laid out by column, where the rows' norms are quickest to take.
                    if in_place:
                        combined = (dense[1:].T @ features.parts[0][span].T).T
                        combined += unshifted
                    else:
                        combined = (dense.T @ rows.dense(span).T).T
                    if features.sparse is not None:
                        combined += features.sparse[span] @ directions
                    visit(span, combined, origin[-1])

        in_threads(work, spans(0, rows.count, max(_TASK_CELLS // dense.shape[1], 1024)))

    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        """Of the projected values, plus `noise` times the noise variance, with `extra` added to scale²."""
        scale, df = (each[..., None] if each.ndim else each for each in (self.scale, self.df))
        return StudentT(projection.location, np.sqrt(scale**2 * (projection.leverage + noise) + extra), df)

    def draw(self, weights: Floats | None, n: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Joint draws of the combinations `weights` (m, p), as (n, m), and of the noise sd (n,)."""
        combined = self._combined(weights)
        location = self.projection(combined).location
        root = np.where(np.isnan(location)[:, None], 0.0, combined[:, 1 : 1 + self.solution.root.shape[-1]]).T
        # A few combinations of many coefficients need only a few normal draws each.
        root = triangular_factor(root) if 0 < root.shape[1] < root.shape[0] else root
        noise = self.noise_sd.rvs(n, generator)
        return location + noise[:, None] * (generator.standard_normal((n, len(root))) @ root), noise

    @cached_property
    def noise_sd(self) -> Distribution:
        """The distribution of the noise's standard deviation, for a row of weight 1."""
        if self.shape is None or self.rate is None or not (self.scale > 0).any():
            return StudentT(self.scale, 0.0, np.inf)
        return NoiseScale(self.shape, self.rate)

    @cached_property
    def identified(self) -> Booleans:
        """Which coefficients (..., p) the data and the prior determine."""
        return ~np.isnan(self.mean)

    @cached_property
    def mean(self) -> Floats:
        """The centre of the coefficients' distribution (..., p). NaN where one is not identified."""
        if self.solution.null.size:
            return read_only(self._identified(self._combined(None)).location.copy())
        return read_only(self.centre())

    def centre(self) -> Floats:
        """`mean`, with one of the equally good choices in place of what is not identified."""
        return self.frame.unshift(self.solution.coefficients[..., None])[..., 0]

    @cached_property
    def cov(self) -> Floats:
        """The coefficients' covariance (..., p, p), with the noise integrated out."""
        root = self._combined(None)[..., 1 : 1 + self.solution.root.shape[-1]]
        root = np.where(self.identified[..., None], root, np.nan)
        variance = np.asarray(StudentT(0.0, self.scale, self.df).var())
        with np.errstate(invalid="ignore"):
            return read_only(variance[..., None, None] * (root @ root.mT))

    @property
    def shape(self) -> Any:
        """The shape of the noise precision's Gamma distribution. None where the noise is known."""
        return None if self.known_noise else self.df[()] / 2

    @property
    def rate(self) -> Any:
        """The rate of the noise precision's Gamma distribution. None where `shape` is."""
        return None if self.shape is None else self.shape * np.where(self.df > 0, self.scale, 0.0) ** 2

    def __repr__(self) -> str:
        family = "normal" if self.shape is None else f"Student t, df {np.min(self.df):g}"
        return f"<Posterior of {self.solution.root.shape[-1]} coefficients: {family}>"


def read_only(array: Floats) -> Floats:
    """`array`, which can no longer be written to."""
    array.flags.writeable = False
    return array
