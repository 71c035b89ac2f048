"""Reading one table's chunks as batches, by its schema."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from conjugant.errors import DataError, unknown_name
from conjugant.support.arrays import Floats
from conjugant.tables.batches import Batch, Column, Kind, Labels, places_in_turn
from conjugant.tables.conversion import NotInferredError, as_labels, as_values
from conjugant.tables.inference import SchemaInference, as_text
from conjugant.tables.levels import Levels, have_one_spelling
from conjugant.tables.options import column_option
from conjugant.tables.spelling import Spelling
from conjugant.tables.table import Chunk, Table
from conjugant.tables.values.labels import relabel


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

    def batch(self, chunk: Chunk) -> Batch:
        """Return one chunk, with its columns by the names wanted."""
        columns = {name: self.column(name, chunk) for name in self.positions}
        return Batch(columns, chunk.rows, chunk.place, chunk.repeats)

    def column(self, name: str, chunk: Chunk) -> Column:
        """Return one of a chunk's columns, once the schema has all that its cells depend on."""
        while True:
            try:
                return self._converted(name, chunk)
            except NotInferredError as error:
                matter = error.matter
            self._spelling.infer(name, matter)

    def joined(self, run: Sequence[Table]) -> tuple[Batch, list[int]] | None:
        """Return a run of small tables like this one as one batch, and how many rows each has.

        The result is None where a cell might mean something else in its own table than among them all.
        """
        joined = self.table.joined(run, sorted(self.positions.values()), self._spelling.marks)
        if joined is None:
            return None
        stored, parts = joined
        rows = [part.rows for part in parts]
        chunk = Chunk(stored, sum(rows), places_in_turn([part.place for part in parts], rows))
        if any(self._may_differ(name, chunk) for name in self.positions):
            return None
        try:
            columns = {name: self._converted(name, chunk) for name in self.positions}
        except (NotInferredError, DataError):
            return None
        return Batch(columns, chunk.rows, chunk.place), rows

    def _may_differ(self, name: str, chunk: Chunk) -> bool:
        """Return whether a run's texts would take the spelling of its first table, or of each other."""
        cells, column = chunk.columns[self.positions[name]].raw.values, self._spelling.columns[name]
        if not isinstance(cells, Labels):
            return False
        if self._wanted[name] == "text":
            return not have_one_spelling(cells.levels)
        return column.decimal is not None or column.unit is not None

    def _converted(self, name: str, chunk: Chunk) -> Column:
        raw, place = chunk.columns[self.positions[name]].raw, chunk.place
        column, kind = self._spelling.columns[name], self._wanted[name]
        if column.date_format:
            raw = as_text(raw)
        if kind != "text":
            values = as_values(raw, name, column, kind, place)
            if not column.unit and self._inference.columns[name].unit == "%":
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
