"""The prior of a formula's multilevel terms and smooths, which takes its centres and scales from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from conjugant.linalg import solve_identified, triangular_factor
from conjugant.priors import Prior
from conjugant.regression.posteriors.multilevel.effects import effects_of
from conjugant.regression.posteriors.multilevel.problem import Effects, Smooth
from conjugant.regression.posteriors.multilevel.scales import ChosenScales, spread_name, unit_for_errors
from conjugant.regression.posteriors.multilevel.smooths import lines_of, smooths_of
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.statistics import Statistics
from conjugant.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Structure:
    """The `effects` of each grouping, and the `smooths`. The rest of the prior is flat.

    Directions are among the centred coefficients. `flat` (p, q) are those that the rows identify. A
    combination of the user's coefficients is identified if its norm along `free` (p, n) is no more than along
    `settled` (p, q).
    """

    effects: Sequence[Effects]
    smooths: Sequence[Smooth]
    flat: Floats
    settled: Floats
    free: Floats

    @classmethod
    def of(cls, problem: Problem, statistics: Statistics, prior: Prior, unit: float | None = None) -> Self:
        """Return the structure of a formula's model. `unit` stands in for the response's sd in the scales."""
        layout, sums = problem.layout, statistics.groupings
        scales = ChosenScales(prior)
        if sums and sums.unweighted:
            unit = unit_for_errors(sums.unweighted)
        unit = scales.unit or unit
        effects = [effects_of(layout, number, statistics, unit, scales) for number in range(len(layout.bars))]

        curves = [
            (term, axis)
            for term in layout.terms
            if term.size and (axis := layout.smooth_axis(term)) is not None
        ]
        flat = np.hstack(
            [np.eye(layout.width)[:, ~layout.is_smooth], *(lines_of(layout, *curve) for curve in curves)]
        )
        rows = triangular_factor(np.column_stack([problem.rows[:, :-1] @ flat, problem.rows[:, -1]]))
        solution = solve_identified(rows, problem.rounding @ np.abs(flat))
        kept, changes = flat[:, solution.root.any(axis=1)], flat @ np.hstack([solution.root, solution.null])
        changes = problem.centering.unshift_changes(changes)
        unit = unit or float(problem.moments.spread[-1] / problem.moments.weight**0.5)
        smooths = [smooth for curve in curves for smooth in smooths_of(problem, kept, *curve, unit, scales)]
        scales.refuse_unknown()
        return cls(effects, smooths, kept, *np.split(changes, [flat.shape[1]], axis=1))

    @classmethod
    def plain(cls, width: int, effects: Sequence[Effects] = ()) -> Self:
        """Return the structure of so many coefficients that are all flat and identified."""
        return cls(effects, (), np.eye(width), np.eye(width), np.zeros((width, 0)))

    @cached_property
    def spread_names(self) -> list[str]:
        """The names of the spreads: each grouping's sds and correlations, and then the smooths' sds."""
        names = []
        for effects in self.effects:
            names += [spread_name("sd", effects.grouping, name) for name in effects.names]
            pairs = ([effects.names[at] for at in pair] for pair in _correlated(effects))
            names += [spread_name("corr", effects.grouping, *pair) for pair in pairs]
        return [*names, *(f"sd({smooth.name})" for smooth in self.smooths)]

    def spreads(self, roots: Sequence[Floats], smooth_sds: Floats) -> list[Floats]:
        """Return the draws (S,) of each of `spread_names`, from the groupings' `roots` (k, k, S)."""
        draws = []
        for effects, working in zip(self.effects, roots, strict=True):
            root = np.tensordot(effects.coding, working, 1)
            draws += list(sds := np.sqrt(np.einsum("mks,mks->ms", root, root)))
            for one, other in _correlated(effects):
                correlation = np.einsum("ks,ks->s", root[one], root[other]) / sds[one] / sds[other]
                # Effects that move as one have a correlation of 1, whose rounding is no chain to diagnose.
                draws.append(np.sign(correlation) if np.abs(correlation).min() > 1 - 2e-15 else correlation)
        return [*draws, *smooth_sds]


def _correlated(effects: Effects) -> list[tuple[int, int]]:
    """Return the pairs of the user's columns whose effects have a block in common."""
    blocks = np.add.reduceat(effects.coding != 0, np.cumsum([0, *effects.blocks[:-1]]), axis=1) > 0
    shared = blocks @ blocks.T
    return [pair for pair in combinations(range(len(shared)), 2) if shared[pair]]
