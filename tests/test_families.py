"""Every class of fit under the shared contract, and what is promised of each whatever its prior."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from interface import FitContract, spelled
from matplotlib.text import Text

import conjugant as cj
from conjugant.families import FAMILIES

# Markup to a browser, mathematics to Matplotlib (which cannot parse it), and a colour to a terminal.
HOSTILE = "<i>$a_$\x1b[31m"


def rows(x="x", first="a"):
    rng = np.random.default_rng(0)
    values, noise = rng.normal(size=(2, 90))
    group = np.tile([0, 1, 2], 30)
    return pd.DataFrame(
        {
            x: values,
            "y": values + group + noise,
            "group": np.array([first, "b", "c"])[group],
            "answer": np.where(values + noise > 0, first, "no"),
        }
    )


class FamilyContract(FitContract):
    kind = None
    # Kinds of plot that this fit to this table has nothing to show in.
    plots_refused = ()

    def table(self, **names):
        return rows(**names)

    def test_it_is_of_its_kind_and_has_the_shared_properties(self, fitted):
        assert type(fitted) is self.kind
        assert fitted.rows == 90
        assert isinstance(fitted.prior, cj.priors.Prior)
        assert fitted.posterior is not None
        if isinstance(fitted, cj.CountsFit):
            assert fitted.log_evidence < 0
        else:
            with pytest.raises(cj.UndefinedError, match="evidence"):
                _ = fitted.log_evidence

    def test_an_estimate_has_scipys_methods(self, fitted):
        estimate = fitted.estimate(spelled(fitted.summary().index[0]), rng=0)
        lower, upper = estimate.interval(0.8)
        assert estimate.ppf([0.1, 0.9]) == pytest.approx([lower, upper])
        assert (estimate.cdf(lower), estimate.sf(upper)) == pytest.approx((0.1, 0.1), abs=1e-3)
        assert estimate.rvs(7, rng=0).tolist() == estimate.rvs(7, rng=0).tolist()

    def test_a_simulated_probability_has_its_error_and_follows_rng(self, fitted):
        name, row = next(fitted.summary().iterrows())
        statement = f"exp({spelled(name)}) > exp({row['mean']})"
        chance = fitted.prob(statement, rng=0)
        assert isinstance(chance, float)
        assert 0 < chance.mcse < 0.05
        assert chance == fitted.prob(statement, rng=np.random.default_rng(0))

    @pytest.mark.parametrize(
        "form", ["polars", "lazy", "arrow", "dict", "iterator", "dask", "glob", "parquet", "jsonl", "csv.gz"]
    )
    def test_every_kind_of_data_gives_the_same_fit(self, form, data, fitted, tmp_path):
        self.assert_same(self.fit(converted(data, form, tmp_path)), fitted)

    @pytest.mark.parametrize("level", [0, 1, 95, -0.5, np.nan, "0.9", None, [0.9]])
    def test_a_bad_level_is_refused(self, fitted, level, tmp_path):
        for call in (
            fitted.summary,
            fitted.plot,
            lambda level: fitted.report(tmp_path / "a.html", level=level),
        ):
            with pytest.raises(cj.InputError, match="level"):
                call(level=level)
        assert not plt.get_fignums()

    def test_bad_numbers_of_draws_and_seeds_are_refused(self, fitted):
        for n in (-1, 2.5, "9", None, True, 10**13):
            with pytest.raises(cj.InputError, match="draws"):
                fitted.sample(n)
            with pytest.raises(cj.InputError, match="draws"):
                fitted.to_arviz(draws=0 if n is None else n)
        for rng in (-1, 0.5, "seed"):
            with pytest.raises(cj.InputError, match="rng"):
                fitted.sample(5, rng)
        assert fitted.sample(0).shape == (0, fitted.sample(1).shape[1])

    @pytest.mark.parametrize("method", ["estimate", "prob", "update", "merge", "save", "report", "plot"])
    def test_an_argument_of_the_wrong_type_is_refused(self, fitted, method):
        for wrong in (3.5, object(), [1, 2], *[None] * (method != "plot")):
            with pytest.raises(cj.ConjugantError):
                getattr(fitted, method)(wrong)

    def test_a_result_can_be_changed_without_changing_the_fit(self, fitted):
        before, table = fitted.summary().copy(deep=True), fitted.summary()
        table.iloc[:, 0] = 0.0
        table.index.names = ["changed"] * table.index.nlevels
        table.columns.name = "changed"
        pd.testing.assert_frame_equal(fitted.summary(), before)

    def test_it_draws_on_given_axes(self, fitted):
        own = fitted.plot()
        given = np.reshape(plt.subplots(np.size(own), squeeze=False)[1], np.shape(own))[()]
        figures = plt.get_fignums()
        assert set(np.ravel(fitted.plot(ax=given))) <= set(np.ravel(given))
        assert plt.get_fignums() == figures
        with pytest.raises(cj.InputError, match="ax"):
            fitted.plot(ax="left")

    def test_users_text_stays_text(self, tmp_path):
        fit = self.fit(data := self.table(x=HOSTILE, first=HOSTILE))
        fit.report(tmp_path / "page.html")
        assert "<i>$a_$\\x1b[31m" in repr(fit)
        for page in (fit._repr_html_(), (tmp_path / "page.html").read_text("utf-8")):
            assert ("&lt;i&gt;" in page, "<i>" in page, "\x1b" in page) == (True, False, False)
        for kind in set(fit._plots()) - set(self.plots_refused):
            figure = np.ravel(fit.plot_with(kind, {"data": data}))[0].figure
            figure.draw_without_rendering()
            assert not any("\x1b" in text.get_text() for text in figure.findobj(Text)), kind


def converted(data, form, folder):
    """A pandas frame as another kind of data."""
    columns, halves = data.to_dict("list"), [data.iloc[:35], data.iloc[35:]]
    match form:
        case "polars" | "lazy":
            return pl.DataFrame(columns) if form == "polars" else pl.LazyFrame(columns)
        case "arrow":
            return pytest.importorskip("pyarrow").table(columns)
        case "dict":
            return columns
        case "iterator":
            return iter(halves)
        case "dask":
            return pytest.importorskip("dask.dataframe").from_pandas(data.reset_index(drop=True), 2)
        case "glob":
            for number, half in enumerate(halves):
                half.to_csv(folder / f"{number}.tsv", sep="\t", index=False)
            return folder / "*.tsv"
        case "parquet":
            pl.DataFrame(columns).write_parquet(folder / "rows.parquet")
        case "jsonl":
            pl.DataFrame(columns).write_ndjson(folder / "rows.jsonl")
        case _:
            data.to_csv(folder / f"rows.{form}", index=False)
    return folder / f"rows.{form}"


class TestRegression(FamilyContract):
    kind, plots_refused = cj.RegressionFit, ("learning",)

    def fit(self, data):
        return cj.regress("y ~ . - answer", data)


class TestArrays(FamilyContract):
    """It takes a matrix, which may be a frame of any library, and never a file."""

    kind, plots_refused = cj.ArrayFit, ("learning", "curve")
    test_a_file_is_counted_once = None

    def table(self, **names):
        return rows(**names).iloc[:, :2].assign(z=np.arange(90.0) % 7)

    def fit(self, data):
        return cj.regress_arrays(data.drop(columns="y"), data["y"])

    def update(self, fit, data):
        return fit.update(data.drop(columns="y"), data["y"])

    @pytest.mark.parametrize("form", ["polars", "arrow"])
    def test_every_kind_of_data_gives_the_same_fit(self, form, data, fitted):
        self.assert_same(cj.regress_arrays(converted(data[["x", "z"]], form, None), data["y"]), fitted)


class TestGroups(FamilyContract):
    kind = cj.GroupedFit

    def fit(self, data):
        return cj.regress("y ~ . - answer", data, by="group")


class TestHierarchy(FamilyContract):
    kind, tolerance = cj.HierarchicalFit, 0.25

    def fit(self, data):
        return cj.regress("y ~ . - answer", data, by="group", pool=True, rng=0)


class TestLogistic(FamilyContract):
    """It has no sufficient statistic, so it refuses more rows."""

    kind, tolerance = cj.RegressionFit, 0.25
    test_update_and_merge_equal_the_batch_fit = test_column_order_does_not_matter_to_an_update = None
    test_a_file_is_counted_once = None

    def fit(self, data):
        return cj.regress("answer ~ . - y", data, family="binomial", rng=0)


class TestClusters(FamilyContract):
    """Its intervals come from all its rows at once, so it refuses more."""

    kind, plots_refused = cj.RegressionFit, ("learning",)
    test_update_and_merge_equal_the_batch_fit = test_column_order_does_not_matter_to_an_update = None
    test_a_file_is_counted_once = None

    def table(self, **names):
        return rows(**names).assign(firm=np.arange(90) // 2)

    def fit(self, data):
        return cj.regress("y ~ . - answer", data, cluster="firm")


class TestMultilevel(FamilyContract):
    kind, tolerance = cj.MultilevelFit, 0.25

    def fit(self, data):
        return cj.regress("y ~ . - answer + (1 | group)", data, rng=0)


class TestImputations(FamilyContract):
    kind = cj.ImputedFit

    def table(self, **names):
        data = rows(**names).iloc[:, :2]
        data.iloc[::10, 0] = np.nan
        return cj.mvnormal(data, rng=0).impute(data, 5, rng=0).to_frame().sort_values([".id", ".imp"])

    def fit(self, data):
        return cj.regress("y ~ .", data)


class TestNormal(FamilyContract):
    kind, plots_refused = cj.NormalFit, ("trace", "imputed")

    def table(self, **names):
        return rows(**names).iloc[:, :2]

    def fit(self, data):
        return cj.mvnormal(data)


class TestCounts(FamilyContract):
    kind = cj.CountsFit

    def fit(self, data):
        return cj.counts(data, "group")


class TestGroupedCounts(FamilyContract):
    kind = cj.GroupedCountsFit

    def fit(self, data):
        return cj.counts(data, "answer", by="group")


class TestArms(FamilyContract):
    kind = cj.ABFit

    def table(self, **names):
        return rows(**names).assign(bought=lambda frame: frame["answer"] != "no")

    def fit(self, data):
        return cj.ab(data, arm="group", outcome="bought")


def test_every_class_of_fit_is_under_the_contract():
    assert {each.kind for each in FamilyContract.__subclasses__()} == set(FAMILIES)
