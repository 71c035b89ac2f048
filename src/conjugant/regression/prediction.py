"""Predictions for new rows. One loop over parts, batches, weights and notes serves every regression."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from conjugant.arrays import Booleans, Floats, rows_of
from conjugant.design import Weighting, rows_at_once
from conjugant.design.cleaning import small_batches
from conjugant.design.weighting import as_numbers, refuse_shuffled
from conjugant.distributions import Distribution, tail_of
from conjugant.errors import DataError, InputError
from conjugant.regression.new_rows import NewRows, no_rows
from conjugant.regression.notes import noted_frame, warn_of_gaps
from conjugant.regression.posterior import Block, Posterior
from conjugant.regression.row_products import Projection
from conjugant.tables import Batch, Data, Kind, Source, partitioned

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.base import Regression
    from conjugant.regression.fit import RegressionFit

Target: TypeAlias = Literal["observation", "mean"]

COLUMNS = ("mean", "sd", "lower", "upper")


def joined(arrays: Sequence[Any]) -> Any:
    """Arrays end to end, with no copy of a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def with_weights(data: Any, weights: Any, source_of: Callable[[Any], Source]) -> tuple[Any, Any]:
    """The data and their weights, with a column's name replaced by its values."""
    if not isinstance(weights, str):
        return data, weights
    source = source_of(data)
    parts = [batch.columns[weights] for batch in source.batches({weights: "number"}, rereadable=True)]
    return source, np.concatenate([np.zeros(0), *map(np.asarray, parts)])


def noise_shares(target: Target, weights: Any = None, rows: int | None = None) -> Any:
    """The share of the noise variance in a new row's prediction: one number, or one for each of `rows`."""
    if not isinstance(target, str) or target not in ("observation", "mean"):
        raise InputError(f"target must be 'observation' or 'mean', not {target!r:.80}.")
    if target == "mean" or weights is None:
        return float(target == "observation")
    values = as_numbers("weights", [weights] if np.isscalar(weights) else weights)
    if (rows is not None and len(values) not in (1, rows)) or not (values > 0).all():
        raise DataError("The weights of new rows must be one positive number, or one for each row.")
    return 1 / (values[0] if len(values) == 1 else values)


class Predictor(ABC):
    """Each kind of fit says how to answer for `NewRows`, given the share of the `noise` variance in each:
    one number, or one for each row. `kinds` are the columns that it reads."""

    # Whether a group that the fit has not seen has a prediction.
    new_groups = False

    def __init__(self, fit: "Regression") -> None:
        self.fit = fit
        self.kinds: Mapping[str, Kind] = fit.design.predictor_kinds

    @abstractmethod
    def encode(self, batch: Batch) -> NewRows:
        """A batch, ready to predict."""

    @abstractmethod
    def distribution(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        """Of all the rows of some batches. Those that turn out to have none are noted."""

    def summary(self, rows: NewRows, noise: Any, level: float) -> Floats:
        """The same for one batch, as `COLUMNS` (n, 4)."""
        summary = self.distribution([rows], noise).summary(level)
        return np.array([summary[name] for name in COLUMNS]).T

    def lacks_moments(self, rows: NewRows) -> bool:
        """Whether some of the rows' predictions rest on too few rows to have a mean."""
        return False

    def predict(self, data: Data, level: float, target: Target, weights: Any) -> "pd.DataFrame":
        """`mean, sd, lower, upper, note` for each row."""
        tail_of(level)
        if parts := partitioned(data):
            kinds = {**Weighting(weights).columns, **self.kinds}
            return parts.map_rows(self.predict, kinds, level=level, target=target, weights=weights)
        data, weights = with_weights(data, weights, self.fit.source_of)
        batches, index_of = self._read(data)
        values, notes, short = zip(
            *(
                (self.summary(rows, noise, level).T, rows.notes, self.lacks_moments(rows))
                for rows, noise in _with_noise(batches, target, weights, index_of)
            ),
            strict=True,
        )
        warn_of_gaps(all_notes := joined(notes), any(short))
        columns = dict(zip(COLUMNS, map(joined, zip(*values, strict=True)), strict=True))
        return noted_frame(columns, all_notes, index_of(), self.new_groups)

    def predictive(self, data: Data, target: Target, weights: Any) -> Distribution:
        """The distributions behind `predict`."""
        data, weights = with_weights(data, weights, self.fit.source_of)
        batches, index_of = self._read(data)
        read = [rows for rows, _ in _with_noise(batches, target, weights, index_of)]
        return self.announced(read, noise_shares(target, weights))

    def announced(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        """`distribution`, with one warning for all the rows that have none."""
        distribution = self.distribution(batches, noise)
        warn_of_gaps(joined([rows.notes for rows in batches]), any(map(self.lacks_moments, batches)))
        return distribution

    @property
    def _batch_rows(self) -> int:
        return rows_at_once(self.fit.design)

    def _read(self, data: Data) -> tuple[Iterable[NewRows], Callable[[], Any]]:
        """One or more batches of bounded size, and what gives the index once they have all been read."""
        source = self.fit.source_of(data)

        def batches() -> Iterator[NewRows]:
            found = small_batches(source, self.kinds, self._batch_rows)
            yield self.encode(next(found, None) or no_rows(self.kinds))
            yield from map(self.encode, found)

        return batches(), lambda: source.index


def _with_noise(
    batches: Iterable[NewRows], target: Target, weights: Any, index_of: Callable[[], Any]
) -> Iterator[tuple[NewRows, Any]]:
    """Each batch with its `noise_shares`. Whether the weights match the rows shows only at the end."""
    noise, stop = noise_shares(target, weights), 0
    for rows in batches:
        start, stop = stop, stop + len(rows.notes)
        if not np.ndim(noise) or len(noise) >= stop:
            yield rows, rows_of(noise, slice(start, stop))
    if np.ndim(noise):
        noise_shares(target, weights, stop)
        refuse_shuffled("weights", weights, index_of())


class Forecast(NamedTuple):
    """For n rows: a `Projection`, and what localised bases add to its scale² `beyond` their range."""

    location: Floats
    leverage: Floats
    beyond: Floats

    @classmethod
    def of(cls, fit: "RegressionFit", rows: NewRows) -> "Forecast":
        """NaN in the rows that have no prediction."""
        posterior = fit.posterior
        location, leverage = found = np.empty((2, len(rows.features), *posterior.components))

        def store(span: slice, block: Block) -> None:
            location[span], leverage[span] = posterior.block_projection(block)

        posterior.visit_rows(rows.features, store)
        rows.note_gaps(*(found[..., 0] if posterior.components else found))
        beyond = np.zeros(len(rows.notes))
        beyond[rows.complete] = rows.beyond(fit)
        return cls(rows.placed(location), rows.placed(leverage), beyond)

    def distribution(self, posterior: Posterior, noise: Any) -> Distribution:
        """With the share `noise` of the noise variance."""
        return posterior.distribution(Projection(self.location, self.leverage), noise, self.beyond)


def without_mean(posterior: Posterior) -> Booleans:
    """Whether a posterior, or each group's, has too few degrees of freedom for a mean."""
    return np.asarray((posterior.df <= 1) & (posterior.scale != 0))


class PlainPredictor(Predictor):
    """From one posterior."""

    fit: "RegressionFit"

    def encode(self, batch: Batch) -> NewRows:
        return NewRows.of(self.fit, batch, self.kinds)

    def distribution(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        parts = zip(*(Forecast.of(self.fit, rows) for rows in batches), strict=True)
        return Forecast(*map(joined, parts)).distribution(self.fit.posterior, noise)

    def summary(self, rows: NewRows, noise: Any, level: float) -> Floats:
        """A block at a time, so that a mixture's components are never held for all the rows."""
        posterior, noise, beyond = self.fit.posterior, rows_of(noise, rows.complete), rows.beyond(self.fit)
        found = np.empty((len(COLUMNS), len(rows.features)))

        def store(span: slice, block: Block) -> None:
            summary = posterior.block_summary(block, rows_of(noise, span), rows_of(beyond, span), level)
            for column, name in zip(found, COLUMNS, strict=True):
                column[span] = summary[name]

        posterior.visit_rows(rows.features, store)
        rows.note_gaps(found[0], found[2])
        return rows.placed(found.T)

    def lacks_moments(self, rows: NewRows) -> bool:
        return bool(without_mean(self.fit.posterior))
