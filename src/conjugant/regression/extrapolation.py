"""Rows past the fitted ones: which they are, and how much wider their bands must be."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import DataError
from conjugant.expressions import Call, Name, names_in, walk
from conjugant.linalg import squared_norms
from conjugant.priors import Gaussian
from conjugant.regression.notes import Note
from conjugant.regression.terms import Features
from conjugant.regression.terms.bases import Localised
from conjugant.regression.terms.encoding import Evaluated
from conjugant.regression.terms.variables import Variable, numbers
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Batch

if TYPE_CHECKING:
    from conjugant.regression.fit import RegressionFit
    from conjugant.regression.groups.base import FitByGroup

# New rows often lie a little past the fitted ones, and a line holds there. Past this share of their range,
# few rows like them do.
_FAR_SHARE = 0.25
# Only the far tail of a very skewed column is this many sds from its mean.
FAR_SDS = 6


def range_notes(
    fit: "RegressionFit | FitByGroup", values: Evaluated, batch: Batch, extents: Mapping[str, Floats]
) -> NDArray[np.int8]:
    """`EXTRAPOLATED` for each row that lies past the range of a basis, or far past the fitted rows.

    `extents` start with the least and the greatest of each column in the batch, or are NaN.
    """
    notes, fitted = np.zeros(values.rows, np.int8), fit.statistics.extents
    # For each column that leaves the fitted range, whether it may go far on its own scale.
    past: dict[str, bool] = {}
    for name in extents.keys() & fitted.keys():
        (least, greatest), (lower, upper) = extents[name][:2].tolist(), fitted[name][:2].tolist()
        if not lower <= least <= greatest <= upper:
            past[name] = not max(lower - least, greatest - upper) <= _FAR_SHARE * (upper - lower)
    for index, argument in values.arguments.items():
        variable = fit.design.variables[index]
        if (ends := basis_range(fit, index)) is not None:
            notes[(argument < ends[0]) | (argument > ends[1])] = Note.EXTRAPOLATED
        elif past and past.get(variable.column, not variable.column) and not _is_periodic(variable):
            for name in past.keys() & names_in(variable.argument):
                column = np.asarray(batch.columns[name])
                notes[_far_past(variable, argument, name, column, fitted[name][:2])] = Note.EXTRAPOLATED
    return notes


def _far_past(variable: Variable, values: Floats, name: str, column: Floats, ends: Floats) -> Integers:
    """Return which of a variable's `values` (n,) have its column `name` far past the fitted `ends`."""
    scale_ends = ends
    if names_in(variable.argument) != [name]:
        values = column
    elif not isinstance(variable.argument, Name):
        # Distance is on the term's own scale: log(x) is far out at a small share of the least x.
        try:
            scale_ends = np.sort(numbers(variable.argument, Batch({name: ends}, 2, str)))
        except DataError:
            values = column
    margin = _FAR_SHARE * (scale_ends[1] - scale_ends[0])
    far = np.flatnonzero((values < scale_ends[0] - margin) | (values > scale_ends[1] + margin))
    return np.asarray(far[(column[far] < ends[0]) | (column[far] > ends[1])])


def _is_periodic(variable: Variable) -> bool:
    functions = {node.function for node in walk(variable.argument) if isinstance(node, Call)}
    return bool(functions & {"sin", "cos"} or (variable.basis and variable.basis.periodic))


def far_from_the_mean(fit: "RegressionFit", matrix: NDArray[Any]) -> Integers:
    """Return which rows (n, p) of an array fit lie far out, judged by its moments: it keeps no extents."""
    moments = fit.statistics.moments
    if not moments.weight:
        return np.zeros(0, np.intp)
    mean, variance = moments.mean[:-1], moments.spread[:-1] ** 2 / moments.weight
    reach = FAR_SDS * np.sqrt(variance)
    # A rare 0/1 column's rarer value is many sds from its mean, and is no extrapolation.
    binary = np.abs(variance - mean * (1 - mean)) < 1e-6 * variance
    lower = np.minimum(mean - reach, np.where(binary, 0, np.inf))
    upper = np.maximum(mean + reach, np.where(binary, 1, -np.inf))
    return np.unique(np.flatnonzero((matrix < lower) | (matrix > upper)) // max(len(mean), 1))


def basis_range(fit: "RegressionFit | FitByGroup", index: int) -> Sequence[float] | None:
    """Past what a variable's basis extrapolates. Raw powers have no range, so the data's stands in."""
    variable = fit.design.variables[index]
    if variable.basis is None or variable.basis.range is not None:
        return variable.basis.range if variable.basis else None
    if variable.basis.periodic or not isinstance(variable.argument, Name):
        return None
    extent = fit.statistics.extents.get(variable.argument.name)
    return None if extent is None else (extent[0], extent[1])


def variance_beyond(fit: "RegressionFit", arguments: Mapping[int, Floats], features: Features) -> Floats:
    """What to add to each row's scale², so that a localised basis is not surest where it knows least.

    Far from its centres such a term is only known to be like it was over the data: its mean there, give or
    take its spread. This is a heuristic, which docs/mathematics.md states in full.
    """
    moments, prior = fit.problem.moments, fit.prior
    isotropic = isinstance(prior, Gaussian) and isinstance(prior.cov, float)
    least = np.sqrt(np.pi) * prior.cov if isinstance(prior, Gaussian) and isotropic else 0.0
    added = np.zeros(len(features))
    for term, indexes in enumerate(fit.design.terms):
        nearness = np.ones(len(features))
        for index in indexes:
            if isinstance(basis := fit.design.variables[index].basis, Localised):
                nearness *= 1 - basis.remoteness(arguments[index])
        if (nearness < 1).any():
            coefficients = np.where(fit.layout.terms == term, fit.posterior.centre(), 0.0)
            slopes = coefficients[fit.design.intercept :]
            variance = squared_norms(moments.factor[:, :-1] @ slopes) / (float(moments.weight) or 1.0)
            deviation = features.dot(coefficients) - moments.mean[:-1] @ slopes
            added += (1 - nearness) * (max(2 * variance, least) + deviation**2)
    return added
