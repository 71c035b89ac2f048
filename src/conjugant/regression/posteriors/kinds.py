"""Which kind of posterior a model has."""

from functools import partial

from conjugant.regression.likelihoods import Solved
from conjugant.regression.model import Model
from conjugant.regression.posteriors.generalized import generalized_posterior
from conjugant.regression.posteriors.multilevel import SampledPosterior, Structure, formulate
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Posterior
from conjugant.regression.posteriors.rubin import RubinPosterior
from conjugant.regression.posteriors.sandwich import SandwichPosterior
from conjugant.regression.posteriors.separate import ConjugateByGroup, SolvedInTurn
from conjugant.regression.posteriors.solve import CONJUGATE, solve
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Layout
from conjugant.support.parallel import one_blas_thread


def posterior_of(
    model: Model, layout: Layout, statistics: Statistics, solved: Solved | None = None
) -> Posterior:
    """Return the posterior of a model's coefficients, given the statistics of its rows.

    Under another likelihood than the normal, that has been `solved` from the rows themselves.
    """
    posterior = _of_independent_rows(model, Problem.of(layout, statistics), statistics, solved)
    if statistics.sandwich is None:
        return posterior
    # The working rows of another likelihood are weighted so that their noise has an sd of 1.
    scale = 1.0 if solved else posterior.scale
    return SandwichPosterior(posterior, statistics.sandwich, scale, model.cluster is not None)


def _of_independent_rows(
    model: Model, problem: Problem, statistics: Statistics, solved: Solved | None
) -> Posterior:
    prior = model.prior
    if solved is not None:
        return generalized_posterior(model, problem, statistics, solved)
    if model.pooling:
        return PooledPosterior(problem, model.pooling == "shared", prior, model.sampling)
    if model.is_multilevel:
        # Waking BLAS's threads would cost more than these many small factors do.
        with one_blas_thread():
            structure = Structure.of(problem, statistics, prior)
            formulation = formulate(problem, statistics, structure, model.known_noise)
        return SampledPosterior(problem, structure, partial(formulation.draw, model.sampling))
    if model.by:
        return (
            ConjugateByGroup(prior, problem) if isinstance(prior, CONJUGATE) else SolvedInTurn(prior, problem)
        )
    if model.imputed:
        return RubinPosterior([solve(prior, problem.of_group(copy)) for copy in range(len(problem.count))])
    return solve(prior, problem)
