"""Files that grow, and copies of one table: each row counts once, in every family."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import conjugant as cj

FITS = {
    "regression": lambda data, **options: cj.regress("y ~ x + g", data, **options),
    "groups": lambda data, **options: cj.regress("y ~ x", data, by="g", **options),
    "normal": lambda data, **options: cj.mvnormal(data, columns=["x", "y"], **options),
    "counts": lambda data, **options: cj.counts(data, column="g", **options),
    "test": lambda data, **options: cj.ab(data, arm="g", outcome="won", **options),
}
every_family = pytest.mark.parametrize("fit_to", FITS.values(), ids=FITS)


def table(rows, seed=0):
    generator = np.random.default_rng(seed)
    x, noise = generator.normal(size=(2, rows)).round(4)
    groups, won = generator.choice(["a", "b"], rows), generator.choice(["yes", "no"], rows)
    return pd.DataFrame({"x": x, "y": (x + noise).round(4), "g": groups, "won": won})


LOG = table(120)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(rows, name="log.csv"):
    LOG[:rows].to_csv(name, index=False)
    return name


def assert_same(fit, expected):
    assert fit.rows == expected.rows
    assert_allclose(fit.summary()[["mean", "sd"]], expected.summary()[["mean", "sd"]])


@every_family
def test_a_file_that_grew_twice_gives_only_its_new_rows_under_any_name(fit_to):
    fit_to(write(50)).update(write(80)).save("fit.cj")
    fit = cj.load("fit.cj").update(write(120, "renamed.csv"))
    assert_same(fit, fit_to("renamed.csv"))
    assert "renamed.csv had grown" in str(fit)
    with pytest.raises(cj.MergeError, match="already in this fit"):
        fit.update("renamed.csv")
    assert fit_to(write(50)).update(write(80), again=True).rows == 130


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", lambda rows: rows.to_csv(index=False).rstrip().encode()),
        ("log.csv", lambda rows: rows.to_csv(index=False, lineterminator="\r\n").rstrip().encode()),
        ("log.csv", lambda rows: b"A title\n\n" + rows.assign(note="two\nlines").to_csv().encode()),
        ("log.csv", lambda rows: rows.to_csv(sep=";", decimal=",").encode("utf-16")),
        ("log.csv.gz", lambda rows: gzip.compress(rows.to_csv().encode())),
        ("log.jsonl", lambda rows: rows.to_json(orient="records", lines=True).encode()),
        ("log.jsonl", lambda rows: rows.to_json(orient="records", lines=True).rstrip().encode()),
    ],
)
def test_any_text_may_grow(name, content):
    Path(name).write_bytes(content(LOG[:50]))
    fit = FITS["regression"](name)
    Path(name).write_bytes(content(LOG))
    assert_same(fit.update(name), FITS["regression"](LOG))


def test_a_large_file_of_answers_may_grow():
    rows = table(400_000)[["g", "won"]]
    rows[:300_000].to_csv("log.csv", index=False)
    fit = FITS["test"]("log.csv")
    rows[300_000:].to_csv("log.csv", index=False, header=False, mode="a")
    assert_same(fit.update("log.csv"), FITS["test"](rows))


@pytest.mark.parametrize("collection", [list, iter])
def test_two_growths_in_one_call(collection):
    table(30, seed=1).to_csv("other.csv", index=False)
    files = [write(80, "monday.csv"), "other.csv", write(120, "tuesday.csv")]
    assert_same(FITS["regression"](write(50)).update(collection(files)), FITS["regression"](files[1:]))


@every_family
def test_versions_that_cannot_be_taken_apart_are_refused(fit_to):
    early, late = fit_to(write(50, "early.csv")), fit_to(write(120, "late.csv"))
    for count_twice in (
        lambda **options: early.merge(late, **options),
        lambda **options: late.merge(early, **options),
        lambda **options: late.update("early.csv", **options),
        lambda **options: fit_to(["early.csv", "late.csv"], **options),
    ):
        with pytest.raises(cj.ConjugantError, match=r"the same rows.*again=True"):
            count_twice()
        assert count_twice(again=True).rows == 170
    with pytest.raises(cj.MergeError, match="later version"):
        early.update("late.csv").update(write(80))


@pytest.mark.parametrize(
    "save", [pd.DataFrame.to_parquet, lambda rows, name: rows.to_json(name, orient="records")]
)
def test_a_file_that_was_written_anew_with_more_rows_is_refused(save):
    save(LOG[:60], "log")
    fit = FITS["regression"]("log")
    save(LOG, "log")
    with pytest.raises(cj.MergeError, match="Two versions of log begin with the same rows"):
        fit.update("log")
    save(LOG[60:], "log")
    assert_same(fit.update("log"), FITS["regression"](LOG))


def test_a_half_written_line_is_not_passed_over():
    Path("log.csv").write_text(text := LOG[["x", "y"]].to_csv(index=False)[:-3])
    fit = cj.regress("y ~ x", "log.csv")
    Path("log.csv").write_text(f"{text}12\n1,2\n")
    with pytest.raises(cj.MergeError, match="half written"):
        fit.update("log.csv")


def test_uniform_rows_under_another_name_are_not_taken_for_growth():
    Path("monday.csv").write_text("won\nyes\n" + "no\n" * 200)
    Path("tuesday.csv").write_text("won\nyes\n" + "no\n" * 300)
    monday = cj.counts("monday.csv", column="won")
    with pytest.raises(cj.MergeError, match="by chance"):
        monday.update("tuesday.csv")
    assert monday.update("tuesday.csv", again=True).rows == 502
    assert monday.merge(cj.counts("tuesday.csv", column="won")).rows == 502
    assert monday.update(Path("tuesday.csv").replace("monday.csv")).rows == 301


def test_a_grown_file_under_another_condition_loses_no_rows():
    rises = cj.regress("y ~ x", cj.read(write(50), where="x > 0"))
    assert rises.update(write(80)).rows == (LOG["x"][:80] > 0).sum()
    falls = cj.read(write(80), where="x <= 0")
    with pytest.raises(cj.MergeError, match="another condition"):
        rises.update(falls)
    assert rises.update(falls, again=True).rows == 50 + (LOG["x"][50:80] <= 0).sum()


def test_a_model_file_without_lengths_knows_its_grown_file(cli):
    FITS["regression"](write(50)).save("new.cj")
    with zipfile.ZipFile("new.cj") as new, zipfile.ZipFile("old.cj", "w") as old:
        record = json.loads(new.read("model.json"))
        del record["provenance"]["stamps"]
        for name in new.namelist():
            old.writestr(name, json.dumps(record) if name == "model.json" else new.read(name))
    assert cli.json("update", "old.cj", write(80, "renamed.csv"))["rows"] == 80
    assert cli.json("update", "old.cj", "-", stdin=LOG.to_csv(index=False))["rows"] == 120


def save_copies():
    holes = np.random.default_rng(1).random(len(LOG)) < 0.3
    for number in range(3):
        copy = LOG.assign(x=LOG["x"].mask(holes, table(len(LOG), seed=2 + number)["x"]))
        copy.to_csv(f"copy{number}.csv", index=False)


@every_family
def test_copies_saved_one_by_one_are_refused(fit_to):
    save_copies()
    for copies in ("copy*.csv", [pd.read_csv(f"copy{number}.csv") for number in range(3)]):
        with pytest.raises(cj.DataError, match="imputations of the same rows"):
            fit_to(copies)
        assert fit_to(copies, again=True).rows == 360


def test_copies_are_refused_one_command_at_a_time(cli):
    save_copies()
    assert "--again" in cli.error("regress", "copy*.csv", "y ~ x")
    assert cli.json("regress", "copy*.csv", "y ~ x", "--again")["rows"] == 360
    cli("regress", "copy0.csv", "y ~ x", "-o", "fit.cj")
    assert "imputations of the same rows" in cli.error("update", "fit.cj", "copy1.csv")


def test_copies_end_to_end_in_one_table_are_refused_and_plain_repeats_are_not():
    save_copies()
    pd.concat(pd.read_csv(f"copy{number}.csv") for number in range(3)).to_csv("stack.csv", index=False)
    with pytest.raises(cj.DataError, match="recur every 120 rows"):
        cj.regress("y ~ x", "stack.csv")
    assert cj.regress("y ~ x", "stack.csv", again=True).rows == 360
    assert cj.regress("y ~ x", pd.concat([LOG] * 3)).rows == 360


def zero_inflated(generator, rows):
    return (generator.random(rows) < 0.22) * generator.gamma(4, 10, rows)


def test_cells_that_agree_by_chance_or_by_design_are_no_stack():
    generator = np.random.default_rng(0)
    doses, buyers = np.tile(generator.random(100), 6), np.tile(generator.random(100) < 0.4, 6)
    for _ in range(20):
        prices = np.cumsum((generator.random((6, 100)) < 0.2) * generator.random((6, 100)), axis=0)
        responses = (
            zero_inflated(generator, 600),
            buyers * generator.gamma(4, 10, 600),
            np.minimum(generator.lognormal(0, 1, 600), 0.5),
            (generator.gamma(4, 10, 100) + prices).ravel(),
        )
        for response in responses:
            assert cj.regress("y ~ dose", {"y": response, "dose": doses}).rows == 600


def test_files_that_agree_in_their_zeros_are_more_rows():
    generator = np.random.default_rng(0)
    for day in range(8):
        spending = {name: zero_inflated(generator, 128) for name in ("x", "y")}
        pd.DataFrame(spending).to_csv(f"day{day}.csv", index=False)
    assert cj.regress("y ~ x", "day[0-3].csv").update("day[4-7].csv").rows == 1024


def test_copies_of_whole_numbers_are_known_by_their_filled_cells():
    generator = np.random.default_rng(0)
    ages, holes = generator.integers(18, 90, 100), generator.random(100) < 0.1
    copies = [{"age": np.where(holes, generator.normal(50, 15, 100), ages)} for _ in range(2)]
    with pytest.raises(cj.DataError, match="agree row by row in 'age'"):
        cj.mvnormal(copies)


def test_waves_of_a_panel_are_more_rows():
    generator = np.random.default_rng(0)
    people = {"id": generator.permutation(120), "born": generator.integers(1940, 2000, 120), "g": LOG["g"]}
    waves = [table(120, seed).assign(**people, dose=np.linspace(0, 1, 120)) for seed in range(3)]
    for number, wave in enumerate(waves):
        wave.to_csv(f"wave{number}.csv", index=False)
    formula = "y ~ x + born + dose + g"
    assert cj.regress(formula, waves).rows == cj.counts("wave*.csv", column="won").rows == 360
    assert cj.regress(formula, pd.concat(waves)).rows == 360
    assert cj.regress(formula, "wave0.csv").update("wave[12].csv").rows == 360
