import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import conjugant as cj
from conjugant.priors import NormalInverseWishart, Reference, Shrinkage
from conjugant.support import storage


@pytest.mark.parametrize(("rows", "missing"), [(100, 0), (20, 0), (200, 0.1), (40, 0.2)])
def test_no_default_depends_on_units(rows, missing, simulate):
    data, units, offsets = simulate(rows, 3, missing), np.array([1e-6, 1e6, 1e-3]), np.array([0, 0, 1e6])
    moved = data * units + offsets
    plain, scaled = cj.mvnormal(data, rng=0), cj.mvnormal(moved, rng=0)
    assert scaled.prior == plain.prior
    assert_allclose(scaled.correlation(), plain.correlation(), atol=1e-6)
    assert_allclose(scaled.summary()["sd"] / units, plain.summary()["sd"], rtol=1e-5)
    assert_allclose(scaled.mahalanobis(moved), plain.mahalanobis(data), atol=1e-5)
    assert_allclose(
        (scaled.impute(moved, 1, rng=0)[0] - offsets) / units, plain.impute(data, 1, rng=0)[0], atol=1e-4
    )


def test_the_default_prior_follows_the_complete_rows(simulate):
    data = simulate(60, 3)
    assert cj.mvnormal(data).prior == Reference()
    short = cj.mvnormal(data.iloc[:59], rng=0)
    assert short.prior == Shrinkage()
    assert "fewer than 60 complete rows" in repr(short)
    assert short.update(data.iloc[59:]).prior == Reference()
    assert cj.mvnormal(data.iloc[:59], prior=Shrinkage(), rng=0).update(data.iloc[59:]).prior == Shrinkage()
    with pytest.raises(cj.MergeError, match="different priors"):
        short.merge(cj.mvnormal(data, prior=Reference()))
    with pytest.raises(cj.MergeError, match="different columns"):
        short.merge(cj.mvnormal(data[["a", "b"]]))


def test_an_improper_reference_posterior_is_refused(simulate):
    data = simulate(50, 3)
    for table, words in [
        (data.iloc[:3], "need 4 complete rows"),
        (data.assign(c=data["a"] + data["b"] + 1e6), "c is constant or a combination"),
        (data.assign(b=7.0), "b is constant"),
    ]:
        with pytest.raises(cj.PriorError, match=f"{words}.*Shrinkage"):
            cj.mvnormal(table, prior=Reference())


@pytest.mark.parametrize(("rows", "noise"), [(150, 0), (200_000, 0), (2000, 1e-7)])
def test_a_column_may_be_the_sum_of_others(rows, noise, simulate):
    full = simulate(rows, 3)
    full["c"] = full["a"] + full["b"] + noise * full["c"]
    data = full.mask(simulate(rows, 3, 0.1, seed=1).isna())
    fit = cj.mvnormal(data, rng=0)
    assert fit.prior == Shrinkage()
    assert "combination of other columns" in repr(fit)
    filled = fit.impute(data, 2, rng=0)[1]
    assert_allclose(filled["a"] + filled["b"], filled["c"], atol=1e-3)
    assert_allclose(fit.summary()["column_sd"], full.std(), rtol=0.08)


def test_a_high_correlation_keeps_its_conditional_variance(simulate):
    data = simulate(18, 2, correlation=0.9998)
    (squares,) = np.polyfit(data["a"], data["b"], 1, full=True)[1]
    # Near a correlation of 1 this prior's conditional variance is inverse gamma, with mean RSS / (n - 8).
    expected = np.sqrt(squares / 10 * (1 + 1 / 18))
    found = cj.mvnormal(data, rng=0).predict({"a": [data["a"].mean()], "b": [None]})["sd"].item()
    assert found == pytest.approx(expected, rel=0.03)


def test_a_constant_column_is_set_aside_and_named(simulate):
    data = simulate(50, 3, 0.1)
    data.insert(1, "level", [0.1 + 0.2, np.nan, *[0.3] * 48])
    with pytest.warns(cj.ConjugantWarning, match="Constant.*level"):
        fit = cj.mvnormal(data, rng=0)
    without = cj.mvnormal(data.drop(columns="level"), rng=0)
    assert_allclose(fit.summary().drop("level")["mean"], without.summary()["mean"], atol=0.03)
    assert_allclose(fit.summary().loc["level", ["mean", "sd", "column_sd"]], [0.3, 0, 0])
    with pytest.warns(cj.ConjugantWarning, match="level"):
        assert fit.correlation()["level"].isna().all()
    assert fit.impute(data, 1, rng=0)[0].loc[1, "level"] == pytest.approx(0.3)
    assert_allclose(fit.predict(data).loc[(1, "level")], [0.3, 0, 0.3, 0.3])
    assert np.isfinite(fit.mahalanobis(data)).all(axis=None)
    assert fit.mahalanobis(data.assign(level=1.0))["tail_probability"].max() == 0
    assert not fit.sample(5).isna().any(axis=None)
    assert (len(fit.axes()), len(fit.correlations())) == (3, 3)
    assert fit.plot().shape == (3, 3)


def test_a_column_with_nothing_to_learn_from_is_refused_by_name(simulate):
    data = simulate(30, 3)
    with pytest.raises(cj.DataError, match="no observed value in b"):
        cj.mvnormal(data.assign(b=np.nan))
    with pytest.raises(cj.DataError, match="only one observed value in c"):
        cj.mvnormal(data.assign(c=data["c"].iloc[:1]))
    for rows in (0, 1):
        with pytest.raises(cj.DataError, match="usable row"):
            cj.mvnormal(data.iloc[:rows])
    with pytest.warns(cj.ConjugantWarning, match="no observed value in b"):
        fit = cj.mvnormal(data.assign(b=np.nan), prior=NormalInverseWishart(0, 5, 10, 5.0), rng=0)
    assert fit.update(data).summary().loc["b", "missing"] == 30


def test_columns_never_observed_together_are_named(simulate):
    data = simulate(40, 3)
    data.loc[:19, "a"] = data.loc[20:, "c"] = np.nan
    with pytest.warns(cj.ConjugantWarning, match="Never observed together: a and c.*not identified"):
        fit = cj.mvnormal(data, rng=0)
    assert "corr(a, c): not identified" in repr(fit)
    for ask in (fit.correlation, fit.covariance):
        with pytest.warns(cj.ConjugantWarning, match="not identified.*a and c"):
            assert np.argwhere(ask().isna()).tolist() == [[0, 2], [2, 0]]
    for ask in (
        lambda: fit.correlations().loc[("a", "c"), ["mean", "sd", "lower", "upper"]],
        lambda: fit.estimate("corr(c, a)").interval(),
        lambda: fit.estimate("sd(a + c)").mean(),
        lambda: fit.estimate("cov(a, b + c)").mean(),
        lambda: fit.prob("new(a) > new(c)"),
        lambda: fit.mahalanobis(simulate(2, 3))["distance"],
        lambda: fit.axes().to_numpy(),
    ):
        with pytest.warns(cj.ConjugantWarning, match="not identified|never saw"):
            assert np.isnan(ask()).all()
    assert 0 < fit.prob("c > a") <= 1
    assert fit.estimate("cov(a + c, b)").mean() > 0
    assert "corr(a, c)" not in fit.sample(3)
    assert np.isfinite([*fit.mahalanobis(data)["distance"], *fit.impute(data, 1)[0]["a"]]).all()
    assert len(fit.plot("correlations").get_yticks()) == 2
    with pytest.warns(cj.ConjugantWarning, match="rests on the prior that was given"):
        informed = cj.mvnormal(data, prior=NormalInverseWishart(0, 1, 500, cov_mean=np.eye(3) + 4), rng=0)
    assert informed.correlation().loc["a", "c"] == pytest.approx(0.8, abs=0.05)


def test_later_files_are_read_as_the_first_was(simulate, tmp_path):
    data = simulate(40, 2, 0.2)
    data.to_csv(first := tmp_path / "first.csv", na_rep="-999", index=False)
    data[::-1].to_csv(second := tmp_path / "second.csv", na_rep="-999", index=False)
    fit = cj.mvnormal(cj.read(first, missing_text="-999"), rng=0)
    assert len(fit.predict(second)) == data.isna().sum().sum()
    assert fit.update(second).summary()["missing"].tolist() == (2 * data.isna().sum()).tolist()


def test_a_row_with_nothing_observed_changes_nothing_and_is_imputed(simulate):
    data = simulate(70, 3)
    longer = data.reindex(range(71))
    fit = cj.mvnormal(longer)
    assert not fit.is_sampled
    assert_allclose(fit.covariance(), cj.mvnormal(data).covariance())
    assert_allclose(fit.predict(longer)["mean"], data.mean())
    assert fit.mahalanobis(longer).loc[70].tolist() == [0, 1, 0]
    assert fit.impute(longer, 1)[0].notna().all(axis=None)


@pytest.mark.filterwarnings("ignore:The sampler has not converged")
@pytest.mark.parametrize(("rows", "columns"), [(300, 10), (150, 70), (8, 12)])
def test_observed_cells_come_back_untouched(rows, columns, simulate):
    data = simulate(rows, columns, 0.1)
    for frame in cj.mvnormal(data, draws=60, chains=2, rng=0).impute(data, 2, rng=0):
        assert np.isfinite(frame).all(axis=None)
        assert_array_equal(frame.where(data.notna()), data)


def test_patterns_that_differ_only_past_the_64th_column_stay_apart(simulate):
    from conjugant.normal.statistics import Patterns

    values = simulate(6, 70).to_numpy(copy=True)
    values[:2, 65] = values[2:5, 69] = np.nan
    assert sorted(Patterns.of(values.T).counts) == [1, 2, 3]


def test_every_kind_of_table_gives_the_same_fit(simulate, tmp_path):
    data = simulate(30_000, 3, 0.1).round(3)
    expected = cj.mvnormal(data, draws=500, rng=0).summary()
    data.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", na_rep="NA")
    pieces = (data.iloc[start : start + 7000] for start in range(0, len(data), 7000))
    for table in (
        pl.from_pandas(data),
        data.astype("Float64"),
        pieces,
        cj.read(tmp_path / "rows.csv", decimal=","),
        np.asfortranarray(data),
    ):
        assert_allclose(cj.mvnormal(table, draws=500, rng=0).summary()["mean"], expected["mean"], atol=1e-9)


def test_default_columns_are_the_measurements(simulate):
    data = simulate(30, 2).assign(id=range(30), patientID=range(30), name="x", day=pd.Timestamp(0), ok=True)
    fit = cj.mvnormal(data.rename(columns={"b": "lipid"}))
    assert fit.names == ["a", "lipid"]
    assert "id, patientID, name, day, ok" in repr(fit)
    assert cj.mvnormal(data, columns=["id", "a"]).names == ["id", "a"]
    for columns, words in [
        (["aa"], "Did you mean 'a'"),
        (["a", "name"], "not a number"),
        (["day"], "dates"),
        (["a", "a"], "distinct"),
        (["a", "A"], "distinct"),
    ]:
        with pytest.raises(cj.InputError, match=words):
            cj.mvnormal(data, columns=columns)


def test_infinity_is_refused_by_row_and_column(simulate):
    data = simulate(30, 2, 0.1)
    data.loc[4, "b"] = np.inf
    with pytest.raises(cj.DataError, match="'b' is infinite at row 5"):
        cj.mvnormal(data)


def test_moments_that_do_not_exist_are_announced(simulate):
    with pytest.warns(cj.ConjugantWarning, match="infinite or NaN"):
        fit = cj.mvnormal(simulate(4, 3), prior=Reference())
    assert np.isfinite(fit.summary()[["lower", "upper"]]).all(axis=None)
    assert "median" in repr(fit)
    with pytest.warns(cj.ConjugantWarning, match="NaN"):
        fit.covariance()


def test_an_unseeded_fit_is_the_same_after_loading(simulate, tmp_path):
    data = simulate(40, 3, 0.2)
    fit = cj.mvnormal(data)
    fit.save(tmp_path / "fit.cj")
    pd.testing.assert_frame_equal(
        cj.load(tmp_path / "fit.cj").predict(data), fit.predict(data), check_exact=True
    )


def test_a_model_file_with_inconsistent_patterns_is_refused(simulate, tmp_path):
    cj.mvnormal(simulate(40, 3, 0.2), rng=0).save(path := tmp_path / "fit.cj")
    record = storage.read_record(path, lambda record, _: record)
    record["statistics"]["heights"][0] += 1
    storage.write_record(record, path)
    with pytest.raises(cj.ModelFileError):
        cj.load(path)
