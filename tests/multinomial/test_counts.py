import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import conjugant as cj
from conjugant.distributions import Simulated
from conjugant.priors import Dirichlet

POLL = {"A": 727, "B": 583, "C": 137}


def test_the_poll_of_october_1988():
    fit = cj.counts(POLL)
    assert fit.posterior.concentration.tolist() == [728, 584, 138]
    assert fit.prob("A > B") == pytest.approx(0.999966, abs=5e-7)
    assert fit.update({"B": 500, "C": 100, "A": 300}).prob("A > B") == pytest.approx(0.1114, abs=5e-5)
    np.testing.assert_allclose(fit.posterior.cov, stats.dirichlet([728, 584, 138]).cov())
    assert tuple(fit.summary().loc["B", ["lower", "upper"]]) == pytest.approx(
        stats.beta(584, 866).interval(0.95)
    )


def test_every_form_of_the_data_gives_one_fit(tmp_path):
    answers = pd.Series(np.random.default_rng(0).permutation(np.repeat(list(POLL), list(POLL.values()))))
    raw = pd.DataFrame({"vote": answers, "age": 40})
    raw.to_parquet(tmp_path / "raw.parquet")
    fits = [
        cj.counts(raw, "vote"),
        cj.counts(raw[["vote"]]),
        cj.counts(tmp_path / "raw.parquet", column="VOTE"),
        cj.counts(pl.from_pandas(raw).lazy(), column="vote"),
        cj.counts(answers),
        cj.counts(answers.value_counts()),
        cj.counts(Counter(sorted(answers))),
        cj.counts({"vote": list("CABA"), "n": [137, 700, 583, 27]}, count="n"),
    ]
    for fit in fits:
        pd.testing.assert_frame_equal(fit.summary(), cj.counts(POLL).summary())


def test_the_default_prior_is_never_worth_more_than_four_rows():
    tally = {"common": 100} | {f"rare {at}": int(at < 100) for at in range(999)}
    assert cj.counts(tally).summary().loc["common", "mean"] == pytest.approx(100.004 / 204)
    grown = cj.counts({"A": 3, "B": 1}).update(dict.fromkeys("CDEFGH", 1))
    assert grown.posterior.concentration.tolist() == [3.5, *[1.5] * 7]


def test_a_prior_by_name():
    prior = Dirichlet({"B": 2, "A": 10, "C": 0.5})
    fit = cj.counts({"A": 1, "B": 2}, prior=prior)
    assert dict(zip(fit.categories, fit.posterior.concentration, strict=True)) == {"A": 11, "B": 4, "C": 0.5}
    assert cj.counts({}, prior=prior).summary()["mean"]["A"] == 0.8
    assert cj.counts(POLL, prior="jeffreys").prior == cj.counts(POLL, prior=0.5).prior == Dirichlet(0.5)
    with pytest.raises(cj.PriorError, match="nothing about 'D'"):
        fit.update({"D": 1})
    with pytest.raises(cj.MergeError, match="different priors"):
        fit.merge(cj.counts(POLL))


@pytest.mark.parametrize(
    "prior", [0, -1, np.inf, [1, 2, 3], {"A": "many"}, {}, cj.priors.Reference(), "flat"]
)
def test_a_bad_prior_is_refused(prior):
    with pytest.raises(cj.PriorError):
        cj.counts(POLL, prior=prior)


def test_names_match_however_they_are_stored():
    fit = cj.counts({"9.90": 1, "true": 2, 5: 3})
    fit = fit.update({"price": [9.9, 5.0]}).update({"price": [True]}).update({np.float32(5): 1})
    assert fit.counts.to_dict() == {"9.90": 2, "true": 3, "5": 5}


def test_a_declared_category_that_nobody_chose_has_a_share():
    answers = pd.Categorical(["low", "high", "low"], categories=["low", "middle", "high"])
    assert list(cj.counts({"answer": answers}).counts.items()) == [("low", 2), ("middle", 0), ("high", 1)]


@pytest.mark.parametrize("count", [-1, np.inf, np.nan, "many", "12", None, True, 10**400])
def test_a_bad_count_is_refused_by_name(count):
    with pytest.raises(cj.DataError, match="count of 'B'"):
        cj.counts({"A": 1, "B": count})
    with pytest.raises(cj.DataError, match="count of 'B' in 'north'"):
        cj.counts({"north": {"A": 1, "B": count}})


@pytest.mark.parametrize(
    ("count", "message"), [(-2, "'B'.*row 2"), (np.inf, "'B'.*row 2"), ("x", "'n'.*row 2")]
)
def test_a_bad_count_in_a_table_is_refused_by_place(count, message):
    with pytest.raises(cj.DataError, match=message):
        cj.counts({"vote": ["A", "B", "C"], "n": [1, count, 3]}, column="vote", count="n")


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"vote": ["A", "", "B", None, "  ", "A"]}, {}),
        ({"A": 2, "": 2, None: 1, "B": 1}, {}),
        ({"vote": ["A", None, "B"], "n": [2, 3, 1]}, {"count": "n"}),
        (pd.Series(["A", None, "B", None, None, "A"]).value_counts(dropna=False), {}),
    ],
)
def test_blank_answers_are_reported_and_are_no_category(data, options):
    with pytest.warns(cj.ConjugantWarning, match="Dropped 3 rows"):
        fit = cj.counts(data, **options)
    assert fit.counts.to_dict() == {"A": 2, "B": 1}
    assert "3 used, 3 dropped" in repr(fit)
    with pytest.raises(cj.DataError, match=r"missing|blank"):
        cj.counts(data, missing="error", **options)


def test_tallied_rows_never_count_once_each_by_default(tmp_path):
    days = {"day": [1, 1, 2, 2], "arm": list("aabb"), "vote": ["yes", "no", "yes", "no"], "n": [7, 5, 3, 1]}
    regions = {"vote": ["A", "B"], "age": [31, 58], "total": [700, 500]}
    for call in (
        lambda: cj.counts(days, column="vote"),
        lambda: cj.counts(regions, column="vote"),
        lambda: cj.ab(days, arm="arm", outcome="vote"),
        lambda: cj.counts({"vote": ["yes", "no"]}).update(days),
    ):
        with pytest.raises(cj.DataError, match="look tallied"):
            call()
    assert cj.counts(days, column="vote", count="n").counts.to_dict() == {"no": 6, "yes": 10}
    cj.counts(days, column="vote", count="").save(tmp_path / "once.cj")
    once = cj.load(tmp_path / "once.cj")
    assert once.update(days).counts.to_dict() == {"no": 4, "yes": 4}
    assert once.update(days, count="n").counts.to_dict() == {"no": 8, "yes": 12}
    assert cj.counts({"vote": list("AAB"), "total": [9.5, 3, 4]}, column="vote").rows == 3
    assert cj.counts({"vote": list("AB"), "n": ["Ann", "Bo"]}, column="vote").rows == 2


def test_merging_joins_truth_values_with_ones_and_zeros():
    words, digits = {"g": [True, False, True], "y": [True, True, False]}, {"g": [1, 0, 0], "y": [1, 0, 0]}
    merged = cj.counts(words, column="y").merge(cj.counts(digits, column="y"))
    assert merged.counts.to_dict() == {"False": 3, "True": 3}
    first, second = (cj.ab(each, arm="g", outcome="y") for each in (digits, words))
    assert first.merge(second).counts.to_dict() == {
        ("0", "0"): 2,
        ("0", "1"): 1,
        ("1", "0"): 1,
        ("1", "1"): 2,
    }


def test_slips_in_naming_columns_are_caught():
    table = {"vote": ["A", "B"], "count": [700, 500]}
    with pytest.raises(cj.InputError, match=r"column=.*vote, count"):
        cj.counts(table)
    with pytest.raises(cj.DataError, match=r"look tallied.*count='count'"):
        cj.counts(table, column="vote")
    with pytest.raises(cj.InputError, match="no column 'vote'"):
        cj.counts(POLL, column="vote")
    with pytest.raises(cj.DataError, match="need names"):
        cj.counts([727, 583])
    with pytest.raises(cj.DataError, match="nothing to count"):
        cj.counts({})
    with pytest.raises(cj.DataError, match="no groups"):
        cj.counts(POLL).update({"north": POLL})


@pytest.mark.parametrize(
    "expression",
    [
        "A + B",
        "1 - A",
        "100 * (A - B)",
        "A + B - C",
        "A - 2 * B + 1",
        "A / B",
        "A / B - 1",
        "1 / A",
        "A / (1 - A)",
        "A / (A + B)",
        "(A + B) / (C + D)",
        "(A - B) / (A + B + C)",
        "(B - A) / A",
        "2 - 3 * C / -D",
    ],
)
def test_exact_expressions_match_numpy_draws(expression):
    fit = cj.counts({"A": 30, "B": 22, "C": 9, "D": 14})
    shares = np.random.default_rng(0).dirichlet([31, 23, 10, 15], 200_000)
    draws, exact = pd.DataFrame(shares, columns=list("ABCD")).eval(expression), fit.estimate(expression)
    assert not isinstance(exact, Simulated)
    assert exact.mean() == pytest.approx(draws.mean(), abs=0.01 * draws.std())
    assert exact.std() == pytest.approx(draws.std(), rel=0.015)
    assert [(draws <= end).mean() for end in exact.interval(0.8)] == pytest.approx([0.1, 0.9], abs=0.003)
    assert stats.ks_2samp(exact.rvs(5000, rng=1), draws).pvalue > 1e-3


def test_other_expressions_are_simulated_with_their_error():
    fit = cj.counts({"A": 30, "B": 22, "C": 9})
    product = fit.estimate("A * B", rng=0)
    assert product.mean() == pytest.approx(31 * 23 / (64 * 65), abs=4 * product.mcse)
    simulated, exact = fit.prob("log(A) > log(B)", rng=0), fit.prob("A > B")
    assert exact.mcse == 0 < simulated.mcse
    assert simulated == pytest.approx(exact, abs=4 * simulated.mcse)
    assert fit.prob("A > B and C < A") == fit.prob("A > max(B, C)") == fit.prob_best()["A"]


def test_a_tiny_concentration_neither_ties_nor_gives_nan():
    fit = cj.counts({"A": 0, "B": 0, "C": 0, "D": 5}, prior=1e-4)
    assert {fit.prob(each) for each in ("A > B", "A >= B", "A < B", "0 < A - B", "A / B > 1")} == {0.5}
    for statement, expected in [("A > B > C", 1 / 6), ("log(A / B) > 0", 0.5), ("A - B > 0 or A > C", 2 / 3)]:
        assert fit.prob(statement, rng=0) == pytest.approx(expected, abs=0.006)
    np.testing.assert_allclose(cj.counts({"A": 0, "B": 0}, prior=1e-4).sample(500, rng=0).sum(axis=1), 1)
    assert (fit.prob("A + B + C + D >= 1"), fit.prob("A + B + C + D > 1")) == (1, 0)


def test_a_tiny_tail_keeps_its_digits_when_printed():
    fit = cj.counts({"A": 700, "B": 300})
    tail = stats.beta(701, 301).cdf(0.5)
    assert fit.prob("A > B").complement == pytest.approx(tail, rel=1e-10, abs=0)
    assert str(fit.prob("A > B")) == f"1 - {tail:.6g}"
    for text in (repr(fit), fit._repr_html_()):
        assert f"1 - {tail:.2e}" in text


def test_names_in_expressions_are_checked():
    fit = cj.counts({"5": 30, "4": 20, "don't know": 3})
    assert fit.prob("`5` > `4`") == pytest.approx(stats.beta(31, 21).sf(0.5))
    assert fit.prob("don't know < 1") == 1
    with pytest.raises(cj.FormulaError, match=r"write `[45]`"):
        fit.prob("5 > 4")
    with pytest.raises(cj.FormulaError, match="no category 'Z'"):
        fit.estimate("Z - `4`")


def test_prob_best_of_many_categories():
    rng = np.random.default_rng(0)
    fit = cj.counts(dict(enumerate(rng.poisson(30, 150))))
    found = fit.prob_best()
    wins = np.bincount(rng.dirichlet(fit.posterior.concentration, 40_000).argmax(axis=1), minlength=150)
    np.testing.assert_allclose(found, wins / 40_000, atol=0.008)
    assert (found.groupby(fit.counts).nunique() == 1).all()
    assert (found > 0).all()


def test_predict():
    table = cj.counts(POLL).predict(1000, level=0.9)
    assert tuple(table.loc["C", ["lower", "upper"]]) == stats.betabinom(1000, 138, 1312).interval(0.9)
    assert table["mean"].sum() == pytest.approx(1000)
    huge = cj.counts(POLL).predict(10**12)
    np.testing.assert_allclose(huge["upper"] / 1e12, cj.counts(POLL).summary()["upper"], rtol=1e-8)
    for size in (-1, 2.5, "many", POLL, True):
        with pytest.raises(cj.InputError, match="whole number"):
            cj.counts(POLL).predict(size)


def test_groups_are_separate_fits_over_the_same_categories():
    table = {"vote": list("AABACB"), "region": [2, 2, 2, 10, 10, 10], "n": [10, 20, 12, 9, 4, 30]}
    fit = cj.counts(table, column="vote", count="n", by="region")
    first, second = cj.counts({"A": 30, "B": 12, "C": 0}), cj.counts({"A": 9, "B": 30, "C": 4})
    assert list(fit) == ["2", "10"]
    pd.testing.assert_frame_equal(fit[2].summary(), first.summary())
    pd.testing.assert_series_equal(fit.prob_best()["10"], second.prob_best())
    pd.testing.assert_frame_equal(fit.predict(50).loc["10"], second.predict(50))
    assert fit.log_evidence == pytest.approx(first.log_evidence + second.log_evidence)
    expected = stats.beta(10, 36).expect(stats.beta(31, 14).cdf)
    assert fit.prob("A[10] > A[2]") == pytest.approx(expected, rel=1e-4)
    assert fit.update({"7": {"D": 1}}).summary().shape[0] == 12
    with pytest.raises(cj.InputError, match="no group '3'"):
        fit[3]


def test_a_small_job_loads_nothing_heavy(tmp_path):
    (tmp_path / "votes.csv").write_text("vote\nA\nB\nA\n")
    script = (
        "import sys, conjugant as cj; cj.counts('votes.csv').prob('A > B');"
        "print(*[name for name in ('numba', 'matplotlib', 'scipy.stats') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b""


def test_an_update_reads_its_file_as_the_first_was_read(tmp_path):
    (tmp_path / "a.csv").write_text("vote,town\nA,x\nB,x\n")
    (tmp_path / "b.csv").write_text("vote,town\nA,x\nrefused,x\n")
    fit = cj.counts(cj.read(tmp_path / "a.csv", missing_text="refused"), "vote", by="town")
    for each in (fit, fit["x"]):
        with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
            assert each.update(tmp_path / "b.csv").categories == ["A", "B"]


def test_counts_cannot_add_up_past_the_largest():
    with pytest.raises(cj.LimitError, match="total of the counts"):
        cj.counts({"A": 2**53, "B": 1}).update({"B": 2**53})
