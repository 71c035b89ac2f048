"""The count, means and centred cross-products of some columns, in square-root form."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjugant.linalg import squared_norms, triangular_factor
from conjugant.support.arrays import EPSILON, Floats

# A value saved with 15 digits, as spreadsheets do, is off by up to 23 machine epsilons.
_INPUT_ROUNDING = 32 * EPSILON
_ARITHMETIC_ROUNDING = 512 * EPSILON
# Stands in for the rounding of an all-zero column, and is safe to divide by.
_LEAST_ROUNDING = 1e-140
# No rows that are accepted add up to more, and the squares of this are finite.
LARGEST_MOMENT = 1e150


@dataclass(frozen=True, eq=False)
class Moments:
    """Everything that a normal model needs from p columns. Leading axes, if any, are groups.

    `weight` (...) is the rows' total weight, which is their count when they have none. The means are
    `origin + offset` (..., p), kept apart so that a column near 1e9 keeps the digits of its spread.
    `factor` (..., r, p), with r ≤ p, is upper triangular, and factorᵀ factor is the centred
    cross-products.
    """

    weight: Floats
    origin: Floats
    offset: Floats
    factor: Floats

    @classmethod
    def empty(cls, width: int) -> Self:
        """Return the moments of no rows."""
        return cls(np.zeros(()), np.zeros(width), np.zeros(width), np.zeros((0, width)))

    @classmethod
    def from_root(cls, root: Floats, origin: Floats) -> Self:
        """Return the moments, from the triangular factor (..., r + 1, p + 1) of [1, values - origin]."""
        corner = root[..., 0, 0]
        return cls(corner * corner, origin, root[..., 0, 1:] / corner[..., None], root[..., 1:, 1:])

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.origin.shape[-1])

    @property
    def mean(self) -> Floats:
        """The weighted means (..., p)."""
        return self.origin + self.offset

    @property
    def spread(self) -> Floats:
        """The norm of each centred column (..., p): its sd times the square root of `weight`."""
        return np.sqrt(squared_norms(self.factor.mT))

    def map(self, change: Callable[[Any], Any]) -> "Moments":
        """Return the moments with `change` applied to every array, as in choosing some of the groups."""
        return Moments(*(np.asarray(change(array)) for array in vars(self).values()))

    def root(self) -> Floats:
        """Return the triangular factor (..., r + 1, p + 1) of the columns [1, values - origin]."""
        *groups, height, width = self.factor.shape
        root = np.zeros((*groups, height + 1, width + 1))
        corner = np.sqrt(self.weight)
        root[..., 0, 0] = corner
        root[..., 0, 1:] = corner[..., None] * self.offset
        root[..., 1:, 1:] = self.factor
        return root

    def rounding(self) -> Floats:
        """Return a bound on the norm of the rounding error (..., p + 1) in the columns [1, values]."""
        corner = np.sqrt(self.weight)[..., None]
        values = _INPUT_ROUNDING * corner * np.abs(self.mean) + _ARITHMETIC_ROUNDING * self.spread
        return np.concatenate([_ARITHMETIC_ROUNDING * corner, values], axis=-1) + _LEAST_ROUNDING

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows."""
        weight = self.weight + other.weight
        share = (other.weight / np.where(weight > 0, weight, 1.0))[..., None]
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        between = np.sqrt(self.weight[..., None] * share) * gap
        factor = triangular_factor(
            np.concatenate([self.factor, other.factor, between[..., None, :]], axis=-2)
        )
        # Each side's distance from the new origin is small, so the offset is found to full precision.
        origin = self.mean + share * gap
        ours, others = (self.origin - origin) + self.offset, (other.origin - origin) + other.offset
        return Moments(weight, origin, (1 - share) * ours + share * others, factor)

    def combine(self, matrix: Any) -> "Moments":
        """Return the moments of `columns @ matrix`, for a dense or sparse `matrix` (p, q)."""
        # A sparse product takes no leading axes.
        rows = self.factor.reshape(-1, self.width) @ matrix
        factor = triangular_factor(rows.reshape(*self.factor.shape[:-1], matrix.shape[1]))
        return Moments(self.weight, self.origin @ matrix, self.offset @ matrix, factor)

    def scatter(self, positions: Sequence[int], width: int) -> "Moments":
        """Return these columns at `positions` among `width`, and zeros elsewhere. Only `merge` may follow.

        The factor is left as a square root that need not be triangular, since a merge makes it so.
        """
        spread = [np.zeros((*array.shape[:-1], width)) for array in (self.origin, self.offset, self.factor)]
        for target, source in zip(spread, (self.origin, self.offset, self.factor), strict=True):
            target[..., positions] = source
        return Moments(self.weight, *spread)

    def discounted(self, share: float) -> "Moments":
        """Return the moments with every row's weight multiplied by `share`."""
        return Moments(self.weight * share, self.origin, self.offset, self.factor * share**0.5)

    def to_record(self) -> dict[str, Any]:
        """Return the arrays, for a model file."""
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Return the inverse of `to_record`. Raises `ValueError` where the arrays do not belong together."""
        moments = cls(**{name: np.asarray(array, dtype=float) for name, array in record.items()})
        groups, width = moments.weight.shape, moments.width
        if not (
            moments.origin.shape == moments.offset.shape == (*groups, width)
            and moments.factor.shape == (*groups, moments.factor.shape[-2], width)
            and all(
                (np.abs(array) <= LARGEST_MOMENT).all()
                for array in (moments.origin, moments.offset, moments.factor)
            )
            and ((moments.weight >= 0) & (moments.weight <= LARGEST_MOMENT**2)).all()
        ):
            raise ValueError("its statistics are inconsistent")
        return moments
