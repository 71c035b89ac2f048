"""Where the chains start: the mode that expectation-maximisation finds."""

import numpy as np

from conjugant.distributions import MultivariateNormal
from conjugant.linalg import invert_upper, stack_factors
from conjugant.normal.posteriors.gibbs.problem import GibbsProblem, GibbsState
from conjugant.support.arrays import Floats

_EM_STEPS, _MODE_STEPS = 100, 30
# A mode this many nats below another has no weight worth a chain.
_NEGLIGIBLE = 8.0


def expectation_maximisation(
    problem: GibbsProblem, ridge: float = 1.0, tolerance: float = 1e-4
) -> tuple[Floats, Floats]:
    """Return the mean (p,) and the covariance's factor (p, p) in standard units.

    `ridge` rows' worth of uncorrelated columns keep it from going singular on few rows; with none, the
    result is the maximum-likelihood estimate.
    """
    from conjugant.normal.posteriors.gibbs.compiled import complete

    width, count = problem.width, problem.count
    mean, covariance, products = np.zeros(width), np.eye(width), np.empty((width + 1, width + 1))
    # A draw without noise, plus each pattern's count times its conditional covariance, is the expectation.
    layout = problem.holes.layout.copy()
    lacking = layout[:, 2] = layout[:, 1]
    holes, squares = problem.holes._replace(layout=layout), np.repeat(problem.counts, lacking.astype(np.intp))
    normals = np.zeros(int(((layout[:, 0] + lacking) * lacking).sum()))
    for _ in range(_EM_STEPS if count else 0):
        complete(
            holes, mean, np.ascontiguousarray(np.linalg.inv(covariance), float), normals, squares, products
        )
        before, mean = np.vstack([mean, covariance]), products[width, :width] / count
        centred = products[:width, :width] - count * np.outer(mean, mean)
        covariance = (centred + ridge * np.eye(width)) / (count + ridge)
        if np.abs(np.vstack([mean, covariance]) - before).max() < tolerance:
            break
    return mean, np.asarray(np.linalg.cholesky(covariance, upper=True))


def starting_states(problem: GibbsProblem, chains: int) -> list[GibbsState]:
    """Return one state for each chain."""
    beliefs = problem.beliefs
    mean, factor = expectation_maximisation(problem)
    means = [beliefs.mean if beliefs.known_mean else mean]
    if beliefs.known_covariance:
        factor = beliefs.factor
    elif beliefs.mean_factor is not None and problem.count:
        means = _modes(
            problem, MultivariateNormal.from_factor(beliefs.mean, beliefs.mean_factor), mean, factor
        )
    return [
        GibbsState.at(means[chain % len(means)], factor, float(beliefs.learns_ridge))
        for chain in range(chains)
    ]


def _modes(problem: GibbsProblem, prior: MultivariateNormal, average: Floats, factor: Floats) -> list[Floats]:
    """Return the modes of the mean under a semi-conjugate prior, the highest first.

    Prior and data in conflict give one near each, and a chain may never cross between them. Starting from
    both, where both matter, lets R-hat show it.
    """
    count, df = problem.count, problem.beliefs.df + problem.count
    scatter = stack_factors(problem.beliefs.factor, np.sqrt(count) * factor) / np.sqrt(count)
    whitener, modes = invert_upper(scatter), []
    for mean in (average, prior.location):
        for _ in range(_MODE_STEPS):
            # With the covariance integrated out the likelihood is a t, and this is its reweighting step.
            inflation = 1 + float(np.sum(((mean - average) @ whitener) ** 2))
            normal = prior * MultivariateNormal.from_factor(average, scatter * np.sqrt(inflation / df))
            moved, mean = normal.mahalanobis(mean), normal.location
            if moved < 0.1:
                break
        volume = np.log(normal.factor.diagonal()).sum()
        modes.append((float(prior.logpdf(mean) - df / 2 * np.log(inflation) + volume), mean))
    modes.sort(key=lambda mode: -mode[0])
    return [mean for height, mean in modes if height > modes[0][0] - _NEGLIGIBLE]
