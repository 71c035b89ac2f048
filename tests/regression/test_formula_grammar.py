"""The terms of a formula, against formulaic's, and what the grammar refuses."""

import formulaic
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import conjugant as cj
from conjugant.expressions import Name, parse, unparse
from conjugant.expressions.formulas import ONE, Multilevel, TermChain, parse_formula
from conjugant.regression.terms.formula import expand
from conjugant.support import limits

COLUMNS = ["y", "a", "b", "c", "unit price"]


def terms_of(formula, columns=COLUMNS):
    """The terms as text, with 1 for the intercept."""
    expanded = expand(formula, columns)
    terms = [":".join(map(unparse, term)) for term in expanded.terms]
    return ["1", *terms] if expanded.intercept else terms


def joined(parts):
    signs = st.sampled_from(["+", " + ", " - ", ":", " : ", "*", " * ", "/"])
    return st.one_of(
        st.builds("{}{}{}".format, parts, signs, parts),
        st.builds("({}{}{})".format, parts, signs, parts),
        st.builds("({} + log(c) + exp(c)){}".format, parts, st.sampled_from(["**2", " ^ 2", "^3", "**1"])),
    )


VARIABLES = st.sampled_from(["a", "b", "c", "`unit price`", "log(a)", "I(a * b - 1)", "poly(b, 2)", "(.)"])
FORMULAS = st.builds(
    "y ~ {}{}{}".format,
    st.sampled_from(["", "0 + ", "1 + ", "-1 + ", "-"]),
    st.recursive(VARIABLES, joined, max_leaves=8),
    st.sampled_from(["", " - 1", " + 0", " + 1", " - 0", " + -a", " - -a"]),
)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(FORMULAS)
def test_terms_and_their_order_equal_formulaics(formula):
    try:
        ours = terms_of(formula)
    except cj.LimitError:
        assume(False)
    except cj.FormulaError as error:
        assert "nothing to estimate" in str(error)  # noqa: PT017
        ours = []
    try:
        theirs = formulaic.Formula(formula, _context={"__formulaic_variables_available__": COLUMNS}).rhs
    except TypeError:  # It cannot nest within no terms, as in (a - a) / b.
        assume(False)
    assert [term.replace("`", "") for term in ours] == [
        ":".join(factor.expr for factor in term.factors) for term in theirs
    ]


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("401k + .hidden + or + Q1[a]", ["`401k`", "`.hidden`", "`or`", "`Q1[a]`"]),
        ("`.` + `a``b` + `a\\`", ["`.`", "`a``b`", "`a\\`"]),
        ("I(a == ':)') + I(b == '~(')", ["I(a == ':)')", "I(b == '~(')"]),
        ("I(a > 1 | b > 1):c", ["I(a > 1 or b > 1):c"]),
        ("a + b\n − a", ["b"]),
        ("(1 + a) + offset(log(b))", ["a"]),
        ("b:a + a:b + a:a", ["a", "b:a"]),
        ("(a - a) / b + c", ["c"]),
    ],
)
def test_odd_formulas(right, terms):
    assert terms_of(f"y ~ {right}", ["y", "401k", ".hidden", "or", "Q1[a]"]) == ["1", *terms]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        *((right, r"I\(1 / x\)") for right in ("1 / a", "a * (1 + b)", "(a - 1)", "b + (0 + a)", "b + 0:a")),
        *((right, r"I\(x \*\* 2\)") for right in ("(a - b)^2", "(a:b)^2", "(a)^2 + .")),
        *((right, r"I\(a \*\* 2\)") for right in ("a^0.5", "b:a**2")),
        *((right, "Cannot read the formula") for right in ("2 * a", "a - 2", "a - $b", "'a'", "{a + b}")),
        *((right, "Cannot read the formula") for right in ("(a + b)^0", "(a + b)^1.5", "(a + b)^c")),
        *((right, "Cannot read the formula") for right in ("(a", "a)", "a +", "()", "(a | )", "a:-b")),
        ("a + log(b c)", r"Cannot read 'log\(b c\)'"),
        ("log(a", r"Cannot read 'log\(a'"),
        ("~ a", "one ~"),
    ],
)
def test_mistakes_are_refused(right, message):
    with pytest.raises(cj.FormulaError, match=message):
        expand(f"y ~ {right}", COLUMNS)


def chain(first, **others):
    signs = {"plus": "+", "within": "/", "by": ":"}
    return TermChain((("+", first), *((signs[sign], operand) for sign, operand in others.items())))


@pytest.mark.parametrize(
    ("term", "tree"),
    [
        ("(1 + x | g)", Multilevel(chain(ONE, plus=Name("x")), chain(Name("g")), correlated=True)),
        ("(log(x)||g)", Multilevel(chain(parse("log(x)")), chain(Name("g")), correlated=False)),
        ("(1 | a/b)", Multilevel(chain(ONE), chain(chain(Name("a"), within=Name("b"))), correlated=True)),
        ("(1 | a:b)", Multilevel(chain(ONE), chain(chain(Name("a"), by=Name("b"))), correlated=True)),
    ],
)
def test_multilevel_terms_are_parsed(term, tree):
    assert parse_formula(f"y ~ z + {term}") == (Name("y"), chain(Name("z"), plus=tree))


@pytest.mark.parametrize("right", ["x | g", "x:(1 | g)", "x - (1 | g)", "((1 | x) | g)"])
def test_a_stray_bar_is_refused_with_what_to_do(right):
    with pytest.raises(cj.FormulaError, match="brackets of its own"):
        cj.regress(f"y ~ {right}", {"y": [1, 2], "x": [3, 4], "g": ["p", "q"]})


def test_only_a_whole_term_that_is_subtracted_lets_curves_meet():
    rng = np.random.default_rng(0)
    table = {name: rng.normal(size=60) for name in "yxz"} | {"g": ["p", "q"] * 30}
    assert "g[q]" not in cj.regress("y ~ (spline(x, 2) * g - g) + z", table).names
    with pytest.raises(cj.FormulaError, match="forced to meet"):
        cj.regress("y ~ spline(x, 2):g + z:(. - g)", table)


def test_formulas_at_the_limits_are_read():
    nested = "a"
    for _ in range(limits.NESTING):
        nested = f"(b + {nested})^1"
    call = "abs(" * limits.NESTING + "a" + ")" * limits.NESTING
    assert terms_of("y ~ " + nested.replace("a", call)) == ["1", "b", call]
    assert (
        len(expand("y ~ " + "+".join(f"x{index}" for index in range(limits.TERMS)), []).terms) == limits.TERMS
    )


@pytest.mark.parametrize(
    ("right", "what"),
    [
        ("a" + " + a" * 50_000, "length"),
        ("(" * 9999 + "a" + ")" * 9999, "nesting"),
        ("(a | " * 9999 + "a" + ")" * 9999, "nesting"),
        ("abs(" * 9999 + "a" + ")" * 9999, "nesting"),
        ("(a + b)^999999999", "number of terms"),
        (".^7 - .^7", "number of terms"),
        ("*".join(["(a + b)"] * 40), "number of terms"),
        ("({} + {})^2".format(*(":".join(f"{x}{n}" for n in range(30)) for x in "ab")), "in one term"),
    ],
    ids=lambda text: text[:20],
)
def test_formulas_past_the_limits_are_refused(right, what):
    with pytest.raises(cj.LimitError, match=what):
        expand(f"y ~ {right}", COLUMNS)


def test_a_name_among_the_options_is_refused_beside_a_date():
    table = {"y": [1, 2, 4], "day": np.arange(3).astype("datetime64[D]")}
    with pytest.raises(cj.FormulaError, match="df is neither"):
        cj.regress("y ~ spline(day, df + 1)", table)
