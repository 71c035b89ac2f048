"""One row's inputs as numbers, and its features, without the fixed costs of reading a table."""

import math
import struct
from collections.abc import Callable, Mapping
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

from conjugant.errors import DataError
from conjugant.expressions import Call, Name, Node, evaluate
from conjugant.regression.terms import Design, Layout
from conjugant.regression.terms.bases import Localised
from conjugant.regression.terms.variables import STANDARDISERS, options_of
from conjugant.support.arrays import Floats
from conjugant.tables import Batch, Column, Kind, Labels, Source, is_row, number_labels

_MOST_REMEMBERED = 20_000


class RowEncoder:
    """Turns a mapping's cells into one number for each of `kinds`. Text becomes its place in `levels`."""

    def __init__(self, kinds: Mapping[str, Kind], source_of: Callable[[Any], Source]) -> None:
        self.kinds, self.names, self._source_of = kinds, list(kinds), source_of
        self.levels: list[str] = []
        self._codes: dict[str, int] = {}
        self._others = [(at, name) for at, name in enumerate(kinds) if kinds[name] != "number"]
        self._remembered: dict[tuple[str, type, Any], float] = {}
        # With one name, itemgetter would not give a tuple.
        self._cells: Callable[[Any], Any] = (
            itemgetter(*kinds) if len(kinds) > 1 else lambda row: [row[name] for name in kinds]
        )
        self._pack = struct.Struct(f"{len(kinds)}d").pack_into

    def read(self, row: Any, values: Floats) -> None:
        """Fill the start of `values`, with NaN for a missing cell."""
        if type(row) is dict:
            try:
                cells = self._cells(row)
                if self._others:
                    cells = list(cells)
                    for at, name in self._others:
                        cells[at] = self._remembered[name, type(cells[at]), cells[at]]
                return self._pack(values.data, 0, *cells)
            except (KeyError, TypeError, OverflowError, struct.error):
                pass
        return self._read_as_table(row, values)

    def _read_as_table(self, row: Any, values: Floats) -> None:
        if hasattr(row, "keys"):
            row = dict(row)
        if not (is_row(row) or (isinstance(row, dict) and not row)):
            raise DataError("x must be one row: a dict from each column's name to one value.")
        if not self.kinds:
            return
        (batch,) = self._source_of({name: [cell] for name, cell in row.items()}).batches(self.kinds)
        values[: len(self.kinds)] = [self._number(batch.columns[name]) for name in self.kinds]
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.clear()
        for at, name in self._others:
            if name in row and row[name].__hash__:
                self._remembered[name, type(row[name]), row[name]] = values[at]

    def _number(self, column: Column) -> float:
        if not isinstance(column, Labels):
            return float(column[0])
        if column.codes[0] < 0:
            return np.nan
        level = column.levels[column.codes[0]]
        if level not in self._codes:
            self._codes[level] = len(self.levels)
            self.levels.append(level)
        return self._codes[level]

    def columns(self, rows: Floats) -> dict[str, Column]:
        """Return rows (n, columns) that `read` filled, as the columns of a batch."""
        levels = tuple(self.levels)
        return {
            name: Labels(np.nan_to_num(column, nan=-1).astype(np.intp), levels) if kind == "text" else column
            for (name, kind), column in zip(self.kinds.items(), rows.T, strict=False)
        }


def as_batch(columns: Mapping[str, Column], rows: int) -> Batch:
    """Return columns as a batch, whose messages speak of the row just given."""
    return Batch(columns, rows, lambda _: "this row")


def is_plain(design: Design) -> bool:
    """Return whether the predictors' columns are the features, in order, and the response is a column too."""
    return (
        [design.variables[term[0]].node for term in design.terms] == list(map(Name, design.predictor_kinds))
        and all(len(term) == 1 for term in design.terms)
        and not design.crossings
        and isinstance(design.response.node, Name)
    )


@cache
def _standardiser(call: Call) -> Callable[[Any], Any]:
    return options_of(call, STANDARDISERS[call.function])


def value_of(node: Node, cells: Mapping[str, float]) -> float:
    """Return an expression's value on one row."""
    if isinstance(node, Name):
        return cells[node.name]

    def lookup(part: Node) -> Any:
        if isinstance(part, Name):
            return cells[part.name]
        if isinstance(part, Call) and part.function in STANDARDISERS:
            return _standardiser(part)(evaluate(part.arguments[0], lookup))
        return None

    return float(evaluate(node, lookup))


class Encoder:
    """The features of one row, in the order of a layout's coefficients."""

    def __init__(self, layout: Layout, reader: RowEncoder) -> None:
        self._design, self._reader = layout.design, reader
        self._levels, self._terms = layout.level_codes, layout.terms
        self._codes: dict[tuple[int, float], int] = {}
        self._width = layout.width
        self._pack = struct.Struct(f"{self._width}d").pack_into
        # Whether the last row lay past the range of a localised basis, where the band is widened.
        self.remote = False
        # Whether it lay past the reach of a basis that learned its range.
        self.outside = False

    def fill(self, inputs: list[float], features: Floats) -> bool:
        """Write the features of the reader's `inputs`. False for a level that the layout lacks."""
        cells, self.remote, self.outside = dict(zip(self._reader.names, inputs, strict=True)), False, False
        # A number, a level's code, or a basis's list of numbers.
        values: list[Any] = []
        for index, variable in enumerate(self._design.variables):
            value: Any = value_of(variable.argument, cells)
            if variable.factor:
                if (value := self._code(index, value)) is None:
                    return False
            elif basis := variable.basis:
                if isinstance(basis, Localised) and basis.range:
                    self.remote |= not basis.range[0] <= value <= basis.range[1]
                if reach := variable.reach:
                    self.outside |= not reach[0] <= value <= reach[1]
                with np.errstate(over="ignore", invalid="ignore"):
                    value = basis.features(np.array([value]))[0].tolist()
            values.append(value)

        row = [1.0] * self._design.intercept + [0.0] * (self._width - self._design.intercept)
        for term in self._terms:
            term.fill_row(values, row)
        self._pack(features.data, 0, *row)
        return True

    def _code(self, index: int, value: float) -> int | None:
        """Return the place among a factor's levels of its argument's `value`."""
        if (code := self._codes.get((index, value))) is not None or math.isnan(value):
            return code
        argument = self._design.variables[index].argument
        kind = self._design.kinds[argument.name] if isinstance(argument, Name) else "number"
        level = (
            self._reader.levels[int(value)]
            if kind == "text"
            else number_labels(np.array([value]), kind).levels[0]
        )
        if (code := self._levels[index].get(level)) is not None:
            self._codes[index, value] = code
        return code
