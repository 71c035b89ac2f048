"""The columns of a table whose values repeat, and so may name groups of rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from conjugant.errors import InputError, unwarned
from conjugant.expressions import Name, names_in, unparse
from conjugant.regression.checking.rows import CheckedRows
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Kind, Labels, Source, numbers_or_codes
from conjugant.tables.batches import end_to_end

MOST_COLUMNS = 200
# Fractions that never repeat in so many rows are measurements.
_PROBED_ROWS = 5000
# With more groups than this for each row, too few rows share one.
_MOST_GROUPS = 0.9


@dataclass(frozen=True, eq=False)
class GroupColumn:
    """The `codes` (n,) of `count` groups, and `count` itself for a blank. Numbers have `values` (n,)."""

    name: str
    codes: Integers
    count: int
    values: Floats | None
    in_formula: bool

    @property
    def order(self) -> tuple[bool, bool]:
        """A sort key. Among columns with the same groups, the likeliest to be their name comes first."""
        return self.values is not None and bool(np.any(self.values % 1 > 0)), self.in_formula

    @property
    def as_factor(self) -> str:
        """The column as a formula would write its groups."""
        return unparse(Name(self.name)) if self.values is None else f"C({unparse(Name(self.name))})"

    def holds(self, clusters: Integers) -> bool:
        """Return whether each of the `clusters` (n,) lies within one group."""
        groups = np.empty(clusters.max() + 1, np.intp)
        groups[clusters] = self.codes
        return bool((groups[clusters] == self.codes).all())

    def restates(self, response: Floats) -> bool:
        """Return whether the groups only cut the `response` (n,) into ranges, as a rounded copy does."""
        ranges = pd.Series(response).groupby(self.codes).agg(["min", "max"]).drop(self.count, errors="ignore")
        lows, highs = ranges.sort_values(["min", "max"]).to_numpy().T
        if (highs[:-1] >= lows[1:]).any():
            return False
        # Groups with huge effects do not overlap either, but they leave wide gaps.
        covered = np.sum(highs - lows)
        return bool(covered > (highs[-1] - lows[0]) / 2 or (not covered and not np.any(lows % 1)))

    def has_trend(self, residuals: Floats) -> bool:
        """Return whether a line in the values explains most of how the groups' `residuals` (n,) differ."""
        if self.values is None:
            return False
        is_known = self.codes < self.count
        codes, values, residuals = self.codes[is_known], self.values[is_known], residuals[is_known]
        sums, centred = np.bincount(codes, residuals - residuals.mean()), values - values.mean()
        beyond_chance = np.sum(sums**2 / np.bincount(codes)) - (self.count - 1) * residuals.var()
        return bool((centred @ residuals) ** 2 > 0.7 * beyond_chance * (centred @ centred))


def group_columns(rows: CheckedRows, table: Source) -> list[GroupColumn]:
    """Return the columns that group the checked `rows`, apart from the response's and the weights'."""
    model = rows.fit.model

    def spelled(names: Any) -> set[str]:
        return {table.names[table.position(name)] for name in names}

    needed, in_formula = spelled(model.label_columns), spelled(model.design.predictor_kinds)
    skipped = spelled([*names_in(model.design.response.node), *model.weighting.columns]) - needed
    names = [name for name in table.default_names if name not in skipped]
    kinds: dict[str, Kind] = {}
    columns = []
    # Nobody has asked for these columns, so one that cannot be read is passed over in silence.
    with unwarned():
        for name in sorted(names, key=lambda name: name not in needed | in_formula)[:MOST_COLUMNS]:
            with suppress(InputError):
                kinds[name] = table.kind(name)
        read = _repeating(table, kinds)
    for name, column in read.items():
        if isinstance(column, Labels):
            column = numbers_or_codes(column)
        codes, distinct = pd.factorize(values := column[rows.positions])
        if 2 <= (count := len(distinct)) <= _MOST_GROUPS * rows.count or name in needed:
            is_number = kinds[name] in ("number", "date")
            columns.append(
                GroupColumn(
                    name, codes % (count + 1), count, values if is_number else None, name in in_formula
                )
            )
    return columns


def _repeating(table: Source, kinds: Mapping[str, Kind]) -> dict[str, Any]:
    """Return the whole of those columns that can be read, and that are not measurements."""
    runs: dict[str, list[Any]] = {name: [] for name in kinds}
    try:
        for batch in table.batches(kinds, rereadable=True) if kinds else ():
            for name in list(runs):
                column = batch.columns[name]
                if not runs[name] and _is_measurement(column):
                    del runs[name]
                else:
                    runs[name].append(column if isinstance(column, Labels) else column.copy())
    except InputError:
        halves = [list(kinds)[::2], list(kinds)[1::2]] if len(kinds) > 1 else []
        parts = [_repeating(table, {name: kinds[name] for name in half}) for half in halves]
        return {name: column for part in parts for name, column in part.items()}
    return {name: end_to_end(parts) for name, parts in runs.items()}


def _is_measurement(column: Any) -> bool:
    if isinstance(column, Labels) or len(column) < _PROBED_ROWS:
        return False
    first = column[:_PROBED_ROWS]
    with np.errstate(invalid="ignore"):
        return bool(np.any(first % 1 > 0)) and len(np.unique(first)) > 0.99 * np.isfinite(first).sum()
