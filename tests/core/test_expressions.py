import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conjugant as cj
from conjugant.expressions import Name, evaluate, linear_form, names_in, parse, unparse

VALUES = {Name("a"): np.float64(2), Name("b"): np.float64(3), Name("odd `name`"): np.float64(5)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a - b - 1", -2),
        ("a - (b - 1)", 0),
        ("-a ** 2", -4),
        ("(-a) ** 2", 4),
        ("(-2) ** a", 4),
        ("1 + a^2 * b", 13),
        ("a ** b ** 2", 512),
        ("(a ** b) ** 2", 64),
        ("12 / a / b", 2),
        ("12 / (a * b)", 2),
        ("`odd ``name``` * 10%", 0.5),
        ("np.log(exp(a)) + max(a, b, 1)", 5),
        ("1 < a < b", 1),
        ("a > b or not a > 5", 1),
        ("(a < b) & (b < 1)", 0),
    ],
)
def test_arithmetic_and_its_spelling(text, expected):
    node = parse(text)
    assert evaluate(node, VALUES.get) == pytest.approx(expected)
    assert parse(unparse(node)) == node


def test_coefficient_names_need_no_backticks():
    known = ["x", "x:g[New York]", "spline(x, 6)[1]", "spline(x, 6)[10]", "log(x)", "yield", "Sepal.Length"]
    node = parse("x:g[New York] + spline(x,6)[10] - log(x) > yield * Sepal.Length + x", known)
    assert names_in(node) == ["x:g[New York]", "spline(x, 6)[10]", "log(x)", "yield", "Sepal.Length", "x"]


def test_linear_forms():
    form = linear_form(parse("(a + 2 * (b - a)) / 4 + sqrt(9)"))
    assert (form.weights, form.constant) == ({"a": -0.25, "b": 0.5}, 3)
    assert [linear_form(parse(text)) for text in ("a * b", "1 / a", "exp(a)", "a > 0")] == [None] * 4


def test_a_long_sum_is_fine_and_deep_nesting_is_refused():
    assert evaluate(parse(" + ".join(["a"] * 20_000)), VALUES.get) == 40_000
    with pytest.raises(cj.LimitError):
        parse("abs(" * 60 + "a" + ")" * 60)


ARITHMETIC = st.recursive(
    st.sampled_from(["a", "b", "2.0", ".5"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner).map(" ".join)
        | st.tuples(st.sampled_from(["-{}", "+{}", "({})"]), inner).map(lambda pair: pair[0].format(pair[1]))
    ),
    max_leaves=8,
)


@settings(max_examples=200)
@given(ARITHMETIC)
def test_operators_bind_as_in_python(text):
    names = {"a": np.float64(2), "b": np.float64(3), "half": np.float64(0.5)}
    with np.errstate(all="ignore"):
        expected = eval(text.replace("2.0", "a").replace(".5", "half"), names)
    np.testing.assert_allclose(evaluate(parse(text), VALUES.get), expected, rtol=1e-12)


def test_a_point_mass_at_zero_is_inside_any_band():
    fit = cj.regress("y ~ g", {"y": np.arange(12.0) % 5, "g": list("abc") * 4})
    asked = ("abs(g[a]) > 0", "abs(g[a]) >= 0", "abs(g[a]) < 0", "abs(g[a]) <= 0")
    assert [fit.prob(each) for each in asked] == [0, 1, 0, 1]
