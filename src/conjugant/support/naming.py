"""Names for combinations of labels, such as the groups of several columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence


def distinct_names(
    combinations: Sequence[Sequence[str]], join: Callable[[Iterable[str]], str] = ", ".join
) -> list[str]:
    """Return a different name for each different combination of labels.

    A name is its labels, joined. Where that would spell two combinations alike, both have their labels in
    quotes: `'p', 'q, r'` and `'p, q', 'r'`. The shared spelling then names neither.
    """
    names = list(map(join, combinations))
    while len(set(names)) < len(names):
        uses = Counter(names)
        quoted = [
            join(map(repr, labels)) if uses[name] > 1 else name
            for name, labels in zip(names, combinations, strict=True)
        ]
        # A combination that is listed twice has one name.
        if quoted == names:
            break
        names = quoted
    return names
