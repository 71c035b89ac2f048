"""The names of groups: matching those that users type with those in their tables, and their order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, Self, TypeAlias

import numpy as np

from conjugant.errors import InputError, unknown_name
from conjugant.support.arrays import Integers
from conjugant.support.naming import distinct_names
from conjugant.tables import Levels, label_of, sorted_levels

# One label for each grouping column. Counts with no groups have the one key ().
GroupKey: TypeAlias = tuple[str, ...]


def respelled(names: Sequence[str], known: Sequence[str], are_numbers: bool = False) -> tuple[str, ...]:
    """Return `names`, each in the spelling of the `known` name with its value. They may be stored numbers."""
    return tuple(Levels(known).match(names, are_numbers))


def position_of_label(what: str, name: Any, known: Sequence[str]) -> int:
    """Return where a name that the user gave is among the `known`."""
    label = label_of(name)
    if label and label not in known:
        (label,) = respelled([label], known)
    if label not in known:
        raise InputError(unknown_name(what, label, known))
    return known.index(label)


def positions_among(names: Iterable[Any], known: Sequence[Any]) -> Integers:
    """Return each name's place among the `known`, or -1."""
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, -1) for name in names], dtype=np.intp)


@dataclass(frozen=True)
class GroupKeys:
    """The `keys` of some groups. `orders` has, for each column, any order that the user gave its labels."""

    keys: tuple[GroupKey, ...] = ()
    orders: tuple[tuple[str, ...], ...] = ()

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def names(self) -> list[str]:
        """Each group as text that no other has: `north`, or `north, young`."""
        return distinct_names(self.keys)

    @cached_property
    def labels(self) -> list[tuple[str, ...]]:
        """The distinct labels of each column."""
        return [tuple(dict.fromkeys(column)) for column in zip(*self.keys, strict=True)]

    def position(self, group: Any) -> int:
        """Return the place of a group that the user gave by its name, or as a tuple of its labels."""
        if not isinstance(group, tuple):
            return position_of_label("group", group, self.names)
        key = tuple(map(label_of, group))
        if len(key) == len(self.labels):
            key = tuple(respelled([label], known)[0] for label, known in zip(key, self.labels, strict=True))
        if key not in self.keys:
            raise InputError(unknown_name("group", ", ".join(key), self.names))
        return self.keys.index(key)

    def name_of(self, group: Any) -> str:
        """Return the one of `names` that the user means by `group`."""
        return self.names[self.position(group)]

    def with_keys(self, keys: Iterable[GroupKey]) -> "GroupKeys":
        """Return other groups of the same columns."""
        return GroupKeys(tuple(keys), self.orders)

    def renamed(self, changes: Sequence[Mapping[str, str]]) -> "GroupKeys":
        """Return the same groups, with `changes` to the labels of each column."""
        return (
            self.with_keys(tuple(map(_changed, key, changes)) for key in self.keys) if any(changes) else self
        )

    def merge(self, other: "GroupKeys") -> "GroupKeys":
        """Return the groups of both. Those that only `other` has come last."""
        orders = [
            tuple(dict.fromkeys((order or labels) + more)) if more else order
            for order, more, labels in zip_longest(self.orders, other.orders, self.labels, fillvalue=())
        ]
        return GroupKeys(tuple(dict.fromkeys(self.keys + other.keys)), tuple(orders))

    def in_order(self) -> "GroupKeys":
        """Sort by each column in turn, so that the order of rows cannot matter. A control comes first."""
        ranks = []
        for labels, order in zip(self.labels, self.orders + ((),) * len(self.labels), strict=False):
            rest = sorted_levels(set(labels).difference(order))
            rest.sort(key=lambda label: label.casefold() != "control")
            ranks.append({label: rank for rank, label in enumerate([*order, *rest])})
        return self.with_keys(sorted(self.keys, key=lambda key: list(map(dict.get, ranks, key))))

    def by_columns(self, columns: Sequence[int]) -> "tuple[GroupKeys, Integers]":
        """Return the groups that some of the columns make, in order, and each group's place among those."""
        keys = [tuple(key[column] for column in columns) for key in self.keys]
        orders = tuple(self.orders[column] if column < len(self.orders) else () for column in columns)
        coarser = GroupKeys(tuple(dict.fromkeys(keys)), orders).in_order()
        return coarser, positions_among(keys, coarser.keys)

    def to_record(self) -> dict[str, Any]:
        """Return the groups as plain data."""
        return {"keys": self.keys, "orders": self.orders}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_record`."""
        keys, orders = (tuple(tuple(map(str, row)) for row in record[name]) for name in ("keys", "orders"))
        if len(set(keys)) < len(keys) or len(set(map(len, keys))) > 1:
            raise ValueError("its groups are inconsistent")
        return cls(keys, orders)


UNGROUPED = GroupKeys(((),))


def _changed(label: str, changes: Mapping[str, str]) -> str:
    return changes.get(label, label)
