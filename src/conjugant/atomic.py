"""Replace a file all at once or not at all, one writer at a time."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from conjugant.errors import InputError, WriteError

_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


def resolved(path: str | os.PathLike[str]) -> Path:
    """The file that a user's path leads to, past `~` and links."""
    try:
        # Unlike pathlib, these do not raise on an unknown user or a loop of links.
        return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
    except (TypeError, ValueError):
        raise InputError(f"{path!r:.80} is not the path of a file.") from None


@contextmanager
def one_writer(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Keep other threads and processes from replacing `path` during the block, which is given it resolved.

    The system frees the lock if its holder is killed. The block may itself replace the file.
    """
    from filelock import FileLock

    target = resolved(path)
    lock = _beside(target, "lock")
    with ExitStack() as stack:
        if lock not in _held.get():
            with _writing(path):
                target.parent.stat()  # filelock would make a missing folder.
                if target.exists() and not target.is_file():
                    raise WriteError("it is not a regular file")
                stack.enter_context(FileLock(lock))
            # Removed while still held: a waiter sees that it has locked a removed file, and tries again.
            stack.callback(_remove, lock)
            stack.callback(_held.reset, _held.set((*_held.get(), lock)))
        yield target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error."""
    with one_writer(path) as target, _writing(path):
        if target.exists() and not os.access(target, os.W_OK):
            raise WriteError("it is read-only")
        draft = _beside(target, "part")
        _remove(draft)  # A writer that was killed may have left one.
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            _remove(draft)


def _beside(target: Path, suffix: str) -> Path:
    # Cut, since the file's own name may be as long as the system allows.
    return target.parent / f".{target.name[:60]}.{suffix}"


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
