import ast
import random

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


def random_expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(["a", "b", "3", "2.", ".5", "0.25", "1e3", "2.5E-2", "1.e+1"])
    left, right = (random_expression(rng, depth - 1) for _ in range(2))
    sign = rng.choice(["+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!=", "and", "or"])
    return rng.choice([*[f"{left} {sign} {right}"] * 5, f"({left})", f"-{left}", f"+{left}", f"not {left}"])


def bracketed(node):
    """Python's tree as text that leaves no precedence to decide, and with its own value for each number."""
    signs = {"Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "Pow": "**", "Lt": "<", "LtE": "<=", "Gt": ">"}
    signs |= {"GtE": ">=", "Eq": "==", "NotEq": "!=", "USub": "-", "UAdd": "+"}
    match node:
        case ast.BinOp(left, sign, right):
            parts = [left, sign, right]
        case ast.UnaryOp(sign, operand):
            parts = [sign, operand]
        case ast.BoolOp(sign, operands):
            parts = [part for each in operands for part in (sign, each)][1:]
        case ast.Compare(left, relations, others):
            parts = [left, *(part for pair in zip(relations, others, strict=True) for part in pair)]
        case ast.Name() | ast.Constant():
            return ast.unparse(node)
        case _:
            return signs.get(type(node).__name__, type(node).__name__.lower())
    return f"({' '.join(map(bracketed, parts))})"


def test_comparisons_logic_and_numbers_parse_as_in_python():
    rng = random.Random(0)
    for text in (random_expression(rng, 4) for _ in range(1000)):
        try:
            tree = ast.parse(text, mode="eval").body
        except SyntaxError:
            with pytest.raises(cj.FormulaError):
                parse(text)
        else:
            assert parse(text) == parse(bracketed(tree)), text


def test_a_point_mass_at_zero_is_inside_any_band():
    fit = cj.regress("y ~ g", {"y": np.arange(12.0) % 5, "g": list("abc") * 4})
    asked = ("abs(g[a]) > 0", "abs(g[a]) >= 0", "abs(g[a]) < 0", "abs(g[a]) <= 0")
    assert [fit.prob(each) for each in asked] == [0, 1, 0, 1]
