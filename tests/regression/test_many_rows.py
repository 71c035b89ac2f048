"""The shortcuts for many rows give what a few rows at a time give, which take none of them."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import conjugant as cj
from conjugant.priors import HyperG, Semiconjugate, Shrinkage, ZellnerSiow
from conjugant.regression.posteriors.mixture import posterior as mixture

NUMBERS = ["mean", "sd", "lower", "upper"]


def table(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "time": 1.7e9 + 100 * rng.normal(size=rows)})
    frame["g"], frame["h"] = rng.choice(list("abcdefghijklmnopqrstuvwx"), rows), rng.choice(list("ABC"), rows)
    frame["region"] = np.where(frame["g"] < "k", "north", "south")
    return frame.assign(y=frame["x"] + rng.normal(size=rows))


@pytest.mark.parametrize(
    "terms",
    [
        "x + g",
        "0 + g",
        "time * g",
        "x + time:g",
        "g * h + x",
        "region + g + x",
        "spline(x, 3) * g",
        "x:g + time:h",
    ],
)
def test_rows_that_share_cells_are_predicted_as_lone_rows_are(terms):
    seen, new = table(900, 0), table(3000, 1)
    seen = seen[(seen["g"] != "x") & ((seen["g"] != "b") | (seen["h"] != "B"))]
    new.loc[5, "x"], new.loc[7, "region"] = np.nan, "south" if new.loc[7, "g"] < "k" else "north"
    with warnings.catch_warnings(action="ignore", category=cj.ConjugantWarning):
        fit = cj.regress(f"y ~ {terms}", seen)
        together = fit.predict(new, target="mean")[:300]
        apart = pd.concat(fit.predict(new[start : start + 3], target="mean") for start in range(0, 300, 3))
    assert together["note"].tolist() == apart["note"].tolist()
    assert {"", "unseen level"} <= set(apart["note"])
    np.testing.assert_allclose(together[NUMBERS], apart[NUMBERS], atol=1e-7)


@pytest.mark.parametrize(
    ("width", "number_type", "order"), [(2, "f8", "C"), (23, "f8", "C"), (64, "f8", "C"), (12, "f4", "F")]
)
def test_a_large_matrix_is_predicted_and_left_out_as_statsmodels_does(width, number_type, order):
    rng, rows = np.random.default_rng(width), 2**21 // width + 7
    matrix = np.asarray(rng.normal(50, 3, (rows, width)), number_type, order)
    response = matrix[:, 0] + rng.normal(size=rows)
    padded = sm.add_constant(matrix.astype(float))
    fit, theirs = cj.regress_arrays(matrix, response), sm.OLS(response, padded).fit()
    np.testing.assert_allclose(
        fit.loo(matrix, response)["residual"], theirs.get_influence().resid_press, atol=1e-9
    )
    matrix[-2, -1] = np.nan
    with pytest.warns(cj.ConjugantWarning, match="1 row .missing input"):
        found = fit.predict(matrix, target="mean")
    expected = theirs.get_prediction(padded[-1000:]).conf_int()
    expected[-2] = np.nan
    np.testing.assert_allclose(found[["lower", "upper"]][-1000:], expected, atol=1e-9)


@pytest.mark.parametrize("prior", [Shrinkage(), ZellnerSiow(), HyperG(), Semiconjugate.on({"x0": (30, 1)})])
@pytest.mark.parametrize(
    ("rows", "width", "slope"), [(3000, 5, 1), (200, 12, 0), (12, 2, 1), (150, 100, 0.1)]
)
def test_short_rules_give_what_the_whole_lattice_does(monkeypatch, prior, rows, width, slope):
    rng = np.random.default_rng(rows)
    matrix, new = rng.normal(size=(rows, width)), rng.standard_t(2, size=(150, width))
    response = slope * matrix.sum(axis=1) + rng.normal(size=rows)
    response[0] += 12
    fit = cj.regress_arrays(matrix, response, prior=prior)

    def answers(few_cells):
        monkeypatch.setattr(mixture, "_FEW_CELLS", few_cells)
        return fit.predict(new, level=0.999), fit.predict(new, target="mean"), fit.loo(matrix, response)

    for short, whole in zip(answers(0), answers(np.inf), strict=True):
        gaps = short.drop(columns="note") - whole.drop(columns="note")
        assert (gaps.abs().max(axis=1) <= 1e-6 * whole["sd"]).all()
        assert short.isna().equals(whole.isna())
