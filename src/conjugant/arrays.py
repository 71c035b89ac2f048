"""Names for the array types used throughout, and two small helpers for them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Booleans: TypeAlias = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def rows_of(values: Any, chosen: Any) -> Any:
    """Some rows' values, from one number for all rows or an array with a value for each."""
    return values[chosen] if np.ndim(values) else values


def read_only(array: Floats) -> Floats:
    """`array`, which can no longer be written to."""
    array.flags.writeable = False
    return array
