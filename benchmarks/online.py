"""Predict a row, then learn it. Times are for one row, averaged over a stream."""

import numpy as np

import conjugant as cj
from benchmarks.harness import Result, median_seconds, require_agreement

ROWS = 20_000
PRIOR = cj.priors.Gaussian.isotropic(1.0, 1.0)


def streams(width):
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((ROWS, width))
    response = (matrix @ rng.normal(size=width) + rng.normal(size=ROWS)).tolist()
    names = [f"x{each}" for each in range(width)]
    return names, list(matrix), [dict(zip(names, row, strict=True)) for row in matrix.tolist()], response


def against_river(job, start, rows, dicts, response, target):
    """Against river's mean and sd, which is the same work, and against its mean alone."""
    from river.linear_model import BayesianLinearRegression

    def ours():
        online = start.online()
        for x, y in zip(rows, response, strict=True):
            answer = online.predict(x)
            online.update(x, y)
        return answer[0]

    def river(with_sd):
        model = BayesianLinearRegression(alpha=1, beta=1)
        predict = model.predict_dist_one if with_sd else model.predict_one
        for x, y in zip(dicts, response, strict=True):
            answer = predict(x)
            model.learn_one(x, y)
        return answer.mu if with_sd else answer

    peers = {"river, mean and sd": lambda: river(True), "river, mean alone": lambda: river(False)}
    seconds, answers = median_seconds({"": ours, **peers}, rounds=3)
    for peer in peers:
        require_agreement(job, peer, answers[""], answers[peer], 1e-6)
        yield Result(job, seconds[""] / ROWS, peer, seconds[peer] / ROWS, target)


def job_array_rows():
    for width in (10, 50, 100):
        _, rows, dicts, response = streams(width)
        start = cj.regress_arrays(np.empty((0, width)), [], intercept=False, prior=PRIOR)
        yield from against_river(
            f"Predict and update an array row, {width} features", start, rows, dicts, response, 8
        )


def job_dict_rows():
    for width in (10, 50, 100):
        names, _, dicts, response = streams(width)
        start = cj.regress(f"y ~ 0 + {' + '.join(names)}", {name: [] for name in [*names, "y"]}, prior=PRIOR)
        yield from against_river(
            f"Predict and update a dict row, {width} features", start, dicts, dicts, response, 2
        )
