"""The default prior of a test, and when it names a winner."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import conjugant as cj


def conversions(**arms):
    return {name: {"yes": yes, "no": trials - yes} for name, (yes, trials) in arms.items()}


def test_no_success_in_a_small_arm_is_no_lead():
    test = cj.ab(conversions(control=(10, 20_000), new=(0, 500)))
    row = test.summary().loc["new"]
    assert row["prob_best"] < 0.4
    assert row["lift"] < 0 < row["lift_upper"]
    prior = stats.beta(*test.prior_concentration[1])
    assert prior.median() == pytest.approx(10.5 / 20_501, rel=0.02)


def test_it_is_jeffreys_prior_at_common_rates_and_the_same_for_either_outcome():
    common = conversions(a=(40, 100), b=(11, 20))
    pd.testing.assert_frame_equal(cj.ab(common).summary(), cj.ab(common, prior="jeffreys").summary())
    rare, mirrored = conversions(a=(3, 900), b=(0, 40)), conversions(a=(897, 900), b=(40, 40))
    np.testing.assert_allclose(cj.ab(rare).summary()["mean"], 1 - cj.ab(mirrored).summary()["mean"])


def test_identical_arms_of_unequal_size_are_treated_fairly():
    """Every count of the small arm is weighed by its probability, so nothing is simulated."""
    counts = np.arange(12)
    tests = [cj.ab(conversions(control=(97, 97_000), small=(count, 3000))) for count in counts]
    chances, weights = np.array([test.prob_best()["small"] for test in tests]), stats.poisson(3).pmf(counts)
    assert weights @ (chances > 0.95) < 0.05
    assert weights @ (chances < 0.05) < 0.06
    assert weights @ [test.estimate("small").median() for test in tests] == pytest.approx(0.001, rel=0.04)


def test_the_pool_does_not_hold_back_an_arm_that_differs():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        rows = {"arm": ["a"] * 12 + ["b"] * 12, "y": rng.poisson([3] * 12 + [15] * 12)}
        test = cj.ab(rows, arm="arm", outcome="y")
        covered.append(0.025 < (test.sample(400, rng)["a"] < 3).mean() < 0.975)
    assert np.mean(covered) > 0.87


def test_revenue_does_not_favour_the_small_arm():
    rng, means = np.random.default_rng(0), []
    for _ in range(200):
        spent = np.where(rng.random(4000) < 0.05, (20 * rng.lognormal(-0.5, 1, 4000)).round(), 0)
        test = cj.ab({"arm": np.arange(4000) >= 3800, "spent": spent}, arm="arm")
        means.append(test.posterior.mean @ list(test.value.values()))
    large, small = np.transpose(means)
    assert 0.35 < (small > large).mean() < 0.52
    assert small.mean() == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("extra", [{}, {"pro": 30}])
def test_an_outcome_that_no_arm_has_had_changes_nothing(extra, tmp_path):
    arms = {"control": {"free": 9000, "basic": 1000, **extra}, "new": {"free": 930, "basic": 70}}
    values = {"free": 0, "basic": 10, **extra}
    plain, priced = cj.ab(arms, value=values), cj.ab(arms, value=values | {"enterprise": 5000})
    pd.testing.assert_frame_equal(priced.summary(), plain.summary())
    for question in ("new > control", "new * new > 0.5 * control", "basic[new] / new > 0.2"):
        assert priced.prob(question, rng=0) == pytest.approx(plain.prob(question, rng=0), abs=0.01)
    assert "No arm has had enterprise" in repr(priced)
    assert priced.predict(10**6).loc["new", "enterprise"].tolist() == [0, 0, 0, 0]
    with pytest.raises(cj.UndefinedError, match="prior='jeffreys'"):
        priced.estimate("enterprise[new]")
    stated = cj.ab(arms, value=priced.value, prior="jeffreys")
    assert stated.estimate("enterprise[new]").mean() > 0
    assert priced.update({"new": {"enterprise": 1}}).summary()["mean"]["new"] > 4


def test_before_any_purchase_nothing_is_certain():
    test = cj.ab({"a": {"free": 900}, "b": {"free": 100}}, value={"free": 0, "basic": 9, "pro": 29})
    assert (test.summary()["upper"] > 0.02).all()
    assert "Undecided" in repr(test)


def test_units_of_value_do_not_matter():
    arms = {"a": {"x": 50, "y": 3, "z": 1}, "b": {"x": 9, "y": 2}}
    small, large = (cj.ab(arms, value={"x": unit, "y": 2 * unit, "z": 9 * unit}) for unit in (1e-100, 1e100))
    np.testing.assert_allclose(small.prior_concentration, large.prior_concentration)


def test_only_a_stated_prior_has_evidence(cli):
    arms = conversions(a=(1, 4), b=(0, 2))
    for default in (None, cj.priors.Dirichlet()):
        with pytest.raises(cj.UndefinedError, match="no evidence"):
            _ = cj.ab(arms, prior=default).log_evidence
    assert cj.ab(arms, prior=1).log_evidence == pytest.approx(np.log(1 / 20 * 1 / 3))
    assert cli.json("ab", "a=1/4", "b=0/2")["log_evidence"] is None


def test_a_winner_is_named_only_when_it_is_clear(cli, tmp_path):
    assert cli.json("ab", "a=100/1000", "b=150/1000")["winner"] == "b"
    assert cli.json("ab", "a=100/1000", "b=122/1000", "--level", "0.8")["winner"] == "b"
    for rival in ("b=122/1000", "b=101/1000", "b=100/1000", "b=0/0"):
        assert cli.json("ab", "a=100/1000", rival)["winner"] is None
        assert "Least expected loss" not in cli("ab", "a=100/1000", rival).stdout
    cli("ab", "a=100/1000", "b=101/1000", "--report", "test.html")
    page = (tmp_path / "test.html").read_text("utf-8")
    assert "The test is undecided" in page
    assert "likeliest" not in page


@pytest.mark.parametrize("prior", [None, 1])
@pytest.mark.parametrize(
    "arms", [conversions(a=(10, 100), b=(14, 100)), {"a": {1: 9, 2: 3}, "b": {1: 7, 5: 2}}]
)
def test_an_empty_arm_is_shown_and_never_wins(arms, prior):
    test = cj.ab(arms | {"empty": {}}, prior=prior)
    table = test.summary()
    pd.testing.assert_frame_equal(table.drop(index="empty"), cj.ab(arms, prior=prior).summary())
    assert table.loc["empty", ["prob_best", "count"]].tolist() == [0, 0]
    assert table.loc["empty", ["mean", "expected_loss", "lift"]].isna().all()
    assert "no rows for empty" in repr(test)
    assert [text.get_text() for text in test.plot("lift").get_yticklabels()] == ["b"]


def test_an_arm_whose_outcomes_are_all_blank_is_shown():
    with pytest.warns(cj.ConjugantWarning, match="Dropped 2 rows"):
        test = cj.ab({"arm": list("aaabb"), "won": [1, 0, 0, None, None]}, arm="arm")
    assert test.summary()["count"].to_dict() == {"a": 3, "b": 0}


@pytest.mark.parametrize(
    ("other", "control"),
    [
        ("new", "old"),
        ("drug", "Placebo"),
        ("new_page", "old_page"),
        ("Challenger", "ControlGroup"),
        ("after", "before"),
        ("post", "pre"),
        ("drug", "vehicle"),
        ("exposed", "not exposed"),
        ("email", "no email"),
        ("bold", "usual_care"),
        ("current", "holdout"),
        ("bid control", "control"),
        ("10% off", "0%"),
        ("golden", "blue"),
    ],
)
def test_the_control_is_known_by_its_name(other, control):
    rows = {"arm": [other, other, control, control], "won": [1, 1, 0, 1]}
    test = cj.ab(rows, arm="arm")
    assert test.control == control
    assert test.summary()["lift"][other] > 0
    assert cj.ab(rows, arm="arm", control=other).control == other


def test_the_control_is_known_in_a_tally_and_when_it_comes_second():
    new, old = conversions(new=(13, 100)), conversions(old=(10, 100))
    for test in (cj.ab(new | old), cj.ab(new).update(old), cj.ab(new).merge(cj.ab(old))):
        assert test.control == "old"
