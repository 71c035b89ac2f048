"""A regression's table with its holes, held whole, and its completed copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from conjugant.completion import Imputations
from conjugant.completion.whole_table import finite_batch
from conjugant.errors import DataError
from conjugant.regression.terms import Design
from conjugant.regression.terms.values import crossed
from conjugant.regression.terms.variables import unchecked_numbers
from conjugant.rows.cleaning import holes_in
from conjugant.rows.weighting import Weighting, as_numbers, refuse_shuffled
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Batch, Kind, Labels, Source, as_dates, number_labels, numbers_or_codes, take_rows

# A factor with more levels than this names groups of rows. It is not imputed, nor is each level a predictor.
_MOST_LEVELS = 100


@dataclass(frozen=True)
class HoledTable:
    """The `whole` table, and the `rows` of it that can be completed, whose `weighting` is given.

    `columns` are those rows' numbers and level codes that take part in the imputation, with NaN for holes.
    `groupings` are the codes of their multilevel groups, in the design's order, then of any large factors.
    """

    whole: Batch
    kinds: Mapping[str, Kind]
    rows: Integers
    weighting: Weighting
    columns: Mapping[str, Floats]
    groupings: Sequence[Integers]

    @classmethod
    def read(cls, design: Design, auxiliary: Sequence[str], source: Source, weighting: Weighting) -> Self:
        """Read all the rows. One that lacks its group, a date or its weight cannot be completed."""
        kinds = {**design.kinds, **{name: source.kind(name) for name in auxiliary}}
        whole = finite_batch(source.batches({**kinds, **weighting.columns}, rereadable=True))
        if whole is None:
            raise DataError("There are no usable rows.")
        factors = {variable.column for variable in design.variables if variable.factor}
        factors |= {name for name, kind in kinds.items() if kind == "text"}
        large = [name for name in kinds if name in factors and _level_count(whole, name) > _MOST_LEVELS]
        grouping_names = {factor.column for grouping in design.groupings for factor in grouping.factors}
        groups = [name for name in kinds if name in large or name in grouping_names]
        needed = {name: kind for name, kind in design.kinds.items() if name in groups or kind == "date"}

        is_usable = ~np.any([np.zeros(whole.rows, bool), *holes_in(whole, needed)[0].values()], axis=0)
        if (weights := weighting.weights) is not None:
            refuse_shuffled("se" if weighting.are_errors else "weights", weights, source.index)
            weights = as_numbers("weights", whole.columns[weights] if isinstance(weights, str) else weights)
            if len(weights) != whole.rows:
                raise DataError(f"There are {len(weights):,} weights for {whole.rows:,} rows.")
            is_usable &= weights > 0
        if design.offset:
            is_usable &= unchecked_numbers(design.offset.node, whole) != -np.inf
        if not len(rows := np.flatnonzero(is_usable)):
            raise DataError("There are no usable rows: each lacks its group, its date or its weight.")

        usable = take_rows(whole, rows)
        factors_of = [[factor.column for factor in grouping.factors] for grouping in design.groupings]
        groupings = [
            crossed([_labels(usable, name) for name in names])[0]
            for names in (*factors_of, *([name] for name in large if name not in grouping_names))
        ]
        columns = {name: numbers_or_codes(usable.columns[name]) for name in kinds if name not in groups}
        return cls(
            whole,
            kinds,
            rows,
            replace(weighting, weights=None if weights is None else weights[rows]),
            columns,
            groupings,
        )

    def batch(self, columns: Mapping[str, Floats], places: Integers | None = None) -> Batch:
        """Return the usable rows, or those at some `places` among them, with these `columns` swapped in."""
        rows = self.rows if places is None else self.rows[places]
        others = {name: cells for name, cells in self.whole.columns.items() if name not in columns}
        batch = take_rows(replace(self.whole, columns=others), rows)
        given = {name: _stored(self.whole.columns[name], values) for name, values in columns.items()}
        return replace(batch, columns={**batch.columns, **given})

    def completed(self, fills: Mapping[str, Floats]) -> Batch:
        """Return the whole table, with these values in each column's holes."""
        columns = dict(self.whole.columns)
        for name, cells in fills.items():
            if len(cells):
                values = numbers_or_codes(columns[name]).copy()
                values[self.rows[np.isnan(self.columns[name])]] = cells
                columns[name] = _stored(columns[name], values)
        return replace(self.whole, columns=columns)

    def imputations(self, copies: Sequence[Batch]) -> Imputations:
        """Return the completed `copies` as frames.

        They suit the formula, so they refuse none of its terms.
        """
        import pandas as pd

        frames = (
            pd.DataFrame(
                {name: _in_pandas(cells, self.kinds.get(name)) for name, cells in copy.columns.items()}
            )
            for copy in copies
        )
        holes = {
            position: self.rows[np.isnan(self.columns[name])]
            for position, name in enumerate(self.whole.columns)
            if name in self.columns and np.isnan(self.columns[name]).any()
        }
        return Imputations.of(frames, None, holes=holes)


def _labels(batch: Batch, name: str) -> Labels:
    """Return a column as labels, among which a missing cell is one more."""
    column = batch.columns[name]
    labels = column if isinstance(column, Labels) else number_labels(column, "number")
    return Labels(labels.codes + 1, ("", *labels.levels))


def _level_count(batch: Batch, name: str) -> int:
    return int(np.count_nonzero(np.bincount(_labels(batch, name).codes)[1:]))


def _stored(like: Floats | Labels, values: Floats) -> Floats | Labels:
    """Return the `values` of `numbers_or_codes` as a column `like` the original."""
    if isinstance(like, Labels):
        return replace(like, codes=np.where(np.isnan(values), -1, values).astype(np.intp))
    return values


def _in_pandas(column: Floats | Labels, kind: Kind | None) -> Any:
    import pandas as pd

    if isinstance(column, Labels):
        labels = pd.Categorical.from_codes(column.codes, pd.Index(column.levels))
        return labels if column.declared else np.asarray(labels)
    if kind == "date":
        return as_dates(column)
    return pd.Series(column).astype("boolean") if kind == "boolean" else column
