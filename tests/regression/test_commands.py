import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

FORMULA = "body_mass_g ~ flipper_length_mm + species"


@pytest.fixture
def table(penguins):
    return pd.read_csv(penguins).dropna(subset="body_mass_g")


@pytest.fixture
def halves(cli, table):
    for name, half in (("first", table[:200]), ("second", table[200:])):
        half.to_csv(f"{name}.csv", index=False)
        assert cli("regress", f"{name}.csv", FORMULA, "-o", f"{name}.cj").exit_code == 0


def assert_summary(result, fit, level=0.95):
    found = pd.DataFrame(result["summary"]).set_index("name")
    assert (result["rows"], result["prior"], list(found.index)) == (fit.rows, repr(fit.prior), fit.names)
    np.testing.assert_allclose(found, fit.summary(level), rtol=1e-9)


def test_the_main_job_in_a_real_process(penguins, table, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "conjugant",
        "regress",
        penguins,
        FORMULA,
        "-o",
        tmp_path / "p.cj",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == f"{cj.load(tmp_path / 'p.cj')}\n"
    assert "342 used, 2 dropped" in result.stdout
    assert "Warning: Dropped 2 rows" in result.stderr
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"numba", "python_calamine", "matplotlib", "sklearn", "scipy.stats"}


def test_json_with_questions(cli, penguins, table):
    fit, statement = cj.regress(FORMULA, table), "species[Gentoo] > 200"
    result = cli.json(
        "regress",
        "-",
        FORMULA,
        "--level",
        0.8,
        "--prob",
        statement,
        "--estimate",
        "noise_sd",
        stdin=penguins.read_bytes(),
    )
    assert_summary(result, fit, 0.8)
    answer, chance = result["prob"][0], fit.prob(statement)
    assert answer.pop("expression") == statement
    assert answer == pytest.approx({"probability": chance, "complement": 1 - chance, "mcse": 0})
    assert result["estimates"][0]["mean"] == pytest.approx(fit.noise_sd.mean())


def test_json_has_null_for_what_is_not_identified(cli, table):
    table.assign(copy=table["year"]).to_csv("copy.csv")
    assert cli.json("regress", "copy.csv", "body_mass_g ~ year + copy")["summary"][1]["mean"] is None


@pytest.mark.parametrize(
    ("text", "prior"),
    [
        (
            'prior = "NormalGamma"\nmean = 0\ncov = [100, 1]\nshape = 2\nrate = 3e5',
            cj.priors.NormalGamma(0, [100, 1], 2, 3e5),
        ),
        (
            '\ufeffprior = "gaussian"\r\ncov = 4\r\nnoise_sd = 9\r\n[mean]\r\nyear = 1\r\nIntercept = 2',
            cj.priors.Gaussian({"year": 1, "Intercept": 2}, 4, 9),
        ),
        (
            'prior = "Gaussian.isotropic"\nweight_precision = 2\nnoise_precision = 0.01',
            cj.priors.Gaussian.isotropic(2, 0.01),
        ),
    ],
)
def test_a_prior_from_a_file(cli, penguins, table, tmp_path, text, prior):
    (tmp_path / "prior.toml").write_bytes(text.encode())
    result = cli.json("regress", penguins, "body_mass_g ~ year", "--prior", "prior.toml")
    assert_summary(result, cj.regress("body_mass_g ~ year", table, prior=prior))


def test_predict_takes_the_new_rows_weights(cli, table):
    table.to_csv("rows.csv")
    fit = cj.regress(FORMULA, table, weights="year")
    fit.save("fit.cj")
    expected = fit.predict(table, weights=table["year"])["sd"]
    np.testing.assert_allclose(fit.predict(iter([table]), weights="year")["sd"], expected)
    found = cli.json("predict", "fit.cj", "rows.csv", "--weights", "year")["predictions"]
    np.testing.assert_allclose([row["sd"] for row in found], expected)


def test_a_prior_by_name_and_weights(cli, penguins, table):
    result = cli.json(
        "regress", penguins, FORMULA, "--prior", "NormalGamma(0, 100, shape=2, rate=3)", "--weights", "year"
    )
    assert_summary(
        result, cj.regress(FORMULA, table, prior=cj.priors.NormalGamma(0, 100, 2, 3), weights="year")
    )


@pytest.mark.usefixtures("halves")
def test_update_merge_and_show_give_the_batch_fit(cli, table):
    fit = cj.regress(FORMULA, table)
    assert_summary(cli.json("merge", "first.cj", "second.cj", "-o", "both.cj"), fit)
    assert_summary(cli.json("update", "first.cj", "second.csv"), fit)
    for model in ("first.cj", "both.cj"):
        assert_summary(cli.json("show", model), fit)
    assert cli.json("update", "first.cj", "second.csv", "--again")["rows"] == 342 + 142


@pytest.mark.usefixtures("halves")
def test_predict_keeps_the_rows_and_their_columns(cli, tmp_path):
    (tmp_path / "new.csv").write_text(
        "id,species,flipper_length_mm,note\n007,Adelie,190,a\n008,Emperor,200,b\n009,Gentoo,,c\n"
    )
    result = cli("predict", "first.cj", "new.csv", "--level", 0.9)
    found = pd.read_csv(io.StringIO(result.stdout), dtype={"id": str})
    expected = cj.load("first.cj").predict({"species": ["Adelie"], "flipper_length_mm": [190]}, level=0.9)
    assert found["id"].tolist() == ["007", "008", "009"]
    assert found["note_input"].tolist() == ["a", "b", "c"]
    assert found["note"].tolist()[1:] == ["unseen level", "missing input"]
    assert found["upper"][0] == pytest.approx(expected["upper"][0])
    assert "No prediction" in result.stderr
    assert cli("predict", "first.cj", "new.csv", "--level", 0.9, "-o", "out.csv").stdout == ""
    assert (tmp_path / "out.csv").read_text() == result.stdout
    assert [row["mean"] for row in cli.json("predict", "first.cj", "new.csv")["predictions"]] == [
        pytest.approx(expected["mean"][0]),
        None,
        None,
    ]


@pytest.mark.usefixtures("halves")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["update", "first.cj", "first.csv"], "--again"),
        (["update", "first.cj", "second.csv", "second.csv"], "--again"),
        (["update", "first.cj", "second.csv", "--prob", "nonesuch > 0"], "nonesuch"),
        (["update", "first.cj", "second.csv", "--plot", "plot.bmp"], "png"),
        (["update", "first.cj", "second.csv", "--level", "95"], "0.95"),
        (["update", "first.cj", "absent.csv"], "absent.csv"),
        (["merge", "first.cj", "first.cj", "-o", "first.cj"], "--again"),
        (["merge", "first.cj"], "two or more"),
        (["show", "first.csv"], "not a Conjugant model"),
        (["predict", "first.cj", "second.csv", "-o", "second.csv"], "overwritten"),
        (["regress", "first.csv", FORMULA, "-o", "second.csv"], "overwritten"),
        (["regress", "first.csv", "mass ~ year", "-o", "first.cj"], "no column 'mass'"),
        (["regress", FORMULA, "first.csv"], "before the formula"),
        (["regress", "first.csv", FORMULA, "--prior", "Gaussian"], "mean, cov, noise_sd"),
        (["regress", "first.csv", FORMULA, "--prior", "absent.toml"], "absent.toml"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(cli, tmp_path, arguments, message):
    before = {path: path.read_bytes() for path in tmp_path.glob("[!.]*")}
    lines = cli.error(*arguments).splitlines()
    assert len(lines) == 1
    assert message in lines[0]
    assert {path: path.read_bytes() for path in tmp_path.glob("[!.]*")} == before


@pytest.mark.usefixtures("halves")
def test_updates_at_the_same_time_all_count(table):
    for number in range(3):
        table[200 + 40 * number :][:40].to_csv(f"part{number}.csv", index=False)
    commands = [
        [sys.executable, "-m", "conjugant", "update", "first.cj", f"part{number}.csv"] for number in range(3)
    ]
    assert [
        each.wait() for each in [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]
    ] == [0] * 3
    assert cj.load("first.cj").rows == 320


@pytest.mark.parametrize("kind", ["coefficients", "curve"])
def test_plots(cli, penguins, tmp_path, kind):
    assert cli("regress", penguins, FORMULA, "--plot", "plot.svg", "--plot-kind", kind).exit_code == 0
    assert "Gentoo" in (tmp_path / "plot.svg").read_text()


def test_users_text_stays_text(cli, table):
    table = table.assign(species=table["species"].replace({"Gentoo": "<b>$x_$[red]\x1b[2J"}))
    table.to_csv("odd.csv")
    printed = cli("regress", "odd.csv", FORMULA, "--plot", "plot.png").stdout
    assert r"species[<b>$x_$[red]\x1b[2J]" in printed
    assert "<b>" not in cj.regress(FORMULA, table)._repr_html_()


def test_a_long_read_shows_its_progress_on_a_terminal(monkeypatch, penguins):
    from conjugant.cli import reading
    from conjugant.tables.formats import decoding

    # Small files are read all at once, with no progress to show.
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 4096)

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    for quiet_seconds, shown in ((60, False), (0, True)):
        monkeypatch.setattr(reading, "_QUIET_SECONDS", quiet_seconds)
        with reading.Reading().open([str(penguins)] * 2) as source:
            assert sum(batch.rows for batch in source.batches({"year": "number"})) == 688
        assert ("Reading" in sys.stderr.getvalue()) == shown


def test_weights_in_predictions(cli, table):
    table.assign(w=0.01).to_csv("weighed.csv", index=False)
    table.to_csv("bare.csv", index=False)
    assert cli("regress", "weighed.csv", FORMULA, "--weights", "w", "-o", "fit.cj").exit_code == 0
    usual, given, bare = (
        pd.read_csv(io.StringIO(cli("predict", "fit.cj", *arguments).stdout))
        for arguments in (["weighed.csv"], ["bare.csv", "--weights", "0.01"], ["bare.csv"])
    )
    expected = cj.regress(FORMULA, table).predict(table)["sd"]
    np.testing.assert_allclose([usual["sd"], given["sd"]], [expected, expected])
    assert set(bare["note"]) == {"no weight"}


def test_an_update_past_a_splines_range_needs_insisting_on(cli, table):
    small = table["flipper_length_mm"] < 200
    table[small].to_csv("small.csv", index=False)
    table[~small].to_csv("large.csv", index=False)
    cli("regress", "small.csv", "body_mass_g ~ spline(flipper_length_mm, 3)", "-o", "fit.cj")
    assert "--extrapolate" in cli("update", "fit.cj", "large.csv").stderr
    assert cj.load("fit.cj").rows == small.sum()
    assert cli("update", "fit.cj", "large.csv", "--extrapolate").exit_code == 0
    assert cj.load("fit.cj").rows == len(table)


def test_means_contrasts_and_slopes_are_commands(cli, table):
    table = table.dropna().assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(table.year - 2007, "D"))
    table.to_csv("rows.csv", index=False)
    formula = "log(body_mass_g) ~ flipper_length_mm * species + day"
    assert cli("regress", "rows.csv", formula, "-o", "fit.cj").exit_code == 0
    fit = cj.regress(formula, table)
    for arguments, expected in [
        (["means", "fit.cj", "species", "rows.csv", "--by", "sex"], fit.means("species", table, by="sex")),
        (
            ["contrasts", "fit.cj", "species", "--pairs", "--ratio", "--at", "flipper_length_mm=190, 200"],
            fit.contrasts("species", pairs=True, ratio=True, at={"flipper_length_mm": [190, 200]}),
        ),
        (
            ["means", "fit.cj", "day", "--at", "2024-01-01,2024-01-03", "--scale", "link"],
            fit.means("day", at=list(pd.to_datetime(["2024-01-01", "2024-01-03"])), scale="link"),
        ),
        (["slopes", "fit.cj", "day", "rows.csv", "--level", "0.5"], fit.slopes("day", table, level=0.5)),
    ]:
        result = cli(*arguments, "--json", "--table", "answer.csv")
        assert result.exit_code == 0, result.stderr
        for found in (pd.DataFrame(json.loads(result.stdout)["summary"]), pd.read_csv("answer.csv")):
            np.testing.assert_allclose(found[list(expected)], expected, rtol=1e-7)
    assert "Pass the data" in cli("means", "fit.cj", "species").stderr
    assert "not be overwritten" in cli("means", "fit.cj", "species", "rows.csv", "--table", "rows.csv").stderr
    predicted = pd.read_csv(io.StringIO(cli("predict", "fit.cj", "rows.csv", "--scale", "response").stdout))
    np.testing.assert_allclose(predicted["median"], np.exp(fit.predict(table)["mean"]))
