"""Evaluate a design on complete rows: dense features, and factors as integer codes."""

from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np

from conjugant.regression.terms.bases import Basis
from conjugant.regression.terms.model import Design
from conjugant.regression.terms.variables import numbers, require_finite
from conjugant.statistics import Cells, Rows
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Batch, Labels

# A crossing's number, and the level of each of its factors.
CellKey: TypeAlias = tuple[int, tuple[str, ...]]

_SLICE_CELLS = 2**23
_BLOCK_CELLS = 2**17


@dataclass(frozen=True)
class Evaluated:
    """A design's values on n rows, by variable number.

    `arguments` (n,) are the numeric variables before any basis. `products` (n, k) are the dense features.
    """

    rows: int
    arguments: dict[int, Floats]
    labels: dict[int, Labels]
    products: dict[tuple[int, ...], Floats]


def rows_at_once(design: Design) -> int:
    """How many rows' computed features fit in bounded memory. Plain columns are only viewed."""
    plain = sum(
        len(numeric) == 1 and design.variables[numeric[0]].name in design.kinds for numeric in design.products
    )
    return max(_SLICE_CELLS // (design.dense_width - plain + 2 * len(design.crossings)), 1)


def evaluate_batch(design: Design, batch: Batch) -> Evaluated:
    """The predictors of a batch that has no missing cell."""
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
        products = {
            numeric: reduce(_cross, (features[index] for index in numeric)) for numeric in design.products
        }
    return Evaluated(batch.rows, arguments, labels, products)


def _expand(basis: Basis, values: Floats) -> Floats:
    """A basis's features, computed on all cores in blocks that stay in cache."""
    features = np.empty((len(values), basis.size), order="F")

    def work(span: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            features[span] = basis.features(values[span])

    in_threads(work, spans(0, len(values), _BLOCK_CELLS // basis.size + 1))
    return features


def _cross(left: Floats, right: Floats) -> Floats:
    """Every product of a left and a right column, the left varying fastest."""
    return (right.T[:, None] * left.T).reshape(left.shape[1] * right.shape[1], -1).T


def to_rows(
    design: Design, batch: Batch, values: Evaluated, weights: Floats | None
) -> tuple[Rows, list[CellKey]]:
    """The rows to reduce, and the key of each cell that they occupy, in column order."""
    cells, keys = [], []
    for index, (crossing, slopes) in enumerate(zip(design.crossings, design.slopes, strict=True)):
        codes, combinations = occupied([values.labels[factor] for factor in crossing.factors])
        check_cell_count(design, index, len(combinations))
        cells.append(Cells(codes, len(combinations), slopes))
        keys += [(index, combination) for combination in combinations]
    response = numbers(design.response.node, batch)
    return Rows([*values.products.values(), response[:, None]], weights, cells), keys


def check_cell_count(design: Design, crossing: int, count: int) -> None:
    """Refuse a factor with so many levels that it is probably an identifier."""
    name = ":".join(design.variables[factor].name for factor in design.crossings[crossing].factors)
    advice = "If it identifies rows, leave it out of the formula."
    limits.enforce(count, limits.LEVELS, f"The number of levels of {name}", advice)


def crossed(factors: list[Labels]) -> tuple[Integers, Integers]:
    """Codes (n,) that number the combinations of levels that occur, and each one's levels (C, factors)."""
    codes: Integers | None = None
    members = np.zeros((1, 0), np.intp)
    for labels in factors:
        size = len(labels.levels)
        codes = labels.codes if codes is None else codes * size + labels.codes
        possible = len(members) * size
        if possible > 4 * len(codes):
            used, codes = np.unique(codes, return_inverse=True)
        else:
            occurs = np.bincount(codes, minlength=possible) > 0
            used = np.flatnonzero(occurs)
            codes = codes if len(used) == possible else (np.cumsum(occurs) - 1)[codes]
        earlier, own = np.divmod(used, size or 1)
        members = np.column_stack([members[earlier], own])
    assert codes is not None
    return codes, members


def occupied(factors: list[Labels]) -> tuple[Integers, list[tuple[str, ...]]]:
    """As `crossed`, with each combination as its levels' names."""
    codes, members = crossed(factors)
    names = (
        [labels.levels[code] for code in column]
        for labels, column in zip(factors, members.T.tolist(), strict=True)
    )
    return codes, list(zip(*names, strict=True))
