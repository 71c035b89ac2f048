"""Names in formulas and questions: found however they are typed, and never read as something else."""

import re

import numpy as np
import pandas as pd
import pytest

import conjugant as cj


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, 240), "z": rng.normal(size=240)})
    frame["g"], frame["site"] = rng.choice(list("abc"), 240), rng.choice(list("pqrs"), 240)
    return frame.assign(y=frame.x - 0.1 * frame.x**2 + rng.normal(size=240))


def advice(call):
    """The spellings that a refusal offers."""
    with pytest.raises(cj.FormulaError, match="is a name here") as refusal:
        call()
    return re.findall(r"write (.+?)(?:;|\.$)", str(refusal.value))


@pytest.mark.parametrize(
    ("terms", "typed", "name"),
    [
        ("x + I(x^2)", "I(x^2)", "I(x ** 2)"),
        ("x + I(x^2)", "`I(x^2)`", "I(x ** 2)"),
        ("x + np.log1p(x)", "np.log1p( x )", "log1p(x)"),
        ("x + log(x + 1)", "log(1+x)", "log(x + 1)"),
        ("x + z + I(x*z)", "I(z*x)", "I(x * z)"),
        ("x * z", "z:x", "x:z"),
        ("g * I(x^2)", "I(x**2) : g[b]", "g[b]:I(x ** 2)"),
        ('C(g, reference="c") * x', "g[b]", "C(g, reference='c')[b]"),
        ('C(g, reference="c") * x', "x:C(g,reference = 'c')[b]", "C(g, reference='c')[b]:x"),
        ("g", "C(g)[b]", "g[b]"),
        ("spline(x, 3)", "spline(x, df=3)[2]", "spline(x, 3)[2]"),
    ],
)
def test_a_term_is_found_however_it_is_typed(frame, terms, typed, name):
    fit = cj.regress(f"y ~ {terms}", frame)
    row = fit.summary().loc[name]
    assert fit.estimate(f"2 * {typed}").mean() == pytest.approx(2 * row["mean"])
    assert fit.prob(f"{typed} > 0") == pytest.approx(row["prob_positive"])


def test_every_kind_of_regression_finds_its_terms(frame):
    formula = "y ~ x + z * I(x^2)"
    holed = frame[["x", "z", "y"]].assign(y=frame.y.mask(frame.index % 80 == 0))
    imputed = cj.regress(formula, cj.mvnormal(holed, rng=0).impute(holed, m=2, rng=0))
    separate = cj.regress(formula, frame, by="site")
    pooled = cj.regress(formula, frame, by="site", pool=True, rng=0)
    for fit, around in [
        (imputed, "{}"),
        (cj.select(formula, frame), "{}"),
        (separate, "{}[q]"),
        (pooled, "{}[q]"),
        (pooled, "sd({})"),
        (pooled["q"], "{}"),
    ]:
        typed, named = (fit.estimate(around.format(term)) for term in ("I(x^2):z", "z:I(x ** 2)"))
        assert typed.mean() == named.mean()


def test_a_term_that_is_not_in_the_model_is_never_computed(frame):
    fit = cj.regress("y ~ x + g", frame)
    for typed in ("I(x^2)", "C(g, reference='b')[c]", "x:g[b]"):
        with pytest.raises(cj.FormulaError):
            fit.estimate(typed)


def test_a_column_that_looks_like_arithmetic(frame):
    frame = frame.assign(**{"x-z": frame.x - frame.z, "1": frame.z})
    name, operation = advice(lambda: cj.regress("y ~ x-z", frame))
    assert cj.regress(f"y ~ {name}", frame).names == ["Intercept", "x-z"]
    assert cj.regress(f"y ~ {operation}", frame).names == ["Intercept", "x"]
    name, number = advice(lambda: cj.regress("y ~ 1", frame))
    assert cj.regress(f"y ~ {name}", frame).names == ["Intercept", "1"]
    assert cj.regress(f"y ~ {number}", frame).names == ["Intercept"]
    assert len(cj.regress("y ~ poly(x, 1) + I(z ** 1)", frame).names) == 3

    normal = cj.mvnormal(frame[["x", "z"]].assign(**{"x-z": frame.y}))
    name, operation = advice(lambda: normal.estimate("x-z"))
    assert normal.estimate(name).mean() == pytest.approx(frame.y.mean())
    assert normal.estimate(operation).mean() == pytest.approx((frame.x - frame.z).mean())


@pytest.mark.parametrize("column", ["x:z", "x + z", "log(x)", "x*z"])
def test_a_column_that_looks_like_terms(frame, column):
    expected = cj.regress(f"y ~ {column}", frame).r_squared
    frame = frame.assign(**{column: frame.z**3})
    name, operation = advice(lambda: cj.regress(f"y ~ {column}", frame))
    assert cj.regress(f"y ~ {name}", frame).r_squared == pytest.approx(frame.y.corr(frame[column]) ** 2)
    assert cj.regress(f"y ~ {operation}", frame).r_squared == expected


def test_a_category_that_looks_like_a_number():
    fit = cj.counts({"0": 500, "18-24": 300, "65+": 10, "-": 5, "many": 50})
    name, number = advice(lambda: fit.prob("many > 0"))
    assert (fit.prob(f"many > {name}"), fit.prob(f"many > {number}")) == pytest.approx((0, 1))
    assert advice(lambda: fit.prob("18-24 > many"))[0] == "`18-24`"
    assert advice(lambda: fit.prob("65+ > many")) == ["`65+`"]
    assert fit.prob("`0` - `-` > 0.05") == pytest.approx(1)


def test_a_simulated_quantity_is_shown_by_its_median():
    rng = np.random.default_rng(5)
    x = rng.normal(size=6)
    fit = cj.regress("y ~ x", {"x": x, "y": x + rng.normal(size=6)})
    # The exponential of a t has no mean, and its median is the exponential of the t's.
    median = np.exp(fit.estimate("x").median())
    for shown in (fit.answers([], ["exp(x)"], 0.95, 0)["exp(x)"], repr(fit.estimate("exp(x)", rng=0))):
        assert float(re.search(r"median ([\d.]+)", shown)[1]) == pytest.approx(median, rel=0.02)


def test_a_dot_less_the_groups(frame):
    fit = cj.regress("y ~ . - site - g", frame, by="site")
    assert fit.names == ["Intercept", "x", "z"]


@pytest.mark.parametrize(
    "after", ["day >= '2024-04-01'", "'2024-03-31' < day", "day - '2024-03-31' > 0", "not day < '2024-04-01'"]
)
def test_a_date_compared_with_a_date(after, tmp_path):
    frame = pd.DataFrame({"day": pd.date_range("2024-03-29", periods=6), "y": [1, 2, 3, 11, 12, 13]})
    cj.regress(f"y ~ I({after})", frame).save(tmp_path / "step.cj")
    fit = cj.load(tmp_path / "step.cj")
    assert fit.estimate(f"I({after})").mean() == pytest.approx(10)
    assert fit.online().predict({"day": "2024-04-01"})[0] == pytest.approx(12)


@pytest.mark.parametrize("test", ["dose > 0.2", "dose >= 0.7", "dose == 0.2", "0.2 < abs(dose)"])
def test_single_precision_against_a_literal(test):
    frame = pd.DataFrame({"dose": [0.1, 0.2, 0.7, 0.9] * 2, "y": np.arange(8.0) ** 2})
    single, double = (cj.regress(f"y ~ I({test})", frame.astype({"dose": kind})) for kind in ("f4", "f8"))
    pd.testing.assert_frame_equal(single.summary(), double.summary())
