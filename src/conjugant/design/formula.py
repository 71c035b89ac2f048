"""Expand a formula into terms.

formulaic does the algebra of `+ - : * /`. It would run any Python that it met, so it only ever sees
masks such as `v0`; what they stand for goes through our own expression parser.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from conjugant import limits
from conjugant.design.variables import WITH_OPTIONS
from conjugant.errors import FormulaError, InputError, unknown_name
from conjugant.expressions import Name, Node, names_in, parse, refuse_misread_formula, unparse
from conjugant.tables import name_key

# formulaic copies a sum's terms at every +, so a long sum is bracketed by the hundred.
_LONG_SUM = re.compile(r"(v\d+) \+ ((?:v\d+ \+ ){99}v\d+) \+ ")


@dataclass(frozen=True)
class Formula:
    """A response and terms, by degree and then as written. A term is a product of variables.

    `subtracted` are the terms that the formula takes away with `-`, if it has any interaction.
    """

    response: Node
    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    subtracted: frozenset[frozenset[Node]]


def expand(text: str, columns: Collection[str], taken: Collection[str] = ()) -> Formula:
    """The terms of `text`. `.` stands for the `columns` that are neither in the response nor `taken`."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula comes first, as text such as 'y ~ x'; this is a {type(text).__name__}."
        )
    limits.enforce(len(text), limits.FORMULA_LENGTH, "The formula's length")
    refuse_misread_formula(text, columns, WITH_OPTIONS)
    return _expand(text, tuple(columns), tuple(taken)) if "." in text else _expand(text, (), ())


@contextmanager
def _reading(text: str) -> Iterator[None]:
    from formulaic.errors import FormulaicError

    try:
        yield
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, TypeError, LookupError, AttributeError, StopIteration):
        raise FormulaError(
            f"Cannot read the formula {text[:200]!r}. Join terms with + - : * or /, put arithmetic inside "
            "I(...), and put a name with spaces or signs in backticks: y ~ `unit price` + I(x / 2)."
        ) from None


@lru_cache(maxsize=64)
def _expand(text: str, columns: tuple[str, ...], taken: tuple[str, ...]) -> Formula:
    from formulaic.parser import DefaultFormulaParser

    with _reading(text):
        words = _words(text)
        if words.count("~") != 1 or words[0] == "~":
            raise FormulaError(
                f"A formula has a response, one ~, and terms, as in 'y ~ x'; {text!r} does not."
            )
        response, tilde, *right = words
        if tilde != "~" or isinstance(response, str):
            raise FormulaError(
                "The left of ~ must be one response. Put arithmetic inside I(...), and a name with spaces "
                "or signs in backticks."
            )
        if not right:
            raise FormulaError("The formula has nothing after ~. For the mean alone, write 'y ~ 1'.")

        masks = {word: "" for word in right if not isinstance(word, str)}
        others = _dot_columns(response, list(masks), columns, taken) if "." in right else []
        masks = {node: f"v{index}" for index, node in enumerate(masks | dict.fromkeys(others, ""))}
        masked = " ".join(word if isinstance(word, str) else masks[word] for word in right)
        masked = _LONG_SUM.sub(r"\1 + ( \2 ) + ", masked)
        context = {"__formulaic_variables_available__": [masks[node] for node in others]}

        parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
        _check_size(parser.get_ast(masked), len(others))
        nodes = {mask: node for node, mask in masks.items()}
        parsed: Any = parser.get_terms(masked, context=context)
        products = [[factor.expr for factor in term.factors] for term in parsed.root]
        terms = [tuple(nodes[mask] for mask in product) for product in products if product != ["1"]]
        mentioned: Any = parsed
        if "-" in masked and any(len(term) > 1 for term in terms):
            mentioned = parser.get_terms(masked.replace("-", "+"), context=context)
        subtracted = frozenset(
            frozenset(nodes[factor.expr] for factor in term.factors if factor.expr in nodes)
            for term in set(mentioned.root) - set(parsed.root)
        )

    if not products:
        raise FormulaError("The formula has no terms and no intercept, so there is nothing to estimate.")
    if any(response in term for term in terms):
        raise FormulaError(f"The response {unparse(response)} is also among the predictors.")
    return Formula(response, tuple(sorted(terms, key=len)), ["1"] in products, subtracted)


def _words(text: str) -> list[str | Node]:
    """Operators and numbers as text; names and calls as trees."""
    from formulaic.parser.algos.tokenize import tokenize

    words: list[str | Node] = []
    depth = 0
    for token in tokenize(text):
        kind, word = token.kind.value if token.kind else "", token.token
        depth += (word == "(") - (word == ")")
        limits.enforce(depth, limits.NESTING, "The formula's nesting")
        if kind == "python":
            words.append(parse(word))
        elif kind == "name" and word != ".":
            words.append(Name(word))
        elif "|" in word:
            raise FormulaError("A formula cannot contain |. For a coefficient per group, write x * group.")
        elif word in ("**", "^") and words and not isinstance(words[-1], str):
            # R reads x^2 as x crossed with itself, which is x, and says nothing.
            raise FormulaError(f"For a power, write I({unparse(words[-1])} ** 2) or use poly().")
        elif kind == "operator" and word.startswith("~"):
            words += ["~", word[1:]] if word[1:] else ["~"]
        else:
            # 0.0 and 1.0 are how to write the intercept where a column is called 0 or 1.
            words.append(re.sub(r"^([01])\.0+$", r"\1", word))
    return words


def _dot_columns(
    response: Node, written: list[Node], columns: tuple[str, ...], taken: tuple[str, ...]
) -> list[Node]:
    """What `.` stands for, spelled as the formula spells it where the reader takes the two for one."""
    typed = [name for node in (response, *written) for name in names_in(node) if name not in columns]
    spelling = {name_key(name): name for name in typed}
    names = [spelling.get(name_key(column), column) for column in columns]
    for node in written:
        # `. - typo` must not leave the column in.
        if isinstance(node, Name) and node.name not in names and not node.name.startswith("Unnamed"):
            raise FormulaError(unknown_name("column", node.name, columns))
    left_out = {
        *names_in(response),
        *taken,
        *(name for name, column in zip(names, columns, strict=True) if column in taken),
    }
    return [Name(name) for name in names if name not in left_out]


def _check_size(tree: Any, dot_terms: int) -> None:
    """Bound the number of terms, and the variables in one, from the syntax tree before any are made."""
    order = [tree]
    for node in order:
        order += getattr(node, "args", ())
    sizes: dict[int, float] = {}
    degrees: dict[int, int] = {}
    for node in reversed(order):
        symbol = node.operator.symbol if hasattr(node, "operator") else ""
        operands = [sizes[id(argument)] for argument in getattr(node, "args", ())]
        match symbol, operands:
            case ".", _:
                size = float(dot_terms)
            case ":" | "*", [left, right]:
                size = left * right + (left + right if symbol == "*" else 0)
            case "**" | "^", [1, _] if not dot_terms:
                raise FormulaError(
                    "A term crossed with itself is just that term. For a power, write I(x ** 2)."
                )
            case "**" | "^", [left, _]:
                size = max(left, 2.0) ** min(int(node.args[1].token), 64)
            case _:
                size = sum(operands) or 1.0
        limits.enforce(size, limits.TERMS, "The number of terms in the formula")
        parts = [degrees[id(argument)] for argument in getattr(node, "args", ())]
        degree = sum(parts) if symbol in (":", "*") else max(parts, default=1)
        if symbol == "/":  # Crosses the right with everything on the left.
            degree = max(int(operands[0]), parts[0]) + parts[1]
        limits.enforce(degree, limits.NESTING, "The number of variables in one term")
        sizes[id(node)], degrees[id(node)] = size, degree
