"""The coefficients of a design, once the levels of its factors are known."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from conjugant.errors import FormulaError, unknown_name
from conjugant.regression.terms.encoding import CellKey, Evaluated, crossed
from conjugant.regression.terms.features import FactorFeatures, Features
from conjugant.regression.terms.model import Design
from conjugant.regression.terms.structure import Piece, crossing_for
from conjugant.statistics import Moments
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import Labels, sorted_levels

INTERCEPT = "Intercept"
# Up to this size, a dense product is quicker than making a sparse matrix.
_DENSE_CELLS = 2**8


class Layout:
    """Coefficient names and order, and the way from statistics, and from new rows, to their columns.

    `levels` lists each factor's levels, the reference first. `terms` (p,) gives each coefficient's term,
    and -1 for the intercept.
    """

    def __init__(self, design: Design, cells: Sequence[CellKey], orders: Mapping[int, Sequence[str]]) -> None:
        self.design, self._cells = design, cells
        seen: dict[int, set[str]] = {
            index: set() for index, each in enumerate(design.variables) if each.factor
        }
        for crossing, labels in cells:
            for factor, label in zip(design.crossings[crossing].factors, labels, strict=True):
                seen[factor].add(label)
        self.levels = {
            index: self._ordered(index, each, orders.get(index, ())) for index, each in seen.items()
        }
        self._codes = {
            index: {level: code for code, level in enumerate(each)} for index, each in self.levels.items()
        }

        sizes = [math.prod(self._size(piece, index) for index in piece.variables) for piece in design.pieces]
        limits.enforce(sum(sizes), limits.FEATURES, "The number of features")
        self._starts = np.cumsum([int(design.intercept), *sizes]).tolist()
        self.names = [INTERCEPT] * design.intercept + [
            name for each in design.pieces for name in self._names(each)
        ]
        if len(set(self.names)) < len(self.names):
            twice = next(name for name in self.names if self.names.count(name) > 1)
            raise FormulaError(f"Two coefficients would be called {twice!r}. Rename that column.")
        self.terms = np.repeat(
            [-1, *(piece.term for piece in design.pieces)], [int(design.intercept), *sizes]
        )

    @cached_property
    def constant(self) -> Floats:
        """The combination of features (p,) that is always 1: the intercept, or all of a factor's cells."""
        constant = np.zeros(len(self.names))
        whole = [
            number for number, each in enumerate(self.design.pieces) if not each.numeric and not each.reduced
        ]
        if self.design.intercept:
            constant[0] = 1
        elif whole:
            constant[self._starts[whole[0]] : self._starts[whole[0] + 1]] = 1
        return constant

    @cached_property
    def blocks(self) -> Integers:
        """A number (p,) shared by coefficients that are on one scale: those of a term with a basis."""
        blocks = np.arange(len(self.names))
        for term, indexes in enumerate(self.design.terms):
            bases = [basis for index in indexes if (basis := self.design.variables[index].basis)]
            if bases and all(basis.unitless for basis in bases):
                blocks[self.terms == term] = (self.terms == term).argmax()
        return blocks

    def _ordered(self, index: int, seen: set[str], declared: Sequence[str]) -> list[str]:
        variable = self.design.variables[index]
        assert variable.factor is not None
        levels = [*variable.factor.levels, *(each for each in declared if each in seen), *sorted_levels(seen)]
        reference = variable.factor.reference
        if reference is not None and seen and reference not in levels:
            raise FormulaError(f"In {variable.name}: {unknown_name('level', reference, levels)}")
        return list(dict.fromkeys(levels if reference is None else [reference, *levels]))

    def _size(self, piece: Piece, index: int) -> int:
        if index in self.levels:
            return max(len(self.levels[index]) - (index in piece.reduced), 0)
        return self.design.variables[index].width

    def _names(self, piece: Piece) -> list[str]:
        choices = []
        for index in piece.variables:
            variable = self.design.variables[index]
            marks = (
                self.levels[index][index in piece.reduced :]
                if variable.factor
                else range(1, variable.width + 1)
            )
            choices.append(
                [f"{variable.name}[{mark}]" for mark in marks]
                if variable.factor or variable.basis
                else [variable.name]
            )
        return [":".join(reversed(each)) for each in product(*reversed(choices))]

    def reference_levels(self) -> list[str]:
        """The names that reference levels would have as main effects. Their effect is 0 by definition."""
        reduced = [
            piece.variables[0]
            for piece in self.design.pieces
            if len(piece.variables) == len(piece.reduced) == 1
        ]
        return [
            f"{self.design.variables[index].name}[{self.levels[index][0]}]"
            for index in reduced
            if self.levels[index]
        ]

    def _positions(self, number: int, codes: Mapping[int, Integers], rows: int) -> tuple[Integers, Integers]:
        """Which rows have coefficients in a piece (m,), and their positions (m, k), by numeric column."""
        piece = self.design.pieces[number]
        first, counts = np.full(rows, self._starts[number]), np.ones(rows, bool)
        stride, strides = 1, {}
        for index in piece.variables:
            strides[index], stride = stride, stride * self._size(piece, index)
        for index in piece.factors:
            level = codes[index] - (index in piece.reduced)
            first += strides[index] * level
            counts &= level >= 0
        offsets = np.zeros(1, np.intp)
        for index in piece.numeric:
            offsets = (strides[index] * np.arange(self._size(piece, index))[:, None] + offsets).ravel()
        chosen = np.flatnonzero(counts)
        return chosen, first[chosen, None] + offsets

    @cached_property
    def _dense_positions(self) -> tuple[list[tuple[int, ...]], Integers]:
        """The products that are coefficients as they stand, and the positions of their columns."""
        numbers = [number for number, piece in enumerate(self.design.pieces) if not piece.factors]
        positions = [
            self._positions(number, {}, 1)[1][0]
            if len(self.design.pieces[number].variables) > 1
            else np.arange(self._starts[number], self._starts[number + 1])
            for number in numbers
        ]
        products = [self.design.pieces[number].numeric for number in numbers]
        return products, np.concatenate([np.zeros(0, np.intp), *positions])

    def select(self, moments: Moments) -> tuple[Moments, Integers]:
        """The moments of [features without the intercept, response], and the coefficients' parents.

        A coefficient's parent is the column of [1, dense columns] that its feature is, or is a part of.
        """
        matrix, parents = self._selection
        return moments if matrix is None else moments.combine(matrix), parents

    @cached_property
    def _selection(self) -> tuple[Any, Integers]:
        """The 0/1 matrix that sums columns of the statistics into features, or None if they are the same."""
        design, width = self.design, len(self.names)
        products, positions = self._dense_positions
        sources = np.array([each for numeric in products for each in design.products[numeric]], np.intp)
        parents = np.zeros(width, np.intp)
        parents[positions] = sources + 1
        if not design.crossings and (np.diff(positions) == 1).all():
            return None, parents
        pairs = [(sources, positions), (np.array([design.dense_width - 1]), np.array([width]))]
        widths = [1 + len(design.slopes[crossing]) for crossing, _ in self._cells]
        starts = design.dense_width + np.cumsum([0, *widths])
        for number, piece in enumerate(design.pieces):
            if not piece.factors or (crossing := crossing_for(piece, design.crossings)) is None:
                continue
            members = np.array(
                [index for index, (each, _) in enumerate(self._cells) if each == crossing], np.intp
            )
            codes = {
                factor: np.array(
                    [self._codes[factor][self._cells[cell][1][place]] for cell in members], np.intp
                )
                for place, factor in enumerate(design.crossings[crossing].factors)
            }
            chosen, positions = self._positions(number, codes, len(members))
            columns = design.products.get(piece.numeric, ())
            slots = [1 + design.slopes[crossing].index(column) for column in columns] or [0]
            pairs.append(((starts[members[chosen], None] + slots).ravel(), positions.ravel()))
            parents[positions] = [column + 1 for column in columns] or 0
        source, target = map(np.concatenate, zip(*pairs, strict=True))
        shape = (starts[-1], width + 1 - design.intercept)
        if math.prod(shape) <= _DENSE_CELLS:
            matrix = np.zeros(shape)
            matrix[source, target - design.intercept] = 1
            return matrix, parents
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(source)), (source, target - design.intercept)), shape=shape), parents

    def codes(self, values: Evaluated) -> dict[int, Integers]:
        """Each factor's position among its `levels` in each row, and -1 for a level that is not there."""
        return {
            index: self._level_positions(index, labels)[labels.codes]
            for index, labels in values.labels.items()
        }

    def _level_positions(self, index: int, labels: Labels) -> Integers:
        return np.array([self._codes[index].get(each, -1) for each in labels.levels], np.intp)

    def features(self, values: Evaluated) -> tuple[Features, Booleans]:
        """The features of new rows, and which rows (n,) have a level that the fit has not seen."""
        products, positions = self._dense_positions
        parts = [values.products[numeric] for numeric in products] or [np.empty((values.rows, 0))]
        if not self.levels:
            return Features(parts, positions, self.design.intercept), np.zeros(values.rows, bool)
        cells, members = crossed(list(values.labels.values()))
        codes = {
            index: self._level_positions(index, labels)[column]
            for (index, labels), column in zip(values.labels.items(), members.T, strict=True)
        }
        pieces = {number: piece for number, piece in enumerate(self.design.pieces) if piece.factors}
        # The columns of [1, *slopes] that each product of numeric variables fills.
        slopes: list[Floats] = []
        filled: dict[tuple[int, ...], range] = {(): range(1)}
        for numeric in dict.fromkeys(piece.numeric for piece in pieces.values() if piece.numeric):
            filled[numeric] = range(1 + len(slopes), 1 + len(slopes) + values.products[numeric].shape[1])
            slopes += list(values.products[numeric].T)
        entries = []
        for number in pieces:
            chosen, columns = self._positions(number, codes, len(members))
            entries.append(np.full((len(members), columns.shape[1]), len(self.names)))
            entries[-1][chosen] = columns
        sources = np.concatenate([filled[piece.numeric] for piece in pieces.values()])
        factors = FactorFeatures(cells, np.hstack(entries), slopes, sources)
        unseen = np.any([each < 0 for each in codes.values()], axis=0)
        return Features(parts, positions, self.design.intercept, factors), unseen.take(cells)
