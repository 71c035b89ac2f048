"""Tables of totals, tallies, blanks and lists: each is read as it was meant, or refused with a way out."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

TALLY = {"control": {"yes": 120, "no": 880}, "new": {"yes": 180, "no": 820}}
TOTALS = pd.DataFrame(
    {"arm": ["new", "control"] * 2, "won": [100, 50, 80, 70], "shown": [600, 300, 400, 700]}
)
AS_TOTALS = {"arm": "arm", "successes": "won", "trials": "shown"}


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary())


def advice(message):
    """The command-line options in each pair of brackets."""
    return [shlex.split(options) for options in re.findall(r"\((--[^()]*)\)", message)]


def test_totals_in_one_row_or_many(tmp_path):
    cj.ab(TOTALS[:2], **AS_TOTALS).save(tmp_path / "test.cj")
    first = cj.load(tmp_path / "test.cj")
    for test in (
        cj.ab(TOTALS, **AS_TOTALS),
        cj.ab(TOTALS.groupby("arm", as_index=False).sum(), **AS_TOTALS),
        cj.ab(TOTALS.astype({"won": "float32", "shown": "uint16"}), **AS_TOTALS),
        first.update(TOTALS[2:]),
        first.merge(cj.ab(TOTALS[2:], **AS_TOTALS)),
    ):
        assert_same(test, cj.ab(TALLY))


def test_totals_take_the_names_of_a_tests_outcomes():
    rows = cj.ab({"arm": ["control", "new"], "bought": [True, False]}, arm="arm")
    assert rows.update(TOTALS, **AS_TOTALS).counts["new"].to_dict() == {"False": 821, "True": 180}
    assert cj.ab(TOTALS, **AS_TOTALS, value={"left": 0, "paid": 9}).counts["new", "paid"] == 180
    assert cj.ab(TOTALS, **AS_TOTALS, value={"yes": -1, "no": 0}).prob_best().idxmax() == "control"


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"successes": "shown", "trials": "won"}, "more successes than trials, but at row 1"),
        ({"won": 0.12}, {}, "not rates"),
        ({"won": -1}, {}, "cannot be negative"),
        ({"won": [1, None, 3, 4]}, {}, "missing='zero'"),
        ({"shown": [900, None, 900, 900]}, {"missing": "error"}, "'shown' is missing at row 2"),
        ({}, {"trials": None}, "needs both"),
        ({"o": 1}, {"outcome": "o"}, "take the place of"),
        ({}, {"value": {"a": 0, "b": 1, "c": 2}}, "more than two outcomes"),
    ],
)
def test_totals_that_cannot_be(changes, options, message):
    with pytest.raises(cj.InputError, match=message):
        cj.ab(TOTALS.assign(**changes), **AS_TOTALS | options)


def test_blanks_among_totals():
    holed = TOTALS.assign(won=[100, 50, None, 70])
    assert cj.ab(holed, **AS_TOTALS, missing="zero").counts["new"].tolist() == [100, 900]
    with pytest.warns(cj.ConjugantWarning, match="Dropped 400 rows"):
        assert cj.ab(holed, **AS_TOTALS, missing="drop").counts["new"].tolist() == [100, 500]
    with pytest.warns(cj.ConjugantWarning, match="missing values in shown"):
        test = cj.ab(TOTALS.assign(shown=[600, 300, None, 700]), **AS_TOTALS)
    assert test.counts["new"].tolist() == [100, 500]


@pytest.mark.parametrize("days", [1, 3])
@pytest.mark.parametrize("name", ["visitors", "size", "count(*)", "Anzahl Besucher"])
def test_a_tally_is_known_by_its_shape(name, days):
    rows = pd.DataFrame({"arm": ["control"] * 2 + ["new"] * 2, "won": ["yes", "no"] * 2})
    rows = pd.concat([rows.assign(**{name: [120, 880, 180, 820]})] * days)
    for data in (rows, iter([rows])):
        with pytest.raises(cj.DataError, match=re.escape(f"count={name!r}")):
            cj.ab(data, arm="arm", outcome="won")
    with pytest.raises(cj.DataError, match="look tallied"):
        cj.counts(rows[:2], "won")
    assert cj.ab(rows, arm="arm", outcome="won", count=name).rows == 2000 * days
    assert cj.ab(rows, arm="arm", outcome="won", count="").rows == 4 * days


def test_the_advice_about_totals_works_on_the_command_line(cli):
    Path("totals.csv").write_text("arm,people seen,orders\ncontrol,10000,800\nnew,1000,120\n")
    totals, once = advice(cli.error("ab", "totals.csv", "--arm", "arm", "--outcome", "orders"))
    assert cli.json("ab", "totals.csv", "--arm", "arm", *totals, "-o", "test.cj")["winner"] == "new"
    assert cli.json("ab", "totals.csv", "--arm", "arm", "--outcome", "orders", *once)["rows"] == 2
    assert cli.json("update", "test.cj", "-", stdin="arm,people seen,orders\nnew,10,1\n")["rows"] == 11_010


def test_totals_are_not_taken_for_outcomes():
    days = {"arm": ["a", "b"] * 3, "won": [8, 1, 8, 2, 7, 1], "shown": [100, 10, 101, 11, 99, 10]}
    with pytest.raises(cj.DataError, match="successes='won' and trials='shown'"):
        cj.ab(days, arm="arm", outcome="won")
    with pytest.raises(cj.DataError, match="successes='won' and trials='shown'"):
        cj.ab(days | {"shown": [100, 81, 101, 80, 99, 79]}, arm="arm", outcome="won")
    assert cj.ab(days | {"shown": [31, 40, 52, 47, 38, 25]}, arm="arm", outcome="won").rows == 6
    for outcomes in ([800, 120], [0.08, 0.12]):
        for count in (None, "shown"):
            with pytest.raises(cj.DataError, match="--successes"):
                cj.ab(
                    {"arm": ["a", "b"], "won": outcomes, "shown": [10_000, 1000]},
                    arm="arm",
                    outcome="won",
                    count=count,
                )
    with pytest.raises(cj.DataError, match="No two arms share"):
        cj.ab(TOTALS, arm="arm", outcome="won", count="shown")
    assert cj.ab({"arm": ["a", "b"], "won": [0, 1], "n": [9, 9]}, arm="arm", count="n").rows == 18


def test_single_precision_values_are_read_as_typed():
    assert cj.ab(TALLY, value={"yes": np.float32(9.9), "no": 0}).value["yes"] == 9.9
    assert list(cj.ab({"arm": list("aab"), "y": np.float32([0.1, 9.9, 9.9])}, arm="arm").value) == [
        "0.1",
        "9.9",
    ]


def test_ordinary_rows_are_not_taken_for_a_tally(tmp_path):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"arm": ["a", "b"] * 20, "seconds": rng.gamma(9, size=40), "age": rng.integers(18, 80, 40)}
    )
    assert cj.ab(people, arm="arm", outcome="seconds").rows == 40
    assert cj.ab(people.assign(seconds=rng.permutation(900)[:40]), arm="arm", outcome="seconds").rows == 40
    assert (
        cj.counts({"id": [1, 2], "member": [1, 0], "score": [2.5, 3], "vote": list("AB")}, "vote").rows == 2
    )
    measured = people[:12].assign(**{name: rng.integers(2, 90, 12) for name in "pqrs"})
    assert cj.ab(measured, arm="arm", outcome="seconds").rows == 12
    with pytest.raises(cj.DataError, match="look tallied"):
        cj.ab(measured[:2], arm="arm", outcome="p")
    cj.counts(people, "arm").save(tmp_path / "poll.cj")
    poll = cj.load(tmp_path / "poll.cj")
    assert poll.update(people[:2]).update(people[:1]).rows == 43
    with pytest.raises(cj.DataError, match="count='size'"):
        poll.update({"arm": ["a", "b"], "size": [70, 50]})


def test_years_are_no_counts_but_a_few_consecutive_numbers_may_be():
    sales = {"shop": list("aabbcc"), "sold": [7, 3, 9, 4, 1, 8], "year": [2023, 2024] * 3}
    assert cj.ab(sales, arm="shop", outcome="sold").rows == 6
    with pytest.raises(cj.DataError, match="count='hands'"):
        cj.counts({"vote": list("ABC"), "hands": [3, 4, 5]}, "vote")


def test_nitrogen_is_no_count():
    plots = {"potash": list("aaabbb"), "crop": [4, 5, 5, 6, 6, 4]}
    for nitrogen in ([0, 1, 1, 0, 0, 1], [0.19, 0.17, 0.26, 0.1, 0.08, 0.11]):
        assert cj.counts(plots | {"N": nitrogen}, "potash").rows == 6
        assert cj.ab(plots | {"N": nitrogen}, arm="potash", outcome="crop").rows == 6
    for name, counts in (("N", [0, 1, 2.5, 0, 0, 1]), ("freq", [0.1, 0.2, 0.2, 0.1, 0.1, 0.3])):
        with pytest.raises(cj.DataError, match=f"count='{name}'"):
            cj.counts(plots | {name: counts}, "potash")


def test_blanks_that_are_many_in_one_arm_alone_are_shown():
    with pytest.raises(cj.DataError, match=r"7 of 1,010 rows \(7 of 10 in one arm\)"):
        cj.ab({"a": {20: 600, 30: 400}, "b": {20: 3, None: 7}})


def spending(bought, nothing):
    """Half as many buy in the control."""
    return {
        "arm": ["control"] * 100 + ["new"] * 100,
        "spent": bought + [nothing] * 90 + bought * 2 + [nothing] * 80,
    }


@pytest.mark.parametrize(
    ("bought", "zero", "value"),
    [
        ([20.0, 30.0] * 5, 0, None),
        (["yes"] * 10, "no", None),
        ([True] * 10, False, None),
        (["basic", "pro"] * 5, "free", {"free": 0, "basic": 9, "pro": 29}),
    ],
)
def test_blanks_that_may_mean_zero(bought, zero, value):
    blank, written = spending(bought, None), spending(bought, zero)
    with pytest.raises(cj.DataError, match=r"170 of 200 rows.*missing='zero'.*missing='drop'"):
        cj.ab(blank, arm="arm", value=value)
    test, expected = (
        cj.ab(blank, arm="arm", value=value, missing="zero"),
        cj.ab(written, arm="arm", value=value),
    )
    assert_same(test, expected)
    assert_same(test.update({"arm": ["new"], "spent": [None]}), expected.update({"new": {zero: 1}}))
    with pytest.warns(cj.ConjugantWarning, match="Dropped 170 rows"):
        assert cj.ab(blank, arm="arm", value=value, missing="drop").rows == 30


def test_blanks_in_tallies_and_beside_values_that_lack_a_zero():
    tally, value = {"a": {"pro": 5, None: 95}, "b": {"basic": 9, None: 91}}, {"basic": 9, "pro": 29}
    with pytest.raises(cj.DataError, match="never zero"):
        cj.ab(tally, value=value)
    test = cj.ab(tally, value=value, missing="zero")
    assert (test.rows, test.value["blank"]) == (200, 0)
    with pytest.raises(cj.InputError, match="Only a test"):
        cj.counts(tally, missing="zero")


def test_blanks_that_are_few_or_beside_zeros_are_dropped():
    for outcomes in ([0, 5, None, None] * 10, [4, 5, 3, 3] * 9 + [1, 2, None, None]):
        with pytest.warns(cj.ConjugantWarning, match="Dropped"):
            cj.ab({"arm": ["a", "a", "a", "b", "b"] * 8, "y": outcomes}, arm="arm")


def test_a_free_order_does_not_make_the_blanks_unknown():
    with pytest.raises(cj.DataError, match="hardly ever zero"):
        cj.ab({"a": {20: 40, 0: 1, None: 959}, "b": {30: 20, None: 980}})


def test_a_report_lists_nobodys_spending(tmp_path):
    rows = spending([1.23 + 17.01 * order for order in range(10)], 0)
    cj.ab(rows, arm="arm").report(tmp_path / "test.html")
    page = re.sub(r"(?s)<svg.*?</svg>", "", (tmp_path / "test.html").read_text("utf-8"))
    assert "11 distinct numbers" in page
    assert not any(f"{spent:.2f}" in page for spent in rows["spent"][1:10])


def test_the_advice_about_a_dash_for_no_purchase_works(cli):
    pd.DataFrame(spending([20, 30] * 5, "-")).to_csv("spent.csv", index=False)
    assert "--missing-text '-'" in cli.error("ab", "spent.csv", "--arm", "arm")
    assert (
        cli.json("ab", "spent.csv", "--arm", "arm", "--missing-text", "-", "--missing", "zero")["rows"] == 200
    )


def test_the_advice_about_blanks_works_on_the_command_line(cli):
    pd.DataFrame(spending([20, 30] * 5, None)).to_csv("spent.csv", index=False)
    zero, drop = advice(cli.error("ab", "spent.csv", "--arm", "arm"))
    assert cli.json("ab", "spent.csv", "--arm", "arm", *zero)["rows"] == 200
    assert cli.json("ab", "spent.csv", "--arm", "arm", *drop)["rows"] == 30
    cli("ab", "control:0=5", "new:20=1", "-o", "test.cj")
    zero, _ = advice(cli.error("update", "test.cj", "spent.csv", "--arm", "arm"))
    assert cli.json("update", "test.cj", "spent.csv", "--arm", "arm", *zero)["rows"] == 206


def test_a_lone_category_needs_a_rival(cli):
    passes = ["pass"] * 20
    for data in (passes, {"pass": 20}, {"north": {"pass": 20}}):
        with pytest.raises(cj.DataError, match="categories="):
            cj.counts(data)
    for fit in (
        cj.counts(passes, categories=["pass", "fail"]),
        cj.counts({"pass": 20, "fail": 0}),
        cj.counts(pd.Categorical(passes, ["pass", "fail"])),
        cj.counts(passes, prior={"pass": 1, "fail": 1}),
    ):
        assert fit.predict(1000)["mean"]["pass"] == pytest.approx(1000 * 21 / 22)
    Path("runs.csv").write_text("result\n" + "pass\n" * 20)
    (options,) = advice(cli.error("counts", "runs.csv"))
    assert len(cli.json("counts", "runs.csv", *options)["summary"]) == 2


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Index, pd.array, np.ma.masked_array])
@pytest.mark.parametrize("answers", [["yes", "no", "yes"], [True, False, True], [1, 0, 1], [5, 4, 5] * 2])
def test_a_list_of_answers(answers, form):
    fit = cj.counts(form(answers))
    assert fit.counts.to_dict() == {str(answer): answers.count(answer) for answer in answers}
    assert fit.update(form(answers)).rows == 2 * len(answers)


def test_a_list_of_files_is_not_a_list_of_answers(cli):
    for name, text in (("monday", "vote\nA\nB\n"), ("tuesday", "vote\nA\n")):
        Path(name).write_text(text)
    assert cj.counts(["monday", "tuesday"]).counts.to_dict() == {"A": 2, "B": 1}
    assert cj.counts(["monday", "friday"]).categories == ["friday", "monday"]
    with pytest.raises(cj.DataError, match="no file"):
        cj.counts(["absent.csv", "gone.csv"])
    with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
        assert cj.counts([None, "A", "B"]).rows == 2


def test_groups_of_several_columns_never_share_a_name(cli):
    rows = pd.DataFrame({"a": ["p", "p, q", "p", "p"], "b": ["q, r", "r", "10", "2"], "vote": list("ABAB")})
    fit = cj.counts(rows[:1], "vote", by=["a", "b"], categories="B").update(rows[1:])
    assert len(fit.groups) == 4
    assert fit["p", "q, r"].counts["A"] == fit["p, q", "r"].counts["B"] == fit["p, 2"].counts["B"] == 1
    assert fit.prob("A['p', 'q, r'] > A['p, q', 'r']") == pytest.approx(5 / 6)
    assert cj.counts(rows[2:], "vote", by=("a", "b")).groups == ["p, 2", "p, 10"]
    rows.to_csv("rows.csv", index=False)
    cli("counts", "rows.csv", "--by", "a", "--by", "b", "-o", "poll.cj")
    assert cj.load("poll.cj").counts.to_dict() == fit.counts.to_dict()
    assert cli.json("update", "poll.cj", "rows.csv", "--again")["rows"] == 8


def test_a_category_is_not_read_as_arithmetic():
    fit = cj.counts({"0": 500, "1": 300, "many": 50, "A": 5, "B": 4, "A-B": 90})
    for statement in ("many > 0", "A-B > 0.05"):
        with pytest.raises(cj.FormulaError, match="is a name here"):
            fit.prob(statement)
    assert fit.prob("many > `0`") < 1e-9
    assert fit.prob("many > 0.0") == 1
    assert "median" in fit.answers(None, "A * many / B", 0.95, 0)["A * many / B"]
    assert fit.plot("difference").get_xlabel() == "`0` - `1`"
