"""The posterior of a regression: Student t, or normal where the noise is known."""

import sys
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from conjugant.distributions import Distribution, NoiseScale, StudentT
from conjugant.linalg import Solution, triangular_factor
from conjugant.regression.problem import Frame
from conjugant.regression.row_products import Projection, RowProducts, project
from conjugant.regression.terms import Features
from conjugant.support.arrays import Booleans, Floats, read_only

# Some rows' projection; or for a mixture, which needs more, their products with all the directions.
Block: TypeAlias = Projection | Floats

_PROJECTION_CELLS = 2**21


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

    @property
    def for_far_tails(self) -> "Posterior":
        """The same posterior, at whatever cost it takes for the least probabilities to be right too."""
        return self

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
        return project(combined, self.solution.root.shape[-1])

    def project(self, weights: Floats | None = None) -> Projection:
        """The combinations `weights` (m, p) of the coefficients; by default, each coefficient."""
        return self.projection(self._combined(weights))

    @property
    def rows_at_once(self) -> int:
        """How many rows' projections fit in bounded memory."""
        return _PROJECTION_CELLS // self.components[0] + 1 if self.components else sys.maxsize

    def visit_rows(
        self, features: Features, visit: Callable[[slice, Block], None], less: Any = None, own: bool = False
    ) -> None:
        """Call `visit(span, block)` on runs of rows, from several threads.

        A block is of the regression function, less the values `less` (n,) if there are any. The fit's `own`
        rows are known to be identified.
        """
        if features.intercept:
            directions, origin = self._directions, self.frame.origin
        else:
            directions, origin = self._combined(None), np.zeros_like(self.frame.origin)
        width = self.solution.root.shape[-1]
        products = RowProducts.of(
            features, directions[:, : 1 + width] if own else directions, origin[:-1], width
        )
        block_of = products.combined if self.components else products.projector()

        def work(span: slice) -> None:
            block = block_of(span)
            location = block.location if isinstance(block, Projection) else block[:, 0]
            # The response's origin may be large, so it is cancelled before it meets the small part.
            location += origin[-1] if less is None else origin[-1] - less[span]
            visit(span, block)

        products.each_task(work, self.rows_at_once // 4 + 1)

    def block_projection(self, block: Block) -> Projection:
        """What `distribution` needs of a block's rows."""
        return block if isinstance(block, Projection) else self.projection(block)

    def block_summary(self, block: Any, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        """The summary of a block's `distribution`."""
        return self.distribution(self.block_projection(block), noise, extra).summary(level)

    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        """Of the projected values, plus `noise` times the noise variance, with `extra` added to scale²."""
        scale, df = (each[..., None] if each.ndim else each for each in (self.scale, self.df))
        return StudentT(projection.location, np.sqrt(scale**2 * (projection.leverage + noise) + extra), df)

    def summary(self, level: float) -> dict[str, Floats]:
        """Each coefficient's `mean, sd, lower, upper`, and `prob_positive`."""
        marginals = self.distribution(self.project())
        return {**marginals.summary(level), "prob_positive": marginals.sf(0.0)}

    def draw(self, weights: Floats | None, n: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Joint draws of the combinations `weights` (m, p), as (n, m), and of the noise sd (n,)."""
        combined = self._combined(weights)
        location = self.projection(combined).location
        root = np.where(np.isnan(location)[:, None], 0.0, combined[:, 1 : 1 + self.solution.root.shape[-1]]).T
        # A few combinations of many coefficients need only a few normal draws each.
        root = triangular_factor(root) if 0 < root.shape[1] < root.shape[0] else root
        noise = self.noise_sd.rvs(n, generator)
        draws = (noise[:, None] * generator.standard_normal((n, len(root)))) @ root
        draws += location
        return draws, noise

    def draw_whole(self, n: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Return `draw` for every coefficient, with one of the equally good choices in place of NaN."""
        settled = copy(self)
        settled.solution = self.solution._replace(null=self.solution.null[..., :0])
        vars(settled).pop("_directions", None)
        return settled.draw(None, n, generator)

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

    def free_directions(self) -> Floats:
        """Return the changes (p, k) to the coefficients that alter no fitted value."""
        directions = self.frame.unshift(np.pad(self.solution.null, [(0, 0), (1, 0)]))[:, 1:]
        return np.where(self.identified[:, None], 0.0, directions)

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
