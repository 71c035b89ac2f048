"""Predictions for new rows, each with a note where something is amiss."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from conjugant.arrays import Booleans, Floats, Integers, rows_of
from conjugant.design import Features, evaluate_batch
from conjugant.design.cleaning import holes_in, refuse_infinite_extents, take_rows
from conjugant.design.weighting import as_numbers
from conjugant.distributions import Distribution, tail_of
from conjugant.errors import DataError, InputError
from conjugant.regression.extrapolation import range_notes, variance_beyond
from conjugant.regression.notes import Note, noted_frame, warn_of_gaps
from conjugant.regression.posterior import Block, Posterior
from conjugant.regression.row_products import Projection
from conjugant.tables import Batch, Source, open_source

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.fit import RegressionFit

Target: TypeAlias = Literal["observation", "mean"]

_COLUMNS = ("mean", "sd", "lower", "upper")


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
        return cls(*(joined([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    def distribution(self, posterior: Posterior, target: Target, weights: Any = None) -> Distribution:
        """The predictive distributions, with one warning for all the rows that have none."""
        noise = noise_shares(target, weights, len(self.notes))
        warn_of_gaps(posterior, self.notes)
        return posterior.distribution(Projection(self.location, self.leverage), noise, self.beyond)


def joined(arrays: Sequence[Any]) -> Any:
    """Arrays end to end, with no copy of a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def with_weights(
    data: Any, weights: Any, source_of: Callable[[Any], Source] = open_source
) -> tuple[Any, Any]:
    """The data and their weights, with a column's name replaced by its values."""
    if not isinstance(weights, str):
        return data, weights
    source = source_of(data)
    parts = [batch.columns[weights] for batch in source.batches({weights: "number"}, rereadable=True)]
    return source, np.concatenate([np.zeros(0), *map(np.asarray, parts)])


def noise_shares(target: Target, weights: Any, rows: int | None = None) -> Any:
    """The share of the noise variance in a new row's prediction: one number, or one for each of `rows`."""
    if target not in ("observation", "mean"):
        raise InputError(f"target must be 'observation' or 'mean', not {target!r}.")
    if target == "mean" or weights is None:
        return float(target == "observation")
    values = as_numbers("weights", [weights] if np.isscalar(weights) else weights)
    if (rows is not None and len(values) not in (1, rows)) or not (values > 0).all():
        raise DataError("The weights of new rows must be one positive number, or one for each row.")
    return 1 / (values[0] if len(values) == 1 else values)


@dataclass(frozen=True)
class NewRows:
    """n rows to predict, with the `notes` that their inputs alone call for.

    `features` and `beyond` are of the rows at `complete`. A matrix is not searched for missing cells
    beforehand: `find_missing` says which of some rows that gave no number have one.
    """

    features: Features
    notes: NDArray[np.int8]
    complete: Integers | slice = field(default_factory=lambda: slice(None))
    beyond: Any = 0.0
    find_missing: Callable[[Integers], Booleans] | None = None

    def forecast(self, posterior: Posterior) -> Forecast:
        """All that the rows' distributions need."""
        found = np.empty((2, len(self.features), *posterior.components))

        def store(span: slice, block: Block) -> None:
            found[0, span], found[1, span] = posterior.block_projection(block)

        posterior.visit_rows(self.features, store)
        beyond, probe = np.zeros(len(self.notes)), found[..., 0] if posterior.components else found
        beyond[self.complete] = self.beyond
        (location, leverage), notes = self._finished(found, *probe)
        return Forecast(location, leverage, beyond, notes)

    def summary(self, posterior: Posterior, noise: Any, level: float) -> dict[str, Any]:
        """The columns of `predict`, given the share of the `noise` in each row."""
        found, noise = np.empty((len(_COLUMNS), len(self.features))), rows_of(noise, self.complete)

        def store(span: slice, block: Block) -> None:
            summary = posterior.block_summary(block, rows_of(noise, span), rows_of(self.beyond, span), level)
            for column, name in zip(found, _COLUMNS, strict=True):
                column[span] = summary[name]

        posterior.visit_rows(self.features, store)
        found, notes = self._finished(found, found[0], found[2])
        return {**dict(zip(_COLUMNS, found, strict=True)), "note": notes}

    def _finished(self, found: Floats, centres: Floats, spreads: Floats) -> tuple[Floats, NDArray[np.int8]]:
        """The values (k, rows, ...) `found` for the complete rows, placed among all n; and the notes."""
        notes, doubtful = self.notes.copy(), np.flatnonzero(~np.isfinite(spreads))
        if len(doubtful):
            causes = np.isnan(centres[doubtful]) * np.int8(Note.NOT_IDENTIFIED)
            if self.find_missing:
                causes[self.find_missing(doubtful)] = Note.MISSING_INPUT
            places = doubtful if isinstance(self.complete, slice) else self.complete[doubtful]
            notes[places] = np.maximum(notes[places], causes)
        if not isinstance(self.complete, slice):
            found, complete = np.empty((len(found), len(notes), *found.shape[2:])), found
            found[:, self.complete] = complete
        if notes.max(initial=0) > Note.EXTRAPOLATED:
            found[:, notes > Note.EXTRAPOLATED] = np.nan
        return found, notes


def tabulate(
    posterior: Posterior,
    batches: Iterable[NewRows],
    level: float,
    target: Target,
    weights: Any,
    index_of: Callable[[], Any],
) -> "pd.DataFrame":
    """`mean, sd, lower, upper, note` for each row."""
    tail_of(level)
    noise, stop = noise_shares(target, weights), 0
    parts = []
    for rows in batches:
        start, stop = stop, stop + len(rows.notes)
        if not np.ndim(noise) or len(noise) >= stop:
            parts.append(rows.summary(posterior, rows_of(noise, slice(start, stop)), level))
    noise_shares(target, weights, stop)
    parts = parts or [{**dict.fromkeys(_COLUMNS, np.zeros(0)), "note": np.zeros(0, np.int8)}]
    columns = {name: joined([part[name] for part in parts]) for name in parts[0]}
    warn_of_gaps(posterior, columns["note"])
    return noted_frame(columns, columns["note"], index_of())


def forecast_batch(fit: "RegressionFit", batch: Batch) -> Forecast:
    """The prediction for each row of a batch."""
    return new_rows(fit, batch).forecast(fit.posterior)


def new_rows(fit: "RegressionFit", batch: Batch) -> NewRows:
    """A batch, ready to predict."""
    holes, extents = holes_in(batch, fit.design.predictor_kinds)
    refuse_infinite_extents(batch, extents)
    notes = np.full(batch.rows, Note.MISSING_INPUT, np.int8)
    complete = np.flatnonzero(~np.any(list(holes.values()), axis=0)) if holes else slice(None)
    values = evaluate_batch(fit.design, take_rows(batch, complete) if holes else batch)
    features, unseen = fit.layout.features(values)
    found = range_notes(fit, values)
    beyond = variance_beyond(fit, values, features) if found.any() else 0.0
    found[unseen] = Note.UNSEEN_LEVEL
    notes[complete] = found
    return NewRows(features, notes, complete, beyond)
