"""What a family adds to its printed result to make a report, and help with wording it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from conjugant.errors import InputError
from conjugant.presentation.printing import Convergence, Description, to_precision
from conjugant.priors import Prior

MOST_SENTENCES = 6
# The lines of a plot that can still be read on one sheet of paper.
MOST_LINES = 60
# Stands for the data among the arguments of `call_text`.
DATA = object()
_LONGEST_PRIOR = 5000


class Check(NamedTuple):
    """One thing that was looked into. `passed` is None where there is no verdict."""

    name: str
    passed: bool | None
    text: str


@dataclass(frozen=True)
class ReportContent:
    """The findings as plain `sentences`, `plots` with their captions, and the `call` that makes the fit.

    A plot is one of the fit's kinds, or a function that draws something else and returns its axes. A
    `decision` opens the page, and brings the checks ahead of the statistics. `tables` are for the page alone.
    """

    sentences: Sequence[str] = ()
    plots: Mapping[Any, str] = field(default_factory=dict)
    checks: Sequence[Check] = ()
    call: str = ""
    decision: str = ""
    tables: Sequence[Description] = ()

    def with_chains(self, convergence: Convergence) -> "ReportContent":
        """Return the content with a sampler's verdict as its first check, and a plot of any bad chains."""
        text = "{Method}. Converged: {Converged}.".format_map(convergence.facts())
        plots = dict(self.plots)
        if not convergence.converged:
            plots["trace"] = "The sampler's chains, which should overlap without drifting."
        return replace(
            self, plots=plots, checks=[Check("Convergence", convergence.converged, text), *self.checks]
        )


def check_page_path(path: str | os.PathLike[str]) -> None:
    """Refuse a path that a browser would not open, which may well be that of the data."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"A report needs the path of a file to write, not a {type(path).__name__}.")
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is an HTML page, so {os.fspath(path)} must end in .html.")


def span_text(centre: float, lower: float, upper: float, level: float, unit: str = "") -> tuple[str, str]:
    """Return `12.3` and `(95% interval 11.1 to 13.6)`, with a digit less than a table has."""
    middle, low, high = (to_precision(value, 5 * (upper - lower)) + unit for value in (centre, lower, upper))
    return middle, "(exactly)" if lower == upper else f"({100 * level:.6g}% interval {low} to {high})"


def rest_sentence(count: int, things: str) -> list[str]:
    """Return what to say when only the first `MOST_SENTENCES` of so many things had a sentence."""
    return [f"The table has {count - MOST_SENTENCES:,} more {things}."] if count > MOST_SENTENCES else []


def call_text(function: str, *arguments: Any, **options: Any) -> str:
    """Return a call as Python code, without the options that are None."""
    named = (f"{name}={_code(value)}" for name, value in options.items() if value is not None)
    return f"{function}({', '.join([*map(_code, arguments), *named])})"


def _code(value: Any) -> str:
    if not isinstance(value, Prior):
        return "data" if value is DATA else repr(value)
    # A prior's repr is rounded and shortened.
    fields = value.to_record()
    code = call_text(f"cj.priors.{fields.pop('prior')}", **fields)
    return code if len(code) <= _LONGEST_PRIOR else "cj.load('saved_model.cj').prior"
