"""Cross-products of a narrow matrix in one pass over memory, where BLAS would need a shifted copy."""

import numpy as np

from conjugant.arrays import Floats
from conjugant.compiler import compiled

_BLOCK_ROWS = 512
# Keeps the block's rows from all falling on the same cache sets.
_PADDING = 8


@compiled
def cross_products(matrix: Floats, response: Floats, weights: Floats, origin: Floats) -> Floats:
    """ZᵀZ for Z = √weights · [1, matrix - origin, response - origin]. Empty `weights` mean none."""
    count, features = matrix.shape
    width = features + 2
    padded = (width + 2) // 3 * 3
    block = np.zeros((padded, _BLOCK_ROWS + _PADDING))
    products = np.zeros((padded, padded))
    for start in range(0, count, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, count)
        _transpose(matrix[start:stop], response[start:stop], origin, block)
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
def _transpose(matrix: Floats, response: Floats, origin: Floats, block: Floats) -> None:
    count, features = matrix.shape
    # Read in memory order, which the processor fetches ahead; the scattered writes stay in cache.
    for row in range(count):
        for feature in range(features):
            block[feature + 1, row] = matrix[row, feature] - origin[feature]
    shift, ones, target = origin[features], block[0], block[features + 1]
    for row in range(count):
        ones[row] = 1.0
        target[row] = response[row] - shift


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
