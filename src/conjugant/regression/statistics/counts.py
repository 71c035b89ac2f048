"""How many rows a regression has, and what they count for once they are partly forgotten."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjugant.regression.statistics.forgetting import residual_size
from conjugant.support.arrays import Floats

# Rounding can leave this much to a fit that has a coefficient for each of its discounted rows.
_ROUNDING_DF = 1e-6


@dataclass(frozen=True, eq=False)
class RowCounts:
    """Sums over the rows, each one number or an array over groups.

    Every row has a discount, which is 1 until `discounted` lowers it. `count`, `squares` and `cubes` sum the
    discounts' powers, and `seen` counts the rows. `log_precision` sums the logarithms of their weights.
    """

    count: Any
    log_precision: Any
    seen: Any
    squares: Any
    cubes: Any

    @classmethod
    def of(cls, count: Any, log_precision: Any = 0.0) -> Self:
        """Return the counts of rows that are not discounted."""
        return cls(count, log_precision, count, count, count)

    @property
    def is_discounted(self) -> bool:
        """Whether some row counts for a part of one."""
        return self.squares is not self.count and bool(np.any(self.squares != self.count))

    def map(self, change: Callable[[Any], Any]) -> "RowCounts":
        """Return the counts with `change` applied to every sum."""
        return RowCounts(*map(change, vars(self).values()))

    def merge(self, other: "RowCounts") -> "RowCounts":
        """Return the counts of both sets of rows."""
        return RowCounts(*map(np.add, vars(self).values(), vars(other).values()))

    def discounted(self, share: float) -> "RowCounts":
        """Return the counts with each row's discount multiplied by `share`."""
        count, log_precision = self.count * share, self.log_precision * share
        return RowCounts(count, log_precision, self.seen, self.squares * share**2, self.cubes * share**3)

    def residual_size(self, rank: Any) -> tuple[Floats, Floats]:
        """Return what `rank` coefficients leave of the rows' weight (...), and its degrees of freedom.

        The residual sum of squares over the first estimates σ². They differ only after forgetting.
        """
        if not self.is_discounted:
            spare = np.maximum(self.count - rank, 0)
            return spare, spare
        with np.errstate(all="ignore"):
            weight, df = residual_size(self.count, self.squares, self.cubes, rank)
        has_spare = (weight > 0) & (df > _ROUNDING_DF)
        return np.where(has_spare, weight, 0.0), np.where(has_spare, df, 0.0)

    def to_record(self) -> dict[str, Any]:
        """Return the sums for a model file, without those that equal `count`."""
        return {
            "count": self.count,
            "log_precision": self.log_precision,
            "seen": self.seen if np.any(self.seen != self.count) else None,
            "powers": np.stack([self.squares, self.cubes], -1) if self.is_discounted else None,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], groups: tuple[int, ...]) -> Self:
        """Read what `to_record` wrote for an array of `groups`. Raises `ValueError` if it cannot be that."""
        count, log_precision = (np.array(record[key], float) for key in ("count", "log_precision"))
        seen = count if record.get("seen") is None else np.array(record["seen"], float)
        powers = np.stack([count, count], -1) if record.get("powers") is None else record["powers"]
        squares, cubes = np.array(powers, float).reshape(*groups, 2).T
        sums = np.array([np.reshape(array, groups) for array in (count, log_precision, seen, squares, cubes)])
        if not np.isfinite(sums).all() or (np.delete(sums, 1, axis=0) < 0).any():
            raise ValueError("its statistics do not suit its design")
        return cls(*sums)
