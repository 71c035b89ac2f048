import _thread
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import conjugant as cj
from conjugant.mcmc import diagnose
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.normal.posteriors.gibbs.problem import GibbsProblem, GibbsState
from conjugant.normal.posteriors.gibbs.sampler import NormalChain
from conjugant.normal.posteriors.gibbs.start import expectation_maximisation
from conjugant.normal.statistics import Patterns
from conjugant.priors import (
    KnownCovariance,
    KnownMean,
    NormalInverseWishart,
    Reference,
    SemiconjugateNormal,
    Shrinkage,
)
from conjugant.priors.normal import beliefs_of

MEAN = np.array([0.5, 0.0, 3.0])
SCALE = np.array([[2.0, 0.9, -0.3], [0.9, 1.0, 0.2], [-0.3, 0.2, 3.0]])
OTHER = np.diag([1.0, 4.0, 0.5]) + 0.2
# Patterns with more rows than columns, with one row over (a singular Wishart), and with a single row.
MASK = np.repeat([[0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 1, 0], [1, 1, 1]], [1, 5, 3, 1, 1], axis=0).astype(
    bool
)


def prior_draws(prior, count, rng):
    """Means, covariances and ridges from a prior, by SciPy. Shrinkage's flat mean is held at zero."""
    ridges = np.zeros((count, 3))
    if isinstance(prior, Shrinkage):
        ridges = 2 * rng.chisquare(1, (count, 3))
        roots = np.sqrt(ridges)
        cov = stats.invwishart(4, np.eye(3)).rvs(count, random_state=rng) * roots[:, None] * roots[..., None]
        return np.zeros((count, 3)), cov, ridges
    if isinstance(prior, KnownCovariance):
        cov = np.tile(prior.cov, (count, 1, 1))
    else:
        cov = stats.invwishart(prior.df, prior.scale).rvs(count, random_state=rng)
    if isinstance(prior, KnownMean):
        return np.tile(prior.mean, (count, 1)), cov, ridges
    spread = cov / prior.weight if isinstance(prior, NormalInverseWishart) else prior.mean_cov
    return prior.mean + (np.linalg.cholesky(spread) @ rng.normal(size=(count, 3, 1)))[..., 0], cov, ridges


PRIORS = [
    NormalInverseWishart(MEAN, 2.0, 6, SCALE),
    SemiconjugateNormal(MEAN, OTHER, 6, SCALE),
    KnownCovariance(MEAN, OTHER, SCALE),
    KnownMean(MEAN, 6, SCALE),
    Shrinkage(),
]


@pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)
def test_geweke(prior):
    """Parameters from the prior, rows from them, then sweeps: a right sampler keeps the joint distribution.

    Restarting from the prior each time makes the draws independent. The test functions include the rows,
    which catches a sampler that keeps the prior but ignores them.
    """
    rng, count, beliefs = np.random.default_rng(0), 2500, beliefs_of(prior, "abc")
    before, after = [], []
    for number, (mean, cov, ridge) in enumerate(zip(*prior_draws(prior, count, rng), strict=True)):
        factor = np.linalg.cholesky(cov).T
        rows = np.where(MASK, np.nan, mean + rng.normal(size=MASK.shape) @ factor)
        problem = GibbsProblem.of(beliefs, Patterns.of(rows.T))
        centre, unit = problem.centre, problem.unit
        if beliefs.learns_ridge:
            # A prior scaled by the rows has no joint distribution with them, so here the units are fixed.
            scaling = np.append(unit, 1.0)
            holes = problem.holes._replace(
                rows=problem.holes.rows * scaling, fixed=problem.holes.fixed * np.outer(scaling, scaling)
            )
            problem = GibbsProblem(holes, problem.counts, problem.count, beliefs, centre, unit := np.ones(3))
        state = GibbsState.at((mean - centre) / unit, factor / unit, 0.0)._replace(ridge=ridge.copy())
        drawn = NormalDraws(
            **NormalChain(problem, state, np.random.Generator(np.random.SFC64(number))).advance(1, 8)
        )
        before.append((rows, mean, factor, ridge))
        after.append((rows, centre + unit * drawn.mean[0], drawn.factor[0] * unit, state.ridge))

    def functions_of(states):
        rows, locations, roots, ridges = map(np.array, zip(*states, strict=True))
        matrices = roots.mT @ roots
        sds = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        scores = (rows - locations[:, None]) / sds[:, None]
        correlations = (matrices / sds[:, None] / sds[..., None])[:, *np.triu_indices(3, 1)]
        first = np.log(ridges) if beliefs.learns_ridge else locations
        return np.hstack([first, np.log(sds), correlations, np.nanmean(scores, 1), np.nanmean(scores**2, 1)])

    before, after = functions_of(before), functions_of(after)
    for power in (1, 2):
        change = (after - before.mean(axis=0)) ** power - (before - before.mean(axis=0)) ** power
        assert (np.abs(change.mean(axis=0)) <= 3.7 * change.std(axis=0) / np.sqrt(count) + 1e-9).all()
    assert np.abs(after - before).mean() > 0.1


def row_by_row(values, prior, sweeps, rng):
    """Hoff's sampler for the semi-conjugate prior, as chapter 7 writes it."""
    missing = np.isnan(values)
    filled, cov, count = np.where(missing, np.nanmean(values, axis=0), values), prior.scale, len(values)
    known, means, factors = np.linalg.inv(prior.mean_cov), [], []
    for _ in range(sweeps):
        precision = np.linalg.inv(cov)
        spread = np.linalg.inv(known + count * precision)
        mean = spread @ (known @ prior.mean + precision @ filled.sum(axis=0)) + np.linalg.cholesky(
            spread
        ) @ rng.normal(size=3)
        root = np.linalg.cholesky(np.linalg.inv(prior.scale + (filled - mean).T @ (filled - mean)))
        normals = rng.normal(size=(int(prior.df) + count, 3)) @ root.T
        cov = np.linalg.inv(normals.T @ normals)
        for row, gone in zip(filled, missing, strict=True):
            if gone.any():
                slopes = np.linalg.solve(cov[~gone][:, ~gone], cov[~gone][:, gone]).T
                noise = np.linalg.cholesky(cov[gone][:, gone] - slopes @ cov[~gone][:, gone]) @ rng.normal(
                    size=gone.sum()
                )
                row[gone] = mean[gone] + slopes @ (row - mean)[~gone] + noise
        means.append(mean)
        factors.append(np.linalg.cholesky(cov).T)
    return NormalDraws(np.array(means)[None, 100:], np.array(factors)[None, 100:])


def test_patterns_agree_with_a_row_by_row_sampler(simulate):
    data = simulate(16, 3)
    data.iloc[:11] = data.iloc[:11].mask(MASK)
    plain = row_by_row(data.to_numpy(), PRIORS[1], 5000, np.random.default_rng(0)).quantities()
    ours = cj.mvnormal(data, prior=PRIORS[1], draws=20_000, rng=0).posterior.quantities
    centre = ours.mean(axis=(1, 2), keepdims=True)
    for power in (1, 2):
        first, second = (plain - centre) ** power, (ours - centre) ** power
        error = np.hypot(diagnose(first).mcse, diagnose(second).mcse)
        assert (np.abs(first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))) < 4 * error).all()


def monotone_posterior(values, count, rng):
    """Exact draws of the last column's mean and sd under the reference prior, where only it has holes."""
    width, seen = values.shape[1], ~np.isnan(values[:, -1])
    first = values[:, :-1]
    # The prior costs the complete block one more degree of freedom, and gives the regression p - 1.
    cov = stats.invwishart(len(first) - 2, np.cov(first.T) * (len(first) - 1)).rvs(count, random_state=rng)
    mean = (
        first.mean(axis=0)
        + (np.linalg.cholesky(cov / len(first)) @ rng.normal(size=(count, width - 1, 1)))[..., 0]
    )
    design = np.column_stack([np.ones(seen.sum()), first[seen]])
    best, (squares,), *_ = np.linalg.lstsq(design, values[seen, -1])
    noise = squares / rng.chisquare(seen.sum() - 1, count)
    slopes = best + np.sqrt(noise)[:, None] * rng.multivariate_normal(
        np.zeros(width), np.linalg.inv(design.T @ design), count
    )
    variance = noise + np.einsum("ni,nij,nj->n", slopes[:, 1:], cov, slopes[:, 1:])
    return slopes[:, 0] + (slopes[:, 1:] * mean).sum(axis=1), np.sqrt(variance)


def assert_monotone(data):
    fit, last = cj.mvnormal(data, prior=Reference(), draws=25_000, rng=0), data.columns[-1]
    exact = monotone_posterior(data.to_numpy(float), 100_000, np.random.default_rng(0))
    for text, draws in zip((last, f"sd({last})"), exact, strict=True):
        shares = [0.025, 0.25, 0.5, 0.75, 0.975]
        assert_allclose(fit.estimate(text).cdf(np.quantile(draws, shares)), shares, atol=0.008)


def test_the_reference_sampler_is_exact_for_monotone_holes(simulate):
    data = simulate(25, 3)
    assert_monotone(data.assign(c=data["c"].where(data["b"] < 2)))


def test_cholesterol(reference):
    data = pd.read_csv(reference / "schafer_cholesterol.csv")
    assert_monotone(data)
    problem = GibbsProblem.of(beliefs_of(Reference(), data.columns), Patterns.of(data.to_numpy(float).T))
    mean, _ = expectation_maximisation(problem, ridge=0, tolerance=1e-10)
    assert_allclose(problem.centre + problem.unit * mean, [253.9286, 230.6429, 222.2371], atol=1e-4)


def test_reading_scores(reference):
    matrix = [[625, 312.5], [312.5, 625]]
    prior = SemiconjugateNormal([50, 50], matrix, 4, matrix)
    fit = cj.mvnormal(reference / "hoff_reading.csv", prior=prior, draws=50_000, rng=0)
    for target, expected in (("mean", 0.99289), ("observation", 0.70589)):
        found = fit.prob("posttest > pretest", target=target, rng=0)
        assert found == pytest.approx(expected, abs=4 * found.mcse)
        assert found.mcse < 0.0012
    assert_allclose(
        fit.estimate("posttest - pretest").ppf([0.025, 0.5, 0.975]), [1.449, 6.611, 11.748], atol=0.06
    )


def test_pima(reference):
    mean = np.array([120, 64, 26, 26])
    matrix = np.outer(mean / 2, mean / 2) * (0.1 + 0.9 * np.eye(4))
    data = pd.read_csv(reference / "hoff_pima_missing.csv")
    fit = cj.mvnormal(data, prior=SemiconjugateNormal(mean, matrix, 6, matrix), draws=10_000, rng=0)
    assert_allclose(fit.summary()["mean"], [123.49, 71.05, 29.35, 32.17], atol=0.06)
    assert_allclose(fit.correlations()["mean"], [0.225, 0.248, 0.191, 0.247, 0.235, 0.652], atol=0.003)
    cells, truth = fit.predict(data), pd.read_csv(reference / "hoff_pima_full.csv").stack()
    assert 0.88 < truth.loc[cells.index].between(cells["lower"], cells["upper"]).mean() <= 1


def test_a_seed_gives_one_result_on_any_number_of_cores(simulate, monkeypatch):
    data, found = simulate(80, 4, 0.15), []
    for cores in (1, 2, 7):
        monkeypatch.setattr("conjugant.support.parallel.core_count", lambda cores=cores: cores)
        found.append(cj.mvnormal(data, rng=5).posterior.draws.factor)
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])
    assert not np.array_equal(found[0][0], found[0][1])
    assert not np.array_equal(found[0], cj.mvnormal(data, rng=6).posterior.draws.factor)
    first, second = (cj.mvnormal(data, rng=np.random.default_rng(1)).summary() for _ in range(2))
    pd.testing.assert_frame_equal(first, second, check_exact=True)


def test_slow_chains_run_on_unless_draws_is_set(simulate):
    data = simulate(3000, 2)
    data.loc[60:, "b"] = np.nan
    fit = cj.mvnormal(data, rng=0)
    assert fit.posterior.converged
    assert fit.posterior.spacing > 1
    assert fit.diagnostics()["ess"].min() >= 400
    assert fit.diagnostics()["rhat"].max() <= 1.01
    with pytest.warns(cj.ConjugantWarning, match="has not converged"):
        short = cj.mvnormal(data, draws=200, chains=1, rng=0)
    assert short.posterior.draws.mean.shape == (1, 200, 2)
    assert "Converged: NO" in repr(short)
    with pytest.warns(cj.ConjugantWarning, match="has not converged"):
        fit.resampled(draws=50).predict(data.iloc[-1:])


def test_the_monte_carlo_error_is_the_spread_between_seeds(simulate):
    fit = cj.mvnormal(simulate(40, 2, 0.3), draws=1000, rng=0)
    fits = [fit.resampled(rng=seed) for seed in range(60)]
    tables = np.array([each.summary()[["mean", "mcse"]] for each in fits])
    assert_allclose(tables[..., 0].std(axis=0), tables[..., 1].mean(axis=0), rtol=0.25)
    for target in ("mean", "observation"):
        answers = [each.prob("b > a + 1", target=target, rng=seed) for seed, each in enumerate(fits)]
        assert np.std(answers) == pytest.approx(np.mean([each.mcse for each in answers]), rel=0.25)


@pytest.mark.parametrize("far", [12.0, 40.0])
def test_prior_and_data_in_conflict_find_the_higher_mode(far):
    values = np.random.default_rng(0).normal(size=60)
    fit = cj.mvnormal({"a": values}, prior=SemiconjugateNormal(far, 0.8, 1, 1.0), rng=0)
    grid = np.linspace(-5, far + 8, 20_001)
    log_density = -((grid - far) ** 2) / 1.6 - 61 / 2 * np.log(
        1 + ((values - grid[:, None]) ** 2).sum(axis=1)
    )
    expected = np.average(grid, weights=np.exp(log_density - log_density.max()))
    assert fit.summary()["mean"].item() == pytest.approx(expected, abs=0.05)


def test_the_work_of_a_sweep_is_free_of_the_row_count(simulate):
    shapes = []
    for rows in (2000, 20_000):
        problem = GibbsProblem.of(
            beliefs_of(Reference(), "abc"), Patterns.of(simulate(rows, 3, 0.3).to_numpy().T)
        )
        shapes.append((problem.holes.rows.shape, problem.normal_count, len(problem.dfs)))
    assert shapes[0] == shapes[1]


def test_ctrl_c_stops_the_sampler_promptly(interruptible, simulate):
    data = simulate(20_000, 12, 0.2)
    cj.mvnormal(data.iloc[:200, :2], rng=0)
    threading.Timer(0.3, _thread.interrupt_main).start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        cj.mvnormal(data, draws=100_000)
    assert time.perf_counter() - start < 3


def test_a_closed_form_never_loads_numba():
    code = """
import sys, numpy as np, conjugant as cj
assert not {"pandas", "scipy.stats", "matplotlib"} & set(sys.modules)
values = np.random.default_rng(0).normal(size=(800_000, 3))
fit = cj.mvnormal(values)
repr(fit), fit.impute({"x0": [None], "x1": [1], "x2": [2]}), fit.axes()
assert "numba" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 0},
        {"draws": 2.5},
        {"chains": 0},
        {"chains": 10**6},
        {"rng": -1},
        {"rng": "x"},
        {"draws": 10**9},
    ],
)
def test_bad_sampler_options_are_refused(options, simulate):
    with pytest.raises(cj.InputError):
        cj.mvnormal(simulate(20, 3), **options)


def test_a_sampler_takes_every_kind_of_rng(simulate):
    rows = simulate(30, 2, 0.1)
    first, second = (cj.mvnormal(rows, rng=np.random.SeedSequence(5)).summary() for _ in range(2))
    assert first.equals(second)
    with pytest.raises(cj.InputError, match="rng"):
        cj.mvnormal(rows, rng="five")
