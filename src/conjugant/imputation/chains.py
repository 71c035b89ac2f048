"""Chained equations: one chain for each imputation, started from a joint normal of the features."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from conjugant.imputation.categories import Classifier
from conjugant.imputation.features import CompletedFeatures, HoledColumn, feature_matrix
from conjugant.imputation.numbers import draw_numbers
from conjugant.imputation.variables import Category, Variable
from conjugant.normal.posteriors.filling import rough_fills
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads

Result = TypeVar("Result")

# A factor with more features than this is left out of the joint normal, whose cost grows with their cube.
_WIDEST_AT_THE_START = 12
# On fewer cells the chains spend their time in Python, where threads only get in each other's way.
_THREADED_CELLS = 50_000


def draw_holes(
    variables: Sequence[Variable], columns: Sequence[Floats], m: int, generator: np.random.Generator
) -> dict[int, Floats]:
    """m draws (m, holes) of the holes of each of `columns` (n,) that has any, by its position."""
    matrix, spans = feature_matrix(variables, columns)
    targets = {
        position: HoledColumn.of(values, spans[position], np.arange(len(matrix)))
        for position, values in enumerate(columns)
        if np.isnan(values).any()
    }
    # The joint normal's indicators are not levels, so categories go first, the widest before the rest.
    order = sorted(targets, key=lambda at: (not isinstance(variables[at], Category), -variables[at].width))
    start = _starts(matrix, [variable.width for variable in variables], list(targets.values()), m, generator)
    first = start(0)

    def run(work: Callable[[int], Result], tasks: Sequence[int]) -> list[Result]:
        return in_threads(work, tasks) if matrix.size > _THREADED_CELLS else list(map(work, tasks))

    categories = {at: variable for at in order if isinstance(variable := variables[at], Category)}
    fitted = run(lambda at: Classifier(categories[at], targets[at], first), list(categories))
    classifiers, sweeps = dict(zip(categories, fitted, strict=True)), sweeps_to_forget(list(targets.values()))
    filled = {position: np.empty((m, len(target.holes))) for position, target in targets.items()}
    seeds = generator.integers(2**63, size=m)

    def chain(number: int) -> None:
        features, stream = start(number) if number else first, np.random.default_rng(seeds[number])
        for sweep, position in product(range(1, sweeps + 1), order):
            variable, target = variables[position], targets[position]
            if isinstance(variable, Category):
                drawn = classifiers[position].draw(features, stream)
            else:
                drawn = draw_numbers(variable, target, features, stream, is_kept=sweep == sweeps)
            filled[position][number] = drawn
            features.put(target, variable.features(drawn))

    run(chain, range(m))
    return filled


def sweeps_to_forget(targets: Sequence[HoledColumn]) -> int:
    """A chain forgets its start more slowly the more is missing. A lone column with holes has no start."""
    if len(targets) < 2:
        return 1
    return 1 + math.ceil(8 * max(len(target.holes) / len(target.values) for target in targets) + 0.5)


def _starts(
    matrix: Floats,
    widths: Sequence[int],
    targets: Sequence[HoledColumn],
    m: int,
    generator: np.random.Generator,
) -> Callable[[int], CompletedFeatures]:
    """Return what gives each chain's first features, from a `matrix` (p, n) that has zeros in the holes.

    A joint draw matters where columns are nearly dependent: redrawn one at a time, those hardly move.
    """
    joint = 1 + np.flatnonzero(np.repeat(np.array(widths) <= _WIDEST_AT_THE_START, widths))
    holed = matrix.copy()
    for target in targets:
        holed[target.span, target.holes] = np.nan
    holed = holed[joint]
    rows, places = np.divmod(np.flatnonzero(np.isnan(holed).T), max(len(joint), 1))
    cells, fills = joint[places] * matrix.shape[1] + rows, np.zeros((m, len(rows)))
    if len(targets) > 1 and len(rows):
        fills = rough_fills(holed, m, generator)

    def start(number: int) -> CompletedFeatures:
        started = matrix.copy()
        started.ravel()[cells] = fills[number]
        return CompletedFeatures(started)

    return start
