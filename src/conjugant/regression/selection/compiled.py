"""A Markov chain over models, each a row of 0s and 1s by term.

It keeps the lower Cholesky `factor` of the model's `columns`, whose last row is the response's. Adding or
removing a column costs the square of their number.
"""

import math

import numpy as np
from numpy.typing import NDArray

from conjugant.regression.selection.models import Models
from conjugant.regression.selection.scores import ScoreTable
from conjugant.support.arrays import Floats, Integers
from conjugant.support.compiler import compiled, compiled_part


@compiled_part
def _log_bayes_factor(table: ScoreTable, factor: Floats, size: int) -> float:
    """Return one model's log Bayes factor, as `Scores.log_bayes_factors` would."""
    share = 1.0
    for column in range(size):
        share -= factor[-1, column] * factor[-1, column]
    share = share if share > table.least else table.least
    if table.g > 0:
        return (table.df - size) / 2 * math.log1p(table.g) - table.df / 2 * math.log(1 + table.g * share)
    gain, value = -math.log(share), 0.0
    along = math.log(1 + table.df * gain) / table.spacing
    for power in range(4):
        value = value * (along - int(along)) + table.cubics[0, power, size, int(along)]
    return (table.df - size) / 2 * gain + value


@compiled_part
def _append(
    correlations: Floats, first: int, stop: int, size: int, columns: Integers, factor: Floats, least: float
) -> bool:
    """Add the columns `first` to `stop`. False if the others leave one of them `least` variance or less."""
    sound = True
    for new in range(first, stop):
        variance, cross = correlations[new, new], correlations[new, -1]
        for row in range(np.uintp(size)):
            value = correlations[new, columns[row]]
            for column in range(row):
                value -= factor[size, column] * factor[row, column]
            factor[size, row] = value = value / factor[row, row]
            variance -= value * value
            cross -= value * factor[-1, row]
        sound = sound and variance > least
        factor[size, size], columns[size] = math.sqrt(variance if variance > least else least), new
        factor[-1, size] = cross / factor[size, size]
        size += 1
    return sound


@compiled_part
def _remove(first: int, stop: int, size: int, columns: Integers, factor: Floats) -> None:
    """Take out the columns `first` to `stop`, and rotate the later rows back into a triangle."""
    for place in range(size - 1, -1, -1):
        if first <= columns[place] < stop:
            size -= 1
            for row in range(place, size):
                columns[row] = columns[row + 1]
                for column in range(np.uintp(row + 2)):
                    factor[row, column] = factor[row + 1, column]
            for pivot in range(place, size):
                left, right = factor[pivot, pivot], factor[pivot, pivot + 1]
                length = math.sqrt(left * left + right * right)
                cosine, sine = left / length, right / length
                # Row -1 is the response's.
                for turn in range(pivot, size + 1):
                    row = turn if turn < size else -1
                    left, right = factor[row, pivot], factor[row, pivot + 1]
                    factor[row, pivot] = cosine * left + sine * right
                    factor[row, pivot + 1] = cosine * right - sine * left


@compiled
def search(
    correlations: Floats,
    starts: Integers,
    parts: Integers,
    partners: Integers,
    log_priors: Floats,
    table: ScoreTable,
    collinear: float,
    heat: float,
    uniforms: Floats,
    columns: Integers,
    factor: Floats,
    model: Models,
    wanted: Integers,
    models: Models,
    chances: NDArray[np.float32],
) -> None:
    """Sweep on from `model`, in which `wanted` (T,) counts the terms that need each. Both move along.

    A sweep offers each term a flip, and then a swap with one of its `partners` (T, j), so that the chain
    can cross between near copies. It fills a row of `models` (n, T), and of `chances` (n, T) with each term's
    probability given the others, whose mean is less noisy. `uniforms` are (n, T, 3). `heat` above 1 flattens
    the posterior. `columns` and `factor` are room for the largest model.
    """
    # Numba would compile each callee again for a literal 0.
    size = count = int(starts[0])
    for term in range(len(model)):
        if model[term]:
            _append(correlations, starts[term], starts[term + 1], size, columns, factor, collinear)
            size, count = size + starts[term + 1] - starts[term], count + 1
    current = log_priors[count] + _log_bayes_factor(table, factor, size)

    for sweep in range(len(uniforms)):
        for move in range(2 * len(model)):
            term, swap = move >> 1, move & 1
            other = partners[term, int(uniforms[sweep, term, 2] * partners.shape[1])] if swap else -1
            if not swap:
                chances[sweep, term] = model[term]
            elif model[term] == model[other]:
                continue
            # The term that leaves, and the one that enters. -1 is none.
            old, new = (term, other) if model[term] else (other, term)
            allowed = old < 0 or not wanted[old]
            for slot in range(parts.shape[1] if new >= 0 else 0):
                part = parts[new, slot]
                allowed = allowed and (part < 0 or (model[part] == 1 and part != old))
            smaller = size - (starts[old + 1] - starts[old] if old >= 0 else 0)
            larger = smaller + (starts[new + 1] - starts[new] if new >= 0 else 0)
            if not allowed or larger > len(columns):
                continue
            if old >= 0:
                _remove(starts[old], starts[old + 1], size, columns, factor)
            proposed, new_count = -np.inf, count + (new >= 0) - (old >= 0)
            if new < 0 or _append(
                correlations, starts[new], starts[new + 1], smaller, columns, factor, collinear
            ):
                proposed = log_priors[new_count] + _log_bayes_factor(table, factor, larger)
            odds = math.exp((proposed - current) / heat)
            if not swap:
                chances[sweep, term] = 1 / (1 + odds) if new < 0 else 1 - 1 / (1 + odds)
            # Swaps are Metropolis steps, and flips Gibbs steps, which cannot fall into a cycle.
            if uniforms[sweep, term, swap] < (odds if swap else 1 - 1 / (1 + odds)):
                current, size, count = proposed, larger, new_count
                for changed in (old, new):
                    if changed >= 0:
                        model[changed] ^= 1
                        for slot in range(parts.shape[1]):
                            if parts[changed, slot] >= 0:
                                wanted[parts[changed, slot]] += 1 if changed == new else -1
            elif old >= 0:
                _append(correlations, starts[old], starts[old + 1], smaller, columns, factor, collinear)
        for term in range(len(model)):
            models[sweep, term] = model[term]
