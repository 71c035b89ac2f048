"""What a regression keeps of its rows for its multilevel terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np

from conjugant.regression.statistics.cases import Cases
from conjugant.regression.terms import CellKey, Design
from conjugant.regression.terms.groupings import GroupingLevels
from conjugant.regression.terms.values import declared_orders, occupied
from conjugant.statistics import Moments, Rows, reduce_rows
from conjugant.statistics.slopes import PairSums, SlopeMoments
from conjugant.support import limits
from conjugant.tables import Respelling


@dataclass(frozen=True, eq=False)
class GroupingSums:
    """Each of a design's groupings has its `levels` and their `moments`, and every two of them have `pairs`.

    The columns are those of the other statistics. Where each row's standard error is known, `unweighted` are
    the moments of the response and that, from which the prior takes its scale.
    """

    levels: Sequence[GroupingLevels]
    moments: Sequence[SlopeMoments]
    pairs: Mapping[tuple[int, int], PairSums]
    unweighted: Moments | None = None

    @classmethod
    def of(cls, design: Design, cases: Cases, rows: Rows, cells: Sequence[CellKey], has_errors: bool) -> Self:
        """Reduce a run of `cases`, which are these `rows` with columns for these `cells`."""
        levels, moments, codes = [], [], []
        for grouping, factors in zip(design.groupings, cases.values.groupings, strict=True):
            row_levels, labels = occupied(factors)
            varying = design.varying_columns(grouping, cells)
            _check_size(grouping.name, len(labels[0]), len(varying), design.statistics_width(cells))
            levels.append(GroupingLevels(labels, declared_orders(dict(enumerate(factors)))))
            moments.append(SlopeMoments.of(rows, row_levels, len(labels[0]), varying))
            codes.append(row_levels)
        columns = [part.columns(rows) for part in moments] if len(moments) > 1 else []
        pairs = {
            (one, other): PairSums.of(codes[one], codes[other], columns[one], columns[other], rows.weights)
            for one, other in combinations(range(len(codes)), 2)
        }
        if not has_errors:
            return cls(levels, moments, pairs)
        values = np.column_stack([cases.response, cases.precisions**-0.5])
        return cls(levels, moments, pairs, reduce_rows(Rows([values], cases.clean.frequencies)))

    def scatter(self, positions: Sequence[int], width: int) -> "GroupingSums":
        """Return them with their columns at `positions` among `width`, for merging."""
        return replace(self, moments=[part.scatter(positions, width) for part in self.moments])

    def merge(self, other: "GroupingSums", design: Design) -> "GroupingSums":
        """Return the sums over both sets of rows, whose columns are the same. Levels are matched by label."""
        levels, moments, places = [], [], []
        for number, grouping in enumerate(design.groupings):
            merged, others = self.levels[number].merge(other.levels[number])
            _check_size(grouping.name, len(merged), *self.moments[number].slopes.shape[1:])
            levels.append(merged)
            moments.append(self.moments[number].merge(other.moments[number], others))
            places.append(others)

        def recoded(sums: GroupingSums, numbers: tuple[int, int]) -> PairSums:
            return sums.pairs[numbers].recoded(*(sums.moments[at].recoding(moments[at]) for at in numbers))

        pairs = {
            numbers: recoded(self, numbers).merge(
                recoded(other, numbers).renumbered(*(places[at] for at in numbers))
            )
            for numbers in self.pairs
        }
        unweighted = self.unweighted and other.unweighted and self.unweighted.merge(other.unweighted)
        return GroupingSums(levels, moments, pairs, unweighted)

    def spelled_like(self, known: "GroupingSums", design: Design, respell: Respelling) -> "GroupingSums":
        """Return them with their labels spelled as they are in `known`."""
        levels = [
            ours.spelled_like(theirs, (factor.column for factor in grouping.factors), respell)
            for grouping, ours, theirs in zip(design.groupings, self.levels, known.levels, strict=True)
        ]
        return replace(self, levels=levels)

    def to_record(self) -> dict[str, Any]:
        """Return them as plain data and arrays."""
        groupings = [
            {
                "labels": list(map(list, levels.labels)),
                "orders": sorted(levels.orders.items()),
                **moments.to_record(),
            }
            for levels, moments in zip(self.levels, self.moments, strict=True)
        ]
        unweighted = self.unweighted and self.unweighted.to_record()
        return {
            "groupings": groupings,
            "pairs": [pair._asdict() for pair in self.pairs.values()],
            "unweighted": unweighted,
        }

    @classmethod
    def from_record(
        cls, record: dict[str, Any], design: Design, cells: Sequence[CellKey], has_errors: bool
    ) -> Self:
        """Read what `to_record` wrote. Raises `ValueError` where it does not suit the design."""
        levels, moments = [], []
        for grouping, stored in zip(design.groupings, record["groupings"], strict=True):
            labels = [
                list(map(str, column)) for _, column in zip(grouping.factors, stored["labels"], strict=True)
            ]
            count = len(set(zip(*labels, strict=True)))
            if count != len(labels[0]):
                raise ValueError("it has a level twice")
            levels.append(
                GroupingLevels(labels, {int(at): tuple(map(str, order)) for at, order in stored["orders"]})
            )
            varying = design.varying_columns(grouping, cells)
            moments.append(SlopeMoments.from_record(stored, count, design.statistics_width(cells), varying))
        pairs = {
            (one, other): PairSums.from_record(stored, moments[one], moments[other])
            for (one, other), stored in zip(combinations(range(len(levels)), 2), record["pairs"], strict=True)
        }
        return cls(levels, moments, pairs, Moments.from_record(record["unweighted"]) if has_errors else None)


def _check_size(name: str, levels: int, varying: int, width: int) -> None:
    what = f"The number of levels of {name}, times its effects and the features,"
    limits.enforce(levels * (1 + varying) * width, limits.GROUP_CELLS, what, "Use fewer features beside it.")
