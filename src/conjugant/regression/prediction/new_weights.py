"""The weights of new rows, which say how much of the noise is in their predictions."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant.errors import DataError, InputError, counted, warn
from conjugant.regression.prediction.new_rows import NewRows
from conjugant.rows.weighting import Weighting, as_numbers
from conjugant.support.arrays import rows_of
from conjugant.tables import Source

Target: TypeAlias = Literal["observation", "mean"]


def has_column(source: Source, name: Any) -> bool:
    """Return whether `name` is text that names one of the source's columns."""
    try:
        return isinstance(name, str) and source.position(name) >= 0
    except DataError:
        return False


def usual_weights(weighting: Weighting, source: Source | None) -> Any:
    """Return what stands for unset weights: the fit's column if `source` has it, and otherwise NaN.

    Weights have units, so 1 is no safe guess. A fit without weights gives None. Without a standard error, a
    row is its true value, which has no noise.
    """
    if source is not None and has_column(source, weighting.weights):
        return weighting.weights
    if weighting.weights is None:
        return None
    return np.inf if weighting.are_errors else np.nan


def noise_shares(target: Target, weights: Any = None, rows: int | None = None) -> Any:
    """Return the share of the noise variance in a prediction: one number, or one for each of `rows`.

    It is NaN where the weight is missing or zero.
    """
    if not isinstance(target, str) or target not in ("observation", "mean"):
        raise InputError(f"target must be 'observation' or 'mean', not {target!r:.80}.")
    if target == "mean" or weights is None:
        return float(target == "observation")
    values = as_numbers("weights", [weights] if np.isscalar(weights) else weights)
    if (rows is not None and len(values) not in (1, rows)) or (values < 0).any():
        raise DataError("The weights of new rows must be one positive number, or one for each row.")
    shares = 1 / np.where(values > 0, values, np.nan)
    return shares[0] if len(shares) == 1 else shares


def with_noise(batches: Iterable[NewRows], target: Target, weights: Any) -> Iterator[tuple[NewRows, Any]]:
    """Yield each batch with its `noise_shares`. Whether an array matches the rows shows only at the end."""
    if isinstance(weights, str):
        yield from ((rows, noise_shares(target, rows.weights)) for rows in batches)
        return
    noise, stop = noise_shares(target, weights), 0
    for rows in batches:
        start, stop = stop, stop + len(rows.notes)
        if not np.ndim(noise) or len(noise) >= stop:
            yield rows, rows_of(noise, slice(start, stop))
    if np.ndim(noise):
        noise_shares(target, weights, stop)


def warn_of_no_weight(rows: int, are_trials: bool = False) -> None:
    """Give the one warning about rows whose noise is unknown."""
    if rows and are_trials:
        warn(f"No count for {counted(rows, 'row')} with no trials. For the probability, use target='mean'.")
    elif rows:
        warn(
            f"No sd or interval for {counted(rows, 'row')} with no weight, since the noise depends on it. "
            "Give the weights (weights=, or --weights on the command line), or ask for the mean "
            "(target='mean', or --target mean)."
        )
