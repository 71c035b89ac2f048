"""Model files: a zip archive of one JSON record and its arrays. They hold data, never code."""

import json
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from conjugant.errors import LimitError, ModelFileError, WriteError
from conjugant.support import limits
from conjugant.support.atomic import once_free, one_writer, replacing, resolved
from conjugant.support.lineage import NO_LINEAGE, Checksum, Lineage
from conjugant.support.migrations import migrated
from conjugant.support.parallel import spans

# Nested dicts and lists of text, numbers and NumPy arrays.
Record: TypeAlias = dict[str, Any]
Built = TypeVar("Built")

FORMAT_VERSION = 2
_RECORD = "model.json"
_ARRAY = "$array"
_TYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
_PIECE_BYTES = 2**18
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_INCONSISTENCY = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def write_record(
    record: Record,
    path: str | os.PathLike[str],
    lineage: Lineage = NO_LINEAGE,
    overwrite: bool = False,
    holds_rows: bool = False,
) -> None:
    """Write a model file, replacing any file there all at once.

    Unless `overwrite`, a file that the `lineage` came from must still hold this record or an ancestor's.
    """
    arrays: dict[str, np.ndarray[Any, Any]] = {}

    def encode(value: np.ndarray[Any, Any] | np.generic) -> Any:
        if not value.ndim:
            return value.item()
        member, number_type = f"arrays/{len(arrays)}", _TYPES[value.dtype.kind]
        arrays[member] = np.ascontiguousarray(value, number_type).reshape(-1).view(np.uint8)
        return {_ARRAY: [member, number_type, value.shape]}

    record = {"format": "conjugant", "version": FORMAT_VERSION, **record}
    # A data file's name may hold bytes that are not text.
    text = json.dumps(record, default=encode, ensure_ascii=False).encode(errors="replace")
    members: dict[str, Any] = {_RECORD: text, **arrays}
    limits.enforce(sum(map(len, members.values())), limits.MODEL_FILE_BYTES, "The model's size in bytes")
    with one_writer(path) as target:
        if not overwrite and target in lineage.paths and target.exists():
            _refuse_lost_update(target, os.fspath(path), lineage, members)
        with replacing(path, holds_rows) as file, zipfile.ZipFile(file, "w") as archive:
            for member, content in members.items():
                # A bare ZipInfo has a fixed date, so equal fits give equal files.
                archive.writestr(zipfile.ZipInfo(member), content)
            lineage.add(_checksum(archive))


def _checksum(archive: zipfile.ZipFile) -> Checksum:
    return hash(tuple(member.CRC for member in archive.infolist()))


def _refuse_lost_update(target: Path, name: str, lineage: Lineage, members: dict[str, Any]) -> None:
    with suppress(*_DAMAGE, ValueError), zipfile.ZipFile(target) as archive:
        present = _checksum(archive)
        if lineage.includes(present) or present == hash(tuple(map(zlib.crc32, members.values()))):
            return
    raise WriteError(
        f"{name} has changed since this fit was loaded from it, and saving would lose that change. Load it "
        "again and repeat the update, or save under another name. To replace it anyway, pass overwrite=True."
    )


def read_record(path: str | os.PathLike[str], build: Callable[[Record, Lineage], Built]) -> Built:
    """Return what `build` makes of a model file's record. A fault in either is a `ModelFileError`."""
    target, name = resolved(path), os.fspath(path)
    try:
        if not stat.S_ISREG(target.stat().st_mode):
            raise ModelFileError(f"Cannot open the model file {name}: it is not a regular file.")
        file = once_free(lambda: target.open("rb")) if sys.platform == "win32" else target.open("rb")
    except OSError as error:
        raise ModelFileError(f"Cannot open the model file {name}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            record = _unpack(archive, os.fstat(file.fileno()).st_size)
            lineage = Lineage(frozenset([target]), ({_checksum(archive)},))
        if record["format"] != "conjugant" or record["version"] < 1:
            raise ValueError("it is in another format")
        if record["version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} was saved by a newer Conjugant (format {record['version']}; this one reads up to "
                f"{FORMAT_VERSION}). Upgrade to open it."
            )
        return build(migrated(record), lineage)
    except (ModelFileError, LimitError):
        raise
    except _DAMAGE + _INCONSISTENCY as error:
        raise ModelFileError(
            f"{name} is not a Conjugant model file, or it is damaged or cut short."
        ) from error


def is_model_file(path: Path) -> bool:
    """Return whether a file looks like a model file of any version."""
    with suppress(*_DAMAGE, ValueError), zipfile.ZipFile(path) as archive:
        return _RECORD in archive.namelist()
    return False


def _unpack(archive: zipfile.ZipFile, packed: int) -> Record:
    size = sum(member.file_size for member in archive.infolist())
    limits.enforce(size, limits.MODEL_FILE_BYTES, "The model file's unpacked size in bytes")
    # Parsed, JSON can take twenty times its size. We never compress it, but a user's zip program may have.
    grown = archive.getinfo(_RECORD).file_size - packed
    limits.enforce(
        grown, limits.RECORD_GROWTH_BYTES, "The growth in bytes of the model's record when unpacked"
    )
    unread = {member.filename: member for member in archive.infolist()}

    def read(name: str) -> np.ndarray[Any, Any]:
        """Read a member once, and in pieces, so that the limit holds whatever the archive claims."""
        member = unread.pop(name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("zipfile unpacks other methods without bound")
        content = np.empty(member.file_size, np.uint8)
        with archive.open(member) as file:
            for span in spans(0, len(content), _PIECE_BYTES):
                content.data[span] = file.read(span.stop - span.start)
        return content

    def decode(value: Record) -> Any:
        if not isinstance(value.get(_ARRAY), list):
            return value
        name, number_type, shape = value[_ARRAY]
        # An empty array could claim any length along its other axes.
        if number_type not in _TYPES.values() or max(shape) > max(size, 2 * limits.FEATURES):
            raise ValueError("an array has an impossible type or shape")
        content = read(name)
        return (content > 0 if number_type == _TYPES["b"] else content.view(number_type)).reshape(shape)

    text = read(_RECORD).tobytes().decode()
    record: Record = json.loads(text, object_hook=decode)
    if "\\u" in text:
        # An escape can spell half of a character, which nothing can print. This raises on one.
        json.dumps(record, default=len, ensure_ascii=False).encode()
    return record
