"""Dask over 4 GB of Parquet with two worker processes on this machine, and over a few rows."""

import sys
import tempfile
import tracemalloc
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race, require_agreement
from benchmarks.regression import table

FILES, ROWS, WIDTH = 46, 1_000_000, 10


def write_files(folder):
    rng, names = np.random.default_rng(0), [f"x{each}" for each in range(WIDTH)]
    for number in range(FILES):
        matrix = rng.standard_normal((WIDTH, ROWS))
        columns = {**dict(zip(names, matrix, strict=True)), "y": matrix.sum(axis=0) + rng.normal(size=ROWS)}
        pl.DataFrame(columns).write_parquet(folder / f"{number:02}.parquet", compression="snappy")
    return sorted(map(str, folder.iterdir()))


def peak_bytes(call):
    """The most that a call holds at once in this process, which is the client and the scheduler."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def job_parquet():
    if find_spec("distributed") is None:
        print("Skipped a job, since distributed cannot be imported.", file=sys.stderr)
        return
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=quiet,
        ) as cluster,
        Client(cluster),
    ):
        paths = write_files(Path(folder))

        def ours(paths=paths):
            moments = cj.regress("y ~ .", dd.read_parquet(paths)).statistics.moments
            return moments.mean * moments.weight

        seconds, sums = median_seconds(
            {"ours": ours, "sum": lambda: dd.read_parquet(paths).sum().compute()}, 2
        )
        require_agreement("Dask", "the sum", sums["ours"], sums["sum"], 1e-8)
        size = sum(Path(path).stat().st_size for path in paths) / 1e9
        job = f"Dask over {size:.1f} GB of Parquet, two workers"
        yield Result(job, seconds["ours"], "Dask reading and summing", seconds["sum"], 1 / 1.5)
        whole, part = peak_bytes(ours), peak_bytes(lambda: ours(paths[: FILES // 8]))
        yield Result(
            "The client's peak memory in that fit", whole, "an eighth of the rows", part, None, "bytes"
        )


def job_small():
    if find_spec("dask") is None:
        return
    import dask.dataframe as dd

    rows, numbers = table(20_000, 4, 3)
    frame = dd.from_pandas(rows.drop(columns="g"), npartitions=8)

    def ours():
        moments = cj.regress(f"y ~ {numbers}", frame).statistics.moments
        return moments.mean * moments.weight

    peers = {"Dask summing": lambda: frame.sum().compute()}
    yield race("Dask over 20,000 rows in 8 partitions, in threads", ours, peers, None, 1e-8)
