"""What a grouped regression keeps of its rows, and the one pass that gathers it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from conjugant.fit import Provenance, fold_rows
from conjugant.regression.groups.keys import Key, keys_in, kinds_with
from conjugant.regression.statistics import Statistics, declared_orders, ranges_of
from conjugant.regression.terms import (
    CleanRows,
    Design,
    Weighting,
    clean_batches,
    evaluate_batch,
    rows_at_once,
    to_rows,
)
from conjugant.statistics import Moments
from conjugant.statistics.groups import all_groups, check_group_size, reduce_groups, take_groups
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Batch, Kind, Labels, Respelling, Source


@dataclass(frozen=True, eq=False)
class GroupStatistics:
    """`each` has a leading axis over the groups in `keys`. They share its cells, orders and extents.

    `orders` are those that the groups' own columns declared, by the column's position.
    """

    keys: Sequence[Key]
    each: Statistics
    orders: Mapping[int, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def empty(cls, width: int) -> Self:
        """The statistics of no groups."""
        none, means = np.zeros(0), np.zeros((0, width))
        return cls([], Statistics(Moments(none, means, means, np.zeros((0, width, width))), none, none))

    @property
    def extents(self) -> Mapping[str, Floats]:
        """Each numeric predictor's (least, greatest, sum) over all the groups."""
        return self.each.extents

    def take(self, chosen: int | Integers) -> Statistics:
        """Some of the groups; or with a number, that one's statistics as a plain fit has them."""
        each = self.each
        count, total = each.count[chosen], each.count.sum()
        share = np.sum(count) / total if total else 0.0
        return replace(
            each,
            moments=take_groups(each.moments, chosen),
            count=count,
            log_precision=each.log_precision[chosen],
            extents={name: extent * [1, 1, share] for name, extent in each.extents.items()},
            outside={name: extent * [1, 1, share] for name, extent in each.outside.items()},
            seen=None if each.seen is None else each.seen[chosen],
            powers=None if each.powers is None else each.powers[chosen],
        )

    def together(self) -> Statistics:
        """The statistics of all the rows, as if there were no groups."""
        each = self.each
        count, log_precision, seen = each.count.sum(), each.log_precision.sum(), each.rows.sum()
        powers = None if each.powers is None else each.powers.sum(axis=0)
        return replace(
            each,
            moments=all_groups(each.moments),
            count=count,
            log_precision=log_precision,
            seen=seen,
            powers=powers,
        )

    def merge(self, other: "GroupStatistics", design: Design) -> "GroupStatistics":
        """The statistics of both sets of rows."""
        if not self.keys or not other.keys:
            return self if self.keys else other
        positions = {key: position for position, key in enumerate(dict.fromkeys([*self.keys, *other.keys]))}
        cells = {*self.each.cells, *other.each.cells}
        width = design.dense_width + sum(1 + len(design.slopes[crossing]) for crossing, _ in cells)
        check_group_size(len(positions), width)
        own, others = (
            part._spread([positions[key] for key in part.keys], len(positions)) for part in (self, other)
        )
        orders = {
            at: tuple(dict.fromkeys(self.orders.get(at, ()) + other.orders.get(at, ())))
            for at in {*self.orders, *other.orders}
        }
        return GroupStatistics(list(positions), own.merge(others, design), orders)

    def spelled_like(
        self, known: "GroupStatistics", by: Iterable[str], design: Design, respell: Respelling
    ) -> "GroupStatistics":
        """As `Statistics.spelled_like`, for the groups' labels too."""
        if not self.keys or not known.keys:
            return self
        spellings = list(map(respell, by, zip(*self.keys, strict=True), zip(*known.keys, strict=True)))
        keys = self.keys
        if any(spellings):
            keys = [tuple(map(dict.get, spellings, key, key)) for key in keys]
        orders = {at: tuple(map(spellings[at].get, order, order)) for at, order in self.orders.items()}
        return GroupStatistics(keys, self.each.spelled_like(known.each, design, respell), orders)

    def _spread(self, positions: list[int], count: int) -> Statistics:
        """These groups at `positions` among `count`, and groups of no rows elsewhere."""
        places = np.array(positions)

        def spread(array: Floats) -> Floats:
            target = np.zeros((count, *array.shape[1:]))
            target[places] = array
            return target

        each = self.each
        return replace(
            each,
            moments=Moments(*map(spread, vars(each.moments).values())),
            count=spread(each.count),
            log_precision=spread(each.log_precision),
            seen=None if each.seen is None else spread(each.seen),
            powers=None if each.powers is None else spread(each.powers),
        )

    def to_record(self) -> dict[str, Any]:
        """As plain data and arrays."""
        orders = sorted(self.orders.items())
        return {"groups": list(zip(*self.keys, strict=True)), "group_orders": orders, **self.each.to_record()}

    @classmethod
    def from_record(cls, record: dict[str, Any], design: Design, columns: int) -> Self:
        """The inverse of `to_record`, for groups named by so many `columns`."""
        keys = list(zip(*(map(str, labels) for labels in record["groups"]), strict=True))
        each = Statistics.from_record(record, design)
        square = (len(set(keys)), each.moments.width, each.moments.width)
        if (
            each.moments.factor.shape != square
            or len(keys) != square[0]
            or (keys and len(keys[0]) != columns)
        ):
            raise ValueError("its groups do not suit its statistics")
        orders = {
            int(at): tuple(dict.fromkeys(map(str, labels))) for at, labels in record.get("group_orders", ())
        }
        return cls(keys, each, orders)


def gather_groups(
    design: Design, by: Mapping[str, Kind], source: Source, weighting: Weighting, again: bool
) -> tuple[GroupStatistics, Provenance]:
    """Read a source once, a batch at a time."""
    columns = [*by, *design.kinds, *weighting.columns_in(source)]
    merge = partial(GroupStatistics.merge, design=design)
    return fold_rows(source, columns, partial(_gather, design, by, weighting), merge, again)


def _gather(
    design: Design, by: Mapping[str, Kind], weighting: Weighting, source: Source
) -> tuple[GroupStatistics, Provenance]:
    parts, provenance = [GroupStatistics.empty(design.dense_width)], Provenance()
    kinds = kinds_with(by, design.kinds)
    for batch, clean, extents in clean_batches(source, kinds, weighting, rows_at_once(design)):
        provenance = provenance.merge(Provenance(clean.dropped, clean.incomplete))
        if batch.rows:
            parts.append(_reduce_batch(design, by, batch, clean, extents))
        # A merge costs as much as all its groups do, so a file sorted by group is merged as a tree.
        while len(parts) > 1 and 2 * len(parts[-1].keys) >= len(parts[-2].keys):
            parts[-2:] = [parts[-2].merge(parts[-1], design)]
    return reduce(lambda later, earlier: earlier.merge(later, design), reversed(parts)), provenance


def _reduce_batch(
    design: Design, by: Mapping[str, Kind], batch: Batch, clean: CleanRows, extents: Mapping[str, Floats]
) -> GroupStatistics:
    codes, keys = keys_in(batch, by)
    values = evaluate_batch(design, batch)
    rows, cells = to_rows(design, batch, values, clean.weights)
    moments = reduce_groups(rows, codes, len(keys))
    count, log_precision = np.rint(moments.weight), np.zeros(len(keys))
    if clean.weights is not None:
        count = np.bincount(codes, clean.frequencies).astype(float)
        repeats = 1.0 if clean.frequencies is None else clean.frequencies
        log_precision = np.bincount(codes, repeats * np.log(clean.weights / repeats)).astype(float)
    each = Statistics(
        moments,
        count,
        log_precision,
        tuple(cells),
        declared_orders(values),
        **ranges_of(design, values, clean, extents),
    )
    labels = {at: column for at, name in enumerate(by) if isinstance(column := batch.columns[name], Labels)}
    return GroupStatistics(keys, each, declared_orders(replace(values, labels=labels)))
