"""How a table was read before it was completed, where the completed cells no longer show it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from conjugant.errors import DataError
from conjugant.provenance import Stamp, stamps_of
from conjugant.support.arrays import Floats
from conjugant.tables import NO_SCHEMA, ColumnSchema, Schema, Source, name_key

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Origin:
    """The `schema` that a regression on the copies reads its next data by.

    `largest` has the greatest size in each column that had a unit, by which a rescaled one is known.
    The columns that are `complete` have no cell left that means missing. `stamps` are those of the files that
    held the table's `rows` rows, so that no update counts them again.
    """

    schema: Schema = NO_SCHEMA
    largest: Mapping[str, float] = field(default_factory=dict)
    complete: Collection[str] = ()
    stamps: Sequence[Stamp] = ()
    rows: int = 0

    @classmethod
    def of(cls, source: Source, columns: Mapping[str, Floats], complete: Collection[str]) -> Self | None:
        """Return the origin of modelled `columns` (n,) that have been read; None if nothing need be kept."""
        decided, rows = source.decided, len(next(iter(columns.values())))
        stamps = [stamp for stamp in stamps_of(source) if stamp.length]
        options = replace(decided.options, encoding=None, separator=None, sheet=None)
        spelled = {
            name: ColumnSchema(unit=column.unit, date_order=column.date_order)
            for name, column in decided.items()
            if column.unit or column.date_order
        }
        largest = {
            name: float(np.nanmax(np.abs(values), initial=0.0))
            for name, values in columns.items()
            if name in spelled and spelled[name].unit
        }
        origin = cls(Schema(options, spelled), largest, complete, stamps, rows)
        return origin if origin.guides_reading or stamps else None

    @property
    def guides_reading(self) -> bool:
        """Whether the table was read in some way that the completed cells do not show."""
        return bool(self.schema or self.schema.options.given)

    def as_seen_in(self, frame: "pd.DataFrame") -> Self:
        """Return the origin without the unit of any column that has since been given other numbers."""
        if not self.largest:
            return self
        numbers = {str(name).strip(): cells for name, cells in frame.items() if cells.dtype.kind in "fiu"}
        kept = {
            name: size
            for name, size in self.largest.items()
            if name in numbers and (numbers[name].abs() == size).any()
        }
        return replace(self, largest=kept)

    def of_copies(self, names: Collection[str]) -> Schema:
        """Return how to read copies with these column `names`. Their rows are chosen, their units gone."""
        missing_text = tuple(
            (name, text)
            for column, text in self.schema.options.missing_text or ()
            for name in ([column] if column else names)
            if name not in self.complete
        )
        options = replace(self.schema.options, where=None, missing_text=missing_text or None)
        return Schema(options, {name: column._replace(unit=None) for name, column in self.schema.items()})

    def of_fit(self, decided: Schema) -> Schema:
        """Return the schema of a fit that read the copies as was `decided`."""
        units = {name_key(name): column.unit for name, column in self.schema.items() if name in self.largest}
        columns = {
            name: column._replace(unit=column.unit or units.get(name_key(name)))
            for name, column in decided.items()
        }
        before, now = self.schema.options, decided.options
        missing_text = tuple(dict.fromkeys((before.missing_text or ()) + (now.missing_text or ())))
        where = f"({before.where}) and ({now.where})" if before.where and now.where else before.where
        return Schema(replace(now, missing_text=missing_text or None, where=where or now.where), columns)

    def to_text(self) -> str:
        """Return the origin as JSON."""
        stamps = [stamp._asdict() for stamp in self.stamps]
        return json.dumps([self.schema.to_record(), self.largest, list(self.complete), stamps, self.rows])

    @classmethod
    def from_text(cls, text: object) -> Self | None:
        """Return the origin that `to_text` wrote; None for any other text."""
        try:
            schema, largest, complete, records, rows = json.loads(str(text))
            sizes = {str(name): float(size) for name, size in largest.items()}
            stamps = [*map(Stamp.from_record, records)]
            return cls(Schema.from_record(schema), sizes, [*map(str, complete)], stamps, int(rows))
        except (DataError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            return None
