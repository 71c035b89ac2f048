"""Where the table lies among the lines of a text file or the rows of a worksheet."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import islice

from conjugant.errors import counted
from conjugant.tables.margins.header import Lines, count_subheaders, is_comment, is_value
from conjugant.tables.margins.remarks import count_remarks
from conjugant.tables.margins.totals import END_ROWS, Totals
from conjugant.tables.options import option
from conjugant.tables.table import Chunk, Rows, Table


class Margins:
    """Finds the lines that hold a `table`'s data, and adds to its notes what it leaves out.

    The names are at `header` in the `head`. `everything()` gives all the cells from the line `start` to
    `stop(foot, with_totals=True)`. In a message, a line is called by the `noun`.
    """

    def __init__(
        self, table: Table, head: Lines, header: int, everything: Callable[[], Iterable[Chunk]], noun: str
    ) -> None:
        self._table, self._head, self._width = table, head, len(table.names)
        self._totals = Totals(table, everything)
        body = body_rows(head.rows, header, self._width)
        subheaders = count_subheaders(
            head.rows[header], [head.rows[at] for at in body], table.options.header_line is not None
        )
        self._body = body[subheaders:]
        self._first_rows = [head.rows[at] for at in self._body]
        self.start = head.starts[body[subheaders - 1] + 1 if subheaders else header + 1]
        table.typed, table.first_rows = False, self._padded(self._first_rows)
        table.location["header_line"] = line = head.starts[header]

        place = f"{noun} {line} of {table.title}"
        table.advice += (
            f" If the names are not in {place}, give their line with --header-line or header_line=."
        )
        if skipped := sum(map(any, head.rows[:header])):
            lines = counted(skipped, "line")
            table.notes.append(f"The header is taken from {place}, skipping {lines} of text above it.")
        elif all(map(is_value, head.rows[header])):
            table.cautions.append(
                f"The header in {place} looks like data. It is taken as the columns' names."
            )
        if subheaders:
            table.notes.append(
                f"Skipped {counted(subheaders, 'more header row')} under {place}. If that is data, give "
                f"{option('header-line', line)}."
            )
        self._foot: Lines | None = None

    def _padded(self, rows: Rows) -> Rows:
        width = self._width
        return [row if len(row) == width else [*row, *[""] * width][:width] for row in rows]

    @cached_property
    def first_line(self) -> int:
        """The line on which the data start, past any totals."""
        totals = self._totals.skip(self._table.first_rows, "first")
        return self._head.starts[self._body[totals - 1] + 1] if totals else self.start

    def stop(self, foot: Callable[[], Lines], with_totals: bool) -> int:
        """Return the first line past the table. `foot()` gives the last lines, up to the last with cells."""
        if self._foot is None:
            self._foot = self._without_remarks(foot())
        return self._foot.starts[-1] if with_totals else self._line_of_totals

    def _without_remarks(self, foot: Lines) -> Lines:
        if self._table.options.last_line:
            return foot
        kept = len(foot.rows) - count_remarks(foot.rows, self._first_rows, self._width)
        if skipped := sum(map(any, foot.rows[kept:])):
            self._table.notes.append(
                f"Skipped {counted(skipped, 'line')} of text under the table in {self._table.title}. If that "
                f"is data, give {option('last-line', foot.starts[-1] - 1)}."
            )
        return Lines(foot.rows[:kept], foot.starts[: kept + 1])

    @cached_property
    def _line_of_totals(self) -> int:
        assert self._foot is not None
        rows, starts = self._foot
        filled = [at for at, row in enumerate(rows) if any(row) and not is_comment(row, self._width)][::-1]
        totals = self._totals.skip(self._padded([rows[at] for at in filled]), "last")
        return starts[filled[totals - 1] if totals else -1]

    def note_empty_rows(self, count: int) -> None:
        """Say that so many rows of empty cells were skipped, if any were."""
        if count:
            self._table.notes.append(
                f"Skipped {counted(count, 'row')} of empty cells in {self._table.title}."
            )


def body_rows(rows: Rows, header: int, width: int) -> Sequence[int]:
    """Return the positions of the first rows under the header that could hold data."""
    fewest, following = min(width, 2), rows[header + 1 : header + 1 + END_ROWS]
    if all(map(any, following)) and min(map(len, following), default=fewest) >= fewest:
        return range(header + 1, header + 1 + len(following))
    filled = (at for at in range(header + 1, len(rows)) if len(rows[at]) >= fewest and any(rows[at]))
    return list(islice(filled, END_ROWS))
