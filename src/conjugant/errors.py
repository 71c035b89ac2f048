"""The errors and the warning that Conjugant raises, and help with wording them."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType


class ConjugantError(Exception):
    """The base of every error that Conjugant raises on purpose."""


class InputError(ConjugantError, ValueError):
    """A value cannot be used as it was given."""


class DataError(InputError):
    """A table or an array cannot be read, or holds a value that cannot be used."""


class FormulaError(InputError):
    """A formula or an expression cannot be understood."""


class PriorError(InputError):
    """A prior is malformed, or does not suit the model."""


class MergeError(InputError):
    """Two fits, or a fit and new data, cannot be combined."""


class UndefinedError(InputError):
    """The quantity asked for does not exist for this fit."""


class LimitError(InputError):
    """An input is past one of the stated limits."""


class ModelFileError(InputError):
    """A model file is absent, damaged, or from a newer version."""


class WriteError(ConjugantError, OSError):
    """A file could not be written; whatever was there before is unchanged."""


class ConjugantWarning(UserWarning):
    """The answer stands, but something about it needs the user's attention."""


# Among the columns for whose missing cells rows were dropped, this stands for an exposure of 0.
NO_EXPOSURE = "an exposure of 0"
_NOT_THE_USER = ("conjugant.", "functools", "contextlib")
_unwarned = ContextVar("unwarned", default=False)


@contextmanager
def unwarned() -> Iterator[None]:
    """Give no `ConjugantWarning` in this block. Unlike a warnings filter, it leaves other threads alone."""
    token = _unwarned.set(True)
    try:
        yield
    finally:
        _unwarned.reset(token)


def warn(message: str) -> None:
    """Issue a `ConjugantWarning` that points at the user's own line."""
    if _unwarned.get():
        return
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USER):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(printable(message), ConjugantWarning, stacklevel=depth)


def listing(items: Sequence[object], most: int = 8) -> str:
    """Return `a, b, c`, or `a, b and 7 more` where there are too many to read."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: float, noun: str) -> str:
    """Return a number with its noun, as in `1 row` and `1,200 rows`."""
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"


def unknown_name(what: str, name: str, known: Iterable[str]) -> str:
    """Return a message for a name that is not among `known`, with the nearest match or the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    message = f"There is no {what} {name!r}."
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"{message} Did you mean {by_folded[nearest[0]]!r}?"
    return f"{message} The choices are {listing(list(by_folded.values()), 12)}." if by_folded else message


def printable(text: str) -> str:
    """Return users' text with control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
