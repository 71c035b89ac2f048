"""Which of some integer codes occur."""

import numpy as np

from conjugant.support.arrays import Booleans, Integers

# Where the codes are about equally common, so many rows for each are sure to show them all.
_SAMPLED_ROWS = 64


def _step(codes: Integers, count: int) -> int:
    """Return the step of a sample of the rows. It is odd, since designed data often have an even period."""
    return len(codes) // (_SAMPLED_ROWS * count + 1) | 1


def occurring(codes: Integers, count: int) -> Booleans:
    """Return which of `count` codes are among `codes` (n,)."""
    occurs = np.bincount(codes[:: (step := _step(codes, count))], minlength=count) > 0
    return occurs if step == 1 or occurs.all() else np.bincount(codes, minlength=count) > 0


def row_of_each(codes: Integers, count: int) -> Integers:
    """Return a row (count,) that has each code, or -1 where none of the `codes` (n,) is that one."""
    rows = np.full(count, -1, np.intp)
    for step in dict.fromkeys([_step(codes, count), 1]):
        rows[codes[::step]] = np.arange(0, len(codes), step)
        if rows.min(initial=0) >= 0:
            break
    return rows
