"""Decide which rows count, and for how much: missing cells, weights and frequencies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant.errors import NO_EXPOSURE, DataError, InputError
from conjugant.statistics import LARGEST_VALUE
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import Kind, Partitioned, Source

Missing: TypeAlias = Literal["drop", "error"]
Place: TypeAlias = Callable[[int], str]


@dataclass(frozen=True)
class Weighting:
    """`weights` and `frequencies` are each None, a column's name, or one number a row.

    Weights that `are_errors` are each row's known noise sd, and not its precision.
    """

    weights: Any = None
    frequencies: Any = None
    missing: Missing = "drop"
    are_errors: bool = False

    def __post_init__(self) -> None:
        if self.missing not in ("drop", "error"):
            raise InputError(f"missing must be 'drop' or 'error', not {self.missing!r}.")

    @property
    def columns(self) -> dict[str, Kind]:
        """The columns that it reads."""
        return {name: "number" for name in (self.weights, self.frequencies) if isinstance(name, str)}

    def columns_in(self, source: Source) -> list[str]:
        """Return those columns' names. An array is refused where it cannot be lined up with partitions."""
        if isinstance(source, Partitioned) and any(
            not isinstance(given, str | None) for given in (self.weights, self.frequencies)
        ):
            raise InputError("With Dask, weights and frequencies must be columns, given by name.")
        return list(self.columns)

    def habit(self) -> "Weighting":
        """Return what a fit remembers for `update`: column names, and True in place of an array."""
        given = (self.weights, self.frequencies)
        weights, frequencies = (values if isinstance(values, str | None) else True for values in given)
        return Weighting(weights, frequencies, self.missing, self.are_errors)

    def as_before(self, weights: Any, frequencies: Any) -> "Weighting":
        """Return the weighting of the fit's own rows, given again."""
        if frequencies is None and self.frequencies is True:
            raise InputError("The fit's rows came with an array of frequencies, so pass frequencies= again.")
        return self.with_options(weights, frequencies, None)

    def with_options(self, weights: Any, frequencies: Any, missing: Missing | None) -> "Weighting":
        """Return the weighting of an update, where what is unset follows this habit."""
        if weights is None and self.weights is True:
            # Weights have units, so 1 is no safe guess. A frequency of 1 is.
            name = "se" if self.are_errors else "weights"
            raise InputError(f"The first rows came with an array of {name}, so pass {name}= for these too.")
        if frequencies is None and self.frequencies is not True:
            frequencies = self.frequencies
        weights = self.weights if weights is None else weights
        return Weighting(weights, frequencies, missing or self.missing, self.are_errors)


@dataclass(frozen=True)
class CleanRows:
    """What is known of some rows before their values are reduced.

    `keep` (n,) marks the rows that count, and `weights` (n,) is precision times frequency, zero elsewhere;
    each is None where it would be all ones. `count` and `dropped` sum frequencies. `log_precision` is the
    sum of the log weights, which the evidence needs. `incomplete` names the columns with missing cells.
    """

    keep: Booleans | None
    weights: Floats | None
    frequencies: Floats | None
    count: float
    log_precision: float
    dropped: float
    incomplete: tuple[str, ...]
    # Where `clean_batches` found the rows that it kept, counting from the start of the source.
    positions: Integers | range = range(0)


def as_numbers(name: str, values: Any) -> Floats:
    """Return one float a row, from whatever array-like the user gave. A masked value is missing."""
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.empty(())
    if array.ndim != 1:
        raise DataError(f"{name} must be one number for each row, or with a formula a column's name.")
    return array


def refuse_shuffled(name: str, values: Any, index: Any) -> None:
    """Refuse a pandas Series with the labels of `index` in another order, since it is taken by position."""
    labels = values.index if hasattr(values, "iloc") else None
    if labels is None or index is None or len(labels) != len(index) or labels.equals(index):
        return
    if labels.is_unique and labels.isin(index).all():
        raise DataError(
            f"The index of {name} is in another order than the data's. Align it, or pass its .to_numpy()."
        )


def refuse_infinite(name: str, values: Floats, place: Place, among: Booleans | None = None) -> None:
    """Refuse infinity, and numbers whose squares would be infinite, in the rows marked `among`."""
    bad = np.abs(values) > np.float64(LARGEST_VALUE)
    if among is not None:
        bad &= among
    if bad.any():
        row = int(bad.argmax())
        problem = "infinite" if np.isinf(values[row]) else f"{values[row]:g}, which is too large to square,"
        raise DataError(f"The column {name!r} is {problem} at {place(row)}.")


def are_fractions(values: Floats) -> Booleans:
    """Return which values are not whole numbers, beyond what rounding could explain."""
    fractions: Booleans = values != np.rint(values)
    if fractions.any():
        with np.errstate(invalid="ignore"):
            fractions = np.abs(values - np.rint(values)) > 1e-9 * np.abs(values)
    return fractions


def refuse_fractions(frequencies: Any, place: Place) -> None:
    """Refuse frequencies that are not counts. Survey weights would pass for rows that nobody observed."""
    if frequencies is None:
        return
    values = as_numbers("frequencies", frequencies)
    if (fractions := are_fractions(values)).any():
        row = int(fractions.argmax())
        raise DataError(
            f"The frequencies must be whole numbers of rows, and at {place(row)} there is {values[row]:g}. "
            "For precisions or survey weights, use weights= (--weights on the command line)."
        )


def precisions_of(errors: Any, place: Place) -> Floats:
    """Return the precisions of rows with these standard errors, NaN where one is missing."""
    values = as_numbers("se", errors)
    if (unusable := (values < LARGEST_VALUE**-0.5) | (values > LARGEST_VALUE**0.5)).any():
        row = int(unusable.argmax())
        raise DataError(
            f"A standard error must be positive and finite, and at {place(row)} there is {values[row]:g}."
        )
    return values**-2.0


def weigh_rows(
    rows: int, holes: Mapping[str, Booleans], weights: Any, frequencies: Any, missing: Missing, place: Place
) -> CleanRows:
    """Combine weights and frequencies (None, or one number a row) with each column's missing cells."""
    if weights is None and frequencies is None and not holes:
        return CleanRows(None, None, None, float(rows), 0.0, 0.0, ())
    holes, present = dict(holes), np.ones(rows, bool)
    precisions, repeats = (
        None if values is None else _checked_weights(name, values, rows, place)
        for name, values in (("weights", weights), ("frequencies", frequencies))
    )
    for name, values in (("weights", precisions), ("frequencies", repeats)):
        if values is not None:
            holes[name] = holes.get(name, False) | np.isnan(values)
            present &= values != 0

    keep = present
    holes = {name: hole for name, mask in holes.items() if (hole := mask & present).any()}
    for name, hole in holes.items():
        if missing == "error" and name != NO_EXPOSURE:
            raise DataError(f"The column {name!r} is missing at {place(int(hole.argmax()))}.")
        keep = keep & ~hole
    lost, everything = present & ~keep, keep.all()
    dropped = np.count_nonzero(lost) if repeats is None else np.nan_to_num(repeats[lost], nan=1).sum()

    # From here a row that does not count has a precision of 1, and is repeated no times.
    counts = repeats if everything else np.where(keep, 1.0 if repeats is None else repeats, 0.0)
    total, log_precision = counts, 0.0
    if precisions is not None:
        precisions = precisions if everything else np.where(keep, precisions, 1.0)
        total = precisions if counts is None else precisions * counts
        log_precision = float(np.sum(np.log(precisions) if repeats is None else np.log(precisions) * counts))
    return CleanRows(
        keep=None if everything else keep,
        weights=total,
        frequencies=None if repeats is None else counts,
        count=float(rows if counts is None else counts.sum()),
        log_precision=log_precision,
        dropped=float(dropped),
        incomplete=tuple(holes),
    )


def _checked_weights(name: str, given: Any, rows: int, place: Place) -> Floats:
    values = as_numbers(name, given)
    if len(values) != rows:
        raise DataError(f"There are {len(values):,} {name} for {rows:,} rows.")
    if not (values.min(initial=0) >= 0 and values.max(initial=0) <= LARGEST_VALUE):
        refuse_infinite(name, values, place)
        if (values < 0).any():
            row = int((values < 0).argmax())
            raise DataError(f"The {name} cannot be negative, and at {place(row)} there is {values[row]:g}.")
    return values
