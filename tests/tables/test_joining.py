"""A run of small tables that is read as one gives what its tables give one by one."""

from unittest import mock

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import conjugant as cj
from conjugant.tables import open_source, scanning
from conjugant.tables.reader import Reader

quick = settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))

CELLS = {
    "number": ["1.5", "-2", "3e2", "", "NA", "0.25"],
    "odd number": ["1.5", "2", '"1,234"', '"2,5"', "-", "5%", "inf", "1.234", "007", " 4 ", "x"],
    "code": ["1", "2", "01", "1.0", "True", "10"],
    "text": ["a", "b", "A", "a ", '"c,d"', 'e"', "", "Total", "Köln"],
    "date": ["2024-01-02", "2024-13-01", "01/02/2024", "13/02/2024", "", "2024-01-02T10:00"],
    "boolean": ["yes", "no", "TRUE", "0", ""],
}


@st.composite
def files(draw):
    kinds = draw(st.lists(st.sampled_from(list(CELLS)), min_size=2, max_size=3))
    pools = [draw(st.lists(st.sampled_from(CELLS[kind]), min_size=1, max_size=4)) for kind in kinds]
    row = st.tuples(*map(st.sampled_from, pools)).map(",".join)
    header = ",".join(f"column {at}" for at in range(len(kinds)))
    feet = st.sampled_from(["", "", "", "\n", "\nSource: a survey of our own\n", ",\n"])
    count = draw(st.integers(2, 4))
    return ["\n".join([header, *draw(st.lists(row, max_size=5)), draw(feet)]) for _ in range(count)]


def outcome(load, data, as_text):
    try:
        opened = open_source(data)
        return str(load(opened, dict.fromkeys(opened.names, "text") if as_text else None)), sorted(
            opened.notes
        )
    except cj.DataError as error:
        return str(error)


def one_by_one():
    return mock.patch.object(scanning, "runs_of_like", lambda tables, *_: ([table] for table in tables))


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning", "ignore::pandas.errors.ParserWarning")
@quick
@given(files(), st.booleans(), st.booleans())
def test_values_notes_and_refusals_are_those_of_the_tables_one_by_one(save, load, texts, as_frames, as_text):
    data = [save(text, f"{at}.csv") for at, text in enumerate(texts)]
    if as_frames:
        data = [pd.read_csv(path, on_bad_lines="skip", quoting=3, index_col=False) for path in data]
    together = outcome(load, data, as_text)
    with one_by_one():
        assert together == outcome(load, data, as_text)


def test_plain_files_are_converted_once(save, load):
    paths = [save(f"x,g\n{at}.5,a\n2,b\n", f"{at}.csv") for at in range(9)]
    with mock.patch.object(Reader, "_converted", autospec=True, side_effect=Reader._converted) as converted:
        assert load(paths)["x"][::2] == [at + 0.5 for at in range(9)]
    assert [call.args[1] for call in converted.call_args_list] == ["x", "g"]


def test_a_frame_with_totals_is_named_among_many():
    frames = [pd.DataFrame({"x": [1.25 + at, 2.5, 4.75], "y": [3.5, 1.25, 7.5 + at]}) for at in range(6)]
    frames[3].loc[3] = frames[3].sum()
    with pytest.raises(cj.DataError, match="last rows of table 4"):
        cj.regress("y ~ x", frames)


def test_files_under_other_headers_keep_their_own_separators(save, load):
    paths = [save("x,y\n1.5,2\n", "a.csv"), save("x;y\n2,5;3\n", "b.csv"), save("x,y\n3.5,4\n", "c.csv")]
    assert load(paths) == {"x": [1.5, 2.5, 3.5], "y": [2, 3, 4]}
