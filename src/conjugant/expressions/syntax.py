"""Parse text into an expression tree.

Python's parser supplies the grammar. Names are masked before it sees them, since a column may be called
`yield` or `Sepal.Length`, and only the few kinds of node in `_Reader.node` are accepted from it.
"""

import ast
import math
import re
from collections.abc import Iterable
from itertools import pairwise

from conjugant import limits
from conjugant.errors import FormulaError, InputError
from conjugant.expressions.tree import LIST, WORDS, Call, Constant, Name, Node

_WORD = r"[^\W\d][\w.]*(?:\[[^\]]*\])?"
_TOKEN = (
    r"`(?P<quoted>(?:[^`]|``)*)`"
    r"""|(?P<text>'(?:[^'\\]|\\[\\'nrtxuU])*'|"(?:[^"\\]|\\[\\"nrtxuU])*")"""
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?P<percent>%)?"
    rf"|(?P<word>{_WORD}(?::{_WORD})*)"
    r"|(?P<other>&&?|\|\|?|[\s^#\\'\"`≤≥−])"
)
_SPELLINGS = {"^": "**", "&": " and ", "|": " or ", "≤": "<=", "≥": ">=", "−": "-"}
_R_WORDS = {"TRUE": "True", "FALSE": "False"}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.USub: "-",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


def parse(text: str, known: Iterable[str] = ()) -> Node:
    """The tree of `text`. Names in `known`, such as `spline(x, 6)[1]`, are recognised without backticks."""
    if not isinstance(text, str):
        raise FormulaError(f"An expression must be text, not {type(text).__name__}.")
    limits.enforce(len(text), limits.FORMULA_LENGTH, "The expression's length")
    reader = _Reader(text, known)
    try:
        return reader.node(ast.parse(reader.masked(), mode="eval").body, 0)
    except InputError:
        raise
    except (SyntaxError, KeyError, ValueError, RecursionError, MemoryError):
        shown = text if len(text) <= 200 else text[:200] + "..."
        raise FormulaError(
            f"Cannot read {shown!r}. Use names, numbers, + - * / **, comparisons and functions such as "
            "log(x), and put a name with spaces or signs in backticks."
        ) from None


def _without_spaces(text: str) -> str:
    return "".join(text.split()).replace('"', "'")


class _Reader:
    def __init__(self, text: str, known: Iterable[str]) -> None:
        self.text = text
        self.names: dict[str, str] = {}
        compact = _without_spaces(text)
        # A bare name like `a-b` or `2` would be arithmetic too, so those need their backticks.
        odd = re.compile(r".*[^\s(].*[\])](:.*)?|.+:.+|[^\W\d]\w*[ '][\w ']+")
        self.known = sorted(
            (name for name in known if _without_spaces(name) in compact and odd.fullmatch(name)),
            key=lambda name: (-len(name), name not in text),
        )

    def masked(self) -> str:
        patterns = (r"\s*".join(map(re.escape, name.split())).replace("'", "['\"]") for name in self.known)
        known = "".join(rf"(?P<known{index}>{each})(?![\w\[:])|" for index, each in enumerate(patterns))
        return re.sub(known + _TOKEN, self._mask, self.text).strip()

    def _mask(self, match: re.Match[str]) -> str:
        kind, token = match.lastgroup or "", match[0]
        if kind == "text":
            return token
        if kind in ("number", "percent"):
            number = float(match["number"]) / (100 if kind == "percent" else 1)
            return f" {number!r} " if math.isfinite(number) else " ? "
        if kind == "other":
            return " " if token.isspace() else _SPELLINGS.get(token[0], "?")
        if kind == "word" and (word := _R_WORDS.get(token, token)) in WORDS:
            return word
        if kind == "quoted":
            token = match["quoted"].replace("``", "`")
        elif kind.startswith("known"):
            token = self.known[int(kind.removeprefix("known"))]
        mask = f"name{len(self.names)}"
        self.names[mask] = token
        return f" {mask} "

    def node(self, syntax: ast.expr, depth: int) -> Node:
        limits.enforce(depth, limits.NESTING, "The expression's nesting")

        def nodes(*children: ast.expr) -> tuple[Node, ...]:
            return tuple(self.node(child, depth + 1) for child in children)

        match syntax:
            case ast.Constant(float() | str() | bool() as value):
                return Constant(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(float() as value)):
                return Constant(-value)
            case ast.Name(mask):
                return Name(self.names[mask])
            case ast.UnaryOp(ast.UAdd(), operand):
                return nodes(operand)[0]
            case ast.UnaryOp(sign, operand):
                return Call(_OPERATORS[type(sign)], nodes(operand))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                # A long sum is flat, not deep.
                terms = []
                while isinstance(syntax, ast.BinOp) and isinstance(syntax.op, ast.Add | ast.Sub):
                    right = nodes(syntax.right)
                    terms.append(Call("-", right) if isinstance(syntax.op, ast.Sub) else right[0])
                    syntax = syntax.left
                return Call("+", (*nodes(syntax), *reversed(terms)))
            case ast.BinOp(left, operator, operand):
                return Call(_OPERATORS[type(operator)], nodes(left, operand))
            case ast.BoolOp(connective, operands):
                return Call(_OPERATORS[type(connective)], nodes(*operands))
            case ast.Compare(left, relations, operands):
                pairs = zip(relations, pairwise(nodes(left, *operands)), strict=True)
                links = tuple(Call(_OPERATORS[type(relation)], pair) for relation, pair in pairs)
                return links[0] if len(links) == 1 else Call("and", links)
            case ast.Tuple(items) | ast.List(items):
                return Call(LIST, nodes(*items))
            case ast.Call(ast.Name(mask), arguments, keywords):
                function = re.sub(r"^(np|numpy|math)\.", "", self.names[mask])
                if not re.fullmatch(r"[^\W\d][\w.]*", function) or function in WORDS:
                    raise SyntaxError
                options = tuple((self.names[each.arg or ""], *nodes(each.value)) for each in keywords)
                return Call(function, nodes(*arguments), options)  # type: ignore[arg-type]
        raise SyntaxError
