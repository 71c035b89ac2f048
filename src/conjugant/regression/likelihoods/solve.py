"""From a model and its rows to its posterior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.mcmc import Sampling
from conjugant.regression.likelihoods.density import Density
from conjugant.regression.likelihoods.dispersion import Dispersion, dispersion_sums
from conjugant.regression.likelihoods.folding import RowReader, first_target, fold, total
from conjugant.regression.likelihoods.mode import Mode, find_mode
from conjugant.regression.likelihoods.model import GeneralizedModel, ResponseRows
from conjugant.regression.likelihoods.sampler import GeneralizedSample, sample
from conjugant.regression.likelihoods.solved import Solved
from conjugant.regression.likelihoods.student import heaviest_mode
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import one_blas_thread

# Folding pays from this many rows, and this many for each coefficient.
_FOLDED_ROWS, _FOLDED_ROWS_EACH = 2000, 40
# A folded model has no leaves, so each θ costs the cube of all its coefficients.
_FOLDED_EFFECTS = 150
_DISPERSION_DRAWS, _DISPERSION_CELLS = 15, 10**6
# The residuals' mean is worth a word past so many standard errors, and this share of the noise's scale.
_SKEW_SCORE, _SKEW_SHARE = 2.5, 0.1


def solve(
    model: GeneralizedModel, read: RowReader, count: int, sampling: Sampling, names: Sequence[str]
) -> Solved:
    """Return the posterior given `count` rows, which `read` goes over as often as is needed.

    `names` are the coefficients', for a warning about the chains.
    """
    # Proposals far in the tails overflow, and are then rejected.
    with np.errstate(all="ignore"), one_blas_thread():
        folded, leaf = None, None
        is_narrow = not model.groupings or model.width <= _FOLDED_EFFECTS
        if is_narrow and count >= max(_FOLDED_ROWS, _FOLDED_ROWS_EACH * model.width):
            mode, jumps = _mode_of(first_target(model, read, count))
            folded = None if len(jumps) else fold(model, read, mode)
        if folded is None:
            leaf = model.largest_grouping()
            mode, jumps = _mode_of(model.target(read(_listed, list.__add__), leaf=leaf))
        else:
            mode = folded.mode
        working = mode.working
        if folded and folded.is_normal:
            whitening = working.whitening(working.point.theta)
            return Solved(whitening.centre @ model.basis.T, root=model.basis @ whitening.root[0])
        watched = np.pad(model.basis, [(0, 0), (0, working.point.border.size - model.basis.shape[1])])
        return _unpacked(model, working.target, leaf, sample(mode, jumps, watched, sampling), names)


def _listed(rows: ResponseRows) -> list[ResponseRows]:
    return [rows]


def _mode_of(target: Density) -> tuple[Mode, Floats]:
    if "shape" in target.likelihood.parameter_names:
        positive = round(float(target.observed.repeats[target.observed.values > 0].sum()))
        if positive <= target.flat:
            raise DataError(
                f"The negative binomial cannot learn its shape, with {counted(positive, 'count')} not zero "
                f"for {counted(target.flat, 'coefficient')}. Use family='poisson', or fewer terms."
            )
    return (find_mode(target), np.zeros((0, 0))) if target.likelihood.is_count else heaviest_mode(target)


def _unpacked(
    model: GeneralizedModel, target: Density, leaf: int | None, drawn: GeneralizedSample, names: Sequence[str]
) -> Solved:
    points, smooths, likelihood = drawn.points, len(model.smooths), model.likelihood
    thetas, roots, effects = [points.theta[:, place] for place in target.places], [], []
    penalised = list(zip(target.penalties, target.columns, thetas, strict=False))
    for penalty, columns, theta in penalised[smooths:]:
        roots.append(penalty.root(theta))
        effects.append(points.border[:: drawn.stride, columns].reshape(-1, penalty.levels, penalty.width).mT)
    if leaf is not None:
        roots.insert(leaf, target.leaf_penalty.root(thetas[-2]))
        effects.insert(leaf, points.leaves.take(target.leaf_places, axis=2))
    parameters = (values[:, 0] for values in likelihood.parameters(thetas[-1]))
    all_names = [*names, *["a spread"] * target.places[-1].start, *likelihood.parameter_names]
    return Solved(
        points.border[:, : model.basis.shape[1]] @ model.basis.T,
        np.exp(points.theta[:, :smooths]),
        dict(zip(likelihood.parameter_names, parameters, strict=True)),
        roots,
        effects,
        drawn.stride,
        drawn.run.convergence(all_names, drawn.method),
    )


def with_dispersion(solved: Solved, model: GeneralizedModel, read: RowReader, count: int) -> Solved:
    """Return `solved` with the `Dispersion` of its `count` rows, under a likelihood with no parameters."""
    usable = len(solved.coefficients[:: solved.stride])
    wanted = min(_DISPERSION_DRAWS, usable, _DISPERSION_CELLS // count + 1)
    chosen = np.linspace(0, usable - 1, wanted).astype(int)
    with one_blas_thread():
        sums = total(read, partial(_dispersion_sums, model, solved, chosen))
    return replace(solved, dispersion=Dispersion.of(sums, model.fixed))


def with_skew(solved: Solved, model: GeneralizedModel, read: RowReader) -> Solved:
    """Return `solved` with the residuals' mean, if that shows that the fit's centre is not the mean."""
    means = replace(
        solved,
        coefficients=solved.coefficients.mean(axis=0, keepdims=True),
        effects=[effects.mean(axis=0, keepdims=True) for effects in solved.effects],
    )
    count, residuals, squares = total(read, partial(_residual_sums, model, means))
    is_plain = residuals**2 > _SKEW_SCORE**2 * squares
    is_large = abs(residuals / count) > _SKEW_SHARE * np.median(solved.parameters["noise_sd"])
    return replace(solved, skew=float(residuals / count)) if is_plain and is_large else solved


def _residual_sums(model: GeneralizedModel, solved: Solved, rows: ResponseRows) -> Floats:
    residuals = rows.outcomes.values - _predictors(model, solved, np.zeros(1, np.intp), rows)[0]
    return np.array([residuals**power @ rows.outcomes.repeats for power in range(3)])


def _dispersion_sums(model: GeneralizedModel, solved: Solved, chosen: Integers, rows: ResponseRows) -> Floats:
    return dispersion_sums(model.likelihood, rows.outcomes, _predictors(model, solved, chosen, rows))


def _predictors(model: GeneralizedModel, solved: Solved, chosen: Integers, rows: ResponseRows) -> Floats:
    """Return η (D, n) in the `chosen` ones among the draws that have effects."""
    eta = rows.features.products(solved.coefficients[chosen * solved.stride].T)
    eta += rows.features.offset
    for effects, (codes, columns) in zip(solved.effects, model.memberships(rows), strict=True):
        eta += np.einsum("dkn,nk->dn", effects[chosen].take(codes, axis=2), columns)
    return eta
