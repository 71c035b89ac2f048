"""The frozen mapping from named columns to features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np

from conjugant.errors import MergeError
from conjugant.expressions import Name, Node, names_in, parse, unparse
from conjugant.regression.terms.structure import CoefficientBlock, Crossing, blocks_of, crossings_of
from conjugant.regression.terms.variables import Variable
from conjugant.support import limits
from conjugant.support.arrays import Floats
from conjugant.tables import Kind, as_dates


@dataclass(frozen=True)
class Design:
    """A formula with everything that it learns fixed. Factor levels are not here: the statistics have them.

    `terms` are products of `variables`, by number. The dense columns of the statistics are each distinct
    product of numeric variables (`products`), then the response. Shrinkage and pooling treat a factor's
    `levels_alike`, except in a model file that was saved with its prior on the contrasts.
    """

    formula: str = field(compare=False)
    kinds: Mapping[str, Kind]
    response: Variable
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    levels_alike: bool = field(default=True, compare=False)

    @cached_property
    def blocks(self) -> list[CoefficientBlock]:
        """The blocks of coefficients after the intercept, in order."""
        factors = {index for index, variable in enumerate(self.variables) if variable.factor}
        return blocks_of(self.terms, factors, self.intercept)

    @cached_property
    def crossings(self) -> list[Crossing]:
        """The partitions of the rows for which the statistics keep cells."""
        return crossings_of(self.blocks)

    @cached_property
    def products(self) -> dict[tuple[int, ...], range]:
        """The dense columns of each product of numeric variables."""
        products, start = {}, 0
        for numeric in dict.fromkeys(block.numeric for block in self.blocks if block.numeric):
            stop = start + math.prod(self.variables[index].width for index in numeric)
            limits.enforce(stop, limits.FEATURES, "The number of features")
            products[numeric], start = range(start, stop), stop
        return products

    @cached_property
    def dense_width(self) -> int:
        """The number of dense columns, the response included."""
        return sum(map(len, self.products.values())) + 1

    @cached_property
    def slopes(self) -> list[tuple[int, ...]]:
        """For each crossing, the dense columns that it keeps cell by cell."""
        return [
            tuple(each for numeric in crossing.slopes for each in self.products[numeric])
            for crossing in self.crossings
        ]

    def cell_width(self, crossing: int) -> int:
        """Return the number of columns that the statistics keep for each cell of a crossing."""
        return 1 + len(self.slopes[crossing])

    def crossing_name(self, crossing: int) -> str:
        """Return a crossing as a formula would write it."""
        return ":".join(self.variables[factor].name for factor in self.crossings[crossing].factors)

    @cached_property
    def lone_crossings(self) -> list[int]:
        """The crossings of one factor that is in no interaction. Such a factor may be large."""
        in_products = {number for term in self.terms if len(term) > 1 for number in term}
        crossings = enumerate(self.crossings)
        return [number for number, crossing in crossings if in_products.isdisjoint(crossing.factors)]

    @cached_property
    def predictor_kinds(self) -> dict[str, Kind]:
        """The columns that a prediction needs."""
        return {name: self.kinds[name] for variable in self.variables for name in names_in(variable.argument)}

    def term_name(self, term: int) -> str:
        """A term as a formula would write it."""
        return ":".join(self.variables[index].name for index in self.terms[term])

    def is_dated(self, variable: Variable) -> bool:
        """Return whether a variable is made from a column of dates as it stands."""
        return isinstance(variable.argument, Name) and self.kinds[variable.argument.name] == "date"

    def positions_text(self, variable: Variable, positions: Floats) -> list[str]:
        """Return increasing positions (k,) along a variable, to the digits that tell them apart."""
        gaps = np.minimum(np.diff(positions, prepend=-np.inf), np.diff(positions, append=np.inf))
        if self.is_dated(variable):
            return list(map(str, np.datetime_as_string(as_dates(positions), "s" if gaps.min() < 5 else "D")))
        places = 2 - np.floor(np.log10(gaps)).astype(int)
        return [
            f"{round(float(value), int(place)):.15g}" for value, place in zip(positions, places, strict=True)
        ]

    def coefficient_name(self, parts: Sequence[tuple[Node, Sequence[str]]]) -> str | None:
        """The name of a coefficient that was typed in any order and spelling, or None if there is none.

        Each part is a variable, with the texts in square brackets after it. Those that follow the last
        part's level or number name a group, and stay at the end.
        """
        marks, group = {}, ""
        for node, texts in parts:
            matches = [index for index, each in enumerate(self.variables) if each.is_typed_as(node)]
            if len(matches) != 1 or group:
                return None
            variable = self.variables[matches[0]]
            marked = 1 if variable.factor or variable.basis else 0
            marks[matches[0]] = "".join(f"[{text}]" for text in texts[:marked])
            group = "".join(f"[{text}]" for text in texts[marked:])
        for block in self.blocks:
            if len(block.variables) == len(parts) and set(block.variables) == set(marks):
                return (
                    ":".join(self.variables[index].name + marks[index] for index in block.variables) + group
                )
        return None

    def require_same(self, other: "Design") -> None:
        """Refuse to merge statistics whose columns mean different things."""
        if self == other:
            return
        own, others = (self.response, *self.variables), (other.response, *other.variables)
        same_names = [each.name for each in own] == [each.name for each in others]
        if not same_names or (self.terms, self.intercept) != (other.terms, other.intercept):
            first_text, second_text = (each.formula_of(range(len(each.terms))) for each in (self, other))
            raise MergeError(f"The fits have different terms: {first_text!r} and {second_text!r}.")
        for first, second in zip(own, others, strict=True):
            if first != second:
                raise MergeError(
                    f"The fits learned different bases from their own rows: {unparse(first.node)} and "
                    f"{unparse(second.node)}. Pass the same range= to both (and knots=, unless even ones "
                    "will do; mean= and sd= for center and scale), or add the rows with update."
                )
        name = next(name for name in self.kinds if self.kinds[name] != other.kinds[name])
        raise MergeError(
            f"The column {name!r} held {self.kinds[name]} values in one fit and {other.kinds[name]} values "
            "in the other."
        )

    def formula_of(self, terms: Iterable[int]) -> str:
        """A formula with just these terms."""

        def spelled(variable: Variable) -> str:
            return unparse(variable.node) if isinstance(variable.node, Name) else variable.name

        parts = [":".join(spelled(self.variables[index]) for index in self.terms[term]) for term in terms]
        return f"{spelled(self.response)} ~ {' + '.join(parts if self.intercept else ['0', *parts]) or '1'}"

    def to_record(self) -> dict[str, Any]:
        """The design as plain data."""
        variables = [[each.name, unparse(each.node)] for each in (self.response, *self.variables)]
        return {
            "formula": self.formula,
            "kinds": dict(self.kinds),
            "response": variables[0],
            "variables": variables[1:],
            "terms": self.terms,
            "intercept": self.intercept,
            "levels_alike": self.levels_alike,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_record`. Expressions go through the same parser as a user's formula."""
        kinds, written = dict(record["kinds"]), [record["response"], *record["variables"]]
        response, *variables = (Variable.of(parse(text), kinds, str(name)) for name, text in written)
        terms = tuple(tuple(range(len(variables))[index] for index in term) for term in record["terms"])
        unplaced = any(each.basis and each.basis.needs_range and not each.basis.range for each in variables)
        used = {name for each in (response, *variables) for name in names_in(each.argument)}
        known = used == set(kinds) and set(kinds.values()) <= set(get_args(Kind))
        if unplaced or not known or response.factor or response.basis:
            raise ValueError("its design is incomplete")
        intercept, levels_alike = bool(record["intercept"]), bool(record.get("levels_alike"))
        return cls(str(record["formula"]), kinds, response, tuple(variables), terms, intercept, levels_alike)
