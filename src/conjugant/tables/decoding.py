"""Text files as blocks of UTF-8, whatever their encoding and line ends."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice

from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.options import option

BLOCK_BYTES = 8 * 2**20
_ADVICE = f"Give the encoding with {option('encoding', 'cp1252')}."


class TextFile:
    """A file and its encoding, which is left open for as long as the bytes are plain ASCII."""

    def __init__(self, file: DataFile, encoding: str | None) -> None:
        self.file = file
        self._given = encoding

    def _guess(self, block: bytes) -> str:
        from charset_normalizer import from_bytes

        sample = block[:4096]
        if b"\0" not in sample:
            # Only the lines that tell encodings apart, and not half a character at the end.
            lines = (line for line in block.splitlines(keepends=True) if not line.isascii())
            sample = b"".join(islice(lines, 50))
        # The default threshold turns down short tables for having too much punctuation to be prose.
        match = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10).best()
        if match is None:
            raise DataError(f"{self.file.title} is not text in UTF-8, UTF-16 or Windows-1252. {_ADVICE}")
        return match.encoding

    def blocks(self, size: int, report: bool = False) -> Iterator[bytes]:
        """UTF-8 with no byte-order mark, in blocks that may end in mid-line. Lines end in LF or CRLF."""
        encoding, decoder = self._given, None
        old_mac: bool | None = None
        for number, block in enumerate(chain(self.file.blocks(size, report), [b""])):
            if encoding is None and (not block.isascii() or (number == 0 and b"\0" in block[:4])):
                encoding = self._guess(block)
            if encoding is not None:
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                try:
                    block = decoder.decode(block, final=not block).encode()
                except UnicodeError as error:
                    line = self._line(number * size + getattr(error, "start", 0), size)
                    raise DataError(
                        f"Line {line} of {self.file.title} is not {encoding}. {_ADVICE}"
                    ) from None
            if old_mac is None:
                block = block.removeprefix(codecs.BOM_UTF8)
                old_mac = b"\n" not in block and b"\r" in block[:-1]
            if block:
                yield block.replace(b"\r", b"\n") if old_mac else block

    def _line(self, offset: int, size: int) -> int:
        starts = range(0, offset, size)
        blocks = zip(starts, self.file.blocks(size), strict=False)
        return 1 + sum(block.count(b"\n", 0, offset - start) for start, block in blocks)
