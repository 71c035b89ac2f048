"""Weights in predictions, and what may pass for weights and frequencies."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import conjugant as cj
from conjugant.priors import Shrinkage


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    variance, x = rng.uniform(200, 2000, 600), rng.normal(size=600)
    noise = rng.normal(size=600) * variance**0.5
    return pd.DataFrame({"x": x, "g": np.arange(600) % 6, "w": 1 / variance, "y": 20 * x + noise})


FITS = {
    "plain": lambda rows: cj.regress("y ~ x", rows, weights="w"),
    "mixture": lambda rows: cj.regress("y ~ x", rows, weights="w", prior=Shrinkage()),
    "separate": lambda rows: cj.regress("y ~ x", rows, weights="w", by="g"),
    "pooled": lambda rows: cj.regress("y ~ x", rows, weights="w", by="g", pool=True, rng=0),
    "imputed": lambda rows: cj.regress(
        "y ~ x", pd.concat(rows.assign(**{".imp": copy}) for copy in (1, 2)), weights="w"
    ),
    "averaged": lambda rows: cj.select("y ~ x + g", rows, weights="w"),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_prediction_takes_the_fits_weights_or_gives_no_interval(rows, kind):
    fit = FITS[kind](rows)
    predicted = fit.predict(rows)
    assert 0.93 < rows["y"].between(predicted["lower"], predicted["upper"]).mean() < 0.97

    bare = rows[:5].drop(columns="w")
    with pytest.warns(cj.ConjugantWarning, match="5 rows with no weight"):
        means = fit.predict(bare)
    assert list(means["note"]) == ["no weight"] * 5
    assert means[["sd", "lower", "upper"]].isna().all(axis=None)
    np.testing.assert_allclose(means["mean"], predicted["mean"][:5], rtol=1e-5)
    with pytest.warns(cj.ConjugantWarning, match="5 rows with no weight"):
        predictive = fit.predictive(bare)
    assert np.isnan([*predictive.interval(), predictive.rvs(rng=0)]).all()
    assert fit.predict(bare, weights=1)["sd"].notna().all()
    assert fit.predict(bare, target="mean")["sd"].notna().all()


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_each_row_has_its_own_note(rows):
    new = {"x": [0, 0, 0, np.nan, 50], "W": [1, np.nan, 0, np.nan, np.nan]}
    notes = cj.regress("y ~ x", rows, weights="w").predict(new)["note"]
    assert list(notes) == ["", "no weight", "no weight", "missing input", "extrapolated, no weight"]
    fit = cj.regress_arrays(rows[["x"]], rows["y"], weights=rows["w"])
    assert list(fit.predict([[0.0]])["note"]) == ["no weight"]


def test_an_online_prediction_takes_the_rows_weight(rows):
    fit = cj.regress("y ~ x", rows, weights="w")
    expected = tuple(fit.predict({"x": [1.0], "w": [0.01]}).loc[0, ["mean", "sd"]])
    assert fit.online().predict({"x": 1.0, "w": 0.01}) == pytest.approx(expected)
    assert fit.online().predict({"x": 1.0}, weight=0.01) == pytest.approx(expected)
    with pytest.warns(cj.ConjugantWarning, match="no weight"):
        assert fit.online().predict({"x": 1.0}) == pytest.approx((expected[0], np.nan), nan_ok=True)


def test_a_curve_has_a_band_for_a_new_row_only_given_its_weight(rows):
    import matplotlib.pyplot as plt

    fit = cj.regress("y ~ x", rows, weights="w")
    bands = [len(fit.plot("curve", at=at).collections) for at in (None, {"w": 0.001})]
    outline = fit.plot("curve", data=rows).collections[0].get_paths()[0]
    plt.close("all")
    assert bands == [1, 2]
    assert 0.92 < outline.contains_points(rows[["x", "y"]]).mean() < 0.98


def test_a_query_with_no_fixed_order_is_never_matched_by_position(rows):
    rng = np.random.default_rng(0)
    rows = rows.assign(y=rows["y"] + 20 * rows["x"] ** 2)
    query = pl.from_pandas(rows).lazy().map_batches(lambda frame: frame[rng.permutation(len(frame))])
    line, curve = (cj.regress(formula, rows, weights="w") for formula in ("y ~ x", "y ~ poly(x, 2)"))
    for weights in (None, "w"):
        predicted = line.predict(query, weights=weights).sort_values("mean")
        np.testing.assert_allclose(predicted["sd"], line.predict(rows).sort_values("mean")["sd"])
    assert [fault.kind for fault in line.check(query).faults] == [
        each.kind for each in line.check(rows).faults
    ]
    fits = {"line": line, "curve": curve}
    lazy, eager = (pd.DataFrame(cj.compare(fits, data)).select_dtypes("number") for data in (query, rows))
    pd.testing.assert_frame_equal(lazy, eager)


def test_a_masked_weight_is_missing(rows):
    weights = np.ma.masked_equal(np.r_[9999.0, np.ones(599)], 9999)
    slope = np.polyfit(rows["x"][1:], rows["y"][1:], 1)[0]
    for option in ("weights", "frequencies"):
        with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
            table_fit = cj.regress("y ~ x", rows, **{option: weights})
        with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
            array_fit = cj.regress_arrays(rows[["x"]], rows["y"], **{option: weights})
        assert [fit.estimate("x").mean() for fit in (table_fit, array_fit)] == pytest.approx([slope] * 2)


def test_fractional_frequencies_are_refused(rows):
    counted = cj.regress("y ~ x", rows.assign(n=(0.1 + 0.2) * 10), frequencies="n")
    assert counted.rows == pytest.approx(1800)
    for call in (
        lambda: cj.regress("y ~ x", rows, frequencies="w"),
        lambda: cj.regress("y ~ x", rows, frequencies="w", by="g"),
        lambda: cj.select("y ~ x", rows, frequencies="w"),
        lambda: cj.regress_arrays(rows[["x"]], rows["y"], frequencies=rows["w"]),
        lambda: counted.update(rows.assign(n=1000.5)),
        lambda: counted.online().update({"x": 0.0, "y": 0.0, "n": 1.5}),
    ):
        with pytest.raises(cj.DataError, match=r"whole numbers.*weights="):
            call()
