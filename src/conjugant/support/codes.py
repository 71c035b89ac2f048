"""Which of some integer codes occur."""

import numpy as np

from conjugant.support.arrays import Integers

# Where the codes are about equally common, so many rows for each are sure to show them all.
_SAMPLED_ROWS = 64


def row_of_each(codes: Integers, count: int) -> Integers:
    """Return a row (count,) that has each code, or -1 where none of the `codes` (n,) is that one."""
    rows = np.full(count, -1, np.intp)
    # An odd step, since designed data often repeat with an even period.
    for step in dict.fromkeys([len(codes) // (_SAMPLED_ROWS * count + 1) | 1, 1]):
        rows[codes[::step]] = np.arange(0, len(codes), step)
        if rows.min(initial=0) >= 0:
            break
    return rows
