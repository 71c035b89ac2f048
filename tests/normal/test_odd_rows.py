import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjugant as cj
from conjugant.priors import KnownCovariance, KnownMean, NormalInverseWishart, Reference

SCORES = ["distance", "tail_probability"]


def refitted(data, row, **options):
    return cj.mvnormal(data.drop(index=row), **options).mahalanobis(data.loc[[row]], fitted=False).iloc[0]


@pytest.mark.parametrize(
    "prior", [Reference(), NormalInverseWishart(0, 2, 6, 1), KnownMean(1, 6, 1), KnownCovariance(0, 9, 4)]
)
def test_a_fitted_row_is_scored_as_by_a_fit_without_it(prior, simulate):
    data = simulate(15, 3)
    data.loc[2, "b"] = 30
    fit = cj.mvnormal(data, prior=prior)
    expected = pd.DataFrame([refitted(data, row, prior=prior) for row in data.index])[SCORES]
    assert_allclose(fit.mahalanobis(data)[SCORES], expected, rtol=1e-7)
    assert_allclose(fit.mahalanobis(data[::-1])[SCORES], expected[::-1], rtol=1e-7)
    assert_allclose(fit.mahalanobis(data[:4], fitted=True)[SCORES], expected[:4], rtol=1e-7)


@pytest.mark.filterwarnings("ignore:The sampler has not converged")
@pytest.mark.parametrize(("columns", "missing"), [(20, 0.0), (6, 0.1)])
def test_a_gross_outlier_cannot_hide_in_a_sampled_fit(columns, missing, simulate, tmp_path):
    data = simulate(30, columns, missing)
    data.iloc[0, 0] = 1000
    cj.mvnormal(data, draws=300, rng=0).save(tmp_path / "fit.cj")
    fit, expected = cj.load(tmp_path / "fit.cj"), refitted(data, 0, draws=300, rng=0)
    for rows in (data, data[:1], pd.concat([data, simulate(5, columns, seed=1)])):
        scores = fit.mahalanobis(rows).iloc[0]
        assert scores["tail_probability"] < 1e-20
        assert scores["distance"] == pytest.approx(expected["distance"], rel=0.15)


def test_new_rows_as_many_as_the_fitted_ones_are_scored_as_new(simulate):
    fit, new = cj.mvnormal(simulate(25, 2)), simulate(25, 2, seed=1)
    pd.testing.assert_frame_equal(fit.mahalanobis(new), fit.mahalanobis(new, fitted=False))


def test_the_command_scores_rows_without_themselves(cli, simulate):
    data = simulate(25, 2)
    data.loc[3, "a"] = 8
    data.to_csv("rows.csv", index=False)
    cli("mvnormal", "rows.csv", "--distances", "odd.csv")
    assert_allclose(pd.read_csv("odd.csv").loc[3, SCORES], refitted(data, 3)[SCORES], rtol=1e-7)


def unusual_rows(data, path):
    cj.mvnormal(data).report(path, data)
    text = " ".join(re.sub(r"<[^>]*>", " ", path.read_text()).split())
    return text[text.index("Unusual rows") - 30 :][:400]


def test_the_report_finds_outliers_that_hide_one_another(simulate, tmp_path):
    data = simulate(75, 2)
    assert "Fine" in unusual_rows(data, tmp_path / "clean.html")
    data.iloc[:14] = data.iloc[:14] / 3 + [12, -20]
    assert (cj.mvnormal(data).mahalanobis(data)["tail_probability"][:14] > 0.01).all()
    verdict = unusual_rows(data, tmp_path / "cluster.html")
    assert "Fine" not in verdict
    assert f"14 rows ({', '.join(map(str, np.arange(1, 15)))}," in verdict


def test_a_constant_stored_as_float32_is_not_left_by_the_same_number(simulate):
    with pytest.warns(cj.ConjugantWarning, match="Constant"):
        fit = cj.mvnormal(simulate(30, 1).assign(dose=np.float32(0.2)), rng=0)
    assert np.isinf(fit.mahalanobis({"a": [0, 0], "dose": [0.2, 0.21]})["distance"]).tolist() == [False, True]


def test_a_masked_number_is_missing_to_distributions_and_priors():
    masked = np.ma.masked_equal([0.0, 9999.0], 9999)
    assert np.isnan(cj.distributions.MultivariateNormal([0, 0], np.eye(2)).logpdf(masked))
    with pytest.raises(cj.PriorError, match="finite"):
        KnownMean(masked, 4, 1)


@pytest.mark.parametrize("width", [1, 2, 5, 12])
def test_the_tails_of_complete_rows_are_those_of_hotellings_statistic(width):
    rng = np.random.default_rng(width)
    rows, new = rng.normal(size=(60, width)), rng.normal(size=(3000, width)) * rng.lognormal(size=(3000, 1))
    gaps = new - rows.mean(axis=0)
    squares = (gaps @ np.linalg.inv(np.atleast_2d(np.cov(rows.T))) * gaps).sum(axis=1)
    expected = stats.f.sf(squares * 60 / 61 * (60 - width) / (59 * width), width, 60 - width)
    tails = cj.mvnormal(rows, prior=cj.priors.Reference()).mahalanobis(new)["tail_probability"]
    np.testing.assert_allclose(tails, expected, rtol=1e-9)
