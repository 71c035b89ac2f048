"""A modelled column, and the features through which it predicts the others."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from conjugant.imputation.possible import PossibleValues
from conjugant.support.arrays import Floats, Integers

# Past this skewness, relations with a column are often straight in its logarithm.
_SKEWED = 1.0
# As for a balanced pair of levels in sds, so that one prior serves the slopes of numbers and of levels.
LEVEL_SCALE = 2.0


@dataclass(frozen=True, eq=False)
class Number:
    """Its features are the column and, if `log_shift` is set, log(column + log_shift): both standardised."""

    possible: PossibleValues
    log_shift: float | None
    centres: Floats
    sds: Floats

    @classmethod
    def of(cls, observed: Floats, possible: PossibleValues) -> Self:
        """Return the number that has these observed cells (n,), which are not all equal."""
        scales, log_shift = [observed], None
        if not len(possible.listed) and (skewness := _skewness(observed)) > _SKEWED:
            shift = _log_shift(observed)
            if abs(_skewness(logarithms := np.log(observed + shift))) < skewness:
                scales, log_shift = [observed, logarithms], shift
        return cls(possible, log_shift, np.mean(scales, axis=1), np.std(scales, axis=1))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.sds)

    def features(self, values: Floats) -> Floats:
        """Return the features (width, n) of values (n,)."""
        features = np.empty((self.width, len(values)))
        features[0] = (values - self.centres[0]) / self.sds[0]
        if self.log_shift is not None:
            with np.errstate(divide="ignore"):
                logarithms = np.log(np.maximum(values + self.log_shift, 0.0))
            features[1] = np.maximum((logarithms - self.centres[1]) / self.sds[1], -10.0)
        return features


@dataclass(frozen=True, eq=False)
class Category:
    """`levels` are its values, the commonest first. Each of the others has a centred indicator."""

    levels: Floats
    shares: Floats

    @classmethod
    def of(cls, observed: Floats) -> Self:
        """Return the category that has these observed cells (n,).

        Levels are ordered by count and then by row, never by their spelling.
        """
        levels, firsts, counts = np.unique(observed, return_index=True, return_counts=True)
        order = np.lexsort((firsts, -counts))
        return cls(levels[order], counts[order] / len(observed))

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.levels) - 1

    def codes(self, values: Floats) -> Integers:
        """Return the position among `levels` of each of `values` (n,); any position for a hole."""
        order = np.argsort(self.levels)
        return order.take(np.searchsorted(self.levels[order], values), mode="clip")

    def features(self, values: Floats) -> Floats:
        """Return the features (width, n) of values (n,)."""
        return np.asarray(LEVEL_SCALE * ((values == self.levels[1:, None]) - self.shares[1:, None]))


Variable: TypeAlias = Number | Category


def _log_shift(observed: Floats) -> float:
    """Return what makes a column positive: nothing, its least value above zero, or more than its minimum."""
    least = float(observed.min())
    if least < 0:
        return float(observed.std()) / 2 - least
    return 0.0 if least else float(observed[observed > 0].min())


def _skewness(values: Floats) -> float:
    scores = (values - values.mean()) / values.std()
    return float((scores * scores) @ scores / len(values))
