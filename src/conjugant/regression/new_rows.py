"""Rows to predict: their features, and which of them have no prediction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from conjugant.regression.extrapolation import range_notes, variance_beyond
from conjugant.regression.notes import Note
from conjugant.regression.terms import Features, evaluate_batch
from conjugant.rows.cleaning import holes_in, refuse_infinite_extents
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import Batch, Kind, Labels, take_rows

if TYPE_CHECKING:
    from conjugant.regression.fit import RegressionFit
    from conjugant.regression.groups.base import FitByGroup


def no_rows(kinds: Mapping[str, Kind]) -> Batch:
    """An empty batch with these columns."""
    labels = Labels(np.zeros(0, np.intp), ())
    return Batch({name: labels if kind == "text" else np.zeros(0) for name, kind in kinds.items()}, 0, str)


@dataclass(frozen=True)
class NewRows:
    """n rows, with `notes` that their inputs start and their answers add to.

    The m rows at `complete` have `features`, `groups` if the fit has any, and the `arguments` of its bases
    if some lie past a range. A matrix is not searched for missing cells beforehand: `find_missing` says
    which of some rows that gave no number have one. `weights` (n,) are there if a column gave them. Rows of
    groups that the fit lacks have their `new_keys` (m,).
    """

    features: Features
    notes: NDArray[np.int8]
    complete: Integers | slice = field(default_factory=lambda: slice(None))
    arguments: Mapping[int, Floats] = field(default_factory=dict)
    groups: Any = None
    find_missing: Callable[[Integers], Booleans] | None = None
    weights: Any = None
    new_keys: Any = None

    @classmethod
    def of(
        cls,
        fit: "RegressionFit | FitByGroup",
        batch: Batch,
        kinds: Mapping[str, Kind],
        locate: Callable[[Batch], Integers] | None = None,
    ) -> "NewRows":
        """From a batch's columns of these `kinds`. `locate` gives the groups of complete rows."""
        holes, extents = holes_in(batch, kinds)
        refuse_infinite_extents(batch, extents)
        notes = np.full(batch.rows, Note.MISSING_INPUT, np.int8)
        complete = np.flatnonzero(~np.any(list(holes.values()), axis=0)) if holes else slice(None)
        batch = take_rows(batch, complete) if holes else batch
        values = evaluate_batch(fit.design, batch)
        features, unseen = fit.layout.features(values)
        found = range_notes(fit, values, batch, extents)
        arguments = values.arguments if found.any() else {}
        found[unseen] = Note.UNSEEN_LEVEL
        notes[complete] = found
        return cls(features, notes, complete, arguments, locate(batch) if locate else None)

    def beyond(self, fit: "RegressionFit", chosen: Integers | slice = slice(None)) -> Any:
        """What the fit's localised bases add to the scale² of the `chosen` among the complete rows."""
        if not self.arguments:
            return 0.0
        arguments = {index: values[chosen] for index, values in self.arguments.items()}
        return variance_beyond(fit, arguments, self.features.take(chosen))

    def note_gaps(self, centres: Floats, spreads: Floats) -> None:
        """Note why some of the complete rows have answers (m,) that are not numbers."""
        if len(doubtful := np.flatnonzero(~np.isfinite(spreads))):
            causes = np.isnan(centres[doubtful]) * np.int8(Note.NOT_IDENTIFIED)
            if self.find_missing:
                causes[self.find_missing(doubtful)] = Note.MISSING_INPUT
            places = doubtful if isinstance(self.complete, slice) else self.complete[doubtful]
            self.notes[places] = np.maximum(self.notes[places], causes)

    def placed(self, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
        """The complete rows' `values` (m, ...) among all n, and `blank` where there is no prediction."""
        if not isinstance(self.complete, slice):
            values, complete = np.empty_like(values, shape=(len(self.notes), *values.shape[1:])), values
            values[self.complete] = complete
        if self.notes.max(initial=0) > Note.EXTRAPOLATED:
            values[self.notes > Note.EXTRAPOLATED] = blank
        return values
