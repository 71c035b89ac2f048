"""Refuse new rows that a basis cannot follow, since it was laid out over the range of the first ones."""

from dataclasses import replace

import numpy as np

from conjugant.errors import MergeError
from conjugant.expressions import Call, Constant, unparse
from conjugant.expressions.tree import LIST
from conjugant.regression.statistics.sums import Extent, Statistics
from conjugant.regression.terms import Design
from conjugant.regression.terms.bases import Spline
from conjugant.regression.terms.variables import Variable

_MOST_SHARE_OUTSIDE = 0.1
# Of more rows from the same population, a share of about 2/n falls outside the first n, and seldom 6/n.
_OUTSIDE_BY_CHANCE = 6


def refuse_outgrown(design: Design, before: Statistics, after: Statistics) -> None:
    """Refuse statistics with too many rows outside, if there are more of those than `before`."""
    for variable in design.variables:
        if (outside := after.outside.get(variable.name)) is None or not (variable.basis and variable.reach):
            continue
        count, share = outside.total, outside.total / np.sum(after.count)
        earlier = before.outside[variable.name].total if variable.name in before.outside else 0
        by_chance = _OUTSIDE_BY_CHANCE / max(np.sum(before.count) - earlier, 2 * _OUTSIDE_BY_CHANCE)
        if count > earlier and share > max(_MOST_SHARE_OUTSIDE, by_chance):
            lower, upper = design.positions_text(variable, np.array(variable.basis.ends))
            term = _widened(design, variable, outside, share)
            raise MergeError(
                f"{variable.name} was laid out over the first rows, from {lower} to {upper}, and "
                f"cannot follow the {share:.0%} of all the rows that would now lie outside that. Refit on "
                f"all the rows, as it stands or under {term}, whose range can be widened for rows to come. "
                "To add them anyway, pass extrapolate=True (--extrapolate on the command line)."
            )


def _widened(design: Design, variable: Variable, outside: Extent, share: float) -> str:
    """Return the term as it could be written for all the rows, of which this `share` is `outside`."""
    basis, call = variable.basis, variable.written
    assert basis is not None
    assert isinstance(call, Call)
    # The range is of the argument as it was learned, such as center(x, mean=5).
    call = replace(call, arguments=(variable.argument, *call.arguments[1:]))
    lower, upper = min(basis.ends[0], outside.least), max(basis.ends[1], outside.greatest)
    points = np.array([lower, upper])
    if isinstance(basis, Spline):
        # The old knots stand in for the quantiles of the rows inside, and those outside are taken as even.
        below, above = basis.ends[0] - lower, upper - basis.ends[1]
        even = np.linspace(0, 1, basis.size + 1)
        ranks = share * below / (below + above) + (1 - share) * even
        points = np.r_[lower, np.interp(even[1:-1], [0, *ranks, 1], [lower, *basis.all_knots, upper]), upper]
    texts = design.positions_text(variable, points)
    first, *knots, last = (Constant(text if design.is_dated(variable) else float(text)) for text in texts)
    options = [("range", Call(LIST, (first, last)))]
    if knots:
        return unparse(
            Call(call.function, call.arguments[:1], (("knots", Call(LIST, tuple(knots))), *options))
        )
    return unparse(replace(call, keywords=(*call.keywords, *options)))
