"""What a fit keeps of each data file, so as to know its rows again without holding them."""

from collections.abc import Iterable, Mapping
from io import BytesIO
from itertools import groupby
from typing import Any, NamedTuple, Self

import xxhash

from conjugant.provenance.agreement import Sketch, sketch_of, sketches_match
from conjugant.provenance.completed import marks_of_whole_copies
from conjugant.tables import Source
from conjugant.tables.files import DataFile
from conjugant.tables.openings import CLOSELY_COMPARED

HEAD_BYTES = 2**16
# Far enough apart that nobody can find the bytes between two by trying them all.
_CHECKPOINTS = (*(int(128 * 1.5**step) for step in range(16)), HEAD_BYTES)
_CHECKPOINT_DIGITS = 8
# Two files' rows agree by chance about once in a million times, where they carry this many bits.
_DISTINCTIVE_BITS = 20
_BITS_A_DIGIT = 3
_NOT_DIGITS = bytes(set(range(256)) - set(b"0123456789"))
_NOT_SEPARATORS = bytes(set(range(256)) - set(b",;|\t"))


class Stamp(NamedTuple):
    """The hash of a file's content, its base name, and its `length` in bytes.

    `checkpoints` are short hashes of ever longer starts of it. They are `distinctive` if no unrelated file
    would have the last of them. `grew_from` is the hash of the file whose rows this one took up from.
    """

    digest: str
    name: str
    length: int = 0
    checkpoints: str = ""
    distinctive: bool = False
    grew_from: str = ""
    sketch: Sketch = ()

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return the stamp whose fields a model file holds."""
        sketch = tuple((str(column), int(rows), int(bits)) for column, rows, bits in record["sketch"])
        if not all(0 <= rows <= HEAD_BYTES for _, rows, _ in sketch) or record["length"] < 0:
            raise ValueError("a file's stamp is impossible")
        return cls(
            str(record["digest"]),
            str(record["name"]),
            int(record["length"]),
            str(record["checkpoints"])[: len(_CHECKPOINTS) * _CHECKPOINT_DIGITS],
            bool(record["distinctive"]),
            str(record["grew_from"]),
            sketch,
        )


def stamps_of(source: Source, sketched: bool = False) -> list[Stamp]:
    """Return the stamp of each file that a source has read, and of each whole imputation."""
    openings = source.openings.tables[:CLOSELY_COMPARED] if sketched else []
    sketches = {opening.file.path: sketch_of(opening) for opening in reversed(openings) if opening.file}
    files = [stamp_of(file, sketches.get(file.path, ())) for file in source.files]
    marks = sorted(marks_of_whole_copies(source.imputed))
    return files + [Stamp(mark, "an imputation of the same rows") for mark in marks]


def stamp_of(file: DataFile, sketch: Sketch = ()) -> Stamp:
    """Return the stamp of a file, as far as it was read."""
    digest, length = file.fingerprint(), file.length or 0
    head = file.start(min(length, HEAD_BYTES))
    covered = max((size for size in _CHECKPOINTS if size <= len(head)), default=0)
    # Unrelated Parquet files and workbooks may begin alike.
    is_text = b"\0\0" not in head and not head.startswith((b"PAR1", b"PK\x03\x04"))
    distinctive = is_text and is_distinctive(head[: head.rfind(b"\n", 0, covered) + 1])
    return Stamp(digest, file.name, length, checkpoints_of(head), distinctive, file.grew_from, sketch)


def checkpoints_of(head: bytes) -> str:
    """Return the hashes of a file's starts, end to end."""
    view = memoryview(head)
    hashes = (xxhash.xxh3_64_hexdigest(view[:size]) for size in _CHECKPOINTS if size <= len(head))
    return "".join(digest[:_CHECKPOINT_DIGITS] for digest in hashes)


def is_distinctive(text: bytes) -> bool:
    """Return whether a text's rows are too varied to recur by chance, as a day of nothing but "no" may."""
    last = text.rstrip().rpartition(b"\n")[2].translate(None, _NOT_SEPARATORS)
    # Lines of another shape than the last are titles, and the first of that shape is the header.
    rows = (line for line in BytesIO(text) if line.translate(None, _NOT_SEPARATORS) == last)
    next(rows, None)
    bits, seen = 0, set()
    for row, _ in groupby(rows):
        bits += 1 if row in seen else 1 + _BITS_A_DIGIT * len(row.translate(None, _NOT_DIGITS))
        if bits >= _DISTINCTIVE_BITS:
            return True
        seen.add(row)
    return False


class Overlaps:
    """Finds among some files one that begins with the same rows as another file."""

    def __init__(self, stamps: Iterable[Stamp] = ()) -> None:
        self._by_start: dict[str, Stamp] = {}
        self._by_whole: dict[str, Stamp] = {}
        self._sketched: list[Stamp] = []
        for stamp in stamps:
            self.add(stamp)

    def add(self, stamp: Stamp) -> None:
        """Include a file."""
        self._by_start |= dict.fromkeys(_starts(stamp), stamp)
        if stamp.distinctive:
            self._by_whole[stamp.checkpoints] = stamp
        if stamp.sketch:
            self._sketched.append(stamp)

    def find(self, stamp: Stamp) -> Stamp | None:
        """Return a file that agrees with this one up to the shorter's last checkpoint, or in its sketch."""
        if stamp.distinctive and stamp.checkpoints in self._by_start:
            return self._by_start[stamp.checkpoints]
        for start in _starts(stamp):
            if start in self._by_whole:
                return self._by_whole[start]
        sketched = self._sketched if stamp.sketch else ()
        return next((other for other in sketched if sketches_match(stamp.sketch, other.sketch)), None)


def _starts(stamp: Stamp) -> list[str]:
    ends = range(_CHECKPOINT_DIGITS, len(stamp.checkpoints) + 1, _CHECKPOINT_DIGITS)
    return [stamp.checkpoints[:end] for end in ends]
