"""Numbering the distinct values among very many whole numbers."""

import numpy as np

from conjugant.support.arrays import Integers
from conjugant.support.parallel import in_threads, spans

# 2^64 over the golden ratio. The top bits of its multiples are spread evenly, whatever the multipliers.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_BLOCK_ROWS = 2**18


def numbered(values: Integers) -> tuple[Integers, Integers]:
    """Number the distinct `values` (n,) from 0, as they appear.

    Return each row's number (n,), and each number's first row.
    """
    slots, size = _slots(values)
    blocks = spans(0, len(values), _BLOCK_ROWS)
    table = np.full(size, len(values), np.min_scalar_type(len(values)))
    for block in blocks:
        np.minimum.at(table, slots[block], np.arange(block.start, block.stop, dtype=table.dtype))
    firsts = np.sort(table[table < len(values)]).astype(np.intp)
    if np.array_equal(slots[firsts], np.arange(len(firsts))):
        return slots, firsts
    table[slots[firsts]] = np.arange(len(firsts))
    numbers = np.empty_like(slots) if slots is values else slots
    in_threads(lambda block: np.copyto(numbers[block], table.take(slots[block])), blocks)
    return numbers, firsts


def _slots(values: Integers) -> tuple[Integers, int]:
    """Give each distinct value a slot of its own in a table. Return the slots (n,) and the table's size."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if high - low < 2 * len(values) + 1000:
        return values - low if low else values, high - low + 1
    # Hashing many rows at once lets their reads of memory overlap, which a probing hash table's do not.
    bits = max(len(values).bit_length() - 2, 1)
    hashes = values.view(np.uint64) * _GOLDEN
    hashes >>= np.uint64(64 - bits)
    slots, owners = hashes.view(np.intp), np.empty(2**bits, np.intp)
    owners[slots] = values

    def displaced_in(block: slice) -> Integers:
        return np.flatnonzero(owners.take(slots[block]) != values[block]) + int(block.start)

    displaced = np.concatenate(in_threads(displaced_in, spans(0, len(values), _BLOCK_ROWS)))
    distinct, places = np.unique(values[displaced], return_inverse=True)
    slots[displaced] = len(owners) + places
    return slots, len(owners) + len(distinct)
