"""Dates in every spelling, and canonical labels."""

import numpy as np
import pytest

from conjugant.errors import DataError
from conjugant.tables import as_dates, number_labels, parse_date, sorted_levels

DAYS = [19754, 19766]  # 1 and 13 February 2024.


@pytest.mark.parametrize(
    "texts",
    [
        ("2024-02-01", "2024-02-13"),
        ("01/02/2024", "13/02/2024"),
        ("2/1/2024", "2/13/2024"),
        ("2/1/24", "2/13/24"),
        ("01.02.2024", "13.02.2024"),
        ("2024/02/01", "2024/2/13"),
        ("1 Feb 2024", "13-FEB-24"),
        ("February 1, 2024", "Feb 13th, 2024"),
        ("2024-02-01T00:00:00Z", "2024-02-13 00:00"),
        ("2024-02-01T05:30:00+05:30", "2024-02-12 19:00:00-0500"),
        ("2/1/2024 12:00 AM", "2/13/2024 0:00"),
    ],
)
def test_spellings_agree_in_files_and_frames(texts, save, load):
    for data in (save("when;x\n" + "".join(f"{text};1\n" for text in texts)), {"when": texts}):
        assert load(data)["when"] == DAYS
        assert load(data, {"when": "text"})["when"] == ["2024-02-01", "2024-02-13"]


def test_an_unsettled_order_names_the_option(save, load):
    path = save("when,x\n01/01/2024,1\n01/02/2024,1\n")
    with pytest.raises(
        DataError, match=r"'01/02/2024' in line 3 .*nothing in the column settles.*--day-first"
    ):
        load(path)
    assert load(path, day_first=True)["when"] == [19723, 19754]
    assert load(path, day_first=False)["when"] == [19723, 19724]


def test_the_order_may_be_settled_late_or_by_another_table(save, load, small_blocks):
    early, late = "01/02/2024", "13/02/2024"
    assert load(save("when,x\n" + f"{early},1\n" * 3000 + f"{late},1\n"))["when"][-2:] == DAYS
    assert load(iter([{"when": [early]}, {"when": [late]}]))["when"] == DAYS
    assert load(iter([{"when": [late]}, {"when": [early]}]))["when"] == DAYS[::-1]


@pytest.mark.parametrize("third", ["02/15/2024", "31/02/2024", "soon"])
def test_a_date_that_does_not_fit_is_refused(third, load):
    with pytest.raises(DataError, match=f"'{third}' in row 3"):
        load({"when": ["13/02/2024", "14/02/2024", third]})


def test_days_and_dates_convert_both_ways():
    assert parse_date("1970-01-02T12:00") == 1.5
    dates = as_dates([parse_date("2024-02-29T13:14:15.161"), np.nan])
    assert list(map(str, dates)) == ["2024-02-29T13:14:15.161000", "NaT"]
    with pytest.raises(DataError, match="not a date"):
        parse_date("01/02/2024")


@pytest.mark.parametrize("repeats", [1, 1000])
@pytest.mark.parametrize(
    ("values", "kind", "labels"),
    [
        ([2.0, -0.0, 0.5, np.nan], "number", ["2", "0", "0.5", None]),
        ([7.0, -3.0], "number", ["7", "-3"]),
        ([1.0, 0.0], "boolean", ["True", "False"]),
        ([1.0, 1.5], "date", ["1970-01-02", "1970-01-02T12:00:00"]),
    ],
)
def test_number_labels(values, kind, labels, repeats):
    found = number_labels(np.array(values * repeats), kind)
    assert [(*found.levels, None)[code] for code in found.codes] == labels * repeats


def test_levels_sort_by_value_only_when_all_are_numbers():
    assert sorted_levels(["10", "9", "-1.5", "1e-07"]) == ["-1.5", "1e-07", "9", "10"]
    assert sorted_levels(["10", "9", "a"]) == ["10", "9", "a"]


@pytest.mark.parametrize("zone", ["+5:30", "+05:30", "+0530"])
def test_a_zone_may_lack_its_leading_zero(zone, load):
    assert load({"at": [f"2 Jan 1970 17:30 {zone}"]}) == {"at": [1.5]}
