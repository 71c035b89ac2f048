"""Spread blocks of rows over threads, with results that do not depend on the number of cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache, partial
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")
Total = TypeVar("Total")


def core_count() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Return consecutive slices, none longer than `size`, that cover `range(start, stop)`."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def begun(pool: ThreadPoolExecutor, work: Callable[[], Result]) -> Callable[[], Result]:
    """Start `work` in the pool, and return a function that waits for its result.

    A pool refuses work once the main thread has ended. Then that function does the work itself.
    """
    try:
        return pool.submit(work).result
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
        return work


def in_threads(work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """Return `work(task)` for each task, in order. An error or Ctrl-C cancels those not yet begun."""
    return fold_threads(work, tasks, list)


def fold_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], fold: Callable[[Iterator[Result]], Total]
) -> Total:
    """Return what `fold` makes of each `work(task)`. It gets them in order, and need not hold them all."""
    workers = min(core_count(), len(tasks))
    if workers <= 1:
        return fold(map(work, tasks))
    with one_blas_thread():
        # NumPy's error state is the caller's in every thread, as it is where there is only one.
        pool, context = ThreadPoolExecutor(workers), copy_context()
        try:
            pending = deque(begun(pool, partial(context.copy().run, work, task)) for task in tasks)
            return fold(pending.popleft()() for _ in tasks)
        finally:
            # A task may be compiling, which takes seconds, so Ctrl-C does not wait for those under way.
            pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _blas_is_threaded() -> bool:
    return any(library.num_threads > 1 for library in _controller().lib_controllers)


class _Blas:
    """Holds BLAS to one thread while ours run.

    The setting is the whole process's, and threadpoolctl lets only the thread that changed it change it
    back. So one caller holds it from start to end, and those that overlap with it leave it alone. So do we
    while a thread of the user's holds it: what we saw then is not what it should go back to.
    """

    def __init__(self) -> None:
        self._held = threading.Lock()
        self._restore = ExitStack()

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        held = self._held
        if not held.acquire(blocking=False):
            yield
            return
        try:
            with self._restore:
                if _blas_is_threaded():
                    limit = _controller().limit(limits=1)
                    if not _blas_is_threaded():
                        self._restore.enter_context(limit)
                yield
        finally:
            held.release()

    def after_fork(self) -> None:
        """Let go in a forked child, where the parent's thread that held the setting will never finish."""
        self._restore.close()
        self._held = threading.Lock()


_blas = _Blas()
one_blas_thread = _blas.single_threaded
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas.after_fork)
