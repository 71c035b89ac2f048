"""Sum a question's rows in each setting: as weights on the coefficients, and if need be draw by draw."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from conjugant.regression.questions.draws import JointDraws, feature_totals, weight_totals
from conjugant.regression.questions.question import Question, enforce_size
from conjugant.regression.questions.rows import RunOfRows, Subgroups, features_of
from conjugant.regression.terms import Features
from conjugant.support.arrays import Floats, Integers, rows_of
from conjugant.support.parallel import fold_threads, in_threads, spans

# Up to so many rows, each is worked out in every draw.
_EXACT_ROWS = 512
# Past that, a sample of a subgroup's rows starts at this size, and grows until its error is this share of an
# sd. That widens an interval by about one part in two thousand.
_FIRST_SAMPLE, _GROWTH, _TOLERANCE = 128, 4, 0.03
_ROUNDING = 1e-9
_BLOCK_CELLS, _BLOCK_ROWS = 2**17, 2**15


class RowTotals(NamedTuple):
    """Sums over the rows of S subgroups in K settings. `counts` (S,) are those of their weights.

    `features` (S, K, p + 1) end in the offset, and `groups` (S, K) say whose coefficients they are for.
    `draws` (S, K, D) are of the answer itself; D is 0 where the features give it. On a scale that is not
    linear, the features are the answer's gradient in the coefficients.
    """

    counts: Floats
    features: Floats
    groups: Integers
    draws: Floats

    @classmethod
    def zeros(cls, question: Question, subgroups: int, draws: int) -> "RowTotals":
        """Return the sums of no rows."""
        enforce_size(question, subgroups, draws)
        shape = subgroups, question.count
        features = np.zeros((*shape, question.fit.layout.width + 1))
        return cls(np.zeros(subgroups), features, np.zeros(shape, np.intp), np.zeros((*shape, draws)))


def total_runs(
    question: Question, runs: Iterable[RunOfRows], subgroups: Subgroups, draws: JointDraws | None
) -> RowTotals:
    """Return the sums over all the rows, whose `subgroups` become known as they are read."""
    width = question.fit.layout.width
    totals = RowTotals.zeros(question, 0, draws.count if draws else 0)
    is_curved = question.scale.line is None
    for run in runs:
        if (count := len(subgroups.keys)) > len(totals.counts):
            more = RowTotals.zeros(question, count, totals.draws.shape[-1])
            for new, old in zip(more, totals, strict=True):
                new[: len(old)] = old
            totals = more
        totals.counts[:] += weight_totals(run.weights, run.subgroups, count)
        curved = _CurvedSums(question, draws, run, count) if draws and is_curved else None
        for setting in range(question.count):
            features, slopes = features_of(question, run.batch, setting)
            if features.groups is not None:
                totals.groups[run.subgroups, setting] = features.groups
            if curved:
                totals.features[:, setting] += curved.add(features, slopes)
                continue
            rows = features if slopes is None else slopes
            shared = feature_totals(rows, width, run.weights, run.subgroups, count)
            totals.features[:, setting] += shared
            if draws:
                totals.draws[:, setting] += draws.totals(shared, rows, run.weights, run.subgroups)
        if curved:
            totals.draws[:] += curved.totals()
    return totals


class _CurvedSums:
    """The sums (S, K, D) of the mean response, or of its slope, over one run on a scale that is not linear.

    With many rows the posterior is narrow, and each row's answer is nearly linear in the unknowns. That
    tangent is summed over all the rows at the cost of one draw. What it leaves is small, and is estimated
    from a sample of the rows, the same in every setting.
    """

    def __init__(self, question: Question, draws: JointDraws, run: RunOfRows, count: int) -> None:
        self.question, self.draws, self.run, self.count = question, draws, run, count
        self.central = draws.central()
        self.is_exact = run.batch.rows <= _EXACT_ROWS
        self.sums: list[Floats] = []

    def add(self, features: Features, slopes: Features | None) -> Floats:
        """Take the next setting, and return its gradient (S, p + 1): NaN where a row is not identified."""
        question, run, count = self.question, self.run, self.count
        constant, *factors = tangent = np.empty((2 if slopes is None else 3, len(features)))

        def work(span: slice) -> None:
            rows = features.take(span), None if slopes is None else slopes.take(span)
            for target, part in zip(tangent, self._tangent(*rows, rows_of(run.noise, span)), strict=True):
                np.multiply(run.weights[span], part[:, 0], out=target[span])

        in_threads(work, spans(0, len(features), _BLOCK_ROWS))
        sums: Any = weight_totals(constant, run.subgroups, count)[:, None]
        gradient = np.zeros((count, question.fit.layout.width + 1))
        for rows, weights in zip(filter(None, (features, slopes)), factors, strict=True):
            shared = feature_totals(rows, question.fit.layout.width, weights, run.subgroups, count)
            gradient += shared
            sums = sums + self.draws.totals(shared, rows, weights, run.subgroups)
        self.sums.append(
            self._row_by_row(run, features, slopes, run.weights[None])[0] if self.is_exact else sums
        )
        if not (question.others_cancel or question.posterior.identified.all()):
            for rows in filter(None, (features, slopes)):
                gradient[run.subgroups[~question.posterior.identifies(rows)]] = np.nan
        return gradient

    def totals(self) -> Floats:
        """Return the sums, once every setting has been added."""
        sums, run, size = np.stack(self.sums, axis=1), self.run, _FIRST_SAMPLE
        if self.is_exact:
            return sums
        sizes = weight_totals(run.weights, run.subgroups, self.count)
        ranks = np.random.default_rng(0).random(run.batch.rows)
        while True:
            chances = run.weights * (size / sizes).take(run.subgroups)
            chosen = np.flatnonzero(ranks < chances)
            sample, chances = run.take(chosen), np.minimum(chances[chosen], 1)
            # With random signs, the same sum has the size of the sample's error.
            signs = np.random.default_rng(size).choice([-1.0, 1.0], (4, len(chosen))) * np.sqrt(1 - chances)
            weights = np.vstack([np.ones(len(chosen)), signs]) * sample.weights / chances
            settings = (
                features_of(self.question, sample.batch, setting) for setting in range(len(self.sums))
            )
            rest, *errors = np.stack([self._row_by_row(sample, *rows, weights) for rows in settings], axis=2)
            with np.errstate(over="ignore", invalid="ignore"):
                error, sd = np.sqrt(np.mean(np.square(errors), axis=(0, -1))), (sums + rest).std(axis=-1)
            # Draws that hold the coefficients still leave only rounding to compare.
            if not (error > _TOLERANCE * sd + _ROUNDING * np.abs(sums).max(axis=-1)).any():
                return np.asarray(sums + rest)
            size *= _GROWTH

    def _variance(self, draws: JointDraws, features: Features, noise: Any) -> Any:
        between = draws.covariances(features, features)
        return between + draws.noise_variances(features, noise) if self.question.scale.noise else between

    def _tangent(self, features: Features, slopes: Features | None, noise: Any) -> list[Floats]:
        """Return each row's constant (n, 1), and what multiplies its linear predictor and then its slope."""
        scale, eta = self.question.scale, self.central.values(features)
        variance = self._variance(self.central, features, noise)
        if slopes is None:
            (gradient,) = scale.derivatives(eta, variance, 1)
            return [scale.mean(eta, variance) - gradient * eta, gradient]
        first, second = scale.derivatives(eta, variance, 2)
        gradient = second * self.central.values(slopes)
        return [-gradient * eta, gradient, first]

    def _row_by_row(
        self, run: RunOfRows, features: Features, slopes: Features | None, weights: Floats
    ) -> Floats:
        """Return sums (w, S, D) under w sets of `weights`: of the answers, or what the tangent leaves."""
        order, draws = np.argsort(run.subgroups, kind="stable"), self.draws
        tangent = None if self.is_exact else self._tangent(features, slopes, run.noise)
        totals = np.zeros((len(weights), self.count, draws.count))

        def work(span: slice) -> tuple[Integers, Floats]:
            chosen = order[span]
            rows, moved = features.take(chosen), None if slopes is None else slopes.take(chosen)
            parts = [draws.values(rows), *([] if moved is None else [draws.values(moved)])]
            answers = self._answers(rows, moved, parts, rows_of(run.noise, chosen))
            if tangent:
                answers = answers - tangent[0][chosen]
                for part, gradient in zip(parts, tangent[1:], strict=True):
                    answers -= gradient[chosen] * part
            present = np.unique(run.subgroups[chosen])
            return present, (weights[:, None, chosen] * (present[:, None] == run.subgroups[chosen])) @ answers

        with np.errstate(over="ignore", invalid="ignore"):
            fold_threads(
                work, spans(0, len(order), _BLOCK_CELLS // draws.count + 8), partial(_add_to, totals)
            )
        return totals

    def _answers(self, rows: Features, moved: Features | None, parts: list[Floats], noise: Any) -> Floats:
        """Return some rows' means or slopes (n, D), from the `parts`: their predictors, then those slopes."""
        scale, variance = self.question.scale, self._variance(self.draws, rows, noise)
        if moved is None:
            return scale.mean(parts[0], variance)
        # Where the levels' slopes differ, their spread changes along the column, and the mean with it.
        widening = self.draws.covariances(rows, moved)
        first, *second = scale.derivatives(parts[0], variance, 2 if np.any(widening) else 1)
        return np.asarray(first * parts[1] + (second[0] * widening if second else 0.0))


def _add_to(totals: Floats, parts: Iterable[tuple[Integers, Floats]]) -> None:
    for subgroups, sums in parts:
        totals[:, subgroups] += sums
