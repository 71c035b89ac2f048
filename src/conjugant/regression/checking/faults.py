"""Tests on standardised residuals, each of which names one fault in plain words.

A missed curve also looks like correlated or changing noise, and changing noise like heavy tails. So each
fault that is found is taken out of the residuals before the next is looked for.
A fault must also be large enough to matter, since a million rows find fault with anything.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special, stats

from conjugant.regression.checking.order import is_sorted, lag_one
from conjugant.support.arrays import Booleans, Floats
from conjugant.support.parallel import one_blas_thread

# Each test's chance of a false alarm. With outliers and coverage, they sum to under one in ten.
ALARM = 0.02
_SERIAL_ALARM = 0.01
FITTED = "the fitted values"
FEWEST_ROWS = 12
_OR_LOGARITHM = ", or the response's logarithm"
_LEAST_CURVE = 0.1
_LEAST_SPREAD_RATIO = 1.2
# At this correlation, the interval of a mean is a tenth too narrow.
_LEAST_CORRELATION = 0.1
_LEAST_SKEW = 0.25
_LEAST_KURTOSIS = 0.5
_SHAPIRO_ROWS = 5000
# Correlated rows are tested for a curve in at most this many stretches, which are nearly independent.
_MOST_STRETCHES = 40
# A curve that leaves less than this share of the residuals' variance is too clean for even a random walk.
_PLAIN_CURVE = 0.03


class Fault(NamedTuple):
    """`kind` is "curve", "serial", "spread", "shape", "cells", "outliers" or "coverage".

    `along` is where to look.
    """

    kind: str
    text: str
    along: str | None = None


class Residuals(NamedTuple):
    """`scores` (n,) are in units of their sd, and `inputs` (n,) are floats, or a factor's integer codes.

    `neighbours` (n - 1,) marks the rows that follow each other, and is None where their order means nothing.
    `leverage` is the rows' mean. A response that is `loggable` is one whose logarithm is worth advising.
    """

    scores: Floats
    inputs: Mapping[str, Any]
    neighbours: Booleans | None
    leverage: float
    loggable: bool


def noise_faults(residuals: Residuals) -> tuple[list[Fault], int]:
    """Return every fault in the residuals, and how many rows apart they must be to be nearly independent."""
    scores, inputs = residuals.scores, residuals.inputs
    ranks = {name: _ranks(values) for name, values in inputs.items() if values.dtype.kind == "f"}
    # Waking BLAS's threads would cost more than these narrow products do.
    with one_blas_thread():
        curves, rest, absorbed = _curves(residuals, ranks, 1)
        serial, correlation = _serial(residuals, rest, absorbed)
        doubtful = curves and rest.var() > _PLAIN_CURVE * scores.var()
        if doubtful and correlation > _LEAST_CORRELATION and _serial(residuals, scores, 0.0)[0]:
            # Correlated noise wanders, which passes for a curve unless whole stretches of rows are tested.
            stretch = max(_spacing(correlation), len(scores) // _MOST_STRETCHES)
            curves, rest, absorbed = _curves(residuals, ranks, stretch)
            serial, correlation = _serial(residuals, rest, absorbed)
        spacing = _spacing(correlation) if serial else 1
        step = min(spacing, max(len(scores) // (3 * FEWEST_ROWS), 1))
        if step > 1:
            inputs = {name: values[::step] for name, values in inputs.items()}
            ranks = {name: _ranks(inputs[name]) for name in ranks}
        spread, rest = _spread(rest[::step], inputs, ranks, residuals.loggable)
        return [*serial, *curves, *spread, *_shape(rest)], spacing


def _spacing(correlation: float) -> int:
    """Return how many rows of a series with this lag-1 correlation are worth one independent row."""
    return math.ceil((1 + correlation) / (1 - correlation)) if correlation > 0 else 1


def _ranks(values: Floats) -> Floats:
    """Values that differ only by rounding are tied."""
    return np.asarray(stats.rankdata(np.round((values - values.min()) / (np.ptp(values) or 1), 10)))


def _polynomials(ranks: Floats, degree: int) -> Floats:
    """Smooth columns (n, degree + 1) of a predictor's ranks, the first of them constant."""
    distinct = len(np.unique(ranks[:: len(ranks) // 2000 + 1]))
    return np.asarray(legendre.legvander(2 * ranks / (len(ranks) + 1) - 1, min(degree, distinct - 1)))


def _curves(
    residuals: Residuals, ranks: Mapping[str, Floats], stretch: int
) -> tuple[list[Fault], Floats, float]:
    """Return the missed curves, the scores without them, and the lag-1 correlation that went with them."""
    faults, scores, absorbed, candidates = [], residuals.scores, 0.0, dict(ranks)
    while name := _strongest_curve(scores, residuals.inputs, candidates, stretch):
        advice = "a spline of it, or more knots"
        if name == FITTED:
            advice = "a spline or an interaction" + (_OR_LOGARITHM if residuals.loggable else "")
        faults.append(
            Fault("curve", f"A curve is being missed: the residuals bend along {name}. Try {advice}.", name)
        )
        basis = _curve_basis(residuals.inputs[name], candidates.pop(name))
        scores = scores - basis @ (basis.T @ scores)
        absorbed += np.vdot(basis[1:, 2:], basis[:-1, 2:]) / len(scores)
        # The fitted values bend with any predictor that does.
        candidates.pop(FITTED, None)
    return faults, scores, absorbed


def _curve_basis(values: Floats, ranks: Floats) -> Floats:
    """Return orthonormal columns (n, k): a constant, a line, and then curves if there are values enough."""
    smooth, centred = _polynomials(ranks, min(9, len(ranks) // 6)), values - values.mean()
    if smooth.shape[1] < 3:
        return smooth[:, :0]
    # A line is already in the model; the square catches a bend in a long tail.
    basis, _ = np.linalg.qr(np.vstack([smooth[:, 0], centred, centred**2, smooth.T[2:]]).T)
    return np.asarray(basis[:, : smooth.shape[1] + (smooth.shape[1] > 9)])


def _strongest_curve(
    scores: Floats, inputs: Mapping[str, Any], ranks: Mapping[str, Floats], stretch: int
) -> str | None:
    def tests() -> Iterator[tuple[float, float, str]]:
        for name, order in ranks.items():
            if not (basis := _curve_basis(inputs[name], order)).size:
                continue
            rest = scores - basis[:, :2] @ (basis[:, :2].T @ scores)
            # A score test that takes each row's variance from its own residual, so changing noise passes.
            products = basis[:, 2:] * rest[:, None]
            if stretch > 1:
                products = np.add.reduceat(products, np.arange(0, len(rest), stretch))
            sums, covariance = np.ones(len(products)) @ products, products.T @ products
            for width in sorted({1, min(3, len(sums)), len(sums)}):
                statistic = sums[:width] @ np.linalg.lstsq(covariance[:width, :width], sums[:width])[0]
                size = np.linalg.norm(sums[:width]) / np.linalg.norm(rest)
                yield float(special.chdtrc(width, statistic)), float(size), name

    strongest = _strongest(list(tests()), _LEAST_CURVE)
    return None if strongest is None else strongest[1]


def _serial(residuals: Residuals, scores: Floats, absorbed: float) -> tuple[list[Fault], float]:
    """Return the fault if neighbouring rows share their noise, and their correlation."""
    if residuals.neighbours is None:
        return [], 0.0
    correlation, chance = lag_one(scores, residuals.neighbours, -residuals.leverage - absorbed, -absorbed)
    if chance >= _SERIAL_ALARM or abs(correlation) < _LEAST_CORRELATION:
        return [], correlation
    text = (
        f"The residuals are not independent: each has a correlation of {correlation:.2f} with the next, "
        f"so the coefficients' intervals may be far too {'narrow' if correlation > 0 else 'wide'}. For "
        "serial noise in time, fit the response's changes or add its previous value as a predictor. For "
        "rows in clusters, add a multilevel term such as (1 | cluster)."
    )
    ordered = (name for name, values in residuals.inputs.items() if name != FITTED and is_sorted(values))
    if (along := next(ordered, None)) and correlation > 0:
        text += (
            f" The rows are in the order of {along}, so it may also be detail along it that the fit lacks."
        )
    return [Fault("serial", text)], correlation


def _spread(
    scores: Floats, inputs: Mapping[str, Any], ranks: Mapping[str, Floats], loggable: bool
) -> tuple[list[Fault], Floats]:
    """Return the fault if the noise's size varies, and the scores with that evened out."""
    sizes = np.abs(scores - np.median(scores))
    # Exponential scores of the ranks are nearly as keen as squares, and heavy tails cannot upset them.
    keen = -np.log1p(-stats.rankdata(sizes) / (len(sizes) + 1))
    keen = (keen - keen.mean()) / (keen.std() or 1)

    def groups_of(name: str, parts: int) -> Any:
        if name in ranks:
            return (parts * ranks[name] / (len(sizes) + 1)).astype(int)
        return np.unique(inputs[name], return_inverse=True)[1]

    def tests() -> Iterator[tuple[float, float, str]]:
        for name in inputs:
            groups = groups_of(name, 4)
            counts = np.bincount(groups)
            typical = (np.bincount(groups, sizes) / np.maximum(counts, 1))[counts >= 3]
            if len(typical) < 2:
                continue
            ratio = float(typical.max() / max(typical.min(), 1e-3 * typical.max()))
            if name in ranks:
                parts = np.linalg.qr(_polynomials(ranks[name], 2))[0][:, 1:].T @ keen
                for width in range(1, len(parts) + 1):
                    yield float(special.chdtrc(width, parts[:width] @ parts[:width])), ratio, name
            else:
                # A small level's residuals sum to zero, and its mean score is far from normal.
                terms = np.bincount(groups, keen) ** 2 / counts * (1 - 1 / counts)
                excess, df = 1 + 3 * np.mean(1 / counts), np.count_nonzero(counts > 1) - 1
                yield float(special.chdtrc(df / excess, terms.sum() / excess)), ratio, name

    if (strongest := _strongest(list(tests()), _LEAST_SPREAD_RATIO)) is None:
        return [], scores
    ratio, name = strongest
    text = (
        f"The noise is not constant: its size varies about {ratio:.1f}-fold with {name}, so some intervals "
        f"are too narrow and others too wide. Try weights{_OR_LOGARITHM if loggable else ''}."
    )
    groups = groups_of(name, int(np.clip(len(sizes) // 30, 4, 20)))
    # One row of the usual size steadies a small group's.
    local = (np.bincount(groups, sizes) + sizes.mean()) / (np.bincount(groups) + 1)
    return [Fault("spread", text, name)], (scores - np.median(scores)) / local[groups]


def _strongest(tests: list[tuple[float, float, str]], least: float) -> tuple[float, str] | None:
    """Of (chance, size, name) tests, the size and name of the surest that passes Bonferroni's bound."""
    found = [each for each in tests if each[0] * len(tests) < ALARM and each[1] >= least]
    # With one predictor the fitted values tie with it, and its name is the more useful.
    best = min(
        found,
        key=lambda each: (each[0] * (10 if each[2] == FITTED else 1), each[2] == FITTED, -each[1]),
        default=None,
    )
    return None if best is None else best[1:]


def _shape(scores: Floats) -> list[Fault]:
    if not np.ptp(scores):
        return []
    test = stats.shapiro if len(scores) <= _SHAPIRO_ROWS else stats.normaltest
    skew, kurtosis = float(stats.skew(scores)), float(stats.kurtosis(scores))
    if test(scores).pvalue >= ALARM or (abs(skew) < _LEAST_SKEW and abs(kurtosis) < _LEAST_KURTOSIS):
        return []
    low, middle, high = np.quantile(scores, [0.1, 0.5, 0.9])
    if abs(high + low - 2 * middle) > 0.15 * (high - low) or abs(skew) > abs(kurtosis):
        how = f"it is skewed to the {'right' if skew > 0 else 'left'}"
    else:
        how = f"its tails are {'heavier' if kurtosis > 0 else 'lighter'} than a normal's"
    text = f"The noise is not normal: {how}. Intervals for new rows suffer more than those for coefficients."
    return [Fault("shape", text)]
