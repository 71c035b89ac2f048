"""Predictions for new rows. One loop over parts, batches, weights and notes serves every regression."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.distributions import Distribution, tail_of
from conjugant.errors import InputError
from conjugant.regression.new_rows import NewRows, no_rows
from conjugant.regression.new_weights import Target as Target
from conjugant.regression.new_weights import noise_shares, usual_weights, warn_of_no_weight, with_noise
from conjugant.regression.notes import Note, noted_frame, warn_of_gaps
from conjugant.regression.posterior import Block, Posterior
from conjugant.regression.predictive import Predictive, RowDraws
from conjugant.regression.row_products import Projection
from conjugant.regression.terms import Weighting, rows_at_once
from conjugant.rows.cleaning import small_batches
from conjugant.support.arrays import Booleans, Floats, rows_of
from conjugant.tables import Batch, Data, Kind, partitioned

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.base import Regression
    from conjugant.regression.fit import RegressionFit

COLUMNS = ("mean", "sd", "lower", "upper")
_COPIED_CELLS = 2**18


def joined(arrays: Sequence[Any]) -> Any:
    """Arrays end to end, with no copy of a lone one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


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

    @abstractmethod
    def draw_rows(self, batches: Sequence[NewRows], n: int, generator: np.random.Generator) -> RowDraws:
        """Return `n` joint draws for all the rows of some batches."""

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
        data, weights = self._opened(partitioned(data) or data, target, weights)
        if parts := partitioned(data):
            kinds = {**self.kinds, **Weighting(weights).columns}
            return parts.map_rows(self.predict, kinds, level=level, target=target, weights=weights)
        batches, index_of = self._read(data, weights)
        values, notes, short, unweighted = zip(
            *(
                self._predict_batch(rows, noise, level)
                for rows, noise in with_noise(batches, target, weights, index_of)
            ),
            strict=True,
        )
        warn_of_gaps(all_notes := joined(notes), any(short))
        columns = dict(zip(COLUMNS, map(joined, zip(*values, strict=True)), strict=True))
        if weights is None:
            return noted_frame(columns, all_notes, index_of(), self.new_groups)
        no_weight = joined(list(map(np.broadcast_to, unweighted, map(len, notes))))
        no_weight = no_weight & (all_notes <= Note.EXTRAPOLATED)
        warn_of_no_weight(int(no_weight.sum()))
        return noted_frame(columns, all_notes, index_of(), self.new_groups, no_weight)

    def _predict_batch(self, rows: NewRows, noise: Any, level: float) -> tuple[Floats, Any, bool, Any]:
        """Return the `COLUMNS` (4, n), the notes, `lacks_moments`, and which rows have no weight."""
        unweighted = np.isnan(noise)
        if np.count_nonzero(unweighted):
            values = self.summary(rows, np.where(unweighted, 0.0, noise)[()], level).T
            values[1:] = np.where(unweighted, np.nan, values[1:])
        else:
            values = self.summary(rows, noise, level).T
        return values, rows.notes, self.lacks_moments(rows), unweighted

    def predictive(self, data: Data, target: Target, weights: Any) -> Predictive:
        """The distributions behind `predict`."""
        batches, noise = self._read_all(data, target, weights)
        marginals, count = self.announced(batches, noise), sum(len(rows.notes) for rows in batches)
        # Draws come later, when the user may have changed the arrays that the features view.
        copied = count * len(self.fit.layout.names) <= _COPIED_CELLS
        batches = [
            replace(rows, features=rows.features.copy() if copied else rows.features, find_missing=None)
            for rows in batches
        ]
        if copied:
            return Predictive(marginals, count, noise, partial(self.draw_rows, batches))
        return Predictive(marginals, count, noise, partial(self._draw_viewed, batches, noise, marginals))

    def _draw_viewed(
        self,
        batches: Sequence[NewRows],
        noise: Any,
        marginals: Distribution,
        n: int,
        generator: np.random.Generator,
    ) -> RowDraws:
        """Return `draw_rows` for rows too many to copy, if they still have the means of their `marginals`."""
        change = np.abs(self.distribution(batches, noise).mean() - marginals.mean())
        if np.any(change > 1e-9 * np.abs(marginals.mean())):
            raise InputError("The rows have changed since predictive was given them. Call it again.")
        return self.draw_rows(batches, n, generator)

    def marginals(self, data: Data, target: Target, weights: Any) -> Distribution:
        """Return the same for a caller that draws nothing, with no copy of the rows."""
        return self.announced(*self._read_all(data, target, weights))

    def _read_all(self, data: Data, target: Target, weights: Any) -> tuple[Sequence[NewRows], Any]:
        data, weights = self._opened(data, target, weights)
        batches, index_of = self._read(data, weights)
        read = [rows for rows, _ in with_noise(batches, target, weights, index_of)]
        if isinstance(weights, str):
            weights = joined([rows.weights for rows in read])
        noise = noise_shares(target, weights)
        if weights is not None:
            warn_of_no_weight(
                int(np.isnan(np.broadcast_to(noise, sum(len(rows.notes) for rows in read))).sum())
            )
        return read, noise

    def _opened(self, data: Data, target: Target, weights: Any) -> tuple[Data, Any]:
        """Return the data, opened if their columns had to be looked at, and the weights in force."""
        if not noise_shares(target):
            return data, None
        if weights is not None or not isinstance(self.fit.habit.weights, str):
            return data, usual_weights(self.fit.habit, None) if weights is None else weights
        source = self.fit.source_of(data, for_fitting=False)
        return source, usual_weights(self.fit.habit, source)

    def announced(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        """`distribution`, with one warning for all the rows that have none."""
        distribution = self.distribution(batches, noise)
        warn_of_gaps(joined([rows.notes for rows in batches]), any(map(self.lacks_moments, batches)))
        return distribution

    @property
    def _batch_rows(self) -> int:
        return rows_at_once(self.fit.design)

    def _read(self, data: Data, weights: Any) -> tuple[Iterable[NewRows], Callable[[], Any]]:
        """One or more batches of bounded size, and what gives the index once they have all been read.

        A column of `weights` is read in the same pass, since a lazy query's rows have no fixed order.
        """
        source = self.fit.source_of(data, for_fitting=False)
        kinds = {**self.kinds, **Weighting(weights).columns}

        def encoded(batch: Batch) -> NewRows:
            rows = self.encode(batch)
            return replace(rows, weights=batch.columns[weights]) if isinstance(weights, str) else rows

        def batches() -> Iterator[NewRows]:
            found = small_batches(source, kinds, self._batch_rows)
            yield encoded(next(found, None) or no_rows(kinds))
            yield from map(encoded, found)

        return batches(), lambda: source.index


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


def remote_deviates(noise_sd: Floats, scale: Any, generator: np.random.Generator) -> Floats:
    """Return draws (n,) of a curve's departure `beyond` its range, in units of the scale that that adds."""
    deviates = generator.standard_normal(len(noise_sd))
    return deviates * (noise_sd / scale) if scale > 0 else deviates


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

    def draw_rows(self, batches: Sequence[NewRows], n: int, generator: np.random.Generator) -> RowDraws:
        return self.rows_under(batches, *self.fit.posterior.draw_whole(n, generator), generator)

    def rows_under(
        self,
        batches: Sequence[NewRows],
        coefficients: Floats,
        noise_sd: Floats,
        generator: np.random.Generator,
    ) -> RowDraws:
        """Return the rows' draws, given those of the `coefficients` (n, p) and of the noise sd (n,)."""
        fit = self.fit
        constant = coefficients[:, 0] if fit.design.intercept else 0.0
        remote = remote_deviates(noise_sd, fit.posterior.scale, generator)
        means = [
            rows.placed(
                rows.features.dot(coefficients.T)
                + constant
                + np.sqrt(rows.beyond(fit)).reshape(-1, 1) * remote
            )
            for rows in batches
        ]
        return RowDraws(joined(means), noise_sd)

    def summary(self, rows: NewRows, noise: Any, level: float) -> Floats:
        """A block at a time, so that a mixture's components are never held for all the rows."""
        posterior, noise, beyond = self.fit.posterior, rows_of(noise, rows.complete), rows.beyond(self.fit)
        found = np.empty((len(COLUMNS), len(rows.features)))

        def store(span: slice, block: Block) -> None:
            summary = posterior.block_summary(block, rows_of(noise, span), rows_of(beyond, span), level)
            for column, name in zip(found, COLUMNS, strict=True):
                column[span] = summary[name]
            self._note_far_rows(rows, span, block)

        posterior.visit_rows(rows.features, store)
        rows.note_gaps(found[0], found[2])
        return rows.placed(found.T)

    def _note_far_rows(self, rows: NewRows, span: slice, block: Block) -> None:
        """Note those of a block that are extrapolated, unless `encode` has."""

    def lacks_moments(self, rows: NewRows) -> bool:
        return bool(without_mean(self.fit.posterior))
