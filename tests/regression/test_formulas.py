import formulaic
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from scipy.special import expit

import conjugant as cj
from conjugant.regression.terms.formula import expand


def make_table(rows):
    rng = np.random.default_rng(0)
    numbers = {name: rng.uniform(1, 10, rows) for name in ("x", "z")}
    factors = {
        name: rng.choice(list(levels), rows) for name, levels in (("a", "pqr"), ("b", "uv"), ("c", "klm"))
    }
    return pd.DataFrame({"y": np.sin(numbers["x"]) + rng.normal(size=rows) / 4, **numbers, **factors})


@pytest.fixture
def table():
    return make_table(300)


@pytest.mark.parametrize("rows", [300, 9000])
@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "a",
        "0 + a",
        "a + b - 1",
        "a:x + z",
        "x * a",
        "a * b",
        "a:b",
        "0 + a:b",
        "a / x",
        "a / b",
        "a * b * c",
        "a:b:c",
        "x:a:b + z:a + c",
        "x * z * b",
        "z:x:a + x:z",
        "(x + a + b) ** 2",
        ". - c",
        "log(x) + I(z ** 2) + log10(z):a",
    ],
)
def test_names_order_and_intervals_equal_formulaic_with_statsmodels(terms, rows):
    table = make_table(rows)
    response, matrix = formulaic.model_matrix(f"y ~ {terms}", table)
    classical, fit = sm.OLS(response, matrix).fit(), cj.regress(f"y ~ {terms}", table)
    assert fit.names == [name.replace("[T.", "[") for name in matrix.columns]
    np.testing.assert_allclose(fit.summary()[["lower", "upper"]], classical.conf_int(), atol=1e-9)
    expected = classical.get_prediction(matrix[:50]).conf_int(obs=True)
    np.testing.assert_allclose(fit.predict(table[:50])[["lower", "upper"]], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("center(x)", lambda x: x - x.mean()),
        ("scale(log(x))", lambda x: (np.log(x) - np.log(x).mean()) / np.log(x).std(ddof=1)),
        ("scale(x, 2, 5)", lambda x: (x - 2) / 5),
        ("I(x^2 + 1)", lambda x: x**2 + 1),
        ("I(x > 5)", lambda x: x > 5),
        (
            "log1p(abs(cos(2 * pi * x))) + sqrt(exp(sin(x)))",
            lambda x: [np.log1p(abs(np.cos(2 * np.pi * x))), np.exp(np.sin(x) / 2)],
        ),
        ("poly(x, 2, raw=True)", lambda x: [x, x**2]),
        ("poly(x, 2, range=(0, 10))", lambda x: [x / 5 - 1, 1.5 * (x / 5 - 1) ** 2 - 0.5]),
        ("rbf(x, 3, range=(0, 10))", lambda x: [np.exp(-((x - centre) ** 2) / 50) for centre in (0, 5, 10)]),
        ("rbf(x, 2, width=2)", lambda x: [np.exp(-((x - centre) ** 2) / 8) for centre in (x.min(), x.max())]),
        ("sigmoid(x, 3, range=(0, 10))", lambda x: [expit(2 * (x - centre) / 5) for centre in (0, 5, 10)]),
        (
            "fourier(x, 7, 2)",
            lambda x: [wave(2 * np.pi * k * x / 7) for k in (1, 2) for wave in (np.sin, np.cos)],
        ),
    ],
)
def test_terms_have_the_columns_that_they_say(table, term, columns):
    by_hand = np.atleast_2d(columns(table["x"].to_numpy())).T
    expected = sm.OLS(table["y"], np.column_stack([np.ones(300), by_hand])).fit().params
    np.testing.assert_allclose(cj.regress(f"y ~ {term}", table).posterior.mean, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("term", "knots"),
    [("spline(x, 4, range=(0, 12))", [3, 6, 9]), ("spline(x, knots=[7, 2], range=(0, 12))", [2, 7])],
)
def test_a_spline_equals_patsys_natural_cubic(table, term, knots):
    def basis(values):
        return np.asarray(patsy.cr(values, knots=knots, lower_bound=0, upper_bound=12))

    new = np.linspace(-3, 15, 19)
    expected = (
        sm.OLS(table["y"].to_numpy(), basis(table["x"])).fit().get_prediction(basis(new)).conf_int(obs=True)
    )
    fit = cj.regress(f"y ~ {term}", table)
    np.testing.assert_allclose(fit.predict({"x": new})[["lower", "upper"]], expected, atol=1e-9)
    assert len(fit.names) == len(knots) + 2


def test_a_text_column_can_be_tested_for_a_level(table):
    fit = cj.regress("y ~ I(a == 'q') + I(x * (b != 'u'))", table)
    by_hand = np.column_stack([table["a"] == "q", table["x"] * (table["b"] != "u")])
    np.testing.assert_allclose(fit.posterior.mean, sm.OLS(table["y"], sm.add_constant(by_hand)).fit().params)


def test_a_basis_interacts_like_any_number(table):
    fit = cj.regress("y ~ a * spline(x, 3, range=(0, 10)) + z:poly(x, 2, raw=True):b", table)
    assert fit.names[3:7] == [
        *(f"spline(x, 3, range=(0, 10))[{each}]" for each in (1, 2, 3)),
        "a[q]:spline(x, 3, range=(0, 10))[1]",
    ]
    peer = "y ~ a * cr(x, knots=[10/3, 20/3], lower_bound=0, upper_bound=10, constraints='center')"
    peer += " + z:(x + I(x**2)):b"
    np.testing.assert_allclose(
        fit.predict(table)["mean"], sm.formula.ols(peer, table).fit().fittedvalues, atol=1e-9
    )


def test_a_spline_continues_as_a_line_with_a_wider_band():
    x = np.linspace(0, 10, 200)
    fit = cj.regress(
        "y ~ spline(x, 6)", {"x": x, "y": np.sin(x) + np.random.default_rng(0).normal(size=200) / 5}
    )
    assert fit.names[1] == "spline(x, 6)[1]"
    result = fit.predict({"x": [10 - 1e-6, 10, 11, 12]})
    slopes = np.diff(result["mean"]) / [1e-6, 1, 1]
    assert slopes == pytest.approx([slopes[0]] * 3, rel=1e-6)
    assert (np.diff(result["sd"]) > 0).all()
    assert result["note"].tolist() == ["", "", "extrapolated", "extrapolated"]


@pytest.mark.parametrize("basis", ["rbf", "sigmoid"])
@pytest.mark.parametrize("prior", [None, cj.priors.Gaussian.isotropic(2.0, 25.0)])
def test_localised_bases_are_the_textbook_inside_and_wider_beyond(basis, prior):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 90)
    y = np.sin(2 * np.pi * x) + rng.normal(size=90) / 5

    def features(values):
        distances = (values[:, None] - np.linspace(0, 1, 6)) / 0.2
        return np.exp(-(distances**2) / 2) if basis == "rbf" else expit(2 * distances)

    fit, textbook = (
        cj.regress(f"y ~ {basis}(x, 6, range=(0, 1))", {"x": x, "y": y}, prior=prior),
        cj.regress_arrays(features(x), y, prior=prior),
    )
    new = np.array([0, 0.4, 1, 1.1, -0.3, 5])
    curve = features(x) @ textbook.posterior.mean[1:]
    floor = max(2 * curve.var(), np.sqrt(np.pi) / 2 if prior else 0)
    distance = np.array([0, 0, 0, 0.1, 0.3, 4])
    added = (1 - np.exp(-(distance**2) / 0.08)) * (
        floor + (features(new) @ textbook.posterior.mean[1:] - curve.mean()) ** 2
    )
    for target in ("observation", "mean"):
        ours, theirs = (
            fit.predictive({"x": new}, target=target),
            textbook.predictive(features(new), target=target),
        )
        np.testing.assert_allclose(ours.location, theirs.location, atol=1e-9)
        np.testing.assert_allclose(ours.scale**2, theirs.scale**2 + added, rtol=1e-8)


def test_one_row_far_from_most_bases_leaves_them_at_the_prior():
    fit = cj.regress(
        "y ~ 0 + rbf(x, 9, range=(0, 1))", {"x": [0.8], "y": [-1]}, prior=cj.priors.Gaussian(0, 0.5, 0.2)
    )
    np.testing.assert_allclose(fit.summary().iloc[0, :2], [0, 0.5**0.5], atol=1e-8)
    assert fit.predict({"x": np.linspace(-1, 2, 61)})["sd"].between(0.2, 1.5).all()


def test_the_wider_band_covers_beyond_the_range():
    rng, hits = np.random.default_rng(1), []
    for _ in range(150):
        x = np.r_[rng.uniform(0, 1, 100), rng.uniform(1, 2, 20)]
        y = np.cos(np.outer(x, rng.normal(0, 7, 40)) + rng.uniform(0, 7, 40)).sum(
            axis=1
        ) / 20**0.5 + rng.normal(0, 0.2, 120)
        fit = cj.regress(
            "y ~ rbf(x, 9)", {"x": x[:100], "y": y[:100]}, prior=cj.priors.Gaussian.isotropic(2, 25)
        )
        band = fit.predict({"x": x[100:]}, level=0.9)
        hits.append((band["lower"] < y[100:]) & (y[100:] < band["upper"]))
    assert 0.88 < np.mean(hits) < 0.98


def test_learned_options_come_from_all_rows_of_a_source_read_once(table):
    formula, ordered = "y ~ spline(scale(x), 4) + center(z)", table.sort_values("x")
    streamed = cj.regress(formula, (ordered[start : start + 50] for start in range(0, 300, 50)))
    pd.testing.assert_frame_equal(streamed.summary(), cj.regress(formula, table).summary())


def test_update_keeps_the_first_range_and_merge_says_to_pass_one(table):
    low, high = table[table["x"] < 6], table[table["x"] >= 6]
    first = cj.regress("y ~ spline(x, 3)", low)
    lower, *knots, upper = low["x"].quantile([0, 1 / 3, 2 / 3, 1]).tolist()
    fixed = cj.regress(f"y ~ spline(x, knots={knots}, range=({lower}, {upper}))", table)
    np.testing.assert_allclose(first.update(high, extrapolate=True).summary(), fixed.summary(), rtol=1e-8)
    with pytest.raises(cj.MergeError, match="range="):
        first.merge(cj.regress("y ~ spline(x, 3)", high))
    with pytest.raises(cj.MergeError, match="different terms"):
        first.merge(cj.regress("y ~ x", high))
    with pytest.raises(cj.MergeError, match="different priors"):
        first.merge(cj.regress("y ~ spline(x, 3)", low, prior=cj.priors.Gaussian(0, 1, 1)))


def test_the_reference_level_is_first_in_sorted_or_declared_order(table):
    def levels(term, **columns):
        return [
            name.split("[")[-1][:-1] for name in cj.regress(f"y ~ {term}", table.assign(**columns)).names[1:]
        ]

    assert levels("a") == ["q", "r"]
    assert levels("a", a=pd.Categorical(table["a"], ["unused", "r", "q", "p"])) == ["q", "p"]
    assert levels("C(a, reference='q')") == ["p", "r"]
    assert levels("C(a, levels=['r', 'p', 'q'])") == ["p", "q"]
    assert len(levels("C(n)", n=np.repeat(np.arange(100, 200), 3).astype(str))) == 99
    assert cj.regress('y ~ C(a, reference="q")', table).prob('C(a,reference="q")[p] > -9') > 0.99
    assert levels("C(n)", n=[10.0, 9, 2] * 100) == ["9", "10"]
    assert levels("C(n, reference=10)", n=[10, 9, 2] * 100) == ["2", "9"]


def test_dates_are_days_and_booleans_are_zero_or_one(table):
    days = np.arange(300)
    dated = table.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), flag=days % 2 == 0)
    plain = table.assign(day=days + 19723, flag=1 - days % 2)
    fit = cj.regress("y ~ day + flag", dated)
    pd.testing.assert_frame_equal(fit.summary(), cj.regress("y ~ day + flag", plain).summary())
    np.testing.assert_allclose(
        fit.predict({"day": ["2024-01-01"], "flag": [True]})["mean"], fit.predict(dated[:1])["mean"]
    )
    curved = cj.regress("y ~ spline(day, 2, range=('2024-01-01', '2024-06-01'))", dated)
    assert curved.predict(dated[150:155])["note"].tolist() == ["", "", "", "extrapolated", "extrapolated"]


def test_odd_names_and_the_dot(table, tmp_path):
    odd = table[["y", "x", "z"]].set_axis(["yield", "unit price ($)", "Sepal.Length"], axis=1)
    fit = cj.regress("log(yield + 9) ~ `unit price ($)` + log(Sepal.Length)", odd)
    assert fit.names == ["Intercept", "unit price ($)", "log(Sepal.Length)"]
    assert 0 < fit.prob("`unit price ($)` > log(Sepal.Length)") < 1
    odd.assign(w=1).to_csv(tmp_path / "indexed.csv")
    assert cj.regress("Yield ~ .", tmp_path / "indexed.csv", weights="w").names[1:] == [
        "unit price ($)",
        "Sepal.Length",
    ]


@pytest.mark.parametrize(
    "term",
    [
        "open('made', 'w')",
        "I(__import__('pathlib').Path('made').touch())",
        "{open('made', 'w')}",
        "I([open('made', 'w') for each in x])",
        "I((lambda: open('made', 'w'))())",
        "spline(x, open('made', 'w'))",
        "I(x.tofile('made'))",
    ],
)
def test_a_formula_never_runs_code(table, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for formula in (f"y ~ {term}", f"{term} ~ x"):
        with pytest.raises(cj.InputError):
            cj.regress(formula, table)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y", "one ~"),
        ("y ~", "y ~ 1"),
        ("y ~ 0", "nothing to estimate"),
        ("y + x ~ z", "one response"),
        ("a ~ x", "holds text"),
        ("y ~ y + x", "also among"),
        ("y ~ x z", "backticks"),
        ("y ~ (x)^2", "crossed with itself"),
        ("y ~ x^2", r"I\(x \*\* 2\)"),
        ("y ~ x + (1 | 1)", "a column after it"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ . - zz", "Did you mean 'z'"),
        ("y ~ splin(x, 3)", "Did you mean 'spline'"),
        ("y ~ log(a)", "holds text"),
        ("y ~ log(x - 5)", r"undefined at row .* where x is"),
        ("y ~ spline(x, 2.5)", "whole number"),
        ("y ~ spline(x, 3, colour=1)", r"spline\(x, df, knots, range\)"),
        ("y ~ spline(x, knots=[20])", "inside the range"),
        ("y ~ rbf(x, 3, range=(5, 1))", "lower below upper"),
        ("y ~ log(spline(x, 3))", "outermost"),
        ("y ~ C(a, reference='s')", "no level 's'"),
        ("y ~ poly(x, 1e9)", "limit"),
        ("y ~ " + "*".join(f"I(x + {each})" for each in range(40)), "limit"),
        ("y ~ (x + z + a) ** 99", "limit"),
    ],
)
def test_mistakes_are_explained(table, formula, message):
    with pytest.raises(cj.InputError, match=message):
        cj.regress(formula, table)


def test_an_identifier_is_refused_as_a_factor():
    rows = 50_000
    with pytest.raises(cj.LimitError, match="levels of id"):
        cj.regress("y ~ id", {"y": np.zeros(rows), "id": [f"row-{each}" for each in range(rows)]})


def test_a_long_sum_keeps_its_order_and_what_is_taken_from_it():
    names = [f"x{index}" for index in range(450)]
    formula = expand(f"y ~ z - {' + '.join(names)} - x7 + 0 + x449:z", [])
    assert [":".join(each.name for each in term) for term in formula.terms] == [
        "z",
        *(name for name in names[1:] if name != "x7"),
        "x449:z",
    ]
    assert not formula.intercept


@pytest.mark.parametrize("sign", "/:")
def test_a_term_of_thousands_of_variables_is_refused(sign):
    with pytest.raises(cj.LimitError, match="variables in one term"):
        expand("y ~ " + sign.join(f"x{index}" for index in range(2000)), [])
