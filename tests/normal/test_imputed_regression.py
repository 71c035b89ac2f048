import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import conjugant as cj

GROUPS = pd.DataFrame({"group": ["u", "v"], "size": [3, 4]})


@pytest.fixture
def imputations(simulate):
    data = simulate(80, 3, 0.2).assign(group=["u", "v"] * 40)
    return cj.impute(data, 6, rng=0)


def test_pooling_follows_rubin_and_barnard(imputations):
    fit = cj.regress("c ~ a + b + group", imputations)
    parts = [smf.ols("c ~ a + b + group", frame).fit() for frame in imputations]
    assert fit.rows == 80
    for name in ("Intercept", "a", "b"):
        estimates, within = (
            [each.params[name] for each in parts],
            np.mean([each.bse[name] ** 2 for each in parts]),
        )
        between = 7 / 6 * np.var(estimates, ddof=1)
        lost = between / (within + between)
        df = 1 / (lost**2 / 5 + 1 / (77 / 79 * 76 * (1 - lost)))
        expected = stats.t(df, np.mean(estimates), np.sqrt(within + between))
        fmi = 1 - (df + 1) / (df + 3) / (77 / 79) * (1 - lost)
        found = fit.summary().loc[name, ["mean", "sd", "lower", "upper", "df", "fmi"]]
        assert_allclose(
            found, [expected.mean(), expected.std(), *expected.interval(0.95), df, fmi], rtol=1e-9
        )
        assert fit.prob(f"{name} > 0.1") == pytest.approx(expected.sf(0.1))
    origin = fit.predict({"a": [0], "b": [0], "group": ["u"]}, target="mean").iloc[0, :4]
    assert_allclose(origin.astype(float), fit.summary().iloc[0, :4])
    assert fit.estimate("noise_sd", rng=0).mean() == pytest.approx(fit.noise_sd.mean(), rel=0.005)


def test_with_no_holes_pooling_changes_nothing(simulate):
    data = simulate(80, 3)
    weights = np.linspace(1, 2, 80)
    pooled = cj.regress("c ~ spline(a, 3) + b", cj.mvnormal(data).impute(data, 3), weights=weights).summary()
    assert_allclose(pooled.iloc[:, :5], cj.regress("c ~ spline(a, 3) + b", data, weights=weights).summary())
    assert (pooled["fmi"] == 0).all()
    long, formula = cj.impute(data, 3).to_frame(), "c ~ spline(a, 3) + scale(b)"
    assert_allclose(cj.regress(formula, long).summary().iloc[:, :5], cj.regress(formula, data).summary())


def test_the_weights_of_new_rows_may_be_a_column(imputations):
    fit, rows = cj.regress("c ~ a", imputations), {"a": [0, 1], "w": [1, 4]}
    pd.testing.assert_frame_equal(fit.predict(rows, weights="w"), fit.predict(rows, weights=[1, 4]))


def test_a_prior_whose_answers_are_mixtures_pools_to_nearly_the_same_intervals(simulate):
    data, prior = simulate(20, 3), cj.priors.Shrinkage()
    pooled = cj.regress("c ~ a + b", cj.Imputations([data, data]), prior=prior).summary()
    single = cj.regress("c ~ a + b", data, prior=prior).summary()
    assert_allclose(pooled[["mean", "sd"]], single[["mean", "sd"]])
    assert_allclose(pooled["upper"] - pooled["lower"], single["upper"] - single["lower"], rtol=0.03)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_the_written_file_is_pooled(imputations, suffix, tmp_path):
    imputations.save(path := tmp_path / f"completed.{suffix}")
    found = cj.regress("c ~ .", path)
    assert found.rows == 80
    assert_allclose(found.summary(), cj.regress("c ~ .", imputations).summary())
    with pytest.raises(cj.DataError, match="imputations of the same rows"):
        cj.mvnormal(path)


@pytest.mark.parametrize(
    "stack",
    [
        list,
        iter,
        pd.concat,
        lambda frames: pd.concat(frames).query("a > a.quantile(0.9)"),
        lambda frames: pd.concat(frames, ignore_index=True).iloc[7:],
        lambda frames: frames.to_frame().set_index([".imp", ".id"]),
        lambda frames: pd.concat(frames, ignore_index=True),
        lambda frames: [frames[0], frames[3]],
        lambda frames: (frame.assign(d=1.0) for frame in frames),
        lambda frames: [frame.iloc[:10] for frame in frames],
        lambda frames: [frame.merge(GROUPS) for frame in frames],
        lambda frames: (frame.join(GROUPS.set_index("group"), on="group") for frame in frames),
        lambda frames: [pl.from_pandas(frame[["a", "b", "c"]]) for frame in frames],
        lambda frames: [pd.read_csv(io.StringIO(frame.to_csv(index=False))) for frame in frames],
    ],
)
def test_completed_frames_never_count_as_more_rows(imputations, stack, simulate):
    plain = simulate(70, 3)
    for fit in (
        lambda data: cj.regress("c ~ a", data),
        cj.mvnormal,
        cj.regress("c ~ a", plain).update,
        cj.mvnormal(plain).update,
    ):
        with pytest.raises(cj.DataError, match="imputations of the same rows"):
            fit(stack(imputations))


def test_unmarked_copies_are_known_by_a_column_that_the_fit_does_not_use(simulate):
    data = simulate(80, 3)
    data.loc[5, "b"] = np.nan
    frames = [pl.from_pandas(frame) for frame in cj.mvnormal(data, rng=0).impute(data, 2, rng=0)]
    with pytest.raises(cj.DataError, match="imputations of the same rows"):
        cj.regress("c ~ a", frames)


def test_copies_saved_one_by_one_are_known(imputations, tmp_path):
    for number, frame in enumerate(imputations):
        frame.to_csv(tmp_path / f"copy{number}.csv")
    with pytest.raises(cj.DataError, match="imputations of the same rows"):
        cj.regress("c ~ a", tmp_path / "copy*.csv")


def test_snapshots_that_share_most_cells_are_more_rows_if_the_user_says_so(imputations, simulate):
    monday = imputations[0].merge(GROUPS)
    tuesday = monday.assign(a=monday["a"].mask(monday.index % 5 == 0, simulate(80, 1, seed=3)["a"]))
    assert cj.regress("c ~ a", [monday, tuesday], again=True).rows == 160
    halves = [imputations[0].merge(GROUPS)[:40], imputations[1].merge(GROUPS)[40:]]
    assert cj.regress("c ~ a", halves).rows == cj.regress("c ~ a", halves[0]).update(halves[1]).rows == 80


def test_coarse_numbers_are_never_taken_for_filled_cells(simulate):
    data = simulate(80, 2, 0.2) * 1e-3 + 1e9
    cj.mvnormal(data, rng=0).impute(data, 20, rng=0)
    assert cj.regress("a ~ b", simulate(100_000, 2, seed=1) * 1e-3 + 1e9).rows == 100_000


def test_one_completed_frame_is_an_ordinary_table(imputations):
    frame = imputations[0]
    assert cj.regress("c ~ a", [frame.iloc[:30], frame.iloc[30:].reset_index(drop=True)]).rows == 80
    with pytest.raises(cj.MergeError, match="an imputation of the same rows"):
        cj.regress("c ~ a", frame).update(imputations[2:][0])
    with pytest.raises(cj.DataError, match="two or more"):
        cj.regress("c ~ a", imputations[:1])
    with pytest.raises(cj.DataError, match="imputations of the same rows"):
        cj.mvnormal(imputations)


def test_changed_frames_can_be_wrapped_and_new_rows_added(imputations, simulate):
    doubled = cj.Imputations(frame.assign(a=2 * frame["a"]) for frame in imputations)
    fit = cj.regress("c ~ a", imputations)
    assert 2 * cj.regress("c ~ a", doubled).estimate("a").mean() == pytest.approx(fit.estimate("a").mean())
    more = simulate(30, 3, seed=1)
    batch = cj.regress("c ~ a", cj.Imputations(pd.concat([frame, more]) for frame in imputations))
    assert_allclose(fit.update(more).summary(), batch.summary())
    with pytest.raises(cj.MergeError, match="pools 6"):
        fit.update(imputations[:3])


@pytest.mark.filterwarnings("ignore:The sampler has not converged")
def test_pooled_intervals_cover_with_cells_missing_at_random(simulate):
    covariance = 0.6 ** np.abs(np.subtract.outer(range(4), range(4))) * np.outer([1, 2, 3, 1], [1, 2, 3, 1])
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    truth, covered = np.array([-slopes @ [1, 2, 3], *slopes]), []
    for seed in range(250):
        data = simulate(200, 4, seed=seed)
        chance = 0.4 * stats.norm.cdf(data[["d"]].to_numpy() - 3)
        data.iloc[:, :3] = data.iloc[:, :3].mask(np.random.default_rng([seed, 1]).random((200, 3)) < chance)
        completed = cj.mvnormal(data, draws=200, chains=1, rng=seed).impute(data, 5, rng=seed)
        table = cj.regress("a ~ b + c + d", completed).summary()
        covered.append((table["lower"] < truth) & (truth < table["upper"]))
    assert 0.93 <= np.mean(covered) <= 0.97
