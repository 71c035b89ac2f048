"""Seeing what was decided about a table, overruling it, and keeping some rows."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import conjugant as cj

EXPORT = "Sales\nday;price;zip;paid;note;note\n13.01.2024;1,5 €;02134;true;a;b\n14.01.2024;;10001;false;a;b\n"


def test_the_schema_says_what_was_decided(save):
    schema = cj.read(save(EXPORT, encoding="cp1252")).schema
    assert {name: schema.kinds[name] for name in list(schema)[:4]} == {
        "day": "date",
        "price": "number",
        "zip": "text",
        "paid": "boolean",
    }
    assert (schema["price"].decimal, schema["price"].unit, schema["day"].date_order) == (",", "€", "dmy")
    assert (schema.contents["price"].missing, schema.contents["price"].example, schema.rows) == (
        1,
        "1,5 €",
        2,
    )
    assert {"separator": ";", "header_line": 2, "encoding": "cp1252"}.items() <= schema.location.items()
    for words in ("a decimal comma", "the day first", "Windows-1252", "Two columns"):
        assert words in str(schema)
    with pytest.raises(AttributeError):
        schema.rows = 3


def test_the_command_shows_a_column_that_would_be_refused_beside_the_others(cli):
    Path("a.csv").write_text("x,y\n1,2\n2,-\n3,4\n,5\n")
    printed = cli("columns", "a.csv")
    assert printed.exit_code == 0
    assert "Refused if used: Column 'y' has '-' in line 3" in printed.stdout
    columns = cli.json("columns", "a.csv", "--missing-text", "y=-", "--types", "x=text")["columns"]
    assert [(column["name"], column["kind"], column["missing"]) for column in columns] == [
        ("x", "text", 1),
        ("y", "number", 1),
    ]


def test_missing_words_for_one_column(save, load):
    path = save("weight,id\n999,999\n70,1\n")
    for data in (path, pd.read_csv(path)):
        assert load(data, missing_text={"Weight": 999}) == {"weight": [None, 70], "id": [999, 1]}
        assert load(data, missing_text=["1", {"weight": ["70"]}]) == {
            "weight": [999, None],
            "id": [999, None],
        }


def test_types_overrule_the_guess(save, load):
    path = save("hour,zip,paid,dose\n01,10001,1,5 mg\n02,10002,0,10 mg\n")
    types = {"hour": "number", "zip": "text", "paid": "boolean", "dose": "number"}
    assert load(path, types=types) == {
        "hour": [1, 2],
        "zip": ["10001", "10002"],
        "paid": [1, 0],
        "dose": [5, 10],
    }
    assert cj.read(path, types=types).schema.kinds == types


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": {"x": "integer"}}, "one of number"),
        ({"types": "text"}, "one of number"),
        ({"types": {"xx": "text"}}, "Did you mean 'x'"),
        ({"missing_text": {"z": "9"}}, "no column 'z'"),
        ({"date_format": "dd/mm/yyyy"}, "%d/%m/%Y"),
        ({"header_line": 0}, "from 1"),
        ({"header_line": 9}, "no names there"),
        ({"header_line": 3, "last_line": 2}, "above the header"),
        ({"lookalikes": "join"}, "'merge' or 'keep'"),
        ({"where": "x + 1"}, "must be a condition"),
        ({"where": "gg == 'a'"}, "Did you mean 'g'"),
        ({"where": "x"}, "must compare"),
        ({"where": "g > 1"}, "holds text"),
        ({"where": "x == 'a'"}, "does not hold text"),
        ({"where": "g == 'aa'"}, "no row where.*Did you mean 'a'"),
    ],
)
def test_a_mistaken_option_is_named(options, message, save):
    with pytest.raises(cj.InputError, match=message):
        cj.regress("y ~ x", cj.read(save("x,y,g\n1,2,a\n2,3,b\n"), **options))


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "country": rng.choice(["US", "France", None], 120),
            "day": pd.date_range("2024-01-01", periods=120),
            "x": rng.normal(size=120),
            "y": rng.normal(size=120),
        }
    )
    return frame.set_axis(frame.index + 1000)


@pytest.mark.parametrize(
    ("where", "keep"),
    [
        ("country == 'US'", lambda frame: frame["country"] == "US"),
        ("'US' != country", lambda frame: frame["country"] == "France"),
        ("country == 'US' or x > 0", lambda frame: (frame["country"] == "US") | (frame["x"] > 0)),
        (
            "day >= '2024-03-01' and not abs(x) > 1",
            lambda frame: (frame["day"] >= "2024-03") & (frame["x"].abs() <= 1),
        ),
    ],
)
def test_where_keeps_the_rows_that_pandas_keeps(where, keep, sales, tmp_path, small_blocks):
    sales.to_csv(tmp_path / "a.csv", index=False)
    sales.to_parquet(tmp_path / "a.parquet")
    lazy = pytest.importorskip("dask.dataframe").from_pandas(sales, npartitions=3)
    expected = cj.regress("y ~ x", sales[keep(sales)])
    for data in (sales, tmp_path / "a.csv", tmp_path / "a.parquet", pl.from_pandas(sales).lazy(), lazy):
        fit = cj.regress("y ~ x", cj.read(data, where=where))
        pd.testing.assert_frame_equal(fit.summary(), expected.summary())
        assert where in str(fit)
    pd.testing.assert_frame_equal(
        fit.predict(cj.read(sales, where=where)), expected.predict(sales[keep(sales)])
    )


@pytest.mark.parametrize("cells", [["a", "b"], [1.5, 2], ["2024-01-31", "2024-02-01"], ["true", "false"]])
@pytest.mark.parametrize("relation", ["==", "!="])
def test_where_takes_an_empty_label_for_a_missing_cell(cells, relation, tmp_path):
    table = pd.DataFrame({"y": np.arange(30) ** 1.5, "z": [*cells, None] * 10})
    table.to_csv(tmp_path / "a.csv", index=False)
    expected = table["y"][table["z"].isna() == (relation == "==")]
    for data in (table, tmp_path / "a.csv"):
        fit = cj.regress("y ~ 1", cj.read(data, where=f"z {relation} ''"))
        assert (fit.rows, *fit.posterior.mean) == pytest.approx((len(expected), expected.mean()))


def test_a_condition_that_would_keep_every_row_by_mistake(sales):
    with pytest.raises(cj.FormulaError, match="date in quotes"):
        cj.regress("y ~ x", cj.read(sales, where="day > 2024-01-31"))
    with pytest.warns(cj.ConjugantWarning, match="Did you mean 'France'"):
        cj.regress("y ~ x", cj.read(sales, where="country != 'Frnace'"))


def test_rows_that_are_left_out_spoil_nothing(save):
    path = save(
        "measure,value\n"
        + "".join(f"height,{170 + at}\ncolour,{'Red' if at else 'red'}\n" for at in range(9))
    )
    assert (
        cj.regress("value ~ 1", cj.read(path, where="measure == 'height'")).summary()["mean"].iloc[0] == 174
    )


def test_a_fit_remembers_where_for_update_and_never_for_predict(sales, tmp_path):
    cj.regress("y ~ x", cj.read(sales[:60], where="country == 'US'")).save(tmp_path / "fit.cj")
    fit, american = cj.load(tmp_path / "fit.cj"), int((sales["country"] == "US").sum())
    assert fit.update(sales[60:]).rows == american
    assert len(fit.predict(sales[["x"]])) == len(fit.predict(sales)) == 120
    assert len(fit.loo(sales[:60])) == fit.rows
    with pytest.raises(cj.DataError, match="where=''"):
        fit.update(sales[["x", "y"]])
    assert fit.update(cj.read(sales[60:][["x", "y"]], where="")).rows == fit.rows + 60
    assert fit.merge(cj.regress("y ~ x", sales[:10])).schema.options.where is None
    both = fit.merge(cj.regress("y ~ x", cj.read(sales[:60], where="country == 'France'")))
    assert both.update(sales[60:]).rows == sales["country"].count()


def test_every_command_takes_the_controls(cli, sales):
    sales.assign(country=sales["country"].fillna("US")).to_csv("a.csv", index=False)
    where = ("--where", "country == 'France'", "--types", "x=number,y=number", "--lookalikes", "keep")
    french = int((sales["country"] == "France").sum())
    assert cli.json("regress", "a.csv", "y ~ x", *where, "-o", "fit.cj")["rows"] == french
    assert (
        cli.json("mvnormal", "a.csv", *where)["rows"]
        == cli.json("columns", "a.csv", *where)["rows"]
        == french
    )
    assert cli.json("counts", "a.csv", "--column", "country", "--last-line", 11)["rows"] == 10
    assert len(cli("predict", "fit.cj", "a.csv").stdout.splitlines()) == 121
    assert len(cli("predict", "fit.cj", "a.csv", *where).stdout.splitlines()) == french + 1
    assert cli.json("update", "fit.cj", "a.csv", "--again")["rows"] == 2 * french


def test_a_model_file_holds_the_schema_and_no_cell(save, tmp_path):
    path = save("x;y;who\n1,5;2;Ann\n2,5;999;Bob\n3,5;5;Cy\n4,5;9;Di\n5,5;9;Ed\n")
    with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
        fit = cj.regress("y ~ x", cj.read(path, missing_text={"y": 999}))
    fit.save(tmp_path / "fit.cj")
    assert cj.load(tmp_path / "fit.cj").schema == fit.schema
    assert (list(fit.schema), fit.schema["x"].decimal) == (["y", "x"], ",")
    assert "who" not in zipfile.ZipFile(tmp_path / "fit.cj").read("model.json").decode()


def test_what_format_1_held_of_its_reading_becomes_a_schema(save, tmp_path):
    habits = {
        "encoding": "cp1251",
        "separator": None,
        "sheet": None,
        "missing_text": ["-999"],
        "conventions": {"number; body_mass": 1, "date born": 1, "truth paid": 1},
    }
    old = zipfile.ZipFile(Path(__file__).parents[1] / "hard" / "saved" / "format-1" / "normal.cj")
    with zipfile.ZipFile(tmp_path / "fit.cj", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "model.json":
                (record := json.loads(content))["provenance"]["habits"] = habits
                content = json.dumps(record)
            new.writestr(name, content)
    source = cj.load(tmp_path / "fit.cj").source_of(
        save("Body Mass;born;who\n1,250;01/02/1970;Жук\n-999;01/01/1970;Жук\n", encoding="cp1251")
    )
    (batch,) = source.batches({"Body Mass": "number", "born": "date", "who": "text"})
    np.testing.assert_array_equal(
        [batch.columns["Body Mass"], batch.columns["born"]], [[1.25, np.nan], [31, 0]]
    )
    assert batch.columns["who"].levels == ("Жук",)
