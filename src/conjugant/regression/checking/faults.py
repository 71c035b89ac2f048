"""Tests on standardised residuals, each of which names one fault in plain words.

A missed curve also looks like changing noise, and changing noise like heavy tails, but not the other way
round. So the tests go in that order, each robust to the faults after it, and the first to fire is named.
A fault must also be large enough to matter, since a million rows find fault with anything.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special, stats

from conjugant.arrays import Floats
from conjugant.parallel import one_blas_thread

# Each test's chance of a false alarm. With outliers and coverage, they sum to under one in ten.
ALARM = 0.02
FITTED = "the fitted values"
FEWEST_ROWS = 12
_LEAST_CURVE = 0.1
_LEAST_SPREAD_RATIO = 1.2
_LEAST_SKEW = 0.25
_LEAST_KURTOSIS = 0.5
_SHAPIRO_ROWS = 5000


class Fault(NamedTuple):
    """`kind` is "curve", "spread", "shape", "outliers" or "coverage". `along` is where to look for it."""

    kind: str
    text: str
    along: str | None = None


def first_fault(scores: Floats, inputs: Mapping[str, Any]) -> Fault | None:
    """For residuals (n,) in units of their sd, and predictors (n,): floats, or a factor's integer codes."""
    if len(scores) < FEWEST_ROWS or not np.ptp(scores):
        return None
    ranks = {name: _ranks(values) for name, values in inputs.items() if values.dtype.kind == "f"}
    # Waking BLAS's threads would cost more than these narrow products do.
    with one_blas_thread():
        return _curve(scores, inputs, ranks) or _spread(scores, inputs, ranks) or _shape(scores)


def _ranks(values: Floats) -> Floats:
    """Values that differ only by rounding are tied."""
    return np.asarray(stats.rankdata(np.round((values - values.min()) / (np.ptp(values) or 1), 10)))


def _polynomials(ranks: Floats, degree: int) -> Floats:
    """Smooth columns (n, degree + 1) of a predictor's ranks, the first of them constant."""
    distinct = len(np.unique(ranks[:: len(ranks) // 2000 + 1]))
    return np.asarray(legendre.legvander(2 * ranks / (len(ranks) + 1) - 1, min(degree, distinct - 1)))


def _curve(scores: Floats, inputs: Mapping[str, Any], ranks: Mapping[str, Floats]) -> Fault | None:
    def tests() -> Iterator[tuple[float, float, str]]:
        for name, order in ranks.items():
            values = inputs[name] - inputs[name].mean()
            smooth = _polynomials(order, min(9, len(scores) // 6))
            if smooth.shape[1] < 3:
                continue
            # A line is already in the model; the square catches a bend in a long tail.
            basis, _ = np.linalg.qr(np.vstack([smooth[:, 0], values, values**2, smooth.T[2:]]).T)
            rest = scores - basis[:, :2] @ (basis[:, :2].T @ scores)
            # A score test that takes each row's variance from its own residual, so changing noise passes.
            products = basis[:, 2 : smooth.shape[1] + (smooth.shape[1] > 9)] * rest[:, None]
            sums, covariance = np.ones(len(rest)) @ products, products.T @ products
            for width in sorted({1, min(3, len(sums)), len(sums)}):
                statistic = sums[:width] @ np.linalg.lstsq(covariance[:width, :width], sums[:width])[0]
                size = np.linalg.norm(sums[:width]) / np.linalg.norm(rest)
                yield float(special.chdtrc(width, statistic)), float(size), name

    if found := _strongest(list(tests()), _LEAST_CURVE):
        advice = (
            "a spline, an interaction, or the response's logarithm"
            if found[1] == FITTED
            else "a spline of it, or more knots"
        )
        return Fault(
            "curve", f"A curve is being missed: the residuals bend along {found[1]}. Try {advice}.", found[1]
        )
    return None


def _spread(scores: Floats, inputs: Mapping[str, Any], ranks: Mapping[str, Floats]) -> Fault | None:
    sizes = np.abs(scores - np.median(scores))
    # Exponential scores of the ranks are nearly as keen as squares, and heavy tails cannot upset them.
    keen = -np.log1p(-stats.rankdata(sizes) / (len(sizes) + 1))
    keen = (keen - keen.mean()) / (keen.std() or 1)

    def tests() -> Iterator[tuple[float, float, str]]:
        for name, values in inputs.items():
            groups = (
                np.unique(values, return_inverse=True)[1]
                if name not in ranks
                else (4 * ranks[name] / (len(sizes) + 1)).astype(int)
            )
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

    if found := _strongest(list(tests()), _LEAST_SPREAD_RATIO):
        return Fault(
            "spread",
            f"The noise is not constant: its size varies about {found[0]:.1f}-fold with {found[1]}, so some "
            "intervals are too narrow and others too wide. Try weights, or the response's logarithm.",
            found[1],
        )
    return None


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


def _shape(scores: Floats) -> Fault | None:
    test = stats.shapiro if len(scores) <= _SHAPIRO_ROWS else stats.normaltest
    skew, kurtosis = float(stats.skew(scores)), float(stats.kurtosis(scores))
    if test(scores).pvalue >= ALARM or (abs(skew) < _LEAST_SKEW and abs(kurtosis) < _LEAST_KURTOSIS):
        return None
    low, middle, high = np.quantile(scores, [0.1, 0.5, 0.9])
    if abs(high + low - 2 * middle) > 0.15 * (high - low) or abs(skew) > abs(kurtosis):
        how = f"it is skewed to the {'right' if skew > 0 else 'left'}"
    else:
        how = f"its tails are {'heavier' if kurtosis > 0 else 'lighter'} than a normal's"
    return Fault(
        "shape",
        f"The noise is not normal: {how}. Intervals for new rows suffer more than those for coefficients.",
    )
