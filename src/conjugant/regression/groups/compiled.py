"""One sweep of the hierarchical model's sampler. docs/groups.md states the model and the steps.

The groups are the last axis of every array, so that each innermost loop runs over them, in vectors.
"""

import math

import numpy as np

from conjugant.arrays import Floats
from conjugant.compiler import compiled
from conjugant.regression.groups.hierarchy import Model
from conjugant.regression.groups.sampler import LEAST_DF, MOST_DF, State

_METROPOLIS_ROUNDS = 2
# Adler's overrelaxation: landing on the far side of their mean carries the multipliers further each sweep.
_OVERSHOOT = -0.75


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
def _add_scaled(target: Floats, values: Floats, factor: float) -> None:
    for group in range(len(target)):
        target[group] += factor * values[group]


@compiled
def _add_product(target: Floats, left: Floats, right: Floats, sign: float) -> None:
    for group in range(len(target)):
        target[group] += sign * left[group] * right[group]


@compiled
def _multiply(target: Floats, left: Floats, right: Floats) -> None:
    for group in range(len(target)):
        target[group] = left[group] * right[group]


@compiled
def _add_cross_products(products: Floats, columns: Floats) -> None:
    """Add to a lower triangle the sums, over the groups, of the products of `columns` (m, G)."""
    for row in range(len(columns)):
        for column in range(row + 1):
            total = 0.0
            for group in range(columns.shape[1]):
                total += columns[row, group] * columns[column, group]
            products[row, column] += total


@compiled
def _draw_regression(products: Floats, target: Floats, memory: float, generator: np.random.Generator) -> None:
    """Draw coefficients from the lower triangle of the cross-products of [features, response].

    The draw has the correlation `memory` with the `target` that it replaces.
    """
    size = len(target)
    _cholesky(products, size, 0.0)
    centre = products[size, :size]
    _forward(products, centre)
    for row in range(size):
        gap = -centre[row]
        for later in range(row, size):
            gap += products[later, row] * target[later]
        target[row] = (
            centre[row] + memory * gap + math.sqrt(1 - memory * memory) * generator.standard_normal()
        )
    _backward(products, target)


@compiled
def _draw_mean(
    model: Model,
    state: State,
    weights: Floats,
    loadings: Floats,
    factors: Floats,
    generator: np.random.Generator,
) -> None:
    """The population's coefficients, with the groups' deviations integrated out.

    Only a group's first k rows involve those. This fills in their `loadings` (k, k, G) on k standard normals,
    and the lower Cholesky `factors` of their covariance, with the reciprocals of the diagonal.
    """
    roots, variances = model.roots, state.variances
    varying, width, groups = len(state.root), len(state.mean), len(variances)
    products, whitened = np.zeros((width + 1, width + 1)), np.zeros((width, width + 1, groups))
    for row in range(varying):
        for inner in range(row, varying):
            for column in range(varying):
                _add_scaled(loadings[row, column], roots[row, inner], state.root[inner, column])
        for other in range(row + 1):
            cell = factors[row, other]
            for column in range(varying):
                _add_product(cell, loadings[row, column], loadings[other, column], 1.0)
            for earlier in range(other):
                _add_product(cell, factors[row, earlier], factors[other, earlier], -1.0)
            if other < row:
                _multiply(cell, cell, factors[other, other])
        for group in range(groups):
            factors[row, row, group] = 1 / math.sqrt(variances[group] + max(factors[row, row, group], 0.0))
    for row in range(width):
        for column in range(width + 1):
            cell = whitened[row, column]
            _add_scaled(cell, roots[row, column], 1.0)
            for earlier in range(row if row < varying else 0):
                _add_product(cell, factors[row, earlier], whitened[earlier, column], -1.0)
            _multiply(cell, cell, factors[row, row] if row < varying else weights)
        _add_cross_products(products, whitened[row])
        products[row, row] += model.precision
    _draw_regression(products, state.mean, 0.0, generator)


@compiled
def _draw_deviations(
    state: State,
    residuals: Floats,
    weights: Floats,
    loadings: Floats,
    factors: Floats,
    generator: np.random.Generator,
) -> None:
    """By Matheron's rule: draw from the prior, and move by what the rows then leave unexplained."""
    varying, groups = state.deviations.shape
    normals, misfit = np.zeros((varying, groups)), np.zeros((varying, groups))
    for row in range(varying):
        for group in range(groups):
            normals[row, group] = generator.standard_normal()
            misfit[row, group] = residuals[row, group] + generator.standard_normal() / weights[group]
            state.deviations[row, group] = 0.0
    for row in range(varying):
        for column in range(varying):
            _add_product(misfit[row], loadings[row, column], normals[column], -1.0)
        for earlier in range(row):
            _add_product(misfit[row], factors[row, earlier], misfit[earlier], -1.0)
        _multiply(misfit[row], misfit[row], factors[row, row])
    for row in range(varying - 1, -1, -1):
        for later in range(row + 1, varying):
            _add_product(misfit[row], factors[later, row], misfit[later], -1.0)
        _multiply(misfit[row], misfit[row], factors[row, row])
        for column in range(varying):
            _add_product(normals[column], loadings[row, column], misfit[row], 1.0)
    for row in range(varying):
        for column in range(varying):
            _add_scaled(state.deviations[row], normals[column], state.root[row, column])


@compiled
def _draw_spread(
    model: Model, state: State, residuals: Floats, weights: Floats, generator: np.random.Generator
) -> None:
    """The multipliers as a regression, the unscaled covariance, and the multipliers again given the rest."""
    multipliers, deviations = state.multipliers, state.deviations
    varying, groups = deviations.shape
    products, scatter = np.zeros((varying + 1, varying + 1)), np.zeros((varying, varying))
    unscaled, line, vector = np.zeros((varying, groups)), np.zeros((varying + 1, groups)), np.zeros(varying)
    for column in range(varying):
        _add_scaled(unscaled[column], deviations[column], 1 / multipliers[column])
    _add_cross_products(scatter, unscaled)
    for row in range(varying):
        for column in range(varying):
            _multiply(line[column], model.roots[row, column], unscaled[column])
            _multiply(line[column], line[column], weights)
        _multiply(line[varying], residuals[row], weights)
        _add_cross_products(products, line)
    bartlett = np.zeros((varying, varying))
    for row in range(varying):
        products[row, row] += 1 / (model.scales[row] * model.scales[row])
        scatter[row, row] += 2.0
        bartlett[row, row] = math.sqrt(2 * generator.standard_gamma((varying + 1 + groups - row) / 2))
        for column in range(row):
            bartlett[row, column] = generator.standard_normal()
    _draw_regression(products, multipliers, _OVERSHOOT, generator)
    for column in range(varying):
        for group in range(groups):
            deviations[column, group] = unscaled[column, group] * multipliers[column]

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
def _draw_noise(model: Model, state: State, residuals: Floats, generator: np.random.Generator) -> None:
    """The typical variance and its degrees of freedom by Metropolis steps, and then each group's variance."""
    varying, groups = state.deviations.shape
    squares = np.zeros(groups)
    for row in range(len(residuals)):
        for column in range(row, varying):
            _add_product(residuals[row], model.roots[row, column], state.deviations[column], -1.0)
        _add_product(squares, residuals[row], residuals[row], 1.0)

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
    (varying, groups), width = state.deviations.shape, len(state.mean)
    weights = np.zeros(groups)
    for draw in range(len(draws)):
        for _ in range(spacing):
            loadings, factors = np.zeros((varying, varying, groups)), np.zeros((varying, varying, groups))
            for group in range(groups):
                weights[group] = 1 / math.sqrt(state.variances[group])
            _draw_mean(model, state, weights, loadings, factors, generator)
            # What the population's coefficients leave of each row of each group's factor.
            residuals = np.zeros((width + 1, groups))
            for row in range(width + 1):
                for column in range(row, width + 1):
                    factor = -state.mean[column] if column < width else 1.0
                    _add_scaled(residuals[row], model.roots[row, column], factor)
            _draw_deviations(state, residuals, weights, loadings, factors, generator)
            _draw_spread(model, state, residuals, weights, generator)
            _draw_noise(model, state, residuals, generator)
        for cell in range(len(state.values)):
            draws[draw, cell] = state.values[cell]
