"""What lies around a table: settings above it, more header rows, totals at either end, and remarks below."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import conjugant as cj
from conjugant.tables import frames_of, open_source

X = list(range(1, 21))
Y = [100 - 2 * x + x % 3 for x in X]
HEADER = "region,x,y\n"
BODY = "".join(f"r{x},{x},{y}\n" for x, y in zip(X, Y, strict=True))
SUMS = f",{sum(X)},{sum(Y)}\n"
CLEAN = {"x": X, "y": Y}
NUMBERS = {"x": "number", "y": "number"}

AROUND = {
    "a total, then a source": ("", f"Total{SUMS}Source: the census,,\n"),
    "a total, then an average": ("", f"Total{SUMS}Average,10.5,80\n"),
    "an average, then a total": ("", f"Average,10.5,80\nTotal{SUMS}"),
    "a total, then a comment": ("", f"Total{SUMS}# checked\n"),
    "a total after a gap": ("", f"\nTotal{SUMS}"),
    "All": ("", f"All{SUMS}"),
    "a total with no label": ("", SUMS),
    "a total under any name": ("", f"United Kingdom{SUMS}"),
    "All, with a rate that does not add up": ("", f"All,{sum(X)},80\n"),
    "a note after a gap": ("", "\nSource: Office of Statistics\n"),
    "a note with commas": ("", "Source: the census, 2021, table 4, revised\n"),
    "several notes": (
        "",
        "\nNotes\n1) Provisional figures for the last year\n* estimated\nExported,2024-01-31\n",
    ),
    "a total above a row that is neither": ("", f"Total{SUMS}Previous year,150,5000\n"),
    "a closing summary": ("", "Min,1,60\nMax,20,99\n"),
    "an average": ("", f"Average,10.5,{sum(Y) / 20}\n"),
    "a count of rows": ("", "(20 rows)\n"),
    "settings": ("Instrument,Spec 20,SN1\nOperator,A B,\nRun,2024-01-31,10:00\n\n", ""),
    "settings with no gap": ("Instrument,Spec 20,SN1\nOperator,A B\nRun,2024-01-31,10:00\n", ""),
    "more settings than rows": ("".join(f"Gain {at},{at}\n" for at in range(150)) + "\n", ""),
    "many comments": ("".join(f"# remark {at}, at some length to fill the line\n" for at in range(900)), ""),
    "a comment as wide as the table": ("# one, two, three\n", ""),
}


@pytest.fixture(params=["csv", "xlsx"])
def table(request, save):
    def table(text):
        path = save(text)
        if request.param == "xlsx":
            with xlsxwriter.Workbook(path := path.with_suffix(".xlsx"), {"strings_to_numbers": True}) as book:
                sheet = book.add_worksheet()
                for number, line in enumerate(text.splitlines()):
                    sheet.write_row(number, 0, [line] if ": " in line or "# " in line else line.split(","))
        return path

    return table


@pytest.mark.parametrize("case", AROUND)
def test_what_is_around_the_table_is_skipped_with_a_note(case, table, load):
    above, below = AROUND[case]
    source = open_source(table(above + HEADER + BODY + below))
    assert load(source, NUMBERS) == CLEAN
    assert sum(map(len, frames_of(source))) == 20
    assert any("kip" in note for note in source.notes)


@pytest.mark.parametrize("label", ["Total", "All regions", "", "World"])
def test_a_first_row_of_totals(label, table, load):
    assert load(table(HEADER + label + SUMS + BODY), NUMBERS) == CLEAN


@pytest.mark.parametrize("first", [True, False])
def test_totals_of_a_long_file_with_both_signs(first, save, load, small_blocks):
    values = np.random.default_rng(0).normal(size=(5000, 3)).round(3)
    rows = np.vstack([values.sum(axis=0), values] if first else [values, values.sum(axis=0)])
    path = save(pd.DataFrame(rows.round(3), columns=list("abc")).to_csv(index=False))
    assert load(path)["a"] == values[:, 0].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "party,votes\nA,30\nB,20\nC,50\n",
        "party,votes,share\nA,500,50\nB,250,25\nC,150,15\nD,100,10\n",
        "x,y\n1,2\n2,3\n3,5\n",
        "x,z\n10,100\n20,700\n30,800\n",
        "drink,n\nTea,30\nCoffee,20\nBoth,50\n",
        "rating,n\nAverage,41\nGood,30\nPoor,20\n",
        "rating,age\nGood,30\nAverage,41\nPoor,20\nAverage,\n",
        "answer,age\nYes,31\nNo,40\nYes,22\nI do not know,\n",
        "country,city\nAlbania,Tirana\n" + "Brazil,Rio\nBrazil,Recife\nChile,Santiago\n" * 8,
        "who,y\nAnn,3\nBob,4\nMax,9\n",
        "who,y\nAnn,3\nBob,4\nCy,5\nGentoo,\n",
        "remark,y\nIt was all very fine,1\nNote: late,2\nI would come here again,\n",
        "id,answer\n1,No\n2,Yes\n3,Yes\n4,Yes\n5,Yes\n6,Yes\n7,Yes\n8,Yes\n9,Yes\n10,Yes\n",
    ],
)
def test_rows_that_only_resemble_margins_are_data(text, save):
    schema = cj.read(save(text)).schema
    assert (schema.rows, schema.notes) == (text.count("\n") - 1, ())


@pytest.mark.parametrize("rows", [3, 5, 12])
def test_some_columns_of_a_wide_table_add_up_by_chance(rows, save):
    values = np.random.default_rng(0).normal(size=(rows, 3000))
    frame = pd.DataFrame(values).add_prefix("x")
    for data in (frame, save(frame.to_csv(index=False))):
        assert cj.regress("x0 ~ 1", data, prior=cj.priors.NormalGamma(0, 1, 2, 2)).rows == rows


def test_total_may_stand_in_any_column(table, load):
    rows = "".join(f"2024,{line}\n" for line in f"{BODY}Total{SUMS}".splitlines())
    assert load(table(f"year,{HEADER}{rows}"), NUMBERS) == CLEAN


@pytest.mark.parametrize("choice", [None, "skip"])
@pytest.mark.parametrize("grand", ["", f"Grand Total,{2 * sum(X)},{2 * sum(Y)}\n"])
def test_subtotals_are_refused_and_can_be_left_out(grand, choice, table, load):
    path = table(f"{HEADER}{BODY}East Total{SUMS}{BODY}West Total{SUMS}{grand}")
    with pytest.raises(cj.DataError, match="totals of the other rows"):
        load(path, total_row=choice)
    assert load(path, NUMBERS, total_row="keep", where="x < 100") == {"x": X * 2, "y": Y * 2}


def test_a_ragged_last_row_is_no_remark(save, load):
    with pytest.raises(cj.DataError, match="ragged row in line 22"):
        load(save(f"{HEADER}{BODY}Bank of New York, Inc,7,8\n"))


def test_an_unlabelled_row_that_adds_up_in_part_is_refused(table, load):
    path = table(HEADER + BODY + f",{sum(X)},80\n")
    with pytest.raises(cj.DataError, match="may be a row of totals"):
        load(path)
    assert load(path, NUMBERS, total_row="skip") == CLEAN
    assert len(load(path, total_row="keep")["x"]) == 21


FRAMES = {
    "pandas": lambda frame: frame,
    "on an index": lambda frame: frame.set_index("region"),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "rows": lambda frame: frame.to_dict("records"),
}


@pytest.mark.parametrize("form", FRAMES.values(), ids=FRAMES)
@pytest.mark.parametrize(
    "text", [f"{BODY}All{SUMS}", f"Total{SUMS}{BODY}", f"{BODY}Total{SUMS}Mean,10.5,80\n"]
)
def test_a_frame_with_totals_is_refused_until_the_user_says(form, text):
    frame = pd.read_csv(io.StringIO(HEADER + text))
    with pytest.raises(cj.DataError, match=r"totals of the others.*total_row='skip'"):
        cj.regress("y ~ x", form(frame))
    fit = cj.regress("y ~ x", cj.read(form(frame), total_row="skip"))
    assert fit.summary()["mean"]["x"] == pytest.approx(np.polyfit(X, Y, 1)[0])
    assert cj.regress("y ~ x", cj.read(form(frame), total_row="keep")).rows == len(frame)
    assert len(fit.predict(form(frame))) == len(frame)


ANSWERS = "".join(f"{at},2024-01-{at + 1:02},{'Yes' if at % 3 else 'No'}\n" for at in range(30))


@pytest.mark.parametrize(
    "more",
    [
        ",,Response\n",
        "Response ID,Start date,Do you cycle?\n"
        '"{""ImportId"":""id""}","{""ImportId"":""start""}","{""ImportId"":""q1""}"\n',
        "(number),(day),\n",
        "%,-,-\n",
    ],
)
def test_more_header_rows_are_no_respondents(more, save):
    fit = cj.counts(save("id,start,cycles\n" + more + ANSWERS), column="cycles")
    assert fit.counts.to_dict() == {"No": 10, "Yes": 20}
    assert "more header row" in str(fit)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_files_joined_end_to_end(ending, save):
    text = f"id,start,cycles\n{ANSWERS}".replace("\n", ending)
    fit = cj.counts(save(f"{text}\ufeff{text}{text}"), column="cycles")
    assert fit.counts.to_dict() == {"No": 30, "Yes": 60}
    assert "repeat its header" in str(fit)


def test_a_stray_word_in_the_first_row_is_no_header(save, load):
    with pytest.raises(cj.DataError, match="'oops' in line 2"):
        load(save("who,y\nAnn,oops\n" + "".join(f"n{at},{at}\n" for at in range(20))))


def test_two_tables_are_refused_with_the_lines_of_each(table, load):
    path = table(HEADER + BODY + "\nSecond table\nregion,x,z\na,1,5\nb,2,6\nc,3,7\n")
    with pytest.raises(cj.DataError, match=r"two tables.*last_line=21.*header_line=24"):
        load(path)
    assert load(path, NUMBERS, last_line=21) == CLEAN
    assert load(path, header_line=24)["z"] == [5, 6, 7]


def test_the_user_can_say_where_the_table_is(table, load, small_blocks):
    path = table("a,b,c\n" * 300 + HEADER + BODY * 10 + "1,2,3\n" * 300)
    assert load(path, NUMBERS, header_line=301, last_line=321) == CLEAN


def test_a_fit_never_remembers_the_lines(save):
    fit = cj.regress("y ~ x", cj.read(save("a,b,c\n" + HEADER + BODY), header_line=2, last_line=12))
    assert fit.update(save(HEADER + BODY, "next.csv"), again=True).rows == 30
    with pytest.raises(cj.DataError, match="text files and workbooks"):
        cj.regress("y ~ x", cj.read(CLEAN, header_line=2))


@pytest.mark.parametrize(("separator", "name"), [("\t", "r{}"), ("\t", "{}"), (",", "r{}")])
def test_unquoted_row_names(separator, name, save, load):
    rows = "".join(f"{name.format(x)},{x},{y}\n" for x, y in zip(X, Y, strict=True))
    assert load(save(f"x,y\n{rows}".replace(",", separator))) == CLEAN


@pytest.mark.parametrize("rows", [20, 3000])
def test_stray_quotes_between_tabs_lose_no_row(rows, save, load, small_blocks):
    remarks = ["ok"] * rows
    remarks[3], remarks[8], remarks[15], remarks[-2] = '"Best ever', '"So" they say', 'fits my 12"', '"Oh'
    path = save("review\ty\n" + "".join(f"{remark}\t{at}\n" for at, remark in enumerate(remarks)))
    assert load(path) == {"review": remarks, "y": list(range(rows))}
    paired = "review\ty\n" + '"Best ever\t1\nok\t2\nmy 12"\t3\n'
    assert load(save(paired))["y"] == [1, 2, 3]
    with pytest.raises(cj.DataError, match=r"unclosed quote.* line 2"):
        load(save(paired.replace("\t", ",")))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("inside", ["\n", "\r\n", "\r"])
def test_any_line_ends_with_breaks_inside_cells(ending, inside, save, load):
    text = ending.join(["g,y", f'"a{inside}b",1', "c,2", f'"a{inside}b",3', ""])
    columns = load(save(text))
    assert ([cell.split() for cell in columns["g"]], columns["y"]) == (
        [["a", "b"], ["c"], ["a", "b"]],
        [1, 2, 3],
    )


def test_a_return_in_a_cell_that_pandas_left_unquoted(save, load):
    assert load(save("g,y\na\rb,1\nc,2\n")) == {"g": ["a b", "c"], "y": [1, 2]}
