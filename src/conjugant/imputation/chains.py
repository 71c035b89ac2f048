"""Chained equations: one chain for each imputation, started from a joint normal of the features."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.imputation.categories import Classifier
from conjugant.imputation.features import Features, Target
from conjugant.imputation.numbers import draw_numbers
from conjugant.imputation.variables import Category, Variable
from conjugant.normal.filling import rough_fills
from conjugant.parallel import in_threads

Result = TypeVar("Result")

# A factor with more features than this is left out of the joint normal, whose cost grows with their cube.
_WIDEST_AT_THE_START = 12
# On fewer cells the chains spend their time in Python, where threads only get in each other's way.
_THREADED_CELLS = 50_000


def draw_holes(
    variables: Sequence[Variable], columns: Sequence[Floats], m: int, generator: np.random.Generator
) -> dict[int, Floats]:
    """m draws (m, holes) of the holes of each of `columns` (n,) that has any, by its position."""
    ends = np.cumsum([1, *(variable.width for variable in variables)])
    matrix = np.ones((ends[-1], len(columns[0])))
    targets: dict[int, Target] = {}
    for position, (variable, values) in enumerate(zip(variables, columns, strict=True)):
        span, missing = slice(ends[position], ends[position + 1]), np.isnan(values)
        matrix[span] = np.where(missing, 0.0, variable.features(values))
        if missing.any():
            predictors = np.delete(np.arange(ends[-1]), span)
            targets[position] = Target(
                values, np.flatnonzero(~missing), np.flatnonzero(missing), span, predictors
            )
    # The joint normal's indicators are not levels, so categories go first, the widest before the rest.
    order = sorted(targets, key=lambda at: (not isinstance(variables[at], Category), -variables[at].width))
    start = _starts(matrix, ends, list(targets.values()), m, generator)
    first = start(0)

    def run(work: Callable[[int], Result], tasks: Sequence[int]) -> list[Result]:
        return in_threads(work, tasks) if matrix.size > _THREADED_CELLS else list(map(work, tasks))

    def model(position: int) -> Callable[[Features, np.random.Generator], Floats]:
        variable, target = variables[position], targets[position]
        if isinstance(variable, Category):
            return Classifier(variable, target, first).draw
        return partial(draw_numbers, variable, target)

    models, sweeps = run(model, order), _sweeps(list(targets.values()))
    filled = {position: np.empty((m, len(target.holes))) for position, target in targets.items()}
    generators = [np.random.default_rng(seed) for seed in generator.integers(2**63, size=m)]

    def chain(number: int) -> None:
        features = start(number)
        for _ in range(sweeps):
            for position, draw in zip(order, models, strict=True):
                filled[position][number] = drawn = draw(features, generators[number])
                features.put(targets[position], variables[position].features(drawn))

    run(chain, range(m))
    return filled


def _sweeps(targets: Sequence[Target]) -> int:
    """A chain forgets its start more slowly the more is missing. A lone column with holes has no start."""
    if len(targets) < 2:
        return 1
    return 1 + math.ceil(8 * max(len(target.holes) / len(target.values) for target in targets) + 0.5)


def _starts(
    matrix: Floats, ends: Integers, targets: Sequence[Target], m: int, generator: np.random.Generator
) -> Callable[[int], Features]:
    """What gives each chain's first features, from a `matrix` (p, n) that has zeros in the holes.

    A joint draw matters where columns are nearly dependent: redrawn one at a time, those hardly move.
    """
    widths = np.diff(ends)
    joint = 1 + np.flatnonzero(np.repeat(widths <= _WIDEST_AT_THE_START, widths))
    missing = np.zeros(matrix.shape, bool)
    for target in targets:
        missing[target.span, target.holes] = True
    rows, places = np.nonzero(missing[joint].T)
    cells, fills = joint[places] * matrix.shape[1] + rows, np.zeros((m, len(rows)))
    if len(targets) > 1 and len(rows):
        fills = rough_fills(np.where(missing[joint], np.nan, matrix[joint]), m, generator)

    def start(number: int) -> Features:
        started = matrix.copy()
        started.ravel()[cells] = fills[number]
        return Features(started)

    return start
