"""Joint draws of a mean and a covariance, and the quantities made from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from conjugant.expressions import Call, Name, unparse
from conjugant.linalg import diagonal
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans

_BLOCK_CELLS = 2**18


class NormalDraws(NamedTuple):
    """`mean` (..., p), and `factor` (..., r, p) such that factorᵀ factor is the covariance."""

    mean: Floats
    factor: Floats

    @property
    def covariance(self) -> Floats:
        """The covariance matrices (..., p, p)."""
        return self.factor.mT @ self.factor

    def flat(self) -> "NormalDraws":
        """Return the draws with the chains end to end."""
        return NormalDraws(
            self.mean.reshape(-1, self.mean.shape[-1]), self.factor.reshape(-1, *self.factor.shape[-2:])
        )

    def take(self, chosen: Any) -> "NormalDraws":
        """Return some of the draws, along the first axis."""
        return NormalDraws(self.mean[chosen], self.factor[chosen])

    def select(self, columns: Integers) -> "NormalDraws":
        """Return the draws of some columns.

        A triangular factor stays so if only constant ones are left out.
        """
        if np.array_equal(columns, np.arange(self.mean.shape[-1])):
            return self
        rows = columns
        if self.mean.size:
            first_factor = self.factor[(0,) * (self.factor.ndim - 2)]
            rows = np.flatnonzero(first_factor[:, columns].any(axis=1))
        return NormalDraws(self.mean[..., columns], self.factor[..., rows[:, None], columns])

    def quantities(self) -> Floats:
        """Return the means, the sds and the correlations (k, ...). A constant column's correlations are 0."""
        means, factors = self.flat()
        count, width = means.shape
        first, second = np.triu_indices(width, 1)
        table, pairs = np.empty((count, 2 * width + len(first))), first * width + second
        table[:, :width] = means

        def work(span: slice) -> None:
            covariance = factors[span].mT @ factors[span]
            table[span, width : 2 * width] = sds = np.sqrt(diagonal(covariance))
            scales = 1 / np.where(sds > 0, sds, 1.0)
            covariances = covariance.reshape(len(sds), -1).take(pairs, axis=1)
            table[span, 2 * width :] = covariances * scales.take(first, axis=1) * scales.take(second, axis=1)

        in_threads(work, spans(0, count, _BLOCK_CELLS // width**2 + 1))
        return table.T.reshape(table.shape[1], *self.mean.shape[:-1])


def quantity_names(names: Sequence[str]) -> list[str]:
    """Return the names of `NormalDraws.quantities`.

    The sds and correlations are spelled as for `estimate`.
    """
    spelled = [unparse(Name(name)) for name in names]
    pairs = zip(*np.triu_indices(len(names), 1), strict=True)
    sds = [unparse(Call("sd", (Name(name),))) for name in names]
    return [*names, *sds, *(f"corr({spelled[first]}, {spelled[second]})" for first, second in pairs)]
