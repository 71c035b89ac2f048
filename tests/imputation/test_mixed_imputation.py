"""`cj.impute` and its command, on tables of numbers, booleans and factors."""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special

import conjugant as cj

FORMULA, TRUTH = "y ~ g + b + x", pd.Series({"g[q]": 2.0, "g[r]": -1.0, "b": 1.0, "x": 1.0})


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    g, z = rng.choice(["p", "q", "r"], rows, p=[0.5, 0.3, 0.2]), rng.normal(size=rows)
    x, b = 0.5 * z + rng.normal(size=rows), rng.random(rows) < special.expit(z)
    y = 2.0 * (g == "q") - (g == "r") + b + x + rng.normal(size=rows)
    return pd.DataFrame({"g": g, "b": pd.array(b, "boolean"), "x": x, "y": y, "z": z})


def holed(table, columns, share=0.25, seed=1):
    """Cells go missing at random, more often where z is large."""
    rng, chance = np.random.default_rng(seed), 2 * share * table["z"].rank(pct=True)
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < chance) for name in columns})


def fills(table, name, **options):
    return pd.concat(frame[name][table[name].isna()] for frame in cj.impute(table, 3, rng=0, **options))


def assert_near(fit, truth):
    table = fit.summary().loc[list(truth.keys())]
    assert ((table["mean"] - pd.Series(truth)).abs() < 3.3 * table["sd"]).all(), table


def test_no_effect_is_weakened():
    assert_near(cj.regress(FORMULA, cj.impute(holed(people(6000), "gbxy"), 8, rng=0)), TRUTH)


def test_intervals_cover_for_a_factor_a_boolean_and_a_number():
    covered = []
    for seed in range(40):
        completed = cj.impute(holed(people(200, seed), "gbxy", seed=seed + 99), 4, rng=seed)
        table = cj.regress(FORMULA, completed).summary().loc[TRUTH.index]
        covered.append((table["lower"] < TRUTH) & (table["upper"] > TRUTH))
    assert np.mean(covered) >= 0.91


def test_pooled_coefficients_agree_with_mice_on_nhanes():
    """Schafer's (1997) 25 rows, as `nhanes2` in R. The figures are mice's, from 100 imputations."""
    cells = {
        "age": "a b a c a c a a b b a b c b a a c b a c a a a c b",
        "bmi": ". 22.7 . . 20.4 . 22.5 30.1 22 . . . 21.7 "
        "28.7 29.6 . 27.2 26.3 35.3 25.5 . 33.2 27.5 24.9 27.4",
        "hyp": ". no no . no . no no no . . . no yes no . yes yes no yes . no no no no",
        "chl": ". 187 187 . 113 184 118 187 238 . . . 206 204 . . 284 199 218 . . 229 131 . 186",
    }
    table = pd.DataFrame({name: text.split() for name, text in cells.items()}).replace(".", None)
    fit = cj.regress(
        "chl ~ age + bmi + hyp", cj.impute(table.astype({"bmi": float, "chl": float}), 40, rng=0)
    )
    means, between_sds = [4.54, 46.51, 67.28, 6.011, -3.51], [37.3, 13.4, 16.3, 1.25, 15.1]
    assert (np.abs(fit.summary()["mean"] - means) < between_sds).all()


def test_holes_beyond_the_observed_rows_follow_the_line():
    table = people(3000)
    assert_near(cj.regress(FORMULA, cj.impute(table.assign(y=table.y.mask(table.x > 0.7)), rng=0)), TRUTH)


@pytest.mark.parametrize("term", ["w", "log(w)"])
def test_a_skewed_predictor_keeps_its_slope_on_either_scale(term):
    table = people(3000).assign(w=lambda table: np.exp(0.7 * table.x))
    table["y"] += (table.w if term == "w" else np.log(table.w)) - table.x
    completed = cj.impute(holed(table.drop(columns="x"), "wy"), 8, rng=0)
    assert_near(cj.regress(f"y ~ g + b + {term}", completed), {term: 1.0})


def test_a_factor_of_many_levels_keeps_its_effects():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(4000, 6)), columns=[*"uvwxyz"])
    levels = rng.integers(60, size=4000)
    table = table.assign(g=[f"s{level:02}" for level in levels], y=table.y + levels % 3)
    fit = cj.regress("y ~ 0 + g", cj.impute(holed(table, "gy"), 4, rng=0))
    assert np.polyfit(np.arange(60) % 3, fit.summary()["mean"], 1)[0] == pytest.approx(1, abs=0.08)


def test_codes_in_no_order_keep_their_effects():
    table = people(4000)
    table["g"] = table["g"].map({"p": 1, "q": 2, "r": 3})
    fit = cj.regress("y ~ C(g) + b + x", cj.impute(holed(table, "gy"), 8, rng=0))
    assert_near(fit, dict(zip(fit.names[1:], TRUTH, strict=True)))


SHAPES = {
    "code": (lambda x: 1.0 + (x > 0), lambda cells: cells.isin([1, 2])),
    "dose": (
        lambda x: 2.5 * 2 ** np.clip(np.round(2 * x), -5, 5),
        lambda cells: np.log2(cells / 2.5) % 1 == 0,
    ),
    "count": (lambda x: np.round(np.exp(1.5 + x)), lambda cells: (cells >= 0) & (cells % 1 == 0)),
    "volume": (lambda x: np.exp(2 * x), lambda cells: cells > 0),
    "debt": (lambda x: -np.exp(x), lambda cells: cells < 0),
    "share": (lambda x: special.expit(2 * x), lambda cells: (cells > 0) & (cells < 1)),
    "capped": (lambda x: np.minimum(x, 0.8), lambda cells: cells <= 0.8),
    "price": (lambda x: np.round(20 + x, 2), lambda cells: cells == cells.round(2)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_only_possible_values_are_filled(shape):
    bend, is_possible = SHAPES[shape]
    table = people(600).assign(w=lambda table: bend(table.x)).drop(columns="x")
    cells = fills(holed(table, "wy"), "w")
    assert is_possible(cells).all()
    assert cells.corr(table["w"][cells.index], method="spearman") > 0.2


def test_holes_whose_line_leads_to_impossible_values_get_the_nearest_rows_values():
    table = people(1000).assign(size=lambda table: np.round(np.maximum(3 * table.x + table.z, 0) + 1.0))
    assert fills(table.assign(size=table["size"].mask(table.x < 0.3)), "size")[table.x < -1].mean() < 2


def test_zeros_and_rare_levels_keep_their_shares():
    table = people(4000).assign(spent=lambda table: np.where(table.x > 0.5, np.exp(table.x), 0.0))
    table = table.drop(columns="x").assign(g=lambda table: table.g.mask(table.index % 100 == 0, "rare"))
    spent, levels = (fills(holed(table, ["spent", "g"]), name) for name in ("spent", "g"))
    assert (spent == 0).mean() == pytest.approx((table["spent"][spent.index] == 0).mean(), abs=0.04)
    assert 0.003 < (levels == "rare").mean() < 0.02


def test_a_total_stays_the_sum_of_its_parts():
    table = holed(people(400).assign(total=lambda table: table.x + table.y), ["x", "y", "total"])
    frame = cj.impute(table, 2, rng=0)[1]
    assert (frame.total - frame.x - frame.y).abs().max() < 0.02


def test_bounds_hold_and_overrule_what_the_cells_suggest():
    table = holed(people(300), "xy")
    assert fills(table, "x", bounds={"x": (0, 1)}).between(0, 1).all()
    assert fills(table, "x", bounds={"x": (50, None)}).min() >= 50
    cut = people(300).assign(y=lambda table: table.y.mask(table.x < 0) + 5)
    cut["y"] -= cut["y"].min()
    assert fills(cut, "y").min() >= 0 > fills(cut, "y", bounds={"y": (-99, None)}).min()
    with pytest.raises(cj.InputError, match="columns of numbers"):
        cj.impute(table, bounds={"g": (0, 1)})


def test_bounds_take_names_as_columns_does_and_float32_as_it_was_written():
    table = people(200).assign(Dose=lambda table: np.float32([0.1, 0.2, 0.3])[table.index % 3])
    cells = fills(holed(table, ["Dose"]), "Dose", columns=["dose", "X"], bounds={"dose": (0.1, 0.2)})
    assert set(cells) == set(np.float32([0.1, 0.2]))


@pytest.mark.parametrize("form", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_polars_comes_back_as_polars_with_its_types(form, tmp_path):
    table = pl.from_pandas(holed(people(60), "gbxy")).with_columns(
        pl.col("g").cast(pl.Categorical),
        (10 * pl.col("x")).cast(pl.Int16),
        pl.col("y").cast(pl.Float32).fill_null(np.nan),
        size=pl.col("g").cast(pl.Enum([*"rqp"])),
        wait=pl.duration(hours=(pl.col("y").abs() * 100).cast(int)),
        price=pl.col("x").reverse().cast(pl.Decimal(8, 2)),
    )
    completed = cj.impute(form(table), 3, rng=0)
    for frame in completed:
        assert frame.schema == table.schema
        assert frame.fill_nan(None).null_count().sum_horizontal().item() == 0
        for given, column in zip(table.fill_nan(None), frame, strict=True):
            assert column.filter(given.is_not_null()).equals(given.drop_nulls())
    assert 0.5 < completed[0]["wait"].mean() / table["wait"].mean() < 2
    pooled = cj.regress("y ~ x + g", completed).summary()
    completed.save(tmp_path / "long.csv")
    for long in (completed.to_frame(), tmp_path / "long.csv"):
        np.testing.assert_allclose(cj.regress("y ~ x + g", long).summary(), pooled, rtol=1e-3)
    with pytest.raises(cj.DataError, match="left out the product"):
        cj.regress("y ~ x * g", completed[:2])
    for refuse in (cj.impute, cj.mvnormal):
        with pytest.raises(cj.DataError, match=r"same rows|copies of one table"):
            refuse(completed)


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_saved_table_begins_with_its_holes_as_mice_expects(wrapped, tmp_path):
    table = holed(people(60), "gbx")
    completed = cj.impute(table, 3, rng=0)
    (cj.Imputations(list(completed)) if wrapped else completed).save(tmp_path / "long.csv")
    long = pd.read_csv(tmp_path / "long.csv")
    assert long[".imp"].value_counts().to_dict() == dict.fromkeys(range(4), 60)
    holes = long[:60][table.columns].isna()
    assert holes["x"].equals(table["x"].isna())
    # Of wrapped frames only the cells that differ are known to have been filled.
    assert (holes <= table.isna()).all(axis=None) if wrapped else holes.equals(table.isna())


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_mice_pools_a_saved_table_as_we_do(tmp_path):
    completed = cj.impute(holed(people(100), "gbxy"), 5, rng=0)
    completed.save(tmp_path / "long.csv")
    script = """if (!requireNamespace("mice")) quit(status = 9)
        fits <- with(mice::as.mids(read.csv("long.csv")), lm(y ~ x + g + b))
        write.csv(summary(mice::pool(fits)), "pooled.csv")"""
    if (status := subprocess.run(["Rscript", "-e", script], cwd=tmp_path).returncode) == 9:
        pytest.skip("mice is not installed")
    assert status == 0
    theirs, ours = pd.read_csv(tmp_path / "pooled.csv"), cj.regress("y ~ x + g + b", completed).summary()
    np.testing.assert_allclose(theirs[["estimate", "df"]], ours[["mean", "df"]], rtol=1e-6)


def typed_table():
    table = people(60)
    return table.assign(
        size=pd.Categorical(table.g, ["r", "q", "p", "unused"], ordered=True),
        code=table.g.map({"p": "1", "q": "2", "r": "3"}),
        flag=table.b.astype(object),
        small=(40 * table.x).clip(-128, 127).round().astype("Int8"),
        single=table.y.astype(np.float32),
        wait=pd.to_timedelta(table.x.abs().round(1), "D"),
        whole=np.arange(60, dtype=np.int16) % 11,
        day=pd.date_range("2024-01-01", periods=60, tz="UTC"),
    ).set_axis(pd.Index([f"r{row // 2}" for row in range(60)], name="case"))


def test_a_frame_keeps_its_columns_types_index_and_observed_cells():
    table = holed(typed_table(), ["g", "b", "x", "size", "code", "flag", "small", "single", "wait"]).rename(
        columns={"x": 7}
    )
    original = table.copy()
    for frame in cj.impute(table, 2, rng=0):
        assert frame.notna().all(axis=None)
        pd.testing.assert_frame_equal(frame.mask(table.isna()), table)
        assert set(map(type, frame["flag"])) == {bool}
    pd.testing.assert_frame_equal(table, original)


def test_every_form_of_a_table_gives_the_same_fills(tmp_path):
    table = holed(people(80).round(3), "gbxy")
    table.to_csv(tmp_path / "rows.csv", index=False)
    table.to_csv(tmp_path / "commas.csv", index=False, sep=";", decimal=",")
    table.to_parquet(tmp_path / "rows.parquet")
    masked = {
        name: np.ma.masked_array(column.bfill().ffill().tolist(), column.isna())
        for name, column in table.items()
    }
    forms = [*sorted(tmp_path.iterdir()), masked, iter([table[:30], table[30:]])]
    expected = cj.impute(table, 2, rng=0)[1]
    for form in forms:
        pd.testing.assert_frame_equal(cj.impute(form, 2, rng=0)[1], expected, check_dtype=False)
    from_polars = cj.impute(pl.from_pandas(table), 2, rng=0)[1].to_pandas()
    pd.testing.assert_frame_equal(from_polars, expected, check_dtype=False)
    assert cj.impute(tmp_path / "rows.csv", 1)[0]["b"].dtype == bool


def test_the_spelling_of_levels_and_the_units_change_nothing():
    table, names = holed(people(150), "gxy"), {"p": "zebra", "q": "ant", "r": "moth"}
    plain = cj.impute(table, 1, rng=0)[0]
    other = cj.impute(table.assign(g=table.g.map(names), x=table.x * 1e-6), 1, rng=0)[0]
    assert other["g"].tolist() == plain["g"].map(names).tolist()
    assert_allclose(other["x"] * 1e6, plain["x"], atol=1e-6)


@pytest.mark.parametrize("impute", [cj.impute, cj.mvnormal(people(99), rng=0).impute])
def test_a_query_that_shuffles_its_rows_keeps_each_row_together(impute):
    table = holed(people(300), "y")[["x", "y", "z"]]
    query = pl.from_pandas(table).lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))
    for form in (query, [query], cj.read(query)):
        frame = impute(form, 1, rng=0)[0]
        frame = pd.DataFrame({name: frame[name].to_numpy() for name in "xy"}).set_index("x").loc[table["x"]]
        assert_allclose(frame["y"].mask(table["y"].isna().to_numpy()), table["y"])
        assert np.corrcoef(frame["y"][table["y"].isna().to_numpy()], table.x[table["y"].isna()])[0, 1] > 0.3


def test_identifiers_and_free_text_pass_through_and_are_named():
    table = holed(people(90), "gy").assign(
        patient_id=np.where(np.arange(90) % 9, np.arange(90) + 500.0, np.nan),
        serial=np.arange(90),
        remark=[None if row % 4 == 0 else f"seen on visit {row}" for row in range(90)],
        blank=np.nan,
    )
    table.loc[[1, 2], "remark"] = ["Fine", "fine"]
    passed = ["patient_id", "serial", "remark", "blank"]
    with pytest.warns(cj.ConjugantWarning, match="patient_id .*serial .*remark .*blank"):
        completed = cj.impute(table, 2, rng=0)
    pd.testing.assert_frame_equal(completed[0][passed], table[passed])
    assert list(completed.model.left_out) == passed
    assert "Left out: patient_id" in repr(completed)
    with pytest.raises(cj.DataError, match="'blank' has no observed value"):
        cj.impute(table, columns=["y", "blank"])


def test_a_count_of_the_rows_that_is_a_time_is_modelled():
    table = people(200).assign(t=np.arange(200), y=lambda table: table.y + 0.05 * np.arange(200))
    assert_near(cj.regress("y ~ t + x", cj.impute(holed(table, "y"), 5, rng=0)), {"t": 0.05})


@pytest.mark.parametrize(
    "table",
    [
        {"a": [1.5, 2.25, None, 4.125]},
        {"a": ["u", "v", None, "u"]},
        {"a": [3.0, 3.0, None], "b": [None, "u", "u"]},
        {"a": [1.1, 2.3, 3.2, None, None, None], "b": [None, None, None, 5.1, 7.2, 6.4]},
        pd.DataFrame(np.random.default_rng(0).normal(size=(6, 12))).mask(np.eye(6, 12, dtype=bool)),
    ],
)
def test_tiny_and_degenerate_tables_are_completed(table):
    assert all(frame.notna().all(axis=None) for frame in cj.impute(table, 3, rng=0))


def interacting(rows=2000):
    return holed(people(rows).assign(y=lambda table: table.y + table.x * (table.g == "q")), "xy")


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ x * g", "the product x:g.*by='g'"),
        ("y ~ x + I(x * z)", "the product .*as a column"),
        ("y ~ x + I(x^2)", "the product"),
        ("y ~ spline(x, 3)", "the curve"),
        ("y ~ x + b", "the column 'b'"),
    ],
)
def test_regress_refuses_what_the_imputations_left_out(formula, words, tmp_path):
    completed = cj.impute(interacting(200), 2, columns=[*"gxyz"], rng=0)
    completed.save(path := tmp_path / "completed.parquet")
    changed = cj.Imputations(frame.assign(extra=1) for frame in completed)
    for form in (completed, completed[:], changed, completed.to_frame(), path, cj.read(path)):
        with pytest.raises(cj.DataError, match=words):
            cj.regress(formula, form)
    assert cj.regress(formula, completed.unchecked()).rows == 200
    # A table that another program has written in its place is trusted.
    pl.read_parquet(path).reverse().write_parquet(path)
    assert cj.regress(formula, path).rows == 200


def test_terms_that_lose_nothing_are_not_refused():
    completed = cj.impute(interacting(200), 2, rng=0)
    for formula in ("y ~ scale(x) + I(x + 2 * z) + C(g, reference='q')", "I(y / 2) ~ I(x / 5)", "z ~ g * b"):
        assert cj.regress(formula, completed).rows == 200
    assert cj.regress("y ~ x * g", cj.impute(holed(people(200), "y", 0.02), 2, rng=0)).rows == 200


def test_each_piece_of_advice_keeps_the_interaction():
    table, truth = interacting(), {"x:g[q]": 1.0, "x:g[r]": 0.0}
    assert_near(cj.regress("y ~ x * g + b", cj.impute(table, 6, by="g", rng=0)), truth)
    groups = [cj.impute(rows, 6, rng=0) for _, rows in table.groupby("g")]
    assert_near(cj.regress("y ~ x * g + b", cj.Imputations(map(pd.concat, zip(*groups, strict=True)))), truth)
    table = table.assign(x=people(2000).x, extra=people(2000).x * (table.g == "q"))
    assert_near(cj.regress("y ~ x + extra + g + b", cj.impute(table, 6, rng=0)), {"extra": 1.0})


def test_a_level_of_the_index_is_left_out_until_it_is_named():
    table = holed(people(200), "y").set_index("g")
    for completed in (cj.impute(table, 2), cj.mvnormal(table, draws=300, rng=0).impute(table, 2)):
        with pytest.raises(cj.DataError, match="the column 'g'"):
            cj.regress("y ~ g", completed)
    for options in ({"by": "g"}, {"columns": ["g", "y"]}):
        assert cj.regress("y ~ g", cj.impute(table, 2, **options)).rows == 200


def test_rows_without_a_group_are_left_as_they_are():
    table = holed(people(200), "gy")
    with pytest.warns(cj.ConjugantWarning, match="whose group is missing"):
        frame = cj.impute(table, 1, by="g", rng=0)[0]
    assert frame["y"].isna().equals(table["y"].isna() & table["g"].isna())


def test_a_normal_fit_is_known_to_leave_out_factors_unless_it_has_their_dummies():
    table = holed(people(200), "y").drop(columns="b")
    with pytest.raises(cj.DataError, match=r"the column 'g'.*cj\.impute"):
        cj.regress("y ~ x + g", cj.mvnormal(table, draws=300, rng=0).impute(table, 2))
    table = table.assign(q=1.0 * (table.g == "q"), r=1.0 * (table.g == "r"))
    assert cj.regress("y ~ x + g", cj.mvnormal(table, rng=0).impute(table, 2)).rows == 200


def test_the_command_completes_a_file_and_regress_knows_what_it_left_out(cli):
    table = holed(interacting(300).round(2).assign(code=lambda table: 1 + (table.z > 0)), ["b", "code"])
    table.to_csv("rows.csv", index=False)
    assert cli("impute", "rows.csv", "-m", 3, "--seed", 1, "-o", "all.csv").exit_code == 0
    written = pd.read_csv("all.csv", dtype=str)[300:]
    assert (set(written["b"]), set(written["code"])) == ({"True", "False"}, {"1", "2"})
    expected = cj.regress(FORMULA, cj.impute(table, 3, rng=1)).summary()["mean"]
    assert_allclose([row["mean"] for row in cli.json("regress", "all.csv", FORMULA)["summary"]], expected)
    assert "--by g" in cli.error("regress", "all.csv", "y ~ x * g")
    cli("impute", "rows.csv", "-m", 3, "--by", "g", "-o", "groups.csv")
    assert cli.json("regress", "groups.csv", "y ~ x * g")["rows"] == 300
    Path("all.csv.imputed").unlink()
    assert cli.json("regress", "all.csv", "y ~ x * g")["rows"] == 300
    assert "twice" in cli.error("impute", "rows.csv", "--bounds", "x=0:", "--bounds", "x=:5")


def test_the_command_fills_possible_values_from_a_normal_too(cli):
    table = people(200).assign(code=lambda table: 1 + (table.x > 0), volume=lambda table: np.exp(2 * table.x))
    holed(table, ["code", "volume"]).to_csv("rows.csv", index=False)
    result = cli("impute", "rows.csv", "-m", 2, "--prior", "Shrinkage", "--draws", 200, "--seed", 0)
    written = pd.read_csv(io.StringIO(result.stdout))[200:]
    assert (set(written["code"]), written["volume"].min() > 0) == ({1, 2}, True)
    assert "g (not in the normal fit)" in result.stderr
    shown = cli.json("impute", "rows.csv", "-m", 2, "-o", "out.csv", "--columns", "g,x,y", "--prob", "y > x")
    assert shown["columns"] == ["x", "y"]
