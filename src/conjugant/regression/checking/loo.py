"""Score every row by a prediction that did not use it."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conjugant.distributions import Distribution
from conjugant.errors import DataError, UndefinedError, counted, warn
from conjugant.linalg import squared_norms
from conjugant.regression.cases import Cases, CaseSource
from conjugant.regression.checking import predictive
from conjugant.regression.mixture import Columns, MixturePosterior
from conjugant.regression.notes import Note, noted_frame
from conjugant.regression.posterior import Block
from conjugant.regression.prediction import joined
from conjugant.regression.row_products import Projection
from conjugant.regression.solve import solve
from conjugant.statistics import Moments, Rows, reduce_rows
from conjugant.support.arrays import Floats, rows_of
from conjugant.support.parallel import spans

if TYPE_CHECKING:
    from conjugant.regression.fit import RegressionFit

_MOST_REFITS = 300
_REFIT_CELLS = 2**21
_COLUMNS = ("observed", "mean", "sd", "residual", "leverage", "log_density")


class OtherRowsError(DataError):
    """The rows given are not the ones that the fit was made from."""


class RowScores(pd.DataFrame):
    """One row for each row used: `observed`, its prediction's `mean` and `sd`, the `residual` between them,
    its `leverage`, the `log_density` of the observation, `frequency` where there are any, and a `note`."""

    def counts(self) -> Floats:
        """Each row's frequency."""
        return self["frequency"].to_numpy() if "frequency" in self else np.ones(len(self))

    def total(self, values: Floats) -> tuple[float, float]:
        """The sum of one value a row, where it is a number, and that sum's standard error."""
        counts, known = self.counts(), ~np.isnan(values)
        counts, values = (counts, values) if known.all() else (counts[known], values[known])
        count, total = counts.sum(), np.einsum("i,i", counts, values)
        with np.errstate(invalid="ignore", divide="ignore"):
            gaps = values - total / count
            return float(total), float(np.sqrt(np.einsum("i,i,i", counts, gaps, gaps) * count / (count - 1)))

    @property
    def elpd(self) -> float:
        """The sum of the log densities: an estimate of how well the model predicts as many new rows."""
        values = self["log_density"].to_numpy()
        return float(np.nansum(values * self.counts() if "frequency" in self else values))

    @property
    def elpd_se(self) -> float:
        """Its standard error."""
        return self.total(self["log_density"].to_numpy())[1]


def leave_one_out(fit: "RegressionFit", source: CaseSource) -> RowScores:
    """The public result, with one warning for rows that the others cannot predict."""
    scores, _ = score_rows(fit, source, own=True, tails=False)
    if lost := int(np.count_nonzero(scores["note"].cat.codes)):
        warn(
            f"The other rows do not identify a prediction for {counted(lost, 'row')}; elpd leaves those out."
        )
    return scores


def score_rows(fit: "RegressionFit", source: CaseSource, own: bool, tails: bool) -> tuple[RowScores, Any]:
    """The scores of the fit's `own` rows, or of new ones, and the rows' positions in their source.

    `tails` adds `below` and `above`: the predictive probability on each side of the observation.
    """
    if fit.posterior.scale == 0 or not fit.posterior.df > own:
        raise UndefinedError(
            "The fit is perfect, or would be without a row, so there is no density to score."
        )
    if own and fit.statistics.rows != fit.statistics.count:
        raise OtherRowsError(
            "This fit has forgotten part of its rows, so none of them can be left out whole."
        )
    parts = [_Part(fit, cases, own, tails) for cases in source.batches()]
    if own:
        _require_own_rows(fit, parts)
        doubtful = [(part, *each) for part in parts for each in part.doubtful]
        if len(doubtful) > _MOST_REFITS and not isinstance(fit.posterior, MixturePosterior):
            raise UndefinedError(
                "The prior is so vague that leaving a row out loses the digits. Use a firmer one."
            )
        for part, row, combined in doubtful:
            part.settle(source, row, combined)
    if not parts:
        raise DataError("There are no complete rows to score.")

    columns = {name: joined([part.columns[name] for part in parts]) for name in parts[0].columns}
    notes = np.isnan(columns["log_density"]) * np.int8(Note.NOT_IDENTIFIED)
    if not own:
        notes[joined([part.unseen for part in parts])] = Note.UNSEEN_LEVEL
    positions, index = joined([part.positions for part in parts]), source.index()
    labels = (
        pd.Index(positions) if index is None else index if len(index) == len(positions) else index[positions]
    )
    return RowScores(noted_frame(columns, notes, labels), copy=False), positions


class _Part:
    """The scores of one batch. `sums` are each block's count and weighted sum of squared residuals."""

    def __init__(self, fit: "RegressionFit", cases: Cases, own: bool, tails: bool) -> None:
        self._fit, self._cases, self._tails, self.positions = fit, cases, tails, cases.positions
        self._precisions: Any = 1.0 if cases.precisions is None else cases.precisions
        rows, names = len(cases.response), (*_COLUMNS, "below", "above") if tails else _COLUMNS
        self._may_be_alone = fit.posterior.log_evidence is None and bool(fit.layout.levels)
        self.columns: dict[str, Floats] = dict(zip(names, np.empty((len(names), rows)), strict=True))
        if cases.frequencies is not None:
            self.columns["frequency"] = cases.frequencies.copy()
        self.unseen = np.zeros(rows, bool) if cases.unseen is None else cases.unseen
        self.doubtful: list[tuple[int, Any]] = []
        self.sums: list[tuple[float, float]] = []
        fit.posterior.visit_rows(
            cases.features, self._own_rows if own else self._new_rows, cases.response, own
        )
        # The features can be large, and are not needed again.
        del self._cases

    def _own_rows(self, span: slice, block: Any) -> None:
        posterior = self._fit.posterior
        precision = rows_of(self._precisions, span)
        frequencies = self._cases.frequencies
        if isinstance(posterior, MixturePosterior):
            gaps, scores = block[:, 0], predictive.mixed(posterior, block, precision, self._tails)
        else:
            gaps = block.location
            scores = predictive.conjugate(posterior, block, precision, self._may_be_alone, self._tails)
        self.columns["observed"][span] = self._cases.response[span]
        counts = 1.0 if frequencies is None else frequencies[span]
        count = len(gaps) if frequencies is None else np.sum(counts)
        self.sums.append((count, np.einsum("i,i", gaps * (precision * counts), gaps)))
        for row in np.flatnonzero(scores.pop("doubtful")):
            self.doubtful.append((span.start + row, None if isinstance(block, Projection) else block[[row]]))
        self._store(span, scores)

    def _new_rows(self, span: slice, block: Block) -> None:
        posterior = self._fit.posterior
        self.columns["observed"][span] = self._cases.response[span]
        projection = posterior.block_projection(block)
        projection.location[self.unseen[span]] = np.nan
        error = posterior.distribution(projection, 1 / rows_of(self._precisions, span))
        self._store(span, predictive.scores_of(error, self._tails) | {"leverage": 0})

    def _store(self, span: slice, scores: Columns) -> None:
        columns, error = self.columns, scores.pop("error")
        np.add(columns["observed"][span], error, out=columns["mean"][span])
        np.negative(error, out=columns["residual"][span])
        for name, values in scores.items():
            columns[name][span] = values

    def settle(self, source: CaseSource, row: int, combined: Any) -> None:
        """Score a doubtful row on its own: on a wider lattice, or by a fit without it."""
        posterior, precision = self._fit.posterior, float(rows_of(self._precisions, row))
        with np.errstate(all="ignore"):
            if isinstance(posterior, MixturePosterior):
                error, log_density = predictive.widened(posterior, combined, precision)
                scores = predictive.scores_of(error, self._tails) | {"log_density": log_density}
            else:
                error = _by_refitting(self._fit, source, int(self.positions[row]), precision)
                scores = predictive.scores_of(error, self._tails)
            self._store(slice(row, row + 1), scores)


def _by_refitting(fit: "RegressionFit", source: CaseSource, position: int, precision: float) -> Distribution:
    """The error for a row so far out that taking it away from the statistics would leave only rounding."""
    problem, width = fit.problem, len(fit.layout.names)
    moments, left_out = Moments.empty(problem.moments.width), np.empty((0, width + 1))
    for cases in source.batches():
        is_it = np.asarray(cases.positions) == position
        weights = ((1.0 if cases.frequencies is None else cases.frequencies) - is_it) * (
            1.0 if cases.precisions is None else cases.precisions
        )
        for span in spans(0, len(is_it), _REFIT_CELLS // width + 1):
            rows = np.column_stack([cases.features.take(span).matrix(width), cases.response[span]])
            left_out = np.vstack([left_out, rows[is_it[span]]])
            if weights[span].any():
                moments = moments.merge(reduce_rows(Rows([rows[:, problem.intercept :]], weights[span])))
    others = solve(fit.prior, problem.with_rows(moments, float(problem.count) - 1))
    location, leverage = others.project(left_out[:, :-1])
    return others.distribution(Projection(location - left_out[:, -1], leverage), 1 / precision)


def _require_own_rows(fit: "RegressionFit", parts: list[_Part]) -> None:
    """Compare the count and the residuals' sum of squares with those that the statistics imply."""
    count, squares = np.reshape([each for part in parts for each in part.sums], (-1, 2)).sum(axis=0)
    problem = fit.problem
    combination = np.append(-fit.posterior.solution.coefficients, 1)
    norm = np.sqrt(squared_norms(problem.rows @ combination))
    noise = np.abs(combination[:-1]) @ problem.rounding
    allowed = 1e-6 * norm + noise + problem.moments.rounding()[-1]
    if count != fit.statistics.count and not np.isclose(count, fit.statistics.count, rtol=1e-12):
        difference = f"it used {counted(fit.rows, 'row')}, and these are {count:,.12g}"
    elif not abs(np.sqrt(squares) - norm) <= allowed:
        difference = "there are as many, but their values or weights differ"
    else:
        return
    raise OtherRowsError(f"Leave-one-out needs exactly the rows that the fit was made from: {difference}.")
