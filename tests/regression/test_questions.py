"""Means, contrasts and slopes, against statsmodels, R's emmeans, and sums over draws and rows."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from patsy import build_design_matrices

import conjugant as cj
from conjugant.errors import DataError, InputError, LimitError, UndefinedError

ENDS = ["mean", "lower", "upper"]


def unbalanced(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.choice(["p", "q", "r"], rows, p=[0.55, 0.3, 0.15])
    b = np.where(rng.random(rows) < np.where(a == "p", 0.3, 0.6), "v", "u")
    x, z = rng.gamma(4, 1, rows) + (a == "q"), rng.normal(2, 1, rows) + (b == "v")
    y = (
        8
        + (a == "q") * (1 + 0.3 * x)
        - (a == "r") * (b == "v")
        + np.sin(x)
        + 0.4 * z
        + rng.normal(0, 1, rows)
    )
    frame = pd.DataFrame({"y": y, "a": a, "b": b, "x": x, "z": z, "k": rng.integers(1, 4, rows)})
    return frame.assign(flag=rng.random(rows) < 0.4, g=rng.integers(0, 12, rows), w=rng.gamma(3, 1, rows))


DATA = unbalanced()


def mean_row(peer, rows, **values):
    info = getattr(peer.model.data, "design_info", None) or peer.model.data.model_spec
    return np.asarray(build_design_matrices([info], rows.assign(**values))[0]).mean(axis=0)


def slope_row(peer, rows):
    return (mean_row(peer, rows, x=rows.x + 1e-5) - mean_row(peer, rows, x=rows.x - 1e-5)) / 2e-5


def ends_of(peer, weights):
    test = peer.t_test(np.array(weights))
    return np.column_stack([test.effect, test.conf_int()])


FORMULAS = [
    "y ~ a + x",
    "y ~ a * b + x",
    "y ~ a * x + b * z",
    "y ~ 0 + a:b + x:z:a",
    "y ~ a * b * x + flag",
    "y ~ a * bs(x, df=5) + b",
    "y ~ a + b + np.log(x):a + I(x * z) + I(x ** 2)",
    "y ~ bs(x, df=4) * z + z:b:a + a * b",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_linear_answers_are_statsmodels_tests_of_averaged_rows(formula):
    fit, peer = cj.regress(formula, DATA), smf.ols(formula, DATA).fit()
    p, q, r = (mean_row(peer, DATA, a=level) for level in "pqr")
    for data in (DATA, None):
        assert_allclose(fit.means("a", data)[ENDS], ends_of(peer, [p, q, r]), rtol=1e-8)
        pairs = fit.contrasts("a", data, pairs=True)
        assert list(pairs.index) == ["q - p", "r - p", "r - q"]
        assert_allclose(pairs[ENDS], ends_of(peer, [q - p, r - p, r - q]), rtol=1e-8)
    parts = [DATA[DATA.b == level] for level in "uv"]
    expected = ends_of(peer, [mean_row(peer, part, a=level) for part in parts for level in "pqr"])
    assert_allclose(fit.means("a", DATA, by="b")[ENDS], expected, rtol=1e-8)
    if "b" in fit.design.kinds:
        assert_allclose(fit.means("a", by="b")[ENDS], expected, rtol=1e-8)
    # patsy's B-splines stop at the ends of the rows.
    inner = DATA[DATA.x.between(DATA.x.min(), DATA.x.max(), "neither")]
    slopes = ends_of(peer, [slope_row(peer, part) for _, part in inner.groupby("a")])
    assert_allclose(fit.slopes("x", inner, by="a")[ENDS], slopes, rtol=1e-6, atol=1e-8)
    chosen = [mean_row(peer, DATA, z=1.0, x=x) for x in (3.0, 5.0)]
    if "z" in fit.design.kinds:
        assert_allclose(
            fit.means("x", DATA, at={"x": [3, 5], "z": 1})[ENDS], ends_of(peer, chosen), rtol=1e-8
        )


@pytest.mark.parametrize("formula", [*FORMULAS[:3], "y ~ 0 + a:b + x:z:a + z:a", FORMULAS[4]])
def test_the_statistics_settle_what_the_rows_do(formula):
    fit = cj.regress(formula, DATA, frequencies="k")
    repeated = DATA.loc[DATA.index.repeat(DATA.k)]
    for ask in (
        lambda *data: fit.slopes("x", *data),
        lambda *data: fit.slopes("x", *data, by="a"),
        lambda *data: fit.means("x", *data, at=[2, 6], by="a"),
        lambda *data: fit.contrasts("a", *data, at={"x": [2, 6]}),
    ):
        assert_allclose(ask(), ask(DATA), rtol=1e-9)
        assert_allclose(ask(), ask(repeated.drop(columns="k")), rtol=1e-9)


def test_what_needs_the_rows_says_so():
    with pytest.raises(UndefinedError, match=r"values of x.*Pass the data"):
        cj.regress("y ~ spline(x, 3)", DATA).slopes("x")
    weighted = cj.regress("y ~ a + x", DATA, weights="w")
    with pytest.raises(UndefinedError, match="Pass the data"):
        weighted.means("a")
    peer = smf.wls("y ~ a + x", DATA, weights=DATA.w).fit()
    rows = [mean_row(peer, DATA, a=level) for level in "pqr"]
    assert_allclose(weighted.means("a", DATA)[ENDS], ends_of(peer, rows))
    assert_allclose(weighted.contrasts("a")[ENDS], ends_of(peer, np.eye(4)[1:3]))


def test_slopes_are_for_each_unit_of_the_column():
    plain = cj.regress("y ~ x + a", DATA).summary().loc["x", ENDS]
    for term in ("scale(x)", "I(x / 50)", "center(2 * x)", "poly(x, 1)", "I(x + 1.7e9)"):
        assert_allclose(cj.regress(f"y ~ {term} + a", DATA).slopes("x", DATA)[ENDS].iloc[0], plain, rtol=1e-6)
    with pytest.raises(UndefinedError, match="contrasts"):
        cj.regress("y ~ C(k)", DATA).slopes("k", DATA)
    with pytest.raises(UndefinedError, match="steps"):
        cj.regress("y ~ I(x > 4)", DATA).slopes("x", DATA)
    assert "jump" in repr(cj.regress("y ~ x * I(x > 4)", DATA).slopes("x", DATA))


@pytest.mark.parametrize(
    "term",
    [
        "sqrt(x) + log10(x + z * z) + log1p(x):exp(-x)",
        "I(z / x) + I(x / (1 + x)) + I(2 ** x) + sin(x):cos(x * z)",
        "abs(x - 4) + max(x - 6, 0) + min(x, z, 3) + log2(x)",
        "spline(log(x), 4) + rbf(x, 3):z + z + fourier(x, 7, 2)",
        "poly(x, 3, raw=True) + sigmoid(x, 2)",
    ],
)
def test_slopes_are_those_of_the_predictions(term):
    fit = cj.regress(f"y ~ {term}", DATA)
    above, below = (fit.predict(DATA.assign(x=DATA.x + step))["mean"].mean() for step in (1e-5, -1e-5))
    assert fit.slopes("x", DATA)["mean"].item() == pytest.approx((above - below) / 2e-5, rel=1e-5)


def test_an_empty_cell_gives_nan_with_its_reason():
    rows = DATA[(DATA.a != "r") | (DATA.b != "v")]
    for response in ("y", "log(y)"):
        with pytest.warns(cj.ConjugantWarning):
            fit = cj.regress(f"{response} ~ a * b + x", rows)
        for data in [rows, None][: 1 + (response == "y")]:
            with pytest.warns(cj.ConjugantWarning, match="no rows in a.r.:b.v."):
                means, within = fit.means("a", data), fit.contrasts("a", data, by="b")
            assert means.isna().all(axis=1).tolist() == [False, False, True]
            assert within.index[within["mean"].isna()].tolist() == [("v", "r - p")]
            assert "no rows in" in within.notes[0]


def by_brute_force(fit, peer, rows, undo, **values):
    """Draws of the mean response, from every row in every draw."""
    info = getattr(peer.model.data, "design_info", None) or peer.model.data.model_spec
    matrix = np.asarray(build_design_matrices([info], rows.assign(**values))[0])
    rng = np.random.default_rng(1)
    variance = peer.ssr / rng.chisquare(peer.df_resid, 8000)
    deviates = np.linalg.cholesky(peer.normalized_cov_params) @ rng.standard_normal((matrix.shape[1], 8000))
    return undo(matrix @ (peer.params.to_numpy()[:, None] + deviates * np.sqrt(variance)), variance).mean(
        axis=0
    )


def assert_like_draws(line, draws):
    expected = np.quantile(draws, [0.5, 0.025, 0.975])
    sd = np.ptp(np.quantile(draws, [0.1587, 0.8413])) / 2
    assert_allclose(line[ENDS], expected, atol=0.05 * (expected[2] - expected[1]))
    assert line["sd"] == pytest.approx(sd, rel=0.06)


@pytest.mark.parametrize(
    ("response", "undo"),
    [
        ("np.log(s)", lambda eta, variance: np.exp(eta + variance / 2)),
        ("np.log10(s + 1)", lambda eta, variance: 10 ** (eta + np.log(10) * variance / 2) - 1),
        ("np.sqrt(s)", lambda eta, variance: eta**2 + variance),
        ("I(s / 10 - 3)", lambda eta, variance: 10 * (eta + 3)),
    ],
)
def test_a_transformed_response_is_answered_in_its_own_units(response, undo):
    rows = DATA.assign(s=np.exp(0.6 * DATA.y - 3))
    formula = f"{response} ~ a * x + b"
    fit, peer = cj.regress(formula, rows), smf.ols(formula, rows).fit()
    p, q = (by_brute_force(fit, peer, rows, undo, a=level) for level in "pq")
    assert_like_draws(fit.means("a", rows).loc["q"], q)
    assert_like_draws(fit.contrasts("a", rows).loc["q - p"], q - p)
    assert_like_draws(fit.contrasts("a", rows, ratio=True).loc["q / p"], q / p)
    above, below = (by_brute_force(fit, peer, rows, undo, x=rows.x + step) for step in (1e-4, -1e-4))
    assert_like_draws(fit.slopes("x", rows).iloc[0], (above - below) / 2e-4)
    assert_allclose(fit.contrasts("b", scale="link")[ENDS].iloc[0], fit.summary().loc["b[v]", ENDS])


def skewed(count=3000, shape=4, size=-0.4):
    rows = unbalanced(count)
    return rows.assign(s=np.exp(3 + rows.z / 4 + size * np.random.default_rng(6).gamma(shape, 1, count)))


def smeared(rows, shift=0, **values):
    peer = smf.ols(f"np.log(s + {shift}) ~ b + z", rows).fit()
    return np.exp(peer.predict(rows.assign(**values))).mean() * np.exp(peer.resid).mean() - shift


@pytest.mark.parametrize(("response", "shift"), [("log(s)", 0), ("I(-log10(s))", 0), ("log1p(s)", 1)])
def test_the_fits_own_rows_give_duans_estimate(response, shift):
    rows = skewed()
    fit = cj.regress(f"{response} ~ b + z", rows)
    means = fit.means("b", iter([rows[:1500], rows[1500:]]))
    assert_allclose(means["mean"], [smeared(rows, shift, b=level) for level in "uv"], rtol=2e-3)
    slope = (smeared(rows, shift, z=rows.z + 1e-4) - smeared(rows, shift, z=rows.z - 1e-4)) / 2e-4
    assert fit.slopes("z", rows)["mean"].item() == pytest.approx(slope, rel=3e-3)
    assert "residuals" in means.notes[0]


def test_a_smeared_mean_has_the_bootstraps_sd():
    rows, rng = skewed(1000, 6, 0.2), np.random.default_rng(0)
    matrix = np.column_stack([np.ones(1000), rows.b == "v", rows.z])
    coefficients = np.linalg.lstsq(matrix, np.log(rows.s))[0]
    noise = rng.choice(np.log(rows.s) - matrix @ coefficients, (1000, 2000))
    errors = np.linalg.lstsq(matrix, noise)[0]
    curves = np.exp(matrix * [1, 0, 1] @ (coefficients[:, None] + errors)).mean(axis=0)
    expected = (curves * np.exp(noise - matrix @ errors).mean(axis=0)).std()
    means = cj.regress("log(s) ~ b + z", rows).means("b", rows)
    assert means["sd"]["u"] == pytest.approx(expected, rel=0.06)


def test_each_group_is_smeared_by_its_own_residuals():
    rows = pd.concat([skewed().assign(h="left"), skewed(size=0.25).assign(h="right")])
    means = cj.regress("log(s) ~ b + z", rows, by="h").means("b", rows)["mean"]
    assert_allclose(
        means.xs("u", level="b"), [smeared(part, b="u") for _, part in rows.groupby("h")], rtol=2e-3
    )


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(s) ~ b + z + (1 | g)", "rng": 0},
        {"formula": "log(s) ~ b + z", "by": "g", "pool": True, "rng": 0},
        {"formula": "log(s) ~ b + z", "cluster": "g"},
        {"formula": "log(s) ~ b + offset(z / 4)", "frequencies": "k"},
    ],
)
def test_other_kinds_of_fit_are_smeared_too(options):
    rows = skewed()
    means = cj.regress(data=rows, **options).means("b", rows, population=True)
    assert means["mean"].mean() == pytest.approx(np.exp(3 + rows.z / 4).mean() / 1.4**4, rel=0.02)


def test_other_rows_are_not_smeared_but_show_the_bias():
    rows = skewed()
    fit = cj.regress("log(s) ~ b + z", rows)
    normal = fit.means("b", rows.drop(columns="s"))
    assert "pass the fit's own rows" in normal.notes[0]
    # The noise's exponential has the mean 1 / 1.4 ** 4, where a normal's would have exp(-1.28).
    with pytest.warns(cj.ConjugantWarning, match="about [5-9]% too large"):
        assert_allclose(fit.means("b", pd.concat([rows, rows]))["mean"], normal["mean"], rtol=1e-3)
    for placeholder in (0.0, 1.0):
        parts = iter([rows[:1500].assign(s=placeholder), rows[1500:].assign(s=placeholder)])
        assert_allclose(fit.means("b", parts)["mean"], normal["mean"], rtol=1e-3)


def test_a_ratio_under_a_logarithm_is_exact_and_needs_no_rows():
    fit = cj.regress("log2(y) ~ a + spline(x, 3)", DATA)
    ratios = fit.contrasts("a", ratio=True)
    assert list(ratios.index) == ["q / p", "r / p"]
    assert_allclose(ratios[ENDS], 2 ** fit.summary().loc[["a[q]", "a[r]"], ENDS])


def test_a_ratio_to_a_mean_that_may_be_zero_is_nan():
    rows = DATA.assign(y=DATA.y - DATA.y[DATA.a == "p"].mean())
    with pytest.warns(cj.ConjugantWarning, match="may be zero"):
        assert cj.regress("y ~ a", rows).contrasts("a", ratio=True).isna().all(axis=None)


def test_many_rows_give_the_same_answers_in_bounded_memory():
    # A fit to few rows leaves the most for the sample to correct.
    fit = cj.regress("log(s) ~ a * x + z", DATA.assign(s=np.exp(DATA.y / 2)))
    many = pd.concat([DATA] * 40)
    for ask in (lambda rows: fit.contrasts("a", rows), lambda rows: fit.slopes("x", rows, by="b")):
        tracemalloc.start()
        found, exact = ask(many), ask(DATA)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < len(many) * 10_000 * 8 / 20
        assert (np.abs(found - exact)[[*ENDS, "sd"]].div(exact["sd"], axis=0) < 0.08).all(axis=None)


def test_each_group_answers_as_its_own_regression():
    fit = cj.regress("y ~ b * x + z", DATA, by="a")
    for data in (DATA, None):
        means, slopes = fit.means("b", data), fit.slopes("x", data)
        for level, rows in DATA.groupby("a"):
            alone = cj.regress("y ~ b * x + z", rows)
            assert_allclose(means.loc[level], alone.means("b", rows))
            assert_allclose(slopes.loc[level], alone.slopes("x", rows).iloc[0])
    between, parts = fit.contrasts("a", DATA).loc["r - p"], fit.means("a", DATA).loc[["r", "p"]]
    assert between["mean"] == pytest.approx(parts["mean"] @ [1, -1], abs=0.04 * between["sd"])
    assert between["sd"] == pytest.approx(np.hypot(*parts["sd"]), rel=0.03)


def test_a_large_factor_is_averaged_over_and_compared():
    rng = np.random.default_rng(2)
    rows = unbalanced(1500).assign(firm=[f"f{code:03}" for code in rng.integers(0, 300, 1500)])
    fit = cj.regress("y ~ a * x + firm", rows)
    assert fit.statistics.large
    for ask in (
        lambda fit, *data: fit.means("a", *data),
        lambda fit, *data: fit.contrasts("firm", *data, at=["f007", "f100", "f200"], pairs=True),
    ):
        expected = ask(fit.dense(), rows)
        assert_allclose(ask(fit), expected, rtol=1e-8)
        assert_allclose(ask(fit, rows), expected, rtol=1e-8)


def test_arrays_are_asked_by_their_columns_names():
    X = DATA[["x", "z", "flag"]].to_numpy(float)
    fit, named = cj.regress_arrays(X, DATA.y), cj.regress("y ~ x + z + flag", DATA)
    for data in (X, (X, DATA.y), None):
        assert_allclose(fit.means("x2", data), named.means("flag"))
        assert_allclose(fit.slopes("x0", data), named.slopes("x"))
    assert list(named.contrasts("flag").index) == ["True - False"]


def test_priors_selections_and_imputations_answer_through_their_own_posteriors():
    holes = DATA[["y", "a", "x", "z"]].mask((DATA.g < 3).to_numpy()[:, None] & [False, False, True, False])
    imputations = cj.impute(holes, m=5, rng=0)
    imputed = cj.regress("y ~ a + x + z", imputations)
    for fit in (
        cj.regress("y ~ a + x + z", DATA, prior=cj.priors.Shrinkage()),
        cj.select("y ~ a + x + z", DATA),
        imputed,
    ):
        pair = fit.estimate("a[r] - a[q]")
        line = fit.contrasts("a", pairs=True).loc["r - q"]
        assert_allclose(line[ENDS], [pair.mean(), *pair.interval()], rtol=1e-4)
        predicted = fit.predict(DATA.assign(a="q"), target="mean")["mean"].mean()
        assert fit.means("a", DATA).loc["q", "mean"] == pytest.approx(predicted, rel=1e-6)
    assert_allclose(imputed.means("a"), imputed.means("a", imputations))


def test_saved_imputations_answer_as_those_in_memory_do(tmp_path):
    holes = DATA[["x", "z"]].assign(s=np.exp(np.random.default_rng(0).exponential(size=len(DATA))))
    fit = cj.regress("log(s) ~ x + z", holes.assign(z=DATA.z.mask(DATA.g < 3)), missing="impute", m=3, rng=0)
    fit.imputations.save(tmp_path / "long.csv")
    saved, held = fit.slopes("x", tmp_path / "long.csv"), fit.slopes("x", fit.imputations)
    assert_allclose(saved, held)
    assert saved.notes == held.notes
    assert "missing cell" not in repr(saved)


@pytest.fixture(scope="module")
def levels():
    effects = np.random.default_rng(3).normal(0, [[0.3], [0.06]], (2, 12))
    rows = DATA.assign(t=DATA.y / 5 + effects[0, DATA.g] + effects[1, DATA.g] * DATA.x)
    rows = rows.assign(s=np.exp(rows.t))
    return rows, cj.regress("log(s) ~ a + x + (x | g)", rows, rng=0)


def test_multilevel_rows_keep_their_own_levels(levels):
    rows, fit = levels
    slopes = fit.slopes("x", by="g", scale="link")
    assert list(slopes.index) == list(range(12))
    assert_allclose(slopes, fit.slopes("x", rows, by="g", scale="link"), atol=1e-12)
    own = fit.estimate("x + x:g[3]", rng=0)
    assert_allclose(slopes.loc[3, ENDS], [own.mean(), *own.interval()], atol=0.2 * own.std())
    logs = fit.predictive(rows.assign(a="r"), target="mean").rvs(2000, rng=0)
    assert_like_draws(fit.means("a", rows, scale="link").loc["r"], logs.mean(axis=1))
    noise = fit.noise_sd.mean() ** 2
    assert_like_draws(fit.means("a", rows).loc["r"], np.exp(logs + noise / 2).mean(axis=1))
    with pytest.raises(DataError, match="population=True"):
        fit.means("a", rows.assign(g=99))


def test_the_population_is_averaged_over_its_levels(levels):
    rows, fit = levels
    line = fit.slopes("x", population=True, scale="link").iloc[0]
    assert_allclose(line[ENDS], fit.summary().loc["x", ENDS])
    draws = {name: values.ravel() for name, values in fit.population_draws.items()}
    first, second = draws["sd(Intercept | g)"], draws["sd(x | g)"]

    def mean_at(x):
        spread = first**2 + (second * x) ** 2 + 2 * x * first * second * draws["corr(Intercept, x | g)"]
        return np.exp(draws["Intercept"] + draws["x"] * x + (spread + draws["noise_sd"] ** 2) / 2)

    options = {"at": {"x": [5], "a": "p"}, "population": True}
    for answer, expected in (
        (fit.means("x", **options), mean_at(5)),
        (fit.slopes("x", **options), (mean_at(5.0001) - mean_at(4.9999)) / 0.0002),
    ):
        assert_allclose(answer[ENDS].iloc[0], np.quantile(expected, [0.5, 0.025, 0.975]), rtol=1e-5)
    assert fit.means("a", rows.drop(columns="g"), population=True).notna().all(axis=None)


def test_pooled_groups_and_their_population():
    fit = cj.regress("y ~ x", DATA, by="g", pool=True, rng=0)
    assert_allclose(fit.slopes("x")[ENDS], fit.summary().xs("x", level="coefficient")[ENDS])
    assert_allclose(fit.slopes("x", population=True)[ENDS].iloc[0], fit.population().loc["x", ENDS])


def test_curves_by_level_keep_their_own_heights():
    fit = cj.regress("y ~ smooth(x, by=b)", DATA, rng=0)
    u, v = (fit.predict(DATA.assign(b=level), target="mean")["mean"].mean() for level in "uv")
    assert fit.contrasts("b", DATA)["mean"].item() == pytest.approx(v - u, abs=1e-6)


def test_rows_with_holes_are_left_out_and_counted():
    fit = cj.regress("y ~ a + x", DATA)
    answer = fit.means("a", DATA.assign(x=DATA.x.where(DATA.index >= 10)).drop(columns=["y", "a"]))
    assert_allclose(answer, fit.means("a", DATA[10:]))
    assert "230 rows, without 10" in repr(answer)
    assert_allclose(fit.means("a", DATA, weights="k"), fit.means("a", DATA.loc[DATA.index.repeat(DATA.k)]))
    assert_allclose(
        fit.means("a", [DATA[DATA.b == "v"], DATA[DATA.b == "u"]], by="b"), fit.means("a", DATA, by="b")
    )


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda fit: fit.means("aa"), InputError, "Did you mean 'a'"),
        (lambda fit: fit.means("x"), InputError, "at=.*slopes"),
        (lambda fit: fit.means(DATA), InputError, "by its name"),
        (lambda fit: fit.means("a", at=["s"]), InputError, "no level 's'"),
        (lambda fit: fit.means("x", at=[1, 1.0]), InputError, "twice"),
        (lambda fit: fit.means("x", at=[np.nan]), InputError, "missing"),
        (lambda fit: fit.means("x", at=[]), InputError, "no values"),
        (lambda fit: fit.means("a", by="a"), InputError, "by="),
        (lambda fit: fit.means("a", by="k"), UndefinedError, "values of k"),
        (lambda fit: fit.means("a", DATA, by="nothing"), DataError, "nothing"),
        (lambda fit: fit.means("a", DATA.assign(b="new")), DataError, "not seen"),
        (lambda fit: fit.means("a", DATA.assign(x=np.nan)), DataError, "no rows"),
        (lambda fit: fit.means("a", scale="log"), InputError, "scale"),
        (lambda fit: fit.means("a", level=95), InputError, "level"),
        (lambda fit: fit.means("a", ratio=True), TypeError, "ratio"),
        (lambda fit: fit.contrasts("x", at=[1]), InputError, "two or more"),
        (lambda fit: fit.contrasts("x", at=range(9000), pairs=True), LimitError, "number of answers"),
    ],
)
def test_mistakes_are_named(ask, error, message):
    with pytest.raises(error, match=message):
        ask(cj.regress("y ~ a + b + x", DATA))


def test_a_response_that_cannot_be_undone_is_refused():
    fit = cj.regress("I(1 / y) ~ a", DATA)
    with pytest.raises(UndefinedError, match="scale='link'"):
        fit.means("a")
    assert_allclose(fit.means("a", scale="link")["mean"], (1 / DATA.y).groupby(DATA.a).mean())
    assert "Mean y - z by a" in repr(cj.regress("I(y - z) ~ a", DATA).means("a"))


def test_answers_print_plot_and_fill_the_report(tmp_path):
    fit = cj.regress("y ~ a * x", DATA)
    answer = fit.contrasts("a", at={"x": [2, 4, 6]}, level=0.9)
    assert "95%" in repr(answer)
    assert "<table" in answer._repr_html_()
    assert type(answer.reset_index()) is pd.DataFrame
    assert [line.get_label() for line in answer.plot().lines[:2]] == ["q - p", "r - p"]
    assert [text.get_text() for text in fit.means("a").plot().get_yticklabels()] == list("pqr")
    fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text()
    assert all(
        title in page for title in ("Mean y by a", "Differences in mean y by a", "Average change in y")
    )


def test_clustered_answers_take_the_sandwich():
    rows = DATA.assign(s=np.exp(DATA.y / 10))
    fit = cj.regress("log(s) ~ b + x", rows, cluster="g")
    coefficient = fit.summary().loc["b[v]", ENDS]
    assert_allclose(fit.contrasts("b", scale="link")[ENDS].iloc[0], coefficient)
    assert_allclose(fit.contrasts("b", ratio=True)[ENDS].iloc[0], np.exp(coefficient))
    # So small a difference is the coefficient times the mean.
    for data in (rows, pd.concat([rows] * 10)):
        difference = fit.contrasts("b", data).iloc[0]
        assert_allclose(
            difference[ENDS], coefficient * fit.means("b", rows)["mean"].mean(), atol=0.05 * difference["sd"]
        )
    plain = cj.regress("y ~ b", rows, cluster="g")
    ratio = plain.estimate("1 + b[v] / Intercept", rng=0)
    assert_allclose(
        plain.contrasts("b", ratio=True)[ENDS].iloc[0], ratio.ppf([0.5, 0.025, 0.975]), atol=0.2 * ratio.std()
    )


@pytest.mark.parametrize("rows", [600, 30_000])
def test_logistic_answers_are_statsmodels_margins(rows):
    data = unbalanced(rows).assign(won=lambda frame: (frame.y > 9.3) * 1)
    fit, peer = (
        cj.regress("won ~ b + x + z", data, family="binomial", rng=0),
        smf.logit("won ~ b + x + z", data),
    )
    margins = peer.fit(disp=False).get_margeff(dummy=True)
    ours = pd.concat([fit.contrasts("b", data), fit.slopes("x", data), fit.slopes("z", data)])
    assert (np.abs(ours["mean"] - margins.margeff) < 0.15 * margins.margeff_se).all()
    assert_allclose(ours["sd"], margins.margeff_se, rtol=0.06)


def test_trials_frequencies_and_single_rows_give_the_same_answers():
    single = unbalanced(900).assign(x=lambda frame: frame.x.round())
    single["won"] = np.random.default_rng(5).logistic(size=900) < single.x / 2 - 2 + (single.a == "q")
    totals = single.groupby(["a", "x"], as_index=False).won.agg(events="sum", n="size")
    tallied = single.groupby(["a", "x", "won"], as_index=False).size()
    answers = []
    for formula, rows, options in (
        ("won ~ a + x", single, {}),
        ("events ~ a + x", totals, {"trials": "n"}),
        ("won ~ a + x", tallied, {"frequencies": "size"}),
    ):
        fit = cj.regress(formula, rows, family="binomial", rng=0, **options)
        answers.append(pd.concat([fit.means("a", rows), fit.contrasts("a", rows), fit.slopes("x", rows)]))
    for other in answers[1:]:
        assert ((other["mean"] - answers[0]["mean"]).abs() < 0.1 * other["sd"]).all()


def test_doubling_the_exposure_doubles_the_means_and_slopes():
    rows = DATA.assign(n=np.random.default_rng(4).poisson(DATA.w * np.exp(DATA.y / 8)))
    fit = cj.regress("n ~ a + x + offset(log(w))", rows, family="poisson", rng=0)
    doubled = pd.concat([rows.assign(w=2 * rows.w), rows[:5].assign(w=0.0)])
    assert_allclose(fit.means("a", doubled), 2 * fit.means("a", rows))
    assert_allclose(fit.slopes("x", doubled)[ENDS], 2 * fit.slopes("x", rows)[ENDS])
    rate = fit.predict(rows.assign(w=1.0), target="mean")["mean"].mean()
    assert fit.slopes("w", rows)["mean"].item() == pytest.approx(rate, rel=1e-3)
    assert_allclose(fit.contrasts("a", ratio=True)[ENDS], np.exp(fit.summary().loc[["a[q]", "a[r]"], ENDS]))
    with pytest.raises(DataError, match="'w'"):
        fit.means("a", rows.drop(columns="w"))


def test_a_multilevel_probability_is_that_of_the_predictions():
    rows = DATA.assign(won=DATA.y + DATA.g / 4 > 10.5)
    fit = cj.regress("won ~ b + x + (1 | g)", rows, family="binomial", rng=0)
    few = rows[:20].assign(b="v")
    for population in (False, True):
        expected = fit.predict(few, target="mean", population=population)["mean"].mean()
        found = fit.means("b", few, at=["v"], population=population)
        assert found["mean"].item() == pytest.approx(expected, abs=0.1 * found["sd"].item())


def test_a_row_of_an_unseen_level_is_refused_with_its_label():
    table = pd.DataFrame({"x": np.arange(30.0), "g": [*"abc"] * 10, "y": np.sin(np.arange(30))})
    fit = cj.regress("y ~ x * g", table[table["g"] != "c"])
    with pytest.raises(cj.DataError, match=r"has g 'c'.*where"):
        fit.slopes("x", table)
    pd.testing.assert_frame_equal(fit.slopes("x", cj.read(table, where="g != 'c'")), fit.slopes("x"))
