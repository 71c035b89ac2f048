"""Rows far from the fitted ones: noted in a prediction, and refused by a basis that cannot follow them."""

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
