"""Ctrl-C stops long work promptly. Time is the process's own, so a loaded machine does not matter."""

import gc
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from hard.processes import Child, cap, command

import conjugant as cj


def columns(rows, width, missing=0.0):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(width, rows))
    values[rng.random(values.shape) < missing] = np.nan
    return {f"x{index}": column for index, column in enumerate(values)}


def long_file(size):
    Path("rows.csv").write_text("x,y,g\n" + "1.5,2,a\n2.5,7,b\n3,1,a\n" * 300_000)
    return ["rows.csv"] * size


def matrix(size):
    values = np.broadcast_to(np.random.default_rng(0).normal(size=400), (6000 * size, 400))
    return cj.regress_arrays(values, np.arange(6000.0 * size))


def groups(size):
    data = columns(6000, 4) | {"g": np.arange(6000) % 30}
    return cj.regress("x0 ~ x1 + x2 + x3", data, by="g", pool=True, draws=20 * size, rng=0)


# Each takes a size: 1 is quick, and loads all that it needs; 5000 takes from many seconds to hours.
JOBS = {
    "matrix": lambda size: matrix(min(size, 1000)),
    "file": lambda size: cj.regress("y ~ x + g", long_file(size), again=True),
    "tally": lambda size: cj.counts(long_file(size), column="g", again=True),
    "normal": lambda size: cj.mvnormal(columns(5000, 10, 0.2), draws=10 * size, rng=0),
    "groups": groups,
    "search": lambda size: cj.select("x0 ~ .", columns(200, 60), draws=100 * size, rng=0),
    "enumeration": lambda size: cj.select("x0 ~ .", columns(200, 9 if size == 1 else 29), method="enumerate"),
}


def interrupt(job):
    """The processor time from the signal until the job has stopped, and all its threads with it."""
    from numba.core.event import install_recorder

    signal.signal(signal.SIGINT, signal.default_int_handler)
    job(1)
    cap(seconds=200, megabytes=3000)
    # A thread cannot be stopped while it compiles, which it does once after installing.
    for _ in range(20):
        with install_recorder("numba:compile") as compiling:
            seconds = interrupt_once(job)
        if not compiling.buffer:
            break
    return seconds


def interrupt_once(job):
    blas, threads = threadpoolctl.threadpool_info(), set(threading.enumerate())

    def when_under_way(start):
        while time.process_time() < start + 0.4:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    (finger := threading.Thread(target=when_under_way, args=[start := time.process_time()])).start()
    with pytest.raises(KeyboardInterrupt):
        job(5000)
    finger.join()
    gc.collect()  # The traceback may hold a read that was under way, whose idle threads end with it.
    for thread in set(threading.enumerate()) - threads:
        thread.join()
    assert threadpoolctl.threadpool_info() == blas
    # From when it was due, since code that holds the GIL would hold up the finger too.
    return time.process_time() - start - 0.4


def interrupt_job(name):
    return interrupt(JOBS[name])


@pytest.mark.parametrize("name", JOBS)
def test_ctrl_c_stops_a_long_job(name):
    assert Child(interrupt_job, name).result() < 4


def interrupt_update():
    def job(size):
        code, message = command("update", "fit.cj", *long_file(size), "--again")
        if size > 1:
            assert (code, message.strip()) == (130, "")
            raise KeyboardInterrupt

    cj.regress("y ~ x + g", long_file(1)).save("fit.cj")
    return interrupt(job)


def test_ctrl_c_stops_an_update_quietly_and_keeps_the_model():
    assert Child(interrupt_update).result() < 4
    assert cj.load("fit.cj").rows == 2 * 900_000
    assert sorted(path.name for path in Path().iterdir()) == ["fit.cj", "rows.csv"]
