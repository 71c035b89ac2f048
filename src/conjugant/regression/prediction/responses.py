"""Predictions on the scale of the response, under another likelihood than the normal."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import special

from conjugant.distributions import Distribution
from conjugant.distributions.simulated import SimulatedArray
from conjugant.errors import DataError
from conjugant.regression.likelihoods import Likelihood, Solved
from conjugant.regression.likelihoods.families import NODES, Parameters
from conjugant.regression.likelihoods.predictive import ExpectedResponses, Responses, draw_responses
from conjugant.regression.posteriors import Posterior, RowDraws
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.multilevel.posterior import pick
from conjugant.regression.posteriors.protocol import summaries
from conjugant.regression.terms import Features
from conjugant.rows.weighting import are_fractions
from conjugant.support import limits
from conjugant.support.arrays import EPSILON, Floats
from conjugant.support.parallel import spans

Scale: TypeAlias = Literal["response", "link"]

# Stands for the logarithm of no exposure. Its exponential is exactly 0, and unlike -inf it has differences.
LOG_OF_ZERO = -1e4
_BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class ResponseScale:
    """Answers a `posterior`'s questions about rows, for the response in place of its linear predictor.

    As there, `noise` is 0 for the mean, which is of one trial. For a new row it is 1 over its trials. For
    the `population`, the mean is the average over new levels.
    """

    likelihood: Likelihood
    posterior: Posterior
    solved: Solved
    population: bool = False
    most_draws: int = 4000

    @property
    def is_drawn(self) -> bool:
        """Whether the posterior is known through draws. Otherwise it is normal, or a sandwich's t."""
        return isinstance(self.posterior, SampledPosterior)

    def responses(
        self, features: Features, trials: Any = 1.0, extra: Any = 0.0, averaged: bool = False
    ) -> Responses:
        """Return the distributions of some rows' responses. A new level's effect may be `averaged` out."""
        posterior = self.posterior
        if not isinstance(posterior, SampledPosterior):
            # Under a t the responses may have no moments, so the normal with its 95% interval stands in. The
            # trace of noise asks a sandwich for an answer even where one cluster decides it.
            lower, upper = posterior.marginals(features, EPSILON**2, extra).interval(0.95)
            means, sds = (lower + upper) / 2, (upper - lower) / (2 * special.ndtri(0.975))
            parameters = tuple(values.repeat(len(NODES)) for values in self.solved.typical_parameters)
            return replace(Responses.of_normals(self.likelihood, means, sds, trials), parameters=parameters)
        usable = posterior.usable_draws(features)
        chosen = usable[:: math.ceil(len(usable) / self.most_draws)]
        advice = "Ask about fewer rows at a time, or use predict."
        limits.enforce(
            3 * len(features) * len(chosen), limits.DRAW_CELLS, "The size of the predictions", advice
        )
        eta, variances = posterior.normals(features, chosen)
        if averaged:
            eta, variances = self._averaged(eta, variances), 0 * variances
        if np.any(extra) or variances.any():
            # Evenly spread deviates stand in for a new level's effect, so that no prediction is random.
            deviates = special.ndtri((np.arange(len(chosen)) * 0.6180339887 + 0.5) % 1)
            eta += np.sqrt(variances + np.reshape(extra, (-1, 1))) * deviates
        eta[~posterior.identifies(features)] = np.nan
        parameters = tuple(draws[chosen] for draws in self.solved.parameters.values())
        return Responses(self.likelihood, eta, np.full(len(chosen), 1 / len(chosen)), parameters, trials)

    def _averaged(self, eta: Floats, variances: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            return np.maximum(
                self.likelihood.linked(self.likelihood.average_mean(eta, variances)), LOG_OF_ZERO
            )

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        """Return the distributions (m,) of some rows' responses, or of their means."""
        if np.any(noise):
            return self.responses(*_with_trials(features, noise), extra)
        responses = self.responses(features, 1.0, extra, self.population)
        if isinstance(self.posterior, SampledPosterior):
            return ExpectedResponses(responses, SimulatedArray(responses.eta.T))
        return ExpectedResponses(responses, self.posterior.marginals(features, 0.0, extra))

    def intervals(self, features: Features, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        """Return the `COLUMNS` (m,) of the `marginals`, in bounded memory."""
        nodes = min(max(len(self.solved.coefficients), 48), self.most_draws)
        blocks = spans(0, len(features), _BLOCK_CELLS // nodes)
        columns = summaries(self.marginals, blocks, features, noise, extra, level)
        columns["sd"][np.isnan(columns["lower"])] = np.nan
        return columns

    def draw_predictors(
        self, features: Features, n: int, generator: np.random.Generator, averaged: bool = False
    ) -> tuple[Floats, Parameters]:
        """Return joint draws of some rows' η (m, n), and of the likelihood's parameters (n,)."""
        posterior = self.posterior
        if not isinstance(posterior, SampledPosterior):
            return posterior.draw_rows(features, n, generator).means, self.solved.typical_parameters
        usable = posterior.usable_draws(features)
        chosen = usable[pick(len(usable), n, generator)]
        if averaged:
            eta = self._averaged(*posterior.normals(features, chosen))
        else:
            eta = posterior.draw_values(features, chosen, generator)
        eta[~posterior.identifies(features)] = np.nan
        return eta, tuple(draws[chosen] for draws in self.solved.parameters.values())

    def draw(self, features: Features, noise: Any, n: int, generator: np.random.Generator) -> RowDraws:
        """Return `n` joint draws of some rows' responses, or of their means."""
        if np.any(noise):
            features, trials = _with_trials(features, noise)
            eta, parameters = self.draw_predictors(features, n, generator)
            values = draw_responses(self.likelihood, np.reshape(trials, (-1, 1)), eta, parameters, generator)
        else:
            values = self.likelihood.mean(self.draw_predictors(features, n, generator, self.population)[0])
        return RowDraws(values, np.zeros(n))


def _with_trials(features: Features, noise: Any) -> tuple[Features, Any]:
    """Return some new rows and their trials. Where the `noise` is NaN, so are all of a row's answers."""
    trials = 1 / np.where(noise > 0, noise, 1.0)
    if are_fractions(trials).any():
        raise DataError("The trials of new rows must be whole numbers.")
    if (is_unknown := np.broadcast_to(np.isnan(noise), len(features))).any():
        features = replace(features, offset=np.where(is_unknown, np.nan, features.offset))
    return features, np.rint(trials)
