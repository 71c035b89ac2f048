"""Noise whose size varies, or whose shape is not the normal's."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import special, stats

from conjugant.regression.checking.curves import orthonormal, polynomials, ranks_of
from conjugant.regression.checking.faults import ALARMS, Evidence, Fault, as_chi_squared, mended, significant
from conjugant.regression.checking.mends import Mends
from conjugant.regression.checking.rows import CheckedRows, Sample
from conjugant.regression.likelihoods.student import commonest_counts
from conjugant.support.arrays import Floats, Integers

_LEAST_SPREAD_RATIO = 1.2
_LEAST_SKEW = 0.25
_LEAST_KURTOSIS = 0.5
_SHAPIRO_ROWS = 5000
# A fit through half the rows is looked for in so many steps, among about so many rows and features.
_TRIMMINGS, _TRIMMED_ROWS, _MOST_TRIMMED_FEATURES = 8, 1000, 60


def uneven_noise(
    scores: Floats, inputs: Mapping[str, Any], ranks: Mapping[str, Floats] | None = None
) -> tuple[Evidence | None, Floats]:
    """Return the input that the noise's size varies with, if any, and the `scores` with that evened out."""
    ranks, centred = ranks or ranks_of(inputs), scores - np.median(scores)
    sizes = np.abs(centred)

    def groups_of(name: str, parts: int) -> Integers:
        if name in ranks:
            return (parts * ranks[name] / (len(sizes) + 1)).astype(np.intp)
        return np.unique(inputs[name], return_inverse=True)[1]

    # Exponential scores of the ranks are nearly as keen as squares, and heavy tails cannot upset them.
    keen = -np.log1p(-stats.rankdata(sizes) / (len(sizes) + 1))
    keen = (keen - keen.mean()) / (keen.std() or 1)
    tests = [
        test
        for name in inputs
        for test in _spread_tests(name, groups_of(name, 4), ranks.get(name), sizes, keen)
    ]
    if not (passed := significant(tests, "spread", _LEAST_SPREAD_RATIO)):
        return None, scores
    groups = groups_of(passed[0].about, int(np.clip(len(sizes) // 30, 4, 20)))
    # One row of the usual size steadies a small group's.
    local = (np.bincount(groups, sizes) + sizes.mean()) / (np.bincount(groups) + 1)
    return passed[0], centred / local[groups]


def _spread_tests(
    name: str, groups: Integers, ranks: Floats | None, sizes: Floats, keen: Floats
) -> Iterator[Evidence]:
    counts = np.bincount(groups)
    typical = (np.bincount(groups, sizes) / np.maximum(counts, 1))[counts >= 3]
    if len(typical) < 2:
        return
    ratio = float(typical.max() / max(typical.min(), 1e-3 * typical.max()))
    if ranks is not None:
        parts = keen @ orthonormal(polynomials(ranks, 2))[:, 1:]
        for width in range(1, len(parts) + 1):
            yield Evidence(float(special.chdtrc(width, parts[:width] @ parts[:width])), ratio, name)
        return
    # A small level's residuals sum to zero, and its mean score is far from normal.
    terms = np.bincount(groups, keen) ** 2 / counts * (1 - 1 / counts)
    excess, df = 1 + 3 * np.mean(1 / counts), np.count_nonzero(counts > 1) - 1
    yield Evidence(float(special.chdtrc(df / excess, terms.sum() / excess)), ratio, name)


def louder_rows(rows: CheckedRows, reliance: Mapping[str, Floats], aside: Integers) -> Evidence | None:
    """Return a coefficient that has its `reliance` (n,) on noisy rows, among all but those set `aside`."""
    squares = np.nan_to_num(rows.column("score")).clip(-6, 6) ** 2
    counts = rows.counts.copy()
    counts[aside] = 0
    squares *= counts.sum() / (counts @ squares or 1)
    tests = []
    for name, weights in reliance.items():
        shares = weights**2
        if (expected := counts @ shares) > 1e-9:
            total = (counts * shares) @ squares
            statistic, df = as_chi_squared(total, shares, counts)
            tests.append(
                Evidence(float(special.chdtrc(df, statistic)), float(np.sqrt(total / expected)), name)
            )
    return next(iter(significant(tests, "spread of a coefficient", _LEAST_SPREAD_RATIO)), None)


def spread_fault(varying: Evidence | None, louder: Evidence | None, rows: CheckedRows, mends: Mends) -> Fault:
    """Return the fault that either of the two tests has found."""
    along, text = varying.about if varying else None, "The noise is not constant: "
    if varying:
        text += (
            f"its size varies about {varying.size:.1f}-fold with {along}, so some intervals are too narrow. "
        )
    elif louder:
        text += f"it is {louder.size:.1f} times as large in the rows that decide {louder.about}, "
        text += "whose interval is too narrow. "
    text += "Weights would model that" + (
        ", and so may the response's logarithm." if rows.takes_logarithm else "."
    )
    if not mends.takes_sandwich:
        return Fault("spread", text, along)
    text += " The coefficients' intervals can allow for it (--robust on the command line)"
    return mended("spread", text, mends.with_options(robust=True), along)


def shape_faults(scores: Floats, sample: Sample, rows: CheckedRows, mends: Mends) -> list[Fault]:
    """Return the fault if the `scores` of a `sample` are skewed, or have heavy or light tails."""
    if not np.ptp(scores):
        return []
    test = stats.shapiro if len(scores) <= _SHAPIRO_ROWS else stats.normaltest
    skew, kurtosis = float(stats.skew(scores)), float(stats.kurtosis(scores))
    if test(scores).pvalue >= ALARMS["shape"] or (
        abs(skew) < _LEAST_SKEW and abs(kurtosis) < _LEAST_KURTOSIS
    ):
        return []
    low, middle, high = np.quantile(scores, [0.1, 0.5, 0.9])
    is_skewed = abs(high + low - 2 * middle) > 0.15 * (high - low) or abs(skew) > abs(kurtosis)
    if is_skewed:
        how = f"it is skewed to the {'right' if skew > 0 else 'left'}"
    else:
        how = f"its tails are {'heavier' if kurtosis > 0 else 'lighter'} than a normal's"
    text = f"The noise is not normal: {how}. Intervals for new rows suffer more than those for coefficients."
    model, observed = rows.fit.model, rows.column("observed")
    if model.weighting.weights is None and not model.known_noise and np.isin(observed, (0, 1)).all():
        return [mended("shape", f"{text} The response is yes or no", mends.with_options(family="binomial"))]
    if is_skewed and skew > 0 and rows.takes_logarithm:
        return [mended("shape", f"{text} Try the response's logarithm", mends.with_logarithm())]
    is_heavy = not is_skewed and kurtosis > 0
    if is_heavy and model.weighting.weights is None and not _is_tied(sample, rows):
        return [mended("shape", f"{text} Allow for heavy tails", mends.with_options(family="student"))]
    if mends.takes_sandwich and not model.sandwich_option:
        return [
            mended("shape", f"{text} The latter need no normal noise with", mends.with_options(robust=True))
        ]
    return [Fault("shape", text)]


def _is_tied(sample: Sample, rows: CheckedRows) -> bool:
    """Return whether half the rows lie exactly on one fit, which Student's t refuses."""
    count = len(sample.response)
    # The plainest such fits give the commonest value to all the rows, or its own to each level of a grouping.
    for levels in (np.zeros(count, np.intp), *(codes for codes, _ in sample.features.effects.values())):
        commonest = commonest_counts(levels, sample.response)
        if 2 * commonest[commonest > 1].sum() >= count:
            return True
    if (width := rows.fit.layout.width) > _MOST_TRIMMED_FEATURES:
        return False
    some = slice(None, None, count // _TRIMMED_ROWS + 1)
    matrix = np.column_stack([sample.features.take(some).matrix(width), sample.response[some]])
    matrix = rows.fit.posterior.problem.centering.shift(matrix)
    features, response, weights = matrix[:, :-1], matrix[:, -1], np.ones(len(matrix))
    for _ in range(_TRIMMINGS):
        coefficients = np.linalg.lstsq(features * weights[:, None], response * weights)[0]
        gaps = np.abs(response - features @ coefficients)
        reach = np.quantile(gaps, min((1 + (width + 1) / len(gaps)) / 2, 1))
        # The other rows keep a little weight, since they may be all that a level has.
        weights = np.where(gaps <= reach, 1.0, 1e-6)
    return bool(reach <= 1e-6 * response.std())
