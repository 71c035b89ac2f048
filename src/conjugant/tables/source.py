"""One face for every kind of data that users pass."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from conjugant.errors import DataError, warn
from conjugant.support.arrays import Booleans
from conjugant.tables.batches import Batch, Kind, Labels, _copied, coalesced, take_rows
from conjugant.tables.contents import describe
from conjugant.tables.files import DataFile
from conjugant.tables.formats.cells import is_a
from conjugant.tables.formats.memory import pandas_frame
from conjugant.tables.inference import Inference, Texts, texts_in
from conjugant.tables.levels import Levels
from conjugant.tables.options import NO_OPTIONS, ReadOptions, option
from conjugant.tables.parts import Parts
from conjugant.tables.reader import Reader
from conjugant.tables.schema import NO_SCHEMA, ColumnSchema, Schema
from conjugant.tables.selection import Condition, SomeRows
from conjugant.tables.table import (
    COPY_COLUMN,
    OPENING_ROWS,
    ROW_COLUMN,
    UNNAMED,
    Chunk,
    RawColumn,
    Table,
    name_key,
    tidy,
)
from conjugant.tables.totals import refusing_totals, without_totals
from conjugant.tables.values.numerals import MISSING_LABELS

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
# The labels that a fit has, by column.
KnownLabels: TypeAlias = Mapping[str, Collection[str]]

# The tables of an iterator must be held in memory to be looked into, so only so many are.
_MOST_AHEAD = 32


class Opening(NamedTuple):
    """A table's first rows as they were read. Of a few small tables, the `table` itself is kept too."""

    title: str
    file: DataFile | None
    batch: Batch
    table: Table | None


class Source:
    """Rows from one or more tables, whose columns are matched by name. Nothing is read until it is needed.

    `notes` collects sentences about the reading that the user should see; the `cautions` among them
    have been warned of. `progress(done_bytes, total_bytes_or_None)` is called as files are read.
    """

    _checks_names = True
    _recalled: Schema | None = None

    def __init__(self, data: Data, options: ReadOptions, progress: Progress | None = None) -> None:
        self.notes: list[str] = []
        self.cautions: list[str] = []
        self.progress = progress
        self.data = data
        self.options = self._given = options
        self._earlier = NO_SCHEMA
        self._known_labels: KnownLabels = {}
        self._is_for_fitting = True
        self._levels: dict[str, Levels] = {}
        self._read_names: dict[str, None] = {}
        self._current: list[Table] = []
        self.openings: list[Opening] = []
        self.first_batch: Batch | None = None
        self._indexes: list[pd.Index[Any] | None] | None = None

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self.data, self.options)

    @cached_property
    def _first(self) -> Table:
        # A table with no columns, such as an empty dict, says nothing about the names.
        for table in self._parts.ahead():
            if table.names:
                given = self._given
                for name, _ in chain(given.types or (), given.missing_text or (), given.date_format or ()):
                    if name and self._checks_names:
                        table.position(name)
                return table
        raise DataError("The data have no columns: the table, list or iterator is empty.")

    @cached_property
    def _inference(self) -> Inference:
        return Inference(self.options, self._earlier, self._samples, self._survey)

    @cached_property
    def _condition(self) -> Condition | None:
        if not self.options.where:
            return None
        try:
            return Condition(self.options.where, self.names, self._first.position)
        except DataError as error:
            if self._given.where:
                raise DataError(
                    f"In where, a label goes in quotes, and any other word names a column. {error}"
                ) from None
            raise DataError(
                f"This fit takes the rows where {self.options.where}. {error} To take every row, give "
                f"{option('where', '')}."
            ) from None

    def recall(self, schema: Schema, labels: KnownLabels, for_fitting: bool = True) -> None:
        """Read as a fit's own data were read. Its `where` holds only for rows that are `for_fitting`."""
        if schema is self._recalled and for_fitting == self._is_for_fitting:
            return
        before, earlier, self._recalled = self.options, schema.options, schema
        self.options = self._given.after(earlier if for_fitting else replace(earlier, where=None))
        self._earlier, self._known_labels, self._is_for_fitting = (
            schema.merge(self.decided),
            labels,
            for_fitting,
        )
        self._levels = {}
        for cached in ("_inference", "_condition"):
            vars(self).pop(cached, None)
        if "_parts" in vars(self) and earlier != (before.earlier or NO_OPTIONS):
            self._parts.reopen(self.options)
            if self._indexes is None or not self._parts.one_shot:
                vars(self).pop("_first", None)

    @property
    def decided(self) -> Schema:
        """The schema of the columns that have been read, for a fit to keep."""
        if "_inference" not in vars(self):
            return self._earlier
        columns = {
            name: self._inference.columns[name]
            for name in self._read_names
            if name in self._inference.columns
        }
        remembered = self.options.remembered
        return Schema(ReadOptions(**remembered) if remembered else NO_OPTIONS, columns)

    @property
    def schema(self) -> Schema:
        """What is decided about the table and each column, and what they hold. This reads all the rows."""
        names = [name for name in self.names if self.names.count(name) == 1]
        kinds = {name: self.kind(name) for name in names}
        readers = ((table, self._reader(table, kinds)) for table in self._tables(names))
        rows, contents = describe(self.names, readers, partial(self._report, done_bytes=0))
        columns = {name: self._inference.columns.get(name, ColumnSchema()) for name in self.names}
        return Schema(self.options, columns, self._first.location, rows, contents, tuple(self.notes))

    @property
    def names(self) -> tuple[str, ...]:
        """The first table's column names, stripped."""
        return self._first.names

    @property
    def default_names(self) -> tuple[str, ...]:
        """The names without unnamed columns, such as the index that R and pandas write."""
        numbering = (COPY_COLUMN, ROW_COLUMN) if COPY_COLUMN in self.names else ()
        own = self.names[: len(self.names) - self._first.index_levels]
        return tuple(name for name in own if not UNNAMED.fullmatch(name) and name not in numbering)

    @property
    def index(self) -> "pd.Index[Any] | None":
        """The pandas index of the input. That of several frames is there once they have been read."""
        indexes = [self._some_rows(self._first).index] if self._indexes is None else self._indexes
        known = [index for index in indexes if index is not None]
        if not known or len(known) < len(indexes):
            return None
        return known[0].append(known[1:]) if len(known) > 1 else known[0]

    @property
    def files(self) -> list[DataFile]:
        """The files behind the source, as far as it has been read."""
        return self._parts.files

    @property
    def paths(self) -> list[Path]:
        """Where the `files` are."""
        return [file.path for file in self.files]

    def position(self, name: str) -> int:
        """Where a column is among `names`."""
        if is_a(series := self.data, "pandas", "Series") and str(name) not in self.names:
            self._try_as_row(series, name)
        return self._first.position(name)

    def _try_as_row(self, series: Any, name: str) -> None:
        """A Series is a column, until one of its labels is asked for: then it is a row of some frame."""
        if series.index.dtype.kind == "O" and name_key(name) in map(name_key, map(str, series.index)):
            self.data = series.to_frame().T
            del self._parts, self._first
            vars(self).pop("_inference", None)

    def holds_copies(self) -> bool:
        """Whether a column or an index numbers several imputations of the same rows."""
        indexes = (frame.index for frame in self.imputed if hasattr(frame, "index"))
        numbered = (index for index in indexes if COPY_COLUMN in index.names)
        return COPY_COLUMN in self.names or any(len(index.unique(COPY_COLUMN)) > 1 for index in numbered)

    @property
    def imputed(self) -> "list[pd.DataFrame]":
        """The frames that are marked or numbered as imputations, as far as the source has been read."""
        return self._parts.imputed

    def resume(self, mark: Callable[[DataFile], None]) -> None:
        """Give only the new rows of each file that `mark` finds to have grown."""
        self._parts.resume(mark)

    def kind(self, name: str) -> Kind:
        """What the column holds. One with nothing in it counts as numbers."""
        self.position(name)
        if kind := self._inference.column(name, self._first).kind:
            return kind
        # A frame with no rows still has types, which a fit that starts from its prior needs.
        stored = next(self._first.samples(self.position(name)), None) if self._first.typed else None
        return "text" if stored and not stored.rows and isinstance(stored.values, Labels) else "number"

    def expect(self, name: str, labels: Collection[str]) -> None:
        """Take these for a column's known labels, which are levels as they stand. Call it before reading."""
        self._known_labels = {**self._known_labels, name: dict.fromkeys(labels)}

    def read_by_value(self, name: str) -> None:
        """Label a column of numbers by their values, so that $9.90 is 9.9."""
        if self.kind(name) == "number":
            self._inference.columns[name] = self._inference.columns[name]._replace(as_written=False)

    def _held(self) -> Iterator[Table]:
        """The tables that can be looked into without using them up."""
        if not self._parts.one_shot:
            return (table for table in self._parts.ahead() if table.names)
        return chain(
            self._current, islice((table for table in self._parts.ahead() if table.names), _MOST_AHEAD)
        )

    def _kept(self, name: str, tables: Iterable[Table]) -> Iterator[Table]:
        """The rows that a column is judged by: those that are kept, unless it decides which are."""
        is_deciding = self._condition is not None and name in self._condition.names
        return (table if is_deciding else self._some_rows(table) for table in tables)

    def _samples(self, name: str) -> Iterator[RawColumn]:
        for table in self._kept(name, self._held()):
            position = table.position(name)
            # A table may show only the type of a column of numbers, which is too little to find dates in.
            may_be_dates = self.options.date_format or self.options.types
            yield from Table.samples(table, position) if may_be_dates else table.samples(position)

    def _survey(self, name: str, column: ColumnSchema, as_labels: bool) -> Iterable[Texts]:
        return chain.from_iterable(
            texts_in(table, name, column.missing_text) for table in self._kept(name, self._held())
        )

    def _levels_of(self, name: str) -> Levels:
        if name not in self._levels:
            column, earlier = self._inference.columns[name], self._earlier.find(name)
            known = self._known_labels.get(name, ())
            as_written = earlier.as_written if earlier else True
            self._levels[name] = levels = Levels(known, name, self.options.lookalikes, as_written)
            if self.options.lookalikes == "merge" and column.kind == "text":
                # The commonest spelling stands for the rest, whatever the order of the rows.
                counts = sum(
                    (Counter(run.counts) for run in self._survey(name, column, True)), Counter[str]()
                )
                texts = sorted(counts, key=lambda text: (-counts[text], text))
                levels.match(list(dict.fromkeys(tidy(text) for text in texts if text not in MISSING_LABELS)))
        return self._levels[name]

    def _reader(
        self, table: Table, wanted: Mapping[str, Kind], levels: Callable[[str], Levels] | None = None
    ) -> Reader:
        for name in wanted:
            self._inference.column(name, self._first)
        self._read_names |= dict.fromkeys(wanted)
        return Reader(table, wanted, self._inference, levels or self._levels_of)

    def _some_rows(self, table: Table) -> Table:
        """The table without the rows that the options leave out."""
        if self.options.total_row == "skip" and table.typed:
            table = without_totals(table)
        if (condition := self._condition) is None:
            return table
        levels = {
            name: Levels(condition.labels[name], name, self.options.lookalikes, True)
            for name in condition.names
        }
        kinds = {name: self.kind(name) for name in condition.names}
        reader = self._reader(table, kinds, levels.__getitem__)
        table.notes.append(f"Only the rows where {self.options.where} are read.")
        return SomeRows(table, sorted(reader.positions.values()), partial(_meets, condition, reader, kinds))

    def _whole_tables(self, columns: Iterable[str], rereadable: bool) -> Iterator[Table]:
        """Every table from the first, with at least these columns."""
        first = self._first
        return (table for table in self._parts.tables(spool=rereadable) if table.names or table is first)

    def _tables(self, columns: Iterable[str], rereadable: bool = False) -> Iterator[Table]:
        for name in self._condition.names if self._condition else ():
            self.kind(name)
        for table in self._whole_tables(columns, rereadable):
            self._current = [table]
            yield self._some_rows(table)
        self._current = []

    def batches(
        self, wanted: Mapping[str, Kind], rereadable: bool = False, tallied: bool = False
    ) -> Iterator[Batch]:
        """The wanted columns in the wanted kinds: Labels for "text", and float64 for the rest.

        `rereadable` keeps what an iterator gives in a temporary file, so that it can be read again.
        `tallied` lets like rows come as one with `repeats`, out of order and with no true `place`.
        """
        for name in wanted:
            self.position(name)
            self._inference.column(name, self._first)
        batches = self._batches(wanted, rereadable, tallied)
        return coalesced(batches) if self._parts.several else batches

    def _batches(self, wanted: Mapping[str, Kind], rereadable: bool, tallied: bool) -> Iterator[Batch]:
        indexes, done, rows = [], 0, 0
        measured = set(self._inference.measured)
        self.openings, self.first_batch = [], None
        for table in self._tables(wanted, rereadable):
            indexes.append(table.index)
            for number, batch in enumerate(self._table_batches(table, wanted, tallied)):
                self._report(table, done + (table.file.done if table.file else 0))
                if not number and len(self.openings) < 256:
                    self.first_batch = self.first_batch or batch
                    is_kept = len(self.openings) < 8 and batch.rows <= 20_000
                    first = _copied(take_rows(batch, slice(OPENING_ROWS)))
                    first = replace(
                        first, place=str, columns={} if batch.repeats is not None else first.columns
                    )
                    self.openings.append(Opening(table.title, table.file, first, table if is_kept else None))
                rows += batch.rows
                yield batch
            done += table.file.size if table.file else 0
            if rows and self._parts.several:
                self._inference.measured.update(wanted)
            self._report(table, done)
        self._indexes = indexes
        self._inference.measured = measured
        if self._condition and self._earlier is NO_SCHEMA:
            absent = self._condition.absent_label()
            if not rows:
                raise DataError(f"There is no row where {self.options.where}. {absent}".rstrip())
            if absent and absent not in self.notes:
                self.notes.append(absent)
                self.cautions.append(absent)
                warn(absent)

    def _table_batches(self, table: Table, wanted: Mapping[str, Kind], tallied: bool) -> Iterator[Batch]:
        counted = 0
        if table.file and table.file.counted:
            counted = sum(
                chunk.rows for chunk in self._some_rows(self._parts.as_counted(table.file)).chunks([0], {})
            )
        reader = self._reader(table, wanted)
        batches: Iterator[Batch] = map(reader.batch, reader.chunks(tallied and not counted))
        # A file of text has had its totals skipped. Here they would be a row that the user can see and drop.
        if table.typed and self.options.total_row is None and self._is_for_fitting:
            batches = refusing_totals(batches, table)
        for batch in batches:
            if counted < batch.rows:
                yield take_rows(batch, slice(counted, None)) if counted > 0 else batch
            counted -= batch.rows

    def in_fixed_order(self, columns: Iterable[str]) -> Self:
        """This source, with rows that are in one order on every pass, so that passes match by position.

        A lazy query or a Dask frame promises no order. So it is run once, for these `columns`.
        """
        wanted = [*columns, *(self._condition.names if self._condition else ())]
        if (data := self._run_once(self.data, wanted)) is not self.data:
            self.data, self._checks_names = data, False
            del self._parts, self._first
        return self

    def _run_once(self, data: Any, columns: Sequence[str]) -> Any:
        if isinstance(data, list | tuple) and any(is_a(part, "polars", "LazyFrame") for part in data):
            return [self._run_once(part, columns) for part in data]
        if not is_a(data, "polars", "LazyFrame"):
            return data
        keys, names = set(map(name_key, columns)), data.collect_schema().names()
        return data.select([name for name in names if name_key(name) in keys] or names[:1]).collect()

    def fold(
        self,
        columns: Iterable[str],
        work: Callable[["Source"], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """`work` on the rows, which reads only `columns`. On a cluster each partition's result is merged."""
        return work(self)

    def _report(self, table: Table, done_bytes: int) -> None:
        for written in table.notes + table.cautions:
            # Notes go into model files and reports, which must not show the user's folders.
            note = written.replace(table.file.title, table.file.name) if table.file else written
            if note not in self.notes:
                self.notes.append(note)
                if written in table.cautions:
                    self.cautions.append(note)
                    warn(note)
        if self.progress is not None and table.file is not None:
            self.progress(done_bytes, self._parts.total_bytes)

    def _pieces(self) -> "Iterator[tuple[Sequence[str], Sequence[Any], pd.Index[Any] | None]]":
        """Runs of rows: the columns' names, the columns as they were given, and their index."""
        usual = {name_key(name): name for name in self.names}
        for table in self._tables(self.names):
            # Later tables may spell a name in another way.
            own = table.names[: len(table.names) - table.index_levels]
            names = [name if name in self.names else usual.get(name_key(name), name) for name in own]
            yield from ((names, piece, table.index) for piece in table.pieces() if piece and len(piece[0]))

    def frames(self) -> "Iterator[pd.DataFrame]":
        """Every column as it was given, with the rows of `batches`. Cells of text files stay text."""
        return starmap(pandas_frame, self._pieces())

    def beside(self, results: "pd.DataFrame") -> Iterator[dict[str, Any]]:
        """For `write_table`: those columns, then their rows' `results`. A name in both gets _input."""
        start, own = 0, self.names[: len(self.names) - self._first.index_levels]
        for names, columns, _ in self._pieces() if len(results) else [(own, [[]] * len(own), None)]:
            part = results.iloc[start : (start := start + len(columns[0]))]
            written: dict[str, Any] = {}
            for name, column in zip(names, columns, strict=True):
                distinct = f"{name}_input" if name in results.columns else name
                while distinct in written or (distinct != name and distinct in self.names):
                    distinct += "_"
                written[distinct] = column
            yield written | {name: part[name] for name in part.columns}


def _meets(
    condition: Condition, reader: Reader, kinds: Mapping[str, Kind], chunk: Chunk, first_row: int
) -> Booleans:
    return condition.holds(reader.batch(chunk), kinds)
