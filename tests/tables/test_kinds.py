"""What a column is taken to hold, and that it is the same wherever the cells are stored."""

import csv
import datetime as dt
import json

import pandas as pd
import polars as pl
import pytest

import conjugant as cj
from conjugant.tables import open_source

THIS_YEAR = dt.date.today().year


@pytest.fixture(params=["csv", "jsonl", "json", "pandas", "polars", "rows"])
def stored(request, tmp_path):
    """Keeps some text as the column x, beside another."""

    def stored(cells):
        rows = [{"x": cell, "row": f"r{at}"} for at, cell in enumerate(cells)]
        path = tmp_path / f"data.{request.param}"
        if request.param == "csv":
            with path.open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        elif request.param.startswith("json"):
            path.write_text(json.dumps(rows) if request.param == "json" else "\n".join(map(json.dumps, rows)))
        return {"pandas": pd.DataFrame, "polars": pl.DataFrame, "rows": list}.get(
            request.param, lambda _: path
        )(rows)

    return stored


def days(*dates):
    return [(dt.date.fromisoformat(date) - dt.date(1970, 1, 1)).days for date in dates]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([str(18 + at % 60) for at in range(300)], [18 + at % 60 for at in range(300)]),
        (["1", "2", "3"], [1, 2, 3]),
        (["23.9%", "5 %", "-0.1%", "0"], [0.239, 0.05, -0.001, 0]),
        (["$9.90", "-$1", "($2.50)", "3"], [9.9, -1, -2.5, 3]),
        (["USD 1,200.50", "USD 3"], [1200.5, 3]),
        (["12.50 EUR", "3 EUR"], [12.5, 3]),
        ([f"{at}.5 kg" for at in range(20)], [at + 0.5 for at in range(20)]),
        (["1", "#DIV/0!", "#VALUE!", "2"], [1, None, None, 2]),
        (["2021-03", "2021-04"], days("2021-03-01", "2021-04-01")),
        (["Mar 2021", "April 2021", "05/2021", "2021M06"], days(*(f"2021-0{month}-01" for month in "3456"))),
        (["2021-Q1", "2021Q3", "Q4 2021"], days("2021-01-01", "2021-07-01", "2021-10-01")),
        (["2010-11", "2011-12"], ["2010-11", "2011-12"]),
        (["02134", "10001"], ["02134", "10001"]),
        (["5 mg", "10 mg"] * 9, ["5 mg", "10 mg"] * 9),
        (
            [f"{at}{seat}" for at in range(10) for seat in "AB"],
            [f"{at}{seat}" for at in range(10) for seat in "AB"],
        ),
        (["0", "1", "2", ">2"] * 5, ["0", "1", "2", ">2"] * 5),
        (["1,3", "2", "1,2,4"], ["1,3", "2", "1,2,4"]),
        (["male", "NA", "N/A", "None", "Na"], ["male", None, None, "None", "Na"]),
        (["ZA", "NA", "GB"], ["ZA", "NA", "GB"]),
        (["TX", "NA", "CA"], ["TX", None, "CA"]),
        (["CA", "NA", "GA", "PA"], ["CA", None, "GA", "PA"]),
        (["AA", "NA", "AB"], ["AA", None, "AB"]),
        (["50-", "55-"], ["50-", "55-"]),
        (["1", "2"] * 50 + ["3+"], ["1", "2"] * 50 + ["3+"]),
        (["OK", "NA", "FAIL"], ["OK", None, "FAIL"]),
        (["2G", "3G", "4G", "5G"], ["2G", "3G", "4G", "5G"]),
        (["Mar-05", "Mar-06", "Mar-28"], ["Mar-05", "Mar-06", "Mar-28"]),
        (["March 17-23", "May 19-23", "Oct. 3/10"], ["March 17-23", "May 19-23", "Oct. 3/10"]),
        (["Mar-17-23", "May 19, 23", "Oct 3-2023"], days("2023-03-17", "2023-05-19", "2023-10-03")),
        (
            ["2021m3", "Monday, January 4, 2021", "01JAN2021:00:00:00"],
            days("2021-03-01", "2021-01-04", "2021-01-01"),
        ),
        (["Rs. 100", "Rs. 250"], [100, 250]),
        (["YES", "NA", "NO"], ["YES", None, "NO"]),
    ],
)
def test_the_same_cells_are_read_alike_wherever_they_are_stored(cells, values, stored, load):
    assert load(stored(cells))["x"] == values


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["-", "1", "2", "3"] * 9, r"'-' in .*missing_text=\{'x': '-'\}"),
        (["<0.5", "<0.5", "<0.5", "0.7", "1.25"], r"'<0.5' in .*missing_text.*types"),
        (["31", "45", "unknown", "22", "unknown", "67", "19"], "'unknown'"),
        ([f"{at}.5 ± 0.2" for at in range(20)], "not a number"),
        (["n.a.", "1", "2"] * 9, "'n.a.'"),
        (["$2", "¥600", "$6"], "'¥600' .*not in \\$.*types"),
        (["5%", "6%", "7"], "'7' .*not in %"),
        ([f"{at}k" for at in range(1, 20)] + ["2M"], "'2M' .*not in k"),
    ],
)
def test_measurements_never_become_a_factor(cells, message, stored, load):
    with pytest.raises(cj.DataError, match=message):
        load(stored(cells))
    assert load(stored(cells), types={"x": "text"})["x"] == cells


@pytest.mark.parametrize(
    "cells",
    [["250", "250.0", "250.00", "V45"], ["1,3", "2", "2,4", "1,10"], ["1.9", "1.10", "1.1"], ["10%", "20%"]],
)
def test_labels_that_look_like_numbers_are_as_written(cells, stored):
    assert set(cj.counts(stored(cells * 2), column="x").counts.index) == set(cells)


def test_a_code_far_down_keeps_the_spelling_of_those_above(save, load, small_blocks):
    cells = ["250", "250.0", "401"] * 4000 + ["V45"]
    assert load(save("\n".join(["x", *cells])), {"x": "text"})["x"] == cells


def test_numbers_stored_as_text_are_announced_and_can_be_categories():
    data = {"cyl": list("468468"), "y": [1.0, 2, 4, 2, 3, 4]}
    assert "stored as text" in str(cj.regress("y ~ cyl", data))
    assert cj.regress("y ~ cyl", cj.read(data, types={"cyl": "text"})).names[1:] == ["cyl[6]", "cyl[8]"]


def test_amounts_are_outcomes_of_a_test():
    data = {"arm": list("aaaabbbb"), "spend": ["$0", "$9.90"] * 2 + ["$9.90"] * 3 + ["$0"]}
    numbers = {**data, "spend": [float(text[1:]) for text in data["spend"]]}
    first, second = (cj.ab(each, arm="arm", outcome="spend").summary() for each in (data, numbers))
    pd.testing.assert_frame_equal(first, second)
    lazy = pytest.importorskip("dask.dataframe").from_pandas(pd.DataFrame(data), npartitions=2)
    pd.testing.assert_frame_equal(cj.ab(lazy, arm="arm", outcome="spend").summary(), second)


def test_percentages_never_mix_with_bare_numbers(save):
    rows = "x,y\n5{0},1\n10{0},3\n20{0},4\n30{0},8\n40{0},9\n"
    signed, bare = save(rows.format("%"), "signed.csv"), save(rows.format(""), "bare.csv")
    for first, second in [(signed, bare), (bare, signed)]:
        fit = cj.regress("y ~ x", first)
        for attempt, data in [
            (fit.predict, second),
            (fit.update, second),
            (fit.merge, cj.regress("y ~ x", second)),
        ]:
            with pytest.raises(cj.InputError, match="types"):
                attempt(data)
        with pytest.raises(cj.DataError, match="types"):
            cj.regress("y ~ x", [first, second])
    fit = cj.regress("y ~ x", signed)
    assert fit.predict({"x": [0.05]})["mean"][0] == pytest.approx(fit.predict(signed)["mean"][0])
    assert cj.regress("y ~ x", bare).update(cj.read(signed, types={"x": "number"})).rows == 10


def test_a_fit_keeps_its_currency(save):
    fit = cj.regress("y ~ x", save("x,y\n1,$2\n2,$5\n3,$6\n4,$9\n5,$9\n"))
    other = save("x,y\n1,¥200\n2,¥500\n3,¥600\n4,¥900\n5,¥800\n", "yen.csv")
    for attempt in (lambda: fit.update(other), lambda: fit.merge(cj.regress("y ~ x", other))):
        with pytest.raises(cj.InputError, match=r"\$.*¥|¥.*\$"):
            attempt()


def test_a_thousand_with_a_point_is_not_taken_for_one(save, load):
    path = save("x\ty\n1\t908\n2\t1.008\n")
    with pytest.raises(cj.DataError, match=r"'1\.008' in line 3.*--decimal"):
        load(path)
    assert load(path, decimal=",")["y"] == [908, 1008]


@pytest.mark.parametrize("unused", ["1 3", "1,3", "2.5", "word"])
def test_an_unused_column_gives_no_decimal_mark(unused, save, load):
    path = save(f"picks\ty\n{unused}\t1.101\n{unused}\t1.138\n")
    assert load(path, {"y": "number"})["y"] == [1.101, 1.138]


def test_an_unused_column_of_decimal_commas_casts_doubt(save, load):
    with pytest.raises(cj.DataError, match="--decimal"):
        load(save("rate\ty\n0,5\t1.101\n12,25\t1.138\n"), {"y": "number"})


@pytest.mark.parametrize(
    "years", [(1945, 1999), (1960, 2010), (THIS_YEAR - 105, THIS_YEAR - 60), (2019, 2024)]
)
@pytest.mark.parametrize("style", ["%d/%m/%y", "%d-%b-%y"])
def test_two_digit_years_lie_in_one_run_and_not_in_the_future(years, style, save, load):
    dates = pd.date_range(str(years[0]), f"{years[1]}-12-31", freq="97D")
    source = open_source(save("\n".join(["x", *dates.strftime(style)])))
    assert load(source)["x"] == (dates - pd.Timestamp("1970")).days.tolist()
    assert f"{years[0]} to {years[1]}" in source.notes[0]


def test_a_run_of_years_is_whole_across_files(save, load):
    early, late = (range(THIS_YEAR - 104, THIS_YEAR - 99), range(THIS_YEAR - 99, THIS_YEAR - 60))
    paths = [
        save("x\n" + "".join(f"31/01/{year % 100:02}\n" for year in run), f"{run[0]}.csv")
        for run in (early, late)
    ]
    assert load(paths)["x"] == days(*(f"{year}-01-31" for year in [*early, *late]))


def test_years_that_may_be_to_come_are_refused_until_the_user_says(save, load):
    years = range(THIS_YEAR - 1, THIS_YEAR + 12)
    path = save("x\n" + "".join(f"31/01/{year % 100:02}\n" for year in years))
    with pytest.raises(cj.DataError, match=r"two centuries.*first_year"):
        load(path)
    assert load(path, first_year=2000)["x"] == days(*(f"{year}-01-31" for year in years))


def test_the_year_first_is_refused_until_the_user_says(save, load):
    dates = pd.date_range("2024-01-01", periods=28)
    path = save("\n".join(["x", *dates.strftime("%y/%m/%d")]))
    with pytest.raises(cj.DataError, match=r"year first.*date_format='%y/%m/%d'"):
        load(path)
    assert load(path, date_format="%y/%m/%d")["x"] == (dates - pd.Timestamp("1970")).days.tolist()


def test_a_format_makes_dates_of_the_columns_that_suit_it(save, load):
    expected = {"day": days("2024-01-31", "2024-02-01"), "n": [1234, 5]}
    numbers = {"day": [20240131, 20240201], "n": [1234, 5]}
    for data in (save("day,n\n20240131,1234\n20240201,5\n"), numbers, pl.LazyFrame(numbers)):
        assert load(data, date_format="%Y%m%d") == load(data, date_format={"day": "%Y%m%d"}) == expected
        assert load(data, types={"day": "date"}) == expected
