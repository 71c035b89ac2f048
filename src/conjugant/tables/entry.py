"""From whatever users pass as data, and their options, to a source."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from conjugant.tables.batches import Kind
from conjugant.tables.inference import KnownLabels
from conjugant.tables.options import NO_OPTIONS, Lookalikes, ReadOptions, TotalRow, by_column
from conjugant.tables.partitions import DaskFrame, Partitioned
from conjugant.tables.parts import WithOptions, is_dask
from conjugant.tables.schema import NO_SCHEMA, Schema
from conjugant.tables.source import Data, Source


class Recipe(Source, WithOptions):
    """Data with options, as a user holds them. A source learns as it is read, so each use gets a new one."""

    @property
    def schema(self) -> Schema:
        """What is decided about the table and each column, and what they hold. This reads all the rows."""
        return open_source(self).schema


def open_source(
    data: Data,
    options: ReadOptions = NO_OPTIONS,
    *,
    schema: Schema = NO_SCHEMA,
    labels: KnownLabels | None = None,
    for_fitting: bool = True,
) -> Source:
    """Return a Source for anything that users pass as data. A Source keeps the options that it has.

    Data for a fit that exists are read by its `schema` and `labels`, as `Source.recall` says.
    """
    if isinstance(data, Recipe):
        options, data = data.options, data.data
    if isinstance(data, list | tuple) and data and all(isinstance(item, Recipe) for item in data):
        # What they all say holds for the list.
        shared = set.intersection(*(set(item.options.binding.items()) for item in data))
        options = replace(options, **(dict(shared) | options.binding))
    if isinstance(data, Source):
        source = data
    else:
        source = DaskFrame(data, options) if is_dask(data) else Source(data, options)
    if schema is not NO_SCHEMA or labels:
        source.recall(schema, labels or {}, for_fitting)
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
    missing_text: str | float | Sequence[Any] | Mapping[str, Any] | None = None,
    total_row: TotalRow | None = None,
    types: Mapping[str, Kind] | None = None,
    date_format: str | Mapping[str, str] | None = None,
    first_year: int | None = None,
    header_line: int | None = None,
    last_line: int | None = None,
    lookalikes: Lookalikes | None = None,
    where: str | None = None,
) -> Source:
    """Data with options for reading it, to pass wherever data is taken. Its `schema` shows how it is read.

    These say where the table is: the `sheet` of a workbook (a name, or a number from 1), its `header_line`
    and `last_line` (counting the file's lines from 1), and whether to "skip" or "keep" a `total_row`. Rows
    of empty cells are skipped, unless `keep_empty_rows`. `where` keeps the rows that meet a condition, such
    as "country == 'US'".

    These say how it is spelled: its `encoding`, the `separator` of its columns, its `decimal` mark, whether
    01/02/2024 has its `day_first`, any other `date_format` (as for strptime), and the `first_year` that a
    year of two digits may be. `types` gives columns the kind "number", "text", "date" or "boolean". Cells
    that hold a `missing_text`, such as "-999", are missing. That and `date_format` hold for every column,
    or for those that a mapping names. `lookalikes` says whether to "merge" or "keep" labels that differ
    only in letter case or spacing.
    """
    options = ReadOptions(
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        sheet=sheet,
        day_first=day_first,
        keep_empty_rows=keep_empty_rows,
        missing_text=None if missing_text is None else by_column(missing_text),
        total_row=total_row,
        types=None if types is None else by_column(types),
        date_format=None if date_format is None else by_column(date_format),
        first_year=first_year,
        header_line=header_line,
        last_line=last_line,
        lookalikes=lookalikes,
        where=where,
    )
    return Recipe(path_or_paths, options)


def partitioned(data: Any) -> Partitioned | None:
    """Return the data as a source, if its rows lie with Dask's workers."""
    source = open_source(data) if is_dask(data.data if isinstance(data, Recipe) else data) else data
    return source if isinstance(source, Partitioned) else None
