"""Completed tables: the same rows m times, with their holes filled by different draws."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, overload

from conjugant.completion.long_table import Holes, long_frame, varying_cells, write_long_table
from conjugant.completion.model import ImputationModel
from conjugant.completion.origin import Origin
from conjugant.completion.sidecar import SUFFIX, beside, save_beside
from conjugant.errors import DataError, counted, listing
from conjugant.provenance import mark_copies
from conjugant.tables import COPY_COLUMN, Source, is_a

if TYPE_CHECKING:
    import pandas as pd

# A pandas or a polars DataFrame.
CompletedFrame: TypeAlias = Any

# The keys in a frame's attrs, which pandas carries through `assign`, slices and the like.
_MODEL, _ORIGIN = "conjugant.imputation_model", "conjugant.origin"


class Imputations(Sequence["pd.DataFrame"]):
    """m completed frames, of pandas or of polars. `conjugant.regress` pools a fit to each.

    Slices are `Imputations` too. To pool frames that were changed or made elsewhere, wrap them:
    `Imputations(frame.assign(ratio=frame.a / frame.b) for frame in imputations)`.
    """

    def __init__(self, frames: Iterable[CompletedFrame]) -> None:
        given = list(frames) if isinstance(frames, Iterable) else [frames]
        if not any(all(is_a(frame, name, "DataFrame") for frame in given) for name in ("pandas", "polars")):
            raise DataError("Imputations takes a list of completed pandas frames, or of polars ones.")
        if any(set(frame.columns) != set(given[0].columns) for frame in given):
            raise DataError("The completed frames must all have the same columns.")
        self._frames = list(map(_shallow_copy, given))
        self._holes: Holes | None = None
        mark_copies(self._frames)

    @classmethod
    def of(
        cls,
        frames: Iterable[CompletedFrame],
        model: ImputationModel | None,
        origin: Origin | None = None,
        holes: Holes | None = None,
    ) -> Self:
        """Return the frames, which `model` made from a table with this `origin` and these `holes`."""
        imputations = cls(frames)
        record = {key: part.to_text() for key, part in ((_MODEL, model), (_ORIGIN, origin)) if part}
        for frame in imputations:
            frame.attrs = {key: value for key, value in frame.attrs.items() if key != _MODEL} | record
        imputations._holes = holes
        return imputations

    @property
    def model(self) -> ImputationModel | None:
        """What was `filled` and what was `left_out`; None for frames that were made elsewhere."""
        return model_of(self[0]) if self else None

    def unchecked(self) -> Self:
        """Return the same frames, on which `regress` fits even a term that the imputations left out."""
        return self.of(self, None, holes=self._holes)

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> CompletedFrame: ...

    @overload
    def __getitem__(self, index: slice) -> "Imputations": ...

    def __getitem__(self, index: int | slice) -> "CompletedFrame | Imputations":
        if not isinstance(index, slice):
            return self._frames[index]
        some = Imputations(self._frames[index])
        some._holes = self._holes
        return some

    def to_frame(self) -> CompletedFrame:
        """Return one long frame, whose columns `.imp` and `.id` number the tables and their rows from 1."""
        long = long_frame(self)
        if self:
            long.attrs = {key: text for key, text in self[0].attrs.items() if key in (_MODEL, _ORIGIN)}
        return long

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_frame()` in the format that the suffix names, after the table with its holes as `.imp` 0.

        `regress` pools that file too, and so does R's mice after `as.mids`.
        """
        write_long_table(self, varying_cells(self) if self._holes is None else self._holes, path)
        save_beside(path, self.model, origin_of(self[0]) if self else None)

    def __repr__(self) -> str:
        shape = f" of {counted(len(self[0]), 'row')}: {listing(list(self[0].columns))}" if self else ""
        model = self.model
        left_out = f". Left out: {listing(list(model.left_out))}" if model and model.left_out else ""
        return f"<Imputations: {counted(len(self), 'completed table')}{shape}{left_out}>"


def _shallow_copy(frame: CompletedFrame) -> CompletedFrame:
    """Return a frame with its own `attrs`. polars has none, so ours last only until the frame changes."""
    if is_a(frame, "pandas", "DataFrame"):
        return frame.copy(deep=False)
    copy = frame.clone()
    copy.attrs = dict(_attrs(frame))
    return copy


def _attrs(data: Any) -> Mapping[Any, Any]:
    is_frame = is_a(data, "pandas", "DataFrame") or is_a(data, "polars", "DataFrame")
    return getattr(data, "attrs", {}) if is_frame else {}


def model_of(frame: Any) -> ImputationModel | None:
    """Return what a completed frame, or a long frame of them, is known to have been imputed from."""
    return ImputationModel.from_text(_attrs(frame).get(_MODEL))


def origin_of(frame: Any) -> Origin | None:
    """Return how the table behind a completed frame, or a long frame of them, is known to have been read."""
    origin = Origin.from_text(_attrs(frame).get(_ORIGIN))
    return origin.as_seen_in(frame) if origin and is_a(frame, "pandas", "DataFrame") else origin


def are_imputations(data: Any, source: Source) -> bool:
    """Return whether the data are m completed tables that can be told apart."""
    return isinstance(data, Imputations) or COPY_COLUMN in source.names


def known_models(data: Any, source: Source) -> Iterator[tuple[ImputationModel, str]]:
    """Yield each model that the data are known to come from, and how a user can set it aside."""
    if isinstance(data, Imputations) and data.model:
        yield data.model, "pass imputations.unchecked()"
    elif model := model_of(data):
        yield model, "clear the frame's attrs"
    for path in source.paths:
        if model := beside(path)[0]:
            yield model, f"remove {path.name}{SUFFIX}"


def known_origin(data: Any, source: Source) -> Origin | None:
    """Return how the table was read that these copies complete, if that is known."""
    if isinstance(data, Imputations):
        return origin_of(data[0]) if data else None
    return origin_of(data) or next((origin for path in source.paths if (origin := beside(path)[1])), None)
