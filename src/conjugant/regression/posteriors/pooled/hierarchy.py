"""The hierarchical model's inputs in standard units, and the way back to the user's."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from conjugant.errors import DataError, counted, listing
from conjugant.linalg import diagonal, squared_norms, triangular_factor
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.statistics import RowCounts
from conjugant.regression.terms.level_features import level_features
from conjugant.statistics.groups import all_groups
from conjugant.support.arrays import Floats, Integers

# The least noise variance that a group is taken to show, as a share of the response's variance within groups.
# It keeps the posterior proper where groups fit perfectly. It gives way to rows that show less noise, for as
# long as the sampler's cross-products can tell that from rounding.
_NOISE_FLOOR, _LOWEST_FLOOR = 1e-6, 1e-13
# The prior on the typical variance ends this many times below that, since chains mix slowly against a bound.
_HEADROOM = 10
# The bounds on the degrees of freedom of the groups' noise variances.
LEAST_DF, MOST_DF = 3.0, 1000.0


class SweepInputs(NamedTuple):
    """What a sweep reads, for G groups and p coefficients, of which the first k vary.

    `roots` (p + 1, p + 1, G) are triangular factors of [features, response], and `counts` (G,) their rows.
    Each of the distinct `sizes` is the count of `tallies` groups. `scales` (k,) are the prior sds of the
    spreads' multipliers. The typical noise variance lies between `floor` and `ceiling`, and the
    population's coefficients have prior `precision`. Users' fits have no ceiling and no precision.
    """

    roots: Floats
    counts: Floats
    sizes: Floats
    tallies: Floats
    scales: Floats
    shared_noise: bool
    floor: float
    ceiling: float = np.inf
    precision: float = 0.0

    @classmethod
    def of(cls, roots: Floats, counts: Floats, scales: Floats, shared_noise: bool, floor: float) -> Self:
        """With the counts tallied, and every array as compiled code expects it."""
        arrays = (roots, counts, *np.unique(counts, return_counts=True), scales)
        roots, counts, sizes, tallies, scales = (np.array(each, float, order="C") for each in arrays)
        return cls(roots, counts, sizes, tallies, scales, shared_noise, floor)


class State(NamedTuple):
    """Views of one array, `values` (..., cells), in standard units.

    `mean` (p,) is the population's. `root` (k, k) times its transpose is the covariance of the groups'
    `deviations` (k, G) from it. `noise` is the typical noise variance and its degrees of freedom.
    """

    values: Floats
    mean: Floats
    root: Floats
    multipliers: Floats
    noise: Floats
    deviations: Floats
    variances: Floats

    @classmethod
    def zeros(cls, model: SweepInputs, *leading: int) -> Self:
        """A state of the model's size."""
        groups, width, varying = len(model.counts), len(model.roots) - 1, len(model.scales)
        shapes = [(width,), (varying, varying), (varying,), (2,), (varying, groups), (groups,)]
        edges = np.cumsum([np.prod(shape) for shape in shapes])
        values = np.zeros((*leading, edges[-1]))
        parts = zip(np.split(values, edges[:-1], axis=-1), shapes, strict=True)
        return cls(values, *(part.reshape(*leading, *shape) for part, shape in parts))


class Workspace(NamedTuple):
    """What a sweep works in. `residuals` (p + 1, G) are what the state leaves of each group's rows."""

    residuals: Floats
    loadings: Floats
    factors: Floats
    lines: Floats
    first: Floats
    second: Floats
    matrix: Floats
    spare: Floats
    vector: Floats

    @classmethod
    def zeros(cls, model: SweepInputs) -> Self:
        """Workspace for the model's size."""
        (size, _, groups), varying = model.roots.shape, len(model.scales)
        by_group = [
            (size,),
            (varying, varying),
            (varying, varying),
            (size, size - 1),
            (max(varying, 4),),
            (varying,),
        ]
        shapes = [*((*each, groups) for each in by_group), (size, size), (varying, varying), (varying,)]
        return cls(*(np.zeros(shape) for shape in shapes))


@dataclass(frozen=True)
class Hierarchy:
    """A `model`, whose coefficients w are `offset + w @ units` for the user, in the user's order.

    `varying` (k,) are the user's positions of those that differ between groups. `noise_unit` is the
    response's unit, and `noise_guess` a noise variance for chains to start from. The rows show no noise at
    all if `is_perfect`.
    """

    model: SweepInputs
    units: Floats
    offset: Floats
    varying: Integers
    noise_unit: float
    noise_guess: float
    is_perfect: bool

    def is_at_floor(self, noise_sds: Floats) -> bool:
        """Whether draws of the typical noise sd are as low as groups with no noise would leave them."""
        return bool((np.median(noise_sds) / self.noise_unit) ** 2 < 3 * _HEADROOM * self.model.floor)

    @classmethod
    def of(cls, problem: Problem, shared_noise: bool) -> Self:
        """Standardise every column over all the rows. Refuses rows that leave the posterior improper."""
        problem, coding = _recoded(problem)
        moments, names, ones = problem.moments, np.array(problem.layout.names, object), int(problem.intercept)
        total, width = all_groups(moments), problem.layout.width
        roots = moments.root()
        centre = total.mean * ones
        gaps = (moments.origin - total.origin) - total.offset if ones else moments.origin
        roots[:, 0, 1:] += roots[:, 0, :1] * gaps
        roots = roots[..., 1 - ones :]
        sds = np.sqrt(np.einsum("grc,grc->c", roots, roots) / total.weight)

        within = np.append(np.zeros(ones), np.sqrt(squared_norms(moments.spread.T)))
        rounding = np.column_stack([problem.rounding, moments.rounding()[:, -1]])
        varies = within > np.sqrt(squared_norms(rounding.T))
        varies[:ones] = True
        varying, shared = np.flatnonzero(varies[:-1]), np.flatnonzero(~varies[:-1])
        differs = coding[:, varying].any(axis=1)
        weight, df = problem.counts.residual_size(len(varying))
        # After forgetting, a group's residuals stand for as many whole rows as they have degrees of freedom.
        problem = replace(problem, counts=RowCounts.of(np.where(df > 0, df + len(varying), problem.count)))
        _require_proper(problem, bool(varies[-1]), len(varying), names[~differs].tolist())

        order = np.concatenate([varying, shared, [width]])
        roots = _unique_factors((roots / sds)[..., order])
        roots[df > 0, len(varying) :, -1] *= np.sqrt(df[df > 0] / weight[df > 0])[:, None]
        within /= sds
        scales = np.append(np.ones(ones), within[-1] / within[varying[ones:]])
        variance = within[-1] ** 2 / np.maximum(problem.count - 1, 0).sum().clip(1)
        spare, squares = np.maximum(problem.count - width, 0), roots[:, -1, -1] ** 2
        roomy = spare >= 1
        pooled = guess = variance
        if roomy.any():
            pooled = squares[roomy].sum() / spare[roomy].sum()
            guess = pooled if shared_noise else np.median(squares[roomy] / spare[roomy])
        floor = float(np.clip(guess / 100, _LOWEST_FLOOR * variance, _NOISE_FLOOR * variance))
        roots[:, -1, -1] = np.sqrt(np.maximum(squares, floor * spare))
        model = SweepInputs.of(
            roots.transpose(1, 2, 0), problem.count, scales, shared_noise, floor / _HEADROOM
        )

        units, offset = np.diag(sds[-1] / sds[:-1]), np.zeros(width)
        if ones:
            units[1:, 0], offset[0] = -diagonal(units)[1:] * centre[:-1], centre[-1]
        units, offset, start = units[order[:-1]] @ coding.T, coding @ offset, float(max(guess, floor))
        return cls(model, units, offset, np.flatnonzero(differs), float(sds[-1]), start, bool(pooled < floor))


def _unique_factors(rows: Floats) -> Floats:
    """Return triangular factors (G, c, c) of `rows` that depend on nothing but their cross-products.

    So a seed gives the same draws however the rows arrived. That takes a positive diagonal, and where a
    group lacks a level, a ridge far below the noise.
    """
    roots = triangular_factor(rows)
    pivots = np.abs(diagonal(roots))
    if len(lacking := np.flatnonzero(pivots[:, :-1].min(axis=1) < 1e-10)):
        ridge = max(1e-6 * pivots[:, -1].max(), 1e-11) * np.eye(roots.shape[-1])
        ridges = np.broadcast_to(ridge, roots[lacking].shape)
        roots[lacking] = triangular_factor(np.concatenate([roots[lacking], ridges], axis=1))
    return roots * np.where(diagonal(roots) < 0, -1.0, 1.0)[..., None]


def _recoded(problem: Problem) -> tuple[Problem, Floats]:
    """Return the problem in features that owe nothing to the levels' names, and their directions (p, p).

    The rows put each factor's levels in order, from the rarest, and the commonest is the one left out. A
    factor that stands in for the intercept gives it back, so that the groups' means can differ.
    """
    width, ones = problem.layout.width, int(problem.intercept)
    if not (problem.layout.levels and problem.layout.design.levels_alike):
        return problem, np.eye(width)
    directions, _, starts = level_features(problem.layout)
    # Centring takes care of the intercept's part in the other features.
    directions[:ones, ones:] = 0
    if restored := not ones and bool(problem.layout.constant.any()):
        directions, starts = np.column_stack([problem.layout.constant, directions]), np.append(-1, starts)
    moments, total = problem.moments, all_groups(problem.moments)
    spreads = squared_norms((total.factor[:, :-1] @ directions[ones:]).T)
    # Levels that are equally common are told apart by their responses, over all the rows and within groups.
    overall = total.factor[:, -1] @ total.factor[:, :-1] @ directions[ones:]
    within = np.einsum("gr,grp->gp", moments.factor[..., -1], moments.factor[..., :-1]) @ directions[ones:]
    unit = total.spread[-1] * np.sqrt(spreads) + 1e-300
    keys = [squared_norms((within / unit).T), overall / unit, np.log(spreads + 1e-300)]
    chosen: list[int] = []
    for column in np.lexsort([*np.round(keys, 8), starts]).tolist():
        if np.linalg.matrix_rank(directions[:, [*chosen, column]]) > len(chosen):
            chosen.append(column)
    coding, columns = directions[:, chosen], np.eye(width + 1 - ones)
    columns[:-1, :-1] = coding[ones:, ones:]
    moments, rounding = moments.combine(columns[:, int(restored) :]), problem.rounding @ abs(coding)
    return replace(
        problem, intercept=problem.intercept or restored, moments=moments, rounding=rounding
    ), coding


def _require_proper(problem: Problem, response_varies: bool, varying: int, shared: list[str]) -> None:
    groups = len(problem.count)
    if not response_varies:
        raise DataError(
            "The response never varies within a group, so the noise cannot be told from the differences "
            "between groups. Pooling needs some groups with more than one row."
        )
    if not varying:
        raise DataError(
            "Every feature is constant within groups and there is no intercept: nothing can vary."
        )
    if groups <= len(shared):
        raise DataError(
            f"{listing(shared)} never varies within a group. Pooling needs more groups than there are such "
            f"features, and there are {counted(groups, 'group')}."
        )
    if problem.count.sum() <= problem.layout.width:
        raise DataError(f"Pooling needs more rows than the {counted(problem.layout.width, 'coefficient')}.")
