import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import signal, stats

import conjugant as cj
from conjugant.priors import Gaussian, GPrior, NormalGamma, Semiconjugate, Shrinkage, ZellnerSiow


def make_table(rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"x": rng.uniform(0, 10, rows), "z": rng.normal(size=rows), "g": np.resize(list("abc"), rows)}
    )
    return table.assign(
        noise=(noise := rng.normal(size=rows)), y=table["x"] + table["z"] + noise, w=rng.uniform(0.5, 2, rows)
    )


@pytest.mark.parametrize("outlier", [0, 40, 1e9])
@pytest.mark.parametrize(
    "prior",
    [
        None,
        Gaussian(0, 4, 1),
        NormalGamma(0, 4, 2, 2),
        Semiconjugate(0, 4, 2, 2),
        Semiconjugate.on({"z": (0, 0.3)}),
    ],
    ids=repr,
)
def test_leave_one_out_equals_refitting(prior, outlier):
    if isinstance(prior, Semiconjugate):
        outlier = min(outlier, 1e4)
    table = make_table(24).assign(n=[1, 1, 2] * 8).set_axis(range(100, 124))
    table.loc[104, "y"] += outlier

    def fit(data):
        return cj.regress("y ~ x + z + g", data, prior=prior, weights="w", frequencies="n")

    result = fit(table).loo([table[:10], table[10:]])
    assert result.index.equals(table.index)
    for label in (100, 102, 104, 123):
        row = table.loc[[label]]
        others = fit(table.assign(n=table["n"] - (table.index == label)))
        expected, found = others.predictive(row, weights=row["w"]), result.loc[label]
        np.testing.assert_allclose(
            [found["mean"], found["sd"]], np.ravel([expected.mean(), expected.std()]), rtol=1e-6
        )
        if not (isinstance(prior, Semiconjugate) and outlier and label == 104):
            assert found["log_density"] == pytest.approx(expected.logpdf(row["y"])[0], rel=1e-6)
        elif prior.rate:
            # So far out, the refit's own lattice does not reach; the two evidences are exact.
            assert found["log_density"] == pytest.approx(
                fit(table).log_evidence - others.log_evidence, rel=1e-6
            )
    repeated = result["log_density"].repeat(table["n"])
    assert (result.elpd, result.elpd_se) == pytest.approx((repeated.sum(), repeated.std() * np.sqrt(32)))


@pytest.mark.parametrize(
    ("prior", "width", "outlier"),
    [
        (Shrinkage(), 3, 0),
        (Shrinkage(), 3, 3000),
        (Shrinkage(), 40, 0),
        (Shrinkage(), 18, 0),
        (Shrinkage(), 17, 0),
        (ZellnerSiow(), 3, 3000),
        (GPrior(), 3, 0),
    ],
)
def test_a_learned_prior_keeps_the_scales_of_the_full_data(prior, width, outlier):
    """Against the ratio of two marginal densities, each integrated over λ directly."""
    rng = np.random.default_rng(1)
    matrix = rng.normal(size=(20, width))
    response = 5 * matrix[:, 0] + 0.1 * rng.normal(size=20) + outlier * (np.arange(20) == 7)
    centred, nodes = matrix - matrix.mean(axis=0), np.arange(-70, 70, 0.1)
    if prior == Shrinkage():
        root = centred / matrix.std(axis=0)
        log_prior = stats.halfcauchy(scale=width**-0.5).logpdf(np.exp(nodes / 2)) + nodes / 2
    else:
        root, nodes = np.linalg.qr(centred)[0], np.log([20]) if prior == GPrior() else nodes
        log_prior = stats.invgamma(0.5, scale=10).logpdf(np.exp(nodes)) + nodes

    def log_marginal(rows):
        from scipy.linalg import helmert
        from scipy.special import gammaln, logsumexp

        contrast, df = helmert(len(rows)), len(rows) - 1
        left, singular, _ = np.linalg.svd(contrast @ root[rows])
        variances = 1 + np.outer(np.exp(nodes), np.pad(singular, (0, df - len(singular))) ** 2)
        square = ((left.T @ contrast @ response[rows]) ** 2 / variances).sum(axis=1)
        logs = log_prior - np.log(variances).sum(axis=1) / 2 - df / 2 * np.log(np.pi * square)
        return logsumexp(logs) + gammaln(df / 2) - np.log(len(rows)) / 2

    expected = [
        log_marginal(np.arange(20)) - log_marginal(np.delete(np.arange(20), row)) for row in range(20)
    ]
    found = cj.regress_arrays(matrix, response, prior=prior).loo(matrix, response)["log_density"]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_residuals_leverage_and_influence_equal_statsmodels():
    table = make_table(50)
    influence, check = (
        smf.ols("y ~ x + g", table).fit().get_influence(),
        cj.regress("y ~ x + g", table).check(table),
    )
    np.testing.assert_allclose(check.rows["residual"], influence.resid_press)
    np.testing.assert_allclose(check.rows["leverage"], influence.hat_matrix_diag)
    np.testing.assert_allclose(
        stats.norm.cdf(check.rows["score"]), stats.t.cdf(influence.resid_studentized_external, 45)
    )
    np.testing.assert_allclose(check.rows["influence"], influence.cooks_distance[0], rtol=0.15)


def test_rows_that_cannot_be_scored_are_named():
    table = make_table(30)
    table.loc[3, "g"], table.loc[5, "x"] = "alone", np.nan
    with pytest.warns(cj.ConjugantWarning, match="Dropped"):
        fit = cj.regress("y ~ x + g", table)
    with pytest.warns(cj.ConjugantWarning, match="1 row"):
        result = fit.loo(table.to_dict("list"))
    assert (5 in result.index, result.loc[3, "note"], np.isfinite(result.elpd)) == (
        False,
        "not identified",
        True,
    )
    for other in (table[:20], table.assign(y=table["y"][::-1].to_numpy())):
        with pytest.raises(cj.DataError, match="exactly the rows"):
            fit.loo(other)


def test_frequencies_given_as_an_array_must_be_given_again():
    table, counts = make_table(30), [1, 2] * 15
    fit = cj.regress("y ~ x", table, frequencies=counts)
    with pytest.raises(cj.InputError, match="frequencies="):
        fit.check(table)
    assert not fit.check(table, frequencies=counts).held_out


def test_a_fit_by_group_says_where_to_check():
    with pytest.raises(cj.UndefinedError, match=r"fit\[group\]"):
        cj.regress("y ~ x", make_table(30), by="g").check(make_table(30))


def test_heavy_forgetting_is_not_called_a_perfect_fit():
    with pytest.warns(cj.ConjugantWarning, match="count as only 2"):
        cj.regress("y ~ x", make_table(30)).forget(1e-12).update(make_table(2, 1))


def test_a_fit_that_has_forgotten_has_no_leave_one_out():
    with pytest.raises(cj.DataError, match="forgotten"):
        cj.regress("y ~ x", make_table(30)).forget(0.5).loo(make_table(30))


def test_a_row_of_extreme_leverage_is_refitted():
    table = make_table(30)
    table.loc[2, "x"], table.loc[9, "y"] = 1e9, np.nan
    matrix, response = table[["x", "z"]], table["y"]
    with pytest.warns(cj.ConjugantWarning, match="Dropped"):
        result = cj.regress_arrays(matrix, response).loo(matrix, response)
    expected = cj.regress_arrays(matrix.drop([2, 9]), response.drop([2, 9])).predict(matrix.loc[[2]])
    np.testing.assert_allclose(
        result.loc[2, ["mean", "sd"]].to_numpy(float), expected.loc[2, ["mean", "sd"]].to_numpy(float)
    )


@pytest.mark.parametrize("rows", [30, 400])
def test_false_alarms_are_rare(rows):
    tables = (make_table(rows, seed) for seed in range(100))
    assert np.mean([not cj.regress("y ~ x + z + g", each).check(each).ok for each in tables]) <= 0.05


@pytest.mark.parametrize(
    ("formula", "rows"), [("noise ~ 1", 300), ("noise ~ g", 900), ("y ~ x + z + C(small)", 500)]
)
def test_tied_fitted_values_and_small_groups_raise_no_more(formula, rows):
    tables = (make_table(rows, seed).assign(small=np.arange(rows) // 5) for seed in range(50))
    assert np.mean([not cj.regress(formula, each).check(each).ok for each in tables]) <= 0.06


FAULTS = {
    "bend": (
        "curve",
        "curve is being missed.* along x",
        lambda table, rng: 0.15 * (table["x"] - 5) ** 2 + table["noise"],
    ),
    "waves": ("curve", "along x", lambda table, rng: 1.5 * np.sin(1.5 * table["x"]) + table["noise"]),
    "fan": ("spread", "not constant", lambda table, rng: (0.2 + 0.3 * table["x"]) * table["noise"]),
    "one loud level": (
        "spread",
        "with g",
        lambda table, rng: np.where(table["g"] == "b", 4, 1) * table["noise"],
    ),
    "heavy tails": ("shape", "not normal", lambda table, rng: rng.standard_t(3, len(table))),
    "skew": ("shape", "skewed to the right", lambda table, rng: rng.exponential(size=len(table))),
    "a series": (
        "serial",
        "not independent",
        lambda table, rng: signal.lfilter([1], [1, -0.5], table["noise"]),
    ),
    "clusters": (
        "serial",
        "cluster=.stretch",
        lambda table, rng: rng.normal(size=30).repeat(10) + table["noise"],
    ),
    "a slip": ("outliers", r"row 8\b", lambda table, rng: table["noise"] + 300 * (table.index == 7)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_clear_fault_is_named(fault):
    kind, words, noise = FAULTS[fault]
    checks = []
    for seed in range(20):
        table = make_table(300, seed)
        table["y"] = table["x"] + table["z"] + noise(table, np.random.default_rng(seed + 99))
        checks.append(cj.regress("y ~ x + z + g", table).check(table))
    right = [each for each in checks if each.faults and each.faults[0].kind == kind]
    assert len(right) >= 18
    assert pd.Series([each.findings[0] for each in right]).str.contains(words).mean() >= 0.85


def kinds_found(formula, table):
    return [fault.kind for fault in cj.regress(formula, table).check(table).faults]


@pytest.mark.parametrize("rows", [200, 50_000])
def test_serial_noise_along_time_is_not_taken_for_a_curve_nor_the_reverse(rows):
    rng, time, repeats = np.random.default_rng(0), np.linspace(0, 1, rows), 20 if rows == 200 else 2
    false_curves = 0
    for noise in rng.normal(size=(repeats, rows)):
        series, bend = signal.lfilter([1], [1, -0.7], noise), 40 * (time - 0.5) ** 2
        kinds = kinds_found("y ~ t", {"t": time, "y": series})
        assert kinds[0] == "serial"
        false_curves += "curve" in kinds
        assert "serial" not in kinds_found("y ~ t", {"t": time, "y": bend + noise})
        assert kinds_found("y ~ t", {"t": time, "y": bend + series})[:2] == ["serial", "curve"]
    assert false_curves <= repeats / 10


def test_every_fault_is_listed_even_beside_a_wild_row():
    table = make_table(600)
    noise = (0.2 + 0.3 * table["x"]) * (np.random.default_rng(1).exponential(size=600) - 1)
    table["y"] = (table["x"] - 5) ** 2 + 3 * table["z"] ** 2 + noise
    assert kinds_found("y ~ x + z", table)[:4] == ["curve", "curve", "spread", "shape"]
    table["y"] = (table["x"] - 5) ** 2 / 4 + signal.lfilter([1], [1, -0.6], table["noise"])
    table.loc[7, "y"] = 1e6
    assert kinds_found("y ~ x + z", table)[:3] == ["outliers", "serial", "curve"]


@pytest.mark.parametrize("order", [["y"], ["g", "y"], ["tenth", "y"]])
def test_a_table_sorted_by_its_response_is_not_tested_for_correlation(order, cli):
    table = make_table(300).assign(tenth=lambda frame: frame["x"].round()).sort_values(order)
    table.to_csv("rows.csv", index=False)
    cli("regress", "rows.csv", "y ~ tenth + g", "-o", "fit.cj")
    check = cli.json("check", "fit.cj", "rows.csv")
    assert "serial" not in [fault["kind"] for fault in check["findings"]]
    assert "sorted by the response" in check["untested"][0]
    assert "Not tested" in cli("check", "fit.cj", "rows.csv").stdout


def test_a_series_that_only_grows_is_tested():
    steps = np.random.default_rng(0).exponential(size=300)
    assert "serial" in kinds_found("y ~ t", {"t": np.arange(300), "y": steps.cumsum()})


def test_a_logarithm_is_advised_only_where_there_is_one():
    table = make_table(500)
    growth = np.exp(table["x"] / 4 + table["noise"] / 2)
    for response, advised in [(growth, True), (growth - 5, False), (1.0 * (growth > 8), False)]:
        data = table.assign(y=response)
        findings = cj.regress("y ~ x + z", data).check(data).findings
        assert findings
        assert ("logarithm" in " ".join(findings)) == advised


def test_a_wrong_known_noise_shows_in_the_coverage():
    table = make_table(300)
    check = cj.regress("y ~ x + z", table, prior=Gaussian(0, 100, 2)).check(table)
    assert "too wide" in check.findings[0]
    assert check.coverage[0.5] == pytest.approx(2 * stats.norm.cdf(2 * 0.6745) - 1, abs=0.05)


def test_other_rows_are_checked_as_held_out():
    fit, new = cj.regress("y ~ x + z + g", make_table(200), prior=Shrinkage()), make_table(300, 1)
    check = fit.check(new)
    assert (check.held_out, check.ok) == (True, True)
    assert check.elpd == pytest.approx(fit.predictive(new).logpdf(new["y"]).sum())
    assert "scored as new" in repr(check)


def test_an_influential_row_is_listed_and_plots_draw():
    table = make_table(100)
    table.loc[4, ["x", "y"]] = 60, 45
    check = cj.regress("y ~ x + z", table).check(table)
    assert check.influential.index.tolist() == [4]
    assert "row 5" in repr(check)
    assert len(check.plot("residuals", x="z").collections[0].get_offsets()) == 100
    assert np.interp(0.9, *check.plot("calibration").lines[0].get_data()) == pytest.approx(
        check.coverage[0.9]
    )


def make_panel(seed=0):
    rng, (firm, year) = np.random.default_rng(seed), np.divmod(np.arange(600), 20)
    table = make_table(600, seed).assign(firm=firm, year=year, late=(year >= 10) & (firm % 2 == 0))
    return table.assign(
        effect=rng.normal(size=30)[firm], walk=rng.normal(size=(30, 20)).cumsum(axis=1).ravel()
    )


MENDED = {
    "shared noise": ("x + z", "groups", "cluster='firm'", lambda table: table["effect"] / 2),
    "own slopes": ("x + z + C(firm)", "groups", "cluster='firm'", lambda table: table["effect"] * table["z"]),
    "series": ("x + z + late + C(firm) + C(year)", "groups", "cluster='firm'", lambda table: table["walk"]),
    "left out": ("x + z", "omitted", "x + z + g", lambda table: table["g"] == "b"),
    "trend": ("x + z", "omitted", "x + z + year", lambda table: table["year"] / 10),
    "fan": ("x + z", "spread", "robust=True", lambda table: table["noise"] * table["x"]),
    "bend": ("x + z", "curve", "spline(x, 6) + z", lambda table: (table["x"] - 5) ** 2 / 10),
    "steps": ("x + z + year", "curve", "spline(year, 6)", lambda table: (table["year"] - 9) ** 2 / 50),
    "product": ("x + z", "interaction", "x:z", lambda table: table["x"] * table["z"] / 5),
    "by level": ("x + z + g", "interaction", "z:g", lambda table: table["z"] * (table["g"] == "b")),
    "far row": ("x + z + far", "influence", "data.drop([7])", lambda table: 16 * (table.index == 7)),
}


@pytest.mark.parametrize("fault", MENDED)
def test_each_finding_gives_the_call_that_mends_it(fault):
    (terms, kind, words, added), table = MENDED[fault], make_panel()
    table = table.assign(y=table["y"] + added(table), far=table["w"] + 30 * (table.index == 7))
    data = table.drop(columns=["effect", "walk", "noise"]).sample(frac=1, random_state=0)
    (found,) = cj.regress(f"y ~ {terms}", data).check(data).faults
    assert (found.kind, found.text.endswith(found.mend)) == (kind, True)
    assert words in found.mend
    mended = eval(found.mend, {"cj": cj, "data": data})
    assert mended.check(data.drop([7]) if kind == "influence" else data).ok


@pytest.mark.parametrize("share_tied", [0.0, 0.7])
@pytest.mark.parametrize(
    ("formula", "fitted"),
    [("y ~ x", "0 * rating"), ("y ~ x + rating", "rating"), ("y ~ x + (1 | rating)", "rating**2")],
)
def test_student_is_advised_only_where_it_takes_the_response(formula, fitted, share_tied):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=600), "rating": rng.integers(12, size=600)})
    noise = rng.choice([-2, -1, -1, 1, 1, 2], 600) if share_tied else np.round(4 * rng.standard_t(3, 600))
    data["y"] = data.eval(fitted) + np.where(rng.random(600) < share_tied, 0, noise)
    check = cj.regress(formula, data, rng=0).check(data)
    (shape,) = (fault for fault in check.faults if fault.kind == "shape")
    assert "heavier" in shape.text
    assert ("student" in shape.text) == (not share_tied)
    if share_tied:
        with pytest.raises(cj.errors.DataError, match="collapse"):
            cj.regress(formula, data, family="student", rng=0)


def test_a_matrix_is_mended_in_its_own_terms():
    table = make_table(400)
    matrix, response = table[["x", "z"]].to_numpy(), table["y"] + table["x"] * table["z"] / 4
    check = cj.regress_arrays(matrix, response).check(matrix, response)
    assert "dependence within groups" in check.untested[0]
    mended = eval(check.faults[0].mend, {"cj": cj, "np": np, "X": matrix, "y": response})
    assert mended.posterior.mean[-1] == pytest.approx(0.25, abs=0.05)


def test_clusters_that_are_too_small_or_that_miss_a_crossing_are_found():
    table = make_panel().assign(half=lambda rows: rows.index // 5)
    data = table.assign(y=table["y"] + table["effect"]).drop(columns=["effect", "walk", "noise", "late"])
    assert "cluster='firm'" in cj.regress("y ~ x + z", data, cluster="half").check(data).findings[0]
    data["y"] += np.random.default_rng(5).normal(size=20)[data["year"]]
    assert "+ C(year)" in cj.regress("y ~ x + z", data, cluster="firm").check(data).findings[0]


def test_columns_that_restate_the_response_or_cannot_be_read_are_passed_over(cli):
    table = make_table(300).assign(high=lambda rows: rows["y"] > 5, rounded=lambda rows: rows["y"].round())
    table.assign(blank=None, stray=["1"] * 299 + ["oops"], twice=np.arange(300) // 2).to_csv("rows.csv")
    cli("regress", "rows.csv", "y ~ x + z", "-o", "fit.cj")
    assert cli.json("check", "fit.cj", "rows.csv")["ok"]
