"""Formulas as people type them from R and patsy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import conjugant as cj
from conjugant.errors import FormulaError

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.gamma(3, 1, 90),
        "z": rng.normal(size=90),
        "k": rng.choice([4, 6, 8], 90),
        "g": rng.choice(list("abc"), 90),
        "unit price": rng.random(90),
    }
).assign(y=lambda rows: np.sin(rows.x) + rows.k / 4 + rng.normal(size=90))


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("factor(k) * z", "C(k) * z"),
        ("as.factor(k)", "C(k)"),
        ("factor(g, levels=c('c', 'a', 'b'))", "C(g, levels=['c', 'a', 'b'])"),
        ('relevel(g, ref = "b")', "C(g, reference='b')"),
        ('relevel(factor(k), "8")', "C(k, reference=8)"),
        ("C(g, Treatment)", "g"),
        ("C(k, Treatment(reference=6))", "C(k, reference=6)"),
        ("ns(x, df = 4)", "spline(x, 4)"),
        ("ns(x, knots=c(2, 4), Boundary.knots=c(0, 12))", "spline(x, knots=[2, 4], range=(0, 12))"),
        ("(x + z + g)^2", "x + z + g + x:z + x:g + z:g"),
        ("log(x, 2) + pmax(z, 0) + np.power(x, 2)", "log2(x) + max(z, 0) + I(x ** 2)"),
        (". - Q('unit price') - k + factor(k)", "x + z + g + C(k)"),
    ],
)
def test_a_foreign_spelling_is_our_own(typed, ours, tmp_path):
    fit = cj.regress(f"y ~ {typed}", DATA)
    assert_allclose(fit.summary(), cj.regress(f"y ~ {ours}", DATA).summary(), rtol=1e-9)
    fit.save(tmp_path / "fit.cj")
    pd.testing.assert_frame_equal(
        cj.load(tmp_path / "fit.cj").update(DATA).predict(DATA), fit.update(DATA).predict(DATA)
    )


@pytest.mark.parametrize(
    "terms",
    [
        'C(g, Treatment("b"))',
        "Q('unit price')",
        "bs(x, df=6)",
        "bs(x, 3)",
        "bs(x, df=4, degree=1)",
        "bs(x, knots=[2, 4], degree=2, lower_bound=0, upper_bound=15)",
    ],
)
def test_coefficients_are_patsys(terms):
    ours, peer = cj.regress(f"y ~ {terms}", DATA).summary(), smf.ols(f"y ~ {terms}", DATA).fit()
    assert_allclose(ours[["lower", "upper"]], peer.conf_int(), rtol=1e-8)


def test_a_coefficient_is_named_as_typed_and_found_either_way():
    fit = cj.regress("y ~ factor(k) + ns(x, df=2)", DATA)
    assert fit.names == ["Intercept", "factor(k)[6]", "factor(k)[8]", "ns(x, df=2)[1]", "ns(x, df=2)[2]"]
    assert fit.prob("k[8] > spline(x, 2)[1]") == fit.prob("factor(k)[8] > ns(x, df = 2)[1]")
    assert list(fit.means("factor(k)").index) == [4, 6, 8]


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("relevel(factor(k), ref=2)", "reference='b'"),
        ("factor(k, labels=c('a', 'b', 'c'))", "levels="),
        ("ordered(k)", "levels="),
        ("C(g, Sum)", "means and contrasts"),
        ("C(g, contr.treatment(3, base=2))", "reference='b'"),
        ("ns(x, 3, intercept=TRUE)", "no constant"),
        ("ns(x, df=3, Boundary.knots=c(0, 12))", "knots between"),
        ("bs(x, df=2)", "at least the degree"),
        ("cr(x, df=4)", r"spline\(x, 4\)"),
        ("ifelse(x > 2, 1, 0)", r"I\(x > 5\)"),
        ("s(g, bs='re')", r"\(1 \| g\)"),
        ("mi(x)", "impute"),
        ("g %in% k", "a / b"),
    ],
)
def test_what_has_no_exact_match_is_refused_with_our_spelling(terms, advice):
    with pytest.raises(FormulaError, match=advice):
        cj.regress(f"y ~ {terms}", DATA)


def test_cbind_gives_the_trials():
    rows = DATA.assign(n=DATA.k + 3, events=(DATA.k * DATA["unit price"]).round())[["events", "n", "x"]]
    typed = cj.regress("cbind(events, n - events) ~ .", rows, family="binomial", rng=0)
    ours = cj.regress("events ~ x", rows, family="binomial", trials="n", rng=0)
    pd.testing.assert_frame_equal(typed.summary(), ours.summary())
    with pytest.raises(FormulaError, match="family='binomial'"):
        cj.regress("cbind(events, n - events) ~ x", rows)
    with pytest.raises(FormulaError, match="trials='n'"):
        cj.regress("cbind(events, n) ~ x", rows, family="binomial")
