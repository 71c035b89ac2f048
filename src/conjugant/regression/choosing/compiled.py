"""The loops over models: enumerating them, searching among them, and fitting many at once.

They work on a `Space`'s arrays. A model is a row of 0s and 1s by term, or in `enumerate_models` a number
whose highest bit is the first term. One whose columns are collinear, or too many, has no probability.
"""

import numpy as np
from numpy.typing import NDArray

from conjugant.arrays import Floats, Integers
from conjugant.compiler import compiled
from conjugant.regression.choosing.scores import Table

# A column is collinear with the others when they leave less than this share of its variance.
_COLLINEAR = 1e-11


@compiled
def _interpolate(values: Floats, columns: int, position: float) -> float:
    """The cubic through the four knots around `position`."""
    knot = min(int(position), values.shape[1] - 4)
    along = position - knot
    before, at, after, beyond = (
        values[columns, knot],
        values[columns, knot + 1],
        values[columns, knot + 2],
        values[columns, knot + 3],
    )
    outer = along * (along - 1) * ((along + 1) * beyond - (along - 2) * before) / 6
    return float(outer + (along + 1) * (along - 2) * ((along - 1) * at - along * after) / 2)


@compiled
def interpolate_all(table: Table, columns: Integers, shares: Floats) -> Floats:
    """The table's `values` for each model."""
    result = np.empty(len(shares))
    for model in range(len(shares)):
        position = np.log(1 - table.df * np.log(min(max(shares[model], table.least), 1.0))) / table.spacing
        result[model] = _interpolate(table.values, columns[model], position)
    return result


@compiled
def _log_bayes_factor(
    df: float, g: float, spacing: float, values: Floats, columns: int, share: float
) -> float:
    if columns == 0:
        return 0.0
    if g > 0:
        return float((df - columns) / 2 * spacing - df / 2 * np.log(1 + g * share))
    gain = -np.log(share)
    return float((df - columns) / 2 * gain + _interpolate(values, columns, np.log(1 + df * gain) / spacing))


@compiled
def log_bayes_factors(table: Table, columns: Integers, shares: Floats) -> Floats:
    """Each model's log Bayes factor against the flat one."""
    result = np.empty(len(shares))
    for model in range(len(shares)):
        result[model] = _log_bayes_factor(
            table.df, table.g, table.spacing, table.values, columns[model], shares[model]
        )
    return result


@compiled
def enumerate_models(
    correlations: Floats, starts: Integers, needs: Integers, most: int, log_priors: Floats, table: Table
) -> Floats:
    """The log posterior (2^T,) of every model, up to a constant. `needs` (T,) are each term's parts, as bits.

    Depth first, so that each model costs one Schur complement of the columns still to come: on average
    a few operations.
    """
    terms, last = len(starts) - 1, len(correlations) - 1
    df, g, least, spacing, values = table
    result = np.full(1 << terms, -np.inf)
    result[0] = log_priors[0]
    stack = np.empty((terms + 1, last + 1, last + 1))
    for row in range(last + 1):
        for column in range(last + 1):
            stack[0, row, column] = correlations[row, column]
    following, models, sizes = (
        np.zeros(terms + 1, np.intp),
        np.zeros(terms + 1, np.intp),
        np.zeros(terms + 1, np.intp),
    )
    depth = 0
    while depth >= 0:
        term = following[depth]
        if term == terms:
            depth -= 1
            continue
        following[depth] += 1
        size = sizes[depth] + starts[term + 1] - starts[term]
        if needs[term] & ~models[depth] or size > most:
            continue
        source, sound = depth, True
        for pivot in range(starts[term], starts[term + 1]):
            sound = stack[source, pivot, pivot] > _COLLINEAR
            if not sound:
                break
            inverse = 1 / stack[source, pivot, pivot]
            for row in range(pivot + 1, last + 1):
                slope = stack[source, pivot, row] * inverse
                for column in range(row, last + 1):
                    stack[depth + 1, row, column] = (
                        stack[source, row, column] - slope * stack[source, pivot, column]
                    )
            source = depth + 1
        if not sound:
            continue
        model = models[depth] | 1 << (terms - 1 - term)
        depth += 1
        following[depth], models[depth], sizes[depth] = term + 1, model, size
        share = min(max(stack[depth, last, last], least), 1.0)
        result[model] = log_priors[depth] + _log_bayes_factor(df, g, spacing, values, size, share)
    return result


@compiled
def _append(correlations: Floats, first: int, stop: int, size: int, columns: Integers, factor: Floats) -> int:
    """Add columns to a lower Cholesky factor whose last row is the response's. The new size, or -1."""
    response = len(factor) - 1
    if size < 0 or size + stop - first > response:
        return -1
    for new in range(first, stop):
        variance, cross = correlations[new, new], correlations[new, len(correlations) - 1]
        for row in range(size):
            value = correlations[new, columns[row]]
            for column in range(row):
                value -= factor[size, column] * factor[row, column]
            value /= factor[row, row]
            factor[size, row] = value
            variance -= value * value
            cross -= value * factor[response, row]
        if not variance > _COLLINEAR:
            return -1
        factor[size, size], columns[size] = np.sqrt(variance), new
        factor[response, size] = cross / factor[size, size]
        size += 1
    return size


@compiled
def _factorise(
    correlations: Floats, starts: Integers, model: NDArray[np.uint8], columns: Integers, factor: Floats
) -> int:
    size = 0
    for term in range(len(model)):
        if model[term]:
            size = _append(correlations, starts[term], starts[term + 1], size, columns, factor)
    return size


@compiled
def _share(factor: Floats, size: int, least: float) -> float:
    share = 1.0
    for column in range(size):
        share -= factor[len(factor) - 1, column] ** 2
    return max(share, least)


@compiled
def _flip(model: NDArray[np.uint8], term: int, parts: Integers, wanted: Integers) -> bool:
    """Put a term in or take it out, if the hierarchy allows. `wanted` counts the terms that need each."""
    if wanted[term]:
        return False
    for part in parts[term]:
        if part >= 0 and not model[part]:
            return False
    model[term] ^= 1
    for part in parts[term]:
        if part >= 0:
            wanted[part] += 1 if model[term] else -1
    return True


@compiled
def search(
    correlations: Floats,
    starts: Integers,
    parts: Integers,
    partners: Integers,
    most: int,
    log_priors: Floats,
    table: Table,
    model: NDArray[np.uint8],
    uniforms: Floats,
    heat: float,
) -> tuple[NDArray[np.uint8], Floats]:
    """Sweeps from `model`, which moves with them: the models (n, T), and each term's probability given the
    others (n, T), whose mean is less noisy than that of the models.

    A sweep offers each term a flip, and then a swap with one of its `partners` (T, j), so that the chain
    can cross between near copies. `uniforms` are (n, T, 3). `heat` above 1 flattens the posterior.
    """
    sweeps, terms = uniforms.shape[0], len(model)
    df, g, least, spacing, values = table
    models, chances = np.empty((sweeps, terms), np.uint8), np.empty((sweeps, terms))
    columns, factor = np.empty(most, np.intp), np.empty((most + 1, most))
    spare_columns, spare = np.empty(most, np.intp), np.empty((most + 1, most))
    wanted, count = np.zeros(terms, np.intp), 0
    for term in range(terms):
        count += model[term]
        for part in parts[term]:
            if part >= 0:
                wanted[part] += model[term]
    size = _factorise(correlations, starts, model, columns, factor)
    current = log_priors[count] + _log_bayes_factor(df, g, spacing, values, size, _share(factor, size, least))

    for sweep in range(sweeps):
        for move in range(2 * terms):
            term, swap = move >> 1, move & 1
            other = partners[term, int(uniforms[sweep, term, 2] * partners.shape[1])]
            if swap and model[term] == model[other]:
                continue
            first, second = (other, term) if swap and model[other] else (term, other)
            if not swap:
                chances[sweep, term] = model[term]
            if not _flip(model, first, parts, wanted):
                continue
            if swap and not _flip(model, second, parts, wanted):
                _flip(model, first, parts, wanted)
                continue
            # A new term extends the factor where it stands; losing one means starting again.
            grown = model[first] == 1
            new_count = count if swap else count + 1 if grown else count - 1
            if grown:
                new_size = _append(correlations, starts[term], starts[term + 1], size, columns, factor)
            else:
                new_size = _factorise(correlations, starts, model, spare_columns, spare)
            proposed = -np.inf
            if new_size >= 0:
                share = _share(factor if grown else spare, new_size, least)
                proposed = log_priors[new_count] + _log_bayes_factor(df, g, spacing, values, new_size, share)
            odds = np.exp((proposed - current) / heat)
            if not swap:
                chances[sweep, term] = 1 - 1 / (1 + odds) if grown else 1 / (1 + odds)
            # Swaps are Metropolis steps, and flips Gibbs steps, which cannot fall into a cycle.
            if uniforms[sweep, term, swap] < (odds if swap else 1 - 1 / (1 + odds)):
                current, size, count = proposed, new_size, new_count
                if not grown:
                    columns, spare_columns, factor, spare = spare_columns, columns, spare, factor
            else:
                if swap:
                    _flip(model, second, parts, wanted)
                _flip(model, first, parts, wanted)
        for term in range(terms):
            models[sweep, term] = model[term]
    return models, chances


@compiled
def measure(
    correlations: Floats, starts: Integers, most: int, least: float, models: NDArray[np.uint8]
) -> tuple[Integers, Floats]:
    """Each model's number of columns and unexplained share."""
    sizes, shares = np.empty(len(models), np.intp), np.empty(len(models))
    columns, factor = np.empty(most, np.intp), np.empty((most + 1, most))
    for number in range(len(models)):
        sizes[number] = _factorise(correlations, starts, models[number], columns, factor)
        shares[number] = _share(factor, sizes[number], least)
    return sizes, shares


@compiled
def accumulate(
    correlations: Floats,
    starts: Integers,
    most: int,
    models: NDArray[np.uint8],
    weights: Floats,
    mean: Floats,
    square: Floats,
) -> None:
    """Add weights[:, 0]·b to `mean` (k,), and weights[:, 1]·bbᵀ + weights[:, 2]·V to `square` (k, k), over
    the models' least-squares coefficients b and the inverses V of their correlations."""
    columns, factor = np.empty(most, np.intp), np.empty((most + 1, most))
    inverse, slopes = np.empty((most, most)), np.empty(most)
    for number in range(len(models)):
        size = _factorise(correlations, starts, models[number], columns, factor)
        # Row i of `inverse` is column i of the factor's inverse.
        for column in range(size):
            slopes[column] = 0.0
            for row in range(column, size):
                value = 1.0 if row == column else 0.0
                for between in range(column, row):
                    value -= factor[row, between] * inverse[column, between]
                inverse[column, row] = value / factor[row, row]
                slopes[column] += inverse[column, row] * factor[most, row]
        for row in range(size):
            mean[columns[row]] += weights[number, 0] * slopes[row]
            for column in range(row + 1):
                value = 0.0
                for between in range(row, size):
                    value += inverse[row, between] * inverse[column, between]
                value = weights[number, 1] * slopes[row] * slopes[column] + weights[number, 2] * value
                square[columns[row], columns[column]] += value
                if column < row:
                    square[columns[column], columns[row]] += value
