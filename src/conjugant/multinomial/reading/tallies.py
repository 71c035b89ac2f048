"""Data that are no table: a list of answers, or counts such as `{"A": 727}` and `{"new": {"yes": 120}}`."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from conjugant.errors import DataError
from conjugant.multinomial.statistics.counts import LARGEST_COUNT, Counts, check_size, is_number
from conjugant.multinomial.statistics.names import UNGROUPED, GroupKeys
from conjugant.tables import is_a, is_dask, label_of, name_key

# What a column of counts tends to be called. The last two as often name a measurement.
PLAIN_COUNT_NAMES = (
    *("count", "counts", "count(*)", "n", "freq", "frequency", "tally"),
    *("votes", "users", "visitors", "respondents", "trials"),
)
COUNT_NAMES = (*PLAIN_COUNT_NAMES, "len", "total")
# The category of rows with no answer, until it is settled what they mean.
BLANK = ""
_SCALARS = (str, Number, np.generic, date, NoneType)
# What tells a list of files from a list of answers, even where a file is absent: an ending, or a pattern.
_DATA_FILE = re.compile(
    r"(?i).*\.(csv|tsv|txt|parquet|feather|xls.?|ods|(nd)?jsonl?|dta|sav|sas7bdat|gz|zst|zip|bz2|xz)"
    r"|.*/.*\*.*"
)


def count_problem(count: float) -> str:
    """Say what is wrong with a count that is not between 0 and the largest."""
    if count < 0:
        return "cannot be negative"
    return f"must be at most {LARGEST_COUNT:.0e}" if count < math.inf else "must be a finite number"


def _is_single(value: Any) -> bool:
    return is_number(value) or isinstance(value, str | bytes) or not isinstance(value, Iterable)


def _series_tally(series: Any) -> Mapping[Any, Any] | None:
    """Return a pandas Series as a tally, if it holds counts by name as `value_counts` gives them."""
    index = series.index
    if series.dtype.kind not in "iuf":
        return None
    if series.name != "count" and index.dtype.kind in "iufMm":
        if index.name is not None:
            raise DataError(
                "This Series could hold answers or counts. Pass series.to_frame() if it holds answers, or "
                f"series.to_dict() if it holds the count of each {index.name}."
            )
        return None
    if not index.is_unique:
        raise DataError(f"The Series has more than one count for {index[index.duplicated()][0]!r}.")
    if index.nlevels != 2:
        return dict(series.items())
    nested: dict[Any, dict[Any, Any]] = {}
    for (group, category), count in series.items():
        nested.setdefault(group, {})[category] = count
    return nested


def _frame_tally(frame: Any, stand_in: Any) -> Mapping[Any, Any] | None:
    """Return a frame of one column as a tally, if its index names what the column counts."""
    (name,), index = stand_in.columns, stand_in.index
    is_labelled = index.dtype.kind not in "iufMm" or (index.name and str(name).casefold() in COUNT_NAMES)
    if stand_in[name].dtype.kind not in "iuf" or not is_labelled:
        return None
    if name != "count":
        raise DataError(
            f"The column {name!r} could hold answers, or counts of the names in the index. Name it as the "
            f"column if it holds answers, or pass frame[{name!r}].rename('count') if it holds counts."
        )
    return as_tally(frame[name])


def as_tally(data: Any, answers: str | None = None) -> Mapping[Any, Any] | None:
    """Return `data` as a mapping to counts or to mappings of counts; None if it is a table.

    A frame whose only column is known to hold the `answers` is a table.
    """
    stand_in = data._meta if is_dask(data) else data
    if is_a(stand_in, "pandas", "DataFrame") and stand_in.shape[1] == 1:
        holds_answers = answers is not None and name_key(answers) == name_key(str(stand_in.columns[0]))
        return None if holds_answers else _frame_tally(data, stand_in)
    if is_dask(data) and data.ndim == 1:
        return None if _series_tally(stand_in) is None else _series_tally(data.compute())
    if is_a(data, "pandas", "Series"):
        return _series_tally(data)
    if not isinstance(data, Mapping):
        return None
    is_tally = all(_is_single(entry) or isinstance(entry, Mapping) for entry in data.values())
    return data if is_tally else None


def as_answers(data: Any, columns_are_named: bool) -> dict[str, Any] | None:
    """Return a lone column of answers as a table; None for other data, such as a list of files."""
    if is_a(data, "pandas", "Series", "Index") or is_a(data, "polars", "Series"):
        return {str(data.name or "").strip() or "answer": data}
    if is_a(data, "pandas", "Categorical") or is_a(data, "pyarrow", "Array", "ChunkedArray"):
        return {"answer": data}
    is_array = isinstance(data, np.ndarray) or is_a(data, "pandas.api.extensions", "ExtensionArray")
    if not (isinstance(data, list | tuple) or (is_array and data.ndim == 1 and data.dtype.kind != "V")):
        return None
    is_scalar = len(data) and (
        is_array or isinstance(data[0], _SCALARS) or is_a(data[0], "pandas.api.typing", "NAType")
    )
    if not is_scalar or (columns_are_named and isinstance(data[0], str)):
        return None
    try:
        distinct = set(data.tolist() if is_array else data)
    except TypeError:  # A table among the names of files has no hash.
        return None
    texts = [item for item in distinct if isinstance(item, str | os.PathLike)]
    if texts and (any(_DATA_FILE.fullmatch(str(text)) for text in texts) or all(map(os.path.isfile, texts))):
        return None
    if len(data) <= 2 * len(distinct) and all(map(is_number, distinct)) and not distinct <= {0, 1}:
        raise DataError(
            "Counts need names, as in {'A': 727, 'B': 583}. If these are answers, pass {'answer': values}."
        )
    return {"answer": data}


def is_nested(tally: Mapping[Any, Any]) -> bool:
    """Say whether a tally is by group."""
    return any(issubclass(kind, Mapping) for kind in set(map(type, tally.values())))


def read_tally(
    tally: Mapping[Any, Any], grouped: bool, group_name: Callable[[Any], str]
) -> tuple[Counts, float]:
    """Return the counts as given, with blank answers as `BLANK`, and the number with a blank group.

    Keys that have the same `group_name` are one group, and their counts add.
    """
    rows: dict[str, dict[str, float]] = {}
    blank = 0.0
    for key, inner in tally.items() if grouped else [("", tally)]:
        group = group_name(key)
        if not isinstance(inner, Mapping):
            example = {group: {"yes": 120, "no": 880}}
            raise DataError(f"{group!r} needs counts by name, as in {example}, not {inner!r}.")
        row = rows.setdefault(group, {}) if group or not grouped else None
        for name, given in inner.items():
            category, count = label_of(name), _checked(given, name, group)
            if row is None:
                blank += count
            elif category or count:
                row[category] = row.get(category, 0.0) + count
    categories = tuple(dict.fromkeys(name for row in rows.values() for name in row))
    check_size(len(rows), len(categories))
    table = np.array([[row.get(name, 0.0) for name in categories] for row in rows.values()])
    table = table.reshape(len(rows), len(categories))
    groups = GroupKeys(tuple((name,) for name in rows), (tuple(rows),)) if grouped else UNGROUPED
    return Counts(groups, categories, table, bool(categories)), blank


def _checked(count: Any, name: Any, group: str) -> float:
    if is_number(count) and count == count and 0 <= count <= LARGEST_COUNT:
        return float(count)
    problem = count_problem(count) if is_number(count) and count == count else "must be a number"
    shown = count if is_number(count) else repr(count)
    raise DataError(
        f"The count of {label_of(name)!r}{f' in {group!r}' if group else ''} {problem}; it is {shown}."
    )
