"""Which columns of a table are modelled, and as what."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError
from conjugant.rows.columns import distinct_columns, is_named_as_identifier
from conjugant.support.arrays import Floats
from conjugant.tables import Kind, Source

if TYPE_CHECKING:
    import pandas as pd

IN_THE_INDEX = "in the index"
# Each level is a predictor of every other column, so more than this are modelled only when asked for.
_MOST_LEVELS = 100
# Up to this many labels that occur once may be the rare levels of a factor.
_RARE_LEVELS = 10
# Numbers with at most this many values may be codes in no order. They are modelled as levels while that adds
# few predictors, in all and for each row.
_MOST_CODES, _MOST_ADDED, _ROWS_AN_ADDED = 8, 24, 20
# A correlation of this many standard errors is no chance.
_RELATED = 3.5


def choose_columns(
    source: Source, frame: "pd.DataFrame", columns: Any
) -> tuple[dict[str, Kind], dict[str, str]]:
    """Return the columns to read, with their kinds, and the reason for leaving out each of the others."""
    if columns is not None:
        names = [source.names[source.position(name)] for name in distinct_columns(source, columns)]
        others = {name: "not among the columns asked for" for name in source.names if name not in names}
        return {name: _kind(source, name) for name in source.names if name in names}, others
    kinds: dict[str, Kind] = {}
    left_out, repeats, named = {}, Counter(source.names), set(source.default_names)
    for position, name in enumerate(source.names):
        if repeats[name] > 1:
            left_out[name] = "a name that several columns share"
        elif position >= frame.shape[1]:
            left_out[name] = IN_THE_INDEX
        elif name not in named or is_named_as_identifier(name):
            left_out[name] = "an identifier"
        elif source.kind(name) == "text" and (reason := _why_no_factor(frame.iloc[:, position])):
            left_out[name] = reason
        else:
            kinds[name] = source.kind(name)
    return kinds, left_out


def _kind(source: Source, name: str) -> Kind:
    """Return a column's kind. An identifier is a factor, since a number between two means nothing."""
    return "text" if is_named_as_identifier(name) else source.kind(name)


def _why_no_factor(texts: "pd.Series[Any]") -> str | None:
    try:
        counts = texts.value_counts()
    except (TypeError, NotImplementedError):
        return "neither numbers nor labels"
    counts = counts[(counts > 0).to_numpy(bool) & (counts.index.astype(str) != "")]
    if any(isinstance(label, list | dict | np.ndarray) for label in counts.index[:1]):
        return "neither numbers nor labels"
    single = int((counts == 1).sum())
    if single > max(_RARE_LEVELS, len(counts) / 2) or single > max(2, counts.sum() * 2 / 3):
        return "an identifier or free text"
    return f"more than {_MOST_LEVELS} levels" if len(counts) > _MOST_LEVELS else None


def unusable_columns(columns: dict[str, Floats], kinds: dict[str, Kind], asked: bool) -> dict[str, str]:
    """Return why some columns that have been read cannot be modelled after all.

    If they were `asked` for, refuse.
    """
    reasons, holed = {}, {name: values for name, values in columns.items() if np.isnan(values).any()}
    for name, values in holed.items():
        if (seen := np.count_nonzero(~np.isnan(values))) < 2:
            reasons[name] = "only one observed value" if seen else "no observed value"
        elif kinds[name] == "date":
            reasons[name] = "dates with holes"
    if asked:
        for name, reason in reasons.items():
            raise DataError(
                f"The column {name!r} has {reason}, and cannot be imputed. Leave it out of columns= "
                "(--columns on the command line)."
            )
        return {}
    for name, values in columns.items():
        counts_rows = kinds[name] == "number" and _counts_rows(values)
        if counts_rows and not any(_is_related(values, other) for other in holed.values()):
            reasons[name] = "an identifier"
    return reasons


def _counts_rows(values: Floats) -> bool:
    """Return whether the values are 0 or 1 and the whole numbers that follow, each once."""
    first = values.min(initial=np.inf)
    if len(values) <= 20 or first not in (0, 1) or values.max() - first != len(values) - 1:
        return False
    return np.array_equal(np.sort(values), first + np.arange(len(values)))


def _is_related(values: Floats, other: Floats) -> bool:
    """Return whether a count of the rows tells anything about another column, as a time does."""
    seen = ~np.isnan(other)
    if seen.sum() < 3 or not np.ptp(other[seen]):
        return False
    square = np.corrcoef(values[seen], other[seen])[0, 1] ** 2
    return bool(square * (seen.sum() - 2) > _RELATED**2 * (1 - square))


def categorical_columns(columns: dict[str, Floats], kinds: dict[str, Kind], bounded: set[str]) -> set[str]:
    """Return the columns to model by level: factors, booleans, and numbers that are or may be codes.

    Numbers that are `bounded` away from some of their own values stay numbers.
    """
    chosen = {name for name in columns if kinds[name] in ("text", "boolean")}
    added = {}
    for name, values in columns.items():
        # The first rows rule out most columns without a sort of them all.
        if name in chosen or name in bounded or len(np.unique(values[:100])) > _MOST_CODES + 1:
            continue
        counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
        if len(counts) <= 2:
            chosen.add(name)
        elif len(counts) <= _MOST_CODES:
            added[name] = len(counts) - 2
    rows = len(next(iter(columns.values())))
    return chosen | set(added) if sum(added.values()) <= min(_MOST_ADDED, rows / _ROWS_AN_ADDED) else chosen
