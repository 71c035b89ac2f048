"""Text files as blocks of whole lines in UTF-8, whatever their encoding and line ends."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.support import limits
from conjugant.tables.files import DataFile
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import reading

BLOCK_BYTES = 4 * 2**20
_PIECE_BYTES = 2**16
_KEPT_BYTES = 2**16
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_RETURNS = re.compile(rb"\r+\n")
# A first line that ends in CR alone, as on an old Mac. In any other file a lone CR is part of a cell.
_ENDS_IN_RETURN = re.compile(rb'(?:[^"\r\n]|"[^"]*+")*+\r++(?!\n)')


def _undecodable(title: str, line: int, encoding: str) -> DataError:
    # With no byte left undefined, Mac Roman reads whatever Windows-1252 cannot.
    other = "cp1252" if codecs.lookup(encoding).name in ("utf-8", "ascii") else "mac_roman"
    return DataError(
        f"The bytes in line {line} of {title} are not {encoding} text. Give the encoding, as in "
        f"{option('encoding', other)}."
    )


def count_lines(data: bytes) -> int:
    """Return how many lines end in the data. This is several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def decode(data: bytes, title: str, first_line: int) -> str:
    """Return the text of a block. A file in UTF-8 is passed on unchecked, so its faults show here."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(title, first_line + data.count(b"\n", 0, error.start), "UTF-8") from None


class Block(NamedTuple):
    """So many whole `lines`, from the `first_line`. Each ends with LF or CRLF."""

    data: bytes
    first_line: int
    lines: int
    is_last: bool


class TextFile:
    """A file and its `encoding`, which is "ascii" until some bytes need another. A guess gives `notes`."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self._file, self._is_given = file, options.encoding is not None
        self._usual = options.earlier and options.earlier.encoding
        self.encoding = options.encoding or "ascii"
        self.notes: list[str] = []
        # All the text, once it has come in one block. So a small file is read only once.
        self._only_block: Block | None = None

    def whole(self, size: int | None = None) -> Block | None:
        """Return all the text, if it has been read and fits a block of this `size`."""
        block = self._only_block
        return block if block and len(block.data) <= (size or BLOCK_BYTES) else None

    def _guess(self, sample: bytes) -> str:
        import chardet

        # One-byte encodings cannot be told apart in a table, so only the fit's or Windows' is on offer.
        legacy = self._usual or "cp1252"
        with reading(self._file.title):
            encoding = chardet.detect(
                sample,
                max_bytes=len(sample),
                include_encodings=[*_UNICODE, legacy],
                no_match_encoding=legacy,
                compat_names=False,
            )["encoding"]
        if encoding is None:
            raise self._file.not_a_table()
        if encoding == "cp1252" and not self._usual:
            self.notes.append(
                f"{self._file.title} is not UTF-8 throughout, and is read as Windows-1252. For another "
                "encoding, give --encoding or encoding=."
            )
        return encoding

    def utf8(self, size: int | None = None) -> Iterator[bytes]:
        """Yield UTF-8 with no byte-order mark, in blocks of about `size` bytes that may end anywhere."""
        size, decoder = size or BLOCK_BYTES, None
        for number, block in enumerate(chain(self._file.blocks(size), [b""])):
            is_open = self.encoding == "ascii" and not self._is_given
            if is_open and (not block.isascii() or b"\0" in block):
                self.encoding, is_open = self._guess(block), False
            if not is_open and not codecs.lookup(self.encoding).name.startswith("utf-8"):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                pieces: list[bytes] = []
                try:
                    # In pieces, because a codec holds the interpreter lock that the parsing threads need.
                    for at in range(0, len(block) or 1, _PIECE_BYTES):
                        pieces.append(decoder.decode(block[at : at + _PIECE_BYTES], final=not block).encode())
                except UnicodeError as error:
                    good = block[: len(pieces) * _PIECE_BYTES + getattr(error, "start", 0)]
                    before = chain(islice(self._file.blocks(size), number), [good])
                    line = 1 + sum(earlier.count(b"\n") for earlier in before)
                    raise _undecodable(self._file.title, line, self.encoding) from None
                block = b"".join(pieces)
            if block := block if number else block.removeprefix(codecs.BOM_UTF8):
                yield block

    def blocks(self, size: int | None = None) -> Iterator[Block]:
        """Yield blocks of about `size` bytes.

        The last is at least half that size, if the file is, so that it holds all that follows the table.
        """
        if whole := self.whole(size):
            yield whole
            return
        size = size or BLOCK_BYTES
        stream = self.utf8(size)
        line, rest, data = 1, b"", next(stream, b"")
        lone_return = b"\n" if b"\r" in data and _ENDS_IN_RETURN.match(data) else b" "
        while data:
            following = next(stream, b"")
            while following and len(following) < size / 2:
                data, following = data + following, next(stream, b"")
            data = rest + data
            # A CR that ends the block may be half of a CRLF.
            end = len(data.rstrip(b"\r")) if following and data[-1:] == b"\r" else len(data)
            data = _with_line_feeds(data[:end], lone_return) + data[end:]
            if len(data) > limits.LINE_BYTES:
                longest = max(map(len, data.split(b"\n")))
                limits.enforce(
                    longest, limits.LINE_BYTES, f"The length in bytes of a line in {self._file.title}"
                )
            if not following and not data.endswith(b"\n"):
                data += b"\n"
            if cut := data.rfind(b"\n") + 1:
                block = Block(data[:cut], line, count_lines(data), not following)
                if line == 1 and block.is_last and cut <= _KEPT_BYTES:
                    self._only_block = block
                yield block
                line += block.lines
            rest, data = data[cut:], following


def _with_line_feeds(block: bytes, lone_return: bytes) -> bytes:
    """Return the block with every line ending in LF or CRLF, and with `lone_return` for any other CR."""
    if b"\r" not in block:
        return block
    raw = np.frombuffer(block, dtype=np.uint8)
    is_regular = (raw.take(np.flatnonzero(raw == ord("\r")) + 1, mode="clip") == ord("\n")).all()
    return block if is_regular else _RETURNS.sub(b"\n", block).replace(b"\r", lone_return)
