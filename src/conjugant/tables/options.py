"""What the user says about how to read a table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from numbers import Integral
from typing import Any, Literal, Self, TypeAlias, get_args

from conjugant.errors import DataError, listing
from conjugant.tables.batches import Kind

TotalRow: TypeAlias = Literal["skip", "keep"]
Lookalikes: TypeAlias = Literal["merge", "keep"]
# Pairs of a column's name and a setting. An empty name stands for every column.
ByColumn: TypeAlias = tuple[tuple[str, str], ...]

# A fit reads its next data with these.
_BINDING = ("missing_text", "types", "date_format", "first_year", "lookalikes", "where")
# It tries these, where a file leaves the matter open.
_HINTS = ("encoding", "separator", "sheet")
_CHOICES = {"decimal": (".", ","), "day_first": (True, False)}
_CHOICES |= {"total_row": get_args(TotalRow), "lookalikes": get_args(Lookalikes)}


def by_column(setting: Any, column: str = "") -> ByColumn:
    """Return one value, a mapping from columns to values, or a list of either, as pairs."""
    if isinstance(setting, Mapping):
        return tuple(pair for name, value in setting.items() for pair in by_column(value, str(name)))
    if isinstance(setting, Iterable) and not isinstance(setting, str):
        return tuple(pair for value in setting for pair in by_column(value, column))
    return ((column, str(setting).strip()),)


def _as_setting(pairs: ByColumn) -> Any:
    """Return what `by_column` makes these pairs of."""
    settings = [{column: setting} if column else setting for column, setting in pairs]
    return settings[0] if len(settings) == 1 else settings


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read`. None leaves the matter to what the table itself shows.

    `earlier` are those that a fit's own data were read with.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | int | None = None
    day_first: bool | None = None
    keep_empty_rows: bool = False
    missing_text: ByColumn | None = None
    total_row: TotalRow | None = None
    types: ByColumn | None = None
    date_format: ByColumn | None = None
    first_year: int | None = None
    header_line: int | None = None
    last_line: int | None = None
    lookalikes: Lookalikes | None = None
    where: str | None = None
    earlier: "ReadOptions | None" = None

    def __post_init__(self) -> None:
        # A tab is hard to type in a shell.
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and not re.fullmatch(r"[\t !#-~]", str(self.separator)):
            raise DataError(f"The separator must be one character, as ';' or tab, not {self.separator!r}.")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None and value not in choices:
                raise DataError(f"{name} must be {choices[0]!r} or {choices[1]!r}, not {value!r}.")
        for name in ("header_line", "last_line", "first_year"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) > 0):
                raise DataError(f"{name} must be a whole number from 1, not {value!r}.")
        if self.last_line and self.last_line < (self.header_line or 1):
            raise DataError(f"last_line is {self.last_line}, which is above the header.")
        if not isinstance(self.where, str | None):
            raise DataError(f"where must be text, as \"country == 'US'\", not {type(self.where).__name__}.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise DataError(f"There is no encoding {self.encoding!r}. Try utf-8 or cp1252.") from None
        for name, kind in self.types or ():
            if not name or kind not in get_args(Kind):
                raise DataError(
                    f"types gives each column one of {listing(get_args(Kind))}, as in "
                    f"{column_option('types', name or 'age', 'number')}; not {kind!r}."
                )
        for _, date_format in self.date_format or ():
            _check_date_format(date_format)

    @property
    def given(self) -> dict[str, Any]:
        """Those that are set, by name."""
        options = ((name, value) for name, value in vars(self).items() if name != "earlier")
        return {name: value for name, value in options if value != getattr(ReadOptions, name)}

    def as_arguments(self) -> dict[str, Any]:
        """Return those that are set, as the arguments of `read` that would set them."""
        given = self.given.items()
        return {name: _as_setting(value) if isinstance(value, tuple) else value for name, value in given}

    @property
    def binding(self) -> dict[str, Any]:
        """Those that hold for all the rows of a fit, by name."""
        return {name: value for name in _BINDING if (value := getattr(self, name)) is not None}

    @property
    def remembered(self) -> dict[str, Any]:
        """Those that a fit keeps, by name."""
        return {name: value for name in _BINDING + _HINTS if (value := getattr(self, name)) is not None}

    def after(self, earlier: "ReadOptions") -> Self:
        """Return these options for a fit's next data, where its own were read with the `earlier`."""
        kept = {name: getattr(earlier, name) for name in _BINDING if getattr(self, name) is None}
        if self.types and earlier.types:
            kept["types"] = tuple(dict(earlier.types + self.types).items())
        return replace(self, **kept, earlier=earlier)


NO_OPTIONS = ReadOptions()


def _check_date_format(date_format: str) -> None:
    try:
        moment = datetime.strptime(datetime(2024, 1, 31).astimezone().strftime(date_format), date_format)
    except (ValueError, re.error):
        moment = datetime.min
    # strptime ignores a week that has no day.
    if moment.year != 2024 or (re.search("%[WU]", date_format) and not re.search("%[awuA]", date_format)):
        raise DataError(
            "date_format must spell a date with its year, and a week with its day, as in '%d/%m/%Y'; not "
            f"{date_format!r}."
        )


def option(name: str, example: object) -> str:
    """Return an option as both kinds of user would type it."""
    return f"--{name} {example!r}, or cj.read(..., {name.replace('-', '_')}={example!r})"


def column_option(name: str, column: str, example: str) -> str:
    """Return an option for one column, as both kinds of user would type it."""
    in_python = f"{name.replace('-', '_')}={{{column!r}: {example!r}}}"
    return f"--{name} {f'{column}={example}'!r}, or cj.read(..., {in_python})"
