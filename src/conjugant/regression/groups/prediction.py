"""Predictions for new rows, each from its own group. Each kind of fit by group has a `Predictor`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.design import Weighting, evaluate_batch, rows_at_once
from conjugant.design.bases import Localised
from conjugant.design.cleaning import holes_in, refuse_infinite_extents, small_batches, take_rows
from conjugant.distributions import Distribution, StudentT, tail_of
from conjugant.errors import warn
from conjugant.linalg import squared_norms
from conjugant.parallel import in_threads, spans
from conjugant.regression.extrapolation import range_notes
from conjugant.regression.fit import RegressionFit
from conjugant.regression.notes import Note, noted_frame, warn_of_gaps
from conjugant.regression.prediction import Target, joined, new_rows, noise_shares, with_weights
from conjugant.tables import Batch, Data, Kind, Source, partitioned

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.groups.base import FitByGroup
    from conjugant.regression.groups.fit import GroupedFit

_COLUMNS = ("mean", "sd", "lower", "upper")
_BATCH_CELLS, _BLOCK_CELLS = 2**21, 2**18


class GroupRows(NamedTuple):
    """n new rows: `features` (n, p), NaN if the `notes` allow no prediction; `groups`, -1 if not the fit's;
    each one's share of the `noise` variance; and what a localised basis adds `beyond` its range."""

    features: Floats
    groups: Integers
    notes: Any
    noise: Floats
    beyond: Floats

    def take(self, chosen: Any) -> "GroupRows":
        """Some of the rows."""
        return GroupRows(*(each[chosen] for each in self))


def by_group(groups: Integers) -> Iterator[tuple[int, Integers]]:
    """Each group that occurs among some rows (n,), with those rows' places."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-2))
    return zip(groups[order[starts]].tolist(), np.split(order, starts[1:]), strict=False)


class Predictor(ABC):
    """Given a `group`, the rows all belong to it, and need not say so."""

    # The note for a group that the fit has not seen, if such a row has a prediction.
    new_group: str | None = None

    def __init__(self, fit: "FitByGroup") -> None:
        self._fit = fit

    @abstractmethod
    def distribution(self, rows: GroupRows) -> Distribution:
        """The predictive distributions of one of the `blocks`, or where there can be one, of any rows."""

    @abstractmethod
    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        """The rows' places, in sets that stay in cache. Those left out have no prediction."""

    @abstractmethod
    def regression(self, group: int) -> RegressionFit | None:
        """The one whose curve says how wide a band is beyond the range of a basis."""

    def predict(
        self, data: Data, group: int | None, level: float, target: Target, weights: Any
    ) -> "pd.DataFrame":
        """The table of `mean, sd, lower, upper, note`."""
        tail_of(level)
        if parts := partitioned(data):
            kinds = {**Weighting(weights).columns, **self._kinds(group)}
            return parts.map_rows(
                self.predict, kinds, group=group, level=level, target=target, weights=weights
            )
        data, weights = with_weights(data, weights, self._fit.source_of)
        source = self._fit.source_of(data)
        batches = [
            (self._summary(rows, level), rows.notes, rows.groups < 0)
            for rows in self._read(source, group, target, weights)
        ]
        values, notes, new = map(joined, zip(*batches, strict=True))
        _warn(notes, values[:, 0], values[:, 2])
        table = noted_frame(dict(zip(_COLUMNS, values.T, strict=True)), notes, source.index)
        if self.new_group:
            texts = table["note"].cat.add_categories(self.new_group)
            table["note"] = texts.mask(new & (notes <= Note.EXTRAPOLATED), self.new_group).array
        return table

    def predictive(self, data: Data, group: int | None, target: Target, weights: Any) -> Distribution:
        """The distributions behind that table."""
        data, weights = with_weights(data, weights, self._fit.source_of)
        batches = self._read(self._fit.source_of(data), group, target, weights)
        rows = GroupRows(*map(joined, zip(*batches, strict=True)))
        distribution = self.distribution(rows)
        _warn(rows.notes, distribution.mean(), distribution.cdf(0.0))
        return distribution

    def _summary(self, rows: GroupRows, level: float) -> Floats:
        values = np.full((len(rows.notes), len(_COLUMNS)), np.nan, order="F")

        def work(block: Any) -> None:
            summary = self.distribution(rows.take(block)).summary(level)
            for column, name in zip(values.T, _COLUMNS, strict=True):
                column[block] = summary[name]

        in_threads(work, self.blocks(rows))
        return values

    def _kinds(self, group: int | None) -> dict[str, Kind]:
        return self._fit.input_kinds if group is None else dict(self._fit.design.predictor_kinds)

    def _read(self, source: Source, group: int | None, target: Target, weights: Any) -> Iterator[GroupRows]:
        """At least one batch, each of bounded size."""
        width, noise, start = len(self._fit.layout.names), noise_shares(target, weights), 0
        most = min(rows_at_once(self._fit.design), _BATCH_CELLS // (width + 4))
        for batch in small_batches(source, self._kinds(group), most):
            shares = (
                noise[start : start + batch.rows] if np.ndim(noise) else np.broadcast_to(noise, batch.rows)
            )
            start += batch.rows
            if len(shares) == batch.rows:
                yield self._encode(batch, group, shares)
        noise_shares(target, weights, start)
        if not start:
            yield GroupRows(
                np.zeros((0, width)), np.zeros(0, np.intp), np.zeros(0, np.int8), *np.zeros((2, 0))
            )

    def _encode(self, batch: Batch, group: int | None, noise: Floats) -> GroupRows:
        fit, count = self._fit, batch.rows
        holes, extents = holes_in(batch, self._kinds(group))
        refuse_infinite_extents(batch, extents)
        if holes:
            complete = np.flatnonzero(~np.any(list(holes.values()), axis=0))
            blanks = np.full((count, len(fit.names)), np.nan), np.full(count, -1)
            rows = GroupRows(*blanks, np.full(count, Note.MISSING_INPUT, np.int8), *np.zeros((2, count)))
            for whole, part in zip(
                rows, self._encode(take_rows(batch, complete), group, noise[complete]), strict=True
            ):
                whole[complete] = part
            return rows
        groups = fit.labels.locate(batch) if group is None else np.full(count, group)
        values = evaluate_batch(fit.design, batch)
        features, unseen = fit.layout.features(values)
        notes, beyond = range_notes(fit, values), np.zeros(count)
        matrix, unseen = features.matrix(len(fit.names)), unseen | (groups < 0) & (not self.new_group)
        notes[unseen], matrix[unseen] = Note.UNSEEN_LEVEL, np.nan
        if any(isinstance(variable.basis, Localised) for variable in fit.design.variables):
            remote = np.flatnonzero(notes == Note.EXTRAPOLATED)
            for position, own in by_group(np.zeros_like(remote) if self.new_group else groups[remote]):
                if regression := self.regression(position):
                    beyond[remote[own]] = new_rows(regression, take_rows(batch, remote[own])).beyond
        return GroupRows(matrix, groups, notes, noise, beyond)


def _warn(notes: Any, means: Floats, others: Floats) -> None:
    """Note the rows whose other answers are NaN too as not identified, and give one warning."""
    notes[np.isnan(means) & np.isnan(others) & (notes <= Note.EXTRAPOLATED)] = Note.NOT_IDENTIFIED
    warn_of_gaps(None, notes)
    if notes.max(initial=0) <= Note.EXTRAPOLATED and np.isnan(means + others).any():
        warn("Some groups have too few rows for predictions to have a mean and an sd, so those are NaN.")


class ConjugatePredictor(Predictor):
    """As `Posterior.project`, with each row in its group's frame and along its group's directions."""

    _fit: "GroupedFit"

    def regression(self, group: int) -> RegressionFit:
        return self._fit.member(group)

    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        (count, width), groups = rows.features.shape, len(self._fit)
        # A matrix product for each group beats a copy of its directions for each row, unless both are small.
        if width < 8 or count * width**2 < 2**15 * groups:
            return spans(0, count, min(_BLOCK_CELLS // (width**2 + 1) + 1, 2**13))
        step = _BLOCK_CELLS // width + 1
        return [own[span] for _, own in by_group(rows.groups) for span in spans(0, len(own), step)]

    def distribution(self, rows: GroupRows) -> Distribution:
        posterior, groups, width = self._fit.posterior, rows.groups, rows.features.shape[1]
        if not len(self._fit):
            return StudentT(np.full(len(groups), np.nan), np.full(len(groups), np.nan), np.inf)
        frame, (coefficients, root, null, *_) = posterior.frame, posterior.solution
        shifts = frame.origin.take(groups, axis=0) * (rows.features @ frame.constant)[:, None]
        shifted = rows.features - shifts[:, :-1]

        def along(directions: Floats) -> Floats:
            """The squared length of each row's product with its group's."""
            if len(groups) and groups.min() == groups.max():
                return squared_norms(shifted @ directions[groups[0]])
            lengths = np.zeros(len(groups))
            for span in spans(0, len(groups), _BLOCK_CELLS // (width**2 + 1) + 1) if directions.size else ():
                lengths[span] = squared_norms(
                    (shifted[span, None] @ directions.take(groups[span], axis=0))[:, 0]
                )
            return lengths

        location = np.einsum("np,np->n", shifted, coefficients.take(groups, axis=0)) + shifts[:, -1]
        with np.errstate(over="ignore"):
            leverage = along(root)
            unknown = along(null) > leverage
        location[unknown] = leverage[unknown] = np.nan
        scale = np.sqrt(posterior.scale[groups] ** 2 * (leverage + rows.noise) + rows.beyond)
        return StudentT(location, scale, posterior.df[groups])


class MixturePredictor(Predictor):
    """Each group has a posterior of its own, with its own number of components."""

    _fit: "GroupedFit"

    def regression(self, group: int) -> RegressionFit | None:
        return None if isinstance(member := self._fit.members[group], str) else member

    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        fitted = (own for group, own in by_group(rows.groups) if group >= 0 and self.regression(group))
        return [own[span] for own in fitted for span in spans(0, len(own), 512)]

    def distribution(self, rows: GroupRows) -> Distribution:
        member = self.regression(rows.groups[0])
        assert member is not None
        return member.posterior.distribution(member.posterior.project(rows.features), rows.noise, rows.beyond)
