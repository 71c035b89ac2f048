"""Fold many rows into a quadratic, a pass at a time, and keep the few that a quadratic cannot stand for.

For these links the third derivative is at most the second. So rows whose η has a posterior sd below δ add a
skewness of at most δ between them, and are folded. Of the others, a weighted sample is held: each row is
chosen in proportion to its leverage times the variance of its η, so the rows of a rare level all are.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from conjugant.linalg import diagonal, squared_norms
from conjugant.regression.likelihoods.density import Density, Point, Quadratic
from conjugant.regression.likelihoods.families import Likelihood, Outcomes
from conjugant.regression.likelihoods.mode import Mode, NoModeError, find_mode
from conjugant.regression.likelihoods.model import GeneralizedModel, ResponseRows
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import fold_threads, in_threads, spans

Result = TypeVar("Result")

# δ, at which the ends of an interval are within 0.05 sd.
_FOLDED_SD = 0.1
# Up to this sd, a row's quadratic is kept, and the sample corrects it. Past it the sample replaces it.
_CORRECTED_SD = 0.4
# The sample then moves the posterior's mean by about 1 / √(4 x this) sds.
_SAMPLE_DENSITY = 2000.0
# The held rows' bound on skewness, below which the posterior counts as normal.
_NEGLIGIBLE_SKEW = 0.02
# How far, in nats, the likelihood may be from its quadratic in the extras.
_EXTRAS_TOLERANCE = 0.1
_FIRST_ROWS = 16_000
# Below this mean count, an even sample has too few events.
_COMMON_MEAN = 0.2
_MOST_PASSES = 25
# Threads that work on fewer rows than this spend their time in waiting for each other.
_BLOCK_ROWS = 2**14
_BLOCK_CELLS = 2**21


class RowReader(Protocol):
    """Rows that can be read again and again, a batch at a time."""

    def __call__(self, work: Callable[[ResponseRows], Result], merge: Callable[..., Any], /) -> Result:
        """Return what `work` makes of the batches, merged in order."""


class Folded(NamedTuple):
    """The `mode` of a posterior whose rows are folded, and whether that posterior `is_normal`."""

    mode: Mode
    is_normal: bool


class _Place(NamedTuple):
    """Where a pass expands the likelihood: at `border` (q,), whose covariance has the upper triangular
    `root` (q, q). The first of the `extras` (m, e) is the centre, and the others surround it."""

    model: GeneralizedModel
    border: Floats
    root: Floats
    extras: Floats


class _Sums(NamedTuple):
    """What a pass gathers, in the coordinates that its `root` whitens.

    The folded rows have a `gradient` (q,) and `curvature` (q, q), and at each of the extras a log likelihood
    in `values` (m,) and a gradient in `slopes` (m, q). `skews` (2,) bound the skewness that the folded rows
    add, and that of the others, of which some are `held`.
    """

    gradient: Floats
    curvature: Floats
    values: Floats
    slopes: Floats
    skews: Floats
    held: list[ResponseRows]


def _add(first: _Sums, second: _Sums) -> _Sums:
    return _Sums(*(one + other for one, other in zip(first, second, strict=True)))  # type: ignore[operator]


def total(read: RowReader, work: Callable[[ResponseRows], Floats]) -> Floats:
    """Return the sum of what `work` makes of each block of the rows, on all cores."""

    def over_blocks(rows: ResponseRows) -> Floats:
        blocks = spans(0, len(rows.features), _BLOCK_ROWS)
        return reduce(np.add, in_threads(lambda span: work(rows.take(span)), blocks))

    return read(over_blocks, np.add)


def first_target(model: GeneralizedModel, read: RowReader, count: int) -> Density:
    """Return the posterior given a weighted sample of the `count` rows, from which the passes start."""
    share = max(_FIRST_ROWS, 50 * model.width) / count
    batches = read(partial(_first_sample, share, model.likelihood.is_count), list.__add__)
    if share >= 1:
        return model.target(batches)
    # A faint prior holds the coefficients of levels that the sample lacks. The basis makes XᵀX the identity.
    extras = len(model.likelihood.parameter_names)
    values = np.concatenate([batch.outcomes.values for batch in batches])
    faint = 1e-6 if model.likelihood.is_count else 1e-6 / (values.var() or 1.0)
    zeros = np.zeros(model.width + extras)
    return model.target(batches, Quadratic(zeros, zeros, np.diag([faint] * model.width + [0.0] * extras)))


def _first_sample(share: float, favours_rare: bool, rows: ResponseRows) -> list[ResponseRows]:
    """Return about that `share` of the rows, with weights. Rare events are likelier to be among them."""
    values = rows.outcomes.values
    if share >= 1:
        return [rows]
    # Of yes or no, it may be the no that is rare.
    values = 1 - values if values.max() == 1 and values.mean() > 0.5 else values
    chosen = np.arange(0, len(values), 1 / share).astype(np.intp).clip(max=len(values) - 1)
    if not favours_rare or values[chosen].mean() > _COMMON_MEAN or not values.any():
        return [rows.take(chosen).repeated(np.full(len(chosen), 1 / share))]
    chances = np.minimum(share / 2 + values * (share / 2 / values.mean()), 1.0)
    chosen = _systematic(chances, 0.5)
    return [rows.take(chosen).repeated(1 / chances[chosen])]


def _systematic(chances: Floats, start: float) -> Integers:
    """Return rows that are each chosen with their chance, if `start` is uniform between 0 and 1."""
    totals = np.cumsum(chances)
    return np.searchsorted(totals, np.arange(start, totals[-1], 1.0), side="right")


def fold(model: GeneralizedModel, read: RowReader, mode: Mode) -> Folded | None:
    """Pass over the rows until the mode stays where they were folded.

    Return None if it never does, or if the likelihood is too far from a quadratic in its extras.
    """
    extras, point = mode.working.target.places[-1], mode.working.point
    root = mode.working.whitening(point.theta).root[0]
    point = point._replace(border=point.border + _first_step(model, read, mode, root))
    for _ in range(_MOST_PASSES):
        extras_sds = np.sqrt((mode.theta_root[extras] ** 2).sum(axis=1))
        place = _Place(
            model, point.border[0], root, point.theta[:, extras] + _stencil(len(extras_sds)) * extras_sds
        )
        sums = read(partial(_fold_batch, place), _add)
        quadratic, misfit = _quadratic(place, sums)
        try:
            mode = find_mode(model.target(sums.held, quadratic), point)
        except NoModeError:
            return None

        moved = Point(*(new - old for new, old in zip(mode.working.point, point, strict=True)))
        new_root = mode.working.whitening(mode.working.point.theta).root[0]
        distance = (np.linalg.solve(new_root, moved.border[0]) ** 2).sum()
        # The gradient's error grows as the square of the distance, and as the rows' typical sd.
        typical_sd = min(sums.skews.sum() / model.width, _FOLDED_SD)
        is_still = distance * typical_sd < 0.1 and (np.abs(moved.theta[0, extras]) < extras_sds).all()
        if is_still and np.abs(np.log(diagonal(new_root) / diagonal(root))).max() < 0.25:
            is_normal = not point.theta.size and sums.skews[1] < _NEGLIGIBLE_SKEW
            return Folded(mode, is_normal) if misfit < _EXTRAS_TOLERANCE else None
        point, root = mode.working.point, new_root
    return None


def _first_step(model: GeneralizedModel, read: RowReader, mode: Mode, root: Floats) -> Any:
    """Return a Newton step (q,) by all the rows' gradient and the sample's curvature, to save a full pass.

    It is 0 if it is longer than the sample's error explains, as where the sample lacks a level.
    """
    target, point = mode.working.target, mode.working.point
    if model.groupings or model.smooths or target.quadratic is None:
        return 0.0
    parameters, coefficients = target.given(point.theta).parameters, model.basis @ point.border.T
    gradient = total(read, partial(_score_products, model.likelihood, coefficients, parameters)) @ model.basis
    if model.prior is not None:
        gradient += model.prior.slope(point.border[0])
    step = gradient @ root
    return root @ step if step @ step < 10 * model.width * target.observed.repeats.mean() else 0.0


def _score_products(
    likelihood: Likelihood, coefficients: Floats, parameters: Any, rows: ResponseRows
) -> Floats:
    """Return the products (p,) of the features with the scores at these `coefficients` (p, 1)."""
    features, products = rows.features, np.zeros(len(coefficients) + 1)
    scores = likelihood.score(rows.outcomes, features.products(coefficients) + features.offset, parameters)[0]
    if features.factors is not None:
        products += scores @ features.factors.sparse(len(products))
    products[features.positions] += np.concatenate([scores @ part for part in features.parts])
    products[0] += scores.sum() if features.intercept else 0.0
    return products[:-1]


def _stencil(size: int) -> Floats:
    """Return points (m, `size`) about zero, in sds, that are more than a quadratic can pass through."""
    along = [step * axis for axis in np.eye(size) for step in (-1.5, -0.75, 0.75, 1.5)]
    return np.array([np.zeros(size), *along, *([[1.0, 1.0], [-1.0, -1.0]] if size == 2 else [])])


def _fold_batch(place: _Place, rows: ResponseRows) -> _Sums:
    size = min(_BLOCK_ROWS, max(_BLOCK_CELLS // len(place.border), 1024))
    mixing = np.column_stack([place.root, place.border])
    width = place.model.basis.shape[1]
    of_features, of_levels = place.model.basis @ mixing[:width], mixing[width:]

    def fold_block(span: slice) -> _Sums:
        block = rows.take(span)
        product = block.features.products(of_features)
        if place.model.groupings:
            product += (place.model.level_columns(place.model.memberships(block)) @ of_levels).T
        return _fold_rows(place, block, product[:-1], product[-1:] + block.features.offset)

    return fold_threads(fold_block, spans(0, len(rows.features), size), lambda parts: reduce(_add, parts))


def _fold_rows(place: _Place, rows: ResponseRows, whitened: Floats, eta: Floats) -> _Sums:
    """Return the sums of rows with these `whitened` columns (q, n) and this predictor (1, n).

    The columns are written over.
    """
    likelihood, flat, outcomes = place.model.likelihood, place.model.flat, rows.outcomes
    parameters = likelihood.parameters(place.extras[:1])
    unit = likelihood.unit(parameters)
    flat_variances = squared_norms(whitened[:flat].T)
    variances = flat_variances + squared_norms(whitened[flat:].T)
    sds, information = np.sqrt(variances) / unit, likelihood.information(outcomes, eta, parameters)[0]
    is_folded = sds <= _FOLDED_SD

    # Two scores give their expectation and the curvature. A held row has its pseudo-observations added later.
    padded = likelihood.with_prior(outcomes, information * flat_variances * is_folded, parameters)
    folded_sds = sds * is_folded
    steps = unit * np.maximum(folded_sds, 1e-5)
    below = likelihood.score(padded, eta - steps, parameters)[0]
    above = likelihood.score(padded, eta + steps, parameters)[0]
    scores, weights = (below + above) / 2, (below - above) / (2 * steps)

    loose = np.flatnonzero(~is_folded)
    shares, held = np.ones(len(sds)), [rows.take(loose[:0])]
    skews = np.array([(information * variances) @ folded_sds, 0.0])
    if len(loose):
        reached = _reached_information(
            likelihood, outcomes.take(loose), eta[:, loose], parameters, sds[loose], information[loose]
        )
        leverages = reached * variances[loose]
        reaches = np.where(sds[loose] > _CORRECTED_SD, sds[loose].clip(0.8, 2.0), sds[loose])
        chances = np.fmin(_SAMPLE_DENSITY * leverages * reaches**2, 1.0)
        picks = _systematic(chances, _start_for(rows))
        held, skews[1] = [rows.take(loose[picks]).repeated(1 / chances[picks])], leverages @ sds[loose]
        shares[loose[picks]] -= 1 / chances[picks]
        scores, weights = (np.where(shares != 0, values * shares, 0.0) for values in (scores, weights))
        weights[sds > _CORRECTED_SD] = 0
    values, slopes = _at_extras(place, outcomes, eta, shares, whitened)
    gradient = whitened @ scores
    # A matrix times its own transpose takes half the time of any other product.
    whitened *= np.sqrt(np.abs(weights))
    negative = whitened[:, weights < 0]
    return _Sums(gradient, whitened @ whitened.T - 2 * negative @ negative.T, values, slopes, skews, held)


def _start_for(rows: ResponseRows) -> float:
    """Return a number between 0 and 1 that is as good as random, and the same in every pass."""
    numbers = [*rows.outcomes.values[:64], *(part[:8].sum() for part in rows.features.parts[:8])]
    return float(np.random.default_rng(np.array(numbers, float).view(np.uint64)).random())


def _reached_information(
    likelihood: Likelihood, rows: Outcomes, eta: Floats, parameters: Any, sds: Floats, information: Floats
) -> Floats:
    """Return the most `information` that each row has within 3 sds of its η.

    Under separation, a row that says nothing at the mode may be what bounds the posterior.
    """
    wide = np.flatnonzero(sds > _CORRECTED_SD)
    nearby = eta[:, wide] + np.arange(-3.0, 4.0)[:, None] * sds[wide]
    information[wide] = likelihood.information(rows.take(wide), nearby, parameters).max(axis=0)
    return information


def _at_extras(
    place: _Place, rows: Outcomes, eta: Floats, shares: Floats, whitened: Floats
) -> tuple[Floats, Floats]:
    """Return the log likelihood (m,) of these `shares` of rows at each of the extras, and its gradient."""
    likelihood = place.model.likelihood
    if not likelihood.parameter_names:
        return np.zeros(1), np.zeros((1, len(whitened)))
    parameters = likelihood.parameters(place.extras)
    rows = Outcomes(rows.values, frequencies=rows.frequencies * shares)
    eta = np.broadcast_to(np.where(shares != 0, eta, 0.0), (len(place.extras), len(shares)))
    values = likelihood.log_kernel(rows, eta, parameters).sum(axis=1)
    values += likelihood.total_constant(rows, parameters)
    return values, likelihood.score(rows, eta, parameters) @ whitened.T


def _quadratic(place: _Place, sums: _Sums) -> tuple[Quadratic, float]:
    """Return the folded rows' log likelihood, and the most by which it misses their values at the extras."""
    regular = place.model.likelihood.regular(place.extras)
    count, size = place.extras.shape
    width = len(place.border)
    scales = np.ptp(regular, axis=0)
    steps = (regular - regular[0]) / scales
    powers = np.hstack([steps, -(steps[:, :, None] * steps[:, None]).reshape(count, -1) / 2])
    fitted = np.linalg.lstsq(powers, sums.values - sums.values[0])[0]
    misfit = np.abs(powers @ fitted - sums.values + sums.values[0]).max()
    mixed = -np.linalg.lstsq(steps, sums.slopes - sums.slopes[0])[0]
    # Where the extras lie against a bound the likelihood may be convex in them, and must not rise again.
    explained = mixed @ mixed.T
    values, vectors = np.linalg.eigh(fitted[size:].reshape(size, size) - explained)
    precision = np.block(
        [[sums.curvature, mixed.T], [mixed, explained + vectors * values.clip(0) @ vectors.T]]
    )
    whitening = np.zeros_like(precision)
    whitening[:width, :width], whitening[width:, width:] = np.linalg.inv(place.root), np.diag(1 / scales)
    centre, gradient = np.append(place.border, regular[0]), np.append(sums.gradient, fitted[:size])
    return Quadratic(centre, gradient @ whitening, whitening.T @ precision @ whitening), float(misfit)
