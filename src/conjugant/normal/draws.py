"""Joint draws of a mean and a covariance, and the quantities made from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.expressions import Call, Name, unparse
from conjugant.linalg import diagonal
from conjugant.parallel import spans

_BLOCK_CELLS = 2**16


class Draws(NamedTuple):
    """`mean` (..., p), and `factor` (..., r, p) such that factorᵀ factor is the covariance."""

    mean: Floats
    factor: Floats

    @property
    def covariance(self) -> Floats:
        """The covariance matrices (..., p, p)."""
        return self.factor.mT @ self.factor

    def flat(self) -> "Draws":
        """With the chains end to end."""
        return Draws(
            self.mean.reshape(-1, self.mean.shape[-1]), self.factor.reshape(-1, *self.factor.shape[-2:])
        )

    def take(self, chosen: Any) -> "Draws":
        """Some of the draws, along the first axis."""
        return Draws(self.mean[chosen], self.factor[chosen])

    def select(self, columns: Integers) -> "Draws":
        """For some columns. A triangular factor stays so if only constant ones are left out."""
        rows = (
            np.flatnonzero(self.factor[(0,) * (self.factor.ndim - 2)][:, columns].any(axis=1))
            if self.mean.size
            else columns
        )
        return Draws(self.mean[..., columns], self.factor[..., rows[:, None], columns])

    def quantities(self) -> Floats:
        """The means, the sds, then each pair's correlation (k, ...). That is 0 beside a constant column."""
        means, factors = self.flat()
        count, width = means.shape
        first, second = np.triu_indices(width, 1)
        table = np.empty((2 * width + len(first), count))
        table[:width] = means.T
        for span in spans(0, count, _BLOCK_CELLS // width**2 + 8):
            covariance = factors[span].mT @ factors[span]
            table[width : 2 * width, span] = sds = np.sqrt(diagonal(covariance)).T
            sds = np.where(sds > 0, sds, 1.0)
            table[2 * width :, span] = covariance[:, first, second].T / sds[first] / sds[second]
        return table.reshape(len(table), *self.mean.shape[:-1])


def quantity_names(names: Sequence[str]) -> list[str]:
    """The names of `Draws.quantities`. Those of the sds and correlations are expressions for `estimate`."""
    spelled = [unparse(Name(name)) for name in names]
    pairs = zip(*np.triu_indices(len(names), 1), strict=True)
    sds = [unparse(Call("sd", (Name(name),))) for name in names]
    return [*names, *sds, *(f"corr({spelled[first]}, {spelled[second]})" for first, second in pairs)]
