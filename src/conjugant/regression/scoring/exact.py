"""Predict each of a fit's own rows from all the others, where that has a closed form."""

from dataclasses import replace
from typing import Any

import numpy as np

from conjugant.errors import UndefinedError
from conjugant.regression.model import Model
from conjugant.regression.posteriors.kinds import posterior_of
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.mixture import Columns, MixturePosterior
from conjugant.regression.posteriors.row_products import Projection
from conjugant.regression.scoring import formulas
from conjugant.regression.scoring.own_rows import require_same_residuals
from conjugant.regression.statistics import Cases, CaseSource
from conjugant.regression.statistics.gathering import gather_cases
from conjugant.support.arrays import rows_of

_MOST_REFITS = 300


def exact_scores(
    posterior: LinearPosterior, model: Model, source: CaseSource, tails: bool
) -> list[tuple[Any, Columns]]:
    """Return the positions and the scores of each run of the rows."""
    runs = [_ScoredRun(posterior, cases, tails) for cases in source]
    require_same_residuals(posterior, [sums for run in runs for sums in run.sums])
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


class _ScoredRun:
    """The scores of one run of rows, from the closed forms.

    `sums` are each block's count and weighted sum of squared residuals. `doubtful` are the rows that the
    closed forms cannot settle, each with its products and its precision.
    """

    def __init__(self, posterior: LinearPosterior, cases: Cases, tails: bool) -> None:
        layout, precisions, frequencies = posterior.problem.layout, cases.precisions, cases.clean.frequencies
        names = ["error", "sd", "leverage", "log_density", *(("below", "above") if tails else ())]
        self.columns = formulas.observed_columns(cases) | {
            name: np.empty(cases.values.rows) for name in names
        }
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
            counts = rows_of(cases.repeats, span)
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
        return cases.reweighted(cases.repeats - is_it)

    statistics, _ = gather_cases(model, map(without_it, source))
    (cases, row), layout = held[0], statistics.layout(model.design)
    features, is_unseen = layout.features(cases.values)
    offset = np.where(is_unseen[row], np.nan, -np.asarray(cases.response[row], float))
    others = posterior_of(model, layout, statistics)
    return others.marginals(replace(features.take(row), offset=offset), 1 / rows_of(cases.precisions, row))
