"""Linear regression. Every timed call ends with the coefficients in hand."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race, require_agreement, whole_process

PENGUINS = Path(__file__).parent.parent / "examples" / "penguins.csv"
SCRIPT = """
import sys, pandas, statsmodels.formula.api as smf
fit = smf.ols(sys.argv[2], pandas.read_csv(sys.argv[1])).fit()
print(fit.summary())
print(fit.params.tolist())
"""


def arrays(rows, width, seed=0):
    """Columns with their own means and scales, and noise that leaves R-squared near 0.9."""
    rng = np.random.default_rng(seed)
    matrix, slopes = rng.standard_normal((rows, width)), rng.normal(size=width)
    response = 3 + matrix @ slopes + rng.normal(0, np.linalg.norm(slopes) / 3, rows)
    matrix *= rng.uniform(0.5, 2, width)
    matrix += rng.normal(size=width)
    return matrix, response


def table(rows, width, levels, seed=0):
    matrix, response = arrays(rows, width, seed)
    rng = np.random.default_rng(seed + 1)
    codes, names = rng.integers(levels, size=rows), [f"level{each:03}" for each in range(levels)]
    frame = pd.DataFrame(matrix, columns=[f"x{each}" for each in range(width)])
    frame = frame.assign(
        g=pd.Categorical.from_codes(codes, names), y=response + rng.normal(size=levels)[codes]
    )
    return frame, " + ".join(frame.columns[:width])


def fitted(matrix, response, **options):
    return lambda: cj.regress_arrays(matrix, response, **options).posterior.mean[1:]


def conjugate_peers(matrix, response):
    """Peers with no intercept of their own get a column of ones, made before the clock starts."""
    from bayesianbandits import NormalInverseGammaRegressor, NormalRegressor
    from conjugate.distributions import NormalInverseGamma
    from conjugate.models import linear_regression
    from sklearn.linear_model import Ridge

    padded, width = np.column_stack([np.ones(len(matrix)), matrix]), matrix.shape[1] + 1
    prior = NormalInverseGamma(mu=np.zeros(width), delta_inverse=1e6 * np.eye(width), alpha=1, beta=1)
    return {
        "conjugate-models": lambda: linear_regression(X=padded, y=response, prior=prior).mu[1:],
        "bayesianbandits": lambda: NormalInverseGammaRegressor(lam=1e-6).fit(padded, response).coef_[1:],
        "bayesianbandits, known noise": lambda: NormalRegressor(1e-6, 1).fit(padded, response).coef_[1:],
        "Ridge": lambda: Ridge(1e-6, solver="cholesky").fit(matrix, response).coef_,
    }


def bayesian_ridge(matrix, response):
    from sklearn.linear_model import BayesianRidge

    return {"BayesianRidge": lambda: BayesianRidge().fit(matrix, response).coef_}


def job_arrays():
    for rows, width, target in [(5_000_000, 10, 2.5), (1_000_000, 50, 2), (100_000, 500, 1)]:
        data = arrays(rows, width)
        yield race(f"Fit {rows:,} x {width}", fitted(*data), conjugate_peers(*data), target, 1e-8)
    # BayesianRidge shrinks a little, so it agrees less closely.
    yield race("Fit 100,000 x 500", fitted(*data), bayesian_ridge(*data), 10, 1e-2)


def job_small():
    data = arrays(100, 5)
    yield race("Fit 100 x 5", fitted(*data), bayesian_ridge(*data), 3, 0.05, rounds=9)


def job_wide():
    matrix, response = arrays(40, 3000)
    peer = bayesian_ridge(matrix, response)["BayesianRidge"]
    for name, prior in (("", None), (", under Shrinkage", cj.priors.Shrinkage())):
        # The default prior identifies none of these coefficients, so there are no answers to compare.
        calls = {
            "ours": lambda prior=prior: cj.regress_arrays(matrix, response, prior=prior).summary(),
            "peer": peer,
        }
        seconds, _ = median_seconds(calls)
        yield Result(
            f"Fit 40 x 3,000, with the summary{name}", seconds["ours"], "BayesianRidge", seconds["peer"], 2
        )


def job_between():
    for rows, width, target in [(100, 5, 0.25), (40_000, 12, 1), (20_000, 100, 1)]:
        data = arrays(rows, width, seed=1)
        yield race(f"Fit {rows:,} x {width}", fitted(*data), conjugate_peers(*data), target, 1e-6)


def job_ten_times():
    matrix, response = arrays(30_000_000, 12, seed=2)
    cells = matrix.ravel()
    seconds, _ = median_seconds({"fit": fitted(matrix, response), "read": lambda: cells @ cells}, 3)
    yield Result("Fit 30,000,000 x 12", seconds["fit"], "one read, by BLAS", seconds["read"], None)


def job_awkward():
    from scipy.linalg import lstsq
    from sklearn.linear_model import Ridge

    matrix, response = arrays(700_000, 24, seed=3)
    rng, size = np.random.default_rng(3), "700,000 x 24"
    for name, each in [("float32", matrix.astype("f4")), ("Fortran order", np.asfortranarray(matrix))]:
        yield race(f"Fit {size}, {name}", fitted(each, response), conjugate_peers(each, response), None, 1e-3)

    weights, ridge = rng.uniform(0.5, 2, len(matrix)), Ridge(1e-6, solver="cholesky")
    roots, padded = np.sqrt(weights), np.column_stack([np.ones(len(matrix)), matrix])

    def normal_equations(features, target):
        return np.linalg.solve(features.T @ features, features.T @ target)[1:]

    peers = {
        "Ridge": lambda: ridge.fit(matrix, response, weights).coef_,
        "NumPy's normal equations": lambda: normal_equations(padded * roots[:, None], response * roots),
    }
    yield race(f"Fit {size}, weights", fitted(matrix, response, weights=weights), peers, None, 1e-8)

    collinear = np.column_stack([np.ones(len(matrix)), matrix[:, :1] + 1e-6 * matrix])
    peers = {"SciPy's lstsq": lambda: lstsq(collinear, response, lapack_driver="gelsy")[0][1:]}
    yield race(f"Fit {size}, all columns nearly equal", fitted(collinear[:, 1:], response), peers, None, 1e-6)

    holes = rng.random(matrix.shape) < 0.002
    matrix[holes], padded[:, 1:][holes] = np.nan, np.nan

    def without_holes():
        complete = ~np.isnan(padded).any(axis=1)
        return normal_equations(padded[complete], response[complete])

    peers = {"NumPy's normal equations": without_holes}
    yield race(f"Fit {size}, holes in 5% of the rows", fitted(matrix, response), peers, None, 1e-8)


def processes(job, path, formula, folder, rounds):
    """The command beside a script: the median seconds and peak bytes of each."""
    command = ["-m", "conjugant", "regress", path, formula, "-o", Path(folder) / "fit.cj"]
    ours = [each["mean"] for each in json.loads(whole_process(*command, "--json")[2])["summary"]]
    theirs = json.loads(whole_process("-c", SCRIPT, path, formula)[2].splitlines()[-1])
    require_agreement(job, "statsmodels", sorted(ours), sorted(theirs), 1e-8)
    runs = [
        [whole_process(*command)[:2], whole_process("-c", SCRIPT, path, formula)[:2]] for _ in range(rounds)
    ]
    return np.median(runs, axis=0)


def job_penguins():
    job = "The penguins command, whole process"
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = processes(job, PENGUINS, "body_mass_g ~ flipper_length_mm + species", folder, 5)
    yield Result(job, ours[0], "pandas and statsmodels", theirs[0], 1)


def job_files():
    frame, numbers = table(1_750_000, 10, 5)
    formula, columns = f"y ~ {numbers} + g", pl.from_pandas(frame)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        columns.write_csv(path, float_precision=7)
        job = f"A {path.stat().st_size / 1e6:.0f} MB CSV, whole process"
        ours, theirs = processes(job, path, formula, folder, 3)
        yield Result(job, ours[0], "pandas and statsmodels", theirs[0], 5)
        yield Result("The same, peak memory", ours[1], "pandas and statsmodels", theirs[1], 2, "bytes")
        with path.open("ab") as file:
            for _ in range(9):
                columns.write_csv(file, include_header=False, float_precision=7)
        _, peak, output = whole_process("-m", "conjugant", "regress", path, formula, "--json")
        require_agreement(job, "the count of rows", json.loads(output)["rows"], 10 * len(frame), 0)
        yield Result(
            f"A {path.stat().st_size / 1e9:.1f} GB CSV, peak memory",
            peak,
            "the limit",
            300 * 2**20,
            1,
            "bytes",
        )
