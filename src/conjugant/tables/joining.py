"""Runs of small things that are alike, and so are quicker to deal with as one: tables, batches or files."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")


class SmallItem(NamedTuple):
    """The `size` of something small, and the `form` that it must share with the others in its run."""

    form: object
    size: int


def runs_of_like(
    items: Iterable[Item], as_small: Callable[[Item], SmallItem | None], enough: float
) -> Iterator[list[Item]]:
    """Yield the items in order, in runs of one form that end once their size is `enough`.

    An item that is not small is a run by itself.
    """
    run: list[Item] = []
    form, size = None, 0
    for item in items:
        small = as_small(item)
        if run and (small is None or small.form != form or size >= enough):
            yield run
            run, size = [], 0
        if small is None:
            yield [item]
        else:
            run.append(item)
            form, size = small.form, size + small.size
    if run:
        yield run
