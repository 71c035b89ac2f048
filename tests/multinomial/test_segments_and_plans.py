"""A test's segments, and its plan for more data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import conjugant as cj

TOTALS = {"arm": "arm", "successes": "won", "trials": "shown", "by": "segment"}


def totals(won, shown):
    """A table of totals from arrays (2, segments), with the control first."""
    arms, segments = np.indices(np.shape(won)).reshape(2, -1)
    shown = np.broadcast_to(shown, np.shape(won))
    return pd.DataFrame({"arm": arms, "segment": segments, "won": np.ravel(won), "shown": shown.ravel()})


def test_twenty_segments_yield_no_false_winner():
    rng, pooled, raw = np.random.default_rng(0), [], []
    for _ in range(100):
        won = rng.binomial(2000, np.linspace(0.03, 0.2, 20), (2, 20))
        pooled.append(cj.ab(totals(won, 2000), **TOTALS).segments()["prob_better"].max() > 0.975)
        raw.append(((won[1] - won[0]) / np.sqrt(won.sum(axis=0))).max() > 1.96)
    assert sum(pooled) <= 5 < 20 < sum(raw)


def test_segments_that_truly_differ_keep_their_own_lifts():
    won = np.array([[5000, 8000, 3000], [5000, 4000, 9000]])
    test = cj.ab(totals(won, 100_000), **TOTALS)
    table = test.segments().xs("1", level="arm")
    np.testing.assert_allclose(table["raw_lift"], [0, -0.5, 2], atol=1e-12)
    for segment, (_, row) in enumerate(table.iterrows()):
        alone = cj.ab(totals(won[:, [segment]], 100_000), **TOTALS | {"by": None}).summary().iloc[1]
        for column in ("lift", "lift_lower", "lift_upper"):
            assert row[column] == pytest.approx(alone[column], abs=0.005)
    pd.testing.assert_frame_equal(
        test.summary(), cj.ab(totals(won, 100_000), **TOTALS | {"by": None}).summary()
    )
    lower = cj.ab(totals(won, 100_000), **TOTALS, better="lower").segments()
    np.testing.assert_allclose(lower["prob_better"], 1 - table["prob_better"], atol=1e-9)


def test_the_pooling_matches_a_grid_over_the_mean_and_the_spread():
    """Outcomes of either sign are pooled as differences, whose likelihood is normal."""
    gaps, base = np.array([0.05, 0.3, -0.1, 0.15]), -2
    noise = np.tile([-1.0, 1.0], 100)
    cells = [(arm, segment, base + arm * gap + noise) for arm in (0, 1) for segment, gap in enumerate(gaps)]
    rows = pd.concat(pd.DataFrame({"arm": arm, "segment": segment, "y": y}) for arm, segment, y in cells)
    table = cj.ab(rows, arm="arm", outcome="y", by="segment").segments()
    centres, spreads = np.meshgrid(np.linspace(-3, 3, 601), np.linspace(0.001, 4, 400))
    error = (2 / 200) ** 0.5
    weights = stats.norm.pdf(gaps[:, None, None], centres, np.hypot(spreads, error)).prod(axis=0)
    weights *= stats.halfcauchy.pdf(spreads, scale=0.3 * rows["y"].std())
    pull = error**2 / (error**2 + spreads**2)
    chances = stats.norm.cdf((gaps[:, None, None] * (1 - pull) + pull * centres) / (spreads * pull**0.5))
    np.testing.assert_allclose(
        table["prob_better"], (chances * weights).sum(axis=(1, 2)) / weights.sum(), atol=0.005
    )


def test_thin_and_blank_segments_lose_no_row_and_updates_equal_the_batch():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"arm": rng.choice(list("abc"), 900), "y": rng.poisson(0.3, 900), "x": rng.random(900)}
    )
    rows["segment"] = rng.choice(["p", "q", None], 900)
    rows.loc[897:, ["arm", "y", "segment"]] = [
        ["a", 0, "none bought"],
        ["b", 0, "none bought"],
        ["b", 2, "only b"],
    ]
    for options in ({}, {"adjust": "x"}):
        options |= {"arm": "arm", "outcome": "y", "by": "segment"}
        test = cj.ab(rows, **options)
        table = test.segments()
        assert (test.rows, len(table), table["count"].sum()) == (900, 10, (rows["arm"] != "a").sum())
        assert table.filter(regex="^(lift|prob)").notna().all(axis=None)
        assert np.isnan(table["raw_lift"]["only b"]).all()
        pd.testing.assert_frame_equal(cj.ab(rows[:400], **options).update(rows[400:]).segments(), table)
    assert "(blank) b" in repr(test)
    assert len(test.plot("segments").get_yticklabels()) == 10
    with pytest.raises(cj.UndefinedError, match="by="):
        cj.ab(rows, arm="arm", outcome="y").segments()


@pytest.mark.parametrize(("won", "shown", "more"), [((120, 135), 1000, 3000), ((8, 4), 2000, 4000)])
def test_a_plan_agrees_with_simulating_the_rest_of_the_test(won, shown, more):
    def fit(won, shown):
        return cj.ab({arm: {"yes": count, "no": shown - count} for arm, count in zip("ab", won, strict=True)})

    rng, test = np.random.default_rng(0), fit(won, shown)
    ends = won + rng.binomial(more, test.sample(1000, rng))
    winners = [fit(end, shown + more).winner() for end in ends]
    plan = test.plan(more=more)
    assert plan.winners == pytest.approx({arm: winners.count(arm) / 1000 for arm in "ab"}, abs=0.04)
    assert plan == pytest.approx(sum(plan.winners.values()))
    assert test.plan(plan.needed) == pytest.approx(0.8, abs=0.01)
    assert f"About {plan.needed:,} more an arm would make it 80%" in repr(pickle.loads(pickle.dumps(plan)))


def test_plans_at_the_edges():
    close, clear = (cj.ab({"a": {0: 900, 1: 100}, "b": {0: 1000 - won, 1: won}}) for won in (105, 200))
    assert (close.plan(0), clear.plan(0), clear.plan().needed) == (0, 1, 0)
    assert close.plan(10**12) > 0.99
    assert close.plan(chance=0.5).more < close.plan().more
    for wrong in ({"more": -1}, {"more": 2.5}, {"chance": 80}, {"level": 95}):
        with pytest.raises(cj.InputError, match=r"whole number|between 0 and 1"):
            close.plan(**wrong)
    with pytest.raises(cj.UndefinedError, match="two arms"):
        cj.ab({"a": {0: 9, 1: 1}, "b": {}}).plan(10)
