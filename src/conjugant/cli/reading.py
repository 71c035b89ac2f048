"""The options for reading a data file, and the progress bar on a long read."""

import glob
import os
import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant.errors import InputError
from conjugant.support import cluster
from conjugant.support.atomic import resolved
from conjugant.tables import Lookalikes, Partitioned, ReadOptions, Source, TotalRow, check_writable

DataArgument = Annotated[
    str, typer.Argument(metavar="DATA", help="A table's path or glob, or - for standard input.")
]
Again = Annotated[bool, typer.Option("--again", help="Count a data file that the fit already holds.")]

_QUIET_SECONDS = 0.5
# Not <=5, which names none.
_FOR_A_COLUMN = re.compile(r"[^=]*\w[^=]*=.")
# The commas between several types in one option, though a name may hold others.
_TYPES = re.compile(r"(?:(?<==number)|(?<==text)|(?<==date)|(?<==boolean)),")


@dataclass(frozen=True)
class Reading:
    """The options of `conjugant.read`."""

    encoding: Annotated[str | None, typer.Option(help="The file's text encoding, such as cp1252.")] = None
    separator: Annotated[str | None, typer.Option(help="The character between cells.")] = None
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,")] = None
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2024.")
    ] = None
    date_format: Annotated[
        list[str] | None,
        typer.Option(metavar="[COLUMN=]FORMAT", help="How dates are spelled, such as %Y%m%d. Repeatable."),
    ] = None
    first_year: Annotated[
        int | None, typer.Option(metavar="YEAR", help="The earliest year that one of two digits may be.")
    ] = None
    types: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=KIND", help="Read a column as number, text, date or boolean. Repeatable."
        ),
    ] = None
    missing_text: Annotated[
        list[str] | None,
        typer.Option(metavar="[COLUMN=]TEXT", help="Also means missing, such as -999. Repeatable."),
    ] = None
    lookalikes: Annotated[
        Lookalikes | None, typer.Option(help="What to do with labels that differ only in case or spacing.")
    ] = None
    header_line: Annotated[int | None, typer.Option(metavar="N", help="The line that names the columns.")] = (
        None
    )
    last_line: Annotated[int | None, typer.Option(metavar="N", help="The table's last line.")] = None
    total_row: Annotated[
        TotalRow | None, typer.Option(help="What to do with a first or last row that may hold totals.")
    ] = None
    where: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="Keep only some rows: \"country == 'US'\".")
    ] = None
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the files.")
    ] = None

    @contextmanager
    def open(self, data: str | Sequence[str], keep_empty_rows: bool = False) -> Iterator[Source]:
        """Give the block the data as a source. On a terminal, a long read shows its progress."""
        with ExitStack() as stack:
            settings = {name: value for name, value in asdict(self).items() if name != "scheduler"}
            for name in ("missing_text", "date_format"):
                settings[name] = _by_column(settings[name])
            settings["types"] = _by_column(
                self.types and [pair for text in self.types for pair in _TYPES.split(text)]
            )
            options = ReadOptions(**settings, keep_empty_rows=keep_empty_rows)
            if self.scheduler is not None:
                source = Partitioned(data, options)
                stack.enter_context(cluster.connected(self.scheduler))
                yield source
                return
            yield Source(data, options, _Bar(stack) if sys.stderr.isatty() else None)


def _by_column(texts: Sequence[str] | None) -> tuple[tuple[str, str], ...] | None:
    """Return options of the form COLUMN=SETTING, or SETTING for every column, as pairs."""
    if texts is None:
        return None
    pairs = (text.partition("=")[::2] if _FOR_A_COLUMN.match(text) else ("", text) for text in texts)
    return tuple((column.strip(), setting.strip()) for column, setting in pairs)


class _Bar:
    """Appears only once the read has taken long enough to wonder about, and goes when `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._due = stack, time.monotonic() + _QUIET_SECONDS
        self._progress: Any = None

    def __call__(self, done: int, total: int | None) -> None:
        if self._progress is None:
            if time.monotonic() < self._due or done == total:
                return
            from rich import console, progress

            columns = (*progress.Progress.get_default_columns(), progress.DownloadColumn())
            bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._progress = self._stack.enter_context(bar)
            self._task = bar.add_task("Reading", total=total)
        self._progress.update(self._task, completed=done, total=total)


def check_output(output: str | Path | None, *inputs: str | Path | None) -> None:
    """Refuse a table that cannot be written, or that would replace a file that the same command reads."""
    if output is None:
        return
    check_writable(output)
    if not (target := resolved(output)).is_file():
        return
    for name in (os.path.expanduser(given) for given in inputs if given):  # noqa: PTH111
        in_folder = Path(name).rglob("*.parquet") if os.path.isdir(name) else ()  # noqa: PTH112
        matches = map(Path, [name, *glob.glob(name, recursive=True), *in_folder])  # noqa: PTH207
        if any(given.is_file() and given.samefile(target) for given in matches):
            raise InputError(f"{output} is an input of this command, so it will not be overwritten.")
