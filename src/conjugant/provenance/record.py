"""Where a fit's rows came from, and the refusal of rows that would count twice."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from conjugant.errors import NO_EXPOSURE, DataError, MergeError, counted, listing, warn
from conjugant.provenance.agreement import sign_of_copies
from conjugant.provenance.completed import COPIES_ADVICE, refuse_copies
from conjugant.provenance.stamps import Overlaps, Stamp, stamps_of
from conjugant.support import storage
from conjugant.support.lineage import NO_LINEAGE, Lineage
from conjugant.tables import NO_SCHEMA, Schema, Source

_AGAIN = "To count it again, pass again=True (--again on the command line)."
_IF_DISTINCT = "If they are different rows, pass again=True (--again on the command line)."
_MOST_NOTES = 20


@dataclass(frozen=True)
class Provenance:
    """Where a fit's rows came from, and what was left out.

    `dropped` counts rows with missing cells, which lay in the `incomplete` columns. `files` maps each
    file's content hash to its name. `notes` are what the reader had to say. `schema` is how the
    data were read, which holds for the next data too. `stamps` know the files again, by the same hashes, and
    `lineage` knows the model files that the fit came from.
    """

    dropped: float = 0.0
    incomplete: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    schema: Schema = NO_SCHEMA
    stamps: Mapping[str, Stamp] = field(default_factory=dict, repr=False)
    lineage: Lineage = field(default=NO_LINEAGE, repr=False, compare=False)

    def read_from(self, source: Source, again: bool = False) -> "Provenance":
        """Return this provenance with the files and notes of a source that has been read to its end.

        Rows that would count twice are refused, and so are several imputations of the same rows.
        """
        refuse_copies(source.holds_copies())
        stamps = stamps_of(source, sketched=True)
        if not again and (sign := sign_of_copies(source)):
            _refuse_repeats(stamps)
            raise DataError(
                f"These look like several imputations of the same rows, or versions of one table: {sign}. "
                f"Each row would count many times. {COPIES_ADVICE} {_IF_DISTINCT}"
            )
        return self._with_files(source, stamps, again)

    def of_files(self, source: Source, again: bool = False) -> "Provenance":
        """Return this provenance with a source's files and notes, for a caller that pools imputations."""
        return self._with_files(source, stamps_of(source), again)

    def _with_files(self, source: Source, stamps: list[Stamp], again: bool) -> "Provenance":
        if not again and len(stamps) > 1:
            _refuse_repeats(stamps)
            earlier = Overlaps()
            for stamp in stamps:
                if not stamp.grew_from:
                    _refuse_overlap(stamp, earlier)
                earlier.add(stamp)
        by_digest = {stamp.digest: stamp for stamp in stamps}
        grown = (
            f"{stamp.name} had grown, so only its new rows were added." for stamp in stamps if stamp.grew_from
        )
        files = {digest: stamp.name for digest, stamp in by_digest.items()}
        read = Provenance(files=files, notes=(*source.notes, *grown), schema=source.decided, stamps=by_digest)
        return self.merge(read, again)

    def merge(self, other: "Provenance", again: bool = False) -> "Provenance":
        """Return the provenance of both sets of rows. A file that is in both is refused, unless `again`."""
        if not again and self.files and other.files:
            self._refuse_shared_rows(other)
        return Provenance(
            self.dropped + other.dropped,
            tuple(dict.fromkeys(self.incomplete + other.incomplete)),
            {**other.files, **self.files},
            tuple(dict.fromkeys(self.notes + other.notes))[:_MOST_NOTES],
            self.schema.merge(other.schema),
            {**other.stamps, **self.stamps},
            self.lineage.merge(other.lineage),
        )

    def _refuse_shared_rows(self, other: "Provenance") -> None:
        if both := [name for digest, name in other.files.items() if digest in self.files]:
            raise MergeError(f"The data in {listing(both)} is already in this fit. {_AGAIN}")
        # An update has taken only the new rows of the files that grew from ours.
        is_resumed = any(stamp.grew_from in self.files for stamp in other.stamps.values())
        if is_resumed and self.schema.options.where not in (None, "", other.schema.options.where):
            raise MergeError(
                f"This fit has the older rows of {listing(list(other.files.values()))} where "
                f"{self.schema.options.where}, so it is unclear which rows are new under another condition. "
                "To add every row that meets it, pass again=True (--again on the command line)."
            )
        ours = Overlaps(self.stamps.values())
        for stamp in other.stamps.values():
            if not (is_resumed and stamp.grew_from):
                _refuse_overlap(stamp, ours)

    def rows_text(self, used: float) -> str:
        """Return the rows used and dropped, for the printed result."""
        dropped = f", {self.dropped:,.12g} dropped ({self.causes('missing')})"
        return f"{used:,.12g} used{dropped if self.dropped else ''}"

    def warn_of_dropped(self) -> None:
        """Give the one warning about rows with missing cells."""
        if self.dropped:
            warn(f"Dropped {counted(self.dropped, 'row')} with {self.causes('missing values in')}.")

    def causes(self, words: str) -> str:
        """Return why rows were dropped, with these `words` before the columns that had holes."""
        columns = [name for name in self.incomplete if name != NO_EXPOSURE]
        causes = [f"{words} {listing(columns)}"] if columns else []
        return ", or ".join([*causes, NO_EXPOSURE] if NO_EXPOSURE in self.incomplete else causes)

    def to_record(self) -> storage.Record:
        """Return the provenance as plain data."""
        return {
            "dropped": self.dropped,
            "incomplete": self.incomplete,
            "files": dict(self.files),
            "notes": self.notes,
            "schema": self.schema.to_record(),
            "stamps": [stamp._asdict() for stamp in self.stamps.values()],
        }

    @classmethod
    def from_record(cls, record: storage.Record, lineage: Lineage = NO_LINEAGE) -> Self:
        """Return the provenance that `to_record` stored."""
        files = {digest: str(name) for digest, name in record["files"].items()}
        incomplete, notes = (tuple(map(str, record[key])) for key in ("incomplete", "notes"))
        if "stamps" not in record:
            notes = tuple(_without_folders(note, files.values()) for note in notes)
        stamps = {stamp.digest: stamp for stamp in map(Stamp.from_record, record.get("stamps", ()))}
        schema = Schema.from_record(record["schema"])
        return cls(float(record["dropped"]), incomplete, files, notes, schema, stamps, lineage)


def _refuse_repeats(stamps: Iterable[Stamp]) -> None:
    seen: set[str] = set()
    for stamp in stamps:
        if stamp.digest in seen and stamp.length:
            raise MergeError(f"The same data is given twice: {listing([stamp.name])}. {_AGAIN}")
        seen.add(stamp.digest)


def _refuse_overlap(stamp: Stamp, others: Overlaps) -> None:
    if other := others.find(stamp):
        pair = (
            f"Two versions of {stamp.name}" if other.name == stamp.name else f"{other.name} and {stamp.name}"
        )
        raise MergeError(
            f"{pair} begin with the same rows, which would count twice. If one is a later version of the "
            "other, fit that one afresh, or give a file of only its new rows. If they are imputations of "
            f"the same rows, pool them with cj.Imputations(frames). {_IF_DISTINCT}"
        )


def _without_folders(note: str, names: Iterable[str]) -> str:
    """Return a note from a model file of format 1, which named files by their paths."""
    for name in names:
        if (end := max(note.find(f"/{name}"), note.find(f"\\{name}"))) >= 0:
            start = re.search(r"(?<!\S)(?!')\S*[/\\]", note[: end + 1])
            note = note[: start.start() if start else end] + note[end + 1 :]
    return note
