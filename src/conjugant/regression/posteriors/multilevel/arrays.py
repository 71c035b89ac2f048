"""The arrays that the compiled sweep reads and writes.

There are T terms in rising order of their number of levels, so a term comes after any that it is nested in.
Arrays are padded to the most columns, k, and the most levels, G, of any term; padding is never touched. The
levels are the last axis, so that each innermost loop runs over them.

The `width` columns are each term's, from the last to the first, then the p of the border, and the response. A
term uses those from its own onwards.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from conjugant.support.arrays import Booleans, Floats, Integers

SHARED_NOISE, NOISE_BY_LEVEL, KNOWN_NOISE = range(3)
# The bounds on the degrees of freedom of the levels' noise variances.
LEAST_DF, MOST_DF = 3.0, 1000.0


class TermArrays(NamedTuple):
    """For each term (T,): its number of `levels`, its `sizes` in columns, and the place of its `first`.

    `products` (T, height, width, G) are each level's cross-products of its own columns with all of them. In
    a model that `is_rooted`, only the last term has any: triangular rows, `height` of them, that have those
    cross-products. `above` (T, T, G) is the level of another term that a level lies in.

    `blocks` (T, k, 2) are the start and size of the block of columns that each is correlated with, and
    `scales` (T, k) the prior's. A scalar term's levels of equal weight may be sorted into `classes` (T, G),
    and then `tallies` (T, 2, C) hold the weight and the number of levels of each of its `class_counts` (T,).
    """

    levels: Integers
    sizes: Integers
    first: Integers
    products: Floats
    above: NDArray[np.uint32]
    blocks: Integers
    scales: Floats
    classes: NDArray[np.uint32]
    class_counts: Integers
    tallies: Floats


class PairArrays(NamedTuple):
    """The pairs of levels that share rows. Those of term t's level g with term b are the entries from
    `starts[t, b, g]` to the next start, each with b's level in `partners` and the `products` (k, k, entries).
    """

    starts: NDArray[np.uint64]
    partners: NDArray[np.uint32]
    products: Floats


class BorderArrays(NamedTuple):
    """The p columns that all levels share, and the response.

    `root` (r, p + 1) is a square root of their `products`, which leave out whatever a rooted model's rows
    hold. Smooth s has the columns from `edges[s]` to `edges[s + 1]`, and its spread the prior's `scales[s]`.
    The columns before those have the prior `precision`, which is 0 in users' fits.
    """

    root: Floats
    products: Floats
    edges: Integers
    scales: Floats
    precision: float


class NoiseArrays(NamedTuple):
    """The noise's `kind`. Its typical variance has `df` degrees of freedom, from `floor` to `ceiling`.

    With a variance for each level, `counts` (G,) are their rows, and `tallies` (2, C) each distinct count
    with the number of levels that have it. Users' fits have no ceiling.
    """

    kind: int
    df: float
    floor: float
    ceiling: float
    counts: Floats
    tallies: Floats


class SweepModel(NamedTuple):
    """Each of the `turns` (n, T) marks terms that are nested in one another, and so are drawn together.

    A model `is_rooted` if the last term's columns span those of every other, so that its levels' rows say
    all there is. Then nothing is found by subtraction, and a spread may be 1e8 times the noise.
    """

    terms: TermArrays
    pairs: PairArrays
    border: BorderArrays
    noise: NoiseArrays
    turns: Booleans
    is_rooted: bool
    height: int


class State(NamedTuple):
    """A chain's unknowns. The first four are views of `population` (..., cells).

    `coefficients` (p + 1,) end in -1, for the response. `noise` is the typical variance and its degrees of
    freedom. Each of `roots` (T, k, k) times its transpose is the covariance of a term's `effects` (T, k, G).
    `ratios` (G,) are the levels' noise variances over the typical one.
    """

    coefficients: Floats
    noise: Floats
    smooth_sds: Floats
    roots: Floats
    population: Floats
    multipliers: Floats
    effects: Floats
    ratios: Floats

    @classmethod
    def zeros(cls, model: SweepModel) -> Self:
        """Return a state of the model's size."""
        (count, size), levels = model.terms.scales.shape, model.terms.products.shape[-1]
        population = np.zeros(len(model.border.products) + 2 + len(model.border.scales) + count * size**2)
        others = np.zeros((count, size)), np.zeros((count, size, levels)), np.ones(levels)
        coefficients, noise, smooth_sds, roots = population_parts(model, population)
        coefficients[-1] = -1
        return cls(coefficients, noise, smooth_sds, roots, population, *others)


def population_parts(model: SweepModel, population: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return views of the coefficients, the noise, the smooths' sds and the roots in `population`."""
    count, size = model.terms.scales.shape
    noise = len(model.border.products)
    roots = noise + 2 + len(model.border.scales)
    return (
        population[..., :noise],
        population[..., noise : noise + 2],
        population[..., noise + 2 : roots],
        population[..., roots:].reshape(*population.shape[:-1], count, size, size),
    )


class Workspace(NamedTuple):
    """What a sweep works in.

    `rows` and `whitened` are shaped as the terms' products: each level's triangular rows, before and after
    its effects are integrated out. `loadings` (T, k, k, G) are the rows' on standard normal effects, and
    `inverses` (T, k, G) the reciprocals of the pivots. `offsets` (T, T, k, G) are one term's columns times
    another's fitted values. `schur` is what the terms leave of the border's products.
    """

    rows: Floats
    whitened: Floats
    loadings: Floats
    inverses: Floats
    offsets: Floats
    residuals: Floats
    lines: Floats
    evidence: Floats
    schur: Floats
    matrix: Floats
    vector: Floats
    search: Floats

    @classmethod
    def zeros(cls, model: SweepModel) -> Self:
        """Return room for the model's size."""
        count, height, _, levels = shape = model.terms.products.shape
        size, border = model.terms.scales.shape[1], len(model.border.products)
        shapes: list[Any] = [shape, (count, size, size, levels), (count, size, levels)]
        shapes += [(count, count, size, levels), (height, levels), (2 * size, levels), (5, levels)]
        shapes += [(border, border), (max(border, 2 * size + 1),) * 2, max(border, size), 5]
        # A rooted model's last rows never change, and no others are read before they are written.
        rows = np.zeros(shape)
        if model.is_rooted and count:
            rows[-1] = model.terms.products[-1]
        return cls(rows, *map(np.zeros, shapes))
