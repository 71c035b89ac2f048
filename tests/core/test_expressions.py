from contextlib import suppress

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
    assert evaluate(parse(" + ".join(["a"] * 500)), VALUES.get) == 1000
    with pytest.raises(cj.LimitError):
        parse("abs(" * 60 + "a" + ")" * 60)


TOKENS = [
    *"xyg012.,()[]`'\"+-*/:~|^<>=% ",
    "**",
    "log",
    "spline",
    "C",
    "I",
    "rbf",
    "scale",
    "range=",
    "and",
    "not",
    "1e999",
]
TEXT = st.lists(st.sampled_from(TOKENS), max_size=12).map("".join)
TABLE = {"x": np.arange(12.0), "y": np.arange(12.0) % 5, "g": list("abc") * 4}


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@settings(max_examples=400)
@given(TEXT)
def test_only_our_own_errors_come_out_of_any_text(text):
    fit = cj.regress("y ~ x + g", TABLE)
    for ask in (fit.prob, fit.estimate, cj.priors.from_text, lambda text: cj.regress(f"y ~ {text}", TABLE)):
        with suppress(cj.ConjugantError):
            assert ask(text) is not None
