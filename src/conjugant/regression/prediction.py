"""Predictions for new rows, each with a note where something is amiss."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from conjugant.arrays import Floats
from conjugant.design import Features, Layout, evaluate_batch
from conjugant.design.bases import Localised
from conjugant.design.cleaning import as_numbers, holes_in, refuse_infinite_extents, take_rows
from conjugant.design.encoding import Evaluated
from conjugant.distributions import Distribution, tail_of
from conjugant.errors import DataError, InputError, counted, warn
from conjugant.expressions import Name
from conjugant.linalg import squared_norms
from conjugant.priors import Gaussian
from conjugant.regression.posterior import Posterior, Projection
from conjugant.tables import Batch

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.fit import RegressionFit

Target: TypeAlias = Literal["observation", "mean"]


class Note(IntEnum):
    """A later note takes the place of an earlier one. Those after `EXTRAPOLATED` have no prediction."""

    NONE = 0
    EXTRAPOLATED = 1
    NOT_IDENTIFIED = 2
    UNSEEN_LEVEL = 3
    MISSING_INPUT = 4

    @property
    def text(self) -> str:
        """As the `note` column spells it."""
        return self.name.lower().replace("_", " ") if self else ""


@dataclass(frozen=True)
class Forecast:
    """For n rows: a `Projection`, what localised bases add to its scale² beyond their range, and notes."""

    location: Floats
    leverage: Floats
    beyond: Floats
    notes: NDArray[np.int8]

    @classmethod
    def blank(cls, rows: int) -> "Forecast":
        """Rows that all lack an input."""
        return cls(
            np.full(rows, np.nan),
            np.full(rows, np.nan),
            np.zeros(rows),
            np.full(rows, Note.MISSING_INPUT, np.int8),
        )

    @classmethod
    def join(cls, parts: Sequence["Forecast"]) -> "Forecast":
        """Consecutive forecasts as one."""
        if len(parts) <= 1:
            return parts[0] if parts else cls.blank(0)
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def distribution(self, posterior: Posterior, target: Target, weights: Any = None) -> Distribution:
        """The predictive distributions, with one warning for all the rows that have none."""
        if target not in ("observation", "mean"):
            raise InputError(f"target must be 'observation' or 'mean', not {target!r}.")
        noise = 1 / self._precisions(weights) if target == "observation" else 0.0
        if self.notes.max(initial=0) > Note.EXTRAPOLATED:
            counts = np.bincount(self.notes, minlength=len(Note))
            reasons = [
                f"{counted(counts[note], 'row')} ({note.text})" for note in Note if note > 1 and counts[note]
            ]
            warn(f"No prediction for {' and '.join(reasons)}.")
        elif posterior.df <= 1 and posterior.scale != 0:
            warn("The fit has too few rows for predictions to have a mean and an sd, so some are NaN.")
        return posterior.distribution(Projection(self.location, self.leverage), noise, self.beyond)

    def _precisions(self, weights: Any) -> Any:
        if weights is None:
            return 1.0
        values = as_numbers("weights", np.atleast_1d(weights))
        if len(values) not in (1, len(self.notes)) or not (values > 0).all():
            raise DataError("The weights of new rows must be one positive number, or one for each row.")
        return values

    def table(self, distribution: Distribution, level: float, index: Any) -> "pd.DataFrame":
        """`mean, sd, lower, upper, note`, one row for each row."""
        import pandas as pd

        tail_of(level)
        notes = pd.Categorical.from_codes(
            self.notes, categories=pd.Index([note.text for note in Note]), validate=False
        )
        return pd.DataFrame({**distribution.summary(level), "note": notes}, index=index, copy=False)


def forecast_features(posterior: Posterior, features: Features) -> Forecast:
    """The textbook prediction from finite features."""
    location, leverage = posterior.project_rows(features)
    notes = np.isnan(location) * np.int8(Note.NOT_IDENTIFIED)
    return Forecast(location, leverage, np.zeros(len(notes)), notes)


def forecast_batch(fit: "RegressionFit", batch: Batch) -> Forecast:
    """The prediction for each row of a batch."""
    holes, extents = holes_in(batch, fit.design.predictor_kinds)
    refuse_infinite_extents(batch, extents)
    if holes:
        complete = np.flatnonzero(~np.any(list(holes.values()), axis=0))
        result, part = Forecast.blank(batch.rows), forecast_batch(fit, take_rows(batch, complete))
        for name, values in vars(part).items():
            getattr(result, name)[complete] = values
        return result

    values = evaluate_batch(fit.design, batch)
    features, unseen = fit.layout.features(values)
    result = forecast_features(fit.posterior, features)
    for index, argument in values.arguments.items():
        if (ends := basis_range(fit, index)) is not None:
            outside = (argument < ends[0]) | (argument > ends[1])
            np.maximum(result.notes, outside * np.int8(Note.EXTRAPOLATED), out=result.notes)
    if (result.notes == Note.EXTRAPOLATED).any():
        result.beyond[:] = _beyond_the_range(fit, values, features)
    result.notes[unseen], result.location[unseen], result.leverage[unseen] = Note.UNSEEN_LEVEL, np.nan, np.nan
    return result


def basis_range(fit: "RegressionFit", index: int) -> Sequence[float] | None:
    """Past what a variable's basis extrapolates. Raw powers have no range, so the data's stands in."""
    variable = fit.design.variables[index]
    if variable.basis is None or variable.basis.range is not None:
        return variable.basis.range if variable.basis else None
    if variable.basis.periodic or not isinstance(variable.argument, Name):
        return None
    extent = fit.statistics.extents.get(variable.argument.name)
    return None if extent is None else (extent[0], extent[1])


def _beyond_the_range(fit: "RegressionFit", values: Evaluated, features: Features) -> Floats:
    """What to add to each row's scale², so that a localised basis is not surest where it knows least.

    Far from its centres such a term is only known to be like it was over the data: its mean there, give or
    take its spread. This is a heuristic, which docs/mathematics.md states in full.
    """
    layout: Layout = fit.layout
    moments, prior = fit.problem.moments, fit.prior
    isotropic = isinstance(prior, Gaussian) and isinstance(prior.cov, float)
    least = np.sqrt(np.pi) * prior.cov if isinstance(prior, Gaussian) and isotropic else 0.0
    added = np.zeros(values.rows)
    for term, indexes in enumerate(fit.design.terms):
        nearness = np.ones(values.rows)
        for index in indexes:
            if isinstance(basis := fit.design.variables[index].basis, Localised):
                nearness *= 1 - basis.remoteness(values.arguments[index])
        if (nearness < 1).any():
            coefficients = np.where(layout.terms == term, fit.posterior.centre(), 0.0)
            slopes = coefficients[fit.design.intercept :]
            variance = squared_norms(moments.factor[:, :-1] @ slopes) / (float(moments.weight) or 1.0)
            deviation = features.dot(coefficients) - moments.mean[:-1] @ slopes
            added += (1 - nearness) * (max(2 * variance, least) + deviation**2)
    return added
