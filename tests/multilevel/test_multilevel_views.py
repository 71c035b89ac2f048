"""What is asked of a multilevel fit: its levels, predictions, checks, plots, exports and commands."""

import json

import numpy as np
import pandas as pd
import pytest
from schools import assert_alike, pupils

import conjugant as cj

DATA = pupils()


@pytest.fixture(scope="module")
def fit():
    return cj.regress("y ~ x + s(z) + (x | school) + (1 | school:room) + (1 | rater)", DATA, rng=0)


def test_deviations_are_indexed_by_level_and_can_be_asked_about(fit):
    table = fit.deviations("school")
    assert table.index.names == ["school", "coefficient"]
    assert table.index[:3].tolist() == [(1, "Intercept"), (1, "x"), (2, "Intercept")]
    assert fit.deviations("school:room").index[1] == ("1:2", "Intercept")
    assert fit.estimate("x:school[2]").mean() == pytest.approx(table.loc[(2, "x"), "mean"])
    gap = table.loc[(2, "Intercept"), "mean"] - table.loc[(3, "Intercept"), "mean"]
    assert fit.estimate("school[2] - school[3]").mean() == pytest.approx(gap)
    assert 0 < fit.prob("school:room[1:2] > 0") + fit.prob("rater[r1] > 0") < 2


def test_spreads_can_be_asked_about_in_any_spacing(fit):
    table = fit.population()
    assert fit.estimate("sd(Intercept|school:room)").mean() == pytest.approx(
        table.loc["sd(Intercept | school:room)", "mean"]
    )
    assert (
        fit.prob("corr(x, Intercept | school) > 0")
        == table.loc["corr(Intercept, x | school)", "prob_positive"]
    )
    assert 0 < fit.estimate("sd(x | school)**2 / (sd(x | school)**2 + noise_sd**2)").mean() < 1
    assert list(fit.sample(3, rng=0).columns) == list(table.index)


def test_the_rows_of_a_new_level_share_one_draw_and_keep_their_known_levels(fit):
    rows = pd.DataFrame(
        {"x": 0.0, "z": 0.0, "school": [1, 1, 1, 1, 77], "room": [8, 8, 9, 1, 1], "rater": "r0"}
    )
    assert fit.predict(rows)["note"].tolist() == ["new group"] * 3 + ["", "new group"]
    draws = fit.predictive(iter([rows[:1], rows[1:]]), target="mean").rvs(2000, rng=0)
    assert np.array_equal(draws[:, 0], draws[:, 1])
    variance = np.mean(fit.population_draws["sd(Intercept | school:room)"] ** 2)
    assert np.var(draws[:, 0] - draws[:, 2]) == pytest.approx(2 * variance, rel=0.2)
    means = fit.predict(rows)["mean"]
    assert means[0] - means[4] == pytest.approx(fit.deviations("school")["mean"].iloc[0])


def test_the_population_needs_no_grouping_columns(fit):
    with pytest.raises(cj.InputError, match=r"school.*population=True"):
        fit.predict(DATA[["x", "z"]])
    assert fit.predict(DATA[["x", "z"]], population=True).equals(fit.predict(DATA, population=True))
    with pytest.warns(cj.ConjugantWarning, match="missing input"):
        assert np.isnan(fit.predictive(DATA[:2].assign(rater=[None, "r1"])).rvs(1, rng=0)[0]).tolist() == [
            True,
            False,
        ]


def test_a_level_is_known_however_its_number_is_stored(fit):
    rows = DATA[:3]
    assert fit.predict(rows.astype({"school": float, "room": str})).equals(fit.predict(rows))


def test_dask_fits_and_predicts():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, 3)
    formula = "y ~ x + s(z) + (x | school) + (1 | rater)"
    fit, whole = (cj.regress(formula, data, se="w", rng=0) for data in (frame, DATA))
    assert_alike(fit.population(), whole.population(), 1e-3)
    assert_alike(fit.predict(frame).compute(), whole.predict(DATA), 1e-3)


@pytest.mark.filterwarnings("ignore:The scores of")
def test_compare_ranks_by_leave_one_out(fit):
    fits = {
        "full": fit,
        "flat": cj.regress("y ~ x", DATA),
        "schools": cj.regress("y ~ x + (1 | school)", DATA, rng=0),
    }
    with pytest.raises(cj.UndefinedError, match="pass data"):
        cj.compare(fits)
    comparison = cj.compare(fits, DATA)
    assert comparison["elpd"].sort_values().index.tolist() == ["flat", "schools", "full"]
    assert "nan" not in repr(comparison).lower()
    with pytest.raises(cj.DataError, match="exactly the rows"):
        fit.loo(DATA.assign(y=DATA["y"] + DATA["x"] / 100))


def test_classes_numbered_afresh_are_said_to_be_crossed_and_check_suggests_nesting():
    data = pupils(12).drop(columns=["z", "track", "rater"])
    crossed = cj.regress("y ~ x + (1 | room) + (x | school)", data, rng=0)
    assert "room and school are crossed" in repr(crossed)
    assert "school/room" in " ".join(crossed.check(data).findings)
    nested = cj.regress("y ~ x + (x | school) + (1 | school:room)", data, rng=0)
    assert "school/" not in " ".join(nested.check(data).findings)


def test_new_rows_are_checked_as_held_out(fit):
    check = fit.check(DATA.assign(school=DATA["school"] + 50))
    assert (check.held_out, check.coverage[0.9] > 0.8) == (True, True)


@pytest.mark.filterwarnings("ignore")
def test_arviz_gets_the_chains_the_levels_and_the_likelihood():
    arviz = pytest.importorskip("arviz")
    fit = cj.regress("y ~ x + (x | school)", DATA, rng=0)
    trace = fit.to_arviz(DATA, rng=0)
    means = trace.posterior["deviations_school"].mean(["chain", "draw"]).to_numpy()
    assert means.ravel() == pytest.approx(fit.deviations()["mean"].to_numpy())
    assert trace.posterior["population"].sizes["quantity"] == len(fit.population())
    assert arviz.loo(trace, pointwise=False)["elpd_loo"] == pytest.approx(fit.loo(DATA).elpd, abs=0.7)


def test_plots_show_the_levels_in_order_and_the_smooth_through_its_rows(fit):
    axes = fit.plot("levels")
    order = fit.deviations("school")["mean"].xs("Intercept", level=1).sort_values().index
    assert [tick.get_text() for tick in axes[0].get_yticklabels()] == list(map(str, order))
    ax = fit.plot("smooths", data=DATA)
    (x, y), curve = ax.collections[-1].get_offsets().T, ax.lines[-1].get_xydata().T
    assert np.std(y - np.interp(x, *curve)) < 1.1 * fit.noise_sd.mean() < 0.5 * DATA["y"].std()
    assert len(fit.plot("trace")) == 8


def test_the_commands_fit_a_meta_analysis_and_predict_a_new_study(cli, tmp_path):
    studies = DATA[:9].assign(study=list("abcdefghi"))
    data, model, page, new = (tmp_path / name for name in ("studies.csv", "fit.cj", "page.html", "new.csv"))
    studies.to_csv(data, index=False)
    new.write_text("study\nj\n")
    result = cli(
        "regress",
        data,
        "y ~ (1 | study)",
        "--se",
        "w",
        "--seed",
        "0",
        "-o",
        model,
        "--report",
        page,
        "--json",
        "--deviations",
        "study",
    )
    printed, fit = json.loads(result.stdout), cj.regress("y ~ (1 | study)", studies, se="w", rng=0)
    assert printed["population"][1]["mean"] == pytest.approx(fit.population()["mean"].iloc[1])
    assert len(printed["deviations"]) == 9
    assert "borrows from the others" in page.read_text()
    for options, keywords in (([], {}), (["--population"], {"population": True}), (["--se", "3"], {"se": 3})):
        (row,) = json.loads(cli("predict", model, new, "--json", *options).stdout)["predictions"]
        assert row["upper"] == pytest.approx(fit.predict(new, **keywords)["upper"][0])
    assert printed["new_level"]["upper"] == pytest.approx(fit.predict(new)["upper"][0])
    assert [tick.get_text() for tick in fit.plot().get_yticklabels()][-2:] == ["Overall mean", "A new study"]
