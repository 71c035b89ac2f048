"""Products of a narrow matrix in one pass over memory, where BLAS would need a shifted copy."""

import numpy as np

from conjugant.support.arrays import Floats, read_only
from conjugant.support.compiler import compiled

_BLOCK_ROWS = 512
# Keeps the block's rows from all falling on the same cache sets.
_PADDING = 8


def read_only_view(array: Floats) -> Floats:
    """Return the one kind of array that these loops are given, since Numba compiles again for each."""
    return read_only(array.view())


@compiled
def narrow_products(matrix: Floats, response: Floats, weights: Floats, origin: Floats) -> Floats:
    """Return ZᵀZ for Z = √weights · [1, matrix - origin, response - origin]. Empty `weights` mean none."""
    count, features = matrix.shape
    width = features + 2
    padded = (width + 2) // 3 * 3
    block = np.zeros((padded, _BLOCK_ROWS + _PADDING))
    products = np.zeros((padded, padded))
    for start in range(0, count, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, count)
        _transpose(matrix[start:stop], origin, block)
        shift, source, target = origin[features], response[start:stop], block[features + 1]
        for row in range(stop - start):
            target[row] = source[row] - shift
        if len(weights):
            _weigh(weights[start:stop], block)
        for top in range(0, padded, 3):
            for left in range(top, padded, 3):
                _add_tile(block, stop - start, top, left, products)
    result = np.empty((width, width))
    for top in range(width):
        for left in range(top, width):
            result[top, left] = result[left, top] = products[top, left]
    return result


@compiled
def products_and_norms(matrix: Floats, origin: Floats, weights: Floats) -> Floats:
    """Return z · w and ‖R z‖² (2, n) for each row z of [1, matrix - origin].

    The first row of `weights` is w, and the others are the upper triangle R.
    """
    count, features = matrix.shape
    padded = np.zeros(((len(weights) + 2) // 3 * 3, features + 5))
    for row in range(len(weights)):
        for column in range(features + 1):
            padded[row, column] = weights[row, column]
    block, sums = np.zeros((features + 5, _BLOCK_ROWS + _PADDING)), np.zeros((3, _BLOCK_ROWS + _PADDING))
    result = np.zeros((2, count))
    for start in range(0, count, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, count)
        _transpose(matrix[start:stop], origin, block)
        products, norms, a, b, c = result[0, start:stop], result[1, start:stop], sums[0], sums[1], sums[2]
        for top in range(0, len(padded), 3):
            for left in range(max(top - 1, 0), features + 1, 4):
                _add_combinations(block, stop - start, padded, top, left, sums)
            for row in range(0 if top else stop - start):
                products[row], a[row] = a[row], 0.0
            for row in range(stop - start):
                norms[row] += a[row] * a[row] + b[row] * b[row] + c[row] * c[row]
                a[row] = b[row] = c[row] = 0.0
    return result


@compiled
def _add_combinations(block: Floats, count: int, weights: Floats, top: int, left: int, sums: Floats) -> None:
    """Add three combinations of four of the block's features: the twelve weights stay in registers."""
    w, x, y, z = block[left], block[left + 1], block[left + 2], block[left + 3]
    a, b, c, i, j, k = sums[0], sums[1], sums[2], weights[top], weights[top + 1], weights[top + 2]
    aw, ax, ay, az = i[left], i[left + 1], i[left + 2], i[left + 3]
    bw, bx, by, bz = j[left], j[left + 1], j[left + 2], j[left + 3]
    cw, cx, cy, cz = k[left], k[left + 1], k[left + 2], k[left + 3]
    for row in range(count):
        first, second, third, fourth = w[row], x[row], y[row], z[row]
        a[row] += aw * first + ax * second + ay * third + az * fourth
        b[row] += bw * first + bx * second + by * third + bz * fourth
        c[row] += cw * first + cx * second + cy * third + cz * fourth


@compiled
def _transpose(matrix: Floats, origin: Floats, block: Floats) -> None:
    count, features = matrix.shape
    # Read in memory order, which the processor fetches ahead; the scattered writes stay in cache.
    for row in range(count):
        for feature in range(features):
            block[feature + 1, row] = matrix[row, feature] - origin[feature]
    ones = block[0]
    for row in range(count):
        ones[row] = 1.0


@compiled
def _weigh(weights: Floats, block: Floats) -> None:
    roots = block[0]
    for row in range(len(weights)):
        roots[row] = np.sqrt(weights[row])
    for feature in range(1, len(block)):
        target = block[feature]
        for row in range(len(weights)):
            target[row] = target[row] * roots[row] if roots[row] > 0 else 0.0


@compiled
def _add_tile(block: Floats, count: int, top: int, left: int, products: Floats) -> None:
    """Nine dot products at once: their sums and six operands fill the vector registers."""
    a, b, c = block[top], block[top + 1], block[top + 2]
    x, y, z = block[left], block[left + 1], block[left + 2]
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for row in range(count):
        ax, ay, az = ax + a[row] * x[row], ay + a[row] * y[row], az + a[row] * z[row]
        bx, by, bz = bx + b[row] * x[row], by + b[row] * y[row], bz + b[row] * z[row]
        cx, cy, cz = cx + c[row] * x[row], cy + c[row] * y[row], cz + c[row] * z[row]
    for position, total in enumerate((ax, ay, az, bx, by, bz, cx, cy, cz)):
        products[top + position // 3, left + position % 3] += total
