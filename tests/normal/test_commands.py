import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import conjugant as cj


@pytest.fixture
def data(cli, simulate):
    table = simulate(60, 3, 0.15, seed=3).round(2)
    table.insert(0, "id", [f"{row:03}" for row in range(60)])
    table["note"] = ["=1+1", *["ok"] * 59]
    table.to_csv("rows.csv", index=False)
    table.iloc[:25].to_csv("first.csv", index=False)
    table.iloc[25:].to_csv("second.csv", index=False)
    return table


def means(result):
    return [row["mean"] for row in result["summary"]]


def test_mvnormal_answers_as_python_does(cli, data):
    fit = cj.mvnormal(data, columns=["c", "a"], rng=1)
    questions = ["--prob", "new(c) > new(a)", "--estimate", "corr(a, c)"]
    found = cli.json("mvnormal", "rows.csv", "--columns", "c,a", "--seed", 1, *questions)
    assert (found["rows"], found["prior"], found["sampler"]["converged"]) == (60, "Reference()", True)
    assert_allclose(means(found), fit.summary()["mean"])
    assert_allclose(found["correlation"], fit.correlation())
    assert found["prob"][0]["probability"] == pytest.approx(fit.prob("c > a", target="observation", rng=1))
    assert {"rhat", "ess", "mcse"} <= set(found["summary"][0])


def test_distances_are_written_beside_the_rows(cli, data):
    assert cli("mvnormal", "rows.csv", "--seed", 1, "--distances", "odd.csv").exit_code == 0
    written, expected = pd.read_csv("odd.csv", dtype={"id": str}), cj.mvnormal(data, rng=1).mahalanobis(data)
    pd.testing.assert_frame_equal(written[["id", *expected.columns]], data[["id"]].join(expected))


def test_a_file_with_only_a_header_gives_the_prior(cli):
    found = cli.json("mvnormal", "-", "--prior", "NormalInverseWishart(3, 1, 5, 1)", stdin="a,b\n")
    assert (found["rows"], means(found)) == (0, [3, 3])


def test_a_prior_comes_by_name_or_from_a_file(cli, data):
    Path("prior.toml").write_text(
        'prior = "SemiconjugateNormal"\nmean = {a = 0, b = 1, c = 2}\nmean_cov = 4\n'
        "df = 5\ncov_mean = [1, 4, 9]\n"
    )
    assert "cov_mean=[1, 4, 9]" in cli("mvnormal", "rows.csv", "--prior", "prior.toml").stdout
    assert cli.json("mvnormal", "rows.csv", "--prior", "KnownMean(1, 5, cov_mode=2)")["summary"][0]["sd"] == 0


def test_show_update_merge_and_predict_serve_this_family(cli, data):
    whole = cli.json("mvnormal", "rows.csv", "--seed", 1, "-o", "whole.cj")
    assert cli.json("show", "whole.cj") == whole
    for name in ("first", "second"):
        cli("mvnormal", f"{name}.csv", "-o", f"{name}.cj")
    assert_allclose(means(cli.json("merge", "first.cj", "second.cj", "--seed", 1)), means(whole))
    assert_allclose(means(cli.json("update", "first.cj", "second.csv", "--seed", 1)), means(whole))
    assert "already in this fit" in cli.error("update", "first.cj", "second.csv")
    found = pd.read_csv(io.StringIO(cli("predict", "whole.cj", "rows.csv").stdout))
    expected = cj.load("whole.cj").predict(data).reset_index()
    pd.testing.assert_frame_equal(found, expected.assign(row=expected["row"] + 1), check_dtype=False)


def test_impute_writes_a_file_that_regress_pools(cli, data):
    result = cli("impute", "rows.csv", "-m", 4, "-o", "out.csv", "--seed", 1, "--bounds", "a=0:")
    assert "id (an identifier)" in result.stderr
    written = pd.read_csv("out.csv", dtype={"id": str})
    assert list(written.columns) == [".imp", ".id", *data.columns]
    assert_allclose(written[:60][["a", "b", "c"]], data[["a", "b", "c"]], rtol=1e-15)
    for _, frame in written.set_index(written[".id"] - 1)[60:].groupby(".imp"):
        assert frame["id"].tolist() == data["id"].tolist()
        assert_allclose(frame[["a", "b", "c"]].mask(data.isna()), data[["a", "b", "c"]], rtol=1e-15)
        assert (frame["a"][data["a"].isna()] > 0).all()
    assert written["note"][0] == "'=1+1"
    pooled = cli.json("regress", "out.csv", "c ~ a + b", "-o", "pooled.cj")
    assert (pooled["rows"], pooled["imputations"]) == (60, 4)
    assert all(0 < row["fmi"] < 1 for row in pooled["summary"])
    assert len(cli("predict", "pooled.cj", "first.csv").stdout.splitlines()) == 26
    for command in ("mvnormal", "impute"):
        assert "imputations of the same rows" in cli.error(command, "out.csv")


def test_impute_fills_new_rows_from_a_saved_fit_and_standard_input(cli, data):
    cli("mvnormal", "rows.csv", "-o", "fit.cj")
    filled = pd.read_csv(
        io.StringIO(cli("impute", "-", "--model", "fit.cj", "-m", 1, stdin="a,b,c\n1,,2\n,,\n").stdout)
    )
    assert filled.shape == (2, 3)
    assert filled.notna().all(axis=None)
    labelled = cli("impute", "-", "--model", "fit.cj", "-m", 1, stdin="who,a,b,c\nx,,,\n,,,\ny,1,2,3\n")
    assert pd.read_csv(io.StringIO(labelled.stdout))["who"].tolist() == ["x", "y"]
    assert "Skipped 1 row" in labelled.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mvnormal", "rows.csv", "--columns", "a,bb"], "Did you mean 'b'"),
        (["mvnormal", "rows.csv", "--chains", 0], "chains"),
        (["impute", "rows.csv", "-o", "rows.csv"], "not be overwritten"),
        (["impute", "rows.csv", "--bounds", "a=low"], "COLUMN=LOW:HIGH"),
        (["impute", "rows.csv", "--bounds", "z=0:1"], "no modelled column 'z'"),
        (["impute", "rows.csv", "--json"], "-o OUT"),
        (["impute", "rows.csv", "--model", "fit.cj", "--draws", 100], "do not apply"),
    ],
)
def test_a_mistake_gives_one_plain_message(cli, data, arguments, words):
    assert words in cli.error(*arguments)


@pytest.mark.parametrize("kind", ["pairs", "imputed"])
def test_plots_that_show_rows_are_written(cli, data, kind):
    assert cli("mvnormal", "rows.csv", "--plot", "plot.svg", "--plot-kind", kind).exit_code == 0
    assert Path("plot.svg").stat().st_size > 10_000


def test_the_drawn_ellipse_holds_its_share_of_new_rows(simulate):
    from matplotlib.path import Path as Outline

    fit = cj.mvnormal(simulate(25, 2).rename(columns={"a": "$a$"}))
    ax = fit.plot("pairs", ax=plt.subplots()[1], level=0.9)
    inside = Outline(ax.patches[0].get_xy()).contains_points(fit.sample(20_000, rng=0, target="observation"))
    assert inside.mean() == pytest.approx(0.9, abs=0.01)
    assert ax.get_xlabel() == r"\$a\$"
    inside = Outline(fit.plot("means").patches[0].get_xy()).contains_points(
        fit.sample(20_000, rng=0).iloc[:, :2]
    )
    assert np.mean(inside) == pytest.approx(0.95, abs=0.01)
    for kind, words in (("trace", "closed form"), ("imputed", "needs data=")):
        with pytest.raises(cj.InputError, match=words):
            fit.plot(kind)
