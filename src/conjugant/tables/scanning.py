"""One pass over a source's tables, which gives the batches of their new rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, compress

from conjugant.tables.batches import Batch, take_rows
from conjugant.tables.formats import open_table
from conjugant.tables.joining import runs_of_like
from conjugant.tables.openings import Openings
from conjugant.tables.reader import Reader
from conjugant.tables.selection import may_hold_totals, refuse_totals, refusing_totals
from conjugant.tables.table import Table

# A run of small tables ends once it has so many cells or bytes.
_RUN_SIZE = 2**20


@dataclass
class Scan:
    """Reads each table by its `reader`. `some_rows` gives a table without the rows that are left out.

    Like rows may be `tallied`. In rows that are `for_fitting`, totals are refused.
    """

    reader: Callable[[Table], Reader]
    some_rows: Callable[[Table], Table]
    tallied: bool
    for_fitting: bool
    openings: Openings = field(default_factory=Openings)

    def runs(self, tables: Iterable[Table], may_join: bool) -> Iterator[tuple[list[Table], Iterable[Batch]]]:
        """Yield the tables with their batches: a run of small ones at once, or else each by itself."""
        for run in runs_of_like(tables, lambda table: table.as_small() if may_join else None, _RUN_SIZE):
            if len(run) > 1 and (joined := self.reader(run[0]).joined(run)):
                yield run, [self._run_batch(run, *joined)]
            else:
                yield from (([table], self._table_batches(table)) for table in run)

    def _run_batch(self, run: Sequence[Table], batch: Batch, rows: Sequence[int]) -> Batch:
        if self._refuses_totals(run[0]):
            for table in compress(run, may_hold_totals(batch, rows)):
                refuse_totals(table)
        # The rows of a text file would have been tallied, had it been read by itself.
        ordered = Batch({}, batch.rows, str) if self.tallied and not run[0].typed else batch
        for table, size, stop in zip(run, rows, accumulate(rows), strict=True):
            self.openings.keep(table, ordered, slice(stop - size, stop))
        return batch

    def _table_batches(self, table: Table) -> Iterator[Batch]:
        # A file that has grown starts with rows that a fit has counted.
        counted = 0
        if table.file and table.file.counted:
            earlier = self.some_rows(open_table(table.file.as_counted(), table.options, ""))
            counted = sum(chunk.rows for chunk in earlier.chunks([]))
        reader, is_first = self.reader(table), True
        batches: Iterator[Batch] = map(reader.batch, reader.chunks(self.tallied and not counted))
        for batch in refusing_totals(batches, table) if self._refuses_totals(table) else batches:
            if counted < batch.rows:
                new = take_rows(batch, slice(counted, None)) if counted > 0 else batch
                if is_first:
                    self.openings.keep(table, new)
                yield new
                is_first = False
            counted -= batch.rows

    def _refuses_totals(self, table: Table) -> bool:
        # A file of text has had its totals skipped. Here they would be a row that the user can see and drop.
        return table.typed and table.options.total_row is None and self.for_fitting
