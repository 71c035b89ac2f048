"""How often each category was seen in each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np

from conjugant.errors import MergeError
from conjugant.multinomial.statistics.names import GroupKeys, positions_among, respelled
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import sorted_levels

# Floats hold every whole number up to here.
LARGEST_COUNT = 2**53
IDENTIFIERS = "Is it a column of identifiers or of measurements?"


def is_number(value: Any) -> bool:
    """Say whether this is one real number, and not a truth value."""
    return type(value) in (int, float, np.int64) or (
        isinstance(value, Real | Decimal) and not isinstance(value, bool)
    )


def whole_numbers(counts: Floats) -> Any:
    """Return counts as integers, unless some are fractions."""
    integers = counts.astype(np.int64)
    return integers if (integers == counts).all() else counts.copy()


def check_size(groups: int, categories: int) -> None:
    """Refuse a table past the limits, before it is made."""
    limits.enforce(categories, limits.CATEGORIES, "The number of categories", IDENTIFIERS)
    limits.enforce(groups * categories, limits.COUNT_CELLS, "The number of groups x categories", IDENTIFIERS)


@dataclass(frozen=True, eq=False)
class Counts:
    """`table` (groups, categories), which may hold fractions.

    `declared` says that the user chose the order of the categories. In a weighted poll, `weights`
    (2, groups, categories) has the sums of the rows' survey weights, and of their squares.
    """

    groups: GroupKeys
    categories: tuple[str, ...]
    table: Floats
    declared: bool = False
    weights: Floats | None = None

    @property
    def sizes(self) -> Floats:
        """Each group's total (groups,)."""
        sizes: Floats = self.table.sum(axis=1)
        return sizes

    def laid_out(self, groups: GroupKeys, categories: Sequence[str]) -> "Counts":
        """Return the counts under just these names. A new name counts zero, and repeated names add."""
        categories = tuple(categories)
        if (groups.keys, categories) == (self.groups.keys, self.categories):
            return replace(self, groups=groups)
        return self._summed(groups, positions_among(self.groups.keys, groups.keys), categories)

    def _summed(self, groups: GroupKeys, rows: Integers, categories: tuple[str, ...]) -> "Counts":
        """Add each group's counts to one of the `rows` of `groups`, and each category's to its namesake."""
        check_size(len(groups), len(categories))
        # What is left out has the place -1. Such a category lands in a first column of its own.
        is_kept, width = rows >= 0, len(categories) + 1
        cells = rows[is_kept, None] * width + (positions_among(self.categories, categories) + 1)

        def summed(sums: Floats) -> Floats:
            totals = np.bincount(cells.ravel(), sums[is_kept].ravel(), len(groups) * width)
            return totals.reshape(len(groups), width)[:, 1:].astype(float)

        weights = None if self.weights is None else np.array(list(map(summed, self.weights)))
        return Counts(groups, categories, summed(self.table), self.declared, weights)

    def in_order(self) -> "Counts":
        """Sort the names whose order the user did not choose."""
        categories = self.categories if self.declared else sorted_levels(self.categories)
        return self.laid_out(self.groups.in_order(), categories)

    def with_categories(self, names: Sequence[str]) -> "Counts":
        """Add a count of zero for each of `names` that no row has had."""
        if set(names).issubset(self.categories):
            return self
        categories = tuple(dict.fromkeys(self.categories + respelled(names, self.categories)))
        return self.laid_out(self.groups, categories).in_order()

    def by_columns(self, columns: Sequence[int]) -> "Counts":
        """Sum the counts over every grouping column but these."""
        return self._summed(*self.groups.by_columns(columns), self.categories)

    def divided(self, divisor: float) -> "Counts":
        """Return the counts as if each row were so many times fewer."""
        weights = None if self.weights is None else self.weights / divisor
        return replace(self, table=self.table / divisor, weights=weights)

    def merge(self, other: "Counts") -> "Counts":
        """Return the counts of both, matched by name. Names that only `other` has come last."""
        groups = self.groups.merge(other.groups)
        categories = tuple(dict.fromkeys(self.categories + other.categories))
        first, second = self.laid_out(groups, categories), other.laid_out(groups, categories)
        weights = [part.weights for part in (first, second) if part.weights is not None]
        # Weights have units, so 1 is no safe guess for rows that have none.
        if weights and any(part.weights is None and part.table.any() for part in (self, other)):
            raise MergeError(
                "Answers with survey weights cannot join answers without. Give both as rows, with weights= "
                "(--weights)."
            )
        table, declared = first.table + second.table, self.declared or other.declared
        return Counts(groups, categories, table, declared, np.sum(weights, axis=0) if weights else None)

    def to_record(self) -> dict[str, Any]:
        """Return the counts as plain data and arrays."""
        return {**vars(self), "groups": self.groups.to_record()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_record`."""
        groups = GroupKeys.from_record(record["groups"])
        categories = tuple(dict.fromkeys(map(str, record["categories"])))
        shape, weights = (len(groups), len(categories)), record.get("weights")
        table = _checked(record["table"], shape)
        weights = None if weights is None else _checked(weights, (2, *shape))
        if weights is not None and ((weights > 0) != (table > 0)).any():
            raise ValueError("its weights do not suit its counts")
        return cls(groups, categories, table, bool(record["declared"]), weights)


NO_COUNTS = Counts(GroupKeys(), (), np.zeros((0, 0)))


def _checked(saved: Any, shape: tuple[int, ...]) -> Floats:
    sums = np.asarray(saved, dtype=float)
    if sums.shape != shape or not ((sums >= 0) & (sums <= 1e300)).all():
        raise ValueError("its counts do not suit their names")
    return sums
