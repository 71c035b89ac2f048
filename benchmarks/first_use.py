"""What compiling costs: a whole process with an empty Numba cache, beside the next one."""

import os
import tempfile
from unittest import mock

from benchmarks.harness import Result, whole_process

SETUP = """
import numpy as np, conjugant as cj
X = np.random.default_rng(0).normal(size=(300_000, 9))
rows = {"x": X[:200, 0], "z": X[:200, 1], "y": X[:200, 2], "g": np.arange(200) % 10}
"""
CALLS = {
    "a large array fit": "cj.regress_arrays(X[:, 1:], X[:, 0])",
    "a large array fit and its predictions": "cj.regress_arrays(X[:, 1:], X[:, 0]).predict(X[:, 1:])",
    "select's search": "cj.select('y ~ x + z', rows, method='search', rng=0).summary()",
    "online learning": "cj.regress_arrays(X[:50, 1:], X[:50, 0]).online().update(X[50, 1:], 0.5)",
    "a pooled fit": "cj.regress('y ~ x', rows, by='g', pool=True, rng=0).summary()",
    "a sampled mvnormal": "cj.mvnormal(X[:50], rng=0).summary()",
}


def job_compiling():
    for name, call in CALLS.items():
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            first, second = (whole_process("-c", SETUP + call)[0] for _ in range(2))
        yield Result(f"First use of {name}", first, "the next process", second, None)
