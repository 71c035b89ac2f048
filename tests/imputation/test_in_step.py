"""`regress(..., missing="impute")`, against the truth of simulated tables and fits to their complete rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special

import conjugant as cj
from conjugant.support import parallel


def whole_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    z, noise = rng.normal(size=(2, rows))
    x = 0.5 * z + rng.normal(size=rows)
    g = np.array(["p", "q", "r"])[np.digitize(z + rng.normal(size=rows), [-0.5, 0.7])]
    return pd.DataFrame({"x": x, "z": z, "g": g, "w": np.exp(x / 1.2), "noise": noise})


def holed(table, names, cause="y"):
    """A third of these columns' cells go missing, far more often where `cause` is large."""
    rng, chance = np.random.default_rng(1), special.expit(3 * table[cause].rank(pct=True) - 2.3)
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < chance) for name in names})


def impute(formula, table, m=4, **options):
    return cj.regress(formula, table, missing="impute", m=m, rng=0, **options)


def assert_agrees(pooled, complete):
    """Within three sds of what the holes add to the error."""
    pooled, complete = pooled.summary(), complete.summary()
    allowed = 3 * np.sqrt(np.maximum(pooled["sd"] ** 2 - complete["sd"] ** 2, 0.4 * complete["sd"] ** 2))
    assert ((pooled["mean"] - complete["mean"]).abs() < allowed).all(), (pooled, complete)


@pytest.fixture(scope="module")
def small():
    table = whole_table(150).eval("y = x + z + noise")
    return holed(table.assign(b=pd.array(table.noise + table.z > 0, "boolean")), ["x", "g", "b"])


@pytest.mark.parametrize(
    ("mean", "terms", "column"),
    [
        ("x + x * z", "x * z", "x"),
        ("x ** 2", "x + I(x^2)", "x"),
        ("w + z", "w + z", "w"),
        ("log(w) + z", "log(w) + z", "w"),
        ("z * (1 + 2 * (g == 'q'))", "z * g", "g"),
    ],
)
def test_products_curves_and_skew_keep_their_effects(mean, terms, column):
    table = whole_table(3000).eval(f"y = {mean} + noise", engine="python")
    pooled = impute(f"y ~ {terms}", holed(table, [column]), m=8)
    assert pooled.rows == 3000
    assert_agrees(pooled, cj.regress(f"y ~ {terms}", table))


def test_intervals_cover_an_interaction():
    covered = []
    for seed in range(30):
        table = holed(whole_table(200, seed).eval("y = x + z + x * z + noise"), ["x"])
        slopes = impute("y ~ x * z", table, m=6).summary()[1:]
        covered += list((slopes["lower"] < 1) & (slopes["upper"] > 1))
    assert np.mean(covered) >= 0.88


@pytest.mark.parametrize("family", ["binomial", "poisson", "negative_binomial", "student"])
def test_every_family_pools_and_is_saved(family, tmp_path):
    table, rng = whole_table(500), np.random.default_rng(2)
    eta = 0.6 * table.x + 0.3 * table.z
    table["y"] = {
        "binomial": np.where(rng.random(500) < special.expit(2 * eta), "yes", "no"),
        "poisson": rng.poisson(np.exp(eta)),
        "negative_binomial": rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, 500)),
        "student": eta + rng.standard_t(4, 500) / 2,
    }[family]
    holes = pd.concat([table[:50].drop(columns="y"), holed(table[50:], ["x"])])
    pooled = impute("y ~ x + z", holes, m=6, family=family)
    assert_agrees(pooled, cj.regress("y ~ x + z", table, family=family, rng=0))
    assert pooled.summary().loc["x", "fmi"] > 0
    assert "Imputations: 6" in repr(pooled)
    pooled.save(tmp_path / "fit.cj")
    pd.testing.assert_frame_equal(cj.load(tmp_path / "fit.cj").predict(table[:3]), pooled.predict(table[:3]))
    with pytest.raises(cj.UndefinedError, match="pools 6 imputations"):
        pooled.loo(table)


def test_a_family_takes_imputations_and_their_file(small, tmp_path):
    completed = cj.impute(small[["b", "x", "z"]], 3, rng=0)
    completed.save(tmp_path / "long.csv")
    singles = [cj.regress("b ~ x + z", frame, family="binomial", rng=0).summary() for frame in completed]
    means, sds = (np.array([single[name] for single in singles]) for name in ("mean", "sd"))
    for data in (completed, tmp_path / "long.csv"):
        pooled = cj.regress("b ~ x + z", data, family="binomial", rng=0).summary()
        assert_allclose(pooled["mean"], means.mean(axis=0), atol=0.03)
        assert_allclose(
            pooled["sd"] ** 2, (sds**2).mean(axis=0) + 4 / 3 * means.var(axis=0, ddof=1), rtol=0.2
        )


@pytest.mark.parametrize("response", ["y", "log(amount)"])
def test_an_auxiliary_column_mends_holes_that_depend_on_it(response):
    table = whole_table(3000).eval("y = x + noise").eval("amount = exp(y)").eval("proxy = y + z / 3")
    table["proxy"] += np.random.default_rng(3).normal(size=3000) / 2
    complete, table = cj.regress("y ~ x", table), holed(table, ["y", "amount"], "proxy")
    assert_agrees(impute(f"{response} ~ x", table, m=8, auxiliary="proxy"), complete)
    assert impute(f"{response} ~ x", table).summary().loc["Intercept", "mean"] < -0.1


def test_a_property_of_groups_gets_one_value_for_each(tmp_path):
    rng, school = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    size = rng.normal(size=30)[school]
    table = whole_table(240).assign(school=school, size=size)
    table["y"] = 2 * size + table.x + rng.normal(size=30)[school] / 2 + table.noise
    formula = "y ~ size + x + (1 | school)"
    holes = holed(table, ["x"]).assign(size=table["size"].mask((school % 4 == 0) | (table.index % 5 == 0)))
    pooled = impute(formula, holes)
    for frame in pooled.imputations:
        assert (frame.groupby("school")["size"].nunique() == 1).all()
        assert frame["size"][school % 4 > 0].equals(table["size"][school % 4 > 0])
        # A draw that ignored the response would be off by about 1.4, and an exact one by 0.42.
        assert np.mean((frame["size"] - table["size"])[school % 4 == 0] ** 2) < 0.8**2
    assert_agrees(pooled, cj.regress(formula, table, rng=0))
    pooled.save(tmp_path / "fit.cj")
    pd.testing.assert_frame_equal(cj.load(tmp_path / "fit.cj").deviations(), pooled.deviations())
    with pytest.raises(cj.UndefinedError, match="imputations"):
        pooled.update(table)


def test_the_copies_are_kept_and_give_the_same_fit(small, tmp_path):
    pooled = impute("y ~ x * g + b", small, auxiliary=["z", "x"])
    assert list(pooled.imputations[0].columns) == ["y", "x", "g", "b", "z"]
    assert f"x ({small.x.isna().sum()})" in repr(pooled)
    pooled.imputations.save(tmp_path / "long.csv")
    assert pd.read_csv(tmp_path / "long.csv")[:150]["g"].isna().equals(small["g"].isna())
    for data in (pooled.imputations, tmp_path / "long.csv"):
        assert_allclose(cj.regress("y ~ x * g + b", data).summary(), pooled.summary(), rtol=1e-8)


def test_the_form_of_the_table_and_the_cores_change_nothing(small, tmp_path, monkeypatch):
    table = pd.concat([small] * 30, ignore_index=True)
    table.to_parquet(tmp_path / "rows.parquet")
    expected = impute("y ~ x + g + b + z", table, m=2).summary()
    monkeypatch.setattr(parallel, "core_count", lambda: 1)
    for data in (tmp_path / "rows.parquet", pl.from_pandas(table)):
        assert_allclose(impute("y ~ x + g + b + z", data, m=2).summary(), expected, rtol=1e-8)


def test_a_complete_table_gives_the_plain_fit():
    table = whole_table(50).eval("y = x + noise")
    columns = ["mean", "sd", "lower", "upper"]
    assert_allclose(
        impute("y ~ x + g", table).summary()[columns], cj.regress("y ~ x + g", table).summary()[columns]
    )


def test_centres_come_from_all_the_rows_and_terms_stay_defined():
    table = whole_table(600).eval("y = z + noise / 3").eval("u = w + 5")
    pooled = impute("y ~ center(z) + log(u - 5)", holed(table, ["u"]))
    assert pooled.estimate("Intercept").mean() == pytest.approx(table.z.mean(), abs=0.06)


def test_a_row_without_its_weight_is_dropped(small):
    with pytest.warns(cj.ConjugantWarning, match="Dropped 2 rows"):
        assert impute("y ~ x", small, weights=[np.nan] * 2 + [2.0] * 148).rows == 148


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x", {"m": 1}, "at least 2"),
        ("y ~ x", {"by": "g"}, "by= does not take"),
        ("y ~ x", {"frequencies": np.ones(150)}, "no frequencies"),
        ("y ~ x", {"auxiliary": "zz"}, "no column 'zz'"),
        ("y ~ x", {"robust": True}, "imputations"),
        ("y ~ x", {"missing": "drop"}, "only with missing='impute'"),
        ("y ~ x", {"missing": "fill"}, "'error' or 'impute'"),
        ("I(y - x) ~ z", {}, "a column of its own"),
        ("y ~ x + empty", {}, "'empty' has too few"),
    ],
)
def test_refusals_name_their_cause(small, formula, options, words):
    with pytest.raises(cj.InputError, match=words):
        cj.regress(formula, small.assign(empty=np.nan), **{"missing": "impute", "m": 2, **options})


def test_the_command_imputes_reports_and_writes_the_copies(cli, small):
    small.to_csv("rows.csv", index=False)
    options = ["--missing", "impute", "-m", 4, "--auxiliary", "z", "--seed", 0]
    shown = cli.json(
        "regress", "rows.csv", "y ~ x * g", *options, "--imputations", "long.csv", "-o", "fit.cj"
    )
    expected = impute("y ~ x * g", small, auxiliary="z").summary()["mean"]
    assert_allclose([row["mean"] for row in shown["summary"]], expected, rtol=1e-6)
    assert cli.json("regress", "long.csv", "y ~ x * g")["imputations"] == 4
    assert "already" in cli.error("update", "fit.cj", "rows.csv")
    result = cli("regress", "rows.csv", "b ~ x", "--family", "binomial", *options, "--report", "fit.html")
    assert result.exit_code == 0, result.stderr
    assert "Missing information" in Path("fit.html").read_text()
    assert "impute" in Path("fit.html").read_text().rpartition("cj.regress")[2]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("family", ["normal", "poisson"])
def test_a_cell_that_only_some_copies_fill_is_unknown_and_the_rest_stands(family, order):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": np.repeat(["p", "q", "p"], 30), "b": np.repeat(["u", "u", "v"], 30)})
    table["y"] = rng.poisson(20, 90)
    filled = table.assign(a=table["a"].mask(table.index == 89, "q"))
    with pytest.warns(cj.ConjugantWarning, match="Not identified"):
        fit = cj.regress("y ~ a * b", cj.Imputations([filled, table][::order]), family=family, rng=0)
    means, cells = fit.summary()["mean"], table.groupby(["a", "b"])["y"].mean()
    cells = np.log(cells) if family == "poisson" else cells
    assert list(means.index[means.isna()]) == ["a[q]:b[v]"]
    assert means["a[q]"] == pytest.approx(cells["q", "u"] - cells["p", "u"], abs=0.01)


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_a_sampled_fit_refuses_copies_that_lack_different_cells():
    table = pd.DataFrame({"a": np.repeat([*"pqpp"], 20), "b": np.repeat([*"uuvw"], 20)})
    table["y"] = np.random.default_rng(0).poisson(20, 80)
    copies = [table.assign(a=table["a"].mask(table.index == row, "q")) for row in (50, 70)]
    with pytest.raises(cj.DataError, match="identify different coefficients"):
        cj.regress("y ~ a * b", cj.Imputations(copies), family="poisson", rng=0)
