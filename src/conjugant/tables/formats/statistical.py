"""The files of Stata, SPSS and SAS. Value labels are levels, and declared missing codes are missing."""

import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from conjugant.errors import DataError
from conjugant.support.extras import needing
from conjugant.tables.files import DataFile
from conjugant.tables.formats.cells import label_of
from conjugant.tables.formats.memory import MemoryTable
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table, name_key
from conjugant.tables.values.kinds import FEW_CODES

# Gives the labels of a column's values, by the column's name.
_ValueLabels = Callable[[str], Mapping[Any, str]]


@contextmanager
def _reading(title: str, *errors: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (
        ValueError,
        LookupError,
        ArithmeticError,
        OSError,
        struct.error,
        *errors,
    )
    try:
        yield
    except caught as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise DataError(f"Cannot read {title}: {cause}.") from error


def _stata(path: Path, title: str) -> tuple[pd.DataFrame, _ValueLabels]:
    reader: Any = pd.read_stata(path, convert_categoricals=False, iterator=True)
    with reader:
        frame, has_labels = reader.read(), bool(reader.value_labels())

    def labels(name: str) -> Mapping[Any, str]:
        # pandas does not say which labels are whose, except by applying them.
        if not has_labels or (frame[name].dropna() % 1).any():
            return {}
        with _reading(f"the labels of {name!r} in {title} (for its codes, give it the type number)"):
            named = pd.read_stata(path, columns=[name])[name]
        return {code: label for code, label in zip(frame[name], named, strict=True) if isinstance(label, str)}

    return frame, labels


def _spss(path: Path, title: str) -> tuple[pd.DataFrame, _ValueLabels]:
    with needing("spss"):
        import pyreadstat
    with _reading(title, pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        frame, about = pyreadstat.read_sav(str(path))
    return frame, lambda name: about.variable_value_labels.get(name, {})


def _sas(path: Path, title: str, layout: Any, encoding: str) -> tuple[pd.DataFrame, _ValueLabels]:
    return pd.read_sas(path, format=layout, encoding=encoding), lambda name: {}


def _labelled(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> Any:
    """A column with labels for its codes, in their order. Among many numbers, a label is a stray word."""
    present = sorted(codes.dropna().unique())
    names = {code: labels.get(code) or label_of(code) for code in present}
    unlabelled = sum(code not in labels for code in present)
    if unlabelled == len(present):
        return codes
    # Codes for "refused" and the like are negative.
    if unlabelled > FEW_CODES or (unlabelled and max(labels) < 0):
        return codes.astype(object).map(lambda code: labels.get(code, code))
    return pd.Series(pd.Categorical(codes.map(names), list(dict.fromkeys(names.values()))))


def read(file: DataFile, options: ReadOptions) -> Table:
    """The whole file. A labelled column gives its codes where its type is declared to be number."""
    start = file.start(16)
    if start.startswith(b"$FL"):
        program, load = "SPSS", _spss
    elif start.startswith(b"HEADER"):
        program, load = "SAS", partial(_sas, layout="xport", encoding=options.encoding or "latin-1")
    elif start.startswith(b"\0"):
        program, load = "SAS", partial(_sas, layout="sas7bdat", encoding=options.encoding or "infer")
    else:
        program, load = "Stata", _stata
    with _reading(file.title):
        frame, labels_of = load(file.unpacked(), file.title)
    numbers = {name_key(name) for name, kind in options.types or () if kind == "number"}

    @cache
    def column(position: int) -> Any:
        name, codes = frame.columns[position], frame.iloc[:, position]
        if name_key(name) in numbers or (program == "Stata" and codes.dtype.kind not in "iuf"):
            return codes
        if missing := [
            word for column, word in options.missing_text or () if name_key(column) in ("", name_key(name))
        ]:
            codes = codes.mask(codes.map(label_of).isin(missing))
        return _labelled(codes, labels) if (labels := labels_of(name)) else codes

    table = MemoryTable(frame.columns, len(frame), column, file.title)
    table.location = {"format": program}
    return table
