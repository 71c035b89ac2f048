"""Polls with survey weights."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

RNG = np.random.default_rng(0)
SURVEY = pd.DataFrame(
    {
        "vote": ["A", "B"] * 250,
        "region": RNG.choice(["north", "south"], 500),
        "w": RNG.lognormal(7, 0.8, 500),
    }
)


def poll(data=SURVEY, weights="w", **options):
    return cj.counts(data, "vote", weights=weights, **options)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary(), rtol=1e-6)


def test_the_effective_size_is_printed_and_a_tie_stays_one():
    fit = poll()
    size = 500 / (1 + SURVEY["w"].var(ddof=0) / SURVEY["w"].mean() ** 2)
    assert (fit.rows, fit.effective_size) == (500, pytest.approx(size))
    assert f"Effective size: {size:.1f}" in repr(fit)
    assert 0.05 < fit.prob("A > B") < 0.95
    with pytest.raises(cj.UndefinedError, match="no evidence"):
        _ = fit.log_evidence


def test_the_units_and_the_form_of_the_weights_do_not_matter():
    assert_same(poll(weights=np.full(500, 37.5)), cj.counts(SURVEY, "vote"))
    for weights in (SURVEY["w"] * 1e-100, list(SURVEY["w"]), SURVEY["w"].to_numpy(np.float32)):
        assert_same(poll(weights=weights), poll())
    assert_same(poll([SURVEY[:100], SURVEY[100:]], SURVEY["w"].to_numpy()), poll())
    assert_same(cj.counts(list(SURVEY["vote"]), weights=SURVEY["w"]), poll())


def test_a_count_repeats_a_weighted_row_and_a_weight_of_zero_removes_it():
    assert_same(poll(SURVEY.assign(n=2), count="n"), poll(pd.concat([SURVEY, SURVEY])))
    assert_same(poll(weights=SURVEY["w"] * (SURVEY.index >= 50)), poll(SURVEY[50:]))


def test_a_masked_or_blank_weight_drops_its_row():
    masked = np.ma.masked_array(SURVEY["w"], SURVEY.index < 50)
    for data, weights in ((SURVEY, masked), ({"vote": SURVEY["vote"], "w": masked}, "w")):
        with pytest.warns(cj.ConjugantWarning, match="Dropped 50 rows with missing values in w"):
            assert_same(poll(data, weights), poll(SURVEY[50:]))
        with pytest.raises(cj.DataError, match="missing at row 1"):
            poll(data, weights, missing="error")


def test_each_group_has_its_own_size():
    fit = poll(SURVEY[:200], by="region").update(SURVEY[200:])
    for region, rows in SURVEY.groupby("region"):
        assert_same(fit[region], poll(rows))
        assert fit.effective_size[region] == pytest.approx(poll(rows).effective_size)
        assert re.search(rf"{region} A .* {fit.effective_size[region]:.1f} ", repr(fit))


@pytest.mark.parametrize("spread", [0.3, 3])
def test_intervals_cover(spread):
    rng, polls = np.random.default_rng(0), np.repeat(np.arange(10_000), 500)
    rows = {"yes": rng.random(len(polls)) < 0.4, "poll": polls, "w": rng.lognormal(0, spread, len(polls))}
    shares = cj.counts(rows, "yes", by="poll", weights="w").summary().xs("True", level=1)
    assert 0.93 < ((shares["lower"] < 0.4) & (shares["upper"] > 0.4)).mean() < 0.97


def test_every_question_has_its_own_bootstrap_error():
    rng = np.random.default_rng(0)
    weights = np.where(rng.random(3000) < 0.1, 5.0, 1.0)
    is_rare = rng.random(3000) < np.where(weights > 1, 0.4, 0.02)
    answers = np.where(is_rare, "C", rng.choice(["A", "B"], 3000))
    sums = (rng.exponential(size=(2000, 3000)) * weights) @ (answers[:, None] == ["A", "B", "C"])
    draws, poll = (
        pd.DataFrame(sums / sums.sum(axis=1, keepdims=True), columns=list("ABC")),
        cj.counts(answers, weights=weights),
    )
    for sds in (poll.summary()["sd"], poll.sample(4000, rng=0).std(), poll.posterior.cov.diagonal() ** 0.5):
        np.testing.assert_allclose(sds, draws.std(), rtol=0.06)
    for question in ("A - B", "A + B - C", "C / A", "A / (A + B)", "A * C"):
        assert poll.estimate(question, rng=0).std() == pytest.approx(draws.eval(question).std(), rel=0.06)
    assert poll.prob("A > B") == pytest.approx((draws["A"] > draws["B"]).mean(), abs=0.03)
    assert poll.prob_best()["A"] == pytest.approx(poll.prob("A > B"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: poll(weights=-SURVEY["w"]), "cannot be negative, and at row 1"),
        (lambda: poll(weights=SURVEY["w"] * np.inf), "between"),
        (lambda: poll(weights=[1, 2]), "2 weights for 500 rows"),
        (lambda: poll(weights=SURVEY["w"][::-1]), "another order"),
        (lambda: cj.counts({"A": 3, "B": 4}, weights=[1, 2]), "counts already"),
        (lambda: poll().update({"A": 5}), "cannot join"),
        (lambda: poll(weights=SURVEY["w"]).update(SURVEY), "weights="),
        (lambda: cj.counts(SURVEY, "vote").merge(poll()), "cannot join"),
    ],
)
def test_mistakes_are_refused(call, message):
    with pytest.raises(cj.InputError, match=message):
        call()


def test_weights_are_refused_as_counts_and_both_remedies_work():
    for data in (SURVEY, [SURVEY[at : at + 1] for at in range(9)]):
        with pytest.raises(cj.DataError, match=r"weights='w' \(--weights w\).*sum them"):
            cj.counts(data, "vote", count="w")
    with pytest.raises(cj.DataError, match="weights='PERWT'"):
        cj.counts(SURVEY.assign(PERWT=SURVEY["w"].round()), "vote", count="PERWT")
    with pytest.raises(cj.DataError, match="survey weights"):
        cj.ab(SURVEY, arm="region", outcome="vote", count="w", value={"A": 1, "B": 0})
    summed = SURVEY.groupby(["region", "vote"], as_index=False).sum()
    assert cj.counts(summed, "vote", count="w", by="region").rows == pytest.approx(SURVEY["w"].sum())


def test_the_command_line(cli):
    SURVEY[:300].to_csv("first.csv", index=False)
    SURVEY[300:].to_csv("second.csv", index=False)
    assert "--weights w" in cli.error("counts", "first.csv", "--column", "vote", "--count", "w")
    cli("counts", "first.csv", "--column", "vote", "--weights", "w", "-o", "poll.cj")
    result = cli.json("update", "poll.cj", "second.csv", "--report", "poll.html")
    assert result["effective_size"] == pytest.approx(poll().effective_size)
    assert_same(cj.load("poll.cj"), poll())
    assert "Effective size" in Path("poll.html").read_text("utf-8")
    assert "is for tests" in cli.error("update", "poll.cj", "first.csv", "--trials", "w")
