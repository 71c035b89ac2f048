"""What each column of some data is found to hold, when all its rows are read."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from conjugant.errors import DataError
from conjugant.tables.batches import Labels
from conjugant.tables.reader import Reader
from conjugant.tables.schema import ColumnContent
from conjugant.tables.table import Chunk, Table
from conjugant.tables.values.labels import number_labels
from conjugant.tables.values.numerals import EXACT_SUFFIX

_EXAMPLE_LENGTH = 24


def describe(
    names: Sequence[str], readers: Iterable[tuple[Table, Reader]], report: Callable[[Table], None]
) -> tuple[int, dict[str, ColumnContent]]:
    """The number of rows, and each column's content. A column that cannot be read spoils no other."""
    twice = ColumnContent(None, "", "Two columns have this name.")
    contents = {name: ColumnContent(0, "") if names.count(name) == 1 else twice for name in names}
    rows = 0
    for table, reader in readers:
        for chunk in reader.chunks():
            rows += chunk.rows
            for name in reader.positions:
                if not contents[name].problem:
                    contents[name] = _with_chunk(contents[name], name, chunk, reader)
        report(table)
    return rows, contents


def _with_chunk(content: ColumnContent, name: str, chunk: Chunk, reader: Reader) -> ColumnContent:
    try:
        column = reader.column(name, chunk)
    except DataError as error:
        return ColumnContent(None, content.example or _spelled(chunk, reader.positions[name], 0), str(error))
    missing = column.codes < 0 if isinstance(column, Labels) else np.isnan(column)
    example = content.example
    if not example and not missing.all():
        example = _spelled(chunk, reader.positions[name], int(missing.argmin()))
    return ColumnContent((content.missing or 0) + int(missing.sum()), example)


def _spelled(chunk: Chunk, position: int, row: int) -> str:
    kind, values = chunk.columns[position].take(slice(row, row + 1))
    labels = values if isinstance(values, Labels) else number_labels(values, kind or "number")
    text: str = (*labels.levels, "")[labels.codes[0]].strip().removesuffix(EXACT_SUFFIX)
    return text if len(text) <= _EXAMPLE_LENGTH else text[: _EXAMPLE_LENGTH - 3] + "..."
