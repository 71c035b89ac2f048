"""Pooled groups as a multilevel problem: one grouping, in which every feature that can vary does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from conjugant.errors import DataError, counted, listing
from conjugant.linalg import squared_norms, triangular_factor
from conjugant.mcmc import Run, Sampling
from conjugant.priors import Prior
from conjugant.regression.posteriors.multilevel.draws import MultilevelDraws
from conjugant.regression.posteriors.multilevel.effects import working_columns_of
from conjugant.regression.posteriors.multilevel.problem import (
    Effects,
    LevelRows,
    MultilevelProblem,
    NoisePrior,
)
from conjugant.regression.posteriors.multilevel.sampler import sample
from conjugant.regression.posteriors.multilevel.scales import ChosenScales, default_scales
from conjugant.regression.posteriors.multilevel.structure import Structure
from conjugant.regression.posteriors.problem import Centering, Problem
from conjugant.support.arrays import Floats, Integers

# The least noise variance that a group is taken to show, as a share of the response's variance within groups.
# It keeps the posterior proper where groups fit perfectly, and gives way to rows that show less noise.
_NOISE_FLOOR, _LOWEST_FLOOR = 1e-6, 1e-13
# The prior on the typical variance ends this many times below that, since chains mix slowly against a bound.
_HEADROOM = 10
_DEFAULT_CELLS = 6_000_000


@dataclass(frozen=True)
class Hierarchy:
    """Each group's `rows`, with its `counts` (G,) of them, in working columns: the features times `coding`.

    The user's coefficients are `coding` (p, p) times the working ones, plus `offset`. Those at the positions
    `varying` differ between groups. `guess` is a noise variance for chains to start from, and `floor` the
    least that is allowed. The rows show no noise at all if `is_perfect`.
    """

    rows: LevelRows
    counts: Floats
    coding: Floats
    offset: Floats
    varying: Integers
    guess: float
    floor: float
    is_perfect: bool

    @property
    def structure(self) -> Structure:
        """The prior, whose effects are on the `varying` features."""
        return Structure.plain(len(self.coding), [self.rows.effects])

    def is_at_floor(self, noise_sds: Floats) -> bool:
        """Return whether draws of the typical noise sd are as low as groups with none would leave them."""
        return bool(np.median(noise_sds) ** 2 < 3 * _HEADROOM * self.floor)

    @classmethod
    def of(cls, problem: Problem, shared_noise: bool, prior: Prior) -> Self:
        """Centre every column over all the rows. Refuses rows that leave the posterior improper."""
        layout, moments, total = problem.layout, problem.moments, problem.together()
        ones, width = int(problem.intercept), layout.width
        ties = np.einsum("gr,grp->gp", moments.factor[..., -1], moments.factor[..., :-1])
        coding, owners = working_columns_of(layout, total.moments, np.pad(ties, [(0, 0), (ones, 0)]))
        within = triangular_factor(moments.factor.reshape(-1, moments.width))
        rounding = np.linalg.norm(problem.rounding @ np.abs(coding), axis=0)
        is_varying = (np.linalg.norm(within[:, :-1] @ coding[ones:], axis=0) > rounding) | (owners < 0)
        coding, size = coding[:, np.argsort(~is_varying, kind="stable")], int(is_varying.sum())
        varying = np.flatnonzero(coding[:, :size].any(axis=1))

        # After forgetting, a group's residuals stand for as many whole rows as they have degrees of freedom.
        weight, df = problem.counts.residual_size(size)
        counts, squares = np.where(df > 0, df + size, problem.count), float(squared_norms(within[:, -1]))
        response_varies = bool(squares > squared_norms(moments.rounding()[:, -1]))
        _require_proper(counts, width, response_varies, size, np.delete(layout.names, varying).tolist())

        chosen, names = ChosenScales(prior), [layout.names[at] for at in varying]
        defaults = default_scales(
            total.moments, within, coding[ones:, :size], rounding[is_varying], chosen.unit
        )
        scales = np.array(chosen.for_columns("", layout, owners[is_varying], defaults))
        chosen.refuse_unknown()
        effects = Effects("", len(counts), names, coding[varying, :size], [size], scales)

        rows = LevelRows.of(
            effects, _rows_of(problem, total.centering, coding), within[:0], keeps_all=True
        ).rows
        rows[size:, -1, df > 0] *= np.sqrt(df[df > 0] / weight[df > 0])
        variance, spare = squares / np.maximum(counts - 1, 0).sum().clip(1), np.maximum(counts - width, 0)
        guess, floor, is_perfect = _noise_bounds(rows[-1, -1] ** 2, spare, variance, shared_noise)
        rows[-1, -1] = np.maximum(rows[-1, -1], np.sqrt(floor * spare))
        levels = LevelRows(effects, np.hstack([rows[:, :size], rows]), np.zeros((0, width + 1)))
        offset = total.centering.constant * total.centering.origin[-1]
        return cls(levels, counts, coding, offset, varying, guess, floor / _HEADROOM, is_perfect)

    def groups(self, draws: MultilevelDraws) -> Floats:
        """Return the draws (G, p + 1, S) of each group's coefficients and then its noise sd."""
        effects = draws.effects[0].of(np.arange(len(self.counts)), np.arange(draws.count)).mean
        groups = np.empty((len(self.counts), len(self.coding) + 1, draws.count))
        np.matmul(self.coding[:, : len(effects)], effects.swapaxes(0, 1), out=groups[:, :-1])
        groups[:, :-1] += draws.coefficients
        groups[:, -1] = draws.noise_sd if draws.level_noise_sds is None else draws.level_noise_sds
        return groups

    def draw(self, shared_noise: bool, sampling: Sampling) -> tuple[MultilevelDraws, Run]:
        """Run the chains, watching the population's coefficients, noise and spreads, and then `groups`."""
        levels, width, structure = self.rows, len(self.coding), self.structure
        noise = NoisePrior("group", self.counts, self.guess, self.floor)
        root = levels.border_root()
        if shared_noise:
            rest = levels.rows[levels.size :, levels.size :].mT.reshape(-1, width + 1)
            levels = LevelRows(levels.effects, levels.rows[: levels.size], triangular_factor(rest))
            noise = noise._replace(kind="shared", counts=self.counts.sum(keepdims=True))

        def for_users(draws: MultilevelDraws) -> MultilevelDraws:
            return replace(draws, coefficients=self.coding @ draws.coefficients + self.offset[:, None])

        def watched(raw: MultilevelDraws) -> Floats:
            draws = for_users(raw)
            spreads = structure.spreads(draws.roots, draws.smooth_sds)
            groups = self.groups(draws)[:, : width if shared_noise else None].reshape(-1, draws.count)
            return np.vstack([draws.coefficients, np.asarray(draws.noise_sd), *spreads, groups])

        count = min(max(200 * round(_DEFAULT_CELLS / len(self.counts) / (width + 1) / 200), 1000), 8000)
        draws, run = sample(MultilevelProblem(root, np.eye(width), noise, [levels]), sampling, watched, count)
        return for_users(draws), run


def _rows_of(problem: Problem, centering: Centering, coding: Floats) -> Floats:
    """Return a root (r, p + 1, G) of each group's working columns and centred response."""
    moments, ones, origin = problem.moments, int(problem.intercept), centering.origin
    roots = moments.root()
    roots[:, 0, 1:] += roots[:, 0, :1] * (moments.origin - origin[ones:])
    matrix = np.pad(coding + np.outer(centering.constant, origin[:-1] @ coding), [(0, 1), (0, 1)])
    matrix[-1, -1] = 1
    return np.ascontiguousarray((roots[..., 1 - ones :] @ matrix).transpose(1, 2, 0))


def _noise_bounds(squares: Floats, df: Floats, variance: float, is_shared: bool) -> tuple[float, float, bool]:
    """Return a guess at the noise variance, its floor, and whether the groups together show less than that.

    `squares` (G,) are the groups' residual ones, and `variance` is the response's within groups.
    """
    pooled = guess = variance
    if (roomy := df >= 1).any():
        pooled = squares[roomy].sum() / df[roomy].sum()
        guess = pooled if is_shared else float(np.median(squares[roomy] / df[roomy]))
    floor = float(np.clip(guess / 100, _LOWEST_FLOOR * variance, _NOISE_FLOOR * variance))
    return max(guess, floor), floor, bool(pooled < floor)


def _require_proper(
    counts: Floats, width: int, response_varies: bool, varying: int, shared: list[str]
) -> None:
    if not response_varies:
        raise DataError(
            "The response never varies within a group, so the noise cannot be told from the differences "
            "between groups. Pooling needs some groups with more than one row."
        )
    if not varying:
        raise DataError(
            "Every feature is constant within groups and there is no intercept: nothing can vary."
        )
    if len(counts) <= len(shared):
        raise DataError(
            f"{listing(shared)} never varies within a group. Pooling needs more groups than there are such "
            f"features, and there are {counted(len(counts), 'group')}."
        )
    if counts.sum() <= width:
        raise DataError(f"Pooling needs more rows than the {counted(width, 'coefficient')}.")
