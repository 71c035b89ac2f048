"""No answer depends on which level of a factor sorts first."""

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant.priors import Shrinkage, ZellnerSiow

pytestmark = pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")


def spellings():
    """One table, with a rare level that sorts first and then last."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"k": rng.choice(list("abcd"), 70, p=[0.1, 0.3, 0.3, 0.3]), "h": rng.choice(["a", "m"], 70)}
    )
    data["x"], data["z"] = rng.normal(2, 1, (2, 70))
    data["y"] = (data["k"] == "a") + data["x"] * (1 + (data["h"] == "m") / 3) + rng.normal(size=70)
    return data, data.replace("a", "z")


@pytest.mark.parametrize("prior", [Shrinkage(), ZellnerSiow()], ids=repr)
@pytest.mark.parametrize(
    "terms",
    ["k", "x * k", "k * h", "0 + k + h", "h:x:k + x", "k / h", "spline(x, 3) * h", "k:h", "0 + x + x:k"],
)
def test_predictions(terms, prior):
    first, second = (cj.regress(f"y ~ {terms}", data, prior=prior).predict(data) for data in spellings())
    pd.testing.assert_frame_equal(first, second, rtol=1e-5)


def test_shrinkage_on_a_factor_is_that_on_a_column_for_every_level():
    data, _ = spellings()
    # Both priors put half-Cauchy(1) on the root of the standardised columns' total variance.
    dummies = pd.get_dummies(data["k"]).astype(float)
    expected = cj.regress_arrays(dummies, data["y"], prior=Shrinkage()).predict(dummies)
    pd.testing.assert_frame_equal(
        cj.regress("y ~ k", data, prior=Shrinkage()).predict(data), expected, rtol=1e-5
    )


def test_shrinkage_with_levels_that_no_row_has():
    data, _ = spellings()
    for rows in (data, data[data["k"] == "b"]):
        fit = cj.regress("y ~ x + C(k, levels=['a', 'b', 'c', 'd', 'e'])", rows, prior=Shrinkage())
        assert np.isfinite(fit.predict(rows)["sd"]).all()
        assert np.isnan(fit.summary()["mean"].iloc[-1])


@pytest.mark.parametrize("prior", [None, Shrinkage()], ids=repr)
def test_compare(prior):
    formulas = ["x", "x + k", "x * h", "x * h + k", "x + k * h", "0 + k + x:h"]
    first, second = (
        cj.compare([cj.regress(f"y ~ {terms}", data, prior=prior) for terms in formulas])["log_bayes_factor"]
        for data in spellings()
    )
    np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("terms", ["x * k + h + z", "k * h + x:h", "k / h + x"])
def test_select(terms):
    first, second = (cj.select(f"y ~ {terms}", data).inclusion for data in spellings())
    pd.testing.assert_series_equal(first, second, rtol=1e-6)
