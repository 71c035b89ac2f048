"""Predictions with their uncertainty, and checks."""

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race
from benchmarks.regression import arrays, table


def moments(fit, rows):
    def predicted():
        result = fit.predict(rows)
        return result["mean"], result["sd"]

    return predicted


def job_arrays():
    from sklearn.linear_model import BayesianRidge

    matrix, response = arrays(1_000_000, 50)
    peer = BayesianRidge().fit(matrix[:200_000], response[:200_000])
    peers = {"BayesianRidge": lambda: peer.predict(matrix, return_std=True)}
    for name, prior, target in [("", None, 2), (", under Shrinkage", cj.priors.Shrinkage(), None)]:
        fit = cj.regress_arrays(matrix[:200_000], response[:200_000], prior=prior)
        yield race(f"Predict 1,000,000 x 50{name}", moments(fit, matrix), peers, target, 1e-3)

    # The peer plugs in one strength and gives no interval, so from few rows the answers are only alike.
    matrix, response = arrays(100_000, 10, seed=7)
    peer = BayesianRidge().fit(matrix[:200], response[:200])
    fit = cj.regress_arrays(matrix[:200], response[:200], prior=cj.priors.Shrinkage())
    peers = {"BayesianRidge": lambda: peer.predict(matrix, return_std=True)}
    yield race("Predict 100,000 x 10, under Shrinkage on 200 rows", moments(fit, matrix), peers, 0.15, 0.05)


def job_formula():
    import statsmodels.formula.api as smf

    frame, numbers = table(300_000, 6, 150, seed=8)
    formula = f"y ~ {numbers} + g"
    fit, peer = cj.regress(formula, frame[:20_000]), smf.ols(formula, frame[:20_000]).fit()
    for job, rows in [
        ("Predict 300,000 rows with a 150-level factor", frame),
        ("Predict one such row", frame[:1]),
    ]:
        peers = {"statsmodels": lambda rows=rows: peer.get_prediction(rows).conf_int(obs=True)[:, 0]}
        yield race(job, lambda rows=rows: fit.predict(rows)["lower"], peers, None, 1e-9, rounds=3)


def job_check():
    matrix, response = arrays(1_000_000, 20, seed=9)
    fit = cj.regress_arrays(matrix, response)
    calls = {"check": lambda: fit.check(matrix, response), "loo": lambda: fit.loo(matrix, response)}
    seconds, _ = median_seconds(calls)
    yield Result("check, 1,000,000 x 20", seconds["check"], "our loo", seconds["loo"], None)
