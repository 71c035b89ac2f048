"""Score every row by a prediction that did not use it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from conjugant.errors import DataError, UndefinedError, counted, listing, warn
from conjugant.mcmc.importance import RELIABLE_K
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors import Condition, Posterior
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.mixture import Columns
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.prediction.notes import Note, noted_frame
from conjugant.regression.scoring.exact import exact_scores
from conjugant.regression.scoring.formulas import observed_columns, scores_of
from conjugant.regression.scoring.own_rows import OtherRowsError, require_same_sums
from conjugant.regression.scoring.reweighting import generalized_scores, multilevel_scores
from conjugant.regression.statistics import Cases, CaseSource
from conjugant.regression.terms import Features
from conjugant.support.arrays import Floats, joined, rows_of
from conjugant.support.parallel import spans

_COLUMNS = (
    "observed",
    "mean",
    "sd",
    "residual",
    "leverage",
    "log_density",
    "below",
    "above",
    "frequency",
    "pareto_k",
    "zero",
)


class RowScores(pd.DataFrame):
    """The scores of the rows used, each against a prediction that did not use it.

    The columns are `observed`, the prediction's `mean` and `sd`, the `residual` between them, `leverage`, the
    `log_density` of the observation, `frequency` where there are any, and a `note`.

    A sampled fit adds `pareto_k`. Past 0.7, the row moves the fit too far for its score to be relied on.
    """

    def counts(self) -> Floats:
        """Return each row's frequency."""
        return self["frequency"].to_numpy() if "frequency" in self else np.ones(len(self))

    def total(self, values: Floats) -> tuple[float, float]:
        """Return the sum of one value a row, where it is a number, and that sum's standard error."""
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
        """The standard error of `elpd`."""
        return self.total(self["log_density"].to_numpy())[1]


def leave_one_out(fit: Regression, source: CaseSource) -> RowScores:
    """Return the public result, with one warning for rows that the others cannot predict."""
    scores, _ = score_rows(fit, source, own=True, tails=False)
    if lost := int(np.count_nonzero(scores["note"].cat.codes)):
        warn(
            f"The other rows do not identify a prediction for {counted(lost, 'row')}; elpd leaves those out."
        )
    if "pareto_k" in scores and len(doubtful := scores.index[scores["pareto_k"] > RELIABLE_K]):
        warn(
            f"The scores of {counted(len(doubtful), 'row')} may be too good, since the fit leans on them too "
            f"heavily for its draws to be reweighted (pareto_k above {RELIABLE_K:g}): "
            f"{listing(list(map(str, doubtful)))}."
        )
    return scores


def score_rows(fit: Regression, source: CaseSource, own: bool, tails: bool) -> tuple[RowScores, Any]:
    """Return the scores of the fit's `own` rows, or of new ones, and the rows' positions in their source.

    `tails` adds `below` and `above`: the predictive probability on each side of the observation. Rows
    that are not the fit's own after all raise `OtherRowsError`.
    """
    condition = fit.posterior.condition
    if condition in (Condition.PERFECT, Condition.NO_INTERVALS) or (own and condition == Condition.NO_MEAN):
        raise UndefinedError(
            "The fit is perfect, or would be without a row, so there is no density to score."
        )
    if own and fit.statistics.rows != fit.statistics.count:
        raise OtherRowsError(
            "This fit has forgotten part of its rows, so none of them can be left out whole."
        )
    posterior = fit.posterior.independent
    if own and isinstance(posterior, LinearPosterior) and not fit.model.likelihood:
        runs = exact_scores(posterior, fit.model, source, tails)
    else:
        if own:
            require_same_sums(posterior, fit.model, source)
        runs = [(cases.clean.positions, _run_scores(fit, cases, own, tails)) for cases in source]
    if not runs:
        raise DataError("There are no complete rows to score.")
    columns = {name: joined([scores[name] for _, scores in runs]) for name in runs[0][1]}
    if "offset" in columns:
        columns["observed"] = columns["observed"] + columns["offset"]
    columns["mean"] = columns["observed"] + columns["error"]
    columns["residual"] = np.negative(columns["error"], out=columns["error"])
    notes = np.isnan(columns["log_density"]) * np.int8(Note.NOT_IDENTIFIED)
    if not own:
        notes[columns["is_unseen"]] = Note.UNSEEN_LEVEL
    positions, index = joined([positions for positions, _ in runs]), source.index()
    labels = (
        pd.Index(positions) if index is None else index if len(index) == len(positions) else index[positions]
    )
    frame = noted_frame({name: columns[name] for name in _COLUMNS if name in columns}, notes, labels)
    return RowScores(frame, copy=False), positions


def _run_scores(fit: Regression, cases: Cases, own: bool, tails: bool) -> Columns:
    """Return some rows' scores (n,), with the `error` of each prediction. An unseen level has NaN."""
    features, is_unseen = fit.layout.features(cases.values)
    if fit.model.likelihood:
        scores = generalized_scores(fit, cases, features, own, tails)
    elif own:
        assert isinstance(fit.posterior, SampledPosterior)
        scores = multilevel_scores(fit.posterior, cases, features, tails)
    else:
        scores = _held_out(fit.posterior, cases, features, tails)
    for values in scores.values():
        values[is_unseen] = np.nan
    return {**observed_columns(cases), "leverage": np.zeros(len(features)), **scores, "is_unseen": is_unseen}


def _held_out(posterior: Posterior, cases: Cases, features: Features, tails: bool) -> Columns:
    """Return the scores of rows that a fit with normal noise has not used."""
    errors, noise = replace(features, offset=features.offset - cases.response), 1 / cases.precisions
    blocks = [
        scores_of(posterior.marginals(errors.take(span), rows_of(noise, span)), tails)
        for span in spans(0, len(errors), posterior.rows_at_once)
    ]
    return {name: joined([block[name] for block in blocks]) for name in blocks[0]}
