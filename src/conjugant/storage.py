"""Model files: a zip archive of one JSON record and its arrays. They hold data, never code."""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from conjugant import limits
from conjugant.atomic import replacing
from conjugant.errors import LimitError, ModelFileError

# Nested dicts and lists of text, numbers and NumPy arrays.
Record: TypeAlias = dict[str, Any]
Built = TypeVar("Built")

FORMAT_VERSION = 1
_RECORD = "model.json"
_ARRAY = "$array"
_TYPES = {"f": "<f8", "i": "<i8", "u": "<i8", "b": "|b1"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError)
_INCONSISTENCY = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError)


def write_record(record: Record, path: str | os.PathLike[str]) -> None:
    """Write a model file, replacing any file there all at once."""
    members: dict[str, bytes] = {}

    def encode(value: np.ndarray[Any, Any] | np.generic) -> Any:
        if not value.ndim:
            return value.item()
        member, number_type = f"arrays/{len(members)}", _TYPES[value.dtype.kind]
        members[member] = value.astype(number_type).tobytes()
        return {_ARRAY: [member, number_type, value.shape]}

    text = json.dumps({"format": "conjugant", "version": FORMAT_VERSION, **record}, default=encode, indent=1)
    members = {_RECORD: text.encode(), **members}
    limits.enforce(sum(map(len, members.values())), limits.MODEL_FILE_BYTES, "The model's size in bytes")
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for member, content in members.items():
            # A bare ZipInfo has a fixed date, so equal fits give equal files.
            archive.writestr(zipfile.ZipInfo(member), content)


def read_record(path: str | os.PathLike[str], build: Callable[[Record], Built]) -> Built:
    """What `build` makes of a model file's record. Anything wrong with either is a `ModelFileError`."""
    name = os.fspath(path)
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise ModelFileError(f"Cannot open the model file {name}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            record = _unpack(archive)
        if record["format"] != "conjugant" or record["version"] < 1:
            raise ValueError("it is in another format")
        if record["version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"{name} was saved by a newer Conjugant (format {record['version']}; this one reads up to "
                f"{FORMAT_VERSION}). Upgrade to open it."
            )
        return build(record)
    except (ModelFileError, LimitError):
        raise
    except _DAMAGE + _INCONSISTENCY as error:
        raise ModelFileError(
            f"{name} is not a Conjugant model file, or it is damaged or cut short."
        ) from error


def is_model_file(path: Path) -> bool:
    """Whether a file looks like a model file of any version."""
    return zipfile.is_zipfile(path) and zipfile.Path(path, _RECORD).exists()


def _unpack(archive: zipfile.ZipFile) -> Record:
    size = sum(member.file_size for member in archive.infolist())
    limits.enforce(size, limits.MODEL_FILE_BYTES, "The model file's unpacked size in bytes")
    unread = set(archive.namelist())

    def decode(value: Record) -> Any:
        if not isinstance(value.get(_ARRAY), list):
            return value
        member, number_type, shape = value[_ARRAY]
        # Each member is read once, so the size limit holds for what is in memory too.
        unread.remove(member)
        if number_type not in _TYPES.values():
            raise ValueError("unknown array type")
        return np.frombuffer(archive.read(member), number_type, math.prod(shape)).reshape(shape).copy()

    record: Record = json.loads(archive.read(_RECORD), object_hook=decode)
    return record
