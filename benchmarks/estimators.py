"""What the scikit-learn layer costs."""

from benchmarks.harness import race
from benchmarks.regression import arrays, fitted
from conjugant.priors import Shrinkage
from conjugant.sklearn import BayesianRegressor


def coefficients(estimator, matrix, response):
    return lambda: estimator.fit(matrix, response).coef_


def job_large():
    for rows, width in [(1_000_000, 20), (100_000, 200)]:
        data = arrays(rows, width)
        ours, peers = coefficients(BayesianRegressor(), *data), {"regress_arrays": fitted(*data)}
        yield race(f"BayesianRegressor, {rows:,} x {width}", ours, peers, 1 / 1.2, 1e-12, rounds=15)


def job_small():
    from sklearn.linear_model import BayesianRidge

    for rows, width in [(100, 5), (1000, 10)]:
        data = arrays(rows, width)
        peers = {"BayesianRidge": coefficients(BayesianRidge(), *data)}
        # The priors differ, so the answers agree only as far as the data outweigh them.
        for name, prior, target in [("", None, 2), (" with Shrinkage", Shrinkage(), None)]:
            ours = coefficients(BayesianRegressor(prior), *data)
            yield race(f"BayesianRegressor{name}, {rows:,} x {width}", ours, peers, target, 0.05, rounds=9)


def job_predict():
    from sklearn.linear_model import BayesianRidge

    matrix, response = arrays(200_000, 15, seed=1)
    ours, theirs = (each().fit(matrix, response) for each in (BayesianRegressor, BayesianRidge))
    for rows in (matrix[:1], matrix):
        job = f"BayesianRegressor's means and sds, {len(rows):,} x 15"
        peers = {"BayesianRidge": lambda rows=rows: theirs.predict(rows, return_std=True)}
        yield race(job, lambda rows=rows: ours.predict(rows, return_std=True), peers, None, 1e-3)
