"""One face for every kind of data that users pass."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar

from conjugant.errors import DataError, warn
from conjugant.tables.batches import Batch, Kind, Labels, coalesced
from conjugant.tables.cells.arrays import is_a
from conjugant.tables.conditions import RowCondition
from conjugant.tables.contents import describe
from conjugant.tables.files import DataFile
from conjugant.tables.inference import KnownLabels, SchemaInference, Texts, cells_in, texts_in
from conjugant.tables.levels import Identifiers
from conjugant.tables.openings import Openings
from conjugant.tables.options import NO_OPTIONS, ReadOptions
from conjugant.tables.parts import COPY_COLUMN, ROW_COLUMN, Parts, collected
from conjugant.tables.reader import Reader
from conjugant.tables.scanning import Scan
from conjugant.tables.schema import NO_SCHEMA, ColumnSchema, Schema
from conjugant.tables.selection import without_totals
from conjugant.tables.table import Table
from conjugant.tables.values.names import name_key

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class ArrowStream(Protocol):
    """A table of any library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Data: TypeAlias = (
    "Source | str | os.PathLike[str] | pd.DataFrame | pl.DataFrame | pl.LazyFrame | ArrowStream"
    " | Mapping[str, Any] | Iterable[Any]"
)
Result = TypeVar("Result")
Progress: TypeAlias = Callable[[int, int | None], None]

# The tables of an iterator must be held in memory to be looked into, so only so many are.
_MOST_AHEAD = 32
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")


class Source:
    """Rows from one or more tables, whose columns are matched by name. Nothing is read until it is needed.

    `notes` collects sentences about the reading that the user should see; the `cautions` among them
    have been warned of. `progress(done_bytes, total_bytes_or_None)` is called as files are read.
    """

    _checks_names = True
    _is_for_fitting = True
    # The schema of the fit that these data are for: as it was given, and with what had been read by then.
    _recalled: Schema | None = None
    _earlier = NO_SCHEMA

    def __init__(self, data: Data, options: ReadOptions, progress: Progress | None = None) -> None:
        self.data, self.progress = data, progress
        self.options = self._given = options
        self.notes: list[str] = []
        self.cautions: list[str] = []
        self.openings = Openings()
        self._known_labels: KnownLabels = {}
        self._read_names: dict[str, None] = {}
        self._current: list[Table] = []
        self._indexes: list[pd.Index[Any] | None] | None = None

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.data, self.options, self._given)

    @cached_property
    def _first(self) -> Table:
        return self._open_first()

    def _open_first(self) -> Table:
        # A table with no columns, such as an empty dict, says nothing about the names.
        if (first := next((table for table in self._parts.ahead() if table.names), None)) is None:
            raise DataError("The data have no columns: the table, list or iterator is empty.")
        given = self._given
        for name, _ in chain(given.types or (), given.missing_text or (), given.date_format or ()):
            if name and self._checks_names:
                first.position(name)
        return first

    @cached_property
    def _inference(self) -> SchemaInference:
        return SchemaInference(self.options, self._earlier, self._first, self._judged_by, self._survey)

    @cached_property
    def _condition(self) -> RowCondition | None:
        where = self.options.where
        return RowCondition(where, self._first, is_given=bool(self._given.where)) if where else None

    def _forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

    def recall(self, schema: Schema, labels: KnownLabels, for_fitting: bool = True) -> None:
        """Read as a fit's own data were read. Its `where` holds only for rows that are `for_fitting`."""
        if schema is self._recalled and for_fitting == self._is_for_fitting:
            return
        earlier = schema.options if for_fitting else replace(schema.options, where=None)
        is_new = schema.options != (self.options.earlier or NO_OPTIONS)
        self._recalled, self._earlier = schema, schema.merge(self.decided)
        self.options = self._given.after(earlier)
        self._known_labels, self._is_for_fitting = labels, for_fitting
        self._forget("_inference", "_condition")
        if is_new and "_parts" in vars(self):
            self._parts.reopen(self.options)
            if self._indexes is None or not self._parts.one_shot:
                self._forget("_first")

    @property
    def decided(self) -> Schema:
        """The schema of the columns that have been read, for a fit to keep."""
        if "_inference" not in vars(self):
            return self._earlier
        judged, remembered = self._inference.columns, self.options.remembered
        columns = {name: judged[name] for name in self._read_names if name in judged}
        return Schema(ReadOptions(**remembered) if remembered else NO_OPTIONS, columns)

    @property
    def schema(self) -> Schema:
        """What is decided about the table and each column, and what they hold. This reads all the rows."""
        kinds = {name: self.kind(name) for name in self.names if self.names.count(name) == 1}
        rows, contents = describe(self.names, (self._reader(table, kinds) for table in self.tables(kinds)))
        columns = {name: self._inference.columns.get(name, ColumnSchema()) for name in self.names}
        return Schema(self.options, columns, self._first.location, rows, contents, tuple(self.notes))

    @property
    def names(self) -> tuple[str, ...]:
        """The first table's column names, stripped."""
        return self._first.names

    @property
    def column_names(self) -> tuple[str, ...]:
        """The names without those of an index."""
        return self._first.column_names

    @property
    def default_names(self) -> tuple[str, ...]:
        """The names without unnamed columns, such as the index that R and pandas write."""
        names = self.column_names
        numbering = (COPY_COLUMN, ROW_COLUMN) if COPY_COLUMN in self.names else ()
        return tuple(name for name in names if not _UNNAMED.fullmatch(name) and name not in numbering)

    @property
    def index(self) -> "pd.Index[Any] | None":
        """The pandas index of the input. That of several frames is there once they have been read."""
        indexes: list[Any] = [self._some_rows(self._first).index] if self._indexes is None else self._indexes
        if not indexes or any(index is None for index in indexes):
            return None
        return indexes[0].append(indexes[1:]) if len(indexes) > 1 else indexes[0]  # type: ignore[no-any-return]

    @property
    def files(self) -> list[DataFile]:
        """The files behind the source, as far as it has been read."""
        return self._parts.files

    @property
    def paths(self) -> list[Path]:
        """Where the `files` are."""
        return [file.path for file in self.files]

    @property
    def imputed(self) -> "list[pd.DataFrame]":
        """The frames that are marked or numbered as imputations, as far as the source has been read."""
        return self._parts.imputed

    def holds_copies(self) -> bool:
        """Return whether a column or an index numbers several imputations of the same rows."""
        indexes = (frame.index for frame in self.imputed if hasattr(frame, "index"))
        numbered = (index for index in indexes if COPY_COLUMN in index.names)
        return COPY_COLUMN in self.names or any(len(index.unique(COPY_COLUMN)) > 1 for index in numbered)

    def resume(self, mark: Callable[[DataFile], None]) -> None:
        """Give only the new rows of each file that `mark` finds to have grown."""
        self._parts.resume(mark)

    def position(self, name: str) -> int:
        """Return where a column is among `names`."""
        # A Series is a column, until one of its labels is asked for: then it is a row of some frame.
        series: Any = self.data
        is_other = is_a(series, "pandas", "Series") and str(name) not in self.names
        labels = series.index if is_other and series.index.dtype.kind == "O" else ()
        if any(name_key(str(label)) == name_key(name) for label in labels):
            self.data = series.to_frame().T
            self._forget("_parts", "_first", "_inference")
        return self._first.position(name)

    def kind(self, name: str) -> Kind:
        """Return what the column holds. One with nothing in it counts as numbers."""
        self.position(name)
        if kind := self._inference.column(name).kind:
            return kind
        # A frame with no rows still has types, which a fit that starts from its prior needs.
        stored = next(cells_in(self._first, name), None) if self._first.typed else None
        return "text" if stored and not stored.rows and isinstance(stored.values, Labels) else "number"

    def expect(self, name: str, labels: Collection[str]) -> None:
        """Take these for a column's known labels, which are levels as they stand. Call it before reading."""
        self._known_labels = {**self._known_labels, name: dict.fromkeys(labels)}

    def read_by_value(self, name: str) -> None:
        """Label a column of numbers by their values, so that $9.90 is 9.9."""
        if self.kind(name) == "number":
            self._inference.columns[name] = self._inference.columns[name]._replace(as_written=False)

    def read_as_identifiers(self, name: str) -> None:
        """Give a column's labels as they stand. They are many, and aB3 is not Ab3. Call it before reading."""
        self._inference.levels[name] = Identifiers()

    def _ahead(self, name: str) -> Iterator[Table]:
        """Return the tables, with at least this column, that can be looked into without using them up."""
        tables = (table for table in self._parts.ahead() if table.names)
        return chain(self._current, islice(tables, _MOST_AHEAD)) if self._parts.one_shot else tables

    def _judged_by(self, name: str) -> Iterator[Table]:
        """Return the rows that a column is judged by: those that are kept, unless it decides which are."""
        is_deciding = self._condition is not None and name in self._condition.names
        return self._ahead(name) if is_deciding else map(self._some_rows, self._ahead(name))

    def _survey(self, name: str, as_labels: bool) -> Iterable[Texts]:
        missing_text = self._inference.column(name).missing_text
        return chain.from_iterable(texts_in(table, name, missing_text) for table in self._judged_by(name))

    def _reader(self, table: Table, wanted: Mapping[str, Kind]) -> Reader:
        self._read_names |= dict.fromkeys(self._with_deciding(wanted))
        return Reader(
            table, wanted, self._inference, partial(self._inference.levels_of, known=self._known_labels)
        )

    def _some_rows(self, table: Table) -> Table:
        """Return the table without the rows that the options leave out."""
        if table.options.total_row == "skip" and table.typed:
            table = without_totals(table)
        if (condition := self._condition) is None:
            return table
        return condition.rows_of(table, self._inference, {name: self.kind(name) for name in condition.names})

    def _with_deciding(self, columns: Iterable[str]) -> list[str]:
        """Return the columns, and those that decide which rows are kept."""
        return [*columns, *(self._condition.names if self._condition else ())]

    def _whole_tables(self, columns: Iterable[str], rereadable: bool) -> Iterator[Table]:
        """Return every table from the first, with at least these columns."""
        return (table for table in self._parts.tables(spool=rereadable) if table.names)

    def tables(self, columns: Iterable[str], rereadable: bool = False) -> Iterator[Table]:
        """Yield every table with only the rows that are kept, and take its notes once it has been read."""
        for name in self._with_deciding([]):
            self.kind(name)
        for table in self._whole_tables(columns, rereadable):
            self._current = [table]
            yield self._some_rows(table)
            self._take_notes(table)
        self._current = []

    def _take_notes(self, table: Table) -> None:
        for written in table.notes + table.cautions:
            # Notes go into model files and reports, which must not show the user's folders.
            note = written.replace(table.file.title, table.file.name) if table.file else written
            self._note(note, is_caution=written in table.cautions)

    def _note(self, note: str, is_caution: bool) -> None:
        if note not in self.notes:
            self.notes.append(note)
            if is_caution:
                self.cautions.append(note)
                warn(note)

    def batches(
        self, wanted: Mapping[str, Kind], rereadable: bool = False, tallied: bool = False
    ) -> Iterator[Batch]:
        """Return the wanted columns in the wanted kinds: Labels for "text", and float64 for the rest.

        `rereadable` keeps what an iterator gives in a temporary file, so that it can be read again.
        `tallied` lets like rows come as one with `repeats`, out of order and with no true `place`.
        """
        for name in wanted:
            self.position(name)
            self._inference.column(name)
        batches = self._batches(wanted, rereadable, tallied and bool(wanted))
        return coalesced(batches) if self._parts.several else batches

    def _batches(self, wanted: Mapping[str, Kind], rereadable: bool, tallied: bool) -> Iterator[Batch]:
        indexes: list[pd.Index[Any] | None] = []
        done = rows = 0
        measured = set(self._inference.measured)
        scan = Scan(partial(self._reader, wanted=wanted), self._some_rows, tallied, self._is_for_fitting)
        self.openings = scan.openings
        may_join = bool(wanted) and self._parts.several and not self._parts.one_shot
        for run, batches in scan.runs(self.tables(wanted, rereadable), may_join):
            files = [table.file for table in run if table.file]
            for batch in batches:
                # A warning about the reading comes before any error that the rows give rise to.
                self._take_notes(run[0])
                if self.progress and files:
                    self.progress(done + sum(file.done for file in files), self._parts.total_bytes)
                rows += batch.rows
                yield batch
            if self.progress and files:
                self.progress(done := done + sum(file.size for file in files), self._parts.total_bytes)
            if rows:
                self._inference.measured.update(wanted)
            for table in run:
                indexes.append(table.index)
                self._take_notes(table)
        self._indexes, self._inference.measured = indexes, measured
        if self._condition and self._earlier is NO_SCHEMA:
            absent = self._condition.absent_label()
            if not rows:
                raise DataError(f"There is no row where {self.options.where}. {absent}".rstrip())
            if absent:
                self._note(absent, is_caution=True)

    def in_fixed_order(self, columns: Iterable[str]) -> Self:
        """Return this source with its rows in one order on every pass, so that passes match by position.

        A lazy query or a Dask frame promises no order. So it is run once, for these `columns`.
        """
        if (data := self._run_once(self._with_deciding(columns))) is not self.data:
            self.data, self._checks_names = data, False
            self._forget("_parts", "_first")
        return self

    def _run_once(self, columns: Sequence[str]) -> Any:
        return collected(self.data, columns)

    def fold(
        self,
        columns: Iterable[str],
        work: Callable[["Source"], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Return `work(source)`, which reads only `columns`. On a cluster, partitions' results are merged."""
        return work(self)
