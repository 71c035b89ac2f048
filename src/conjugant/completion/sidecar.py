"""The small file beside a saved table of imputations, for what the table's format has no place for."""

import hashlib
import os
from pathlib import Path

import xxhash

from conjugant.completion.model import ImputationModel
from conjugant.completion.origin import Origin
from conjugant.support import atomic

SUFFIX = ".imputed"


def save_beside(path: str | os.PathLike[str], model: ImputationModel | None, origin: Origin | None) -> None:
    """Write these next to the table at `path`, if they can matter."""
    if os.fspath(path) == "-":
        return
    if (origin and origin.guides_reading) or (model and model.matters_to(model.filled)):
        table = atomic.resolved(path)
        lines = [_digest(table), *(part.to_text() if part else "" for part in (model, origin))]
        with atomic.replacing(f"{table}{SUFFIX}") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())


def beside(path: Path) -> tuple[ImputationModel | None, Origin | None]:
    """Return what was saved beside a table, unless the table has changed since."""
    table = atomic.resolved(path)
    try:
        digest, model, origin = Path(f"{table}{SUFFIX}").read_text("ascii").splitlines()
        if digest == _digest(table):
            return ImputationModel.from_text(model), Origin.from_text(origin)
    except (OSError, ValueError):
        pass
    return None, None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
