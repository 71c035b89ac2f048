"""What multilevel terms and smooths mean, what leaves their answers alone, and what is refused."""

import re

import numpy as np
import pandas as pd
import pytest
from schools import assert_alike, pupils

import conjugant as cj

DATA = pupils()


def fitted(terms, data=DATA, **options):
    return cj.regress(f"y ~ {terms}", data, **{"rng": 0, **options})


def spreads(fit):
    return [name for name in fit.population().index if name.startswith(("sd(", "corr("))]


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(x | school)", ["sd(Intercept | school)", "sd(x | school)", "corr(Intercept, x | school)"]),
        ("(0 + x | school)", ["sd(x | school)"]),
        ("(x || school)", ["sd(Intercept | school)", "sd(x | school)"]),
        ("(1 | school) + (x - 1 | school)", ["sd(Intercept | school)", "sd(x | school)"]),
        ("(1 | school/room)", ["sd(Intercept | school)", "sd(Intercept | school:room)"]),
        ("(1 | school:room)", ["sd(Intercept | school:room)"]),
        (
            "(track || rater)",
            [f"sd({name} | rater)" for name in ("Intercept", "track[a]", "track[b]", "track[c]")],
        ),
        ("school + (1 | school)", ["sd(Intercept | school)"]),
        ("s(z, by=track)", [f"sd(s(z):track[{level}])" for level in "abc"]),
        ("smooth(z, by=x)", ["sd(smooth(z):x)"]),
    ],
)
def test_each_spelling_has_its_spreads(terms, names):
    assert spreads(fitted(f"x + {terms}")) == names


def test_a_dot_leaves_the_groupings_out():
    assert fitted(". + (1 | rater)", DATA[["y", "x", "rater"]]).names == ["Intercept", "x"]


def test_labels_that_join_alike_are_different_levels():
    data = DATA.assign(a=np.resize(["1", "11", "1:1", "1"], 120), b=np.resize(["11", "1", "1", "1:1"], 120))
    assert fitted("(1 | a:b)", data).deviations("b:a").index.get_level_values("a:b").nunique() == 4


@pytest.mark.parametrize(
    ("terms", "data", "error", "cause"),
    [
        ("(1 | g)", DATA.assign(g="a"), cj.DataError, "g has only one level"),
        ("(1 | g)", DATA.assign(g=range(120)), cj.DataError, "No level of g has more rows.*se="),
        (
            "x + (x | g)",
            DATA.assign(g=np.arange(120) // 2),
            cj.DataError,
            "No level of g has more rows than its 2",
        ),
        ("(1 | school) + (1 | school)", DATA, cj.FormulaError, "intercept varies with school twice"),
        ("(x | school) + (z | school)", DATA, cj.FormulaError, r"twice.*0 \+"),
        ("(1 | school:room) + (1 | room:school)", DATA, cj.FormulaError, "twice"),
        (
            "(1 | school) + (1 | g)",
            DATA.assign(g=-DATA["school"]),
            cj.DataError,
            "divide the rows in the same way",
        ),
        ("rater + (1 | rater)", DATA, cj.DataError, r"say nothing of sd\(Intercept \| rater\)"),
        ("(k | school)", DATA.assign(k=2.0), cj.DataError, r"say nothing of sd\(k \| school\)"),
        ("(1 | school)", DATA.assign(y=DATA["school"] ** 0.5), cj.DataError, "no variation is left"),
        (
            "x + (1 | school)",
            DATA.assign(y=DATA["x"] / 3 + DATA["school"]),
            cj.DataError,
            "no variation is left",
        ),
        ("x + (x | school)", DATA.assign(y=DATA["x"] * DATA["school"]), cj.DataError, "no variation is left"),
        (
            "(1 | school) + (1 | room)",
            DATA.assign(y=DATA["school"] ** 0.5 + DATA["room"]),
            cj.DataError,
            "no variation",
        ),
        ("(1 | school)", DATA.assign(y=3.0), cj.DataError, "never varies"),
        ("(x * z | school)", DATA.assign(x=DATA["x"] + 1e8), cj.DataError, "Subtract a typical value"),
        ("smooth(x)", DATA.assign(y=2 * DATA["x"]), cj.DataError, "no variation is left"),
        ("smooth(k)", DATA.assign(k=DATA["room"] % 2), cj.DataError, "three distinct values"),
        ("smooth(room)", DATA.assign(y=DATA["room"] ** 2), cj.DataError, "no variation is left"),
        ("smooth(k)", DATA.assign(k=1.0), cj.DataError, "every value is 1"),
        ("smooth(x, 10)", DATA, cj.FormulaError, "need not be chosen"),
        ("s(x, k=10)", DATA, cj.FormulaError, "need not be chosen"),
        ("s(x, z)", DATA, cj.FormulaError, "two predictors"),
        ("s(x):s(z)", DATA, cj.FormulaError, "two smooths"),
        ("0 + s(x)", DATA, cj.FormulaError, "needs the intercept"),
        ("(s(x) | school)", DATA, cj.FormulaError, "by=g"),
        ("(1 | schol)", DATA, cj.InputError, "school"),
    ],
)
def test_a_model_that_the_rows_cannot_support_is_refused_by_name(terms, data, error, cause):
    with pytest.raises(error, match=cause):
        fitted(terms, data)


def test_what_a_sampled_fit_cannot_do_is_refused():
    fit = fitted("x + (1 | school)")
    for call, cause in [
        (lambda: fitted("x + (1 | school)", by="track"), "by="),
        (lambda: fitted("s(x)", prior=cj.priors.Shrinkage()), "Spreads"),
        (lambda: fitted("x", prior=cj.priors.Spreads(1)), "has none"),
        (
            lambda: fitted("(1 | school)", prior=cj.priors.Spreads({"sd(x | school)": 1})),
            r"Intercept \| school",
        ),
        (lambda: fitted("(1 | school)", se="w", weights="w"), "leave out weights"),
        (lambda: fitted("(1 | school)", se="x"), "standard error must be positive.*row"),
        (lambda: fit.update(DATA, se="w"), "cannot have se"),
        (lambda: fit.merge(fitted("x + (1 | school)", se="w")), "standard errors"),
        (lambda: fit.merge(fitted("x + (x | school)")), r"different terms.*\(1 \+ x \| school\)"),
        (lambda: fit.deviations("schol"), "school"),
        (lambda: fit.forget(0.5), "update"),
        (fit.online, "update"),
        (lambda: cj.select("y ~ x + z + (1 | school)", DATA), "select"),
    ]:
        with pytest.raises(cj.ConjugantError, match=cause):
            call()


def test_a_level_for_each_row_is_accepted_with_standard_errors():
    with pytest.warns(cj.ConjugantWarning, match="1 row with missing values in w"):
        assert fitted("x + (1 | row)", DATA.assign(row=range(120), w=DATA["w"].drop(3)), se="w").rows == 119


EVERY_TERM = "x + track + (x + track | school) + (1 | school:room) + (z || rater)"


@pytest.mark.filterwarnings("ignore:.*converge")
def test_merged_and_updated_fits_have_the_batch_fits_statistics():
    # The first part lacks a track and some levels of every grouping, and the origins are far off.
    data = DATA.assign(x=DATA["x"] + 1e6, y=DATA["y"] + 1e8)
    is_first = (data["track"] != "a") & (data["school"] > 2) & (data["rater"] != "r1")
    whole, first, second = (
        fitted(EVERY_TERM, part, weights="w", draws=50) for part in (data, data[is_first], data[~is_first])
    )
    for fit in (first.merge(second), second.merge(first), first.update(data[~is_first])):
        ours, theirs = (each.posterior.draws.last[1].effects.problem for each in (fit, whole))
        for one, other in zip(ours.terms, theirs.terms, strict=True):
            assert one.rows == pytest.approx(other.rows, abs=1e-6)
            assert one.within.T @ one.within == pytest.approx(
                other.within.T @ other.within, rel=1e-6, abs=1e-6
            )
        for numbers, pair in ours.pairs.items():
            sums = [each.sums[..., np.lexsort(each[:2])] for each in (pair, theirs.pairs[numbers])]
            assert sums[0] == pytest.approx(sums[1], abs=1e-6)


def test_frequencies_repeat_rows():
    terms = "x + (x | school) + (1 | rater)"
    assert_alike(
        fitted(terms, frequencies="w").population(),
        fitted(terms, DATA.loc[DATA.index.repeat(DATA["w"])]).population(),
        0.2,
    )


def test_units_names_order_and_origins_change_no_prediction():
    terms, names = "x * z + track + (x * z + track | school) + (1 | rater)", {"a": "q", "b": "c", "c": "a"}
    other = DATA.assign(
        y=1e-6 * DATA["y"], x=1e5 * DATA["x"] + 2e9, z=DATA["z"] + 2000, track=DATA["track"].map(names)
    )
    other = other.assign(school=[f"s{20 - school}" for school in DATA["school"]])
    again = fitted("(1 | rater) + (track + z * x | school) + track + z * x", other[::-1], draws=1500)
    fit = fitted(terms, draws=1500)
    for change in ({}, {"school": "new"}):
        ours, theirs = (
            each.predict(rows[::10].assign(**change), target="mean", level=0.8)
            for each, rows in ((fit, DATA), (again, other))
        )
        assert_alike(theirs.iloc[:, :4] * 1e6, ours, 0.15)


def test_a_predictor_near_a_billion_keeps_its_digits():
    terms, far = "x * track + (x | school) + (1 | rater)", DATA.assign(x=DATA["x"] + 1e9, y=DATA["y"] + 1e9)
    near = far.assign(x=far["x"] - 1e9, y=far["y"] - 1e9)
    ours, theirs = (fitted(terms, data).predict(data[::10], level=0.8) for data in (far, near))
    assert_alike(ours.iloc[:, :4] - [1e9, 0, 1e9, 1e9], theirs, 0.05)


def test_a_seed_gives_the_same_draws_whatever_the_levels_are_called():
    terms, other = "x + (x | school) + (1 | rater)", DATA.assign(school=20 - DATA["school"])[::-1]
    assert_alike(fitted(terms, other).population(), fitted(terms).population())


def test_a_prior_sets_the_scales_of_the_spreads():
    tight = fitted("x + (x || rater)", prior=cj.priors.Spreads({"sd(x|rater)": 1e-3})).population()["mean"]
    assert (tight["sd(x | rater)"] < 0.01, tight["sd(Intercept | rater)"] > 0.3) == (True, True)
    pooled = fitted("x", by="rater", pool=True, prior=cj.priors.Spreads({"sd(x)": 1e-3})).population()["mean"]
    assert pooled["sd(x)"] < 0.01


def test_pooling_is_the_model_with_every_coefficient_varying():
    pooled, fit = fitted("x", by="school", pool=True, draws=2500), fitted("x + (x | school)", draws=2500)
    assert_alike(pooled.population(0.8), fit.population(0.8), 0.12)
    rows = DATA[::20].assign(school=[1, 2, 3, 4, 98, 99])
    for population in (False, True):
        assert_alike(*(each.predict(rows, level=0.8, population=population) for each in (pooled, fit)), 0.1)


def test_what_the_rows_do_not_identify_is_nan_and_the_rest_is_answered():
    data = DATA.assign(twice=2 * DATA["x"])
    with pytest.warns(cj.ConjugantWarning, match="Not identified.*x, twice"):
        fit = fitted("x + twice + z + (1 | school)", data)
    assert fit.population()["mean"].isna().tolist() == [False, True, True, False, False, False]
    plain = fitted("x + z + (1 | school)")
    assert_alike(fit.predict(data[:5]), plain.predict(data[:5]), 0.1)
    assert fit.estimate("x + 2 * twice").mean() == pytest.approx(plain.estimate("x").mean(), abs=0.02)
    with pytest.warns(cj.ConjugantWarning, match="not identified"):
        assert fit.predict(data[:1].assign(twice=0))["note"].tolist() == ["not identified"]
    assert "nan" in repr(fit).lower()


@pytest.mark.parametrize(("is_first", "advice"), [(DATA["z"].abs() > 0.5, "update"), (DATA["z"] < 0, "both")])
def test_smooths_merge_on_the_knots_that_the_refusal_prints(is_first, advice):
    first, second = fitted("smooth(z)", DATA[is_first]), fitted("smooth(z)", DATA[~is_first])
    with pytest.raises(cj.MergeError, match=advice) as refusal:
        first.merge(second)
    term = re.search(r"smooth\(z, knots=.*\)", str(refusal.value))[0]
    first = fitted(term, DATA[is_first]) if advice == "both" else first
    merged = first.merge(fitted(term, DATA[~is_first]))
    assert_alike(merged.predict(DATA[:9]), fitted(term).predict(DATA[:9]), 1e-4)


def test_smooths_over_a_given_range_merge():
    term = "s(z, range=(-4, 4))"
    assert fitted(term, DATA[:70]).merge(fitted(term, DATA[70:])).rows == 120


def test_curves_by_level_have_their_own_heights_and_shapes():
    rng = np.random.default_rng(0)
    x, g = rng.uniform(size=300), np.resize([0, 1], 300)
    truth = np.where(g, 5 + np.sin(6 * x), x)
    data = pd.DataFrame({"x": x, "g": np.array(["p", "q"])[g], "y": truth + rng.normal(0, 0.1, 300)})
    for terms in ("smooth(x, by=g)", "s(x) + s(x, by=g)"):
        assert np.abs(fitted(terms, data).predict(data)["mean"] - truth).max() < 0.12


def test_curves_by_level_go_with_slopes_where_all_are_measured_at_the_same_few_times():
    rng, (chick, time) = np.random.default_rng(0), np.divmod(np.arange(160), 8)
    y = (1 + chick % 2) * time**2 / 8 + rng.normal(size=20)[chick] * time + rng.normal(size=160)
    fit = fitted(
        "s(time, by=C(diet)) + (time | chick)", {"y": y, "time": time, "chick": chick, "diet": chick % 2}
    )
    assert fit.noise_sd.mean() == pytest.approx(1, abs=0.15)


def test_a_smooth_takes_three_values_or_few_rows_or_no_noise_and_widens_past_its_range():
    fit = fitted("smooth(room)")
    assert fit.predict({"room": [1, 2, 3]})["mean"].to_numpy() == pytest.approx(
        DATA.groupby("room")["y"].mean(), abs=0.4
    )
    beyond = fit.predict({"room": [4, 5, 6]}, target="mean")
    assert (beyond["sd"].is_monotonic_increasing, set(beyond["note"])) == (True, {"extrapolated"})
    assert np.diff(beyond["mean"], 2) == pytest.approx(0, abs=1e-9)
    assert fitted("s(x)", DATA[:6]).convergence.converged
    x = np.linspace(0, 6, 200)
    assert fitted("s(x)", {"x": x, "y": np.sin(x)}).predict({"x": [2.0]})["mean"][0] == pytest.approx(
        np.sin(2), abs=1e-4
    )
