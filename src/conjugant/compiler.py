"""Numba, set up one way for every compiled loop.

Importing this takes a third of a second, so only files named `compiled*.py` do, and they are imported
at the moment of need. Numba's cache misses edits to a callee in another file: keep each one whole.
"""

import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.serialize import dumps
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered; NaN and infinity keep their meaning.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Function) -> Function:
    """Compile on first call, without the GIL."""
    loop = numba.njit(nogil=True, **_ARITHMETIC)(function)
    # The first is raised where no folder is writable, the second under NUMBA_DISABLE_JIT.
    with suppress(RuntimeError, AttributeError):
        loop.enable_caching()
        loop._cache._cache_file = _CheckedFiles(loop._cache._cache_file)
    return cast(Function, loop)


def compiled_part(function: Function) -> Function:
    """The same for a function that only compiled code calls, and that makes no array. It compiles sooner."""
    return cast(Function, register_jitable(_nrt=False, **_ARITHMETIC)(function))


class _CheckedFiles:
    """Numba's cache files for one function, where any trouble means compiling again.

    Numba writes an index and then the code that it points to, with no lock or check. After a full disk, a
    kill, or two processes at once, it would run code made from older source or for other types.
    """

    def __init__(self, files: Any) -> None:
        self._files, self.flush = files, files.flush
        self._source = numba.__version__, files._source_stamp

    def save(self, key: Any, code: Any) -> None:
        content = dumps((self._source, key, code))
        with suppress(OSError):
            self._files.save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._files.load(key)) and entry[0] == zlib.crc32(entry[1]):
                *made_for, code = pickle.loads(entry[1])
                return code if made_for == [self._source, key] else None
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
        return None


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )
