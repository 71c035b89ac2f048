"""Refuse text that spells a name, such as `post-pre` or `0`, where it would be read as arithmetic."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from conjugant.errors import FormulaError
from conjugant.expressions.tree import Constant, Name, Node, unparse


class Token(NamedTuple):
    """A stretch of the text, and what it is read as: a name, a constant, or a sign as text."""

    start: int
    end: int
    value: str | Node


def refuse_misreading(
    text: str, tokens: Sequence[Token], names: Collection[str], with_options: Collection[str] = ()
) -> None:
    """Refuse a run of `tokens` that spells one of `names` in a place where a name could stand.

    No name can stand among the options of the functions `with_options`, and none is meant as an exponent.
    """
    spelled = [name for name in names if unparse(Name(name)) != name and any(map(str.isalnum, name))]
    if not spelled:
        return
    starts = {tokens[place].start: place for place in _operand_places(tokens, with_options)}
    ends = {token.end: place for place, token in enumerate(tokens)}
    for name in sorted(spelled, key=len, reverse=True):
        pattern = r"\s*".join(map(re.escape, name.split()))
        for match in re.finditer(f"(?=({pattern}))", text):
            first, last = starts.get(match.start()), ends.get(match.end(1))
            if first is None or last is None or (first == last and isinstance(tokens[first].value, Name)):
                continue
            if last + 1 < len(tokens) and _starts_operand(tokens[last + 1].value):
                continue
            message = f"{match[1]!r} is a name here, but would not be read as one. "
            message += f"For the name, write {unparse(Name(name))}"
            if arithmetic := _as_arithmetic(tokens[first : last + 1], names, pattern):
                message += f"; for the {'number' if first == last else 'operation'}, write {arithmetic}"
            raise FormulaError(message + ".")


def _starts_operand(value: str | Node) -> bool:
    return not isinstance(value, str) or value == "("


def _ends_operand(value: str | Node) -> bool:
    return not isinstance(value, str) or value in (")", "]")


def _operand_places(tokens: Sequence[Token], with_options: Collection[str]) -> Iterable[int]:
    """Yield the position of each token at which a name could start."""
    # For each open bracket: whether options follow its first comma, and whether they have begun.
    brackets = [(False, False)]
    before: str | Node = ""
    for place, (_, _, value) in enumerate(tokens):
        takes_options, in_options = brackets[-1]
        if not (in_options or _ends_operand(before) or before == "**"):
            yield place
        if value in ("(", "["):
            brackets.append((isinstance(before, Name) and before.name in with_options, in_options))
        elif value in (")", "]") and len(brackets) > 1:
            brackets.pop()
        elif value == "," and takes_options:
            brackets[-1] = (True, True)
        before = value


def _as_arithmetic(tokens: Sequence[Token], names: Collection[str], pattern: str) -> str | None:
    """Return a spelling of the tokens that matches no name, or None if they make no sense as arithmetic."""
    values = [token.value for token in tokens]
    if not _ends_operand(values[-1]) or (isinstance(values[0], str) and values[0] not in ("+", "-", "(")):
        return None
    plain, quoted = [], []
    for value, after in zip(values, [*values[1:], ""], strict=True):
        is_function = isinstance(value, Name) and after == "("
        if _ends_operand(value) and _starts_operand(after) and not is_function:
            return None
        if isinstance(value, Name) and not is_function and value.name not in names:
            return None
        word = value if isinstance(value, str) else unparse(value)
        if isinstance(value, Constant) and not isinstance(value.value, str):
            word = np.format_float_positional(float(value.value), trim="0")
            while word in names:
                word += "0"
        plain.append(word)
        quoted.append(f"`{word.strip('`')}`" if isinstance(value, Name) and not is_function else word)
    spellings = (
        re.sub(r"(?<=\w) (?=\()|(?<=\() | (?=[),])", "", " ".join(words)) for words in (plain, quoted)
    )
    return next((spelling for spelling in spellings if not re.fullmatch(pattern, spelling)), None)
