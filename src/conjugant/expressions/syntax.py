"""Parse text into an expression tree. Operators bind as they do in Python, and `^` is `**`."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

from conjugant.errors import FormulaError
from conjugant.expressions.misreading import Token, refuse_misreading
from conjugant.expressions.tree import (
    BINDING,
    COMPARISONS,
    LIST,
    PLAIN_NAME,
    WORDS,
    Call,
    Constant,
    Name,
    Node,
)
from conjugant.support import limits

# From each variable of a term, with the texts in square brackets after it, to the name that they stand for.
TermFinder: TypeAlias = Callable[[Sequence[tuple[Node, Sequence[str]]]], str | None]

SUBSCRIPT = r"(?:\[[^\]]{0,1000}+\])?"
_WORD = PLAIN_NAME + SUBSCRIPT
_WORDS = rf"{_WORD}(?::{_WORD})*"
_ESCAPE = r"""\\(?:[\\'"nrt]|x[0-9a-fA-F]{2}|(?:u|U000[0-9a-fA-F]|U0010)[0-9a-fA-F]{4})"""
QUOTED_TOKEN = r"`(?P<quoted>(?:[^`]|``)*)`"
_TOKEN = (
    rf"{QUOTED_TOKEN}"
    rf"""|(?P<text>'(?:[^'\\]|{_ESCAPE})*'|"(?:[^"\\]|{_ESCAPE})*")"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?%?)"
    rf"|(?P<word>{_WORDS})"
    r"|(?P<sign>\*\*|&&|\|\||[<>=!]=|[-+*/^&|<>=≤≥−()\[\],])|(?P<stray>\S)"
)
_QUOTED = r"`(?:[^`]|``)*+`"
_INSIDE = rf"""[^()`'"]|{_QUOTED}|'[^']*+'|"[^"]*+\""""
# Round brackets with all that they hold, to a depth that no term reaches.
_BRACKETS = reduce(lambda inner, _: rf"\((?:{_INSIDE}|{inner})*+\)", range(8), r"\(\)")
_MARK = r"\[((?:[^\]]|\](?=\])){0,1000}+)\]"
_PART = rf"({_QUOTED}|{PLAIN_NAME}(?:\s*{_BRACKETS})?)((?:{_MARK})*+)"
_TERM = rf"{_PART}(?:\s*:\s*{_PART}){{0,50}}"
_SPELLINGS = {"^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "≤": "<=", "≥": ">=", "−": "-"}
_TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}
# A known name that is read whole. One like `a-b` or `2` would be arithmetic too, so it needs its backticks.
_ODD_NAME = re.compile(r"[\s(]*+[^\s(].*[\])]|.+:.+|[^\W\d]\w*[ '][\w ']+")
_IGNORED = "'\" \t\r\n\u00a0"
_INFIX = {**{sign: binding for sign, binding in BINDING.items() if sign != "not"}, "-": BINDING["+"]}


def parse(text: str, known: Iterable[str] = (), find_term: TermFinder | None = None) -> Node:
    """Return the tree of `text`.

    Names in `known`, such as `spline(x, 6)[1]`, are recognised without backticks. One that would be
    arithmetic too, such as `a-b` or `0`, is refused without them.
    """
    if not isinstance(text, str):
        raise FormulaError(f"An expression must be text, not {type(text).__name__}.")
    limits.enforce(len(text), limits.FORMULA_LENGTH, "The expression's length")
    possible = possible_names(text, known)
    tokens = list(tokenize(text, possible, find_term))
    refuse_misreading(text, tokens, possible)
    return tree_of(text, tokens)


def tree_of(text: str, tokens: Iterable[Token]) -> Node:
    """Return the tree of an expression's `tokens`. Its `text` is for messages."""
    parser = _Parser(text, (token.value for token in tokens))
    tree = parser.expression(0, 0)
    parser.expect("")
    _check_size(tree)
    return tree


def _check_size(tree: Node) -> None:
    """Refuse too large a tree. A long product is deep without brackets, and `a < b < c` holds b twice."""
    level, height, size = [tree], 0, 0
    while calls := [node for node in level if isinstance(node, Call)]:
        level = [child for call in calls for child in (*call.arguments, *dict(call.keywords).values())]
        height, size = height + 1, size + len(level)
        limits.enforce(height, 2 * limits.NESTING, "The nesting of the expression's operations")
        limits.enforce(size, 2 * limits.FORMULA_LENGTH, "The expression's length, written out")


def _compact(text: str) -> str:
    return "".join(text.split()).replace('"', "'")


def possible_names(text: str, names: Iterable[str]) -> dict[str, None]:
    """Return those of `names` that the text may spell, give or take spaces and the kind of quotes."""
    # There may be a million names, so most are ruled out by a character that the text lacks.
    compact, possible = _compact(text), filter({*text, *_IGNORED}.issuperset, names)
    return {name: None for name in possible if _compact(name) in compact}


def token_value(match: re.Match[str]) -> str | Node:
    """Return a sign as text, and a name or a constant as a tree. What is neither stays as it was written."""
    kind, token = match.lastgroup, match[0]
    if kind == "word":
        return Constant(_TRUTH[token]) if token in _TRUTH else token if token in WORDS else Name(token)
    if kind == "number" and math.isfinite(number := float(token.removesuffix("%"))):
        return Constant(number / 100 if token.endswith("%") else number)
    if kind == "text":
        return Constant(token[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape"))
    if kind == "quoted":
        return Name(match["quoted"].replace("``", "`"))
    return _SPELLINGS.get(token, token)


def tokenize(
    text: str, known: Collection[str] = (), find_term: TermFinder | None = None, start: int = 0
) -> Iterator[Token]:
    """Yield the tokens from `start`. A known name is one token, and so is a term in another spelling."""
    odd = sorted(filter(_ODD_NAME.fullmatch, known), key=lambda name: (-len(name), name not in text))
    patterns = (r"\s*".join(map(re.escape, name.split())).replace("'", "['\"]") for name in odd)
    whole = "".join(rf"(?P<known{index}>{pattern})(?![\w\[]|\s*:)|" for index, pattern in enumerate(patterns))
    pattern, end = re.compile(whole + _TOKEN), start
    is_plain = not any(map(text.__contains__, "([:`"))
    while match := pattern.search(text, end):
        kind, value, end = match.lastgroup or "", token_value(match), match.end()
        if kind.startswith("known"):
            value = Name(odd[int(kind.removeprefix("known"))])
        elif kind == "stray":
            find_term = None  # The text will be refused, so its terms are not worth a search.
        elif find_term and isinstance(value, Name) and not (is_plain and value.name in known):
            term = re.compile(_TERM).match(text, match.start())
            if term and (term.end() > end or kind == "word"):
                if term[0] not in known and (name := _term_name(term[0], find_term)):
                    value, end = Name(name), term.end()
            elif value.name not in known and re.fullmatch(_TERM, value.name):
                value = Name(_term_name(value.name, find_term) or value.name)
        yield Token(match.start(), end, value)


def _term_name(text: str, find_term: TermFinder) -> str | None:
    try:
        parts = [(parse(part[1]), re.findall(_MARK, part[2])) for part in re.finditer(_PART, text)]
    except FormulaError:
        return None
    return find_term(parts)


class Cursor:
    """A place in the tokens of a text. `next` is the value of the token there, and empty at the end."""

    def __init__(self, text: str, values: Iterable[str | Node]) -> None:
        self.text, self.values = text, iter(values)
        self.next = next(self.values, "")

    def take(self) -> str | Node:
        token, self.next = self.next, next(self.values, "")
        return token

    def accept(self, sign: str) -> bool:
        return self.next == sign and self.take() == sign

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unreadable()

    def unreadable(self) -> FormulaError:
        text = self.text if len(self.text) <= 200 else self.text[:200] + "..."
        return FormulaError(
            f"Cannot read {text!r}. Use names, numbers, + - * / **, comparisons and functions such as "
            "log(x), and put a name with spaces or signs in backticks."
        )


class _Parser(Cursor):
    """Precedence climbing. `depth` counts the brackets, signs and powers that are open."""

    def binding(self) -> int:
        """Return how tightly the next token joins two operands; 0 if it does not."""
        return _INFIX.get(self.next, 0) if isinstance(self.next, str) else 0

    def expression(self, outer: int, depth: int) -> Node:
        """Return all that binds more tightly than `outer`."""
        limits.enforce(depth, limits.NESTING, "The expression's nesting")
        node = self.operand(outer, depth)
        while (binding := self.binding()) > outer:
            if self.accept("**"):
                node = Call("**", (node, self.expression(BINDING["-"], depth + 1)))
                continue
            signs, operands = [], [node]
            while self.binding() == binding:
                signs.append(str(self.take()))
                operands.append(self.expression(binding, depth))
            node = _joined(signs, operands)
        return node

    def operand(self, outer: int, depth: int) -> Node:
        match token := self.take():
            case "not" if outer <= BINDING["not"]:
                return Call("not", (self.expression(BINDING["not"], depth + 1),))
            case "+" | "-":
                node = self.expression(BINDING["-"], depth + 1)
                if token == "-" and isinstance(node, Constant) and isinstance(node.value, float):
                    return Constant(-node.value)
                return Call("-", (node,)) if token == "-" else node
            case "(" if self.next != ")":
                node = self.expression(0, depth + 1)
                if self.accept(")"):
                    return node
                self.expect(",")
                return Call(LIST, (node, *self.call(LIST, ")", depth).arguments))
            case "(" | "[":
                return self.call(LIST, ")" if token == "(" else "]", depth)
            case Name(name) if self.accept("("):
                function = re.sub(r"^((np|numpy|math)\.)+", "", name)
                if re.fullmatch(PLAIN_NAME, function) and function not in WORDS:
                    return self.call(function, ")", depth)
            case Name() | Constant():
                return token
        raise self.unreadable()

    def call(self, function: str, closing: str, depth: int) -> Call:
        """Return the values and then the options, up to the closing bracket."""
        arguments: list[Node] = []
        options: dict[str, Node] = {}
        while not self.accept(closing):
            node = self.expression(0, depth + 1)
            if function != LIST and isinstance(node, Name) and node.name not in options and self.accept("="):
                options[node.name] = self.expression(0, depth + 1)
            elif options:
                raise self.unreadable()
            else:
                arguments.append(node)
            if self.next != closing:
                self.expect(",")
        return Call(function, tuple(arguments), tuple(options.items()))


def _joined(signs: list[str], operands: list[Node]) -> Node:
    """Return the tree of a run of operators that bind alike."""
    node, *others = operands
    if signs[0] in COMPARISONS:
        links = tuple(map(Call, signs, pairwise(operands)))
        return links[0] if len(links) == 1 else Call("and", links)
    if signs[0] in ("and", "or"):
        return Call(signs[0], tuple(operands))
    pairs = zip(signs, others, strict=True)
    if signs[0] in ("+", "-"):
        first = node.arguments if isinstance(node, Call) and node.function == "+" else (node,)
        return Call(
            "+", (*first, *(Call("-", (operand,)) if sign == "-" else operand for sign, operand in pairs))
        )
    for sign, operand in pairs:
        node = Call(sign, (node, operand))
    return node
