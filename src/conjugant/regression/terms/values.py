"""Evaluate a design on complete rows: dense features, and factors as integer codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from conjugant.regression.terms.bases import Basis
from conjugant.regression.terms.design import Design
from conjugant.regression.terms.variables import numbers, require_finite
from conjugant.support.arrays import Floats, Integers
from conjugant.support.codes import occurring
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Batch, Labels, sorted_levels

# A crossing's number, and the level of each of its factors.
CellKey: TypeAlias = tuple[int, tuple[str, ...]]

_SLICE_CELLS = 2**23
_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class VariableValues:
    """A design's values on n rows, by variable number.

    `arguments` (n,) are the numeric variables before any basis. `dense` are arrays (n, k) that, side by side,
    are the design's dense columns: one for each of its `products`, or a design matrix as it came. `groupings`
    have the labels of each of the design's.
    """

    rows: int
    arguments: Mapping[int, Floats]
    labels: Mapping[int, Labels]
    dense: Sequence[NDArray[Any]]
    groupings: Sequence[list[Labels]] = ()
    offset: Floats | None = None

    def take(self, rows: Integers) -> "VariableValues":
        """Return the values of some of the rows."""
        arguments = {number: values[rows] for number, values in self.arguments.items()}
        labels = {number: column.take(rows) for number, column in self.labels.items()}
        groupings = [[column.take(rows) for column in factors] for factors in self.groupings]
        offset = None if self.offset is None else self.offset[rows]
        return VariableValues(
            len(rows), arguments, labels, [part[rows] for part in self.dense], groupings, offset
        )


def rows_at_once(design: Design) -> int:
    """Return how many rows' computed features fit in bounded memory. Plain columns are only viewed."""
    plain = sum(
        len(numeric) == 1 and design.variables[numeric[0]].name in design.kinds for numeric in design.products
    )
    return max(_SLICE_CELLS // (design.dense_width - plain + 2 * len(design.crossings)), 1)


def evaluate_batch(design: Design, batch: Batch) -> VariableValues:
    """Return the predictors of a batch that has no missing cell."""
    arguments, labels, features = {}, {}, {}
    with np.errstate(over="ignore", invalid="ignore"):
        for index, variable in enumerate(design.variables):
            if variable.factor:
                labels[index] = variable.labels(batch, design.kinds)
                continue
            arguments[index] = values = numbers(variable.argument, batch)
            features[index] = _expand(variable.basis, values) if variable.basis else values[:, None]
            if variable.basis:
                require_finite(features[index], variable.node, batch)
        dense = [reduce(cross_columns, (features[index] for index in numeric)) for numeric in design.products]
    groupings = [
        [factor.labels(batch, design.kinds) for factor in grouping.factors] for grouping in design.groupings
    ]
    offset = numbers(design.offset.node, batch) if design.offset else None
    return VariableValues(batch.rows, arguments, labels, dense, groupings, offset)


def _expand(basis: Basis, values: Floats) -> Floats:
    """Return a basis's features, computed on all cores in blocks that stay in cache."""
    features = np.empty((len(values), basis.size), order="F")

    def work(span: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            features[span] = basis.features(values[span])

    in_threads(work, spans(0, len(values), _BLOCK_CELLS // basis.size + 1))
    return features


def cross_columns(left: Floats, right: Floats) -> Floats:
    """Return every product of a left and a right column, the left varying fastest."""
    return (right.T[:, None] * left.T).reshape(left.shape[1] * right.shape[1], -1).T


def crossed(factors: list[Labels]) -> tuple[Integers, Integers]:
    """Number the C combinations of the factors' levels that occur in n rows.

    Return each row's combination (n,), and each combination's level of every factor (C, factors).
    """
    codes: Integers | None = None
    members = np.zeros((1, 0), np.intp)
    for labels in factors:
        size = len(labels.levels)
        codes = labels.codes if codes is None else codes * size + labels.codes
        possible = len(members) * size
        if possible > 4 * len(codes):
            used, codes = np.unique(codes, return_inverse=True)
        else:
            occurs = occurring(codes, possible)
            used = np.flatnonzero(occurs)
            codes = codes if len(used) == possible else (np.cumsum(occurs) - 1)[codes]
        earlier, latest = np.divmod(used, size or 1)
        members = np.column_stack([members[earlier], latest])
    assert codes is not None
    return codes, members


def occupied(factors: list[Labels]) -> tuple[Integers, list[list[str]]]:
    """Return each row's combination (n,) as `crossed` does, and each factor's label in each combination."""
    codes, members = crossed(factors)
    columns = zip(factors, members.T.tolist(), strict=True)
    return codes, [list(map(labels.levels.__getitem__, column)) for labels, column in columns]


def declared_orders(columns: Mapping[int, Labels]) -> dict[int, tuple[str, ...]]:
    """Return the orders that some columns declare for their labels, by the same numbers."""
    return {
        number: labels.levels
        for number, labels in columns.items()
        # A sorted order says nothing about where a level from another batch belongs.
        if labels.declared and list(labels.levels) != sorted_levels(labels.levels)
    }
