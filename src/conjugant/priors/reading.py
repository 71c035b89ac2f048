"""Build a prior from plain data, a TOML file, or text such as `NormalGamma(0, 100, 2, 2)`."""

import inspect
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from conjugant.errors import PriorError, listing, unknown_name
from conjugant.expressions import Call, constant_of, parse
from conjugant.priors.base import Prior
from conjugant.support import limits
from conjugant.support.atomic import resolved


def from_record(record: Mapping[str, Any]) -> Prior:
    """Return the prior named under the key `prior`, with the other keys as its arguments."""
    arguments = dict(record)
    if not isinstance(name := arguments.pop("prior", None), str):
        raise PriorError(
            f'A prior file needs a line such as prior = "NormalGamma". Choose from {_choices()}.'
        )
    return _build(name, (), arguments)


def from_toml(path: str | os.PathLike[str]) -> Prior:
    """Return the prior in a TOML file."""
    try:
        with resolved(path).open("rb") as file:
            content = file.read(limits.PRIOR_FILE_BYTES + 1)
    except OSError as error:
        raise PriorError(f"Cannot open the prior file {os.fspath(path)}: {error.strerror}.") from None
    limits.enforce(len(content), limits.PRIOR_FILE_BYTES, "The prior file's size in bytes")
    try:
        record = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise PriorError(f"The prior file {os.fspath(path)} is not valid TOML in UTF-8: {error}.") from None
    return from_record(record)


def from_text(text: str) -> Prior:
    """Return a prior as the command line names it: a `.toml` file, a name, or a name with its arguments."""
    if text.lower().endswith(".toml"):
        return from_toml(text)
    if "(" in text and isinstance(call := parse(text), Call):
        keywords = {key: constant_of(value) for key, value in call.keywords}
        return _build(call.function, [constant_of(value) for value in call.arguments], keywords)
    return _build(text, (), {})


def _constructors() -> dict[str, Callable[..., Prior]]:
    """Return each prior, and each of its own other constructors such as `Gaussian.isotropic`."""
    constructors: dict[str, Callable[..., Prior]] = {}
    for name, kind in Prior.kinds.items():
        constructors[name] = kind
        for method, member in vars(kind).items():
            if isinstance(member, classmethod) and not method.startswith("_"):
                constructors[f"{name}.{method}"] = getattr(kind, method)
    return constructors


def _choices() -> str:
    return listing(list(_constructors()), 30)


def _build(name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Prior:
    def folded(text: str) -> str:
        return "".join(filter(str.isalnum, text)).lower()

    constructors = _constructors()
    for known, constructor in constructors.items():
        if folded(known) == folded(name):
            signature = inspect.signature(constructor)
            try:
                signature.bind(*arguments, **keywords)
            except TypeError as error:
                takes = listing(list(signature.parameters)) or "nothing"
                raise PriorError(f"The prior {known} takes {takes} ({error}).") from None
            return constructor(*arguments, **keywords)
    raise PriorError(unknown_name("prior", name, constructors))
