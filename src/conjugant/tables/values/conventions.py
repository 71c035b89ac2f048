"""Which way a column spells what can be read two ways: 1,234, 01/02/2024, 1.10 and true."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, zip_longest
from typing import Literal, TypeAlias

from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Kind, Labels, Table, name_key, tidy
from conjugant.tables.values.dates import date_readings
from conjugant.tables.values.kinds import column_kind
from conjugant.tables.values.labels import AS_DIGITS, AS_WORDS
from conjugant.tables.values.numerals import (
    EXACT_SUFFIX,
    MARKS,
    Readings,
    boolean_readings,
    is_number,
    number_readings,
)

# For numbers and dates, a position in `Readings`: 0 for decimal points and month first, 1 for commas and
# day first. For labels, 1 where final "zeros" are kept, and where "truth" is spelled True and False.
Convention: TypeAlias = int
Matter: TypeAlias = Kind | Literal["zeros", "truth"]

READINGS: dict[Kind, Callable[[str], Readings]] = {
    "number": number_readings,
    "boolean": boolean_readings,
    "date": date_readings,
}
_ENOUGH_VOTES = 3
_FRACTION = re.compile(r"[^.]*\.(\d+)")


@dataclass
class Findings:
    """The conventions that some tables `settled`, and the `doubts` that nothing did, by matter and column."""

    settled: dict[str, Convention] = field(default_factory=dict)
    doubts: set[str] = field(default_factory=set)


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


def zeros_matter(table: Table, position: int) -> bool | None:
    """Whether 1.10 is another label than 1.1, as in text. None if that is likely, but not sure.

    A program writes numbers with no final zeros, or all to the same length. So 1.10 beside 1.9 is a version.
    """
    if table.typed:
        return any(kind == "text" for kind, _ in islice(table.samples(position), 1))
    if column_kind(table, position) == "text":
        return True
    spellings: dict[str, str] = {}
    lengths, padded = set(), False
    for _, values in table.samples(position):
        for level in values.levels if isinstance(values, Labels) else ():
            text = tidy(level).removesuffix(EXACT_SUFFIX).replace(",", ".")
            if (fraction := _FRACTION.fullmatch(text)) and fraction[1].strip("0"):
                if spellings.setdefault(text.rstrip("0"), text) != text:
                    return True
                lengths.add(len(fraction[1]))
                padded |= text[-1] == "0"
    return None if padded and len(lengths) > 1 else False


class Conventions:
    """The conventions of one table's columns, each settled once and only when needed.

    What the table itself leaves open is taken from the tables before it, whose `findings` it adds to; then
    from the `others` of the same source; and last from the habits of a fit's earlier data.
    """

    def __init__(
        self, table: Table, options: ReadOptions, others: Callable[[], Iterator[Table]], findings: Findings
    ) -> None:
        self._table = table
        self._others = others
        self._findings = findings
        self._habits = options.habits.conventions
        self._given: dict[Kind, Convention | None] = {
            "number": None if options.decimal is None else MARKS.index(options.decimal),
            "date": None if options.day_first is None else int(options.day_first),
        }
        self._settled: dict[tuple[int, Matter], Convention | None] = {}

    def _key(self, position: int, matter: Matter) -> str:
        # A file of commas says nothing about the decimal mark in a file of semicolons.
        separator = self._table.separator if matter == "number" else None
        return f"{matter}{separator or ''} {name_key(self._table.names[position])}"

    def _keep(self, position: int, matter: Matter, found: Convention | None) -> None:
        self._settled[position, matter] = found
        if found is None:
            self._findings.doubts.add(self._key(position, matter))
        else:
            self._findings.settled[self._key(position, matter)] = found

    def _earlier(self, position: int, matter: Matter) -> Convention | None:
        key = self._key(position, matter)
        return self._findings.settled.get(key, self._habits.get(key))

    @cached_property
    def _first_columns(self) -> list[Sequence[str]]:
        return list(zip_longest(*self._table.first_rows(), fillvalue=""))

    def _early_vote(self, texts: Sequence[str]) -> Convention | None:
        # Nobody groups digits with points in a file of commas, so 1.234 there is worth no search.
        if self._table.separator != ",":
            return _vote(texts, "number")
        if "," in "".join(texts) and (found := _vote(texts, "number")) is not None:
            return found
        return 0 if any("." in text and is_number(text) for text in texts) else None

    @cached_property
    def _shared_vote(self) -> Convention | None:
        """The decimal mark that all columns with one agree on."""
        shared = set(map(self._early_vote, self._first_columns)) - {None}
        # Between commas, "1,2" in another column is as likely a list as a number.
        return shared.pop() if shared == {0} or (shared == {1} and self._table.separator != ",") else None

    def known_mark(self, position: int) -> str | None:
        """The column's decimal mark, as far as it is known without reading on."""
        found = self._settled.get((position, "number"), self._given["number"])
        if found is None and position < len(self._first_columns):
            found = self._early_vote(self._first_columns[position])
        if found is None:
            found = self._shared_vote
        if found is None:
            return None
        self._keep(position, "number", found)
        return MARKS[found]

    def settle(self, position: int, kind: Kind, at_hand: Sequence[str]) -> Convention | None:
        """The column's convention, from the texts at hand or else by reading on. None if nothing shows it."""
        if (position, kind) not in self._settled:
            votes = self._votes(position, kind, at_hand)
            self._keep(position, kind, next((vote for vote in votes if vote is not None), None))
        found = self._settled[position, kind]
        return self._habits.get(self._key(position, kind)) if found is None else found

    def _votes(self, position: int, kind: Kind, at_hand: Sequence[str]) -> Iterator[Convention | None]:
        if kind == "number" and (mark := self.known_mark(position)):
            yield MARKS.index(mark)
        yield self._given[kind]
        yield _vote(at_hand, kind)
        yield _column_vote(self._table, position, kind)
        yield self._findings.settled.get(key := self._key(position, kind))
        for table in () if key in self._findings.doubts else self._others():
            alike = kind != "number" or table.separator == self._table.separator
            if table is not self._table and table.names and alike:
                yield _column_vote(table, table.position(self._table.names[position]), kind)

    def keeps_zeros(self, position: int) -> bool:
        """Whether 1.10 keeps its zero as a label. Unless the table is sure of that, earlier labels decide."""
        if (position, "zeros") not in self._settled:
            own, earlier = zeros_matter(self._table, position), self._earlier(position, "zeros")
            if self._table.typed or own:
                earlier = int(bool(own))
            self._keep(position, "zeros", int(own is None) if earlier is None else earlier)
        return bool(self._settled[position, "zeros"])

    def respelled_truth(self, position: int, levels: Sequence[str]) -> dict[str, str]:
        """Turns 0 and 1 into False and True, or back: whichever the column began with, if it has no more."""
        if len(levels) > 4 or not levels or not {*AS_WORDS, *AS_DIGITS}.issuperset(levels):
            return {}
        earlier = self._earlier(position, "truth")
        self._keep(position, "truth", words := int(levels[0].isalpha()) if earlier is None else earlier)
        return AS_WORDS if words else AS_DIGITS
