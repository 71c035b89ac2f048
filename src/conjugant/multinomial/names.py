"""Matching the names that users type with those in their tables, and putting names in order."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from conjugant.errors import DataError, InputError, listing, unknown_name
from conjugant.statistics import Counts
from conjugant.tables import Labels, label_of, open_source, sorted_levels, truth_respelling

_PADDED = re.compile(r"(-?\d+\.\d*[1-9])0+")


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


def position_of(what: str, name: Any, known: Sequence[str]) -> int:
    """Where a name that the user gave is among the `known`."""
    label = label_of(name)
    if label and label not in known:
        (label,) = respelled([label], known)
    if label not in known:
        raise InputError(unknown_name(what, label, known))
    return known.index(label)


def in_order(counts: Counts) -> Counts:
    """With the names sorted where the user chose no order, so that the order of rows cannot matter.

    A group called control comes first, since the first arm of a test is its control.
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
