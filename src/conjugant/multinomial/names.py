"""Matching the names that users type with those in their tables, and putting names in order."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conjugant.errors import InputError, unknown_name
from conjugant.statistics import Counts
from conjugant.tables import Labels, Levels, label_of, sorted_levels

# What a control tends to be called, the surest first. A name may hold one as a word: old_page, No email.
_CONTROL_WORDS = (
    *("control", "controls", "ctrl", "cntrl", "ctl", "placebo", "sham", "vehicle", "saline", "holdout"),
    *("hold out", "holdback", "baseline", "untreated", "unexposed", "waitlist", "wildtype", "wild type"),
    *("comparator", "reference", "benchmark", "status quo", "usual", "champion", "incumbent", "original"),
    *("orig", "existing", "current", "production", "old", "legacy", "previous", "default", "standard"),
    *("conventional", "classic", "base", "before", "pre", "none", "without", "no", "not", "disabled", "off"),
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def respelled(names: Sequence[str], known: Sequence[str], are_numbers: bool = False) -> tuple[str, ...]:
    """`names`, each in the spelling of the `known` name with its value. They may be stored numbers."""
    return tuple(Levels(known).match(names, are_numbers))


def joined(labels: Iterable[str]) -> str:
    """The name of a group of several columns: `north, young`.

    A label with a comma is quoted as in a CSV. So no two groups share a name, and no later group changes one.
    """
    return ", ".join(
        '"' + label.replace('"', '""') + '"' if re.search('^"|[,\r\n]', label) else label for label in labels
    )


def parts_of(group: str) -> list[str]:
    """The labels that were `joined` in a group's name."""
    return next(csv.reader([group], skipinitialspace=True), [])


def crossed(columns: Sequence[Labels]) -> Labels:
    """One label for each combination that the rows have. A row with any blank cell is blank."""
    if len(columns) == 1:
        return columns[0]
    is_whole = np.all([column.codes >= 0 for column in columns], axis=0)
    rows, combinations = np.flatnonzero(is_whole), np.zeros(is_whole.sum(), np.intp)
    for column in columns:
        # Numbered afresh for each column, so that the product of many cannot overflow.
        _, firsts, combinations = np.unique(
            combinations * len(column.levels) + column.codes[rows], return_index=True, return_inverse=True
        )
    codes = np.full(len(is_whole), -1, np.intp)
    codes[rows] = combinations
    labels = ([column.levels[code] for code in column.codes[rows[firsts]].tolist()] for column in columns)
    return Labels(codes, tuple(map(joined, zip(*labels, strict=True))))


def in_crossed_order(counts: Counts) -> Counts:
    """With groups of several columns sorted by each column in turn, so that `a, 2` comes before `a, 10`."""
    parts = {group: parts_of(group) for group in counts.groups}
    ranks = [
        {label: rank for rank, label in enumerate(sorted_levels(set(labels)))}
        for labels in zip(*parts.values(), strict=False)
    ]
    groups = sorted(counts.groups, key=lambda name: list(map(dict.get, ranks, parts.get(name, ()))))
    return counts.laid_out(groups, counts.categories)


def position_of(what: str, name: Any, known: Sequence[str]) -> int:
    """Where a name that the user gave is among the `known`. A tuple names a group of several columns."""
    label = joined(map(label_of, name)) if isinstance(name, tuple) else label_of(name)
    if label and label not in known:
        (label,) = respelled([label], known)
    if label not in known:
        raise InputError(unknown_name(what, label, known))
    return known.index(label)


def usual_control(arms: Sequence[str]) -> int:
    """The position of the arm whose name says that it is the control, or else of the first."""
    names = [f" {' '.join(_WORD.findall(arm)).lower()} " for arm in arms]
    together = "".join(names)
    for word in _CONTROL_WORDS:
        if f" {word} " in together:
            # A word that every arm has, as in "20 years old", sets none apart. Nor does "10% off".
            holders = [at for at, name in enumerate(names) if f" {word} " in name]
            exact = [at for at in holders if names[at].strip() == word]
            if exact or (len(holders) < len(arms) and word != "off"):
                return (exact or holders)[0]
    return 0


def in_order(counts: Counts) -> Counts:
    """With the names sorted where the user chose no order, so that the order of rows cannot matter.

    A group called control comes first.
    """
    present = set(counts.groups)
    rest = sorted_levels(present.difference(counts.group_order))
    groups = [name for name in counts.group_order if name in present]
    groups += sorted(rest, key=lambda name: name.casefold() != "control")
    return counts.laid_out(groups, counts.categories if counts.declared else sorted_levels(counts.categories))


def added(counts: Counts, more: Counts) -> Counts:
    """The counts of both, in order, under the first's spellings."""
    groups = tuple(Levels(counts.groups, as_written=True).match(more.groups))
    categories = tuple(Levels(counts.categories, as_written=True).match(more.categories))
    return in_order(counts.merge(replace(more, groups=groups, categories=categories)))


def with_categories(counts: Counts, names: Sequence[str]) -> Counts:
    """With a count of zero for each of `names` that no row has had."""
    if not names:
        return counts
    categories = tuple(dict.fromkeys(counts.categories + respelled(names, counts.categories)))
    return counts if categories == counts.categories else in_order(counts.laid_out(counts.groups, categories))
