"""A block of coefficients, once the levels of its factors are known."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from conjugant.regression.terms.structure import CoefficientBlock
from conjugant.regression.terms.variables import Variable
from conjugant.support.arrays import Integers


class Axis(NamedTuple):
    """One variable of a term, by its `number` in the design.

    Its next column, or level, lies `stride` coefficients further on. It has `size` of those, after the
    `skipped` ones: 1 for a factor without its reference level, and otherwise 0.
    """

    number: int
    stride: int
    size: int
    skipped: int


class Term:
    """The product of some variables. It knows its coefficients' names, and where a row's features go.

    Its coefficients are `columns` among the model's, with the first variable varying fastest.
    """

    def __init__(
        self,
        block: CoefficientBlock,
        variables: Sequence[Variable],
        levels: Mapping[int, Sequence[str]],
        start: int,
    ) -> None:
        self.block, self._variables, self._levels = block, variables, levels
        self.axes: list[Axis] = []
        self.size = 1
        for number in block.variables:
            skipped = int(number in block.reduced)
            size = max(len(levels[number]) - skipped, 0) if number in levels else variables[number].width
            self.axes.append(Axis(number, self.size, size, skipped))
            self.size *= size
        self.columns = slice(start, start + self.size)

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names, such as `x:g[b]`."""
        parts = [self._names_along(axis) for axis in reversed(self.axes)]
        return parts[0] if len(parts) == 1 else [":".join(reversed(names)) for names in product(*parts)]

    def _names_along(self, axis: Axis) -> list[str]:
        variable = self._variables[axis.number]
        if variable.factor:
            return [f"{variable.name}[{level}]" for level in self._levels[axis.number][axis.skipped :]]
        if variable.basis:
            return [f"{variable.name}[{column + 1}]" for column in range(axis.size)]
        return [variable.name]

    def positions(self, codes: Mapping[int, Integers], count: int, elsewhere: int) -> Integers:
        """Return the coefficient (count, k) that each of the k products of its numeric variables goes to.

        `codes` (count,) are each factor's levels. A reference level, or one of -1, goes `elsewhere`.
        """
        first, is_kept = np.full(count, self.columns.start), np.ones(count, bool)
        steps = np.zeros(1, np.intp)
        for number, stride, size, skipped in sorted(self.axes):
            if number in self._levels:
                first += stride * (codes[number] - skipped)
                is_kept &= codes[number] >= skipped
            else:
                steps = (stride * np.arange(size)[:, None] + steps).ravel()
        return np.where(is_kept[:, None], first[:, None] + steps, elsewhere)

    def fill_row(self, values: Sequence[Any], row: list[float]) -> None:
        """Write one row's features among its zeros, without the fixed costs of arrays.

        Each variable's value is a float, a basis's list of floats, or a level's integer code.
        """
        place, scale, entries = self.columns.start, 1.0, [(0, 1.0)]
        for number, stride, _, skipped in self.axes:
            value = values[number]
            if type(value) is float:
                scale *= value
            elif type(value) is list:
                entries = [
                    (step + stride * column, entry * feature)
                    for column, feature in enumerate(value)
                    for step, entry in entries
                ]
            elif value < skipped:
                return
            else:
                place += stride * (value - skipped)
        for step, entry in entries:
            row[place + step] = scale * entry
