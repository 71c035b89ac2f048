"""Plain, grouped, imputed and averaged predictions treat rows, notes and weights alike."""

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
    return cj.mvnormal(holed, columns=["x", "z", "y"], rng=0, draws=500).impute(holed, m=3, rng=0)


FITS = {
    "plain": lambda: cj.regress("y ~ 0 + f + x:f", DATA),
    "mixture": lambda: cj.regress("y ~ x + f", DATA, prior=Shrinkage()),
    "separate": lambda: cj.regress("y ~ x + f", DATA, by="g"),
    "pooled": lambda: cj.regress("y ~ x + f", DATA, by="g", pool=True, draws=100, rng=0),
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
