"""Multilevel terms: `(1 + x | g)` gives each level of the grouping g its own intercept and slope."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from conjugant.regression.terms.variables import Variable
from conjugant.support.arrays import Integers
from conjugant.tables import Kind, Respelling

# The orders that some columns declared for their labels, by number.
Orders: TypeAlias = Mapping[int, tuple[str, ...]]


class Bar(NamedTuple):
    """What stands before one bar: `terms` and an `intercept`, as in a design."""

    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    correlated: bool


@dataclass(frozen=True)
class Grouping:
    """Each combination of the `factors`' labels is a level, with effects on the columns of all the `bars`.

    The effects of different bars are independent. `kinds` are what the factors' columns hold, so that school
    7 comes back as a number.
    """

    factors: tuple[Variable, ...]
    bars: tuple[Bar, ...]
    kinds: tuple[Kind, ...] = field(compare=False)

    @property
    def name(self) -> str:
        """The grouping as it is written after the bar, such as `school:class`."""
        return ":".join(factor.name for factor in self.factors)


@dataclass(frozen=True, eq=False)
class GroupingLevels:
    """A grouping's L levels: for each of its factors, the `labels` (L,) that they have.

    `orders` are those that the data declared, by the factor's position.
    """

    labels: Sequence[Sequence[str]]
    orders: Orders = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels[0])

    @cached_property
    def _places(self) -> dict[Any, int]:
        return dict(zip(_keys(self.labels), range(len(self)), strict=True))

    def codes_of(self, labels: Sequence[Sequence[str]]) -> Integers:
        """Return the places of the levels with these labels.

        One that is not here gets a number from L up that depends on its labels alone, so that its rows share
        it in whichever batch they come.
        """
        places, count = self._places, len(self)
        codes = [places[key] if key in places else count + hash(key) % 2**62 for key in _keys(labels)]
        return np.array(codes, np.intp)

    def merge(self, other: "GroupingLevels") -> tuple["GroupingLevels", Integers]:
        """Return the levels of both, with the other's new ones last, and the places of all the other's."""
        codes = dict(self._places)
        places = np.array([codes.setdefault(key, len(codes)) for key in _keys(other.labels)], np.intp)
        labels = [list(codes)] if len(self.labels) == 1 else list(map(list, zip(*codes, strict=True)))
        return GroupingLevels(labels, both_orders(self.orders, other.orders)), places

    def spelled_like(
        self, known: "GroupingLevels", names: Iterable[str], respell: Respelling
    ) -> "GroupingLevels":
        """Return them spelled as in `known`. `names` are those of the factors' columns."""
        changes = list(map(respell, names, self.labels, known.labels))
        labels = [
            list(map(change.get, column, column)) for change, column in zip(changes, self.labels, strict=True)
        ]
        orders = {at: tuple(map(changes[at].get, order, order)) for at, order in self.orders.items()}
        return GroupingLevels(labels, orders)


def both_orders(first: Orders, second: Orders) -> Orders:
    """Return each column's first order, followed by the labels that only its second has."""
    return {at: tuple(dict.fromkeys(first.get(at, ()) + second.get(at, ()))) for at in {*first, *second}}


def _keys(labels: Sequence[Sequence[str]]) -> Any:
    return labels[0] if len(labels) == 1 else zip(*labels, strict=True)
