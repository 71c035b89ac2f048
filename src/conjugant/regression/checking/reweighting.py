"""Score rows under another likelihood than the normal. A fit's own are left out by reweighting its draws."""

from dataclasses import replace
from typing import Any

import numpy as np

from conjugant.mcmc.importance import smooth_weights
from conjugant.regression.fit import Regression
from conjugant.regression.likelihoods import Outcomes
from conjugant.regression.likelihoods.predictive import Responses
from conjugant.regression.posteriors.leaving_out import observed_columns
from conjugant.regression.statistics import Cases
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

# Rows times draws, past which the draws are thinned: for the scores, and for the dearer tails.
_SCORE_CELLS, _TAIL_CELLS = 10**7, 10**6
_FEWEST_DRAWS, _FEWEST_TAIL_DRAWS = 400, 48
# Weights whose logarithms span less than this need no smoothing.
_EVEN_SPAN = 0.5
_BLOCK_ROWS = 256


def reweighted_scores(fit: Regression, cases: Cases, own: bool, tails: bool) -> dict[str, Any]:
    """Return the scores of some rows, in the form that `left_out` gives.

    `tails` adds `below` and `above`, which leave out the observed count itself, and the chance of a `zero`.
    """
    scale, outcomes = fit.predictor.response_scale, cases.outcomes(fit.model)
    assert scale is not None
    features, is_unseen = fit.layout.features(cases.values)
    scale = replace(
        scale,
        posterior=fit.posterior.independent,
        most_draws=max(int(_SCORE_CELLS / fit.rows), _FEWEST_DRAWS),
    )
    tail_draws = max(int(_TAIL_CELLS / fit.rows), _FEWEST_TAIL_DRAWS) if tails else 0

    def work(span: slice) -> dict[str, Floats]:
        rows = outcomes.take(span)
        columns = Outcomes(rows.values[:, None], np.reshape(rows.trials, (-1, 1)))
        with np.errstate(all="ignore"):
            return _scores(scale.responses(features.take(span)), columns, own, scale.is_drawn, tail_draws)

    blocks = in_threads(work, spans(0, len(features), _BLOCK_ROWS * (1 if scale.is_drawn else 16)))
    scores = {
        name: np.where(is_unseen, np.nan, np.concatenate([block[name] for block in blocks]))
        for name in blocks[0]
    }
    if fit.model.is_yes_or_no:
        scores.pop("zero", None)
    return {**observed_columns(cases), **scores, "is_unseen": is_unseen}


def _scores(
    responses: Responses, rows: Outcomes, own: bool, is_drawn: bool, tail_draws: int
) -> dict[str, Floats]:
    """Return the scores (m,) of `rows` (m, 1), whose `responses` used them if they are the fit's `own`."""
    likelihood, eta, parameters = responses.likelihood, responses.eta, responses.parameters
    densities = likelihood.log_density(rows, eta, parameters)
    log_weights, scores = np.log(responses.weights) - (densities if own else 0 * eta), {}
    if own:
        scores["pareto_k"] = np.zeros(len(eta))
        if is_drawn and len(uneven := np.flatnonzero(np.ptp(densities, axis=1) > _EVEN_SPAN)):
            log_weights[uneven], scores["pareto_k"][uneven] = smooth_weights(log_weights[uneven])
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)

    def average(values: Floats, step: int = 1) -> Floats:
        shares = weights[:, ::step]
        return np.asarray(np.einsum("nd,nd->n", shares, values) / shares.sum(axis=1))

    means, peak = rows.trials * likelihood.mean(eta), densities.max(axis=1, keepdims=True)
    mean = average(means)
    scores["error"] = mean - rows.values[:, 0]
    scores["sd"] = np.sqrt(
        average((means - mean[:, None]) ** 2 + rows.trials * likelihood.variance(eta, parameters))
    )
    scores["log_density"] = peak[:, 0] + np.log(average(np.exp(densities - peak)))
    centre = eta @ responses.weights
    information = likelihood.information(
        rows, centre[:, None], tuple(np.median(values) for values in parameters)
    )
    scores["leverage"] = (
        np.minimum(information[:, 0] * ((eta - centre[:, None]) ** 2 @ responses.weights), 1) * own
    )
    if tail_draws:
        step = max(eta.shape[1] // tail_draws, 1)
        few = eta[:, ::step], tuple(values[::step] for values in parameters)
        reached = average(likelihood.cdf(rows, *few), step)
        scores["above"], scores["below"] = 1 - reached, reached
        if likelihood.is_count:
            scores["below"] = (reached - average(np.exp(densities[:, ::step]), step)).clip(0)
            scores["zero"] = average(
                np.exp(likelihood.log_density(Outcomes(0 * rows.values, rows.trials), *few)), step
            )
    return scores
