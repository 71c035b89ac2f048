"""What one table settles holds for those that leave it open: later files, a fit's next data, partitions."""

import json

import pandas as pd
import polars as pl
import pytest

import conjugant as cj
from conjugant.tables import Schema, open_source, read


@pytest.fixture
def after(load):
    """Reads `data` by the schema, as a model file keeps it, and the labels that `first` left."""

    def after(first, data, wanted):
        columns = load(first := open_source(first), wanted)
        labels = columns if wanted["x"] == "text" else {}
        schema = Schema.from_record(json.loads(json.dumps(first.decided.to_record())))
        return load(open_source(data, schema=schema, labels=labels), wanted)["x"]

    return after


@pytest.mark.parametrize(
    ("first", "options", "second", "kind", "expected"),
    [
        ("x\ty\n1,5\t1\n", {}, "x\ty\n1.234\t1\n", "number", [1234]),
        ("x;y\n1,234;1\n", {"decimal": ","}, "x;y\n1,250;1\n", "number", [1.25]),
        ("x;y\n1,5;1\n", {}, "x;y\n1.5;1\n1.234;1\n", "number", [1.5, 1.234]),
        ("x,y\n13/01/1970,1\n", {}, "x,y\n01/02/1970,1\n", "date", [31]),
        ("x,y\n13/01/1970,1\n", {}, "x,y\n01/02/1970,1\n01/13/1970,1\n", "date", [1, 12]),
        ("x,y\n1,1\n", {"missing_text": -999}, "x,y\n-999,1\n2,1\n", "number", [None, 2]),
        ("x:y\n1:1\n", {"separator": ":"}, "x:y\n2:1\n", "number", [2]),
        ("x:y\n1:1\n", {"separator": ":"}, "x,y\n2,10:30\n", "number", [2]),
        ("x\na\n", {"encoding": "cp1251"}, "x\nЖук\n".encode("cp1251"), "text", ["Жук"]),
        ("x\na\n", {"encoding": "cp1251"}, "x\nЖук\n", "text", ["Жук"]),
        ("x\ntrue\nfalse\n", {}, "x\n1\n0\n", "text", ["True", "False"]),
        ("x\n1\n0\n", {}, "x\nTRUE\n", "text", ["1"]),
        ("x\n1.9\n1.10\n", {}, "x\n1.10\n1.11\n", "text", ["1.10", "1.11"]),
        ("x\n9.90\n9.95\n", {}, "x\n9.90\n12.5\n", "text", ["9.9", "12.5"]),
    ],
)
def test_the_next_file_is_read_as_the_first_unless_it_shows_otherwise(
    first, options, second, kind, expected, save, after
):
    assert after(read(save(first, "first.csv"), **options), save(second), {"x": kind}) == expected


def test_a_file_of_commas_does_not_settle_one_of_semicolons(save, load, after):
    paths = [save("x,y\n1.5,1\n", "first.csv"), save("x;y\n1.234;1\n")]
    for attempt in (lambda: after(*paths, {"x": "number"}), lambda: load(paths)):
        with pytest.raises(cj.DataError, match="nothing in the column settles it"):
            attempt()


def test_versions_keep_their_zeros_and_prices_do_not(save, load):
    assert load(save("x\n1.9\n1.10\n"), {"x": "text"})["x"] == ["1.9", "1.10"]
    assert load(save("x\n9.90\n9.95\n10\n"), {"x": "text"})["x"] == ["9.9", "9.95", "10"]


def test_booleans_and_digits_share_their_levels(load):
    assert load([{"x": [True, False]}, {"x": [0, 1]}], {"x": "text"})["x"] == [
        "True",
        "False",
        "False",
        "True",
    ]
    for repeats in (1, 1000):
        mixed = load({"x": [1, True, False, 0] * repeats}, {"x": "text"})["x"]
        assert mixed == ["True", "True", "False", "False"] * repeats


def test_a_series_is_a_row_when_its_labels_are_asked_for():
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4, 6, 7], "g": list("ababab"), "y": [2.0, 5, 5, 9, 12, 17]})
    frame.index = list("uvwxyz")
    for formula, data in [("y ~ x + g", frame), ("y ~ x", frame[["x", "y"]])]:
        fit = cj.regress(formula, data)
        pd.testing.assert_frame_equal(fit.predict(data.loc["w"]), fit.predict(data.loc[["w"]]))
        assert fit.update(data.iloc[0]).rows == 7
    assert len(fit.predict(frame["x"])) == 6


def partitions(*columns):
    dd = pytest.importorskip("dask.dataframe")
    frames = [pd.DataFrame({"x": cells, "y": [1.0, 3, 4]}) for cells in columns]
    return dd.from_map(lambda at: frames[at], range(len(frames)), meta=frames[0][:0]), pd.concat(frames)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ C(x)"])
@pytest.mark.parametrize(
    "columns",
    [
        (["1.234", "2.345", "1.234"], ["0,5", "0,5", "1.234"]),
        (["01/02/2024", "02/02/2024", "01/02/2024"], ["13/02/2024", "01/02/2024", "13/02/2024"]),
    ],
)
def test_partitions_share_their_conventions(formula, columns):
    lazy, whole = partitions(*columns)
    expected = cj.regress(formula, whole)
    pd.testing.assert_frame_equal(cj.regress(formula, lazy).summary(), expected.summary())
    if formula == "y ~ x":
        pd.testing.assert_frame_equal(expected.predict(lazy).compute(), expected.predict(whole))


def test_partitions_that_disagree_or_settle_nothing_are_refused():
    with pytest.raises(cj.DataError, match="'x' spells its dates one way"):
        cj.regress("y ~ x", partitions(["13/02/2024"] * 3, ["02/13/2024"] * 3)[0])
    with pytest.raises(cj.DataError, match=r"partition [01].*nothing in the column settles"):
        cj.regress("y ~ x", partitions(["01/02/2024"] * 3, ["03/02/2024"] * 3)[0])


def test_data_from_read_keep_nothing_from_one_use_to_the_next(save):
    first = cj.regress("y ~ x", read(save("x,y\n1,1\n2,3\n3,4\n4,4\n", "first.csv"), missing_text=7))
    data = read(path := save("x,y\n7,9\n5,6\n6,8\n9,9\n"))
    with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row"):
        assert first.update(data).rows == 7
    assert cj.regress("y ~ x", data).rows == 4
    path.write_text("y,x\n2,1\n4,2\n6.1,3\n8,4\n")
    pd.testing.assert_frame_equal(cj.regress("y ~ x", data).summary(), cj.regress("y ~ x", path).summary())


def test_a_dask_frame_from_read_is_predicted_lazily_with_its_options():
    lazy, whole = partitions([1, 2, -9], [4, 3, 7])
    fit = cj.regress("y ~ x", whole)
    with pytest.warns(cj.ConjugantWarning, match="missing input"):
        assert fit.predict(read(lazy, missing_text="-9")).compute()["mean"].isna().sum() == 1


def test_each_table_in_a_list_has_its_own_options(save, load):
    german, british = (
        save("x;y\n1,250;7\n2,500;8\n", "a.csv"),
        save("Title:here\nx:y\n1,250:7\n3:9\n", "b.csv"),
    )
    options = [{"decimal": ","}, {"decimal": ".", "separator": ":", "header_line": 2}]
    for wrap in (list, iter):
        data = [read(german, **options[0]), read(british, **options[1]), {"x": [4], "y": [1]}]
        assert load(wrap(data))["x"] == [1.25, 2.5, 1250, 3, 4]
    data = [read(german, missing_text=7, **options[0]), read(british, missing_text=7, **options[1])]
    assert load(data)["y"] == [None, 8, None, 9]
    with pytest.raises(cj.DataError, match="same missing_text"):
        load([data[0], german])


def test_a_fit_on_stored_prices_knows_them_with_their_currency(save):
    fit = cj.regress("y ~ C(price)", {"price": [9.9, 9.9, 12.5, 12.5], "y": [1, 2, 5, 6]})
    assert fit.predict(save("price\n$9.90\n$12.50\n"))["mean"].tolist() == pytest.approx([1.5, 5.5])


def test_a_list_from_read_is_fitted_updated_and_left_out(save):
    rows = pd.DataFrame({"x": [1.5, 2, 3, 4, 6, 7, 8, 9.5], "y": [2.0, 5, 5, 9, 12, 17, 15, 21]})
    german = read(save(rows[:4].to_csv(sep=";", decimal=",", index=False)), decimal=",", where="x > 1")
    data = [german, read(pl.from_pandas(rows[4:]).lazy(), where="x > 1")]
    fit, expected = cj.regress("y ~ x", data), cj.regress("y ~ x", rows)
    pd.testing.assert_frame_equal(fit.summary(), expected.summary())
    assert fit.schema.options.where == "x > 1"
    pd.testing.assert_frame_equal(fit.loo(data), expected.loo(rows))
    assert fit.update(data, again=True).rows == cj.mvnormal(data).rows + 8 == 16


def test_a_small_percentage_keeps_its_digits(load):
    assert load({"p": ["0.00001234%", "5%", "0.0000004%"]}) == {"p": [1.234e-7, 0.05, 4e-9]}


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        (["1,5", "9.999", "2,5"], "9.999"),
        (["1.5", "9,999", "2.5"], "9,999"),
        (["150%", "99%", "250%"], "99%"),
        (["$1.5", "-$1", "$2.5"], "-$1"),
    ],
)
def test_a_cell_spelled_as_the_missing_text_is_missing(cells, code, save, load):
    path = save("x;y\n" + "".join(f"1;{cell}\n" for cell in cells))
    assert load(path, missing_text=code)["y"] == [1.5, None, 2.5]
    assert load({"y": cells}, missing_text=code)["y"] == [1.5, None, 2.5]


@pytest.mark.parametrize(("other", "kept"), [("${}", "€{}"), ("{}%", "{}")])
def test_rows_that_are_left_out_do_not_choose_the_unit(other, kept, save, load):
    rows = [f"a,{other.format(cell)}" for cell in (1, 2, 3)] + [f"b,{kept.format(cell)}" for cell in (4, 5.5)]
    assert load(save("\n".join(["g,y", *rows])), where="g == 'b'")["y"] == [4, 5.5]


def test_lists_read_as_fractions_beside_points_give_a_warning(save):
    path = save('boxes,y\n1,0.5\n"4,6",1.5\n"2,3",2.25\n3,4.5\n1,0.7\n"4,6",1.25\n2,3.5\n')
    with pytest.warns(cj.ConjugantWarning, match="ticked boxes, give --types 'boxes=text'"):
        cj.regress("y ~ boxes", path)
    assert "boxes[4,6]" in cj.regress("y ~ boxes", read(path, types={"boxes": "text"})).names
    assert cj.counts(path, "boxes").counts["4,6"] == 2


def test_small_files_with_a_spelled_missing_text_keep_their_own_marks(save, load):
    paths = [save('v,g\n"1,5",a\n"2,5",b\n', "a.csv"), save("v,g\n1.234,a\n2.500,b\n", "b.csv")]
    assert load(paths, missing_text="9,999")["v"] == [1.5, 2.5, 1.234, 2.5]


def test_rows_in_another_currency_that_where_leaves_out_give_no_mark(save, load):
    path = save('v,country\n"1,50 €",DE\n"2,75 €",DE\n$1.250,US\n$2.500,US\n')
    assert load(path, {"v": "number"}, where="country == 'US'") == {"v": [1.25, 2.5]}


@pytest.mark.parametrize("month_first", [1, 2, 3])
def test_files_that_disagree_do_not_settle_the_order_of_another(save, load, month_first):
    days = [["01/02/2024"], ["13/01/2024", "14/01/2024"], [f"04/{20 + at}/2024" for at in range(month_first)]]
    paths = [save("\n".join(["day", *cells, ""]), f"{at}.csv") for at, cells in enumerate(days)]
    with pytest.raises(cj.DataError, match=r"line 2 of .*0\.csv, which could have the month first or"):
        load(paths)


def test_two_orders_in_one_column_are_refused_though_they_tie(save, load):
    with pytest.raises(cj.DataError, match="does not fit a column read with"):
        load(save("day\n13/02/2024\n02/14/2024\n"))


@pytest.mark.parametrize(("first", "later"), [("$5\n$10", "€5\n€10"), ("0.05\n0.1", "5%\n10%")])
def test_amounts_that_are_labels_keep_one_unit(save, first, later):
    fit = cj.counts(save(f"offer\n{first}\n{first}\n", "a.csv"), "offer")
    with pytest.raises(cj.DataError, match=r"is in [€%] in"):
        fit.update(save(f"offer\n{later}\n{later}\n", "b.csv"))
