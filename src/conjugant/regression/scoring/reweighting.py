"""Score rows from a posterior's draws. A fit's own are left out by reweighting those."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from conjugant.mcmc.importance import smooth_weights
from conjugant.regression.fit import Regression
from conjugant.regression.likelihoods import Outcomes
from conjugant.regression.likelihoods.predictive import Responses
from conjugant.regression.posteriors.mixture import Columns
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.protocol import in_blocks
from conjugant.regression.statistics import Cases
from conjugant.regression.terms import Features
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import spans

# Under normal noise, past this many rows times draws, the draws are thinned, but to no fewer than a thousand.
_MOST_CELLS = 20_000_000
# The same under another likelihood: for the scores, and for the dearer tails.
_SCORE_CELLS, _TAIL_CELLS = 10**7, 10**6
_FEWEST_DRAWS, _FEWEST_TAIL_DRAWS = 400, 48
# Weights whose logarithms span less than this need no smoothing.
_EVEN_SPAN = 0.5
_BLOCK_ROWS = 256


def _averaged(weights: Floats, errors: Floats, variances: Floats, densities: Floats) -> Columns:
    """Return some rows' scores (m,), from each draw's predictions and its share of the `weights` (m, D)."""
    error, peak = np.vecdot(weights, errors), densities.max(axis=1)
    return {
        "error": error,
        "sd": np.sqrt(np.vecdot(weights, (errors - error[:, None]) ** 2 + variances)),
        "log_density": peak + np.log(np.vecdot(weights, np.exp(densities - peak[:, None]))),
    }


def multilevel_scores(posterior: SampledPosterior, cases: Cases, features: Features, tails: bool) -> Columns:
    """Return the scores (n,) of some of the fit's own rows under normal noise, with their `pareto_k`.

    A level's effects can hang on one row, which no weights could take back. So those of the finest grouping
    are integrated out, and the row leaves them exactly.
    """
    usable, last = posterior.usable_draws(features), posterior.draws.last
    step = min(int(posterior.problem.count * len(usable) / _MOST_CELLS), len(usable) // 1000)
    chosen, precisions = usable[:: max(step, 1)], np.broadcast_to(cases.precisions, len(features))

    def work(block: Integers | slice) -> Columns:
        rows = features.take(block)
        means, variances = posterior.normals(rows, chosen, dict([last]) if last else None)
        noise = posterior.noise_sds(rows, chosen) ** 2 / precisions[block, None]
        rest = np.maximum(1 - variances / noise, 1e-300)
        errors, sds = (means - cases.response[block, None]) / rest, np.sqrt(noise / rest)
        densities = -((errors / sds) ** 2) / 2 - np.log(sds * math.sqrt(2 * math.pi))
        log_weights, pareto_k = smooth_weights(-densities)
        weights = np.exp(log_weights)
        scores = _averaged(weights, errors, sds**2, densities)
        scores["leverage"], scores["pareto_k"] = 1 - np.vecdot(weights, noise) / scores["sd"] ** 2, pareto_k
        if tails:
            # The smaller tail is found directly, to keep its digits.
            side = np.where(scores["error"] < 0, 1.0, -1.0)
            tail = np.vecdot(weights, special.ndtr(side[:, None] * errors / sds))
            scores["below"], scores["above"] = np.where(side > 0, [1 - tail, tail], [tail, 1 - tail])
        return scores

    return in_blocks(work, posterior.blocks(features), len(features))


def generalized_scores(fit: Regression, cases: Cases, features: Features, own: bool, tails: bool) -> Columns:
    """Return the scores (n,) of some rows under another likelihood, which may be the fit's `own`.

    For a count, `tails` leave out the observed value itself, and add the chance of a `zero`.
    """
    scale, outcomes = fit.predictor.response_scale, cases.outcomes(fit.model)
    assert scale is not None
    most_draws = max(int(_SCORE_CELLS / fit.rows), _FEWEST_DRAWS)
    scale = replace(scale, posterior=fit.posterior.independent, most_draws=most_draws)
    tail_draws = max(int(_TAIL_CELLS / fit.rows), _FEWEST_TAIL_DRAWS) if tails else 0

    def work(span: slice) -> Columns:
        rows = outcomes.take(span)
        columns = Outcomes(rows.values[:, None], np.reshape(rows.trials, (-1, 1)))
        with np.errstate(all="ignore"):
            return _scores(scale.responses(features.take(span)), columns, own, scale.is_drawn, tail_draws)

    blocks = spans(0, len(features), _BLOCK_ROWS * (1 if scale.is_drawn else 16))
    scores = in_blocks(work, blocks, len(features))
    if fit.model.is_yes_or_no:
        scores.pop("zero", None)
    return scores


def _scores(responses: Responses, rows: Outcomes, own: bool, is_drawn: bool, tail_draws: int) -> Columns:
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

    errors = rows.trials * likelihood.mean(eta) - rows.values
    scores |= _averaged(weights, errors, rows.trials * likelihood.variance(eta, parameters), densities)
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
        shares = weights[:, ::step]

        def average(values: Floats) -> Floats:
            return np.asarray(np.einsum("nd,nd->n", shares, values) / shares.sum(axis=1))

        reached = average(likelihood.cdf(rows, *few))
        scores["above"], scores["below"] = 1 - reached, reached
        if likelihood.is_count:
            zeros = Outcomes(0 * rows.values, rows.trials)
            scores["below"] = (reached - average(np.exp(densities[:, ::step]))).clip(0)
            scores["zero"] = average(np.exp(likelihood.log_density(zeros, *few)))
    return scores
