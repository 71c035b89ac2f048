"""Chained equations: one chain for each imputation, started from a joint normal of the features."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from conjugant.imputation.categories import Classifier
from conjugant.imputation.features import CompletedFeatures, HoledColumn, feature_matrix
from conjugant.imputation.numbers import draw_numbers
from conjugant.imputation.variables import Category, Number, Variable
from conjugant.normal.posteriors.filling import rough_fills
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, one_blas_thread

Task = TypeVar("Task")
Result = TypeVar("Result")

# A factor with more features than this is left out of the joint normal, whose cost grows with their cube.
_WIDEST_AT_THE_START = 12
# On fewer cells the chains spend their time in Python, where threads only get in each other's way.
_THREADED_CELLS = 50_000


# A last digit can change which level is drawn, so no sum may depend on the cores.
@one_blas_thread()
def draw_holes(
    variables: Mapping[str, Variable], columns: Mapping[str, Floats], m: int, generator: np.random.Generator
) -> dict[str, Floats]:
    """Return m draws (m, holes) for each of the `variables` that has holes in `columns` (n,)."""
    if not (holed := [name for name in variables if np.isnan(columns[name]).any()]):
        return {}
    matrix, spans = feature_matrix(variables, columns)
    targets = {name: HoledColumn.of(columns[name], spans[name], np.arange(len(matrix))) for name in holed}
    # The joint normal's indicators are not levels, so categories go first, the widest before the rest.
    order = sorted(holed, key=lambda name: (isinstance(variables[name], Number), -variables[name].width))
    widths = [variable.width for variable in variables.values()]
    start = _starts(matrix, widths, list(targets.values()), m, generator)
    first = start(0)

    def run(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return in_threads(work, tasks) if matrix.size > _THREADED_CELLS else list(map(work, tasks))

    categories = {name: variable for name in order if isinstance(variable := variables[name], Category)}
    fitted = run(lambda name: Classifier(categories[name], targets[name], first), list(categories))
    classifiers, sweeps = dict(zip(categories, fitted, strict=True)), sweeps_to_forget(list(targets.values()))
    filled = {name: np.empty((m, len(target.holes))) for name, target in targets.items()}
    seeds = generator.integers(2**63, size=m)

    def chain(number: int) -> None:
        features, stream = start(number) if number else first, np.random.default_rng(seeds[number])
        for sweep, name in product(range(1, sweeps + 1), order):
            variable, target = variables[name], targets[name]
            if isinstance(variable, Category):
                drawn = classifiers[name].draw(features, stream)
            else:
                drawn = draw_numbers(variable, target, features, stream, is_kept=sweep == sweeps)
            filled[name][number] = drawn
            features.put(target, variable.features(drawn))

    run(chain, range(m))
    return filled


def sweeps_to_forget(targets: Sequence[HoledColumn]) -> int:
    """Return the sweeps in which a chain forgets its start, which grow with the share that is missing.

    A lone column with holes has no start to forget.
    """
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
