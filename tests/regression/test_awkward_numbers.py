"""Inputs that other tools get silently wrong. Each size takes a different path through the kernel."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import conjugant as cj


@pytest.fixture(params=[60, 12_000])
def table(request):
    rng, rows = np.random.default_rng(0), request.param
    x, z, g = rng.uniform(80, 100, rows), rng.normal(size=rows), rng.choice(["a", "b", "c"], rows)
    return pd.DataFrame({"x": x, "z": z, "g": g, "y": 0.5 * x + z + (g == "b") + rng.normal(size=rows)})


def fit_with_gaps(formula, data, message="Not identified"):
    with pytest.warns(cj.ConjugantWarning, match=message):
        return cj.regress(formula, data)


def unidentified(fit):
    summary = fit.summary()
    names = summary.index[summary["mean"].isna()].tolist()
    assert all(name in repr(fit).split("Not identified")[1] for name in names)
    return names


@pytest.mark.parametrize("terms", ["x + z", "x * g", "0 + g + x", "0 + one + x"])
def test_offsets_change_no_slope_and_no_noise(table, terms):
    far = table.assign(x=1.7e9 + table["x"].round(), y=1e9 + 1e-3 * table["y"], one=1)
    near = far.assign(x=far["x"] - 1.7e9, y=far["y"] - 1e9)
    shifted, plain = cj.regress(f"y ~ {terms}", [far[:25], far[25:]]), cj.regress(f"y ~ {terms}", near)
    slopes = [name for name in plain.names if name[0] in "xz"]
    # A float near 1.7e9 is good to 2.4e-7, which is 4e-8 of x's spread; the slope is 5e-4.
    np.testing.assert_allclose(
        shifted.summary().loc[slopes].iloc[:, :4], plain.summary().loc[slopes].iloc[:, :4], atol=1e-10
    )
    assert shifted.noise_sd.mean() == pytest.approx(plain.noise_sd.mean(), rel=1e-7)
    np.testing.assert_allclose(shifted.predict(far[:9])["sd"], plain.predict(near[:9])["sd"], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e-60, 1e60])
def test_units_change_no_prediction_and_no_probability(table, unit):
    formula, scaled = "y ~ spline(x, 3) + z * g", table.assign(x=table["x"] * unit, z=table["z"] / unit)
    fit, other = cj.regress(formula, table), cj.regress(formula, scaled)
    pd.testing.assert_frame_equal(other.predict(scaled), fit.predict(table), rtol=1e-9)
    np.testing.assert_allclose(other.summary()["prob_positive"], fit.summary()["prob_positive"], atol=1e-9)


@pytest.mark.parametrize("rows", [50, 300_000])
@pytest.mark.parametrize(
    "form",
    [
        lambda matrix: matrix.astype(np.float32),
        lambda matrix: matrix.astype(np.int64),
        lambda matrix: matrix.astype(np.uint8),
        lambda matrix: matrix.astype(">f8"),
        np.asfortranarray,
        lambda matrix: np.repeat(matrix, 2, axis=0)[::2],
    ],
)
def test_any_array_gives_the_float64_result(rows, form):
    rng = np.random.default_rng(1)
    matrix, response = (
        rng.integers(200, size=(rows, 8)).astype(float),
        rng.integers(99, size=rows).astype(float),
    )
    odd, odd_response = form(matrix), form(response)
    odd.flags.writeable = odd_response.flags.writeable = False
    fit, expected = cj.regress_arrays(odd, odd_response), cj.regress_arrays(matrix, response)
    np.testing.assert_allclose(fit.posterior.mean, expected.posterior.mean, rtol=1e-9, atol=1e-13)
    pd.testing.assert_frame_equal(fit.predict(odd[:40]), expected.predict(matrix[:40]), rtol=1e-10)
    assert matrix.flags.writeable


def test_a_duplicated_column(table):
    doubled = table.assign(twice=2 * table["x"])
    fit, plain = fit_with_gaps("y ~ x + twice + z", doubled), cj.regress("y ~ x + z", table)
    assert unidentified(fit) == ["x", "twice"]
    pd.testing.assert_frame_equal(
        fit.summary().loc[["Intercept", "z"]], plain.summary().loc[["Intercept", "z"]]
    )
    assert fit.estimate("x + 2 * twice").interval() == pytest.approx(plain.estimate("x").interval())
    assert fit.estimate("exp(x + 2 * twice)", rng=0).median() == pytest.approx(
        np.exp(plain.posterior.mean[1]), rel=1e-3
    )
    assert fit.sample(5, rng=0).isna().all().tolist() == [False, True, True, False, False]
    pd.testing.assert_frame_equal(fit.predict(doubled), plain.predict(table))
    with pytest.warns(cj.ConjugantWarning, match="not identif"):
        assert fit.predict({"x": [90], "twice": [181], "z": [0]})["note"].tolist() == ["not identified"]
    with pytest.warns(cj.ConjugantWarning, match="do not identify"):
        assert np.isnan(fit.prob("x > 0"))


@pytest.mark.parametrize(("value", "lost"), [(0.1, ["Intercept", "k"]), (0, ["k"])])
def test_a_constant_column(table, value, lost):
    fit = fit_with_gaps("y ~ x + k", [table[:20].assign(k=value), table[20:].assign(k=value)])
    assert unidentified(fit) == lost
    pd.testing.assert_series_equal(fit.summary().loc["x"], cj.regress("y ~ x", table).summary().loc["x"])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_sum_of_columns_with_large_offsets_is_not_a_new_column(table, sign):
    far = table.assign(a=1e9 + table["x"], b=1e9 + 3 * np.sin(table["x"]))
    far["c"] = [float(f"{each:.15g}") for each in far["a"] + sign * far["b"]]
    fit = fit_with_gaps("y ~ a + b + c + z", far)
    assert unidentified(fit) == ["a", "b", "c"]
    np.testing.assert_allclose(
        fit.predict(far)["mean"], cj.regress("y ~ a + b + z", far).predict(far)["mean"], atol=1e-4
    )


def test_an_empty_interaction_cell(table):
    table = table.assign(h=np.where(table["z"] > 0, "u", "v")).query("not (g == 'c' and h == 'v')")
    fit = fit_with_gaps("y ~ g * h", table)
    assert unidentified(fit) == ["g[c]:h[v]"]
    np.testing.assert_allclose(fit.predict(table)["mean"], table.groupby(["g", "h"])["y"].transform("mean"))
    with pytest.warns(cj.ConjugantWarning):
        assert fit.predict({"g": ["c"], "h": ["v"]})["note"].tolist() == ["not identified"]


@pytest.mark.parametrize("level", ["a", "b", "c"])
@pytest.mark.parametrize("value", [0.0, 90.1])
def test_a_slope_within_a_level_where_the_column_is_constant(table, level, value):
    fit = fit_with_gaps("y ~ 0 + g + x:g", table.assign(x=table["x"].where(table["g"] != level, value)))
    assert unidentified(fit) == [f"g[{level}]"] * bool(value) + [f"x:g[{level}]"]


def test_a_factor_nested_in_another(table):
    fit = fit_with_gaps("y ~ x + g + h", table.assign(h=np.where(table["g"] == "c", "v", "u")))
    assert unidentified(fit) == ["g[c]", "h[v]"]
    assert fit.summary().loc["x", ["lower", "upper"]].tolist() == pytest.approx(
        smf.ols("y ~ x + g", table).fit().conf_int().loc["x"].tolist()
    )


def test_more_columns_than_rows():
    rng = np.random.default_rng(2)
    matrix, response = np.repeat(rng.normal(size=(5, 12)), 3, axis=0), rng.normal(size=15)
    with pytest.warns(cj.ConjugantWarning, match="Shrinkage"):
        fit = cj.regress_arrays(np.hstack([matrix, matrix**2]), response)
    assert fit.summary()["mean"].isna().all()
    assert fit.posterior.shape == 5
    means = fit.predict(np.hstack([matrix, matrix**2]))["mean"]
    np.testing.assert_allclose(means, response.reshape(5, 3).mean(axis=1).repeat(3))


def test_one_row():
    fit = fit_with_gaps("y ~ x", {"x": [2.0], "y": [5.0]}, "noise is not identified")
    assert unidentified(fit) == ["Intercept", "x"]
    assert fit.estimate("Intercept + 2 * x").mean() == 5
    assert np.isnan([fit.noise_sd.mean(), *fit.estimate("Intercept + 2 * x").interval()]).all()
    assert fit.update({"x": [3.0, 4, 5, 6], "y": [6.0, 8, 8, 9]}).summary().notna().all(axis=None)


def test_few_degrees_of_freedom():
    data = pd.DataFrame({"x": [1.0, 2, 3, 4], "y": [1.0, 3, 2, 5]})
    assert np.isinf(cj.regress("y ~ x", data).summary()["sd"]).all()
    fit = fit_with_gaps("y ~ x", data[:3], "no mean and no sd")
    assert fit.summary()[["mean", "sd"]].isna().all(axis=None)
    np.testing.assert_allclose(fit.summary()[["lower", "upper"]], smf.ols("y ~ x", data[:3]).fit().conf_int())
    assert "median" in repr(fit)


@pytest.mark.parametrize("coefficients", [[3, 0, 0.1, -0.7], [4, 0, 0, 0]])
def test_a_perfect_fit(table, coefficients):
    exact = table.assign(y=coefficients[0] + table[["x", "z"]] @ coefficients[2:])
    fit = cj.regress("y ~ I(z ** 2) + x + z", exact)
    np.testing.assert_allclose(fit.posterior.mean, coefficients, atol=1e-11)
    assert (fit.summary()["sd"] == 0).all()
    assert (fit.noise_sd.mean(), fit.predict(exact[:1])["sd"].item()) == (0, 0)
    assert "perfect" in repr(fit)


def test_predictions_are_surest_amid_the_data(table):
    grid = np.arange(0.0, 180)
    sds = cj.regress("y ~ x", table).predict({"x": grid})["sd"]
    assert abs(grid[sds.argmin()] - 90) <= 2
    assert cj.regress("y ~ x", table).predict({"x": [0]}, target="mean")["sd"].item() == pytest.approx(
        cj.regress("y ~ x", table).summary().loc["Intercept", "sd"]
    )


def test_a_frequency_repeats_the_row(table):
    counts, prior = np.arange(len(table)) % 3, cj.priors.NormalGamma(0, 9, 2, 2)
    table = table.assign(n=counts, w=1 + table["z"] ** 2)
    # An absent row brings no level, no end of a range, no missing cell and no infinity.
    table.loc[0, ["x", "g", "z"]], table.loc[3, "y"] = (1e4, "absent", np.inf), np.nan
    formula = "y ~ spline(x, 3) + scale(z) + g"
    repeated = cj.regress(formula, table.loc[table.index.repeat(counts)], weights="w", prior=prior)
    for frequencies in ("n", counts):
        fit = cj.regress(formula, [table[:10], table[10:]], weights="w", frequencies=frequencies, prior=prior)
        pd.testing.assert_frame_equal(fit.summary(), repeated.summary(), rtol=1e-8)
        assert (fit.rows, fit.log_evidence) == (counts.sum(), pytest.approx(repeated.log_evidence))


@pytest.mark.parametrize("option", ["weights", "frequencies"])
def test_bad_weights_are_refused(table, option):
    ones = np.ones(len(table))
    for values, message in [
        (-ones, "negative"),
        (ones * np.inf, "infinite"),
        (ones[1:], "for .* rows"),
        (np.r_[ones, 1], "for .* rows"),
        (2.0, "each row"),
    ]:
        with pytest.raises(cj.DataError, match=message):
            cj.regress("y ~ x", table, **{option: values})
        with pytest.raises(cj.DataError, match=message):
            cj.regress_arrays(table["x"], table["y"], **{option: values})


def test_a_series_in_another_order_is_refused(table):
    backwards = table["x"][::-1]
    with pytest.raises(cj.DataError, match="index of weights"):
        cj.regress("y ~ z", table, weights=backwards)
    with pytest.raises(cj.DataError, match="index of y"):
        cj.regress_arrays(table[["z"]], backwards)


def test_an_update_is_weighted_like_the_first_fit(table):
    table = table.assign(w=1 + table["z"] ** 2)
    expected = cj.regress("y ~ x", table, weights="w").summary()
    pd.testing.assert_frame_equal(
        cj.regress("y ~ x", table[:30], weights="w").update(table[30:]).summary(), expected
    )
    by_array = cj.regress("y ~ x", table[:30], weights=table["w"][:30])
    with pytest.raises(cj.InputError, match="weights="):
        by_array.update(table[30:])
    pd.testing.assert_frame_equal(by_array.update(table[30:], weights=table["w"][30:]).summary(), expected)


@pytest.mark.parametrize("arrays", [False, True])
def test_missing_cells_drop_the_row_with_one_warning_and_infinity_is_refused(table, arrays):
    def fit(data, **options):
        return (
            cj.regress_arrays(data[["x", "z"]], data["y"], **options)
            if arrays
            else cj.regress("y ~ x + z", data, **options)
        )

    holed = table.assign(g=None)
    holed.loc[[3, 40], "z"], holed.loc[[3, 7], "y"] = np.nan, np.nan
    with pytest.warns(cj.ConjugantWarning, match="Dropped 3 rows") as caught:
        result = fit(holed)
    assert [warning.filename for warning in caught] == [__file__]
    assert "3 dropped" in repr(result)
    pd.testing.assert_frame_equal(result.summary(), fit(table.drop([3, 7, 40])).summary())
    with pytest.raises(cj.DataError, match="missing at row"):
        fit(holed, missing="error")
    holed.loc[50, "z"] = -np.inf
    with pytest.raises(cj.DataError, match=r"'z' is infinite at row 51 \(index 50\)"):
        fit(holed)
    with pytest.raises(cj.DataError, match=r"no usable rows.*missing y"):
        fit(table.assign(y=np.nan))


def test_a_refused_update_changes_nothing(table):
    fit = cj.regress("y ~ x + g", table)
    before = repr(fit)
    for bad in (table.assign(x=np.inf), table.drop(columns="x"), table.assign(x="word")):
        with pytest.raises(cj.DataError):
            fit.update([table.assign(g="new"), bad])
    assert repr(fit) == before


def test_prediction_columns_are_matched_by_name(table):
    table = table.set_axis([f"r{each}" for each in table.index])
    for fit in (cj.regress("y ~ x + z + g", table), cj.regress_arrays(table[["x", "z"]], table["y"])):
        expected = fit.predict(table.drop(columns="y"))
        assert expected.index.equals(table.index)
        pd.testing.assert_frame_equal(fit.predict(table.iloc[:, ::-1].assign(extra="text")), expected)
        with pytest.raises(cj.DataError, match=r"no column 'x'\. Did you mean 'xx'"):
            fit.predict(table.rename(columns={"x": "xx"}))


def test_each_row_without_a_prediction_says_why(table):
    fit = cj.regress("y ~ poly(x, 2, raw=True) + g", table)
    with pytest.warns(cj.ConjugantWarning, match="No prediction") as caught:
        result = fit.predict({"x": [90, 300, None, 90, 90], "g": ["a", "b", "a", "new", None]})
    assert len(caught) == 1
    assert list(result.columns) == ["mean", "sd", "lower", "upper", "note"]
    assert result["note"].dtype == "category"
    assert result["note"].tolist() == ["", "extrapolated", "missing input", "unseen level", "missing input"]
    assert result.iloc[:, :4].isna().sum(axis=1).tolist() == [0, 0, 4, 4, 4]
    assert fit.predict(table[:0]).shape == (0, 5)
    with pytest.raises(cj.DataError, match="infinite"):
        fit.predict({"x": [np.inf], "g": ["a"]})


def test_array_predictions_note_missing_inputs_and_refuse_bad_shapes(table):
    fit = cj.regress_arrays(table[["x", "z"]].to_numpy(), table["y"])
    with pytest.warns(cj.ConjugantWarning):
        assert fit.predict([[90, 0], [np.nan, 1]])["note"].tolist() == ["", "missing input"]
    for bad, message in [
        ([[1, np.inf]], "'x1' is infinite"),
        ([[1, 2, 3]], "3 columns"),
        ([["a", "b"]], "numbers"),
    ]:
        with pytest.raises(cj.DataError, match=message):
            fit.predict(bad)
    with pytest.raises(cj.DataError, match="one value for each"):
        fit.update([[1, 2], [3, 4]], [1])


@pytest.mark.parametrize("late", ["a", "c"])
def test_a_level_first_seen_in_the_second_batch(table, late):
    first, second = table[table["g"] != late], table[table["g"] == late]
    updated = cj.regress("y ~ x * g", first).update(second)
    pd.testing.assert_frame_equal(updated.summary(), cj.regress("y ~ x * g", table).summary(), rtol=1e-7)


def test_a_million_rows_have_finite_evidence():
    x, noise = np.random.default_rng(3).normal(size=(2, 1_000_000))
    fit = cj.regress_arrays(x, 4 * x + noise, prior=cj.priors.NormalGamma(0, 10, 1, 1))
    assert fit.log_evidence == pytest.approx(-0.5e6 * np.log(2 * np.pi * np.e * noise.var()), abs=40)
