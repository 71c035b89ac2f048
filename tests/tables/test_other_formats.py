"""Statistical packages' files, Feather, partitions, compressions, and what workbooks hide."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter

import conjugant as cj
from conjugant.tables import frames_of, open_source, write_table

TEXT = b"x,y\n1,2\n3,4\n"
SURVEY = pd.DataFrame({"mood": [3.0, 1, 2, 9], "age": [20.0, 30, 40, np.nan], "who": list("abcd")})
MOODS = {1: "sad", 2: "fine", 3: "happy", 9: "refused"}


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TEXT),
        bz2.compress(TEXT),
        lzma.compress(TEXT),
        zipped(**{"a.csv": TEXT, "__MACOSX/._a.csv": b"\0"}),
    ],
    ids=["gz", "bz2", "xz", "zip"],
)
def test_compressions(content, save, load):
    assert load(save(content, "data")) == {"x": [1, 3], "y": [2, 4]}
    with pytest.raises(cj.DataError, match="Cannot read"):
        load(save(content[:-12], "data"))


def test_an_archive_of_several_files_is_refused(save, load):
    with pytest.raises(cj.DataError, match="one table, and holds a, b"):
        load(save(zipped(a=TEXT, b=TEXT), "data.zip"))


@pytest.mark.parametrize(
    "content",
    [
        b"%PDF-1.4\n1 0 obj\n",
        b"SQLite format 3\0" + bytes(99),
        gzip.compress(b"X\n" + b"\0\0\0\x03" * 9, mtime=0),
    ],
)
def test_other_binary_files_are_not_blamed_on_their_encoding(content, save, load):
    with pytest.raises(cj.DataError, match="not text") as refusal:
        load(save(content))
    assert "encoding" not in str(refusal.value).replace(str(save(content)), "")


def test_a_guessed_encoding_is_noted(save):
    assert "Windows-1252" in cj.read(save("g\nKöln\n".encode() + b"caf\xe9\n")).schema.notes[0]


def test_spss_labels_are_levels_and_its_missing_codes_are_missing(tmp_path, load):
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(
        SURVEY, str(path), variable_value_labels={"mood": MOODS}, missing_ranges={"mood": [9]}
    )
    assert load(path) == {
        "mood": ["happy", "sad", "fine", None],
        "age": [20, 30, 40, None],
        "who": list("abcd"),
    }
    assert load(path, types={"mood": "number"})["mood"] == [3, 1, 2, None]
    with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
        assert list(cj.counts(path, column="mood", count="").counts.index) == ["sad", "fine", "happy"]


@pytest.mark.parametrize("version", [114, 118])
def test_stata(version, tmp_path, load):
    frame = SURVEY.assign(day=pd.date_range("1970-01-02", periods=4))
    frame.to_stata(
        path := tmp_path / "a.dta", write_index=False, value_labels={"mood": MOODS}, version=version
    )
    columns = load(path)
    assert (columns["mood"], columns["age"]) == (["happy", "sad", "fine", "refused"], [20, 30, 40, None])
    assert columns["day"] == [1, 2, 3, 4]


def test_a_labelled_code_among_measurements_is_refused(tmp_path, load):
    frame = pd.DataFrame({"age": [*range(20, 50), 99]})
    frame.to_stata(path := tmp_path / "a.dta", write_index=False, value_labels={"age": {99: "refused"}})
    with pytest.raises(cj.DataError, match="'refused' in row 31"):
        load(path)
    for missing in ("refused", 99):
        assert load(path, missing_text={"age": missing})["age"] == [*range(20, 50), None]


def test_sas_transport(tmp_path, load):
    pyreadstat.write_xport(SURVEY, str(path := tmp_path / "a.xpt"), file_format_version=5)
    assert load(path)["age"] == [20, 30, 40, None]


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_the_types_that_pandas_stored(suffix, tmp_path, load):
    frame = pd.DataFrame(
        {
            "dose": pd.Categorical([10, 2]),
            "month": pd.period_range("1970-02", periods=2, freq="M"),
            "size": pd.Categorical(["low", "high"], ["low", "high"]),
        }
    )
    for more in ({}, {"at": pd.to_datetime(["1970-01-02T05:30+05:30"] * 2)}):
        getattr(frame.assign(**more), f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
        expected = {"dose": ["10", "2"], "month": [31, 59], "size": ["low", "high"]}
        assert load(path) == expected | {name: [1, 1] for name in more}
        assert list(cj.counts(path, column="size", count="").counts.index) == ["low", "high"]


def test_intervals_and_a_range_for_an_index(tmp_path, load):
    frame = pd.DataFrame({"y": [1, 2, 3, 5]}, pd.RangeIndex(2000, 2008, 2, name="year"))
    frame.assign(span=pd.interval_range(0, 4)).to_parquet(tmp_path / "a.parquet")
    assert cj.read(tmp_path / "a.parquet").schema.kinds == {"y": "number", "span": "text", "year": "number"}
    assert load(tmp_path / "a.parquet", {"year": "number"})["year"] == [2000, 2002, 2004, 2006]


def test_json_that_is_not_rows_is_refused(save, load):
    with pytest.raises(cj.DataError, match="orient='records'"):
        load(save(SURVEY.to_json(), "a.json"))


def test_an_empty_parquet_file_with_a_categorical(tmp_path, load):
    frame = pd.DataFrame({"g": pd.Categorical(["a", "b"]), "y": [1.0, 2]})
    frame[:0].to_parquet(tmp_path / "a.parquet")
    frame.to_parquet(tmp_path / "b.parquet")
    assert load(tmp_path / "*.parquet") == {"g": ["a", "b"], "y": [1, 2]}


def test_partitions_are_columns_as_they_are_to_pandas(tmp_path):
    frame = pd.DataFrame({"g": ["a b", "c"] * 6, "year": [2020] * 6 + [2021] * 6, "x": np.arange(12.0) % 5})
    frame.assign(y=np.random.default_rng(0).normal(size=12)).to_parquet(
        tmp_path, partition_cols=["g", "year"]
    )
    (tmp_path / "_SUCCESS").touch()
    expected = cj.regress("y ~ .", pd.read_parquet(tmp_path)).summary()
    for data in (tmp_path, tmp_path / "*" / "*" / "*.parquet", sorted(tmp_path.rglob("*.parquet"))):
        pd.testing.assert_frame_equal(cj.regress("y ~ .", data).summary(), expected)


def sheet_of(path, fill):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write_column(1, 0, [1, 2, 3])
        fill(book, sheet)
    return path


@pytest.mark.parametrize(("style", "days"), [("[h]:mm:ss", [0.25, 1.5, 100]), ("h:mm", [0.25, 1.5, 2])])
def test_durations_in_a_workbook_are_days(style, days, tmp_path, load):
    def fill(book, sheet):
        spans = list(map(dt.timedelta, days))
        sheet.write_column(1, 1, spans, book.add_format({"num_format": style}))

    assert load(sheet_of(tmp_path / "a.xlsx", fill))["y"] == days


def test_formulas_that_were_never_calculated_are_refused_where_they_are_used(tmp_path, load):
    path = sheet_of(
        tmp_path / "a.xlsx", lambda _, sheet: sheet.write_column(1, 1, ["=A2*2", "=A3*2", "=A4*2"])
    )
    with pytest.raises(cj.DataError, match=r"'y'.*never calculated, in row 2"):
        load(path)
    assert load(path, {"x": "number"})["x"] == [1, 2, 3]

    def calculated(_, sheet):
        for row in (1, 2, 3):
            sheet.write_formula(row, 1, f"=A{row + 1}-1", value=row - 1)

    assert load(sheet_of(path, calculated))["y"] == [0, 1, 2]


def test_hidden_rows_are_read_with_a_note(tmp_path):
    schema = cj.read(
        sheet_of(tmp_path / "a.xlsx", lambda _, sheet: sheet.set_row(2, options={"hidden": True}))
    ).schema
    assert schema.rows == 3
    assert "hidden" in schema.notes[0]


def test_a_far_off_cell_is_named_before_the_sheet_is_loaded(tmp_path, load):
    with pytest.raises(cj.LimitError, match="XFD1048576"):
        load(sheet_of(tmp_path / "a.xlsx", lambda _, sheet: sheet.write("XFD1048576", 1)))


def test_a_list_of_streams_that_give_their_rows_once():
    class Stream:
        def __init__(self, table):
            self._reader = table.to_reader()

        def __arrow_c_stream__(self, requested_schema=None):
            return self._reader.__arrow_c_stream__(requested_schema)

    rng = np.random.default_rng(0)
    tables = [pa.table({"x": rng.random(100), "y": rng.random(100)}) for _ in range(3)]
    for stream in (Stream, pa.Table.to_reader):
        assert cj.regress("y ~ spline(x, 4)", list(map(stream, tables))).rows == 300


def test_an_absent_download_is_no_pattern(save, tmp_path, load):
    save(TEXT, "data1.csv")
    with pytest.raises(cj.DataError, match="no file"):
        load(tmp_path / "data[1].csv")
    assert load(tmp_path / "data[12].csv") == load(tmp_path / "data[0-9].csv") == {"x": [1, 3], "y": [2, 4]}


def test_a_block_that_starts_like_compressed_data(save, load):
    assert load(save("term,y\nx^2,1\nx^3,2\n")) == {"term": ["x^2", "x^3"], "y": [1, 2]}


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_what_we_write_we_read_back(suffix, tmp_path, load):
    columns = {"=g": ["+ drug", "- drug", "=1", "'=1", "'tis", "@home"]}
    write_table([columns], first := tmp_path / f"first{suffix}")
    write_table(frames_of(open_source(first)), second := tmp_path / f"second{suffix}")
    assert load(first) == load(second) == columns


def test_a_repeated_name_matters_only_where_it_is_used(cli, save):
    path = save("x,y,Why?,Why?\n1,2.1,a,b\n2,3.9,a,b\n3,6.2,a,b\n4,7.8,a,b\n5,10.1,a,b\n")
    assert cli("regress", path, "y ~ x", "-o", "fit.cj").exit_code == 0
    assert cli("predict", "fit.cj", path).stdout.startswith("x,y,Why?,Why?_,mean")
    assert "duplicate name" in cli.error("regress", path, "y ~ .")


def test_a_named_index_is_a_column_when_it_is_asked_for():
    frame = pd.DataFrame({"year": [1, 2, 3, 4, 5], "x": [3, 1, 4, 1, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]})
    indexed = frame.set_index("year")
    pd.testing.assert_frame_equal(
        cj.regress("y ~ year", indexed).summary(), cj.regress("y ~ year", frame).summary()
    )
    assert cj.regress("y ~ .", indexed).names == ["Intercept", "x"]


def test_a_refusal_in_one_of_many_small_tables_names_it():
    tables = [{"x": [1.0, 2], "y": [1.0, np.inf if number == 7 else 2]} for number in range(20)]
    with pytest.raises(cj.DataError, match="row 2 of table 8"):
        cj.regress("y ~ x", tables)


def test_a_generator_may_refill_its_arrays():
    def tables(x):
        for number in range(5):
            x[:] = number
            yield {"x": x}

    assert cj.regress("x ~ 1", tables(np.zeros(4))).summary()["mean"].iloc[0] == 2


@pytest.mark.parametrize("form", [dict, lambda columns: pd.DataFrame(columns, copy=False)])
def test_a_generator_may_refill_its_arrays_while_later_tables_are_looked_into(load, form):
    def tables(x, g):
        for number, label in enumerate("abc"):
            x[:], g[:] = number, label
            yield form({"x": x, "g": g})

    assert load(tables(np.zeros(2), np.empty(2, object))) == {"x": [0, 0, 1, 1, 2, 2], "g": list("aabbcc")}
