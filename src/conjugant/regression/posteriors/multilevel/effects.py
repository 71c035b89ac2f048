"""The prior on a grouping's effects, and the working columns that it is stated on."""

from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.linalg import squared_norms
from conjugant.regression.posteriors.multilevel.problem import Effects
from conjugant.regression.posteriors.multilevel.scales import ChosenScales, default_scales
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Layout
from conjugant.regression.terms.level_features import level_features
from conjugant.statistics import Moments
from conjugant.support.arrays import Floats, Integers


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
            margins, products = np.isin(columns.owners, lesser), columns.owners == owner
            norms = np.sqrt(squared_norms(values[:, margins].T)) + 1e-300
            shares = np.linalg.lstsq(values[:, margins] / norms, values[:, products])[0]
            coding[:, products] -= columns.coding[:, margins] / norms @ shares
    return columns._replace(coding=coding)


def effects_of(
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
    levels = len(layout.groupings[number])
    return Effects(grouping.name, levels, names, np.hstack(codings), blocks, np.array(chosen))
