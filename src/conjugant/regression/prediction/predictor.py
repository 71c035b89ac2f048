"""Predictions for new rows. One loop over parts, batches, weights and notes serves every regression."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.distributions import Distribution, tail_of
from conjugant.errors import DataError, InputError, UndefinedError
from conjugant.regression.model import Model
from conjugant.regression.posteriors import COLUMNS, Condition, Posterior
from conjugant.regression.prediction.extrapolation import far_from_the_mean, range_notes, variance_beyond
from conjugant.regression.prediction.new_rows import NewRows
from conjugant.regression.prediction.new_weights import (
    Target,
    noise_shares,
    usual_weights,
    warn_of_no_weight,
    with_noise,
)
from conjugant.regression.prediction.notes import Note, noted_frame, warn_of_gaps
from conjugant.regression.prediction.predictive import Predictive
from conjugant.regression.prediction.responses import LOG_OF_ZERO, ResponseScale, Scale
from conjugant.regression.prediction.retransformed import Retransformed, undoing
from conjugant.regression.statistics import Groups, Statistics
from conjugant.regression.statistics.keys import Key, group_labels
from conjugant.regression.statistics.matrices import (
    dense_blocks,
    find_holes,
    index_of,
    is_table,
    matrix_for,
    row_place,
)
from conjugant.regression.terms import (
    POPULATION,
    Features,
    Layout,
    VariableValues,
    evaluate_batch,
    rows_at_once,
)
from conjugant.regression.terms.features import end_to_end
from conjugant.regression.terms.variables import require_finite, unchecked_numbers
from conjugant.rows.cleaning import holes_in, refuse_infinite_extents, small_batches
from conjugant.rows.weighting import Weighting, precisions_of, refuse_shuffled
from conjugant.support.arrays import Booleans, Floats, Integers, joined, rows_of
from conjugant.tables import Batch, Data, Kind, Labels, Source, partitioned, take_rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Predictor:
    """The parts of a fit that predictions need. `source_of` opens a table as the fit's own was read.

    With `groups`, each row names its own. A `response_scale` answers in the posterior's place, and so
    does `retransformed` for a response such as `log(y)`.
    """

    model: Model
    layout: Layout
    statistics: Statistics
    posterior: Posterior
    source_of: Callable[[Data], Source]
    groups: Groups | None = None
    response_scale: ResponseScale | None = None
    retransformed: Retransformed | None = None

    def on_scale(self, scale: Scale | None, population: bool = False) -> "Predictor":
        """Return what predicts on a scale, for the `population` or for each row's own levels and group.

        Where the scale is curved, the population's answer is an average over its levels.
        """
        model, population = self.model, population and bool(self.model.by or self.layout.groupings)
        if population:
            model.require_population()
        if scale not in (None, "response", "link"):
            raise InputError(f"scale must be 'response' or 'link', not {scale!r:.80}.")
        undone = undoing(model) if scale == "response" else None
        if undone and undone.curve:
            groups = None if population else self.groups
            return replace(
                self, groups=groups, retransformed=Retransformed(undone, self.posterior, population)
            )
        if self.response_scale and scale != "link":
            return replace(self, response_scale=replace(self.response_scale, population=population))
        linear = self._without_effects() if population else self
        retransformed = Retransformed(undone, linear.posterior) if undone else None
        return replace(linear, response_scale=None, retransformed=retransformed)

    def _without_effects(self) -> "Predictor":
        """Return what leaves out the effects of every level or group, and so needs none of their columns."""
        if self.model.pooling:
            return replace(self, posterior=self.posterior.of_group(POPULATION), groups=None)
        layout = self.layout.population
        return replace(self, model=replace(self.model, design=layout.design), layout=layout)

    @property
    def kinds(self) -> Mapping[str, Kind]:
        """The columns that it reads."""
        design = self.model.design
        kinds = (replace(design, groupings=()) if self._averages_levels else design).predictor_kinds
        return self.model.kinds_with_groups(kinds) if self.groups else kinds

    @property
    def _averages_levels(self) -> bool:
        scale = self.response_scale or self.retransformed
        return scale is not None and scale.population

    @property
    def _is_curved(self) -> bool:
        """Whether it undoes a logarithm or a square root."""
        return self.retransformed is not None and self.retransformed.undone.curve is not None

    @property
    def answering(self) -> Posterior | ResponseScale:
        """What gives the rows' `marginals` and `intervals`."""
        return self.response_scale or self.posterior

    def _in_force(self, target: Target) -> Target:
        """Return the target that holds. Another likelihood's linear predictor has no noise."""
        is_link = self.model.likelihood and not self.response_scale
        return "mean" if is_link and target == "observation" else target

    def predict(self, data: Data, level: float, target: Target, weights: Any) -> "pd.DataFrame":
        """Return `mean, sd, lower, upper, note` for each row."""
        tail_of(level)
        target = self._in_force(target)
        # The mean of y depends on the noise in log(y), and so on the rows' weights.
        noisy: Target = "observation" if self._is_curved and target == "mean" else target
        given, (data, weights) = weights, self._opened(partitioned(data) or data, noisy, weights)
        if parts := partitioned(data):
            kinds = {**self.kinds, **Weighting(weights).columns}
            weights = given if self.model.known_noise else weights
            return parts.map_rows(self.predict, kinds, level=level, target=target, weights=weights)
        batches, index = self._read(data, weights)
        answers = [self._answer(*batch, level, target) for batch in with_noise(batches, noisy, weights)]
        self._refuse_shuffled(given, weights, index)
        values, notes, lacks_moments, unweighted = zip(*answers, strict=True)
        warn_of_gaps(all_notes := joined(notes), any(lacks_moments))
        columns, no_weight = {name: joined([part[name] for part in values]) for name in values[0]}, None
        if weights is not None:
            no_weight = joined(list(map(np.broadcast_to, unweighted, map(len, notes))))
            no_weight = no_weight & (all_notes <= Note.EXTRAPOLATED)
            warn_of_no_weight(int(no_weight.sum()), self.model.family == "binomial")
        return noted_frame(columns, all_notes, index(), self.posterior.predicts_new_groups, no_weight)

    def _answer(
        self, rows: NewRows, noise: Any, level: float, target: Target
    ) -> tuple[dict[str, Floats], Any, bool, Any]:
        """Return the `COLUMNS` (n,), the notes, whether some rows lack moments, and which have no weight."""
        unweighted = np.isnan(noise)
        noise = np.where(unweighted, 0.0, noise)[()] if unweighted.any() else noise
        asked = rows.features, rows_of(noise, rows.complete), rows.extra, level
        if self.retransformed:
            columns = self.retransformed.intervals(*asked, of_mean=target == "mean")
        else:
            columns = self.answering.intervals(*asked)
        if self.model.is_matrix:
            far = far_from_the_mean(self.statistics.moments, rows.features, columns.get("leverage"))
            rows.notes[far if isinstance(rows.complete, slice) else rows.complete[far]] = Note.EXTRAPOLATED
        rows.note_failures(self.posterior, columns["lower"])
        placed = {name: rows.placed(columns[name]) for name in (*COLUMNS, "median") if name in columns}
        if unweighted.any():
            # A count has no mean without its trials.
            for name in COLUMNS if self._is_curved or self.model.family == "binomial" else COLUMNS[1:]:
                placed[name] = np.where(unweighted, np.nan, placed[name])
        return placed, rows.notes, self._lacks_moments(rows), unweighted

    def _lacks_moments(self, rows: NewRows) -> bool:
        condition = self.posterior.condition
        is_short = np.asarray((condition == Condition.NO_MEAN) | (condition == Condition.NO_INTERVALS))
        return bool(is_short.any() and np.any(rows_of(is_short, rows.features.groups)))

    def predictive(self, data: Data, target: Target, weights: Any) -> Predictive:
        """Return the distributions behind `predict`."""
        if self.retransformed:
            raise UndefinedError(
                f"The predictive distributions are those of {self.model.design.response.name}. Leave scale "
                "unset, and transform the values that you ask about or draw."
            )
        batches, noise = self._read_all(data, self._in_force(target), weights)
        marginals = self.distribution(batches, noise)
        # Draws come later, when the user may have changed the arrays that the features view.
        runs, extras = zip(*(rows.with_blanks() for rows in batches), strict=True)
        features = end_to_end(runs)
        if self.response_scale:
            return Predictive(
                marginals, len(features), 0.0, partial(self.response_scale.draw, features, noise)
            )
        draw = partial(self.posterior.draw_rows, features, extra=np.concatenate(extras))
        return Predictive(marginals, len(features), noise, draw)

    def marginals(self, data: Data, target: Target, weights: Any) -> Distribution:
        """Return each row's distribution, for a caller that draws nothing. The rows are not copied."""
        return self.distribution(*self._read_all(data, target, weights))

    def distribution(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        """Return the distributions of all the rows of some batches, with one warning for those with none."""
        runs, extras = zip(*(rows.with_blanks() for rows in batches), strict=True)
        features: Features = runs[0] if len(runs) == 1 else end_to_end(runs)
        distribution = self.answering.marginals(features, noise, joined(extras))
        edges = np.cumsum([len(rows.notes) for rows in batches])
        for rows, sds in zip(batches, np.split(distribution.std(), edges), strict=False):
            rows.note_failures(self.posterior, sds[rows.complete])
        warn_of_gaps(joined([rows.notes for rows in batches]), any(map(self._lacks_moments, batches)))
        return distribution

    def _read_all(self, data: Data, target: Target, weights: Any) -> tuple[Sequence[NewRows], Any]:
        """Return all the batches, and the share of the noise variance in their rows."""
        given, (data, weights) = weights, self._opened(data, target, weights)
        batches, index = self._read(data, weights)
        read = [rows for rows, _ in with_noise(batches, target, weights)]
        self._refuse_shuffled(given, weights, index)
        if isinstance(weights, str):
            weights = joined([rows.weights for rows in read])
        noise = noise_shares(target, weights)
        if weights is not None:
            no_weight = np.broadcast_to(np.isnan(noise), sum(len(rows.notes) for rows in read))
            warn_of_no_weight(int(no_weight.sum()), self.model.family == "binomial")
        return read, noise

    def _refuse_shuffled(self, given: Any, in_force: Any, index: Callable[[], Any]) -> None:
        """Refuse an array of weights, errors or trials that was `given` in another order than the rows."""
        if np.ndim(in_force):
            refuse_shuffled(self.model.weights_option, given, index())

    def _opened(self, data: Data, target: Target, weights: Any) -> tuple[Data, Any]:
        """Return the data, opened if their columns had to be looked at, and the weights in force."""
        if not noise_shares(target):
            return data, None
        if weights is not None:
            is_error = self.model.known_noise and not isinstance(weights, str)
            return data, precisions_of(np.atleast_1d(weights), partial(row_place, 0)) if is_error else weights
        source = self.source_of(data) if isinstance(self.model.weighting.weights, str) else None
        weights = usual_weights(self.model.weighting, source)
        # A row that does not say how many trials it has is one trial.
        return (
            data if source is None else source,
            None if self.model.likelihood and weights is np.nan else weights,
        )

    def _read(self, data: Data, weights: Any) -> tuple[Iterable[NewRows], Callable[[], Any]]:
        """Return one or more batches of bounded size, and what gives the index once they have been read."""
        if self.model.is_matrix and not (is_table(data) or isinstance(weights, str)):
            matrix = matrix_for(self.model.design, data)
            blocks = (self._of_matrix(span.start, block) for span, block in dense_blocks(matrix))
            return blocks, lambda: index_of(data, matrix)
        source = self.source_of(data)
        if self.layout.groupings:
            self._require_levels(source)
        return self._of_table(source, weights), lambda: source.index

    def _require_levels(self, source: Source) -> None:
        """Refuse a table that lacks a column which only the multilevel terms need, with the way round."""
        for name in self.kinds:
            try:
                source.position(name)
            except DataError as error:
                if name in self.model.design.population.predictor_kinds:
                    raise
                raise DataError(
                    f"{error} For a new level, give a label that the fit has not seen. For the population "
                    "of levels, pass population=True (--population)."
                ) from None

    def _of_table(self, source: Source, weights: Any) -> Iterator[NewRows]:
        # A column of weights is read in the same pass, since a lazy query's rows have no fixed order.
        kinds, new_groups = {**self.kinds, **Weighting(weights).columns}, dict[Key, int]()
        batches = small_batches(source, kinds, rows_at_once(self.model.design))
        batch: Batch | None = next(batches, None) or _with_any_levels(Batch({}, 0, str), kinds)
        while batch:
            rows = self.encode(batch, new_groups)
            if isinstance(weights, str):
                column = batch.columns[weights]
                rows = replace(
                    rows, weights=precisions_of(column, batch.place) if self.model.known_noise else column
                )
            yield rows
            batch = next(batches, None)

    def _of_matrix(self, start: int, block: NDArray[Any]) -> NewRows:
        def find_missing(rows: Integers) -> Booleans:
            holes = find_holes(self.model.design, [block[rows]], lambda row: row_place(start, int(rows[row])))
            return reduce(np.logical_or, holes.values(), np.zeros(len(rows), bool))

        features, _ = self.layout.features(VariableValues(len(block), {}, {}, [block]))
        return NewRows(features, np.zeros(len(block), np.int8), find_missing=find_missing)

    def encode(self, batch: Batch, new_groups: dict[Key, int] | None = None) -> NewRows:
        """Return a batch, ready to predict. Groups that the fit lacks are numbered in `new_groups`."""
        holes, extents = holes_in(batch, self.kinds)
        refuse_infinite_extents(batch, extents)
        all_notes = np.full(batch.rows, Note.MISSING_INPUT, np.int8)
        complete = np.flatnonzero(~np.any(list(holes.values()), axis=0)) if holes else slice(None)
        batch = take_rows(batch, complete) if holes else batch
        if self._averages_levels:
            batch = _with_any_levels(batch, self.model.design.predictor_kinds)
        values = self._evaluate(batch)
        features, is_unseen = self.layout.features(values)
        notes = range_notes(self.model.design, self.statistics.extents, values, batch, extents)
        is_remote = notes == Note.EXTRAPOLATED
        if self._averages_levels:
            features = _in_new_levels(features, self.layout)
        elif features.effects:
            notes[self.layout.in_new_levels(features) & ~is_remote] = Note.NEW_GROUP
        if self.groups:
            groups = self.groups.locate(
                group_labels(batch, self.model.by), {} if new_groups is None else new_groups
            )
            is_new = groups >= len(self.groups.keys)
            if self.posterior.predicts_new_groups:
                notes[is_new] = Note.NEW_GROUP
            else:
                groups[is_new], is_unseen = 0, is_unseen | is_new
            features = replace(features, groups=groups)
        notes[is_unseen] = Note.UNSEEN_LEVEL
        all_notes[complete] = notes
        extra = variance_beyond(self.posterior, self.model.prior, values, features, is_remote & ~is_unseen)
        return NewRows(features, all_notes, complete, extra)

    def _evaluate(self, batch: Batch) -> VariableValues:
        """Return the predictors of complete rows. A count may have an exposure of 0, and is then 0."""
        design = self.model.design
        if design.offset and self.response_scale and self.response_scale.likelihood.is_count:
            offset = unchecked_numbers(design.offset.node, batch)
            if (is_unexposed := offset == -np.inf).any():
                require_finite(
                    offset := np.where(is_unexposed, LOG_OF_ZERO, offset), design.offset.node, batch
                )
                return replace(evaluate_batch(replace(design, offset=None), batch), offset=offset)
        return evaluate_batch(design, batch)


def _with_any_levels(batch: Batch, kinds: Mapping[str, Kind]) -> Batch:
    """Return the batch with a made-up column for each of these that it lacks."""
    labels = Labels(np.zeros(batch.rows, np.intp), ("",))
    made_up: dict[str, Any] = {
        name: labels if kind == "text" else np.ones(batch.rows) for name, kind in kinds.items()
    }
    return replace(batch, columns={**made_up, **batch.columns})


def _in_new_levels(features: Features, layout: Layout) -> Features:
    """Return the features with each row in a new level of every grouping."""
    rows = np.arange(len(features))
    effects = {
        number: part._replace(codes=len(layout.groupings[number]) + rows)
        for number, part in features.effects.items()
    }
    return replace(features, effects=effects)
