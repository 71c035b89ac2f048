"""The sandwich under another likelihood: that of the weighted least squares that Newton's method solves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conjugant.regression.likelihoods import Likelihood, Solved
from conjugant.regression.model import Model
from conjugant.regression.posteriors.whitening import sandwich_of
from conjugant.regression.sandwich import Sandwich, Vectors
from conjugant.regression.statistics import Cases, CaseSource, Statistics
from conjugant.regression.statistics.gathering import gather_cases
from conjugant.regression.terms import Features, Layout
from conjugant.support.arrays import Floats
from conjugant.support.parallel import spans

# Where the residuals have less than this share of their usual variance, the outcomes are all alike.
_ALIKE = 0.2
_LEAST_WEIGHT = 1e-12
# The change in η, as a share of the noise's scale, from which a curvature is found.
_STEP = 1e-5
_BLOCK_CELLS = 2**20


def with_working_sandwich(
    model: Model, statistics: Statistics, solved: Solved, rows: CaseSource
) -> Statistics:
    """Return the statistics with the sandwich of their rows, about the centre of what has been `solved`."""
    assert model.likelihood is not None
    centre, layout = solved.coefficients.mean(axis=0), statistics.layout(model.design)
    working = _WorkingRows(model, model.likelihood, layout, centre, solved.typical_parameters, rows)
    sandwich = sandwich_of(model, gather_cases(model, working)[0], working)
    mend = _with_alike_outcomes if model.likelihood.is_count else _with_observed_curvature
    return replace(statistics, sandwich=mend(sandwich, working))


@dataclass(frozen=True)
class _WorkingRows:
    """A model's rows with the working response and weights at the coefficients `centre` (p,)."""

    model: Model
    likelihood: Likelihood
    layout: Layout
    centre: Floats
    parameters: tuple[Any, ...]
    rows: CaseSource

    def _evaluated(self) -> Iterator[tuple[Cases, Features, Floats]]:
        for cases in self.rows:
            features = self.layout.features(cases.values)[0]
            yield cases, features, features.dot(self.centre)

    def scores(self, cases: Cases, eta: Floats) -> Floats:
        """Return the slope (n,) of each row's log likelihood, with all its repeats."""
        return self.likelihood.score(cases.outcomes(self.model), eta, self.parameters)

    def __iter__(self) -> Iterator[Cases]:
        for cases, features, eta in self._evaluated():
            weights = self.likelihood.information(cases.outcomes(self.model), eta, self.parameters)
            weights = np.maximum(weights, np.full(len(eta), _LEAST_WEIGHT if self.likelihood.is_count else 0))
            response = eta + self.scores(cases, eta) / weights
            response -= features.offset
            values, clean = replace(cases.values, offset=None), replace(cases.clean, weights=weights)
            yield replace(cases, values=values, response=response, clean=clean)

    def products(self, root: Floats, weights_of: Callable[[Cases, Floats], Floats]) -> Floats:
        """Return the cross-products (r, r) of the features times `root`, weighted by a function of η."""
        total = np.zeros((root.shape[1], root.shape[1]))
        for cases, features, eta in self._evaluated():
            weights = weights_of(cases, eta)
            for span in spans(0, len(eta), _BLOCK_CELLS // root.shape[1]):
                block = features.take(span).products(root)
                total += (block * weights[span]) @ block.T
        return total


def _with_alike_outcomes(sandwich: Sandwich, working: _WorkingRows) -> Sandwich:
    """Return the sandwich with the likelihood's own variance wherever the outcomes are all alike.

    A level with no events has almost no residuals, and the sandwich would take that for certainty.
    """

    def squared_scores(cases: Cases, eta: Floats) -> Floats:
        return np.asarray(working.scores(cases, eta) ** 2 / cases.repeats)

    variances, directions = np.linalg.eigh(working.products(sandwich.root, squared_scores))
    # Counts may be steadier than Poisson throughout. Events are so only where the terms separate them.
    usual = 1.0 if working.likelihood.name == "binomial" else min(variances.max(), 1.0)
    is_alike = variances < _ALIKE * usual
    missing = Vectors.of((directions[:, is_alike] * np.sqrt(1 - variances[is_alike])).T)
    return replace(sandwich, scores=Vectors.joined([sandwich.scores, missing]))


def _with_observed_curvature(sandwich: Sandwich, working: _WorkingRows) -> Sandwich:
    """Return the sandwich with the rows' own curvature, which under a t is less where they are noisier."""
    step = _STEP * working.likelihood.unit(working.parameters)

    def curvatures(cases: Cases, eta: Floats) -> Floats:
        return (working.scores(cases, eta - step) - working.scores(cases, eta + step)) / (2 * step)

    values, vectors = np.linalg.eigh(working.products(sandwich.root, curvatures))
    # Far from a mode the curvature may vanish, or change its sign.
    change = sandwich.root @ (vectors / np.maximum(values, 0.01)) @ vectors.T - sandwich.root
    lost = sandwich.lost.dense
    return replace(sandwich, root=sandwich.root + change - change @ lost.T @ lost)
