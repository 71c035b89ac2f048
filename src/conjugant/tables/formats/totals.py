"""Telling the row of totals that closes a spreadsheet from a row of data that is called Total."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from conjugant.arrays import Floats
from conjugant.errors import DataError
from conjugant.tables.options import TotalRow, option
from conjugant.tables.values.numerals import MARKS, MISSING_WORDS, is_number, number_readings

if TYPE_CHECKING:
    import polars as pl

# Written so that both Python and polars can match it.
_TOTAL = (
    r"(?i)^\s*(?:(?:grand |sub-?|overall )?totals?|sum|summe|gesamt(?:summe|ergebnis)?|tota(?:le|al)"
    r"|total g[eé]n[eé]ral|average|mean)\s*(?:\(.*\))?\s*:?\s*$"
)
# The rows above may have been rounded after they were added up.
_ROUNDING = 1e-3


def total_label(row: Sequence[str]) -> int | None:
    """The position of the row's first word, if that is Total or the like."""
    at = next((at for at, cell in enumerate(row) if cell.strip()), None)
    return at if at is not None and re.match(_TOTAL, row[at]) else None


def skipped_total(title: str) -> str:
    """The note for a row that was left out."""
    return f"Skipped the row of totals that ends {title}. If it is data, give {option('total-row', 'keep')}."


def is_total(
    row: Sequence[str], blocks: "Iterable[pl.DataFrame]", choice: TotalRow | None, title: str
) -> bool:
    """Whether to skip a table's last `row`. Where its numbers do not settle that, the table is refused.

    `blocks` hold every row, this one too, as text. They are read only if the row starts with Total.
    """
    if choice == "keep" or (label := total_label(row)) is None:
        return False
    cells = {at: text for at, cell in enumerate(row) if (text := cell.strip()).lower() not in MISSING_WORDS}
    readings = {
        (at, mark): value
        for at, text in cells.items()
        for mark, value in zip(MARKS, number_readings(text), strict=True)
        if value
    }
    if choice == "skip":
        return True
    sums = _sums_above_labels(blocks, label, list(readings))
    stated = np.array(list(readings.values()))

    def adds_up(above: Floats) -> bool:
        return bool(above[0] > 1 and np.isclose(above[1:], stated, rtol=_ROUNDING, atol=0).any())

    if len(sums) == 1:
        if adds_up(sums[0]) or (len(cells) == 1 and len(row) > 1):
            return True
        # A row of totals leaves the other columns of text empty.
        if sum(not is_number(text) for text in cells.values()) > 1 or len(row) == 1:
            return False
        problem = f"starts with {cells[label]!r}, and may be a row of totals or a row of data"
        remedy = f"Give {option('total-row', 'skip')}, or 'keep' if it is data."
    elif adds_up(sums[-1]) or adds_up(sums[-1] - sums[-2]):
        problem = f"is one of several rows like {cells[label]!r} that hold totals of the other rows"
        remedy = f"Delete them, or to read them as data give {option('total-row', 'keep')}."
    else:
        return False
    raise DataError(f"The last row of {title} {problem}. {remedy}")


def _sums_above_labels(
    blocks: "Iterable[pl.DataFrame]", label: int, columns: Sequence[tuple[int, str]]
) -> list[Floats]:
    """At each of the last two rows with such a label: the count, then the sums, of the other rows above.

    `columns` are positions, each with a decimal mark to read it by.
    """
    import polars as pl

    numbers = [
        pl.nth(at).str.replace_all(f"[^-+0-9eE{mark}]", "").str.replace(",", ".").alias(f"{at}{mark}")
        for at, mark in columns
    ]
    running = np.zeros(1 + len(columns))
    found: list[Floats] = []
    for block in blocks:
        labelled = block.to_series(label).str.contains(_TOTAL).fill_null(False).to_numpy()
        values = block.select(pl.repeat(1, pl.len()), *numbers).cast(pl.Float64, strict=False).to_numpy()
        sums = running + np.cumsum(np.where(labelled[:, None] | ~np.isfinite(values), 0, values), axis=0)
        running, found = sums[-1], [*found, *sums[labelled][-2:]][-2:]
    return found
