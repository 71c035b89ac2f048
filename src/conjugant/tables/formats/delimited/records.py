"""Cutting delimited text into blocks of whole rows of the right width.

polars pads short rows and, where it skips columns, overlooks long ones and stray quotes. So the separators,
quotes and line ends of each block are looked at first, and a block that is not regular is mended.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from conjugant.support import limits
from conjugant.tables.formats.decoding import Block
from conjugant.tables.formats.delimited.mending import Records, RowLayout, mend, unclosed_quote

_NEWLINE, _RETURN, _QUOTE = b'\n\r"'


def some_lines(block: Block, start: int, stop: int) -> Block:
    """Return the part of a block from the line `start` up to the line `stop`."""
    first, last = (min(max(line - block.first_line, 0), block.lines) for line in (start, max(start, stop)))
    if last - first == block.lines:
        return block
    offsets = np.append(0, np.flatnonzero(np.frombuffer(block.data, np.uint8) == _NEWLINE) + 1)
    return Block(
        block.data[offsets[first] : offsets[last]], block.first_line + first, last - first, block.is_last
    )


def whole_rows(blocks: Iterable[Block], layout: RowLayout) -> Iterator[Callable[[], Records]]:
    """Yield for each block a function that gives its rows, on any thread.

    Quotes decide where rows end, so a block with odd ones is mended here, and may leave lines to the next.
    """
    rest = None
    for block in blocks:
        if rest:
            block = Block(rest.data + block.data, rest.first_line, rest.lines + block.lines, block.is_last)
        if check := _check_for(block, layout):
            rest = None
            yield check
            continue
        records, used = mend(block.data, block.first_line, layout, block.is_last)
        rest = some_lines(block, block.first_line + used, block.first_line + block.lines)
        if len(rest.data) > limits.LINE_BYTES:
            raise unclosed_quote(rest.first_line, layout.title)
        yield partial(Records, *records)


def _check_for(block: Block, layout: RowLayout) -> Callable[[], Records] | None:
    """Return what checks a block that is sure to end with a row. None if its quotes are odd."""
    if _QUOTE not in block.data:
        return partial(_checked, block, layout, is_quoted=False)
    raw, edges = np.frombuffer(block.data, dtype=np.uint8), f'\n\r"{layout.separator}'.encode()
    quotes = np.flatnonzero(raw == _QUOTE)
    # The block ends with a newline, so a quote at its very start finds one before it too.
    if not np.isin(raw.take(quotes - 1), list(f"\n {layout.separator}".encode())).any():
        return partial(_checked, block, layout, is_quoted=False)  # None could open a cell: they are inches.
    # Some programs put a space between a separator and an opening quote.
    before, after = quotes[::2] - 1, quotes[1::2] + 1
    is_padded = (raw.take(before) == ord(" ")) & (raw.take(before - 1, mode="wrap") == ord(layout.separator))
    neighbours = raw.take(before[~is_padded]).tobytes() + raw.take(after).tobytes()
    if len(quotes) % 2 or neighbours.translate(None, edges):
        return None
    if is_padded.any():
        block = block._replace(data=np.delete(raw, before[is_padded]).tobytes())
    return partial(_checked, block, layout, is_quoted=True)


def _checked(block: Block, layout: RowLayout, is_quoted: bool) -> Records:
    return _trimmed(block, layout, is_quoted) or mend(block.data, block.first_line, layout)[0]


def _trimmed(block: Block, layout: RowLayout, is_quoted: bool) -> Records | None:
    """Return the rows without empty ones, and without a separator too many at their ends.

    None if some row still lacks the right width. Quotes must pair up.
    """
    raw, width, first = np.frombuffer(block.data, dtype=np.uint8), layout.width, block.first_line
    is_mark = raw == ord(layout.separator)
    is_mark |= raw == _NEWLINE
    if is_quoted:
        is_mark |= raw == _QUOTE
    places = np.flatnonzero(is_mark)
    # Nearly always, each line has the right number of separators and something between them.
    if not is_quoted and len(places) == width * block.lines:
        ends = places[width - 1 :: width]
        if (raw.take(ends) == _NEWLINE).all() and (ends - places[::width] >= width + 1).all():
            return Records(block.data, range(first, first + block.lines), is_quoted=False)
    marks, lines = raw.take(places), np.arange(first, first + block.lines)
    if is_quoted:
        is_quote = marks == _QUOTE
        is_outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
        if not (ends_row := is_outside[marks == _NEWLINE]).all():
            is_full = np.diff(np.flatnonzero(marks[~is_quote] == _NEWLINE), prepend=-1) == width
            if width > 1 and (~ends_row[:-1] & is_full[:-1] & is_full[1:]).any():
                return None  # Stray quotes may have joined whole rows.
            lines = lines[np.append(True, ends_row[:-1])]
        quotes = np.diff(np.cumsum(is_quote, dtype=np.int32)[is_outside & (marks == _NEWLINE)], prepend=0)
        places, marks = places[is_outside], marks[is_outside]
    last_marks = np.flatnonzero(marks == _NEWLINE)
    cells, ends = np.diff(last_marks, prepend=-1), places.take(last_marks)
    lengths, has_return = np.diff(ends, prepend=-1), raw.take(ends - 1) == _RETURN
    # In a table of one column, an empty line is how a missing cell is written.
    is_blank = (lengths - has_return == cells) & (width > 1)
    if is_quoted and width > 1 and (~is_blank & (lengths - has_return - quotes == cells)).any():
        return None  # Only the csv module can tell whether "","" is empty.
    is_kept = ~is_blank | ((cells >= width) & layout.keep_empty_rows)
    is_odd = is_kept & (cells != width)
    spares = (ends - has_return - 1)[is_odd]
    if (cells[is_odd] != width + 1).any() or (raw.take(spares) != ord(layout.separator)).any():
        return None
    data = block.data
    if len(spares) or not is_kept.all():
        is_wanted = np.repeat(is_kept, lengths)
        is_wanted[spares] = False
        data = raw[is_wanted].tobytes()
    return Records(data, lines[is_kept], int((~is_kept & (cells >= width)).sum()), is_quoted)
