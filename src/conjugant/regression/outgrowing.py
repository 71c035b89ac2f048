"""Refuse new rows that a basis cannot follow, since it was laid out over the range of the first ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from conjugant.arrays import Floats
from conjugant.design import Design
from conjugant.design.bases import Basis, Spline
from conjugant.design.encoding import Evaluated
from conjugant.design.variables import Variable
from conjugant.errors import MergeError
from conjugant.expressions import Call, Constant, unparse
from conjugant.expressions.tree import LIST

if TYPE_CHECKING:
    from conjugant.regression.statistics import Statistics

# More rows from the same population seldom put so large a share outside, nor so many.
_MOST_SHARE_OUTSIDE = 0.1
_FEW_ROWS = 4


def rows_outside(design: Design, values: Evaluated, frequencies: Floats | None) -> dict[str, Floats]:
    """Return, by variable, the (least, greatest, number) of the values that lie past its `reach`."""
    outside = {}
    for index, argument in values.arguments.items():
        reach = design.variables[index].reach
        if reach and values.rows and (argument.min() < reach[0] or argument.max() > reach[1]):
            past = (argument < reach[0]) | (argument > reach[1])
            count = past.sum() if frequencies is None else frequencies[past].sum()
            outside[design.variables[index].name] = np.array(
                [argument[past].min(), argument[past].max(), count]
            )
    return outside


def refuse_outgrown(design: Design, before: Mapping[str, Floats], after: "Statistics") -> None:
    """Refuse statistics with too many rows outside, if there are more of those than `before`."""
    for variable in design.variables:
        if (outside := after.outside.get(variable.name)) is None or variable.reach is None:
            continue
        count, share = outside[2], outside[2] / np.sum(after.count)
        earlier = before[variable.name][2] if variable.name in before else 0
        if count > max(earlier, _FEW_ROWS) and share > _MOST_SHARE_OUTSIDE:
            lower, upper = _basis_of(variable).ends
            raise MergeError(
                f"{variable.name} was laid out over the first rows, from {lower:.10g} to {upper:.10g}, and "
                f"cannot follow the {share:.0%} of all the rows that would now lie outside that. Refit on "
                f"all the rows, as it stands or under {_widened(variable, outside, share)}, whose range can "
                "be widened for rows to come. To add them anyway, pass extrapolate=True (--extrapolate on "
                "the command line)."
            )


def _basis_of(variable: Variable) -> Basis:
    assert variable.basis is not None
    return variable.basis


def _widened(variable: Variable, outside: Floats, share: float) -> str:
    """Return the term as it could be written for all the rows, of which this `share` is `outside`."""
    basis, call = _basis_of(variable), variable.written
    assert isinstance(call, Call)
    # The range is of the argument as it was learned, such as center(x, mean=5).
    call = replace(call, arguments=(variable.argument, *call.arguments[1:]))
    lower, upper = min(basis.ends[0], outside[0]), max(basis.ends[1], outside[1])
    options = {"range": np.array([lower, upper])}
    if isinstance(basis, Spline) and basis.size > 1:
        # The old knots stand in for the quantiles of the rows inside, and those outside are taken as even.
        below, above = basis.ends[0] - lower, upper - basis.ends[1]
        ranks = share * below / (below + above) + (1 - share) * np.linspace(0, 1, basis.size + 1)
        knots = np.interp(
            np.linspace(0, 1, basis.size + 1)[1:-1], [0, *ranks, 1], [lower, *basis.all_knots, upper]
        )
        call, options = Call(call.function, call.arguments[:1]), {"knots": knots, **options}
    written = (
        (name, Call(LIST, tuple(map(Constant, _short(values, lower, upper)))))
        for name, values in options.items()
    )
    return unparse(replace(call, keywords=(*call.keywords, *written)))


def _short(values: Floats, lower: float, upper: float) -> list[float]:
    """Return the values to the digits that their spacing within (lower, upper) needs, rounded outwards."""
    places = 2 - int(np.floor(np.log10(np.diff(np.unique([lower, *values, upper])).min())))
    steps = [
        np.floor(value * 10.0**places) if value == lower else np.ceil(value * 10.0**places)
        for value in values
    ]
    return [round(float(step) / 10.0**places, places) for step in steps]
