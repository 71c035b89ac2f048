"""Rows past the range of a basis: which they are, and how much wider their bands must be."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from conjugant.arrays import Floats
from conjugant.design import Features
from conjugant.design.bases import Localised
from conjugant.design.encoding import Evaluated
from conjugant.expressions import Name
from conjugant.linalg import squared_norms
from conjugant.priors import Gaussian
from conjugant.regression.notes import Note

if TYPE_CHECKING:
    from conjugant.regression.fit import RegressionFit
    from conjugant.regression.groups.base import FitByGroup


def range_notes(fit: "RegressionFit | FitByGroup", values: Evaluated) -> NDArray[np.int8]:
    """`EXTRAPOLATED` for each row that lies past the range of a basis."""
    notes = np.zeros(values.rows, np.int8)
    for index, argument in values.arguments.items():
        if (ends := basis_range(fit, index)) is not None:
            notes[(argument < ends[0]) | (argument > ends[1])] = Note.EXTRAPOLATED
    return notes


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
