"""Where a spline's knots lie, and how its curves meet."""

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

RNG = np.random.default_rng(0)


def rows_at(x):
    return pd.DataFrame({"x": x, "y": np.log1p(x - np.min(x)) + RNG.normal(0, 0.1, len(x))})


def spline_at(knots, rows):
    return cj.regress(f"y ~ spline(x, knots={[float(knot) for knot in knots]})", rows)


def test_knots_are_at_the_quantiles_so_a_skewed_curve_stays_near_its_rows():
    rows = rows_at(RNG.lognormal(1, 3, 62))
    fit, grid = cj.regress("y ~ spline(x, 4)", rows), {"x": np.linspace(rows.x.min(), rows.x.max(), 50)}
    expected = spline_at(np.quantile(rows.x, [0.25, 0.5, 0.75]), rows)
    pd.testing.assert_frame_equal(fit.predict(grid), expected.predict(grid))
    assert fit.predict(grid)["mean"].abs().max() < 3 * rows.y.max()
    assert "Knots of spline(x, 4)" in repr(fit)


@pytest.mark.parametrize(
    "x",
    [RNG.lognormal(0, 2, 40_000), 1.7e9 + RNG.exponential(50, 40_000), RNG.normal(size=40_000)],
    ids=["skewed", "offset", "signed"],
)
def test_knots_of_many_rows_do_not_depend_on_their_split(x):
    rows = rows_at(x)
    whole, ordered = cj.regress("y ~ spline(x, 5)", rows), rows.sort_values("x")
    split = cj.regress(
        "y ~ spline(x, 5)", (ordered[start : start + 9000] for start in range(0, 40_000, 9000))
    )
    assert whole.merge(split, again=True).rows == 80_000
    expected = spline_at(np.quantile(x, [0.2, 0.4, 0.6, 0.8]), rows)
    np.testing.assert_allclose(whole.posterior.mean, expected.posterior.mean, rtol=2e-3)


def test_frequencies_repeat_rows_for_the_knots():
    rows = rows_at(RNG.exponential(size=40)).assign(n=RNG.integers(0, 9, 40))
    counted = cj.regress("y ~ spline(x, 4)", rows, frequencies="n")
    repeated = cj.regress("y ~ spline(x, 4)", rows.loc[rows.index.repeat(rows.n)])
    pd.testing.assert_frame_equal(counted.summary(), repeated.summary())


@pytest.mark.parametrize(
    "x",
    [
        np.r_[np.zeros(900), RNG.exponential(5, 100)],
        np.repeat([1.0, 2, 3, 4, 5], [5, 5, 500, 5, 300]),
        np.r_[np.full(300, 0.3), np.full(300, 0.1 + 0.2), RNG.uniform(0, 1, 60)],
    ],
    ids=["zeros", "ratings", "rounded"],
)
def test_ties_leave_every_coefficient_identified(x):
    fit = cj.regress("y ~ spline(x, 4)", rows_at(x))
    assert fit.summary().notna().all(axis=None)
    assert fit.noise_sd.mean() == pytest.approx(0.1, rel=0.15)


def test_a_given_range_has_even_knots_so_fits_merge():
    rows = rows_at(RNG.uniform(0, 3, 200) ** 2)
    with pytest.raises(cj.MergeError, match="range="):
        cj.regress("y ~ spline(x, 3)", rows[:99]).merge(cj.regress("y ~ spline(x, 3)", rows[99:]))
    one, two = (cj.regress("y ~ spline(x, 3, range=(0, 9))", part) for part in (rows[:99], rows[99:]))
    expected = cj.regress("y ~ spline(x, knots=(3, 6), range=(0, 9))", rows)
    np.testing.assert_allclose(one.merge(two).posterior.mean, expected.posterior.mean)


@pytest.mark.parametrize(
    "terms",
    [
        "spline(x, 3):g",
        "0 + g:poly(x, 2)",
        "spline(x, 3) + spline(x, 3):g",
        "rbf(x, 3):z",
        "g + z + g:z:rbf(x, 2)",
    ],
)
def test_curves_that_would_be_forced_to_meet_are_refused(terms):
    rows = rows_at(RNG.uniform(size=50)).assign(g=list("ab") * 25, z=RNG.normal(size=50))
    with pytest.raises(cj.FormulaError, match=r"forced to meet\. Write .+ \* "):
        cj.regress(f"y ~ {terms}", rows)


def test_curves_with_their_own_heights_or_meant_to_meet():
    rows = pd.DataFrame({"g": np.repeat(["a", "b"], 100), "h": list("pq") * 100, "x": RNG.uniform(size=200)})
    rows["y"] = 5 * (rows.g == "b") + RNG.normal(0, 0.1, 200)
    start = {"g": ["a", "b"], "h": ["p", "p"], "x": [rows.x.min()] * 2}
    for terms in ("spline(x, 3) * g", "g / spline(x, 3)", "g:h + spline(x, 3):g"):
        np.testing.assert_allclose(cj.regress(f"y ~ {terms}", rows).predict(start)["mean"], [0, 5], atol=0.2)
    low, high = cj.regress("y ~ spline(x, 3) * g - g", rows).predict(start)["mean"]
    assert low == pytest.approx(high)
