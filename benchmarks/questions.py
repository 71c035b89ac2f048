"""Average slopes and contrasts, with their sds. marginaleffects 0.6 joins the race only beside polars 1."""

import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, median_seconds, require_agreement

ROWS = 1_000_000
TERMS = "g + x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7"


def table(rows):
    rng = np.random.default_rng(16)
    frame = pd.DataFrame({f"x{number}": rng.normal(size=rows) for number in range(8)})
    eta = frame.to_numpy() @ np.linspace(0.5, -0.3, 8)
    frame["g"] = (rng.random(rows) < 0.3) * 1
    eta += 0.4 * frame.g
    return frame.assign(y=eta + rng.normal(size=rows), won=(rng.logistic(size=rows) < eta) * 1)


def ours(ask, column, frame):
    # The sd is scaled to the mean's size, so that agreement is asked of both.
    return ask(column, frame).iloc[0][["mean", "sd"]] * [1, 100]


def marginaleffects_on(name, peer, column):
    def answer():
        import marginaleffects

        table = getattr(marginaleffects, name)(peer, variables=column)
        return table["estimate"][0], 100 * table["std_error"][0]

    return {"marginaleffects": answer} if pl.__version__.startswith("1.") else {}


def by_t_test(peer, frame, column):
    # statsmodels has no margins for a linear model, so this is what its users write. Both columns are linear.
    from patsy import dmatrix

    above, below = (
        dmatrix(f"{TERMS} + g:x0", frame.assign(**{column: value})).mean(axis=0) for value in (1, 0)
    )
    test = peer.t_test(above - below)
    return test.effect.item(), 100 * test.sd.item()


def by_statsmodels(peer, column, place):
    # It has no way to ask about one column alone.
    margins = peer.get_margeff(dummy=column == "g")
    return margins.margeff[place], 100 * margins.margeff_se[place]


def race(job, call, peers, tolerance):
    # The peers take many seconds, so each runs once.
    seconds, answers = median_seconds({"": call})
    times = {}
    for name, peer in peers.items():
        start = time.perf_counter()
        require_agreement(job, name, answers[""], peer(), tolerance)
        times[name] = time.perf_counter() - start
    fastest = min(times, key=times.get)
    return Result(job, seconds[""], fastest, times[fastest], 5)


def job_linear():
    import statsmodels.formula.api as smf

    frame, formula = table(ROWS), f"y ~ {TERMS} + g:x0"
    fit, peer = cj.regress(formula, frame), smf.ols(formula, frame).fit()
    for what, ask, name, column in [
        ("slope", fit.slopes, "avg_slopes", "x0"),
        ("contrast", fit.contrasts, "avg_comparisons", "g"),
    ]:
        peers = {
            "statsmodels' t_test": partial(by_t_test, peer, frame, column),
            **marginaleffects_on(name, peer, column),
        }
        yield race(f"Average {what}, linear, 1,000,000 x 10", partial(ours, ask, column, frame), peers, 1e-3)


def job_logistic():
    import statsmodels.formula.api as smf

    frame, formula = table(ROWS), f"won ~ {TERMS}"
    fit, peer = (
        cj.regress(formula, frame, family="binomial", rng=0),
        smf.logit(formula, frame).fit(disp=False),
    )
    for what, ask, name, column, place in [
        ("slope", fit.slopes, "avg_slopes", "x0", 1),
        ("contrast", fit.contrasts, "avg_comparisons", "g", 0),
    ]:
        peers = {
            **marginaleffects_on(name, peer, column),
            "statsmodels": partial(by_statsmodels, peer, column, place),
        }
        yield race(f"Average {what}, logistic, 1,000,000 x 9", partial(ours, ask, column, frame), peers, 0.03)
