"""Reading one table's chunks as batches, by its schema."""

from collections.abc import Callable, Iterator, Mapping

from conjugant.errors import DataError, unknown_name
from conjugant.tables.batches import Batch, Column, Kind, Labels
from conjugant.tables.inference import Inference, as_text
from conjugant.tables.levels import Levels
from conjugant.tables.spelling import Spelling
from conjugant.tables.table import Chunk, Table
from conjugant.tables.values.conversion import as_labels, as_values
from conjugant.tables.values.labels import relabel


class Reader:
    """Gives the `wanted` columns of a table in the wanted kinds. `levels(name)` holds a column's labels."""

    def __init__(
        self, table: Table, wanted: Mapping[str, Kind], inference: Inference, levels: Callable[[str], Levels]
    ) -> None:
        self._table, self._wanted, self._levels = table, wanted, levels
        self.positions = {name: table.position(name) for name in wanted}
        self._refuse_stand_ins(inference)
        self._spelling = Spelling(inference, table, wanted)
        # A format is given this very mapping, so that it learns of a mark that a late cell settles.
        self.spellings: dict[int, tuple[str | None, str | None]] = {}
        self._share_spellings()

    def _refuse_stand_ins(self, inference: Inference) -> None:
        """A column whose name is only like the one that is asked for must not stand in for another."""
        asked = list(self.positions.values())
        for name, position in self.positions.items():
            found = self._table.names[position]
            if found != name and (inference.columns[name].exact_name or asked.count(position) > 1):
                place = f"In {self._table.title}: " if self._table.title else ""
                raise DataError(f"{place}{unknown_name('column', name, [])} It is another than {found!r}.")

    def _share_spellings(self) -> None:
        for name, column in self._spelling.columns.items() if not self._table.typed else ():
            if self._wanted[name] == "number":
                self.spellings[self.positions[name]] = column.decimal, column.unit

    def chunks(self, tallied: bool = False) -> Iterator[Chunk]:
        """The table's cells in these columns."""
        chunks = self._table.tallied_chunks if tallied else self._table.chunks
        return chunks(sorted(self.positions.values()), self.spellings)

    def batch(self, chunk: Chunk) -> Batch:
        """One chunk, with its columns by the names wanted."""
        columns = {name: self.column(name, chunk) for name in self.positions}
        self._share_spellings()
        return Batch(columns, chunk.rows, chunk.place, chunk.repeats)

    def column(self, name: str, chunk: Chunk) -> Column:
        """One of a chunk's columns."""
        raw, place = chunk.columns[self.positions[name]], chunk.place
        column, kind = self._spelling.columns[name], self._wanted[name]
        if column.date_format:
            raw = as_text(raw)
        if isinstance(raw.values, Labels) and (raw.kind is None or kind != "text"):
            column = self._spelling.settle(name, raw.values.levels)
        if kind != "text":
            return as_values(raw, name, column, kind, place)
        labels = as_labels(raw, column)
        levels = self._levels(name).match(labels.levels, raw.kind not in (None, "text"), raw.kind == "text")
        return labels if levels is labels.levels else relabel(labels.codes, levels, labels.declared)
