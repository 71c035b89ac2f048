"""Dask, which is an optional extra: work on each partition where it lies, and merge the results as a tree."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeVar

from conjugant.errors import InputError, warn
from conjugant.support.extras import needing

Result = TypeVar("Result")

_FAN_IN = 8
_CONNECT_SECONDS = 5


def on_each(items: Sequence[Any], work: Callable[[Any], Any]) -> list[Any]:
    """Return a task that gives `work(item)`, for each item."""
    import dask

    return [dask.delayed(operator.call)(work, item) for item in items]


def on_partitions(frame: Any, work: Callable[[Any, int], Any]) -> list[Any]:
    """Return a task that gives `work(partition, number)`, for each partition.

    Dask fuses a map with the reading before it, so rows are not handed from one worker to another.
    """
    import dask

    boxes = frame.map_partitions(partial(_boxed, work), meta=(None, object), enforce_metadata=False)
    return [dask.delayed(_unboxed)(box) for box in boxes.to_delayed()]


def _boxed(work: Callable[[Any, int], Any], partition: Any, partition_info: Any = None) -> Any:
    import pandas as pd

    return pd.Series([work(partition, partition_info["number"])], dtype=object)


def _unboxed(box: Any) -> Any:
    return box.iloc[0]


def fold(tasks: list[Any], merge: Callable[[Result, Result], Result]) -> Result:
    """Return the tasks' results, merged in order on the workers. Only the total comes back.

    The tree is fixed, and every task is a pure function. So the answer does not depend on the workers,
    and what a lost one held is simply computed again.
    """
    import dask

    while len(tasks) > 1:
        runs = (tasks[start : start + _FAN_IN] for start in range(0, len(tasks), _FAN_IN))
        tasks = [dask.delayed(_merge)(merge, *run) for run in runs]
    total: Result = tasks[0].compute()
    return total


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
