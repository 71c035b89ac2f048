"""What a normal keeps of its rows, a factor for each pattern of holes, and the pass that gathers it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from conjugant.errors import DataError
from conjugant.fit import Provenance, fold_rows
from conjugant.linalg import diagonal, squared_norms, triangular_factor
from conjugant.normal.reading import columns_of, number_batches, refuse_infinite_cells
from conjugant.statistics import Moments, Rows, reduce_rows
from conjugant.statistics.rows import NotFiniteError
from conjugant.support import limits
from conjugant.support.arrays import EPSILON, Booleans, Floats, Integers
from conjugant.support.parallel import in_threads
from conjugant.tables import Batch, Source

# Below this many cells one QR is quicker than the shared kernel's preparations.
_KERNEL_CELLS = 2**15
_GLANCE_ROWS = 256
LEVERAGE_ROUNDING = 1e-7


def group_rows(masks: Booleans) -> tuple[Integers, Integers]:
    """Return an order (n,) that brings equal rows of `masks` (n, p) together, and where each run starts."""
    if not masks.any():
        return np.arange(len(masks)), np.zeros(min(len(masks), 1), np.intp)
    # NumPy sorts 16-bit keys by radix, and is quick along long axes only.
    words = -(-masks.shape[1] // 16)
    padded = np.zeros((len(masks), 16 * words), bool)
    padded[:, : masks.shape[1]] = masks
    keys = np.ascontiguousarray(np.packbits(padded).view("<u2").reshape(-1, words).T)
    order = np.lexsort(keys)
    keys = keys.take(order, axis=1)
    return order, np.flatnonzero(np.append(len(order) > 0, (keys[:, 1:] != keys[:, :-1]).any(axis=0)))


@dataclass(frozen=True, eq=False)
class Patterns:
    """Prior-free and mergeable statistics of rows with holes. Complete data have one pattern.

    Pattern k stands for `counts[k]` rows that have the columns marked in `observed` (K, p). It owns the next
    `heights[k]` of `rows` (R, p + 1), which have the cross-products of its [1, values - `origin`], with zeros
    in the missing columns. They are a triangular factor, or the rows themselves where those are fewer.
    """

    observed: Booleans
    counts: Integers
    heights: Integers
    rows: Floats
    origin: Floats

    @classmethod
    def empty(cls, width: int) -> Self:
        """Return the statistics of no rows."""
        none = np.zeros(0, np.intp)
        return cls(np.zeros((0, width), bool), none, none, np.zeros((0, width + 1)), np.zeros(width))

    @classmethod
    def of_complete(cls, columns: Sequence[Floats]) -> Self:
        """Return the patterns of p columns (n,) without holes, which are not copied."""
        moments, count = reduce_rows(Rows([column[:, None] for column in columns])), len(columns[0])
        root = _positive(moments.root())
        observed = np.ones((1, len(columns)), bool)
        return cls(observed, np.array([count]), np.array([len(root)]), root, moments.origin)

    @classmethod
    def of(cls, columns: Sequence[Floats]) -> Self:
        """Return the patterns of p columns (n,), with NaN for each hole."""
        present = ~np.array([np.isnan(column) for column in columns]).T
        # One of its own values shifts a constant column to exactly zero.
        firsts = [column[row] for column, row in zip(columns, present.argmax(axis=0), strict=True)]
        origin, (order, starts) = np.nan_to_num(firsts), group_rows(present)
        sizes = np.diff(starts, append=len(order))
        tall = sizes > max(_KERNEL_CELLS // len(columns), len(columns) + 1)
        tall &= present[order[starts]].any(axis=1)

        def reduce(pattern: int) -> tuple[Booleans, Integers, Floats]:
            chosen = order[starts[pattern] : starts[pattern] + sizes[pattern]]
            seen = np.flatnonzero(mask := present[chosen[0]])
            part = cls.of_complete([columns[at].take(chosen) for at in seen.tolist()])
            rows = np.zeros((len(part.rows), len(columns) + 1))
            rows[:, np.append(True, mask)] = part.about(origin[seen] - part.origin)
            return np.tile(mask, (len(rows), 1)), part._shares(), rows

        rest = order[np.repeat(~tall, sizes)]
        rows = np.array([np.ones(len(rest)), *(column.take(rest) for column in columns)]).T
        rows[:, 1:] = np.where(masks := present[rest], rows[:, 1:] - origin, 0.0)
        parts = [
            (masks, np.ones(len(rest), np.intp), rows),
            *in_threads(reduce, np.flatnonzero(tall).tolist()),
        ]
        masks, shares, rows = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
        return cls._reduced(masks, shares, rows, origin)

    @classmethod
    def _reduced(cls, masks: Booleans, shares: Integers, rows: Floats, origin: Floats) -> Self:
        """Group `rows` by their `masks`, and reduce the tall groups. `shares` add up to the counts."""
        if not len(rows):
            return cls.empty(len(origin))
        order, starts = group_rows(masks)
        rows, observed = rows.take(order, axis=0), masks[order[starts]]
        sizes = np.diff(starts, append=len(order))
        heights = np.minimum(sizes, observed.sum(axis=1) + 1)
        used = np.column_stack([np.ones(len(starts), bool), observed])
        for pattern in np.flatnonzero(sizes > heights):
            block = rows[starts[pattern] : starts[pattern] + sizes[pattern]]
            block[: heights[pattern], used[pattern]] = _positive(triangular_factor(block[:, used[pattern]]))
        kept = np.arange(len(rows)) < np.repeat(starts + heights, sizes)
        advice = "Nearly every row has its own pattern of holes: use fewer columns."
        limits.enforce(heights.sum() * used.shape[1], limits.STATISTICS_CELLS, "The statistics' size", advice)
        return cls(observed, np.add.reduceat(shares[order], starts), heights, rows[kept], origin)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.origin)

    @property
    def count(self) -> int:
        """The number of rows, with those that have no observed cell."""
        return int(self.counts.sum())

    @property
    def blank_count(self) -> int:
        """The number of rows that have no observed cell, and so say nothing."""
        return int(self.counts[~self.observed.any(axis=1)].sum())

    @property
    def complete_count(self) -> int:
        """The number of rows without holes."""
        return int(self.counts[self.observed.all(axis=1)].sum())

    @property
    def has_holes(self) -> bool:
        """Whether any row is partly observed."""
        return self.count > self.complete_count + self.blank_count

    @cached_property
    def together(self) -> Integers:
        """How many rows have both of each pair of columns (p, p). The diagonal counts each column."""
        marks = self.observed.astype(float)
        return np.asarray((marks.T * self.counts) @ marks).astype(np.intp)

    @property
    def apart(self) -> Booleans:
        """Which pairs of columns (p, p) are each observed, but never in the same row."""
        seen = self.together.diagonal() > 0
        return np.asarray((self.together == 0) & seen & seen[:, None])

    @property
    def masks(self) -> Booleans:
        """Which columns each of `rows` has (R, p)."""
        return np.repeat(self.observed, self.heights, axis=0)

    def about(self, offset: Floats) -> Floats:
        """Return `rows`, for values less `origin + offset`."""
        return np.column_stack([self.rows[:, 0], self.rows[:, 1:] - self.rows[:, :1] * offset * self.masks])

    @cached_property
    def offset(self) -> Floats:
        """The mean of each column's observed cells (p,), less `origin`."""
        return np.asarray(self.rows[:, 0] @ self.rows[:, 1:] / np.maximum(self.together.diagonal(), 1))

    @property
    def means(self) -> Floats:
        """The mean of each column's observed cells (p,)."""
        return self.origin + self.offset

    @cached_property
    def sds(self) -> Floats:
        """The sd of each column's observed cells (p,): zero where they are equal but for rounding."""
        squares = squared_norms(self.about(self.offset)[:, 1:].T)
        sds = np.sqrt(squares / np.maximum(self.together.diagonal() - 1, 1))
        return np.where(sds > 2 * EPSILON * np.abs(self.origin), sds, 0.0)

    @cached_property
    def complete(self) -> Moments:
        """The moments of the rows without holes."""
        rows = self.rows[self.masks.all(axis=1)]
        if not len(rows):
            return Moments.empty(self.width)
        return Moments.from_root(triangular_factor(rows), self.origin)

    def _shares(self) -> Integers:
        shares = np.zeros(len(self.rows), np.intp)
        shares[np.cumsum(self.heights) - 1] = self.counts
        return shares

    def merge(self, other: "Patterns") -> "Patterns":
        """Return the statistics of both sets of rows."""
        if not self.count or not other.count:
            return self if self.count else other
        origin = np.where(self.observed.any(axis=0), self.origin, other.origin)
        return self._reduced(
            np.vstack([self.masks, other.masks]),
            np.concatenate([self._shares(), other._shares()]),
            np.vstack([self.rows, other.about(origin - other.origin)]),
            origin,
        )

    def has_means(self, counts: Integers, means: Floats) -> bool:
        """Return whether the observed cells have these `counts` and `means` (p,), as other rows would not."""
        are_close = np.abs(means - self.means) <= 1e-9 * self.sds + 1e-12 * np.abs(self.means)
        return np.array_equal(counts, self.together.diagonal()) and bool(are_close.all())

    def leverages(self, values: Floats) -> Floats:
        """Return each row's leverage (n,) in its own pattern.

        That is at most 1 for a row that is among these.
        """
        leverages, (order, starts) = np.empty(len(values)), group_rows(np.isnan(values))
        for rows in np.split(order, starts[1:]):
            leverages[rows] = squared_norms(self._as_sums(values[rows])[1])
        return leverages

    def without(self, row: Floats) -> "Patterns":
        """Return the statistics of all rows but this one (p,)."""
        places, (weights,) = self._as_sums(row[None])
        if not (leverage := weights @ weights) <= 1 + LEVERAGE_ROUNDING:
            raise DataError("The row is not among those that were fitted.")
        # Turned so that the first row of the pattern's factor lies along this one, which then shrinks alone.
        rows, shares, kept = self.rows.copy(), self._shares(), np.ones(len(self.rows), bool)
        rows[places] = np.linalg.qr(weights[:, None], "complete").Q.T @ rows[places]
        rows[places[0]] *= np.sqrt(max(1 - leverage, 0.0))
        shares[places[-1]] -= 1
        kept[places[0]] = shares[places[-1]] >= len(places)
        return self._reduced(self.masks[kept], shares[kept], rows[kept], self.origin)

    def _as_sums(self, values: Floats) -> tuple[Integers, Floats]:
        """Return one pattern's k `rows`, and the least weights (n, k) that sum them to `values` (n, p).

        The weights are infinite where there are none.
        """
        seen = ~np.isnan(values[0])
        places = np.flatnonzero(np.repeat((self.observed == seen).all(axis=1), self.heights))
        units = np.append(1.0, np.where(self.sds > 0, self.sds, 1.0))
        wanted = np.column_stack([np.ones(len(values)), np.where(seen, values - self.origin, 0.0)]) / units
        if not len(places):
            return places, np.full((len(values), 1), np.inf)
        weights = np.linalg.lstsq((factor := self.rows[places] / units).T, wanted.T, rcond=1e-12)[0].T
        weights[squared_norms(weights @ factor - wanted) > 1e-16 * squared_norms(wanted)] = np.inf
        return places, weights

    def select(self, columns: Integers) -> "Patterns":
        """Return the statistics of these columns alone, in this order."""
        if np.array_equal(columns, np.arange(self.width)):
            return self
        rows = self.rows[:, np.append(0, columns + 1)]
        return self._reduced(self.masks[:, columns], self._shares(), rows, self.origin[columns])

    def to_record(self) -> dict[str, Any]:
        """Return the arrays, for a model file."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def from_record(cls, record: dict[str, Any], width: int) -> Self:
        """Invert `to_record`. Compiled code trusts the shapes, so they are all checked."""
        types = {"observed": bool, "counts": np.intp, "heights": np.intp, "rows": float, "origin": float}
        patterns = cls(**{name: np.asarray(record[name], dtype=dtype) for name, dtype in types.items()})
        if not (
            patterns.counts.shape == patterns.heights.shape == (len(patterns.observed),)
            and patterns.observed.shape[1:] == patterns.origin.shape == (width,)
            and ((patterns.heights > 0) & (patterns.heights <= np.minimum(patterns.counts, width + 1))).all()
            and patterns.counts.sum(dtype=float) < 2**53
            and patterns.rows.shape == (patterns.heights.sum(), width + 1)
            and np.isfinite(patterns.rows).all()
            and np.isfinite(patterns.origin).all()
        ):
            raise ValueError("its statistics are inconsistent")
        return patterns


def _positive(factor: Floats) -> Floats:
    """Return the factor with a positive diagonal.

    That one is unique, so a seed gives the same draws however the rows arrived.
    """
    return np.asarray(factor * np.where(diagonal(factor) < 0, -1.0, 1.0)[:, None])


def gather(source: Source, names: Sequence[str], again: bool) -> tuple[Patterns, Provenance]:
    """Read a source once, a batch at a time."""
    return fold_rows(source, names, partial(_gather, names), Patterns.merge, again)


def _gather(names: Sequence[str], source: Source) -> tuple[Patterns, Provenance]:
    patterns = Patterns.empty(len(names))
    for batch in number_batches(source, names):
        patterns = patterns.merge(_reduce(batch, names))
    return patterns, Provenance()


def _reduce(batch: Batch, names: Sequence[str]) -> Patterns:
    columns = columns_of(batch, names)
    # The kernel notices NaN and infinity, so complete rows need no scan of their own.
    if not np.isnan([column[:_GLANCE_ROWS] for column in columns]).any():
        with suppress(NotFiniteError):
            return Patterns.of_complete(columns)
    refuse_infinite_cells(batch, names)
    return Patterns.of(columns)
