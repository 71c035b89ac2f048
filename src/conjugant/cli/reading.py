"""The options for reading a data file, and the progress bar on a long read."""

import glob
import os
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant import cluster
from conjugant.atomic import resolved
from conjugant.errors import InputError
from conjugant.tables import Partitioned, ReadOptions, Source, TotalRow

DataArgument = Annotated[
    str, typer.Argument(metavar="DATA", help="A table's path or glob, or - for standard input.")
]
Again = Annotated[bool, typer.Option("--again", help="Count a data file that the fit already holds.")]

_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class Reading:
    """Options that settle what a file leaves ambiguous."""

    encoding: Annotated[str | None, typer.Option(help="The file's text encoding, such as cp1252.")] = None
    separator: Annotated[str | None, typer.Option(help="The character between cells.")] = None
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: . or ,")] = None
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2024.")
    ] = None
    missing_text: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Also means missing, such as NA. Repeatable.")
    ] = None
    total_row: Annotated[
        TotalRow | None, typer.Option(help="What to do with a last row that starts with Total.")
    ] = None
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the files.")
    ] = None

    @contextmanager
    def open(self, data: str | Sequence[str], keep_empty_rows: bool = False) -> Iterator[Source]:
        """The data as a source. On a terminal, a read that takes a while shows its progress."""
        with ExitStack() as stack:
            settings = {name: value for name, value in asdict(self).items() if name != "scheduler"}
            options = ReadOptions(**settings, keep_empty_rows=keep_empty_rows)
            if self.scheduler is not None:
                source = Partitioned(data, options)
                stack.enter_context(cluster.connected(self.scheduler))
                yield source
                return
            yield Source(data, options, _Bar(stack) if sys.stderr.isatty() else None)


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


def refuse_overwriting(output: os.PathLike[str] | str | None, *inputs: os.PathLike[str] | str | None) -> None:
    """Refuse to write over a file that the same command reads."""
    if not output or not (target := resolved(output)).is_file():
        return
    for name in (os.path.expanduser(each) for each in inputs if each):  # noqa: PTH111
        matches = map(Path, [name, *glob.glob(name, recursive=True)])  # noqa: PTH207
        if any(each.is_file() and each.samefile(target) for each in matches):
            raise InputError(
                f"{os.fspath(output)} is an input of this command, so it will not be overwritten."
            )
