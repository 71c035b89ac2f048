"""Predictions for new rows, each from its own group."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from conjugant.distributions import Distribution, StudentT
from conjugant.linalg import squared_norms
from conjugant.regression.fit import RegressionFit
from conjugant.regression.groups.keys import keys_in, kinds_with
from conjugant.regression.new_rows import NewRows
from conjugant.regression.notes import Note
from conjugant.regression.prediction import COLUMNS, Predictor, joined, remote_deviates, without_mean
from conjugant.regression.predictive import RowDraws
from conjugant.regression.terms.bases import Localised
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import Batch, take_rows

if TYPE_CHECKING:
    from conjugant.regression.groups.base import FitByGroup
    from conjugant.regression.groups.fit import GroupedFit

_BATCH_CELLS, _BLOCK_CELLS = 2**21, 2**18


class GroupRows(NamedTuple):
    """n new rows: `features` (n, p), NaN where there is no prediction; `groups`, -1 if not the fit's; what a
    localised basis adds `beyond` its range; and each one's share of the `noise` variance."""

    features: Floats
    groups: Integers
    beyond: Floats
    noise: Floats

    def take(self, chosen: Any) -> "GroupRows":
        """Some of the rows."""
        return GroupRows(*(each[chosen] for each in self))


def by_group(groups: Integers) -> Iterator[tuple[int, Integers]]:
    """Each group that occurs among some rows (n,), with those rows' places."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-2))
    return zip(groups[order[starts]].tolist(), np.split(order, starts[1:]), strict=False)


class GroupPredictor(Predictor):
    """Given a `group`, the rows all belong to it, and need not say so."""

    fit: "FitByGroup"

    def __init__(self, fit: "FitByGroup", group: int | None = None) -> None:
        super().__init__(fit)
        self._group = group
        if group is None:
            self.kinds = kinds_with(fit.labels.by, self.kinds)

    @abstractmethod
    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        """The rows' places, in sets that stay in cache. Those left out have no prediction."""

    @abstractmethod
    def block_distribution(self, rows: GroupRows) -> Distribution:
        """The predictive distributions of one of the `blocks`, or where there can be one, of any rows."""

    @abstractmethod
    def regression(self, group: int) -> RegressionFit | None:
        """The one whose curve says how wide a band is beyond the range of a basis."""

    @property
    def _batch_rows(self) -> int:
        return min(super()._batch_rows, _BATCH_CELLS // (len(self.fit.layout.names) + 4))

    def _locate(self, batch: Batch) -> Integers:
        return self.fit.labels.locate(batch) if self._group is None else np.full(batch.rows, self._group)

    def encode(self, batch: Batch) -> NewRows:
        rows = NewRows.of(self.fit, batch, self.kinds, self._locate)
        if (new := rows.groups < 0).any():
            notes = rows.notes[rows.complete]
            new &= notes <= Note.EXTRAPOLATED
            notes[new] = Note.NEW_GROUP if self.new_groups else Note.UNSEEN_LEVEL
            rows.notes[rows.complete] = notes
            if self.new_groups:
                codes, keys = keys_in(take_rows(batch, rows.complete), self.fit.labels.by)
                return replace(rows, new_keys=np.fromiter(keys, object, len(keys))[codes])
        return rows

    def _dense(self, rows: NewRows) -> tuple[Floats, Integers, Floats]:
        """The `GroupRows` of a batch, but for their noise."""
        fit, beyond = self.fit, np.zeros(len(rows.features))
        if rows.arguments and any(isinstance(each.basis, Localised) for each in fit.design.variables):
            remote = np.flatnonzero(np.isin(rows.notes[rows.complete], [Note.EXTRAPOLATED, Note.NEW_GROUP]))
            for group, own in by_group(np.zeros_like(remote) if self.new_groups else rows.groups[remote]):
                if regression := self.regression(group):
                    beyond[remote[own]] = rows.beyond(regression, remote[own])
        matrix = rows.features.matrix(len(fit.layout.names))
        return rows.placed(matrix), rows.placed(rows.groups, -1), rows.placed(beyond)

    def distribution(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        features, groups, beyond = map(joined, zip(*map(self._dense, batches), strict=True))
        noise = np.broadcast_to(noise, len(groups))
        found = self.block_distribution(GroupRows(features, groups, beyond, noise))
        if isinstance(found, StudentT):
            edges = np.cumsum([len(rows.notes) for rows in batches])
            for rows, location in zip(batches, np.split(found.location, edges), strict=False):
                rows.note_gaps(location[rows.complete], location[rows.complete])
        return found

    def summary(self, rows: NewRows, noise: Any, level: float) -> Floats:
        dense = GroupRows(*self._dense(rows), np.broadcast_to(noise, len(rows.notes)))
        values = np.full((len(COLUMNS), len(rows.notes)), np.nan)

        def work(block: Any) -> None:
            summary = self.block_distribution(dense.take(block)).summary(level)
            for column, name in zip(values, COLUMNS, strict=True):
                column[block] = summary[name]

        in_threads(work, self.blocks(dense))
        rows.note_gaps(values[0, rows.complete], values[2, rows.complete])
        return values.T


class ConjugatePredictor(GroupPredictor):
    """As `Posterior.project`, with each row in its group's frame and along its group's directions."""

    fit: "GroupedFit"

    def lacks_moments(self, rows: NewRows) -> bool:
        short = without_mean(self.fit.posterior)
        return bool(short.any() and short[rows.groups].any())

    def regression(self, group: int) -> RegressionFit:
        return self.fit.member(group)

    def draw_rows(self, batches: Sequence[NewRows], n: int, generator: np.random.Generator) -> RowDraws:
        features, groups, beyond = map(joined, zip(*map(self._dense, batches), strict=True))
        posterior, (means, noise_sd) = self.fit.posterior, np.full((2, len(groups), n), np.nan)
        solution = posterior.solution
        directions = posterior.frame.unshift(
            np.concatenate([solution.coefficients[..., None], solution.root], -1)
        )
        for group, places in by_group(groups):
            df, scale = posterior.df[group], posterior.scale[group]
            if group < 0 or not df:
                continue
            sd = scale * (np.sqrt(df / generator.chisquare(df, n)) if df < np.inf else np.ones(n))
            changes = directions[group, :, 1:] @ generator.standard_normal((features.shape[1], n))
            means[places] = features[places] @ (directions[group, :, :1] + sd * changes)
            means[places] += np.sqrt(beyond[places, None]) * remote_deviates(sd, scale, generator)
            noise_sd[places] = sd
        return RowDraws(means, noise_sd)

    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        (count, width), groups = rows.features.shape, len(self.fit)
        # A matrix product for each group beats a copy of its directions for each row, unless both are small.
        if width < 8 or count * width**2 < 2**15 * groups:
            return spans(0, count, min(_BLOCK_CELLS // (width**2 + 1) + 1, 2**13))
        step = _BLOCK_CELLS // width + 1
        return [own[span] for _, own in by_group(rows.groups) for span in spans(0, len(own), step)]

    def block_distribution(self, rows: GroupRows) -> Distribution:
        posterior, groups, width = self.fit.posterior, rows.groups, rows.features.shape[1]
        if not len(self.fit):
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


class MixturePredictor(GroupPredictor):
    """Each group has a posterior of its own, with its own number of components."""

    fit: "GroupedFit"

    def regression(self, group: int) -> RegressionFit | None:
        return None if isinstance(member := self.fit.members[group], str) else member

    def draw_rows(self, batches: Sequence[NewRows], n: int, generator: np.random.Generator) -> RowDraws:
        raise self.fit._one_at_a_time("predictive")

    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        fitted = (own for group, own in by_group(rows.groups) if group >= 0 and self.regression(group))
        return [own[span] for own in fitted for span in spans(0, len(own), 512)]

    def block_distribution(self, rows: GroupRows) -> Distribution:
        member = self.regression(rows.groups[0])
        assert member is not None
        return member.posterior.distribution(member.posterior.project(rows.features), rows.noise, rows.beyond)
