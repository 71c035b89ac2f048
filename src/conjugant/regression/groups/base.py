"""What separate and pooled fits by group have in common: their statistics, and all that changes them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self, get_args

import numpy as np

from conjugant.errors import MergeError, UndefinedError, listing
from conjugant.fit import Provenance, whole
from conjugant.priors import Prior, Reference
from conjugant.regression.base import Regression
from conjugant.regression.fit import RegressionFit
from conjugant.regression.groups.keys import Groups, UnknownGroupError
from conjugant.regression.groups.statistics import GroupStatistics, gather_groups
from conjugant.regression.prior_names import check_named_coefficients, check_new_coefficients
from conjugant.regression.problem import Problem
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Design, Layout, Weighting
from conjugant.statistics.exposure import exposes_rows
from conjugant.statistics.groups import check_group_size
from conjugant.support.arrays import Floats
from conjugant.support.storage import Record
from conjugant.tables import Data, Kind, KnownLabels, respelling

if TYPE_CHECKING:
    import pandas as pd


class FitByGroup(Regression):
    """One design, and statistics for each group. All groups share its bases and its reference levels."""

    def __init__(
        self,
        design: Design,
        by: Mapping[str, Kind],
        prior: Prior,
        statistics: GroupStatistics,
        provenance: Provenance,
        habit: Weighting,
    ) -> None:
        self.design, self.prior, self.provenance, self.habit = design, prior, provenance, habit
        self.labels = Groups(by, statistics.keys, statistics.orders)
        if (np.diff(order := self.labels.order) != 1).any():
            self.labels = self.labels.taken(order)
            sorted_statistics = replace(statistics.take(order), extents=statistics.each.extents)
            statistics = replace(statistics, keys=self.labels.keys, each=sorted_statistics)
        self.statistics = statistics
        self.layout = Layout(design, statistics.each.cells, statistics.each.orders)
        check_group_size(len(self), len(self.layout.names))
        check_named_coefficients(prior, self.layout)

    @cached_property
    def problem(self) -> Problem:
        """Every group's least-squares problem."""
        return Problem.of(self.layout, self.statistics.each)

    @abstractmethod
    def columns(self, level: float) -> dict[str, Floats]:
        """The columns of `summary`, each with a row for a group that starts with its p coefficients."""

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """By (group, coefficient): `mean, sd, lower, upper, prob_positive`, and if pooled `rhat, ess`."""
        import pandas as pd

        columns = {name: each[:, : len(self.names)].ravel() for name, each in self.columns(level).items()}
        return pd.DataFrame(columns, index=self.labels.crossed(self.names), copy=False)

    @abstractmethod
    def _with(self, statistics: GroupStatistics, provenance: Provenance) -> Self:
        """The same model on other statistics."""

    @property
    def by(self) -> list[str]:
        """The columns that name a row's group."""
        return list(self.labels.by)

    @property
    def groups(self) -> "pd.Index[Any]":
        """The groups, in the order of every leading axis."""
        return self.labels.index

    @property
    def rows(self) -> float:
        return whole(self.statistics.each.rows.sum())

    @property
    def group_rows(self) -> "pd.Series[Any]":
        """The number of rows in each group."""
        import pandas as pd

        rows = self.statistics.each.rows
        return pd.Series(rows if (rows % 1).any() else rows.astype(np.int64), self.groups, name="rows")

    def __len__(self) -> int:
        return len(self.labels.keys)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.groups)

    def __contains__(self, group: Any) -> bool:
        try:
            return self.labels.find(group) >= 0
        except UnknownGroupError:
            return False

    @property
    def _statistics(self) -> Statistics:
        return self.statistics.each

    @cached_property
    def ungrouped(self) -> RegressionFit:
        """All the rows as one regression, under the reference prior."""
        statistics = self.statistics.together()
        return RegressionFit(self.design, Reference(), statistics, self.provenance, self.habit, self.layout)

    @cached_property
    def _labels(self) -> KnownLabels:
        labels = (dict.fromkeys(column) for column in zip(*self.labels.keys, strict=True))
        return {**super()._labels, **dict(zip(self.by, labels, strict=False))}

    def _updated(self, data: Data, weighting: Weighting, again: bool) -> Self:
        source = self.new_rows_of(data, again)
        more, provenance = gather_groups(self.design, self.labels.by, source, weighting, again)
        return self._grown(more, self.provenance.merge(provenance, again)).emit_warnings(provenance)

    def forget(self, factor: float) -> Self:
        """The fit in which every group's rows so far count `factor` (0 to 1) times as much."""
        statistics = replace(self.statistics, each=self.statistics.each.forget(factor))
        return self._with(statistics, self.provenance).emit_warnings(Provenance())

    def online(self, half_life: float | None = None, *, extrapolate: bool = False) -> NoReturn:
        """Refused: one row at a time is for one regression."""
        raise UndefinedError(
            "A fit by group takes new rows with update. Without pool=True, fit[group].online() works too."
        )

    def loo(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused: leave-one-out and `check` are for one regression."""
        raise UndefinedError(
            "loo and check are for one regression. Without pool=True, use them on fit[group]."
        )

    check = loo

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        if self.by != other.by:
            raise MergeError(
                f"The fits are grouped by different columns: {listing(self.by)} and {listing(other.by)}."
            )
        self.design.require_same(other.design)
        respell = respelling(self.schema, other.schema)
        more = other.statistics.spelled_like(self.statistics, self.by, self.design, respell)
        merged = self._grown(more, provenance)
        check_new_coefficients(self.prior, other.layout, merged.layout)
        return merged.emit_warnings(Provenance())

    def _grown(self, more: GroupStatistics, provenance: Provenance) -> Self:
        grown = self._with(self.statistics.merge(more, self.design), provenance)
        check_new_coefficients(self.prior, self.layout, grown.layout)
        return grown

    def _holds_rows(self) -> bool:
        return exposes_rows(self.statistics.each.moments, self.statistics.each.count)

    def to_record(self) -> Record:
        return {
            "design": self.design.to_record(),
            "by": dict(self.labels.by),
            "weighting": vars(self.habit),
            "statistics": self.statistics.to_record(),
        }

    @staticmethod
    def _read_record(record: Record) -> tuple[Design, dict[str, Kind], GroupStatistics, Weighting]:
        design, by = Design.from_record(record["design"]), dict(record["by"])
        if not by or not set(by.values()) <= set(get_args(Kind)):
            raise ValueError("its groups are not named")
        statistics = GroupStatistics.from_record(record["statistics"], design, len(by))
        return design, by, statistics, Weighting(**record["weighting"]).habit()

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.groups.plots import plot_groups

        return {"groups": plot_groups}
