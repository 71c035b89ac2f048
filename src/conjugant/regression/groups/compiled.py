"""One sweep of the hierarchical model's sampler. docs/groups.md states the model and the steps."""

import math

import numpy as np

from conjugant.arrays import Floats
from conjugant.compiler import compiled
from conjugant.regression.groups.hierarchy import Model
from conjugant.regression.groups.sampler import LEAST_DF, MOST_DF, State

_METROPOLIS_ROUNDS = 2


@compiled
def _cholesky(matrix: Floats, size: int, least: float) -> None:
    """The lower factor, in place. Each squared pivot is known to be at least `least`."""
    for row in range(size):
        for column in range(row + 1):
            rest = matrix[row, column]
            for earlier in range(column):
                rest -= matrix[row, earlier] * matrix[column, earlier]
            matrix[row, column] = (
                math.sqrt(max(rest, least)) if row == column else rest / matrix[column, column]
            )


@compiled
def _forward(lower: Floats, vector: Floats) -> None:
    for row in range(len(vector)):
        rest = vector[row]
        for earlier in range(row):
            rest -= lower[row, earlier] * vector[earlier]
        vector[row] = rest / lower[row, row]


@compiled
def _backward(lower: Floats, vector: Floats) -> None:
    for row in range(len(vector) - 1, -1, -1):
        rest = vector[row]
        for later in range(row + 1, len(vector)):
            rest -= lower[later, row] * vector[later]
        vector[row] = rest / lower[row, row]


@compiled
def _add_outer(products: Floats, vector: Floats, weight: float) -> None:
    for row in range(len(vector)):
        for column in range(row + 1):
            products[row, column] += weight * vector[row] * vector[column]


@compiled
def _draw_regression(products: Floats, target: Floats, generator: np.random.Generator) -> None:
    """Draw coefficients from the lower triangle of the cross-products of [features, response]."""
    size = len(target)
    _cholesky(products, size, 0.0)
    for row in range(size):
        target[row] = products[size, row]
    _forward(products, target)
    for row in range(size):
        target[row] += generator.standard_normal()
    _backward(products, target)


@compiled
def _draw_coefficients(model: Model, state: State, generator: np.random.Generator) -> None:
    """The population's coefficients with the groups' integrated out, and then each group's deviations."""
    roots, root, mean, deviations = model.roots, state.root, state.mean, state.deviations
    groups, varying, width = len(roots), len(root), len(mean)
    # Only a group's first k rows involve its deviations. They load on k standard normals.
    loadings, factors = np.zeros((groups, varying, varying)), np.zeros((groups, varying, varying))
    products, whitened, line = (
        np.zeros((width + 1, width + 1)),
        np.zeros((varying, width + 1)),
        np.zeros(width + 1),
    )
    for group in range(groups):
        variance, factor = state.variances[group], factors[group]
        for row in range(varying):
            for inner in range(row, varying):
                for column in range(varying):
                    loadings[group, row, column] += roots[group, row, inner] * root[inner, column]
            factor[row, row] = variance
            for other in range(row + 1):
                for column in range(varying):
                    factor[row, other] += loadings[group, row, column] * loadings[group, other, column]
        _cholesky(factor, varying, variance)
        for row in range(width):
            for column in range(width + 1):
                line[column] = roots[group, row, column]
                if row < varying:
                    for earlier in range(row):
                        line[column] -= factor[row, earlier] * whitened[earlier, column]
                    line[column] = whitened[row, column] = line[column] / factor[row, row]
            _add_outer(products, line, 1.0 if row < varying else 1 / variance)
    for row in range(width):
        products[row, row] += model.precision
    _draw_regression(products, mean, generator)

    # Matheron's rule: draw from the prior, and move by what the rows then leave unexplained.
    normals, misfit = np.zeros(varying), np.zeros(varying)
    for group in range(groups):
        sd, factor = math.sqrt(state.variances[group]), factors[group]
        for row in range(varying):
            normals[row] = generator.standard_normal()
        for row in range(varying):
            misfit[row] = _residual(roots, mean, group, row) + sd * generator.standard_normal()
            for column in range(varying):
                misfit[row] -= loadings[group, row, column] * normals[column]
        _forward(factor, misfit)
        _backward(factor, misfit)
        for row in range(varying):
            deviations[group, row] = 0.0
            for column in range(varying):
                normals[column] += loadings[group, row, column] * misfit[row]
        for row in range(varying):
            for column in range(varying):
                deviations[group, row] += root[row, column] * normals[column]


@compiled
def _residual(roots: Floats, mean: Floats, group: int, row: int) -> float:
    """What the population's coefficients leave of one row of a group's factor."""
    rest: float = roots[group, row, len(mean)]
    for column in range(row, len(mean)):
        rest -= roots[group, row, column] * mean[column]
    return rest


@compiled
def _draw_spread(model: Model, state: State, generator: np.random.Generator) -> None:
    """The multipliers as a regression, the unscaled covariance, and the multipliers again given the rest."""
    roots, multipliers, deviations = model.roots, state.multipliers, state.deviations
    groups, varying = deviations.shape
    products, scatter = np.zeros((varying + 1, varying + 1)), np.zeros((varying, varying))
    line, vector = np.zeros(varying + 1), np.zeros(varying)
    for group in range(groups):
        for column in range(varying):
            vector[column] = deviations[group, column] = deviations[group, column] / multipliers[column]
        _add_outer(scatter, vector, 1.0)
        for row in range(varying):
            for column in range(varying):
                line[column] = roots[group, row, column] * vector[column]
            line[varying] = _residual(roots, state.mean, group, row)
            _add_outer(products, line, 1 / state.variances[group])
    bartlett = np.zeros((varying, varying))
    for row in range(varying):
        products[row, row] += 1 / (model.scales[row] * model.scales[row])
        scatter[row, row] += 2.0
        bartlett[row, row] = math.sqrt(2 * generator.standard_gamma((varying + 1 + groups - row) / 2))
        for column in range(row):
            bartlett[row, column] = generator.standard_normal()
    _draw_regression(products, multipliers, generator)
    for group in range(groups):
        for column in range(varying):
            deviations[group, column] *= multipliers[column]

    # With scatter = CCᵀ, the unscaled covariance has the root C B⁻ᵀ, and its inverse the root C⁻ᵀ B.
    _cholesky(scatter, varying, 2.0)
    precisions = np.zeros(varying)
    for at in range(varying):
        for row in range(varying):
            vector[row] = bartlett[row, at]
        _backward(scatter, vector)
        for row in range(varying):
            precisions[row] += (vector[row] / multipliers[row]) * (vector[row] / multipliers[row])
            vector[row] = scatter[at, row] * multipliers[at]
        _forward(bartlett, vector)
        for row in range(varying):
            state.root[at, row] = vector[row]
    for row in range(varying):
        rate = 2 * precisions[row] + 1 / (model.scales[row] * model.scales[row])
        multipliers[row] = math.sqrt(2 * generator.standard_gamma((varying + 2) / 2) / rate)


@compiled
def _noise_likelihood(model: Model, squares: Floats, typical: float, df: float) -> float:
    """The log likelihood of the typical variance and its degrees of freedom, given the sums of squares."""
    total = 0.0
    for at in range(len(model.sizes)):
        half = model.sizes[at] / 2
        shape = (
            0.0
            if model.shared_noise
            else math.lgamma(df / 2 + half) - math.lgamma(df / 2) - half * math.log(df)
        )
        total += model.tallies[at] * (shape - half * math.log(typical))
    for group in range(len(squares)):
        ratio = squares[group] / typical
        total -= (ratio if model.shared_noise else (df + model.counts[group]) * math.log(1 + ratio / df)) / 2
    return total


@compiled
def _draw_noise(model: Model, state: State, generator: np.random.Generator) -> None:
    """The typical variance and its degrees of freedom by Metropolis steps, and then each group's variance."""
    roots, deviations = model.roots, state.deviations
    groups, varying = deviations.shape
    squares = np.zeros(groups)
    for group in range(groups):
        for row in range(roots.shape[1]):
            rest = _residual(roots, state.mean, group, row)
            for column in range(row, varying):
                rest -= roots[group, row, column] * deviations[group, column]
            squares[group] += rest * rest

    typical, df = state.noise[0], state.noise[1]
    current = _noise_likelihood(model, squares, typical, df)
    for step in range(2 * _METROPOLIS_ROUNDS):
        # Steps of random length need no tuning. Neither length depends on the value that it moves.
        move = generator.standard_normal() * math.exp(0.7 * generator.standard_normal())
        new_typical, new_df = typical, df
        if step % 2 == 0 or model.shared_noise:
            information = 0.0
            for at in range(len(model.sizes)):
                share = 1.0 if model.shared_noise else df / (df + model.sizes[at] + 2)
                information += model.tallies[at] * model.sizes[at] * share / 2
            new_typical *= math.exp(2 * move / math.sqrt(information))
        else:
            new_df *= math.exp(move * (2.0 if step == 1 else 4 / math.sqrt(groups)))
        if model.floor < new_typical < model.ceiling and LEAST_DF < new_df < MOST_DF:
            proposed = _noise_likelihood(model, squares, new_typical, new_df)
            if math.log(generator.random()) < proposed - current:
                typical, df, current = new_typical, new_df, proposed
    state.noise[0], state.noise[1] = typical, df
    for group in range(groups):
        state.variances[group] = (
            typical
            if model.shared_noise
            else (df * typical + squares[group])
            / (2 * generator.standard_gamma((df + model.counts[group]) / 2))
        )


@compiled
def sweep(model: Model, state: State, generator: np.random.Generator, spacing: int, draws: Floats) -> None:
    """Fill each row of `draws` with the state's values, after `spacing` more sweeps."""
    for draw in range(len(draws)):
        for _ in range(spacing):
            _draw_coefficients(model, state, generator)
            _draw_spread(model, state, generator)
            _draw_noise(model, state, generator)
        for cell in range(len(state.values)):
            draws[draw, cell] = state.values[cell]
