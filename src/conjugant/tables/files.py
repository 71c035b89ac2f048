"""Finding data files and reading their bytes."""

import bz2
import glob
import gzip
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from io import BufferedIOBase
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import xxhash

from conjugant.errors import DataError, listing, unknown_name

# White space, and the bytes that UTF-16 and byte-order marks add.
PADDING = b"\0\xef\xbb\xbf\xfe\xff \t\r\n"
_UNPACKERS: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_PACKED_SUFFIX = re.compile(r"\.(?:gz|bz2|xz|zip)$")
# Workbooks are zip archives too, and have one of these.
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_PARTITION = re.compile(r"([^=]+)=(.*)")
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.I)


class DataFile:
    """A file that can be read any number of times. A pipe is first copied to a temporary file."""

    def __init__(self, path: Path | None) -> None:
        self.title = "standard input" if path is None else str(path)
        self.name = Path(self.title).name
        self.suffix = Path(_PACKED_SUFFIX.sub("", self.name.lower())).suffix
        # How many of its bytes the latest reader has dealt with.
        self.done = 0
        # Which part is read, where a file holds several tables.
        self.part = ""
        # Which of how many runs of its rows is read, where several workers share the file.
        self.share = (0, 1)
        # The content's length in bytes. The first whole read fixes it, since a log may grow meanwhile.
        self.length: int | None = None
        # How many of those bytes a fit has counted already, and the hash of the file that they then were.
        self.counted, self.grew_from = 0, ""
        # The separator in each header line that has been seen. Files that are read together share this.
        self.separators: dict[str, str] = {}
        self._hash = ""
        with self._errors():
            if path is None:
                path = self._spool(sys.stdin.buffer)
            elif not path.is_file():
                with path.open("rb") as pipe:
                    path = self._spool(pipe)
            self.path = path.absolute()
            self.size = path.stat().st_size

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"Cannot read {self.title}: {cause}.") from error

    def _spool(self, stream: BinaryIO | BufferedIOBase) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="conjugant-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as spooled:
            shutil.copyfileobj(stream, spooled)
        return Path(name)

    @contextmanager
    def _open(self) -> Iterator[tuple[BufferedIOBase, BufferedIOBase]]:
        """Give the block the content and the file that holds it, which differ where it is compressed."""
        with self._errors(), self.path.open("rb") as raw:
            start = raw.peek(10)[:10]
            if unpack := next((unpack for sign, unpack in _UNPACKERS.items() if re.match(sign, start)), None):
                yield unpack(raw), raw
            elif start.startswith(b"PK\x03\x04") and (member := self._only_member(zipfile.ZipFile(raw))):
                yield member, raw
            else:
                raw.seek(0)
                yield raw, raw

    def _only_member(self, archive: zipfile.ZipFile) -> Any:
        """Return the one file in a zip archive, opened. None for a workbook."""
        if not _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            return None
        # macOS adds files of its own.
        names = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|/$|(^|/)\.", name)]
        if len(names) != 1:
            raise DataError(
                f"{self.title} must hold one table, and holds {listing(names) or 'none'}. Unpack it."
            )
        return archive.open(names[0])

    def not_a_table(self) -> DataError:
        """Return the error for a file in no format that is known."""
        return DataError(
            f"{self.title} is not text, nor a table in any known format. Save it as CSV or Parquet."
        )

    def partition_keys(self) -> dict[str, str]:
        """Return the columns and values that its folders are named for, as in year=2024/month=1."""
        folders = takewhile(bool, (_PARTITION.fullmatch(folder.name) for folder in self.path.parents))
        return {unquote(folder[1]): unquote(folder[2]) for folder in reversed(list(folders)) if folder}

    def start(self, size: int) -> bytes:
        """Return the first bytes of the content."""
        with self._open() as (content, _):
            return content.read(size)

    def unpacked(self) -> Path:
        """Return a path to the content itself, for formats that need to seek."""
        with self._open() as (content, raw):
            return self.path if content is raw else self._spool(content)

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the content in blocks of about `size` bytes, hashed on the way."""
        digest, length = xxhash.xxh3_128(), 0
        with self._open() as (content, raw):
            while block := content.read(_whole_lines(raw, size) if content is raw else size):
                if self.length is not None and not (block := block[: self.length - length]):
                    break
                digest.update(block)
                length += len(block)
                self.done = raw.tell()
                yield block
        self._hash, self.length = digest.hexdigest(), length

    def as_counted(self) -> "DataFile":
        """Return the file as it was before it grew."""
        earlier = copy(self)
        earlier.length = self.counted
        return earlier

    def as_share(self, share: int, shares: int) -> "DataFile":
        """Return the file, to be read for only one of so many runs of its rows."""
        part = copy(self)
        part.share = share, shares
        return part

    def fingerprint(self) -> str:
        """Return a hash of the content, whether or not it is compressed."""
        if not self._hash:
            deque(self.blocks(2**20), maxlen=0)
        return xxhash.xxh3_128_hexdigest((self._hash + self.part).encode()) if self.part else self._hash


def _whole_lines(file: BufferedIOBase, size: int) -> int:
    """Return a little more than `size`, so as to end on a newline: that saves copying the block to cut it."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(2**16))
    file.seek(start)
    return size


def find_files(name: str | os.PathLike[str]) -> list[DataFile]:
    """Return the file of this name, a folder's Parquet files, or the files that match a pattern, in order."""
    text = os.fsdecode(name)
    if text == "-":
        return [DataFile(None)]
    # Unlike pathlib, these do not raise on an unknown user or an overlong name.
    expanded = os.path.expanduser(text)  # noqa: PTH111
    if os.path.isdir(expanded):  # noqa: PTH112
        parts = (path.relative_to(expanded) for path in sorted(Path(expanded).rglob("*.parquet")))
        # Spark and others keep their own files under names that start with _ or a point.
        paths = (Path(expanded, path) for path in parts if not any(part[0] in "_." for part in path.parts))
        if files := [DataFile(path) for path in paths if path.is_file()]:
            return files
        raise DataError(
            f"{text} is a folder with no Parquet files. Name a file, or a pattern such as "
            f"{Path(text, '*.csv')}."
        )
    if os.path.exists(expanded):  # noqa: PTH110
        return [DataFile(Path(expanded))]
    if _URL.match(text):
        raise DataError(f"{text} is a URL, and nothing is fetched. Download it and give the file's path.")
    if "\n" in text or "\0" in text:
        raise DataError("Text given as data must be the path of a file, not the file's content.")
    # Browsers name a second download data[1].csv, and one character in brackets is no choice.
    pattern = re.sub(r"\[(\w)\]", r"[[]\1]", expanded)
    matches = [Path(match) for match in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207
    # Excel keeps a lock file, ~$name.xlsx, beside each open workbook.
    if files := [DataFile(path) for path in matches if path.is_file() and not path.name.startswith("~$")]:
        return files
    if glob.has_magic(pattern.replace("[[]", "").replace("]", "")):
        raise DataError(f"No file matches {text}.")
    path = Path(expanded)
    neighbours = glob.glob(f"{glob.escape(str(path.parent))}/*{glob.escape(path.suffix)}")  # noqa: PTH207
    raise DataError(unknown_name("file", text, [str(Path(match)) for match in sorted(neighbours)]))
