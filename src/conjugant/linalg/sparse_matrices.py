"""Sparse matrices, for columns that stand for levels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.support.arrays import Floats, Integers


def sparse(*arguments: Any, **options: Any) -> Any:
    """Return SciPy's CSR array, which is slow to import."""
    from scipy.sparse import csr_array

    return csr_array(*arguments, **options)


def sparse_rows(entries: Floats, positions: NDArray[Any], width: int) -> Any:
    """Return the matrix (n, `width`) whose rows each have e `entries` (n, e), at these `positions` (n, e)."""
    starts = np.arange(0, entries.size + 1, entries.shape[1], dtype=positions.dtype)
    return sparse((entries.ravel(), positions.ravel(), starts), shape=(len(entries), width))


def membership(owners: Integers, count: int, values: Floats | None = None) -> Any:
    """Return the matrix (count, k) that sums k rows, times any `values`, by their `owners` (k,)."""
    values = np.ones(len(owners)) if values is None else values
    return sparse((values, owners, np.arange(len(owners) + 1)), shape=(len(owners), count)).T
