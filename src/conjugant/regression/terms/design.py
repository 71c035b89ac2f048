"""The frozen mapping from named columns to features."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, get_args

import numpy as np

from conjugant.errors import MergeError
from conjugant.expressions import Call, Name, Node, names_in, parse, unparse
from conjugant.regression.terms.bases import Spline
from conjugant.regression.terms.groupings import Bar, Grouping
from conjugant.regression.terms.structure import (
    CoefficientBlock,
    Crossing,
    blocks_of,
    crossing_for,
    crossings_of,
)
from conjugant.regression.terms.variables import Variable, is_smooth, with_knots
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Kind, as_dates


@dataclass(frozen=True)
class Design:
    """A formula with everything that it learns fixed. Factor levels are not here: the statistics have them.

    `terms` are products of `variables`, by number. The dense columns of the statistics are each distinct
    product of numeric variables (`products`), then the response. Shrinkage and pooling treat a factor's
    `levels_alike`, except in a model file that was saved with its prior on the contrasts.

    `groupings` hold the multilevel terms; variables that only they use come last. What stands before one of
    their bars is a design too, which shares the statistics' columns with the `whole`.
    """

    formula: str = field(compare=False)
    kinds: Mapping[str, Kind]
    response: Variable
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    groupings: tuple[Grouping, ...] = ()
    levels_alike: bool = field(default=True, compare=False)
    whole: "Design | None" = field(default=None, compare=False, repr=False)
    # The sum of the terms whose coefficient is 1.
    offset: Variable | None = None
    # The two labels of a response that has them, the event last.
    labels: tuple[str, ...] = ()

    @cached_property
    def is_multilevel(self) -> bool:
        """Whether some of its coefficients have a spread to learn: it has groupings or smooths."""
        return bool(self.groupings) or any(is_smooth(variable.node) for variable in self.variables)

    @cached_property
    def bar_designs(self) -> dict[Bar, "Design"]:
        """The design of what stands before each bar."""
        bars = (bar for grouping in self.groupings for bar in grouping.bars)
        return {
            bar: replace(self, terms=bar.terms, intercept=bar.intercept, groupings=(), whole=self)
            for bar in bars
        }

    @cached_property
    def population(self) -> "Design":
        """The design without its multilevel terms, or the variables that only they use."""
        used = 1 + max((number for term in self.terms for number in term), default=-1)
        return replace(self, variables=self.variables[:used], groupings=())

    @cached_property
    def _kept_blocks(self) -> list[CoefficientBlock]:
        """The blocks whose features the statistics must be able to give."""
        whole = self.whole or self
        return [block for design in (whole, *whole.bar_designs.values()) for block in design.blocks]

    @cached_property
    def blocks(self) -> list[CoefficientBlock]:
        """The blocks of coefficients after the intercept, in order."""
        factors = {index for index, variable in enumerate(self.variables) if variable.factor}
        return blocks_of(self.terms, factors, self.intercept)

    @cached_property
    def crossings(self) -> list[Crossing]:
        """The partitions of the rows for which the statistics keep cells."""
        return crossings_of(self._kept_blocks)

    @cached_property
    def products(self) -> dict[tuple[int, ...], range]:
        """The dense columns of each product of numeric variables."""
        products, start = {}, 0
        for numeric in dict.fromkeys(block.numeric for block in self._kept_blocks if block.numeric):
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
            tuple(column for numeric in crossing.slopes for column in self.products[numeric])
            for crossing in self.crossings
        ]

    def cell_width(self, crossing: int) -> int:
        """Return the number of columns that the statistics keep for each cell of a crossing."""
        return 1 + len(self.slopes[crossing])

    def cell_starts(self, cells: Sequence[tuple[int, Any]]) -> Integers:
        """Return the first column of each of C `cells` in the statistics, and then their width (C + 1,).

        Each cell is led by its crossing's number. The dense columns come before them all.
        """
        widths = [self.dense_width, *(self.cell_width(crossing) for crossing, _ in cells)]
        return np.cumsum(widths, dtype=np.intp)

    def statistics_width(self, cells: Sequence[tuple[int, Any]]) -> int:
        """Return the number of columns of statistics with these `cells`."""
        return self.dense_width + sum(self.cell_width(crossing) for crossing, _ in cells)

    def cell_slots(self, crossing: int, numeric: tuple[int, ...]) -> list[int]:
        """Return a product's columns within each cell of a crossing. The empty product is the count."""
        return [1 + self.slopes[crossing].index(column) for column in self.products.get(numeric, ())] or [0]

    def varying_columns(self, grouping: Grouping, cells: Sequence[tuple[int, Any]]) -> list[int]:
        """Return the columns of the statistics that add up to the features before a grouping's bars."""
        columns, starts = set[int](), self.cell_starts(cells)
        for block in (block for bar in grouping.bars for block in self.bar_designs[bar].blocks):
            if block.factors and (crossing := crossing_for(block, self.crossings)) is not None:
                slots = self.cell_slots(crossing, block.numeric)
                members = (int(starts[at]) for at, (number, _) in enumerate(cells) if number == crossing)
                columns.update(start + slot for start in members for slot in slots)
            else:
                columns.update(self.products.get(block.numeric, ()))
        return sorted(columns)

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
        variables = (*self.variables, *(factor for grouping in self.groupings for factor in grouping.factors))
        variables += (self.offset,) if self.offset else ()
        return {name: self.kinds[name] for variable in variables for name in names_in(variable.argument)}

    @property
    def row_variables(self) -> list[Variable]:
        """The variables and the offset, without the factors after a bar."""
        return [*self.variables, self.offset] if self.offset else list(self.variables)

    def is_curve(self, term: int) -> bool:
        """Return whether a term has a basis, so that its coefficients mean little one by one."""
        return any(self.variables[number].basis for number in self.terms[term])

    def term_name(self, term: int) -> str:
        """Return a term as a formula would write it."""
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
        """Return the name of a coefficient that was typed in any order and spelling, or None.

        Each part is a variable, with the texts in square brackets after it. Those that follow the last part's
        level or number name a group, and stay at the end.
        """
        marks, group = {}, ""
        for node, texts in parts:
            matches = [index for index, candidate in enumerate(self.variables) if candidate.is_typed_as(node)]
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
        ours, others = (self.response, *self.variables), (other.response, *other.variables)
        same_names = [variable.name for variable in ours] == [variable.name for variable in others]
        first_form, second_form = (
            (design.terms, design.intercept, design.groupings, design.offset) for design in (self, other)
        )
        if not same_names or first_form != second_form:
            first_text, second_text = (
                design.formula_of(range(len(design.terms))) for design in (self, other)
            )
            raise MergeError(f"The fits have different terms: {first_text!r} and {second_text!r}.")
        for first, second in zip(ours, others, strict=True):
            if first != second and is_smooth(first.node):
                raise MergeError(_advice_on_knots(first, second))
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
        """Return a formula with just these terms, and the multilevel ones."""

        def product(term: tuple[int, ...]) -> str:
            return ":".join(self.variables[index].spelled for index in term)

        parts = [product(self.terms[term]) for term in terms]
        parts += [self.offset.name] if self.offset else []
        for grouping in self.groupings:
            for bar in grouping.bars:
                before = " + ".join([str(int(bar.intercept)), *map(product, bar.terms)])
                parts.append(f"({before} {'|' if bar.correlated else '||'} {grouping.name})")
        return f"{self.response.spelled} ~ {' + '.join(parts if self.intercept else ['0', *parts]) or '1'}"

    def to_record(self) -> dict[str, Any]:
        """Return the design as plain data."""

        def stored(variable: Variable) -> list[str]:
            return [variable.name, unparse(variable.node)]

        groupings = [
            {
                "factors": list(map(stored, grouping.factors)),
                "bars": list(map(list, grouping.bars)),
                "kinds": grouping.kinds,
            }
            for grouping in self.groupings
        ]
        return {
            "formula": self.formula,
            "kinds": dict(self.kinds),
            "response": stored(self.response),
            "variables": list(map(stored, self.variables)),
            "terms": self.terms,
            "intercept": self.intercept,
            "levels_alike": self.levels_alike,
            **({"groupings": groupings} if groupings else {}),
            **({"offset": stored(self.offset)} if self.offset else {}),
            **({"labels": self.labels} if self.labels else {}),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `to_record` wrote. Expressions go through the same parser as a user's formula."""
        kinds = dict(record["kinds"])

        def restored(stored: Sequence[Any]) -> Variable:
            name, text = stored
            return Variable.of(parse(text), kinds, str(name))

        def numbered(terms: Any) -> tuple[tuple[int, ...], ...]:
            return tuple(tuple(range(len(variables))[index] for index in term) for term in terms)

        response, variables = restored(record["response"]), tuple(map(restored, record["variables"]))
        groupings = tuple(
            Grouping(
                tuple(map(restored, stored["factors"])),
                tuple(
                    Bar(numbered(terms), bool(intercept), bool(joint))
                    for terms, intercept, joint in stored["bars"]
                ),
                tuple(kind for kind, _ in zip(stored["kinds"], stored["factors"], strict=True)),
            )
            for stored in record.get("groupings", ())
        )
        design = cls(
            str(record["formula"]),
            kinds,
            response,
            variables,
            numbered(record["terms"]),
            bool(record["intercept"]),
            groupings,
            bool(record.get("levels_alike")),
            offset=restored(record["offset"]) if "offset" in record else None,
            labels=tuple(map(str, record.get("labels", ()))),
        )
        if len(design.labels) not in (0, 2):
            raise ValueError("its response does not have two labels")
        bases = filter(None, (variable.basis for variable in variables))
        is_unplaced = any(basis.needs_range and not basis.range for basis in bases)
        used = {*design.predictor_kinds, *names_in(response.argument)}
        is_known = used == set(kinds) and set(kinds.values()) <= set(get_args(Kind))
        if is_unplaced or not is_known or response.factor or response.basis:
            raise ValueError("its design is incomplete")
        return design


def _advice_on_knots(first: Variable, second: Variable) -> str:
    """Return why two smooths cannot merge, with the term under which they would."""
    assert isinstance(first.node, Call)
    assert isinstance(first.basis, Spline)
    assert isinstance(second.basis, Spline)
    cause, knots = f"The fits placed the knots of {first.name} differently.", first.basis.all_knots
    others = second.basis.all_knots
    if first.reach and first.reach[0] <= others[0] and others[-1] <= first.reach[1]:
        return f"{cause} Add the second one's rows with update, or fit them under {unparse(first.node)}"
    both = np.unique(np.quantile(np.append(knots, others), np.linspace(0, 1, max(len(knots), len(others)))))
    return f"{cause} Fit both under knots that cover all their rows: {unparse(with_knots(first.node, both))}"
