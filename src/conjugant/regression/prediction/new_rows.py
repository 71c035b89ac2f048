"""Rows to predict: their features, and which of them have no prediction."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conjugant.regression.posteriors import Posterior
from conjugant.regression.prediction.notes import Note
from conjugant.regression.terms import Features
from conjugant.regression.terms.features import end_to_end
from conjugant.support.arrays import Booleans, Floats, Integers


@dataclass(frozen=True)
class NewRows:
    """n rows, with `notes` that their inputs start and their answers add to.

    The m rows at `complete` have `features`, and the `extra` variance that a basis adds beyond its range. A
    matrix is not searched for missing cells beforehand: `find_missing` says which of some rows that gave no
    number have one. `weights` (n,) are there if a column gave them.
    """

    features: Features
    notes: NDArray[np.int8]
    complete: Integers | slice = field(default_factory=lambda: slice(None))
    extra: Any = 0.0
    find_missing: Callable[[Integers], Booleans] | None = None
    weights: Any = None

    def note_failures(self, posterior: Posterior, answers: Floats) -> None:
        """Note why some of the complete rows have `answers` (m,) that are not numbers."""
        if len(doubtful := np.flatnonzero(~np.isfinite(answers))):
            causes = np.where(
                posterior.identifies(self.features.take(doubtful)), Note.NEW_GROUP, Note.NOT_IDENTIFIED
            )
            if self.find_missing:
                causes[self.find_missing(doubtful)] = Note.MISSING_INPUT
            places = doubtful if isinstance(self.complete, slice) else self.complete[doubtful]
            self.notes[places] = np.maximum(self.notes[places], causes)

    def placed(self, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
        """Return the complete rows' `values` (m,) among all n, and `blank` where there is no prediction."""
        if not isinstance(self.complete, slice):
            values, complete = np.empty_like(values, shape=len(self.notes)), values
            values[self.complete] = complete
        if self.notes.max(initial=0) > Note.EXTRAPOLATED:
            values[self.notes > Note.EXTRAPOLATED] = blank
        return values

    def with_blanks(self) -> tuple[Features, Floats]:
        """Return the features and `extra` (n,) of all the rows. Those with no prediction give NaN."""
        count = len(self.features)
        extra = np.broadcast_to(self.extra, count)
        if self.notes.max(initial=0) <= Note.EXTRAPOLATED:
            return self.features, extra
        places = self.placed(np.arange(count), count)
        features = end_to_end([self.features, self.features.blank_row()])
        return features.take(places), np.append(extra, np.nan)[places]
