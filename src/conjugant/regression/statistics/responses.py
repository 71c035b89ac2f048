"""The responses of a model with another likelihood: which rows say nothing, and which cannot be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conjugant.errors import DataError
from conjugant.expressions import Name, names_in
from conjugant.regression.likelihoods import Outcomes
from conjugant.regression.model import Model
from conjugant.regression.terms.variables import unchecked_numbers
from conjugant.rows.weighting import are_fractions
from conjugant.support.arrays import Booleans, Floats, rows_of
from conjugant.tables import Batch, Labels


def unexposed_rows(model: Model, batch: Batch, trials: Floats | None) -> Booleans | None:
    """Return which of a batch's rows have an exposure of 0, if any do. They must have no events."""
    design = model.design
    if design.labels:
        _refuse_other_labels(model, batch)
    if model.likelihood is None or not model.likelihood.is_count or (trials is None and not design.offset):
        return None
    response = unchecked_numbers(design.response.node, batch)
    if trials is not None:
        check_trials(model, trials, response, batch.place)
    if design.offset is None:
        return None
    is_unexposed = unchecked_numbers(design.offset.node, batch) == -np.inf
    if (has_events := is_unexposed & (np.abs(response) > 0)).any():
        row = int(has_events.argmax())
        raise DataError(
            f"{design.response.name} is {response[row]:g} at {batch.place(row)}, where {design.offset.name} "
            "gives an exposure of 0. Nothing can be counted without exposure, so correct or drop that row."
        )
    return is_unexposed if is_unexposed.any() else None


def check_trials(model: Model, trials: Floats, response: Any, place: Callable[[int], str]) -> None:
    """Refuse `trials` (n,) that are not counts, or that are 0 beside some events. NaN is missing."""
    if (is_wrong := (trials < 0) | are_fractions(np.nan_to_num(trials))).any():
        row = int(is_wrong.argmax())
        raise DataError(f"The trials must be counts, and at {place(row)} there is {trials[row]:g}.")
    if (is_wrong := (trials == 0) & (np.abs(response) > 0)).any():
        row = int(is_wrong.argmax())
        raise DataError(
            f"{model.design.response.name} is {response[row]:g} at {place(row)}, out of 0 trials."
        )


def _refuse_other_labels(model: Model, batch: Batch) -> None:
    labels, (name,) = model.design.labels, names_in(model.design.response.node)
    column = batch.columns[name]
    assert isinstance(column, Labels)
    # The last place stands for a missing cell.
    if (is_other := np.array([*(level not in labels for level in column.levels), False])[column.codes]).any():
        row = int(is_other.argmax())
        raise DataError(
            f"A binomial response has two labels, here {labels[0]!r} and {labels[1]!r}, and {name} is "
            f"{column.levels[column.codes[row]]!r} at {batch.place(row)}. Correct that, or set one label "
            f"against all the others, as in I({name} == {labels[1]!r})."
        )


def checked_outcomes(model: Model, rows: Outcomes, place: Callable[[int], str]) -> Outcomes:
    """Return outcomes that the model's likelihood can have, with counts rid of any rounding."""
    likelihood, values = model.likelihood, rows.values
    assert likelihood is not None
    if not any(is_impossible.any() for is_impossible, _ in likelihood.impossible(rows)):
        return rows
    rows = Outcomes(
        np.where(are_fractions(values), values, np.rint(values)), np.rint(rows.trials), rows.frequencies
    )
    for is_impossible, reason in likelihood.impossible(rows):
        if is_impossible.any():
            row = int(is_impossible.argmax())
            value, trials = float(values[row]), float(rows_of(rows.trials, row))
            out_of = f" out of {trials:g}" if model.weighting.weights is not None else ""
            raise DataError(
                f"{model.design.response.name} is {value:.12g}{out_of} at {place(row)}, and {reason}. "
                f"{_advice(model, value)}".rstrip()
            )
    return rows


def _advice(model: Model, value: float) -> str:
    """Return what the user may have meant by a response with this impossible value."""
    response, is_whole = model.design.response, value.is_integer()
    if model.family != "binomial":
        rate = "For a rate, give the count, and put offset(log(exposure)) in the formula. "
        return f"{rate if value > 0 else ''}For an amount, use family='normal' or 'student'."
    if not is_whole:
        return "In place of a proportion, give the number of events, and the number of trials with trials=."
    if model.weighting.weights is not None:
        return ""
    recoded = f"I({response.name} == {max(value, 1):g})" if isinstance(response.node, Name) else "0 and 1"
    return (
        f"For counts of events give trials= (--trials on the command line). For two codes, write {recoded}."
    )
