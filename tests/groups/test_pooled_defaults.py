"""Pooling on responses that are not normal, and on factors however their levels are named."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

quiet = pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")

# How to draw n values, and their mean.
SKEWED = {
    "spend": (lambda rng, n: (rng.random(n) < 0.1) * rng.gamma(4, 10, n), 4),
    "lognormal": (lambda rng, n: rng.lognormal(size=n), np.exp(0.5)),
    "rare": (lambda rng, n: 1.0 * (rng.random(n) < 0.05), 0.05),
}


def pooled(data, formula="y ~ 1", **options):
    return cj.regress(formula, data, by="g", pool=True, rng=0, **options)


def printed(fit):
    return " ".join(repr(fit).split())


def skewed(kind, seed=0, sizes=10):
    groups = np.repeat(np.arange(60), sizes)
    return pd.DataFrame({"g": groups, "y": SKEWED[kind][0](np.random.default_rng(seed), len(groups))})


@quiet
@pytest.mark.parametrize("kind", SKEWED)
def test_the_default_covers_the_mean_of_a_skewed_response_in_unequal_groups(kind):
    fits = (pooled(skewed(kind, seed, [2, 5, 23] * 20), draws=200, chains=1) for seed in range(40))
    lower, upper = np.transpose([fit.estimate("Intercept").interval() for fit in fits])
    assert np.mean((lower < SKEWED[kind][1]) & (SKEWED[kind][1] < upper)) >= 0.875


@pytest.mark.parametrize("kind", SKEWED)
def test_a_noise_for_each_group_is_refused_where_it_collapses_and_is_not_advised(kind):
    data = skewed(kind)
    with pytest.raises(cj.DataError, match=r'collapses.*noise="shared"'):
        pooled(data, noise="group")
    fit = pooled(data, noise="shared")
    assert fit.estimate("Intercept").mean() == pytest.approx(data["y"].mean(), rel=0.02)
    assert 'noise="group"' not in printed(fit)


def test_unequal_noise_is_named_and_the_advice_works(cli):
    rng, groups = np.random.default_rng(1), np.repeat(list("abcdefgh"), 30)
    even = pd.DataFrame({"g": groups, "y": rng.normal(size=240)})
    assert "noise plainly differs" not in printed(pooled(even))
    uneven = even.assign(y=even["y"] * np.where(groups == "c", 5, 1))
    assert "too narrow for c" in printed(pooled(uneven))
    uneven.to_csv("rows.csv", index=False)
    command = ("regress", "rows.csv", "y ~ 1", "--by", "g", "--pool", "--seed", "0")
    assert "--noise group" in " ".join(cli(*command).stdout.split())
    assert cli.json(*command, "--noise", "group")["noise"] == "group"
    noise = pooled(uneven, noise="group")["c"].noise_sd.mean()
    assert noise == pytest.approx(uneven["y"][groups == "c"].std(), rel=0.15)


def test_a_saved_fit_that_has_collapsed_opens_with_a_warning(tmp_path):
    pooled(skewed("spend")).save(tmp_path / "shared.cj")
    with zipfile.ZipFile(tmp_path / "shared.cj") as old, zipfile.ZipFile(tmp_path / "group.cj", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, content.replace(b'"shared"', b'"group"') if name == "model.json" else content)
    fit = cj.load(tmp_path / "group.cj")
    assert fit.noise == "group"
    with pytest.warns(cj.ConjugantWarning, match="collapses"):
        fit.population()


@pytest.mark.parametrize("noise", ["shared", "group"])
def test_large_groups_with_no_noise_converge(noise):
    groups, x = np.repeat(np.arange(8), 5000), np.random.default_rng(0).normal(size=40_000)
    fit = pooled({"g": groups, "x": x, "y": groups * x}, "y ~ x", noise=noise)
    assert "Converged: yes" in printed(fit)
    assert fit["5"].estimate("x").interval() == pytest.approx((5, 5), abs=1e-5)


def with_levels(balanced):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(12), 12)
    kinds = np.tile(list("abcd"), 36) if balanced else rng.choice(list("abcd"), 144, p=[0.1, 0.3, 0.25, 0.35])
    data = pd.DataFrame(
        {"g": groups, "k": kinds, "h": rng.choice(["a", "m"], 144), "x": rng.normal(size=144)}
    )
    return data.assign(y=rng.normal(size=12)[groups] + (kinds == "d") + data["x"] + rng.normal(size=144))


@quiet
@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("terms", ["k", "x * k", "0 + k + h", "k * h", "k + x:h"])
def test_renaming_a_level_changes_no_prediction(terms, balanced):
    data = with_levels(balanced)
    rows = pd.concat([data[:12], data[:12].assign(g=99)])
    first, second = (
        pooled(data.replace("a", name), f"y ~ {terms}", draws=100).predict(
            rows.replace("a", name), target="mean"
        )
        for name in "az"
    )
    pd.testing.assert_frame_equal(first, second, atol=1e-3)


def test_coefficients_are_those_of_the_formula_whatever_the_sampler_uses():
    data = with_levels(False)
    data["y"] = (data["y"] - data["x"]) / 100 + (data["k"] == "b") * (2 + 3 * data["x"]) - data["x"]
    means = pooled(data, "y ~ x * k").population()["mean"]
    assert means[:8].tolist() == pytest.approx([0, -1, 2, 0, 0, 3, 0, 0], abs=0.03)


@pytest.mark.parametrize("name", "az")
def test_a_level_that_fills_its_groups_has_one_effect_for_all(name):
    data = with_levels(True).query("k != 'a'")
    data["k"] = np.where(data["g"] < 3, name, data["k"].replace("d", "c"))
    fit = pooled(data, "y ~ k")
    assert np.isfinite(fit.population()).all(axis=None)
    assert "Converged: yes" in printed(fit)


def test_groups_differ_where_a_factor_stands_in_for_the_intercept():
    data = with_levels(True)
    data["arm"] = np.where(data["g"] < 5, "control", "treated")
    contrast = pooled(data, "y ~ arm + x").estimate("arm[treated]")
    means = pooled(data, "y ~ 0 + arm + x").estimate("arm[treated] - arm[control]")
    assert means.interval() == pytest.approx(contrast.interval(), abs=0.15 * contrast.std())
