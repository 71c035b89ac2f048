"""The one pass over a test's units or events, which reduces each unit to its numbers."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress, count, repeat
from typing import NamedTuple

import numpy as np
import xxhash

from conjugant.errors import DataError
from conjugant.multinomial.reading.batches import copies_in, groups_in, incomplete_columns
from conjugant.multinomial.reading.counting import checked_totals
from conjugant.multinomial.statistics.columns import CountColumns
from conjugant.multinomial.statistics.counts import IDENTIFIERS, LARGEST_COUNT
from conjugant.multinomial.statistics.sums import LARGEST_AMOUNT, PowerSums
from conjugant.multinomial.statistics.units import UnitRows, scrambled
from conjugant.multinomial.statistics.values import evident_values, values_of
from conjugant.provenance import Provenance
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Batch, Kind, Labels, Source, missing_cells, numbers_or_codes, take_rows
from conjugant.tables.options import column_option

# Merging many batches at once is quicker than one at a time. This bounds the memory that they take.
_MOST_WAITING_ROWS = 2**24
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class LongIdentifierError(DataError):
    """Identifiers were read as numbers, and have more digits than a float."""


class SummedRows(NamedTuple):
    """The statistics `kept` of some rows, and for each arm the rows that were `answered` or `blank`.

    `zeros` is how many of the answered had an outcome of zero.
    """

    kept: UnitRows | PowerSums
    answered: Counter[str]
    blank: Counter[str]
    zeros: int

    def merge(self, *others: "SummedRows") -> "SummedRows":
        """Return the statistics of all these sets of rows."""
        (first, *rest), answered, blank, zeros = zip(self, *others, strict=True)
        kept = first.merge(*rest) if rest else first
        return SummedRows(kept, sum(answered, Counter()), sum(blank, Counter()), sum(zeros))


def kinds_for(source: Source, columns: CountColumns, has_values: bool) -> dict[str, Kind]:
    """Return how to read each column. Outcomes are labels where they are text, or the user gave `value=`."""
    kinds: dict[str, Kind] = dict.fromkeys(columns.named, "text")
    kinds |= dict.fromkeys(columns.amounts, "number")
    flexible = [columns.unit, *columns.covariates, None if has_values else columns.category]
    return kinds | {name: source.kind(name) for name in flexible if name and name not in columns.segments}


def sum_rows(
    source: Source, columns: CountColumns, kinds: Mapping[str, Kind], values: Mapping[str, float]
) -> tuple[dict[float, SummedRows], Provenance]:
    """Reduce the rows of each copy. `values` are what the outcomes are worth, if the user has said."""
    parts: dict[float, list[SummedRows]] = defaultdict(list)
    provenance, waiting = Provenance(), 0
    for number, batch in copies_in(source, kinds):
        part, dropped = _sum_batch(batch, columns, values)
        parts[number].append(part)
        provenance, waiting = provenance.merge(dropped), waiting + batch.rows
        if waiting >= _MOST_WAITING_ROWS or columns.unit is None:
            for copy in parts.values():
                copy[:] = [SummedRows.merge(*copy)]
            waiting = 0
    return {number: SummedRows.merge(*copy) for number, copy in parts.items()}, provenance


def _sum_batch(
    batch: Batch, columns: CountColumns, values: Mapping[str, float]
) -> tuple[SummedRows, Provenance]:
    """Reduce the rows of a batch that lack nothing, and record the others as dropped."""
    rows, amounts = batch.rows, _amounts_in(batch, columns, values)
    groups, places = groups_in(batch, columns)
    limits.enforce(len(groups), limits.ARMS, "The number of arms x segments", IDENTIFIERS)
    is_placed = places >= 0
    if columns.unit is not None:
        is_placed &= ~missing_cells(batch.columns[columns.unit])
    is_whole = is_placed.copy()
    for amount in amounts.values():
        is_whole &= ~np.isnan(amount)
    incomplete: tuple[str, ...] = ()
    blanks = np.zeros(len(groups), np.intp)
    if not is_whole.all():
        cells = {name: batch.columns[name] for name in (*columns.group, columns.unit) if name}
        incomplete = incomplete_columns(batch, cells | amounts, columns)
        blanks = np.bincount(places[is_placed & ~is_whole], minlength=len(groups))
        batch, places = take_rows(batch, np.flatnonzero(is_whole)), places[is_whole]
        amounts = {name: amount[is_whole] for name, amount in amounts.items()}
    sizes = np.bincount(places, minlength=len(groups))
    if not (is_present := sizes + blanks > 0).all():
        groups = groups.with_keys(groups.keys[at] for at in np.flatnonzero(is_present))
        places, sizes, blanks = (np.cumsum(is_present) - 1)[places], sizes[is_present], blanks[is_present]
    answered, blank = Counter[str](), Counter[str]()
    for (arm, *_), size, blank_size in zip(groups.keys, sizes.tolist(), blanks.tolist(), strict=True):
        answered[arm] += size
        blank[arm] += blank_size
    covariates, levels = {}, {}
    for name in columns.covariates:
        if isinstance(column := batch.columns[name], Labels):
            covariates[name], levels[name] = numbers_or_codes(column), column.levels
        else:
            covariates[name] = _checked(batch, name, column)
    events = UnitRows(groups, places, places, tuple(amounts.values()), covariates, levels, batch.rows)
    zeros = batch.rows - int(np.count_nonzero(events.amounts[0]))
    kept = events.power_sums() if columns.unit is None else _units_of(events, batch, columns.unit)
    return SummedRows(kept, answered, blank, zeros), Provenance(rows - batch.rows, incomplete)


def _amounts_in(batch: Batch, columns: CountColumns, values: Mapping[str, float]) -> dict[str, Floats]:
    """Return the outcomes (rows,) and any exposures, by their columns."""
    amounts: dict[str, Floats] = {}
    if columns.successes is not None and columns.trials is not None:
        names = columns.successes, columns.trials
        amounts = dict(zip(names, checked_totals(batch, *names), strict=True))
    if columns.category is not None:
        if isinstance(outcomes := batch.columns[columns.category], Labels):
            worth = values_of(outcomes.levels, values or evident_values(outcomes.levels))
            outcomes = np.append(worth, np.nan)[outcomes.codes]
        amounts[columns.category] = outcomes
    if columns.exposure is not None:
        amounts[columns.exposure] = exposures = np.asarray(batch.columns[columns.exposure])
        if (is_negative := exposures < 0).any():
            row = int(is_negative.argmax())
            raise DataError(
                f"An exposure cannot be negative; the column {columns.exposure!r} has {exposures[row]:g} at "
                f"{batch.place(row)}."
            )
    amounts = {name: _checked(batch, name, amount) for name, amount in amounts.items()}
    if columns.missing == "zero":
        return {name: np.nan_to_num(amount) for name, amount in amounts.items()}
    return amounts


def _checked(batch: Batch, name: str, numbers: Floats) -> Floats:
    """Return a column's numbers, unless one is too large."""
    if max(np.fmax.reduce(numbers, initial=0), -np.fmin.reduce(numbers, initial=0)) > LARGEST_AMOUNT:
        row = int((np.abs(numbers) > LARGEST_AMOUNT).argmax())
        raise DataError(
            f"The column {name!r} has {numbers[row]:g} at {batch.place(row)}. Its numbers must be finite, "
            f"and within {LARGEST_AMOUNT:g}."
        )
    return numbers


def _units_of(events: UnitRows, batch: Batch, name: str) -> UnitRows:
    """Sum the events of each identifier in the column `name`, and keep only a hash of it."""
    if isinstance(identifiers := batch.columns[name], Labels):
        units = replace(events, keys=identifiers.codes).summed().rekeyed(_label_keys(identifiers.levels).take)
    else:
        units = replace(events, keys=_number_keys(identifiers, name)).summed()
    return units.rekeyed(scrambled)


def _number_keys(identifiers: Floats, name: str) -> Integers:
    """Return a key (rows,) for each identifier: itself if it is whole, and otherwise its bits."""
    if max(identifiers.max(initial=0), -identifiers.min(initial=0)) >= LARGEST_COUNT:
        raise LongIdentifierError(
            f"The column {name!r} has identifiers too long to be told apart as numbers. Give "
            f"{column_option('types', name, 'text')}."
        )
    whole = identifiers.astype(np.intp)
    is_whole = whole == identifiers
    return whole if is_whole.all() else np.where(is_whole, whole, identifiers.view(np.intp))


def _label_keys(labels: Sequence[str]) -> Integers:
    """Return each label's hash, or the whole number that it spells, since another file may store it so."""
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, labels)), np.uint64, len(labels))
    keys = (hashes - np.uint64(2**63)).view(np.intp)
    for place in compress(count(), map(str.isdigit, map(str.lstrip, labels, repeat("-")))):
        if _WHOLE_NUMBER.fullmatch(labels[place]):
            keys[place] = int(labels[place])
    return keys
