"""The multivariate normal's fits, imputations and distributions, beside R's norm and Python's libraries."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import conjugant as cj
from benchmarks.harness import Result, median_seconds, r_lacks, race, require_agreement

# The median seconds a sweep over three runs, then the means averaged over 20 further draws.
R_SCRIPT = """
library(norm)
arguments <- commandArgs(TRUE)
prepared <- prelim.norm(as.matrix(read.csv(arguments[1])))
sweeps <- as.integer(arguments[2])
theta <- em.norm(prepared, showits = FALSE, maxits = 10)
rngseed(1)
seconds <- replicate(3, system.time(da.norm(prepared, theta, steps = sweeps))[["elapsed"]])
means <- replicate(20, getparam.norm(prepared, theta <<- da.norm(prepared, theta, steps = 2))$mu)
cat(median(seconds) / sweeps, rowMeans(means))
"""


def table(rows, columns, holed, share):
    """Correlated columns with unit sds, of which the first `holed` lose a `share` of their cells."""
    rng = np.random.default_rng(0)
    correlation = 0.6 ** np.abs(np.subtract.outer(range(columns), range(columns)))
    full = rng.multivariate_normal(np.full(columns, 5.0), correlation, rows)
    missing = (rng.random(full.shape) < share) & (np.arange(columns) < holed)
    return pd.DataFrame(np.where(missing, np.nan, full)).add_prefix("x"), full


def r_norm(frame, sweeps):
    """Seconds a sweep and the posterior means from `da.norm`, or None where R or its package is absent."""
    if r_lacks("norm"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "time.R")
        frame.to_csv(data, index=False)
        script.write_text(R_SCRIPT)
        output = subprocess.run(
            ["Rscript", script, data, str(sweeps)], capture_output=True, check=True
        ).stdout
    seconds, *means = map(float, output.split())
    return seconds, means


def statsmodels_sweeps(frame, sweeps):
    """Seconds a sweep and the posterior means from `BayesGaussMI`."""
    from statsmodels.imputation.bayes_mi import BayesGaussMI

    vague = 1e4 * np.eye(frame.shape[1])
    sampler = BayesGaussMI(frame.to_numpy(copy=True), mean_prior=vague, rng=np.random.default_rng(0))

    def run():
        return np.mean([(sampler.update(), sampler.mean)[1] for _ in range(sweeps)], axis=0)

    seconds, answers = median_seconds({"": run}, rounds=3)
    return seconds[""] / sweeps, answers[""]


def sweep_results(job, frame, sweeps, target, statsmodels_over_r):
    """One chain on one core, as the peers run. `sweeps` is for each sampler.

    Our time is the whole call's over its sweeps: reading, start and diagnostics included.
    """
    (draws, r_sweeps, statsmodels_count), job = sweeps, f"A sweep, {job}"
    timed, fits = median_seconds({"": lambda: cj.mvnormal(frame, draws=draws, chains=1, rng=0)}, 3)
    ours, means = timed[""] / fits[""].posterior.sweeps, fits[""].posterior.mean
    seconds, theirs = statsmodels_sweeps(frame, statsmodels_count)
    # It tells patterns apart by a sum of logarithms, which collide in wide tables and leave holes unfilled.
    if not (broken := np.isnan(theirs).any()):
        require_agreement(job, "BayesGaussMI", means, theirs, 0.02)
    yield Result(job, ours, "BayesGaussMI (which returns NaN)" if broken else "BayesGaussMI", seconds, None)
    peer, seconds = "da.norm (estimated from BayesGaussMI)", seconds / statsmodels_over_r
    if found := r_norm(frame, r_sweeps):
        peer, (seconds, theirs) = "da.norm", found
        require_agreement(job, peer, means, theirs, 0.02)
    yield Result(job, ours, peer, seconds, target)


def job_sweep_small():
    # The size, and the share of holes, of Hoff's Pima table.
    frame, _ = table(200, 4, 4, 0.106)
    yield from sweep_results("200 x 4, 11% missing", frame, (10_000, 20_000, 200), 2, 733 / 10.5)


def job_sweep_long():
    frame, _ = table(100_000, 10, 5, 0.2)
    job = "100,000 x 10, 32 patterns"
    yield from sweep_results(job, frame, (10_000, 50, 10), 100, 28_400 / 6_850)


def job_sweep_many_patterns():
    frame, _ = table(20_000, 20, 20, 0.1)
    yield from sweep_results("20,000 x 20, 10% missing", frame, (1000, 50, 5), 3, 88_300 / 5_060)


def job_more_rows():
    """The same 32 patterns in ten times the rows. Both are reduced first, so only the sampler is timed."""
    fits = {
        rows: cj.mvnormal(table(rows, 10, 5, 0.2)[0], draws=10_000, chains=1, rng=0)
        for rows in (10**5, 10**6)
    }
    calls = {rows: lambda fit=fit: fit.resampled().posterior.sweeps for rows, fit in fits.items()}
    seconds, sweeps = median_seconds(calls)
    more, fewer = (seconds[rows] / sweeps[rows] for rows in (10**6, 10**5))
    yield Result("A sweep, 1,000,000 x 10, 32 patterns", more, "Conjugant on 100,000 rows", fewer, None)


def job_five_imputations():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    frame, full = table(100_000, 10, 5, 0.2)
    seconds, tables = median_seconds({"": lambda: list(cj.mvnormal(frame, rng=0).impute(frame, 5, rng=0))})
    # The peer is far too slow for start-up or jitter to matter, so it runs once.
    start = time.perf_counter()
    imputers = (IterativeImputer(sample_posterior=True, random_state=seed) for seed in range(5))
    tables["peer"] = [imputer.fit_transform(frame) for imputer in imputers]
    seconds["peer"] = time.perf_counter() - start
    holes = frame.isna().to_numpy()
    ours, theirs = (np.sqrt(np.mean((np.mean(each, axis=0) - full)[holes] ** 2)) for each in tables.values())
    if not ours <= 1.02 * theirs:
        raise SystemExit(
            f"The error on held-out cells is {ours:.4f}, and IterativeImputer's is {theirs:.4f}."
        )
    job = "Five imputations, 100,000 x 10"
    yield Result(job, seconds[""], "IterativeImputer, five times", seconds["peer"], 10)


def job_complete_rows():
    for rows, columns in ((200, 4), (1_000_000, 10), (200_000, 100)):
        frame, full = table(rows, columns, 0, 0)
        # The posterior mean divides the same cross-products by n - p - 2.
        peers = {"np.cov": lambda full=full: np.cov(full.T, ddof=full.shape[1] + 2)}
        job = f"Covariance, {rows:,} x {columns}"
        yield race(job, lambda frame=frame: cj.mvnormal(frame).covariance(), peers, None, 1e-9, 3)


def job_imputer():
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    from conjugant.sklearn import NormalImputer

    for rows, holed in ((2000, 10), (100_000, 5)):
        frame, _ = table(rows, 10, holed, 0.15)
        # Its chained regressions settle on other values, so only the columns' means are compared.
        ours, peer = (
            lambda imputer=imputer, frame=frame: imputer(random_state=0).fit_transform(frame).mean(axis=0)
            for imputer in (NormalImputer, IterativeImputer)
        )
        yield race(f"NormalImputer, {rows:,} x 10", ours, {"IterativeImputer": peer}, 2, 0.01, 3)


def job_about_rows():
    """No peer gives intervals for holes, so the fit, which reads the rows once, stands in."""
    frame, _ = table(1_000_000, 10, 5, 0.2)
    fit = cj.mvnormal(frame, rng=0)
    calls = {"predict": lambda: fit.predict(frame), "fit": lambda: cj.mvnormal(frame, rng=0)}
    seconds, _ = median_seconds(calls, 3)
    yield Result("Predict 1,000,000 holes", seconds["predict"], "our fit to the rows", seconds["fit"], None)


def job_distributions():
    _, points = table(1_000_000, 10, 0, 0)
    mean, cov, rng = points.mean(axis=0), np.cov(points.T), np.random.default_rng(0)
    ours, theirs = cj.distributions.MultivariateNormal(mean, cov), stats.multivariate_normal(mean, cov)
    peers = {"scipy.stats": lambda: theirs.logpdf(points)}
    yield race("Normal logpdf, 1,000,000 x 10", lambda: ours.logpdf(points), peers, 2, 1e-9, 3)
    peers = {"scipy.stats": lambda: theirs.rvs(10**6, rng)[:1000].mean()}
    yield race("Normal draws, 1,000,000 x 10", lambda: ours.rvs(10**6, rng)[:1000].mean(), peers, 2, 0.05, 3)
