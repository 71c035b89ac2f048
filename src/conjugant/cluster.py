"""Dask, which is an optional extra: work on each partition where it lies, and merge the results as a tree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

from conjugant.errors import InputError, warn
from conjugant.extras import needing

Result = TypeVar("Result")

_FAN_IN = 8
_CONNECT_SECONDS = 5


def fold(
    parts: Sequence[Any], work: Callable[[Any, int], Result], merge: Callable[[Result, Result], Result]
) -> Result:
    """`work(part, number)` on the workers, merged in order. Only the total comes back.

    The tree is fixed, and every task is a pure function. So the answer does not depend on the workers,
    and what a lost one held is simply computed again.
    """
    import dask

    # Wrapped once, so that a large `work` is one node of the graph and not a copy in every task.
    shared, task = dask.delayed(work, traverse=False), dask.delayed(_call)
    results = [task(shared, part, number) for number, part in enumerate(parts)]
    while len(results) > 1:
        runs = (results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN))
        results = [dask.delayed(_merge)(merge, *run) for run in runs]
    total: Result = results[0].compute()
    return total


def _call(work: Callable[[Any, int], Result], part: Any, number: int) -> Result:
    return work(part, number)


def _merge(merge: Callable[[Result, Result], Result], *results: Result) -> Result:
    return reduce(merge, results)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send Dask's work to the scheduler at `address`, with plain errors for what can go wrong there."""
    with needing("dask"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warn(f"The scheduler at {address} has no workers yet. Waiting for one.")
        try:
            yield
        except (
            distributed.KilledWorker,
            distributed.CancelledError,
            distributed.comm.CommClosedError,
        ) as error:
            raise InputError(f"The cluster at {address} could not finish the work: {error}") from None
