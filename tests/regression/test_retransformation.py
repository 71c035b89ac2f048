"""Predictions of y from a model of log(y) or sqrt(y), against simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import conjugant as cj
from conjugant.errors import UndefinedError

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=120), "g": np.arange(120) % 15, "w": rng.gamma(6, 0.2, 120)})
DATA["y"] = np.exp(4 + 0.3 * DATA.x + rng.normal(0, 0.5, 15)[DATA.g] + rng.normal(0, 0.4, 120))
NEW = pd.DataFrame({"x": [-1.0, 1.5], "g": [3, 4], "w": [0.5, 2.0]})


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("log(y)", np.exp),
        ("log10(y)", lambda z: 10**z),
        ("log(y + 1)", np.expm1),
        ("log1p(y)", np.expm1),
        ("I(-100 * log(y / 3, 2))", lambda z: 3 * 2 ** (-z / 100)),
        ("sqrt(y + 100)", lambda z: z**2 - 100),
        ("scale(y)", lambda z: DATA.y.mean() + DATA.y.std() * z),
    ],
)
def test_the_response_has_its_mean_its_median_and_exact_quantiles(response, undo):
    fit = cj.regress(f"{response} ~ x", DATA, weights="w")
    plain, rows = fit.predict(NEW), fit.predict(NEW, scale="response")
    assert list(rows) == ["mean", "sd", "lower", "upper", "median", "note"]
    assert_allclose(rows[["lower", "upper"]], np.sort(undo(plain[["lower", "upper"]]), axis=1))
    assert_allclose(rows["median"], undo(plain["mean"]))
    # Each draw's mean response, by Gauss and Hermite's rule.
    draws, (nodes, weights) = fit.sample(20_000, rng=0), np.polynomial.hermite_e.hermegauss(20)
    means = fit.predict(NEW, target="mean", scale="response")
    assert_allclose(means["mean"], rows["mean"])
    for row, line in zip(NEW.itertuples(), means.itertuples(), strict=True):
        centres, sds = draws.Intercept + draws.x * row.x, draws.noise_sd / np.sqrt(row.w)
        expected = undo(centres.to_numpy()[:, None] + np.outer(sds, nodes)) @ weights / weights.sum()
        ends = np.quantile(expected, [0.5, 0.025, 0.975])
        assert_allclose([line.mean, line.lower, line.upper], ends, atol=0.1 * expected.std())
        assert line.sd == pytest.approx(expected.std(), rel=0.03)
    assert rows["sd"][1] == pytest.approx(undo(fit.predictive(NEW).rvs(100_000, rng=0))[:, 1].std(), rel=0.04)


@pytest.mark.parametrize("response", ["I(1 / y)", "I(y ** 2)", "log(log(y))", "log(y / w)", "I(y - x)"])
def test_what_cannot_be_undone_is_refused(response):
    with pytest.raises(UndefinedError, match="Leave scale unset"):
        cj.regress(f"{response} ~ g", DATA).predict(NEW, scale="response")


def test_a_plain_response_is_left_alone_and_rows_without_answers_keep_their_notes():
    plain = cj.regress("y ~ x", DATA)
    pd.testing.assert_frame_equal(plain.predict(NEW, scale="response"), plain.predict(NEW))
    fit = cj.regress("log(y) ~ x", DATA, weights="w")
    with pytest.warns(cj.ConjugantWarning):
        rows = fit.predict({"x": [np.nan, 1.0], "w": [1.0, np.nan]}, scale="response", target="mean")
    assert rows["note"].tolist() == ["missing input", "no weight"]
    assert rows["mean"].isna().all()
    assert rows["median"].notna().tolist() == [False, True]
    with pytest.raises(UndefinedError, match=r"log\(y\)"):
        fit.predictive(NEW, scale="response")


@pytest.mark.parametrize("prior", [None, cj.priors.Shrinkage()])
def test_each_group_has_its_own_noise(prior):
    rows = DATA.assign(g=3 + DATA.g % 2)
    fit = cj.regress("log(y) ~ x", rows, by="g", prior=prior)
    alone = [
        fit[row.g].predict(NEW[row.Index :][:1], scale="response", target="mean") for row in NEW.itertuples()
    ]
    assert_allclose(
        fit.predict(NEW, scale="response", target="mean").iloc[:, :5], pd.concat(alone).iloc[:, :5], rtol=1e-5
    )


@pytest.mark.parametrize(
    "options", [{"formula": "log(y) ~ x + (1 | g)"}, {"formula": "log(y) ~ x", "by": "g", "pool": True}]
)
def test_the_populations_mean_includes_the_spread_between_groups(options):
    fit = cj.regress(data=DATA, rng=0, **options)
    expected = fit.means("x", at=NEW.x, population=True)
    found = fit.predict(NEW[["x"]], target="mean", scale="response", population=True)
    for name in ("mean", "lower", "upper"):
        assert_allclose(found[name], expected[name], atol=0.1 * expected["sd"].max())
    assert_allclose(fit.predict(NEW.assign(g=99), scale="response")["mean"], found["mean"], rtol=1e-6)


def test_a_selection_predicts_the_response_too():
    averaged = cj.select("log(y) ~ x + w", DATA)
    assert_allclose(averaged.predict(NEW, scale="response")["upper"], np.exp(averaged.predict(NEW)["upper"]))


def test_standard_errors_are_said_to_be_of_the_logarithm_and_suspected_if_they_are_not():
    studies = DATA.assign(of_log=0.4, of_y=0.4 * DATA.y)
    fit = cj.regress("log(y) ~ x + (1 | g)", studies, se="of_log", rng=0)
    assert "Standard errors: of_log, taken to be those of log(y)" in repr(fit)
    assert "true value" in fit.means("x", studies, at=[0]).notes[0]
    with pytest.warns(cj.ConjugantWarning, match="divide each by its y"):
        assert "divide each" in repr(cj.regress("log(y) ~ x", studies, se="of_y", rng=0)).replace("\n", " ")
