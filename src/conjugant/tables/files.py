"""Finding data files and reading their bytes."""

import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

import xxhash

from conjugant.errors import DataError, unknown_name

_GZIP = b"\x1f\x8b"
_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.I)


class DataFile:
    """A file that can be read any number of times. A pipe is first copied to a temporary file."""

    def __init__(self, path: Path | None) -> None:
        self.title = "standard input" if path is None else str(path)
        self.name = Path(self.title).name
        self.suffix = Path(self.name.lower().removesuffix(".gz")).suffix
        self.progress: Callable[[int], None] | None = None
        self._fingerprint: str | None = None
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
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"Cannot read {self.title}: {cause}.") from error

    def _spool(self, stream: BinaryIO | BufferedIOBase) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="conjugant-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as copy:
            shutil.copyfileobj(stream, copy)
        return Path(name)

    @contextmanager
    def _open(self) -> Iterator[tuple[BufferedIOBase, BufferedIOBase]]:
        """The content, and the file it comes from, which differ for gzip."""
        with self._errors(), self.path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP else raw, raw

    def start(self, size: int) -> bytes:
        """The first bytes of the content."""
        with self._open() as (content, _):
            return content.read(size)

    def unpacked(self) -> Path:
        """A path to the content itself, for formats that need to seek."""
        with self._open() as (content, raw):
            return self.path if content is raw else self._spool(content)

    def blocks(self, size: int, report: bool = False) -> Iterator[bytes]:
        """The content in blocks of `size` bytes, fingerprinted on the way."""
        digest = xxhash.xxh3_128()
        with self._open() as (content, raw):
            while block := content.read(size):
                digest.update(block)
                if report:
                    self.report(raw.tell())
                yield block
        self._fingerprint = digest.hexdigest()

    def report(self, done: int) -> None:
        """Say how many of the file's bytes have been dealt with."""
        if self.progress is not None:
            self.progress(done)

    def fingerprint(self) -> str:
        """A hash of the content, whether or not it is compressed."""
        if self._fingerprint is None:
            for _ in self.blocks(2**20):
                pass
        assert self._fingerprint is not None
        return self._fingerprint


def find_files(name: str | os.PathLike[str]) -> list[DataFile]:
    """The file with this name, or else those that match it as a pattern, in order of name."""
    text = os.fsdecode(name)
    if text == "-":
        return [DataFile(None)]
    # Unlike pathlib, these do not raise on an unknown user or an overlong name.
    expanded = os.path.expanduser(text)  # noqa: PTH111
    if os.path.isdir(expanded):  # noqa: PTH112
        raise DataError(f"{text} is a folder. Name a file, or a pattern such as {Path(text, '*.csv')}.")
    if os.path.exists(expanded):  # noqa: PTH110
        return [DataFile(Path(expanded))]
    if _URL.match(text):
        raise DataError(f"{text} is a URL, and nothing is fetched. Download it and give the file's path.")
    if "\n" in text or "\0" in text:
        raise DataError("Text given as data must be the path of a file, not the file's content.")
    matches = [Path(match) for match in sorted(glob.glob(expanded, recursive=True))]  # noqa: PTH207
    # Excel keeps a lock file, ~$name.xlsx, beside each open workbook.
    if files := [DataFile(path) for path in matches if path.is_file() and not path.name.startswith("~$")]:
        return files
    if glob.has_magic(text):
        raise DataError(f"No file matches {text}.")
    path = Path(expanded)
    neighbours = glob.glob(f"{glob.escape(str(path.parent))}/*{glob.escape(path.suffix)}")  # noqa: PTH207
    raise DataError(unknown_name("file", text, [str(Path(match)) for match in sorted(neighbours)]))
