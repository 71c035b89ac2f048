"""When two labels are the same."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Self, TypeAlias
from unicodedata import normalize

from conjugant.errors import DataError, listing
from conjugant.support import limits
from conjugant.tables.options import Lookalikes, option
from conjugant.tables.schema import ColumnSchema, Schema

_AS_WORDS, _AS_DIGITS = {"0": "False", "1": "True"}, {"False": "0", "True": "1"}
# Labels that spell a value otherwise than a stored value is labelled: 007, 9.90, TRUE, a date at midnight.
_ORNATE = re.compile(
    r"^(?:0\d+|-?\d+\.\d*0|true|TRUE|false|FALSE|\d{4}-\d\d-\d\d[T ]00:00(?::00)?)$", re.M | re.A
)


def _plain(label: str) -> str:
    """Return the label that an ornate label's value has where it is stored as a value."""
    if label.isdigit():
        return label.lstrip("0") or "0"
    if label.isalpha():
        return label.capitalize()
    return label[:10] if ":" in label else label.rstrip("0").rstrip(".")


def _look(label: str) -> str:
    """Return what is the same in `New York`, `new  york` and `NewYork.`; but 1 2 is not 12."""
    folded = label.lower() if label.isascii() else normalize("NFKC", label).casefold()
    if " " not in folded and "." not in folded:
        return folded
    if any(map(str.isdigit, folded)) or not any(map(str.isalpha, folded)):
        return " ".join(folded.split())
    return "".join(folded.split()).rstrip(".")


class Levels:
    """The labels of one column: those `known` to a fit, and those that `match` has met since.

    A stored value has lost its spelling, so it is the label that spells it: 1 is 01, and 9.9 is 9.90. Text
    is itself, though it may stand for a known label in that way unless those are codes kept `as_written`.
    Labels that differ only in letter case or spacing are refused, unless `lookalikes` says what to do.
    """

    def __init__(
        self,
        known: Collection[str] = (),
        column: str = "",
        lookalikes: Lookalikes | None = "keep",
        as_written: bool | None = None,
    ) -> None:
        self._known = known if isinstance(known, dict | set | frozenset) else dict.fromkeys(known)
        self._column, self._lookalikes, self._as_written = column, lookalikes, as_written
        # Each label that has been met, and whether it came from a stored value.
        self._met: dict[str, bool] = {}

    @cached_property
    def _ornate(self) -> dict[str, list[str]]:
        """The ornate labels, by the plain label of their value."""
        spellings: dict[str, list[str]] = {}
        for label in _ornate_among([*self._known, *self._met]):
            spellings.setdefault(_plain(label), []).append(label)
        return spellings

    @cached_property
    def _looks(self) -> dict[str, str]:
        return {_look(label): label for label in reversed([*self._known, *self._met])}

    def has(self, label: str) -> bool:
        """Return whether a label is one of those known."""
        return label in self._known

    def match(self, labels: Sequence[str], stored: bool = False, declared: bool = False) -> Sequence[str]:
        """Return distinct labels, each as it is spelled here.

        They are of `stored` values, or else were written. Those that the user `declared` as categories may
        look alike.
        """
        labels = self._with_same_truth(labels)
        strangers = [label for label in labels if label not in self._known and label not in self._met]
        changes = {}
        if stored and self._as_written is not False:
            self._refuse_ambiguous(labels)
        if strangers and (self._known or self._met):
            changes = self._same_values(strangers, set(labels), stored)
            strangers = [label for label in strangers if label not in changes]
        if strangers and not stored and not declared and self._lookalikes != "keep":
            changes |= self._same_looks(strangers)
        # Memory must not grow with a column of identifiers.
        if len(self._met) <= limits.CATEGORIES:
            self._meet([label for label in strangers if label not in changes], stored)
        return [changes.get(label, label) for label in labels] if changes else labels

    def _meet(self, labels: Sequence[str], stored: bool) -> None:
        self._met |= dict.fromkeys(labels, stored)
        if "_ornate" in vars(self) and not stored:
            for label in _ornate_among(labels):
                self._ornate.setdefault(_plain(label), []).append(label)

    def _with_same_truth(self, labels: Sequence[str]) -> Sequence[str]:
        """Return 0 and 1 as False and True, or the reverse, where the column has had only those."""
        if len(labels) <= 2 and 0 < len(self._known) + len(self._met) <= 2:
            for respelling in (_AS_WORDS, _AS_DIGITS):
                respelled = [respelling.get(label.capitalize(), "") for label in labels]
                if {*respelled, *self._known, *self._met} <= {*respelling.values()}:
                    return respelled
        return labels

    def _spellings(self, plain: str) -> list[str]:
        itself = [plain] if plain in self._known or plain in self._met else []
        return itself + self._ornate.get(plain, [])

    def _refuse_ambiguous(self, values: Sequence[str]) -> None:
        for value in self._ornate.keys() & values:
            if len(spellings := self._spellings(value)) > 1:
                raise DataError(
                    f"The number {value} could be any of {listing(list(map(repr, spellings)))}, which "
                    "are kept apart. Give the labels as text."
                )

    def _same_values(self, strangers: Sequence[str], beside: set[str], stored: bool) -> dict[str, str]:
        """Return the label here that each stranger stands for. Two that are `beside` each other are two."""
        plain = {label: label for label in self._ornate.keys() & strangers}
        plain |= {} if stored else {label: _plain(label) for label in _ornate_among(strangers)}
        changes = {}
        for label in filter(plain.__contains__, strangers):
            spellings = self._spellings(plain[label])
            if len(spellings) == 1 and (same := spellings[0]) not in beside:
                # Whatever the column holds, a spreadsheet makes 1 of 01, and pandas makes 1.0 of 1.
                is_whole = label.isdigit() or (label.endswith(".0") and "." not in "".join(self._known))
                is_free = not self._as_written or (is_whole and same.isdigit())
                if stored or self._met.get(same, is_free):
                    changes[label] = same
                    beside.add(same)
        return changes

    def _same_looks(self, strangers: Sequence[str]) -> dict[str, str]:
        looks, changes = self._looks, {}
        # Identifiers are many, and mostly need no more than their letters in one case.
        lines = "\n".join(strangers)
        is_simple = (
            lines.isascii() and " " not in lines and "." not in lines and lines.count("\n") < len(strangers)
        )
        new = lines.lower().split("\n") if is_simple else list(map(_look, strangers))
        for label, first in zip(strangers, map(looks.setdefault, new, strangers), strict=True):
            if first != label:
                changes[label] = first
        if changes and self._lookalikes is None:
            pairs = listing([f"{first!r} and {label!r}" for label, first in changes.items()], 3)
            raise DataError(
                f"Column {self._column!r} has labels that differ only in letter case, spacing or a full "
                f"stop: {pairs}. To count each pair as one, give {option('lookalikes', 'merge')}; or 'keep' "
                "for two."
            )
        if len(looks) > limits.CATEGORIES:
            del self._looks
        return changes

    def absorb(self, other: Self) -> bool:
        """Meet the labels that another reader of this column has met, and say if any is spelled otherwise."""
        changed = False
        for stored in (True, False):
            labels = [label for label, origin in other._met.items() if origin == stored]
            changed |= list(self.match(labels, stored)) != labels
        return changed


class Identifiers(Levels):
    """Labels that are each themselves, however alike they look."""

    def match(self, labels: Sequence[str], stored: bool = False, declared: bool = False) -> Sequence[str]:
        return labels


# Given a column's name, some labels and the known ones, it says which of those labels become which.
Respelling: TypeAlias = Callable[[str, Collection[str], Collection[str]], dict[str, str]]


def respelling(schema: Schema, other: Schema) -> Respelling:
    """Return how the labels of a fit with the `other` schema are spelled in one with this."""

    def changes(name: str, labels: Collection[str], known: Collection[str]) -> dict[str, str]:
        ours, theirs = schema.find(name) or ColumnSchema(), other.find(name) or ColumnSchema()
        # Declared categories and tallies are as they were typed.
        are_cells = ours.as_written and theirs.as_written
        lookalikes = schema.options.lookalikes or other.options.lookalikes if are_cells else "keep"
        distinct = list(dict.fromkeys(labels))
        matched = Levels(known, name, lookalikes, ours.as_written).match(distinct, theirs.as_written is False)
        return {label: same for label, same in zip(distinct, matched, strict=True) if same != label}

    return changes


def have_one_spelling(labels: Sequence[str]) -> bool:
    """Return whether no label could stand for another that has its value, as 01 does for 1, or 1 for True."""
    return not _ornate_among(labels) and _AS_DIGITS.keys().isdisjoint(map(str.capitalize, labels))


def _ornate_among(labels: Sequence[str]) -> list[str]:
    matches = _ORNATE.findall("\n".join(labels))
    # A label of several lines may hold a line that is no label.
    return list(filter(set(labels).__contains__, dict.fromkeys(matches))) if matches else []
