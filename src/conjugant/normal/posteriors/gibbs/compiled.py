"""The Gibbs sweep. Random numbers are drawn by the caller, so each function here is deterministic.

Matrices are lower triangular, and only the lower triangle of a symmetric one is read by `_cholesky`.
A matrix that is not positive definite gives NaN, which the caller looks for.
"""

import numpy as np

from conjugant.normal.posteriors.gibbs.problem import GibbsPrior, GibbsState, HolePatterns
from conjugant.support.arrays import Floats
from conjugant.support.compiler import compiled


@compiled
def complete(
    holes: HolePatterns, mean: Floats, precision: Floats, normals: Floats, squares: Floats, products: Floats
) -> None:
    """Draw into `products` (p + 1, p + 1) the cross-products of [completed values, 1]."""
    rows, layout, missing = holes.rows, holes.layout, holes.missing
    width = len(mean)
    work = np.zeros((5, width + 1, width + 1))
    pull, cross, inner, lower, vectors = work[0], work[1], work[2], work[3], work[4]
    for i in range(width):
        total = 0.0
        for j in range(width):
            pull[i, j] = precision[i, j]
            total += precision[i, j] * mean[j]
        pull[i, width] = -total

    # Unsigned positions spare every access a test for a negative index.
    one = np.uintp(1)
    row = first = normal = square = np.uintp(0)
    for pattern in range(len(layout)):
        height, count, extra = layout[pattern, 0], layout[pattern, 1], layout[pattern, 2]
        # The Cholesky factor of the missing block of the precision, with its diagonal inverted.
        for i in range(count):
            for j in range(i + one):
                total = pull[missing[first + i], missing[first + j]]
                for k in range(j):
                    total -= lower[i, k] * lower[j, k]
                lower[i, j] = total * lower[j, j] if j < i else 1 / np.sqrt(total)

        for step in range(height + extra):
            if step < height:
                for i in range(count):
                    column, total = missing[first + i], 0.0
                    for k in range(width + 1):
                        total += pull[column, k] * rows[row, k]
                    for k in range(i):
                        total -= lower[i, k] * vectors[0, k]
                    vectors[0, i] = total * lower[i, i]
                    vectors[1, i] = normals[normal + i] - vectors[0, i]
            else:
                # A row of Bartlett's factor stands for the noise in all the rows that the reduction removed.
                for i in range(count):
                    vectors[1, i] = normals[normal + i] if i + height > step else 0.0
                vectors[1, step - height] = np.sqrt(squares[square])
                square += one
            normal += count
            for back in range(count):
                i = count - one - back
                column, value = missing[first + i], vectors[1, i] * lower[i, i]
                vectors[1, i] = value
                for k in range(i):
                    vectors[1, k] -= lower[i, k] * value
                for k in range(i, count):
                    inner[missing[first + k], column] += vectors[1, k] * value
                if step < height:
                    for k in range(width + 1):
                        cross[column, k] += value * rows[row, k]
            if step < height:
                row += one
        first += count

    for i in range(width + 1):
        for j in range(i + 1):
            products[i, j] = products[j, i] = holes.fixed[i, j] + cross[i, j] + cross[j, i] + inner[i, j]


@compiled
def _cholesky(matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(i + 1):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total / matrix[j, j] if j < i else np.sqrt(total)


@compiled
def _divide(above: Floats, below: Floats, result: Floats) -> None:
    """Set `result` to above · below⁻¹, for lower triangles."""
    for i in range(len(above)):
        for j in range(i + 1):
            result[i, j] = above[i, j]
        for j in range(i, -1, -1):
            value = result[i, j] / below[j, j]
            result[i, j] = value
            for k in range(j):
                result[i, k] -= value * below[j, k]


@compiled
def _draw_covariance(state: GibbsState, normals: Floats, squares: Floats, work: Floats) -> None:
    """Draw an inverse Wishart by Bartlett's decomposition, from the scale matrix in `work[0]`."""
    scale, bartlett, whitener, precision = work[0], work[1], work[2], state.precision
    width, used = len(scale), 0
    _cholesky(scale)
    for i in range(width):
        for j in range(i):
            bartlett[i, j] = normals[used + j]
        used += i
        bartlett[i, i] = np.sqrt(squares[i])
    _divide(scale, bartlett, state.factor)
    _divide(bartlett, scale, whitener)
    for i in range(width):
        for j in range(i + 1):
            precision[i, j] = 0.0
        for k in range(i, width):
            value = whitener[k, i]
            for j in range(i + 1):
                precision[i, j] += value * whitener[k, j]
        for j in range(i):
            precision[j, i] = precision[i, j]


@compiled
def _draw_independent_mean(
    rules: GibbsPrior, state: GibbsState, products: Floats, normals: Floats, work: Floats
) -> None:
    """Draw the mean given the covariance: the information forms of the prior and the rows add."""
    lower, mean, precision = work[0], state.mean, state.precision
    width = len(mean)
    for i in range(width):
        shift = 0.0
        for j in range(width):
            lower[i, j] = rules.mean_precision[i, j] + rules.row_count * precision[i, j]
            shift += rules.mean_precision[i, j] * rules.mean[j] + precision[i, j] * products[width, j]
        mean[i] = shift
    _cholesky(lower)
    for i in range(width):
        for k in range(i):
            mean[i] -= lower[i, k] * mean[k]
        mean[i] /= lower[i, i]
    for i in range(width - 1, -1, -1):
        mean[i] = (mean[i] + normals[i]) / lower[i, i]
        for k in range(i):
            mean[k] -= lower[i, k] * mean[i]


@compiled
def sweep(
    holes: HolePatterns,
    rules: GibbsPrior,
    state: GibbsState,
    normals: Floats,
    squares: Floats,
    means: Floats,
    factors: Floats,
) -> None:
    """Make one sweep for each row of `normals` and `squares`, which hold standard normals and chi-squares.

    The sweeps fall into equal runs, one for each row of `means` (n, p) and `factors` (n, p, p), which get the
    last state of the run. The factors are upper triangular.
    """
    mean, factor, count = state.mean, state.factor, rules.row_count
    width, spacing = len(mean), len(normals) // len(means)
    products, work = np.zeros((1, width + 1, width + 1))[0], np.zeros((3, width, width))
    scale, pairs = work[0], width * (width - 1) // 2
    # With the mean integrated out it pulls on the scale less than one that is held fixed.
    pull = count * rules.weight / (rules.weight + count) if rules.conjugate else count
    share = 1 / count if count else 0.0
    for step in range(len(normals)):
        noise, chis = normals[step], squares[step]
        complete(holes, mean, state.precision, noise[width + pairs :], chis[2 * width :], products)
        if not rules.known_covariance:
            centre = rules.mean if rules.conjugate else mean
            for i in range(width):
                average = products[width, i] * share
                gap = pull * (average - centre[i])
                for j in range(i + 1):
                    centred = products[i, j] - average * products[width, j]
                    scale[i, j] = rules.scale[i, j] + centred + gap * (products[width, j] * share - centre[j])
                scale[i, i] += state.ridge[i]
            _draw_covariance(state, noise[width:], chis, work)
        if rules.conjugate:
            weight = rules.weight + count
            for i in range(width):
                total = 0.0
                for j in range(i + 1):
                    total += factor[i, j] * noise[j]
                mean[i] = (
                    rules.weight * rules.mean[i] + products[width, i] + total * np.sqrt(weight)
                ) / weight
        elif not rules.known_mean:
            _draw_independent_mean(rules, state, products, noise, work)
        if rules.least_ridge:
            for i in range(width):
                ridge = chis[width + i] / (state.precision[i, i] + 0.5)
                state.ridge[i] = ridge if ridge > rules.least_ridge else rules.least_ridge
        if (step + 1) % spacing == 0:
            kept = step // spacing
            for i in range(width):
                means[kept, i] = mean[i]
                for j in range(i + 1):
                    factors[kept, j, i] = factor[i, j]
