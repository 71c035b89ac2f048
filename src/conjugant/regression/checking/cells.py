"""Whether two crossed groupings hide a nested one, as where classes are numbered afresh in each school."""

from itertools import combinations

import numpy as np
from scipy import special

from conjugant.regression.checking.faults import ALARMS, Fault
from conjugant.regression.statistics import CaseSource
from conjugant.regression.terms import Layout
from conjugant.support.arrays import Floats

_LEAST_CORRELATION = 0.02


def cell_faults(layout: Layout, source: CaseSource, scores: Floats, counts: Floats) -> list[Fault]:
    """Return a fault for each two crossed groupings whose rows share more than the two effects give them.

    `scores` (n,) are the normal scores of the rows in `source`, and `counts` (n,) what each counts for.
    """
    if len(groupings := layout.design.groupings) < 2:
        return []
    runs = [[rows.codes for rows in layout.features(cases.values)[0].effects.values()] for cases in source]
    codes = [np.unique(np.concatenate(parts), return_inverse=True)[1] for parts in zip(*runs, strict=True)]
    faults, scores, pairs = [], np.nan_to_num(scores), list(combinations(range(len(codes)), 2))
    for numbers in pairs:
        outer, inner = sorted(numbers, key=lambda number: -codes[number].max())
        cells = np.unique(codes[outer] * len(scores) + codes[inner], return_inverse=True)[1]
        sizes, sums = np.bincount(cells, counts), np.bincount(cells, counts * scores)
        count, total = int(np.count_nonzero(sizes)), float(sizes.sum())
        between = float(np.sum(sums**2 / np.maximum(sizes, 1)))
        within = float(counts @ scores**2) - between
        # The effects that were fitted have taken some of the cells' freedom.
        df = max(count - len(layout.groupings[outer]) - len(layout.groupings[inner]), count / 2)
        if any(count == column.max() + 1 for column in codes) or total < count + 10 or within <= 0:
            continue
        ratio = between / count / (within / (total - count))
        correlation = (ratio - 1) / (ratio - 1 + total / count)
        chance = special.fdtrc(df, total - count, ratio)
        if correlation > _LEAST_CORRELATION and chance * len(pairs) < ALARMS["cells"]:
            first, second = groupings[outer].name, groupings[inner].name
            text = (
                f"Rows of the same {first} and {second} share their noise, with a correlation of about "
                f"{correlation:.2f}. If {second} is numbered afresh in each {first}, write "
                f"(1 | {first}/{second}) in place of the two terms. If they are truly crossed, add "
                f"(1 | {first}:{second})."
            )
            faults.append(Fault("cells", text))
    return faults
