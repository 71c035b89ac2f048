"""The variables of a formula: a number, a basis of a number, or a factor."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from conjugant.errors import DataError, FormulaError, unknown_name
from conjugant.expressions import (
    FUNCTIONS,
    Call,
    Constant,
    Name,
    Node,
    constant_of,
    evaluate,
    names_in,
    parse,
    rewrite,
    unparse,
    walk,
)
from conjugant.expressions.tree import LIST
from conjugant.regression.terms.bases import BASES, Basis, Polynomial, Range, SmoothBasis, Spline
from conjugant.regression.terms.spellings import in_our_spelling
from conjugant.statistics import LARGEST_VALUE
from conjugant.support.arrays import Floats
from conjugant.tables import Batch, Column, Kind, Labels, number_labels

Options = TypeVar("Options")

# A curve bends little over this share of its range, so its continuation serves that far.
_REACH_SHARE = 0.05


@dataclass
class Center:
    """`center(x)`: x less its mean, which is learned from the data if unset."""

    mean: float | None = None

    def __post_init__(self) -> None:
        if not all(
            option is None or (isinstance(option, float) and math.isfinite(option))
            for option in vars(self).values()
        ):
            raise FormulaError("its options must be finite numbers")

    def __call__(self, values: Floats) -> Floats:
        return values - (self.mean or 0.0)


@dataclass
class Scale(Center):
    """`scale(x)`: x less its mean, over its standard deviation."""

    sd: float | None = None

    def __call__(self, values: Floats) -> Floats:
        return super().__call__(values) / (1.0 if self.sd is None else self.sd)


@dataclass
class Factor:
    """`C(x)`: each value is a level. `levels` gives their order, and `reference` the one to compare with."""

    levels: Any = ()
    reference: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.levels, tuple):
            raise FormulaError("levels must be a list")
        self.levels = tuple(dict.fromkeys(map(_label, self.levels)))
        self.reference = None if self.reference is None else _label(self.reference)


STANDARDISERS: dict[str, type[Center]] = {"center": Center, "scale": Scale}
WITH_OPTIONS: dict[str, Callable[..., Any]] = {"C": Factor, **STANDARDISERS, **BASES}


def is_smooth(node: Node) -> bool:
    """Return whether a variable is written as `smooth(...)` or `s(...)`."""
    return isinstance(node, Call) and BASES.get(node.function) is SmoothBasis


def name_of(node: Node) -> str:
    """Return an expression for reading. A lone column has no backticks."""
    return node.name if isinstance(node, Name) else unparse(node)


def with_knots(smooth: Call, knots: Floats) -> Call:
    """Return a smooth with these knots, its ends among them, as its only option."""
    return Call(
        smooth.function, smooth.arguments[:1], (("knots", Call(LIST, tuple(map(Constant, knots.tolist())))),)
    )


def _label(value: Any) -> str:
    if isinstance(value, tuple):
        raise FormulaError("a level must be a number or a quoted text")
    return number_labels(np.array([value]), "number").levels[0] if isinstance(value, float) else str(value)


_signature_of = cache(inspect.signature)


def options_of(call: Call, kind: Callable[..., Options]) -> Options:
    """Return `kind`, built from everything in `call` but its first argument, which is the data."""
    signature = _signature_of(kind)
    try:
        arguments = [constant_of(argument) for argument in call.arguments[1:]]
        keywords = {key: constant_of(value) for key, value in call.keywords}
        try:
            signature.bind(*arguments, **keywords)
            if not call.arguments:
                raise TypeError
        except TypeError:
            raise FormulaError(
                f"it takes {call.function}({', '.join(['x', *signature.parameters])})"
            ) from None
        return kind(*arguments, **keywords)
    except (FormulaError, DataError) as error:
        raise FormulaError(f"In {unparse(call)}: {str(error).rstrip('.')}.") from None


@dataclass(frozen=True)
class Variable:
    """`name` is as the user wrote it. `node` also holds what was learned: ranges, means and sds.

    `argument` is the expression that feeds the `basis` or the `factor`; with neither, it is `node`.
    """

    name: str
    node: Node
    argument: Node = field(compare=False)
    basis: Basis | None = field(compare=False, default=None)
    factor: Factor | None = field(compare=False, default=None)

    @classmethod
    def of(cls, node: Node, kinds: Mapping[str, Kind], name: str | None = None) -> Self:
        """Return the variable that `node` describes, given what each column holds."""
        name = name or name_of(node)
        if isinstance(node, Name):
            return cls(name, node, node, factor=Factor() if kinds[node.name] == "text" else None)
        if isinstance(node, Call) and node.function == "C":
            factor = options_of(node, Factor)
            variable = cls(name, node, node.arguments[0], factor=factor)
        elif isinstance(node, Call) and node.function in BASES:
            basis = options_of(node, BASES[node.function])
            if isinstance(basis, SmoothBasis):
                # Its knots are no part of its name, and however they were given they are kept in one way.
                written = parse(name)
                name = unparse(
                    Call(node.function, (written if isinstance(written, Call) else node).arguments[:1])
                )
                if basis.range:
                    node = with_knots(node, basis.all_knots)
                    basis = options_of(node, SmoothBasis)
            variable = cls(name, node, node.arguments[0], basis=basis)
        else:
            variable = cls(name, node, node)
        if not (variable.factor and isinstance(variable.argument, Name)):
            _check_arithmetic(variable.argument, kinds, name)
        return variable

    @property
    def column(self) -> str:
        """The name of the column that it is made from as that stands, or else empty."""
        return self.argument.name if isinstance(self.argument, Name) else ""

    @property
    def spelled(self) -> str:
        """The name as a formula would write it, with any backticks."""
        return unparse(self.node) if isinstance(self.node, Name) else self.name

    @property
    def width(self) -> int:
        """The number of features of a variable that is not a factor."""
        return self.basis.size if self.basis else 1

    def is_typed_as(self, node: Node) -> bool:
        """Return whether `node` is a way to write this variable.

        A factor may go by its column, with no options.
        """
        with suppress(FormulaError):
            node = in_our_spelling(node)
        if self.factor and node in (self.argument, Call("C", (self.argument,))):
            return True
        return _meaning(node) == _meaning(self.written)

    @cached_property
    def written(self) -> Node:
        """The `node` without what was learned."""
        return self.node if isinstance(self.node, Name) else in_our_spelling(parse(self.name))

    @cached_property
    def reach(self) -> Range | None:
        """Where a basis that learned its range can follow rows. None for others, lines and polynomials."""
        if self.basis is None or self.basis.range is None or isinstance(self.basis, Polynomial):
            return None
        if isinstance(self.basis, Spline) and self.basis.size == 1:
            return None
        assert isinstance(self.written, Call)
        if options_of(self.written, type(self.basis)).range is not None:
            return None
        lower, upper = self.basis.range
        return lower - _REACH_SHARE * (upper - lower), upper + _REACH_SHARE * (upper - lower)

    def labels(self, batch: Batch, kinds: Mapping[str, Kind]) -> Labels:
        """Return a factor's level in each row."""
        if not isinstance(self.argument, Name):
            return number_labels(numbers(self.argument, batch), "number")
        column = batch.columns[self.argument.name]
        return column if isinstance(column, Labels) else number_labels(column, kinds[self.argument.name])


def _meaning(node: Node) -> Node:
    """Return one tree for all the ways to write a variable, whatever the order of its sums and options."""

    def plain(part: Node) -> Node:
        match part:
            case Name("np.pi" | "math.pi"):
                return Name("pi")
            case Call("I", (inner,)):
                return inner
            case Call("+" | "*" | "min" | "max" as function, arguments):
                return Call(function, tuple(sorted(arguments, key=unparse)))
            case Call(function, (argument, *_)) if function in WITH_OPTIONS:
                with suppress(FormulaError):
                    return Call(
                        function, (argument, Constant(repr(options_of(part, WITH_OPTIONS[function]))))
                    )
        return part

    return rewrite(node, plain)


def _level_test(node: Node, kinds: Mapping[str, Kind] | None = None) -> tuple[str, str, bool] | None:
    """Return (column, level, whether they are to be equal) for `column == "level"` or `!=`."""
    match node:
        case Call("==" | "!=" as relation, (Name(name), Constant(str() as level))):
            if kinds is None or kinds[name] == "text":
                return name, level, relation == "=="
    return None


def _check_arithmetic(node: Node, kinds: Mapping[str, Kind], name: str) -> None:
    for child in walk(rewrite(node, lambda part: Constant(0.0) if _level_test(part, kinds) else part)):
        if isinstance(child, Name) and kinds[child.name] == "text":
            raise FormulaError(f"{name} needs numbers, and the column {child.name!r} holds text.")
        if (
            not isinstance(child, Call)
            or not child.function[0].isalpha()
            or child.function in ("and", "or", "not")
        ):
            continue
        if child.function in BASES or child.function == "C":
            raise FormulaError(f"In {name}: {child.function}() must be outermost in its term.")
        if child.function in STANDARDISERS:
            options_of(child, STANDARDISERS[child.function])
        elif child.function not in FUNCTIONS:
            raise FormulaError(
                unknown_name("function", child.function, [*BASES, "C", *STANDARDISERS, *FUNCTIONS])
            )
    if not names_in(node):
        raise FormulaError(f"{name} uses no column. A column's name goes in backticks, not quotes.")


def _lookup(batch: Batch, node: Node) -> Any:
    # Not a closure: one that calls itself is a cycle, and would keep each batch until the next collection.
    if isinstance(node, Name):
        return batch.columns[node.name]
    if (test := _level_test(node)) and isinstance(labels := batch.columns[test[0]], Labels):
        return np.array([(level == test[1]) == test[2] for level in labels.levels], float)[labels.codes]
    if isinstance(node, Call) and node.function in STANDARDISERS:
        return options_of(node, STANDARDISERS[node.function])(
            evaluate(node.arguments[0], partial(_lookup, batch))
        )
    return None


def unchecked_numbers(node: Node, batch: Batch) -> Floats:
    """Return an expression's value (rows,), which may be NaN or infinite."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(evaluate(node, partial(_lookup, batch)), batch.rows)


def numbers(node: Node, batch: Batch) -> Floats:
    """Return an expression's value (rows,) on complete rows. A result such as log(0) is refused, by row."""
    values = unchecked_numbers(node, batch)
    if not isinstance(node, Name):
        require_finite(values, node, batch)
    return values


def _cell_text(column: Column, row: int) -> str:
    return repr(column.levels[column.codes[row]]) if isinstance(column, Labels) else f"{column[row]:g}"


def require_finite(values: Floats, node: Node, batch: Batch) -> None:
    """Refuse computed values (rows,) or (rows, k) of `node` that cannot be used."""
    if not values.size or -LARGEST_VALUE <= values.min() <= values.max() <= LARGEST_VALUE:
        return
    row = int(np.argwhere(~(np.abs(values) <= LARGEST_VALUE))[0, 0])
    inputs = " and ".join(f"{name} is {_cell_text(batch.columns[name], row)}" for name in names_in(node))
    problem = "infinite" if np.isinf(values[row]).any() else "too large"
    if np.isnan(values[row]).any():
        problem = "undefined"
    raise DataError(f"{unparse(node)} is {problem} at {batch.place(row)}, where {inputs}.")


def without_standardising(node: Node) -> Node:
    """Return what an expression is a straight-line function of: x for scale(x), and otherwise itself."""
    while isinstance(node, Call) and (node.function in STANDARDISERS or node.function == "I"):
        node = node.arguments[0]
    return node
