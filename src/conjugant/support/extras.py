"""Libraries that are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager

from conjugant.errors import ConjugantError


class MissingExtraError(ConjugantError, ImportError):
    """A feature needs a library that is not installed."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into advice to install this extra from pyproject.toml."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. In the checkout of Conjugant, run: "
            f'python -m pip install ".[{extra}]"',
            name=error.name,
        ) from error
