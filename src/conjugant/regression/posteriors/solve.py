"""From statistics and a prior to a posterior. Leading axes are groups."""

from collections.abc import Sequence
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy import special

from conjugant.errors import DataError, PriorError
from conjugant.linalg import (
    Solution,
    is_wide,
    log_determinant,
    solve_full_rank,
    solve_identified,
    squared_norms,
    stack_factors,
)
from conjugant.priors import Gaussian, NormalGamma, Prior, Reference, Semiconjugate
from conjugant.priors.by_name import covariance_for, vector_for, whitening
from conjugant.priors.learned import LearnedScale
from conjugant.regression.posteriors.absorbed import AbsorbedPosterior, with_levels
from conjugant.regression.posteriors.conjugate import ConjugatePosterior
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.mixture import solve_mixture
from conjugant.regression.posteriors.problem import AbsorbedProblem, Problem
from conjugant.regression.posteriors.remainder import Remainder
from conjugant.regression.statistics.forgetting import noise_evidence
from conjugant.support.arrays import Floats

# Under any other prior the posterior is a mixture, which has no group axis and which no rotation updates.
CONJUGATE = (Reference, Gaussian, NormalGamma)


@singledispatch
def solve(prior: object, problem: Problem) -> LinearPosterior:
    """Return the posterior. Each regression prior registers its own solution."""
    raise _unsuitable(prior)


def _can_solve(kind: type) -> bool:
    return solve.dispatch(kind) is not solve.dispatch(object)


def _unsuitable(prior: object) -> PriorError:
    shown = (
        f"Write {prior.__name__}(...), with its brackets"
        if isinstance(prior, type)
        else f"{prior!r} will not do"
    )
    choices = ", ".join(name for name, kind in Prior.kinds.items() if _can_solve(kind))
    return PriorError(f"{shown}: a regression's prior is one of {choices}, from conjugant.priors.")


def require_regression_prior(prior: object) -> None:
    """Refuse anything that `solve` would, before the data are read."""
    if not _can_solve(type(prior)):
        raise _unsuitable(prior)
    if isinstance(prior, Gaussian) and prior.noise_sd is None:
        raise PriorError(
            "With normal noise, Gaussian needs its noise_sd. If that is unknown, use Semiconjugate."
        )


@solve.register
def _reference(prior: Reference, problem: Problem) -> LinearPosterior:
    if not np.count_nonzero(problem.counts.count):
        raise DataError("There are no usable rows, and the reference prior says nothing without them.")
    solution = solve_identified(problem.rows, problem.rounding)
    residual = np.where(problem.is_perfect(solution.coefficients, solution.residual), 0.0, solution.residual)
    kind, remainder = ConjugatePosterior, None
    if isinstance(problem, AbsorbedProblem):
        kind, solution = AbsorbedPosterior, with_levels(problem, solution)
        remainder = Remainder.of(solution.root[:, -1])
    weight, df = problem.counts.residual_size(solution.rank)
    return kind(problem, solution, df, residual / np.sqrt(np.where(df > 0, weight, np.nan)), None, remainder)


solve.register(Semiconjugate | LearnedScale, solve_mixture)


@solve.register
def _known_noise(prior: Gaussian, problem: Problem) -> LinearPosterior:
    assert prior.noise_sd is not None
    solution, log_evidence, remainder = _with_normal_prior(prior, problem, prior.noise_sd)
    misfit = (solution.residual / prior.noise_sd) ** 2
    log_evidence = log_evidence - problem.count * np.log(prior.noise_sd) - misfit / 2
    df, scale = np.full(problem.count.shape, np.inf), np.full(problem.count.shape, prior.noise_sd)
    return ConjugatePosterior(problem, solution, df, scale, log_evidence, remainder)


@solve.register
def _unknown_noise(prior: NormalGamma, problem: Problem) -> LinearPosterior:
    solution, log_evidence, remainder = _with_normal_prior(prior, problem, 1.0)
    half_count, half_square = problem.count / 2, solution.residual**2 / 2
    shape, rate = prior.shape + half_count, prior.rate + half_square
    # log Γ(a) - log Γ(a₀) and a₀ log b₀ - a log b, in forms that keep their digits under a sharp prior.
    some = np.where(half_count > 0, half_count, 1.0)
    gammas = np.where(half_count > 0, special.gammaln(some) - special.betaln(prior.shape, some), 0.0)
    rates = -prior.shape * np.log1p(half_square / prior.rate) - half_count * np.log(rate)
    if problem.counts.is_discounted:
        squares, df = _after_forgetting(problem, solution)
        shape, rate = prior.shape + df / 2, prior.rate + squares / 2
    return ConjugatePosterior(
        problem, solution, 2 * shape, np.sqrt(rate / shape), log_evidence + gammas + rates, remainder
    )


def _after_forgetting(problem: Problem, solution: Solution) -> tuple[Floats, Floats]:
    """Return `noise_evidence` for a solution under a normal prior."""
    features, counts = problem.rows[..., :-1], problem.counts
    rss = squared_norms(problem.rows[..., -1] - (features @ solution.coefficients[..., None])[..., 0])
    in_use = squared_norms(features @ solution.root).sum(axis=-1)
    penalty = np.maximum(solution.residual**2 - rss, 0)
    remembered = counts.count / np.maximum(counts.seen, 1e-300)
    return noise_evidence(rss, penalty, in_use, counts.residual_size(in_use), remembered)


def prior_rows(prior: Gaussian | NormalGamma | Semiconjugate, names: Sequence[str], unit: float) -> Floats:
    """Return triangular rows (p, p + 1) of [features, response] that say what a normal prior does.

    They count as observations whose noise has the sd `unit`.
    """
    mean = vector_for("mean", prior.mean, names)
    whitener = unit * whitening("cov", covariance_for("cov", prior.cov, names))
    whitener = np.diag(whitener) if whitener.ndim == 1 else whitener
    return np.column_stack([whitener, whitener @ mean])


class _Penalised(NamedTuple):
    """A `solution` under a normal prior, and the part of the `log_evidence` that is free of the noise."""

    solution: Solution
    log_evidence: Floats
    remainder: Remainder | None = None


def _with_normal_prior(prior: Gaussian | NormalGamma, problem: Problem, unit: float) -> _Penalised:
    """Solve with the prior as extra rows, each as precise as noise of sd `unit`."""
    names = problem.layout.names
    if problem.rows.ndim == 2 and is_wide(len(problem.rows), len(names)) and problem.count:
        variances = covariance_for("cov", prior.cov, names)
        if variances.ndim == 1:
            return _with_wide_prior(vector_for("mean", prior.mean, names), np.sqrt(variances) / unit, problem)
    rows = prior_rows(prior, names, unit)
    factor = stack_factors(problem.centering.shift(rows), problem.rows)
    shrinkage = log_determinant(rows[:, :-1]) - log_determinant(factor[..., : len(rows), : len(rows)])
    return _Penalised(solve_full_rank(factor), shrinkage + problem.log_normaliser)


def _with_wide_prior(mean: Floats, sds: Floats, problem: Problem) -> _Penalised:
    """Solve for independent coefficients at a cost of rows² x columns, by the SVD of the whitened rows."""
    centering = problem.centering
    rows = problem.rows + (problem.rows[:, :-1] @ centering.constant)[:, None] * centering.origin
    seen, singular, left = np.linalg.svd((rows[:, :-1] * sds).T, full_matrices=False)
    retained = 1 / np.sqrt(1 + singular**2)
    misfit, root = retained * (left @ (rows[:, -1] - rows[:, :-1] @ mean)), sds[:, None] * seen * retained
    columns = np.column_stack([mean + root @ (singular * misfit), root, np.zeros(len(mean))])
    coefficients, root = np.split(centering.shift_coefficients(columns), [1], axis=1)
    solution = Solution(
        coefficients[:, 0], root, root[:, :0], np.sqrt(squared_norms(misfit)), np.array(len(mean))
    )
    return _Penalised(solution, np.log(retained).sum() + problem.log_normaliser, Remainder.of(sds, seen))
