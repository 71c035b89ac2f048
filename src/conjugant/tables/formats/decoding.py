"""Text files as blocks of whole lines in UTF-8, whatever their encoding and line ends."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from conjugant.errors import DataError
from conjugant.support import limits
from conjugant.tables.files import DataFile
from conjugant.tables.options import ReadOptions, option

BLOCK_BYTES = 4 * 2**20
_PIECE_BYTES = 2**16
_HIGH_BYTES = bytes(range(128, 256))
_CACHE_BYTES = 2**18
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


def count_byte(data: bytes, byte: int) -> int:
    """`data.count`, several times as fast."""
    raw = np.frombuffer(data, dtype=np.uint8)
    return sum(
        int(np.count_nonzero(raw[at : at + _CACHE_BYTES] == byte)) for at in range(0, len(raw), _CACHE_BYTES)
    )


def decode(data: bytes, title: str, first_line: int) -> str:
    """The text of a block. A file in UTF-8 is passed on unchecked, so this is where its faults show."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(title, first_line + data.count(b"\n", 0, error.start), "UTF-8") from None


class TextFile:
    """A file and its `encoding`, which is open while the bytes are ASCII. A guess adds to the `notes`."""

    def __init__(self, file: DataFile, options: ReadOptions, notes: list[str]) -> None:
        self._file, self._notes = file, notes
        self.encoding = options.encoding
        self._usual = options.earlier and options.earlier.encoding

    def _guess(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        choices = [codecs.lookup(name).name for name in ("utf-8", "utf-16", self._usual, "cp1252") if name]
        # Tables are not prose. So the first of these that fits is taken, and not the most like a language,
        # which would take "£5" in UTF-8 for Windows-1252.
        matches = from_bytes(sample, cp_isolation=choices, threshold=10, preemptive_behaviour=False)
        names = (codecs.lookup(match.encoding).name for match in matches)
        encoding = min(names, key=choices.index, default=choices[-1])
        if encoding == "cp1252" and not self._usual:
            self._notes.append(
                f"{self._file.title} is not UTF-8 throughout, and is read as Windows-1252. For another "
                "encoding, give --encoding or encoding=."
            )
        return encoding

    def utf8(self, size: int | None = None) -> Iterator[bytes]:
        """UTF-8 with no byte-order mark, in blocks of about `size` bytes that may end anywhere."""
        size = size or BLOCK_BYTES
        decoder = None
        for number, block in enumerate(chain(self._file.blocks(size), [b""])):
            if self.encoding is None and not block.isascii():
                # A full block may end inside a character.
                end = len(block.rstrip(_HIGH_BYTES)) // 2 * 2 if len(block) >= size else None
                self.encoding = self._guess(block[:end])
            if self.encoding is not None and codecs.lookup(self.encoding).name != "utf-8":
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

    def blocks(self, size: int | None = None) -> Iterator[tuple[bytes, bool]]:
        """Blocks of about `size` bytes that end with LF, each with whether it is the last.

        The last is at least half that size, if the file is, so that it holds all that follows the table.
        """
        size = size or BLOCK_BYTES
        stream = self.utf8(size)
        rest, block = b"", next(stream, b"")
        lone_return = b"\n" if _ENDS_IN_RETURN.match(block) else b" "
        while block:
            following = next(stream, b"")
            while following and len(following) < size / 2:
                block, following = block + following, next(stream, b"")
            block = rest + block
            # A CR that ends the block may be half of a CRLF.
            end = len(block.rstrip(b"\r")) if following and block[-1:] == b"\r" else len(block)
            block = _with_line_feeds(block[:end], lone_return) + block[end:]
            self._check_lengths(block)
            cut = block.rfind(b"\n") + 1
            if not following:
                yield block if cut == len(block) else block + b"\n", True
            elif cut:
                yield block[:cut], False
            rest, block = block[cut:], following

    def _check_lengths(self, block: bytes) -> None:
        start = 0
        while len(block) - start > limits.LINE_BYTES:
            end = block.find(b"\n", start) + 1 or len(block)
            limits.enforce(
                end - start, limits.LINE_BYTES, f"The length in bytes of a line in {self._file.title}"
            )
            start = end


def _with_line_feeds(block: bytes, lone_return: bytes) -> bytes:
    """With every line ending in LF or CRLF, and with `lone_return` for any other CR."""
    if b"\r" not in block:
        return block
    raw = np.frombuffer(block, dtype=np.uint8)
    is_regular = (raw.take(np.flatnonzero(raw == ord("\r")) + 1, mode="clip") == ord("\n")).all()
    return block if is_regular else _RETURNS.sub(b"\n", block).replace(b"\r", lone_return)
