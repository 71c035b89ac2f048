"""Passing a source's columns through as they were given, as frames or beside results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from conjugant.tables.source import Source
from conjugant.tables.table import Table
from conjugant.tables.values.names import name_key

if TYPE_CHECKING:
    import pandas as pd


def _runs(source: Source) -> Iterator[tuple[Table, list[str], list[Any]]]:
    """Yield runs of rows: their table, its header as the first table spells it, and the columns."""
    names = source.column_names
    usual = {name_key(name): name for name in names}
    for table in source.tables(source.names):
        header = [name if name in names else usual.get(name_key(name), name) for name in table.column_names]
        for chunk in table.chunks(range(len(header))):
            yield table, header, list(chunk.columns.values())


def frames_of(source: Source) -> "Iterator[pd.DataFrame]":
    """Yield the rows that are read as frames, whose names may repeat. A text file's cells stay text."""
    import pandas as pd

    for table, header, columns in _runs(source):
        frame = pd.DataFrame({at: column.series() for at, column in enumerate(columns)}, copy=False)
        frame = frame.set_axis(header, axis=1)
        yield frame if (index := table.index) is None else frame.set_axis(index)


def with_results(source: Source, results: "pd.DataFrame") -> Iterator[dict[str, Any]]:
    """Yield the columns and then their rows' `results`, for `write_table`. A name in both gets _input."""
    names, start = source.column_names, 0
    runs = (run[1:] for run in _runs(source)) if len(results) else [(names, [[]] * len(names))]
    for header, columns in runs:
        part = results.iloc[start : (start := start + len(columns[0]))]
        written: dict[str, Any] = {}
        for name, column in zip(header, columns, strict=True):
            distinct = f"{name}_input" if name in results.columns else name
            while distinct in written or (distinct != name and distinct in names):
                distinct += "_"
            written[distinct] = column
        yield written | {name: part[name] for name in part.columns}
