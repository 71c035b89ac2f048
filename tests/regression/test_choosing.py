import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, special, stats

import conjugant as cj
from conjugant.priors import Gaussian, GPrior, HyperG, NormalGamma, Semiconjugate, Shrinkage, ZellnerSiow


def make_table(rows, width, seed=0, slopes=(0.8, 0.4, 0.25)):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, width)) + 0.7 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(matrix, columns=[f"x{each}" for each in range(width)])
    return table.assign(y=matrix[:, : len(slopes)] @ slopes[:width] + rng.normal(size=rows))


def log_bayes_factor(prior, table, terms, flat="1"):
    """From two statsmodels fits and SciPy's quadrature."""
    small, large = (smf.ols(f"y ~ {each}", table).fit() for each in (flat, " + ".join([flat, *terms])))
    rows, share, df, columns = (
        len(table),
        large.ssr / small.ssr,
        small.df_resid,
        small.df_resid - large.df_resid,
    )

    def at(g):
        return (df - columns) / 2 * np.log1p(g) - df / 2 * np.log1p(g * share)

    if isinstance(prior, GPrior):
        return at(prior.g or rows)
    density = stats.invgamma(0.5, scale=rows / 2) if prior == ZellnerSiow() else stats.lomax(prior.a / 2 - 1)
    nodes = np.arange(-30, 70, 0.05)
    logs = at(np.exp(nodes)) + density.logpdf(np.exp(nodes)) + nodes
    return logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=nodes))


class TestCompare:
    @pytest.mark.parametrize("prior", [None, GPrior(), HyperG()], ids=repr)
    def test_bayes_factors_with_shared_terms_flat(self, prior):
        table = make_table(60, 3).assign(g=list("abc") * 20)
        extras = {"small": [], "one": ["x1"], "two": ["x2", "x0:g"]}
        result = cj.compare(
            {
                name: cj.regress(" + ".join(["y ~ x0 + g", *terms]), table, prior=prior)
                for name, terms in extras.items()
            }
        )
        expected = np.array(
            [log_bayes_factor(prior or ZellnerSiow(), table, terms, "x0 + g") for terms in extras.values()]
        )
        assert list(result.index) == list(extras)
        np.testing.assert_allclose(result["log_bayes_factor"], expected - expected.max(), atol=1e-7)
        np.testing.assert_allclose(result["probability"], special.softmax(expected), rtol=1e-6)
        assert ("Zellner-Siow" in repr(result)) == (prior is None)

    @pytest.mark.parametrize("prior", [None, Shrinkage()], ids=repr)
    @pytest.mark.parametrize(
        "formulas",
        [
            ("x0", "x0 + x1"),
            ("scale(x0)", "poly(x0, 2)"),
            ("x0", "spline(x0, 3)"),
            ("0 + g + x0", "g + x0 + x1"),
            ("x0 + g", "C(g) / x0 + x1"),
            ("x0", "x0:g + x1"),
            None,
        ],
    )
    def test_a_shared_slope_of_a_thousand_hides_nothing(self, formulas, prior):
        table = make_table(80, 2, slopes=(0, 0.7)).assign(g=list("ab") * 40)

        def evidence(slope):
            data = table.assign(y=table["y"] + slope * table["x0"] + 0.3 * table["x0"] ** 2)
            if formulas is None:
                fits = [
                    cj.regress_arrays(data[names].to_numpy(), data["y"], prior=prior)
                    for names in (["x0"], ["x1", "x0"])
                ]
            else:
                fits = [cj.regress(f"y ~ {each}", data, prior=prior) for each in formulas]
            return np.diff(cj.compare(dict(enumerate(fits)))["log_bayes_factor"]).item()

        assert evidence(1) > 0
        assert evidence(1000) == pytest.approx(evidence(1), abs=1e-6)

    def test_the_same_span_has_even_odds_and_a_null_model_is_not_let_mislead(self):
        table = make_table(90, 2, slopes=(1000, 0.4)).assign(g=list("ab") * 45, h=list("uvw") * 30)
        even = cj.compare([cj.regress("y ~ g / h", table), cj.regress("y ~ h / g", table)])
        assert even["probability"].tolist() == pytest.approx([0.5, 0.5])
        result = cj.compare([cj.regress(f"y ~ {terms}", table) for terms in ("1", "x1", "x0", "x0 + x1")])
        gaps = result["log_bayes_factor"].to_numpy()
        assert gaps[3] - gaps[2] == pytest.approx(log_bayes_factor(ZellnerSiow(), table, ["x1"], "x0"))
        assert gaps[:2].max() < -100 < gaps[2] < gaps[3] == 0

    @pytest.mark.parametrize("slope", [1, 3, 10, 1000])
    @pytest.mark.parametrize("prior", [None, Shrinkage()], ids=repr)
    def test_a_hopeless_fit_never_moves_the_others(self, slope, prior):
        table = make_table(100, 4, slopes=(slope, 0.27))
        fits = [
            cj.regress(f"y ~ {terms}", table, prior=prior) for terms in ("x0", "x0 + x1", "x0 + x2", "x3")
        ]
        alone = cj.compare(fits[:3])["log_bayes_factor"]
        for listed in (fits, fits[::-1]):
            np.testing.assert_allclose(cj.compare(listed)["log_bayes_factor"][alone.index], alone, atol=1e-9)

    def test_a_shared_basis_is_flat_however_its_options_are_written(self):
        table = make_table(80, 2, slopes=(0, 0.4))
        table["y"] += 100 * np.sin(table["x0"]).clip(-0.01, 0.01) + 20 * table["x0"] ** 2
        odds = [
            cj.compare([cj.regress(f"y ~ {terms}", table) for terms in (basis, "spline(x0, 6) + x1")])
            for basis in ("spline(x0, 6)", "spline(x0, df=6)")
        ]
        np.testing.assert_allclose(*(each["log_bayes_factor"] for each in odds), atol=1e-7)

    def test_proper_priors_use_their_evidence_and_data_adds_leave_one_out(self):
        table = make_table(40, 2)
        fits = {
            "a": cj.regress("y ~ x0", table, prior=Gaussian(0, 4, 1)),
            "b": cj.regress("y ~ .", table, prior=NormalGamma(0, 4, 2, 2)),
        }
        result = cj.compare(fits, (part for part in (table[:9], table[9:])))
        assert np.diff(result["log_bayes_factor"]).item() == pytest.approx(
            fits["b"].log_evidence - fits["a"].log_evidence
        )
        first, second = (fit.loo(table) for fit in fits.values())
        np.testing.assert_allclose(
            result[["elpd", "elpd_se"]], [[each.elpd, each.elpd_se] for each in (first, second)]
        )
        assert result["elpd_difference_se"].max() == pytest.approx(
            (first["log_density"] - second["log_density"]).std() * 40**0.5
        )
        assert result.plot().has_data()
        assert type(result.sort_values("elpd")) is pd.DataFrame

    def test_a_stated_belief_gives_the_savage_dickey_ratio(self):
        table = make_table(40, 2)
        larger = cj.regress("y ~ x0 + x1", table, prior=Semiconjugate.on({"x1": (0.2, 0.5)}))
        result = cj.compare({"without": cj.regress("y ~ x0", table), "with": larger})
        assert np.diff(result["log_bayes_factor"]).item() == pytest.approx(
            stats.norm(0.2, 0.5).logpdf(0) - larger.estimate("x1").logpdf(0)
        )

    @pytest.mark.parametrize("rows", [850, 1_000_000])
    def test_strong_evidence_stays_finite(self, rows):
        table = make_table(rows, 1, slopes=(3,))
        result = cj.compare([cj.regress("y ~ 1", table), cj.regress("y ~ x0", table)])
        expected = rows / 2 * np.log(1 - table["y"].corr(table["x0"]) ** 2)
        assert result["log_bayes_factor"].tolist() == [pytest.approx(expected, rel=0.01), 0]

    @pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
    def test_the_advice_for_fits_that_lost_different_rows_works(self):
        table = make_table(40, 3).rename(columns={"x2": "last x"})
        table.loc[0, "x1"] = table.loc[1, "last x"] = np.nan
        formulas = ["y ~ x0", "y ~ x1", "y ~ `last x`"]
        with pytest.raises(cj.InputError, match="different rows") as refusal:
            cj.compare([cj.regress(formula, table) for formula in formulas])
        shared = cj.read(table, where=str(refusal.value).split('"')[1])
        results = [
            cj.compare([cj.regress(formula, data) for formula in formulas]) for data in (shared, table[2:])
        ]
        assert results[0]["probability"].tolist() == pytest.approx(results[1]["probability"].tolist())

    @pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
    def test_fits_that_cannot_be_compared_are_refused(self):
        table = make_table(40, 2)
        first = cj.regress("y ~ x0", table)
        for other, message in [
            (cj.regress("exp(y) ~ x0", table), "different responses"),
            (
                cj.regress("y ~ x1", table.assign(x1=table["x1"].shift())),
                "different rows, 40 and 39.*missing x1",
            ),
            (cj.regress("y ~ x1", make_table(40, 2, seed=1)), "values differ"),
            (cj.regress("y ~ x0 + x1", table.assign(y=table["y"][::-1].to_numpy())), "values differ"),
            (cj.regress("y ~ x1", table, weights=np.arange(1, 41)), "weight their rows"),
            (cj.regress("y ~ 0 + x1", table), "intercept"),
            (cj.regress("y ~ x1", table, prior=Gaussian(0, 1, 1)), "proper"),
            ("y ~ x1", "two or more"),
        ]:
            with pytest.raises(cj.InputError, match=message):
                cj.compare({"first": first, "other": other})
        mixed = cj.compare(
            {"first": first, "other": cj.regress("y ~ x1", table, prior=Gaussian(0, 1, 1))}, table
        )
        assert (mixed["probability"].isna().all(), mixed["elpd"].notna().all()) == (True, True)

    def test_the_oxygen_and_cubic_evidence(self, reference):
        path, prior = reference / "prml_sinusoid.csv", Gaussian.isotropic(0.005, 11.1)
        result = cj.compare(
            {
                degree: cj.regress(f"t ~ poly(x, {degree}, raw=True)", path, prior=prior)
                for degree in range(1, 8)
            }
        )
        assert result["log_bayes_factor"][[3, 4]].tolist() == pytest.approx([-0.22, 0], abs=0.01)
        table, fits = pd.read_csv(reference / "hoff_oxygen.csv"), {}
        for terms in ("1", "aerobic", "age", "aerobic + age", "aerobic * age"):
            classical = smf.ols(f"uptake ~ {terms}", table).fit()
            fits[terms] = cj.regress(
                f"uptake ~ {terms}",
                table,
                prior=NormalGamma(
                    0, 12 * classical.normalized_cov_params.to_numpy(), 0.5, classical.scale / 2
                ),
            )
        expected = special.softmax([-44.3327, -42.3533, -37.6577, -36.4173, -37.5986])
        np.testing.assert_allclose(cj.compare(fits)["probability"], expected, rtol=2e-4)


class TestSelect:
    def test_the_attitude_survey(self, reference):
        selection = cj.select(
            "rating ~ .", reference / "attitude.csv", prior=GPrior(30), model_prior="uniform"
        )
        np.testing.assert_allclose(
            selection.inclusion, [0.9996351, 0.1737658, 0.4056392, 0.1665853, 0.1535886, 0.2129325], atol=1e-7
        )
        np.testing.assert_allclose(
            selection.summary()["mean"][1:],
            [0.6844491, -0.0118542, 0.0964815, 0.0105670, 0.0010346, -0.0266862],
            atol=1e-7,
        )

    @pytest.mark.parametrize("prior", [GPrior(), ZellnerSiow(), HyperG()], ids=repr)
    @pytest.mark.parametrize("always", [[], ["x1"]])
    def test_terms_enter_whole_and_with_their_parts(self, prior, always):
        table = make_table(45, 3).assign(g=list("abc") * 15)
        terms = [term for term in ["x0", "g", "x1", "poly(x2, 2, raw=True)", "x0:g"] if term not in always]
        subsets = [each for size in range(6) for each in itertools.combinations(terms, size)]
        models = [each for each in subsets if "x0:g" not in each or {"x0", "g"} <= set(each)]
        logs = [
            log_bayes_factor(
                prior,
                table,
                [term.replace("poly(x2, 2, raw=True)", "x2 + I(x2**2)") for term in each],
                "".join(always) or "1",
            )
            - np.log(special.comb(len(terms), len(each)))
            for each in models
        ]
        expected = special.softmax(logs)
        selection = cj.select("y ~ x0 * g + x1 + poly(x2, 2, raw=True)", table, prior=prior, always=always)
        np.testing.assert_allclose(
            selection.inclusion[terms],
            expected @ [[term in each for term in terms] for each in models],
            rtol=1e-5,
        )
        best = selection.models(100)
        np.testing.assert_allclose(best["probability"], np.sort(expected)[::-1], rtol=1e-5)
        assert set(best["terms"][1]) == {*models[expected.argmax()], *always}
        assert cj.regress(best["formula"][2], table).r_squared == pytest.approx(best["r_squared"][2])

    @pytest.mark.parametrize("prior", [GPrior(), ZellnerSiow()], ids=repr)
    def test_averages_equal_those_of_separate_fits(self, prior):
        table, new = make_table(40, 4), make_table(5, 4, seed=1)
        selection = cj.select("y ~ .", table, prior=prior)
        models = selection.models(16)
        fits, weights = (
            [cj.regress(each, table, prior=prior) for each in models["formula"]],
            models["probability"].to_numpy(),
        )
        summary, predicted = selection.summary(0.9), selection.predict(new, level=0.9)
        for name, row in summary.iterrows():
            parts = [fit.estimate(name if name in fit.names else "0") for fit in fits]
            mean = weights @ [each.mean() for each in parts]
            assert (row["mean"], row["sd"] ** 2) == pytest.approx(
                (mean, weights @ [each.var() + (each.mean() - mean) ** 2 for each in parts]), rel=1e-5
            )
            for end, chance in ((row["lower"], 0.05), (row["upper"], 0.95)):
                assert (
                    weights @ [each.cdf(end - 1e-9) for each in parts] - 1e-3
                    <= chance
                    <= weights @ [each.cdf(end) for each in parts] + 1e-3
                )
        parts = [fit.predictive(new) for fit in fits]
        np.testing.assert_allclose(predicted["mean"], weights @ [each.mean() for each in parts], rtol=1e-5)
        np.testing.assert_allclose(
            weights @ [each.cdf(predicted["upper"]) for each in parts], 0.95, atol=1e-3
        )

    def test_representatives_stand_for_thousands_of_models(self, monkeypatch):
        from conjugant.regression.selection import result as module

        table = make_table(40, 12)
        found = cj.select("y ~ .", table, model_prior="uniform").predict(table[:8]).iloc[:, :4]
        monkeypatch.setattr(module, "_PREDICTION_MODELS", 4096)
        expected = cj.select("y ~ .", table, model_prior="uniform").predict(table[:8]).iloc[:, :4]
        np.testing.assert_allclose(found["mean"], expected["mean"], rtol=1e-9)
        assert (found - expected).abs().max(axis=None) < 0.02 * expected["sd"].min()

    def test_the_search_agrees_with_enumeration_at_twenty_terms(self):
        table = make_table(120, 17).assign(g=list("abc") * 40)
        table["x16"] = table["x0"] + 0.02 * table["x16"]
        formula = "y ~ . + x1:g + x1:x2"
        exact, found = cj.select(formula, table), cj.select(formula, table, method="search", rng=0)
        assert (len(exact.inclusion), exact.diagnostics, found.converged) == (20, None, True)
        assert ((found.inclusion - exact.inclusion).abs() < 4 * found.diagnostics["mcse"] + 2e-4).all()
        assert found.diagnostics["mcse"].max() <= 0.005
        assert ((found.summary() - exact.summary())["mean"].abs() < 0.1 * exact.summary()["sd"]).all()
        assert found.inclusion.equals(cj.select(formula, table, method="search", rng=0).inclusion)

    def test_a_search_finds_a_few_real_terms_among_more_than_there_are_rows(self):
        table = make_table(80, 150, slopes=(2, -2, 1.5))
        selection = cj.select("y ~ .", table, rng=0)
        assert selection.inclusion[selection.inclusion > 0.5].index.tolist() == ["x0", "x1", "x2"]
        assert "visited by a search" in repr(selection)
        assert (selection.predict(table)["mean"] - table["y"]).std() < 1.2
        with pytest.warns(cj.ConjugantWarning, match="not converged"):
            assert not cj.select(
                "y ~ .", make_table(40, 30), model_prior="uniform", draws=20, rng=0
            ).converged

    def test_dominant_terms_hide_nothing_by_default(self):
        table = make_table(100, 5, slopes=(1e5, 300, 0.4))
        found, stated = cj.select("y ~ .", table), cj.select("y ~ .", table, always=["x0", "x1"])
        assert found.always == found.dominant == ["x0", "x1"]
        pd.testing.assert_frame_equal(found.summary(), stated.summary())
        assert "dominated by x0, x1" in repr(found)
        with pytest.warns(cj.ConjugantWarning, match=r"always=\['x0', 'x1'\]"):
            hidden = cj.select("y ~ .", table, fix_dominant=False)
        assert hidden.inclusion["x2"] < 0.5 < found.inclusion["x2"]
        written = cj.select("y ~ .", table, prior=ZellnerSiow())
        pd.testing.assert_frame_equal(written.summary(), found.summary())

    @pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
    @pytest.mark.parametrize("gap", [0, 0.001, 0.014, 0.3])
    @pytest.mark.parametrize("slope", [3, 150])
    def test_correlated_strong_terms_hide_nothing(self, gap, slope):
        table = make_table(100, 5, slopes=(0, 0, 0.4))
        table["x1"] = table["x0"] + gap * table["x1"]
        table["y"] += slope * (table["x0"] + table["x1"])
        expected = cj.select("y ~ .", table, always=["x0", "x1"]).inclusion["x2"]
        assert cj.select("y ~ .", table).inclusion["x2"] == pytest.approx(expected, abs=0.05)
        assert expected > 0.8

    def test_inclusion_makes_no_jump_as_a_term_grows_dominant(self):
        table = make_table(100, 6, slopes=(0, 0.3))
        chances = [
            cj.select("y ~ .", table.assign(y=table["y"] + slope * table["x0"])).inclusion["x1"]
            for slope in np.arange(1, 6, 0.2)
        ]
        assert np.abs(np.diff(chances)).max() < 0.12

    def test_a_dominant_term_shares_its_probability_with_a_copy(self):
        table = make_table(100, 3, slopes=(1000, 0.4))
        with pytest.warns(cj.ConjugantWarning, match="Pass always="):
            selection = cj.select("y ~ .", table.assign(copy=2 * table["x0"]))
        assert selection.inclusion[["x0", "copy"]].tolist() == pytest.approx([0.5, 0.5])
        chosen = cj.select("y ~ .", table.assign(copy=2 * table["x0"]), always=["x0"])
        assert selection.inclusion["x1"] == pytest.approx(chosen.inclusion["x1"])
        pd.testing.assert_frame_equal(
            *(each.predict(table.assign(copy=2 * table["x0"])) for each in (selection, chosen))
        )

    def test_questions_are_averaged_over_the_models(self):
        table = make_table(40, 4)
        selection = cj.select("y ~ .", table)
        models, included = selection.models(16), selection.inclusion["x2"]
        fits = [cj.regress(each, table, prior=ZellnerSiow()) for each in models["formula"]]
        for template in ("{x2} > 0", "{x2} < 0", "{x2} >= 0", "{x1} > {x3}", "{x1} > 0 and {x2} > 0.1"):
            written = [{name: name if name in fit.names else "0" for name in table} for fit in fits]
            each = [
                fit.prob(template.format(**names), rng=0) for fit, names in zip(fits, written, strict=True)
            ]
            found = selection.prob(template.format(**{name: name for name in table}), rng=0)
            assert found == pytest.approx(models["probability"] @ each, abs=2e-3 + 4 * found.mcse)
        assert selection.prob("x2 > 0") + selection.prob("x2 < 0") == pytest.approx(included)
        estimate, row = selection.estimate("x2"), selection.summary().loc["x2"]
        assert list(estimate.summary().values()) == pytest.approx(row[:4].tolist(), rel=1e-4)
        assert estimate.ppf([0, 1]).tolist() == [-np.inf, np.inf]
        assert (estimate.rvs(10_000, 0) != 0).mean() == pytest.approx(included, abs=0.02)
        assert selection.estimate("x0 * x2", rng=0).cdf(0) == pytest.approx(estimate.cdf(0), abs=0.01)

    def test_the_order_of_the_walk_does_not_matter(self, monkeypatch):
        from conjugant.regression.selection import enumeration

        table = make_table(50, 4).assign(g=list("abcde") * 10, copy=lambda frame: frame["x3"])
        formula = "y ~ copy + x3 + x0 * g + x1 * spline(x2, 3)"
        expected = cj.select(formula, table).summary()
        for cells in (1, 300):
            monkeypatch.setattr(enumeration, "_BLOCK_CELLS", cells)
            pd.testing.assert_frame_equal(cj.select(formula, table).summary(), expected, atol=1e-9)

    def test_enumeration_does_not_load_numba(self):
        rows = {"x": [1, 2, 4, 3, 7], "y": [2, 1, 5, 5, 6]}
        code = f"import sys, conjugant; repr(conjugant.select('y ~ .', {rows}))"
        subprocess.run([sys.executable, "-c", f"{code}; assert 'numba' not in sys.modules"], check=True)

    def test_copies_constants_and_empty_cells(self):
        table = make_table(60, 2).assign(g=list("ab") * 30, h=list("uuuvww") * 10, k=7.0)
        table = table.assign(copy=1e6 * table["x0"], y=table["y"] + 2 * (table["h"] == "v"))
        selection = cj.select("y ~ x0 + copy + k + g * h", table)
        assert selection.inclusion[["x0", "copy"]].tolist() == pytest.approx([0.5, 0.5], abs=1e-3)
        assert selection.summary().loc["k"].tolist() == [0] * 5
        assert selection.inclusion.drop("k").tolist() == pytest.approx(
            cj.select("y ~ x0 + copy + g * h", table).inclusion.tolist()
        )
        with pytest.warns(cj.ConjugantWarning):
            assert selection.predict(table[:2].assign(g="a", h=["u", "v"]))["note"].tolist() == [
                "",
                "not identified",
            ]

    def test_mistakes_are_explained(self):
        table = make_table(30, 2)
        for formula, options, message in [
            ("y ~ 0 + x0", {}, "intercept"),
            ("y ~ .", {"always": ["x2"]}, "no term 'x2'"),
            ("y ~ .", {"always": 3}, "names of terms"),
            ("y ~ .", {"method": "search", "draws": 10**10}, "size of the draws"),
            ("y ~ .", {"always": "x0 + x1"}, "nothing to select"),
            ("y ~ .", {"prior": Shrinkage()}, "ZellnerSiow"),
            ("y ~ .", {"fix_dominant": "no"}, "True or False"),
            ("y ~ x0:C(x0 > 0) + x0:C(x1 > 0)", {}, "Add x0 to the formula"),
            ("y ~ .", {"model_prior": "flat"}, "uniform"),
            ("I(2 * x0) ~ x0 + x1", {}, "exactly"),
        ]:
            with pytest.raises(cj.InputError, match=message):
                cj.select(formula, table, **options)


def test_the_commands(cli, tmp_path):
    table = make_table(60, 3)
    table.to_csv("rows.csv", index=False)
    fits = {formula: cj.regress(formula, table) for formula in ("y ~ x0", "y ~ x0 + x1")}
    compared = cli.json("compare", "rows.csv", *fits, "--plot", "evidence.png")
    assert [each["elpd"] for each in compared["models"]] == pytest.approx(
        cj.compare(fits, table)["elpd"].tolist()
    )
    selected = cli.json(
        "select", "rows.csv", "y ~ .", "--always", "x0", "--prior", "hyper-g", "--plot", "in.png"
    )
    assert selected["inclusion"] == pytest.approx(
        cj.select("y ~ .", table, always=["x0"], prior=HyperG()).inclusion.to_dict()
    )
    table.assign(y=table["y"] + 100 * table["x0"]).to_csv("strong.csv", index=False)
    fixed, weighed = (cli("select", "strong.csv", "y ~ .", *flag) for flag in ([], ["--no-fix-dominant"]))
    assert ("Always in: x0" in fixed.stdout, "Always in" in weighed.stdout) == (True, False)
    (asked,) = cli.json("select", "rows.csv", "y ~ .", "--prob", "x2 > 0")["prob"]
    assert asked["probability"] == pytest.approx(cj.select("y ~ .", table).prob("x2 > 0"))
    assert (
        "P(in)" in cli("select", "rows.csv", "y ~ .", "--plot", "models.png", "--plot-kind", "models").stdout
    )
    (tmp_path / "belief.toml").write_text('prior = "Semiconjugate.on"\n[beliefs]\nx0 = [1, 0.5]')
    assert (
        cli.json("regress", "rows.csv", "y ~ .", "--prior", "belief.toml", "-o", "fit.cj")["prior"]
        == "Semiconjugate.on({'x0': (1, 0.5)})"
    )
    checked = cli.json("check", "fit.cj", "rows.csv", "--table", "scores.csv", "--plot", "residuals.png")
    assert (checked["held_out"], checked["elpd"]) == (
        False,
        pytest.approx(pd.read_csv("scores.csv")["log_density"].sum()),
    )
    assert all({"rows", "prior", "summary"} <= set(each) for each in (compared, selected, checked))
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_a_dominant_term_that_leaves_nothing_to_select_stays_optional():
    codes = np.arange(200) % 4
    response = 30 * (codes % 2) + np.random.default_rng(0).normal(size=200)
    data = {"store": np.array(list("abcd"))[codes], "size": codes**2, "y": response}
    selection = cj.select("y ~ store + size", data)
    assert selection.inclusion.to_dict() == pytest.approx({"store": 1, "size": 0})
    assert selection.always == selection.dominant == []
