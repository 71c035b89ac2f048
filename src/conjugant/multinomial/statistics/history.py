"""All that a poll or a test keeps of its data, whichever kind of statistics that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Self, TypeAlias

from conjugant.errors import MergeError
from conjugant.multinomial.statistics.columns import CountColumns
from conjugant.multinomial.statistics.counts import Counts
from conjugant.multinomial.statistics.sums import PowerSums
from conjugant.multinomial.statistics.units import UnitRows
from conjugant.tables import Levels, Respelling

Kept: TypeAlias = Counts | PowerSums | UnitRows

_KINDS: dict[str, type[Kept]] = {"table": Counts, "roots": PowerSums, "places": UnitRows}


@dataclass(frozen=True, eq=False)
class CountHistory:
    """The statistics of each of the `copies` of the data, of which only imputations have more than one.

    `columns` are those that the data were in. `earlier` is the `average` before the last update.
    """

    copies: tuple[Kept, ...]
    columns: CountColumns
    earlier: Counts | PowerSums | None = None

    @cached_property
    def reduced(self) -> list[Counts | PowerSums]:
        """Each copy's statistics, with no single unit among them."""
        drop = self.columns.crossovers == "drop"
        return [copy.power_sums(drop) if isinstance(copy, UnitRows) else copy for copy in self.copies]

    @cached_property
    def average(self) -> Counts | PowerSums:
        """The statistics of a typical copy."""
        first, *others = self.reduced
        if not others:
            return first
        total: Counts | PowerSums = reduce(_merged, others, first)
        return total.divided(len(self.copies))

    @property
    def counts(self) -> Counts:
        """The `average`, where it is known to be counts."""
        assert isinstance(self.average, Counts)
        return self.average

    @property
    def units(self) -> UnitRows | None:
        """The units of the first copy, if events were summed to them."""
        return first if isinstance(first := self.copies[0], UnitRows) else None

    @property
    def rows(self) -> float:
        """The number of rows used, which are events where those were summed to units."""
        if units := self.units:
            return units.events
        return sum(float(copy.sizes.sum()) for copy in self.reduced) / len(self.copies)

    @property
    def without_likelihood(self) -> str | None:
        """Why the data have no likelihood, or None if they have."""
        return "Imputed cells were not observed, so they have no evidence." if len(self.copies) > 1 else None

    def respelled(self, respell: Respelling, known: "CountHistory") -> "CountHistory":
        """Return the same statistics, with labels as the `known` ones are spelled."""
        theirs, copies = known.copies[0], []
        for copy in self.copies:
            columns = zip(self.columns.groups, copy.groups.labels, theirs.groups.labels, strict=False)
            changes = [respell(*column) for column in columns]
            if isinstance(copy, Counts) and isinstance(theirs, Counts) and self.columns.category:
                names = respell(self.columns.category, copy.categories, theirs.categories)
                copy = replace(copy, categories=tuple(names.get(name, name) for name in copy.categories))
            copies.append(_renamed(copy, changes))
        return replace(self, copies=tuple(copies))

    def extended(self, more: "CountHistory") -> "CountHistory":
        """Return the history with more data. Data that were not imputed join every imputation."""
        if not more.copies:
            return self
        _refuse_unlike(self, more)
        count = max(len(self.copies), len(more.copies))
        pairs = zip(*(part.copies * (count // len(part.copies)) for part in (self, more)), strict=True)
        columns = self.columns if self.columns.named else more.columns
        columns = replace(columns, crossovers=more.columns.crossovers or self.columns.crossovers)
        return CountHistory(tuple(_merged(*pair) for pair in pairs), columns, self.average)

    def holds_rows(self) -> bool:
        """Say whether some of the data's rows can be recovered from `to_record()`."""
        if isinstance(first := self.copies[0], Counts):
            # A count of one, taken from a table, is that row.
            return bool(self.columns.named) and bool((first.table == 1).any())
        return isinstance(first, UnitRows) or first.holds_rows()

    def to_record(self) -> dict[str, Any]:
        """Return the history as plain data and arrays. Earlier sums would give a small update away."""
        earlier = self.earlier.to_record() if isinstance(self.earlier, Counts) else None
        copies = [copy.to_record() for copy in self.copies]
        return {"statistics": copies, "columns": vars(self.columns), "earlier": earlier}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_record`."""
        (kind,) = (kind for key, kind in _KINDS.items() if key in record["statistics"][0])
        columns = CountColumns.from_record(record["columns"])
        copies: tuple[Kept, ...] = tuple(kind.from_record(copy) for copy in record["statistics"])
        # A tally has groups, and no columns.
        widths = {len(columns.groups)} if columns.named else {0, 1}
        if columns.are_units == (kind is Counts) or any(
            len(key) not in widths for copy in copies for key in copy.groups.keys
        ):
            raise ValueError("its statistics do not suit its columns")
        return cls(copies, columns, Counts.from_record(record["earlier"]) if record["earlier"] else None)


def _renamed(kept: Kept, changes: Sequence[Mapping[str, str]]) -> Kept:
    groups = kept.groups.renamed(changes)
    return kept.with_groups(groups) if isinstance(kept, PowerSums) else replace(kept, groups=groups)


def _as_spelled(names: Sequence[str], known: Sequence[str]) -> Sequence[str]:
    return Levels(known, as_written=True).match(names)


def _merged(first: Any, second: Any) -> Any:
    """Merge statistics of one kind, under the first's spellings."""
    columns = zip(second.groups.labels, first.groups.labels, strict=False)
    second = _renamed(second, [dict(zip(new, _as_spelled(new, old), strict=True)) for new, old in columns])
    if isinstance(first, Counts):
        categories = tuple(_as_spelled(second.categories, first.categories))
        return first.merge(replace(second, categories=categories)).in_order()
    return first.merge(second)


def _refuse_unlike(first: CountHistory, second: CountHistory) -> None:
    sizes = len(first.copies), len(second.copies)
    if min(sizes) > 1 and sizes[0] != sizes[1]:
        raise MergeError(f"These have different numbers of imputations: {sizes[0]} and {sizes[1]}.")
    one, other = first.columns, second.columns
    widths = {len(part.copies[0].groups.labels) for part in (first, second) if len(part.copies[0].groups)}
    differences = {
        "unit=": (one.unit is None) != (other.unit is None),
        "exposure=": one.is_rate != other.is_rate,
        "adjust=": set(one.covariates) != set(other.covariates),
        "by=": len(widths) > 1,
    }
    if options := [option for option, differs in differences.items() if differs]:
        raise MergeError(f"These data cannot join the fit's, since they differ in {' and '.join(options)}.")
