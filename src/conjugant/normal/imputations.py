"""Completed tables: the same rows m times, with their holes filled by different draws."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self, overload

import numpy as np

from conjugant.errors import DataError, counted, listing
from conjugant.normal.imputation_model import ImputationModel
from conjugant.normal.origin import Origin
from conjugant.normal.sidecar import save_beside
from conjugant.provenance import mark_copies
from conjugant.tables import COPY_COLUMN, ROW_COLUMN, write_table

if TYPE_CHECKING:
    import pandas as pd

# The keys in a frame's attrs, which pandas carries through `assign`, slices and the like.
_MODEL, _ORIGIN = "conjugant.imputation_model", "conjugant.origin"


class Imputations(Sequence["pd.DataFrame"]):
    """m completed pandas frames. `conjugant.regress` pools a fit to each.

    Slices are `Imputations` too. To pool frames that were changed or made elsewhere, wrap them:
    `Imputations(frame.assign(ratio=frame.a / frame.b) for frame in imputations)`.
    """

    def __init__(self, frames: "Iterable[pd.DataFrame]") -> None:
        import pandas as pd

        given = list(frames) if isinstance(frames, Iterable) else [frames]
        if not all(isinstance(frame, pd.DataFrame) for frame in given):
            raise DataError("Imputations takes a list of completed pandas frames.")
        if any(set(frame.columns) != set(given[0].columns) for frame in given):
            raise DataError("The completed frames must all have the same columns.")
        self._frames = [frame.copy(deep=False) for frame in given]
        mark_copies(self._frames)

    @classmethod
    def of(
        cls, frames: "Iterable[pd.DataFrame]", model: ImputationModel | None, origin: Origin | None = None
    ) -> Self:
        """The frames, known to have come from `model`, and from a table of this `origin`."""
        made = cls(frames)
        record = {key: part.to_text() for key, part in ((_MODEL, model), (_ORIGIN, origin)) if part}
        for frame in made:
            frame.attrs = {key: value for key, value in frame.attrs.items() if key != _MODEL} | record
        return made

    @property
    def model(self) -> ImputationModel | None:
        """What was `filled` and what was `left_out`; None for frames that were made elsewhere."""
        return model_of(self[0]) if self else None

    def unchecked(self) -> Self:
        """The same frames, on which `regress` fits even a term that the imputations left out."""
        return self.of(self, None)

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> "pd.DataFrame": ...

    @overload
    def __getitem__(self, index: slice) -> "Imputations": ...

    def __getitem__(self, index: int | slice) -> "pd.DataFrame | Imputations":
        return Imputations(self._frames[index]) if isinstance(index, slice) else self._frames[index]

    def to_frame(self) -> "pd.DataFrame":
        """One long frame, whose columns `.imp` and `.id` number the tables and their rows from 1."""
        import pandas as pd

        long = pd.concat(_numbered(self), ignore_index=True) if self else pd.DataFrame()
        if self:
            long.attrs = {key: text for key, text in self[0].attrs.items() if key in (_MODEL, _ORIGIN)}
        return long

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()` in the format that the suffix names. `regress` pools that file too."""
        write_imputations(self, self.model, origin_of(self[0]) if self else None, path)

    def __repr__(self) -> str:
        shape = f" of {counted(len(self[0]), 'row')}: {listing(list(self[0].columns))}" if self else ""
        model = self.model
        left_out = f". Left out: {listing(list(model.left_out))}" if model and model.left_out else ""
        return f"<Imputations: {counted(len(self), 'completed table')}{shape}{left_out}>"


def _numbered(frames: "Iterable[pd.DataFrame]") -> "Iterator[pd.DataFrame]":
    """The frames with the two columns that tell them apart in one long table."""
    for number, frame in enumerate(frames, 1):
        if COPY_COLUMN in frame.columns or ROW_COLUMN in frame.columns:
            raise DataError(f"The columns {COPY_COLUMN} and {ROW_COLUMN} are kept for numbering imputations.")
        long = frame.copy(deep=False)
        long.attrs = {}
        long.insert(0, ROW_COLUMN, np.arange(1, len(frame) + 1))
        long.insert(0, COPY_COLUMN, number)
        yield long


def write_imputations(
    frames: "Iterable[pd.DataFrame]",
    model: ImputationModel | None,
    origin: Origin | None,
    path: str | os.PathLike[str],
) -> None:
    """Write one long table, and beside it what the imputations took into account."""
    write_table(_numbered(frames), path)
    if os.fspath(path) != "-":
        save_beside(path, model, origin)


def model_of(frame: "pd.DataFrame") -> ImputationModel | None:
    """What a completed frame, or a long frame of them, is known to have been imputed from."""
    return ImputationModel.from_text(frame.attrs.get(_MODEL))


def origin_of(frame: "pd.DataFrame") -> Origin | None:
    """How the table behind a completed frame, or a long frame of them, is known to have been read."""
    origin = Origin.from_text(frame.attrs.get(_ORIGIN))
    return origin.as_seen_in(frame) if origin else None
