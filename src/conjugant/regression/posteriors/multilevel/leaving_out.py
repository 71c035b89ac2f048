"""Each row's prediction from all the others, by reweighting the draws.

A level's effects can hang on one row, which no weights could take back. So those of the finest grouping are
integrated out, and the row leaves them exactly.
"""

import math

import numpy as np
from scipy import special

from conjugant.mcmc.importance import smooth_weights
from conjugant.regression.posteriors.multilevel.posterior import SampledPosterior
from conjugant.regression.terms import Features
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads

# Past this many rows times draws, the draws are thinned, but to no fewer than a thousand.
_MOST_CELLS = 20_000_000


def left_out_scores(
    posterior: SampledPosterior, features: Features, response: Floats, precisions: Floats, tails: bool
) -> dict[str, Floats]:
    """Return the scores (n,) of some of the fit's own rows, with the `pareto_k` of their weights."""
    usable, last = posterior.usable_draws(features), posterior.draws.last
    step = min(int(posterior.problem.count * len(usable) / _MOST_CELLS), len(usable) // 1000)
    chosen = usable[:: max(step, 1)]
    names = ["error", "sd", "leverage", "log_density", "pareto_k", *(("below", "above") if tails else ())]
    columns = dict(zip(names, np.empty((len(names), len(features))), strict=True))

    def work(block: Integers | slice) -> None:
        rows = features.take(block)
        means, variances = posterior.normals(rows, chosen, dict([last]) if last else None)
        noise = posterior.noise_sds(rows, chosen) ** 2 / precisions[block, None]
        rest = np.maximum(1 - variances / noise, 1e-300)
        errors, sds = (means - response[block, None]) / rest, np.sqrt(noise / rest)
        densities = -((errors / sds) ** 2) / 2 - np.log(sds * math.sqrt(2 * math.pi))
        log_weights, shape = smooth_weights(-densities)
        weights = np.exp(log_weights)
        error = np.einsum("nd,nd->n", weights, errors)
        variance = np.einsum("nd,nd->n", weights, (errors - error[:, None]) ** 2 + sds**2)
        scores = {"error": error, "sd": np.sqrt(variance), "pareto_k": shape}
        scores["leverage"] = 1 - np.einsum("nd,nd->n", weights, noise) / variance
        terms = log_weights + densities
        largest = terms.max(axis=1)
        scores["log_density"] = largest + np.log(np.exp(terms - largest[:, None]).sum(axis=1))
        if tails:
            # The smaller tail is found directly, to keep its digits.
            side = np.where(error < 0, 1.0, -1.0)
            tail = np.einsum("nd,nd->n", weights, special.ndtr(side[:, None] * errors / sds))
            scores["below"], scores["above"] = np.where(side > 0, [1 - tail, tail], [tail, 1 - tail])
        for name, values in scores.items():
            columns[name][block] = values

    in_threads(work, posterior.blocks(features))
    return columns
