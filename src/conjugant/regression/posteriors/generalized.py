"""The posterior under another likelihood than the normal. Its values are on the link's scale."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from conjugant.errors import DataError, PriorError
from conjugant.linalg import Solution, invert_upper, solve_identified, stack_factors, triangular_factor
from conjugant.priors import Gaussian, Prior, Reference, Semiconjugate, Spreads
from conjugant.regression.likelihoods import Solved
from conjugant.regression.likelihoods.density import Quadratic
from conjugant.regression.likelihoods.folding import RowReader
from conjugant.regression.likelihoods.model import GeneralizedModel
from conjugant.regression.likelihoods.penalties import Penalty
from conjugant.regression.likelihoods.solve import solve, with_dispersion, with_skew
from conjugant.regression.model import Model
from conjugant.regression.posteriors.conjugate import ConjugatePosterior
from conjugant.regression.posteriors.mixture.solve import stated_coefficients
from conjugant.regression.posteriors.multilevel import SampledPosterior, Structure
from conjugant.regression.posteriors.multilevel.draws import MultilevelDraws, StoredEffects
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Posterior
from conjugant.regression.posteriors.solve import prior_rows
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms import Layout
from conjugant.support.arrays import Floats

# The scale of a spread's prior under a logit or a log link.
_LINK_SCALE = 2.5


def require_coefficient_prior(prior: object, family: str) -> None:
    """Refuse a prior that only a normal likelihood can take."""
    if not isinstance(prior, Reference | Gaussian | Semiconjugate | Spreads):
        raise PriorError(
            f"With family={family!r} leave the prior unset, or give a normal one for the coefficients: "
            "Gaussian(mean, cov) for all, or Semiconjugate.on({name: (mean, sd)}) for some. "
            f"{prior!r} will not do."
        )


def _generalized_model(
    model: Model, problem: Problem, statistics: Statistics
) -> tuple[GeneralizedModel, Structure]:
    """Return a model in coordinates that make its fixed features orthonormal, and its structure."""
    likelihood = model.likelihood
    assert likelihood is not None
    structure = Structure.of(problem, statistics, model.prior, _LINK_SCALE if likelihood.is_count else None)
    for effects in () if likelihood.is_count else structure.effects:
        if effects.levels * len(effects.scales) >= problem.count:
            raise DataError(
                f"The effects of {effects.grouping} could fit every row exactly, so no noise is left to "
                "learn. Drop that term: Student's t already allows for rows that stand out."
            )
    basis = structure.settled[:, structure.settled.any(axis=0)]
    flat, prior = basis.shape[1], None
    named, equations, targets = _prior_equations(model.prior, problem.layout)
    if named:
        flat, basis, free = _with_prior(problem, structure, named, equations)
        structure = replace(structure, settled=basis, free=free)
    # A factor's signs depend on how the rows arrived, and a seed's draws must not.
    basis = basis * [np.sign(column[column != 0][-1]) for column in basis.T]
    if named:
        root = equations @ basis
        prior = Quadratic(np.zeros(basis.shape[1]), targets @ root, root.T @ root)
    if not basis.size:
        raise DataError("Every feature is zero in every row, so there is nothing to estimate.")
    curves = [problem.centering.unshift_changes(smooth.directions) for smooth in structure.smooths]
    smooths = tuple(
        Penalty(smooth.directions.shape[1], np.array([smooth.scale]), (1,)) for smooth in structure.smooths
    )
    groupings = tuple(
        Penalty(effects.levels, effects.scales, tuple(effects.blocks)) for effects in structure.effects
    )
    codings = tuple(effects.coding for effects in structure.effects)
    parts = np.hstack([basis, *curves]), flat, basis.shape[1], smooths, groupings, codings, prior
    return GeneralizedModel(likelihood, *parts), structure


def _prior_equations(prior: Prior, layout: Layout) -> tuple[list[int], Floats, Floats]:
    """Return the m coefficients that a prior speaks of, and equations (m, p) = (m,) with unit errors."""
    if not isinstance(prior, Gaussian | Semiconjugate):
        return [], np.zeros((0, layout.width)), np.zeros(0)
    named = [place for place in stated_coefficients(prior, layout.names) if not layout.is_smooth[place]]
    rows = prior_rows(prior, [layout.names[place] for place in named], 1.0)
    return named, rows[:, :-1] @ np.eye(layout.width)[named], rows[:, -1]


def _with_prior(
    problem: Problem, structure: Structure, named: list[int], equations: Floats
) -> tuple[int, Floats, Floats]:
    """Return how many directions stay flat, a basis (p, r) that begins with those, and the free ones."""
    width, is_smooth = problem.layout.width, problem.layout.is_smooth
    rows = problem.rows[:, :-1] @ problem.centering.shift_coefficients(np.eye(width, width + 1, 1))[:, 1:]
    lines = structure.flat[:, structure.flat[is_smooth].any(axis=0)]
    others = np.hstack([np.delete(np.eye(width), [*named, *np.flatnonzero(is_smooth)], axis=1), lines])
    flat = free = others
    if others.size:
        factor = triangular_factor(np.pad(rows @ others, [(0, 0), (0, 1)]))
        solution = solve_identified(factor, problem.rounding @ np.abs(others))
        flat, free = others @ solution.root[:, solution.root.any(axis=0)], others @ solution.null
    directions = np.hstack([flat, np.eye(width)[:, named]])
    basis = directions @ invert_upper(stack_factors(rows @ directions, equations @ directions))
    return flat.shape[1], basis, free


def solve_rows(model: Model, layout: Layout, statistics: Statistics, read: RowReader, count: int) -> Solved:
    """Return the posterior of a model with another likelihood, given the `count` rows of these statistics."""
    generalized, _ = _generalized_model(model, Problem.of(layout, statistics), statistics)
    solved = solve(generalized, read, count, model.sampling, layout.names)
    if not generalized.likelihood.is_count:
        return with_skew(solved, generalized, read)
    if generalized.likelihood.parameter_names or model.is_yes_or_no:
        return solved
    return with_dispersion(solved, generalized, read, count)


def unused_name(name: str, names: Collection[str]) -> str:
    """Return what to call a parameter: its `name`, unless a coefficient is called that."""
    while name in names:
        name += "_"
    return name


def generalized_posterior(
    model: Model, problem: Problem, statistics: Statistics, solved: Solved
) -> Posterior:
    """Return the posterior that was solved for. Raises `ValueError` if it is of another model."""
    if model.likelihood:
        _, structure = _generalized_model(model, problem, statistics)
    else:
        structure = Structure.of(problem, statistics, model.prior)
    shapes = [(len(effects.scales), effects.levels) for effects in structure.effects]
    drawn_shapes = [values.shape[1:] for values in solved.effects]
    if drawn_shapes != shapes or solved.smooth_sds.shape[1] != len(structure.smooths):
        raise ValueError("its draws do not suit its terms")
    if solved.convergence is None:
        assert solved.root is not None
        free = structure.free * np.linalg.norm(solved.root) / np.linalg.norm(structure.settled)
        centred = problem.centering.shift_coefficients(np.hstack([solved.coefficients.T, solved.root, free]))
        mean, root, null = np.split(centred, [1, 1 + solved.root.shape[1]], axis=1)
        return ConjugatePosterior(
            problem, Solution(mean[:, 0], root, null, np.zeros(()), np.array(root.shape[1])), np.inf, 1.0
        )
    extras = {
        unused_name(name, problem.layout.positions): draws
        for name, draws in solved.parameters.items()
        if name != "noise_sd"
    }
    draws = MultilevelDraws(
        solved.convergence.sampling.chains,
        np.ascontiguousarray(solved.coefficients.T),
        [np.moveaxis(root, 0, -1) for root in solved.roots],
        [StoredEffects(values, solved.stride) for values in solved.effects],
        solved.smooth_sds.T,
        solved.parameters.get("noise_sd"),
        extras=extras,
        stride=solved.stride,
    )
    posterior = SampledPosterior(problem, structure, (draws, solved.convergence))
    posterior.fmi = solved.fmi
    return posterior
