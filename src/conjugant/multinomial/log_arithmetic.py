"""Compute an expression from the logarithms of its names.

With a small concentration, most draws of a share are too small for a float. As zeros they would tie in
`A > B` and give NaN in `A / B`; as logarithms they do neither.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from conjugant.arrays import Floats
from conjugant.expressions import Call, Constant, Name, Node, evaluate

_JOINS: dict[str, np.ufunc] = {
    "+": np.logaddexp,
    "*": np.add,
    "/": np.subtract,
    "max": np.maximum,
    "min": np.minimum,
}
_LOG_BASES = {"log": 1.0, "log2": np.log(2), "log10": np.log(10)}
_RELATIONS: dict[str, np.ufunc] = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def evaluate_by_logs(node: Node, values: Mapping[str, Floats], logs: Mapping[str, Floats]) -> Any:
    """The value of a tree. `values` has every name, and `logs` those that are never negative."""

    def log_of(each: Node) -> Any:
        """The logarithm of a part that cannot be negative; None for any other."""
        match each:
            case Name(name):
                return logs.get(name)
            case Constant(float() as number) if number >= 0:
                return np.log(number)
            case Call("sqrt", (base,), ()):
                return log_of(Call("**", (base, Constant(0.5))))
            case Call("**", (base, Constant(float() as power))) if (inner := log_of(base)) is not None:
                return power * inner
            case Call(function, (_, _, *_) as arguments, ()) if function in _JOINS:
                parts = [log_of(argument) for argument in arguments]
                return None if any(part is None for part in parts) else reduce(_JOINS[function], parts)
        return None

    def lookup(each: Node) -> Any:
        match each:
            case Name(name):
                return values[name]
            case Call(function, (argument,), ()) if function in _LOG_BASES:
                return None if (inner := log_of(argument)) is None else inner / _LOG_BASES[function]
            case Call(function, (left, right)) if function in _RELATIONS:
                # A - B > 0 is A > B.
                (own, against), (others, back) = _by_sign(left), _by_sign(right)
                sides = log_of(_sum(own + back)), log_of(_sum(others + against))
                return None if any(side is None for side in sides) else 1.0 * _RELATIONS[function](*sides)
        return None if (logarithm := log_of(each)) is None else np.exp(logarithm)

    with np.errstate(all="ignore"):
        return evaluate(node, lookup)


def _by_sign(node: Node) -> tuple[list[Node], list[Node]]:
    """The terms that are added, and those that are subtracted."""
    terms = node.arguments if isinstance(node, Call) and node.function == "+" else (node,)
    subtracted = [term for term in terms if isinstance(term, Call) and term.function == "-"]
    return [term for term in terms if term not in subtracted], [term.arguments[0] for term in subtracted]


def _sum(terms: list[Node]) -> Node:
    return Call("+", tuple(terms)) if len(terms) > 1 else terms[0] if terms else Constant(0.0)
