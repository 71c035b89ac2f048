"""A typed table reads back equal, however it is written, cut, or joined by other columns."""

import csv
import datetime as dt
import gzip
import io
import json
from itertools import pairwise

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import conjugant as cj
from conjugant.tables import open_source, write_table
from conjugant.tables.formats import decoding

quick = settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))

# Each kind's first two cells settle what its spelling leaves open.
FIRST = {
    "number": [0.5, 12345.25],
    "whole": [3, 4],
    "date": [dt.date(1999, 12, 31), dt.date(2001, 1, 30)],
    "boolean": [True, False],
    "text": ["Köln", "b"],
}
CELLS = {
    "number": st.integers(-(10**8), 10**8).map(lambda whole: whole / 1000),
    "whole": st.integers(-999, 999),
    "date": st.dates(dt.date(1950, 1, 1), dt.date(2020, 1, 1)),
    "boolean": st.booleans(),
    "text": st.sampled_from(["b", "c d", "e,f", 'g"h', "i;j", "k\nl", "=m", "- n", "None", "x^2"]),
}


@st.composite
def tables(draw):
    rows = draw(st.integers(0, 25))
    kinds = draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))
    columns = {
        f"{kind} {at}": FIRST[kind] + draw(st.lists(st.none() | CELLS[kind], min_size=rows, max_size=rows))
        for at, kind in enumerate(kinds)
    }
    return {"name": [f"row {at}" for at in range(rows + 2)], **columns}


dialects = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "marks": st.sampled_from([".", ",", ".,", ",."]),
        "dates": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]),
        "missing": st.sampled_from(["", "NA", "#N/A", "null"]),
        "ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        "title": st.sampled_from(["", "A title\n\n"]),
        "packed": st.booleans(),
    }
)


def as_text(table, dialect):
    def spelled(cell):
        if isinstance(cell, float):
            mark, grouping = dialect["marks"][0], dialect["marks"][1:]
            return f"{cell:_}".replace(".", mark).replace("_", grouping)
        return (
            dialect["missing"]
            if cell is None
            else cell.strftime(dialect["dates"])
            if isinstance(cell, dt.date)
            else cell
        )

    lines = [dialect["title"].replace("\n", dialect["ending"])]
    for row in [list(table), *zip(*table.values(), strict=True)]:
        csv.writer(
            line := io.StringIO(), delimiter=dialect["separator"], quoting=dialect["quoting"]
        ).writerow(map(spelled, row))
        lines.append(line.getvalue()[:-2] + dialect["ending"])
    content = "".join(lines).encode(dialect["encoding"])
    return gzip.compress(content) if dialect["packed"] else content


def values(table):
    def value(cell):
        return (cell - dt.date(1970, 1, 1)).days if isinstance(cell, dt.date) else cell

    return {name: list(map(value, cells)) for name, cells in table.items()}


@quick
@given(tables(), dialects, st.integers(64, 2000))
def test_any_dialect_in_any_blocks_reads_back(save, load, monkeypatch, table, dialect, block):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    assert load(save(as_text(table, dialect))) == values(table)


@quick
@given(tables(), st.sampled_from([".csv", ".tsv", ".parquet", ".feather", ".xlsx", ".json", ".jsonl"]))
def test_any_format_reads_back(tmp_path, load, table, suffix):
    write_table([pd.DataFrame(table, dtype=object)], path := tmp_path / f"table{suffix}")
    assert load(path) == values(table)


@quick
@given(tables(), dialects, st.sets(st.integers(1, 26), max_size=3), st.booleans())
def test_cutting_into_files_changes_nothing(save, load, table, dialect, cuts, backwards):
    # Backwards, the cells that settle the spelling come last.
    table = {name: cells[::-1] for name, cells in table.items()} if backwards else table
    ends = [0, *sorted(cut for cut in cuts if cut < len(table["name"])), len(table["name"])]
    parts = [{name: cells[start:stop] for name, cells in table.items()} for start, stop in pairwise(ends)]
    paths = [save(as_text(part, dialect), f"{at}.csv") for at, part in enumerate(parts)]
    assert load(paths) == values(table)


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@quick
@given(
    st.lists(st.sampled_from(["1.234", "1,234", "908", "2.5", "2,5", "12.345"]), min_size=2, max_size=4),
    st.lists(st.sampled_from(["1,3", "0,5", "0.5", "word", "1.234,5", "13/01/2024"]), min_size=2, max_size=2),
    st.sampled_from(",;\t"),
)
def test_an_unused_column_changes_no_value_that_is_read(save, load, cells, unused, separator):
    readings = set()
    for other in unused:
        csv.writer(text := io.StringIO(), delimiter=separator).writerows(
            [("other", "y"), *((other, cell) for cell in cells)]
        )
        try:
            readings.add(json.dumps(load(save(text.getvalue()), {"y": "number"}, separator=separator)))
        except cj.DataError as refusal:
            assert "--decimal" in str(refusal)  # noqa: PT017
    assert len(readings) <= 1


# Each is a column whose first 120 rows spell their cells in one way, and the rest in another.
SPELLINGS = [["7"], ["0"], ["2,75", "1,008"], ["1.008"], ["$5"], ["5%"], ["007"], ["V45"]]
SPELLINGS += [["2024-01-02"], ["01/02/2024"], ["13/02/21"], ["02/13/2024"]]


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("as_labels", [False, True])
@pytest.mark.parametrize("early", SPELLINGS)
def test_the_schema_does_not_depend_on_the_batch_that_first_needs_it(
    save, load, monkeypatch, early, as_labels
):
    def outcome(path, block):
        monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
        source = open_source(cj.read(path, separator=";"))
        try:
            return load(source, {"a": "text" if as_labels else source.kind("a")}), source.decided
        except cj.DataError as refusal:
            return str(refusal)

    for late in SPELLINGS:
        path = save("a;b\n" + "".join(f"{cell};x\n" for cell in (early * 120)[:120] + late * 30))
        assert outcome(path, 128) == outcome(path, 2**22)


def test_codes_beside_a_late_word_keep_their_commas(save, load, small_blocks):
    path = save("a;b\n" + "2,75;x\n" * 200 + "V45;x\n")
    assert set(load(path, {"a": "text"})["a"]) == {"2,75", "V45"}


def test_where_leaves_out_the_bare_rows_above_percentages(save, load):
    path = save("share,source\n" + "0.5,old\n" * 150 + "5%,new\n10%,new\n")
    assert load(path, {"share": "number"}, where="source == 'new'") == {"share": [0.05, 0.1]}
