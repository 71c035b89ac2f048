"""Spread blocks of rows over threads, with results that do not depend on the number of cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")
Total = TypeVar("Total")


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` that cover `start` to `stop`."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """`work` on each task, in order. An error or Ctrl-C cancels the tasks not yet begun."""
    return fold_threads(work, tasks, list)


def fold_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], fold: Callable[[Iterator[Result]], Total]
) -> Total:
    """`fold` of those results as they arrive, so that they are not all held at once."""
    workers = min(core_count(), len(tasks))
    if workers <= 1:
        return fold(map(work, tasks))
    with _blas.single_threaded():
        pool = ThreadPoolExecutor(workers)
        try:
            return fold(pool.map(work, tasks))
        finally:
            pool.shutdown(cancel_futures=True)


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _Blas:
    """Holds BLAS to one thread while ours run. The setting is global, so overlapping callers share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._restore = ExitStack()

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._restore.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._restore.close()

    def after_fork(self) -> None:
        """The callers were threads of the parent, and do not exist in the child."""
        self._lock, self._callers = threading.Lock(), 0
        self._restore.close()


_blas = _Blas()
one_blas_thread = _blas.single_threaded
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)
