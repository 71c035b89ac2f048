import pandas as pd
import polars as pl
import pytest

import conjugant as cj

VOTES = pd.DataFrame({"vote": list("AAABB")})


def csv(tmp_path, cells):
    path = tmp_path / "rows.csv"
    path.write_text("v,o\n" + "".join(f"{cell},{at % 2}\n" for at, cell in enumerate(cells)))
    return path


@pytest.mark.parametrize("form", ["dict", "pandas", "polars", "csv"])
@pytest.mark.parametrize("names", [["1.1", "1.10", "1.2", "1.20"], ["1.1", "1.10", "2.0.1", "beta"]])
def test_versions_are_kept_apart(form, names, tmp_path):
    rows = {"v": names * 3, "o": [0, 1] * 6}
    forms = {"dict": rows, "pandas": pd.DataFrame(rows), "polars": pl.DataFrame(rows)}
    data = forms[form] if form in forms else csv(tmp_path, rows["v"])
    assert cj.ab(data, arm="v", outcome="o", control="1.10").control == "1.10"
    assert cj.counts(data, "v").counts.to_dict() == dict.fromkeys(names, 3)
    assert cj.counts(data, "o", by="v").groups == names
    assert (
        len(cj.regress("o ~ C(v)", {"v": names * 3, "o": range(12)}).summary().filter(like="v", axis=0)) == 3
    )


def test_a_second_spelling_is_found_late_in_a_file(tmp_path):
    fit = cj.counts(csv(tmp_path, ["1.10"] * 5000 + ["1.1"]), "v")
    assert fit.counts.to_dict() == {"1.1": 1, "1.10": 5000}


def test_a_price_in_a_file_is_a_number(tmp_path):
    path = csv(tmp_path, ["9.90", "12.00"])
    assert cj.counts(path, "v").update({"v": [9.9]}).counts.to_dict() == {"9.9": 2, "12": 1}
    assert cj.counts({"9.90": 1, "12": 0}).update(path, "v").counts.to_dict() == {"9.90": 2, "12": 1}
    renamed = cj.counts({"price": ["9.90", "free"]}).update({"paid": [9.9]}, "paid")
    assert renamed.counts.to_dict() == {"9.90": 2, "free": 1}
    assert cj.ab(path, arm="v", outcome="o", control="9.90").control == "9.9"


@pytest.mark.parametrize(("old", "new"), [("3.1", "3.10"), ("3.10", "3.1")])
def test_versions_stay_apart_in_updates(old, new, tmp_path):
    fit = cj.counts({old: 1, "4": 0})
    for both in fit.update({new: 2}), fit.update({"v": [new] * 2}), fit.merge(cj.counts({new: 2, "4": 0})):
        assert both.counts.to_dict() == {old: 1, "4": 0, new: 2}
    for numbers in {3.1: 1}, csv(tmp_path, ["3.10"]):
        with pytest.raises(cj.DataError, match=r"3\.1 could be any of"):
            both.update(numbers, None if isinstance(numbers, dict) else "v")


@pytest.mark.parametrize("lazy", [False, True])
def test_counts_by_index_are_a_tally(lazy):
    frame = pytest.importorskip("dask.dataframe").from_pandas(VOTES, npartitions=2) if lazy else VOTES
    for tally in (
        frame.vote.value_counts(),
        frame.groupby("vote").size(),
        frame.vote.value_counts().to_frame(),
    ):
        assert cj.counts(tally).counts.to_dict() == {"A": 3, "B": 2}
        assert cj.counts(VOTES).update(tally).counts.to_dict() == {"A": 6, "B": 4}
    assert cj.counts(frame.vote).counts.to_dict() == {"A": 3, "B": 2}


@pytest.mark.parametrize(
    ("data", "column"),
    [
        (pd.DataFrame({"n": [3, 2]}, index=["A", "B"]), "n"),
        (pl.Series(list("AAABB")).value_counts(), "count"),
        (pl.Series([7, 7, 7, 8, 8]).value_counts(), "count"),
    ],
)
def test_a_column_that_may_hold_counts_is_refused_until_named(data, column):
    for call in cj.counts, cj.counts({"A": 1, "B": 0}).update:
        with pytest.raises(cj.ConjugantError, match="could hold answers, or counts"):
            call(data)
    assert cj.counts(data, column).update(data).counts.to_dict() == {"2": 2, "3": 2}


@pytest.mark.parametrize("labels", [["yes", "no", "N/A"], ["AA", "Aa", "aa"]])
def test_declared_categories_are_read_as_typed(labels, tmp_path):
    path, value = csv(tmp_path, labels * 2), dict(zip(labels, range(3), strict=True))
    for poll in cj.counts(path, "v", categories=labels), cj.counts(path, "v", prior=dict.fromkeys(labels, 1)):
        assert poll.counts.to_dict() == dict.fromkeys(labels, 2)
    assert cj.ab(path, arm="o", outcome="v", value=value).rows == 6
    first = {"v": labels[:2] * 2, "o": [0, 1, 0, 1]}
    assert cj.counts(first, "v", categories=labels).update(path).rows == 10
    assert cj.ab(first, arm="o", outcome="v", value=value).update(path).rows == 10


@pytest.mark.parametrize("outcomes", [["0", "1", "-"], ["yes", "no", "?"], ["0", "1", "unknown"]])
def test_a_stray_mark_among_outcomes_may_be_a_blank(outcomes, tmp_path):
    path = csv(tmp_path, outcomes[:2] * 20 + outcomes[2:])
    with pytest.raises(cj.InputError, match="missing_text"):
        cj.ab(path, arm="o", outcome="v")
    with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
        assert cj.ab(cj.read(path, missing_text=outcomes[2]), arm="o", outcome="v").rows == 40


def test_values_stated_for_one_and_zero_leave_truth_values_their_names():
    test = cj.ab({"arm": ["a", "b"], "won": [True, False]}, arm="arm", value={1: 5, 0: 0})
    assert test.value == {"False": 0, "True": 5}


def test_two_names_for_one_answer_or_group_add_their_counts():
    poll, more = cj.counts({"0": 1, "1": 1}), {"True": 3, "true": 4}
    assert poll.update(more).counts.to_dict() == {"0": 1, "1": 8}
    assert poll.merge(cj.counts(more)).counts.to_dict() == {"0": 1, "1": 8}
    grouped = cj.counts({"0": {"a": 1, "b": 1}, "1": {"a": 1}})
    assert grouped.update({"True": {"a": 3}, "true": {"a": 4}}).counts["1", "a"] == 8
