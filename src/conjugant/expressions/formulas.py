"""Parse a formula into a tree whose leaves are expressions.

    formula      variable ~ sum
    sum          products joined by + or -, which may also come first
    product      interactions joined by * or /
    interaction  powers joined by :
    power        an operand, perhaps with ** or ^ and a whole number
    operand      a variable, 0, 1, a dot, (sum), (sum | sum) or (sum || sum)
    variable     a name, or a call such as log(x), whose brackets hold expressions

So `|` makes a multilevel term between variables, and means "or" inside a call.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from conjugant.errors import FormulaError
from conjugant.expressions.misreading import Token, refuse_misreading
from conjugant.expressions.syntax import (
    QUOTED_TOKEN,
    SUBSCRIPT,
    Cursor,
    possible_names,
    token_value,
    tokenize,
    tree_of,
)
from conjugant.expressions.tree import Call, Constant, Name, Node, rewrite, unparse
from conjugant.support import limits


@dataclass(frozen=True)
class TermChain:
    """Operands, each after its sign, applied from left to right. The first sign is + or -."""

    links: tuple[tuple[str, "Terms"], ...]


@dataclass(frozen=True)
class Power:
    """`base ** order`: all products of up to `order` of its terms."""

    base: "Terms"
    order: int


@dataclass(frozen=True)
class Multilevel:
    """`(terms | groups)`, or `(terms || groups)` where the terms' deviations are not `correlated`."""

    terms: TermChain
    groups: TermChain
    correlated: bool


Terms: TypeAlias = Node | TermChain | Power | Multilevel

DOT = Call(".", ())
ZERO, ONE = Constant(0.0), Constant(1.0)

# No arithmetic stands between variables, so a name there may begin with a digit or be a word such as `or`.
_TOKEN = re.compile(
    rf"{QUOTED_TOKEN}|(?P<number>(?>[0-9]+\.?[0-9]*|\.[0-9]+))(?![\w.])"
    rf"|(?P<name>(?:[\w.]{{2,}}|\w){SUBSCRIPT})|(?P<bar>\|\|?)|\*\*|\S"
)


def parse_formula(
    text: str, columns: Collection[str] = (), with_options: Collection[str] = ()
) -> tuple[Node, TermChain]:
    """Return the response and the right side of `text`.

    One of `columns` that the text spells, but that would be read as terms or a number, is refused. The
    functions `with_options` take no column after their first comma.
    """
    limits.enforce(len(text), limits.FORMULA_LENGTH, "The formula's length")
    words = list(_words(text))
    tokens = [token for word in words for token in word]
    refuse_misreading(text, tokens, possible_names(text, columns), with_options)
    values = [
        rewrite(tree_of(text[word[0].start : word[-1].end], word), _unquoted)
        if len(word) > 1
        else word[0].value
        for word in words
    ]
    if values.count("~") != 1 or values[0] == "~":
        raise FormulaError(f"A formula has a response, one ~, and terms, as in 'y ~ x'; {text!r} does not.")
    response, tilde, *right = values
    if tilde == "|":
        raise FormulaError(
            "Nothing follows the response before ~. Pass se=, trials= or weights= as an option."
        )
    if tilde != "~" or not isinstance(response, Name | Call):
        raise FormulaError(
            "The left of ~ must be one response. Put arithmetic inside I(...), and a name with spaces "
            "or signs in backticks."
        )
    if not right:
        raise FormulaError("The formula has nothing after ~. For the mean alone, write 'y ~ 1'.")
    parser = _FormulaParser(text, right)
    terms = parser.sum(0)
    if parser.next in ("|", "||"):
        refuse_bar()
    parser.expect("")
    return response, terms


def _unquoted(node: Node) -> Node:
    """Return patsy's `Q("unit price")` as the name that it is."""
    match node:
        case Call("Q", (Constant(str() as name),), ()):
            return Name(name)
    return node


def refuse_bar() -> NoReturn:
    """Refuse a `|` that does not make a term of its own."""
    raise FormulaError(
        "A multilevel term stands in brackets of its own, and is added to the others with +, as in "
        "y ~ x + (1 + x | group)."
    )


def leaves(tree: Terms) -> Iterator[Node]:
    """Yield the variables, numbers and dots of a tree, as written."""
    if isinstance(tree, TermChain):
        for _, operand in tree.links:
            yield from leaves(operand)
    elif isinstance(tree, Power):
        yield from leaves(tree.base)
    elif isinstance(tree, Multilevel):
        yield from (*leaves(tree.terms), *leaves(tree.groups))
    else:
        yield tree


def _words(text: str) -> Iterator[list[Token]]:
    """Yield each sign, number or name as one token, and each call as all of its tokens."""
    end = 0
    while match := _TOKEN.search(text, end):
        value = Name(match["name"]) if match["name"] else match["bar"] or token_value(match)
        word, depth = [Token(*match.span(), value)], 0
        if match["name"] and text.startswith("(", match.end()):
            for token in tokenize(text, start=match.end()):
                word.append(token)
                depth += (token.value == "(") - (token.value == ")")
                if not depth:
                    break
        yield word
        end = word[-1].end


class _FormulaParser(Cursor):
    """A method for each rule of the grammar. `depth` counts the brackets that are open."""

    def unreadable(self) -> FormulaError:
        if "%in%" in self.text:
            return FormulaError("For b nested in a, write a / b, or a:b for R's b %in% a alone.")
        return FormulaError(
            f"Cannot read the formula {self.text[:200]!r}. Join terms with + - : * or /, put arithmetic "
            "inside I(...), and put a name with spaces or signs in backticks: y ~ `unit price` + I(x / 2)."
        )

    def sum(self, depth: int) -> TermChain:
        limits.enforce(depth, limits.NESTING, "The formula's nesting")
        links: list[tuple[str, Terms]] = []
        while not links or self.next in ("+", "-"):
            subtract = False
            while self.next in ("+", "-"):
                subtract ^= self.take() == "-"
            links.append(("-" if subtract else "+", self.product(depth)))
        return TermChain(tuple(links))

    def product(self, depth: int) -> Terms:
        return self.chain(("*", "/"), self.interaction, depth)

    def interaction(self, depth: int) -> Terms:
        return self.chain((":",), self.power, depth)

    def chain(self, signs: tuple[str, ...], operand: Callable[[int], Terms], depth: int) -> Terms:
        links = [("+", operand(depth))]
        while self.next in signs:
            links.append((str(self.take()), operand(depth)))
        return TermChain(tuple(links)) if len(links) > 1 else links[0][1]

    def power(self, depth: int) -> Terms:
        base = self.operand(depth)
        if not self.accept("**"):
            return base
        if isinstance(base, Name | Call) and base != DOT:
            # R reads x^2 as x crossed with itself, which is x, and says nothing.
            raise FormulaError(f"For a power, write I({unparse(base)} ** 2) or use poly().")
        match self.take():
            case Constant(float(order)) if order >= 1 and order.is_integer():
                return Power(base, int(order))
        raise self.unreadable()

    def operand(self, depth: int) -> Terms:
        token = self.take()
        if token == "(":
            inner = self.sum(depth + 1)
            bar = self.take() if self.next in ("|", "||") else None
            tree = Multilevel(inner, self.sum(depth + 1), correlated=bar == "|") if bar else inner
            self.expect(")")
            return tree
        if token == ".":
            return DOT
        if isinstance(token, str) or (isinstance(token, Constant) and token not in (ZERO, ONE)):
            raise self.unreadable()
        return token
