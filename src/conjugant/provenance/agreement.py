"""Recognise tables that hold the same rows, as imputed copies do: their measurements agree row by row."""

import operator
from contextlib import suppress
from itertools import compress, islice
from typing import NamedTuple, TypeAlias

import numpy as np
import xxhash

from conjugant.errors import DataError
from conjugant.provenance.completed import are_several_copies
from conjugant.support.arrays import Booleans, Floats
from conjugant.tables import Batch, Labels, Source, name_key
from conjugant.tables.openings import CLOSELY_COMPARED, OPENING_ROWS, Opening
from conjugant.tables.table import Table

# A table is known by the opening rows of its first columns of numbers.
_COLUMNS = 16
_FEWEST_ROWS = 8
_MANY_VALUES = 20
_MOST_STACKED = 100
# Copies agree in every observed cell. Other tables agree in a continuous column in a few rows of a hundred.
_AGREEING_SHARE = 0.4
# Of the cells in which copies differ, nearly all are fractions that differ in every copy.
_FILLED_SHARE = 0.75
# How many standard deviations from chance two sketches must be.
_BEYOND_CHANCE = 5.5

# For each column of measurements: a hash of its name, a number of rows, and one bit of a hash of each cell.
# That is enough to know a copy, and too little to give a value.
Sketch: TypeAlias = tuple[tuple[str, int, int], ...]


class _Head(NamedTuple):
    """The first `values` (columns, rows) of a table. The fit reads the first `used` columns."""

    title: str
    names: tuple[str, ...]
    values: Floats
    used: int


def _are_measured(values: Floats) -> Booleans:
    """Return which columns (columns, rows) have many values in no order, unlike codes or a grid of doses."""
    rows = (values == values).sum(axis=1)
    ordered = np.sort(values, axis=1)
    distinct = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
    # Values in random order rise as often as they fall.
    later, earlier = values[:, 1:], values[:, :-1]
    turns = np.minimum((later > earlier).sum(axis=1), (later < earlier).sum(axis=1))
    is_varied = distinct >= np.minimum(0.7 * rows, _MANY_VALUES)
    measured: Booleans = (rows >= _FEWEST_ROWS) & is_varied & (turns > rows / 6)
    return measured


def _are_tied(values: Floats) -> Booleans:
    """Return which columns have one value, or none, in a quarter of their rows, and so agree by chance."""
    ordered, run = np.sort(values.view(np.uint64), axis=1), values.shape[1] // 4 + 1
    tied: Booleans = (ordered[:, run:] == ordered[:, :-run]).any(axis=1)
    return tied


def _have_fractions(values: Floats) -> Booleans:
    """Return which columns have many fractions. A panel's waves agree in whole numbers, such as years."""
    fractional: Booleans = (values > np.floor(values)).sum(axis=1) > values.shape[1] / 4
    return fractional


def _unused_numbers(table: Table, used: set[str]) -> dict[str, Floats]:
    columns = {}
    for position, name in enumerate(table.names[:_COLUMNS]):
        if name_key(name) in used:
            continue
        # A column that cannot be read as numbers is no evidence, and no fault either.
        with suppress(ValueError, IndexError, StopIteration, DataError):
            if rows := table.first_rows:
                columns[name] = np.array([float(row[position] or "nan") for row in rows])
            elif table.file is None:
                kind, values = next(table.samples(position)).raw
                if kind == "number" and not isinstance(values, Labels):
                    columns[name] = values[:OPENING_ROWS].astype(float)
    return columns


def _head(opening: Opening) -> _Head:
    title, file, numbers, table = opening
    columns = dict(islice(numbers.items(), _COLUMNS))
    used = len(columns)
    if table and not any(_have_fractions(column[None])[0] for column in columns.values()):
        columns |= _unused_numbers(table, set(map(name_key, columns)))
    rows = min(map(len, columns.values()), default=0)
    values = np.array([column[:rows] for column in columns.values()], float).reshape(len(columns), rows)
    return _Head(file.name if file else title, tuple(columns), values, used)


def _agreeing_column(first: _Head, second: _Head) -> str | None:
    """Return a continuous column that the fit uses, and in which two tables agree.

    Where they agree in all their numbers, an unused one will do, or two used columns of whole measurements.
    """
    names, rows = first.names, min(first.values.shape[1], second.values.shape[1])
    if rows < _FEWEST_ROWS:
        return None
    ours, theirs = first.values[:, :rows], second.values[:, :rows]
    if names != second.names:
        names = tuple(name for name in names if name in second.names)
        ours = ours[[first.names.index(name) for name in names]]
        theirs = theirs[[second.names.index(name) for name in names]]
    # Parsers differ in a number's last bits.
    alike = np.abs(ours - theirs) <= 1e-14 * np.abs(ours)
    if not (mostly := alike.sum(axis=1) >= _AGREEING_SHARE * rows).any():
        return None
    shared = np.where(alike, ours, np.nan)
    agreeing = mostly & _are_measured(shared)
    # Where the observed cells are whole numbers, the filled ones stand out as the only fractions.
    fractions = ours > np.floor(ours)
    is_filled = (fractions == ~alike).all(axis=1) & (fractions.sum(axis=1) > 2)
    continuous = agreeing & (_have_fractions(shared) | is_filled)
    if continuous[: first.used].any() or (
        mostly.all() and (continuous.any() or agreeing[: first.used].sum() > 1)
    ):
        return names[int(continuous.argmax() if continuous.any() else agreeing.argmax())]
    return None


def _stacked_rows(batch: Batch) -> int | None:
    """Return the rows in each copy, if the batch is three or more copies end to end."""
    columns = [column for column in batch.columns.values() if not isinstance(column, Labels)][:_COLUMNS]
    if not columns or batch.repeats is not None:
        return None
    # A glance at the most varied column rules out nearly every length at once.
    varied = max(columns, key=lambda column: len(set(column[:_FEWEST_ROWS].tolist())))
    opening = varied[:_FEWEST_ROWS].tolist()
    for copies in range(min(_MOST_STACKED, batch.rows // _FEWEST_ROWS), 2, -1):
        rows, rest = divmod(batch.rows, copies)
        if rest or not any(map(operator.eq, opening, varied[rows : rows + _FEWEST_ROWS].tolist())):
            continue
        if _are_copies(
            *np.stack([column.reshape(copies, rows)[:3, :OPENING_ROWS] for column in columns], axis=1)
        ):
            return rows
    return None


def _are_copies(first: Floats, second: Floats, third: Floats) -> bool:
    """Return whether three blocks (columns, rows) share many measurements, and each fills its holes anew.

    Zeros and rounded values agree by chance, but are few values. Exact repeats have no holes. A panel's waves
    differ in a whole column, or in other cells each time.
    """
    observed = (first == second) & (second == third)
    if observed.mean(axis=1).min() < _AGREEING_SHARE:
        return False
    filled = (first != second) & (second != third) & (first > np.floor(first))
    holes = ~observed & (first == first)
    were_filled = filled.sum(axis=1) > _FILLED_SHARE * holes.sum(axis=1)
    return bool(were_filled.any() and _are_measured(np.where(observed, first, np.nan)[were_filled]).any())


@np.errstate(all="ignore")
def sketch_of(opening: Opening) -> Sketch:
    """Return what is kept of the measurements that a fit read at the start of a file."""
    head = _head(opening._replace(table=None))
    values = head.values
    measured = _are_measured(values) & ~_are_tied(values)
    values = values[measured]
    if len(values) < 2 and not _have_fractions(values).any():
        return ()
    # Rounded to 32 bits of fraction, and mixed with the row's number so that equal cells differ.
    keys = ((values.view(np.uint64) + 2**19) >> 20) + np.arange(values.shape[1], dtype=np.uint64)
    for _ in range(2):
        keys = (keys ^ (keys >> 29)) * np.uint64(0x9E3779B97F4A7C15)
    packed = np.packbits(keys >= 2**63, axis=1, bitorder="little")
    names = (name_key(name).encode() for name in compress(head.names, measured.tolist()))
    return tuple(
        (xxhash.xxh32_hexdigest(name), values.shape[1], int.from_bytes(bits.tobytes(), "little"))
        for name, bits in zip(names, packed, strict=True)
    )


def sketches_match(first: Sketch, second: Sketch) -> bool:
    """Return whether all the measurements that two files both have agree in most rows."""
    others = {column: (rows, bits) for column, rows, bits in second}
    total = differing = 0
    for column, rows, bits in first:
        if column in others:
            compared = min(rows, others[column][0])
            different = ((bits ^ others[column][1]) % 2**compared).bit_count()
            # Half the bits of unrelated values differ.
            if different > 0.38 * compared:
                return False
            total, differing = total + compared, differing + different
    return 4 * differing < total and bool(total - 2 * differing > _BEYOND_CHANCE * total**0.5)


def sign_of_copies(source: Source) -> str:
    """Return why the tables that have been read seem to hold the same rows, if they do."""
    openings = source.openings
    if openings.first_batch and (rows := _stacked_rows(openings.first_batch)):
        return f"most cells recur every {rows:,} rows"
    if len(openings.tables) > 1 and (finding := _first_agreement(openings.tables)):
        return finding
    return "the frames are marked as copies of one table" if are_several_copies(source.imputed) else ""


@np.errstate(all="ignore")
def _first_agreement(openings: list[Opening]) -> str:
    """Return words that name the first two tables that agree, if any do."""
    heads: list[_Head] = []
    for number, head in enumerate(map(_head, openings)):
        if number >= CLOSELY_COMPARED and not head.used:
            break
        for earlier in heads if number < CLOSELY_COMPARED else heads[-1:]:
            if column := _agreeing_column(earlier, head):
                return f"{earlier.title} and {head.title} agree row by row in {column!r}"
        heads.append(head)
    return ""
