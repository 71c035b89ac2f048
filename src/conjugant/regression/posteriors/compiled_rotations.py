"""Givens rotations without square roots (Gentleman, 1973), on the one array that `rotations.py` lays out.

The cross-products of [features, response] are held as Uᵀ diag(d) U, with U unit upper triangular.
"""

import numpy as np

from conjugant.regression.statistics.forgetting import residual_size
from conjugant.support.arrays import Floats
from conjugant.support.compiler import compiled, compiled_part

# The rows of the state: these, then U, then the extra rows.
ROW, ORIGIN, CONSTANT, KEPT, WORK, DIAGONAL, SCALARS, FACTOR = range(8)
# The cells of the row of scalars.
WIDTH, DF, SQUARES, VARIANCE, DECAY, PRIOR_SHARE, NULLITY, PRIOR_DF = range(8)
# And those for forgetting under the reference prior: the sums of the discounts' first three powers, and what
# turns the residual sum of squares into one of DF + PRIOR_DF degrees of freedom.
DISCOUNTED, FIRST, SECOND, THIRD, RESCALE = range(8, 13)
# Rows are padded to a multiple of this, so that inner loops are whole vectors.
LANES = 16
# Beyond this a row is left to the batch code, which knows what can be squared and summed.
_LARGEST = 1e120

_residual_size = compiled_part(residual_size)


@compiled_part
def _load(state: Floats, response: float) -> bool:
    """Put the row, shifted as `Centering.shift` does, in the work row. False if a value cannot be used."""
    width = int(state[SCALARS, WIDTH])
    ones, size = 0.0, abs(response)
    for column in range(width):
        ones += state[ROW, column] * state[CONSTANT, column]
        size += abs(state[ROW, column])
    for column in range(width):
        state[WORK, column] = state[ROW, column] - ones * state[ORIGIN, column]
    state[WORK, width] = response - ones * state[ORIGIN, width]
    return size <= _LARGEST


@compiled_part
def _rotate(state: Floats, weight: float) -> None:
    """Add the work row to the factor."""
    width, padded = int(state[SCALARS, WIDTH]), np.uintp(state.shape[1])
    for pivot in range(width + 1):
        value = state[WORK, pivot]
        before = state[DIAGONAL, pivot]
        after = before + weight * value * value
        if value == 0 or after == 0:
            continue
        cosine, sine = before / after, weight * value / after
        state[DIAGONAL, pivot] = after
        weight *= cosine
        row = np.uintp(FACTOR + pivot)
        # To the left of the pivot both rows are zero, so starting early changes nothing.
        for column in range(np.uintp(pivot // LANES * LANES), padded):
            old, new = state[row, column], state[WORK, column]
            state[WORK, column] = new - value * old
            state[row, column] = cosine * old + sine * new
        state[row, pivot] = 1.0


@compiled_part
def _restore_prior(state: Floats) -> None:
    """Forgetting shrinks the whole factor. Give back the share of the prior that went with it."""
    width, lost = int(state[SCALARS, WIDTH]), 1 - state[SCALARS, PRIOR_SHARE]
    if lost > 0 and not state[SCALARS, NULLITY]:
        for row in range(FACTOR + width + 1, len(state)):
            for column in range(state.shape[1]):
                state[WORK, column] = state[row, column]
            _rotate(state, lost)
        state[SCALARS, PRIOR_SHARE] = 1.0


@compiled_part
def _keep_identified(state: Floats) -> float:
    """Clear the work row's dependent features. Returns its squared length along the null directions."""
    width, outside = int(state[SCALARS, WIDTH]), 0.0
    if state[SCALARS, NULLITY]:
        for row in range(FACTOR + width + 1, len(state)):
            along = 0.0
            for column in range(width):
                along += state[row, column] * state[WORK, column]
            outside += along * along
        for column in range(width):
            state[WORK, column] *= state[KEPT, column]
    return outside


@compiled_part
def _discount(state: Floats, decay: float, frequency: float) -> None:
    """Count the new row, and find the degrees of freedom as `RowCounts.residual_size` does."""
    first = state[SCALARS, FIRST] = decay * state[SCALARS, FIRST] + frequency
    second = state[SCALARS, SECOND] = decay * decay * state[SCALARS, SECOND] + frequency
    third = state[SCALARS, THIRD] = decay * decay * decay * state[SCALARS, THIRD] + frequency
    rank = -state[SCALARS, PRIOR_DF]
    weight, df = _residual_size(first, second, third, rank)
    state[SCALARS, DF], state[SCALARS, RESCALE] = rank + df * (weight > 0), df / weight


@compiled
def learn(state: Floats) -> bool:
    """Discount the past and add the row: [features, response, weight, frequency]. False if it is unusual."""
    width = int(state[SCALARS, WIDTH])
    weight, frequency = state[ROW, width + 1], state[ROW, width + 2]
    if not (_load(state, state[ROW, width]) and 0 < weight < 1e15 and 0 < frequency < 1e15):
        return False
    _keep_identified(state)
    decay = state[SCALARS, DECAY]
    for column in range(width + 1):
        state[DIAGONAL, column] *= decay
    state[SCALARS, PRIOR_SHARE] *= decay
    state[SCALARS, DF] = decay * state[SCALARS, DF] + frequency
    if state[SCALARS, DISCOUNTED]:
        _discount(state, decay, frequency)
    _rotate(state, weight * frequency)
    return True


@compiled_part
def _squares(state: Floats, width: int) -> float:
    """The sum of squares that the noise's posterior rests on."""
    return float(state[SCALARS, SQUARES] + state[SCALARS, RESCALE] * state[DIAGONAL, width])


@compiled
def predict(state: Floats, noise: float) -> tuple[float, float]:
    """The row's mean and sd, with `noise` times the noise variance added. NaN where it has to be judged."""
    _restore_prior(state)
    if not _load(state, 0.0):
        return np.nan, np.nan
    outside = _keep_identified(state)
    width, padded, leverage = int(state[SCALARS, WIDTH]), np.uintp(state.shape[1]), 0.0
    # The response is left shifted, and so comes out as minus the prediction.
    for pivot in range(width):
        value = state[WORK, pivot]
        if value != 0:
            leverage += value * value / state[DIAGONAL, pivot]
            row = np.uintp(FACTOR + pivot)
            for column in range(np.uintp(pivot // LANES * LANES), padded):
                state[WORK, column] -= value * state[row, column]
    if not outside <= leverage:
        return np.nan, np.nan
    variance = state[SCALARS, VARIANCE]
    if not variance:
        df = state[SCALARS, DF] + state[SCALARS, PRIOR_DF]
        variance = _squares(state, width) / (df - 2) if df > 2 else np.nan
    return -state[WORK, width], np.sqrt(variance * (leverage + noise))


@compiled
def draw(state: Floats, normals: Floats, chi_square: float) -> None:
    """Turn standard `normals` (p,) into a draw of the coefficients, in the user's coordinates."""
    _restore_prior(state)
    width = len(normals)
    variance = state[SCALARS, VARIANCE] or _squares(state, width) / chi_square
    moved = state[ORIGIN, width]
    for pivot in range(width - 1, -1, -1):
        value = state[FACTOR + pivot, width] + normals[pivot] * np.sqrt(variance / state[DIAGONAL, pivot])
        for column in range(np.uintp(pivot + 1), np.uintp(width)):
            value -= state[FACTOR + pivot, column] * normals[column]
        normals[pivot] = value
        moved -= value * state[ORIGIN, pivot]
    for column in range(width):
        normals[column] += moved * state[CONSTANT, column]
