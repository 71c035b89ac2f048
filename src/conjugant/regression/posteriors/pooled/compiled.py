"""One sweep of the hierarchical model's sampler. docs/groups.md states the model and the steps.

The groups are the last axis of every array, so that each innermost loop runs over them, in vectors.
Nothing here makes an array or a view of one, which would take longer both to compile and to run.
"""

import math

from numpy.random import Generator

from conjugant.regression.posteriors.pooled.hierarchy import LEAST_DF, MOST_DF, State, SweepInputs, Workspace
from conjugant.support.arrays import Floats
from conjugant.support.compiler import compiled, compiled_part

_METROPOLIS_STEPS = 4


@compiled_part
def _factorise(matrix: Floats, lines: Floats, size: int, depth: int, ridge: float) -> None:
    """The lower Cholesky factor of `ridge` · I plus the cross-products of `lines[:size, :depth]`."""
    for row in range(size):
        for column in range(row + 1):
            rest = 0.0
            for line in range(depth):
                for group in range(lines.shape[2]):
                    rest += lines[row, line, group] * lines[column, line, group]
            for earlier in range(column):
                rest -= matrix[row, earlier] * matrix[column, earlier]
            matrix[row, column] = (
                math.sqrt(ridge + rest * (rest > 0)) if row == column else rest / matrix[column, column]
            )


@compiled_part
def _substitute(lower: Floats, vector: Floats, size: int) -> None:
    """Solve with the transpose of `lower`, in place."""
    for row in range(size - 1, -1, -1):
        for later in range(row + 1, size):
            vector[row] -= lower[later, row] * vector[later]
        vector[row] /= lower[row, row]


@compiled_part
def _condition(roots: Floats, root: Floats, variances: Floats, loadings: Floats, factors: Floats) -> None:
    """Only a group's first k rows involve its deviations. Find their `loadings` on k standard normals, and
    the lower Cholesky `factors` of their covariance, with the reciprocals of the diagonal."""
    varying, _, groups = factors.shape
    for row in range(varying):
        for column in range(varying):
            for group in range(groups):
                loadings[row, column, group] = factors[row, column, group] = 0.0
            for inner in range(row, varying):
                for group in range(groups):
                    loadings[row, column, group] += roots[row, inner, group] * root[inner, column]
        for other in range(row + 1):
            for column in range(varying):
                for group in range(groups):
                    factors[row, other, group] += (
                        loadings[row, column, group] * loadings[other, column, group]
                    )
            for earlier in range(other):
                for group in range(groups):
                    factors[row, other, group] -= (
                        factors[row, earlier, group] * factors[other, earlier, group]
                    )
            for group in range(groups if other < row else 0):
                factors[row, other, group] *= factors[other, other, group]
        for group in range(groups):
            rest = factors[row, row, group]
            factors[row, row, group] = 1 / math.sqrt(variances[group] + rest * (rest > 0))


@compiled_part
def _whiten(roots: Floats, variances: Floats, factors: Floats, lines: Floats) -> None:
    """Each column of the groups' rows, with the deviations integrated out and noise of variance 1."""
    for column in range(len(roots)):
        for row in range(len(roots) - 1):
            for group in range(len(variances)):
                lines[column, row, group] = roots[row, column, group]
            if row < len(factors):
                for earlier in range(row):
                    for group in range(len(variances)):
                        lines[column, row, group] -= (
                            factors[row, earlier, group] * lines[column, earlier, group]
                        )
                for group in range(len(variances)):
                    lines[column, row, group] *= factors[row, row, group]
            else:
                for group in range(len(variances)):
                    lines[column, row, group] /= math.sqrt(variances[group])


@compiled_part
def _subtract(residuals: Floats, roots: Floats, column: int, changes: Floats, which: int) -> None:
    """Take a column of the groups' rows, times `changes[which]`, from their residuals."""
    for row in range(column + 1):
        for group in range(roots.shape[2]):
            residuals[row, group] -= roots[row, column, group] * changes[which, group]


@compiled_part
def _draw_deviations(roots: Floats, state: State, room: Workspace, generator: Generator) -> None:
    """By Matheron's rule: draw from the prior, and move by what the rows then leave unexplained."""
    loadings, factors, residuals = room.loadings, room.factors, room.residuals
    normals, misfit, deviations = room.first, room.second, state.deviations
    varying, groups = deviations.shape
    for row in range(len(roots)):
        for group in range(groups):
            residuals[row, group] = roots[row, -1, group]
        for column in range(row, len(state.mean)):
            for group in range(groups):
                residuals[row, group] -= roots[row, column, group] * state.mean[column]
    for row in range(varying):
        for group in range(groups):
            normals[row, group], deviations[row, group] = generator.standard_normal(), 0.0
            noise = generator.standard_normal() * math.sqrt(state.variances[group])
            misfit[row, group] = residuals[row, group] + noise
    for row in range(varying):
        for column in range(varying):
            for group in range(groups):
                misfit[row, group] -= loadings[row, column, group] * normals[column, group]
        for earlier in range(row):
            for group in range(groups):
                misfit[row, group] -= factors[row, earlier, group] * misfit[earlier, group]
        for group in range(groups):
            misfit[row, group] *= factors[row, row, group]
    for row in range(varying - 1, -1, -1):
        for later in range(row + 1, varying):
            for group in range(groups):
                misfit[row, group] -= factors[later, row, group] * misfit[later, group]
        for group in range(groups):
            misfit[row, group] *= factors[row, row, group]
        for column in range(varying):
            for group in range(groups):
                normals[column, group] += loadings[row, column, group] * misfit[row, group]
    for row in range(varying):
        for column in range(varying):
            for group in range(groups):
                deviations[row, group] += state.root[row, column] * normals[column, group]
        _subtract(residuals, roots, row, deviations, row)


@compiled_part
def _unscale(deviations: Floats, multipliers: Floats, last: int, matrix: Floats, lines: Floats) -> None:
    """The deviations over their multipliers, turned round to end with `last`, and their scatter's factor."""
    for place in range(len(deviations)):
        row = (last + 1 + place) % len(deviations)
        inverse = 1 / multipliers[row]
        for group in range(deviations.shape[1]):
            lines[place, 0, group] = deviations[row, group] * inverse
    _factorise(matrix, lines, len(deviations), 1, 2.0)


@compiled_part
def _draw_multiplier(seen: Floats, start: float, own: float, scale: float, generator: Generator) -> float:
    """By slice sampling. Each group has an estimate `seen[0]` of precision `seen[1]`, and a
    prior whose mean is the multiplier times `seen[2]`, and whose sd is the multiplier times `own`."""
    lower, multiplier, height = start - 2 * scale * generator.random(), start, math.nan
    lower, upper = lower * (lower > 0), lower + 2 * scale
    # Only rounding could make the slice this narrow.
    while upper - lower > 1e-12 * start:
        variance, total, product = multiplier * multiplier * own * own, 0.0, 1.0
        for group in range(seen.shape[1]):
            gap = seen[0, group] - multiplier * seen[2, group]
            total += gap * gap * seen[1, group] / (1 + variance * seen[1, group])
        # One logarithm serves many groups.
        for group in range(seen.shape[1]):
            product *= 1 + variance * seen[1, group]
            if product > 1e200:
                total, product = total + math.log(product), 1.0
        density = -(total + math.log(product) + multiplier * multiplier / (scale * scale)) / 2
        if multiplier == start:
            height = density + math.log(generator.random())
        elif density > height:
            return multiplier
        else:
            lower, upper = (multiplier, upper) if multiplier < start else (lower, multiplier)
        multiplier = lower + (upper - lower) * generator.random()
    return start


@compiled_part
def _draw_spread(
    roots: Floats, scale: float, state: State, room: Workspace, at: int, generator: Generator
) -> None:
    """One coefficient's `slopes` on the others, its `own` sd and its multiplier, with its deviations
    integrated out; and then those. Held fixed, they would pin a small spread and its correlations."""
    matrix, lines, seen, slopes, deviations = (
        room.matrix,
        room.lines,
        room.first,
        room.vector,
        state.deviations,
    )
    varying, groups = deviations.shape
    multiplier, others = state.multipliers[at], varying - 1
    _unscale(deviations, state.multipliers, at, matrix, lines)
    own = matrix[others, others] / math.sqrt(2 * generator.standard_gamma((varying + 1 + groups) / 2))
    for group in range(groups):
        seen[0, group], seen[1, group], seen[2, group] = 0.0, 1e-100, 0.0
    for row in range(at + 1):
        for group in range(groups):
            seen[0, group] += roots[row, at, group] * room.residuals[row, group]
            seen[1, group] += roots[row, at, group] * roots[row, at, group]
    for group in range(groups):
        seen[0, group] = deviations[at, group] + seen[0, group] / seen[1, group]
        seen[1, group] /= state.variances[group]
        seen[3, group] = 1 / math.sqrt(own * own + 1 / (multiplier * multiplier * seen[1, group]))
        lines[others, 0, group] = seen[0, group] / multiplier
    for row in range(varying):
        for group in range(groups):
            lines[row, 0, group] *= seen[3, group]
    _factorise(matrix, lines, varying, 1, 2 / (own * own))
    for row in range(others):
        slopes[row] = matrix[others, row] + generator.standard_normal()
    _substitute(matrix, slopes, others)
    for place in range(others):
        row = (at + 1 + place) % varying
        slope = slopes[place] / state.multipliers[row]
        for group in range(groups):
            seen[2, group] += slope * deviations[row, group]

    state.multipliers[at] = multiplier = _draw_multiplier(seen, multiplier, own, scale, generator)
    for group in range(groups):
        seen[3, group] = generator.standard_normal()
    for group in range(groups):
        variance = 1 / (seen[1, group] + 1 / (multiplier * multiplier * own * own))
        centre = multiplier * seen[2, group]
        centre += variance * seen[1, group] * (seen[0, group] - centre)
        seen[3, group] = centre + math.sqrt(variance) * seen[3, group] - deviations[at, group]
        deviations[at, group] += seen[3, group]
    _subtract(room.residuals, roots, at, seen, 3)


@compiled_part
def _draw_covariance(scales: Floats, state: State, room: Workspace, generator: Generator) -> None:
    """The covariance given the deviations, and then the multipliers given that."""
    scatter, bartlett, vector, precisions = room.matrix, room.spare, room.vector, room.second
    multipliers, (varying, groups) = state.multipliers, state.deviations.shape
    _unscale(state.deviations, multipliers, varying - 1, scatter, room.lines)
    for row in range(varying):
        bartlett[row, row] = math.sqrt(2 * generator.standard_gamma((varying + 1 + groups - row) / 2))
        precisions[row, 0] = 0.0
        for column in range(row):
            bartlett[row, column] = generator.standard_normal()
    # With scatter = CCᵀ, the unscaled covariance has the root C B⁻ᵀ, and its inverse the root C⁻ᵀ B.
    for at in range(varying):
        for row in range(varying):
            vector[row] = bartlett[row, at]
        _substitute(scatter, vector, varying)
        for row in range(varying):
            precisions[row, 0] += vector[row] * vector[row] / (multipliers[row] * multipliers[row])
            rest = scatter[at, row] * multipliers[at] if row <= at else 0.0
            for earlier in range(row):
                rest -= bartlett[row, earlier] * state.root[at, earlier]
            state.root[at, row] = rest / bartlett[row, row]
    for row in range(varying):
        rate = 2 * precisions[row, 0] + 1 / (scales[row] * scales[row])
        multipliers[row] = math.sqrt(2 * generator.standard_gamma((varying + 2) / 2) / rate)


@compiled_part
def _draw_noise(
    model: SweepInputs, noise: Floats, variances: Floats, residuals: Floats, generator: Generator
) -> None:
    """The typical variance and its degrees of freedom by Metropolis steps, and then each group's variance.

    A shared variance is drawn from its conditional, and kept if it is within its bounds.
    """
    groups, squares = len(variances), variances
    for group in range(groups):
        squares[group] = 0.0
    for row in range(len(residuals)):
        for group in range(groups):
            squares[group] += residuals[row, group] * residuals[row, group]
    if model.shared_noise:
        total = count = 0.0
        for group in range(groups):
            total, count = total + squares[group], count + model.counts[group]
        typical = total / (2 * generator.standard_gamma(count / 2))
        if model.floor < typical < model.ceiling:
            noise[0] = typical
        for group in range(groups):
            variances[group] = noise[0]
        return
    current = -math.inf
    for step in range(_METROPOLIS_STEPS + 1):
        # Neither length of step depends on the value that it moves.
        move = generator.standard_normal() * math.exp(0.7 * generator.standard_normal()) * (step > 0)
        typical, df, information, proposed = noise[0], noise[1], 0.0, 0.0
        if step % 2:
            for at in range(len(model.sizes)):
                share = df / (df + model.sizes[at] + 2)
                information += model.tallies[at] * model.sizes[at] * share / 2
            typical *= math.exp(2 * move / math.sqrt(information))
        else:
            df *= math.exp(move * (2.0 if step == 2 else 4 / math.sqrt(groups)))
        if not (model.floor < typical < model.ceiling and LEAST_DF < df < MOST_DF):
            continue
        for at in range(len(model.sizes)):
            half = model.sizes[at] / 2
            shape = math.lgamma(df / 2 + half) - math.lgamma(df / 2) - half * math.log(df)
            proposed += model.tallies[at] * (shape - half * math.log(typical))
        for group in range(groups):
            ratio = squares[group] / typical
            proposed -= (df + model.counts[group]) * math.log(1 + ratio / df) / 2
        if math.log(generator.random()) < proposed - current:
            noise[0], noise[1], current = typical, df, proposed
    for group in range(groups):
        total, shape = noise[1] * noise[0] + squares[group], (noise[1] + model.counts[group]) / 2
        variances[group] = total / (2 * generator.standard_gamma(shape))


@compiled
def sweep(
    model: SweepInputs, state: State, room: Workspace, generator: Generator, spacing: int, draws: Floats
) -> None:
    """Fill each row of `draws` with the state's values, after `spacing` more sweeps."""
    roots, width = model.roots, len(state.mean)
    for draw in range(len(draws)):
        for _ in range(spacing):
            _condition(roots, state.root, state.variances, room.loadings, room.factors)
            _whiten(roots, state.variances, room.factors, room.lines)
            _factorise(room.matrix, room.lines, width + 1, width, model.precision)
            for row in range(width):
                state.mean[row] = room.matrix[width, row] + generator.standard_normal()
            _substitute(room.matrix, state.mean, width)
            _draw_deviations(roots, state, room, generator)
            for at in range(len(state.root)):
                _draw_spread(roots, model.scales[at], state, room, at, generator)
            _draw_covariance(model.scales, state, room, generator)
            _draw_noise(model, state.noise, state.variances, room.residuals, generator)
        for cell in range(len(state.values)):
            draws[draw, cell] = state.values[cell]
