"""The derivatives of a design's features in one column, through every term that holds it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from conjugant.errors import DataError
from conjugant.expressions import Call, Constant, Node, names_in
from conjugant.regression.terms import EffectFeatures, Features, Layout, VariableValues
from conjugant.regression.terms.values import cross_columns
from conjugant.regression.terms.variables import STANDARDISERS, Variable, numbers, options_of
from conjugant.support.arrays import Floats
from conjugant.tables import Batch

ZERO, ONE = Constant(0.0), Constant(1.0)


def derivative(node: Node, column: str) -> Node:
    """Return the derivative of an expression in a column. That of a comparison is 0."""
    if column not in names_in(node):
        return ZERO
    if not isinstance(node, Call):
        return ONE
    parts = [
        _times(_partial(node, place), derivative(inner, column)) for place, inner in enumerate(node.arguments)
    ]
    kept = tuple(part for part in parts if part != ZERO) or (ZERO,)
    return Call("+", kept) if len(kept) > 1 else kept[0]


def _times(left: Node, right: Node) -> Node:
    return ZERO if ZERO in (left, right) else right if left == ONE else Call("*", (left, right))


def _partial(call: Call, place: int) -> Node:
    """Return the derivative of a call in its argument at this `place`."""
    arguments, inner = call.arguments, call.arguments[place]
    match call.function:
        case "I" | "+":
            return ONE
        case "center" | "scale":
            return Constant(1 / (getattr(options_of(call, STANDARDISERS[call.function]), "sd", None) or 1.0))
        case "-":
            return Constant(-1.0)
        case "*":
            return arguments[1 - place]
        case "/":
            return Call("/", (Call("-", (call,)) if place else ONE, arguments[1]))
        case "**" if place:
            return _times(call, Call("log", arguments[:1]))
        case "**":
            return _times(arguments[1], Call("**", (inner, Call("+", (arguments[1], Constant(-1.0))))))
        case "exp":
            return call
        case "sqrt":
            return Call("/", (Constant(0.5), call))
        case "log" | "log2" | "log10":
            return Call("/", (Constant(1 / math.log(float(call.function[3:] or math.e))), inner))
        case "log1p":
            return Call("/", (ONE, Call("+", (ONE, inner))))
        case "sin":
            return Call("cos", arguments)
        case "cos":
            return Call("-", (Call("sin", arguments),))
        # At a corner, the slope is the average of those on its two sides.
        case "abs":
            return Call("+", (Call(">", (inner, ZERO)), Call("-", (Call("<", (inner, ZERO)),))))
        case "min" | "max":
            ties = Call("+", tuple(Call("==", (argument, call)) for argument in arguments))
            return Call("/", (Call("==", (inner, call)), ties))
    return ZERO


def has_constant_slope(variable: Variable, column: str) -> bool:
    """Return whether a variable is a straight line in the column, such as `scale(x)`."""
    return not (variable.factor or variable.basis or names_in(derivative(variable.argument, column)))


def columns_of(variable: Variable, batch: Batch) -> Floats:
    """Return the features (n, k) of a numeric variable."""
    values = numbers(variable.argument, batch)
    return variable.basis.features(values) if variable.basis else values[:, None]


def slopes_of(variable: Variable, batch: Batch, column: str) -> Floats:
    """Return the derivatives (n, k) of a numeric variable's features in a column."""
    try:
        inner = numbers(derivative(variable.argument, column), batch)[:, None]
    except DataError as error:
        raise DataError(f"{variable.name} has no slope in {column} at one of the rows: {error}") from None
    if variable.basis is None:
        return inner
    return variable.basis.slopes(numbers(variable.argument, batch)) * inner


def product_slopes(variables: Sequence[Variable], batch: Batch, column: str) -> Floats | None:
    """Return the derivatives (n, k) of a product of numeric variables, or None if it lacks the column."""
    parts = [
        reduce(
            cross_columns,
            (
                slopes_of(other, batch, column) if other is moved else columns_of(other, batch)
                for other in variables
            ),
        )
        for moved in variables
        if derivative(moved.argument, column) != ZERO
    ]
    return reduce(np.add, parts) if parts else None


def slope_features(layout: Layout, batch: Batch, values: VariableValues, column: str) -> Features:
    """Return the features whose values are the derivatives of some rows' linear predictors."""
    design = layout.design
    slopes = [
        product_slopes([design.variables[at] for at in product], batch, column) for product in design.products
    ]
    zeros = [np.broadcast_to(0.0, part.shape) for part in values.dense]
    dense = [zero if part is None else part for part, zero in zip(slopes, zeros, strict=True)]
    features, _ = layout.features(replace(values, dense=dense))
    # Features are linear in the dense columns, so what is left at zero is the part that has no slope.
    flat = layout.features(replace(values, dense=zeros))[0].effects if features.effects else {}
    effects = {
        number: EffectFeatures(codes, columns - flat[number].values)
        for number, (codes, columns) in features.effects.items()
    }
    factors = features.factors
    if factors is not None:
        factors = replace(factors, positions=np.where(factors.sources == 0, layout.width, factors.positions))
    # Most columns have no slope, and need not be summed.
    edges = np.cumsum([part.shape[1] for part in features.parts])[:-1]
    pairs = zip(features.parts, np.split(features.positions, edges), strict=True)
    moving = [(part, places) for part, places in pairs if not any(part is zero for zero in zeros)]
    parts = [part for part, _ in moving] or [np.empty((batch.rows, 0))]
    positions = np.concatenate([np.zeros(0, np.intp), *(places for _, places in moving)])
    offset = slopes_of(design.offset, batch, column)[:, 0] if design.offset else 0.0
    return Features(parts, positions, False, factors, offset=offset, effects=effects)
