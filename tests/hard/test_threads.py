"""Fits work from many threads at once, and leave the process's settings as they were."""

import os
import random
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl
from hard.kinds import KINDS, every_answer, numbers, predictions, table, updated
from hard.processes import PATIENCE, Child, python

import conjugant as cj
from conjugant.support import parallel

CATCH_WARNINGS = warnings.catch_warnings


def settings():
    import matplotlib as mpl
    import pandas as pd
    from scipy import special

    return {
        "BLAS": {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()},
        "filters": list(map(str, warnings.filters)),
        "errors": (np.geterr(), special.geterr(), str(np.get_printoptions())),
        "random": (np.random.get_state()[1:], random.getstate()),  # noqa: NPY002
        "Matplotlib": str(dict(mpl.rcParams)),
        "pandas": pd.get_option("display.max_rows"),
        "environment": dict(os.environ),
        "interpreter": (sys.getrecursionlimit(), str(Path.cwd())),
    }


def settings_once_warm():
    """pandas' own `catch_warnings` blocks can leave a filter behind where they overlap, so they take turns.

    Conjugant must have none.
    """
    turn = threading.RLock()

    class InTurn(CATCH_WARNINGS):
        def __enter__(self):
            assert not sys._getframe(1).f_globals["__name__"].startswith("conjugant")
            turn.acquire()
            return super().__enter__()

        def __exit__(self, *error):
            super().__exit__(*error)
            turn.release()

    warnings.catch_warnings = InTurn
    return settings()


def at_once(work, count=3):
    """The results of `work(number)` in threads that start together and switch often."""
    sys.setswitchinterval(1e-4)
    barrier = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda number: (barrier.wait(), work(number))[1], range(count)))


def fit_in_threads():
    table().to_csv("rows.csv", index=False)

    def work(_):
        return every_answer() | {"file": numbers(cj.regress("y ~ x * g + day", "rows.csv").summary())}

    # Threads come first, so that they race to import and to load the compiled loops too.
    first, expected, before = at_once(work, 2), work(0), settings_once_warm()
    for answers in first + at_once(work):
        for kind in expected:
            np.testing.assert_allclose(answers[kind], expected[kind], rtol=1e-9, err_msg=kind)
    np.testing.assert_equal(settings(), before)


def test_every_kind_fits_in_threads():
    Child(fit_in_threads).result()


def ask(fit):
    name, rows = fit.summary().index[0], table(12, seed=1)
    name = f"{name[1]}[{name[0]}]" if isinstance(name, tuple) else name
    return [
        *(numbers(each).ravel() for each in (fit.summary(), predictions(fit, rows))),
        numbers(updated(fit, rows).summary()).ravel(),
        fit.sample(5, rng=1).to_numpy(float).ravel(),
        [fit.prob(f"sin(`{name}`) > 0.3", rng=1), len(repr(fit))],
    ]


def share_fits():
    for kind in ("factors", "hyper-g", "grouped", "hierarchical", "imputed", "normal-holes", "counts", "ab"):
        expected, shared = np.concatenate(ask(KINDS[kind](table()))), KINDS[kind](table())
        before = settings_once_warm()
        for answers in at_once(lambda _, fit=shared: np.concatenate(ask(fit))):
            np.testing.assert_allclose(answers, expected, rtol=1e-9, err_msg=kind)
        np.testing.assert_equal(settings(), before, err_msg=kind)


def test_threads_may_share_one_fit():
    Child(share_fits).result()


def draw_in_threads():
    import matplotlib as mpl

    mpl.use("agg")
    fit = cj.counts({"a": 3, "b": 5})
    fit.report("alone.html", rng=0)
    before = settings_once_warm()
    at_once(lambda number: (fit.plot(), fit.report(f"{number}.html", rng=0)), 2)
    np.testing.assert_equal(settings(), before)
    assert len({path.read_text() for path in Path().glob("*.html")}) == 1


def test_threads_may_plot_and_report():
    Child(draw_in_threads).result()


def test_importing_changes_no_setting_that_the_libraries_do_not():
    python(
        "import pandas, polars, numba, scipy.special, scipy.linalg, matplotlib.pyplot, typer\n"
        "import os, warnings, numpy, matplotlib\n"
        "state = lambda: repr((warnings.filters, os.environ, numpy.geterr(), matplotlib.rcParams))\n"
        "before = state()\n"
        "import conjugant.cli, conjugant.support.compiler\n"
        "import conjugant.presentation.plots, conjugant.presentation.export.page\n"
        "assert state() == before"
    )


def test_a_blas_limit_of_the_users_ends_when_theirs_does():
    before, inside, may_leave = threadpoolctl.threadpool_info(), threading.Event(), threading.Event()

    def ours():
        with parallel.one_blas_thread():
            inside.set()
            may_leave.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        with threadpoolctl.threadpool_limits(1):
            pool.submit(ours)
            assert inside.wait(PATIENCE)
        may_leave.set()
    assert threadpoolctl.threadpool_info() == before


def test_workers_have_the_callers_error_state(monkeypatch):
    monkeypatch.setattr(parallel, "core_count", lambda: 2)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        parallel.in_threads(np.reciprocal, np.zeros(2))


AFTER_THE_MAIN_THREAD = """
import threading
import conjugant as cj

def work():
    threading.main_thread().join()
    from conjugant.support.parallel import in_threads
    print(in_threads(abs, [-1, -2]), cj.regress("y ~ x", "long.csv").rows)

threading.Thread(target=work).start()
"""


def test_a_thread_may_outlive_the_main_one():
    Path("long.csv").write_text("x,y\n" + "1,2\n2,5\n2,4\n" * 500_000)
    assert python(AFTER_THE_MAIN_THREAD) == "[1, 2] 1500000\n"
