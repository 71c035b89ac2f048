"""What each column of some data is found to hold, when all its rows are read."""

from collections.abc import Iterable, Sequence
from itertools import islice

from conjugant.errors import DataError
from conjugant.tables.batches import missing_cells
from conjugant.tables.inference import cells_in
from conjugant.tables.reader import Reader
from conjugant.tables.schema import ColumnContent
from conjugant.tables.table import Chunk
from conjugant.tables.values.numerals import EXACT_SUFFIX, MISSING_WORDS

_EXAMPLE_ROWS, _EXAMPLE_LENGTH = 1000, 24


def describe(names: Sequence[str], readers: Iterable[Reader]) -> tuple[int, dict[str, ColumnContent]]:
    """Return the number of rows, and each column's content. A column that cannot be read spoils no other."""
    twice = ColumnContent(None, "", "Two columns have this name.")
    contents = {name: ColumnContent(0, "") if names.count(name) == 1 else twice for name in names}
    rows = 0
    for reader in readers:
        for name in reader.positions:
            contents[name] = contents[name]._replace(example=contents[name].example or _example(reader, name))
        for chunk in reader.chunks():
            rows += chunk.rows
            for name in reader.positions:
                if not contents[name].problem:
                    contents[name] = _with_chunk(contents[name], name, chunk, reader)
    return rows, contents


def _with_chunk(content: ColumnContent, name: str, chunk: Chunk, reader: Reader) -> ColumnContent:
    try:
        column = reader.column(name, chunk)
    except DataError as error:
        return ColumnContent(None, content.example, str(error))
    missing = missing_cells(column)
    return content._replace(missing=(content.missing or 0) + int(missing.sum()))


def _example(reader: Reader, name: str) -> str:
    """Return a column's first cell that is not missing, as it is spelled."""
    runs = (raw.take(slice(_EXAMPLE_ROWS)).texts() for raw in islice(cells_in(reader.table, name), 2))
    text = next((text for texts in runs for text in texts if text.lower() not in MISSING_WORDS), "")
    text = text.removesuffix(EXACT_SUFFIX)
    return text if len(text) <= _EXAMPLE_LENGTH else text[: _EXAMPLE_LENGTH - 3] + "..."
