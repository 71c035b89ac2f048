"""A regression on imputations reads its next data as the table with the holes was read."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import conjugant as cj
from conjugant.completion import whole_table

RNG = np.random.default_rng(0)
X, G = RNG.normal(60, 8, 90).round(1), RNG.integers(1, 4, 90)
Y = (X / 2 + 3 * (G == 2) + RNG.normal(size=90)).round(2)


def holed(cells, first, hole=""):
    return [hole if row % 9 == first else cell for row, cell in enumerate(cells)]


def written(path, separator=",", **columns):
    table = {"y": holed(Y, 0), "x": holed(X, 1), "g": holed(np.array(["", "a", "b", "c"])[G], 2)} | columns
    pd.DataFrame(table).to_csv(path, index=False, sep=separator)
    return path


def commas(values):
    return [f"{value:.3f}".replace(".", ",") for value in values]


SPELLINGS = {
    "unit": ({"x": holed([f"{x} kg" for x in X], 1)}, {}, "y ~ x + g"),
    "percent": ({"x": holed([f"{2 * x}%" for x in X], 1)}, {}, "y ~ x + g"),
    "prices": ({"g": holed([f"${g}9.90" for g in G], 2)}, {}, "y ~ x + C(g)"),
    "codes": ({"g": holed(G, 2)}, {"types": {"g": "text"}}, "y ~ x + g"),
    "sentinel": ({"x": holed(X, 1, -999)}, {"missing_text": -999}, "y ~ x + g"),
    "lookalikes": ({"g": holed(np.array(["", "a", "b", "A"])[G], 2)}, {"lookalikes": "merge"}, "y ~ x + g"),
    "dates": (
        {"d": [f"0{g}/0{row % 7 + 1}/2020" for row, g in enumerate(G)]},
        {"day_first": True},
        "y ~ x + d",
    ),
}


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("name", SPELLINGS)
def test_the_fit_reads_the_original_file(tmp_path, name):
    columns, options, formula = SPELLINGS[name]
    path = written(tmp_path / "holes.csv", **columns)
    completed, plain = (
        cj.impute(cj.read(path, **options), 3, rng=0),
        cj.regress(formula, cj.read(path, **options)),
    )
    completed.save(tmp_path / "long.csv")
    for number, copies in enumerate(
        [completed, completed.unchecked(), completed.to_frame(), tmp_path / "long.csv"]
    ):
        cj.regress(formula, copies).save(tmp_path / f"{number}.cj")
        fit = cj.load(tmp_path / f"{number}.cj")
        assert (fit.names, fit.rows) == (plain.names, 90)
        assert_allclose(fit.predict(path)["mean"], plain.predict(path)["mean"], atol=1)
        assert fit.update(path, again=True).rows == 90 + plain.rows


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_where_holds_for_updates(tmp_path):
    path = written(tmp_path / "holes.csv")
    fit = cj.regress("y ~ x", cj.impute(cj.read(path, where="g == 'a'"), 3, rng=0))
    assert fit.update(path, again=True).rows - fit.rows == len(pd.read_csv(path).dropna().query("g == 'a'"))


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_units_are_not_mixed(tmp_path):
    kilograms, pounds = (
        written(tmp_path / f"{unit}.csv", x=holed([f"{x} {unit}" for x in X], 1)) for unit in ("kg", "lb")
    )
    completed = cj.impute(kilograms, 3, rng=0)
    with pytest.raises(cj.MergeError, match="lb"):
        cj.regress("y ~ x", completed).update(cj.impute(pounds, 3, rng=0))
    in_grams = cj.Imputations(frame.assign(x=frame.x * 1000) for frame in completed)
    with pytest.raises(cj.DataError, match="had no unit"):
        cj.regress("y ~ x", in_grams).predict(kilograms)


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_a_sentinel_in_a_passed_column_stays_missing(tmp_path):
    data = cj.read(written(tmp_path / "holes.csv", z=holed(X[::-1], 3, -999)), missing_text=-999)
    completed = cj.impute(data, 3, columns=["y", "x"], rng=0)
    assert cj.regress("y ~ x + z", completed.unchecked()).rows == 80


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_the_original_rows_count_once(tmp_path):
    completed = cj.impute(path := written(tmp_path / "holes.csv"), 3, rng=0)
    completed.save(tmp_path / "long.csv")
    fits = [cj.regress("y ~ x", copies) for copies in (completed, tmp_path / "long.csv")]
    for fit in fits:
        for same in (path, cj.impute(path, 3, rng=1)):
            with pytest.raises(cj.MergeError, match="already in this fit"):
                fit.update(same)
    first, rest = (cj.Imputations(frame[rows] for frame in completed) for rows in (slice(40), slice(40, 90)))
    assert cj.regress("y ~ x", first).update(rest).rows == 90
    path.write_text(path.read_text() + "31.5,60.2,a\n")
    assert [fit.update(path).rows for fit in fits] == [91, 91]
    with pytest.raises(cj.MergeError):
        fits[0].update(cj.impute(path, 3, rng=1))


def test_the_command_writes_one_decimal_mark(tmp_path, cli):
    near = X / 10 + 0.001
    path = written(
        tmp_path / "holes.csv",
        ";",
        y=holed([text[:-1] for text in commas(Y)], 0),
        x=commas(near),
        z=commas(near[::-1]),
    )
    cli("impute", path, "--columns", "y,x", "-m", 1, "-o", tmp_path / "out.csv")
    assert_allclose(pd.read_csv(tmp_path / "out.csv")[["x", "z"]].T, [near, near[::-1]])
    path = written(tmp_path / "whole.csv", ";", y=holed([text[:-1] for text in commas(Y)], 0), x=G * 7)
    cli("impute", path, "-m", 1, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["x"].tolist() == list(G * 7)


@pytest.mark.parametrize("piped", [False, True])
def test_the_printed_fit_skips_empty_rows(tmp_path, cli, piped):
    rows = [f"{x},{y}" for x, y in zip(X, holed(Y, 0), strict=True)]
    (path := tmp_path / "holes.csv").write_text("\n".join(["x,y", *rows[:40], ",", ",", *rows[40:], ""]))

    options = ("--prior", "shrinkage", "-m", 2, "-o", "out.csv")
    printed = cli("impute", "-" if piped else path, *options, stdin=path.read_text())
    assert "90 used" in printed.stdout


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize(
    "extra", [{"day": pd.date_range("2024-01-01", periods=90).date}, {"place": RNG.permutation(90) + 1}]
)
def test_empty_rows_at_the_foot_change_no_fill(extra, tmp_path):
    clean, padded = tmp_path / "clean.csv", tmp_path / "padded.csv"
    written(clean, **extra)
    padded.write_text(clean.read_text() + ",,,\n" * 3)
    expected, found = (cj.impute(path, 2, rng=0)[0] for path in (clean, padded))
    pd.testing.assert_frame_equal(found[["y", "x", "g"]], expected[["y", "x", "g"]])


def test_empty_rows_cost_no_further_read(tmp_path, monkeypatch):
    path = written(tmp_path / "padded.csv", name=[f"row {row}" for row in range(90)])
    path.write_text(path.read_text() + ",,,\n" * 2)
    reads, whole = [], whole_table._whole
    monkeypatch.setattr(whole_table, "_whole", lambda source: reads.append(source) or whole(source))
    with pytest.warns(cj.ConjugantWarning, match="Skipped 2 rows"):
        assert len(cj.impute(path, 2, columns=["y", "x"], rng=0)[0]) == 90
    assert len(reads) == 1
