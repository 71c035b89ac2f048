"""The coefficients of a design, once the levels of its factors are known."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np

from conjugant.errors import FormulaError, unknown_name
from conjugant.linalg import sparse
from conjugant.regression.terms.design import Design
from conjugant.regression.terms.features import EffectFeatures, FactorFeatures, Features
from conjugant.regression.terms.groupings import GroupingLevels
from conjugant.regression.terms.structure import CoefficientBlock, crossing_for
from conjugant.regression.terms.term import Term
from conjugant.regression.terms.values import CellKey, VariableValues, crossed, occupied
from conjugant.regression.terms.variables import is_smooth
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import sorted_levels

INTERCEPT = "Intercept"
# Up to this size, a dense product is quicker than making a sparse matrix.
_DENSE_CELLS = 2**8


class Layout:
    """The p coefficients: an intercept, and then those of each of `terms`.

    `levels` lists each factor's levels, the reference first, by variable number. They are those `seen` in
    the rows, in any declared `orders`. The factor numbered `large` may have any number of them. `groupings`
    are the levels of the design's, whose effects are not among the coefficients.
    """

    def __init__(
        self,
        design: Design,
        seen: Mapping[int, Collection[str]],
        orders: Mapping[int, Sequence[str]],
        large: int | None = None,
        groupings: Sequence[GroupingLevels] = (),
    ) -> None:
        self.design, self.groupings = design, groupings
        self.levels = {
            number: _ordered(design, number, seen.get(number, ()), orders.get(number, ()))
            for number, variable in enumerate(design.variables)
            if variable.factor
        }
        self.terms: list[Term] = []
        self.width = int(design.intercept)
        for block in design.blocks:
            self.terms.append(Term(block, design.variables, self.levels, self.width))
            self.width += self.terms[-1].size
        self.large = next((term for term in self.terms if term.block.variables == (large,)), None)
        small = [term for term in self.terms if term is not self.large]
        limits.enforce(sum(term.size for term in small), limits.FEATURES, "The number of features")
        self.border_names = names = self._names_of(small)
        if len(set(names)) < len(names):
            ((twice, _),) = Counter(names).most_common(1)
            raise FormulaError(f"Two coefficients would be called {twice!r}. Rename that column.")

    def _names_of(self, terms: Sequence[Term]) -> list[str]:
        first = [INTERCEPT] if self.design.intercept else []
        return [*first, *chain.from_iterable(term.names for term in terms)]

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return self._names_of(self.terms) if self.large else self.border_names

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each coefficient's place among `names`."""
        return dict(zip(self.names, range(self.width), strict=True))

    @cached_property
    def owners(self) -> Integers:
        """Each coefficient's term in the formula (p,), by number, and -1 for the intercept."""
        sizes = [int(self.design.intercept), *(term.size for term in self.terms)]
        return np.repeat([-1, *(term.block.term for term in self.terms)], sizes)

    @cached_property
    def constant(self) -> Floats:
        """The combination of features (p,) that is always 1: the intercept, or all of a factor's cells."""
        constant = np.zeros(self.width)
        whole = (term for term in self.terms if not term.block.numeric and not term.block.reduced)
        if self.design.intercept:
            constant[0] = 1
        elif term := next(whole, None):
            constant[term.columns] = 1
        return constant

    @cached_property
    def scale_groups(self) -> Integers:
        """A number (p,) shared by coefficients that are on one scale: those of a term with a basis."""
        groups = np.arange(self.width)
        for term, numbers in enumerate(self.design.terms):
            bases = [basis for number in numbers if (basis := self.design.variables[number].basis)]
            if bases and all(basis.unitless for basis in bases):
                groups[self.owners == term] = (self.owners == term).argmax()
        return groups

    @cached_property
    def bars(self) -> list[list["Layout"]]:
        """For each grouping, the features before each of its bars."""
        designs = self.design.bar_designs
        return [
            [Layout(designs[bar], self.levels, self.levels) for bar in grouping.bars]
            for grouping in self.design.groupings
        ]

    @cached_property
    def population(self) -> "Layout":
        """The same coefficients, for rows that need not name their levels of the groupings."""
        return Layout(self.design.population, self.levels, self.levels) if self.design.groupings else self

    def smooth_axis(self, term: Term) -> int | None:
        """Return which of a term's variables is a smooth, if one is."""
        smooths = (is_smooth(self.design.variables[axis.number].node) for axis in term.axes)
        return next((place for place, is_one in enumerate(smooths) if is_one), None)

    @cached_property
    def is_smooth(self) -> Booleans:
        """Which coefficients (p,) are the heights of a smooth."""
        marks = np.zeros(self.width, bool)
        for term in self.terms:
            marks[term.columns] = self.smooth_axis(term) is not None
        return marks

    def labels_along(self, number: int) -> list[str]:
        """Return the name of each of a variable's levels or columns, a reference level's too."""
        return Term(
            CoefficientBlock(0, (number,), (), (), frozenset()), self.design.variables, self.levels, 0
        ).names

    def reference_levels(self) -> list[str]:
        """Return the names that reference levels would have as main effects. Their effect is 0."""
        blocks = (term.block for term in self.terms)
        reduced = [block.variables[0] for block in blocks if len(block.variables) == len(block.reduced) == 1]
        return [
            f"{self.design.variables[number].name}[{self.levels[number][0]}]"
            for number in reduced
            if self.levels[number]
        ]

    @cached_property
    def level_codes(self) -> dict[int, dict[str, int]]:
        """For each factor, each level's place among its `levels`."""
        return {
            number: dict(zip(levels, range(len(levels)), strict=True))
            for number, levels in self.levels.items()
        }

    def codes_of(self, factor: int, labels: Sequence[str]) -> Integers:
        """Return the place of each label among a factor's `levels`, and -1 for one that is not there."""
        if labels == self.levels[factor]:
            return np.arange(len(labels))
        return np.fromiter(map(self.level_codes[factor].get, labels, repeat(-1)), np.intp, len(labels))

    @cached_property
    def _dense_positions(self) -> Integers:
        """The coefficient that each dense column is, and p for one that only multiplies a factor's cells."""
        positions = np.full(self.design.dense_width - 1, self.width)
        for term in self.terms:
            if not term.block.factors:
                columns = self.design.products[term.block.numeric]
                is_in_order = len(term.axes) == 1
                positions[columns.start : columns.stop] = (
                    np.arange(term.size) + term.columns.start if is_in_order else term.positions({}, 1, 0)[0]
                )
        return positions

    def features(self, values: VariableValues) -> tuple[Features, Booleans]:
        """Return the features of n rows, and which of them (n,) have a level that the fit has not seen."""
        features, unseen = self._shared_features(values)
        if values.offset is not None:
            features = replace(features, offset=values.offset)
        if not self.groupings:
            return features, unseen
        effects = {}
        for number, (levels, bars) in enumerate(zip(self.groupings, self.bars, strict=True)):
            codes, labels = occupied(values.groupings[number])
            columns = np.hstack([bar.features(values)[0].matrix(bar.width) for bar in bars])
            effects[number] = EffectFeatures(levels.codes_of(labels)[codes], columns)
        return replace(features, effects=effects), unseen

    def in_new_levels(self, features: Features) -> Booleans:
        """Return which rows (n,) are in a level that some grouping has not seen."""
        is_new = np.zeros(len(features), bool)
        for number, (codes, _) in features.effects.items():
            is_new |= codes >= len(self.groupings[number])
        return is_new

    def _shared_features(self, values: VariableValues) -> tuple[Features, Booleans]:
        design, positions = self.design, self._dense_positions
        if not (self.levels or design.groupings or design.whole):
            parts = values.dense or [np.empty((values.rows, 0))]
            return Features(parts, positions, design.intercept), np.zeros(values.rows, bool)

        products = dict(zip(design.products, values.dense, strict=True))
        parts = [
            part for key, part in products.items() if positions[design.products[key].start] < self.width
        ] or [np.empty((values.rows, 0))]
        features = Features(parts, positions[positions < self.width], design.intercept)
        if not self.levels:
            return features, np.zeros(values.rows, bool)
        cells, members = crossed(list(values.labels.values()))
        codes = {
            number: self.codes_of(number, labels.levels)[column]
            for (number, labels), column in zip(values.labels.items(), members.T, strict=True)
        }
        unseen = np.any([column < 0 for column in codes.values()], axis=0)[cells]
        if not (terms := [term for term in self.terms if term.block.factors]):
            return features, unseen
        # The columns of [1, *slopes] that each product of numeric variables fills.
        slopes: list[Floats] = []
        filled: dict[tuple[int, ...], range] = {(): range(1)}
        for key in dict.fromkeys(term.block.numeric for term in terms if term.block.numeric):
            filled[key] = range(1 + len(slopes), 1 + len(slopes) + products[key].shape[1])
            slopes += list(products[key].T)
        entries = np.hstack([term.positions(codes, len(members), self.width) for term in terms])
        sources = np.concatenate([filled[term.block.numeric] for term in terms])
        return replace(features, factors=FactorFeatures(cells, entries, slopes, sources)), unseen

    @cached_property
    def border(self) -> Integers:
        """The positions of the coefficients that are not the large factor's."""
        return np.delete(np.arange(self.width), self.large.columns if self.large else [])

    def selection(self, cells: Sequence[CellKey]) -> tuple[Any, Integers]:
        """Return how the columns of statistics with these `cells` add up to features, and their parents.

        The first is a 0/1 matrix from those columns to the `border` without the intercept and then the
        response, or None if they are the same. The parent of each coefficient of the border is the column of
        [1, dense columns] that its feature is, or is a part of.
        """
        return self._selection(cells) if self.levels else self._plain_selection

    def columns_matrix(self, cells: Sequence[CellKey]) -> Floats:
        """Return the matrix of `selection`, written out."""
        if (matrix := self.selection(cells)[0]) is None:
            return np.eye(self.design.dense_width)
        return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())

    @cached_property
    def _plain_selection(self) -> tuple[Any, Integers]:
        return self._selection(())

    def _selection(self, cells: Sequence[CellKey]) -> tuple[Any, Integers]:
        design, positions = self.design, self._dense_positions
        coefficients = self.border[int(design.intercept) :]
        parents = np.zeros(self.width + 1, np.intp)
        parents[positions] = np.arange(1, design.dense_width)
        if not design.crossings and np.array_equal(positions, coefficients):
            return None, parents[self.border]

        sources, targets = [np.arange(design.dense_width - 1)], [positions]
        crossings = np.array([crossing for crossing, _ in cells], np.intp)
        starts = design.cell_starts(cells)
        for term in self.terms:
            if not term.block.factors or (crossing := crossing_for(term.block, design.crossings)) is None:
                continue
            members = np.flatnonzero(crossings == crossing)
            codes = {
                factor: self.codes_of(factor, [cells[member][1][place] for member in members.tolist()])
                for place, factor in enumerate(design.crossings[crossing].factors)
            }
            columns = design.products.get(term.block.numeric, ())
            places = term.positions(codes, len(members), self.width)
            parents[places] = [column + 1 for column in columns] or 0
            sources.append((starts[members, None] + design.cell_slots(crossing, term.block.numeric)).ravel())
            targets.append(places.ravel())

        source, target = np.concatenate(sources), np.concatenate(targets)
        is_kept = target < self.width
        source = np.append(source[is_kept], design.dense_width - 1)
        target = np.append(np.searchsorted(coefficients, target[is_kept]), len(coefficients))
        return _ones_at(source, target, (int(starts[-1]), len(coefficients) + 1)), parents[self.border]


def _ordered(design: Design, number: int, seen: Collection[str], declared: Sequence[str]) -> list[str]:
    """Return a factor's levels: its reference, those that the formula or the data list, and then the rest."""
    variable = design.variables[number]
    assert variable.factor is not None
    reference, present = variable.factor.reference, set(seen) if declared else ()
    listed = [*variable.factor.levels, *(level for level in declared if level in present)]
    if reference is not None:
        if seen and reference not in listed and reference not in seen:
            known = [*listed, *sorted_levels(seen)]
            raise FormulaError(f"In {variable.name}: {unknown_name('level', reference, known)}")
        listed.insert(0, reference)
    return list(dict.fromkeys(listed + sorted_levels(seen))) if listed else sorted_levels(seen)


def _ones_at(rows: Integers, columns: Integers, shape: tuple[int, int]) -> Any:
    """Return a matrix with ones at these places, which is sparse unless it is small."""
    if shape[0] * shape[1] <= _DENSE_CELLS:
        matrix = np.zeros(shape)
        matrix[rows, columns] = 1
        return matrix
    return sparse((np.ones(len(rows)), (rows, columns)), shape=shape)
