"""The mean of y under a model of log(y), with the shape of the noise taken from the residuals (Duan, 1983).

The mean of the noise's exponential is exp(variance / 2 + gap), where the gap is 0 for a normal.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conjugant.errors import InputError
from conjugant.regression.questions.draws import JointDraws, weight_totals
from conjugant.regression.questions.question import Question
from conjugant.regression.statistics import table_cases
from conjugant.rows.weighting import Weighting
from conjugant.support.arrays import Floats
from conjugant.tables import Source

# A few residuals miss the long tail that the mean rests on, so a normal shape counts as so many more rows.
_NORMAL_ROWS = 20
# A fit's own residuals are no larger than its noise. Larger ones come from rows that have been altered.
_MOST_VARIANCE_RATIO = 1.05
# With less noise than this its shape makes no difference, and the sums that show it are rounding.
_LEAST_VARIANCE = 1e-6
# A bias that other rows show is reported if it is so many sds from none, and large enough to matter.
_SURE_SDS, _LEAST_BIAS = 3.0, 0.01


class Smearing(NamedTuple):
    """Whether the rows' residuals `are_used`. If not, they may still show the means' `bias`, a factor."""

    are_used: bool = False
    bias: float = 1.0


class _ResidualSums(NamedTuple):
    """By group (G, 1): the number of `rows`, and for their residuals r the sums of r, r², e^r and e^2r."""

    rows: Floats
    total: Floats
    squares: Floats
    exponentials: Floats
    squared_exponentials: Floats

    def pooled(self) -> "_ResidualSums":
        """Return the sums (1,) over all the groups."""
        return _ResidualSums(*np.nansum(self, axis=1))

    @property
    def variance(self) -> Floats:
        """The variance of r."""
        return self.squares / self.rows - (self.total / self.rows) ** 2

    @property
    def gap(self) -> Floats:
        """The logarithm of the mean of e^r, less what it would be for a normal r."""
        return np.log(self.exponentials / self.rows) - self.total / self.rows - self.variance / 2

    @property
    def relative_variance(self) -> Floats:
        """The variance of e^r over its squared mean."""
        return self.rows * self.squared_exponentials / self.exponentials**2 - 1


def can_smear(question: Question) -> bool:
    """Return whether an answer rests on the shape of the noise in a logarithm, and rows can show that."""
    is_weighted = question.fit.model.weighting.weights is not None
    return question.scale.exponent is not None and not question.others_cancel and not is_weighted


def smeared(
    question: Question, source: Source, draws: JointDraws, generator: np.random.Generator
) -> tuple[JointDraws, Smearing]:
    """Return draws whose noise, were it normal, would give the means that the residuals' own shape does.

    Only the fit's own rows can do that, since others may have been chosen by their responses.
    """
    fit, exponent = question.fit, question.scale.exponent
    assert exponent is not None
    try:
        has_own_levels = not (question.population and (fit.model.by or fit.design.groupings))
        own = draws if has_own_levels else JointDraws.of(replace(question, population=False), generator)
        sums = _residual_sums(question, source, centre := own.central(), exponent)
    except InputError:  # The rows need have no response, nor any level for the population.
        return draws, Smearing()
    pooled, expected = sums.pooled(), exponent**2 * np.nansum(sums.rows * centre.noise)
    if not (pooled.rows.item() and np.isfinite(pooled).all()):
        return draws, Smearing()
    are_as_many = np.isclose(pooled.rows.item(), fit.rows * max(fit.imputation_count, 1))
    if not are_as_many or pooled.squares.item() > _MOST_VARIANCE_RATIO * expected:
        return draws, Smearing(bias=_evident_bias(pooled))
    has_noise_by_group = draws.noise.ndim > 1 and fit.model.pooling != "shared"
    noise = _equivalent_variances(exponent**2 * draws.noise, sums if has_noise_by_group else pooled)
    return replace(draws, noise=noise / exponent**2), Smearing(are_used=True)


def _residual_sums(question: Question, source: Source, centre: JointDraws, exponent: float) -> _ResidualSums:
    """Return the sums of the residuals times `exponent`. Rows of a level that the fit lacks have none."""
    fit = question.fit
    frequencies, group_count = fit.model.weighting.frequencies, len(fit.grouping.keys) if fit.grouping else 1
    weighting = Weighting(None, None if frequencies is True else frequencies)
    sums = np.zeros((len(_ResidualSums._fields), group_count))
    for cases in table_cases(fit.model, source, weighting, rereadable=True):
        features, is_unseen = fit.layout.features(cases.values)
        if fit.grouping:
            features = replace(features, groups=fit.grouping.locate(cases.labels, {}))
        groups = np.zeros(len(features), np.intp) if features.groups is None else features.groups
        is_unseen = is_unseen | (groups >= group_count) | fit.layout.in_new_levels(features)
        seen = np.flatnonzero(~is_unseen) if is_unseen.any() else slice(None)
        residuals = exponent * (cases.response[seen] - centre.values(features.take(seen))[:, 0])
        counts = np.ones(len(residuals)) if cases.clean.weights is None else cases.clean.weights[seen]
        with np.errstate(over="ignore"):
            exponentials = np.exp(residuals)
            for total, values in zip(
                sums, (1.0, residuals, residuals**2, exponentials, exponentials**2), strict=True
            ):
                total += weight_totals(counts * values, groups[seen], group_count)
    return _ResidualSums(*sums[..., None])


def _equivalent_variances(variances: Floats, sums: _ResidualSums) -> Floats:
    """Return the draws (..., D) of the noise's variance, moved by twice the gap and stretched to its doubt.

    n rows leave the logarithm of the mean of e^r a variance of `relative_variance` / n. The coefficients'
    draws hold the part `variance` / n of that, and these draws must hold the rest, in place of a normal's.
    """
    share, medians = sums.rows / (sums.rows + _NORMAL_ROWS), np.median(variances, axis=-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        rest = share * sums.relative_variance + (1 - share) * np.expm1(sums.variance) - sums.variance
        stretch = np.sqrt(2 * rest.clip(0)) / sums.variance
        moved = medians + 2 * share * sums.gap + stretch * (variances - medians)
    return np.where(sums.variance > _LEAST_VARIANCE, moved, variances)


def _evident_bias(sums: _ResidualSums) -> float:
    """Return the factor by which normal noise makes the means too high, or 1 if that may be chance."""
    gap, variance = sums.gap.item(), sums.variance.item()
    with np.errstate(over="ignore"):
        sd = np.sqrt(max(np.expm1(variance) - variance - variance**2 / 2, 0.0) / sums.rows.item())
    return float(np.exp(-gap)) if abs(gap) > max(_SURE_SDS * sd, _LEAST_BIAS) else 1.0
