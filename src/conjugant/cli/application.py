"""The Typer application, and what every command shares: option groups, warnings and plain errors."""

import dataclasses
import inspect
import sys
import warnings
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from conjugant import __version__
from conjugant.errors import ConjugantError, ConjugantWarning

if TYPE_CHECKING:
    from conjugant.tables import Source

# Each command's module, in the order that the help lists them.
_MODULES = {
    "regress": "regression",
    **dict.fromkeys(["compare", "select", "check"], "choosing"),
    **dict.fromkeys(["mvnormal", "impute"], "normal"),
    **dict.fromkeys(["counts", "ab"], "counts"),
    **dict.fromkeys(["predict", "update", "merge", "show"], "models"),
}
_commands: dict[str, typer.Typer] = {}
_SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}


class _Commands(TyperGroup):
    """Loads a command, and the family of models behind it, only when it is called for."""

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
    from conjugant.errors import printable

    print(printable(message), file=sys.stderr)


def say_notes(source: "Source") -> None:
    """Write the reader's notes, for a command whose result has no place for them."""
    for note in source.notes:
        if note not in source.cautions:
            say(f"Note: {note}")


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function` a command, to be named in `_MODULES`.

    A parameter whose type is a dataclass stands for its fields' options.
    """
    from conjugant.cli.reading import refuse_overwriting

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
                data = options.get("data")
                refuse_overwriting(options.get("table"), *(data if isinstance(data, list) else [data]))
                for name, group in groups.items():
                    options[name] = group(
                        **{each.name: options.pop(each.name) for each in dataclasses.fields(group)}
                    )
                function(**options)
            except (ConjugantError, MemoryError) as error:
                say(f"Error: {'There is not enough memory.' if isinstance(error, MemoryError) else error}")
                raise typer.Exit(1) from None

    keywords = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    _commands[function.__name__] = alone = typer.Typer(**_SETTINGS)
    alone.command(function.__name__, help=inspect.getdoc(function))(run)
    return function
