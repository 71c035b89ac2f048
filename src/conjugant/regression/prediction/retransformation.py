"""From a model of `log(y)` or `sqrt(y)` back to y, whose mean depends on the noise as well."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from conjugant.errors import UndefinedError
from conjugant.expressions import Call, Constant, Node, constant_of, names_in
from conjugant.regression.model import Model
from conjugant.regression.terms.variables import STANDARDISERS, name_of, options_of
from conjugant.support.arrays import Floats

_LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}
# These lose part of the column, so the answers are about the response as it is written.
_NEVER_UNDONE = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not", "abs", "min", "max")


class Line(NamedTuple):
    """The function `height + slope * value`."""

    slope: float = 1.0
    height: float = 0.0

    def __call__(self, values: Any) -> Any:
        return values if self == (1.0, 0.0) else self.height + self.slope * values


@dataclass(frozen=True)
class Retransformation:
    """The `response` is `last(curve(first(z)))` of the modelled z, which has normal noise.

    The curve is the exponential, the square, or none.
    """

    response: Node
    first: Line
    curve: Literal["exp", "square"] | None
    last: Line

    @classmethod
    def of(cls, model: Model, advice: str) -> Self:
        """Return what undoes the left side of a formula. A refusal ends with the `advice`."""
        modelled = model.design.response
        node, first = _straightened(modelled.node)
        match node:
            case Call(function, (inner,)) if function in _LOG_OF_BASE:
                node, last = _straightened(Call("+", (inner, Constant(float(function == "log1p")))))
                undone = cls(node, Line(*(_LOG_OF_BASE[function] * part for part in first)), "exp", last)
            case Call("sqrt", (inner,)) | Call("**", (inner, Constant(0.5))):
                node, last = _straightened(inner)
                undone = cls(node, first, "square", last)
            case _:
                undone = cls(node, Line(), None, first)
        if isinstance(node, Call) and len(names_in(node)) == 1 and node.function not in _NEVER_UNDONE:
            raise UndefinedError(
                f"A model of {modelled.name} does not give the mean of {names_in(node)[0]}: only one "
                f"logarithm or square root can be undone. {advice}"
            )
        if undone.curve and model.likelihood:
            raise UndefinedError(
                f"With Student-t noise in {modelled.name}, {undone.name} may have no mean. {advice}"
            )
        return undone

    @property
    def name(self) -> str:
        """The response, for reading."""
        return name_of(self.response)

    def quantile(self, values: Floats) -> Floats:
        """Return the response at some values of z. A negative square root counts as 0."""
        return self.mean(values, 0.0, clipped=True)

    def mean(self, centre: Floats, variance: Any, clipped: bool = False) -> Floats:
        """Return the response's mean, where z is normal about `centre`."""
        inner, spread = self.first(centre), self.first.slope**2 * variance
        with np.errstate(over="ignore"):
            if self.curve == "exp":
                inner = np.exp(inner + spread / 2)
            elif self.curve == "square":
                inner = (np.maximum(inner, 0) if clipped else inner) ** 2 + spread
        return np.asarray(self.last(inner))

    def sd(self, centre: Floats, variance: Floats) -> Floats:
        """Return the response's sd, where z is normal about `centre`."""
        inner, spread = self.first(centre), self.first.slope**2 * variance
        with np.errstate(over="ignore"):
            if self.curve == "exp":
                spread = np.expm1(spread) * np.exp(2 * inner + spread)
            elif self.curve == "square":
                spread = 2 * spread * (2 * inner**2 + spread)
        return np.asarray(abs(self.last.slope) * np.sqrt(spread))


def _straightened(node: Node) -> tuple[Node, Line]:
    """Return what `node` is a straight-line function of, and the line that leads back to that."""
    slope, height = 1.0, 0.0
    while isinstance(node, Call) and (step := _line_of(node)) and step[1].slope:
        node, line = step
        slope, height = slope / line.slope, (height - line.height) / line.slope
    return node, Line(slope, height)


def _line_of(call: Call) -> tuple[Node, Line] | None:
    """Return a call's one varying argument and the line that it applies to it, if it is a line."""
    if call.function in STANDARDISERS:
        standardise = options_of(call, STANDARDISERS[call.function])
        sd = getattr(standardise, "sd", None) or 1.0
        return call.arguments[0], Line(1 / sd, -(standardise.mean or 0.0) / sd)
    varying = [argument for argument in call.arguments if names_in(argument)]
    if len(varying) != 1 or call.function not in ("I", "+", "-", "*", "/"):
        return None
    constant = sum(constant_of(argument) for argument in call.arguments if not names_in(argument))
    if call.function == "/":
        return (varying[0], Line(1 / constant)) if varying[0] == call.arguments[0] else None
    lines = {"I": Line(), "+": Line(1.0, constant), "-": Line(-1.0), "*": Line(constant)}
    return varying[0], lines[call.function]
