"""The route that large files take gives what the ordinary reader gives, errors included."""

import warnings

import numpy as np
import pytest

import conjugant as cj
from conjugant.tables.formats import decoding, delimited
from conjugant.tables.formats.delimited import condensing

CELLS = ["yes", "no", "", " yes", "12345678", "123456789", "a rather long answer", "né", "1.0", "1", "NA"]
QUOTED = ['"yes"', '"a, b"', '"say ""no"""', '""']


def outcome(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cj.ConjugantWarning)
        try:
            fit = cj.counts(path, **options)
        except cj.DataError as error:
            return str(error)
    return fit.counts.to_dict(), fit.provenance


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("cells", [CELLS, CELLS + QUOTED])
@pytest.mark.parametrize(
    "oddity",
    [
        [],
        [",,"],
        [""],
        ["1,yes"],
        ["1,yes,no,no", "2,no"],
        ["1,yes", "no"],
        ['1,"two\nlines",no'],
        ["1,no," + "x" * 300],
    ],
)
def test_condensed_blocks_count_the_same(tmp_path, monkeypatch, ending, cells, oddity):
    rng = np.random.default_rng(0)
    rows = [f"{at},{first},{second}" for at, (first, second) in enumerate(rng.choice(cells, (1500, 2)))]
    rows[900:900] = oddity
    path = tmp_path / "rows.csv"
    path.write_bytes(ending.join(["id,first,second", *rows]).encode())
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 2**13)
    choices = [{"column": "first"}, {"column": "second", "by": "first"}]
    expected = [outcome(path, **options) for options in choices]

    answers = []

    def watched(*arguments):
        answers.append(condensing.condense(*arguments))
        return answers[-1]

    monkeypatch.setattr(condensing, "MANY_ROWS", 0)
    monkeypatch.setattr(delimited, "condense", watched)
    assert [outcome(path, **options) for options in choices] == expected
    assert any(answer is not None for answer in answers)


@pytest.mark.parametrize("distinct", [3, 9000, 20_000])
def test_one_column_with_blanks_and_any_number_of_answers(tmp_path, monkeypatch, distinct):
    (tmp_path / "rows.csv").write_text(
        "answer\n" + "".join(f"c{at}\n\nc{at}\n" for at in range(distinct)) + "c0\n"
    )
    monkeypatch.setattr(condensing, "MANY_ROWS", 0)
    counts, provenance = outcome(tmp_path / "rows.csv")
    assert counts == {f"c{at}": 2 + (at == 0) for at in range(distinct)}
    assert provenance.dropped == distinct
