"""Predict each of a fit's own rows from all the others."""

from dataclasses import replace
from functools import singledispatch
from typing import Any, NoReturn

import numpy as np

from conjugant.errors import DataError, UndefinedError, counted
from conjugant.regression.model import Model
from conjugant.regression.posteriors import left_out_formulas as formulas
from conjugant.regression.posteriors.kinds import posterior_of
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.mixture import Columns, MixturePosterior
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.multilevel.leaving_out import left_out_scores
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Posterior
from conjugant.regression.posteriors.row_products import Projection
from conjugant.regression.statistics import Cases, CaseSource
from conjugant.regression.statistics.gathering import gather_cases
from conjugant.support.arrays import rows_of

_MOST_REFITS = 300


class OtherRowsError(DataError):
    """The rows given are not the ones that the fit was made from."""


@singledispatch
def left_out(
    posterior: Posterior, model: Model, source: CaseSource, tails: bool
) -> list[tuple[Any, Columns]]:
    """Return the positions and the scores of each run of the rows. Each kind registers its own way.

    The scores are `observed`, the `error` of its prediction with that one's `sd`, `leverage`, `log_density`,
    and any `frequency`. `tails` adds `below` and `above`: the probability on each side of the observation.
    Rows that are not the fit's own raise `OtherRowsError`.
    """
    raise UndefinedError("This kind of fit has no leave-one-out.")


def observed_columns(cases: Cases) -> Columns:
    """Return the scores that come from the rows alone."""
    columns = {"observed": np.array(cases.response, float)}
    if cases.subtracted is not None:
        columns["offset"] = cases.subtracted
    if cases.clean.frequencies is not None:
        columns["frequency"] = cases.clean.frequencies.copy()
    return columns


@left_out.register
def _exactly(
    posterior: LinearPosterior, model: Model, source: CaseSource, tails: bool
) -> list[tuple[Any, Columns]]:
    runs = [_ScoredRun(posterior, cases, tails) for cases in source]
    _require_own_rows(posterior, [sums for run in runs for sums in run.sums])
    doubtful = [(run, *row) for run in runs for row in run.doubtful]
    if len(doubtful) > _MOST_REFITS and not isinstance(posterior, MixturePosterior):
        raise UndefinedError(
            "The prior is so vague that leaving a row out loses the digits. Use a firmer one."
        )
    with np.errstate(all="ignore"):
        for run, row, combined, precision in doubtful:
            if isinstance(posterior, MixturePosterior):
                error, log_density = formulas.widened(posterior, combined, precision)
                scores = formulas.scores_of(error, tails) | {"log_density": log_density}
            else:
                scores = formulas.scores_of(_by_refitting(model, source, int(run.positions[row])), tails)
            run.store(slice(row, row + 1), scores)
    return [(run.positions, run.columns) for run in runs]


@left_out.register
def _by_reweighting(
    posterior: SampledPosterior, model: Model, source: CaseSource, tails: bool
) -> list[tuple[Any, Columns]]:
    require_same_sums(posterior, model, source)
    runs = []
    for cases in source:
        columns, (features, _) = observed_columns(cases), posterior.problem.layout.features(cases.values)
        precisions = np.broadcast_to(cases.precisions, len(features))
        columns |= left_out_scores(posterior, features, columns["observed"], precisions, tails)
        runs.append((cases.clean.positions, columns))
    return runs


def require_same_sums(posterior: Posterior, model: Model, source: CaseSource) -> None:
    """Reduce the rows again, and compare their cross-products and their levels with the fit's."""
    (statistics, _), problem = gather_cases(model, source), posterior.problem
    _require_count(problem, statistics.count)
    layout = statistics.layout(model.design)
    is_same = layout.names == problem.layout.names and all(
        len(ours) == len(theirs) and ours.codes_of(theirs.labels).max() < len(ours)
        for ours, theirs in zip(problem.layout.groupings, layout.groupings, strict=True)
    )
    if is_same:
        ours, theirs = problem.moments, Problem.of(layout, statistics).moments
        allowed = 1e-7 * ours.spread + ours.rounding()[1:]
        gaps = np.abs(ours.factor.T @ ours.factor - theirs.factor.T @ theirs.factor)
        bounds = np.outer(allowed, ours.spread) + np.outer(ours.spread + allowed, allowed)
        shifts = np.abs(ours.mean - theirs.mean) * ours.weight**0.5
        is_same = bool((gaps <= bounds).all() and (shifts <= allowed).all())
    if not is_same:
        _refuse_other_rows("there are as many, but their values, levels or weights differ")


class _ScoredRun:
    """The scores of one run of rows, from the closed forms.

    `sums` are each block's count and weighted sum of squared residuals. `doubtful` are the rows that the
    closed forms cannot settle, each with its products and its precision.
    """

    def __init__(self, posterior: LinearPosterior, cases: Cases, tails: bool) -> None:
        layout, precisions, frequencies = posterior.problem.layout, cases.precisions, cases.clean.frequencies
        names = ["error", "sd", "leverage", "log_density", *(("below", "above") if tails else ())]
        self.columns = observed_columns(cases) | {name: np.empty(cases.values.rows) for name in names}
        self.positions = cases.clean.positions
        self.doubtful: list[tuple[int, Any, float]] = []
        self.sums: list[tuple[float, float]] = []
        may_be_alone = posterior.log_evidence is None and bool(layout.levels)

        def visit(span: slice, block: Any) -> None:
            precision = rows_of(precisions, span)
            if isinstance(posterior, MixturePosterior):
                gaps, scores = block[:, 0], formulas.mixed(posterior, block, precision, tails)
            else:
                gaps = block.location
                scores = formulas.conjugate(posterior, block, precision, may_be_alone, tails)
            counts = 1.0 if frequencies is None else frequencies[span]
            count = len(gaps) if frequencies is None else np.sum(counts)
            self.sums.append((count, np.einsum("i,i", gaps * (precision * counts), gaps)))
            for row in np.flatnonzero(scores.pop("doubtful")):
                combined = None if isinstance(block, Projection) else block[[row]]
                self.doubtful.append((span.start + row, combined, float(rows_of(precision, row))))
            self.store(span, scores)

        posterior.visit_rows(
            layout.features(cases.values)[0], visit, self.columns["observed"], are_fitted=True
        )

    def store(self, span: slice, scores: Columns) -> None:
        """Keep the scores of some of the rows."""
        for name, values in scores.items():
            self.columns[name][span] = values


def _by_refitting(model: Model, source: CaseSource, position: int) -> Any:
    """Return the error for a row so far out that taking it from the statistics would leave only rounding."""
    held: list[tuple[Cases, Any]] = []

    def without_it(cases: Cases) -> Cases:
        if not (is_it := np.asarray(cases.clean.positions) == position).any():
            return cases
        held.append((cases, np.flatnonzero(is_it)))
        counts = (1.0 if cases.clean.frequencies is None else cases.clean.frequencies) - is_it
        return cases.reweighted(counts)

    statistics, _ = gather_cases(model, map(without_it, source))
    (cases, row), layout = held[0], statistics.layout(model.design)
    features, is_unseen = layout.features(cases.values)
    offset = np.where(is_unseen[row], np.nan, -np.asarray(cases.response[row], float))
    others = posterior_of(model, layout, statistics)
    return others.marginals(replace(features.take(row), offset=offset), 1 / rows_of(cases.precisions, row))


def _require_own_rows(posterior: LinearPosterior, sums: list[tuple[float, float]]) -> None:
    """Compare the count and the residuals' sum of squares with those that the statistics imply."""
    (count, squares), problem = np.reshape(sums, (-1, 2)).sum(axis=0), posterior.problem
    rounding = np.abs(posterior.solution.coefficients[problem.layout.border]) @ problem.rounding
    allowed = 1e-6 * posterior.residual_norm + rounding + problem.moments.rounding()[-1]
    _require_count(problem, count)
    if not abs(np.sqrt(squares) - posterior.residual_norm) <= allowed:
        _refuse_other_rows("there are as many, but their values or weights differ")


def _require_count(problem: Problem, count: float) -> None:
    if count != problem.count and not np.isclose(count, problem.count, rtol=1e-12):
        _refuse_other_rows(f"it used {counted(float(problem.count), 'row')}, and these are {count:,.12g}")


def _refuse_other_rows(difference: str) -> NoReturn:
    raise OtherRowsError(f"Leave-one-out needs exactly the rows that the fit was made from: {difference}.")
