"""Tests from the event log: units, rates, covariates, the direction and the split."""

import os
import re
import stat
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from multinomial.test_shapes import advice
from scipy import stats

import conjugant as cj
from conjugant.multinomial.reading import events as reading


def make_users(size=1200, seed=0):
    rng = np.random.default_rng(seed)
    habits, is_new = rng.gamma(2, 0.5, size), rng.random(size) < 0.5
    users = pd.DataFrame(
        {
            "user": 7_000_000 + 13 * np.arange(size),
            "arm": np.where(is_new, "new", "control"),
            "before": rng.poisson(20 * habits).astype(float),
            "device": rng.choice(["phone", "desktop", "tablet"], size),
        }
    )
    return users, habits * (1 + 0.1 * is_new)


def make_events(seed=0):
    rng, (users, habits) = np.random.default_rng(seed), make_users()
    events = users.loc[users.index.repeat(1 + rng.poisson(3 * habits))].sample(frac=1, random_state=0)
    events = events.assign(clicks=rng.poisson(2, len(events)), minutes=rng.integers(1, 9, len(events)))
    return events.reset_index(drop=True)


EVENTS = make_events()
USERS = EVENTS.groupby(["user", "arm", "before", "device"], as_index=False).sum()
CLICKS = {"arm": "arm", "outcome": "clicks"}
BY_USER = CLICKS | {"unit": "user"}


def assert_same(first, second, tolerance=1e-8):
    pd.testing.assert_frame_equal(first.summary(), second.summary(), rtol=tolerance, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"exposure": "minutes"}, {"adjust": ["before", "device"]}])
def test_events_give_the_test_of_their_units_however_they_arrive(options, tmp_path, monkeypatch):
    expected, first, second = cj.ab(USERS, **CLICKS, **options), EVENTS[:2000], EVENTS[2000:]
    with pytest.warns(cj.ConjugantWarning, match="can be recovered"):
        cj.ab(first, **BY_USER, **options).save(tmp_path / "test.cj")
    day = cj.load(tmp_path / "test.cj")
    for test in (
        cj.ab(EVENTS, **BY_USER, **options),
        day.update(second),
        day.merge(cj.ab(second.astype({"user": str}).astype({"user": "category"}), **BY_USER, **options)),
        cj.ab(pl.DataFrame(EVENTS.to_dict("list")).lazy(), **BY_USER, **options),
        cj.ab(EVENTS.assign(user=[f"u{number:x}" for number in EVENTS["user"]]), **BY_USER, **options),
    ):
        assert_same(test, expected)
        assert (test.rows, test.summary()["count"].sum()) == (len(EVENTS), len(USERS))
    monkeypatch.setattr(reading, "_MOST_WAITING_ROWS", 1)
    many = pd.concat([EVENTS.assign(user=EVENTS["user"] % 1000, arm=EVENTS["user"] % 1000 < 500)] * 8)
    assert cj.ab([many, many], **BY_USER, again=True).summary()["count"].sum() == 1000


def test_identifiers_too_long_for_a_float_stay_apart(tmp_path):
    events = EVENTS.assign(user=EVENTS["user"] + 2**60)
    events.to_csv(tmp_path / "events.csv", index=False)
    for data in (events, tmp_path / "events.csv"):
        assert_same(cj.ab(data, **BY_USER), cj.ab(USERS, **CLICKS))
    with pytest.raises(cj.DataError, match="types="):
        cj.ab(iter([EVENTS, events]), **BY_USER)
    assert_same(cj.ab(cj.read(iter([events]), types={"user": "text"}), **BY_USER), cj.ab(USERS, **CLICKS))


def test_many_identifiers_in_polars_are_those_of_pandas():
    numbers = np.random.default_rng(0).integers(0, 6000, 12_000)
    users = [None if number == numbers[7] else f"u{number}" for number in numbers]
    rows = {"user": users, "arm": numbers % 2, "clicks": np.arange(12_000) % 3}
    with pytest.warns(cj.ConjugantWarning, match="missing values in user"):
        assert_same(cj.ab(pl.DataFrame(rows), **BY_USER), cj.ab(pd.DataFrame(rows), **BY_USER))


def test_labelled_events_are_summed_by_their_values():
    events = EVENTS.assign(kind=np.where(EVENTS["clicks"] > 3, "buy", "view"), won=EVENTS["clicks"] > 3)
    expected = cj.ab(events.groupby(["user", "arm"], as_index=False)["won"].sum(), arm="arm", outcome="won")
    options = {"arm": "arm", "unit": "user"}
    assert_same(cj.ab(events, outcome="kind", value={"buy": 1, "view": 0}, **options), expected)
    assert_same(cj.ab(events, outcome="won", **options), expected)
    assert_same(
        cj.ab(events.assign(won=events["won"].map({True: "yes", False: "no"})), outcome="won", **options),
        expected,
    )
    with pytest.raises(cj.InputError, match="no value for the outcomes"):
        cj.ab(events, outcome="kind", **options)


def test_a_unit_in_two_arms_is_refused_until_told(cli):
    strays = EVENTS.drop_duplicates("user")[:9]
    strays = strays.assign(arm=np.where(strays["arm"] == "new", "control", "new"))
    both = pd.concat([EVENTS, strays])
    both.to_csv("events.csv", index=False)
    command = ("ab", "events.csv", "--arm", "arm", "--outcome", "clicks", "--unit", "user")
    drop, first = advice(message := cli.error(*command))
    assert "9 units in more than one arm" in message
    assert [cli.json(*command, *option)["units"] for option in (drop, first)] == [1191, 1200]
    without = cj.ab(EVENTS[~EVENTS["user"].isin(strays["user"])], **BY_USER)
    assert_same(cj.ab(both, **BY_USER, crossovers="drop"), without)
    kept = pd.concat([EVENTS, EVENTS.drop_duplicates("user")[:9]])
    assert_same(cj.ab(both, **BY_USER, crossovers="first"), cj.ab(kept, **BY_USER))
    with pytest.raises(cj.DataError, match="crossovers="):
        cj.ab(EVENTS, **BY_USER).update(strays)
    # Once dropped, a unit stays out, whichever arm it comes back in.
    later = cj.ab(EVENTS, **BY_USER).update(strays, crossovers="drop").update(kept[-9:])
    assert_same(later, without)


def test_a_rate_matches_the_bayesian_bootstrap_of_its_units():
    rng, draws = np.random.default_rng(0), {}
    for arm, users in USERS.groupby("arm"):
        weights = rng.exponential(size=(10_000, len(users)))
        draws[arm] = weights @ users["clicks"].to_numpy() / (weights @ users["minutes"].to_numpy())
    table = cj.ab(EVENTS, **BY_USER, exposure="minutes").summary()
    lifts = draws["new"] / draws["control"] - 1
    np.testing.assert_allclose(table["mean"], [values.mean() for values in draws.values()], rtol=1e-3)
    np.testing.assert_allclose(table["sd"], [values.std() for values in draws.values()], rtol=0.03)
    assert table["prob_best"]["new"] == pytest.approx((lifts > 0).mean(), abs=0.015)
    ends = table.loc["new", ["lift_lower", "lift_upper"]]
    assert [(lifts < end).mean() for end in ends] == pytest.approx([0.025, 0.975], abs=0.006)


def test_successes_and_trials_by_unit_are_a_rate():
    events = EVENTS.assign(shown=EVENTS["clicks"] + EVENTS["minutes"])
    totals = cj.ab(events, arm="arm", successes="clicks", trials="shown", unit="user")
    assert_same(totals, cj.ab(events, **BY_USER, exposure="shown"))


def test_units_with_no_exposure_still_count():
    users = USERS.assign(minutes=USERS["minutes"].where(USERS.index % 3 > 0, 0))
    sums = users.groupby("arm")[["clicks", "minutes"]].sum()
    table = cj.ab(users, **CLICKS, exposure="minutes").summary()
    np.testing.assert_allclose(table["mean"], sums["clicks"] / sums["minutes"], rtol=2e-3)


def test_an_adjustment_matches_each_arms_own_least_squares():
    rng, (users, _) = np.random.default_rng(0), make_users(20_000)
    slopes = np.where(users["arm"] == "new", 0.6, 0.5)
    users["y"] = 5 + slopes * users["before"] + (users["device"] == "phone") + rng.normal(size=len(users))
    design = pd.get_dummies(users[["before", "device"]], dtype=float)
    test = cj.ab(users, arm="arm", outcome="y", adjust=["before", "device"])
    predictions, noise = {}, 0
    for arm, rows in users.groupby("arm"):
        coefficients, (squares,), *_ = np.linalg.lstsq(design.loc[rows.index], rows["y"])
        predictions[arm], noise = design @ coefficients, noise + squares / len(rows) ** 2
    table, difference = test.summary(), test.estimate("new - control", rng=0)
    gaps = predictions["new"] - predictions["control"]
    np.testing.assert_allclose(table["mean"], [part.mean() for part in predictions.values()], rtol=1e-4)
    assert difference.std() == pytest.approx((noise + gaps.var() / len(users)) ** 0.5, rel=0.02)
    # An arm's own interval keeps the uncertainty of the covariates' mean, which the lift does not.
    own = (predictions["new"].var() / len(users) + noise / 2) ** 0.5
    assert table["sd"]["new"] == pytest.approx(own, rel=0.02)
    ends = table.loc["new", ["lift_lower", "lift_upper"]].tolist()
    assert test.estimate("new / control - 1", rng=0).cdf(ends) == pytest.approx([0.025, 0.975], abs=0.003)


@pytest.mark.parametrize("outcome", ["clicks", "won"])
def test_a_constant_covariate_gives_the_unadjusted_result(outcome):
    users, options = USERS.assign(same=0.1, won=USERS["clicks"] > 20), {"arm": "arm", "outcome": outcome}
    test = cj.ab(users[:500], **options, adjust="same").update(users[500:])
    assert_same(test, cj.ab(users, **options))


def test_the_units_and_copies_of_covariates_do_not_matter():
    expected = cj.ab(USERS, **CLICKS, adjust="before")
    for before in (USERS["before"] + 1.7e9, USERS["before"] * 1e-9):
        test = cj.ab(USERS.assign(before=before)[:300], **CLICKS, adjust="before")
        assert_same(test.update(USERS.assign(before=before)[300:]), expected, 1e-5)
    twice = USERS.assign(again=2 * USERS["before"] + 1, same=3)
    assert_same(cj.ab(twice, **CLICKS, adjust=["before", "again", "same"]), expected, 1e-6)


def test_blank_covariates_lose_no_unit_and_late_levels_equal_the_batch():
    users = USERS.assign(before=USERS["before"].where(USERS.index % 5 > 0))
    users = users.sort_values(["device", "before"], ignore_index=True)
    options = CLICKS | {"adjust": ["before", "device"]}
    test = cj.ab(users, **options)
    assert test.rows == len(users)
    assert_same(cj.ab(users[:200], **options).update(users[200:]), test, 1e-7)
    by_hand = users.assign(before=users["before"].fillna(-7), blank=users["before"].isna())
    assert_same(cj.ab(by_hand, **CLICKS, adjust=["before", "blank", "device"]), test, 1e-7)


def test_a_covariate_that_the_test_changed_names_no_winner():
    users = USERS.assign(after=USERS["before"] + 12 * (USERS["arm"] == "new"))
    test = cj.ab(users, **CLICKS, adjust="after")
    assert (test.prob_best().max() > 0.999, test.winner()) == (True, None)
    assert repr(test).startswith("The arms differ in after")


@pytest.mark.parametrize("options", [{"exposure": "hours"}, {"adjust": "before"}])
def test_a_small_arm_of_heavy_users_is_not_condemned(options):
    rng, winners = np.random.default_rng(0), []
    for _ in range(200):
        habits, hours = rng.lognormal(0, 1, (2, 5000))
        rows = {"y": rng.poisson(habits * hours), "hours": hours, "before": rng.poisson(habits)}
        winners.append(
            cj.ab(rows | {"arm": np.arange(5000) < 150}, arm="arm", outcome="y", **options).winner()
        )
    assert max(winners.count("True"), winners.count("False")) <= 10


def test_sums_do_not_grow_with_the_rows_and_units_are_private(tmp_path):
    sizes = []
    for copies in (1, 20):
        cj.ab(pd.concat([USERS] * copies), **CLICKS, adjust="before", again=True).save(tmp_path / "sums.cj")
        sizes.append((tmp_path / "sums.cj").stat().st_size)
    assert sizes[1] < 1.02 * sizes[0] < 6000
    for users, options in ((USERS, BY_USER), (USERS[:9], CLICKS | {"adjust": "before"})):
        with pytest.warns(cj.ConjugantWarning, match="can be recovered"):
            cj.ab(users, **options).save(path := tmp_path / f"{len(users)}.cj")
        assert os.name == "nt" or stat.S_IMODE(path.stat().st_mode) == 0o600
        with zipfile.ZipFile(path) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        for user in USERS["user"][:9]:
            spellings = str(user).encode(), np.int64(user).tobytes(), np.float64(user).tobytes()
            assert not any(spelling in content for spelling in spellings)


def test_blank_events_are_not_dropped_unasked():
    events = EVENTS.assign(clicks=EVENTS["clicks"].where(EVENTS["clicks"] != 1))
    with pytest.raises(cj.DataError, match="missing='zero'"):
        cj.ab(events, **BY_USER)
    assert_same(cj.ab(events, **BY_USER, missing="zero"), cj.ab(events.fillna(0), **BY_USER))
    nameless = EVENTS.assign(user=EVENTS["user"].where(EVENTS.index >= 5))
    with pytest.warns(cj.ConjugantWarning, match="Dropped 5 rows with missing values in user"):
        assert_same(cj.ab(nameless, **BY_USER), cj.ab(EVENTS[5:], **BY_USER))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"adjust": "minutes"}, "differs between the rows of a unit"),
        ({"minutes": -1}, {"exposure": "minutes"}, "cannot be negative.*row 1"),
        ({"minutes": 0}, {"exposure": "minutes"}, "none in control, new"),
        ({"clicks": np.inf}, {}, "'clicks' has inf at row 1"),
        ({"clicks": 0}, {"exposure": "minutes"}, "Every unit has the value 0"),
        ({"user": EVENTS["arm"]}, {"exposure": "minutes"}, "each arm has only one"),
        ({"name": "u" + EVENTS["user"].astype(str)}, {"adjust": "name"}, "number of covariates"),
        ({}, {"exposure": "minutes", "prior": 1}, "stated prior"),
        ({}, {"count": "minutes"}, "no count="),
        ({}, {"unit": None, "crossovers": "drop"}, "needs unit="),
        ({}, {"crossovers": "last"}, "'drop' or 'first'"),
        ({}, {"better": "less"}, "'higher' or 'lower'"),
        ({}, {"split": [90, 10]}, "by name"),
        ({}, {"split": {"control": 1, "new": 0}}, "above zero"),
        ({}, {"split": {1: 1, "1": 1, 2: 1}}, "each arm once"),
        ({"user": np.nan}, {}, "nothing to count"),
    ],
)
def test_mistakes_are_refused(changes, options, message):
    with pytest.raises(cj.InputError, match=message):
        cj.ab(EVENTS.assign(**changes), **BY_USER | options)


def test_unlike_tests_do_not_join():
    test = cj.ab(EVENTS, **BY_USER)
    for options in ({"unit": None}, {"exposure": "minutes"}, {"adjust": "before"}, {"by": "device"}):
        with pytest.raises(cj.MergeError, match=f"differ in {next(iter(options))}="):
            test.merge(cj.ab(EVENTS, **BY_USER | options))
    with pytest.raises(cj.MergeError, match="different directions"):
        test.merge(cj.ab(EVENTS, **BY_USER, better="lower"))
    with pytest.raises(cj.InputError, match="needs a table"):
        test.update({"new": {1: 5}})
    assert_same(test.update(EVENTS[:0]), test)


@pytest.mark.parametrize(
    "tally",
    [
        {"control": {0: 880, 1: 120}, "new": {0: 915, 1: 85}},
        {"control": {1: 9, 2: 5, 5: 20}, "new": {1: 22, 2: 6, 5: 9}},
        {"control": {1: 900, 2: 500, 5: 2000}, "new": {1: 1020, 2: 490, 5: 1890}},
    ],
)
def test_lower_is_better_as_negated_values_are(tally):
    test = cj.ab(tally, better="lower")
    table, mirrored = test.summary(), cj.ab(tally, value={key: -key for key in tally["new"]}).summary()
    for column in ("prob_best", "expected_loss"):
        np.testing.assert_allclose(table[column], mirrored[column], rtol=0.01, atol=1e-3)
    assert (test.winner(), table["lift"]["new"] < 0 < table["mean"]["new"]) == ("new", True)


def test_many_ratings_are_compared_to_within_their_stated_error():
    ratings = {"a": [70, 20, 50, 110, 250], "b": [55, 25, 50, 100, 270], "c": [45, 20, 30, 70, 185]}
    test = cj.ab({arm: dict(enumerate(row, 1)) for arm, row in ratings.items()})
    rng = np.random.default_rng(0)
    draws = np.array([rng.dirichlet(row, 400_000) @ np.arange(1, 6) for row in test.posterior.concentration])
    table = test.summary()
    assert "first three moments" in repr(test)
    np.testing.assert_allclose(table["prob_best"], (draws == draws.max(axis=0)).mean(axis=1), atol=0.002)
    np.testing.assert_allclose(table["expected_loss"], (draws.max(axis=0) - draws).mean(axis=1), atol=3e-4)
    np.testing.assert_allclose((draws < table[["lower"]].to_numpy()).mean(axis=1), 0.025, atol=8e-4)
    assert (draws[1] / draws[0] - 1 < table["lift_upper"]["b"]).mean() == pytest.approx(0.975, abs=8e-4)
    twins = cj.ab({arm: dict(enumerate(ratings["a"])) for arm in "xy"}).summary()
    assert (twins["prob_best"].tolist(), twins["lift"]["y"]) == ([0.5, 0.5], 0)


def test_a_mismatch_leads_the_result_and_names_no_winner(cli):
    arms = ("control=1000/10000", "new=1200/9400")
    sound, result = (cli.json("ab", *arms, "--split", split) for split in ("control=51%,new=49%", "even"))
    assert (sound["winner"], result["winner"], result["split"]["mismatch"]) == ("new", None, True)
    assert result["split"]["chance"] == pytest.approx(stats.chisquare([10_000, 9400]).pvalue, rel=0.01)
    assert cli("ab", *arms, "--split", "even", "-o", "test.cj").stdout.startswith("Sample ratio mismatch")
    assert "cannot settle it" in cli.error("plan", "test.cj")
    assert cli.json("update", "test.cj", "new=70/600")["winner"] == "new"
    for split in ("control=1,new=1,bold=1", "control=1,neu=1"):
        assert cli.json("ab", "control=1/9", "new=2/9", "--split", split)["split"]["mismatch"]


def report_text(test, tmp_path):
    test.report(tmp_path / "test.html")
    page = (tmp_path / "test.html").read_text("utf-8")
    return " ".join(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page).split())


@pytest.mark.parametrize(
    ("new", "options", "decision"),
    [
        (160, {}, "Ship “new”."),
        (160, {"better": "lower"}, "Keep “control”."),
        (130, {}, "Go on: about"),
        (160, {"split": {"control": 3, "new": 2}}, "Do not act on this test"),
    ],
)
def test_a_report_opens_with_the_decision(new, options, decision, tmp_path, monkeypatch):
    monkeypatch.setattr("conjugant.presentation.export.page._png", lambda figure: "")
    test = cj.ab({"control": {"yes": 120, "no": 880}, "new": {"yes": new, "no": 1000 - new}}, **options)
    text = report_text(test, tmp_path)
    parts = [
        decision,
        *([] if "split" in options else ["changes the rate by +", "At risk"]),
        "Checks",
        "Estimates",
    ]
    assert sorted(parts, key=text.index) == parts
    assert ("Ship" in text) == ("Ship" in decision)


def test_the_command_line_from_events_to_a_plan(cli):
    EVENTS[:3000].to_csv("monday.csv", index=False)
    EVENTS[3000:].to_csv("tuesday.csv", index=False, sep=";")
    options = [
        "--arm",
        "arm",
        "--outcome",
        "clicks",
        "--unit",
        "user",
        "--exposure",
        "minutes",
        "--adjust",
        "before",
        "--by",
        "device",
    ]
    first = cli.json("ab", "monday.csv", *options, "--more", 500, "--segments", "parts.csv", "-o", "test.cj")
    assert first["plan"]["probability"] == cli.json("plan", "test.cj", "--more", 500)["probability"]
    assert len(first["segments"]) == len(pd.read_csv("parts.csv")) == 3
    cli("update", "test.cj", "tuesday.csv", "--report", "test.html")
    expected = cj.ab(EVENTS, **BY_USER, exposure="minutes", adjust="before", by="device")
    assert_same(cj.load("test.cj"), expected)
    assert "unit=&#39;user&#39;" in Path("test.html").read_text("utf-8")
    assert cli("predict", "test.cj", 100).stdout.startswith("arm,mean,sd,lower,upper\ncontrol,0.4")
