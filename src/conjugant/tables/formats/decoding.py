"""Text files as blocks of whole lines in UTF-8, whatever their encoding and line ends."""

import codecs
from collections.abc import Iterator
from itertools import chain, islice

from conjugant import limits
from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.options import ReadOptions, option

BLOCK_BYTES = 4 * 2**20
_PIECE_BYTES = 2**16
_HIGH_BYTES = bytes(range(128, 256))
_ADVICE = f"Give the encoding with {option('encoding', 'cp1252')}."


def _undecodable(title: str, line: int, encoding: str) -> DataError:
    return DataError(f"The bytes in line {line} of {title} are not {encoding} text. {_ADVICE}")


def decode(data: bytes, title: str, first_line: int) -> str:
    """The text of a block. A file in UTF-8 is passed on unchecked, so this is where its faults show."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(title, first_line + data.count(b"\n", 0, error.start), "UTF-8") from None


class TextFile:
    """A file and its encoding, which is left open for as long as the bytes are plain ASCII."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self._file = file
        self._encoding = options.encoding
        # In order of preference.
        likely = filter(None, ["utf-8", "utf-16", options.habits.encoding, "cp1252"])
        self._choices = [codecs.lookup(name).name for name in likely]

    def _guess(self, sample: bytes) -> str:
        from charset_normalizer import from_bytes

        # Tables are not prose. So no match is turned down, or ranked, by how much like a language it is:
        # that takes "£5" in UTF-8 for Windows-1252.
        matches = from_bytes(sample, cp_isolation=self._choices, threshold=10, preemptive_behaviour=False)
        if not matches:
            raise DataError(f"{self._file.title} is not text in UTF-8, UTF-16 or Windows-1252. {_ADVICE}")
        return min((codecs.lookup(match.encoding).name for match in matches), key=self._choices.index)

    def utf8(self, size: int | None = None) -> Iterator[bytes]:
        """UTF-8 with no byte-order mark, in blocks of about `size` bytes that may end anywhere."""
        size = size or BLOCK_BYTES
        decoder = None
        for number, block in enumerate(chain(self._file.blocks(size), [b""])):
            if self._encoding is None and not block.isascii():
                # A full block may end inside a character.
                end = len(block.rstrip(_HIGH_BYTES)) // 2 * 2 if len(block) >= size else None
                self._encoding = self._guess(block[:end])
            if self._encoding is not None and codecs.lookup(self._encoding).name != "utf-8":
                decoder = decoder or codecs.getincrementaldecoder(self._encoding)()
                pieces: list[bytes] = []
                try:
                    # In pieces, because a codec holds the interpreter lock that the parsing threads need.
                    for at in range(0, len(block) or 1, _PIECE_BYTES):
                        pieces.append(decoder.decode(block[at : at + _PIECE_BYTES], final=not block).encode())
                except UnicodeError as error:
                    good = block[: len(pieces) * _PIECE_BYTES + getattr(error, "start", 0)]
                    before = chain(islice(self._file.blocks(size), number), [good])
                    line = 1 + sum(earlier.count(b"\n") for earlier in before)
                    raise _undecodable(self._file.title, line, self._encoding) from None
                block = b"".join(pieces)
            if block := block if number else block.removeprefix(codecs.BOM_UTF8):
                yield block

    def blocks(self, size: int | None = None) -> Iterator[tuple[bytes, bool]]:
        """Blocks of about `size` bytes that end with LF, each with whether it is the last."""
        stream = self.utf8(size)
        rest, block = b"", next(stream, b"")
        old_mac = b"\n" not in block and b"\r" in block[:-1]
        while block:
            following = next(stream, b"")
            block = rest + (block.replace(b"\r", b"\n") if old_mac else block)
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
