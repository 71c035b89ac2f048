"""Predictions for new rows, each from its own group's regression."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.design import evaluate_batch
from conjugant.design.bases import Localised
from conjugant.design.cleaning import take_rows
from conjugant.distributions import Distribution, StudentT
from conjugant.errors import warn
from conjugant.linalg import squared_norms
from conjugant.parallel import in_threads, spans
from conjugant.regression.posterior import Posterior, Projection
from conjugant.regression.prediction import (
    Forecast,
    Note,
    Target,
    forecast_batch,
    noise_shares,
    noted_frame,
    range_notes,
    warn_of_gaps,
)
from conjugant.tables import Batch, Source

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.groups.base import FitByGroup
    from conjugant.regression.groups.fit import GroupedFit

_BLOCK_CELLS = 2**17


def encode(fit: "FitByGroup", batch: Batch) -> tuple[Floats, Any]:
    """Complete rows' features (n, p), and the notes (n,) that do not depend on the group."""
    values = evaluate_batch(fit.design, batch)
    features, unseen = fit.layout.features(values)
    notes = range_notes(fit, values)
    notes[unseen] = Note.UNSEEN_LEVEL
    return features.matrix(len(fit.layout.names)), notes


def _by_group(groups: Integers, among: Any) -> Iterator[tuple[int, Integers]]:
    """Each group that occurs `among` some rows (n,), with those rows' places."""
    chosen = np.flatnonzero(among)
    chosen = chosen[np.argsort(groups[chosen], kind="stable")]
    distinct, starts = np.unique(groups[chosen], return_index=True)
    return zip(distinct.tolist(), np.split(chosen, starts[1:]), strict=False)


def _project(posterior: Posterior, features: Floats, groups: Integers) -> Projection:
    """As `Posterior.project_rows`, with each row in its group's frame and along its group's directions."""
    solution, frame = posterior.solution, posterior.frame
    location, leverage = np.empty((2, len(features)))

    def work(span: slice) -> None:
        rows, chosen = features[span], groups[span]
        shifts = (rows @ frame.constant)[:, None] * frame.origin[chosen]
        rows = rows - shifts[:, :-1]
        location[span] = np.einsum("np,np->n", rows, solution.coefficients[chosen]) + shifts[:, -1]
        leverage[span] = squared_norms(np.einsum("np,npq->nq", rows, solution.root[chosen]))
        with np.errstate(over="ignore"):
            unknown = squared_norms(np.einsum("np,npq->nq", rows, solution.null[chosen])) > leverage[span]
        location[span][unknown] = leverage[span][unknown] = np.nan

    list(in_threads(work, spans(0, len(features), _BLOCK_CELLS // (features.shape[1] ** 2 + 1) + 1)))
    return Projection(location, leverage)


def forecast_groups(
    fit: "GroupedFit", source: Source, target: Target, weights: Any
) -> tuple[Any, Distribution]:
    """The rows' notes and predictive distributions, under a conjugate prior."""
    posterior, parts, spreads = fit.posterior, [], [np.zeros((2, 0))]
    localised = any(isinstance(variable.basis, Localised) for variable in fit.design.variables)
    for count, complete, batch, groups in fit.located_batches(source):
        features, notes = encode(fit, batch)
        notes[groups < 0] = Note.UNSEEN_LEVEL
        part, spread = Forecast.blank(count), np.full((2, count), np.inf)
        usable = notes <= Note.EXTRAPOLATED
        places, chosen = complete[usable], groups[usable]
        part.location[places], part.leverage[places] = _project(posterior, features[usable], chosen)
        spread[:, places] = posterior.scale[chosen], posterior.df[chosen]
        for group, rows in _by_group(groups, (notes == Note.EXTRAPOLATED) & localised):
            part.beyond[complete[rows]] = forecast_batch(fit.member(group), take_rows(batch, rows)).beyond
        notes[usable & np.isnan(part.location[complete])] = Note.NOT_IDENTIFIED
        part.notes[complete] = notes
        parts.append(part)
        spreads.append(spread)
    forecast, (scale, df) = Forecast.join(parts), np.hstack(spreads)
    noise = noise_shares(target, weights, len(df))
    warn_of_gaps(None, forecast.notes)
    if forecast.notes.max(initial=0) <= Note.EXTRAPOLATED and ((df <= 1) & (scale != 0)).any():
        warn("Some groups have too few rows for predictions to have a mean and an sd, so those are NaN.")
    scale = np.sqrt(scale**2 * (forecast.leverage + noise) + forecast.beyond)
    return forecast.notes, StudentT(forecast.location, scale, df)


def predict_one_by_one(
    fit: "GroupedFit", source: Source, level: float, target: Target, weights: Any
) -> "pd.DataFrame":
    """The table of predictions under a mixture prior, where each group has a posterior of its own."""
    batches = list(fit.located_batches(source))
    notes, start = np.full(sum(count for count, *_ in batches), Note.MISSING_INPUT, np.int8), 0
    noise = np.broadcast_to(noise_shares(target, weights, len(notes)), len(notes))
    columns = {name: np.full(len(noise), np.nan) for name in ("mean", "sd", "lower", "upper")}
    for count, complete, batch, groups in batches:
        notes[start + complete] = np.where(groups < 0, Note.UNSEEN_LEVEL, Note.NOT_IDENTIFIED)
        for group, rows in _by_group(groups, groups >= 0):
            if not isinstance(member := fit.members[group], str):
                part, places = forecast_batch(member, take_rows(batch, rows)), start + complete[rows]
                notes[places], projection = part.notes, Projection(part.location, part.leverage)
                summary = member.posterior.distribution(projection, noise[places], part.beyond).summary(level)
                for name, values in summary.items():
                    columns[name][places] = values
        start += count
    warn_of_gaps(None, notes)
    return noted_frame(columns, notes, source.index)
