"""Matching the names that users type with those in their tables, and putting names in order."""

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from conjugant.errors import DataError, InputError, listing, unknown_name
from conjugant.statistics import Counts
from conjugant.tables import Labels, label_of, open_source, sorted_levels, truth_respelling

_PADDED = re.compile(r"(-?\d+\.\d*[1-9])0+")
# What a control tends to be called, the surest first. A name may hold one as a word: old_page, No email.
_CONTROL_WORDS = (
    *("control", "controls", "ctrl", "ctl", "placebo", "sham", "holdout", "baseline", "untreated"),
    *("comparator", "reference", "status quo", "usual care", "champion", "incumbent", "original"),
    *("existing", "current", "old", "legacy", "previous", "default", "standard", "before"),
    *("none", "without", "no", "off"),
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")


def _unpadded(name: str) -> str:
    return padded[1] if (padded := _PADDED.fullmatch(name)) else name


def _as_read(names: Sequence[str], as_text: bool) -> list[str]:
    """The label that each name would have as a cell of a table, in a column of text or of numbers."""
    # A word among them keeps NA and its like from being taken for missing numbers.
    cells = [*names, *["word"] * (len(names) + 2)]
    (batch,) = open_source({"name": cells}).batches({"name": "text"})
    labels = batch.columns["name"]
    assert isinstance(labels, Labels)
    read = [labels.levels[code] for code in labels.codes[: len(names)]]
    return read if as_text else list(map(_unpadded, read))


def respelled(names: Sequence[str], known: Sequence[str], as_text: bool = False) -> tuple[str, ...]:
    """`names`, each spelled as the `known` name with its value: True as true, or as 1.

    Unless they are taken `as_text`, 9.9 is spelled as 9.90 too.
    """
    own, others = set(names), set(known)
    strangers = [name for name in names if name not in others]
    unmatched = [name for name in known if name not in own]
    if not strangers or not unmatched:
        return tuple(names)
    if truths := truth_respelling(names, known):
        return tuple(truths[name] for name in names)
    spellings = dict(zip(_as_read(unmatched, as_text), unmatched, strict=True))
    readings = zip(strangers, _as_read(strangers, as_text), strict=True)
    changes = {name: spellings.pop(read, name) for name, read in readings}
    return tuple(changes.get(name, name) for name in names)


def padded_like(names: Sequence[str], known: Sequence[str], by_value: Callable[[], bool]) -> tuple[str, ...]:
    """`names`, with the final zeros of the `known` if they were read `by_value` and so lost their own."""
    spellings: dict[str, list[str]] = {}
    for name in (name for name in known if "." in name):
        spellings.setdefault(_unpadded(name), []).append(name)
    doubtful = [name for name in names if spellings.get(name, [name]) != [name]]
    if not doubtful or not by_value():
        return tuple(names)
    for name in doubtful:
        if len(spellings[name]) > 1:
            raise DataError(
                f"The number {name} could be any of {listing(list(map(repr, spellings[name])))}, which "
                "the fit keeps apart. Give the names as text, in a frame or a tally."
            )
    return respelled(names, [spellings[name][0] for name in doubtful])


def joined(labels: Iterable[str]) -> str:
    """The name of a group of several columns: `north, young`.

    A label with a comma is quoted as in a CSV. So no two groups share a name, and no later group changes one.
    """
    return ", ".join(
        '"' + label.replace('"', '""') + '"' if re.search('^"|[,\r\n]', label) else label for label in labels
    )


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
    parts = dict(zip(counts.groups, csv.reader(counts.groups, skipinitialspace=True), strict=False))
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
    groups = respelled(more.groups, counts.groups, as_text=True)
    categories = respelled(more.categories, counts.categories, as_text=True)
    return in_order(counts.merge(replace(more, groups=groups, categories=categories)))


def with_categories(counts: Counts, names: Sequence[str]) -> Counts:
    """With a count of zero for each of `names` that no row has had."""
    if not names:
        return counts
    categories = tuple(dict.fromkeys(counts.categories + respelled(names, counts.categories)))
    return counts if categories == counts.categories else in_order(counts.laid_out(counts.groups, categories))
