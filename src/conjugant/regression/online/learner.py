"""The one mutable object: a regression that takes a row at a time.

Each row is rotated into the posterior's factor, which answers `predict` and `sample`, and is also noted in a
short log. Now and then the log goes through the batch code into the statistics, and the factor is made
afresh from those, so rounding never builds up. Any unusual row takes that way at once.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, cast

import numpy as np

from conjugant.errors import DataError, InputError, counted, listing
from conjugant.expressions import names_in
from conjugant.fit import whole
from conjugant.provenance import Provenance
from conjugant.regression.fit import Regression
from conjugant.regression.online.rotations import state_of
from conjugant.regression.online.rows import Encoder, RowEncoder, as_batch, is_plain, value_of
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.solve import CONJUGATE
from conjugant.regression.prediction.new_weights import Target, noise_shares, warn_of_no_weight
from conjugant.regression.statistics import Cases, RowCounts, Statistics, reduce_cases
from conjugant.regression.statistics.outgrowing import refuse_outgrown
from conjugant.rows.cleaning import holes_in, refuse_infinite_extents
from conjugant.rows.weighting import CleanRows, Missing, refuse_fractions, weigh_rows
from conjugant.support.arrays import Floats, unmasked
from conjugant.support.parallel import one_blas_thread, spans
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Batch, Source, name_key, open_source

_LOG_ROWS, _LOG_CELLS, _FIRST_LOG_ROWS = 16_384, 2**19, 32
# The batch code judges what is still identified at least this often.
_LOG_HALF_LIVES = 16
_ARRAY = np.ndarray
_OBSERVATION: Target = "observation"


def _numbers(x: Any) -> Floats:
    with suppress(TypeError, ValueError, OverflowError):
        row = np.array(unmasked(x), ndmin=1)
        if row.dtype.kind in "fiubO":
            return row.astype(float, copy=False)
    raise DataError("x must be one row of real numbers.")


def _is_usual(state: Floats) -> bool:
    """Return whether a row can wait in the log, where there is no factor to rotate it into."""
    return bool(np.abs(state).max() < 1e120 and 0 < state[0, -2:].min() <= state[0, -2:].max() < 1e15)


def _meets_condition(source_of: Callable[[Any], Source], x: Any) -> bool:
    """Return whether a row is among those that a fit's `where` keeps."""
    source = source_of({name: [cell] for name, cell in dict(x).items()})
    return any(batch.rows for batch in source.batches({source.names[0]: "text"}))


def _is_named(x: Any) -> bool:
    return hasattr(x, "keys") and all(isinstance(name, str) for name in dict(x))


class Online:
    """Made by `fit.online()`. `x` is a dict of one row's cells, or for an array fit its features (p,).

    With a `half_life`, each update first discounts the earlier rows, so that one counts half as much after
    that many more. The prior is never discounted. One thread at a time may use it.
    """

    def __init__(
        self,
        fit: Regression,
        half_life: float | None = None,
        extrapolate: bool = False,
    ) -> None:
        if half_life is not None and (
            isinstance(half_life, bool) or not isinstance(half_life, Real) or not half_life > 0
        ):
            raise InputError(f"half_life must be a positive number of rows, or None; it was {half_life!r}.")
        if fit.design.offset:
            raise InputError(
                "online takes no offset. Subtract it in the response instead, as in I(y - t) ~ x."
            )
        self.half_life, self._extrapolate = half_life, extrapolate
        self._decay = 0.5 ** (1 / float(min(half_life or math.inf, 1e300)))
        fit, self._model = fit.dense(), replace(fit.model, dense=True)
        design, weighting = fit.design, fit.model.weighting
        self._plain, self._rotating = is_plain(design), isinstance(fit.prior, CONJUGATE)
        source_of = partial(open_source, schema=fit.schema, labels=fit._labels, for_fitting=False)
        self._predictors = RowEncoder(design.predictor_kinds, source_of)
        self._shape = (len(design.predictor_kinds),) if fit.model.is_matrix else None
        # What an update needs beside the predictors: the response's own columns, and the weights'.
        self._response_names = names_in(design.response.node)
        self._responses = RowEncoder({name: design.kinds[name] for name in self._response_names}, source_of)
        self._weighted = bool(weighting.columns or weighting.weights)
        self._simple_response = [*self._responses.kinds.values()] == ["number"]
        self._weight_readers = {name: RowEncoder({name: "number"}, source_of) for name in weighting.columns}
        self._log, self._provenance, self._warned = np.empty((0, 0)), fit.provenance, False
        self._condition = partial(_meets_condition, fit.source_of) if fit.schema.options.where else None
        self._adopt(fit, fit.statistics)

    def _adopt(self, fit: Regression, statistics: Statistics) -> None:
        """Start a new log after `statistics`. They are those of `fit`, unless the prior is a mixture."""
        self._fit, self._statistics, self._count = fit, statistics, 0
        design, width = fit.design, len(fit.layout.names)
        if self._rotating:
            from conjugant.regression.online import compiled_rotations as compiled

            assert isinstance(fit.posterior, LinearPosterior)
            self._compiled, self._state = compiled, state_of(fit.prior, fit.posterior, self._decay)
            self._learn, self._predict = compiled.learn, compiled.predict
        else:
            self._state, self._learn = np.zeros((1, width + 3)), _is_usual
        # [features, response, weight, frequency], and [predictors, the response's columns, the same two].
        self._row = self._state[0, : width + 3]
        self._row[: int(design.intercept)] = 1
        count = len(self._predictors.kinds)
        self._inputs = (
            self._row[int(design.intercept) :]
            if self._plain
            else np.zeros(count + len(self._response_names) + 2)
        )
        self._x, self._y = self._inputs[:count], self._inputs[count:-2]
        # Copying through a memoryview is quicker than NumPy's assignment, and checks the type and the shape.
        self._cells: Any = self._inputs.data
        self._x_cells: Any = self._x.data if self._shape else None
        self._encoder = None if self._plain else Encoder(fit.layout, self._predictors)
        self._deficient = self._rotating and not fit.posterior.identified.all()
        self._size, self._encoded = len(self._inputs), b"none"
        # The first rows show where the data lie, so they are not kept waiting.
        most: float = _LOG_ROWS if statistics.rows else _FIRST_LOG_ROWS
        most = min(most, _LOG_CELLS // len(self._inputs), _LOG_HALF_LIVES * (self.half_life or math.inf))
        self._capacity = int(most) + 1
        if len(self._log) != self._capacity:
            self._log = np.empty((self._capacity, len(self._inputs)))
            self._log_cells: Any = self._log.ravel().data

    @property
    def names(self) -> list[str]:
        """The coefficients' names, in the order of `sample` and `features`. A new level adds to them."""
        return self._fit.names

    @property
    def rows(self) -> float:
        """The number of rows seen, whatever has been forgotten."""
        return whole(self._statistics.rows + self._log[: self._count, -1].sum())

    def _read(self, x: Any) -> None:
        if type(x) is dict or self._shape is None or _is_named(x):
            self._predictors.read(x, self._x)
            return
        row = x if type(x) is np.ndarray and x.dtype.kind in "fiub" else _numbers(x)
        if row.shape != self._shape and row.shape != (1, *self._shape):
            raise DataError(
                f"x must be one row of {counted(self._shape[0], 'feature')} "
                f"({listing(self._predictors.names)}); its shape is {row.shape}."
            )
        self._x[...] = row

    def _encode(self, encoder: Encoder, learning: bool) -> bool:
        """Compute the row from the inputs. False for a new level."""
        # A row is usually predicted and then learned.
        if (inputs := self._x.tobytes()) != self._encoded:
            self._encoded = b"none"
            if not encoder.fill(self._x.tolist(), self._row):
                return False
            self._encoded = inputs
        if learning:
            # The batch code judges such a row, and may refuse it.
            if encoder.outside and not self._extrapolate:
                return False
            *values, weight, frequency = self._inputs.tolist()
            responses = dict(zip(self._response_names, values[len(self._x) :], strict=True))
            self._row[-3:] = value_of(self._fit.design.response.node, responses), weight, frequency
            # Arithmetic can hide an infinity, as 1 / x does.
            return bool(sum(map(abs, values)) < 1e120)
        return True

    def update(self, x: Any, y: Any = None, *, weight: float | None = None) -> None:
        """Add one row, whose response column holds `y`. If `y` is unset, `x` has that column too.

        `weight` scales the row's precision. A row with a missing value is dropped and counted, as in a
        batch. One that fails the fit's `where` is passed over. A refused row changes nothing.
        """
        # Written out here and in `predict`, since one more call would be a twentieth of the time.
        if type(x) is _ARRAY:
            try:
                self._x_cells[:] = x
            except (TypeError, ValueError, NotImplementedError):
                self._read(x)
        else:
            self._read(x)
        if self._condition and not self._condition(x):
            return
        cells = self._cells
        if isinstance(y, float) and self._simple_response:
            cells[-3] = y
        else:
            self._read_response(x, y)
        if weight is None and not self._weighted:
            cells[-2] = cells[-1] = 1.0
        else:
            self._read_weights(x, weight)

        count = self._count
        self._log_cells[(start := count * self._size) : start + self._size] = cells
        if (
            count + 1 < self._capacity
            and (self._encoder is None or self._encode(self._encoder, True))
            and not (self._deficient and math.isnan(self._predict(self._state, 0.0)[0]))
            and self._learn(self._state)
        ):
            self._count = count + 1
        elif np.isnan(self._inputs).any():
            self._drop()
        elif cells[-2] != 0 and cells[-1] != 0:
            self._absorb(count + 1)

    def _drop(self) -> None:
        """Count the row just read, which has a missing value; or refuse it, if the fit does so."""
        clean = self._cleaned(self._inputs[None].copy(), 1.0, self._fit.model.weighting.missing)[1]
        dropped = Provenance(clean.dropped, clean.incomplete)
        if not self._warned:
            dropped.warn_of_dropped()
        self._provenance, self._warned = self._provenance.merge(dropped), self._warned or bool(clean.dropped)

    def _read_response(self, x: Any, y: Any) -> None:
        names = self._response_names
        if y is None and not (hasattr(x, "keys") and all(name in x for name in names)):
            raise DataError(f"update needs the response: pass y, or put {listing(names)} in the row.")
        if y is not None and len(names) > 1:
            raise DataError(f"The response is made from {listing(names)}: put them in the row, with no y.")
        if (
            not isinstance(y, int | None)
            and (shape := np.shape(np.array(y, object)))
            and math.prod(shape) != 1
        ):
            raise DataError(f"y must be one value; its shape is {shape}.")
        self._responses.read(x if y is None else {names[0]: np.ravel(y)[0] if np.ndim(y) else y}, self._y)

    def _read_weights(self, x: Any, weight: Any) -> None:
        weighting = self._fit.model.weighting.with_options(weight, None, None)
        if weight is not None and (
            isinstance(weight, bool) or not isinstance(weight, Real) or abs(cast(float, weight)) > 1e308
        ):
            raise DataError(f"weight must be a finite number; it was {weight!r}.")
        for place, given in ((-2, weighting.weights), (-1, weighting.frequencies)):
            if isinstance(given, str):
                self._weight_readers[given].read(x, self._inputs[place:])
            else:
                self._inputs[place] = 1.0 if given is None else given
        if self._cells[-1] % 1:
            refuse_fractions(self._inputs[-1:], lambda _: "this row")

    def _absorb(self, count: int, solve: bool = False) -> None:
        """Move the first `count` rows of the log into the statistics. On any error nothing has changed."""
        # Waking BLAS's threads would cost more than these small products do.
        with one_blas_thread():
            fit, statistics = self._fit, self._with_log(count) if count else self._statistics
            # A mixture is costly to solve, so that waits for a question, or for a level that it may refuse.
            if self._rotating or solve or statistics.cells != fit.statistics.cells:
                fit = fit.with_statistics(statistics, self._provenance)
            self._adopt(fit, statistics)

    def _cleaned(self, log: Floats, discounts: Any, missing: Missing) -> tuple[Batch, CleanRows, Any]:
        """Return rows of the log as a batch, with their weights and their columns' extents."""
        batch = as_batch(
            self._predictors.columns(log) | self._responses.columns(log[:, len(self._x) :]), len(log)
        )
        holes, extents = holes_in(batch, self._fit.design.kinds)
        weights, repeats = (
            None if (column == 1).all() else column for column in (log[:, -2], log[:, -1] * discounts)
        )
        clean = weigh_rows(len(log), holes, weights, repeats, missing, batch.place)
        refuse_infinite_extents(batch, extents)
        for name, extent in extents.items() if repeats is not None else ():
            extent[2] = np.asarray(batch.columns[name]) @ repeats
        return batch, clean, extents

    def _with_log(self, count: int) -> Statistics:
        fit, log = self._fit, np.empty((count, self._log.shape[1]), order="F")
        for span in spans(0, count, 256):
            log[span] = self._log[span]
        discounts: Any = 1.0 if self.half_life is None else self._decay ** np.arange(count - 1.0, -1, -1)
        batch, clean, extents = self._cleaned(log, discounts, "error")
        new = reduce_cases(self._model, Cases.of(self._model, batch, clean, extents))
        if self.half_life is not None:
            seen, squares, cubes = discounts ** np.array([[0], [2], [3]]) @ log[:, -1]
            new = replace(new, counts=RowCounts(clean.count, clean.log_precision, seen, squares, cubes))
        earlier = self._statistics.forget(self._decay**count)
        statistics = earlier.merge(new, self._model)
        if new.outside and not self._extrapolate:
            refuse_outgrown(fit.design, earlier, statistics)
        return statistics

    def snapshot(self) -> Regression:
        """Return the fit to the rows so far, which later updates leave alone."""
        fit = self._fit
        if self._count or self._statistics is not fit.statistics or self._provenance is not fit.provenance:
            self._absorb(self._count, solve=True)
        return self._fit

    def predict(
        self, x: Any, *, target: Target = _OBSERVATION, weight: float | None = None
    ) -> tuple[float, float]:
        """Return a new row's (mean, sd), as `snapshot().predict` would. `target="mean"` has no noise.

        In a weighted fit the sd needs the row's `weight`, or its cell in the fit's column.
        """
        if type(x) is _ARRAY:
            try:
                self._x_cells[:] = x
            except (TypeError, ValueError, NotImplementedError):
                self._read(x)
        else:
            self._read(x)
        encoder, noise = self._encoder, 1.0 if target is _OBSERVATION else noise_shares(target)
        if (self._weighted or weight is not None) and noise:
            noise = noise_shares(target, self._weight_of(x) if weight is None else weight, 1)
            if math.isnan(noise):
                warn_of_no_weight(1)
                return self.predict(x, target="mean")[0], math.nan
        if self._rotating and (encoder is None or (self._encode(encoder, False) and not encoder.remote)):
            answer = self._predict(self._state, noise)
            if answer[1] < math.inf:
                return answer
        batch = as_batch(self._predictors.columns(self._x.copy()[None]), 1)
        predictor = self.snapshot().predictor
        distribution = predictor.distribution([predictor.encode(batch)], noise)
        return float(np.ravel(distribution.mean())[0]), float(np.ravel(distribution.std())[0])

    def _weight_of(self, x: Any) -> float | None:
        """Return a new row's weight: None if the fit has no weights, and NaN if the row has none."""
        column, cell = self._fit.model.weighting.weights, np.full(1, np.nan)
        if (
            isinstance(column, str)
            and hasattr(x, "keys")
            and name_key(column) in map(name_key, map(str, x.keys()))
        ):
            self._weight_readers[column].read(x, cell)
        return None if column is None else float(cell[0])

    def features(self, x: Any) -> Floats:
        """Return the row's features (p,), so that `features(x) @ sample(rng)` is a draw of its mean."""
        self._read(x)
        if self._encoder is None or self._encode(self._encoder, False):
            return self._row[:-3].copy()
        raise DataError(
            "This row has a missing level, or one that the fit has not seen. List the levels in the "
            "formula, as in C(arm, levels=[...])."
        )

    def sample(self, rng: Seed = None) -> Floats:
        """Return one draw of the coefficients (p,) in the order of `names`, as for Thompson sampling."""
        generator = generator_from(rng)
        if self._rotating and not self._deficient and (df := self._compiled.settle(self._state)) > 0:
            values = generator.standard_normal(len(self._row) - 3)
            self._compiled.draw(self._state, values, generator.chisquare(df) if df < math.inf else 1.0)
            return values
        posterior = self.snapshot().posterior
        return np.where(posterior.identified, posterior.draw_coefficients(1, generator).values[0], np.nan)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.snapshot(), self.half_life, self._extrapolate)

    def __repr__(self) -> str:
        forgetting = "" if self.half_life is None else f", half-life {self.half_life:g}"
        return (
            f"<Online {self._fit.formula}: {counted(self.rows, 'row')}{forgetting}, prior {self._fit.prior}>"
        )
