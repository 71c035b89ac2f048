"""The saved model that a command is given, which must be of a kind that the command takes."""

from pathlib import Path
from typing import Annotated, TypeVar

import typer

from conjugant.errors import InputError
from conjugant.fit import Fit

Wanted = TypeVar("Wanted")

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")]
RegressionArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved regression.")]


def load_as(kind: type[Wanted], path: Path, requirement: str) -> Wanted:
    """Return the fit in a model file. One of another `kind` is refused, with the `requirement` in words."""
    from conjugant.families import load

    if not isinstance(fit := load(path), kind):
        raise InputError(f"{requirement}, and {path} holds a fit of the kind {fit.family!r}.")
    return fit


def unsuited(option: str, suited: str, fit: Fit) -> InputError:
    """Return the error for an option that is for other kinds of fit than this."""
    return InputError(f"--{option} is for {suited}, and this is a fit of the kind {fit.family!r}.")
