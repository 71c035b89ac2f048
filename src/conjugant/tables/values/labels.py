"""Columns as integer codes, with one label for a value however it was stored."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conjugant.support.arrays import Integers
from conjugant.support.codes import occurring
from conjugant.tables.batches import Kind, Labels
from conjugant.tables.values.dates import date_text
from conjugant.tables.values.numerals import number_text, read_number


class RawColumn(NamedTuple):
    """Cells of the `kind` that they are stored as. With no kind, their labels may spell anything."""

    kind: Kind | None
    values: NDArray[Any] | Labels

    @property
    def rows(self) -> int:
        """How many cells it has."""
        return len(self.values.codes if isinstance(self.values, Labels) else self.values)

    def take(self, rows: slice) -> "RawColumn":
        """Return some of its cells."""
        kind, values = self
        return RawColumn(kind, values.take(rows) if isinstance(values, Labels) else values[rows])

    def labels(self) -> Labels:
        """Return its labels as they are, or else those of its values."""
        if isinstance(self.values, Labels):
            return self.values
        return number_labels(self.values, self.kind or "number")

    def texts(self) -> list[str]:
        """Return each cell's stripped label, which is empty where the cell is missing."""
        labels = self.labels()
        return [labels.levels[code].strip() if code >= 0 else "" for code in labels.codes.tolist()]


def relabel(codes: NDArray[np.integer[Any]], names: Sequence[str], declared: bool = False) -> Labels:
    """Return labels from codes into `names`. Equal names become one level, and an empty name is missing."""
    if "" not in (distinct := set(names)) and len(distinct) == len(names):
        return Labels(codes.astype(np.intp, copy=False), tuple(names), declared)
    merged = text_labels([*names, ""])
    return Labels(merged.codes.take(codes), merged.levels, declared)


def text_labels(texts: Sequence[str]) -> Labels:
    """Return labels for a sequence of strings."""
    levels = tuple(filter(None, dict.fromkeys(texts)))
    codes = dict(zip(("", *levels), range(-1, len(levels)), strict=True))
    return Labels(np.fromiter(map(codes.__getitem__, texts), np.intp, len(texts)), levels)


def _distinct(values: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Return the sorted distinct values, and each row's position among them."""
    if (
        len(values) > 1000
        and (span := float(values.max()) - (low := float(values.min()))) < 1e6
        and abs(low) < 2**52
    ):
        # Identifiers are mostly whole numbers close together, which need no sort.
        whole = values.astype(np.intp, copy=False)
        if values.dtype.kind != "f" or (whole == values).all():
            whole = whole - int(low) if low else whole
            present = occurring(whole, int(span) + 1)
            codes = whole if present.all() else (np.cumsum(present) - 1).take(whole)
            return np.flatnonzero(present) + int(low), codes
    return np.unique(values, return_inverse=True)


def _label(value: Any, kind: Kind) -> str:
    if math.isnan(value):
        return ""
    if kind == "boolean":
        return str(bool(value))
    if kind == "date" and math.isfinite(value):
        return date_text(float(value))
    # Through its shortest spelling, so that a float32 0.1 has the label of a float64 0.1.
    return number_text(float(str(value))) if isinstance(value, np.floating) else str(int(value))


def number_labels(values: NDArray[Any], kind: Kind) -> Labels:
    """Return canonical labels for (rows,) numbers, booleans or days since 1970; NaN is missing."""
    distinct, codes = _distinct(values)
    if kind == "number" and distinct.dtype.kind in "iu":
        return Labels(codes, tuple(map(str, distinct.tolist())))
    return relabel(codes, [_label(value, kind) for value in distinct])


def sorted_levels(levels: Iterable[str]) -> list[str]:
    """Return levels in numerical order where all are numbers, and otherwise in the order of their text."""
    ordered = sorted(levels)
    # Identifiers are mostly plain whole numbers, and of those the longer is the greater.
    is_padded = any(level != "0" and level[:1] in ("", "0") for level in ordered[:2])
    if (digits := "".join(ordered)).isascii() and digits.isdigit() and not is_padded:
        return sorted(ordered, key=len)
    if all(read_number(level, ".") is not None for level in ordered):
        with suppress(ArithmeticError):
            return sorted(ordered, key=Decimal)  # Exact, for identifiers too long for a float.
    return ordered
