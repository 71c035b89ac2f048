"""Shrinking a block of delimited rows to one row for each distinct answer, with how often it occurs.

Counting a column does not need its ten million cells as text. Rows are compared by the bytes of the wanted
cells, and one of each kind goes on to be parsed as usual, so nothing here decides what a cell means.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.arrays import Integers
from conjugant.tables.formats.delimited.records import Layout, Records

# From this many rows, or bytes, a file repays the half second that Numba takes to load.
MANY_ROWS = 8_000_000
_MANY_BYTES = 200 * 2**20


def worth_condensing(found: Records, file_bytes: int) -> bool:
    """Whether the file is large, going by one of its blocks."""
    return file_bytes >= _MANY_BYTES or len(found.lines) * file_bytes >= MANY_ROWS * len(found.data)


def condense(found: Records, positions: Sequence[int], layout: Layout) -> tuple[Records, Integers] | None:
    """Rows that stand for all those `found`, and how many each stands for.

    None if the block is irregular or too varied, and so must be parsed in full.
    """
    from conjugant.tables.formats.delimited.compiled import distinct_rows, special_bits

    data, raw = found.data, np.frombuffer(found.data, np.uint8)
    if len(raw) < 8:
        return None
    special = special_bits(raw, np.uint8(ord(layout.separator))).view("<u8")
    words: NDArray[Any] = np.ndarray(len(raw) - 7, "<u8", data, strides=1)
    wanted = np.isin(np.arange(layout.width), positions)
    empty_too = layout.width == 1 or layout.keep_empty_rows
    kinds = distinct_rows(raw, words, special, wanted, found.quoted and b'"' in data, empty_too)
    if kinds[:, 3].sum() != len(found.lines):
        return None
    rows = b"".join(data[start:stop] for start, stop in kinds[:, :2].tolist())
    lines = [found.lines[row] for row in kinds[:, 2].tolist()]
    return replace(found, data=rows, lines=lines, checked=True), kinds[:, 3].copy()
