"""What a regression keeps of its rows, and the pass over the data that gathers it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from conjugant.errors import InputError
from conjugant.fit import Provenance, fold_rows
from conjugant.regression.outgrowing import rows_outside
from conjugant.regression.terms import (
    CellKey,
    Design,
    Weighting,
    clean_batches,
    evaluate_batch,
    rows_at_once,
    to_rows,
)
from conjugant.regression.terms.encoding import Evaluated, check_cell_count
from conjugant.rows.weighting import CleanRows
from conjugant.statistics import Moments, reduce_rows
from conjugant.support.arrays import Floats
from conjugant.tables import Batch, Respelling, Source, sorted_levels


@dataclass(frozen=True, eq=False)
class Statistics:
    """Prior-free and mergeable.

    The columns of `moments` are the design's dense columns, then those of each of `cells`: every level is
    there, and the reference is chosen when solving. `count` sums frequencies, and `log_precision` the
    logarithms of the weights. `orders` are the declared level orders, by variable number. `extents` are
    each numeric predictor's (least, greatest, sum); a response's would give away two rows' values. `outside`
    has the same for the rows past a learned basis, with their number for the sum. `seen` is what `count`
    would be with nothing forgotten, where that differs, and `powers` (2,) then sum the squares and the cubes
    of the rows' discounts. If `moments` have a group axis, so have those and the three numbers.
    """

    moments: Moments
    count: Any = 0.0
    log_precision: Any = 0.0
    cells: tuple[CellKey, ...] = ()
    orders: Mapping[int, tuple[str, ...]] = field(default_factory=dict)
    extents: Mapping[str, Floats] = field(default_factory=dict)
    seen: Any = None
    powers: Any = None
    outside: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def rows(self) -> Any:
        """The sum of the frequencies, whatever has been forgotten."""
        return self.count if self.seen is None else self.seen

    @property
    def discount_powers(self) -> Floats:
        """`powers` (..., 2), which equal `count` while every discount is 1."""
        return np.stack([self.count, self.count], -1) if self.powers is None else np.asarray(self.powers)

    def forget(self, factor: float) -> "Statistics":
        """The statistics with each row's discount multiplied by `factor`."""
        if isinstance(factor, bool) or not isinstance(factor, Real) or not 0 <= factor <= 1:
            raise InputError(f"The factor to forget by must lie between 0 and 1; it was {factor!r}.")
        if factor == 1:
            return self
        old, share = self.moments, float(factor)
        return replace(
            self,
            moments=Moments(old.weight * share, old.origin, old.offset, old.factor * share**0.5),
            count=self.count * share,
            log_precision=self.log_precision * share,
            extents={name: extent * [1, 1, share] for name, extent in self.extents.items()},
            outside={name: extent * [1, 1, share] for name, extent in self.outside.items()},
            seen=self.rows,
            powers=self.discount_powers * [share**2, share**3],
        )

    def merge(self, other: "Statistics", design: Design) -> "Statistics":
        """The statistics of both sets of rows."""
        if not np.any(self.rows) or not np.any(other.rows):
            return self if np.any(self.rows) else other
        cells = tuple(dict.fromkeys(self.cells + other.cells))
        for crossing, count in Counter(crossing for crossing, _ in cells).items():
            check_cell_count(design, crossing, count)
        orders = {
            index: tuple(dict.fromkeys(self.orders.get(index, ()) + other.orders.get(index, ())))
            for index in {*self.orders, *other.orders}
        }
        extents, outside = _of_both(self.extents, other.extents), _of_both(self.outside, other.outside)
        moments = self._with_cells(cells, design).merge(other._with_cells(cells, design))
        return Statistics(
            moments,
            self.count + other.count,
            self.log_precision + other.log_precision,
            cells,
            orders,
            extents,
            None if self.seen is None and other.seen is None else self.rows + other.rows,
            None
            if self.powers is None and other.powers is None
            else self.discount_powers + other.discount_powers,
            {**self.outside, **other.outside, **outside},
        )

    def spelled_like(self, known: "Statistics", design: Design, respell: Respelling) -> "Statistics":
        """With each factor's levels spelled as they are in `known`: 1 as True, or as 01."""

        def levels(statistics: Statistics, factor: int) -> set[str]:
            factors = [crossing.factors for crossing in design.crossings]
            return {cell[factors[at].index(factor)] for at, cell in statistics.cells if factor in factors[at]}

        every = {factor for crossing in design.crossings for factor in crossing.factors}
        spellings = {
            factor: respell(
                design.variables[factor].column, sorted(levels(self, factor)), levels(known, factor)
            )
            for factor in every
        }

        def spelled(factor: int, label: str) -> str:
            return spellings.get(factor, {}).get(label, label)

        cells = tuple(
            (at, tuple(map(spelled, design.crossings[at].factors, cell))) for at, cell in self.cells
        )
        orders = {at: tuple(spelled(at, label) for label in order) for at, order in self.orders.items()}
        return replace(self, cells=cells, orders=orders)

    def _with_cells(self, cells: tuple[CellKey, ...], design: Design) -> Moments:
        """The moments with the columns of `cells`, in that order. A cell not seen here is all zeros."""
        if cells == self.cells:
            return self.moments
        columns, stop = {}, design.dense_width
        for cell in cells:
            columns[cell] = range(stop, stop := stop + 1 + len(design.slopes[cell[0]]))
        positions = [*range(design.dense_width), *(column for cell in self.cells for column in columns[cell])]
        return self.moments.scatter(positions, stop)

    def to_record(self) -> dict[str, Any]:
        """As plain data and arrays."""
        return {
            **vars(self),
            "moments": self.moments.to_record(),
            "orders": sorted(self.orders.items()),
            "extents": {name: extent.tolist() for name, extent in self.extents.items()},
            "outside": {name: extent.tolist() for name, extent in self.outside.items()},
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], design: Design) -> Self:
        """The inverse of `to_record`."""
        moments = Moments.from_record(record["moments"])
        groups = moments.weight.shape
        count, log_precision, seen = (
            None if record.get(name) is None else np.array(record[name], float).reshape(groups)[()]
            for name in ("count", "log_precision", "seen")
        )
        cells = tuple((int(crossing), tuple(map(str, labels))) for crossing, labels in record["cells"])
        width = design.dense_width + sum(1 + len(design.slopes[crossing]) for crossing, _ in cells)
        numbers = np.array([count, count if seen is None else seen, log_precision], float)
        if moments.width != width or not np.isfinite(numbers).all() or (numbers[:2] < 0).any():
            raise ValueError("its statistics do not suit its design")
        orders = {int(index): tuple(map(str, levels)) for index, levels in record["orders"]}
        extents, outside = (
            {name: np.array(extent, float).reshape(3) for name, extent in stored.items()}
            for stored in (record["extents"], record.get("outside", {}))
        )
        if (powers := record.get("powers")) is not None:
            powers = np.array(powers, float).reshape(*groups, 2)
            if not (np.isfinite(powers) & (powers >= 0)).all():
                raise ValueError("its discounts are not sums of powers")
        return cls(
            moments,
            count,
            log_precision,
            cells,
            orders,
            _of_predictors(design, extents),
            seen,
            powers,
            outside,
        )


def _of_both(first: Mapping[str, Floats], second: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return the (least, greatest, sum) of two sets of rows, for the names that both have."""
    return {
        name: np.array([min(one[0], two[0]), max(one[1], two[1]), one[2] + two[2]])
        for name, one in first.items()
        if (two := second.get(name)) is not None
    }


def _of_predictors(design: Design, extents: Mapping[str, Floats]) -> dict[str, Floats]:
    return {name: extent for name, extent in extents.items() if name in design.predictor_kinds}


def ranges_of(
    design: Design, values: Evaluated, clean: CleanRows, extents: Mapping[str, Floats]
) -> dict[str, Any]:
    """Return the fields `extents` and `outside` of a batch's statistics."""
    return {
        "extents": _of_predictors(design, extents),
        "outside": rows_outside(design, values, clean.frequencies),
    }


def declared_orders(values: Evaluated) -> dict[int, tuple[str, ...]]:
    """The level orders that a batch's factors declare, by variable number."""
    return {
        index: labels.levels
        for index, labels in values.labels.items()
        # A sorted order says nothing about where a level from another batch belongs.
        if labels.declared and list(labels.levels) != sorted_levels(labels.levels)
    }


def reduce_batch(design: Design, batch: Batch, clean: CleanRows, extents: Mapping[str, Floats]) -> Statistics:
    """The statistics of one batch of complete rows."""
    values = evaluate_batch(design, batch)
    rows, cells = to_rows(design, batch, values, clean.weights)
    orders = declared_orders(values)
    return Statistics(
        reduce_rows(rows),
        clean.count,
        clean.log_precision,
        tuple(cells),
        orders,
        **ranges_of(design, values, clean, extents),
    )


def gather(
    design: Design, source: Source, weighting: Weighting, again: bool
) -> tuple[Statistics, Provenance]:
    """Read a source once, a batch at a time."""
    columns, merge = [*design.kinds, *weighting.columns_in(source)], partial(Statistics.merge, design=design)
    return fold_rows(source, columns, partial(_gather, design, weighting), merge, again)


def _gather(design: Design, weighting: Weighting, source: Source) -> tuple[Statistics, Provenance]:
    statistics, provenance = Statistics(Moments.empty(design.dense_width)), Provenance()
    for batch, clean, extents in clean_batches(source, design.kinds, weighting, rows_at_once(design)):
        provenance = provenance.merge(Provenance(clean.dropped, clean.incomplete))
        if batch.rows:
            statistics = statistics.merge(reduce_batch(design, batch, clean, extents), design)
    return statistics, provenance
