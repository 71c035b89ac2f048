"""Whether the rows bear out the normal noise that a mean under a logarithm rests on."""

import math
from contextlib import suppress

import numpy as np

from conjugant.errors import InputError
from conjugant.regression.questions.draws import JointDraws
from conjugant.regression.questions.question import Question
from conjugant.regression.statistics import table_cases
from conjugant.rows.weighting import Weighting
from conjugant.tables import Source

# A bias is reported if it is so many sds from none, and large enough to matter.
_SURE_SDS, _LEAST_BIAS = 3.0, 0.01


def has_one_noise(question: Question) -> bool:
    """Return whether an answer rests on the shape of one noise under a logarithm, which rows can show."""
    model, scale = question.fit.model, question.scale
    is_shared = not (model.by or question.population) and model.weighting.weights is None
    return scale.noise and scale.rate is not None and is_shared and not question.ratio


def bias_in(question: Question, source: Source, draws: JointDraws) -> float:
    """Return the factor by which the rows' residuals say that the means are too high, or else 1.

    That is the mean of their exponentials under a normal, over their own (Duan, 1983). Rows with no response
    say nothing.
    """
    fit, centre, sums = question.fit, draws.central(), np.zeros(4)
    frequencies = fit.model.weighting.frequencies
    with suppress(InputError):
        for cases in table_cases(
            fit.model, source, Weighting(None, frequencies if frequencies is not True else None)
        ):
            features, is_unseen = fit.layout.features(cases.values)
            for levels, (codes, _) in zip(fit.layout.groupings, features.effects.values(), strict=True):
                is_unseen = is_unseen | (codes >= len(levels))
            if is_unseen.any():
                return 1.0
            # A case's response is already net of any offset.
            fitted = centre.values(features)[:, 0] - (0.0 if features.offset is None else features.offset)
            residuals = (cases.response - fitted) * (question.scale.rate or 1.0)
            counts = np.ones(len(residuals)) if cases.clean.weights is None else cases.clean.weights
            with np.errstate(over="ignore"):
                sums += [(counts * part).sum() for part in (1.0, residuals, residuals**2, np.exp(residuals))]
    if not sums[0] or not np.isfinite(sums).all():
        return 1.0
    mean, square, exponential = sums[1:] / sums[0]
    variance = min(square - mean**2, 100.0)
    gap = mean + variance / 2 - math.log(exponential)
    sd = math.sqrt(max(math.expm1(variance) - variance - variance**2 / 2, 0.0) / sums[0])
    return math.exp(gap) if abs(gap) > max(_SURE_SDS * sd, _LEAST_BIAS) else 1.0
