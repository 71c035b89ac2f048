"""The Typer application, and what every command shares: option groups, warnings and plain errors."""

import dataclasses
import inspect
import sys
import warnings
from collections.abc import Callable
from functools import cache
from importlib import metadata
from typing import Annotated, Any

import typer

from conjugant.cli.reading import refuse_overwriting
from conjugant.errors import ConjugantError, ConjugantWarning
from conjugant.report import printable

application = typer.Typer(
    help="Exact Bayesian answers from tables.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"conjugant {metadata.version('conjugant')}")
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


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Make `function` a command. A parameter whose type is a dataclass stands for its fields' options."""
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
    application.command(function.__name__, help=inspect.getdoc(function))(run)
    return function
