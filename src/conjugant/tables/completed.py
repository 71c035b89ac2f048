"""Recognise the m completed copies of one table, so that no fit counts them as m times the rows.

pandas frames carry a mark. Where a join, a conversion or a file has lost it, the filled cells themselves
give the copies away: they are random to the last digit, so no other data hold two draws of the same hole.
"""

import secrets
from collections import Counter, deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.arrays import Booleans, Floats
from conjugant.errors import DataError
from conjugant.tables.formats.cells import is_a

if TYPE_CHECKING:
    import pandas as pd

# The columns that number the copies and their rows in a file, as R's mice names them.
COPY_COLUMN, ROW_COLUMN = ".imp", ".id"
_MARK = "conjugant.completed"
_SAME_ROWS = "an imputation of the same rows"

# For this process's latest imputations: their mark, and by column the keys (m, holes) of some filled cells.
_WATCHED: deque[tuple[str, dict[str, Any]]] = deque(maxlen=8)
_KEYS_A_COLUMN = 1024
# A key leaves out a number's last bits, which parsers get wrong. It must still be far finer than the draws.
_LOOSE_BITS, _FINEST = 4, 1e-10


def mark_copies(frames: "list[pd.DataFrame]") -> None:
    """Label the frames as copies of one table. pandas carries the label through slices and `concat`."""
    rows, labels = max(map(len, frames), default=0), {frame.attrs.get(_MARK, "") for frame in frames}
    label = labels.pop() if len(labels) == 1 else ""
    if not label.endswith(f" {rows}"):
        label = f"{secrets.token_hex(8)} {rows}"
    for frame in frames:
        frame.attrs[_MARK] = label


def watch_fills(copy: "pd.DataFrame", fills: Mapping[str, Floats]) -> None:
    """Remember some of each column's filled cells (m, holes), for the copies of which this is one."""
    columns = {}
    for name, cells in fills.items():
        if len(cells) > 1:
            cells = cells[:, :: cells.size // _KEYS_A_COLUMN + 1]
            coarseness = np.spacing(np.abs(cells).max(axis=0)) * 2**_LOOSE_BITS
            if (telling := coarseness < _FINEST * np.ptp(cells, axis=0)).any():
                columns[name] = _keys(cells[:, telling])
    if columns:
        _WATCHED.append((copy.attrs[_MARK], columns))


def _keys(values: Floats) -> Any:
    return values.view(np.int64) >> _LOOSE_BITS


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
        self._marked_twice = self._any_unread = False
        self._whole: set[str] = set()
        self._rows: Counter[str] = Counter()
        self._first: dict[str, pd.DataFrame] = {}
        self._seen: dict[tuple[str, str], Booleans] = {}

    @property
    def found(self) -> bool:
        """Whether several copies of the same rows have gone by."""
        draws = (seen.sum(axis=0) for seen in self._seen.values())
        return self._marked_twice or any((each > 1).sum() > (each == 1).sum() for each in draws)

    @property
    def fingerprints(self) -> dict[str, str]:
        """Stands in for a file's hash, so that a fit to one whole copy refuses an update with another."""
        labels = {label for (label, _), seen in self._seen.items() if seen.any(axis=0).mean() > 0.75}
        return dict.fromkeys(sorted(self._whole | labels), _SAME_ROWS)

    def look(self, columns: Mapping[str, Any]) -> None:
        """Note a batch as it is read, if some table could not be looked into beforehand."""
        if self._any_unread:
            self._search(columns)

    def _search(self, columns: Any) -> None:
        """Note which watched cells are in a frame or a mapping. One column of each imputation is enough."""
        by_name: dict[str, dict[str, Any]] = {}
        for label, watched in tuple(_WATCHED):
            if (name := next((name for name in watched if name in columns), None)) is not None:
                by_name.setdefault(name, {})[label] = watched[name]
        for name, wanted in by_name.items():
            if str(getattr(column := columns[name], "dtype", "")).lower() != "float64":
                continue
            keys, sieve = _keys(np.asarray(column, float)), np.zeros(2**16, bool)
            sieve[np.concatenate(list(wanted.values()), axis=None).astype(np.uint16)] = True
            keys = np.sort(keys[sieve.take(keys.astype(np.uint16))])
            for label, each in wanted.items():
                seen = keys.searchsorted(each) < keys.searchsorted(each, "right")
                self._seen[label, name] = seen | self._seen.get((label, name), False)

    def add(self, table: Any) -> None:
        """Note a table. Pieces of one copy are fine: they neither share rows nor outnumber its own."""
        attributes = getattr(table, "attrs", None)
        if hasattr(table, "iloc") and COPY_COLUMN in table.index.names:
            self._marked_twice |= table.index.get_level_values(COPY_COLUMN).nunique() > 1
        if not isinstance(attributes, dict) or not (label := attributes.get(_MARK)) or not len(table):
            if isinstance(table, Mapping) or any(
                is_a(table, each, "DataFrame") for each in ("pandas", "polars")
            ):
                self._search(table)
            else:
                self._any_unread = True
            return
        self._rows[label] += len(table)
        rows = int(label.split()[1])
        if len(table) == rows:
            self._whole.add(label)
        if label not in self._first:
            self._first[label] = table
            if len(table) > rows > 0 or _repeats_rows(table):
                self._marked_twice |= not _is_one_copy(table, label)
        elif not self._marked_twice:
            self._marked_twice = self._rows[label] > rows or _share_rows(self._first[label], table)


def _repeats_rows(table: "pd.DataFrame") -> bool:
    if not (again := table.index.duplicated()).any():
        return False
    later = table[again]
    return _share_rows(table[~again], later[~later.index.duplicated()])


def _is_one_copy(table: "pd.DataFrame", label: str) -> bool:
    """Whether it has filled cells, and one draw of each. Then the user repeated its rows, as `melt` does."""
    import pandas as pd

    keys = _keys(pd.DataFrame(table).select_dtypes("float64").to_numpy(float))
    watched = (each for mark, columns in tuple(_WATCHED) if mark == label for each in columns.values())
    return max((int(np.isin(each, keys).sum(axis=0).max()) for each in watched), default=0) == 1


def _share_rows(first: "pd.DataFrame", second: "pd.DataFrame") -> bool:
    """Whether two selections from the copies have the same cells, by and large, under the same labels."""
    if not (first.index.is_unique and second.index.is_unique and first.columns.equals(second.columns)):
        return False
    shared = first.index.intersection(second.index)[:1000]
    alike = first.loc[shared].astype(str).to_numpy() == second.loc[shared].astype(str).to_numpy()
    return bool(alike.size and alike.mean() > 0.5)
