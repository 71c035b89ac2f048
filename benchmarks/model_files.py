"""Saving, loading and questioning a fit."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race


def job_model_file() -> Iterator[Result]:
    """A pickle holds the solved fit and checks nothing; `load` checks the statistics and solves them."""
    matrix = np.random.default_rng(0).normal(size=(2000, 301))
    fit = cj.regress_arrays(matrix[:, 1:], matrix[:, 0])
    with tempfile.TemporaryDirectory() as folder:
        model, pickled = Path(folder, "fit.cj"), Path(folder, "fit.pickle")

        def dump() -> None:
            with pickled.open("wb") as file:
                pickle.dump(fit, file)
                file.flush()
                os.fsync(file.fileno())

        seconds, _ = median_seconds({"ours": lambda: fit.save(model), "pickle": dump})
        yield Result("Save, 300 features", seconds["ours"], "pickle, synced", seconds["pickle"], None)
        yield race(
            "Load, 300 features",
            lambda: cj.load(model).posterior.mean,
            {"pickle": lambda: pickle.loads(pickled.read_bytes()).posterior.mean},
            None,
            1e-12,
        )


def job_question() -> Iterator[Result]:
    from statsmodels.formula.api import ols

    data = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4)), columns=list("yabc"))
    fit, theirs = cj.regress("y ~ a + b + c", data), ols("y ~ a + b + c", data).fit()
    yield race(
        "Interval of a - 2 b",
        lambda: fit.estimate("a - 2 * b").interval(0.95),
        {"statsmodels": lambda: theirs.t_test("a - 2 * b").conf_int()[0]},
        2,
        1e-9,
    )
