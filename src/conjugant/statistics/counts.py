"""How often each category was seen in each group: all that a fit to counts keeps of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from conjugant.errors import MergeError
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers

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
    the groups, and may name some that have no rows yet. In a weighted poll, `weights`
    (2, groups, categories) has the sums of the rows' survey weights, and of their squares.
    """

    groups: tuple[str, ...]
    categories: tuple[str, ...]
    table: Floats
    declared: bool = False
    group_order: tuple[str, ...] = ()
    weights: Floats | None = None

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
        cells = np.ix_(_positions(self.groups, groups), _positions(self.categories, categories))
        table, weights = np.zeros((len(groups), len(categories))), None
        table[cells] = self.table
        if self.weights is not None:
            weights = np.zeros((2, *table.shape))
            weights[:, cells[0], cells[1]] = self.weights
        return Counts(groups, categories, table, self.declared, self.group_order, weights)

    def only(self, groups: Sequence[str], categories: Sequence[str]) -> "Counts":
        """The counts under these of its names."""
        cells = np.ix_(_positions(groups, self.groups), _positions(categories, self.categories))
        weights = None if self.weights is None else self.weights[:, cells[0], cells[1]]
        return replace(
            self, groups=tuple(groups), categories=tuple(categories), table=self.table[cells], weights=weights
        )

    def merge(self, other: "Counts") -> "Counts":
        """The counts of both, matched by name. Names that only `other` has come last."""
        groups = tuple(dict.fromkeys(self.groups + other.groups))
        categories = tuple(dict.fromkeys(self.categories + other.categories))
        first, second = self.laid_out(groups, categories), other.laid_out(groups, categories)
        weights = [part.weights for part in (first, second) if part.weights is not None]
        # Weights have units, so 1 is no safe guess for rows that have none.
        if weights and any(part.weights is None and part.table.any() for part in (self, other)):
            raise MergeError(
                "Answers with survey weights cannot join answers without. Give both as rows, with weights= "
                "(--weights)."
            )
        order = self.group_order
        if other.group_order:
            order = tuple(dict.fromkeys((order or self.groups) + other.group_order))
        table, declared = first.table + second.table, self.declared or other.declared
        return Counts(
            groups, categories, table, declared, order, np.sum(weights, axis=0) if weights else None
        )

    def to_record(self) -> dict[str, Any]:
        """As plain data and an array."""
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The inverse of `to_record`."""
        groups, categories, order = (
            tuple(dict.fromkeys(map(str, record[key]))) for key in ("groups", "categories", "group_order")
        )
        shape, weights = (len(groups), len(categories)), record.get("weights")
        table = _checked(record["table"], shape)
        weights = None if weights is None else _checked(weights, (2, *shape))
        if weights is not None and ((weights > 0) != (table > 0)).any():
            raise ValueError("its weights do not suit its counts")
        return cls(groups, categories, table, bool(record["declared"]), order, weights)


def _checked(saved: Any, shape: tuple[int, ...]) -> Floats:
    sums = np.asarray(saved, dtype=float)
    if sums.shape != shape or not (np.isfinite(sums) & (sums >= 0)).all():
        raise ValueError("its counts do not suit their names")
    return sums


def _positions(names: Sequence[str], among: Sequence[str]) -> Integers:
    places = {name: place for place, name in enumerate(among)}
    return np.array([places[name] for name in names], dtype=np.intp)
