"""The Typer application, and what every command shares: option groups, warnings and plain errors."""

import dataclasses
import errno
import inspect
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from conjugant import __version__
from conjugant.errors import ConjugantError, ConjugantWarning, InputError, printable

if TYPE_CHECKING:
    from conjugant.tables import Source

# Each command's module, in the order that the help lists them.
_MODULES = {
    "columns": "columns",
    "regress": "regression",
    **dict.fromkeys(["means", "contrasts", "slopes"], "questions"),
    **dict.fromkeys(["compare", "select", "check"], "choosing"),
    **dict.fromkeys(["mvnormal", "impute"], "normal"),
    **dict.fromkeys(["counts", "crosstab", "ab", "plan"], "counts"),
    **dict.fromkeys(["predict", "update", "merge", "show"], "models"),
}
_commands: dict[str, typer.Typer] = {}
_SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
# Whether an option such as --table has been given standard output, so that the printed result must make way.
stdout_is_taken = ContextVar("stdout_is_taken", default=False)


class _Command(TyperCommand):
    """Refuses an option that is given twice, where Typer would drop the first without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, times in Counter(given).items():
            if times > 1 and not parameter.multiple and not parameter.is_eager:
                names = " or ".join([*parameter.opts, *parameter.secondary_opts])
                ctx.fail(f"{names} is given twice, and only one can be used.")
        return super().parse_args(ctx, args)


class _Commands(TyperGroup):
    """Loads a command, and the family of models behind it, only when it is called for."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Run with the arguments as they were typed, and stop quietly if the output's reader has gone."""
        try:
            # On Windows, Typer would expand a formula's * or a missing cell's ? into the names of files.
            return super().main(*arguments, **{**options, "windows_expand_args": False})
        except OSError as error:
            # Windows reports a closed pipe as an invalid argument.
            if not isinstance(error, BrokenPipeError) and (error.errno != errno.EINVAL or error.filename):
                raise
            with suppress(OSError, ValueError):  # Or Python would fail again as it flushes on the way out.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        # A mistyped name loads them all, for Typer to suggest the nearest.
        for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
            import_module(f"conjugant.cli.{_MODULES[name]}")
            self.add_command(typer.main.get_command(_commands[name]), name)
        return super().get_command(ctx, cmd_name)


application = typer.Typer(
    cls=_Commands, help="Exact Bayesian answers from tables.", no_args_is_help=True, **_SETTINGS
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"conjugant {__version__}")
        raise typer.Exit


@application.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def say(message: str) -> None:
    """Write a line that is not a result, to standard error."""
    print(printable(message), file=sys.stderr)


def say_notes(source: "Source") -> None:
    """Write the reader's notes, for a command whose result has no place for them."""
    for note in source.notes:
        if note not in source.cautions:
            say(f"Note: {note}")


def _takes_stdout(options: Mapping[str, Any]) -> bool:
    """Return whether an option for a file has been given - instead. A second use of it is refused."""
    dashed = [f"--{name}" for name, value in options.items() if value == Path("-") and name != "model"]
    if "--output" in dashed:
        raise InputError("A model cannot go to standard output. Give -o a file's name, such as fit.cj.")
    rivals = list(dashed)
    if options.get("json"):
        rivals.append("--json")
    if options.get("output") == "-":
        rivals.append("the rows (-o)")
    if dashed and len(rivals) > 1:
        raise InputError(f"{rivals[0]} and {rivals[1]} would both go to standard output. Send one to a file.")
    return bool(dashed)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function` a command, to be named in `_MODULES`.

    A parameter whose type is a dataclass stands for its fields' options.
    """
    from conjugant.cli.reading import check_output

    parameters, groups = [], {}
    for parameter in inspect.signature(function).parameters.values():
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation):
            groups[parameter.name] = parameter.annotation
        else:
            parameters.append(parameter)
    for group in groups.values():
        parameters += inspect.signature(group).parameters.values()

    def run(**options: Any) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ConjugantWarning)
            say_once = cache(say)
            warnings.showwarning = lambda message, *_, **__: say_once(f"Warning: {message}")
            try:
                stdout_is_taken.set(_takes_stdout(options))
                data = options.get("data")
                inputs = [options.get("model"), *(data if isinstance(data, list) else [data])]
                check_output(options.get("table"), *inputs)
                for name, group in groups.items():
                    options[name] = group(
                        **{field.name: options.pop(field.name) for field in dataclasses.fields(group)}
                    )
                function(**options)
                sys.stdout.flush()
            except (ConjugantError, MemoryError) as error:
                say(f"Error: {'There is not enough memory.' if isinstance(error, MemoryError) else error}")
                raise typer.Exit(1) from None

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    _commands[function.__name__] = alone = typer.Typer(**_SETTINGS)
    alone.command(function.__name__, cls=_Command, help=inspect.getdoc(function))(run)
    return function
