"""Which model files a fit came from, so that saving it cannot undo what another writer added."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

Checksum: TypeAlias = int

# Of ancestors further back than this, only the first and as many that were saved are remembered.
_MOST_ANCESTORS = 100


@dataclass(frozen=True)
class Lineage:
    """The `paths` that a fit or its ancestors were loaded from.

    `versions` has a set for each ancestor and, last, for the fit itself: the checksums of the model files
    that it was read from or written to. A fit that came from no file has neither.
    """

    paths: frozenset[Path] = frozenset()
    versions: tuple[set[Checksum], ...] = ()

    def merge(self, other: "Lineage") -> "Lineage":
        """Return the lineage of a fit that is made from both."""
        if not (paths := self.paths | other.paths):
            return self
        ancestors = self.versions + other.versions
        saved = [versions for versions in ancestors[:-_MOST_ANCESTORS] if versions]
        return Lineage(
            paths, (*saved[:1], *saved[1:][-_MOST_ANCESTORS:], *ancestors[-_MOST_ANCESTORS:], set())
        )

    def includes(self, checksum: Checksum) -> bool:
        """Return whether the model file with this checksum holds the fit or an ancestor."""
        return any(checksum in versions for versions in self.versions)

    def add(self, checksum: Checksum) -> None:
        """Note a model file that holds the fit."""
        if self.versions:
            self.versions[-1].add(checksum)


NO_LINEAGE = Lineage()
