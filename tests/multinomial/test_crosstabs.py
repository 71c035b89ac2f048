"""Crosstabs, and polls too large to print whole."""

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

RNG = np.random.default_rng(0)
SURVEY = pd.DataFrame(
    {
        "vote": RNG.choice(["A", "B", "=C"], 600),
        "region": RNG.choice(["north", "south"], 600),
        "age": pd.Categorical(RNG.choice(["young", "old"], 600), ["young", "old"]),
        "w": RNG.lognormal(0, 0.6, 600),
    }
)
POLL = cj.counts(SURVEY, "vote", by=["region", "age"], weights="w")


def test_the_cells_and_the_totals_are_those_of_pandas():
    table, rows = POLL.crosstab("observed"), [SURVEY["region"], SURVEY["age"].astype(str)]
    expected = pd.crosstab(rows, SURVEY["vote"], SURVEY["w"], aggfunc="sum", normalize="index")
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected)
    assert table.index.tolist() == [
        (a, b) for a in ("north", "south", "All") for b in ("young", "old", "All")
    ]
    old = SURVEY[SURVEY["age"] == "old"]
    assert table.loc[("All", "old"), "effective_size"] == pytest.approx(
        old["w"].sum() ** 2 / (old["w"] ** 2).sum()
    )
    assert POLL.crosstab("count").loc[("All", "old"), ["A", "count"]].tolist() == [
        (old["vote"] == "A").sum(),
        len(old),
    ]


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_total_is_the_poll_of_its_rows(weights):
    poll = cj.counts(SURVEY, "vote", by="region", weights=weights)
    whole = cj.counts(SURVEY, "vote", weights=weights).summary(0.9)
    for show in ("mean", "sd", "lower", "upper"):
        np.testing.assert_allclose(poll.crosstab(show, 0.9).loc["All", whole.index], whole[show])
    assert poll.crosstab(level=0.9)["margin"]["All"] == pytest.approx(
        (whole["upper"] - whole["lower"]).max() / 2
    )
    with pytest.raises(cj.InputError, match="kind of cell"):
        poll.crosstab("percent")


def test_no_name_of_the_users_is_taken_over(tmp_path):
    poll = cj.counts({"All": {"count": 3, "group": 1}, "some": {"count": 1, "lower": 5}})
    poll.save_crosstab(tmp_path / "table.csv", "count")
    table = pd.read_csv(tmp_path / "table.csv", index_col="(group)")
    assert table[["count", "(count)"]].T.to_dict("list") == {"All": [3, 4], "some": [1, 6], "(All)": [4, 10]}


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_the_command_line_writes_a_spreadsheet(cli):
    SURVEY.to_csv("survey.csv", index=False)
    options = ("survey.csv", "--column", "vote", "--weights", "w")
    cli("counts", *options, "--by", "region", "--by", "age", "--crosstab", "table.xlsx", "-o", "poll.cj")
    sheet = pd.read_excel("table.xlsx", index_col=[0, 1], engine="calamine")
    np.testing.assert_allclose(sheet.loc[POLL.crosstab().index], POLL.crosstab())
    assert cli("crosstab", "poll.cj", "--show", "count").stdout.splitlines()[-1].startswith("All,All,")
    assert "--by" in cli.error("counts", *options, "--crosstab", "table.csv")
    assert "overwritten" in cli.error("counts", *options, "--by", "age", "--crosstab", "survey.csv")


def test_a_tally_updates_groups_of_several_columns():
    poll = cj.counts(SURVEY, "vote", by=["region", "age"])
    more = poll.update({"north, old": {"A": 5}, ("south", "young"): {"B": 2}})
    assert (more.counts - poll.counts).loc[lambda gaps: gaps > 0].to_dict() == {
        ("north, old", "A"): 5,
        ("south, young", "B"): 2,
    }


def test_only_the_rows_that_are_printed_are_worked_out():
    poll = cj.counts({group: {"A": group, "B": 50, "C": 3} for group in range(30)})
    assert repr(poll) == cj.Fit.__repr__(poll)
    assert poll._repr_html_() == cj.Fit._repr_html_(poll)
    assert "2,940 more rows" in repr(cj.counts({count: count for count in range(3000)}))


def test_a_tally_may_name_a_group_by_its_labels_and_by_its_name():
    poll = cj.counts(SURVEY, "vote", by=["region", "age"])
    more = poll.update({("north", "old"): {"A": 1000}, "north, old": {"A": 2000}})
    assert more["north, old"].counts["A"] == poll["north, old"].counts["A"] + 3000
    with pytest.raises(cj.InputError, match="no group 'north'"):
        poll[("north",)]
