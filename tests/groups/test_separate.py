"""Fits by group, against a plain fit to each group's rows."""

import numpy as np
import pandas as pd
import pytest
from grouped import GroupContract, stores

import conjugant as cj
from conjugant.linalg import solve_identified, triangular_factor
from conjugant.priors import Gaussian, NormalGamma, Reference, Shrinkage
from conjugant.support import limits

NUMBERS = ["mean", "sd", "lower", "upper"]
quiet = pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")


def assert_each_is_its_own_fit(fit, formula, data, groups=None, rtol=1e-7, **options):
    summary, predictions = fit.summary(), fit.predict(data)
    for group in fit.groups if groups is None else groups:
        rows = data[data["store"] == group]
        own = cj.regress(formula, rows, **options)
        pd.testing.assert_frame_equal(summary.loc[group], own.summary(), rtol=rtol, atol=1e-9)
        pd.testing.assert_frame_equal(fit[group].summary(), own.summary(), rtol=rtol, atol=1e-9)
        # The notes may differ, since a row is extrapolated only past the range of all the groups.
        expected = own.predict(rows)[NUMBERS]
        pd.testing.assert_frame_equal(predictions.loc[rows.index, NUMBERS], expected, rtol=rtol, atol=1e-9)


@pytest.mark.parametrize(
    "prior", [Reference(), Gaussian(0.2, 3, 0.8), NormalGamma(0, 4, 2, 1), Shrinkage()], ids=repr
)
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * kind", "y ~ kind + rbf(x, 3, range=(-1, 1))"])
def test_each_group_is_the_fit_to_its_rows(prior, formula):
    data = stores(4, 40).assign(w=np.linspace(0.5, 2, 160), f=np.arange(160) % 3)
    options = {"prior": prior, "weights": "w", "frequencies": "f"}
    fit = cj.regress(formula, data, by="store", **options)
    assert_each_is_its_own_fit(fit, formula, data, **options)
    if isinstance(prior, Gaussian | NormalGamma):
        each = [cj.regress(formula, rows, **options).log_evidence for _, rows in data.groupby("store")]
        assert fit.log_evidence == pytest.approx(sum(each))


@pytest.mark.parametrize("formula", ["y ~ 0 + x + z", "y ~ 0 + kind + x", "y ~ 1"])
def test_other_intercepts(formula):
    data = stores(70, 25)
    assert_each_is_its_own_fit(cj.regress(formula, data, by="store"), formula, data, ["s0", "s69"])


@quiet
@pytest.mark.parametrize("least_run", [1e-9, 1e9], ids=["sorted", "as they come"])
def test_the_compiled_path_keeps_the_digits_of_awkward_groups(least_run, monkeypatch):
    monkeypatch.setattr("conjugant.statistics.groups._LEAST_RUN", least_run)
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(720_000, 3)), columns=["x", "z", "y"])
    data["store"] = rng.integers(4, 3000, size=len(data))
    data.loc[:199, "store"], data.loc[200:201, "store"] = np.arange(200) % 3, 3
    data.loc[data["store"] == 0, "z"] = 2 * data["x"]
    data.loc[data["store"] == 1, "z"] = 7.1
    data.loc[data["store"] == 2, "y"] = 1e-7 * data["y"] + data["x"]
    data.loc[data["store"] == 4, "x"] += 1.7e9
    data["w"] = rng.uniform(0.5, 2, len(data))
    fit = cj.regress("y ~ x + z", data, by="store", weights="w")
    shown = data[(data["store"] < 6) | (data["store"] == 2999)]
    assert_each_is_its_own_fit(fit, "y ~ x + z", shown, shown["store"].unique(), 1e-6, weights="w")


def test_many_deficient_groups_are_solved_as_each_is_alone():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(80, 9, 6))
    rows[::2, :, 1], rows[::3, :, 3], rows[::5, 2:] = 0, rows[::3, :, 0] - rows[::3, :, 2], 0
    factor, rounding = triangular_factor(rows), np.full((80, 5), 1e-13)
    together = solve_identified(factor, rounding)
    for group, block in enumerate(rows):
        features, response = block[:, :-1], block[:, -1]
        fitted = features @ np.linalg.lstsq(features, response)[0]
        assert together.rank[group] == np.linalg.matrix_rank(features)
        np.testing.assert_allclose(features @ together.coefficients[group], fitted, atol=1e-9)
        assert together.residual[group] == pytest.approx(np.linalg.norm(response - fitted), abs=1e-9)
        assert np.linalg.matrix_rank(together.null[group]) == 5 - together.rank[group]
        np.testing.assert_allclose(features @ together.null[group] * 1e-13, 0, atol=1e-9)


def test_small_groups_are_named_and_do_not_stop_the_rest():
    data = stores(3, 20)
    tiny = pd.DataFrame({"store": ["one", "flat", "flat", "flat", "flat"], "x": 1.0, "y": [1.0, 2, 3, 4, 6]})
    with pytest.warns(cj.ConjugantWarning, match=r"2 groups \(flat, one\).*Intercept, x") as caught:
        fit = cj.regress("y ~ x", pd.concat([data, tiny]), by="store")
    assert len(caught) == 1
    assert "flat, one" in repr(fit)
    assert fit.summary().loc[["one", "flat"], "mean"].isna().all()
    assert_each_is_its_own_fit(fit, "y ~ x", data, ["s0", "s2"])
    new = {"store": ["flat", "flat", "nowhere", None, "s0"], "x": [1, 2, 1, 1, None]}
    with pytest.warns(cj.ConjugantWarning, match="No prediction"):
        table = fit.predict(new)
    assert list(table["note"]) == ["", "not identified", "unseen level", "missing input", "missing input"]
    assert table["mean"].tolist() == pytest.approx([3.75, *[np.nan] * 4], nan_ok=True)


def test_a_group_that_a_mixture_prior_refuses_is_named():
    data = pd.concat([stores(2, 20), stores(1, 2).assign(store="pair")])
    with pytest.warns(cj.ConjugantWarning, match=r"No fit for 1 group \(pair\)"):
        fit = cj.regress("y ~ x", data, by="store", prior=Shrinkage())
    assert fit.summary()["mean"].isna().tolist() == [True, True, False, False, False, False]
    assert fit.sample(10, rng=0).notna().all().tolist() == [False] * 3 + [True] * 6
    with pytest.raises(cj.UndefinedError, match=r"fit\[group\].predictive"):
        fit.predictive(data)


@quiet
def test_sorted_batches_with_new_groups_and_levels_equal_one_batch(tmp_path):
    data = stores(9, 20).sort_values(["kind", "store"], ascending=False)
    formula, whole = "y ~ spline(x, 2) + kind", cj.regress("y ~ spline(x, 2) + kind", data, by="store")
    parts = cj.regress(formula, (data[start : start + 7] for start in range(0, 190, 7)), by="store")
    pd.testing.assert_frame_equal(parts.summary(), whole.summary())
    cj.regress("y ~ x + kind", data[:30], by="store").save(tmp_path / "fit.cj")
    updated = cj.load(tmp_path / "fit.cj").update(data[30:])
    pd.testing.assert_frame_equal(updated.summary(), cj.regress("y ~ x + kind", data, by="store").summary())


def test_groups_keep_the_kind_of_their_column():
    data = stores(12, 12)
    data["number"] = data["store"].str[1:].astype(int)
    data["day"], data["even"] = pd.to_datetime(data["number"], unit="D"), data["number"] % 2 == 0
    expected = cj.regress("y ~ x", data[data["number"] == 10]).summary()
    for by, group in [("number", 10), ("day", pd.Timestamp("1970-01-11")), (["even", "number"], (True, 10))]:
        fit = cj.regress("y ~ x", data, by=by)
        assert fit.groups.is_monotonic_increasing
        assert group in fit
        assert fit.group_rows[group] == 12
        pd.testing.assert_frame_equal(fit.summary().loc[group], expected)
        pd.testing.assert_frame_equal(fit[group].summary(), expected)
    fit = cj.regress("y ~ .", data[["number", "x", "y"]], by="number")
    assert (fit.names, fit[10.0].rows, fit["10"].rows, 99 in fit) == (["Intercept", "x"], 12, 12, False)


def test_groups_follow_a_declared_order(tmp_path):
    data, order = stores(3, 20), ["s2", "unused", "s0", "s1"]
    declared = data.assign(store=pd.Categorical(data["store"], order))
    cj.regress("y ~ x", declared, by="store").save(tmp_path / "fit.cj")
    fit = cj.load(tmp_path / "fit.cj").update(data.assign(store="a"))
    assert list(fit.groups) == list(fit.summary().index.unique("store")) == ["s2", "s0", "s1", "a"]
    assert_each_is_its_own_fit(fit, "y ~ x", data, ["s2", "s1"])
    both = cj.regress("y ~ 1", declared, by=["kind", "store"])
    assert list(both.groups[:3]) == [("a", "s2"), ("a", "s0"), ("a", "s1")]


@pytest.mark.parametrize("options", [{}, {"prior": Shrinkage()}, {"pool": True, "rng": 0}], ids=str)
def test_new_rows_take_weights_by_name_and_may_be_none(options):
    data = stores(4, 20).assign(w=np.linspace(0.2, 3, 80))
    fit = cj.regress("y ~ x", data, by="store", **options)
    table = fit.predict([data[:7], data[7:]], weights="w")
    pd.testing.assert_frame_equal(table, fit.predict(data, weights=data["w"].to_numpy()))
    assert table["sd"][0] > 1.5 * fit.predict(data)["sd"][0]
    assert fit.predict(data[:0]).shape == (0, 5)
    with pytest.raises(cj.DataError, match="one for each row"):
        fit.predict(data, weights=[1, 2])


def test_few_wide_groups_predict_as_their_own_fits():
    data = stores(2, 700)
    formula = "y ~ spline(x, 6, range=(-3, 3)) * kind"
    assert_each_is_its_own_fit(cj.regress(formula, data, by="store"), formula, data)


def test_questions_within_and_across_groups():
    fit = cj.regress("y ~ x", stores(3, 30), by="store", prior=Gaussian(0, 9, 1))
    assert fit.prob("x[s1] > Intercept[s1]") == fit["s1"].prob("x > Intercept")
    first, second = (fit[group].estimate("x") for group in ("s0", "s2"))
    gap = fit.estimate("x[s0] - x[s2]", rng=0)
    assert gap.mean() == pytest.approx(first.mean() - second.mean(), abs=4 * gap.mcse)
    assert gap.std() == pytest.approx(np.hypot(first.std(), second.std()), rel=0.01)
    with pytest.raises(cj.FormulaError, match=r"x\[s0\]"):
        fit.prob("x > 0")


def test_draws_have_each_groups_covariance():
    fit = cj.regress("y ~ x + z", stores(3, 30).assign(x=lambda frame: frame["x"] + 5), by="store")
    draws = fit.sample(20_000, rng=0)["s1"]
    np.testing.assert_allclose(draws.cov().iloc[:3, :3], fit["s1"].posterior.cov, rtol=0.05, atol=0.003)
    assert draws["noise_sd"].mean() == pytest.approx(fit["s1"].noise_sd.mean(), rel=0.01)


def test_forgetting_by_group():
    data = stores(3, 20)
    fit = cj.regress("y ~ x", data[:30], by="store").forget(0.5).update(data[30:])
    alone = cj.regress("y ~ x", data[:30:3]).forget(0.5).update(data[30::3])
    pd.testing.assert_frame_equal(fit.summary().loc["s0"], alone.summary())
    pd.testing.assert_frame_equal(fit["s0"].summary(), alone.summary())
    assert (fit.rows, fit["s0"].rows) == (60, 20)


def test_a_proper_prior_starts_with_no_groups(tmp_path):
    data, prior = stores(3, 20), NormalGamma(0, 4, 2, 1)
    cj.regress("y ~ x", data[:0], by="store", prior=prior).save(tmp_path / "fit.cj")
    start = cj.load(tmp_path / "fit.cj")
    assert "0 used" in repr(start)
    with pytest.warns(cj.ConjugantWarning, match="unseen level"):
        assert start.predict(data)["mean"].isna().all()
    assert_each_is_its_own_fit(start.update(data), "y ~ x", data, prior=prior)


def test_mistakes_are_refused(monkeypatch):
    data = stores(3, 20)
    fit = cj.regress("y ~ x", data, by="store")
    for call, message in [
        (lambda: cj.regress("y ~ x", data, by="stor"), "Did you mean 'store'"),
        (lambda: cj.regress("y ~ x", data, by=data["x"]), "name of a column"),
        (lambda: cj.regress("y ~ x + store", data, by="store"), "names the groups"),
        (lambda: cj.regress("y ~ x", data, by="store", noise="shared"), "only with pool"),
        (lambda: cj.regress("y ~ x", data[:0], by="store"), "no usable rows"),
        (lambda: fit["s7"], "no group 's7'"),
        (lambda: fit.merge(cj.regress("y ~ x", data, by="kind")), "different columns"),
        (lambda: fit.predict({"x": [1]}), "no column 'store'"),
        (lambda: fit.log_evidence, "undefined"),
        (fit.online, "update"),
    ]:
        with pytest.raises(cj.InputError, match=message):
            call()
    monkeypatch.setattr(limits, "GROUP_CELLS", 30)
    with pytest.raises(cj.LimitError, match="Groups times features"):
        fit.update(data[:2].assign(store="new"))


@pytest.mark.parametrize("pool", [[], ["--pool", "--seed", 3]])
def test_the_command_line(cli, pool):
    data = stores(5, 20).sort_values("store")
    data[:50].to_csv("old.csv", index=False)
    data[50:].to_csv("new.csv", index=False)
    for name in ("old", "new"):
        assert (
            cli("regress", f"{name}.csv", "y ~ x", "--by", "store", *pool, "-o", f"{name}.cj").exit_code == 0
        )
    expected = cj.regress("y ~ x", data, by="store", pool=bool(pool), rng=3)
    merged = cli.json("merge", "old.cj", "new.cj")
    updated = cli.json("update", "old.cj", "new.csv", "--prob", "x[s0] > x[s4]", "--plot", "groups.png")
    for result in (merged, updated):
        found = pd.DataFrame(result["summary"]).set_index(["store", "name"])
        np.testing.assert_allclose(found[NUMBERS], expected.summary()[NUMBERS], atol=0.05 if pool else 1e-9)
    predictions = pd.DataFrame(cli.json("predict", "old.cj", "new.csv")["predictions"])
    np.testing.assert_allclose(
        predictions["mean"], expected.predict(data[50:])["mean"], atol=0.05 if pool else 1e-9
    )
    assert "--by" in cli.error("regress", "old.csv", "y ~ x", "--pool")


class TestGrouped(GroupContract):
    plots = ("groups",)

    def fit(self, data):
        return cj.regress("y ~ x", data, by="store")


@pytest.mark.parametrize("pool", [False, True])
def test_groups_whose_joined_labels_are_alike_have_different_names(pool):
    pairs = [("p", "q, r"), ("p, q", "r"), ("'p'", "'q, r'"), ("s", "t, u")]
    data = pd.DataFrame(pairs * 20, columns=["a", "b"])
    data["y"] = np.tile([0, 10, 20, 30], 20) + np.random.default_rng(0).normal(size=80)
    fit = cj.regress("y ~ 1", data, by=["a", "b"], pool=pool, rng=0)
    names = ["'p', 'q, r'", "'p, q', 'r'", "\"'p'\", \"'q, r'\"", "s, t, u"]
    means = [fit.estimate(f"Intercept[{name}]").mean() for name in names]
    assert means == pytest.approx([0, 10, 20, 30], abs=0.7)
    with pytest.raises(cj.FormulaError, match=r"Intercept\['p"):
        fit.estimate("Intercept[p, q, r]")
