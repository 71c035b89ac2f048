"""Curves and interactions that the formula misses.

Each is a score test that takes a row's variance from its own residual, so unequal noise passes. What is
found is taken out of the residuals before the next is looked for.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special, stats

from conjugant.expressions import names_in
from conjugant.linalg import membership
from conjugant.regression.checking.faults import FITTED, Evidence, Fault, mended, significant
from conjugant.regression.checking.mends import Mends
from conjugant.regression.checking.rows import CheckedRows, Sample
from conjugant.support.arrays import Floats, Integers

_MOST_DEGREE = 9
# Interactions are looked for among so many predictors, and with factors of up to so many levels.
MOST_INTERACTING, MOST_INTERACTING_LEVELS = 10, 7
# Past this width, taking the model's own features out of a product costs more than its power is worth.
_MOST_PROJECTED = 60


class Curves(NamedTuple):
    """The `faults`, the `scores` (m,) without them, and the lag-1 correlation that they have `absorbed`."""

    faults: list[Fault]
    scores: Floats
    absorbed: float


class Candidates(NamedTuple):
    """Orthonormal columns (m, k) that the model lacks: `bends` by predictor, and `products` by pair."""

    bends: dict[str, Floats]
    products: dict[tuple[str, str], Floats]

    @staticmethod
    def of(sample: Sample, ranks: Mapping[str, Floats], rows: CheckedRows) -> "Candidates":
        """Return the bends and products to try, given the `ranks` of the numeric predictors."""
        bends = {name: _bends(sample.inputs[name], order) for name, order in ranks.items()}
        return Candidates(
            {name: basis for name, basis in bends.items() if basis.size}, dict(_products(sample, rows))
        )


def ranks_of(inputs: Mapping[str, Any]) -> dict[str, Floats]:
    """Return the ranks of the inputs that are numbers. Values that differ only by rounding are tied."""
    return {
        name: stats.rankdata(np.round((values - values.min()) / (np.ptp(values) or 1), 10))
        for name, values in inputs.items()
        if values.dtype.kind == "f"
    }


def polynomials(ranks: Floats, degree: int) -> Floats:
    """Return smooth columns (m, degree + 1) of some ranks, the first constant, or fewer if they are tied."""
    distinct = len(np.unique(ranks[:: len(ranks) // 2000 + 1]))
    return np.asarray(legendre.legvander(2 * ranks / (len(ranks) + 1) - 1, min(degree, distinct - 1)))


def orthonormal(columns: Floats) -> Floats:
    """Return the columns made orthonormal in their order, without any that add only rounding."""
    basis, triangle = np.linalg.qr(columns)
    return np.asarray(
        basis[:, np.abs(triangle.diagonal()) > 1e-9 * np.linalg.norm(columns, axis=0)[: len(triangle)]]
    )


def _bends(values: Floats, ranks: Floats) -> Floats:
    """Return curves in a predictor, apart from its line. A square comes first, for a long tail."""
    smooth, centred = polynomials(ranks, min(_MOST_DEGREE, len(ranks) // 6)), values - values.mean()
    if smooth.shape[1] < 3:
        return smooth[:, :0]
    return orthonormal(np.vstack([smooth[:, 0], centred, centred**2, smooth.T[2:]]).T)[:, 2:]


def _products(sample: Sample, rows: CheckedRows) -> Iterator[tuple[tuple[str, str], Floats]]:
    """Yield the products of predictors that share no term and no column, less what the model spans."""
    design, width, columns = rows.fit.design, rows.fit.layout.width, {}
    for number, variable in enumerate(design.variables):
        values = sample.inputs.get(variable.name)
        if values is not None and values.dtype.kind == "f":
            columns[number] = (values - values.mean())[:, None]
        elif values is not None and len(levels := np.unique(values)) <= MOST_INTERACTING_LEVELS:
            indicators = 1.0 * (values[:, None] == levels[1:])
            columns[number] = indicators - indicators.mean(axis=0)
    if len(columns) < 2:
        return
    # Predictors with large effects are the likeliest to interact.
    fitted = sample.inputs[FITTED]
    strengths = {
        number: np.linalg.norm(fitted @ block) / (np.linalg.norm(block) or 1)
        for number, block in columns.items()
    }
    chosen = sorted(sorted(columns, key=lambda number: -strengths[number])[:MOST_INTERACTING])
    spanned = np.full((len(fitted), 1), len(fitted) ** -0.5)
    if width <= min(_MOST_PROJECTED, len(fitted) / 2):
        matrix = sample.features.matrix(width)
        spanned = np.hstack([spanned, orthonormal(matrix - matrix.mean(axis=0))])
    for pair in combinations(chosen, 2):
        first, second = (design.variables[number] for number in pair)
        is_modelled = any(set(pair) <= set(term) for term in design.terms)
        if not is_modelled and set(names_in(first.argument)).isdisjoint(names_in(second.argument)):
            products = (columns[pair[0]][:, :, None] * columns[pair[1]][:, None]).reshape(len(fitted), -1)
            rest = products - spanned @ (spanned.T @ products)
            is_new = np.linalg.norm(rest, axis=0) > 1e-6 * np.linalg.norm(products, axis=0)
            if is_new.any():
                yield (first.name, second.name), orthonormal(rest[:, is_new])


def missed_curves(
    sample: Sample, candidates: Candidates, rows: CheckedRows, mends: Mends, clusters: Integers | None = None
) -> Curves:
    """Return what is missed. Rows in one of the `clusters` (m,) may share their noise."""
    faults, scores, absorbed = list[Fault](), sample.scores - sample.scores.mean(), 0.0
    bends, products = dict(candidates.bends), dict(candidates.products)
    adding = None if clusters is None else membership(clusters, clusters.max() + 1)
    while True:
        # A plain bend, a few turns, or many.
        curves = [
            test
            for name, basis in bends.items()
            for test in _score_tests(
                basis, scores, adding, name, sorted({1, min(3, basis.shape[1]), basis.shape[1]})
            )
        ]
        pairs = [
            test
            for pair, basis in products.items()
            for test in _score_tests(basis, scores, adding, pair, [basis.shape[1]])
        ]
        best = significant(curves, "curve")[:1] + significant(pairs, "interaction")[:1]
        if not best:
            return Curves(faults, scores, absorbed)
        # Either kind can pass for the other, so the one that explains more goes first.
        about = max(best, key=lambda test: test.size * (0.8 if test.about == FITTED else 1)).about
        if isinstance(about, tuple):
            basis = products.pop(about)
            text = f"An interaction is being missed: the effect of {about[0]} changes with {about[1]}. Add it"
            faults.append(mended("interaction", text, mends.with_product(*about), about[0]))
        else:
            basis = bends.pop(about)
            faults.append(_curve_fault(about, curves, sample, rows, mends))
        scores = scores - basis @ (basis.T @ scores)
        absorbed += float(np.vdot(basis[1:], basis[:-1])) / len(scores)
        bends.pop(FITTED, None)


def _score_tests(
    basis: Floats, scores: Floats, adding: Any, about: Any, widths: list[int]
) -> Iterator[Evidence]:
    """Yield a test of the first so many columns, for each of `widths`. Its size is their correlation."""
    products = basis * scores[:, None]
    products = products if adding is None else adding @ products
    sums, covariance = scores @ basis, products.T @ products
    for width in widths:
        statistic = sums[:width] @ np.linalg.lstsq(covariance[:width, :width], sums[:width])[0]
        # Each column explains a little by chance.
        share = max(float(sums[:width] @ sums[:width] / (scores @ scores or 1)) - 2 * width / len(scores), 0)
        # This is Hotelling's test, whose statistic here is at most the number of terms in its sums.
        spare = len(products) - width
        chance = (
            special.betaincc(width / 2, spare / 2, min(statistic / len(products), 1)) if spare > 1 else 1.0
        )
        yield Evidence(float(chance), share**0.5, about)


def _curve_fault(name: str, tests: list[Evidence], sample: Sample, rows: CheckedRows, mends: Mends) -> Fault:
    text = f"A curve is being missed: the residuals bend along {name}."
    if name == FITTED and rows.takes_logarithm:
        return mended("curve", f"{text} Try the response's logarithm", mends.with_logarithm(), name)
    others = [test for test in tests if test.about != FITTED]
    if name == FITTED and not others:
        return Fault("curve", f"{text} Try interactions, or another scale for the response.", name)
    bent = min(others).about if name == FITTED else name
    mend = mends.with_curve(bent, len(np.unique(sample.inputs[bent])))
    return mended("curve", f"{text} Let {'it' if bent == name else bent} bend more freely", mend, name)
