"""With far more columns than rows, no matrix of columns by columns is made, and the answers are the same."""

import tracemalloc

import numpy as np
import pytest
from scipy import stats

import conjugant as cj
from conjugant.errors import unwarned
from conjugant.priors import Gaussian, NormalGamma, Reference, Shrinkage


def wide(rows=12, width=90, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows + 5, width)) * rng.lognormal(size=width) + rng.normal(size=width)
    response = matrix[:, :3].sum(axis=1) + rng.normal(size=rows + 5)
    return matrix[:rows], response[:rows], matrix[rows:]


def test_a_normal_prior_gives_the_textbook_posterior():
    matrix, response, new = wide()
    means, variances = np.linspace(-1, 1, 91), np.linspace(0.1, 3, 91)
    fit = cj.regress_arrays(matrix, response, prior=Gaussian(means, variances, 0.7))
    design, rows = (np.column_stack([np.ones(len(part)), part]) for part in (matrix, new))
    cov = np.linalg.inv(np.diag(1 / variances) + design.T @ design / 0.49)
    mean = cov @ (means / variances + design.T @ response / 0.49)
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]].T, [mean, np.sqrt(np.diag(cov))], atol=1e-9)
    np.testing.assert_allclose(fit.posterior.cov, cov, atol=1e-9)
    sds = np.sqrt(0.49 + np.diag(rows @ cov @ rows.T))
    np.testing.assert_allclose(fit.predict(new)[["mean", "sd"]].T, [rows @ mean, sds], atol=1e-8)
    marginal = stats.multivariate_normal(design @ means, 0.49 * np.eye(12) + design * variances @ design.T)
    assert fit.log_evidence == pytest.approx(marginal.logpdf(response), abs=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("prior", [Shrinkage(), NormalGamma(0, 2, 3, 2)], ids=repr)
def test_the_thin_root_answers_as_the_whole_one(prior, intercept, monkeypatch):
    matrix, response, new = wide()
    thin = cj.regress_arrays(matrix, response, prior=prior, intercept=intercept)
    monkeypatch.setattr("conjugant.linalg.least_squares._SKETCH_WIDTH", 1000)
    whole = cj.regress_arrays(matrix, response, prior=prior, intercept=intercept)
    assert thin.posterior.remainder is not None
    assert whole.posterior.remainder is None
    for answer in (
        lambda fit: fit.summary(),
        lambda fit: fit.posterior.cov,
        lambda fit: fit.predict(np.vstack([new, matrix])).iloc[:, :4],
        lambda fit: fit.loo(matrix, response)[["mean", "log_density"]],
        lambda fit: fit.estimate("x0 - 2 * x5").interval(),
    ):
        np.testing.assert_allclose(answer(thin), answer(whole), rtol=1e-6, atol=1e-8)
    sds = np.sqrt(np.diag(cov := whole.posterior.cov))
    drawn = thin.sample(20_000, rng=0).iloc[:, :-1].cov()
    np.testing.assert_allclose(drawn / np.outer(sds, sds), cov / np.outer(sds, sds), atol=0.07)
    predictive = thin.predictive(np.vstack([new, matrix]), target="mean")
    np.testing.assert_allclose(predictive.rvs(20_000, rng=0).std(axis=0), predictive.std(), rtol=0.06)
    assert thin.estimate("min(x0, 1e9) - x1", rng=0).std() == pytest.approx(
        whole.estimate("x0 - x1").std(), rel=0.03
    )


def test_the_default_prior_predicts_just_what_the_rows_span():
    matrix, response, new = wide()
    with unwarned():
        fit = cj.regress_arrays(matrix, response)
        table = fit.predict(np.vstack([matrix[:2], matrix[:4].mean(axis=0), new[:2]]))
    np.testing.assert_allclose(table["mean"][:3], [*response[:2], response[:4].mean()], atol=1e-9)
    assert list(table["note"][3:]) == ["not identified"] * 2
    assert fit.summary()["mean"].isna().all()


@pytest.mark.parametrize("prior", [Reference(), Shrinkage(), NormalGamma(0, 2, 3, 2)], ids=repr)
def test_memory_grows_with_rows_times_columns(prior):
    matrix, response, new = wide(20, 4000)
    tracemalloc.start()
    with unwarned():
        fit = cj.regress_arrays(matrix, response, prior=prior)
        fit.summary(), fit.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2 * 8 / 2
