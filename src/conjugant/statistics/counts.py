"""How often each category was seen in each group: all that a fit to counts keeps of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjugant import limits
from conjugant.arrays import Floats, Integers

# Floats hold every whole number up to here.
LARGEST_COUNT = 2**53
IDENTIFIERS = "Is it a column of identifiers or of measurements?"


def check_size(groups: int, categories: int) -> None:
    """Refuse a table past the limits, before it is made."""
    limits.enforce(categories, limits.CATEGORIES, "The number of categories", IDENTIFIERS)
    limits.enforce(groups * categories, limits.COUNT_CELLS, "The number of groups x categories", IDENTIFIERS)


@dataclass(frozen=True, eq=False)
class Counts:
    """`table` (groups, categories), which may hold fractions. Ungrouped counts have the one group "".

    `declared` says that the user chose the order of the categories. `group_order` is any that they chose for
    the groups, and may name some that have no rows yet.
    """

    groups: tuple[str, ...]
    categories: tuple[str, ...]
    table: Floats
    declared: bool = False
    group_order: tuple[str, ...] = ()

    @classmethod
    def empty(cls) -> Self:
        """The counts of no rows."""
        return cls((), (), np.zeros((0, 0)))

    def laid_out(self, groups: Sequence[str], categories: Sequence[str]) -> "Counts":
        """The same counts under these names, which include all of its own. New names count zero."""
        groups, categories = tuple(groups), tuple(categories)
        if (groups, categories) == (self.groups, self.categories):
            return self
        check_size(len(groups), len(categories))
        table = np.zeros((len(groups), len(categories)))
        table[np.ix_(_positions(self.groups, groups), _positions(self.categories, categories))] = self.table
        return Counts(groups, categories, table, self.declared, self.group_order)

    def merge(self, other: "Counts") -> "Counts":
        """The counts of both, matched by name. Names that only `other` has come last."""
        groups = tuple(dict.fromkeys(self.groups + other.groups))
        categories = tuple(dict.fromkeys(self.categories + other.categories))
        table = self.laid_out(groups, categories).table + other.laid_out(groups, categories).table
        order = self.group_order
        if other.group_order:
            order = tuple(dict.fromkeys((order or self.groups) + other.group_order))
        return Counts(groups, categories, table, self.declared or other.declared, order)

    def to_record(self) -> dict[str, Any]:
        """As plain data and an array."""
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The inverse of `to_record`."""
        groups, categories, order = (
            tuple(dict.fromkeys(map(str, record[key]))) for key in ("groups", "categories", "group_order")
        )
        table = np.asarray(record["table"], dtype=float)
        if table.shape != (len(groups), len(categories)) or not (np.isfinite(table) & (table >= 0)).all():
            raise ValueError("its counts do not suit their names")
        return cls(groups, categories, table, bool(record["declared"]), order)


def _positions(names: Sequence[str], among: Sequence[str]) -> Integers:
    places = {name: place for place, name in enumerate(among)}
    return np.array([places[name] for name in names], dtype=np.intp)
