"""The mark on the m completed copies of one table, so that no fit counts them as m times the rows.

Where a join, a conversion or a file has lost the mark, `agreement.py` knows the copies by their cells.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from conjugant.errors import DataError
from conjugant.support.arrays import Booleans
from conjugant.tables import COPY_COLUMN, COPY_MARK

if TYPE_CHECKING:
    import pandas as pd

_COMPARED_ROWS, _COMPARED_BLOCKS = 200, 8

COPIES_ADVICE = (
    "To pool them, give regress, counts or ab the Imputations itself, cj.Imputations(frames), or the file "
    f"that impute wrote (with its column {COPY_COLUMN}). For any other fit, use the table with its holes, or "
    "one imputation."
)


def mark_copies(frames: "list[pd.DataFrame]") -> None:
    """Label the frames as copies of one table. pandas carries the label through slices and `concat`."""
    rows, labels = max(map(len, frames), default=0), {frame.attrs.get(COPY_MARK, "") for frame in frames}
    label = labels.pop() if len(labels) == 1 else ""
    if not label.endswith(f" {rows}"):
        label = f"{secrets.token_hex(8)} {rows}"
    for frame in frames:
        frame.attrs[COPY_MARK] = label


def refuse_copies(are_copies: bool) -> None:
    """Refuse copies that were passed as if they were more rows."""
    if are_copies:
        raise DataError(
            "These are several imputations of the same rows, and would count each row many times. "
            + COPIES_ADVICE
        )


def _marks(frames: "Iterable[pd.DataFrame]") -> "Iterator[tuple[pd.DataFrame, str, int]]":
    """Return each marked frame that has rows, its mark, and how many rows one copy has."""
    marks = ((frame, frame.attrs.get(COPY_MARK)) for frame in frames if len(frame))
    return ((frame, mark, int(mark.split()[1])) for frame, mark in marks if mark)


def marks_of_whole_copies(frames: "Iterable[pd.DataFrame]") -> set[str]:
    """Return the marks that stand in for files' hashes, so that a fit to one copy refuses another."""
    return {mark for frame, mark, rows in _marks(frames) if len(frame) == rows}


def are_several_copies(frames: "Iterable[pd.DataFrame]") -> bool:
    """Return whether the marked frames hold more than one copy. Pieces of one do not outnumber its rows."""
    seen: Counter[str] = Counter()
    for frame, mark, rows in _marks(frames):
        if 0 < seen[mark] > rows - len(frame) or (hasattr(frame, "index") and _is_stack(frame, max(rows, 1))):
            return True
        seen[mark] += len(frame)
    return False


def _is_stack(table: "pd.DataFrame", rows: int) -> bool:
    """Return whether a frame holds several copies of so many rows, and not one resampled or melted."""
    if (repeated := table.index.duplicated()).any():
        later = table[repeated].iloc[:_COMPARED_ROWS]
        alike = _alike(table[~repeated].loc[later.index], later)
        if _mostly(alike) and not alike.all():
            return True
    if len(table) % rows:
        return len(table) > rows and not repeated.any()
    if not repeated.any() and table.index.dtype.kind == "i":
        table = table.sort_index()
    size, starts = min(rows, _COMPARED_ROWS), range(rows, len(table) // 2 + 1, rows)[:_COMPARED_BLOCKS]
    return any(_mostly(_alike(table.iloc[:size], table.iloc[start : start + size])) for start in starts)


def _alike(first: "pd.DataFrame", second: "pd.DataFrame") -> Booleans:
    """Return which cells (rows, columns) of two frames are the same."""
    alike: Booleans = first.to_numpy(object).astype(str) == second.to_numpy(object).astype(str)
    return alike


def _mostly(alike: Booleans) -> bool:
    return bool(alike.mean() > 0.5 and alike.any(axis=0).all())
