"""Givens rotations without square roots (Gentleman, 1973), on the one array that `rotations.py` lays out.

The cross-products of [features, response] are held as Uᵀ diag(d) U, with U unit upper triangular.
"""

import numpy as np

from conjugant.regression.statistics.forgetting import noise_evidence, residual_size
from conjugant.support.arrays import Floats
from conjugant.support.compiler import compiled, compiled_part

# The rows of the state: these, then U, then the extra rows.
ROW, ORIGIN, CONSTANT, KEPT, WORK, DIAGONAL, SCALARS, FACTOR = range(8)
# The cells of the row of scalars.
WIDTH, DF, SQUARES, VARIANCE, DECAY, PRIOR_SHARE, NULLITY, PRIOR_DF = range(8)
# And those for forgetting: whether there is any, the sums of the discounts' first three powers, the rows
# seen, and what turns the factor's sum of squares into one of DF + PRIOR_DF degrees of freedom. That is NaN
# until `_count_noise` has worked it out for the rows so far.
DISCOUNTED, FIRST, SECOND, THIRD, SEEN, RESCALE = range(8, 14)
# Rows are padded to a multiple of this, so that inner loops are whole vectors.
LANES = 16
# Beyond this a row is left to the batch code, which knows what can be squared and summed.
_LARGEST = 1e120

_residual_size, _noise_evidence = compiled_part(residual_size), compiled_part(noise_evidence)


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
    """Clear the work row's dependent features, and return its square along the null directions."""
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
    """Count the new row beside the discounted ones."""
    state[SCALARS, FIRST] = decay * state[SCALARS, FIRST] + frequency
    state[SCALARS, SECOND] = decay * decay * state[SCALARS, SECOND] + frequency
    state[SCALARS, THIRD] = decay * decay * decay * state[SCALARS, THIRD] + frequency
    state[SCALARS, SEEN] += frequency
    state[SCALARS, RESCALE] = np.nan


@compiled_part
def _substitute(state: Floats) -> float:
    """Return the work row's leverage, and leave its residual in the place of its response."""
    width, padded, leverage = int(state[SCALARS, WIDTH]), np.uintp(state.shape[1]), 0.0
    for pivot in range(width):
        value = state[WORK, pivot]
        if value != 0:
            leverage += value * value / state[DIAGONAL, pivot]
            row = np.uintp(FACTOR + pivot)
            for column in range(np.uintp(pivot // LANES * LANES), padded):
                state[WORK, column] -= value * state[row, column]
    return leverage


@compiled_part
def _count_noise(state: Floats) -> None:
    """Find what discounted rows say about the noise, as `solve` does. The reference prior has no penalty."""
    width, is_proper = int(state[SCALARS, WIDTH]), state[SCALARS, PRIOR_DF] > 0
    in_use, penalty = float(width) if is_proper else -state[SCALARS, PRIOR_DF], 0.0
    for row in range(FACTOR + width + 1, len(state) if is_proper else 0):
        for column in range(state.shape[1]):
            state[WORK, column] = state[row, column]
        in_use -= _substitute(state)
        penalty += state[WORK, width] * state[WORK, width]
    total, first = state[DIAGONAL, width], state[SCALARS, FIRST]
    residuals = _residual_size(first, state[SCALARS, SECOND], state[SCALARS, THIRD], in_use)
    remembered = first / state[SCALARS, SEEN] if is_proper else 1.0
    squares, state[SCALARS, DF] = _noise_evidence(total - penalty, penalty, in_use, residuals, remembered)
    state[SCALARS, RESCALE] = squares / total if total > 0 else 0.0


@compiled_part
def _settle(state: Floats) -> float:
    """Make the factor ready to answer, and return its degrees of freedom."""
    _restore_prior(state)
    if np.isnan(state[SCALARS, RESCALE]):
        _count_noise(state)
    return float(state[SCALARS, DF] + state[SCALARS, PRIOR_DF])


@compiled
def settle(state: Floats) -> float:
    """Make the factor ready for a `draw`, and return its degrees of freedom."""
    return _settle(state)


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
    """Return the sum of squares that the noise's posterior rests on."""
    return float(state[SCALARS, SQUARES] + state[SCALARS, RESCALE] * state[DIAGONAL, width])


@compiled
def predict(state: Floats, noise: float) -> tuple[float, float]:
    """Return the row's mean and sd, with `noise` times the noise variance added.

    Both are NaN for a row that is unusable or may not be identified, which the batch code then judges.
    """
    df = _settle(state)
    if not _load(state, 0.0):
        return np.nan, np.nan
    outside, width = _keep_identified(state), int(state[SCALARS, WIDTH])
    # The response is left shifted, and so comes out as minus the prediction.
    leverage = _substitute(state)
    if not outside <= leverage:
        return np.nan, np.nan
    variance = state[SCALARS, VARIANCE]
    if not variance:
        variance = _squares(state, width) / (df - 2) if df > 2 else np.nan
    return -state[WORK, width], np.sqrt(variance * (leverage + noise))


@compiled
def draw(state: Floats, normals: Floats, chi_square: float) -> None:
    """Turn standard `normals` (p,) into a draw of the coefficients, in the user's coordinates."""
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
