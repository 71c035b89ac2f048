"""The posterior whose curvature is the sandwich's, for rows that are dependent or unequally noisy."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from conjugant.distributions import Distribution, StudentT
from conjugant.errors import warn
from conjugant.linalg import triangular_factor
from conjugant.regression.posteriors.protocol import Draws, Posterior, RowDraws
from conjugant.regression.posteriors.whitening import level_coordinates
from conjugant.regression.sandwich import Sandwich, Vectors
from conjugant.regression.terms import Features
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats, Integers

# A combination is unknown if more than this share of it is lost. One cluster's noise may dwarf what its
# share suggests, so only rounding is let pass; among single rows, an average may take in a few lone ones.
_MOST_LOST_IN_CLUSTERS, _MOST_LOST_IN_ROWS = 1e-4, 0.01
# A variance this far under that of independent noise is zero: the residuals that it rests on are all tied.
_LEAST_VARIANCE_RATIO = 1e-12
# Where a new row's mean has less than this share of its variance, the mean's degrees of freedom are moot.
_LEAST_SHARE = 0.02
_BLOCK_CELLS = 2**20


class _Spread(NamedTuple):
    """m combinations, their `variances` without the parts that are `lost`, and which of them are known."""

    combinations: Vectors
    variances: Floats
    lost: Floats
    is_known: Booleans


class SandwichPosterior(Posterior):
    """Each combination is a t about its centre under `independent` rows, with its own scale and df.

    Where one cluster alone decides a part of it, the centre stands and the scale is NaN.
    """

    def __init__(self, independent: Posterior, sandwich: Sandwich, scale: Any, is_clustered: bool) -> None:
        self._independent, self.sandwich, self.is_clustered = independent, sandwich, is_clustered
        self.problem, self.scale = independent.problem, scale
        self.known_noise, layout = independent.known_noise, self.problem.layout
        if (len(sandwich.root), len(sandwich.level_sds)) != (layout.width, layout.width - len(layout.border)):
            raise ValueError("its sandwich does not suit its design")

    @property
    def independent(self) -> Posterior:
        return self._independent

    @cached_property
    def _directions(self) -> Floats:
        return np.column_stack([self.centre(), self.sandwich.root])

    def _located(self, features: Features) -> tuple[Floats, _Spread]:
        """Return some rows' centres (m,), NaN where they are not identified, and their spread."""
        products, sandwich = features.products(self._directions).T, self.sandwich
        centres = np.where(self.identifies(features), products[:, 0] + features.offset, np.nan)
        rows = Vectors(products[:, 1:], level_coordinates(features, self.problem.layout, sandwich.level_sds))
        variances, lost, squares = sandwich.variances(rows), sandwich.lost_parts(rows), rows.squared_lengths()
        is_known = lost <= (_MOST_LOST_IN_CLUSTERS if self.is_clustered else _MOST_LOST_IN_ROWS) * squares
        is_known &= ~(variances < _LEAST_VARIANCE_RATIO * self.scale**2 * squares) & ~np.isnan(centres)
        return centres, _Spread(rows, variances, lost, is_known)

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> StudentT:
        centres, (rows, variances, lost, is_known) = self._located(features)
        # A new row's interval rests on the noise that all rows share, so what is lost can rest on that too.
        has_noise = np.broadcast_to(np.asarray(noise) > 0, len(centres))
        shared = np.where(has_noise, self.scale**2 * (noise + lost), 0.0)
        totals = np.where(is_known | has_noise, variances + shared + extra, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = np.where(has_noise, variances / totals, 1.0)
            noise_df = self.problem.counts.residual_size(self._rank)[1]
            df = np.where(np.isnan(totals), np.nan, noise_df)
            chosen = np.flatnonzero((shares > _LEAST_SHARE) & ~np.isnan(totals))
            shares = shares[chosen]
            df[chosen] = 1 / (shares**2 / self.sandwich.df(rows.take(chosen)) + (1 - shares) ** 2 / noise_df)
        return StudentT(centres, np.sqrt(totals + 0 * centres), df)

    @property
    def _rank(self) -> int:
        return int(self.sandwich.root.shape[1] + np.count_nonzero(self.sandwich.concentrations))

    @property
    def rows_at_once(self) -> int:
        return max(_BLOCK_CELLS // self._directions.shape[1], len(self._directions))

    def intervals(self, features: Features, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        columns = super().intervals(features, noise, extra, level)
        self._warn_of_unknown(columns["mean"], columns["lower"])
        return columns

    def combination(self, weights: Floats, constant: Any = 0.0) -> Distribution:
        values = self.marginals(Features.of_matrix(np.atleast_2d(weights)))
        self._warn_of_unknown(values.location, values.scale)
        location, scale, df = (np.reshape(part, weights.shape[:-1]) for part in vars(values).values())
        return StudentT(location + constant, scale, df)

    def _warn_of_unknown(self, centres: Any, spreads: Any) -> None:
        if (np.isnan(spreads) & ~np.isnan(centres)).any():
            warn(f"Some answers have no sd and no interval. {self.why_unknown}")

    @property
    def why_unknown(self) -> str:
        """Why a scale is NaN, as a sentence."""
        if self.is_clustered:
            return "Each rests in part on one cluster alone, which cannot show how much clusters differ."
        return "Each rests on one row alone, or on tied rows, which cannot show the size of their noise."

    def coefficients(self, chosen: Integers | slice = slice(None)) -> StudentT:
        """Return the distributions of the `chosen` coefficients."""
        return self.marginals(Features.of_coefficients(np.arange(len(self._directions))[chosen]))

    @cached_property
    def has_scale(self) -> Booleans:
        """Which coefficients (p,) are identified, and have a scale that the clusters show."""
        return self._located(Features.of_coefficients(np.arange(len(self._directions))))[1].is_known

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        t = self.coefficients(chosen)
        return {**t.summary(level), "prob_positive": t.sf(0.0), "scale": t.scale, "df": t.df}

    @cached_property
    def scale_matrix(self) -> Floats:
        """The sandwich (p, p) itself, as R's `vcovCR` gives it. It is NaN for a coefficient with no scale."""
        width = len(self._directions)
        limits.enforce(width * max(width, len(self.sandwich.scores)), limits.LEVEL_CELLS, "The matrix's size")
        rows = self._located(Features.of_coefficients(np.arange(width)))[1].combinations
        products = np.where(self.has_scale, self.sandwich.scores.products(rows), np.nan)
        return np.asarray(products.T @ products)

    def draw_combinations(self, weights: Floats, n: int | None, generator: np.random.Generator) -> Draws:
        """Return draws in which each combination has its own t, and all have the sandwich's correlations."""
        centres, spread = self._located(Features.of_matrix(weights))
        root = triangular_factor(np.nan_to_num(self.sandwich.scores.products(spread.combinations)))
        values = generator.standard_normal((n or 0, len(root))) @ root
        values *= _t_factors(self.sandwich.df(spread.combinations), generator.random(len(values)))
        return self._with_noise(values + np.where(spread.is_known, centres, np.nan), generator)

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        features = Features.of_coefficients(np.arange(len(self._directions)))
        values = self._draw_errors(self._located(features)[1].combinations, n or 0, generator).T
        is_unknown = self.identified & ~self.has_scale
        return self._with_noise(values + np.where(is_unknown, np.nan, self.centre()), generator)

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        centres, spread = self._located(features)
        means = self._draw_errors(spread.combinations, n, generator)
        means += np.where(spread.is_known, centres, np.nan)[:, None]
        return RowDraws(means, self._with_noise(means.T, generator).noise_sd)

    def _draw_errors(self, rows: Vectors, n: int, generator: np.random.Generator) -> Floats:
        """Return draws (m, n) that keep every linear relation among the rows. Each axis has its own t."""
        scores, (axes, axis_dfs) = self.sandwich.scores, self.sandwich.axes
        limits.enforce(n * len(scores), limits.DRAW_CELLS, "The number of draws x clusters", "Take fewer.")
        normals, uniforms = generator.standard_normal((len(scores), n)), generator.random(n)
        along_axes = (scores.dense @ axes.T).T @ normals * _t_factors(axis_dfs, uniforms).T
        errors = (rows.dense @ axes.T) @ along_axes
        if len(used := np.unique(rows.levels.indices)):
            factors = _t_factors(self.sandwich.level_dfs[used], uniforms).T
            errors += rows.levels[:, used] @ (scores.levels[:, used].T @ normals * factors)
        return np.asarray(errors)

    def _with_noise(self, values: Floats, generator: np.random.Generator) -> Draws:
        """Return these draws (n, m) with those of the noise sd and any other parameters."""
        nothing = np.zeros((1, len(self._directions)))
        return self.independent.draw_combinations(nothing, len(values), generator)._replace(values=values)

    @property
    def parameters(self) -> Mapping[str, Floats]:
        return self.independent.parameters

    def cautions(self) -> list[str]:
        return self.independent.cautions()

    def identifies(self, features: Features) -> Booleans:
        return self.independent.identifies(features)

    @property
    def noise_sd(self) -> Distribution:
        return self.independent.noise_sd

    def centre(self) -> Floats:
        return self.independent.centre()

    @cached_property
    def mean(self) -> Floats:
        return self.independent.mean

    def free_directions(self) -> Floats:
        return self.independent.free_directions()

    @property
    def condition(self) -> Any:
        return self.independent.condition

    @property
    def residual_norm(self) -> float:
        return self.independent.residual_norm


def _t_factors(df: Floats, uniforms: Floats) -> Floats:
    """Return what turns normal draws into t draws (n, m) with these `df` (m,). Each draw has one quantile."""
    # The t changes smoothly with 1 / df, so a few values of that stand for all.
    inverses, places = np.unique(np.round(1 / df, 3).clip(1e-6), return_inverse=True)
    shapes = 0.5 / inverses
    return np.asarray(np.sqrt(shapes / special.gammaincinv(shapes, 1 - uniforms[:, None]))[:, places])
