"""The mark on the m completed copies of one table, so that no fit counts them as m times the rows.

Where a join, a conversion or a file has lost the mark, `agreement.py` knows the copies by their cells.
"""

import secrets
from collections import Counter
from typing import TYPE_CHECKING, Any

from conjugant.errors import DataError
from conjugant.support.arrays import Booleans

if TYPE_CHECKING:
    import pandas as pd

# The columns that number the copies and their rows in a file, as R's mice names them.
COPY_COLUMN, ROW_COLUMN = ".imp", ".id"
_MARK = "conjugant.completed"
_SAME_ROWS = "an imputation of the same rows"
_COMPARED_ROWS, _COMPARED_BLOCKS = 200, 8

COPIES_ADVICE = (
    "To pool a regression, give regress the Imputations itself, cj.Imputations(frames), or the file that "
    f"impute wrote (with its column {COPY_COLUMN}). For any other fit, use the table with its holes, or one "
    "imputation."
)


def mark_copies(frames: "list[pd.DataFrame]") -> None:
    """Label the frames as copies of one table. pandas carries the label through slices and `concat`."""
    rows, labels = max(map(len, frames), default=0), {frame.attrs.get(_MARK, "") for frame in frames}
    label = labels.pop() if len(labels) == 1 else ""
    if not label.endswith(f" {rows}"):
        label = f"{secrets.token_hex(8)} {rows}"
    for frame in frames:
        frame.attrs[_MARK] = label


def refuse_copies(are_copies: bool) -> None:
    """Refuse copies that were passed as if they were more rows."""
    if are_copies:
        raise DataError(
            "These are several imputations of the same rows, and would count each row many times. "
            + COPIES_ADVICE
        )


class Copies:
    """Reads the marks on one source's tables.

    `numbered` says that an index numbers several copies, and `stacked` that the marked rows seem to be
    several. `fingerprints` stand in for files' hashes, so that a fit to one copy refuses another.
    """

    def __init__(self) -> None:
        self.numbered = self.stacked = False
        self.fingerprints: dict[str, str] = {}
        self._rows: Counter[str] = Counter()

    def add(self, table: Any) -> None:
        """Note a table. Pieces of one copy are fine, since they do not outnumber its rows."""
        if not hasattr(table, "iloc"):
            return
        if COPY_COLUMN in table.index.names:
            self.numbered |= table.index.get_level_values(COPY_COLUMN).nunique() > 1
        if (label := table.attrs.get(_MARK)) and len(table):
            rows = int(label.split()[1])
            if len(table) == rows:
                self.fingerprints[label] = _SAME_ROWS
            self.stacked |= 0 < self._rows[label] > rows - len(table) or _is_stack(table, max(rows, 1))
            self._rows[label] += len(table)


def _is_stack(table: "pd.DataFrame", rows: int) -> bool:
    """Whether a frame holds several copies of so many rows, as against one that was resampled or melted."""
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
    """Which cells (rows, columns) of two frames are the same."""
    alike: Booleans = first.to_numpy(object).astype(str) == second.to_numpy(object).astype(str)
    return alike


def _mostly(alike: Booleans) -> bool:
    return bool(alike.mean() > 0.5 and alike.any(axis=0).all())
