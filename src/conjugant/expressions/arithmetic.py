"""Compute an expression: on arrays, as a constant, or as a linear combination of its names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from conjugant.errors import FormulaError, unknown_name
from conjugant.expressions.tree import COMPARISONS, LIST, Call, Constant, Name, Node, names_in, unparse

FUNCTIONS: dict[str, np.ufunc] = {
    "I": np.positive,
    "abs": np.abs,
    "cos": np.cos,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "log1p": np.log1p,
    "log2": np.log2,
    "max": np.maximum,
    "min": np.minimum,
    "sin": np.sin,
    "sqrt": np.sqrt,
}
_OPERATORS: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.negative,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
}


def apply(call: Call, arguments: Sequence[Any]) -> Any:
    """Return one call on computed arguments. Truth is 0 or 1, and NaN in gives NaN out."""
    if call.function == LIST:
        raise FormulaError(f"{unparse(call)} is a list, where one value is needed.")
    function = _OPERATORS.get(call.function) or FUNCTIONS.get(call.function)
    if function is None:
        raise FormulaError(unknown_name("function", call.function, FUNCTIONS))
    if call.keywords or min(len(arguments), 2) != function.nin:
        wanted = "one value" if function.nin == 1 else "two or more values"
        raise FormulaError(f"{call.function}() takes {wanted} and no options, unlike {unparse(call)}.")
    if call.function in COMPARISONS:
        (left, right), (left_node, right_node) = arguments, call.arguments
        arguments = [_as_typed(left, right_node), _as_typed(right, left_node)]
    with np.errstate(all="ignore"):
        result = function(arguments[0]) if function.nin == 1 else reduce(function, arguments)
    if result.dtype == bool:
        return np.where(reduce(np.logical_or, map(np.isnan, arguments)), np.nan, result)
    return result


def _as_typed(values: Any, bound: Node) -> Any:
    """Return `values`, with a literal `bound` in place of its rounding to single precision.

    A float32 column's 0.2 is 0.20000000298 once it is widened, and must not count as more than 0.2.
    """
    number = bound.value if isinstance(bound, Constant) else None
    if not isinstance(number, float) or number.is_integer():
        return values
    rounded = float(np.float32(number))
    # With more digits, or as a whole number, the rounding could well be a value in its own right.
    return np.where(values == rounded, number, values) if float(f"{rounded:.6g}") == number else values


def evaluate(node: Node, lookup: Callable[[Node], Any]) -> Any:
    """Return the value of a tree. `lookup` gives the value of every name, and may take over any call.

    It returns None for a call that it leaves to the usual arithmetic.
    """
    if isinstance(node, Constant):
        if isinstance(node.value, str):
            raise FormulaError(f"{node.value!r} is text, where a number is needed. Names go in backticks.")
        return np.float64(node.value)
    value = lookup(node)
    if value is None and isinstance(node, Call):
        return apply(node, [evaluate(argument, lookup) for argument in node.arguments])
    return value


def constant_of(node: Node) -> Any:
    """Return the value of an option: a number, a text, True or False, or a tuple of those."""
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, Call) and node.function in (LIST, "c"):
        return tuple(map(constant_of, node.arguments))
    if names := names_in(node):
        raise FormulaError(f"An option must be a number or a quoted text, and {names[0]} is neither.")
    return float(evaluate(node, lambda _: None))


@dataclass(frozen=True)
class Linear:
    """`constant + Σ weights[name] · name`."""

    weights: dict[str, float]
    constant: float = 0.0

    def times(self, factor: float) -> "Linear":
        """Return this form scaled."""
        return Linear(
            {name: weight * factor for name, weight in self.weights.items()}, self.constant * factor
        )


def linear_form(node: Node) -> Linear | None:
    """Return the tree as a linear combination of its names, or None where it is not one."""
    if isinstance(node, Name):
        return Linear({node.name: 1.0})
    if isinstance(node, Constant):
        return Linear({}, float(evaluate(node, lambda _: None)))
    forms = [form for argument in node.arguments if (form := linear_form(argument)) is not None]
    if len(forms) < len(node.arguments):
        return None
    if not any(form.weights for form in forms):
        return Linear({}, float(apply(node, [np.float64(form.constant) for form in forms])))
    match node.function, forms:
        case "+", _:
            weights: dict[str, float] = {}
            for form in forms:
                weights |= {name: weights.get(name, 0.0) + weight for name, weight in form.weights.items()}
            return Linear(weights, sum(form.constant for form in forms))
        case "-", [form]:
            return form.times(-1.0)
        case "*", [left, right] if not (left.weights and right.weights):
            return left.times(right.constant) if left.weights else right.times(left.constant)
        case "/", [left, right] if right.constant and not right.weights:
            return left.times(1 / right.constant)
    return None
