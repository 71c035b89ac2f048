"""What each column of some data is found to hold, when all its rows are read."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from conjugant.errors import DataError
from conjugant.tables.batches import Labels
from conjugant.tables.reader import Reader
from conjugant.tables.schema import ColumnContent
from conjugant.tables.table import Chunk, Table
from conjugant.tables.values.labels import number_labels
from conjugant.tables.values.numerals import EXACT_SUFFIX, MISSING_WORDS

_EXAMPLE_ROWS, _EXAMPLE_LENGTH = 1000, 24


def describe(
    names: Sequence[str], readers: Iterable[tuple[Table, Reader]], report: Callable[[Table], None]
) -> tuple[int, dict[str, ColumnContent]]:
    """The number of rows, and each column's content. A column that cannot be read spoils no other."""
    twice = ColumnContent(None, "", "Two columns have this name.")
    contents = {name: ColumnContent(0, "") if names.count(name) == 1 else twice for name in names}
    rows = 0
    for table, reader in readers:
        for name, position in reader.positions.items():
            if not contents[name].example:
                contents[name] = contents[name]._replace(example=_example(table, position))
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
        return ColumnContent(None, content.example, str(error))
    missing = column.codes < 0 if isinstance(column, Labels) else np.isnan(column)
    return content._replace(missing=(content.missing or 0) + int(missing.sum()))


def _example(table: Table, position: int) -> str:
    """A column's first cell that is not missing, as it is spelled."""
    # A table with types may show only the type among its samples.
    runs = Table.samples(table, position) if table.typed else table.samples(position)
    for kind, values in (run.take(slice(_EXAMPLE_ROWS)) for run in islice(runs, 2)):
        labels = values if isinstance(values, Labels) else number_labels(values, kind or "number")
        for code in labels.codes[labels.codes >= 0].tolist():
            text: str = labels.levels[code].strip().removesuffix(EXACT_SUFFIX)
            if text.lower() not in MISSING_WORDS:
                return text if len(text) <= _EXAMPLE_LENGTH else text[: _EXAMPLE_LENGTH - 3] + "..."
    return ""
