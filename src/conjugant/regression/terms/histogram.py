"""Quantiles from a histogram that does not depend on how the rows were split or ordered."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from conjugant.support.arrays import Floats

# Up to this many distinct values, each has a bin of its own and the quantiles are exact.
_MOST_BINS = 2**14


@dataclass(frozen=True)
class Histogram:
    """Bins in order, each with the `least` and the `greatest` of its values and their `count`.

    A bin holds the floats that differ only in their last `ignored_bits`, which are as few as keep the
    number of bins bounded. So the bins are narrow wherever values are, whatever their scale or skew.
    """

    least: Floats
    greatest: Floats
    count: Floats
    ignored_bits: int = 0

    @classmethod
    def of(cls, values: Floats, frequencies: Floats | None) -> Self:
        """Return the histogram of one or more finite values (n,)."""
        values = values + 0.0  # A copy, in which -0 is 0.
        if frequencies is None:
            values.sort()
            return cls._binned(values, values, None, 0)
        order = np.argsort(values)
        return cls._binned(values[order], values[order], frequencies[order], 0)

    def merge(self, other: Self) -> Self:
        """Return the histogram of both sets of values."""
        bins = np.hstack([[part.least, part.greatest, part.count] for part in (self, other)])
        least, greatest, count = bins.take(np.argsort(bins[0], kind="stable"), axis=1)
        return self._binned(least, greatest, count, max(self.ignored_bits, other.ignored_bits))

    @classmethod
    def _binned(cls, least: Floats, greatest: Floats, count: Floats | None, ignored_bits: int) -> Self:
        bits = least.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]

        def few_enough(ignored: int) -> bool:
            return bool(np.count_nonzero(changes >= np.uint64(1 << ignored)) < _MOST_BINS)

        if len(changes) >= _MOST_BINS:
            ignored_bits = bisect_left(range(64), True, ignored_bits, key=few_enough)
        starts = np.append(0, np.flatnonzero(changes >= np.uint64(1 << ignored_bits)) + 1)
        totals = np.diff(np.append(starts, len(least))) if count is None else np.add.reduceat(count, starts)
        return cls(least[starts], np.maximum.reduceat(greatest, starts), totals.astype(float), ignored_bits)

    def knots(self, intervals: int) -> Floats:
        """Return the inner points (intervals - 1,) that split the values into equal parts.

        They are R's default quantiles. Where ties would make two the same, or put one at an end, the
        commonest values count for less until none do.
        """
        shares, count = np.linspace(0, 1, intervals + 1), np.rint(self.count)
        values = np.column_stack([self.least, self.greatest]).ravel()
        while True:
            last = np.cumsum(count) - 1
            points = np.interp(shares * last[-1], np.column_stack([last - count + 1, last]).ravel(), values)
            # Closer than this, two knots are one value that was rounded in two ways.
            if (np.diff(points) > 1e-12 * (values[-1] - values[0])).all():
                return np.asarray(points[1:-1])
            if count.max() == 1:
                return np.linspace(values[0], values[-1], intervals + 1)[1:-1]
            count = np.minimum(count, np.ceil(count.max() / 2))

    def spread_knots(self, count: int) -> Floats:
        """Return up to `count` points, with both ends, at the quantiles of a mixture of two equal parts.

        One part is the values, and the other is even over their range.
        """
        values, above = np.column_stack([self.least, self.greatest]).ravel(), np.cumsum(self.count)
        shares = np.column_stack([above - self.count, above]).ravel() / above[-1]
        shares += (values - values[0]) / (values[-1] - values[0])
        knots = np.unique(np.interp(np.linspace(0, 2, count), shares, values))
        # Beside a tied value two knots can all but meet, which would leave the basis no digits.
        gaps = np.diff(knots)
        beside = np.minimum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))
        crowded = np.flatnonzero(gaps < 0.1 * beside)
        return np.delete(knots, np.maximum(crowded, 1))
