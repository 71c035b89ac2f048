"""Cross-products and Cholesky factors of many small groups, whose rows may come in any order."""

import numpy as np

from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.compiler import compiled

# So many rows of a group stay in the fastest cache while their products are summed.
_RUN_ROWS = 512


@compiled
def add_products(columns: Floats, roots: Floats, codes: Integers, origins: Floats, products: Floats) -> None:
    """Add each row's zzᵀ, for z = √weight · [1, columns - its group's origin], to its group's `products`.

    `columns` is (p, n), the weights' `roots` are (n,), and `products` (groups, (p + 1)(p + 2) / 2) are
    lower triangles, row by row.
    """
    width = np.uintp(len(columns))
    one, values = np.uintp(1), np.ones(len(columns) + 1)
    for row in range(len(codes)):
        group, cell = np.uintp(codes[row]), np.uintp(0)
        values[0] = roots[row]
        for column in range(width):
            values[column + one] = roots[row] * (columns[column, row] - origins[group, column])
        for left in range(width + one):
            value = values[left]
            for right in range(left + one):
                products[group, cell + right] += value * values[right]
            cell += left + one


@compiled
def add_sorted_products(
    columns: Floats, roots: Floats, codes: Integers, origins: Floats, products: Floats
) -> None:
    """Do the same for a few groups. With each group's rows side by side, a sum runs over whole vectors."""
    width, count = columns.shape
    ends, order = np.zeros(len(products) + 1, np.uint32), np.empty(count, np.uint32)
    for row in range(count):
        ends[np.uintp(codes[row] + 1)] += np.uint32(1)
    for group in range(len(products)):
        ends[group + 1] += ends[group]
    for row in range(count):
        code = np.uintp(codes[row])
        order[ends[code]] = row
        ends[code] += np.uint32(1)
    values = np.empty((width + 1, _RUN_ROWS))
    for group in range(len(products)):
        for start in range(ends[group - 1] if group else 0, ends[group], _RUN_ROWS):
            rows, cell = order[start : min(start + _RUN_ROWS, ends[group])], 0
            for at in range(len(rows)):
                values[0, at] = roots[rows[at]]
            for column in range(width):
                origin, source, target = origins[group, column], columns[column], values[column + 1]
                for at in range(len(rows)):
                    target[at] = (source[rows[at]] - origin) * values[0, at]
            for left in range(width + 1):
                for right in range(left + 1):
                    total = 0.0
                    for at in range(len(rows)):
                        total += values[left, at] * values[right, at]
                    products[group, cell + right] += total
                cell += left + 1


@compiled
def factorise(products: Floats, roots: Floats, safe: Booleans, largest_inflation: float) -> None:
    """Fill `roots` (groups, w, w) with upper Cholesky factors, and mark those that kept their digits.

    A column of zeros stands apart, and leaves a zero row.
    """
    width = roots.shape[1]
    inverse = np.zeros(width)
    for group in range(len(products)):
        root, cell, sound = roots[group], 0, True
        for column in range(width):
            for row in range(column + 1):
                rest = products[group, cell + row]
                for earlier in range(row):
                    rest -= root[earlier, row] * root[earlier, column]
                if row == column:
                    root[row, column] = np.sqrt(rest)
                elif root[row, row] != 0:
                    root[row, column] = rest / root[row, row]
            cell += column + 1
        for row in range(width):
            squares = products[group, row * (row + 3) // 2]
            if squares == 0:
                continue
            # This row of the inverse has the column's variance inflation as its squared norm.
            inflation = 0.0
            for column in range(row, width):
                rest = 1.0 if column == row else 0.0
                for earlier in range(row, column):
                    rest -= inverse[earlier] * root[earlier, column]
                inverse[column] = rest / root[column, column] if rest != 0 else 0.0
                inflation += squares * inverse[column] ** 2
            sound = sound and inflation <= largest_inflation
        safe[group] = sound
