"""Each option that a refusal advises, taken word for word from its message, makes the table readable."""

import ast
import datetime as dt
import re
from pathlib import Path

import pytest

import conjugant as cj

ROWS = "".join(f"{at},{2 * at + at % 3}\n" for at in range(1, 21))
SOON = dt.date.today().year % 100 + 3

REFUSED = {
    "a stray mark": "x,y\n" + ROWS + "***,5\n",
    "a limit of detection": "x,y\n" + ROWS.replace(",", ".5,") + "<0.5,5\n",
    "a decimal mark": "x;y\n" + "".join(f"1,{at}00;{at % 4}\n" for at in range(1, 9)),
    "the year first": "x,y\n" + "".join(f"24/01/{at + 12},{at % 4}\n" for at in range(1, 9)),
    "a century": "x,y\n" + "".join(f"31/01/{SOON + at},{at % 4}\n" for at in range(1, 9)),
    "lookalikes": "x,y\n" + "a,1\nA,2\nb,3\n" * 3,
    "a row that may be totals": "x,y\n" + "a,1\nb,3\n" * 3 + "Total,5\n",
    "two tables": "x,y\n" + ROWS + "\nx,y\n" + ROWS,
    "a ragged end": "x,y\n" + ROWS + "1,2,3\n",
    "another separator": "x:y\n" + ROWS.replace(",", ":"),
    "late bytes that are not UTF-8": ("x,y\n" + "é,1\nb,2\n" * 9000).encode() + b"\xe9,3\n",
    "Mac Roman": ("x,y\n" + "Hélène,1\nb,2\n" * 3).encode("mac_roman"),
}
# An option that takes any value can only be shown by an example.
EXAMPLES = {"separator": ":"}


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("case", REFUSED)
def test_following_the_advice_works(case, cli, small_blocks):
    content = REFUSED[case]
    Path("a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(cj.DataError) as refusal:
        cj.regress("y ~ x", "a.csv")
    advice = re.findall(
        r"(--[a-z-]+) ('[^']*'|\d+), or cj\.read\(\.\.\., (\w+)=(.*?)\)(?=[.;]|$)", str(refusal.value)
    )
    if case == "a ragged end":
        advice = advice[1:]  # Its first is for a file whose separator is another.
    assert advice
    for flag, typed, keyword, value in advice:
        given = EXAMPLES.get(keyword, ast.literal_eval(value))
        fit = cj.regress("y ~ x", cj.read("a.csv", **{keyword: given}))
        printed = cli.json("regress", "a.csv", "y ~ x", flag, EXAMPLES.get(keyword, ast.literal_eval(typed)))
        assert printed["rows"] == fit.rows > 5
