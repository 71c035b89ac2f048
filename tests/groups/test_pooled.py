"""The hierarchical model, against statsmodels and seeded simulation."""

import _thread
import threading
import time

import numpy as np
import pandas as pd
import pytest
from grouped import GroupContract, stores

import conjugant as cj

quiet = pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")


def pooled(data, formula="y ~ x", **options):
    return cj.regress(formula, data, by="store", pool=True, **{"rng": 0, **options})


def simulate(groups, rows, rng, slope_sd=0.5):
    """Rows, with as many again held out, and the true coefficients."""
    truth = rng.normal([1, 2], [1, slope_sd], (groups, 2))
    store, x = np.tile(np.repeat(np.arange(groups), rows), 2), rng.normal(size=2 * groups * rows)
    noise = rng.lognormal(0, 0.25, groups)[store] * rng.normal(size=len(x))
    data = pd.DataFrame({"store": store, "x": x, "y": truth[store, 0] + truth[store, 1] * x + noise})
    return data[: groups * rows], data[groups * rows :], truth


def coverage(groups, rows, repeats, **options):
    rng, coefficients, new_rows = np.random.default_rng(groups), [], []
    for _ in range(repeats):
        data, held_out, truth = simulate(groups, rows, rng)
        fit, held_out = pooled(data, rng=rng, **options), held_out[:: max(rows // 4, 1)]
        summary, predictions = fit.summary(0.9), fit.predict(held_out, level=0.9)
        coefficients.append(((summary["lower"] < truth.ravel()) & (truth.ravel() < summary["upper"])).mean())
        new_rows.append(held_out["y"].between(predictions["lower"], predictions["upper"]).mean())
    return np.mean(coefficients), np.mean(new_rows)


@quiet
@pytest.mark.parametrize(("groups", "rows", "repeats"), [(600, 4, 2), (8, 30, 60), (2, 10, 200)])
@pytest.mark.parametrize("noise", ["shared", "group"])
def test_90_percent_intervals_cover(groups, rows, repeats, noise):
    covered = coverage(groups, rows, repeats, draws=400, chains=1, noise=noise)
    assert covered == pytest.approx((0.9, 0.9), abs=0.03)


@quiet
def test_a_spread_of_zero_mixes_and_is_found_small():
    tables = (simulate(50, 10, np.random.default_rng(seed), slope_sd=0)[0] for seed in range(10))
    spreads = pd.DataFrame([pooled(data, draws=1000).population().loc["sd(x)"] for data in tables])
    assert spreads["ess"].min() / 4 >= 200
    assert spreads["mean"].mean() < 0.15


@pytest.mark.filterwarnings("ignore")
def test_many_groups_with_shared_noise_are_close_to_mixedlm():
    import statsmodels.formula.api as smf

    rng = np.random.default_rng(7)
    data, *_ = simulate(200, 12, rng)
    data = data.assign(size=rng.normal(size=200)[data["store"]], x=3 * data["x"] + 4)
    data["y"] = 10 * (data["y"] + data["size"])
    theirs = smf.mixedlm("y ~ x + size", data, groups="store", re_formula="~x").fit()
    fit = pooled(data, "y ~ x + size", noise="shared")
    ours = fit.population()
    sds = np.sqrt(np.diag(theirs.cov_re))
    expected = [*theirs.fe_params, theirs.scale**0.5, *sds, theirs.cov_re.iloc[0, 1] / sds.prod()]
    assert list(ours.index) == [
        "Intercept",
        "x",
        "size",
        "noise_sd",
        "sd(Intercept)",
        "sd(x)",
        "corr(Intercept, x)",
    ]
    assert ((ours["mean"] - expected).abs() < 0.35 * ours["sd"]).all()
    np.testing.assert_allclose(ours["sd"][:3], theirs.bse_fe, rtol=0.05)
    slopes = fit.summary().xs("x", level="coefficient")
    effects = [theirs.random_effects[store]["x"] + theirs.fe_params["x"] for store in range(200)]
    assert ((slopes["mean"] - effects).abs() < 0.15 * slopes["sd"]).all()
    assert fit.summary().xs("size", level="coefficient")["mean"].nunique() == 1


def test_new_groups_are_predicted_from_the_population():
    data, *_ = simulate(2300, 5, np.random.default_rng(8))
    fit, new = pooled(data[data["store"] < 300]), data[data["store"] >= 300][::5]
    table = fit.predict(new, level=0.9)
    assert (table["note"] == "new group").all()
    assert new["y"].between(table["lower"], table["upper"]).mean() == pytest.approx(0.9, abs=0.03)
    np.testing.assert_allclose(fit.predictive(new[:50]).cdf(table["upper"][:50]), 0.95, atol=1e-3)
    row = {"store": [-1, 4, 4], "x": [0.0, 2.0, None]}
    with pytest.warns(cj.ConjugantWarning, match="missing input"):
        means = fit.predict(row, target="mean")
    between = np.hypot(fit.estimate("Intercept").std(), fit.estimate("sd(Intercept)").mean())
    line = fit.estimate("Intercept[4] + 2 * x[4]")
    assert means["sd"].tolist() == pytest.approx([between, line.std(), np.nan], rel=0.02, nan_ok=True)
    assert tuple(means.iloc[1, 2:4]) == pytest.approx(line.interval(), abs=0.2 * line.std())


@pytest.mark.parametrize("target", ["observation", "mean"])
@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
def test_intervals_are_the_quantiles_of_heavy_tailed_mixtures(target, level):
    fit = pooled(stores(2, 4))
    rows = {"store": ["s0", "s1", "new"] * 3, "x": np.repeat([0.0, 2, 50], 3)}
    table, distribution = fit.predict(rows, level=level, target=target), fit.predictive(rows, target=target)
    tails = [distribution.cdf(table["lower"]), distribution.sf(table["upper"])]
    np.testing.assert_allclose(tails, (1 - level) / 2, rtol=0.03)
    np.testing.assert_allclose(table["sd"], distribution.std())


def test_a_line_through_the_origin_is_certain_there():
    table = pooled(stores(4, 10), "y ~ 0 + x").predict({"store": ["s0", "new"], "x": [0, 0]}, target="mean")
    assert (table.iloc[:, :4] == 0).all(axis=None)


def test_one_group_answers_as_a_regression_does():
    data = stores(6, 15)
    fit = pooled(data)
    group, rows = fit["s2"], data[data["store"] == "s2"]
    pd.testing.assert_frame_equal(group.summary(), fit.summary().loc["s2"])
    pd.testing.assert_frame_equal(group.predict(rows[["x"]]), fit.predict(rows))
    assert group.prob("x > 2") == fit.prob("x[s2] > 2")
    assert group.sample(50, rng=0).equals(fit.sample(50, rng=0)["s2"].rename_axis(columns=None))
    assert "15 used" in repr(group)
    pd.testing.assert_frame_equal(fit.unpooled.summary(), cj.regress("y ~ x", data, by="store").summary())


def test_units_and_offsets_do_not_matter():
    data = stores(8, 12)
    moved = data.assign(x=1e3 * data["x"] + 1.7e9, y=1e-3 * data["y"] + 1e6)
    plain, shifted = pooled(data).predict(data), pooled(moved).predict(moved)
    assert (((shifted["mean"] - 1e6) * 1e3 - plain["mean"]).abs() < 0.03 * plain["sd"]).all()
    np.testing.assert_allclose(shifted["sd"] * 1e3, plain["sd"], rtol=0.05)


def test_groups_of_one_row_and_perfect_fits_are_pooled():
    data = pd.concat([stores(8, 12), pd.DataFrame({"store": ["one"], "x": [0.5], "y": [2.0]})])
    assert np.isfinite(pooled(data).summary()).all(axis=None)
    exact = pooled(data.assign(y=data["x"] * (1 + (data["store"] > "s3"))))
    assert "at its floor" in repr(exact)
    assert exact.summary().loc[("s7", "x"), "mean"] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize("noise", [1e-4, 3e-6])
def test_nearly_perfect_rows_get_intervals_as_narrow_as_their_noise(noise):
    data = stores(8, 40)
    errors = np.random.default_rng(7).normal(0, noise, len(data))
    fit = pooled(data.assign(y=data["x"] * (1 + (data["store"] > "s3")) + errors))
    assert fit.noise_sd.mean() == pytest.approx(errors.std(), rel=0.1)
    assert fit.summary()["sd"].mean() == pytest.approx(fit.unpooled.summary()["sd"].mean(), rel=0.25)
    assert "floor" not in repr(fit)


def test_a_seed_fixes_the_draws_and_too_few_are_flagged():
    data = stores(5, 10)
    with pytest.warns(cj.ConjugantWarning, match="not converged"):
        fit = pooled(data, draws=20, chains=3, rng=None)
    assert fit.posterior.groups.shape == (5, 3, 3, 20)
    np.testing.assert_array_equal(fit.resampled().posterior.groups, fit.posterior.groups)
    assert not np.array_equal(fit.resampled(rng=1).posterior.groups, fit.posterior.groups)


def test_an_interrupt_stops_the_sampler(interruptible):
    fit = pooled(stores(50, 10)).resampled(draws=200_000, chains=2)
    threading.Timer(0.2, _thread.interrupt_main).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        fit.summary()
    assert time.monotonic() - start < 2


def test_mistakes_are_refused():
    data = stores(2, 10).assign(a=lambda frame: frame["store"] == "s0", twin=lambda frame: frame["x"] * 2)
    for call, message in [
        (lambda: pooled(data, "y ~ x + twin"), "do not identify x, twin"),
        (lambda: pooled(data[data["a"]].assign(a=2.0), "y ~ 0 + x + a"), "more groups"),
        (lambda: pooled(data.assign(store=range(20))), "never varies within a group"),
        (lambda: pooled(data, prior=cj.priors.Shrinkage()), "learned from the data"),
        (lambda: pooled(data, noise="both"), "'group' or 'shared'"),
        (lambda: pooled(data, draws=0), "draws must be"),
        (lambda: pooled(data, draws=10**9), "size of the draws"),
        (lambda: pooled(data).merge(pooled(data, noise="group")), "noise='shared'"),
        (lambda: pooled(data).log_evidence, "undefined"),
    ]:
        with pytest.raises(cj.InputError, match=message):
            call()


class TestHierarchical(GroupContract):
    tolerance = 0.25
    plots = ("groups", "trace")

    def fit(self, data):
        return pooled(data)
