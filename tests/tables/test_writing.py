"""Writing results."""

import datetime as dt
import io
import json
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from conjugant.errors import DataError, InputError, WriteError
from conjugant.tables import check_writable, frames_of, open_source, with_results, write_table

SUFFIXES = [".csv", ".tsv", ".parquet", ".xlsx", ".json", ".jsonl"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_frames_of_changing_types_read_back(suffix, tmp_path, load):
    days = pd.to_datetime(["1970-01-02", "1970-01-03"]).as_unit("s")
    frames = [
        pd.DataFrame({"x": [1], "g": [None], "note": pd.Categorical(["é, b"]), "day": days[:1]}),
        pd.DataFrame({"g": ["a"], "x": [1 / 3], "note": pd.Categorical([None], ["c"]), "day": days[1:]}),
    ]
    write_table(iter(frames), path := tmp_path / f"out{suffix}")
    assert load(path) == {"x": [1, 1 / 3], "g": [None, "a"], "note": ["é, b", None], "day": [1, 2]}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_leaves_the_old_file(suffix, save, tmp_path):
    path = save("old", f"out{suffix}")
    with pytest.raises(DataError, match="only later rows"):
        write_table([pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [1], "y": [2]})], path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_text_is_never_a_formula(tmp_path, capsys):
    frame = pd.DataFrame({"=a": ["=1+1", "@SUM(A1)", "-2+3", "{=1}", "-2.5", "-"], "x": -1.0})
    write_table([frame], "-")
    cells = [line.split(",")[0] for line in capsys.readouterr().out.splitlines()]
    assert cells == ["'=a", "'=1+1", "'@SUM(A1)", "'-2+3", "{=1}", "-2.5", "-"]
    write_table([frame], tmp_path / "out.xlsx")
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "<t>=1+1</t>" in sheet
    assert "<f" not in sheet


def test_a_text_file_passes_through_untouched_or_typed(save, tmp_path):
    source = open_source(path := save("id,x,n,g\n00123,1.50,1,NA\n7,NA,2,b\n"))
    write_table(frames_of(source), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == path.read_text()
    write_table(frames_of(source), tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [("00123", 1.5, 1, "NA"), ("7", None, 2, "b")]


def test_json_is_strictly_valid(tmp_path):
    write_table([pd.DataFrame({"x": [np.nan, np.inf, 1.0]})], path := tmp_path / "out.json")
    assert json.loads(path.read_text()) == [{"x": None}, {"x": None}, {"x": 1}]
    write_table([], path)
    assert json.loads(path.read_text()) == []


def test_unwritable_paths_are_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        check_writable("out.docx")
    with pytest.raises(WriteError, match="no folder"):
        check_writable(tmp_path / "absent" / "out.csv")


def test_an_arrow_string_view_column_is_written(tmp_path):
    table = pa.table({"name": pa.array(["a", None], pa.string_view()), "x": [1.5, float("nan")]})
    write_table(frames_of(open_source(table)), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "name,x\na,1.5\n,\n"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_command_writes_its_summary(suffix, cli, load, save):
    path = save("x,y\n1,2\n2,3\n4,4\n3,7\n6,8\n")
    printed = cli.json("regress", path, "y ~ x", "--level", 0.8, "--table", f"summary{suffix}")["summary"]
    written = load(f"summary{suffix}")
    assert written["coefficient"] == ["Intercept", "x"]
    assert written["upper"] == pytest.approx([row["upper"] for row in printed], rel=1e-14)


def test_the_summary_never_replaces_the_data(cli, save):
    path = save("x,y\n1,2\n2,3\n4,4\n3,7\n6,8\n")
    assert cli("regress", path, "y ~ x", "-o", "fit.cj").exit_code == 0
    for command in [("regress", path, "y ~ x"), ("update", "fit.cj", path, "--again")]:
        assert "is an input" in cli.error(*command, "--table", path)
    assert path.read_text().startswith("x,y")


def test_results_go_beside_the_columns_as_they_were_stored(tmp_path):
    columns = {"mean": [Decimal("1.50")], "^x.*$": ["=1"], "wait": [dt.timedelta(hours=36)], "raw": [b"a"]}
    frame, results = pl.DataFrame(columns), pd.DataFrame({"mean": [2.5]})
    for name in ("out.csv", "out.parquet"):
        write_table(with_results(open_source(frame), results), tmp_path / name)
    assert (tmp_path / "out.csv").read_text() == "mean_input,^x.*$,wait,raw,mean\n1.50,'=1,1.5,a,2.5\n"
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [(*frame.row(0), 2.5)]


def test_predict_prints_the_notes_of_the_reader(cli):
    Path("a.csv").write_text("x,y\n1,2\n2,3\n3,5\n4,4\n")
    Path("b.csv").write_text("x,z\n1,1\n2,1\nTotal,2\n")
    cli("regress", "a.csv", "y ~ x", "-o", "fit.cj")
    assert "Note: Skipped the row of totals" in cli("predict", "fit.cj", "b.csv").stderr


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".json"])
def test_a_full_disk_is_our_own_error(suffix, tmp_path):
    resource = pytest.importorskip("resource")
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=5000)})
    write_table([frame[:1]], path := tmp_path / f"out{suffix}")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(WriteError, match="Cannot write"):
            write_table([frame], path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


def test_control_characters_do_not_reach_a_terminal(monkeypatch):
    terminal = type("Terminal", (io.BytesIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(terminal))
    write_table([{"x": ["é\x1b[2J"]}], "-")
    assert terminal.getvalue().decode() == "x\né\\x1b[2J\n"


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx", ".json"])
def test_lone_surrogates_are_spelled_out_in_labels_and_files(tmp_path, load, suffix):
    data, spelled = {"g\udc80": ["a\udc80", "a\udc81"]}, {"g\\udc80": ["a\\udc80", "a\\udc81"]}
    write_table([data], path := tmp_path / f"out{suffix}")
    assert load(path) == load(data) == spelled
