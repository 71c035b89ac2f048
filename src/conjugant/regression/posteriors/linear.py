"""Posteriors whose coefficients are a centre plus some directions times independent variables."""

import sys
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from conjugant.distributions import Distribution
from conjugant.linalg import Solution, squared_norms
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import COLUMNS, Condition, Draws, Posterior
from conjugant.regression.posteriors.remainder import Remainder
from conjugant.regression.posteriors.row_products import Projection, RowProducts, project
from conjugant.regression.terms import Features
from conjugant.support.arrays import Booleans, Floats, Integers, read_only, rows_of
from conjugant.support.parallel import in_threads, spans

# Some rows' projection; or for a mixture, which needs more, their products with all the directions.
Block: TypeAlias = Projection | Floats

_PROJECTION_CELLS = 2**21


class LinearPosterior(Posterior):
    """A `solution` in the problem's centred coordinates, with noise of about `scale` on `df` degrees.

    A combination of the coefficients is answered from its products with the directions [coefficients, root,
    null]. Each kind says what distribution those products give. With a `remainder`, the root's last column
    stands for that, and holds the length of a combination's part there.
    """

    # The trailing axes of a projection: none, or one over the components of a mixture.
    components: tuple[int, ...] = ()

    def __init__(
        self,
        problem: Problem,
        solution: Solution,
        df: Any,
        scale: Any,
        log_evidence: Any = None,
        remainder: Remainder | None = None,
    ) -> None:
        self.problem, self.solution, self.centering = problem, solution, problem.centering
        self.df, self.scale, self.log_evidence = np.asarray(df), np.asarray(scale), log_evidence
        self.known_noise, self.remainder = np.count_nonzero(self.df < np.inf) == 0, remainder

    @abstractmethod
    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        """Return the distribution of projected values."""

    @abstractmethod
    def _draw(self, combined: Floats, n: int, generator: np.random.Generator, rest: Any = 0.0) -> Draws:
        """Return joint draws of the combinations that have these products (m, w) with the directions.

        `rest` (n, m) are draws from the remainder, to be scaled as the root's last column is.
        """

    def projection(self, combined: Floats) -> Projection:
        """Return what `distribution` needs of the combinations that have these products."""
        return project(combined, self.root_width)

    @property
    def for_far_tails(self) -> "LinearPosterior":
        """This posterior in a form, however slow, that gets the smallest probabilities right too."""
        return self

    @property
    def root_width(self) -> int:
        """The number of the directions that are the root."""
        return int(self.solution.root.shape[-1])

    @cached_property
    def _directions(self) -> Floats:
        solution = self.solution
        return np.concatenate([solution.coefficients[..., None], solution.root, solution.null], axis=-1)

    def _combined(self, weights: Floats | None = None) -> Floats:
        """Return the products of `weights` (m, p) in the user's coordinates, or of each coefficient."""
        if weights is None:
            combined = self.centering.unshift(self._directions)
        else:
            shifted = self.centering.shift(np.column_stack([weights, np.zeros(len(weights))]))
            combined = shifted[..., :-1] @ self._directions
            combined[..., 0] -= shifted[..., -1]
        if self.remainder:
            combined[:, self.root_width] = self.remainder.lengths(weights)
        return combined

    def visit_rows(
        self,
        features: Features,
        visit: Callable[[slice, Block], None],
        less: Any = 0.0,
        are_fitted: bool = False,
    ) -> None:
        """Call `visit(span, block)` on runs of rows, from several threads.

        A block is of the rows' values minus `less`, which is one number or (n,). Rows that `are_fitted` are
        known to be identified.
        """
        if self.remainder and self.remainder.seen.size:
            return self._visit_wide_rows(features, visit, less, are_fitted)
        directions, origin = self._directions, self.centering.origin
        if not features.intercept:
            directions, origin = self._combined(), np.zeros_like(origin)
        directions = directions[:, : 1 + self.root_width] if are_fitted else directions
        products = RowProducts.of(features, directions, origin[:-1], self.root_width)
        block_of = products.combined if self.components else products.projector()
        # The response's origin may be large, so it is cancelled before it meets the small part.
        shifts = (origin[-1] - less) + features.offset

        def work(span: slice) -> None:
            block = block_of(span)
            location = block.location if isinstance(block, Projection) else block[:, 0]
            location += rows_of(shifts, span)
            visit(span, block)

        return products.each_task(work, self.rows_at_once // 4 + 1)

    def _visit_wide_rows(
        self, features: Features, visit: Callable[[slice, Block], None], less: Any, are_fitted: bool
    ) -> None:
        shifts, width = features.offset - less, self.problem.layout.width

        def work(span: slice) -> None:
            with np.errstate(all="ignore"):
                combined = self._combined(features.take(span).matrix(width))
                combined[:, 0] += rows_of(shifts, span)
                combined = combined[:, : 1 + self.root_width] if are_fitted else combined
                visit(span, combined if self.components else self.projection(combined))

        in_threads(work, spans(0, len(features), min(_PROJECTION_CELLS // width, self.rows_at_once // 4) + 1))

    @property
    def rows_at_once(self) -> int:
        return _PROJECTION_CELLS // self.components[0] + 1 if self.components else sys.maxsize

    def _projected(self, features: Features) -> Projection:
        location, leverage = np.empty((2, len(features), *self.components))

        def store(span: slice, block: Block) -> None:
            location[span], leverage[span] = (
                block if isinstance(block, Projection) else self.projection(block)
            )

        self.visit_rows(features, store)
        return Projection(location, leverage)

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        return self.distribution(self._projected(features), noise, extra)

    def block_summary(self, block: Any, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        """Return the `COLUMNS` of a block's distribution."""
        projection = block if isinstance(block, Projection) else self.projection(block)
        return self.distribution(projection, noise, extra).summary(level)

    def intervals(self, features: Features, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        """Return the `COLUMNS`, and unless it is a mixture each row's `leverage`, which shows far rows."""
        names = COLUMNS if self.components else (*COLUMNS, "leverage")
        columns = dict(zip(names, np.empty((len(names), len(features))), strict=True))

        def store(span: slice, block: Block) -> None:
            summary = self.block_summary(block, rows_of(noise, span), rows_of(extra, span), level)
            for name in COLUMNS:
                columns[name][span] = summary[name]
            if isinstance(block, Projection):
                columns["leverage"][span] = block.leverage

        self.visit_rows(features, store)
        return columns

    def identifies(self, features: Features) -> Booleans:
        if not self.solution.null.size:
            return np.ones(len(features), bool)
        location = self._projected(features).location
        return ~np.isnan(location[:, 0] if self.components else location)

    def combination(self, weights: Floats, constant: Any = 0.0) -> Distribution:
        posterior, combined = self.for_far_tails, self._combined(np.atleast_2d(weights))
        location, leverage = posterior.projection(combined)
        location = (location.T + constant).T
        return posterior.distribution(
            Projection(location, leverage) if weights.ndim > 1 else Projection(location[0], leverage[0])
        )

    def _draw_with_remainder(
        self, weights: Floats | None, n: int, generator: np.random.Generator
    ) -> tuple[Draws, Floats]:
        """Return joint draws, and the products behind them."""
        combined = self._combined(weights)
        if self.remainder is None:
            return self._draw(combined, n, generator), combined
        written = combined.copy()
        written[:, self.root_width] = 0
        return self._draw(written, n, generator, self.remainder.draw(weights, n, generator)), combined

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        return self._draw_with_remainder(None, n or 0, generator)[0]

    def draw_combinations(self, weights: Floats, n: int | None, generator: np.random.Generator) -> Draws:
        draws, combined = self._draw_with_remainder(weights, n or 0, generator)
        draws.values[:, np.isnan(project(combined, self.root_width).location)] = np.nan
        return draws

    def _root_products(self, variances: Any = 1.0) -> Floats:
        """Return the root (..., p, r) times these `variances` (r,) times its transpose, remainder and all."""
        root = self._combined()[..., 1 : 1 + self.root_width]
        if self.remainder is None:
            return np.asarray((root * variances) @ root.mT)
        *variances, last = np.broadcast_to(variances, self.root_width)
        return np.asarray(last * self.remainder.products() + (root[:, :-1] * variances) @ root[:, :-1].T)

    def coefficients(self, chosen: Integers | slice = slice(None)) -> Distribution:
        """Return the distributions of the `chosen` coefficients."""
        return self.distribution(self.projection(self._combined()[..., chosen, :]))

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        marginals = self.coefficients(chosen)
        return {**marginals.summary(level), "prob_positive": marginals.sf(0.0)}

    def centre(self) -> Floats:
        return self.centering.unshift(self.solution.coefficients[..., None])[..., 0]

    @cached_property
    def mean(self) -> Floats:
        if self.solution.null.size:
            return read_only(project(self._combined(), self.root_width).location.copy())
        return read_only(self.centre())

    def free_directions(self) -> Floats:
        directions = self.centering.unshift_changes(self.solution.null)
        return np.where(self.identified[:, None], 0.0, directions)

    @cached_property
    def condition(self) -> Any:
        if not self.df.ndim and self.df > 2 and self.scale:
            return Condition.SOUND
        lacking = (self.df <= 2).astype(int) + (self.df <= 1) + (self.df == 0)
        return np.where(self.scale == 0, Condition.PERFECT.value, lacking)[()]

    @property
    def residual_norm(self) -> float:
        return float(np.sqrt(squared_norms(self.problem.rows @ np.append(-self.solution.coefficients, 1))))
