"""Fits work in forked and spawned processes."""

import multiprocessing
import os
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
from hard.kinds import KINDS, every_answer, numbers, table
from hard.processes import PATIENCE, Child

import conjugant as cj

FILES = ["rows.csv", "rows.parquet", "rows.jsonl", "rows.xlsx"]
# What the parent leaves in memory for its child.
FRAMES = []


def write_files():
    from conjugant.tables import write_table

    for name in FILES:
        write_table([table()], name)
    write_table([table(150_000)], "long.csv")
    Path("stray.csv").write_text("x,y\n" + "1,2\n2,5\n" * 500_000 + "oops,3\n")


def from_files(name):
    """What goes through polars: each format, a tally, an error's line, its own frames, and writing."""
    fits = [cj.regress("y ~ spline(x, 3) + g + day", each) for each in [*FILES, "long.csv"]]
    fits.append(cj.counts("long.csv", column="g"))
    fits.append(cj.regress("y ~ x + g + day", FRAMES[0]))
    fits.append(cj.counts(FRAMES[0], column="g", by="store"))
    with pytest.raises(cj.DataError, match=r"line 1,?000,?002"):
        cj.regress("y ~ x", "stray.csv")
    with pytest.raises(cj.MergeError, match="again"):
        fits[3].update("rows.xlsx")
    cj.mvnormal("rows.csv", columns=["x", "holed"], rng=1).impute("rows.csv", m=2, rng=1).save(name)
    return [repr(fit) for fit in fits], [fit.data_files() for fit in fits], Path(name).read_text()


def in_a_pool(method, function, *arguments):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(function, arguments).get(PATIENCE / 2)


def read_then_fork():
    import polars as pl

    write_files()
    FRAMES.append(pl.concat([pl.read_parquet("rows.parquet")] * 3000, rechunk=False))
    FRAMES[0] = FRAMES[0].with_columns(pl.col("store").cast(pl.Categorical))
    assert from_files("parent.csv") == in_a_pool("fork", from_files, "child.csv")


def test_files_are_read_and_written_after_a_fork():
    Child(read_then_fork).result()


def fit_then_start(method):
    expected = every_answer()
    np.testing.assert_equal(in_a_pool(method, every_answer), expected)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_every_kind_gives_the_same_answers_in_a_child(method):
    Child(fit_then_start, method).result()


def summaries(fits):
    return [numbers(fit.summary()) for fit in fits]


# The kinds run short chains.
@pytest.mark.filterwarnings("ignore:The sampler has not converged")
def test_every_kind_of_fit_travels_to_another_process():
    fits = [make(table()) for make in KINDS.values()]
    fits.append(cj.select("y ~ x + z + g", table()))
    # Before and after they have worked out their answers.
    fresh, expected = pickle.loads(pickle.dumps(fits)), summaries(fits)
    np.testing.assert_allclose(np.vstack(Child(summaries, fresh + fits).result()), np.vstack(expected * 2))


def fork_while_compiling():
    from numba.core.compiler_lock import global_compiler_lock

    from conjugant.support import compiler, parallel

    inside, forking = threading.Event(), threading.Event()
    # Hooks run last first, so this one runs before Conjugant's.
    os.register_at_fork(before=forking.set)
    before = parallel._controller().info()

    def hold():
        with parallel.one_blas_thread():
            with global_compiler_lock:
                inside.set()
                forking.wait()
            threading.Event().wait()

    threading.Thread(target=hold, daemon=True).start()
    inside.wait()
    if not (child := os.fork()):
        right = compiler.compiled(eval("lambda x: x + 1"))(1) == 2 and parallel._controller().info() == before
        os._exit(0 if right else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_fork_beside_a_busy_thread_can_compile_and_has_its_blas_threads():
    Child(fork_while_compiling).result()
