"""Intervals that allow for clusters, or for unequal noise."""

import numpy as np
import pandas as pd

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race
from benchmarks.regression import arrays

NAMES = [f"x{number}" for number in range(10)]


def panel(rows, clusters):
    rng = np.random.default_rng(16)
    firm, matrix = rng.integers(clusters, size=rows), rng.normal(size=(rows, len(NAMES)))
    matrix += rng.normal(size=(clusters, len(NAMES)))[firm] / 2
    response = matrix.sum(axis=1) + rng.normal(size=clusters)[firm] + rng.normal(size=rows)
    return pd.DataFrame(matrix, columns=NAMES).assign(y=response, firm=firm, day=rng.integers(500, size=rows))


def against_pyfixest(job, frame, factor, target):
    """The peer's CR1 is cheaper, and with so many clusters within 2% of CR2."""
    import pyfixest

    formula = f"y ~ {' + '.join(NAMES)}"
    ours, theirs = (f"{formula} + C({factor})", f"{formula} | {factor}") if factor else (formula, formula)
    return race(
        job,
        lambda: cj.regress(ours, frame, cluster="firm").summary().loc[NAMES, "scale"],
        {"pyfixest's CR1": lambda: pyfixest.feols(theirs, frame, vcov={"CRV1": "firm"}).se()[NAMES]},
        target,
        0.02,
        rounds=3,
    )


def job_clusters():
    frame = panel(1_000_000, 1000)
    yield against_pyfixest("1,000,000 x 10 in 1,000 clusters", frame, None, 1)
    yield against_pyfixest("The same with their fixed effects", frame, "firm", 1)


def job_other_clusters():
    yield against_pyfixest("2,000 x 10 in 200 clusters", panel(2000, 200), None, None)
    yield against_pyfixest("500,000 x 10 in 100,000 clusters", panel(500_000, 100_000), None, None)
    yield against_pyfixest(
        "500,000 x 10 in 1,000 clusters, across 500 days", panel(500_000, 1000), "day", None
    )


def job_robust():
    import statsmodels.api as sm

    for rows, target in [(1_000_000, 5), (2000, None)]:
        matrix, response = arrays(rows, 20, seed=16)
        with_ones = sm.add_constant(matrix)
        yield race(
            f"{rows:,} x 20, robust",
            lambda x=matrix, y=response: cj.regress_arrays(x, y, robust=True).summary()["scale"],
            {"statsmodels' HC2": lambda x=with_ones, y=response: sm.OLS(y, x).fit(cov_type="HC2").bse},
            target,
            1e-9,
            rounds=3,
        )


def job_answers():
    frame, formula = panel(1_000_000, 1000), f"y ~ {' + '.join(NAMES)}"
    plain, fit = cj.regress(formula, frame), cj.regress(formula, frame, cluster="firm")
    calls = {
        "Predict 1,000,000 rows, clustered": lambda: fit.predict(frame),
        "The same for their means": lambda: fit.predict(frame, target="mean"),
        "check, 1,000,000 x 10 with two columns of groups": lambda: plain.check(frame),
    }
    seconds, _ = median_seconds({**calls, "plain": lambda: plain.predict(frame)}, rounds=2)
    for job in calls:
        yield Result(job, seconds[job], "our plain predict", seconds["plain"], None)
