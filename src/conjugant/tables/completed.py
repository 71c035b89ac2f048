"""Recognise the m completed copies of one table, so that no fit counts them as m times the rows."""

import secrets
from collections import Counter
from typing import TYPE_CHECKING, Any

from conjugant.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

# The columns that number the copies and their rows in a file, as R's mice names them.
COPY_COLUMN, ROW_COLUMN = ".imp", ".id"
_MARK = "conjugant.completed"


def mark_copies(frames: "list[pd.DataFrame]") -> None:
    """Label the frames as copies of one table. pandas carries the label through slices and `concat`."""
    rows, labels = max(map(len, frames), default=0), {frame.attrs.get(_MARK, "") for frame in frames}
    label = labels.pop() if len(labels) == 1 else ""
    if not label.endswith(f" {rows}"):
        label = f"{secrets.token_hex(8)} {rows}"
    for frame in frames:
        frame.attrs[_MARK] = label


def refuse_copies(found: bool) -> None:
    """The one message for copies that were passed as if they were more rows."""
    if found:
        raise DataError(
            "These are several imputations of the same rows, and would count each row many times. To pool a "
            "regression, give regress the Imputations itself, cj.Imputations(frames), or the file that "
            f"impute wrote (with its column {COPY_COLUMN}). For any other fit, use the table with its holes, "
            "or one imputation."
        )


class Copies:
    """Watches the tables of one source go by."""

    def __init__(self) -> None:
        self.found = False
        # Stands in for a file's hash, so that a fit to one whole copy refuses an update with another.
        self.fingerprints: dict[str, str] = {}
        self._rows: Counter[str] = Counter()
        self._first: dict[str, pd.DataFrame] = {}

    def add(self, table: Any) -> None:
        """Note a table. Pieces of one copy are fine: they neither share rows nor outnumber its own."""
        attributes = getattr(table, "attrs", None)
        if hasattr(table, "iloc") and COPY_COLUMN in table.index.names:
            self.found |= table.index.get_level_values(COPY_COLUMN).nunique() > 1
        if not isinstance(attributes, dict) or not (label := attributes.get(_MARK)) or not len(table):
            return
        self._rows[label] += len(table)
        rows = int(label.split()[1])
        if len(table) == rows:
            self.fingerprints[label] = "an imputation of the same rows"
        if label not in self._first:
            self._first[label] = table
            again = table.index.duplicated()
            self.found |= len(table) > rows > 0 or (
                again.any() and _share_rows(table[~again], _first_of(table[again]))
            )
        elif not self.found:
            self.found = self._rows[label] > rows or _share_rows(self._first[label], table)


def _first_of(table: "pd.DataFrame") -> "pd.DataFrame":
    return table[~table.index.duplicated()]


def _share_rows(first: "pd.DataFrame", second: "pd.DataFrame") -> bool:
    """Whether two selections from the copies have the same cells, by and large, under the same labels."""
    if not (first.index.is_unique and second.index.is_unique and first.columns.equals(second.columns)):
        return False
    shared = first.index.intersection(second.index)[:1000]
    alike = first.loc[shared].astype(str).to_numpy() == second.loc[shared].astype(str).to_numpy()
    return bool(alike.size and alike.mean() > 0.5)
