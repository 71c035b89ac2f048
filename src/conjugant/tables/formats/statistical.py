"""The files of Stata, SPSS and SAS. Value labels are levels, and declared missing codes are missing."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from conjugant.support.extras import needing
from conjugant.tables.cells.arrays import label_of
from conjugant.tables.files import DataFile
from conjugant.tables.formats.memory import MemoryTable
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Table, reading
from conjugant.tables.values.kinds import FEW_CODES
from conjugant.tables.values.names import name_key

# Gives the labels of a column's values, by the column's name.
_ValueLabels = Callable[[str], Mapping[Any, str]]


def _stata(path: Path, title: str) -> tuple[pd.DataFrame, _ValueLabels]:
    reader: Any = pd.read_stata(path, convert_categoricals=False, iterator=True)
    with reader:
        frame, has_labels = reader.read(), bool(reader.value_labels())

    def labels(name: str) -> Mapping[Any, str]:
        # pandas does not say which labels are whose, except by applying them.
        if not has_labels or (frame[name].dropna() % 1).any():
            return {}
        with reading(f"the labels of {name!r} in {title} (for its codes, give it the type number)"):
            named = pd.read_stata(path, columns=[name])[name]
        return {code: label for code, label in zip(frame[name], named, strict=True) if isinstance(label, str)}

    return frame, labels


def _load(file: DataFile, encoding: str | None) -> tuple[str, pd.DataFrame, _ValueLabels]:
    """Return the program that wrote a file, its codes, and their labels. A SAS file holds no labels."""
    start, path = file.start(16), file.unpacked()
    if start.startswith(b"HEADER"):
        return "SAS", pd.read_sas(path, format="xport", encoding=encoding or "latin-1"), lambda name: {}
    if start.startswith(b"\0"):
        return "SAS", pd.read_sas(path, format="sas7bdat", encoding=encoding or "infer"), lambda name: {}
    if not start.startswith(b"$FL"):
        return "Stata", *_stata(path, file.title)
    with needing("spss"):
        import pyreadstat
    frame, about = pyreadstat.read_sav(str(path))
    return "SPSS", frame, lambda name: about.variable_value_labels.get(name, {})


def _labelled(codes: "pd.Series[Any]", labels: Mapping[Any, str]) -> Any:
    """Return a column with labels for its codes, in their order. Among many numbers, a label is a stray."""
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
    """Return the whole file. A labelled column gives its codes where its type is declared to be number."""
    with reading(file.title):
        program, frame, labels_of = _load(file, options.encoding)
    numbers = {name_key(name) for name, kind in options.types or () if kind == "number"}

    def fetch(position: int) -> Any:
        name, codes = frame.columns[position], frame.iloc[:, position]
        if name_key(name) in numbers or (program == "Stata" and codes.dtype.kind not in "iuf"):
            return codes
        keys = "", name_key(name)
        if missing := [word for column, word in options.missing_text or () if name_key(column) in keys]:
            codes = codes.mask(codes.map(label_of).isin(missing))
        return _labelled(codes, labels) if (labels := labels_of(name)) else codes

    table = MemoryTable(frame.columns, len(frame), fetch, file.title)
    table.location = {"format": program}
    return table
