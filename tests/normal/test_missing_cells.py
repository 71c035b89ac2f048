import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjugant as cj
from conjugant.priors import KnownCovariance, NormalInverseWishart, Reference

NEW = pd.DataFrame(
    {"c": [1.0, np.nan, 9.0], "a": [np.nan, 0.5, 0.0], "b": [4.0, np.nan, 1.0]}, index=["x", "y", "z"]
)


def test_a_closed_form_prediction_is_the_conditional_t(simulate):
    fit = cj.mvnormal(simulate(12, 3), prior=NormalInverseWishart(0, 1, 5, 2.0))
    found, joint = fit.predict(NEW, level=0.9), fit.posterior.predictive
    assert list(found.index) == [("x", "a"), ("y", "b"), ("y", "c")]
    density = stats.multivariate_t(joint.location, joint.scale, joint.df).pdf
    grid = np.linspace(-40, 40, 80_001)
    weights = density(np.column_stack([grid, np.full_like(grid, 4), np.ones_like(grid)]))
    mean = np.average(grid, weights=weights)
    ends = np.interp([0.05, 0.95], (weights.cumsum() - weights / 2) / weights.sum(), grid)
    assert_allclose(
        found.loc["x", "a"],
        [mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights)), *ends],
        atol=1e-5,
    )
    assert fit.predict(NEW.loc[["z"]]).empty
    with pytest.raises(cj.DataError, match="no column 'b'"):
        fit.predict(NEW.drop(columns="b"))


def test_a_sampled_prediction_is_the_spread_of_many_imputations(simulate):
    fit = cj.mvnormal(simulate(15, 3, 0.15), rng=0)
    found = fit.predict(NEW, level=0.8)
    draws = np.array(fit.impute(pd.concat([NEW] * 60), 1500, rng=0)).reshape(-1, 3, 3)
    for (row, column), cell in found.iterrows():
        values = draws[:, NEW.index.get_loc(row), NEW.columns.get_loc(column)]
        expected = [values.mean(), values.std(), *np.quantile(values, [0.1, 0.9])]
        assert_allclose(cell, expected, atol=0.05 * cell["sd"])


def test_imputations_from_a_closed_form_follow_its_prediction(simulate):
    fit = cj.mvnormal(simulate(300, 3), prior=KnownCovariance(0, 100.0, [[1, 1, 0], [1, 4, 3], [0, 3, 9]]))
    draws = np.array(fit.impute(pd.concat([NEW.loc[["y"]]] * 2000), 20, rng=0)).reshape(-1, 3)
    assert_allclose(np.cov(draws[:, [2, 0]].T), [[3, 3], [3, 9]], rtol=0.04)
    assert_allclose(draws[:, [2, 0]].mean(axis=0), fit.predict(NEW).loc["y", "mean"], atol=0.1)


@pytest.mark.parametrize(("prior", "missing"), [(Reference(), 0.0), (None, 0.15)])
def test_tail_probabilities_are_uniform_over_new_rows(prior, missing, simulate):
    fit = cj.mvnormal(simulate(20, 4, missing), prior=prior, rng=0)
    rows = fit.sample(30_000, rng=0, target="observation").mask(simulate(30_000, 4, 0.2).isna())
    found = fit.mahalanobis(rows).query("observed > 0")
    for share in (0.01, 0.1, 0.5):
        assert (found["tail_probability"] < share).mean() == pytest.approx(share, rel=0.15)
    row = rows.loc[found.query("observed == 2").index[0]].dropna()
    gap = row - fit.summary().loc[row.index, "mean"]
    assert found.loc[row.name, "distance"] ** 2 == pytest.approx(
        gap @ np.linalg.solve(fit.covariance().loc[row.index, row.index], gap)
    )


def test_a_row_can_be_odd_without_any_odd_cell(simulate):
    data = simulate(300, 2, correlation=0.98)
    data.loc[7] = [1.5, -2.0]
    found = cj.mvnormal(data).mahalanobis(data)
    assert found["distance"].idxmax() == 7
    assert 0 < found.loc[7, "tail_probability"] < 1e-15


def test_other_columns_pass_through_untouched(simulate):
    data = simulate(40, 2, 0.2).rename(columns={"a": 3, "b": " b "})
    data = data.assign(
        id=np.arange(40) + 2**60,
        name=[None, *"x" * 39],
        day=pd.date_range("2020-01-01", periods=40, tz="UTC"),
        kind=pd.Categorical(["u", "v"] * 20, ["v", "u"]),
        whole=np.arange(40, dtype=np.int16) % 7,
    ).set_axis(pd.Index([f"r{row // 2}" for row in range(40)], name="case"))
    original = data.copy()
    imputations = cj.mvnormal(data, rng=0).impute(data, 3, rng=0)
    imputations[0].iloc[0, -1] = 99
    pd.testing.assert_frame_equal(data, original)
    for frame in imputations[1:]:
        assert frame[[3, " b "]].notna().all(axis=None)
        pd.testing.assert_frame_equal(frame.mask(data.isna()), data)
    assert isinstance(imputations[1:], cj.Imputations)
    assert not imputations[1].equals(imputations[2])


def test_a_file_comes_back_with_numbers_as_numbers_and_codes_as_text(simulate, tmp_path):
    data = (
        simulate(30, 2, 0.1, seed=1)
        .round(2)
        .assign(code=[f"{row:04}" for row in range(30)], age=[20, 30, 40] * 10)
    )
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    frame = cj.mvnormal(path, columns=["a", "b"], rng=0).impute(path, 2, rng=0)[0]
    pd.testing.assert_frame_equal(frame.mask(data.isna()), data, check_dtype=False)
    assert frame["age"].dtype == np.int64


@pytest.mark.parametrize("lower", [0.0, 3.0, 12.0])
def test_bounds_truncate_one_cell_exactly_however_far_out(lower):
    fit = cj.mvnormal({"a": []}, prior=KnownCovariance(0, 1e-12, 1.0))
    draws = fit.impute({"a": [np.nan] * 3000}, 1, bounds={"a": (lower, None)}, rng=0)[0]["a"]
    assert stats.kstest(draws, stats.truncnorm(lower, np.inf).cdf).pvalue > 1e-3


@pytest.mark.parametrize("correlation", [0.95, -0.5])
def test_bounds_truncate_several_cells_jointly(correlation):
    cov = [[1, correlation], [correlation, 1]]
    fit = cj.mvnormal({"a": [], "b": []}, prior=KnownCovariance(0, 1e-12, cov))
    blank = {"a": [np.nan] * 2000, "b": [np.nan] * 2000}
    draws = fit.impute(blank, 1, bounds={"a": (3, None), "b": (1, 6)}, rng=0)[0]
    grid = np.stack(
        np.meshgrid(np.linspace(3.0025, 7.9975, 1000), np.linspace(1.0025, 5.9975, 1000)), axis=-1
    ).reshape(-1, 2)
    expected = np.average(grid, axis=0, weights=stats.multivariate_normal([0, 0], cov).pdf(grid))
    assert (np.abs(draws.mean() - expected) < 4 * draws.sem()).all()
    assert draws["a"].min() > 3


def test_bounds_leave_observed_cells_alone_and_are_checked(simulate):
    data = simulate(60, 2, 0.2)
    fit = cj.mvnormal(data, rng=0)
    frame = fit.impute(data, 1, bounds=(0, 1), rng=0)[0]
    assert frame.where(data.isna()).stack().dropna().between(0, 1).all()
    pd.testing.assert_frame_equal(frame.mask(data.isna()), data)
    for options in (
        {"bounds": {"z": (0, 1)}},
        {"bounds": {"a": (1, 0)}},
        {"bounds": {"a": 0}},
        {"m": 0},
        {"m": 10**6},
    ):
        with pytest.raises(cj.InputError):
            fit.impute(data, **options)


@pytest.mark.filterwarnings("ignore:The sampler has not converged")
def test_default_intervals_for_means_and_sds_cover_with_few_rows(simulate):
    covered = []
    for seed in range(120):
        fit = cj.mvnormal(simulate(20, 10, seed=seed), draws=800, chains=1, rng=seed)
        truths = ((fit.posterior.means(), np.arange(10)), (fit.posterior.sds(), 1 + np.arange(10) % 3))
        covered.append([np.abs(found.cdf(truth) - 0.5) < 0.475 for found, truth in truths])
    assert (np.mean(covered, axis=(0, 2)) >= 0.92).all()
