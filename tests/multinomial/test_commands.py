from pathlib import Path

import pytest
from scipy import stats

import conjugant as cj

POLL = ("A=727", "B=583", "C=137")


def column(result, name):
    return {row["name"]: row[name] for row in result["summary"]}


def test_a_poll_from_start_to_finish(cli):
    first = cli.json("counts", *POLL, "--prob", "A > B", "--estimate", "A * B", "-o", "poll.cj")
    assert first["rows"] == 1447
    assert first["prob"][0]["complement"] == pytest.approx(stats.beta(728, 584).cdf(0.5))
    assert first["estimates"][0]["mcse"] > 0
    assert 0 < column(first, "prob_best")["C"] < 1e-100

    second = cli.json("update", "poll.cj", "A=300", "B=500", "C=100", "--prob", "A > B")
    assert second["prob"][0]["probability"] == pytest.approx(0.1114, abs=5e-5)
    Path("more.csv").write_text("id,vote\n1,D\n2,A\n3,\n")
    assert "--column" in cli.error("update", "poll.cj", "more.csv")
    assert "Dropped 1 row" in cli("update", "poll.cj", "more.csv", "--column", "vote").stderr
    assert "already in this fit" in cli.error("update", "poll.cj", "more.csv")

    cli("counts", "E=5,A=1", "-o", "other.cj")
    cli("merge", "poll.cj", "other.cj", "-o", "all.cj")
    batch = cli.json("counts", "A=1,029", "B=1083", "C=237", "D=1", "E=5")
    assert cli.json("show", "all.cj")["summary"] == batch["summary"]


def test_predict(cli):
    cli("counts", *POLL, "-o", "poll.cj")
    lower, upper = stats.betabinom(1000, 728, 722).interval(0.95)
    assert cli("predict", "poll.cj", 1000).stdout.splitlines()[1].endswith(f",{lower:.0f},{upper:.0f}")
    assert cli.json("predict", "poll.cj", 1000)["predictions"][0]["upper"] == upper
    assert "whole number" in cli.error("predict", "poll.cj", "rows.csv")


def test_tables_groups_and_standard_input(cli):
    Path("day=1").mkdir()
    Path("day=1/votes.csv").write_text("region;vote;n\nnorth;A;30\nnorth;B;10\nsouth;B;5\n")
    options = ("--column", "vote", "--count", "n", "--by", "region")
    rows = cli.json("counts", "day=*/votes.csv", *options, "-o", "fit.cj")["summary"]
    assert [(row["group"], row["name"], row["count"]) for row in rows][1:3] == [
        ("north", "B", 10),
        ("south", "A", 0),
    ]
    assert cli.json("update", "fit.cj", "south:A=7")["summary"][2]["count"] == 7
    assert column(cli.json("counts", "-", stdin="vote\nA\nB\nA\n"), "count") == {"A": 2, "B": 1}


@pytest.mark.parametrize(
    ("prior", "mean"),
    [
        ("2", 0.625),
        ("jeffreys", 0.7),
        ("A=1,B=5", 0.4),
        ("Dirichlet(concentration=3)", 0.6),
        ("prior.toml", 0.4),
    ],
)
def test_priors(cli, prior, mean):
    Path("prior.toml").write_text('prior = "Dirichlet"\nconcentration = {A = 1, B = 5}\n')
    assert column(cli.json("counts", "A=3", "B=1", "--prior", prior), "mean")["A"] == pytest.approx(mean)


def test_a_test_from_a_file_and_from_counts(cli):
    Path("test.csv").write_text("arm,bought,n\nnew,1,150\nnew,0,850\nold,1,120\nold,0,880\n")
    options = ("--arm", "arm", "--outcome", "bought", "--count", "n", "--control", "old")
    from_file, typed = (
        cli.json("ab", "test.csv", *options, "-o", "test.cj"),
        cli.json("ab", "old=120/1000", "new:yes=150", "new:no=850"),
    )
    for name in ("mean", "prob_best", "expected_loss", "lift", "lift_upper"):
        assert column(from_file, name) == pytest.approx(column(typed, name))
    cli("update", "test.cj", "new=10/50", "old:0=5")
    assert cj.load("test.cj").counts.tolist() == [890, 160, 885, 120]
    valued = cli.json("ab", "a:paid=1", "a:left=9", "b=3/10", "--value", "paid=12,left=0", "--prior", "1")
    assert column(valued, "mean") == pytest.approx({"a": 2, "b": 4})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("counts", "A=1", "B=-2"), "'B' cannot be negative"),
        (("counts", "A=1", "B=inf"), "'B' must be a finite"),
        (("counts", "A=1", "B=lots"), "'B' must be a number"),
        (("counts", "A=1", "B="), "'B' must be a number"),
        (("counts", "A=1", "A=2"), "given twice"),
        (("counts", "A=1", "B"), "'B' is among counts"),
        (("counts", "727", "583"), "need names"),
        (("counts", "day=1/absent.csv"), "no file"),
        (("counts", *POLL, "--prob", "A > Z"), "no category 'Z'"),
        (("counts", *POLL, "--prior", "Reference"), "Dirichlet"),
        (("ab", "a=12", "b=15"), "a=120/1000"),
        (("ab", "a=12/10"), "no smaller"),
        (("ab", "a:paid=1", "a:left=2", "--value", "paid=1"), "outcome 'left'"),
    ],
)
def test_mistakes_get_one_plain_message(cli, arguments, message):
    assert message in cli.error(*arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        ("counts", "$a$=3", "_b=0", "--plot-kind", "update"),
        ("counts", *POLL, "--plot-kind", "difference", "--estimate", "B - C"),
        ("ab", "a=1/9", "b=3/9"),
    ],
)
def test_plots_are_written(cli, arguments):
    assert cli(*arguments, "--plot", "plot.png").exit_code == 0
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")
