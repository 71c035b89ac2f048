import numpy as np
import pandas as pd
import pytest
from scipy import stats

import conjugant as cj
from conjugant.distributions import Simulated

TEST = {"control": {"yes": 120, "no": 880}, "new": {"yes": 150, "no": 850}, "bold": {"yes": 70, "no": 430}}
RATINGS = {"old": {1: 9, 2: 5, 3: 20, 4: 41, 5: 30}, "new": {1: 12, 2: 2, 3: 11, 4: 30, 5: 52}}


def simulated_values(fit):
    rng, values = np.random.default_rng(5), list(fit.value.values())
    return np.array([rng.dirichlet(row, 300_000) @ values for row in fit.posterior.concentration])


@pytest.mark.parametrize(
    ("tally", "value"),
    [
        (TEST, None),
        (TEST, {"yes": 30, "no": 2}),
        (TEST, {"yes": -1, "no": 0}),
        (TEST, {"yes": 9, "no": -0.2}),
        (RATINGS, None),
        (RATINGS, {1: 0, 2: 0, 3: 0, 4: 9.9, 5: 25}),
    ],
)
def test_the_summary_matches_numpy_draws(tally, value):
    fit = cj.ab(tally, value=value)
    table, draws = fit.summary(0.9), simulated_values(fit)
    scale = draws.std(axis=1).max()
    expected = {
        "mean": draws.mean(axis=1),
        "sd": draws.std(axis=1),
        "lower": np.quantile(draws, 0.05, axis=1),
        "upper": np.quantile(draws, 0.95, axis=1),
        "expected_loss": (draws.max(axis=0) - draws).mean(axis=1),
    }
    for column, values in expected.items():
        np.testing.assert_allclose(table[column], values, atol=0.03 * scale, err_msg=column)
    np.testing.assert_allclose(table["prob_best"], (draws == draws.max(axis=0)).mean(axis=1), atol=0.005)
    assert table["prob_best"].sum() == pytest.approx(1, abs=1e-14)
    lifts, row = (draws[1] - draws[0]) / np.abs(draws[0]), table.iloc[1]
    assert [(lifts < row[end]).mean() for end in ("lift_lower", "lift_upper")] == pytest.approx(
        [0.05, 0.95], abs=0.003
    )
    assert (lifts < row["lift"]).mean() == pytest.approx(0.5, abs=0.005)
    assert ("mcse_prob_best" in table) == (tally is RATINGS)


@pytest.mark.parametrize("value", [None, {"yes": 30, "no": 2}, {"yes": -1, "no": 0}])
@pytest.mark.parametrize("expression", ["new - control", "new / control - 1", "(new - control) / control"])
def test_comparisons_of_two_arms_are_exact(value, expression):
    fit = cj.ab(TEST, value=value)
    draws, exact = (
        pd.DataFrame(simulated_values(fit).T, columns=fit.arms).eval(expression),
        fit.estimate(expression),
    )
    assert not isinstance(exact, Simulated)
    assert exact.mean() == pytest.approx(draws.mean(), abs=0.01 * draws.std())
    assert exact.std() == pytest.approx(draws.std(), rel=0.01)
    assert [(draws <= end).mean() for end in exact.interval(0.8)] == pytest.approx([0.1, 0.9], abs=0.003)
    assert stats.ks_2samp(exact.rvs(5000, rng=1), draws).pvalue > 1e-3


@pytest.mark.parametrize("arm", [TEST["new"], {"yes": 0, "no": 0}, {"yes": 1e9, "no": 3}, RATINGS["old"]])
@pytest.mark.parametrize("prior", [None, 1e-4])
def test_identical_arms_get_identical_answers(arm, prior):
    pair = cj.ab({"a": arm, "b": arm}, prior=prior)
    assert pair.prob_best().tolist() == [0.5, 0.5]
    if len(arm) == 2:
        assert pair.prob("b > a") == 0.5
    other = {name: count + 1 for name, count in arm.items()}
    table = cj.ab({"other": other, "a": arm, "b": arm}, prior=prior).summary()
    np.testing.assert_array_equal(table.loc["a"], table.loc["b"])
    assert table[table["count"] > 0].notna().all(axis=None)


def test_a_tiny_probability_is_printed():
    fit = cj.ab({"a": {"yes": 100, "no": 900}, "b": {"yes": 300, "no": 700}})
    chance = fit.prob_best()["a"]
    assert 1e-31 < chance < 1e-29
    assert fit.prob("a > b") == pytest.approx(chance, rel=1e-10, abs=0)
    assert f" {chance:.2e}" in repr(fit)
    assert f"1 - {chance:.2e}" in repr(fit)
    assert "below 3e-05" in repr(cj.ab({"a": {1: 500, 2: 5, 3: 5}, "b": {1: 5, 2: 5, 3: 500}}))


def test_a_simulation_follows_rng_and_its_error_is_honest():
    fit = cj.ab(RATINGS)
    pd.testing.assert_frame_equal(fit.summary(), cj.ab(RATINGS).summary())
    assert cj.ab(RATINGS, rng=1).prob_best()["new"] != fit.prob_best()["new"]
    chances = [fit.prob_best(rng=seed)["new"] for seed in range(12)]
    assert 0.5 < np.std(chances) / fit.summary().loc["new", "mcse_prob_best"] < 1.6


def test_outcomes_of_equal_value_are_one_and_stay_exact():
    fit = cj.ab(RATINGS, value={1: 0, 2: 0, 3: 0, 4: 1, 5: 1}, prior=0.8)
    assert "mcse_prob_best" not in fit.summary()
    assert fit.estimate("old").cdf(0.7) == pytest.approx(stats.beta(71 + 1.6, 34 + 2.4).cdf(0.7))
    assert fit.estimate("`5[new]`").mean() == pytest.approx(52.8 / 111)


def test_the_control():
    rows = {"arm": ["B", "Control", "A", "B"], "bought": [1, 0, 0, 0]}
    assert cj.ab(rows, arm="arm", outcome="bought").control == "Control"
    assert cj.ab({"old": TEST["new"], "new": TEST["new"]}).update({"a": {"yes": 1}}).control == "old"
    lifts = cj.ab(TEST, control="bold").summary()["lift"].tolist()
    assert lifts[1:] == [pytest.approx(0.15 / 0.14 - 1, abs=1e-3), 0]
    with pytest.raises(cj.InputError, match="no arm 'bolt'"):
        cj.ab(TEST, control="bolt")
    with pytest.raises(cj.MergeError, match="different controls"):
        cj.ab(TEST, control="bold").merge(cj.ab(TEST, control="new"))


@pytest.mark.parametrize("failure", [0, False, "No", "FALSE", 0.0])
def test_a_success_is_possible_before_the_first_one(failure):
    fit = cj.ab({"arm": ["a", "a", "b"], "outcome": [failure] * 3}, arm="arm", prior=1)
    assert fit.summary()["mean"].tolist() == pytest.approx([1 / 4, 1 / 3])


def test_an_outcome_needs_a_value():
    with pytest.raises(cj.InputError, match="no value for the outcome 'no'"):
        cj.ab(TEST, value={"yes": 1})
    with pytest.raises(cj.InputError, match="'bought', 'left'"):
        cj.ab({"a": {"bought": 1, "left": 2}})
    with pytest.raises(cj.InputError, match="'yes' must be a finite number"):
        cj.ab(TEST, value={"yes": np.nan, "no": 0})
    with pytest.raises(cj.InputError, match="worth the same"):
        cj.ab(TEST, value={"yes": 1, "no": 1})
    with pytest.raises(cj.DataError, match="'a' needs counts by name"):
        cj.ab({"a": 120, "b": 150})
    fit, more = cj.ab(TEST, value={"yes": 1, "no": 0}), {"new": {"refund": 2}}
    with pytest.raises(cj.InputError, match="'refund'"):
        fit.update(more)
    assert fit.update(more, value={"refund": -1}).value == {"yes": 1, "no": 0, "refund": -1}
    with pytest.raises(cj.MergeError, match="'yes' has two values"):
        fit.merge(cj.ab(TEST, value={"yes": 2, "no": 0}))


def test_a_control_that_may_be_worth_nothing_is_flagged():
    fit = cj.ab(TEST, value={"yes": 7, "no": -1})
    assert "may be near zero" in repr(fit)
    assert fit.summary()["prob_best"].tolist() == cj.ab(TEST).summary()["prob_best"].tolist()


def test_a_ratio_with_no_mean_says_so():
    ratio = cj.ab({"a": {"yes": 0, "no": 50}, "b": {"yes": 4, "no": 46}}).estimate("b / a")
    assert ratio.mean() == np.inf
    assert np.isnan(ratio.std())
    assert 0 < ratio.median() < np.inf


def test_an_update_keeps_the_control(tmp_path):
    fit = cj.ab({"arm": ["old", "old", "v2", "v2"], "o": [0, 1, 1, 1]}, arm="arm", outcome="o")
    fit.update({"arm": ["blue"], "o": [1]}).save(tmp_path / "test.cj")
    later = cj.load(tmp_path / "test.cj").update({"arm": ["control"], "o": [1]})
    assert later.control == "old"
    assert later.summary().loc["v2", "lift"] == pytest.approx(later.estimate("v2 / old - 1").median())


def test_a_merge_keeps_the_first_control_unless_one_was_stated():
    def arms(*names, **options):
        return cj.ab({"arm": names, "o": [0, 1]}, arm="arm", outcome="o", **options)

    both = arms("old", "v2").merge(arms("blue", "old"))
    assert (both.control, both.summary().loc["old", "lift"]) == ("old", 0)
    assert both.merge(arms("b", "c").update({"arm": ["a"], "o": [1]})).control == "old"
    assert both.merge(arms("a", "b", control="b")).control == "b"


def test_a_declared_order_of_arms_holds_however_the_rows_are_split():
    rows = pd.DataFrame({"arm": pd.Categorical(list("amzz"), list("qzma")), "o": [0, 1, 1, 0]})
    assert cj.ab([rows[:1], rows[1:]], arm="arm").arms == ["z", "m", "a"]
    assert cj.ab(rows[:1], arm="arm").update(rows[1:]).arms == ["z", "m", "a"]
    rows["o"] = pd.Categorical(rows["o"], [1, 0])
    table = cj.counts(rows, by="arm").summary()["mean"].unstack()
    assert (list(table.index), list(table.columns)) == (["z", "m", "a"], ["1", "0"])


def test_a_column_of_identifiers_is_refused_as_arms():
    with pytest.raises(cj.LimitError, match="number of arms is 20,000"):
        cj.ab({"user": np.arange(20_000), "o": np.arange(20_000) % 2}, arm="user")


@pytest.mark.parametrize(
    ("more", "blamed"), [({1: 5, 0: 5}, "outcomes '1'.* '0'"), ({"maybe": 1}, "outcome 'maybe'")]
)
def test_it_is_the_new_outcomes_that_lack_a_value(more, blamed):
    with pytest.raises(cj.InputError, match=rf"no value for the {blamed}\. There is one for 'yes'"):
        cj.ab(TEST).update({"new": more})


def test_draws_are_right_where_most_outcomes_are_unseen_in_an_arm():
    fit = cj.ab({"a": {0: 50} | dict.fromkeys(range(1, 100), 1), "b": {0: 50, 100: 1}}, prior=0.002)
    draws, table = fit.sample(40_000, rng=0), fit.summary()
    np.testing.assert_allclose(draws.mean(), table["mean"], rtol=0.02)
    np.testing.assert_allclose(draws.std(), table["sd"], rtol=0.03)
    assert fit.comparison() is fit.comparison()


def test_a_comparison_of_many_prices_matches_numpy_draws_of_every_share():
    rng = np.random.default_rng(0)
    prices = [0.0, *np.unique(rng.lognormal(3, 1.5, 60).round(2)).tolist()]
    counts = np.hstack([[[900], [950]], rng.poisson(0.7, (2, len(prices) - 1))])
    fit = cj.ab({arm: dict(zip(prices, row, strict=True)) for arm, row in zip("ab", counts, strict=True)})
    (a, b), table = (
        (rng.dirichlet(row, 50_000) @ prices for row in fit.posterior.concentration),
        fit.summary(),
    )
    assert table.loc["b", "prob_best"] == pytest.approx((b > a).mean(), abs=0.01)
    assert (a < table.loc["a", "upper"]).mean() == pytest.approx(0.975, abs=0.003)
    assert fit.prob("b > 1.2 * a", rng=0) == pytest.approx((b > 1.2 * a).mean(), abs=0.01)
    assert fit.estimate("a * `0[a]` / `0[a]`", rng=0).std() == pytest.approx(table.loc["a", "sd"], rel=0.02)
