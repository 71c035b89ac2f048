"""A table whose columns are modelled alike, as by a normal or an imputation, and naming some of them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from conjugant.errors import DataError, InputError, listing, unknown_name
from conjugant.support.arrays import unmasked
from conjugant.tables import NO_SCHEMA, ReadOptions, Schema, Source, name_key, open_source

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*)|.*[a-z](Id|ID)")


def as_source(
    data: Any, names: Sequence[str] = (), schema: Schema = NO_SCHEMA, keep_empty_rows: bool = False
) -> Source:
    """Return any table. The columns of a bare matrix are `names`, or else `x0, x1, ...`."""
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        matrix = unmasked(data)
        if matrix.ndim == 1:
            matrix = matrix[None] if names and len(names) > 1 else matrix[:, None]
        if matrix.ndim != 2 or (names and len(names) != matrix.shape[1]):
            wanted = f" and the columns {listing(names)}" if names else ""
            raise DataError(f"An array needs one row for each case{wanted}; its shape is {data.shape}.")
        data = dict(zip(names or (f"x{index}" for index in range(matrix.shape[1])), matrix.T, strict=True))
    return open_source(
        data, ReadOptions(keep_empty_rows=keep_empty_rows), schema=schema, for_fitting=not keep_empty_rows
    )


def column_names(columns: Any) -> list[str]:
    """Return what `columns=` names: one column, or several."""
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    return [str(name).strip() for name in ([columns] if single else columns)]


def position_of(name: object, names: Sequence[str], noun: str) -> int:
    """Return where a name is among `names`, if need be ignoring letter case and how words are joined."""
    if str(name) in names:
        return names.index(str(name))
    alike = [at for at, known in enumerate(names) if name_key(known) == name_key(str(name))]
    if len(alike) != 1:
        raise InputError(unknown_name(noun, str(name), names))
    return alike[0]


def is_named_as_identifier(name: str) -> bool:
    """Return whether a name is such as `id`, `patient_id` or `caseID`."""
    return bool(_IDENTIFIER.fullmatch(name))


def distinct_columns(source: Source, columns: Any) -> list[str]:
    """Return the names in `columns=`, once they are known to mean different columns of the source."""
    names = column_names(columns)
    if not names or len(set(map(source.position, names))) < len(names):
        raise InputError(f"columns must name one or more distinct columns, not {names}.")
    return names
