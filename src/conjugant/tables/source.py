"""One face for every kind of data that users pass."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from conjugant.errors import DataError, warn
from conjugant.tables.agreement import Agreement
from conjugant.tables.completed import COPY_COLUMN, ROW_COLUMN
from conjugant.tables.formats.cells import is_a
from conjugant.tables.formats.memory import pandas_frame
from conjugant.tables.grown import HeldFiles, without_first
from conjugant.tables.options import NO_HABITS, Habits, ReadOptions, TotalRow
from conjugant.tables.parts import Parts
from conjugant.tables.stamps import Stamp, stamp_of
from conjugant.tables.table import UNNAMED, Batch, Kind, Labels, Table, name_key
from conjugant.tables.values.coercion import Coercer
from conjugant.tables.values.conventions import Conventions, Findings
from conjugant.tables.values.kinds import column_kind
from conjugant.tables.writing import refuse_shared_names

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


class Source:
    """Rows from one or more tables, whose columns are matched by name. Nothing is read until it is needed.

    `notes` collects sentences about the reading that the user should see; the `cautions` among them
    have been warned of. `progress(done_bytes, total_bytes_or_None)` is called as files are read.
    """

    # A source learns as it is read. So one that the user holds only stands for a new one at each use.
    is_recipe = False

    def __init__(self, data: Data, options: ReadOptions, progress: Progress | None = None) -> None:
        self.notes: list[str] = []
        self.cautions: list[str] = []
        self.progress = progress
        self._data = data
        self.options = options
        self._kinds: dict[int, Kind] = {}
        self.findings = Findings()
        self._agreement = Agreement(several=False)
        self._indexes: list[pd.Index[Any] | None] | None = None

    @cached_property
    def _parts(self) -> Parts:
        return Parts(self._data, self.options)

    @cached_property
    def _first(self) -> Table:
        # A table with no columns, such as an empty dict, says nothing about the names.
        for table in self._parts.ahead():
            if table.names:
                return table
        raise DataError("The data have no columns: the table, list or iterator is empty.")

    def recall(self, habits: Habits) -> None:
        """Read what the tables leave open as a fit's earlier data were read."""
        # What a cluster's partitions have told this source already stands.
        before, habits = self.options.habits, habits.merge(self.options.habits)
        self.options = replace(self.options, habits=habits)
        if "_parts" in vars(self) and replace(habits, conventions=before.conventions) != before:
            self._parts.reopen(self.options)
            if self._indexes is None or not self._parts.one_shot:
                vars(self).pop("_first", None)

    @property
    def habits(self) -> Habits:
        """How the tables have been read."""
        given = self.options
        sheet = None if given.sheet is None else str(given.sheet)
        words = tuple(sorted(given.missing_words))
        return Habits(given.encoding, given.separator, sheet, words, dict(self.findings.settled))

    @property
    def names(self) -> tuple[str, ...]:
        """The first table's column names, stripped."""
        return self._first.names

    @property
    def default_names(self) -> tuple[str, ...]:
        """The names without unnamed columns, such as the index that R and pandas write."""
        numbering = (COPY_COLUMN, ROW_COLUMN) if COPY_COLUMN in self.names else ()
        return tuple(name for name in self.names if not UNNAMED.fullmatch(name) and name not in numbering)

    @property
    def index(self) -> "pd.Index[Any] | None":
        """The pandas index of the input. That of several frames is there once they have been read."""
        indexes = [self._first.index] if self._indexes is None else self._indexes
        known = [index for index in indexes if index is not None]
        if not known or len(known) < len(indexes):
            return None
        return known[0].append(known[1:]) if len(known) > 1 else known[0]

    @property
    def paths(self) -> list[Path]:
        """The files behind the source, as far as it has been read."""
        return [file.path for file in self._parts.files]

    def position(self, name: str) -> int:
        """Where a column is among `names`."""
        if is_a(series := self._data, "pandas", "Series") and str(name) not in self.names:
            self._try_as_row(series, name)
        return self._first.position(name)

    def _try_as_row(self, series: Any, name: str) -> None:
        """A Series is a column, until one of its labels is asked for: then it is a row of some frame."""
        if series.index.dtype.kind == "O" and name_key(name) in map(name_key, map(str, series.index)):
            self._data = series.to_frame().T
            del self._parts, self._first
            self._kinds.clear()

    def holds_copies(self) -> bool:
        """Whether a column or an index numbers several imputations of the same rows."""
        return COPY_COLUMN in self.names or self._parts.copies.numbered

    def sign_of_copies(self) -> str:
        """Why the tables that have been read seem to hold the same rows, if they do."""
        marked = "the frames are marked as copies of one table" if self._parts.copies.stacked else ""
        return self._agreement.finding or marked

    def resume(self, in_fit: HeldFiles) -> None:
        """Of a file that has grown from one in a fit, give only the new rows as batches."""
        self._parts.resume(in_fit)

    def kind(self, name: str) -> Kind:
        """What the column holds. One with nothing in it counts as numbers."""
        position = self.position(name)
        if position not in self._kinds:
            tables = chain([self._first], (table for table in self._parts.ahead() if table.names))
            kinds = (column_kind(table, table.position(name)) for table in tables)
            found = next((each for each in kinds if each), None)
            self._kinds[position] = found or self._declared_kind(position)
        return self._kinds[position]

    def _declared_kind(self, position: int) -> Kind:
        """A frame with no rows still has types, which a fit that starts from its prior needs."""
        cells = next(self._first.samples(position), None) if self._first.typed else None
        if cells is None or len(cells.values.codes if isinstance(cells.values, Labels) else cells.values):
            return "number"
        return cells.kind

    def batches(
        self, wanted: Mapping[str, Kind], rereadable: bool = False, tallied: bool = False
    ) -> Iterator[Batch]:
        """The wanted columns in the wanted kinds: Labels for "text", and float64 for the rest.

        `rereadable` keeps what an iterator gives in a temporary file, so that it can be read again.
        `tallied` lets like rows come as one with `repeats`, out of order and with no true `place`.
        """
        for name in islice(wanted, 1):
            self.position(name)
        first = self._first
        indexes = []
        done = 0
        self._agreement = Agreement(self._parts.several)
        for table in self._parts.tables(spool=rereadable):
            if table is not first and not table.names:
                continue
            conventions = Conventions(table, self.options, self._parts.ahead, self.findings)
            indexes.append(table.index)
            counted = self._parts.counted_rows(table.file) if table.file and table.file.counted else 0
            batches = Coercer(table, conventions).batches(wanted, tallied and not counted)
            for number, batch in enumerate(without_first(batches, counted)):
                self._report(table, done + (table.file.done if table.file else 0))
                if not number:
                    self._agreement.add(table, batch)
                yield batch
            done += table.file.size if table.file else 0
            self._report(table, done)
        self._indexes = indexes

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
        for table in self._parts.tables():
            # Later tables may spell a name in another way.
            names = [name if name in self.names else usual.get(name_key(name), name) for name in table.names]
            yield from ((names, piece, table.index) for piece in table.pieces() if piece and len(piece[0]))

    def frames(self) -> "Iterator[pd.DataFrame]":
        """Every column as it was given, with the rows of `batches`. Cells of text files stay text."""
        return starmap(pandas_frame, self._pieces())

    def beside(self, results: "pd.DataFrame") -> Iterator[dict[str, Any]]:
        """For `write_table`: those columns, then their rows' `results`. A name in both gets _input."""
        renamed = {}
        for name in set(self.names) & set(results.columns):
            renamed[name] = f"{name}_input"
            while renamed[name] in self.names:
                renamed[name] += "_"
        start = 0
        for names, columns, _ in (
            self._pieces() if len(results) else [(self.names, [[]] * len(self.names), None)]
        ):
            refuse_shared_names(names)
            part = results.iloc[start : (start := start + len(columns[0]))]
            own = {renamed.get(name, name): column for name, column in zip(names, columns, strict=True)}
            yield own | {name: part[name] for name in part.columns}

    def stamps(self) -> list[Stamp]:
        """The stamp of each file behind the source, and of each whole imputation."""
        files = [stamp_of(file) for file in self._parts.files if not file.share[0]]
        return [*files, *starmap(Stamp, self._parts.copies.fingerprints.items())]


def is_dask(data: Any) -> bool:
    """Whether the data are a Dask frame or column."""
    return is_a(data, "dask.dataframe", "DataFrame", "Series")


def _source_for(data: Data, options: ReadOptions) -> Source:
    from conjugant.tables.partitions import DaskFrame

    return DaskFrame(data, options) if is_dask(data) else Source(data, options)


def open_source(data: Data, options: ReadOptions | None = None, *, habits: Habits = NO_HABITS) -> Source:
    """A Source for anything that users pass as data. A Source keeps the options that it has.

    Data for a fit that exists are read with its `habits`.
    """
    if isinstance(data, Source) and data.is_recipe:
        options, data = data.options, data._data
    source = data if isinstance(data, Source) else _source_for(data, options or ReadOptions())
    if habits != NO_HABITS:
        source.recall(habits)
    source.names  # noqa: B018 (refuses unusable data now, before any work)
    return source


def read(
    path_or_paths: Data,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    day_first: bool | None = None,
    keep_empty_rows: bool = False,
    missing_text: str | Sequence[str] | None = None,
    total_row: TotalRow | None = None,
) -> Source:
    """Data with options for reading it, to pass wherever data is taken. Each use reads it anew.

    Each option settles something that a file can leave ambiguous: its `encoding`, the `separator` of its
    columns, its `decimal` mark ("." or ","), the `sheet` of a workbook (a name, or a number from 1), and
    whether 01/02/2024 has its `day_first`. Rows of empty cells are skipped, unless `keep_empty_rows`.
    Cells that hold a `missing_text`, such as "NA" or "-999", are missing in any column. `total_row` says
    whether to "skip" or "keep" a last row that starts with Total.
    """
    options = ReadOptions(
        encoding, separator, decimal, sheet, day_first, keep_empty_rows, missing_text, total_row
    )
    recipe = Source(path_or_paths, options)
    recipe.is_recipe = True
    return recipe
