"""The prior on a smooth: a flat line, and bends that share a spread."""

from itertools import product

import numpy as np

from conjugant.errors import DataError
from conjugant.linalg import level_cholesky, triangular_factor
from conjugant.regression.posteriors.multilevel.problem import Smooth
from conjugant.regression.posteriors.multilevel.scales import ChosenScales
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.terms import Layout, Term
from conjugant.regression.terms.bases import SmoothBasis
from conjugant.regression.terms.level_features import level_features
from conjugant.support.arrays import Floats

# Bends that the flat directions leave less than this share of are rounding.
_LEAST_SHARE = 1e-22


def _basis(layout: Layout, term: Term, axis: int) -> SmoothBasis:
    basis = layout.design.variables[term.axes[axis].number].basis
    assert isinstance(basis, SmoothBasis)
    return basis


def lines_of(layout: Layout, term: Term, axis: int) -> Floats:
    """Return the directions (p, curves) in which each of a term's curves is a straight line."""
    directions = np.eye(layout.width, term.size, -term.columns.start)
    directions = directions.reshape(layout.width, *(along.size for along in term.axes), order="F")
    lines: Floats = np.moveaxis(directions, 1 + axis, -1) @ _basis(layout, term, axis).line
    return lines.reshape(layout.width, -1)


def smooths_of(
    problem: Problem, flat: Floats, term: Term, axis: int, unit: float, scales: ChosenScales
) -> list[Smooth]:
    """Return each of a term's curves: one, or one for every level of the factors that it is crossed with.

    Together they have a mean square of 1, once the `flat` directions are taken out.
    """
    layout, number = problem.layout, term.axes[axis].number
    name, numbers = layout.design.variables[number].name, sorted(term.block.variables)
    directions, _, starts = level_features(layout)
    labels = [layout.labels_along(other) for other in numbers]
    heights = directions[:, starts == term.columns.start].reshape(layout.width, *map(len, labels))
    bends = np.moveaxis(heights, 1 + numbers.index(number), -1) @ _basis(layout, term, axis).bends
    bends = bends.reshape(layout.width, -1, bends.shape[-1])

    columns = problem.rows[:, :-1] @ np.hstack([flat, bends.reshape(layout.width, -1)])
    factor = triangular_factor(columns)[:, flat.shape[1] :]
    if not (squares := np.square(factor[flat.shape[1] :]).sum()) > _LEAST_SHARE * np.square(factor).sum():
        raise DataError(
            f"The rows cannot show whether {name} bends. That takes three distinct values, and no other term "
            "that fits each of them."
        )
    bends *= np.sqrt(problem.moments.weight / squares)
    if term.block.reduced:
        curves = {layout.design.term_name(term.block.term): _as_contrasts(bends)}
    else:
        del labels[numbers.index(number)]
        names = (":".join([name, *cell]) for cell in product(*labels))
        curves = dict(zip(names, bends.swapaxes(0, 1), strict=True))
    return [Smooth(name, curve, scales.get([f"sd({name})"], unit)) for name, curve in curves.items()]


def _as_contrasts(bends: Floats) -> Floats:
    """Return the bends (p, levels, m) of departures that sum to zero, as independent ones with one spread."""
    levels = bends.shape[1]
    projection = np.linalg.pinv(bends[..., 0]) @ bends[..., 0]
    contrasts = level_cholesky(projection[..., None], range(levels), np.full(levels, 1e-9))[..., 0]
    return np.asarray(contrasts[contrasts.any(axis=1)] @ bends).reshape(len(bends), -1)
