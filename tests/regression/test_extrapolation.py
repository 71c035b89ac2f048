"""Rows far from the fitted ones: noted in a prediction, and refused by a basis that cannot follow them."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant.priors import Shrinkage

RNG = np.random.default_rng(0)
BIRDS = pd.DataFrame(
    {"x": RNG.uniform(172, 231, 300), "z": RNG.lognormal(3, 1, 300), "g": np.arange(300) % 5}
)
BIRDS["y"] = 50 * BIRDS["x"] + RNG.normal(0, 400, 300)
FAR = "extrapolated"


@pytest.mark.parametrize(
    "fitted",
    [
        lambda: cj.regress("y ~ x", BIRDS),
        lambda: cj.regress("y ~ x + I(x ** 2)", BIRDS),
        lambda: cj.regress("y ~ scale(x) * z", BIRDS),
        lambda: cj.regress("y ~ I(x / z)", BIRDS),
        lambda: cj.regress("y ~ x", BIRDS, by="g"),
        lambda: cj.regress("y ~ x", BIRDS, by="g", pool=True, rng=0),
        lambda: cj.select("y ~ x + z", BIRDS),
        lambda: cj.regress("y ~ x", BIRDS).online().snapshot(),
        lambda: cj.regress_arrays(BIRDS[["x", "z"]], BIRDS["y"]),
        lambda: cj.regress_arrays(BIRDS[["x", "z"]], BIRDS["y"], prior=Shrinkage()),
        lambda: cj.regress_arrays(BIRDS[["x", "z"]], BIRDS["y"], intercept=False),
    ],
)
@pytest.mark.filterwarnings("ignore:No prediction for")
def test_a_plain_predictor_far_outside_the_fitted_rows(fitted):
    new = {"x": [20, 170, np.nan, 200, 235, 2000], "z": [20] * 6, "g": [1] * 6}
    for rows in (new, pd.DataFrame(new)):
        assert list(fitted().predict(rows)["note"]) == [FAR, "", "missing input", "", "", FAR]


def test_distance_is_on_the_terms_own_scale():
    new = {"z": [BIRDS["z"].min() / 100, 2 * BIRDS["z"].max()]}
    assert list(cj.regress("y ~ log(z)", BIRDS).predict(new)["note"]) == [FAR, ""]
    assert list(cj.regress("y ~ z", BIRDS).predict(new)["note"]) == ["", FAR]
    for periodic in ("fourier(z, 7, 1)", "sin(z) + cos(z)", "I(z > 20)"):
        assert list(cj.regress(f"y ~ {periodic}", BIRDS).predict(new)["note"]) == ["", ""]


def test_a_rare_indicator_is_no_extrapolation():
    matrix = np.column_stack([BIRDS["x"], np.arange(300) < 2])
    assert (cj.regress_arrays(matrix, BIRDS["y"]).predict(matrix)["note"] == "").all()


def wave():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 10, 1000))
    return pd.DataFrame({"x": x, "g": np.arange(1000) % 2, "y": np.sin(x) + rng.normal(0, 0.2, 1000)})


@pytest.mark.parametrize("term", ["spline(x, 8)", "rbf(x, 8)", "sigmoid(center(x), 8)"])
@pytest.mark.parametrize("by", [None, "g"])
def test_an_update_far_past_a_learned_range_is_refused_with_a_term_that_fits(term, by):
    rows = wave()
    first = cj.regress(f"y ~ {term}", rows[:200], by=by)
    with pytest.raises(cj.MergeError, match="extrapolate=True") as refusal:
        first.update(rows[200:])
    advised = re.search("or under (.+), whose", str(refusal.value))[1]
    assert ("knots=" in advised) == term.startswith("spline")
    assert cj.regress(f"y ~ {advised}", rows[:900]).update(rows[900:]).r_squared > 0.9
    insisted = first.update(rows[200:], extrapolate=True)
    assert insisted.update(rows[50:150]).rows == 1100


def test_small_updates_add_up_across_model_files(tmp_path):
    rows = wave()
    fit = cj.regress("y ~ spline(x, 4)", rows[:200])
    for start in (200, 210, 220):
        fit.update(rows[start : start + 10]).save(tmp_path / "fit.cj")
        fit = cj.load(tmp_path / "fit.cj")
    with pytest.raises(cj.MergeError):
        fit.update(rows[230:245])


def test_an_online_learner_refuses_such_a_row_and_goes_on():
    rows = wave()
    fit, later = cj.regress("y ~ spline(x, 4)", rows[:200]), rows[300:330].to_dict("records")
    careful, insisting = fit.online(), fit.online(extrapolate=True)
    for row in later[:22]:
        careful.update(row)
    with pytest.raises(cj.MergeError, match="extrapolate=True"):
        careful.update(later[22])
    careful.update({"x": 1.0, "y": 0.8})
    for row in later:
        insisting.update(row)
    assert (careful.snapshot().rows, insisting.snapshot().rows) == (223, 230)


@pytest.mark.parametrize("term", ["poly(x, 3)", "fourier(x, 6.3, 1)", "spline(x, 4, range=(0, 2))"])
def test_other_bases_take_rows_anywhere(term):
    rows = wave()
    updated, whole = cj.regress(f"y ~ {term}", rows[:200]).update(rows[200:]), cj.regress(f"y ~ {term}", rows)
    assert updated.r_squared == pytest.approx(whole.r_squared)


@pytest.mark.parametrize("by", [None, "g"])
def test_a_model_file_holds_no_extreme_of_the_response(by, tmp_path):
    rows = wave()
    rows.loc[7, "y"] = 912345.0
    cj.regress("y ~ x", rows[:500], by=by).update(rows[500:]).save(tmp_path / "fit.cj")
    text = zipfile.Path(tmp_path / "fit.cj", "model.json").read_text()
    assert "912345" not in text
    assert str(rows["y"].min()) not in text


def test_the_advice_for_a_spline_of_dates_is_in_dates():
    rows = wave().assign(x=pd.date_range("2024-01-01", periods=1000))
    with pytest.raises(cj.MergeError, match="from 2024-01-01 to 2024-07-18") as refusal:
        cj.regress("y ~ spline(x, 8)", rows[:200]).update(rows[200:])
    advised = re.search("or under (.+), whose", str(refusal.value))[1]
    assert "range=('2024-01-01', '2026-09-26')" in advised
    assert cj.regress(f"y ~ {advised}", rows).r_squared > 0.9
