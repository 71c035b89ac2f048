"""Candidates for the holes of a column of numbers, for a regression's likelihood to choose among."""

import numpy as np

from conjugant.imputation.features import CompletedFeatures, HoledColumn
from conjugant.imputation.numbers import slopes_on_scales
from conjugant.imputation.variables import Number
from conjugant.support.arrays import Floats

_FAR_CANDIDATES, _NEAR_CANDIDATES = 16, 6
# A hole takes residuals from this part of the rows, or at least from so many.
_WINDOWS, _LEAST_WINDOW = 4, 100
# The shortest and the longest reach of near candidates, in residual sds.
_SHORTEST, _LONGEST = 0.02, 0.4


class NumberModel:
    """One draw of a column's regression on the other predictors, from all its completed `values` (n,).

    Each method gives candidates (k, holes) and their log weights. The present values are among them, so a
    choice by weight times likelihood keeps the holes' distribution however few the candidates are.
    """

    def __init__(
        self,
        number: Number,
        target: HoledColumn,
        values: Floats,
        features: CompletedFeatures,
        generator: np.random.Generator,
    ) -> None:
        self._number, self._holes, self._values, self._generator = number, target.holes, values, generator
        fitted, drawn = slopes_on_scales(number, target, features.products, generator) @ features.matrix
        scaled = features.matrix[target.span] * number.sds[:, None] + number.centres[:, None]
        residuals = scaled - fitted
        residuals -= (intercepts := residuals.mean(axis=1, keepdims=True))
        sds = residuals.std(axis=1)
        # The logarithm serves where it gives the column itself the higher normal likelihood.
        self._is_logarithmic = number.width > 1 and sds[1] * np.exp(scaled[1].mean()) < sds[0]
        self._shift = number.log_shift or 0.0
        scale = 1 if self._is_logarithmic else 0
        self._fitted, self._residuals = fitted[scale], residuals[scale]
        self._sd = max(sds[scale], 1e-9 * number.sds[scale])
        self._centres = intercepts[scale] + drawn[scale].take(target.holes)

    def _unscaled(self, residuals: Floats) -> Floats:
        scaled = self._centres + residuals
        return np.asarray(np.exp(scaled) - self._shift if self._is_logarithmic else scaled)

    def far(self, present: Floats) -> tuple[Floats, Floats]:
        """Return draws from the model: the prediction, plus the blurred residual of a row like it."""
        possible, count, generator = self._number.possible, len(self._values), self._generator
        pool = generator.integers(count, size=count)
        pool = pool[np.argsort(self._fitted.take(pool))]
        offered, wanted = self._fitted.take(pool), self._fitted.take(self._holes)
        first, last = np.searchsorted(offered, wanted), np.searchsorted(offered, wanted, "right")
        # A hole's place among tied predictions is a matter of chance.
        ranks = first + ((last - first) * generator.random(len(wanted))).astype(np.intp)
        width, shape = min(max(count // _WINDOWS, _LEAST_WINDOW), count), (_FAR_CANDIDATES, len(wanted))
        donors = pool.take(
            np.clip(ranks - width // 2, 0, count - width) + generator.integers(width, size=shape)
        )
        blur = min(width**-0.2, 0.5)
        noise = self._residuals.take(donors) + blur * self._sd * generator.standard_normal(shape)
        drawn, lent = self._unscaled(noise / np.hypot(1, blur)), self._values.take(donors)
        # A donor's own value stands in for an impossible one. A pile is a state, which no prediction moves.
        is_kept = possible.allows(drawn) & ~np.isin(lent, possible.piles)
        candidates = np.vstack([present, possible.nearest(np.where(is_kept, drawn, lent))])
        return candidates, np.zeros(candidates.shape)

    def near(self, present: Floats) -> tuple[Floats, Floats]:
        """Return small steps from the `present` values, weighed by a t with the residuals' kurtosis.

        A hole far out in a tail sways the regression most, and hardly any draw from the model lands near it.
        """
        possible, generator = self._number.possible, self._generator
        scaled = np.log(np.maximum(present + self._shift, 1e-300)) if self._is_logarithmic else present
        reaches = self._sd * _SHORTEST * (_LONGEST / _SHORTEST) ** generator.random(len(present))
        steps = reaches * generator.standard_normal((1 + _NEAR_CANDIDATES, len(present)))
        residuals = scaled - self._centres + (steps - steps[0])
        drawn = self._unscaled(residuals)
        squares = np.square(self._residuals / self._sd)
        df = 4 + 6 / max(squares @ squares / len(squares) - 3, 0.01)
        weights = -(df + 1) / 2 * np.log1p(np.square(residuals / self._sd) / (df - 2))
        candidates = possible.nearest(drawn)
        is_barred = (
            ~possible.allows(drawn) | np.isin(candidates, possible.piles) | np.isin(present, possible.piles)
        )
        candidates[0], is_barred[0] = present, False
        return np.where(is_barred, present, candidates), np.where(is_barred, -np.inf, weights)
