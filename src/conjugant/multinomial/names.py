"""Matching the names that users type with those in their tables, and putting names in order."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from conjugant.errors import InputError, unknown_name
from conjugant.statistics import Counts
from conjugant.tables import Labels, label_of, open_source, sorted_levels


def _as_read(names: Sequence[str]) -> list[str]:
    """The label that each name would have as a cell of a table."""
    # A word among them keeps NA and its like from being taken for missing numbers.
    cells = [*names, *["word"] * (len(names) + 2)]
    (batch,) = open_source({"name": cells}).batches({"name": "text"})
    labels = batch.columns["name"]
    assert isinstance(labels, Labels)
    return [labels.levels[code] for code in labels.codes[: len(names)]]


def respelled(names: Sequence[str], known: Sequence[str]) -> tuple[str, ...]:
    """`names`, each spelled as the `known` name with its value: 9.9 as 9.90, or True as true."""
    own, others = set(names), set(known)
    strangers = [name for name in names if name not in others]
    unmatched = [name for name in known if name not in own]
    if not strangers or not unmatched:
        return tuple(names)
    spellings = dict(zip(_as_read(unmatched), unmatched, strict=True))
    changes = {
        name: spellings.pop(read, name) for name, read in zip(strangers, _as_read(strangers), strict=True)
    }
    return tuple(changes.get(name, name) for name in names)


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
    groups: Sequence[str] = counts.groups
    if not counts.declared[0]:
        groups = sorted(sorted_levels(groups), key=lambda name: name.casefold() != "control")
    return counts.laid_out(
        groups, counts.categories if counts.declared[1] else sorted_levels(counts.categories)
    )


def added(counts: Counts, more: Counts) -> Counts:
    """The counts of both, in order, under the first's spellings."""
    groups, categories = respelled(more.groups, counts.groups), respelled(more.categories, counts.categories)
    return in_order(counts.merge(replace(more, groups=groups, categories=categories)))


def with_categories(counts: Counts, names: Sequence[str]) -> Counts:
    """With a count of zero for each of `names` that no row has had."""
    categories = tuple(dict.fromkeys(counts.categories + respelled(names, counts.categories)))
    return counts if categories == counts.categories else in_order(counts.laid_out(counts.groups, categories))
