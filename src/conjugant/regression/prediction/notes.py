"""The `note` of each predicted row: that it is extrapolated, or why it has no prediction."""

from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.errors import counted, warn
from conjugant.support.arrays import Booleans

if TYPE_CHECKING:
    import pandas as pd


class Note(IntEnum):
    """Those after `EXTRAPOLATED` have no prediction, and each takes the place of an earlier one."""

    # Only in a pooled fit, and so outside the categories of any other.
    NEW_GROUP = -1
    NONE = 0
    EXTRAPOLATED = 1
    NOT_IDENTIFIED = 2
    UNSEEN_LEVEL = 3
    MISSING_INPUT = 4

    @property
    def text(self) -> str:
        """As the `note` column spells it."""
        return self.name.lower().replace("_", " ") if self else ""


def warn_of_gaps(notes: NDArray[np.int8], lacks_moments: bool) -> None:
    """Give the one warning about predictions that are NaN."""
    if notes.max(initial=0) > Note.EXTRAPOLATED:
        counts = {note: int((notes == note.value).sum()) for note in Note if note > Note.EXTRAPOLATED}
        reasons = [f"{counted(count, 'row')} ({note.text})" for note, count in counts.items() if count]
        warn(f"No prediction for {' and '.join(reasons)}.")
    elif lacks_moments:
        warn("There were too few rows for some predictions to have a mean and an sd, so those are NaN.")


def noted_frame(
    columns: Mapping[str, Any],
    notes: NDArray[np.int8],
    index: Any,
    new_groups: bool = False,
    no_weight: Booleans | None = None,
) -> "pd.DataFrame":
    """Return a table of `columns`, with the notes last.

    Rows with `no_weight` have that added to their note.
    """
    import pandas as pd

    codes = notes % np.int8(len(Note)) if new_groups else notes
    dtype = _note_type(new_groups, no_weight is not None)
    if no_weight is not None:
        codes = np.where(no_weight, len(dtype.categories) - 1 - Note.EXTRAPOLATED + notes, codes)
    texts = pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
    # An index of text is slow to make, so the columns are numbered and then renamed.
    frame = pd.DataFrame(dict(enumerate([*columns.values(), texts])), index=index, copy=False)
    frame.columns = _headings(*columns).view()
    return frame


@cache
def _headings(*names: str) -> "pd.Index[str]":
    import pandas as pd

    return pd.Index([*names, "note"])


@cache
def _note_type(new_groups: bool, weighted: bool) -> "pd.CategoricalDtype":
    import pandas as pd

    texts = [note.text for note in Note if note >= 0]
    if new_groups:
        texts.append(Note.NEW_GROUP.text)
    if weighted:
        predicted = [note for note in Note if note <= Note.EXTRAPOLATED and note.text in texts]
        texts += [f"{note.text}, no weight" if note else "no weight" for note in predicted]
    return pd.CategoricalDtype(texts)
