"""Lay a multilevel problem out in the arrays that the compiled sweep reads."""

from dataclasses import replace
from itertools import permutations

import numpy as np

from conjugant.linalg import diagonal, invert_upper, triangular_factor
from conjugant.regression.posteriors.multilevel.arrays import (
    KNOWN_NOISE,
    NOISE_BY_LEVEL,
    SHARED_NOISE,
    BorderArrays,
    NoiseArrays,
    PairArrays,
    SweepModel,
    TermArrays,
)
from conjugant.regression.posteriors.multilevel.problem import LevelRows, MultilevelProblem
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats, Integers

# Past this many levels, it pays to sum those of equal weight.
_FEWEST_CLASSED_LEVELS = 200
# Squares that are found by subtraction are out by this share of those that one level's effect explains.
_SUBTRACTION_ERROR = 2e-14
# A noise variance below this share of the response's leaves a smooth's prior no weight beside rounding.
_SMOOTH_ERROR = 1e-15
_NOISE_KINDS = {"shared": SHARED_NOISE, "group": NOISE_BY_LEVEL, "known": KNOWN_NOISE}


def working_columns(problem: MultilevelProblem) -> Floats:
    """Return the matrix (p + 1, q + 1) that turns [border, response] into the columns that are sampled.

    The flat directions become orthonormal, and the smooths and the response lose their share of those. That
    changes no posterior. It is done under a guess at the covariance of the rows, so that the sweep's
    cross-products keep their digits however large the spreads are.
    """
    root, flat = problem.root, problem.flat.shape[1]
    if problem.terms:
        last = problem.terms[-1]
        spreads = np.einsum("rkl,k->l", last.rows[:, : last.size] ** 2, last.effects.scales**2)
        root = last.border_root((1 + spreads / problem.noise.guess) ** -0.5)
    directions = np.hstack([problem.flat, *(smooth.directions for smooth in problem.smooths)])
    matrix = np.pad(directions, [(0, 1), (0, 1)])
    matrix[-1, -1] = 1
    factor = _positive(triangular_factor(root @ matrix))[:flat]
    matrix[:, :flat] = matrix[:, :flat] @ invert_upper(factor[:, :flat])
    matrix[:, flat:] -= matrix[:, :flat] @ factor[:, flat:]
    return matrix


def _positive(factor: Floats) -> Floats:
    """Return a triangular factor with no negative diagonal, which is the same however it was found."""
    return factor * np.where(diagonal(factor) < 0, -1.0, 1.0)[:, None]


def in_working_columns(problem: MultilevelProblem, matrix: Floats) -> MultilevelProblem:
    """Return the problem with its rows in the columns that `matrix` makes."""
    return replace(
        problem, root=problem.root @ matrix, terms=[term.combine(matrix) for term in problem.terms]
    )


def pack(problem: MultilevelProblem, keeps_effects: bool) -> SweepModel:
    """Return the arrays of a problem in its working columns. No levels are summed if it `keeps_effects`."""
    terms, noise = problem.terms, problem.noise
    nesting = _nesting(problem)
    turns = _turns(nesting)
    rows = _rooted_rows(problem) if terms and len(turns) == 1 else None
    is_rooted = rows is not None or not terms
    arrays = _term_arrays(problem, nesting, rows, keeps_effects)

    root = terms[-1].within if rows is not None else problem.root
    root = np.vstack(
        [root, np.eye(root.shape[1])[-1] * np.sqrt(least_noise(problem, is_rooted) * noise.counts.sum())]
    )
    edges = np.cumsum([problem.flat.shape[1], *(smooth.directions.shape[1] for smooth in problem.smooths)])
    scales = np.array([smooth.scale for smooth in problem.smooths], float)
    border = BorderArrays(np.ascontiguousarray(root), root.T @ root, edges, scales, 0.0)
    tallies = np.array(np.unique(noise.counts, return_counts=True), float)
    counts = np.array(noise.counts, float)
    noises = NoiseArrays(_NOISE_KINDS[noise.kind], float(counts.sum()), noise.floor, np.inf, counts, tallies)
    pairs = _pair_arrays(problem, arrays, is_rooted)
    return SweepModel(arrays, pairs, border, noises, turns, is_rooted, 0 if rows is None else len(rows))


def least_noise(problem: MultilevelProblem, is_rooted: bool) -> float:
    """Return the noise variance that the sweep's rounding could hide. The squares are raised by that."""
    if not is_rooted:
        rows_a_level = float(problem.noise.counts.sum()) / problem.terms[0].levels
        return _SUBTRACTION_ERROR * problem.noise.variance * rows_a_level
    return _SMOOTH_ERROR * problem.noise.variance if problem.smooths else 0.0


def _nesting(problem: MultilevelProblem) -> Booleans:
    """Return which earlier terms (T, T) each is nested in."""
    nesting = np.zeros((len(problem.terms),) * 2, bool)
    for numbers in problem.pairs:
        nesting[numbers] = problem.is_nested(*numbers)
    return nesting


def _turns(nesting: Booleans) -> Booleans:
    """Return every longest run of terms (n, T) in which each is nested in the next.

    A term that is drawn while one nested in it stands still can hardly move, so each such pair shares a run.
    """
    parents, units = nesting & ~(nesting @ nesting), np.eye(len(nesting), dtype=bool)
    runs: list[list[Booleans]] = []
    for term, unit in enumerate(units):
        runs.append(
            [unit | run for parent in np.flatnonzero(parents[term]) for run in runs[parent]] or [unit]
        )
    turns = [run for term in np.flatnonzero(~nesting.any(axis=0)) for run in runs[term]]
    return np.array(turns) if turns else np.zeros((1, 0), bool)


def _products_above(problem: MultilevelProblem, term: int) -> list[Floats]:
    """Return each level's cross-products (k, k', L) with each earlier term's columns, the latest first.

    They are zero for a term that this one is not nested in.
    """
    blocks = []
    for other in reversed(range(term)):
        pair = problem.pairs[term, other]
        blocks.append(np.zeros((*pair.sums.shape[:2], problem.terms[term].levels)))
        if problem.is_nested(term, other):
            blocks[-1][..., pair.first] = pair.sums
    return blocks


def _rooted_rows(problem: MultilevelProblem) -> Floats | None:
    """Return the last term's rows with all the others' columns, or None if its own do not span those."""
    last, above = problem.terms[-1], _products_above(problem, len(problem.terms) - 1)
    if not above:
        return last.rows
    columns, shares = last.rows[:, : last.size], np.concatenate(above, axis=1)
    for row in range(last.size):
        shares[row] -= np.einsum("rl,rcl->cl", columns[:row, row], shares[:row])
        shares[row] /= np.where(columns[row, row] > 0, columns[row, row], np.inf)
    squares = [np.square(term.rows[:, : term.size]).sum(axis=(0, 2)) for term in problem.terms[-2::-1]]
    if not np.allclose(np.square(shares).sum(axis=(0, 2)), np.concatenate(squares), rtol=1e-12, atol=0):
        return None
    return np.concatenate([columns, shares, last.rows[:, last.size :]], axis=1)


def _term_arrays(
    problem: MultilevelProblem, nesting: Booleans, rows: Floats | None, keeps_effects: bool
) -> TermArrays:
    terms, count = problem.terms, len(problem.terms)
    levels = np.array([term.levels for term in terms], np.intp)
    sizes = np.array([term.size for term in terms], np.intp)
    # The weights of a term that lies above others change with their spreads.
    is_classed = [not (column.any() or keeps_effects) for column in nesting.T]
    classes = [_classes(term) if is_classed[number] else None for number, term in enumerate(terms)]
    if count == 1 and rows is not None and classes[0] is not None:
        rows, codes = _summed(rows, classes[0][0])
        classes[0], levels[0] = (codes, classes[0][1]), len(codes)
    size, width = sizes.max(initial=1), sizes.sum() + problem.root.shape[1]
    advice = "Use fewer features beside a term of so many levels."
    cells = width * int(levels @ sizes)
    limits.enforce(cells, limits.GROUP_CELLS // 4, "The number of effects times that of features", advice)

    height, most = size if rows is None else max(len(rows), size), levels.max(initial=1)
    most_classes = max((sorting[1].shape[1] for sorting in classes if sorting), default=0)
    arrays = TermArrays(
        levels,
        sizes,
        sizes.sum() - sizes.cumsum(),
        products=np.zeros((count, height, width, most)),
        above=np.zeros((count, count, most), np.uint32),
        blocks=np.zeros((count, size, 2), np.intp),
        scales=np.zeros((count, size)),
        classes=np.zeros((count, most), np.uint32),
        class_counts=np.zeros(count, np.intp),
        tallies=np.zeros((count, 2, most_classes)),
    )
    for number, (term, sorting) in enumerate(zip(terms, classes, strict=True)):
        blocks = np.array(term.effects.blocks)
        arrays.blocks[number, : term.size] = np.repeat([blocks.cumsum() - blocks, blocks], blocks, axis=1).T
        arrays.scales[number, : term.size] = term.effects.scales
        for other in np.flatnonzero(nesting[number]).tolist():
            pair = problem.pairs[number, other]
            arrays.above[number, other, pair.first] = pair.second
        if sorting is not None:
            codes, tallies = sorting
            arrays.classes[number, : len(codes)], arrays.class_counts[number] = codes, tallies.shape[1]
            arrays.tallies[number, :, : tallies.shape[1]] = tallies
        if rows is None:
            block, border = np.split(level_products(term), [term.size], axis=1)
            products = np.concatenate([block, *_products_above(problem, number), border], axis=1)
            arrays.products[number, : term.size, arrays.first[number] :, : term.levels] = products
    if rows is not None:
        arrays.products[-1, : len(rows), :, : levels[-1]] = rows
    return arrays


def level_products(term: LevelRows, levels: Integers | slice = slice(None)) -> Floats:
    """Return some levels' cross-products (k, k + p + 1, n) of their working columns with all the columns."""
    rows = term.rows[: term.size, :, levels]
    return np.asarray(np.einsum("rkl,rcl->kcl", rows[:, : term.size], rows))


def _classes(term: LevelRows) -> tuple[Integers, Floats] | None:
    """Return each level's class, and their weights and sizes (2, C), if a scalar term has few weights."""
    if term.size > 1 or term.levels < _FEWEST_CLASSED_LEVELS:
        return None
    roots, sizes = np.unique(term.rows[0, 0], return_counts=True)
    if 4 * len(roots) > term.levels or not roots.all():
        return None
    return np.searchsorted(roots, term.rows[0, 0]), np.array([roots**2, sizes])


def _summed(rows: Floats, codes: Integers) -> tuple[Floats, Integers]:
    """Return fewer levels' rows with the same likelihood, and their classes.

    Levels of equal weight have independent effects of one spread, and so do any rotations of them. One leaves
    all but p + 1 of them with no data, and those count only through the size of their class.
    """
    order = np.argsort(codes.astype(np.min_scalar_type(codes.max())), kind="stable")
    members = np.split(rows[0].take(order, axis=1).T, np.cumsum(np.bincount(codes))[:-1])
    factors = [_positive(triangular_factor(member[:, 1:])) for member in members]
    codes = np.repeat(np.arange(len(members)), list(map(len, factors)))
    roots = np.array([member[0, 0] for member in members])
    return np.column_stack([roots[codes], np.vstack(factors)]).T[None], codes


def _pair_arrays(problem: MultilevelProblem, terms: TermArrays, is_rooted: bool) -> PairArrays:
    count, size = terms.scales.shape
    ordered = [] if is_rooted else list(permutations(range(count), 2))
    entries = sum(len(problem.pair(*numbers).first) for numbers in ordered)
    starts = np.zeros((count, count, terms.products.shape[-1] + 1), np.uint64)
    arrays, done = PairArrays(starts, np.zeros(entries, np.uint32), np.zeros((size, size, entries))), 0
    for term, other in ordered:
        first, second, products = problem.pair(term, other)
        order = np.argsort(first.astype(np.min_scalar_type(terms.levels[term])), kind="stable")
        edges = done + np.cumsum(np.bincount(first + 1, minlength=terms.levels[term] + 1))
        starts[term, other, : len(edges)], span = edges, slice(done, done := int(edges[-1]))
        arrays.partners[span] = second[order]
        arrays.products[: len(products), : products.shape[1], span] = products[..., order]
    return arrays
