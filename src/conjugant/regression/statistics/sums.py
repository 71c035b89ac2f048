"""What a regression keeps of its rows."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from conjugant.errors import InputError, MergeError
from conjugant.regression.model import Model
from conjugant.regression.sandwich import Sandwich
from conjugant.regression.statistics.counts import RowCounts
from conjugant.regression.statistics.groupings import GroupingSums
from conjugant.regression.statistics.keys import Key
from conjugant.regression.statistics.large import LargeFactor, large_crossing
from conjugant.regression.terms import CellKey, Design, Layout
from conjugant.regression.terms.groupings import Orders, both_orders
from conjugant.statistics import Moments
from conjugant.statistics.exposure import exposes_rows, singles_out_rows
from conjugant.statistics.groups import all_groups, check_group_size
from conjugant.statistics.levels import LevelMoments
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Respelling


class Extent(NamedTuple):
    """The `least` and the `greatest` of some values, and a `total` that sums over their rows."""

    least: float
    greatest: float
    total: float

    def merge(self, other: "Extent") -> "Extent":
        """Return the extent of both sets of values."""
        return Extent(
            min(self.least, other.least), max(self.greatest, other.greatest), self.total + other.total
        )


@dataclass(frozen=True, eq=False)
class Statistics:
    """Sums over the rows, which know no prior, and merge.

    The columns of `moments` are the design's dense columns, then those of each of `cells`. Every level is
    there, and the reference is chosen when solving; but a `large` factor's levels are kept apart. `orders`
    are the level orders that the data declared, by variable number.

    `extents` are those of the numeric predictors; a response's would give away two rows' values. `outside`
    has those of the values past a learned basis, with their number as the total.

    With `keys`, the `moments` and `counts` have a leading axis over those groups, or imputations.
    `key_orders` are the orders that the groups' columns declared, by the column's position.

    A `sandwich` is about the fit to just these rows, so statistics that have one do not merge.

    A design with multilevel terms or smooths has `groupings`.
    """

    moments: Moments
    counts: RowCounts
    cells: tuple[CellKey, ...] = ()
    orders: Orders = field(default_factory=dict)
    extents: Mapping[str, Extent] = field(default_factory=dict)
    outside: Mapping[str, Extent] = field(default_factory=dict)
    large: LargeFactor | None = None
    keys: Sequence[Key] | None = None
    key_orders: Orders = field(default_factory=dict)
    groupings: GroupingSums | None = None
    sandwich: Sandwich | None = None
    # Whether some response is 0, so long as all of them are counts. Otherwise None.
    counts_reach_zero: bool | None = None

    @classmethod
    def empty(cls, model: Model) -> "Statistics":
        """Return the statistics of no rows."""
        statistics = cls(Moments.empty(model.design.dense_width), RowCounts.of(0.0))
        return statistics.repeated([]) if model.by else statistics

    @property
    def count(self) -> Any:
        """What the rows count for, after any forgetting."""
        return self.counts.count

    @property
    def rows(self) -> Any:
        """The sum of the frequencies, whatever has been forgotten."""
        return self.counts.seen

    def levels(self, design: Design) -> dict[int, Collection[str]]:
        """Return the levels that occur, by the factor's variable number."""
        levels: dict[int, Any] = {}
        for crossing, labels in self.cells:
            for factor, label in zip(design.crossings[crossing].factors, labels, strict=True):
                levels.setdefault(factor, set()).add(label)
        if self.large:
            levels[design.crossings[self.large.crossing].factors[0]] = self.large.labels
        return levels

    def layout(self, design: Design) -> Layout:
        """Return the coefficients that these rows give a design."""
        large = design.crossings[self.large.crossing].factors[0] if self.large else None
        return Layout(
            design, self.levels(design), self.orders, large, self.groupings.levels if self.groupings else ()
        )

    def holds_rows(self) -> bool:
        """Return whether some of the rows can be recovered."""
        if self.sandwich and self.sandwich.holds_rows(float(self.count)):
            return True
        levels = [part.levels for part in self.groupings.moments] if self.groupings else []
        levels += [self.large.moments] if self.large else []
        has_lone_rows = any(singles_out_rows(part.weights, self.count) for part in levels)
        return has_lone_rows or exposes_rows(self.moments, self.count)

    def forget(self, factor: float) -> "Statistics":
        """Return the statistics with each row's discount multiplied by `factor`."""
        if isinstance(factor, bool) or not isinstance(factor, Real) or not 0 <= factor <= 1:
            raise InputError(f"The factor to forget by must lie between 0 and 1; it was {factor!r}.")
        if (share := float(factor)) == 1:
            return self
        large = self.large and replace(self.large, moments=self.large.moments.discounted(share))
        moments, counts = self.moments.discounted(share), self.counts.discounted(share)
        return replace(self._with_share(share), moments=moments, counts=counts, large=large)

    def _with_share(self, share: float) -> "Statistics":
        extents, outside = (
            {name: extent._replace(total=extent.total * share) for name, extent in ranges.items()}
            for ranges in (self.extents, self.outside)
        )
        return replace(self, extents=extents, outside=outside)

    def take(self, chosen: int | Integers) -> "Statistics":
        """Return some of the groups; or for a number, that group's statistics with no group axis."""
        keys = None if isinstance(chosen, int) else [(self.keys or ())[place] for place in chosen.tolist()]
        share = np.sum(self.count[chosen]) / total if (total := self.count.sum()) else 0.0
        return self._with_share(share)._regrouped(itemgetter(chosen), keys)

    def _regrouped(self, change: Callable[[Any], Any], keys: Sequence[Key] | None) -> "Statistics":
        return replace(self, moments=self.moments.map(change), counts=self.counts.map(change), keys=keys)

    def together(self) -> "Statistics":
        """Return the statistics of all the rows, as if there were no groups."""
        return replace(self, moments=all_groups(self.moments), counts=self.counts.map(np.sum), keys=None)

    def repeated(self, keys: Sequence[Key]) -> "Statistics":
        """Return statistics in which each of these groups has all the rows."""

        def repeat(array: Any) -> Floats:
            return np.repeat(np.asarray(array, float)[None], len(keys), axis=0)

        # Groups' factors are square, so that they line up.
        height, width = self.moments.factor.shape
        moments = replace(self.moments, factor=np.pad(self.moments.factor, [(0, width - height), (0, 0)]))
        return replace(self._with_share(len(keys)), moments=moments)._regrouped(repeat, keys)

    def merge(self, other: "Statistics", model: Model) -> "Statistics":
        """Return the statistics of both sets of rows."""
        if not np.count_nonzero(self.rows) or not np.count_nonzero(other.rows):
            return self if np.count_nonzero(self.rows) else other
        design, sizes = model.design, Counter(crossing for crossing, _ in {*self.cells, *other.cells})
        for factor in filter(None, (self.large, other.large)):
            sizes[factor.crossing] = max(sizes[factor.crossing], len(factor.labels))
        crossing = large_crossing(model, sizes)
        first, second = self.absorbing(design, crossing), other.absorbing(design, crossing)
        cells, keys, large = tuple(dict.fromkeys(first.cells + second.cells)), None, None
        if first.keys is not None and second.keys is not None:
            keys = list(dict.fromkeys([*first.keys, *second.keys]))
            check_group_size(len(keys), design.statistics_width(cells))
            first, second = first._among(keys), second._among(keys)
        first, second = first._with_cells(design, cells), second._with_cells(design, cells)
        if first.large and second.large:
            large = first.large.merge(second.large)
            large_crossing(model, {**sizes, large.crossing: len(large.labels)})
        reach_zero = self.counts_reach_zero, other.counts_reach_zero
        return Statistics(
            large.moments.total() if large else first.moments.merge(second.moments),
            first.counts.merge(second.counts),
            cells,
            both_orders(self.orders, other.orders),
            _both_extents(self.extents, other.extents),
            {**self.outside, **other.outside, **_both_extents(self.outside, other.outside)},
            large,
            keys,
            both_orders(self.key_orders, other.key_orders),
            first.groupings and second.groupings and first.groupings.merge(second.groupings, design),
            counts_reach_zero=None if None in reach_zero else any(reach_zero),
        )

    def absorbing(self, design: Design, crossing: int | None) -> "Statistics":
        """Return the same statistics with this crossing as the large factor, or with none."""
        if self.large is None and crossing is None:
            return self
        if self.large is None:
            starts = zip(self.cells, design.cell_starts(self.cells).tolist(), strict=False)
            indicators = {labels[0]: start for (number, labels), start in starts if number == crossing}
            moments = LevelMoments.from_indicators(self.moments, list(indicators.values()))
            cells = tuple(cell for cell in self.cells if cell[0] != crossing)
            large = LargeFactor(crossing or 0, list(indicators), moments)
            return replace(self, moments=moments.total(), cells=cells, large=large)
        if self.large.crossing == crossing:
            return self
        cells = (*self.cells, *((self.large.crossing, (label,)) for label in self.large.labels))
        dense = replace(self, moments=self.large.moments.with_indicators(), cells=cells, large=None)
        return dense.absorbing(design, crossing)

    def _with_cells(self, design: Design, cells: tuple[CellKey, ...]) -> "Statistics":
        """Return them with the columns of `cells`, for merging. A cell not seen here is all zeros."""
        if cells == self.cells:
            return self
        edges = design.cell_starts(cells).tolist()
        columns, width = dict(zip(cells, map(range, edges, edges[1:]), strict=True)), edges[-1]
        positions = [*range(design.dense_width), *(column for cell in self.cells for column in columns[cell])]
        large = self.large and replace(self.large, moments=self.large.moments.scatter(positions, width))
        moments, groupings = (
            self.moments.scatter(positions, width),
            self.groupings and self.groupings.scatter(positions, width),
        )
        return replace(self, moments=moments, cells=cells, large=large, groupings=groupings)

    def _among(self, keys: Sequence[Key]) -> "Statistics":
        """Return these groups in their places among `keys`, and groups of no rows elsewhere."""
        positions = dict(zip(keys, range(len(keys)), strict=True))
        places = np.array([positions[key] for key in self.keys or ()])

        def spread(array: Floats) -> Floats:
            target = np.zeros((len(keys), *array.shape[1:]))
            target[places] = array
            return target

        return self._regrouped(spread, keys)

    def spelled_like(self, known: "Statistics", model: Model, respell: Respelling) -> "Statistics":
        """Return them with levels and groups spelled as they are in `known`: 1 as True, or as 01."""
        design, respell = model.design, partial(_one_to_one, respell)
        known_levels = known.levels(design)
        spellings = {
            factor: respell(design.variables[factor].column, sorted(levels), known_levels.get(factor, ()))
            for factor, levels in self.levels(design).items()
        }

        def spelled(factor: int, label: str) -> str:
            return spellings.get(factor, {}).get(label, label)

        def spelled_cell(crossing: int, labels: Iterable[str]) -> tuple[str, ...]:
            return tuple(map(spelled, design.crossings[crossing].factors, labels))

        cells = tuple((crossing, spelled_cell(crossing, labels)) for crossing, labels in self.cells)
        orders = {at: tuple(spelled(at, label) for label in order) for at, order in self.orders.items()}
        large, keys, key_orders = self.large, self.keys, self.key_orders
        if large and (spelling := spellings[design.crossings[large.crossing].factors[0]]):
            large = replace(large, labels=list(map(spelling.get, large.labels, large.labels)))
        if model.by and keys and known.keys:
            by_column = list(map(respell, model.by, zip(*keys, strict=True), zip(*known.keys, strict=True)))
            keys = [tuple(map(dict.get, by_column, key, key)) for key in keys] if any(by_column) else keys
            key_orders = {at: tuple(map(by_column[at].get, order, order)) for at, order in key_orders.items()}
        groupings = (
            self.groupings
            and known.groupings
            and self.groupings.spelled_like(known.groupings, design, respell)
        )
        return replace(
            self,
            cells=cells,
            orders=orders,
            large=large,
            keys=keys,
            key_orders=key_orders,
            groupings=groupings,
        )

    def to_record(self) -> dict[str, Any]:
        """Return them as plain data and arrays."""
        record = {
            "moments": self.moments.to_record(),
            **self.counts.to_record(),
            "cells": self.cells,
            "orders": sorted(self.orders.items()),
            "extents": {name: list(map(float, extent)) for name, extent in self.extents.items()},
            "outside": {name: list(map(float, extent)) for name, extent in self.outside.items()},
        }
        if self.counts_reach_zero is not None:
            record["counts_reach_zero"] = self.counts_reach_zero
        if self.large:
            record["large"] = self.large.to_record()
        if self.groupings:
            record["multilevel"] = self.groupings.to_record()
        if self.sandwich:
            record["sandwich"] = self.sandwich.to_record()
        if self.keys is not None:
            record["groups"] = list(zip(*self.keys, strict=True))
            record["group_orders"] = sorted(self.key_orders.items())
        return record

    @classmethod
    def from_record(cls, record: dict[str, Any], model: Model) -> Self:
        """Read what `to_record` wrote. Raises `ValueError` where it does not suit the model."""
        design, moments = model.design, Moments.from_record(record["moments"])
        cells = tuple((int(crossing), tuple(map(str, labels))) for crossing, labels in record["cells"])
        keys, width = None, design.statistics_width(cells)
        if model.by:
            keys = list(dict.fromkeys(zip(*(map(str, labels) for labels in record["groups"]), strict=True)))
            if moments.factor.shape != (len(keys), width, width) or (keys and len(keys[0]) != len(model.by)):
                raise ValueError("its groups do not suit its statistics")
        elif moments.origin.shape != (width,):
            raise ValueError("its statistics do not suit its design")
        large = LargeFactor.from_record(record["large"], design, width) if "large" in record else None
        if large and (not model.absorbs or any(crossing == large.crossing for crossing, _ in cells)):
            raise ValueError("its large factor does not suit its model")
        extents, outside = (
            {name: Extent(*map(float, extent)) for name, extent in stored.items()}
            for stored in (record["extents"], record.get("outside", {}))
        )
        orders, key_orders = (
            {int(at): tuple(dict.fromkeys(map(str, labels))) for at, labels in stored}
            for stored in (record["orders"], record.get("group_orders", ()))
        )
        extents = {name: extent for name, extent in extents.items() if name in design.predictor_kinds}
        counts = RowCounts.from_record(record, moments.weight.shape)
        groupings = None
        if model.is_multilevel:
            groupings = GroupingSums.from_record(record["multilevel"], design, cells, model.known_noise)
        sandwich = Sandwich.from_record(record["sandwich"]) if model.sandwich_option else None
        return cls(
            moments,
            counts,
            cells,
            orders,
            extents,
            outside,
            large,
            keys,
            key_orders,
            groupings,
            sandwich,
            record.get("counts_reach_zero"),
        )


def _one_to_one(
    respell: Respelling, name: str, labels: Collection[str], known: Collection[str]
) -> dict[str, str]:
    """Return the changes that `respell` makes, unless they would give two levels one label."""
    changes, sources = respell(name, labels, known), dict[str, str]()
    for label in labels if changes else ():
        if (first := sources.setdefault(same := changes.get(label, label), label)) != label:
            raise MergeError(
                f"In {name!r}, the other fit keeps {first!r} and {label!r} apart, and in this one both are "
                f"{same!r}. Update this fit with the other's rows instead."
            )
    return changes


def _both_extents(first: Mapping[str, Extent], second: Mapping[str, Extent]) -> dict[str, Extent]:
    return {name: extent.merge(second[name]) for name, extent in first.items() if name in second}
