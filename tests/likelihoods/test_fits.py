"""Fits with other likelihoods, as users meet them: what they take, refuse, print and keep."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import special, stats

import conjugant as cj
from conjugant.priors import Gaussian, Semiconjugate, Shrinkage


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    x, t = generator.normal(size=120), generator.uniform(0.5, 3, 120)
    size = generator.integers(1, 9, 120)
    return pd.DataFrame(
        {
            "x": x,
            "t": t,
            "g": np.resize(list("abc"), 120),
            "site": np.resize(np.arange(8), 120),
            "size": size,
            "yes": (generator.random(120) < special.expit(x)).astype(int),
            "hits": generator.binomial(size, special.expit(x)),
            "count": generator.poisson(t * np.exp(0.5 + x / 2)),
            "wild": generator.negative_binomial(0.7, 0.7 / (0.7 + t * np.exp(1 + x / 2))),
            "amount": x + generator.standard_t(3, 120),
        }
    )


MODELS = {
    "binomial": ("yes ~ x + g", {"family": "binomial"}),
    "trials": ("hits ~ x + (1 | site)", {"family": "binomial", "trials": "size"}),
    "poisson": ("count ~ x + offset(log(t))", {"family": "poisson"}),
    "negative binomial": ("wild ~ x + offset(log(t))", {"family": "negative_binomial"}),
    "student": ("amount ~ x", {"family": "student"}),
}


@pytest.fixture(scope="module")
def fits(table):
    return {name: cj.regress(formula, table, rng=1, **options) for name, (formula, options) in MODELS.items()}


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_fit_answers_the_same_without_its_rows(fits, table, name, tmp_path):
    fit = fits[name]
    fit.save(tmp_path / "fit.cj")
    for twin in (cj.load(tmp_path / "fit.cj"), pickle.loads(pickle.dumps(fit))):
        assert repr(twin) == repr(fit)
        pd.testing.assert_frame_equal(twin.predict(table[:5]), fit.predict(table[:5]))
        pd.testing.assert_frame_equal(twin.sample(9, rng=0), fit.sample(9, rng=0))


@pytest.mark.parametrize("name", MODELS)
def test_predictions_agree_with_their_own_simulation(fits, table, name):
    fit, rows = fits[name], table[:4]
    for target in ("observation", "mean"):
        predicted, predictive = (
            fit.predict(rows, level=0.8, target=target),
            fit.predictive(rows, target=target),
        )
        draws = predictive.rvs(20_000, rng=0)
        assert_allclose(draws.mean(axis=0), predicted["mean"], atol=0.04 * draws.std(axis=0).max())
        for end, share in (("lower", 0.1), ("upper", 0.9)):
            assert ((draws < predicted[end].to_numpy()).mean(axis=0) < share + 0.015).all()
            assert ((draws <= predicted[end].to_numpy()).mean(axis=0) > share - 0.015).all()
        assert_allclose(predictive.cdf(draws[0]), (draws <= draws[0]).mean(axis=0), atol=0.02)
        if name != "student":
            assert_allclose(draws.std(axis=0), predicted["sd"], rtol=0.06)


def test_a_far_upper_tail_keeps_its_digits(fits, table):
    predictive = fits["poisson"].predictive(table[:1])
    beyond = predictive.pmf(np.arange(61.0, 200.0)[:, None]).sum()
    assert 0 < beyond < 1e-20
    assert_allclose(predictive.sf(60), beyond, rtol=1e-9)
    assert_allclose(predictive.sf([[-np.inf], [-1], [np.inf]]), [[1], [1], [0]])
    assert predictive.ppf(1.0) == np.inf


@pytest.mark.parametrize("name", ["trials", "negative binomial", "student"])
@pytest.mark.filterwarnings("ignore:The scores of")
def test_loo_agrees_with_arviz(fits, table, name):
    from arviz_stats.base import array_stats

    (densities,) = fits[name].to_arviz(table).log_likelihood.values()
    densities = densities.to_numpy().reshape(-1, len(table)).T
    expected = special.logsumexp(array_stats.psislw(densities)[0] + densities, axis=1)
    assert_allclose(fits[name].loo(table)["log_density"], expected, atol=0.06)


def test_loo_agrees_with_leaving_a_row_out(fits, table):
    scores = fits["poisson"].loo(table)
    row = scores["leverage"].idxmax()
    without = cj.regress(MODELS["poisson"][0], table.drop(index=row), family="poisson", rng=0)
    predictive = without.predictive(table.loc[[row]])
    assert scores["log_density"][row] == pytest.approx(predictive.logpmf(table["count"][row])[0], abs=0.05)
    assert scores["mean"][row] == pytest.approx(predictive.mean()[0], rel=0.02)


def test_a_row_that_the_fit_leans_on_is_named(table):
    rows = table.assign(lone=table.index == 7, count=table["count"] + 50 * (table.index == 7))
    fit = cj.regress("count ~ x + lone + offset(log(t))", rows, family="poisson", rng=0)
    with pytest.warns(cj.ConjugantWarning, match=r"1 row may be too good.*: 7\."):
        fit.loo(rows)


def test_rows_trials_and_frequencies_are_the_same_data():
    totals = pd.DataFrame({"x": [0.0, 1, 2], "k": [0, 3, 7], "n": [5, 8, 9]})
    tallies = pd.DataFrame(
        {"x": [*totals["x"]] * 2, "y": [1] * 3 + [0] * 3, "f": [*totals["k"], *totals["n"] - totals["k"]]}
    )
    rows = tallies.loc[tallies.index.repeat(tallies["f"])]
    options = {"family": "binomial", "rng": 0, "draws": 2000}
    expected, *others = [
        cj.regress("y ~ x", rows, **options),
        cj.regress("k ~ x", totals, trials="n", **options),
        cj.regress("y ~ x", tallies, frequencies="f", **options),
        cj.regress_arrays(totals[["x"]], totals["k"], trials=totals["n"], **options),
    ]
    for fit in others:
        assert_allclose(fit.summary().iloc[:, :4], expected.summary().iloc[:, :4], atol=0.06)
        means = [model.predict(totals, target="mean")["mean"] for model in (fit, expected)]
        assert_allclose(*means, atol=0.005)
    assert_allclose(others[0].predict(totals)["mean"], others[0].predict(totals[["x"]])["mean"] * totals["n"])


@pytest.mark.parametrize(
    ("labels", "response", "event"),
    [
        ([False, True], "y", "y is true"),
        (["no", "Yes"], "y", "y is Yes"),
        (["present", "absent"], "C(y, reference='present')", "is absent"),
        (["alive", "dead"], "y", "y is dead"),
        (pd.Categorical(["well", "ill"], ["well", "ill"]), "y", "y is ill"),
    ],
)
def test_any_two_labels_give_the_same_signs_in_any_order(fits, table, labels, response, event):
    rows = table.assign(y=pd.Series(labels)[table["yes"]].set_axis(table.index)).sort_values(
        "yes", ascending=False
    )
    fit = cj.regress(f"{response} ~ x + g", rows, family="binomial", rng=1)
    assert event in repr(fit)
    assert_allclose(fit.posterior.mean, fits["binomial"].posterior.mean, atol=0.04)


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("count ~ x", {"count": -2}, {"family": "poisson"}, "count is -2 at row 4.*negative"),
        ("count ~ x", {"count": 2.5}, {"family": "negative_binomial"}, "2.5 at row 4.*whole.*offset"),
        ("hits ~ x", {"hits": 99}, {"family": "binomial", "trials": "size"}, "99 out of . at row 4"),
        ("yes ~ x", {"yes": 2}, {"family": "binomial"}, r"2 at row 4.*trials=.*I\(yes == 2\)"),
        ("yes ~ x", {"yes": 0.4}, {"family": "binomial"}, "0.4 at row 4.*trials="),
        ("hits ~ x", {"hits": 1, "size": 0}, {"family": "binomial", "trials": "size"}, "row 4.*0 trials"),
        ("hits ~ x", {"size": 8.5}, {"family": "binomial", "trials": "size"}, "counts, and at row 4.*8.5"),
        ("count ~ offset(log(t))", {"count": 1, "t": 0}, {"family": "poisson"}, "row 4.*exposure of 0"),
        ("g ~ x", {}, {"family": "binomial"}, "two labels.*g is 'a' at row 1"),
        ("g ~ x", {}, {}, "family='binomial'"),
        ("I(hits / size) ~ x", {}, {"family": "binomial", "weights": "size"}, "trials="),
        ("count ~ x", {}, {"family": "poisson", "trials": "size"}, "offset"),
        ("count ~ x", {}, {"family": "logistic"}, "Did you mean 'binomial'"),
        ("count ~ x", {}, {"family": "poisson", "by": "g"}, r"by=.*x \* g"),
        ("count ~ x", {}, {"family": "poisson", "prior": Shrinkage()}, r"Gaussian\(mean, cov\)"),
        ("count ~ x", {}, {"prior": Gaussian(0, 1)}, "needs its noise_sd"),
        ("count ~ x:offset(t)", {}, {"family": "poisson"}, "a term of its own"),
        ("amount ~ (1 | x)", {}, {"family": "student"}, "no noise is left"),
        ("hits ~ x", {}, {"family": "binomial", "trials": 9}, "trials must be one number for each row"),
        ("I(count > 6) ~ x", {}, {"family": "student"}, "same value.*'binomial'"),
        ("I(2 * x + (t > 2.5) * amount) ~ x", {}, {"family": "student"}, "exactly on one fit"),
        ("I((t > 2.96) * 3) ~ x + g", {}, {"family": "negative_binomial"}, "not zero.*'poisson'"),
    ],
)
def test_what_a_family_cannot_take_is_refused(table, formula, changes, options, message):
    rows = table.astype(dict.fromkeys(changes, float))
    for name, value in changes.items():
        rows.loc[3, name] = value
    with pytest.raises(cj.InputError, match=message):
        cj.regress(formula, rows, **options)


def test_what_needs_a_sufficient_statistic_is_refused(fits, table):
    fit, normal = fits["poisson"], cj.regress(MODELS["poisson"][0], table)
    attempts = [lambda: fit.update(table), lambda: fit.merge(fit), lambda: normal.merge(fit), fit.online]
    for attempt in [*attempts, lambda: fit.forget(0.5), lambda: fit.resampled(draws=50)]:
        with pytest.raises(cj.UndefinedError, match="no sufficient statistic"):
            attempt()


def test_offsets_scale_predictions_and_add_up(fits, table):
    fit, rows = fits["poisson"], table[:3]
    once, twice = (
        fit.predict(rows.assign(t=rows["t"] * times), target="mean").iloc[:, :4] for times in (1, 2)
    )
    assert_allclose(twice, 2 * once)
    assert_allclose(np.exp(fit.predict(rows, scale="link")["upper"]), once["upper"], rtol=0.02)
    with pytest.raises(cj.DataError, match="'t'"):
        fit.predict(rows[["x"]])
    split = cj.regress("count ~ x + offset(log(t) - x) + offset(x)", table, family="poisson", rng=1)
    assert_allclose(split.posterior.mean, fit.posterior.mean)


def test_rows_with_no_exposure_and_no_count_are_dropped_and_counted(fits, table):
    rows = pd.concat([table, table[:2].assign(t=0.0, count=0)])
    with pytest.warns(cj.ConjugantWarning, match="Dropped 2 rows with an exposure of 0"):
        fit = cj.regress(MODELS["poisson"][0], rows, family="poisson", missing="error", rng=1)
    assert "120 used, 2 dropped (an exposure of 0)" in repr(fit)
    assert_allclose(fit.posterior.mean, fits["poisson"].posterior.mean)


@pytest.mark.parametrize("options", [{}, {"prior": Shrinkage()}, {"by": "g"}])
def test_a_normal_offset_is_taken_from_the_response_and_put_back(table, options, tmp_path):
    cj.regress("amount ~ x + offset(t)", table[:60], **options).save(tmp_path / "fit.cj")
    fit, net = (
        cj.load(tmp_path / "fit.cj").update(table[60:]),
        cj.regress("I(amount - t) ~ x", table, **options),
    )
    assert_allclose(fit.summary(), net.summary(), rtol=1e-6)
    assert_allclose(fit.predict(table)["lower"], net.predict(table)["lower"] + table["t"], rtol=1e-6)
    if "by" not in options:
        assert_allclose(fit.loo(table)["mean"], net.loo(table)["mean"] + table["t"], rtol=1e-6)


def test_selection_keeps_an_offset(table):
    chosen, net = (cj.select(text, table) for text in ("amount ~ x + g + offset(t)", "I(amount - t) ~ x + g"))
    assert_allclose(chosen.predict(table)["mean"], net.predict(table)["mean"] + table["t"])


def test_the_population_is_the_average_over_levels(table):
    rows = table.assign(count=np.random.default_rng(0).poisson(np.exp(1 + (table["site"] - 3.5) / 4)))
    fit = cj.regress("count ~ (1 | site)", rows, family="poisson", rng=0)
    predicted = fit.predict(rows[["x"]][:1], population=True, target="mean")
    average = fit.estimate("exp(Intercept + sd(Intercept | site) ** 2 / 2)")
    assert_allclose(predicted[["lower", "upper"]].iloc[0], average.interval(), rtol=0.03)
    assert "average over levels" in " ".join(repr(fit).split())
    assert list(fit.predict({"site": [0, 99]})["note"]) == ["", "new group"]


def test_aliased_coefficients_are_nan_and_a_prior_settles_them(table):
    rows = table.assign(twin=2 * table["x"])
    with pytest.warns(cj.ConjugantWarning, match="Not identified"):
        fit = cj.regress("yes ~ x + twin", rows, family="binomial", rng=0)
    assert list(fit.summary()["mean"].isna()) == [False, True, True]
    assert fit.estimate("x + 2 * twin").mean() == pytest.approx(1, abs=0.5)
    assert fit.predict(rows[:2])["mean"].notna().all()
    settled = cj.regress(
        "yes ~ x + twin", rows, family="binomial", prior=Semiconjugate.on({"twin": (3, 0.1)}), rng=0
    )
    assert_allclose(settled.summary().loc["twin", ["mean", "sd"]], [3, 0.1], atol=0.01)
    assert settled.estimate("x + 2 * twin").mean() == pytest.approx(
        fit.estimate("x + 2 * twin").mean(), abs=0.03
    )


def test_a_column_may_be_called_shape(fits, table):
    fit = cj.regress(
        "wild ~ shape + offset(log(t))", table.assign(shape=table["x"]), family="negative_binomial", rng=1
    )
    assert_allclose(
        fit.sample(9, rng=0)[["shape", "shape_"]], fits["negative binomial"].sample(9, rng=0)[["x", "shape"]]
    )


def test_new_rows_with_no_trials_get_no_count(fits):
    with pytest.warns(cj.ConjugantWarning, match="1 row with no trials"):
        predicted = fits["trials"].predict({"x": [0, 0], "site": [1, 1], "size": [4, None]})
    assert list(predicted["mean"].isna()) == [False, True]


def test_units_and_origins_do_not_matter(fits, table):
    rows = table.assign(x=1.7e9 + 1e3 * table["x"])
    fit = cj.regress(MODELS["binomial"][0], rows, family="binomial", rng=1)
    expected = fits["binomial"].predict(table, target="mean")
    assert_allclose(fit.predict(rows, target="mean").iloc[:, :4], expected.iloc[:, :4], atol=1e-5)


def test_overdispersion_leads_the_result_with_its_size_and_its_remedy(fits, table):
    import statsmodels.api as sm

    peer = sm.GLM(
        table["wild"], sm.add_constant(table["x"]), sm.families.Poisson(), exposure=table["t"]
    ).fit()
    with pytest.warns(cj.ConjugantWarning, match="overdispersed.*too narrow.*negative_binomial"):
        fit = cj.regress(MODELS["negative binomial"][0], table, family="poisson", rng=0)
    assert repr(fit).startswith("The counts are overdispersed")
    assert fit.solved.dispersion.ratio == pytest.approx(peer.pearson_chi2 / peer.df_resid, rel=0.05)
    assert {"dispersion", "zeros"} <= {fault.kind for fault in fit.check(table).faults}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ranking = cj.compare([fit, fits["negative binomial"]], table)
    assert ranking["elpd"].idxmax().endswith("(negative_binomial)")
    assert "elpd" in ranking.plot().get_xlabel()
    with pytest.warns(cj.ConjugantWarning, match=r"overdispersed.*\(1 \| id\)"):
        cj.regress("I(size * yes) ~ x", table, family="binomial", trials="size", rng=0)
    with pytest.raises(cj.InputError, match="density"):
        cj.compare({"counts": fit, "line": cj.regress("wild ~ x", table)}, table)


def test_overdispersion_names_the_sandwich_only_where_it_is_allowed(table):
    holes = table.assign(x=table["x"].mask(np.arange(len(table)) < 5))
    for formula, rows, options in [
        ("wild ~ x", table, {}),
        ("wild ~ smooth(x)", table, {}),
        ("wild ~ x", table, {"prior": cj.priors.Semiconjugate.on({"x": (0, 1)})}),
        ("wild ~ x", holes, {"missing": "impute", "m": 2}),
    ]:
        with pytest.warns(cj.ConjugantWarning, match="overdispersed") as caught:
            cj.regress(formula, rows, family="poisson", rng=0, **options)
        try:
            is_allowed = bool(cj.regress(formula, rows, family="poisson", robust=True, rng=0, **options).rows)
        except cj.InputError:
            is_allowed = False
        assert any("robust=True" in str(warning.message) for warning in caught) == is_allowed


@pytest.mark.parametrize("name", MODELS)
def test_a_true_model_passes_its_check(fits, table, name):
    assert fits[name].check(table).findings == []


def test_the_printed_result_speaks_in_users_terms(fits, table):
    def words(fit):
        return " ".join(repr(fit).split())

    ratio = fits["binomial"].estimate("exp(x)").median()
    assert f"Odds ratios median 2.5% 97.5% x {ratio:#.3g}" in words(fits["binomial"])
    assert "Rate ratios" in words(fits["poisson"])
    assert "may well be Poisson" in words(
        cj.regress(MODELS["poisson"][0], table, family="negative_binomial", rng=0)
    )
    assert "skewed" not in words(fits["student"])
    skewed = {"y": stats.lognorm(1).ppf(np.linspace(0.001, 0.999, 300))}
    assert "typical y and not its mean" in words(cj.regress("y ~ 1", skewed, family="student", rng=0))
    assert "family='binomial'" in words(cj.regress("yes ~ x", table))
    assert "family='negative_binomial'" in words(cj.regress("count ~ x", table[:60]).update(table[60:]))
    assert "family=" not in words(cj.regress("amount ~ x", table)) + words(cj.regress("size ~ x", table))


def test_reports_have_ratios_checks_and_plots(fits, table, tmp_path):
    fits["trials"].report(tmp_path / "page.html", data=table)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    for text in ("times as high for each extra unit of x", "How often each count", "trials=", "Convergence"):
        assert text in page
    axes = fits["poisson"].plot("curve", at={"t": 2.0}, samples=0, data=table)
    assert_allclose(axes.collections[-1].get_offsets()[:, 1], 2 * table["count"] / table["t"])
    lines = axes.lines
    predicted = fits["poisson"].predictive({"x": lines[-1].get_xdata()[:1], "t": [2.0]}, target="mean")
    assert lines[-1].get_ydata()[0] == pytest.approx(predicted.median()[0])
    pyplot.close("all")


def test_the_command_line(cli, table, tmp_path):
    table.to_csv(data := tmp_path / "rows.csv", index=False)
    model, options = tmp_path / "fit.cj", ["--family", "binomial", "--trials", "size", "--seed", 1]
    printed = cli.json("regress", data, "hits ~ x", *options, "-o", model)
    assert printed["likelihood"] == "binomial"
    rows = cli.json("predict", model, data, "--trials", 1000)["predictions"]
    link = cli.json("predict", model, data, "--scale", "link")["predictions"]
    assert rows[0]["mean"] == pytest.approx(1000 * special.expit(link[0]["mean"]), rel=0.01)
    assert "No fault found" in cli("check", model, data).stdout
    assert "elpd" in cli("compare", data, "hits ~ x", "hits ~ 1", *options).stdout


def test_a_chance_that_rounds_to_zero_is_checked_without_a_warning():
    x = np.r_[np.linspace(-3, 3, 2000), -np.geomspace(10, 1e4, 100)]
    rows = {"x": x, "y": np.random.default_rng(0).logistic(size=len(x)) < 2 * x}
    fit = cj.regress("y ~ x", rows, family="binomial", rng=0)
    assert (fit.loo(rows)["sd"] == 0).any()
    assert "outliers" not in {fault.kind for fault in fit.check(rows).faults}
