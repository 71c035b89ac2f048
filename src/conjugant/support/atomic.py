"""Replace a file all at once or not at all, one writer at a time."""

import errno
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from conjugant.errors import InputError, WriteError, warn
from conjugant.support import permissions

Outcome = TypeVar("Outcome")

# Five seconds in all, which outlasts the load of any model and most virus scans.
_PAUSES = (0.01, 0.02, 0.07, *[0.1] * 49)

_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


def resolved(path: str | os.PathLike[str]) -> Path:
    """Return the file that a user's path leads to, past `~` and links."""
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
                # The lock is empty, and anyone who shares the file must be able to wait on it.
                stack.enter_context(FileLock(lock, mode=0o666))
            # Removed while still held: a waiter sees that it has locked a removed file, and tries again.
            stack.callback(_remove, lock)
            stack.callback(_held.reset, _held.set((*_held.get(), lock)))
        yield target


@contextmanager
def replacing(path: str | os.PathLike[str], holds_rows: bool = False) -> Iterator[BinaryIO]:
    """Give the block a binary file, which takes the place of `path` if the block ends without an error.

    One that `holds_rows` of the user's data is kept from other users, with a warning that says so.
    """
    with one_writer(path) as target, _writing(path):
        old = target.stat() if target.exists() else None
        if old and not os.access(target, os.W_OK):
            raise WriteError("it is read-only")
        draft = _beside(target, "part")
        _remove(draft)  # A writer that was killed may have left one.
        opener = partial(os.open, mode=permissions.OWNER_ONLY if old or holds_rows else 0o666)
        try:
            with open(draft, "xb", opener=opener) as file:
                if old:
                    permissions.inherit(file.fileno(), old, holds_rows)
                yield file
                file.flush()
                os.fsync(file.fileno())
                mode = os.fstat(file.fileno()).st_mode
            once_free(partial(draft.replace, target))
        finally:
            _remove(draft)
    if holds_rows:
        warn(f"Rows of the data can be recovered from {os.fspath(path)}. {permissions.readers_text(mode)}")


def once_free(action: Callable[[], Outcome]) -> Outcome:
    """Do something to a file, and try again for a while if that is denied.

    Windows denies the replacing of a file that is being read, and the reading of one that is being replaced.
    """
    for pause in _PAUSES:
        try:
            return action()
        except PermissionError as error:
            if error.errno == errno.EPERM:
                raise
        time.sleep(pause)
    return action()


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
