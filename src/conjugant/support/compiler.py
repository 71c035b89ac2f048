"""Numba, set up one way for every compiled loop.

Importing this takes a third of a second, so only files named `compiled*.py` do, and they are imported
at the moment of need. Numba's cache misses edits to a callee in another file: keep each one whole.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from conjugant.support.progress import ProgressLine

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered; NaN and infinity keep their meaning.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """Compile on first call, without the GIL."""
    # Cache files go by this name. Those that the first release left under the bare one are not Numba's own.
    function.__qualname__ += "_loop"
    try:
        loop = numba.njit(nogil=True, cache=True, **_ARITHMETIC)(function)
    except RuntimeError:  # No folder for the cache is writable.
        loop = numba.njit(nogil=True, **_ARITHMETIC)(function)
    return cast(Function, loop)


def compiled_part(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that makes no array. It compiles sooner so."""
    return cast(Function, register_jitable(_nrt=False, **_ARITHMETIC)(function))


class _CompilerProgress(event.Listener):  # type: ignore[misc]
    """Tells a terminal why a first fit is slow. Each callee of one of our loops moves the line's clock."""

    _loop: Any = None

    def on_start(self, event: Any) -> None:
        function = event.data["dispatcher"]
        if self._loop is None and str(function.py_func.__module__).startswith("conjugant."):
            self._loop, self._line = function, ProgressLine(one_at_a_time=True)
        if self._loop is not None:
            self._line.show("Compiling, which only the first use needs")

    def on_end(self, event: Any) -> None:
        if event.data["dispatcher"] is self._loop:
            self._loop = None
            self._line.close()


event.register("numba:compile", _CompilerProgress())

_compiling = threading.RLock()


class _CompilerWatch(event.Listener):  # type: ignore[misc]
    """Holds `_compiling` while Numba's compiler is in use, by Numba's documented events."""

    def on_start(self, event: Any) -> None:
        _compiling.acquire()

    def on_end(self, event: Any) -> None:
        with suppress(RuntimeError):  # It began before this file was loaded.
            _compiling.release()


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    event.register("numba:compiler_lock", _CompilerWatch())
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )
