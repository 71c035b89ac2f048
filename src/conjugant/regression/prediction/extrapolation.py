"""Rows past the fitted ones: which they are, and how much wider their bands must be."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import DataError, InputError
from conjugant.expressions import Call, Name, names_in, walk
from conjugant.linalg import squared_norms
from conjugant.priors import Gaussian, Prior
from conjugant.regression.posteriors import Posterior
from conjugant.regression.posteriors.protocol import rows_by_group
from conjugant.regression.prediction.notes import Note
from conjugant.regression.statistics.sums import Extent
from conjugant.regression.terms import Design, Features
from conjugant.regression.terms.bases import Localised
from conjugant.regression.terms.values import VariableValues
from conjugant.regression.terms.variables import Variable, numbers
from conjugant.statistics import Moments
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import Batch

# New rows often lie a little past the fitted ones, and a line holds there. Past this share of their range,
# few rows like them do.
_FAR_SHARE = 0.25
# Only the far tail of a very skewed column is this many sds from its mean.
_FAR_SDS = 6


def range_notes(
    design: Design,
    fitted: Mapping[str, Extent],
    values: VariableValues,
    batch: Batch,
    extents: Mapping[str, Floats],
) -> NDArray[np.int8]:
    """Return `EXTRAPOLATED` for each row past the range of a basis, or far past the `fitted` rows.

    `extents` start with the least and the greatest of each column in the batch, or are NaN.
    """
    notes = np.zeros(values.rows, np.int8)
    # For each column that leaves the fitted range, whether it may go far on its own scale.
    past: dict[str, bool] = {}
    for name in extents.keys() & fitted.keys():
        (least, greatest), (lower, upper) = extents[name][:2].tolist(), fitted[name][:2]
        if not lower <= least <= greatest <= upper:
            past[name] = not max(lower - least, greatest - upper) <= _FAR_SHARE * (upper - lower)
    for index, argument in values.arguments.items():
        variable = design.variables[index]
        if (ends := _basis_range(variable, fitted)) is not None:
            notes[(argument < ends[0]) | (argument > ends[1])] = Note.EXTRAPOLATED
        elif past and past.get(variable.column, not variable.column) and not _is_periodic(variable):
            for name in past.keys() & names_in(variable.argument):
                column = np.asarray(batch.columns[name])
                notes[_far_past(variable, argument, name, column, np.array(fitted[name][:2]))] = (
                    Note.EXTRAPOLATED
                )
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


def far_from_the_mean(moments: Moments, features: Features, leverage: Floats | None) -> Integers:
    """Return which rows of a matrix lie far out, judged by an array fit's moments: it keeps no extents."""
    if not moments.weight:
        return np.zeros(0, np.intp)
    places: Any = slice(None)
    if leverage is not None and features.intercept:
        # Far out in any column, a row is well beyond the usual distance. The rest need no search.
        least = moments.width + _FAR_SDS * max(_FAR_SDS, (2 * moments.width) ** 0.5)
        if not len(places := np.flatnonzero(leverage > least / moments.weight)):
            return np.zeros(0, np.intp)
    mean, variance = moments.mean[:-1], moments.spread[:-1] ** 2 / moments.weight
    reach = _FAR_SDS * np.sqrt(variance)
    # A rare 0/1 column's rarer value is many sds from its mean, and is no extrapolation.
    binary = np.abs(variance - mean * (1 - mean)) < 1e-6 * variance
    lower = np.minimum(mean - reach, np.where(binary, 0, np.inf))
    upper = np.maximum(mean + reach, np.where(binary, 1, -np.inf))
    rows = np.hstack([part[places] for part in features.parts])
    far = np.unique(np.flatnonzero((rows < lower) | (rows > upper)) // max(len(mean), 1))
    return far if isinstance(places, slice) else np.asarray(places[far])


def _basis_range(variable: Variable, fitted: Mapping[str, Extent]) -> Sequence[float] | None:
    """Return the range past which a basis extrapolates. Raw powers have none, so the data's stands in."""
    if variable.basis is None or variable.basis.range is not None:
        return variable.basis.range if variable.basis else None
    return None if variable.basis.periodic else fitted.get(variable.column)


def variance_beyond(
    posterior: Posterior, prior: Prior, values: VariableValues, features: Features, is_remote: Booleans
) -> Any:
    """Return what to add to each row's scale², lest a localised basis be surest where it knows least."""
    variables = posterior.problem.layout.design.variables
    if not is_remote.any() or not any(isinstance(variable.basis, Localised) for variable in variables):
        return 0.0
    is_isotropic = isinstance(prior, Gaussian) and isinstance(prior.cov, float)
    least = np.sqrt(np.pi) * prior.cov if isinstance(prior, Gaussian) and is_isotropic else 0.0
    added, remote = np.zeros(len(features)), np.flatnonzero(is_remote)
    for group, places in rows_by_group(
        np.zeros_like(remote) if features.groups is None else features.groups[remote]
    ):
        rows = remote[places]
        with suppress(InputError):  # A group that its prior refuses has no band at all.
            added[rows] = _departure(posterior.guide(group), least, values.take(rows), features.take(rows))
    return added


def _departure(posterior: Posterior, least: float, values: VariableValues, features: Features) -> Floats:
    """Return the variance (m,) of one regression's departure from its curve.

    Far from its centres such a term is only known to be like it was over the data: its mean there, give or
    take its spread, which is at `least` so much. This is a heuristic, which docs/mathematics.md states.
    """
    moments, layout = posterior.problem.moments, posterior.problem.layout
    added = np.zeros(len(features))
    for term, variables in enumerate(layout.design.terms):
        nearness = np.ones(len(features))
        for number in variables:
            if isinstance(basis := layout.design.variables[number].basis, Localised):
                nearness *= 1 - basis.remoteness(values.arguments[number])
        if (nearness < 1).any():
            coefficients = np.where(layout.owners == term, posterior.centre(), 0.0)
            slopes = coefficients[layout.border[int(layout.design.intercept) :]]
            variance = squared_norms(moments.factor[:, :-1] @ slopes) / (float(moments.weight) or 1.0)
            deviation = replace(features, offset=0.0).dot(coefficients) - moments.mean[:-1] @ slopes
            added += (1 - nearness) * (max(2 * float(variance), least) + deviation**2)
    return added
