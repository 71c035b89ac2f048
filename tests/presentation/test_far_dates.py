"""Databases write 9999-12-31 for "never", and 0001-01-01 for "unknown"."""

import io

import numpy as np
import pytest
from matplotlib.dates import num2date

import conjugant as cj

USUAL = [f"2020-01-{day:02}" for day in range(1, 21)]


def rows_on(days):
    return {"day": np.array(days, "datetime64[D]"), "y": np.random.default_rng(0).normal(size=len(days))}


@pytest.mark.parametrize(
    "days",
    [
        [*USUAL, "9999-12-31"],
        [*USUAL, "0001-01-01"],
        [f"9999-12-{day}" for day in range(20, 32)],
        [f"0001-{month:02}-01" for month in range(1, 13)],
    ],
)
def test_a_curve_reaches_the_ends_of_the_calendar(days):
    ax = cj.regress("y ~ day", rows := rows_on(days)).plot("curve", data=rows)
    ax.figure.savefig(io.BytesIO(), format="png", dpi=20)
    lower, upper = (num2date(end).date().isoformat() for end in ax.get_xlim())
    assert lower <= min(days) <= max(days) <= upper


def test_a_report_has_both_ends(tmp_path):
    rows = rows_on([*USUAL, "0001-01-01", "9999-12-31"])
    cj.regress("y ~ day", rows).report(tmp_path / "page.html", rows)
    assert "y along day" in (tmp_path / "page.html").read_text()
