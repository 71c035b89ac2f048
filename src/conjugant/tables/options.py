"""What settles a file's ambiguities: the user's options, and the habits of earlier data."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias

from conjugant.errors import DataError

TotalRow: TypeAlias = Literal["skip", "keep"]


@dataclass(frozen=True)
class Habits:
    """How a fit's data were read, for its next data. A table that shows otherwise is read its own way.

    `conventions` are the `Findings.settled` of those data. The rest are the options that they were given.
    """

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    missing_text: tuple[str, ...] = ()
    conventions: Mapping[str, int] = field(default_factory=dict)

    def merge(self, later: "Habits") -> "Habits":
        """Both, with the `later` where they differ."""
        if later is NO_HABITS:
            return self
        options: dict[str, Any] = {name: value or getattr(self, name) for name, value in vars(later).items()}
        options["conventions"] = {**self.conventions, **later.conventions}
        return Habits(**options)

    def to_record(self) -> dict[str, Any]:
        """As plain data."""
        return {**vars(self), "conventions": dict(self.conventions)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_record`. The options are checked as a user's are."""
        texts = (record.get(name) for name in ("encoding", "separator", "sheet"))
        encoding, separator, sheet = (None if text is None else str(text) for text in texts)
        ReadOptions(encoding, separator)
        conventions = {key: int(bool(value)) for key, value in record.get("conventions", {}).items()}
        return cls(encoding, separator, sheet, tuple(map(str, record.get("missing_text", ()))), conventions)


NO_HABITS = Habits()


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. None leaves the matter to what the table itself shows.

    `sheet` is a worksheet's name, or its number counting from 1. `keep_empty_rows` makes a file's rows of
    empty cells missing values; otherwise they are the spacing of a spreadsheet, and are skipped.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    day_first: bool | None = None
    keep_empty_rows: bool = False
    missing_text: str | Sequence[str] | None = None
    total_row: TotalRow | None = None
    habits: Habits = NO_HABITS

    def __post_init__(self) -> None:
        # A tab is hard to type in a shell.
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", str(self.separator)):
            raise DataError(
                f"The separator must be one character such as ';' or tab, not {self.separator!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise DataError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.day_first not in (None, True, False):
            raise DataError(f"day_first must be True or False, not {self.day_first!r}.")
        if self.total_row not in (None, "skip", "keep"):
            raise DataError(f"total_row must be 'skip' or 'keep', not {self.total_row!r}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise DataError(f"There is no encoding {self.encoding!r}. Try utf-8 or cp1252.") from None

    @property
    def given(self) -> dict[str, Any]:
        """Those that the user set, as arguments of `read`."""
        options = ((name, value) for name, value in vars(self).items() if name != "habits")
        return {name: value for name, value in options if value != getattr(ReadOptions, name)}

    @property
    def missing_words(self) -> frozenset[str]:
        """`missing_text` as a set, whether it is one text, one number or several."""
        given = self.habits.missing_text if self.missing_text is None else self.missing_text
        several = isinstance(given, Iterable) and not isinstance(given, str)
        return frozenset(str(each).strip() for each in (given if several else [given]))


def option(name: str, example: str) -> str:
    """An option as both kinds of user would type it."""
    return f"--{name} {example!r}, or cj.read(..., {name.replace('-', '_')}={example!r})"
