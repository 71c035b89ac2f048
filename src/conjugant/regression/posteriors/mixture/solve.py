"""From a prior to its mixture: which coefficients are flat, how the rest are scaled, and λ."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from conjugant.errors import DataError, PriorError
from conjugant.linalg import invert_upper, squared_norms
from conjugant.priors import Gaussian, Semiconjugate
from conjugant.priors.by_name import covariance_for, vector_for, whitening
from conjugant.priors.learned import GFamily, LearnedScale
from conjugant.regression.posteriors.mixture.posterior import Hyperprior, MixturePosterior
from conjugant.regression.posteriors.mixture.spectrum import Span, Spectrum, axes_at
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.terms.level_features import level_features
from conjugant.support.arrays import Floats

# How far past any sensible λ the scan for peaks goes. Leaving out a gross outlier can move one far.
_MARGIN = 60.0
# After forgetting, the number of coefficients in use is found to this share of the degrees of freedom.
_COUNT_AGREEMENT, _MOST_ROUNDS = 0.05, 8


def solve_mixture(prior: Semiconjugate | LearnedScale, problem: Problem) -> MixturePosterior:
    """Return the posterior, in which only the intercept is flat unless the prior says otherwise."""
    if problem.count.ndim:
        raise PriorError(f"{prior} is solved for one group at a time.")
    if not problem.counts.is_discounted:
        return _solve(prior, problem)

    # How many coefficients are in use depends on the posterior, so the two are found in turn.
    in_use = float(problem.layout.width)
    for _ in range(_MOST_ROUNDS):
        posterior = _solve(prior, problem, in_use=in_use)
        spectrum, lattice, before = posterior.spectrum, posterior.lattice, in_use
        learned = lattice.weights @ (1 - spectrum.retained(lattice.nodes))
        in_use = spectrum.flat.root.shape[1] + learned.sum()
        if abs(in_use - before) < _COUNT_AGREEMENT * spectrum.df:
            break
    return posterior


def _after_forgetting(spectrum: Spectrum, problem: Problem, in_use: float | None) -> Spectrum:
    """Return the spectrum with discounted rows counted for what they say about the noise.

    The algebra charges a whole row for each of the coefficients `in_use`, though a discounted row weighs
    less. The residuals stand for as many whole rows as they have degrees of freedom.
    """
    if in_use is None:
        return spectrum
    flat = spectrum.flat.root.shape[1]
    rank = flat + len(spectrum.singular)
    in_use = min(in_use, rank)
    (weight, left), (df, _) = problem.counts.residual_size(np.array([rank, in_use]))
    if not left:
        return spectrum
    square = spectrum.residual_square * (df / weight if weight else 1.0)
    return replace(spectrum, residual_square=square, df=float(df + left - weight + in_use - flat))


def _solve(
    prior: Semiconjugate | LearnedScale,
    problem: Problem,
    flat: Floats | None = None,
    in_use: float | None = None,
) -> MixturePosterior:
    """Return the posterior. `flat` (p, q) are directions to leave flat, if not just the intercept."""
    if isinstance(prior, Semiconjugate):
        return _semiconjugate(prior, problem, in_use)
    if flat is None:
        flat = problem.centering.constant[:, None][:, : int(problem.centering.constant.any())]
    spectrum, sds, slopes = (_like_the_data if isinstance(prior, GFamily) else _shrunk)(problem, flat)
    spectrum = _after_forgetting(spectrum, problem, in_use)
    _require_proper(prior, spectrum, problem)

    largest, smallest = spectrum.singular.max(initial=1), spectrum.singular.min(initial=1)
    clarity = np.log1p(squared_norms(spectrum.response) / (spectrum.residual_square or np.inf))
    scan = (-2 * np.log(largest) - _MARGIN, np.log(problem.count) - 2 * np.log(smallest) + clarity + _MARGIN)
    rows = float(problem.count)
    # With no slopes, λ scales nothing.
    if fixed := prior.fixed(rows) if slopes else rows:
        hyperprior = Hyperprior(np.zeros_like, scan, fixed=np.log(fixed))
    else:
        hyperprior = Hyperprior(partial(prior.log_density, rows=rows, slopes=slopes), scan)
    return MixturePosterior(spectrum, hyperprior, problem, spectrum.df, (np.zeros(len(sds)), sds))


def _log_gamma(shape: float, rate: float, nodes: Floats) -> Floats:
    """Return the log density of a Gamma variable's logarithm. With both parameters zero it is flat."""
    if not rate:
        return np.zeros_like(nodes)
    # From the mode, and with Stirling's series, so that a sharp prior keeps its digits.
    past = nodes - np.log(shape / rate)
    if shape < 1e4:
        constant = shape * np.log(shape) - shape - special.gammaln(shape)
    else:
        constant = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
    return np.asarray(constant - shape * (np.expm1(past) - past))


def log_marginal(prior: Semiconjugate | LearnedScale, problem: Problem, flat: Floats) -> float:
    """Return the log evidence when the directions `flat` (p, q) have a flat prior.

    It lacks a constant, which cancels between models of these rows whose flat parts are equal.
    """
    return _solve(prior, problem, flat).lattice.log_integral


def _shrunk(problem: Problem, flat: Floats) -> tuple[Spectrum, Floats, int]:
    """Return the spectrum, the prior sds (p,) and the number of slopes under a shrinking prior.

    The slopes share one sd once their columns are standardised. Constant columns stay flat. Every level of a
    factor has a column, so that none is the reference.
    """
    features, width, layout = problem.rows[:, :-1], problem.layout.width, problem.layout
    # A model with no constant has no centre either.
    columns, first = (
        (problem.moments.factor[:, :-1], int(problem.intercept))
        if problem.centering.constant.any()
        else (features, 0)
    )
    is_flat = flat[:, np.count_nonzero(flat, axis=0) == 1].any(axis=1)
    if recoded := layout.design.levels_alike and any(block.reduced for block in layout.design.blocks):
        directions, shares, starts = level_features(layout)
        squares = squared_norms((columns @ directions[first:]).T)
        rounding = np.sqrt(squared_norms(directions.T * problem.rounding))
        in_basis = np.bincount(layout.scale_groups)[layout.scale_groups[starts]] > 1
        blocks = np.where(in_basis, layout.scale_groups[starts], width + np.arange(len(starts)))
        is_flat = ~directions[~is_flat].any(axis=0)
    else:
        squares = np.append(np.zeros(first), squared_norms(columns.T))
        rounding, blocks, shares = problem.rounding, layout.scale_groups, np.ones(width)
    norms = np.sqrt(np.bincount(blocks, squares)[blocks] / np.bincount(blocks)[blocks])
    constant = np.flatnonzero((norms <= rounding) & ~is_flat)
    where = np.flatnonzero((norms > rounding) & ~is_flat)
    scales, slopes = np.sqrt(problem.count * shares[where]) / norms[where], round(shares[where].sum())
    flat = np.hstack([flat, directions[:, constant] if recoded else axes_at(width, constant)])
    span, sds = Span.of(features, flat, problem.rounding), np.full(width, np.inf)
    if not recoded:
        sds[where] = scales
        return Spectrum.of(problem, span, np.zeros(width), scales, where), sds, slopes
    root = directions[:, where] * scales
    sds = np.where(flat.any(axis=1), np.inf, np.sqrt(squared_norms(root)))
    return Spectrum.of(problem, span, np.zeros(width), root), sds, slopes


def _like_the_data(problem: Problem, flat: Floats) -> tuple[Spectrum, Floats, int]:
    """Return the spectrum, the prior sds (p,) and the number of slopes under a g-prior.

    The slopes' prior covariance is the one that the rows give them, once the flat part is fitted.
    """
    from scipy.linalg import qr

    features, width = problem.rows[:, :-1], problem.layout.width
    span = Span.of(features, flat, problem.rounding)
    # Each flat direction stands in for one of the coefficients that it involves.
    others = np.sort(qr(flat.T, mode="r", pivoting=True)[1][flat.shape[1] :])
    slopes = axes_at(width, others)
    rest = Span.of(features, slopes - span.root @ (span.basis.T @ features[:, others]), problem.rounding)
    sds = np.where(flat.any(axis=1), np.inf, np.sqrt(squared_norms(rest.root)))
    return Spectrum.of(problem, span, np.zeros(width), rest.root, null=rest.null), sds, rest.root.shape[1]


def _semiconjugate(prior: Semiconjugate, problem: Problem, in_use: float | None) -> MixturePosterior:
    names, centering = list(problem.layout.names), problem.centering
    stated = stated_coefficients(prior, names)
    named = [names[index] for index in stated]
    whitener = whitening("cov", covariance_for("cov", prior.cov, named))
    axes, mean, sds = axes_at(len(names), stated), np.zeros(len(names)), np.full(len(names), np.inf)
    root = axes / whitener if whitener.ndim == 1 else axes @ invert_upper(whitener)
    mean[stated], sds[stated] = vector_for("mean", prior.mean, named), np.sqrt(squared_norms(root[stated]))

    flat, centre = axes_at(len(names), np.flatnonzero(np.isinf(sds))), mean
    if centering.constant[stated].any():
        # Only a flat intercept can absorb the centering's shift.
        moved = centering.shift_coefficients(np.column_stack([mean, root, flat]))
        centre, root, flat = moved[:, 0], moved[:, 1 : 1 + len(stated)], moved[:, 1 + len(stated) :]
    spectrum = Spectrum.of(problem, Span.of(problem.rows[:, :-1], flat, problem.rounding), centre, root)
    spectrum = _after_forgetting(spectrum, problem, in_use)
    if not prior.rate and (spectrum.df < 1 or not spectrum.residual_square):
        raise DataError(
            "The rows are fitted exactly, so with the noise at its reference prior the posterior is "
            "improper. Give the noise a prior too, with Semiconjugate(mean, cov, shape, rate)."
        )

    df, least = 2 * prior.shape + spectrum.df, 2 * prior.rate + spectrum.residual_square
    most = least + float(squared_norms(spectrum.response))
    scan = (np.log(df / most) - _MARGIN, np.log(df / least) + _MARGIN)
    hyperprior = Hyperprior(partial(_log_gamma, prior.shape, prior.rate), scan, is_noise=True)
    posterior = MixturePosterior(spectrum, hyperprior, problem, df, (mean, sds))
    if prior.rate and len(stated) == len(names):
        posterior.log_evidence = problem.log_normaliser + posterior.lattice.log_integral
    return posterior


def stated_coefficients(prior: Gaussian | Semiconjugate, names: Sequence[str]) -> list[int]:
    """Return the positions of the coefficients that the prior does not leave flat."""
    is_partial = isinstance(prior, Semiconjugate) and prior.flat_elsewhere
    return [index for index, name in enumerate(names) if not is_partial or name in prior.mean]


def _require_proper(prior: LearnedScale, spectrum: Spectrum, problem: Problem) -> None:
    if spectrum.df < 2:
        needed = float(problem.count) - spectrum.df + 2
        raise DataError(
            f"{prior} needs at least {needed:g} usable rows here, and there are {problem.count:g}."
        )
    total = np.sqrt(spectrum.residual_square + squared_norms(spectrum.response))
    if problem.is_perfect(spectrum.base, total):
        raise DataError(
            f"The response is constant, or exactly fitted by flat terms, so {prior} has no posterior."
        )
    if (
        not prior.fixed(float(problem.count))
        and not spectrum.residual_square
        and len(spectrum.singular) < spectrum.df
    ):
        raise DataError(
            f"The fit is exact with rows to spare, so the posterior under {prior} is improper. Either the "
            "response has no noise, and Reference() will do, or wide data have repeated rows: remove those."
        )
