"""The values that a column of numbers can take, judged from those that it has."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from conjugant.support.arrays import Booleans, Floats

# A column is a list of values, such as ratings or doses, if it has at most this many and they recur.
_FEW_VALUES = 20
# A zero, a floor or a ceiling is a state of its own when it holds this share of the cells.
_PILE_SHARE, _FEWEST_IN_A_PILE = 0.04, 3
_MOST_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class PossibleValues:
    """From `lower` to `upper`; one of the sorted `listed`, if there are any; else rounded to `decimals`.

    `piles` are values that many cells share exactly, such as the zeros of an amount.
    """

    lower: float
    upper: float
    listed: Floats
    decimals: int | None
    piles: Floats

    @classmethod
    def of(cls, observed: Floats, lower: float = -np.inf, upper: float = np.inf) -> Self:
        """Return the possible values, from a column's `observed` cells (n,).

        An end that the user gives replaces the one they suggest.
        """
        distinct, counts = np.unique(observed, return_counts=True)
        least, most, decimals = distinct[0], distinct[-1], _decimals(distinct)
        special = (distinct == least) | (distinct == most) | (distinct == 0)
        piles = distinct[special & (counts >= max(_PILE_SHARE * len(observed), _FEWEST_IN_A_PILE))]
        floor, ceiling = _natural_ends(least, most, piles, decimals)
        if decimals is not None:
            distinct = np.round(distinct, decimals)  # Without float32's errors, which a bound does not have.
            first, last = _inside(lower, decimals, distinct), -_inside(-upper, decimals, -distinct)
            if first <= last:
                lower, upper = first, last
            else:
                decimals = None
        # What the cells suggest also gives way to a bound that lies beyond it.
        if lower == -np.inf and floor < upper:
            lower = floor
        if upper == np.inf and ceiling > lower:
            upper = ceiling
        is_list = len(distinct) <= _FEW_VALUES and np.count_nonzero(counts == 1) <= len(observed) / 10
        return cls(
            lower, upper, distinct[is_list & (lower <= distinct) & (distinct <= upper)], decimals, piles
        )

    def allows(self, values: Floats) -> Booleans:
        """Return which of `values` lie between the ends."""
        return (self.lower <= values) & (values <= self.upper)

    def nearest(self, values: Floats) -> Floats:
        """Return the possible value that is nearest to each of `values`."""
        if len(self.listed):
            return self.listed[np.searchsorted((self.listed[1:] + self.listed[:-1]) / 2, values)]
        values = np.clip(values, self.lower, self.upper)
        # Adding zero turns -0.0 into 0.0.
        return values if self.decimals is None else np.round(values, self.decimals) + 0.0


def _decimals(distinct: Floats) -> int | None:
    """Return the decimal places to which the values were recorded, if they are few."""
    with np.errstate(over="ignore"):
        stored = np.float32 if (distinct.astype(np.float32) == distinct).all() else np.float64
    for places in range(_MOST_DECIMALS + 1):
        if (np.round(distinct, places).astype(stored) == distinct).all():
            return places
    return None


def _inside(lower: float, decimals: int, distinct: Floats) -> float:
    """Return the first rounded value above a lower bound; or the bound itself, if a cell has it."""
    rounded = float(np.round(lower, decimals))
    if rounded > lower or lower in distinct:
        return rounded
    return float(np.round(rounded + 10.0**-decimals, decimals))


def _natural_ends(least: float, most: float, piles: Floats, decimals: int | None) -> tuple[float, float]:
    """Return the ends that the cells suggest.

    A column keeps its sign, a share stays within 1, and nothing passes a pile at either end.
    """
    floor, ceiling = -np.inf, np.inf
    # A column with no zero stays clear of it, so that its logarithm exists.
    smallest = float(np.finfo(np.float32).tiny) if decimals is None else 10.0**-decimals
    if least >= 0:
        floor = min(least, smallest)
    if most <= 0:
        ceiling = max(most, -smallest)
    elif least >= 0 and 0.5 < most <= 1:
        ceiling = max(most, 1 - max(smallest, 1e-7))
    elif least >= 0 and 90 < most <= 100:
        ceiling = 100.0
    return least if least in piles else floor, most if most in piles else ceiling
