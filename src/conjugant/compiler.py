"""Numba, set up one way for every compiled loop.

Importing this takes a third of a second, so only files named `compiled.py` do, and they are imported
at the moment of need. Numba's cache misses edits to a callee in another file: keep each one whole.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first call, without the GIL. Sums may be reordered; NaN and infinity keep their meaning."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No folder is writable, so there is nowhere to keep a cache.
        return cast(Function, numba.njit(**options)(function))
