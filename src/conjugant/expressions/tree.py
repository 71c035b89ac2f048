"""Expression trees, and their one spelling as text."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Name:
    """A column, or an unknown of a posterior."""

    name: str


@dataclass(frozen=True)
class Constant:
    """A number, a quoted text, or True or False."""

    value: float | str | bool


@dataclass(frozen=True)
class Call:
    """A function or an operator. `+`, `and` and `or` take any number of arguments; a - b is a + (-b)."""

    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()


Node: TypeAlias = Name | Constant | Call

LIST = "[]"
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
WORDS = ("and", "or", "not", "True", "False", "TRUE", "FALSE")
PLAIN_NAME = r"[^\W\d][\w.]*"
BINDING = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys(COMPARISONS, 4),
    "+": 5,
    "*": 6,
    "/": 6,
    "-": 7,
    "**": 8,
}


def walk(node: Node) -> Iterator[Node]:
    """Yield every node of a tree, parents first. Keywords hold options, not data, and are left out."""
    yield node
    if isinstance(node, Call):
        for argument in node.arguments:
            yield from walk(argument)


def names_in(node: Node) -> list[str]:
    """Return the distinct names that a tree uses, in order."""
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Name)))


def rewrite(node: Node, change: Callable[[Node], Node]) -> Node:
    """Return a tree with `change` applied to every node, children first."""
    if isinstance(node, Call):
        arguments = tuple(rewrite(argument, change) for argument in node.arguments)
        node = Call(
            node.function, arguments, tuple((key, rewrite(value, change)) for key, value in node.keywords)
        )
    return change(node)


def _spelled(name: str) -> str:
    return name if re.fullmatch(PLAIN_NAME, name) and name not in WORDS else f"`{name.replace('`', '``')}`"


def unparse(node: Node, outer: int = 0) -> str:
    """Return text that parses back to `node`, in brackets if it binds less tightly than `outer`."""
    if isinstance(node, Name):
        return _spelled(node.name)
    if isinstance(node, Constant):
        text = repr(node.value).removesuffix(".0")
        return f"({text})" if text.startswith("-") and outer > BINDING["-"] else text
    if node.function not in BINDING:
        parts = [
            *map(unparse, node.arguments),
            *(f"{_spelled(key)}={unparse(value)}" for key, value in node.keywords),
        ]
        if node.function == LIST:
            return f"({', '.join(parts)}{',' if len(parts) == 1 else ''})"
        return f"{node.function}({', '.join(parts)})"
    binding = BINDING[node.function]
    first, *others = node.arguments
    if not others:
        text = ("-" if node.function == "-" else "not ") + unparse(first, binding)
    else:
        text = unparse(first, binding + (node.function not in ("*", "/")))
    for other in others:
        if node.function == "+" and isinstance(other, Call) and other.function == "-":
            text += f" - {unparse(other.arguments[0], binding + 1)}"
        else:
            text += f" {node.function} {unparse(other, binding + 1)}"
    return f"({text})" if binding < outer else text
