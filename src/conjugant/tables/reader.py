"""Reading one table's chunks as batches, by its schema."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from conjugant.errors import DataError, unknown_name
from conjugant.support.arrays import Floats
from conjugant.tables.batches import Batch, Column, Kind, Labels, places_in_turn
from conjugant.tables.conversion import as_labels, as_values
from conjugant.tables.inference import SchemaInference, as_text
from conjugant.tables.levels import Levels, have_one_spelling
from conjugant.tables.options import column_option
from conjugant.tables.spelling import Spelling
from conjugant.tables.table import Chunk, Table
from conjugant.tables.values.dates import plain_iso_days
from conjugant.tables.values.labels import RawColumn, relabel


class Reader:
    """Gives the `wanted` columns of a table in the wanted kinds. `levels(name)` holds a column's labels."""

    def __init__(
        self,
        table: Table,
        wanted: Mapping[str, Kind],
        inference: SchemaInference,
        levels: Callable[[str], Levels],
    ) -> None:
        self.table, self._wanted, self._inference, self._levels = table, wanted, inference, levels
        self.positions = {name: table.position(name) for name in wanted}
        # A column whose name is only like the one that is asked for must not stand in for another.
        asked = list(self.positions.values())
        for name, position in self.positions.items():
            nearest = table.names[position]
            if nearest != name and (inference.column(name).exact_name or asked.count(position) > 1):
                problem = f"{unknown_name('column', name, [])} The column {nearest!r} is a different one."
                raise DataError(f"In {table.title}: {problem}" if table.title else problem)
        self._spelling = Spelling(inference, table, wanted)

    def chunks(self, tally: bool = False) -> Iterator[Chunk]:
        """Return the table's cells in these columns."""
        return self.table.chunks(sorted(self.positions.values()), self._spelling.marks, tally)

    def joined(self, run: Sequence[Table]) -> tuple[Batch, list[int]] | None:
        """Return a run of small tables like this one as one batch, and how many rows each has.

        The result is None where a cell might mean something else in its own table than among them all.
        """
        joined = self.table.joined(run, sorted(self.positions.values()), self._spelling.marks)
        if joined is None:
            return None
        columns, parts = joined
        if not all(self._is_plain(name, columns[at].raw) for name, at in self.positions.items()):
            return None
        rows = [part.rows for part in parts]
        place = places_in_turn([part.place for part in parts], rows)
        return self.batch(Chunk(columns, sum(rows), place)), rows

    def _is_plain(self, name: str, raw: RawColumn) -> bool:
        """Return whether the cells are spelled in a way that leaves a table nothing to decide."""
        column, wanted = self._spelling.columns[name], self._wanted[name]
        if not isinstance(raw.values, Labels):
            return not column.date_format
        texts, kind = raw.values.levels, column.kind if wanted == "text" else wanted
        if kind == "date":
            return plain_iso_days(texts) is not None
        if kind == "boolean" or wanted != "text":
            return False
        return have_one_spelling(texts) and (kind != "number" or all(map(str.isdecimal, texts)))

    def batch(self, chunk: Chunk) -> Batch:
        """Return one chunk, with its columns by the names wanted."""
        columns = {name: self.column(name, chunk) for name in self.positions}
        return Batch(columns, chunk.rows, chunk.place, chunk.repeats)

    def column(self, name: str, chunk: Chunk) -> Column:
        """Return one of a chunk's columns."""
        raw, place = chunk.columns[self.positions[name]].raw, chunk.place
        column, kind = self._spelling.columns[name], self._wanted[name]
        if column.date_format:
            raw = as_text(raw)
        if isinstance(raw.values, Labels) and (raw.kind is None or kind != "text"):
            column = self._spelling.settle(name, raw.values.levels)
        if kind != "text":
            values = as_values(raw, name, column, kind, place)
            if column.unit is None and self._inference.columns[name].unit == "%":
                self._refuse_bare_percentages(name, values, place)
            return values
        labels = as_labels(raw, column, self._levels(name).has)
        # A number that is labelled by its value has lost its spelling, as a stored one has.
        is_value = raw.kind not in (None, "text") or (raw.kind is None and column.as_written is False)
        levels = self._levels(name).match(labels.levels, is_value, raw.kind == "text")
        return labels if levels is labels.levels else relabel(labels.codes, levels, labels.declared)

    def _refuse_bare_percentages(self, name: str, values: Floats, place: Callable[[int], str]) -> None:
        if name not in self._inference.declared and (is_large := np.abs(values) > 1).any():
            row = int(is_large.argmax())
            raise DataError(
                f"Column {name!r} was in percentages, read as fractions, and has a bare {values[row]:g} in "
                f"{place(row)}. Write it as {values[row]:g}% or as a fraction. If it is a fraction already, "
                f"give {column_option('types', name, 'number')}."
            )
