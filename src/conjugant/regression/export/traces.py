"""A regression's draws, with the log likelihood of its rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.errors import DataError, UndefinedError
from conjugant.fit import draw_count
from conjugant.presentation.export import Observations, Quantity, Trace, check_likelihood_size
from conjugant.provenance import refuse_copies, sign_of_copies
from conjugant.regression.matrices import as_table
from conjugant.regression.terms import clean_batches, evaluate_batch, rows_at_once
from conjugant.regression.terms.variables import numbers
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Batch, Kind

if TYPE_CHECKING:
    from conjugant.regression.fit import RegressionFit

_BLOCK_CELLS = 2**17


class Rows(NamedTuple):
    """n complete rows of a `batch`, each as often as its frequency: `features` (n, p) and the rest (n,).

    `chosen` are their places in the batch, and `positions` in the data.
    """

    features: Floats
    response: Floats
    precision: Floats
    batch: Batch
    chosen: Integers
    positions: Integers


def complete_rows(fit: Any, data: Any, draws: int, more: Mapping[str, Kind] = {}) -> Iterator[Rows]:
    """The rows that a fit with a `design`, a `layout` and a `habit` would use. `more` are further columns."""
    design, source, count = fit.design, fit.source_of(as_table(fit.design, data)), 0.0
    refuse_copies(source.holds_copies() or bool(sign_of_copies(source)))
    if fit.habit.weights is True or fit.habit.frequencies is True:
        raise DataError(
            "The fit does not keep an array of weights or frequencies. Fit with them as a column."
        )
    for batch, clean, _ in clean_batches(source, {**more, **design.kinds}, fit.habit, rows_at_once(design)):
        repeats = np.ones(batch.rows) if clean.frequencies is None else clean.frequencies
        if (repeats % 1).any():
            raise DataError("A likelihood for each row needs frequencies that are whole numbers.")
        check_likelihood_size(max(draws, len(fit.layout.names)), count := count + clean.count)
        features, unseen = fit.layout.features(evaluate_batch(design, batch))
        if unseen.any():
            raise DataError(
                f"There is a level that the fit has not seen at {batch.place(int(unseen.argmax()))}."
            )
        chosen = np.repeat(np.arange(batch.rows), repeats.astype(np.intp))
        precision = np.ones(batch.rows) if clean.weights is None else clean.weights / repeats
        response = numbers(design.response.node, batch)
        matrix = features.matrix(len(fit.layout.names))
        positions = np.asarray(clean.positions, np.intp)[chosen]
        yield Rows(matrix[chosen], response[chosen], precision[chosen], batch, chosen, positions)
    if not count:
        raise DataError("The data have no complete rows, so there is no likelihood.")


def observations(fit: Any, rows: Sequence[Rows], means: Floats, noise: Floats) -> Observations:
    """The normal log density of each row, given draws of its mean (draws, n), which are overwritten.

    `noise` is (draws, 1), or (draws, n) where it differs between rows.
    """
    response = np.concatenate([each.response for each in rows])
    root_precision = np.sqrt(np.concatenate([each.precision for each in rows]))
    constant = np.log(root_precision / math.sqrt(2 * math.pi))

    def work(span: slice) -> None:
        block = means[span]
        if not ((noise[span] > 0).all() and np.isfinite(block).all()):
            raise UndefinedError(
                "The fit is perfect, or does not identify these rows, so they have no likelihood."
            )
        block -= response
        block *= root_precision
        block /= math.sqrt(2) * noise[span]
        np.subtract(constant, np.square(block, out=block), out=block)
        block -= np.log(noise[span])

    in_threads(work, spans(0, len(means), _BLOCK_CELLS // len(response) + 1))
    positions = np.concatenate([each.positions for each in rows])
    return Observations(fit.design.response.name, means, Quantity(response), positions)


def trace(fits: "Sequence[RegressionFit]", data: Any, draws: int, generator: np.random.Generator) -> Trace:
    """`coefficients` and `noise_sd`, with each draw from any of the `fits`, which share a design."""
    first, width = fits[0], len(fits[0].names)
    draw_count(draws, width)
    rows = [] if data is None else list(complete_rows(first, data, draws))
    # Drawing each row's mean with the coefficients keeps it identified where they are not.
    combinations = np.vstack([np.eye(width), *(each.features for each in rows)])
    if len(fits) == 1:
        values, noise = first.posterior.draw(combinations, draws, generator)
    else:
        values, noise = np.empty((draws, len(combinations))), np.empty(draws)
        owners = generator.integers(len(fits), size=draws)
        for number, fit in enumerate(fits):
            own = np.flatnonzero(owners == number)
            values[own], noise[own] = fit.posterior.draw(combinations, len(own), generator)
    quantities = {"coefficients": Quantity(values[:, :width].copy(), {"coefficient": first.names})}
    if not first.posterior.known_noise:
        quantities["noise_sd"] = Quantity(noise)
    if not rows:
        return Trace(quantities)
    return Trace(quantities, observations(first, rows, values[:, width:], noise[:, None]))
