"""The `note` of each predicted row: that it is extrapolated, or why it has no prediction."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import counted, warn
from conjugant.regression.posterior import Posterior

if TYPE_CHECKING:
    import pandas as pd


class Note(IntEnum):
    """A later note takes the place of an earlier one. Those after `EXTRAPOLATED` have no prediction."""

    NONE = 0
    EXTRAPOLATED = 1
    NOT_IDENTIFIED = 2
    UNSEEN_LEVEL = 3
    MISSING_INPUT = 4

    @property
    def text(self) -> str:
        """As the `note` column spells it."""
        return self.name.lower().replace("_", " ") if self else ""


def warn_of_gaps(posterior: Posterior | None, notes: NDArray[np.int8]) -> None:
    """The one warning about predictions that are NaN."""
    if notes.max(initial=0) > Note.EXTRAPOLATED:
        counts = np.bincount(notes, minlength=len(Note))
        reasons = [
            f"{counted(counts[note], 'row')} ({note.text})" for note in Note if note > 1 and counts[note]
        ]
        warn(f"No prediction for {' and '.join(reasons)}.")
    elif posterior and ((posterior.df <= 1) & (posterior.scale != 0)).all():
        warn("The fit has too few rows for predictions to have a mean and an sd, so some are NaN.")


def noted_frame(columns: Mapping[str, Any], notes: NDArray[np.int8], index: Any) -> "pd.DataFrame":
    """A table of `columns`, with the notes last."""
    import pandas as pd

    texts = pd.Categorical.from_codes(notes, dtype=_note_type(), validate=False)
    return pd.DataFrame({**columns, "note": texts}, index=index, copy=False)


@cache
def _note_type() -> "pd.CategoricalDtype":
    import pandas as pd

    return pd.CategoricalDtype([note.text for note in Note])
