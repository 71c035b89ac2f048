"""Predictions for new rows, each with a note where something is amiss."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from itertools import chain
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
from conjugant.tables import Batch, open_source

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.fit import RegressionFit
    from conjugant.regression.groups.base import FitByGroup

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
    def blank(cls, rows: int, components: tuple[int, ...] = ()) -> "Forecast":
        """Rows that all lack an input."""
        location, leverage = np.full((2, rows, *components), np.nan)
        return cls(location, leverage, np.zeros(rows), np.full(rows, Note.MISSING_INPUT, np.int8))

    @classmethod
    def join(cls, parts: Sequence["Forecast"], components: tuple[int, ...] = ()) -> "Forecast":
        """Consecutive forecasts as one."""
        parts = parts or [cls.blank(0, components)]
        return cls(*(joined([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def distribution(self, posterior: Posterior, target: Target, weights: Any = None) -> Distribution:
        """The predictive distributions, with one warning for all the rows that have none."""
        noise = noise_shares(target, weights, len(self.notes))
        warn_of_gaps(posterior, self.notes)
        return posterior.distribution(Projection(self.location, self.leverage), noise, self.beyond)

    def table(self, distribution: Distribution, level: float, index: Any) -> "pd.DataFrame":
        """These rows' predictions from a distribution made elsewhere."""
        return noted_frame(distribution.summary(level), self.notes, index)


def joined(arrays: Sequence[Any]) -> Any:
    """Arrays end to end, with no copy of a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def with_weights(data: Any, weights: Any) -> tuple[Any, Any]:
    """The data and their weights, with a column's name replaced by its values."""
    if not isinstance(weights, str):
        return data, weights
    source = open_source(data)
    parts = [batch.columns[weights] for batch in source.batches({weights: "number"}, rereadable=True)]
    return source, np.concatenate([np.zeros(0), *map(np.asarray, parts)])


def noise_shares(target: Target, weights: Any, rows: int | None = None) -> Any:
    """The share of the noise variance in a new row's prediction: one number, or one for each of `rows`."""
    if target not in ("observation", "mean"):
        raise InputError(f"target must be 'observation' or 'mean', not {target!r}.")
    if target == "mean" or weights is None:
        return float(target == "observation")
    values = as_numbers("weights", np.atleast_1d(weights))
    if (rows is not None and len(values) not in (1, rows)) or not (values > 0).all():
        raise DataError("The weights of new rows must be one positive number, or one for each row.")
    return 1 / (values[0] if len(values) == 1 else values)


def warn_of_gaps(posterior: Posterior | None, notes: NDArray[np.int8]) -> None:
    """The one warning about predictions that are NaN."""
    if notes.max(initial=0) > Note.EXTRAPOLATED:
        counts = np.bincount(notes, minlength=len(Note))
        reasons = [
            f"{counted(counts[note], 'row')} ({note.text})" for note in Note if note > 1 and counts[note]
        ]
        warn(f"No prediction for {' and '.join(reasons)}.")
    elif posterior and ((posterior.df <= 1) & (posterior.scale != 0)).all():
        warn("The fit has too few rows for predictions to have a mean and an sd, so some are NaN.")


def noted_frame(columns: Mapping[str, Any], notes: NDArray[np.int8], index: Any) -> "pd.DataFrame":
    """A table of `columns`, with the notes last."""
    import pandas as pd

    texts = pd.Categorical.from_codes(
        notes, categories=pd.Index([note.text for note in Note]), validate=False
    )
    return pd.DataFrame({**columns, "note": texts}, index=index, copy=False)


def tabulate(
    posterior: Posterior,
    forecasts: Iterable[Forecast],
    level: float,
    target: Target,
    weights: Any,
    index_of: Callable[[], Any],
) -> "pd.DataFrame":
    """`mean, sd, lower, upper, note` for each row. A mixture is held for one forecast at a time."""
    tail_of(level)
    noise, stop = noise_shares(target, weights), 0
    parts: list[dict[str, Any]] = []
    for each in chain(forecasts, [Forecast.blank(0, posterior.components)]):
        start, stop = stop, stop + len(each.notes)
        if np.ndim(noise) and len(noise) < stop:
            continue
        if stop > start or not parts:
            share = noise[start:stop] if np.ndim(noise) else noise
            distribution = posterior.distribution(
                Projection(each.location, each.leverage), share, each.beyond
            )
            parts.append({**distribution.summary(level), "note": each.notes})
    noise_shares(target, weights, stop)
    columns = {name: joined([part[name] for part in parts]) for name in parts[0]}
    warn_of_gaps(posterior, columns["note"])
    return noted_frame(columns, columns["note"], index_of())


def first_component(values: Floats) -> Floats:
    """One value a row from a projection's (n,) or (n, K), for telling which rows have none."""
    return values if values.ndim == 1 else values[:, 0]


def forecast_features(posterior: Posterior, features: Features) -> Forecast:
    """The textbook prediction from finite features."""
    location, leverage = posterior.project_rows(features)
    notes = np.isnan(first_component(location)) * np.int8(Note.NOT_IDENTIFIED)
    return Forecast(location, leverage, np.zeros(len(notes)), notes)


def forecast_batch(fit: "RegressionFit", batch: Batch) -> Forecast:
    """The prediction for each row of a batch."""
    holes, extents = holes_in(batch, fit.design.predictor_kinds)
    refuse_infinite_extents(batch, extents)
    if holes:
        complete = np.flatnonzero(~np.any(list(holes.values()), axis=0))
        result, part = (
            Forecast.blank(batch.rows, fit.posterior.components),
            forecast_batch(fit, take_rows(batch, complete)),
        )
        for name, values in vars(part).items():
            getattr(result, name)[complete] = values
        return result

    values = evaluate_batch(fit.design, batch)
    features, unseen = fit.layout.features(values)
    result = forecast_features(fit.posterior, features)
    np.maximum(result.notes, range_notes(fit, values), out=result.notes)
    if (result.notes == Note.EXTRAPOLATED).any():
        result.beyond[:] = _beyond_the_range(fit, values, features)
    result.notes[unseen], result.location[unseen], result.leverage[unseen] = Note.UNSEEN_LEVEL, np.nan, np.nan
    return result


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
