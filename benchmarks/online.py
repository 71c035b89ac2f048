"""Predict a row, then learn it. Times are for one row, averaged over a stream."""

from dataclasses import replace

import numpy as np

import conjugant as cj
from benchmarks.harness import race

ROWS = 20_000
PRIOR = cj.priors.Gaussian.isotropic(1.0, 1.0)


def streams(width):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((ROWS, width))
    response = (matrix @ rng.normal(size=width) + rng.normal(size=ROWS)).tolist()
    names = [f"x{each}" for each in range(width)]
    return names, list(matrix), [dict(zip(names, row, strict=True)) for row in matrix.tolist()], response


def against_river(job, start, rows, dicts, response, target):
    """River gives its mean alone, which is its quickest. Conjugant always gives the sd too."""
    from river.linear_model import BayesianLinearRegression

    def ours():
        online = start.online()
        for x, y in zip(rows, response, strict=True):
            answer = online.predict(x)
            online.update(x, y)
        return answer[0]

    def river():
        model = BayesianLinearRegression(alpha=1, beta=1)
        for x, y in zip(dicts, response, strict=True):
            answer = model.predict_one(x)
            model.learn_one(x, y)
        return answer

    result = race(job, ours, {"river, mean alone": river}, target, 1e-6, rounds=3)
    yield replace(result, ours=result.ours / ROWS, theirs=result.theirs / ROWS)


def job_array_rows():
    for width in (10, 50, 100):
        _, rows, dicts, response = streams(width)
        start = cj.regress_arrays(np.empty((0, width)), [], intercept=False, prior=PRIOR)
        yield from against_river(f"Online, array rows, {width} features", start, rows, dicts, response, 8)


def job_dict_rows():
    for width in (10, 100):
        names, _, dicts, response = streams(width)
        start = cj.regress(f"y ~ 0 + {' + '.join(names)}", {name: [] for name in [*names, "y"]}, prior=PRIOR)
        yield from against_river(f"Online, dict rows, {width} features", start, dicts, dicts, response, 2)
