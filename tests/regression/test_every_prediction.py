"""Plain, grouped, imputed and averaged predictions treat rows, notes and weights alike."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant.priors import Shrinkage

pytestmark = pytest.mark.filterwarnings("ignore:No prediction for")


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, z, f = rng.normal(size=rows), rng.normal(size=rows), np.resize(list("abcde"), rows)
    return pd.DataFrame(
        {"x": x, "z": z, "f": f, "g": np.resize(list("pqr"), rows), "y": x + rng.normal(size=rows)}
    )


DATA = table(150)


def imputations():
    holed = DATA.assign(y=DATA["y"].mask(DATA.index % 9 == 0))
    return cj.impute(holed, m=3, rng=0)


FITS = {
    "plain": lambda: cj.regress("y ~ 0 + f + x:f", DATA),
    "mixture": lambda: cj.regress("y ~ x + f", DATA, prior=Shrinkage()),
    "separate": lambda: cj.regress("y ~ x + f", DATA, by="g"),
    "pooled": lambda: cj.regress("y ~ x + f", DATA, by="g", pool=True, draws=250, rng=0),
    "imputed": lambda: cj.regress("y ~ x + f", imputations(), prior=Shrinkage()),
    "averaged": lambda: cj.select("y ~ x + z + f", DATA),
}


@pytest.fixture(scope="module", params=FITS)
def fit(request):
    with warnings.catch_warnings(action="ignore", category=cj.ConjugantWarning):
        return FITS[request.param]()


@pytest.mark.parametrize("rows", [0, 3])
def test_no_complete_rows_give_as_many_blank_ones(fit, rows):
    new = table(rows).assign(x=np.nan)
    predicted = fit.predict(new)
    assert list(predicted["note"]) == ["missing input"] * rows
    assert predicted.drop(columns="note").isna().all(axis=None)
    np.testing.assert_array_equal(fit.predictive(new).mean(), np.full(rows, np.nan))


def test_a_row_does_not_depend_on_its_batch_or_its_neighbours(fit):
    new = table(7, seed=1).assign(w=np.arange(1.0, 8))
    new.loc[1, "x"], new.loc[4, "f"] = np.nan, "other"
    whole = fit.predict(new, weights="w")
    assert list(whole["note"]) == ["", "missing input", "", "", "unseen level", "", ""]
    parts = [new[:1], new[1:2], new[2:]]
    apart = pd.concat([fit.predict(part, weights=part["w"]) for part in parts])
    pd.testing.assert_frame_equal(whole, apart, rtol=1e-5)
    np.testing.assert_allclose(fit.predict(parts, weights=new["w"].to_numpy())["sd"], whole["sd"], rtol=1e-5)
    np.testing.assert_allclose(fit.predictive(parts, weights="w").std(), whole["sd"], rtol=1e-5)


def test_weights_that_are_not_the_rows_own_are_refused(fit):
    new, weights = table(4), pd.Series([1.0, 2, 3, 4])
    for call in (fit.predict, fit.predictive):
        with pytest.raises(cj.DataError, match="another order"):
            call(new, weights=weights[::-1])
        for wrong in (np.ones(3), np.ones(5)):
            with pytest.raises(cj.DataError, match="one for each row"):
                call(new, weights=wrong)


def test_a_target_must_be_one_of_the_two_words():
    fit = cj.regress("y ~ x", DATA)
    for call in (fit.predict, fit.online().predict):
        with pytest.raises(cj.InputError, match="target must be"):
            call({"x": 1.0}, target=np.ones(3))


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_imputations_refuse_what_is_for_one_regression():
    fit = cj.regress("y ~ x", imputations())
    for name, argument in {"loo": DATA, "check": DATA, "forget": 0.5, "online": None}.items():
        with pytest.raises(cj.UndefinedError, match="for one regression"):
            getattr(fit, name)(argument)


@pytest.mark.parametrize("target", ["mean", "observation"])
def test_each_rows_draws_follow_its_own_distribution(fit, target):
    new = table(4, seed=2)
    new.loc[1, "x"] = np.nan
    predictive = fit.predictive([new[:2], new[2:]], target=target, weights=[1.0, 1, 4, 0.5])
    draws = predictive.rvs(20_000, rng=0)
    assert np.isnan(draws[:, 1]).all()
    chances = np.array([0.1, 0.5, 0.9])
    below = (draws[:, None] < predictive.ppf(chances[:, None])).mean(axis=0)
    np.testing.assert_allclose(below[:, [0, 2, 3]], np.tile(chances, (3, 1)).T, atol=0.025)
    assert [predictive.rvs(size, rng=0).shape for size in (None, 0, (2, 3))] == [(4,), (0, 4), (2, 3, 4)]


def test_rows_share_each_draw_of_the_coefficients(fit):
    # The mean is linear in x, so the rows' average is the prediction at their average.
    new = pd.DataFrame({"x": np.linspace(0, 2, 200), "z": 0.0, "f": "b", "g": "q"})
    centre = new[:1].assign(x=1.0)
    mean_sd, row_sd = (fit.predictive(centre, target=each).std()[0] for each in ("mean", "observation"))
    average = fit.predictive(new).rvs(5000, rng=0).mean(axis=1)
    assert average.std() == pytest.approx(np.sqrt(mean_sd**2 + (row_sd**2 - mean_sd**2) / 200), rel=0.08)


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_the_rows_of_one_new_group_share_its_coefficients():
    shifted = DATA.assign(g=DATA.index % 15, y=DATA["y"] + DATA.index % 15)
    fit = cj.regress("y ~ x", shifted, by="g", pool=True, draws=200, rng=0)
    predictive = fit.predictive(
        [{"x": [0.0, 0], "g": [20, 21]}, {"x": [0.0, 0], "g": [3, 20]}], target="mean"
    )
    draws = predictive.rvs(20_000, rng=0)
    np.testing.assert_array_equal(draws[:, 0], draws[:, 3])
    assert np.corrcoef(draws[:, 0], draws[:, 1])[0, 1] < 0.2
    np.testing.assert_allclose(draws.std(axis=0), predictive.std(), rtol=0.06)


@pytest.mark.filterwarnings("ignore:Not identified")
def test_draws_outlive_their_matrix_and_need_no_coefficient_to_be_identified():
    matrix = DATA[["x", "z", "x"]].to_numpy(copy=True)
    predictive = cj.regress_arrays(matrix, DATA["y"]).predictive(matrix[:3], target="mean")
    matrix[:] = 0
    draws = pickle.loads(pickle.dumps(predictive)).rvs(5000, rng=0)
    np.testing.assert_allclose(draws.mean(axis=0), predictive.location, atol=0.02)
    np.testing.assert_allclose(draws.std(axis=0), predictive.std(), rtol=0.05)


def test_draws_for_a_large_matrix_outlast_a_change_to_it():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(30_000, 10))
    predictive = cj.regress_arrays(matrix, matrix[:, 0] + rng.normal(size=30_000)).predictive(matrix)
    assert np.std(predictive.rvs(rng=0) - matrix[:, 0]) == pytest.approx(1, abs=0.03)
    before = predictive.rvs(rng=0)
    matrix[7] = 0
    np.testing.assert_array_equal(predictive.rvs(rng=0), before)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize(("terms", "options"), [("", {}), ("+ (1 | g)", {}), ("", {"cluster": "g"})])
def test_a_count_with_no_exposure_is_zero(family, terms, options):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200), "t": rng.gamma(3, 1, 200), "g": np.arange(200) % 20})
    rows["n"] = rng.poisson(rows.t * np.exp(0.3 * rows.x))
    fit = cj.regress(f"n ~ x + offset(log(t)) {terms}", rows, family=family, rng=0, **options)
    new = pd.DataFrame({"x": 0.5, "t": [2.0, 0.0], "g": 3})
    for asked in ({}, {"target": "mean"}, {"population": True}, {"target": "mean", "population": True}):
        predicted = fit.predict(new, **asked)
        assert predicted.iloc[1].tolist() == [0, 0, 0, 0, ""]
        pd.testing.assert_frame_equal(predicted[:1], fit.predict(new[:1], **asked))
    assert fit.predictive(new).pmf(0)[1] == pytest.approx(1)
    assert not fit.predictive(new).rvs(50, rng=0)[:, 1].any()
    with pytest.raises(cj.errors.DataError, match="undefined at row 1"):
        fit.predict(new.assign(t=[-1.0, 0.0]))
