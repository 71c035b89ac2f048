"""Options that are each tested elsewhere, where they meet."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import conjugant as cj
from conjugant.errors import DataError, FormulaError, InputError, UndefinedError

pytestmark = pytest.mark.filterwarnings("ignore::conjugant.errors.ConjugantWarning")
BRIEFLY = {"draws": 40, "chains": 2, "rng": 1}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    x, z, t, n = rng.normal(size=80), rng.uniform(0, 5, 80), rng.uniform(0.5, 3, 80), rng.integers(1, 20, 80)
    y, k = x + np.sin(z) + t + rng.normal(size=80), rng.binomial(n, 0.6)
    return pd.DataFrame({"y": y, "x": x, "z": z, "t": t, "n": n, "k": k, "g": np.arange(80) % 8})


def with_holes(rows, name):
    return rows.assign(**{name: rows[name].mask(rows.index % 3 == 0)})


@pytest.mark.parametrize("curve", ["spline(z, 4)", "poly(z, 3)", "bs(z, 5)"])
def test_a_line_beside_its_curve_leaves_the_slope_identified(rows, curve):
    twice, once = (cj.regress(f"y ~ {terms} + {curve}", rows) for terms in ("x * z", "x + x:z"))
    assert_allclose(twice.slopes("z", rows), once.slopes("z", rows), rtol=1e-8, equal_nan=False)


@pytest.mark.parametrize(
    "curve",
    [
        "poly(z, 1)",
        "poly(z, 4)",
        "poly(z, 3, raw=True)",
        "spline(z, 4)",
        "bs(z, 5)",
        "bs(z, knots=[2], degree=1)",
        "rbf(z, 4)",
        "sigmoid(z, 4)",
        "fourier(z, 7, 2)",
    ],
)
def test_each_basis_has_the_slope_of_its_predictions(rows, curve):
    fit, places = cj.regress(f"y ~ {curve}", rows), np.array([-0.5, 0.7, 2.0, 4.1, 5.5])
    above, below = (fit.predict({"z": places + step}, target="mean")["mean"] for step in (1e-6, -1e-6))
    assert_allclose(fit.slopes("z", rows, at=list(places))["mean"], (above - below) / 2e-6, atol=1e-6)


def test_a_subtracted_offset_is_refused(rows):
    with pytest.raises(FormulaError, match="sign inside"):
        cj.regress("y ~ x - offset(t)", rows)
    assert_allclose(
        cj.regress("y ~ x + offset(-t)", rows).summary(), cj.regress("I(y + t) ~ x", rows).summary()
    )


def test_the_dot_leaves_out_offsets_and_auxiliary_columns(rows):
    table = rows[["y", "x", "t"]]
    assert cj.regress("y ~ . + offset(log(t))", table).names == ["Intercept", "x"]
    fit = cj.regress("y ~ .", with_holes(table, "x"), missing="impute", auxiliary="t", m=2, rng=1)
    assert fit.names == ["Intercept", "x"]
    assert "helped by t" in str(fit)


def test_fits_with_different_offsets_are_compared_by_their_left_out_rows(rows):
    fits = [cj.regress(formula, rows) for formula in ("y ~ x + offset(t)", "y ~ x")]
    expected = [cj.regress(formula, rows).loo(rows).elpd for formula in ("I(y - t) ~ x", "y ~ x")]
    assert_allclose(cj.compare(fits, rows)["elpd"], expected)


def test_imputed_events_stay_within_their_trials(rows):
    fit = cj.regress(
        "k ~ x", with_holes(rows, "k"), family="binomial", trials="n", missing="impute", m=2, **BRIEFLY
    )
    assert all(table["k"].between(0, rows["n"]).all() for table in fit.imputations)


def test_one_number_of_trials_is_refused_by_that_name(rows):
    with pytest.raises(DataError, match="trials must be one number for each row"):
        cj.regress("k ~ x", rows, family="binomial", trials=20)


def test_a_multilevel_fit_to_imputations_goes_to_arviz_and_is_not_compared(rows):
    fit = cj.regress("y ~ x + (1 | g)", with_holes(rows, "x"), missing="impute", m=2, **BRIEFLY)
    with pytest.raises(UndefinedError, match="pools 2 imputations"):
        cj.compare({"one": fit, "other": fit}, rows)
    pytest.importorskip("arviz")
    assert_allclose(fit.to_arviz(rows).observed_data["y"], rows["y"])


def test_an_array_of_standard_errors_is_given_again_to_loo(rows):
    errors = rows["t"].to_numpy()
    by_array, by_name = (cj.regress("y ~ x + (1 | g)", rows, se=se, **BRIEFLY) for se in (errors, "t"))
    assert by_array.loo(rows, se=errors).elpd == pytest.approx(by_name.loo(rows).elpd)


def test_imputations_are_not_imputed_again(rows):
    tables = cj.Imputations([rows, rows.assign(x=rows["x"] + 0.1 * (rows.index == 0))])
    with pytest.raises(InputError, match="imputed already"):
        cj.regress("y ~ x", tables, missing="impute", m=7)


def test_rows_without_exposure_are_not_counted_in_an_average(rows):
    table = rows.assign(k=rows["k"] * (rows.index > 3), t=rows["t"] * (rows.index > 3))
    fit = cj.regress("k ~ x + offset(log(t))", table, family="poisson", **BRIEFLY)
    assert "Averaged over: 76 rows" in str(fit.slopes("x", table))
    table = with_holes(table, "x")
    fit = cj.regress("k ~ x + offset(log(t))", table, family="poisson", frequencies="n", **BRIEFLY)
    assert f"Averaged over: {table[4:].dropna()['n'].sum()} rows" in str(fit.slopes("x", table))


def test_a_regression_s_options_are_refused_for_other_predictions(cli):
    cj.counts({"a": 3, "b": 4}).save("counts.cj")
    result = cli("predict", "counts.cj", "10", "--population")
    assert result.exit_code == 1
    assert "--population is for regressions" in result.stderr


@pytest.mark.parametrize("entry", [cj.regress, cj.select])
def test_a_formula_and_data_in_the_wrong_order_are_told_so(entry):
    with pytest.raises(FormulaError, match="formula comes first"):
        entry(pd.DataFrame({"x": [1, 2, 3], "y": [2, 1, 4]}), "y ~ x")


def test_an_infinite_sd_from_few_imputations_is_explained():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 100))
    holed = pd.DataFrame({"x": np.where(np.arange(100) < 60, np.nan, x), "z": z, "y": 2 * x + z + noise / 9})
    fit = cj.regress("y ~ x + z", holed, missing="impute", m=2, rng=1)
    table = fit.summary()
    few = table.index[~np.isfinite(table["sd"])]
    assert len(few)
    (note,) = (line for line in str(fit).splitlines() if "say so little" in line)
    assert all(name in note for name in few)


def test_the_unpooled_fits_of_a_pooled_one_take_more_rows(rows):
    first, second = rows[:40], rows[40:]
    unpooled = cj.regress("y ~ x", first, by="g", pool=True, **BRIEFLY).unpooled
    whole = cj.regress("y ~ x", rows, by="g")
    assert_allclose(unpooled.update(second).summary(), whole.summary())
    assert_allclose(unpooled.merge(cj.regress("y ~ x", second, by="g")).summary(), whole.summary())
    assert_allclose(unpooled[0].update(second[second["g"] == 0]).summary(), whole[0].summary())


@pytest.mark.parametrize("option", ["weights", "se", "trials"])
def test_a_series_in_another_order_is_refused_in_predicting_and_imputing(rows, option):
    options = {"weights": {}, "se": BRIEFLY, "trials": {"family": "binomial", **BRIEFLY}}[option]
    fit, backwards = cj.regress("k ~ x", rows, **{option: "n"}, **options), {option: rows["n"][::-1]}
    for predict in (fit.predict, fit.predictive):
        with pytest.raises(DataError, match=f"index of {option} is in another order"):
            predict(rows, **backwards)
    with pytest.raises(DataError, match="in another order"):
        cj.regress("k ~ x", with_holes(rows, "x"), missing="impute", m=2, **backwards, **options)


def test_a_row_without_its_trials_has_no_predictive_distribution(rows):
    fit = cj.regress("k ~ x", rows, family="binomial", trials="n", **BRIEFLY)
    with pytest.warns(cj.ConjugantWarning, match="2 rows with no trials"):
        counts = fit.predictive(rows[:3].assign(n=[5, np.nan, 0]))
    for values in (counts.mean(), counts.cdf(1), *counts.rvs(2, rng=0)):
        assert np.isnan(values).tolist() == [False, True, True]


@pytest.mark.parametrize("along", [None, "x"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + offset(t)", {}), ("k ~ x", {"family": "binomial", "trials": "n", "rng": 0})],
)
def test_an_outlier_is_circled_where_it_is_drawn(rows, formula, options, along):
    rows = rows.copy()
    rows.loc[7, ["y", "k", "n"]] = 30, 0, 19
    axes = cj.regress(formula, rows, **options).check(rows).plot("residuals", x=along)
    points, circles = (collection.get_offsets() for collection in axes.collections)
    assert_allclose(circles[0, 0], points[7, 0])


@pytest.mark.parametrize(
    ("options", "unit"), [({"family": "binomial", "trials": "n"}, "n"), ({"family": "poisson"}, None)]
)
def test_counts_beside_a_smooth_are_drawn_as_observed(rows, options, unit):
    axes = cj.regress("k ~ x + smooth(z)", rows, **options, **BRIEFLY).plot("smooths", data=rows)
    assert_allclose(axes.collections[-1].get_offsets()[:, 1], rows["k"] / rows.get(unit, 1))


def test_the_learning_plot_refuses_an_offset(rows):
    with pytest.raises(InputError, match="takes no offset"):
        cj.regress("y ~ x + offset(2 * x)", rows).plot("learning", data=rows)
