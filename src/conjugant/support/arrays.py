"""Names for the array types used throughout, and small helpers for them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.intp]
Booleans: TypeAlias = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def rows_of(values: Any, chosen: Any) -> Any:
    """Return some rows' values, from one number for all rows or an array with a value for each."""
    return values[chosen] if np.ndim(values) else values


def unmasked(values: Any) -> Any:
    """Return a masked array as floats, with NaN for what it hides. Anything else is returned as it is."""
    # Only a subclass can be masked, and looking for the others would import numpy.ma.
    if type(values) is not np.ndarray and isinstance(values, np.ndarray) and np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float), np.nan)
    return values


def read_only(array: Floats) -> Floats:
    """Return `array`, which can no longer be written to."""
    array.flags.writeable = False
    return array


def joined(arrays: Sequence[Any]) -> Any:
    """Return arrays end to end, with no copy of a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
