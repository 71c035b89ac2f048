"""A closing row of totals is not data, and a level called Total is."""

import pandas as pd
import pytest

from conjugant.errors import DataError
from conjugant.tables import frames_of, open_source, write_table

ROWS = "who,x,y\na,1.5,10\nb,2,30\nc,4,20\n"


@pytest.fixture(params=["csv", "xlsx"])
def table(request, save):
    def table(text):
        path = save(text)
        if request.param == "xlsx":
            write_table([pd.read_csv(path)], path := path.with_suffix(".xlsx"))
        return path

    return table


@pytest.mark.parametrize(
    "last", ["Total,7.5,60", "GRAND TOTAL:,,60", '"Total (n=3)",2.5,60', "Total,,", "\n,,\nSumme,7.5,60\n,,"]
)
def test_a_row_that_adds_up_is_skipped_with_a_note(last, table, load):
    source = open_source(table(f"{ROWS}{last}\n"))
    assert load(source) == {"who": ["a", "b", "c"], "x": [1.5, 2, 4], "y": [10, 30, 20]}
    assert sum(map(len, frames_of(source))) == 3
    assert sum("row of totals" in note for note in source.notes) == 1


def test_totals_under_numbers_with_decimal_commas_in_many_blocks(save, load, small_blocks):
    # A block holds 47 of these rows or fewer, so the totals fall at every place in one.
    for count in range(60, 108):
        text = "id;x\n" + "".join(f"{row};1.000,5\n" for row in range(count))
        total = f"{1000.5 * count:_.1f}".replace(".", ",").replace("_", ".")
        columns = load(save(f"{text}Total;{total}\n;\n;\n"))
        assert columns == {"id": list(range(count)), "x": [1000.5] * count}


def test_a_row_that_may_be_either_is_refused_until_the_user_says(table, load):
    path = table(f"{ROWS}Total,2.5,20\n")
    with pytest.raises(DataError, match=r"last row .* 'Total'.*--total-row 'skip'.*total_row="):
        load(path)
    assert load(path, total_row="skip")["y"] == [10, 30, 20]
    assert load(path, total_row="keep")["y"] == [10, 30, 20, 20]


@pytest.mark.parametrize(
    "text",
    [
        "brand,y\nTotal,3\nShell,4\nShell,6\nTotal,5\n",
        "brand,country,y\nBP,UK,3\nEni,Italy,4\nTotal,France,5\n",
        'y,remark\n1,a\n5,"b\nTotal"\n',
    ],
)
def test_a_level_called_total_is_data(text, table, load):
    source = open_source(table(text))
    assert (load(source)["y"][-1], source.notes) == (5, [])


@pytest.mark.parametrize("end", ["", "Grand total,10\n"])
def test_subtotals_are_refused(end, table, load):
    with pytest.raises(DataError, match="several rows like"):
        load(table(f"who,y\na,1\nb,2\nTotal,3\na,3\nb,4\nTotal,7\n{end}"))
