"""Parquet, workbooks, JSON, and finding files."""

import datetime as dt
import gzip
import io
import json
import sys

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from conjugant.errors import DataError
from conjugant.provenance import stamps_of
from conjugant.tables import ReadOptions, Source, frames_of, open_source, read, table


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return path

    return workbook


def test_a_worksheet_keeps_types_and_digits_under_a_title(workbook, load):
    rows = [
        [],
        ["Survey"],
        ["x", "when", "ok", "id"],
        [0.1234567890123456, dt.date(1970, 1, 2), True, "00123"],
        [],
        ["NA", dt.date(1970, 1, 3), False, "A7"],
        [1e-12, None, True, "B8"],
    ]
    source = open_source(workbook(data=rows))
    assert load(source) == {
        "x": [0.1234567890123456, None, 1e-12],
        "when": [1, 2, None],
        "ok": [1, 0, 1],
        "id": ["00123", "A7", "B8"],
    }
    assert next(frames_of(source))["id"].tolist() == ["00123", "A7", "B8"]


def test_late_text_in_a_worksheet_is_refused_by_row(workbook, load):
    with pytest.raises(DataError, match="'oops' in row 1502 of"):
        load(workbook(data=[["x"], *([number] for number in range(1500)), ["oops"]]))


def test_numbers_typed_as_text_beside_real_ones(workbook, load):
    path = workbook(data=[["x", "y"], ["2,5", "3.750"], [1.234, "3.751"], [-1.234, 7], ["1.234", 8]])
    assert load(path) == {"x": [2.5, 1.234, -1.234, 1234], "y": [3750, 3751, 7, 8]}


def test_sheets_are_chosen_by_name_or_number(workbook, load):
    path = workbook(blank=[], first=[["x"], [1]], second=[["y"], [2]])
    source = open_source(path)
    assert load(source) == {"x": [1]}
    assert "sheet 'first'" in source.notes[0]
    other = read(path, sheet="Second")
    assert load(other) == load(path, sheet=3) == load(path, sheet="3") == {"y": [2]}
    assert stamps_of(source)[0].digest != stamps_of(other)[0].digest
    with pytest.raises(DataError, match="--sheet"):
        source.kind("y")
    with pytest.raises(DataError, match="Did you mean 'second'"):
        load(path, sheet="secnd")


def test_json_lines_with_late_keys_and_types(save, load, small_blocks):
    rows = [{"x": number} for number in range(500)] + [{"x": 2.7, "g": "a"}, {"x": float("nan"), "g": "b"}]
    source = open_source(save("\n\n".join(map(json.dumps, rows)), "rows.jsonl"))
    assert load(source) == {"x": [*range(500), 2.7, None], "g": [None] * 500 + ["a", "b"]}
    assert sum(map(len, frames_of(source))) == 502


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('{"x": ', "invalid JSON in line 4"),
        ("3", "no JSON object in line 4"),
        ('{"x": "oops"}', "'oops' in line 4"),
    ],
)
def test_faults_in_json_lines(fault, message, save, load):
    with pytest.raises(DataError, match=message):
        load(save('{"x": 1}\n\n{"x": 2}\n' + fault, "rows.jsonl"))


def test_a_json_array(save, load):
    assert load(save(json.dumps([{"x": 1}, {"x": 2}], indent=2), "rows.json")) == {"x": [1, 2]}


def test_file_batches_are_bounded_and_know_their_place(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BATCH_CELLS", 100)
    frame = pl.DataFrame({"x": range(1000), "y": range(1000)})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_csv(tmp_path / "a.csv")
    for name, place in [("a.parquet", "row 1000 of"), ("a.csv", "line 1001 of")]:
        batches = list(open_source(tmp_path / name).batches({"y": "number", "x": "number"}))
        assert max(batch.rows for batch in batches) == 50
        assert [value for batch in batches for value in batch.columns["x"]] == list(range(1000))
        assert batches[-1].place(batches[-1].rows - 1).startswith(place)


def test_declared_orders_survive_parquet(tmp_path):
    levels = ["low", "mid", "high"]
    pd.DataFrame({"g": pd.Categorical(["high", "low"], levels)}, [5, 3]).to_parquet(tmp_path / "a.parquet")
    pl.DataFrame({"g": ["high", "low"]}, {"g": pl.Enum(levels)}).write_parquet(tmp_path / "b.parquet")
    source = open_source(tmp_path / "*.parquet")
    found = [batch.columns["g"] for batch in source.batches({"g": "text"})]
    assert [(each.codes.tolist(), list(each.levels), each.declared) for each in found] == [
        ([2, 0, 2, 0], levels, True)
    ]
    assert source.default_names == ("g",)


@pytest.mark.parametrize("name", ["bad.parquet", "bad.xlsx"])
def test_damaged_files(name, save, load):
    with pytest.raises(DataError, match=f"Cannot read .*{name}"):
        load(save(b"PK\x03\x04 cut short", name))


def test_standard_input_in_any_format_can_be_read_again(monkeypatch, load):
    parquet = io.BytesIO()
    pl.DataFrame({"x": [1, 2]}).write_parquet(parquet)
    for content in (b"x\n1\n2\n", b'{"x":1}\n{"x":2}', parquet.getvalue(), gzip.compress(parquet.getvalue())):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        source = open_source("-")
        assert load(source) == load(source) == {"x": [1, 2]}


def test_patterns_and_names_that_look_like_them(save, load, tmp_path):
    save("y;x\n0;2,5\n", "b.csv")
    save("x,y\n1,0\n", "a.csv")
    assert load(tmp_path / "?.csv")["x"] == [1, 2.5]
    assert load(save("x\n9\n", "[ab].csv")) == {"x": [9]}


def test_paths_that_lead_nowhere(save, tmp_path):
    save("x\n1\n", "sales.csv")
    cases = {
        tmp_path / "sale.csv": "Did you mean .*sales.csv",
        tmp_path / "*.tsv": "No file matches",
        tmp_path: "is a folder",
        "https://example.invalid/a.csv": "nothing is fetched",
        "x,y\n1,2": "path of a file",
    }
    for path, message in cases.items():
        source = read(path)
        with pytest.raises(DataError, match=message):
            open_source(source)


def test_fingerprints_follow_the_content(save, load):
    paths = [save("x\n1\n", "a.csv"), save("x\n2\n", "b.csv"), save(gzip.compress(b"x\n1\n"), "c.csv.gz")]
    source = open_source(paths)
    assert load(source) == {"x": [1, 2, 1]}
    plain, other, packed = (stamp.digest for stamp in stamps_of(source))
    assert plain == packed != other
    assert stamps_of(open_source({"x": [1]})) == []


def test_progress_rises_to_the_total(save, load, small_blocks):
    paths = [save("x\n" + "1\n" * 2000, name) for name in ("a.csv", "b.csv")]
    calls = []
    load(Source(paths, ReadOptions(), progress=lambda done, total: calls.append((done, total))))
    assert calls == sorted(calls)
    assert len(set(calls)) > 4
    assert calls[-1] == (8004, 8004)


@pytest.mark.parametrize("late", [{"x": 2.5}, {"x": 1, "ö.": 3}, {"x": 1, "g": 'a","y":"b'}, {"g": {"x": 1}}])
def test_json_lines_notice_what_their_first_lines_lack(late, save):
    rows = [{"x": 1, "g": "a"}] * 300 + [late]
    source = open_source(save("\n".join(map(json.dumps, rows)), "rows.jsonl"))
    assert source.names == tuple({"x": 0, "g": 0} | late)
    *_, batch = source.batches({"x": "number"})
    assert batch.columns["x"][-1] == pytest.approx(late.get("x", float("nan")), nan_ok=True)
