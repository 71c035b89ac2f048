"""The prior of a formula's multilevel terms and smooths, which takes its centres and scales from the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from conjugant.errors import DataError, PriorError, unknown_name
from conjugant.linalg import Solution, level_cholesky, solve_identified, squared_norms, triangular_factor
from conjugant.priors import Prior, Spreads
from conjugant.regression.posteriors.multilevel.problem import Effects, Smooth
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Layout, Term
from conjugant.regression.terms.bases import SmoothBasis
from conjugant.regression.terms.level_features import level_features
from conjugant.statistics import Moments
from conjugant.support.arrays import Floats, Integers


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
        if scales.unit:
            unit = scales.unit
        elif sums and sums.unweighted:
            count, (spread, errors), (_, mean) = (
                sums.unweighted.weight,
                sums.unweighted.spread,
                sums.unweighted.mean,
            )
            unit = float(max(spread**2 / max(count - 1, 1), mean**2 + errors**2 / count)) ** 0.5
        effects = [_effects(layout, number, statistics, unit, scales) for number in range(len(layout.bars))]

        curves = [(term, axis) for term in layout.terms if (axis := layout.smooth_axis(term)) is not None]
        is_plain = ~layout.is_smooth
        flat = np.hstack([np.eye(layout.width)[:, is_plain], *(_lines(layout, *curve) for curve in curves)])
        solution = _least_squares(problem, flat, problem.rows[:, -1])
        kept, changes = flat[:, solution.root.any(axis=1)], flat @ np.hstack([solution.root, solution.null])
        changes = problem.centering.unshift(np.pad(changes, [(0, 0), (1, 0)]))[:, 1:]
        typical = unit or float(problem.moments.spread[-1] / problem.moments.weight**0.5)
        smooths = [smooth for curve in curves for smooth in _smooths(problem, kept, *curve, typical, scales)]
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


def spread_name(kind: str, grouping: str, *columns: str) -> str:
    """Return the name of an "sd" or a "corr", such as `sd(x | g)`. Pooled groups have no grouping to name."""
    return f"{kind}({', '.join(columns)}{f' | {grouping}' if grouping else ''})"


def _correlated(effects: Effects) -> list[tuple[int, int]]:
    """Return the pairs of the user's columns whose effects have a block in common."""
    blocks = np.add.reduceat(effects.coding != 0, np.cumsum([0, *effects.blocks[:-1]]), axis=1) > 0
    shared = blocks @ blocks.T
    return [pair for pair in combinations(range(len(shared)), 2) if shared[pair]]


class ChosenScales:
    """The `unit` that a prior gives in place of the response's sd, or the scales that it gives by name.

    Each name must be asked for before `refuse_unknown`.
    """

    def __init__(self, prior: Prior) -> None:
        chosen = prior.scale if isinstance(prior, Spreads) else {}
        self.unit: float | None = None if isinstance(chosen, Mapping) else chosen
        given = chosen if isinstance(chosen, Mapping) else {}
        self._given = {name.replace(" ", ""): (name, scale) for name, scale in given.items()}
        self._asked: dict[str, str] = {}

    def get(self, names: Sequence[str], default: float) -> float:
        """Return the scale that is given for any of these names, which are those of one term."""
        keys = {name.replace(" ", ""): name for name in names}
        self._asked |= keys
        return next((self._given[key][1] for key in keys if key in self._given), default)

    def for_columns(self, grouping: str, layout: Layout, owners: Integers, defaults: Floats) -> list[float]:
        """Return the scale of each working column. A name stands for the whole of the term that it is in."""
        scales = []
        for owner, default in zip(owners.tolist(), defaults.tolist(), strict=True):
            members = np.flatnonzero(layout.owners == owner if owner >= 0 else layout.constant)
            scales.append(
                self.get([spread_name("sd", grouping, layout.names[at]) for at in members], default)
            )
        return scales

    def refuse_unknown(self) -> None:
        """Refuse a name that is of no spread."""
        for key, (name, _) in self._given.items():
            if key not in self._asked:
                raise PriorError(unknown_name("spread", name, list(self._asked.values())))


class WorkingColumns(NamedTuple):
    """The columns on which the prior is stated: some features times `coding` (m, k).

    `owners` (k,) are the terms that they come from, and -1 for the one that is always 1.
    """

    coding: Floats
    owners: Integers


def working_columns_of(layout: Layout, moments: Moments, ties: Floats | None = None) -> WorkingColumns:
    """Return columns for correlated effects that owe nothing to predictors' origins or levels' names.

    `moments` are of the features without the intercept, and then the response. The rows put each factor's
    levels in order, from the rarest, and the commonest is the one left out. Levels that are equally common
    are told apart by their responses, and then by the rows `ties` (r, m). A factor that stands in for the
    intercept gives it back.
    """
    width, ones = layout.width, int(layout.design.intercept)
    directions, starts = np.eye(width), np.arange(width)
    constant = layout.constant if ones or layout.design.levels_alike else np.zeros(width)
    if any(term.block.factors for term in layout.terms) and layout.design.levels_alike:
        directions, _, starts = level_features(layout)
        if not ones and constant.any():
            directions, starts = np.column_stack([constant, directions]), np.append(-1, starts)
        columns = moments.factor[:, :-1] @ directions[ones:]
        norms = np.sqrt(squared_norms(columns.T)) + 1e-150
        unit = moments.spread[-1] * norms + 1e-300
        last = np.zeros(len(unit)) if ties is None else squared_norms((ties @ directions / unit).T)
        keys = np.round([last, moments.factor[:, -1] @ columns / unit, 2 * np.log(norms)], 8)
        chosen: list[int] = []
        for column in np.lexsort([*keys, starts]).tolist():
            if np.linalg.matrix_rank(directions[:, [*chosen, column]]) > len(chosen):
                chosen.append(column)
        directions, starts = directions[:, chosen], starts[chosen]
    owners = np.where(starts < 0, -1, layout.owners[starts])
    means = np.append(np.ones(ones), moments.mean[:-1]) @ directions
    return WorkingColumns(directions - np.outer(constant, means * (owners >= 0)), owners)


def _without_margins(layout: Layout, moments: Moments, columns: WorkingColumns) -> WorkingColumns:
    """Return the columns with each product of a number made orthogonal to the lesser terms that it contains.

    Centring alone would leave `x:z` all but equal to a multiple of z, where x is a year.
    """
    design, coding = layout.design, columns.coding.copy()
    values = moments.factor[:, :-1] @ coding[int(design.intercept) :]
    for owner, term in enumerate(design.terms if layout.constant.any() else ()):
        lesser = [number for number, other in enumerate(design.terms) if set(other) < set(term)]
        if lesser and not all(design.variables[number].factor for number in term):
            margins, own = np.isin(columns.owners, lesser), columns.owners == owner
            norms = np.sqrt(squared_norms(values[:, margins].T)) + 1e-300
            shares = np.linalg.lstsq(values[:, margins] / norms, values[:, own])[0]
            coding[:, own] -= columns.coding[:, margins] / norms @ shares
    return columns._replace(coding=coding)


def _effects(
    layout: Layout, number: int, statistics: Statistics, unit: float | None, scales: ChosenScales
) -> Effects:
    """Return the prior on one grouping's effects."""
    assert statistics.groupings is not None
    grouping, within = layout.design.groupings[number], statistics.groupings.moments[number].levels.within
    total, width = statistics.moments, sum(part.width for part in layout.bars[number])
    names: list[str] = []
    codings, blocks, chosen = [], [], []
    for bar, part in zip(grouping.bars, layout.bars[number], strict=True):
        if not part.width:
            continue
        matrix = part.columns_matrix(statistics.cells)
        moments, ones = total.combine(matrix), int(bar.intercept)
        if bar.correlated and part.width > 1:
            coding, owners = _without_margins(part, moments, working_columns_of(part, moments))
        else:
            coding, owners = np.eye(part.width), part.owners
        rounding = np.abs(coding[ones:]).T @ moments.rounding()[1:-1]
        defaults = default_scales(moments, within @ matrix, coding[ones:], rounding, unit)
        chosen += scales.for_columns(grouping.name, part, owners, defaults)
        codings.append(np.pad(coding, [(len(names), width - len(names) - part.width), (0, 0)]))
        blocks += [part.width] if bar.correlated else [1] * part.width
        names += part.names
    if not names:
        raise DataError(
            f"Nothing can vary with {grouping.name}, since the factor before its bar has one level."
        )
    return Effects(
        grouping.name,
        len(statistics.groupings.levels[number]),
        names,
        np.hstack(codings),
        blocks,
        np.array(chosen),
    )


def default_scales(
    moments: Moments, within: Floats, coding: Floats, rounding: Floats, unit: float | None
) -> Floats:
    """Return the scale (k,) of the spread on each working column: a slope that would explain everything.

    `moments` and the root `within` levels are of [features, response], and the working columns are the
    features times `coding`, give or take a constant. One that varies within levels is judged by that.
    """
    inside, overall = (np.sqrt(squared_norms((root[:, :-1] @ coding).T)) for root in (within, moments.factor))
    spread = float(moments.spread[-1]) if unit is None else unit * float(moments.weight) ** 0.5
    scales = spread / np.where(overall > rounding, overall, moments.weight**0.5)
    if unit is None:
        np.divide(np.linalg.norm(within[:, -1]), inside, out=scales, where=inside > rounding)
    return np.asarray(scales)


def _least_squares(problem: Problem, directions: Floats, target: Floats) -> Solution:
    rows = triangular_factor(np.column_stack([problem.rows[:, :-1] @ directions, target]))
    return solve_identified(rows, problem.rounding @ np.abs(directions))


def _basis(layout: Layout, term: Term, axis: int) -> SmoothBasis:
    basis = layout.design.variables[term.axes[axis].number].basis
    assert isinstance(basis, SmoothBasis)
    return basis


def _lines(layout: Layout, term: Term, axis: int) -> Floats:
    """Return the directions (p, curves) in which each of a term's curves is a straight line."""
    axes = np.eye(layout.width, term.size, -term.columns.start)
    axes = axes.reshape(layout.width, *(along.size for along in term.axes), order="F")
    return np.asarray(np.moveaxis(axes, 1 + axis, -1) @ _basis(layout, term, axis).line).reshape(
        layout.width, -1
    )


def _smooths(
    problem: Problem, flat: Floats, term: Term, axis: int, typical: float, scales: ChosenScales
) -> list[Smooth]:
    """Return each of a term's curves: one, or one for every level of the factors that it is crossed with.

    Together they have a mean square of 1, once the flat directions are taken out.
    """
    layout, number = problem.layout, term.axes[axis].number
    if not term.size:
        return []
    directions, _, starts = level_features(layout)
    numbers = sorted(term.block.variables)
    labels = [layout.labels_along(other) for other in numbers]
    curves = directions[:, starts == term.columns.start].reshape(layout.width, *map(len, labels))
    curves = np.moveaxis(curves, 1 + numbers.index(number), -1) @ _basis(layout, term, axis).bends
    curves = curves.reshape(layout.width, -1, curves.shape[-1])

    columns = problem.rows[:, :-1] @ np.hstack([flat, curves.reshape(layout.width, -1)])
    factor = triangular_factor(columns)[:, flat.shape[1] :]
    name, squares = layout.design.variables[number].name, float(np.square(factor[flat.shape[1] :]).sum())
    if not squares > 1e-22 * np.square(factor).sum():
        raise DataError(
            f"The rows cannot show whether {name} bends. That takes three distinct values, and no other term "
            "that fits each of them."
        )
    curves *= (float(problem.moments.weight) / squares) ** 0.5
    if term.block.reduced:
        # These are departures from a common curve, and sum to zero. They have one spread, on independent
        # contrasts.
        cells = curves[..., 0]
        rows = level_cholesky(
            (np.linalg.pinv(cells) @ cells)[..., None], range(cells.shape[1]), np.full(cells.shape[1], 1e-9)
        )[..., 0]
        name = layout.design.term_name(term.block.term)
        contrasts = (rows[rows.any(axis=1)] @ curves).reshape(layout.width, -1)
        return [Smooth(name, contrasts, scales.get([f"sd({name})"], typical))]
    others = [names for other, names in zip(numbers, labels, strict=True) if other != number]
    names = [":".join([name, *map(list.__getitem__, others, cell)]) for cell in np.ndindex(*map(len, others))]
    return [
        Smooth(name, curve, scales.get([f"sd({name})"], typical))
        for name, curve in zip(names, curves.swapaxes(0, 1), strict=True)
    ]
