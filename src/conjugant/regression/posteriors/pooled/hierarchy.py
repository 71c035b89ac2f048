"""Pooled groups as a multilevel problem: one grouping, in which every feature that can vary does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from conjugant.errors import DataError, counted, listing
from conjugant.linalg import squared_norms, triangular_factor
from conjugant.mcmc import Run, Sampling
from conjugant.priors import Prior
from conjugant.regression.posteriors.multilevel.draws import MultilevelDraws
from conjugant.regression.posteriors.multilevel.problem import (
    Effects,
    LevelRows,
    MultilevelProblem,
    NoisePrior,
)
from conjugant.regression.posteriors.multilevel.sampler import sample
from conjugant.regression.posteriors.multilevel.structure import (
    ChosenScales,
    Structure,
    default_scales,
    working_columns_of,
)
from conjugant.regression.posteriors.problem import Problem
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
        ones, width, (origin, constant) = int(problem.intercept), layout.width, vars(total.centering).values()
        ties = np.einsum("gr,grp->gp", moments.factor[..., -1], moments.factor[..., :-1])
        coding, owners = working_columns_of(layout, total.moments, np.pad(ties, [(0, 0), (ones, 0)]))
        within = triangular_factor(moments.factor.reshape(-1, moments.width))
        rounding = np.linalg.norm(
            np.column_stack([problem.rounding @ np.abs(coding), moments.rounding()[:, -1]]), axis=0
        )
        varies = (
            np.sqrt(squared_norms(np.column_stack([within[:, :-1] @ coding[ones:], within[:, -1]]).T))
            > rounding
        )
        order = np.argsort(~(is_varying := varies[:-1] | (owners < 0)), kind="stable")
        coding, owners, size = coding[:, order], owners[order][: is_varying.sum()], int(is_varying.sum())
        varying = np.flatnonzero(coding[:, :size].any(axis=1))

        # After forgetting, a group's residuals stand for as many whole rows as they have degrees of freedom.
        weight, df = problem.counts.residual_size(size)
        counts = np.where(df > 0, df + size, problem.count)
        _require_proper(counts, width, bool(varies[-1]), size, np.delete(layout.names, varying).tolist())

        chosen = ChosenScales(prior)
        defaults = default_scales(
            total.moments, within, coding[ones:, :size], rounding[order[:size]], chosen.unit
        )
        scales = np.array(chosen.for_columns("", layout, owners, defaults))
        chosen.refuse_unknown()
        effects = Effects(
            "", len(counts), [layout.names[at] for at in varying], coding[varying, :size], [size], scales
        )

        roots = moments.root()
        roots[:, 0, 1:] += roots[:, 0, :1] * (moments.origin - origin[ones:])
        working = np.pad(coding + np.outer(constant, origin[:-1] @ coding), [(0, 1), (0, 1)])
        working[-1, -1] = 1
        rows = LevelRows.of(
            effects, (roots[..., 1 - ones :] @ working).transpose(1, 2, 0).copy(), within[:0], keeps_all=True
        ).rows
        rows[size:, -1, df > 0] *= np.sqrt(df[df > 0] / weight[df > 0])

        variance = squared_norms(within[:, -1]) / np.maximum(counts - 1, 0).sum().clip(1)
        spare, squares = np.maximum(counts - width, 0), rows[-1, -1] ** 2
        pooled = guess = variance
        if (roomy := spare >= 1).any():
            pooled = squares[roomy].sum() / spare[roomy].sum()
            guess = pooled if shared_noise else np.median(squares[roomy] / spare[roomy])
        floor = float(np.clip(guess / 100, _LOWEST_FLOOR * variance, _NOISE_FLOOR * variance))
        rows[-1, -1] = np.sqrt(np.maximum(squares, floor * spare))
        levels = LevelRows(effects, np.hstack([rows[:, :size], rows]), np.zeros((0, width + 1)))
        return cls(
            levels,
            counts,
            coding,
            constant * origin[-1],
            varying,
            float(max(guess, floor)),
            floor / _HEADROOM,
            bool(pooled < floor),
        )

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
            groups = self.groups(draws)[:, : width + (not shared_noise)].reshape(-1, draws.count)
            return np.vstack([draws.coefficients, np.asarray(draws.noise_sd), *spreads, groups])

        count = min(max(200 * round(_DEFAULT_CELLS / len(self.counts) / (width + 1) / 200), 1000), 8000)
        draws, run = sample(MultilevelProblem(root, np.eye(width), noise, [levels]), sampling, watched, count)
        return for_users(draws), run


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
