"""Which way a column spells what can be read two ways: 1,234 and 01/02/2024."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice, zip_longest
from typing import TypeAlias

from conjugant.tables.columns import Kind, Labels
from conjugant.tables.dates import date_readings
from conjugant.tables.numerals import MARKS, Readings, boolean_readings, is_number, number_readings
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table

# A convention is a position in `Readings`: 0 for decimal points and month first, 1 for commas and day first.
Convention: TypeAlias = int

READINGS: dict[Kind, Callable[[str], Readings]] = {
    "number": number_readings,
    "boolean": boolean_readings,
    "date": date_readings,
}
_ENOUGH_VOTES = 5


def _vote(texts: Iterable[str], kind: Kind) -> Convention | None:
    """The convention of most of the first texts that can be read only one way."""
    if kind == "number":
        texts = (text for text in texts if "." in text or "," in text)
    readings = (READINGS[kind](text.strip()) for text in texts)
    decisive = (first is None for first, second in readings if (first is None) != (second is None))
    votes = list(islice(decisive, _ENOUGH_VOTES))
    return int(max(votes, key=votes.count)) if votes else None


def _column_vote(table: Table, position: int, kind: Kind) -> Convention | None:
    for _, values in table.samples(position):
        if not isinstance(values, Labels):
            break
        if (found := _vote(values.levels, kind)) is not None:
            return found
    return None


class Conventions:
    """The conventions of one table's columns, each settled once and only when needed.

    `others` gives the other tables of the same source, and `earlier` holds what those before it settled.
    """

    def __init__(
        self,
        table: Table,
        options: ReadOptions,
        others: Callable[[], Iterator[Table]],
        earlier: dict[tuple[str, Kind], Convention | None],
    ) -> None:
        self._table = table
        self._others = others
        self._earlier = earlier
        self._given: dict[Kind, Convention | None] = {
            "number": None if options.decimal is None else MARKS.index(options.decimal),
            "date": None if options.day_first is None else int(options.day_first),
        }
        self._settled: dict[tuple[int, Kind], Convention | None] = {}

    @cached_property
    def _early_votes(self) -> list[Convention | None]:
        return [self._early_vote(column) for column in zip_longest(*self._table.first_rows(), fillvalue="")]

    def _early_vote(self, texts: Sequence[str]) -> Convention | None:
        found = _vote(texts, "number")
        # Nobody groups digits with points in a file of commas, so 1.234 there is worth no search.
        if found is None and self._table.separator == ",":
            return 0 if any("." in text and is_number(text) for text in texts) else None
        return found

    @cached_property
    def _shared_vote(self) -> Convention | None:
        """The decimal mark that all columns with one agree on."""
        shared = set(self._early_votes) - {None}
        # Between commas, "1,2" in another column is as likely a list as a number.
        return shared.pop() if shared == {0} or (shared == {1} and self._table.separator != ",") else None

    def known_mark(self, position: int) -> str | None:
        """The column's decimal mark, as far as it is known without reading on."""
        found = self._settled.get((position, "number"), self._given["number"])
        if found is None and position < len(self._early_votes):
            found = self._early_votes[position]
        if found is None:
            found = self._shared_vote
        return None if found is None else MARKS[found]

    def settle(self, position: int, kind: Kind, at_hand: Sequence[str]) -> Convention | None:
        """The column's convention, from the texts at hand or else by reading on. None if nothing shows it."""
        if (position, kind) not in self._settled:
            found = self._settled[position, kind] = self._search(position, kind, at_hand)
            if found is not None:
                self._earlier[self._table.names[position], kind] = found
        return self._settled[position, kind]

    def _search(self, position: int, kind: Kind, at_hand: Sequence[str]) -> Convention | None:
        if kind == "number" and (mark := self.known_mark(position)):
            return MARKS.index(mark)
        name = self._table.names[position]
        found = self._given[kind]
        if found is None:
            found = _vote(at_hand, kind)
        if found is None:
            found = _column_vote(self._table, position, kind)
        if found is None and (name, kind) not in self._earlier:
            others = (table for table in self._others() if table is not self._table and table.names)
            votes = (_column_vote(table, table.position(name), kind) for table in others)
            self._earlier[name, kind] = next((vote for vote in votes if vote is not None), None)
        return self._earlier[name, kind] if found is None else found
