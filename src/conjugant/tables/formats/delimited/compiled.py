"""The compiled loops that find the distinct rows of a block of delimited text."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from conjugant.arrays import Booleans, Integers
from conjugant.compiler import compiled

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'
_SLOT_BITS = 16
_MOST_KINDS = 2**14
_KEY_WORDS = 32
# Odd, and with well-mixed bits: 2⁶⁴ over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(8)], np.uint64)
# Multiplying by this gathers the low bit of each of a word's bytes into its top byte.
_GATHERER = np.uint64(0x0102040810204080)
_STRETCH = 4096


@compiled
def special_bits(raw: NDArray[np.uint8], separator: np.uint8) -> NDArray[np.uint8]:
    """A bit for each byte, set at separators, newlines and quotes, and padded to whole words."""
    bits = np.empty(-(-len(raw) // _STRETCH) * _STRETCH // 8, np.uint8)
    words = np.empty(_STRETCH // 8, np.uint64)
    flags, newline, quote = words.view(np.uint8), np.uint8(_NEWLINE), np.uint8(_QUOTE)
    for start in range(0, len(raw), _STRETCH):
        piece, packed = raw[start : start + _STRETCH], bits[start // 8 :]
        for at in range(len(piece)):
            flags[at] = (piece[at] == separator) | (piece[at] == newline) | (piece[at] == quote)
        flags[len(piece) :] = 0
        for at in range(len(words)):
            packed[at] = (words[at] * _GATHERER) >> np.uint64(56)
    return bits


@compiled
def distinct_rows(
    raw: NDArray[np.uint8],
    words: NDArray[Any],
    special: NDArray[np.uint64],
    wanted: Booleans,
    has_quotes: bool,
    empty_too: bool,
) -> Integers:
    """(kinds, 4) for each kind of row, by its `wanted` (width,) cells: (start, stop, row number, repeats).

    `words[i]` is the eight bytes from `raw[i]`, and `special` is the `special_bits` as words.
    The scan stops early at a row that is ragged, or empty unless `empty_too`, and where the kinds
    are too many or too long. Short rows may pass for one whole row. Either way the repeats fall short of
    the number of lines.
    """
    width, one = len(wanted), np.uint64(1)
    kinds, keys = np.empty((_MOST_KINDS, 4), np.intp), np.empty((_MOST_KINDS, _KEY_WORDS), np.uint64)
    slots, key = np.full(2**_SLOT_BITS, -1, np.int32), np.empty(_KEY_WORDS, np.uint64)
    count = row = group = 0
    bits, at = special[0], -1
    # Unsigned indexes spare Numba's test for negative ones.
    while at + 1 < len(raw) and count < _MOST_KINDS:
        row_start, length, mixed, quoted = at + 1, 0, np.uint64(0), False
        for column in range(width):
            start = at + 1
            while True:
                while not bits and group + 1 < len(special):
                    group += 1
                    bits = special[np.uint64(group)]
                at = 64 * group + int(np.intp(trailing_zeros(bits)))
                bits &= bits - one
                if not has_quotes or at >= len(raw):
                    break
                if raw[np.uint64(at)] == _QUOTE:
                    quoted = not quoted
                elif not quoted:
                    break
            # A word from the last few bytes would reach past the block, so rows there stand for themselves.
            while wanted[column] and start <= at < len(words) and length < _KEY_WORDS:
                word, left = words[np.uint64(start)], np.uint64(at - start)
                if left < 8:
                    # A cell's last word ends in its length, as a byte that UTF-8 never has.
                    word = (word & _FIRST_BYTES[left]) | ((np.uint64(0xF8) + left) << np.uint64(56))
                key[np.uint64(length)], mixed = word, (mixed ^ word) * _MIXER
                length, start = length + 1, start + 8
        if at >= len(raw) or raw[np.uint64(at)] != _NEWLINE or length == _KEY_WORDS:
            break
        if at - row_start <= width and not empty_too and at - row_start - (raw[at - 1] == _RETURN) < width:
            break

        slot = mixed >> np.uint64(64 - _SLOT_BITS)
        kind = slots[slot] if at < len(words) else -1
        while kind >= 0:
            same = 0
            while same < length and keys[np.uint64(kind), np.uint64(same)] == key[np.uint64(same)]:
                same += 1
            if same == length:
                break
            slot = (slot + one) % np.uint64(2**_SLOT_BITS)
            kind = slots[slot]
        if kind < 0:
            kind, slots[slot], count = count, count, count + 1
            for position in range(length):
                keys[kind, position] = key[position]
            kinds[kind, 0], kinds[kind, 1], kinds[kind, 2], kinds[kind, 3] = row_start, at + 1, row, 0
        kinds[np.uint64(kind), 3] += 1
        row += 1
    return kinds[:count]
