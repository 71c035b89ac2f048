"""The first rows that were read from each table, by which a fit knows the same rows again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from conjugant.support.arrays import Floats
from conjugant.tables.batches import Batch, Labels, take_rows
from conjugant.tables.files import DataFile
from conjugant.tables.table import Table

# So many rows of so many tables are kept.
OPENING_ROWS, _MOST_TABLES = 128, 256
# The first tables are each compared with all before, and are kept whole if they have few enough rows.
CLOSELY_COMPARED, _MOST_KEPT_ROWS = 8, 20_000


class Opening(NamedTuple):
    """The first `numbers` that were read from a table, by column. A few small tables are kept as well."""

    title: str
    file: DataFile | None
    numbers: Mapping[str, Floats]
    table: Table | None


@dataclass
class Openings:
    """The opening of each of a source's first `tables`, and the whole `first_batch`."""

    tables: list[Opening] = field(default_factory=list)
    first_batch: Batch | None = None

    def keep(self, table: Table, batch: Batch, rows: slice = slice(None)) -> None:
        """Keep the opening of a table, whose first rows are these `rows` of the batch."""
        if len(self.tables) >= _MOST_TABLES or not (own := range(batch.rows)[rows]):
            return
        self.first_batch = self.first_batch or (batch if len(own) == batch.rows else take_rows(batch, rows))
        # Tallied rows are in no order.
        columns = batch.columns.items() if batch.repeats is None else ()
        numbers = {
            name: column[rows][:OPENING_ROWS].copy()
            for name, column in columns
            if not isinstance(column, Labels)
        }
        is_kept = len(self.tables) < CLOSELY_COMPARED and len(own) <= _MOST_KEPT_ROWS
        self.tables.append(Opening(table.title, table.file, numbers, table if is_kept else None))
