"""The prior of a multilevel term or a smooth, in coordinates θ that range over all numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conjugant.linalg import diagonal, invert_upper, squared_norms
from conjugant.support.arrays import Booleans, Floats


@dataclass(frozen=True, eq=False)
class Penalty:
    """Each of so many `levels` has k effects from N(0, Σ). A smooth's levels are its columns.

    Σ has diagonal `blocks` of these sizes. Each spread is half-t(2) with one of the `scales` (k,), and the
    correlations within a block are uniform (Huang and Wand, 2013). θ holds the spreads' logarithms, and then
    a number for each correlation.
    """

    levels: int
    scales: Floats
    blocks: tuple[int, ...]

    @cached_property
    def width(self) -> int:
        """The number k of effects in each level."""
        return len(self.scales)

    @cached_property
    def size(self) -> int:
        """The length of θ."""
        return sum(block * (block + 1) // 2 for block in self.blocks)

    @cached_property
    def _correlated(self) -> Booleans:
        owners = np.repeat(np.arange(len(self.blocks)), self.blocks)
        return np.asarray(np.tril(owners[:, None] == owners, -1))

    def first_theta(self) -> Floats:
        """Return the θ from which to look for the mode."""
        return np.concatenate([np.log(self.scales / 3), np.zeros(self.size - self.width)])

    def root(self, theta: Floats) -> Floats:
        """Return the lower Cholesky factors (..., k, k) of Σ."""
        rows = np.tile(np.eye(self.width), (*theta.shape[:-1], 1, 1))
        rows[..., self._correlated] = np.sinh(theta[..., self.width :])
        return np.asarray(rows * (np.exp(theta[..., : self.width]) / np.sqrt(squared_norms(rows)))[..., None])

    def precision(self, theta: Floats) -> tuple[Floats, Floats]:
        """Return Σ⁻¹ (C, k, k), and the log density (C,) of θ (C, size) and of effects that are all zero."""
        if self.size == self.width:
            precisions = np.exp(-2 * theta)
            densities = -(self.levels + 2) * theta - 1.5 * np.log(2 * precisions + self.scales**-2)
            return precisions[..., None] * np.eye(self.width), densities.sum(axis=-1)
        root, sizes = self.root(theta.clip(-100, 100)), np.repeat(self.blocks, self.blocks)
        inverse = invert_upper(root.mT)
        precision = inverse @ inverse.mT
        densities = -(self.levels + sizes + 1) * np.log(diagonal(root))
        densities -= (sizes + 2) / 2 * np.log(2 * diagonal(precision) + self.scales**-2)
        total = densities.sum(axis=-1) + np.log(np.cosh(theta[:, self.width :])).sum(axis=-1)
        return precision, np.where(np.abs(theta).max(axis=-1) < 100, total, -np.inf)


NO_PENALTY = Penalty(1, np.zeros(0), ())
