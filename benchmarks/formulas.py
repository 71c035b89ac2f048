"""Regression by formula, on tables in memory."""

import numpy as np
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race, require_agreement, whole_process
from benchmarks.regression import table


def slope(formula, frame):
    """The coefficient of x0, which no peer's coding of the other terms changes."""

    def fitted():
        fit = cj.regress(formula, frame)
        return fit.posterior.mean[fit.names.index("x0")]

    return fitted


def peers_for(formula, absorbed, frame):
    """pyfixest is given the factor as a fixed effect, so it leaves out those coefficients."""
    import pyfixest
    from glum import GeneralizedLinearRegressor

    def glum():
        fit = GeneralizedLinearRegressor(formula=formula, alpha=0, drop_first=True).fit(frame)
        return fit.coef_[list(fit.feature_names_).index("x0")]

    return {"glum": glum, "pyfixest": lambda: pyfixest.feols(absorbed, frame, vcov="iid").coef()["x0"]}


def job_factors():
    frame, numbers = table(1_000_000, 10, 200)
    formula, absorbed = f"y ~ {numbers} + g", f"y ~ {numbers} | g"
    job = "1,000,000 rows, 10 numbers and a 200-level factor"
    yield race(job, slope(formula, frame), peers_for(formula, absorbed, frame), 3, 1e-6)
    text = frame.assign(g=frame["g"].astype(str))
    peers = peers_for(formula, absorbed, text)
    yield race("The same, as pandas text", slope(formula, text), peers, None, 1e-6, rounds=3)
    yield race("The same, as polars text", slope(formula, pl.from_pandas(text)), peers, None, 1e-6, rounds=3)


def summary_slope(formula, frame):
    """The same from the whole summary, which has an interval for every level."""
    return lambda: cj.regress(formula, frame).summary().loc["x0", "mean"]


def panel():
    """100,000 firms over 10 years."""
    rng = np.random.default_rng(7)
    frame, numbers = table(1_000_000, 4, 2, seed=7)
    firm, year = np.divmod(rng.permutation(1_000_000), 10)
    effects = rng.normal(size=100_000)[firm] + year / 5
    return frame.drop(columns="g").assign(firm=firm, year=2000 + year, y=frame["y"] + effects), numbers


_PANEL_PROCESS = """
from benchmarks.formulas import cj, panel
frame, numbers = panel()
cj.regress(f"y ~ {numbers} + C(firm) + C(year)", frame).summary()
"""


def job_large_factors():
    frame, numbers = table(300_000, 4, 2000, seed=4)
    formula, job = f"y ~ {numbers} + g", "300,000 rows and a 2,000-level factor"
    peer = {"pyfixest": peers_for(formula, f"y ~ {numbers} | g", frame)["pyfixest"]}
    yield race(job, summary_slope(formula, frame), peer, 2, 1e-8)
    frame, numbers = panel()
    formula, job = f"y ~ {numbers} + C(firm) + C(year)", "1,000,000 rows, 100,000 firms and 10 years"
    peer = {"pyfixest": peers_for(formula, f"y ~ {numbers} | firm + year", frame)["pyfixest"]}
    yield race(job, slope(formula, frame), peer, 2, 1e-8)
    yield race("The same, with every firm's interval", summary_slope(formula, frame), peer, None, 1e-8)
    peak = whole_process("-c", _PANEL_PROCESS)[1]
    yield Result("The same, peak memory", peak, "the limit", 2**30, 1, "bytes")


def job_terms():
    frame, _ = table(500_000, 3, 40, seed=5)
    knots = np.quantile(frame["x1"], np.arange(1, 8) / 8).tolist()
    # The same natural cubic splines, in formulaic's words.
    theirs = f"cr(x1, knots={knots}, constraints='center')"
    for job, ours, peer in [
        ("500,000 rows, a slope for each of 40 levels", "x1 * g", "x1 + x1:C(g)"),
        ("500,000 rows, a spline and a factor", "spline(x1, 8) + g", theirs),
    ]:
        peers = peers_for(f"y ~ x0 + {peer} + C(g)", f"y ~ x0 + {peer} | g", frame)
        yield race(job, slope(f"y ~ x0 + {ours}", frame), peers, None, 1e-6, rounds=3)


def job_small():
    import statsmodels.formula.api as smf

    frame, numbers = table(200, 3, 5, seed=6)
    formula = f"y ~ {numbers} + g"
    peers = peers_for(formula, f"y ~ {numbers} | g", frame)
    peers["statsmodels"] = lambda: smf.ols(formula, frame).fit().params["x0"]
    yield race("200 rows, 3 numbers and a factor", slope(formula, frame), peers, None, 1e-6, rounds=9)

    fit = cj.regress(formula, frame)
    seconds, answers = median_seconds(
        {"update": lambda: fit.update(frame).rows, "fit": slope(formula, frame)}
    )
    require_agreement("update", "the count of rows", answers["update"], 400, 0)
    yield Result("Updating that with as many", seconds["update"], "our fit", seconds["fit"], None)
