"""`cluster=` and `robust=True`, against the definition written out in matrices of rows by rows."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from scipy import linalg, signal, stats

import conjugant as cj
from conjugant.errors import unwarned
from conjugant.regression.posteriors import whitening
from conjugant.regression.sandwich import reduction
from conjugant.regression.sandwich.freedom import FourthMoments

PETERSEN = Path(__file__).parents[2].parent / "shared" / "reference" / "petersen.csv"


def make_table(rows=100, clusters=9, seed=0):
    rng = np.random.default_rng(seed)
    firm = np.r_[np.arange(clusters), (rng.random(rows - clusters) ** 2 * clusters).astype(int)]
    table = pd.DataFrame(
        {"firm": firm, "x": rng.exponential(size=rows), "z": rng.normal(size=clusters)[firm]}
    )
    table["year"], table["g"] = rng.permutation(np.arange(rows) % 14), rng.choice(list("abc"), rows)
    table["team"] = 2 * firm + rng.integers(2, size=rows)
    table["y"] = table["x"] + rng.normal(size=clusters)[firm] + rng.normal(size=rows) * (1 + table["x"])
    return table.assign(w=rng.uniform(0.3, 3, rows), n=1 + (rng.random(rows) < 0.3))


def by_definition(matrix, response, clusters, contrasts, weights=1.0):
    """Each contrast's scale and degrees of freedom, as Bell and McCaffrey state them."""
    roots = np.sqrt(np.broadcast_to(weights, len(response)))
    matrix, response = np.asarray(matrix, float) * roots[:, None], np.asarray(response) * roots
    inverse = np.linalg.pinv(matrix)
    residual_maker, columns = np.eye(len(matrix)) - matrix @ inverse, []
    for cluster in np.unique(clusters):
        rows = np.flatnonzero(np.asarray(clusters) == cluster)
        values, vectors = linalg.eigh(residual_maker[np.ix_(rows, rows)])
        adjustment = (vectors * np.where(values > 1e-9, values, np.inf) ** -0.5) @ vectors.T
        columns.append(residual_maker[:, rows] @ adjustment @ (contrasts @ inverse[:, rows]).T)
    columns = np.transpose(columns, (2, 0, 1))
    covariances = columns @ columns.mT
    df = np.trace(covariances, axis1=1, axis2=2) ** 2 / (covariances**2).sum(axis=(1, 2))
    return np.linalg.norm(columns @ response, axis=1), df


def expected_for(terms, table, cluster, weights=None, frequencies=None):
    rows = table.loc[table.index.repeat(table[frequencies] if frequencies else 1)].reset_index(drop=True)
    matrix = model_matrix(terms, rows)
    clusters, precisions = rows[cluster] if cluster else rows.index, rows[weights] if weights else 1.0
    scale, df = by_definition(matrix, rows["y"], clusters, np.eye(matrix.shape[1]), np.asarray(precisions))
    return pd.DataFrame({"scale": scale, "df": df}, [name.replace("[T.", "[") for name in matrix.columns])


def options_for(cluster):
    return {"cluster": cluster} if cluster else {"robust": True}


@pytest.fixture
def every_factor_is_large(monkeypatch):
    monkeypatch.setattr(whitening, "_MOST_DENSE_LEVELS", 5)
    monkeypatch.setattr(whitening, "_MOST_DENSE_CLUSTERS", 5)


@pytest.mark.parametrize("weighting", [{}, {"weights": "w"}, {"weights": "w", "frequencies": "n"}], ids=str)
@pytest.mark.parametrize("cluster", ["firm", None])
@pytest.mark.parametrize("terms", ["x + z + g", "0 + x", "x * C(year) + z + g:z + I(x**2)"])
def test_scales_and_degrees_of_freedom_follow_the_definition(terms, cluster, weighting):
    table = make_table()
    found = cj.regress(f"y ~ {terms}", table, **options_for(cluster), **weighting).summary()
    expected = expected_for(terms, table, cluster, **weighting)
    names = expected.index.intersection(found.index)
    assert len(names) >= 0.8 * len(found)
    np.testing.assert_allclose(found.loc[names, ["scale", "df"]], expected.loc[names], rtol=1e-7)
    reach = found["scale"] * stats.t.ppf(0.975, found["df"])
    np.testing.assert_allclose(
        found["upper"], cj.regress(f"y ~ {terms}", table, **weighting).posterior.mean + reach
    )


@pytest.mark.usefixtures("every_factor_is_large")
@pytest.mark.parametrize("weighting", [{}, {"weights": "w", "frequencies": "n"}], ids=str)
@pytest.mark.parametrize("cluster", ["firm", "year", None])
@pytest.mark.parametrize("factors", ["C(firm)", "C(team)", "C(year) + z", "C(year) + C(firm)"])
def test_a_large_factor_gives_the_same_whether_or_not_it_is_nested(factors, cluster, weighting):
    table = make_table()
    fit = cj.regress(f"y ~ x + g + {factors}", table, **options_for(cluster), **weighting)
    assert fit.layout.large
    found = fit.summary()[["scale", "df"]]
    expected = expected_for(f"x + g + {factors}", table, cluster, **weighting).loc[found.index]
    np.testing.assert_allclose(found.loc[["x", "g[b]"]], expected.loc[["x", "g[b]"]], rtol=1e-6)
    known = found["scale"].notna()
    np.testing.assert_allclose(found["scale"][known], expected["scale"][known], rtol=1e-6)
    # The levels' own degrees of freedom are approximate, and err on the safe side.
    assert (stats.t.ppf(0.975, found["df"]) > 0.97 * stats.t.ppf(0.975, expected["df"]))[known].all()
    if f"C({cluster})" in factors:
        assert not known.filter(like=cluster).any()


def test_petersens_published_scales():
    if not PETERSEN.exists():
        pytest.skip("The reference table is not here.")
    for cluster, scale in [("firm", 0.05067777), ("year", 0.03339608), (None, 0.02840079)]:
        assert cj.regress("y ~ x", PETERSEN, **options_for(cluster)).estimate("x").scale == pytest.approx(
            scale
        )


@pytest.mark.parametrize("cluster", ["firm", None])
def test_it_carries_through_to_expressions_predictions_and_draws(cluster):
    table = make_table()
    fit, matrix = cj.regress("y ~ x + z", table, **options_for(cluster)), model_matrix("x + z", table)
    contrasts = np.vstack([[0, 1, -2], matrix[:4]])
    scale, df = by_definition(matrix, table["y"], table[cluster] if cluster else table.index, contrasts)
    expected = stats.t(df, contrasts @ fit.posterior.mean, scale)
    assert fit.prob("x > 2 * z") == pytest.approx(expected.sf(0)[0])
    np.testing.assert_allclose(fit.predict(table[:4], target="mean")["lower"], expected.ppf(0.025)[1:])
    new_rows = fit.predictive(table[:4])
    np.testing.assert_allclose(new_rows.scale**2, scale[1:] ** 2 + fit.posterior.scale**2)
    assert fit.prob("abs(x - 2 * z) > 1", rng=0) == pytest.approx(
        expected.sf(1)[0] + expected.cdf(-1)[0], abs=0.01
    )
    summary, draws = fit.summary(0.8), fit.sample(20_000, rng=0)[fit.names]
    np.testing.assert_allclose(
        ((draws > summary["lower"]) & (draws < summary["upper"])).mean(), 0.8, atol=0.03
    )
    means = fit.predictive(table[:4], target="mean")
    (lower, upper), drawn = means.interval(0.8), means.rvs(10_000, 0)
    # No joint distribution has every combination's own t, so these match only roughly.
    np.testing.assert_allclose(((lower < drawn) & (drawn < upper)).mean(axis=0), 0.8, atol=0.05)
    np.testing.assert_allclose(np.diag(fit.posterior.scale_matrix), summary["scale"] ** 2)


def test_a_difference_in_differences_with_serial_noise_and_two_treated_states_is_covered():
    rng, (state, year) = np.random.default_rng(1), np.divmod(np.arange(160), 8)
    table = {"state": state, "year": year, "policy": 1.0 * (state < 2) * (year >= 4)}
    covered = []
    for noise in signal.lfilter([1], [1, -0.9], rng.normal(size=(150, 20, 8))):
        fit = cj.regress("y ~ policy + C(state) + C(year)", {**table, "y": noise.ravel()}, cluster="state")
        covered.append(0.025 < fit.prob("policy > 0") < 0.975)
    assert np.mean(covered) >= 0.93


def test_one_huge_cluster_among_small_ones_is_covered():
    rng, firm = np.random.default_rng(2), np.repeat(np.arange(30), [500] + [10] * 29)
    covered = []
    for _ in range(100):
        table = {
            "firm": firm,
            "treated": firm % 2 == 0,
            "y": rng.normal(0, 0.5, 30)[firm] + rng.normal(size=790),
        }
        covered.append(0.025 < cj.regress("y ~ treated", table, cluster="firm").prob("treated > 0") < 0.975)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("formula", ["y ~ x + lone", "y ~ x + lone + C(year)"])
@pytest.mark.usefixtures("every_factor_is_large")
def test_a_lone_treated_cluster_leaves_only_its_coefficient_unknown(formula):
    table = make_table().assign(lone=lambda rows: 1.0 * (rows["firm"] == 3))
    with pytest.warns(cj.ConjugantWarning, match="NaN: lone.*one cluster alone"):
        fit = cj.regress(formula, table, cluster="firm")
    summary = fit.summary()
    assert summary.loc["lone"].notna().tolist() == [True] + [False] * 6
    assert summary.drop("lone")["lower"].notna().all()
    assert fit.sample(5).isna().any().to_dict() == {name: name == "lone" for name in [*fit.names, "noise_sd"]}
    with pytest.warns(cj.ConjugantWarning, match="one cluster alone"):
        assert np.isnan(fit.prob("lone + x > 0"))
    with pytest.warns(cj.ConjugantWarning, match="one cluster alone"):
        means = fit.predict(table, target="mean")
    assert means["lower"].isna().equals(table["lone"] == 1)
    assert fit.predict(table)["lower"].notna().all()
    with pytest.raises(cj.DataError, match="in one cluster"):
        cj.regress("y ~ x", table.assign(firm=1), cluster="firm")


def test_a_level_of_one_row_or_of_tied_rows_never_has_a_scale_of_zero():
    table = make_table()
    table.loc[0, "g"], table.loc[1:3, ["g", "y"]] = "lone", ["tied", 2.0]
    with pytest.warns(cj.ConjugantWarning, match=r"NaN: g\[lone\], g\[tied\]"):
        summary = cj.regress("y ~ 0 + g", table, robust=True).summary()
    assert summary["sd"].isna().tolist() == [False] * 3 + [True] * 2


@pytest.mark.parametrize("cluster", ["firm", None])
def test_every_interface_drops_the_same_rows_and_agrees(cluster, cli):
    table = make_table().astype({"firm": object})
    table.loc[20, "x"], table.loc[30:31, "firm"] = np.nan, None
    complete = table.dropna(subset=["x", cluster or "x"])
    expected = cj.regress("y ~ x + z", complete, weights="w", **options_for(cluster)).summary()
    table.to_csv("rows.csv", index=False)
    arrays = options_for(None) if cluster is None else {"cluster": table["firm"]}
    with unwarned():
        fits = [
            cj.regress("y ~ x + z", data, weights="w", **options_for(cluster))
            for data in ("rows.csv", iter([table[:70], table[70:]]), table.sample(frac=1, random_state=0))
        ]
        fits.append(cj.regress_arrays(table[["x", "z"]], table["y"], weights=table["w"], **arrays))
    flags = ["--cluster", cluster] if cluster else ["--robust"]
    assert (
        "allow for"
        in cli("regress", "rows.csv", "y ~ x + z", "--weights", "w", *flags, "-o", "fit.cj").stdout
    )
    for fit in [*fits, cj.load("fit.cj")]:
        pd.testing.assert_frame_equal(fit.summary(), expected, rtol=1e-8)


def test_a_column_far_from_zero_or_repeated_changes_nothing():
    table = make_table()
    expected = cj.regress("y ~ x + z", table, cluster="firm").summary().loc["x"]
    with pytest.warns(cj.ConjugantWarning, match="Not identified"):
        fit = cj.regress("y ~ x + z + I(2 * z)", table.assign(x=table["x"] + 1e8), cluster="firm")
    pd.testing.assert_series_equal(fit.summary().loc["x"], expected, rtol=1e-5)


@pytest.mark.parametrize("cluster", ["firm", None])
def test_many_clusters_in_many_blocks_give_the_same_scales_and_nearly_the_same_intervals(
    cluster, monkeypatch
):
    table = make_table(6000, 2000).assign(rare=lambda rows: rows["firm"] % 400 == 7)
    expected = cj.regress("y ~ x + z + rare", table, **options_for(cluster)).summary()
    monkeypatch.setattr(reduction, "_MOST_EXACT", 1000)
    monkeypatch.setattr(reduction, "_BLOCK_CELLS", 1500)
    found = cj.regress("y ~ x + z + rare", table, **options_for(cluster)).summary()
    np.testing.assert_allclose(found["scale"], expected["scale"], rtol=1e-9)
    np.testing.assert_allclose(
        found["upper"] - found["lower"], expected["upper"] - expected["lower"], rtol=1e-3
    )


@pytest.mark.usefixtures("every_factor_is_large")
@pytest.mark.parametrize("cluster", ["firm", None])
def test_a_saved_fit_answers_the_same_and_holds_rows_only_if_it_says_so(cluster, tmp_path):
    path, sizes = tmp_path / "fit.cj", []
    for table in (make_table(300), make_table(3000)):
        cj.regress("y ~ x + z", table, **options_for(cluster)).save(path)
        sizes.append(path.stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 300
    fit = cj.regress("y ~ x + C(year)", table, **options_for(cluster))
    with pytest.warns(cj.ConjugantWarning, match="Rows of the data"):
        fit.save(path)
    pd.testing.assert_frame_equal(cj.load(path).summary(), fit.summary())
    pd.testing.assert_frame_equal(cj.load(path).sample(5, rng=0), fit.sample(5, rng=0))


@pytest.mark.parametrize("weighting", [{}, {"weights": "w", "frequencies": "n"}])
def test_a_robust_fit_is_stored_without_its_rows_and_answers_the_same(weighting, tmp_path):
    def answers(fit):
        # One, a few and many intervals each have a way to their degrees of freedom.
        predictions = (fit.predict(table[:rows], target="mean").drop(columns="note") for rows in (1, 5, 50))
        return [fit.summary(), fit.sample(5, rng=0), *predictions]

    path, sizes = tmp_path / "fit.cj", []
    for table in (make_table(300), make_table(3000)):
        fit = cj.regress("y ~ x + z", table, robust=True, **weighting)
        expected, pickled = answers(fit), pickle.dumps(fit)
        with warnings.catch_warnings(action="error"):
            fit.save(path)
        sizes.append([len(pickled), path.stat().st_size])
        for restored in (pickle.loads(pickled), cj.load(path)):
            assert isinstance(restored.statistics.sandwich.freedom, FourthMoments)
            for answer, original in zip(answers(restored), expected, strict=True):
                pd.testing.assert_frame_equal(answer, original, rtol=1e-10, atol=0)
    assert np.ptp(sizes, axis=0).max() < 300


def test_what_needs_independent_rows_is_refused():
    table = make_table()
    fit, plain = cj.regress("y ~ x", table, cluster="firm"), cj.regress("y ~ x", table)
    calls = [fit.online, lambda: fit.update(table), lambda: fit.forget(0.5), lambda: fit.merge(plain)]
    for call in [*calls, lambda: plain.merge(fit), lambda: cj.compare({"a": fit, "b": plain})]:
        with pytest.raises(cj.UndefinedError, match="with cluster="):
            call()
    assert fit.loo(table).elpd == plain.loo(table).elpd
    for formula, options, words in [
        ("y ~ x", {"cluster": ["firm", "year"]}, "one column"),
        ("y ~ x", {"cluster": "frim"}, "firm"),
        ("y ~ x", {"robust": "HC3"}, "True or False"),
        ("y ~ x", {"robust": True, "by": "g"}, "one regression"),
        ("y ~ x", {"robust": True, "prior": cj.priors.Shrinkage()}, "default prior"),
        ("y ~ x", {"cluster": "firm", "missing": "impute"}, "imputations"),
        ("y ~ x + (1 | g)", {"cluster": "firm"}, "multilevel"),
    ]:
        with pytest.raises(cj.InputError, match=words):
            cj.regress(formula, table, **options)


def make_outcomes(rows=400):
    table, rng = make_table(rows, 25), np.random.default_rng(1)
    eta = 0.2 * table["x"] + 0.3 * table["z"] + rng.normal(0, 0.5, 25)[table["firm"]]
    return table.assign(
        won=rng.random(rows) < stats.logistic.cdf(eta), count=rng.poisson(np.exp(eta) * table["w"])
    )


@pytest.mark.parametrize("cluster", ["firm", None])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_another_family_has_the_sandwich_of_its_working_rows(family, cluster, tmp_path):
    table, is_binomial = make_outcomes(), family == "binomial"
    formula = "won ~ x + z" if is_binomial else "count ~ x + z + offset(log(w))"
    fit = cj.regress(formula, table, family=family, rng=0, **options_for(cluster))
    matrix, summary = model_matrix("x + z", table).to_numpy(), fit.summary()
    eta = matrix @ summary["mean"]
    mean = stats.logistic.cdf(eta) if is_binomial else np.exp(eta) * table["w"].to_numpy()
    weights = mean * (1 - mean) if is_binomial else mean
    response = eta + (table["won" if is_binomial else "count"] - mean) / weights
    expected = by_definition(matrix, response, table[cluster] if cluster else table.index, np.eye(3), weights)
    np.testing.assert_allclose(summary[["scale", "df"]].T, expected, rtol=1e-7)
    row, inverse_link = {"x": [0], "z": [0], "w": [1]}, stats.logistic.cdf if is_binomial else np.exp
    fit.save(tmp_path / "fit.cj")
    means = cj.load(tmp_path / "fit.cj").predict(row, target="mean")
    np.testing.assert_allclose(means.loc[0, "lower"], inverse_link(summary.loc["Intercept", "lower"]))


def test_frequencies_stand_for_repeated_rows_in_another_family():
    table = make_outcomes()
    fits = [
        cj.regress("won ~ x", rows, family="binomial", robust=True, frequencies=frequencies, rng=0).summary()
        for rows, frequencies in [(table, "n"), (table.loc[table.index.repeat(table["n"])], None)]
    ]
    np.testing.assert_allclose(fits[0]["scale"], fits[1]["scale"], rtol=0.01)


def test_a_level_with_no_events_keeps_a_wide_interval():
    table = make_outcomes().assign(won=lambda rows: rows["won"] & (rows["g"] != "c"))
    plain, clustered = (
        cj.regress("won ~ x + g", table, family="binomial", rng=0, **options).summary()["sd"]
        for options in ({}, {"cluster": "firm"})
    )
    assert clustered["g[c]"] > 0.7 * plain["g[c]"]


@pytest.mark.parametrize("cluster", ["firm", None])
@pytest.mark.parametrize("formula", ["won ~ x", "won ~ I(x > 1)"])
def test_separated_events_keep_the_width_that_the_likelihood_gives(formula, cluster):
    table = make_table(60, 12).assign(won=lambda rows: rows["x"] > 1)
    summary = cj.regress(formula, table, family="binomial", rng=0, **options_for(cluster)).summary()
    matrix = model_matrix(formula.partition("~")[2], table).to_numpy(float)
    information = (matrix.T * stats.logistic.pdf(matrix @ summary["mean"])) @ matrix
    assert (summary["scale"] > 0.9 * np.sqrt(np.diag(np.linalg.inv(information)))).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_mean_stays_in_its_range_and_a_ratio_to_a_rare_one_is_given(family):
    table = pd.DataFrame(
        {"g": np.repeat(["a", "b"], 40), "y": np.isin(np.arange(80), [0, 1, *range(42, 80)])}
    )
    fit = cj.regress("y ~ g", table.astype({"y": int}), family=family, robust=True, rng=0)
    lines = np.array([fit.estimate(text).interval() for text in ("Intercept", "Intercept + g[b]")])
    expected = stats.logistic.cdf(lines) if family == "binomial" else np.exp(lines)
    np.testing.assert_allclose(fit.means("g", table)[["lower", "upper"]], expected, rtol=0.01)
    # The logarithm of a ratio of two shares has the variance (1 - p) / events, summed over both.
    ratio, sd = fit.contrasts("g", table, ratio=True).iloc[0], np.sqrt(0.95 / 2 + 0.05 / 38)
    assert np.log(ratio["upper"] / ratio["lower"]) / 4 == pytest.approx(sd, rel=0.1)


def test_the_mean_of_a_logged_response_stays_positive():
    table = pd.DataFrame({"g": np.repeat(["a", "b"], [4, 40])})
    table["y"] = np.exp(np.random.default_rng(0).normal(0, np.where(table["g"] == "a", 3, 0.3)))
    assert (cj.regress("log(y) ~ g", table, robust=True).means("g", table)["lower"] > 0).all()


def test_a_t_with_unequal_noise_has_the_scale_of_its_resamples():
    rng = np.random.default_rng(0)
    loud = np.arange(3000) < 600
    noise = rng.standard_t(4, (101, 3000)) * np.where(loud, 3, 1)
    fit = cj.regress("y ~ loud", {"y": noise[0], "loud": loud}, family="student", robust=True, rng=0)
    scale, df, centres = fit.noise_sd.median(), fit.estimate("tail_df").median(), np.zeros((100, 1))
    for _ in range(50):
        weights = 1 / (df + ((noise[1:, loud] - centres) / scale) ** 2)
        centres = np.average(noise[1:, loud], 1, weights, keepdims=True)
    assert fit.estimate("Intercept + loud").scale == pytest.approx(centres.std(), rel=0.2)
