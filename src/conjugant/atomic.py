"""Replace a file all at once or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from conjugant.errors import WriteError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error."""
    # Resolved, so that a link keeps pointing at the file and is not replaced by it.
    target = Path(path).expanduser().resolve()
    draft = target.parent / f".{target.name[:100]}.{secrets.token_hex(6)}.part"
    try:
        if target.exists() and not target.is_file():
            raise WriteError("it is not a regular file")
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise WriteError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()
