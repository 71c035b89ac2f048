"""Recognise a file that has grown since a fit read it, so that only its new rows count."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, islice

import xxhash

from conjugant.errors import MergeError
from conjugant.provenance.stamps import HEAD_BYTES, Stamp, checkpoints_of, is_distinctive, stamp_of
from conjugant.tables.files import DataFile

_LINE_ENDS = (b"\n", b"\r")
_BLOCK_BYTES = 2**20
_ALL_NEW = "If all its rows are new, pass again=True (--again on the command line)."


class HeldFiles:
    """The files in a fit. `names` and `stamps` are by hash, and older model files have no stamps.

    `rows` is how many the fit has read, which bounds the search for a file whose length is unknown.
    """

    def __init__(self, names: Mapping[str, str], stamps: Mapping[str, Stamp], rows: float) -> None:
        self._names, self._stamps = dict(names), dict(stamps)
        self._unmeasured = {name for digest, name in names.items() if digest not in stamps}
        # Titles, empty lines and cells of several lines make more lines than rows.
        self._most_lines = int(min(2 * rows + 1000, 2**40))

    def mark(self, file: DataFile) -> None:
        """If the file begins with a held one and goes on, set its `counted` and `grew_from`."""
        checkpoints = checkpoints_of(head := file.start(HEAD_BYTES))
        lengths: Iterable[int] = sorted(
            {stamp.length for stamp in self._stamps.values() if checkpoints.startswith(stamp.checkpoints)}
        )
        if self._unmeasured:
            # Each line gives two lengths.
            lengths = islice(
                _line_ends(file), None if file.name in self._unmeasured else 2 * self._most_lines
            )
        matches = list(self._matches(file, lengths))
        if not matches or file.fingerprint() in self._names:
            return
        length, digest, ends_a_line = matches[-1]
        name, old = self._names[digest], head[:length]
        if len(old.splitlines()) == 1 and b'{"' not in old:
            return  # The fit saw a header and no rows.
        if name != file.name and not is_distinctive(old):
            raise MergeError(
                f"{file.name} begins as {name} does, which is in this fit, but so few or so uniform rows may "
                f"agree by chance. If it is that file grown, give it the name {name}. {_ALL_NEW}"
            )
        if not ends_a_line:
            raise MergeError(
                f"This fit read {name} while its last line was half written, as {file.name} now shows. "
                f"Fit {file.name} afresh."
            )
        if any(stamp.grew_from == digest for stamp in self._stamps.values()):
            raise MergeError(
                f"{file.name} begins with the rows of {name}, but goes on otherwise than the later version "
                f"that this fit holds. Give a file of only the new rows, or fit {file.name} afresh."
            )
        file.counted, file.grew_from = length, digest
        stamp = stamp_of(file)
        self._names[stamp.digest], self._stamps[stamp.digest] = stamp.name, stamp

    def _matches(self, file: DataFile, lengths: Iterable[int]) -> Iterator[tuple[int, str, bool]]:
        """Yield each held file among these rising lengths: its length, hash, and whether it ends a line."""
        pending = iter(lengths)
        if (length := next(pending, None)) is None:
            return
        running, offset, earlier = xxhash.xxh3_128(), 0, b""
        for block in file.blocks(_BLOCK_BYTES):
            hashed = 0
            while (cut := length - offset) < len(block):
                running.update(block[hashed:cut])
                if (digest := running.hexdigest()) in self._names:
                    # UTF-16 has a zero byte beside each line end.
                    before = (earlier + block[max(cut - 2, 0) : cut]).removesuffix(b"\0")
                    after = block[cut : cut + 2].removeprefix(b"\0")
                    yield length, digest, before.endswith(_LINE_ENDS) or after.startswith(_LINE_ENDS)
                if (length := next(pending, None)) is None:
                    return
                hashed = cut
            running.update(block[hashed:])
            offset, earlier = offset + len(block), block[-2:]


def _line_ends(file: DataFile) -> Iterator[int]:
    """Yield every length that the file may once have had: up to each line end, and past it."""

    def steps() -> Iterator[int]:
        for block in file.blocks(_BLOCK_BYTES):
            for line in block.splitlines(keepends=True):
                text = len(line.rstrip(b"\r\n"))
                yield text
                yield len(line) - text

    return accumulate(steps())
