"""Which of a response's two labels is the event."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.regression.terms.variables import Variable
from conjugant.tables import Labels, Source, sorted_levels

_YES = ("yes", "y", "true", "t", "success", "positive", "present")
_NO = ("no", "n", "false", "f", "failure", "negative", "absent")


class _LabelCounts(NamedTuple):
    rows: Counter[str]
    declared: tuple[str, ...]


def two_labels(response: Variable, source: Source) -> tuple[str, str]:
    """Return the two commonest labels of a response, the event last. A row with a third is refused later.

    A reference level is never the event. Otherwise the formula's order holds, then the meaning of yes and
    no, then the order of a categorical column, and last the alphabet's.
    """
    assert response.factor is not None
    counts, declared = source.fold([response.column], partial(_count, response.column), _merge)
    listed, reference = response.factor.levels, response.factor.reference
    labels = list(listed) if len(listed) == 2 else sorted(sorted_levels(counts), key=counts.__getitem__)[-2:]
    if len(labels) < 2 and len(declared) == 2:
        labels = list(declared)
    if len(labels) < 2:
        held = f"only the label {labels[0]!r}" if labels else "no labels"
        raise DataError(
            f"{response.name} has {held}, so it is unclear what the event is. Name both, the event last, "
            f"as in C({response.column}, levels=['no', 'yes'])."
        )
    words = {label.casefold(): label for label in labels}
    answers = next(
        ([words[no], words[yes]] for no, yes in zip(_NO, _YES, strict=True) if {no, yes} == set(words)), []
    )
    first, second = sorted(
        labels, key=[reference, *listed, *answers, *declared, *sorted_levels(labels)].index
    )
    return first, second


def _count(name: str, source: Source) -> _LabelCounts:
    total = _LabelCounts(Counter(), ())
    for batch in source.batches({name: "text"}, rereadable=True):
        column = batch.columns[name]
        assert isinstance(column, Labels)
        rows = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:].tolist()
        counts = Counter(dict(zip(column.levels, rows, strict=True)))
        total = _merge(total, _LabelCounts(counts, column.levels if column.declared else ()))
    return total


def _merge(first: _LabelCounts, second: _LabelCounts) -> _LabelCounts:
    return _LabelCounts(first.rows + second.rows, first.declared or second.declared)
