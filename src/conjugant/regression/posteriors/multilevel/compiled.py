"""One sweep of the multilevel sampler. docs/multilevel.md states the model and the steps.

A turn integrates out a run of nested terms from the finest up, draws the border, and comes down again,
drawing each term's spreads and effects. Terms that are crossed with those stand still meanwhile.

Work on all of a term's levels goes through the first few functions, which are compiled into vector loops
once.
"""

import math

from numpy.random import Generator

from conjugant.regression.posteriors.multilevel.arrays import (
    LEAST_DF,
    MOST_DF,
    NOISE_BY_LEVEL,
    SHARED_NOISE,
    BorderArrays,
    NoiseArrays,
    PairArrays,
    State,
    SweepModel,
    TermArrays,
    Workspace,
)
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.compiler import compiled, compiled_part

# The lines of `evidence`: each level's estimate of one effect, the precision of that, the centre of its prior
# in units of the multiplier, and the number of levels that it stands for.
_ESTIMATE, _PRECISION, _CENTRE, _TALLY, _SPARE = range(5)
# The places in a slice sampler's `search`.
_POINT, _START, _LOWER, _UPPER, _HEIGHT = range(5)
# In the logarithm of a spread: a few times the width of its posterior where the data say least.
_SLICE_WIDTH = 7.0
# A pivot that is a smaller share of its column's squares is rounding.
_LEAST_PIVOT = 1e-14
_METROPOLIS_STEPS = 4


@compiled_part
def _fill(count: int, target: Floats, value: float) -> None:
    for level in range(count):
        target[level] = value


@compiled_part
def _copy(count: int, target: Floats, source: Floats, factor: float) -> None:
    for level in range(count):
        target[level] = factor * source[level]


@compiled_part
def _add(count: int, target: Floats, source: Floats, factor: float) -> None:
    for level in range(count):
        target[level] += factor * source[level]


@compiled_part
def _multiply(count: int, target: Floats, source: Floats) -> None:
    for level in range(count):
        target[level] *= source[level]


@compiled_part
def _add_product(count: int, target: Floats, left: Floats, right: Floats, factor: float) -> None:
    for level in range(count):
        target[level] += factor * left[level] * right[level]


@compiled_part
def _dot(count: int, left: Floats, right: Floats) -> float:
    total = 0.0
    for level in range(count):
        total += left[level] * right[level]
    return total


@compiled_part
def _fill_normal(count: int, target: Floats, generator: Generator) -> None:
    for level in range(count):
        target[level] = generator.standard_normal()


@compiled_part
def _chi_squared(df: float, generator: Generator) -> float:
    return 2 * generator.standard_gamma(df / 2)


@compiled_part
def _factorise(matrix: Floats, size: int) -> None:
    """Replace a lower triangle by its Cholesky factor."""
    for row in range(size):
        line = matrix[row]
        for column in range(row):
            line[column] = (line[column] - _dot(column, line, matrix[column])) / matrix[column, column]
        line[row] = math.sqrt(max(line[row] - _dot(row, line, line), 1e-16 * abs(line[row])))


@compiled_part
def _substitute(lower: Floats, vector: Floats, size: int) -> None:
    """Solve with the transpose of `lower`, in place."""
    for row in range(size - 1, -1, -1):
        vector[row] /= lower[row, row]
        _add(row, vector, lower[row], -vector[row])


@compiled_part
def _draw_solution(factor: Floats, size: int, sd: float, vector: Floats, generator: Generator) -> None:
    """Draw the coefficients of a regression, from the Cholesky `factor` of its columns and its response."""
    _fill_normal(size, vector, generator)
    for row in range(size):
        vector[row] = factor[size, row] + sd * vector[row]
    _substitute(factor, vector, size)


@compiled_part
def _is_searching(search: Floats, density: float, generator: Generator) -> bool:
    """Take a step of slice sampling, given the log `density` at the search's point, which this moves.

    A search begins with its point at the current value and a height of NaN, and ends at the next value.
    """
    point, share = search[_POINT], generator.random()
    if math.isnan(search[_HEIGHT]):
        search[_START], search[_HEIGHT] = point, density + math.log(generator.random())
        search[_LOWER] = point - _SLICE_WIDTH * generator.random()
        search[_UPPER] = search[_LOWER] + _SLICE_WIDTH
    elif density > search[_HEIGHT]:
        return False
    else:
        search[_LOWER if point < search[_START] else _UPPER] = point
    width = search[_UPPER] - search[_LOWER]
    search[_POINT] = search[_LOWER] + share * width
    # Only rounding or an overflow could end a search so.
    return bool(width > 1e-12 and not math.isnan(search[_HEIGHT]))


@compiled_part
def _half_t(sd: float, scale: float) -> float:
    """Return the log density of a spread's logarithm, under the half-t prior with 2 degrees of freedom."""
    return math.log(sd) - 1.5 * math.log(1 + sd * sd / (2 * scale * scale))


@compiled_part
def _eliminate(count: int, rows: Floats, first: int, size: int, inverses: Floats) -> None:
    """Turn each level's cross-products into the triangular rows that have them, by Cholesky's method."""
    for row in range(size):
        pivots, inverse = rows[row, first + row], inverses[row]
        _copy(count, inverse, pivots, _LEAST_PIVOT)
        for earlier in range(row):
            for column in range(first + row, rows.shape[1]):
                _add_product(
                    count, rows[row, column], rows[earlier, first + row], rows[earlier, column], -1.0
                )
        for level in range(count):
            inverse[level] = 1 / math.sqrt(pivots[level]) if pivots[level] > abs(inverse[level]) else 0.0
        for column in range(first + row, rows.shape[1]):
            _multiply(count, rows[row, column], inverse)


@compiled_part
def _whiten(
    count: int, rows: Floats, first: int, size: int, ratios: Floats, loadings: Floats, whitened: Floats
) -> None:
    """Write the covariance of each level's rows in place of its own columns, and copy the other columns."""
    for row in range(size):
        for other in range(row, size):
            _copy(count, whitened[row, first + other], ratios, 1.0 if other == row else 0.0)
            for column in range(size):
                _add_product(
                    count, whitened[row, first + other], loadings[row, column], loadings[other, column], 1.0
                )
        for column in range(first + size, rows.shape[1]):
            _copy(count, whitened[row, column], rows[row, column], 1.0)


@compiled_part
def _pass_up(
    terms: TermArrays, turn: Booleans, term: int, line: Floats, sign: float, rows: Floats, schur: Floats
) -> None:
    """Add the cross-products of one row of each level to those of the levels above it and the border."""
    count, border = terms.levels[term], len(line) - len(schur)
    for parent in range(term):
        above = terms.above[term, parent]
        for row in range(terms.sizes[parent] if turn[parent] else 0):
            left = line[terms.first[parent] + row]
            for column in range(terms.first[parent] + row, len(line)):
                target, right = rows[parent, row, column], line[column]
                for level in range(count):
                    target[above[level]] += sign * left[level] * right[level]
    for row in range(len(schur)):
        for column in range(min(row + 1, len(schur) - 1)):
            schur[row, column] += sign * _dot(count, line[border + row], line[border + column])


@compiled_part
def _begin_turn(model: SweepModel, turn: Booleans, effects: Floats, work: Workspace) -> None:
    """Lay out the cross-products of a turn's terms and the border, less the other terms' fitted values."""
    terms, schur, width = model.terms, work.schur, work.rows.shape[2]
    for row in range(len(schur)):
        _copy(row + 1, schur[row], model.border.products[row], 1.0)
    for term in range(len(turn) - 1 if model.is_rooted else len(turn)):
        count = terms.levels[term]
        for row in range(terms.sizes[term]):
            products, rows = terms.products[term, row], work.rows[term, row]
            if turn[term]:
                for column in range(terms.first[term] + row, width):
                    _copy(count, rows[column], products[column], 1.0)
                for other in range(len(turn)):
                    if not turn[other]:
                        _add(count, rows[width - 1], work.offsets[term, other, row], -1.0)
            else:
                for column in range(len(schur) - 1):
                    shared = products[width - len(schur) + column]
                    schur[-1, column] -= _dot(count, shared, effects[term, row])


@compiled_part
def _integrate_out(model: SweepModel, turn: Booleans, term: int, state: State, work: Workspace) -> None:
    """Pass up what a term's rows say of the terms above it and the border, whatever its own effects are."""
    terms, rows, whitened, loadings = model.terms, work.rows[term], work.whitened[term], work.loadings[term]
    count = terms.levels[term]
    first = terms.first[term]
    size = terms.sizes[term]
    noise_sd = state.noise[0] ** 0.5
    has_rows = model.is_rooted and term == len(turn) - 1
    if not has_rows:
        _eliminate(count, rows, first, size, work.inverses[term])
    for row in range(size):
        for column in range(size):
            _fill(count, loadings[row, column], 0.0)
            for inner in range(row, size):
                share = state.roots[term, inner, column] / noise_sd
                _add(count, loadings[row, column], rows[row, first + inner], share)
    _whiten(count, rows, first, size, state.ratios, loadings, whitened)
    _eliminate(count, whitened, first, size, work.inverses[term])
    for row in range(model.height if has_rows else size):
        # Rows past a level's own columns are kept apart only where its noise is its own.
        for column in range(first + size, rows.shape[1] if row >= size else 0):
            for level in range(count):
                whitened[row, column, level] = rows[row, column, level] / math.sqrt(state.ratios[level])
        _pass_up(terms, turn, term, whitened[row], 1.0, work.rows, work.schur)
        if not has_rows:
            _pass_up(terms, turn, term, rows[row], -1.0, work.rows, work.schur)


@compiled_part
def _draw_smooth(
    start: int, size: int, scale: float, sd: float, state: State, work: Workspace, generator: Generator
) -> float:
    """Draw and return a smooth's spread, with its coefficients integrated out; and then draw those."""
    schur, matrix, search, values = work.schur, work.matrix, work.search, state.coefficients
    _fill(size, values[start:], 0.0)
    for row in range(size):
        work.vector[row] = -_dot(start, schur[start + row], values)
        for later in range(start + size, len(schur)):
            work.vector[row] -= schur[later, start + row] * values[later]
    search[_POINT], search[_HEIGHT], is_searching = math.log(sd), math.nan, True
    while is_searching:
        sd = math.exp(search[_POINT])
        for row in range(size):
            _copy(row + 1, matrix[row], schur[start + row, start:], 1.0)
            matrix[row, row] += state.noise[0] / (sd * sd)
        _copy(size, matrix[size], work.vector, 1.0)
        _factorise(matrix, size + 1)
        density = _half_t(sd, scale) + _dot(size, matrix[size], matrix[size]) / (2 * state.noise[0])
        for row in range(size):
            density -= math.log(sd * matrix[row, row])
        is_searching = _is_searching(search, density, generator)
    _draw_solution(matrix, size, state.noise[0] ** 0.5, values[start:], generator)
    return sd


@compiled_part
def _draw_border(border: BorderArrays, state: State, work: Workspace, generator: Generator) -> None:
    """Draw each smooth's spread, and then all the border's coefficients together."""
    schur, edges, sds, variance = work.schur, border.edges, state.smooth_sds, state.noise[0]
    for smooth in range(len(sds)):
        size = edges[smooth + 1] - edges[smooth]
        sds[smooth] = _draw_smooth(
            edges[smooth], size, border.scales[smooth], sds[smooth], state, work, generator
        )
    for column in range(edges[0]):
        schur[column, column] += variance * border.precision
    for smooth in range(len(sds)):
        for column in range(edges[smooth], edges[smooth + 1]):
            schur[column, column] += variance / (sds[smooth] * sds[smooth])
    _factorise(schur, len(schur))
    _draw_solution(schur, len(schur) - 1, variance**0.5, state.coefficients, generator)


@compiled_part
def _find_residuals(
    terms: TermArrays, turn: Booleans, term: int, line: Floats, state: State, residuals: Floats
) -> None:
    """Find what the border and the terms above leave of the response, in one row of each level."""
    count, values = terms.levels[term], state.coefficients
    _fill(count, residuals, 0.0)
    for column in range(len(values)):
        _add(count, residuals, line[len(line) - len(values) + column], -values[column])
    for parent in range(term):
        above = terms.above[term, parent]
        for row in range(terms.sizes[parent] if turn[parent] else 0):
            effects, shares = state.effects[parent, row], line[terms.first[parent] + row]
            for level in range(count):
                residuals[level] -= shares[level] * effects[above[level]]


@compiled_part
def _draw_effects(
    count: int, first: int, size: int, term: int, state: State, work: Workspace, generator: Generator
) -> None:
    """Draw all of a level's effects together, and take their share of its rows from the residuals.

    By Matheron's rule, a draw from the prior is moved by what the rows leave unexplained.
    """
    loadings, factor, inverses = work.loadings[term], work.whitened[term], work.inverses[term]
    normals, misfits, effects = work.lines[:size], work.lines[size:], state.effects[term]
    for row in range(size):
        _fill_normal(count, normals[row], generator)
    for row in range(size):
        misfit = misfits[row]
        _fill_normal(count, misfit, generator)
        for level in range(count):
            misfit[level] *= math.sqrt(state.ratios[level])
        _add(count, misfit, work.residuals[row], state.noise[0] ** -0.5)
        for column in range(size):
            _add_product(count, misfit, loadings[row, column], normals[column], -1.0)
        for earlier in range(row):
            _add_product(count, misfit, factor[earlier, first + row], misfits[earlier], -1.0)
        _multiply(count, misfit, inverses[row])
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, size):
            _add_product(count, misfits[row], factor[row, first + later], misfits[later], -1.0)
        _multiply(count, misfits[row], inverses[row])
        for column in range(size):
            _add_product(count, normals[column], loadings[row, column], misfits[row], 1.0)
    for row in range(size):
        _fill(count, effects[row], 0.0)
        for column in range(size):
            _add(count, effects[row], normals[column], state.roots[term, row, column])
        for earlier in range(row + 1):
            _add_product(
                count, work.residuals[earlier], work.rows[term, earlier, first + row], effects[row], -1.0
            )


@compiled_part
def _log_likelihood(count: int, evidence: Floats, multiplier: float, sd: float, is_tallied: bool) -> float:
    """Return the estimates' log likelihood, if the effects have this `sd` about `multiplier` x centre."""
    total, product, precisions = 0.0, 1.0, evidence[_PRECISION]
    for level in range(count):
        gap = evidence[_ESTIMATE, level] - multiplier * evidence[_CENTRE, level]
        total += gap * gap * precisions[level] / (1 + sd * sd * precisions[level])
    for level in range(count):
        product *= 1 + sd * sd * precisions[level]
        # One logarithm serves many levels.
        if is_tallied or product > 1e200:
            total, product = total + math.log(product) * (evidence[_TALLY, level] if is_tallied else 1.0), 1.0
    return -(total + math.log(product)) / 2


@compiled_part
def _draw_sd(
    count: int,
    evidence: Floats,
    sd: float,
    scale: float,
    is_tallied: bool,
    search: Floats,
    generator: Generator,
) -> float:
    """Draw the spread of an effect that is correlated with no other, with the effects integrated out."""
    search[_POINT], search[_HEIGHT], is_searching = math.log(sd), math.nan, True
    while is_searching:
        sd = math.exp(search[_POINT])
        density = _log_likelihood(count, evidence, 0.0, sd, is_tallied) + _half_t(sd, scale)
        is_searching = _is_searching(search, density, generator)
    return sd


@compiled_part
def _scatter_factor(count: int, lines: Floats, size: int, ridge: float, matrix: Floats) -> None:
    """Find the Cholesky factor of `ridge` x I plus the cross-products of the first `lines`."""
    for row in range(size):
        for column in range(row + 1):
            matrix[row, column] = _dot(count, lines[row], lines[column])
        matrix[row, row] += ridge
    _factorise(matrix, size)


@compiled_part
def _draw_dependence(
    count: int,
    effects: Floats,
    multipliers: Floats,
    at: int,
    scale: float,
    work: Workspace,
    generator: Generator,
) -> float:
    """Draw one effect's slopes on the rest of its block, its residual sd and its multiplier. Return its sd.

    Its values are integrated out: held fixed, they would pin a small spread and its correlations.
    """
    lines, matrix, slopes, search, evidence = work.lines, work.matrix, work.vector, work.search, work.evidence
    size, multiplier, weights = len(multipliers), multipliers[at], work.evidence[_SPARE]
    for place in range(size):
        row = (at + 1 + place) % size
        _copy(count, lines[place], effects[row], 1 / multipliers[row])
    _scatter_factor(count, lines, size, 2.0, matrix)
    residual_sd = matrix[size - 1, size - 1] / math.sqrt(_chi_squared(size + 1.0 + count, generator))

    for level in range(count):
        weights[level] = 1 / math.sqrt(residual_sd**2 + 1 / (multiplier**2 * evidence[_PRECISION, level]))
    _copy(count, lines[size - 1], evidence[_ESTIMATE], 1 / multiplier)
    for place in range(size):
        _multiply(count, lines[place], weights)
    _scatter_factor(count, lines, size, 2 / residual_sd**2, matrix)
    _draw_solution(matrix, size - 1, 1.0, slopes, generator)
    for place in range(size - 1):
        row = (at + 1 + place) % size
        _add(count, evidence[_CENTRE], effects[row], slopes[place] / multipliers[row])

    squares = 1 + _dot(size - 1, slopes, slopes)
    for moves_multiplier in (False, True):
        search[_POINT] = math.log(multiplier if moves_multiplier else residual_sd)
        search[_HEIGHT], is_searching = math.nan, True
        while is_searching:
            if moves_multiplier:
                multiplier = math.exp(search[_POINT])
                density = search[_POINT] - (multiplier / scale) ** 2 / 2
            else:
                residual_sd = math.exp(search[_POINT])
                density = -2 * size * search[_POINT] - squares / residual_sd**2
            density += _log_likelihood(count, evidence, multiplier, multiplier * residual_sd, False)
            is_searching = _is_searching(search, density, generator)
    multipliers[at] = multiplier
    for level in range(count):
        evidence[_CENTRE, level] *= multiplier
    return float(multiplier * residual_sd)


@compiled_part
def _draw_covariance(
    count: int,
    start: int,
    size: int,
    term: int,
    scales: Floats,
    state: State,
    work: Workspace,
    generator: Generator,
) -> None:
    """Draw a block's covariance given its effects, and then its multipliers given that."""
    scatter, bartlett, vector, root = work.matrix, work.matrix[size:], work.vector, state.roots[term]
    multipliers = state.multipliers[term, start:]
    for row in range(size):
        _copy(count, work.lines[row], state.effects[term, start + row], 1 / multipliers[row])
        _fill_normal(row, bartlett[row], generator)
        bartlett[row, row] = math.sqrt(_chi_squared(size + 1.0 + count - row, generator))
    _scatter_factor(count, work.lines, size, 2.0, scatter)
    # With scatter = CCᵀ, the unscaled covariance has the root C B⁻ᵀ, and its inverse the root C⁻ᵀ B.
    precisions = bartlett[size]
    _fill(size, precisions, 0.0)
    for at in range(size):
        for row in range(size):
            vector[row] = bartlett[row, at] if row >= at else 0.0
        _substitute(scatter, vector, size)
        _add_product(size, precisions, vector, vector, 1.0)
        line = root[start + at, start:]
        for row in range(size):
            rest = scatter[at, row] * multipliers[at] if row <= at else 0.0
            line[row] = (rest - _dot(row, bartlett[row], line)) / bartlett[row, row]
    for row in range(size):
        rate = 2 * precisions[row] / multipliers[row] ** 2 + 1 / scales[start + row] ** 2
        multipliers[row] = math.sqrt(_chi_squared(size + 2.0, generator) / rate)


@compiled_part
def _draw_by_class(
    terms: TermArrays, term: int, state: State, work: Workspace, generator: Generator
) -> float:
    """Draw a scalar term's spread from its classes of levels of equal weight.

    Return a draw of what its effects would leave of their rows' squares, without drawing them.
    """
    evidence = work.evidence
    residuals = work.residuals[0]
    classes = terms.classes[term]
    variance = state.noise[0]
    count, weights, tallies = terms.class_counts[term], terms.tallies[term, 0], terms.tallies[term, 1]
    squares = evidence[_SPARE]
    _fill(count, squares, 0.0)
    for level in range(terms.levels[term]):
        squares[classes[level]] += residuals[level] * residuals[level]
    for at in range(count):
        evidence[_ESTIMATE, at] = math.sqrt(squares[at] / weights[at])
        evidence[_PRECISION, at] = weights[at] / variance
        evidence[_CENTRE, at], evidence[_TALLY, at] = 0.0, tallies[at]
    sd = _draw_sd(
        count, evidence, state.roots[term, 0, 0], terms.scales[term, 0], True, work.search, generator
    )
    state.roots[term, 0, 0], total = sd, 0.0
    _fill_normal(count, evidence[_CENTRE], generator)
    for at in range(count):
        left = 1 / (1 + sd * sd * evidence[_PRECISION, at])
        spread = weights[at] * sd * sd * left
        total += (left * math.sqrt(squares[at]) + math.sqrt(spread) * evidence[_CENTRE, at]) ** 2
        total += spread * _chi_squared(tallies[at] - 1, generator)
    return total


@compiled_part
def _draw_term(
    model: SweepModel, turn: Booleans, term: int, state: State, work: Workspace, generator: Generator
) -> float:
    """Draw a term's spreads and effects, given the terms above it. Return its rows' residual squares."""
    terms, rows, residuals, evidence = model.terms, work.rows[term], work.residuals, work.evidence
    count = terms.levels[term]
    first = terms.first[term]
    size = terms.sizes[term]
    effects = state.effects[term]
    has_rows = model.is_rooted and term == len(turn) - 1
    height = model.height if has_rows else size
    for row in range(height):
        _find_residuals(terms, turn, term, rows[row], state, residuals[row])
    if terms.class_counts[term]:
        total = _draw_by_class(terms, term, state, work, generator)
        if has_rows:
            return total
    if size > 1:
        _draw_effects(count, first, size, term, state, work, generator)
    else:
        _fill(count, effects[0], 0.0)

    for at in range(size):
        estimates = evidence[_ESTIMATE]
        precisions = evidence[_PRECISION]
        centres = evidence[_CENTRE]
        changes = evidence[_SPARE]
        _fill(count, estimates, 0.0)
        _fill(count, precisions, 1e-100)
        _fill(count, centres, 0.0)
        for row in range(at + 1):
            _add_product(count, estimates, rows[row, first + at], residuals[row], 1.0)
            _add_product(count, precisions, rows[row, first + at], rows[row, first + at], 1.0)
        values, variance = effects[at], state.noise[0]
        for level in range(count):
            estimates[level] = values[level] + estimates[level] / precisions[level]
            precisions[level] /= variance * state.ratios[level]

        start, length, scale = terms.blocks[term, at, 0], terms.blocks[term, at, 1], terms.scales[term, at]
        sd = state.roots[term, at, at]
        if length > 1:
            multipliers = state.multipliers[term, start : start + length]
            sd = _draw_dependence(count, effects[start:], multipliers, at - start, scale, work, generator)
        elif not terms.class_counts[term]:
            sd = _draw_sd(count, evidence, sd, scale, False, work.search, generator)
            state.roots[term, at, at] = sd

        _fill_normal(count, changes, generator)
        for level in range(count):
            spread = 1 / (precisions[level] + 1 / (sd * sd))
            mean = centres[level] + spread * precisions[level] * (estimates[level] - centres[level])
            changes[level] = mean + math.sqrt(spread) * changes[level] - values[level]
        _add(count, values, changes, 1.0)
        for row in range(at + 1):
            _add_product(count, residuals[row], rows[row, first + at], changes, -1.0)
        if length > 1 and at == start + length - 1:
            _draw_covariance(count, start, length, term, terms.scales[term], state, work, generator)

    total = 0.0
    for row in range(height):
        total += _dot(count, residuals[row], residuals[row])
    return total


@compiled_part
def _find_offsets(
    levels: Integers, sizes: Integers, pairs: PairArrays, other: int, effects: Floats, offsets: Floats
) -> None:
    """Multiply the `other` term's fitted values by the columns of each of the rest."""
    partners = pairs.partners
    for term in range(len(levels)):
        starts = pairs.starts[term, other]
        for row in range(sizes[term] if term != other else 0):
            target = offsets[term, other, row]
            _fill(levels[term], target, 0.0)
            for column in range(sizes[other]):
                products, values = pairs.products[row, column], effects[column]
                for level in range(levels[term]):
                    total = 0.0
                    for entry in range(starts[level], starts[level + 1]):
                        total += products[entry] * values[partners[entry]]
                    target[level] += total


@compiled_part
def _explained_squares(terms: TermArrays, state: State, work: Workspace) -> float:
    """Return how much the terms' fitted values take from the squares that the border leaves."""
    total, line, values = 0.0, work.lines[0], state.coefficients
    for term in range(len(terms.levels)):
        count, effects = terms.levels[term], state.effects[term]
        for row in range(terms.sizes[term]):
            products = terms.products[term, row]
            _fill(count, line, 0.0)
            for column in range(len(values)):
                _add(count, line, products[len(products) - len(values) + column], 2 * values[column])
            for column in range(terms.sizes[term]):
                _add_product(count, line, products[terms.first[term] + column], effects[column], 1.0)
            for other in range(term):
                _add(count, line, work.offsets[term, other, row], 2.0)
            total -= _dot(count, line, effects[row])
    return total


@compiled_part
def _draw_noise_by_level(
    noise: NoiseArrays, height: int, state: State, work: Workspace, generator: Generator
) -> None:
    """Draw the typical variance and its degrees of freedom by Metropolis steps, and then each level's."""
    count, squares, moves, current = len(noise.counts), state.ratios, work.search, -math.inf
    _fill(count, squares, 0.0)
    for row in range(height):
        _add_product(count, squares, work.residuals[row], work.residuals[row], 1.0)
    for step in range(_METROPOLIS_STEPS + 1):
        # Neither length of step depends on the value that it moves.
        _fill_normal(len(moves), moves, generator)
        move = moves[0] * math.exp(0.7 * moves[1]) if step else 0.0
        typical, df, information, proposed = state.noise[0], state.noise[1], 0.0, 0.0
        if step % 2:
            for at in range(noise.tallies.shape[1]):
                rows = noise.tallies[0, at]
                information += noise.tallies[1, at] * rows * df / (df + rows + 2) / 2
            typical *= math.exp(2 * move / math.sqrt(information))
        else:
            df *= math.exp(move * (2.0 if step == 2 else 4 / math.sqrt(count)))
        if not (noise.floor <= typical < noise.ceiling and LEAST_DF < df < MOST_DF):
            continue
        for at in range(noise.tallies.shape[1]):
            half = noise.tallies[0, at] / 2
            shape = math.lgamma(df / 2 + half) - math.lgamma(df / 2) - half * math.log(df * typical)
            proposed += noise.tallies[1, at] * shape
        for level in range(count):
            proposed -= (df + noise.counts[level]) * math.log(1 + squares[level] / (typical * df)) / 2
        if math.log(generator.random()) < proposed - current:
            state.noise[0], state.noise[1], current = typical, df, proposed
    for level in range(count):
        total = state.noise[1] + squares[level] / state.noise[0]
        state.ratios[level] = total / _chi_squared(state.noise[1] + noise.counts[level], generator)


@compiled
def sweep(
    model: SweepModel,
    state: State,
    work: Workspace,
    generator: Generator,
    spacing: int,
    kept: int,
    draws: Floats,
) -> None:
    """Fill each row of `draws` after `spacing` more sweeps.

    It takes the population, the effects of the first `kept` terms, and the levels' noise ratios if they fit.
    """
    terms, noise = model.terms, model.noise
    for step in range(len(draws) * spacing):
        squares = 0.0
        for number in range(len(model.turns)):
            turn = model.turns[number]
            _begin_turn(model, turn, state.effects, work)
            for term in range(len(turn) - 1, -1, -1):
                if turn[term]:
                    _integrate_out(model, turn, term, state, work)
            _draw_border(model.border, state, work, generator)
            for term in range(len(turn)):
                if turn[term]:
                    squares = _draw_term(model, turn, term, state, work, generator)
                    if not model.is_rooted:
                        _find_offsets(
                            terms.levels, terms.sizes, model.pairs, term, state.effects[term], work.offsets
                        )

        if noise.kind == NOISE_BY_LEVEL:
            _draw_noise_by_level(noise, model.height, state, work, generator)
        elif noise.kind == SHARED_NOISE:
            if not model.is_rooted:
                squares = -_explained_squares(terms, state, work)
            for row in range(len(model.border.root)):
                squares += _dot(len(state.coefficients), model.border.root[row], state.coefficients) ** 2
            variance = squares / _chi_squared(noise.df, generator)
            if noise.floor < variance < noise.ceiling:
                state.noise[0] = variance

        if step % spacing == spacing - 1:
            draw, done = draws[step // spacing], len(state.population)
            _copy(done, draw, state.population, 1.0)
            for term in range(kept):
                for row in range(terms.sizes[term]):
                    _copy(terms.levels[term], draw[done:], state.effects[term, row], 1.0)
                    done += terms.levels[term]
            _copy(len(draw) - done, draw[done:], state.ratios, 1.0)
