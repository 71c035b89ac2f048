"""Tables in memory, and iterables of them."""

import datetime as dt
import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from conjugant.errors import DataError
from conjugant.tables import frames_of, open_source

BIG = 2**62 + 1
COLUMNS = {
    "x": [1.5, None, 3.0],
    "n": [1, None, 3],
    "g": ["b", None, "a"],
    "ok": [True, None, False],
    "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 4)],
    "at": [dt.datetime(1970, 1, 1, 12, tzinfo=dt.UTC), None, dt.datetime(1970, 1, 2, tzinfo=dt.UTC)],
    "cost": [Decimal("1.250"), None, Decimal("2.000")],
}
KINDS = ["number", "number", "text", "boolean", "date", "date", "number"]
VALUES = COLUMNS | {"day": [1, None, 3], "at": [0.5, None, 1]}
FORMS = {
    "dict": lambda columns: columns,
    "rows": lambda columns: pl.DataFrame(columns).to_dicts(),
    "generator of rows": lambda columns: iter(pl.DataFrame(columns).to_dicts()),
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(
        {name: pd.array(cells) for name, cells in columns.items()}
    ),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "Arrow": pa.table,
    "Arrow reader": lambda columns: pa.table(columns).to_reader(max_chunksize=1),
    "dict of Series": lambda columns: pl.DataFrame(columns).to_dict(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_columns(form, load):
    source = open_source(form(COLUMNS))
    assert [source.kind(name) for name in source.names] == KINDS
    assert load(source) == VALUES
    frame = pd.concat(frames_of(open_source(form(COLUMNS))))
    assert load(frame, dict(zip(COLUMNS, KINDS, strict=True))) == VALUES


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_labels(form, load):
    columns = COLUMNS | {"id": [BIG, None, BIG + 1]}
    assert load(form(columns), dict.fromkeys(["x", "n", "ok", "day", "id", "cost"], "text")) == {
        "x": ["1.5", None, "3"],
        "n": ["1", None, "3"],
        "ok": ["True", None, "False"],
        "day": ["1970-01-02", None, "1970-01-04"],
        "id": [str(BIG), None, str(BIG + 1)],
        "cost": ["1.25", None, "2"],
    }


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_some_of_its_rows(form, load):
    assert load(form(COLUMNS), where="x > 2") == {name: cells[2:] for name, cells in VALUES.items()}


def test_rows_are_taken_from_arrow_string_views(load):
    assert load(pa.table({"g": pa.array(["a", "b"], pa.string_view())}), where="g == 'b'") == {"g": ["b"]}


@pytest.mark.parametrize("dtype", [object, "string"])
def test_a_large_pandas_column_is_tallied_to_the_same_counts(dtype):
    frame = pd.DataFrame({"g": ["a", " a", None, "b", "NA"] * 20_000}, dtype=dtype)
    (batch,) = open_source(frame).batches({"g": "text"}, tallied=True)
    labels = batch.columns["g"]
    counts = np.bincount(labels.codes + 1, batch.repeats)
    assert dict(zip((None, *labels.levels), counts, strict=True)) == {None: 40_000, "a": 40_000, "b": 20_000}


def test_spellings_of_one_value_share_a_label(load, save):
    cells = [1, 1.0, " 1", "2", f"{BIG}", np.float32(0.1)]
    assert load({"x": cells}, {"x": "text"})["x"] == ["1", "1", "1", "2", str(BIG), "0.1"]
    assert load(save(f"x\n1\n1.0\n{BIG}.0\n"), {"x": "text"})["x"] == ["1", "1", str(BIG)]
    assert load(save("x;y\n1,0;1\n2,50;1\n"), {"x": "text"})["x"] == ["1", "2.5"]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (np.array([1, 2], dtype=np.float32), [1, 2]),
        (np.array([1, 9, 2], dtype=np.uint8)[::2], [1, 2]),
        (np.array(["a", ""]), ["a", None]),
        (np.ma.array([1.0, 2.0], mask=[False, True]), [1, None]),
        (np.array(["1970-01-02", "NaT"], dtype="datetime64[D]"), [1, None]),
        (pd.to_timedelta(["36h", None]), [1.5, None]),
        (pd.to_datetime(["1970-01-02 01:00"]).tz_localize("Europe/Berlin"), [1]),
        (pd.period_range("1970-02", periods=1, freq="M"), [31]),
        (pl.Series([1.0, float("nan"), None]), [1, None, None]),
        (pl.Series(["a"] * 6000 + ["b"]), ["a"] * 6000 + ["b"]),
        (pd.Series(["a", None] * 2000), ["a", None] * 2000),
        ([dt.timedelta(hours=36), None], [1.5, None]),
        (pd.Series([pd.Timedelta("36h"), pd.NaT], dtype=object), [1.5, None]),
        (np.array([400], dtype="timedelta64[Y]"), [146_097]),
        (pd.Series([pd.Period("1970-02")], dtype=object), [31]),
        (pd.arrays.SparseArray(pd.to_datetime(["1970-01-02", None])), [1, None]),
        (pa.array(["a", None]).dictionary_encode(null_encoding="encode"), ["a", None]),
        (pa.chunked_array([pa.array(part).dictionary_encode() for part in ("a", "ba")]), ["a", "b", "a"]),
        (pl.Series([dt.timedelta(hours=36), None]), [1.5, None]),
        (pl.Series([dt.datetime(1970, 1, 2, 9)]).dt.replace_time_zone("Asia/Tokyo"), [1]),
        (pl.Series([dt.time(6), None]), ["06:00:00", None]),
        (pl.Series([0.5, None], dtype=pl.Float16), [0.5, None]),
        (pl.Series([None, None]), [None, None]),
        (pl.Series([[1], None]), ["[1]", None]),
        (pl.Series(["z", "b", None, "a"], dtype=pl.Categorical)[1:], ["b", None, "a"]),
        (pl.Series([None] * 60_000 + ["a"]), [None] * 60_000 + ["a"]),
        (np.array(["a", None, "b", np.nan] * 1000, dtype=object)[::-1], [None, "b", None, "a"] * 1000),
        ([f"id{number}" for number in range(3000)], [f"id{number}" for number in range(3000)]),
        (range(2), [0, 1]),
        (2.5, [2.5]),
    ],
)
def test_other_columns(column, values, load):
    assert load({"x": column})["x"] == values


@pytest.mark.parametrize(
    ("column", "label"),
    [
        (pd.array([0.1, None], "Float32"), "0.1"),
        (pd.array([0.1, None], "float32[pyarrow]"), "0.1"),
        (pl.Series([2**64 - 1, None], dtype=pl.UInt64), str(2**64 - 1)),
        (pl.Series([2**100 + 1, None], dtype=pl.Int128), str(2**100 + 1)),
        (pl.Series([Decimal(BIG), None]), str(BIG)),
    ],
)
def test_labels_keep_just_the_digits_that_were_stored(column, label, load):
    assert load({"x": column}, {"x": "text"})["x"] == [label, None]


def test_a_large_polars_frame_is_tallied_to_the_same_counts():
    frame = pl.DataFrame({"g": ["a", " a", None, "b", "b"] * 20_000})
    (batch,) = open_source(frame).batches({"g": "text"}, tallied=True)
    labels = batch.columns["g"]
    counts = np.bincount(labels.codes + 1, batch.repeats)
    assert dict(zip((None, *labels.levels), counts, strict=True)) == {None: 20_000, "a": 40_000, "b": 40_000}


def test_floats_are_one_batch_of_views():
    x = np.arange(2e6)
    for data in ({"x": x}, pd.DataFrame({"x": x}, copy=False), pl.DataFrame({"x": x}), pa.table({"x": x})):
        (batch,) = open_source(data).batches({"x": "number"})
        assert np.shares_memory(batch.columns["x"], x)


def test_declared_orders():
    levels = ["low", "mid", "high"]
    frame = pd.DataFrame({"g": pd.Categorical(["high", "low"], levels)})
    for data in (frame, pa.table(frame), pl.DataFrame({"g": ["high", "low"]}, {"g": pl.Enum(levels)})):
        (batch,) = open_source(data).batches({"g": "text"})
        labels = batch.columns["g"]
        assert (labels.codes.tolist(), list(labels.levels), labels.declared) == ([2, 0], levels, True)
    for column in (pl.Series(["b", "a"], dtype=pl.Categorical), pa.array(["b", "a"]).dictionary_encode()):
        (batch,) = open_source({"g": column}).batches({"g": "text"})
        assert (batch.columns["g"].levels, batch.columns["g"].declared) == (("b", "a"), False)


@pytest.mark.parametrize("values", [[1.5, 2.5, 3.5], [2007, 2008], range(1000)])
def test_a_frame_read_from_a_file_with_a_stray_word_is_still_numbers(values, load):
    cells = [*values] * 20
    frame = pd.read_csv(io.StringIO("\n".join(map(str, ["x", *cells, "oops"]))))
    with pytest.raises(DataError, match=f"'x' has 'oops' in row {len(cells) + 1}"):
        load(frame)


@pytest.mark.parametrize(
    ("column", "kind", "message"),
    [
        (
            np.array(["2024-01-31"], dtype="datetime64[D]"),
            "number",
            "'2024-01-31' in row 1, which is not a number",
        ),
        (["2024-01-31"], "number", "'2024-01-31' in row 1, which is not a number"),
        ([None, 5], "date", "'5' in row 2, which is not a date"),
        ([1, 2], "boolean", "'2' in row 2, which is not true or false"),
        ([1j], "number", "not a number"),
    ],
)
def test_what_cannot_be_coerced(column, kind, message, load):
    with pytest.raises(DataError, match=message):
        load({"x": column}, {"x": kind})


def test_booleans_and_numbers_stand_in_for_each_other(load):
    assert load({"a": [0, 1], "b": [True, None]}, {"a": "boolean", "b": "number"}) == {
        "a": [0, 1],
        "b": [1, None],
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (None, "type NoneType. Give a path"),
        (np.ones((2, 2)), "type ndarray"),
        ([1, 2], "type int"),
        (io.StringIO("x\n1"), "type StringIO"),
        ([], "no columns"),
        ({}, "no columns"),
        ({"x": [1], "y": [1, 2]}, "'y' has 2 rows"),
        ({"x": np.ones((2, 2))}, "one-dimensional"),
        ({"x": pd.Series([1], [0]), "y": pd.Series([1], [1])}, "another index"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "several columns"),
        ([{"x": [1]}, {"y": [1]}], "table 2: There is no column 'x'"),
    ],
)
def test_unusable_data(data, message, load):
    with pytest.raises(DataError, match=message):
        load(data)


def test_unnamed_indexes_are_not_default_columns():
    source = open_source({"": [1], "Unnamed: 0": [1], "__index_level_0__": [1], " x ": [1], 7: [1]})
    assert source.default_names == ("x", "7")


def test_indexes_are_kept_and_joined(load):
    first, second = pd.DataFrame({"x": [1]}, ["a"]), pd.DataFrame({"X": [2]}, ["b"])
    assert open_source(first).index is first.index
    assert open_source({"x": [1]}).index is None
    source = open_source(iter([first, second]))
    assert load(source) == {"x": [1, 2]}
    assert list(source.index) == ["a", "b"]


def test_a_generator_is_streamed_and_then_used_up():
    made = []

    def tables():
        for number in range(3):
            made.append(number)
            yield {"x": np.full(50_000, number)}

    source = open_source(tables())
    assert [len(made) for _ in source.batches({"x": source.kind("x")})] == [1, 2, 3]
    with pytest.raises(DataError, match="used up"):
        list(source.batches({"x": "number"}))


def test_a_spooled_generator_can_be_read_again(load, save):
    source = open_source(iter([pd.DataFrame({"x": [1], "id": ["007"]}), save("ID,x\n008,2\n")]))
    assert sum(batch.rows for batch in source.batches({"x": "number"}, rereadable=True)) == 2
    assert load(source, {"x": "number"}) == {"x": [1, 2]}
    assert pd.concat(frames_of(source))["id"].tolist() == ["007", "008"]


def test_the_kind_comes_from_the_first_table_that_has_values(load):
    tables = [pd.DataFrame({"g": []}), pd.DataFrame({"g": [np.nan]}), pd.DataFrame({"g": ["a"]})]
    assert load(iter(tables)) == {"g": [None, "a"]}


def test_libraries_load_only_when_needed(save):
    script = """
import sys
from conjugant.tables import open_source
for data in sys.argv[1:]:
    source = open_source(eval(data))
    list(source.batches({name: source.kind(name) for name in source.names}))
    print(sorted({"pandas", "polars", "python_calamine"} & set(sys.modules)))
"""
    file = repr(str(save("x,g\n" + "1,a\n" * 10_000, "large.csv")))
    for cases in (
        {"{'x': [1], 'g': ['a']}": [], file: ["polars"]},
        {"__import__('pandas').DataFrame({'g': ['a'] * 3000})": ["pandas"]},
    ):
        result = subprocess.run(
            [sys.executable, "-c", script, *cases], capture_output=True, text=True, check=True
        )
        assert result.stdout.splitlines() == list(map(str, cases.values()))


@pytest.mark.parametrize("dtype", ["m8[ns]", "m8[D]", "M8[ns]", "M8[D]"])
def test_masked_dates_and_durations_are_in_days(dtype, load):
    days = np.array([2, 3], dtype[:2] + "[D]").astype(dtype)
    assert load({"t": np.ma.array(days, mask=[False, True])}) == {"t": [2, None]}


@pytest.mark.parametrize("repeats", [2, 1000])
def test_true_and_one_among_objects_are_two_labels_at_any_length(load, repeats):
    cells = pd.Series(["a", True, 1, None] * repeats, dtype=object)
    assert load({"g": cells})["g"] == ["a", "True", "1", None] * repeats
