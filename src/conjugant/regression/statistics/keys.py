"""What names a group: its labels, as the statistics keep them, and its value, as users write it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from conjugant.errors import InputError, listing, unknown_name
from conjugant.regression.terms.values import occupied
from conjugant.support.arrays import Integers
from conjugant.support.naming import distinct_names
from conjugant.tables import Batch, Kind, Labels, Levels, number_labels, open_source, sorted_levels

if TYPE_CHECKING:
    import pandas as pd

# One label for each of the columns in `by`.
Key: TypeAlias = tuple[str, ...]


class UnknownGroupError(InputError, KeyError):
    """The fit has no such group."""

    def __str__(self) -> str:
        return str(self.args[0])


def group_labels(batch: Batch, by: Mapping[str, Kind]) -> list[Labels]:
    """Return the columns that name the groups as labels, even where a formula reads them as numbers."""
    columns = ((batch.columns[name], kind) for name, kind in by.items())
    return [column if isinstance(column, Labels) else number_labels(column, kind) for column, kind in columns]


@dataclass(frozen=True)
class Groups:
    """The groups of a fit. `by` gives each column's own kind, so that store 7 comes back as a number.

    `orders` are those that columns declared for their labels, by the column's position.
    """

    by: Mapping[str, Kind]
    keys: Sequence[Key]
    orders: Mapping[int, Sequence[str]]

    @cached_property
    def positions(self) -> dict[Key, int]:
        """Each key's place among `keys`."""
        return dict(zip(self.keys, range(len(self.keys)), strict=True))

    @cached_property
    def names(self) -> list[str]:
        """Each group as text that no other group has."""
        return distinct_names(self.keys)

    @cached_property
    def _levels(self) -> "list[tuple[pd.Index[Any], Integers]]":
        """For each column, its distinct values in order, and each group's place among them."""
        import pandas as pd

        levels = []
        for position, (name, kind) in enumerate(self.by.items()):
            codes, labels = pd.factorize(np.array([key[position] for key in self.keys], object))
            values, order = _typed(labels.tolist(), kind)
            if declared := self.orders.get(position):
                places = pd.Index(declared).get_indexer(pd.Index(labels[order]))
                order = order[np.argsort(np.where(places < 0, len(declared), places), kind="stable")]
            levels.append((values[order].rename(name), np.argsort(order)[codes]))
        return levels

    @cached_property
    def order(self) -> Integers:
        """The positions of the groups, in the sorted or declared order of their values."""
        return np.lexsort([codes for _, codes in reversed(self._levels)])

    @cached_property
    def index(self) -> "pd.Index[Any]":
        """The groups' values, in the order of `keys`."""
        import pandas as pd

        columns = [values[codes] for values, codes in self._levels]
        return columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)

    def in_order(self) -> "Groups":
        """Return the same groups in their `order`."""
        groups = Groups(self.by, [self.keys[position] for position in self.order.tolist()], self.orders)
        vars(groups)["_levels"] = [(values, codes[self.order]) for values, codes in self._levels]
        return groups

    def crossed(self, names: Sequence[str]) -> "pd.MultiIndex":
        """Return an index of (group, coefficient)."""
        import pandas as pd

        levels = [*(values for values, _ in self._levels), pd.Index(names)]
        codes = [np.repeat(codes, len(names)) for _, codes in self._levels]
        codes.append(np.tile(np.arange(len(names)), len(self.keys)))
        return pd.MultiIndex(levels, codes, names=[*self.by, "coefficient"], verify_integrity=False)  # type: ignore[arg-type]

    def find(self, group: Any) -> int:
        """Return the position of a group, given as in the data, or as a tuple for several columns."""
        cells = group if isinstance(group, tuple) else (group,)
        if len(cells) != len(self.by) or any(
            isinstance(cell, list | tuple) or np.ndim(cell) for cell in cells
        ):
            raise UnknownGroupError(
                f"A group is one value for each of {listing(list(self.by))}, not {group!r}."
            )
        key: Key = tuple(map(str, cells))
        if key not in self.positions:
            source = open_source({name: [cell] for name, cell in zip(self.by, cells, strict=True)})
            (batch,) = source.batches(dict.fromkeys(self.by, "text"))
            labels = (
                "".join(column.levels) for column in batch.columns.values() if isinstance(column, Labels)
            )
            known = zip(*self.keys, strict=True)
            key = tuple(
                Levels(others).match([label])[0] for label, others in zip(labels, known, strict=False)
            )
        if key not in self.positions:
            raise UnknownGroupError(unknown_name("group", ", ".join(key), self.names))
        return self.positions[key]

    def locate(self, labels: list[Labels], new: dict[Key, int]) -> Integers:
        """Return the position (n,) of each row's group. Others are numbered on from these, in `new`."""
        codes, columns = occupied(labels)
        positions = [
            self.positions[key] if key in self.positions else new.setdefault(key, len(self.keys) + len(new))
            for key in zip(*columns, strict=True)
        ]
        return np.array(positions, np.intp)[codes]


def _typed(labels: list[str], kind: Kind) -> "tuple[pd.Index[Any], Integers]":
    """Return distinct labels as values of their `kind`, if that loses nothing, and their sorted order."""
    import pandas as pd

    values: Any = None
    with suppress(ValueError, OverflowError):
        if kind == "boolean" and set(labels) <= {"True", "False"}:
            values = pd.Index([label == "True" for label in labels])
        elif kind == "date":
            values = pd.to_datetime(labels, format="ISO8601")
        elif kind == "number" and not any(label[0] == "0" and label[1:2].isdigit() for label in labels):
            values = pd.Index(
                np.array(labels, np.int64 if "".join(labels).replace("-", "").isdigit() else float)
            )
    if values is not None and values.is_unique:
        return values, values.argsort()
    values = pd.Index(labels, dtype=str)
    return values, values.get_indexer(sorted_levels(labels))
