"""Learned priors, model averaging and leave-one-out."""

import time

import numpy as np
import pandas as pd

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race, require_agreement
from benchmarks.regression import arrays, bayesian_ridge, fitted


def by_cholesky(frame):
    """Inclusion probabilities from one factorisation of a sub-matrix for each model."""
    from scipy import special

    rows, terms = len(frame), frame.shape[1] - 1
    correlations = np.corrcoef(frame.to_numpy().T)
    models = (np.arange(2**terms, 2 ** (terms + 1))[:, None] >> np.arange(terms + 1) & 1).astype(bool)
    shares = np.array([np.linalg.cholesky(correlations[each][:, each])[-1, -1] for each in models]) ** 2
    sizes = models.sum(axis=1) - 1
    logs = (rows - 1 - sizes) / 2 * np.log1p(rows) - (rows - 1) / 2 * np.log1p(rows * shares)
    return special.softmax(logs - np.log(special.comb(terms, sizes))) @ models[:, :-1]


def job_select():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(500, 20)) + rng.normal(size=(500, 1))).add_prefix("x")
    frame["y"] = frame.iloc[:, :6] @ [1, -0.5, 0.3, 0.2, -0.15, 0.1] + rng.normal(size=500)
    seconds, answers = median_seconds(
        {
            "fixed": lambda: cj.select("y ~ .", frame, prior=cj.priors.GPrior()).inclusion,
            "default": lambda: cj.select("y ~ .", frame).inclusion,
        }
    )
    job = "All 2^20 models under GPrior, 500 rows"
    start = time.perf_counter()
    inclusion, elapsed = by_cholesky(frame), time.perf_counter() - start
    require_agreement(job, "Cholesky", answers["fixed"], inclusion, 1e-8)
    # The aim is 250 times the speed of R's BAS, and this loop is about three times as fast as that.
    yield Result(job, seconds["fixed"], "a Cholesky for each model", elapsed, 250 / 3)
    yield Result("The same under ZellnerSiow", seconds["default"], "our GPrior", seconds["fixed"], 1 / 3)

    seconds, _ = median_seconds({"": lambda: cj.select("y ~ .", frame).summary()}, rounds=3)
    yield Result(
        "The same, with the averaged summary", seconds[""], "a Cholesky for each model", elapsed, None
    )


def job_shrinkage():
    from sklearn.linear_model import BayesianRidge

    prior, data = cj.priors.Shrinkage(), arrays(1_000_000, 50)
    yield race("Shrinkage fit, 1,000,000 x 50", fitted(*data, prior=prior), bayesian_ridge(*data), 20, 1e-4)

    # BayesianRidge does not standardise, so it is given columns that are.
    matrix, response = arrays(200, 2000)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    job = "Shrinkage fit, 200 x 2,000"
    seconds, answers = median_seconds(
        {
            "ours": fitted(matrix, response, prior=prior),
            "peer": lambda: BayesianRidge().fit(matrix, response).coef_,
        }
    )
    # Integrating the strength out and plugging in its best value differ in size, but not in direction.
    require_agreement(job, "BayesianRidge", *(each / np.linalg.norm(each) for each in answers.values()), 0.2)
    yield Result(job, seconds["ours"], "BayesianRidge", seconds["peer"], 1)


def job_loo():
    import statsmodels.api as sm
    from statsmodels.stats.outliers_influence import OLSInfluence

    matrix, response = arrays(1_000_000, 20)
    padded = sm.add_constant(matrix)
    fit, classical = cj.regress_arrays(matrix, response), sm.OLS(response, padded).fit()
    peer = "statsmodels' resid_press"
    yield race(
        "Fit and loo, 1,000,000 x 20",
        lambda: cj.regress_arrays(matrix, response).loo(matrix, response)["residual"],
        {peer: lambda: OLSInfluence(sm.OLS(response, padded).fit()).resid_press},
        3,
        1e-9,
    )
    # The peer's fit has kept the rows' pseudo-inverse, and with it most of this work.
    yield race(
        "loo alone, 1,000,000 x 20",
        lambda: fit.loo(matrix, response)["residual"],
        {peer: lambda: OLSInfluence(classical).resid_press},
        3,
        1e-9,
    )
